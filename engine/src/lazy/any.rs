//! Handles whose type is known only when the host runs, as for callers from other languages.
//!
//! Each is checked as it is made, so a wrong type is refused by the call that has it.

use std::fmt;
use std::sync::Arc;

use spelter_ir::{Op, Type};

use super::graph::{Action, Node};
use super::{Fragment, Lazy, Value};
use crate::{Array, Data, Error, Settings};

/// A [`Lazy`] that carries its type as a value. It is data, or is computed from other handles.
///
/// ```
/// use spelter::{AnyLazy, Fragment, Lazy};
///
/// let squares = Fragment::parse("squares", "|v: vec[i64]| map(v, |x| x * x)")?;
/// let squared = AnyLazy::apply(&squares, &[&Lazy::from(vec![1i64, 2, 3]).into()])?;
/// assert_eq!(squared.typed::<Vec<i64>>()?.sum().evaluate()?, 14); // one loop
/// # Ok::<(), spelter::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyLazy<'a> {
    node: Arc<Node<'a>>,
    ty: Type,
}

impl<'a> AnyLazy<'a> {
    /// A data handle. No column is copied.
    #[track_caller]
    pub fn from_data(data: Data<'a>) -> Result<AnyLazy<'a>, Error> {
        AnyLazy::from_data_as(data.ty(), data)
    }

    /// A data handle of type `ty`, from data that is laid out as [`Type::hosted`] says.
    #[track_caller]
    pub fn from_data_as(ty: Type, data: Data<'a>) -> Result<AnyLazy<'a>, Error> {
        if !ty.within_limits() {
            let (parts, depth) = (Type::MAX_PARTS, Type::MAX_DEPTH);
            let why = format!("a type may have at most {parts} parts, nested at most {depth} deep");
            return Err(Error::Usage(why));
        }
        if data.ty() != ty.hosted() {
            let why = format!("expected data of type {}, found {}", ty.hosted(), data.ty());
            return Err(Error::WrongType(why));
        }
        check_data(&data).map_err(Error::Usage)?;
        Ok(AnyLazy::given(ty, data))
    }

    #[track_caller]
    fn given(ty: Type, data: Data<'a>) -> AnyLazy<'a> {
        AnyLazy { node: Node::new(Action::Given(Some(ty.clone())), [], Some(data)), ty }
    }

    /// A computed handle: `fragment`, with one dependency for each of its parameters.
    pub fn apply(fragment: &Fragment, dependencies: &[&AnyLazy<'a>]) -> Result<AnyLazy<'a>, Error> {
        let (name, wanted, given) =
            (fragment.name(), fragment.signature().len(), dependencies.len());
        if wanted != given {
            let plural = if wanted == 1 { "" } else { "s" };
            let why = format!("`{name}` takes {wanted} argument{plural}, not {given}");
            return Err(Error::WrongType(why));
        }
        for ((param, ty), AnyLazy { ty: found, .. }) in fragment.signature().zip(dependencies) {
            if ty != found {
                let why = format!("argument `{param}` of `{name}` must be {ty}, not {found}");
                return Err(Error::WrongType(why));
            }
        }
        // The call's place is left out of the structure, as the fragment's own text has the places.
        let args = dependencies.iter().map(|dependency| dependency.node.clone());
        let node = Node::new(Action::Fragment(fragment.clone()), args, None);
        Ok(AnyLazy { node, ty: fragment.result_type().clone() })
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// What a data handle holds, laid out as [`Type::hosted`] says. A computed handle has nothing.
    pub fn data(&self) -> Option<&Data<'a>> {
        self.node.data.as_ref()
    }

    /// The same handle, if it is of type `T`.
    pub fn typed<T: Value>(&self) -> Result<Lazy<'a, T>, Error> {
        if self.ty != T::ty() {
            let why = format!("expected a handle of type {}, found {}", T::ty(), self.ty);
            return Err(Error::WrongType(why));
        }
        Ok(Lazy::of(self.node.clone()))
    }
}

impl<'a, T: Value> From<Lazy<'a, T>> for AnyLazy<'a> {
    fn from(handle: Lazy<'a, T>) -> AnyLazy<'a> {
        AnyLazy { node: handle.node, ty: T::ty() }
    }
}

impl fmt::Debug for AnyLazy<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "AnyLazy of {}", self.ty)
    }
}

impl Settings {
    /// Computes the handles in one plan, and gives a data handle for each, which borrows nothing.
    pub fn evaluate_any<'r>(&self, handles: &[&AnyLazy]) -> Result<Vec<AnyLazy<'r>>, Error> {
        let results = match (self.evaluate_node(&together(handles)?)?.0, handles.len()) {
            (Data::Struct(results), 2..) => results,
            (result, _) => vec![result],
        };
        let types = handles.iter().map(|handle| handle.ty.clone());
        Ok(types.zip(results).map(|(ty, data)| AnyLazy::given(ty, data)).collect())
    }

    /// The loops that [`Self::evaluate_any`] would run, and their schedules.
    pub fn explain_any(&self, handles: &[&AnyLazy]) -> Result<String, Error> {
        self.explain_node(&together(handles)?)
    }
}

fn together<'a>(handles: &[&AnyLazy<'a>]) -> Result<Arc<Node<'a>>, Error> {
    let nodes = handles.iter().map(|handle| handle.node.clone());
    match handles {
        [] => Err(Error::Usage("a plan needs at least one handle".into())),
        [only] => Ok(only.node.clone()),
        _ => Ok(Node::new(Action::Apply(Op::Struct), nodes, None)),
    }
}

const NO_FIELD: &str = "a struct needs a field";

fn check_data(data: &Data) -> Result<(), String> {
    match data {
        Data::Scalar(_) => Ok(()),
        Data::Vector(array) => check_array(array),
        Data::Struct(fields) if fields.is_empty() => Err(NO_FIELD.into()),
        Data::Struct(fields) => fields.iter().try_for_each(check_data),
    }
}

fn check_array(array: &Array) -> Result<(), String> {
    match array {
        Array::Scalars(_) => Ok(()),
        Array::Structs(fields) => {
            let rows = fields.first().ok_or(NO_FIELD)?.len();
            if let Some(at) = fields.iter().position(|field| field.len() != rows) {
                let found = fields[at].len();
                return Err(format!("column {at} has {found} rows, but column 0 has {rows}"));
            }
            fields.iter().try_for_each(check_array)
        }
        Array::Vectors { offsets, items } => {
            if let Some(row) = offsets.windows(2).position(|ends| ends[0] > ends[1]) {
                return Err(format!("the offsets of row {row} are out of order"));
            }
            if let Some(end) = offsets.last().filter(|&&end| end > items.len()) {
                return Err(format!(
                    "the last offset is {end}, but there are {} items",
                    items.len()
                ));
            }
            check_array(items)
        }
    }
}
