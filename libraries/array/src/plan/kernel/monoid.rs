//! How an arg-fold combines `{value, position}` pairs.

use spelter::ir::{BinaryOp, Builder, Closed, CompileError, Monoid, Op, Value};
use spelter::{MergeOp, Scalar, Type};

use crate::Fold;

type Built<T = Value> = Result<T, CompileError>;

pub(super) fn pair_type(scalar: Scalar) -> Type {
    Type::structure([scalar.into(), Type::I64])
}

/// For integers. A tie goes to the lesser position, so the order does not matter.
pub(super) fn best_position(fold: Fold, scalar: Scalar) -> Built<Monoid> {
    let (stays, op) = match fold {
        Fold::ArgMax => (BinaryOp::Ge, MergeOp::Max),
        _ => (BinaryOp::Le, MergeOp::Min),
    };
    let mut b = Builder::default();
    let pairs = [b.param("earlier", pair_type(scalar))?, b.param("later", pair_type(scalar))?];
    let [x, y] = [b.field(pairs[0], 0)?, b.field(pairs[1], 0)?];
    let [first, second] = [b.field(pairs[0], 1)?, b.field(pairs[1], 1)?];
    // The value waits for no mask, and each mask is used at once, as there are few registers for them.
    let mut position = b.binary(BinaryOp::Min, first, second)?;
    for (own, other, others_position) in [(x, y, second), (y, x, first)] {
        let is_as_good = b.binary(stays, own, other)?;
        position = b.push(Op::Select, &[is_as_good, position, others_position])?;
    }
    let value = b.binary(op.binary(), x, y)?;
    let best = b.push(Op::Struct, &[value, position])?;
    let combine = Closed::new(b.finish(best)?)?;

    let mut b = Builder::default();
    let fields = [b.literal(op.identity(scalar))?, b.literal(i64::MAX)?];
    let nothing = b.push(Op::Struct, &fields)?;
    Ok(Monoid::Custom { combine, identity: Closed::new(b.finish(nothing)?)?, commutes: true })
}
