//! The values that a query's `?`, `$1` and `$name` stand for. They never become text.

use spelter_table::{DataType, Error, Real, Result, Tensor, Value};

#[derive(Clone, Debug, Default)]
pub struct Parameters {
    /// For each `?` in turn, through the whole script, or for `$1`, `$2` and so on.
    pub positional: Vec<Parameter>,
    /// For `$name`. Case does not matter.
    pub named: Vec<(String, Parameter)>,
}

#[derive(Clone, Debug)]
pub enum Parameter {
    /// As with a literal, an integer or a string takes the type beside it.
    Value(Value, DataType),
    /// For `IN ?`, `= ANY(?)` or a list of files. Anywhere else numbers are a vector, and lists of
    /// them a matrix.
    List(Vec<Parameter>),
}

impl Parameters {
    /// Adds the value of `$name`.
    pub fn with(mut self, name: &str, value: impl Into<Parameter>) -> Parameters {
        self.named.push((name.into(), value.into()));
        self
    }

    /// `placeholder` begins with its sign.
    pub(crate) fn get(&self, placeholder: &str) -> Result<&Parameter> {
        let name = &placeholder[1..];
        match name.parse::<usize>() {
            Ok(number) => self.positional.get(number.wrapping_sub(1)).ok_or_else(|| {
                let given = self.positional.len();
                Error::query(format!("there is no value for parameter {number}: {given} given"))
            }),
            Err(_) => {
                let found = self.named.iter().find(|it| it.0.eq_ignore_ascii_case(name));
                let known = self.named.iter().map(|it| it.0.as_str());
                Ok(&found.ok_or_else(|| crate::bind::unknown("value for", name, known))?.1)
            }
        }
    }
}

impl<T: Into<Parameter>, const N: usize> From<[T; N]> for Parameters {
    fn from(values: [T; N]) -> Parameters {
        Parameters { positional: values.into_iter().map(T::into).collect(), named: Vec::new() }
    }
}

macro_rules! parameters_from {
    ($($from:ty: |$it:ident| $value:expr, $ty:ident;)*) => {$(
        impl From<$from> for Parameter {
            fn from($it: $from) -> Parameter {
                Parameter::Value($value, DataType::$ty)
            }
        }
    )*};
}

parameters_from! {
    bool: |truth| Value::Bool(truth), Bool;
    i32: |integer| Value::Integer(integer.into()), I32;
    i64: |integer| Value::Integer(integer.into()), I64;
    f64: |float| Value::Float(float), F64;
    f32: |float| Value::Float(float.into()), F32;
    &str: |text| Value::text(text), String;
}

impl Parameter {
    /// A vector of `f32` or `f64`, with one side, or a matrix, with two and row after row.
    pub fn tensor<T: Real>(sides: &[usize], items: &[T]) -> Result<Parameter> {
        Tensor::value(sides, items).map(|(value, ty)| Parameter::Value(value, ty))
    }
}

impl<T: Into<Parameter>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Parameter {
        value.map_or(Parameter::Value(Value::Null, DataType::Null), T::into)
    }
}

impl<T: Into<Parameter>> From<Vec<T>> for Parameter {
    fn from(items: Vec<T>) -> Parameter {
        Parameter::List(items.into_iter().map(T::into).collect())
    }
}
