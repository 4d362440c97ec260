//! How an arg-fold combines `{value, position}` pairs.

use spelter::ir::{BinaryOp, Builder, Closed, CompileError, Monoid, Op, UnaryOp, Value};
use spelter::{MergeOp, Scalar, Type};

use crate::Fold;

type Built<T = Value> = Result<T, CompileError>;

pub(super) fn pair_type(scalar: Scalar) -> Type {
    Type::structure([scalar.into(), Type::I64])
}

/// A NaN beats any number, and a tie goes to the lesser position, so the order does not matter.
pub(super) fn best_position(fold: Fold, scalar: Scalar) -> Built<Monoid> {
    let (stays, worst) = match fold {
        Fold::ArgMax => (BinaryOp::Ge, MergeOp::Max),
        _ => (BinaryOp::Le, MergeOp::Min),
    };
    let mut b = Builder::default();
    let pairs = [b.param("earlier", pair_type(scalar))?, b.param("later", pair_type(scalar))?];
    let [x, y] = [b.field(pairs[0], 0)?, b.field(pairs[1], 0)?];
    let [first, second] = [b.field(pairs[0], 1)?, b.field(pairs[1], 1)?];
    let mut is_as_good = |own: Value, other: Value| -> Built {
        let (holds, is_nan) = (b.binary(stays, own, other)?, b.binary(BinaryOp::Ne, own, own)?);
        if scalar.is_float() { b.binary(BinaryOp::Or, holds, is_nan) } else { Ok(holds) }
    };
    let (x_is_as_good, y_is_as_good) = (is_as_good(x, y)?, is_as_good(y, x)?);
    let (y_is_worse, is_first) =
        (b.push(Op::Unary(UnaryOp::Not), &[y_is_as_good])?, b.binary(BinaryOp::Lt, first, second)?);
    let wins_tie = b.binary(BinaryOp::Or, y_is_worse, is_first)?;
    let wins = b.binary(BinaryOp::And, x_is_as_good, wins_tie)?;
    let best = b.push(Op::Select, &[wins, pairs[0], pairs[1]])?;
    let combine = Closed::new(b.finish(best)?)?;

    let mut b = Builder::default();
    let fields = [b.literal(worst.identity(scalar))?, b.literal(i64::MAX)?];
    let nothing = b.push(Op::Struct, &fields)?;
    Ok(Monoid::Custom { combine, identity: Closed::new(b.finish(nothing)?)?, commutes: true })
}
