//! Lexicographic comparison of structs and vectors, spelled out in scalar nodes and loops.
//!
//! A prefix is smaller. A NaN is unequal to everything, and then the left side counts as greater.
//! The elements of a `vec[i8]` compare as unsigned bytes, which is the order of UTF-8.

use crate::{BinaryOp, Builder, CompileError, Op, Scalar, Type, Value};

type Built = Result<Value, CompileError>;

impl Builder {
    pub(crate) fn compare_aggregates(&mut self, op: BinaryOp, left: Value, right: Value) -> Built {
        let ty = self.ty(left);
        let unordered = |leaf: &Type| leaf.as_scalar().is_some_and(|scalar| !op.accepts(scalar));
        if ty.any_part(&|part| matches!(part, Type::Builder(_) | Type::Dict(_)))
            || ty.any_leaf(&unordered)
        {
            return Err(self.error(format!("`{op}` cannot compare values of type {ty}")));
        }
        let order = self.order(left, right)?;
        self.against_zero(op, order)
    }

    /// -1, 0 or 1.
    fn order(&mut self, left: Value, right: Value) -> Built {
        match self.ty(left).clone() {
            Type::Scalar(Scalar::Bool) => self.order_as_bytes(left, right),
            Type::Struct(fields) => {
                let mut order = self.literal(0)?;
                for index in 0..fields.len() {
                    let (left, right) = (self.field(left, index)?, self.field(right, index)?);
                    let next = self.order(left, right)?;
                    order = self.first_difference(order, next)?;
                }
                Ok(order)
            }
            Type::Vector(_) => self.order_vectors(left, right),
            _ => {
                let less = self.binary(BinaryOp::Lt, left, right)?;
                let differ = self.binary(BinaryOp::Ne, left, right)?;
                let (below, above) =
                    (self.literal(-1)?, self.push(Op::Cast(Scalar::I32), &[differ])?);
                self.push(Op::Select, &[less, below, above])
            }
        }
    }

    fn order_as_bytes(&mut self, left: Value, right: Value) -> Built {
        let left = self.push(Op::Cast(Scalar::U8), &[left])?;
        let right = self.push(Op::Cast(Scalar::U8), &[right])?;
        self.order(left, right)
    }

    fn order_vectors(&mut self, left: Value, right: Value) -> Built {
        let lengths = [self.push(Op::Len, &[left])?, self.push(Op::Len, &[right])?];
        let common = self.binary(BinaryOp::Min, lengths[0], lengths[1])?;
        let (first, one, same) = (self.literal(0i64)?, self.literal(1i64)?, self.literal(0)?);
        let overlap = self.binary(BinaryOp::Gt, common, first)?;
        let elements = self.branch(overlap, None, |b, overlap| {
            if !overlap {
                return Ok(same);
            }
            let start = b.push(Op::Struct, &[first, same])?;
            let end = b.iterate(start, |b, state| {
                let index = b.field(state, 0)?;
                let (x, y) =
                    (b.push(Op::Lookup, &[left, index])?, b.push(Op::Lookup, &[right, index])?);
                let is_text = b.ty(x).as_scalar() == Some(Scalar::I8);
                let order = if is_text { b.order_as_bytes(x, y) } else { b.order(x, y) }?;
                let next = b.binary(BinaryOp::Add, index, one)?;
                let (tied, more) =
                    (b.against_zero(BinaryOp::Eq, order)?, b.binary(BinaryOp::Lt, next, common)?);
                let step =
                    [b.push(Op::Struct, &[next, order])?, b.binary(BinaryOp::And, tied, more)?];
                b.push(Op::Struct, &step)
            })?;
            b.field(end, 1)
        })?;
        let by_length = self.order(lengths[0], lengths[1])?;
        self.first_difference(elements, by_length)
    }

    fn first_difference(&mut self, first: Value, second: Value) -> Built {
        let tied = self.against_zero(BinaryOp::Eq, first)?;
        self.push(Op::Select, &[tied, second, first])
    }

    fn against_zero(&mut self, op: BinaryOp, order: Value) -> Built {
        let zero = self.literal(0)?;
        self.binary(op, order, zero)
    }
}
