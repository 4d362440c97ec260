//! A term's value for one row, with no kernel: for constants, samples and small dictionaries.

use rustc_hash::FxHashMap;
use spelter::ir::{BinaryOp, Datum, UnaryOp, deeper, interpret};
use spelter::{Literal, Scalar, Type};

use crate::term::{Column, Op, Term, is_interpretable};
use crate::{Class, Error, Gap, Result, Value};

/// What a term gives when its type cannot hold its result.
pub(super) fn overflow(term: &Term) -> Error {
    let what = match term.op() {
        Op::Arithmetic(op) => format!("the result of `{op}`"),
        Op::Unary(op) => format!("the result of `{op}`"),
        Op::Dense => {
            let why = "an integer beyond 2^53 cannot be an element of a vector, which holds floats; \
                       if it may be rounded, cast it to DOUBLE first";
            return Error::fault(why).at(term.place());
        }
        _ => "a value".to_owned(),
    };
    Error::fault(format!("overflow: {what} does not fit in {}", term.ty())).at(term.place())
}

pub(super) type Columns<'a> = dyn FnMut(&Column) -> Result<Value> + 'a;

pub(super) fn evaluate(term: &Term, columns: &mut Columns) -> Result<Value> {
    Row { columns, known: FxHashMap::default() }.value(term)
}

struct Row<'a, 'c> {
    columns: &'a mut Columns<'c>,
    /// Of deep terms, whose parts may be shared.
    known: FxHashMap<Term, Value>,
}

impl Row<'_, '_> {
    fn value(&mut self, term: &Term) -> Result<Value> {
        if term.depth() <= 4 {
            return self.compute(term);
        }
        if let Some(known) = self.known.get(term) {
            return Ok(known.clone());
        }
        let value = deeper(|| self.compute(term))?;
        self.known.insert(term.clone(), value.clone());
        Ok(value)
    }

    fn compute(&mut self, term: &Term) -> Result<Value> {
        match term.op() {
            Op::Column(column) => (self.columns)(column),
            Op::Literal(value) => Ok(value.clone()),
            Op::And | Op::Or => {
                let decider = Value::Bool(*term.op() == Op::Or);
                let mut undecided = Value::Bool(*term.op() == Op::And);
                for arg in term.args() {
                    match self.value(arg)? {
                        Value::Null => undecided = Value::Null,
                        value if value == decider => return Ok(decider),
                        _ => {}
                    }
                }
                Ok(undecided)
            }
            Op::Case => {
                let (arms, otherwise) = term.args().as_chunks::<2>();
                for [when, then] in arms {
                    if self.value(when)? == Value::Bool(true) {
                        return self.value(then);
                    }
                }
                self.value(&otherwise[0])
            }
            _ => {
                let mut args = smallvec::SmallVec::<[Value; 2]>::new();
                term.args()
                    .iter()
                    .try_for_each(|arg| self.value(arg).map(|value| args.push(value)))?;
                apply(term, &args)
            }
        }
    }
}

fn apply(term: &Term, args: &[Value]) -> Result<Value> {
    let fitted = |exact: Option<i128>| {
        let (least, greatest) = term.ty().bounds();
        exact
            .filter(|it| (least..=greatest).contains(it))
            .map(Value::Integer)
            .ok_or_else(|| overflow(term))
    };
    let scalar = if let Class::Float(scalar) = term.ty().class() { scalar } else { Scalar::F64 };
    let float = |number: &f64| Literal::float(scalar, *number);
    let rounded =
        |result: Result<Literal, _>| Value::Float(result.map_or(f64::NAN, Literal::as_float));
    Ok(match (term.op(), args) {
        (Op::IsNull, [x]) => Value::Bool(x.is_null()),
        (Op::Same, [a, b]) => Value::Bool(a.order(b).is_eq()),
        _ if args.iter().any(Value::is_null) => Value::Null,
        (Op::Not, [x]) => Value::Bool(*x == Value::Bool(false)),
        (Op::Compare(op), [a, b]) => Value::Bool(op.apply_wide([a.order(b) as i128, 0]) == Ok(1)),
        (Op::In(values), [x]) => Value::Bool(values.iter().any(|value| value.order(x).is_eq())),
        (Op::Length, [Value::Bytes(bytes)]) => Value::Integer(bytes.len() as i128),
        (&Op::Element { shows_gaps }, [Value::Bytes(bytes), place]) => {
            let tensor = term.args()[0].ty().as_tensor().expect("only a tensor has elements");
            let element = tensor.element_at(bytes, integer(place));
            if shows_gaps && Gap::of(element).is_some() {
                Value::Null
            } else {
                Value::Float(element)
            }
        }
        (&Op::Arithmetic(op @ (BinaryOp::Min | BinaryOp::Max)), [a, b])
            if a.as_integer().is_none() =>
        {
            (if a.order(b).is_eq() || a.order(b).is_lt() == (op == BinaryOp::Min) { a } else { b })
                .clone()
        }
        (Op::Arithmetic(op), [Value::Float(a), Value::Float(b)]) => {
            rounded(op.apply([float(a), float(b)]))
        }
        (Op::Bare(op), [Value::Float(a), Value::Float(b)]) if op.is_comparison() => {
            Value::Bool(op.apply([(*a).into(), (*b).into()]).is_ok_and(Literal::is_true))
        }
        (Op::Bare(op), [Value::Float(a), Value::Float(b)]) => {
            rounded(op.apply([float(a), float(b)]))
        }
        (Op::Bare(op), &[Value::Integer(a), Value::Integer(b)]) => {
            fitted(op.apply_wide([a, b]).ok().map(|wide| (wide as i64).into()))?
        }
        (&Op::Floored(op), &[Value::Integer(a), Value::Integer(b)]) => {
            Value::Integer(if op == BinaryOp::Div { a.div_euclid(b) } else { a.rem_euclid(b) })
        }
        (Op::Unary(op), [Value::Float(x)]) => rounded(op.apply([float(x)])),
        (Op::Unary(op), &[Value::Integer(x)]) => {
            fitted(if *op == UnaryOp::Neg { x.checked_neg() } else { x.checked_abs() })?
        }
        (Op::Arithmetic(BinaryOp::Div | BinaryOp::Rem), [_, Value::Integer(0)]) => Value::Null,
        (Op::Arithmetic(op), &[Value::Integer(a), Value::Integer(b)]) => fitted(match op {
            BinaryOp::Add => a.checked_add(b),
            BinaryOp::Sub => a.checked_sub(b),
            BinaryOp::Mul => a.checked_mul(b),
            BinaryOp::Div => a.checked_div(b),
            BinaryOp::Shl => a.checked_mul(1 << b.clamp(0, 126)),
            _ => op.apply_wide([a, b]).ok(),
        })?,
        (Op::Dense, [x]) => {
            let (least, greatest) = crate::Tensor::DENSE;
            fitted(Some(integer(x)).filter(|it| (least..=greatest).contains(it)))?
        }
        (Op::Convert, [x]) => match (x, term.ty().class()) {
            (&Value::Float(x), Class::Integer) => {
                fitted((x >= i128::MIN as f64 && x < i128::MAX as f64).then_some(x as i128))?
            }
            (&Value::Float(x), Class::Bool) => Value::Bool(x != 0.0),
            (Value::Float(x), _) => Value::Float(float(x).as_float()),
            (Value::Bytes(_), _) => x.clone(),
            (_, class) => match (integer(x), class) {
                (whole, Class::Bool) => Value::Bool(whole != 0),
                (whole, Class::Float(Scalar::F32)) => Value::Float((whole as f32).into()),
                (whole, Class::Float(_)) => Value::Float(whole as f64),
                (whole, _) => fitted(Some(whole))?,
            },
        },
        (Op::Native(native), _) => native
            .apply(&args.iter().collect::<Vec<_>>(), term.ty())
            .map_err(|why| why.at(term.place()))?,
        // A sample or a constant may be one that no row brings it, and on which it never ends.
        (Op::Kernel(fragment), _) if !is_interpretable(fragment) => {
            let why = format!("`{}` cannot be worked out in advance", fragment.name());
            return Err(Error::fault(why).at(term.place()));
        }
        (Op::Kernel(fragment), _) => {
            let data: Vec<_> = args
                .iter()
                .zip(fragment.signature())
                .map(|(arg, (_, ty))| datum(arg, ty))
                .collect();
            let result = interpret(fragment.function(), &data).map_err(|fault| {
                Error::fault(format!("{fault} in `{}`", fragment.name())).at(term.place())
            })?;
            match (fragment.result_type().fields(), result.parts()) {
                ([], _) => value_of(&result),
                (_, [is_present, it]) if value_of(is_present) == Value::Bool(true) => value_of(it),
                _ => Value::Null,
            }
        }
        (op, _) => return Err(Error::query(format!("internal error: {op:?} cannot run"))),
    })
}

/// An integer, or a bool as one.
pub(super) fn integer(value: &Value) -> i128 {
    value.as_integer().unwrap_or((*value == Value::Bool(true)).into())
}

fn datum(value: &Value, ty: &Type) -> Datum {
    let whole = |scalar, number| Datum::Scalar(Literal::integer(scalar, number));
    match (value, ty.as_scalar()) {
        (&Value::Float(number), Some(scalar)) => Datum::Scalar(Literal::float(scalar, number)),
        (_, Some(scalar)) => whole(scalar, integer(value)),
        (_, None) => Datum::Struct(
            [whole(Scalar::U64, integer(value)), whole(Scalar::I64, integer(value) >> 64)].into(),
        ),
    }
}

fn value_of(datum: &Datum) -> Value {
    match datum {
        Datum::Scalar(it) if it.scalar() == Scalar::Bool => Value::Bool(it.is_true()),
        Datum::Scalar(it) if it.scalar().is_float() => Value::Float(it.as_float()),
        Datum::Scalar(it) => Value::Integer(it.as_integer()),
        halves => Value::Integer(
            halves.parts().iter().rev().fold(0, |high, half| high << 64 | integer(&value_of(half))),
        ),
    }
}
