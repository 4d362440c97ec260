//! Operations that are no node of their own: methods of [`Builder`] that expand into nodes.
//!
//! The text form and the Rust API both call them. Each checks its arguments, and none adds a way
//! to fail that the interpreter does not know.

mod arrays;
mod checked;
mod dictionaries;
mod elementwise;
mod folds;
mod layouts;
mod origins;
mod runs;
mod scan;
mod serialize;

pub(crate) use origins::Origins;

use crate::{
    BinaryOp, Builder, BuilderType, CompileError, Literal, Op, Requirement, Scalar, Type, Value,
};

type Built<T = Value> = Result<T, CompileError>;

impl Builder {
    /// `value`, or a fault unless `condition` holds.
    pub fn require(&mut self, requirement: Requirement, condition: Value, value: Value) -> Built {
        self.push(Op::Require(requirement), &[condition, value])
    }

    pub(crate) fn element_type(&self, vector: Value) -> Built<Type> {
        let ty = self.ty(vector);
        ty.element().cloned().ok_or_else(|| self.error(format!("expected a vector, found {ty}")))
    }

    /// A vector of `output`. `row` gets an element of each input.
    fn map(
        &mut self,
        inputs: &[Value],
        output: Type,
        row: impl FnOnce(&mut Builder, &[Value]) -> Built,
    ) -> Built {
        let empty = self.appender(output)?;
        let full = self.for_each(empty, inputs, |b, params| {
            let item = row(b, &params[2..])?;
            b.push(Op::Merge, &[params[0], item])
        })?;
        self.push(Op::Result, &[full])
    }

    /// The iterator from 0 up to `count`.
    fn indices(&mut self, count: Value) -> Built {
        let (zero, one) = (self.literal(0i64)?, self.literal(1i64)?);
        self.push(Op::Range, &[zero, count, one])
    }

    /// Applies each operator with its right operand in turn, as in `((first - a) / b) + c`.
    fn chain<const N: usize>(&mut self, first: Value, rest: [(BinaryOp, Value); N]) -> Built {
        rest.into_iter().try_fold(first, |left, (op, right)| self.binary(op, left, right))
    }

    /// Whether `0 <= index < length`.
    fn is_below(&mut self, index: Value, length: Value) -> Built {
        let (index, length) = (self.cast(index, Scalar::U64)?, self.cast(length, Scalar::U64)?);
        self.binary(BinaryOp::Lt, index, length)
    }

    fn cast(&mut self, value: Value, to: Scalar) -> Built {
        self.push(Op::Cast(to), &[value])
    }

    /// `value` as a scalar of type `ty`, or as an `i128`.
    fn number(&mut self, ty: &Type, value: i64) -> Built {
        let scalar = ty.as_scalar().unwrap_or(Scalar::I64);
        let literal = self.literal(Literal::integer(scalar, value.into()))?;
        if *ty == Type::I128 { self.push(Op::Widen, &[literal]) } else { Ok(literal) }
    }

    fn appender(&mut self, element: Type) -> Built {
        self.push(Op::New(BuilderType::Appender(element)), &[])
    }

    /// The element of a loop over several inputs is a struct.
    fn zipped(&mut self, elements: &[Value]) -> Built {
        if let [only] = elements { Ok(*only) } else { self.push(Op::Struct, elements) }
    }
}
