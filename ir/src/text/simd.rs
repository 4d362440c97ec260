//! Weld's explicit SIMD, as structs with a field for each lane.
//!
//! It fixes only the order of the work. The schedule chooses real lanes, as for any other loop.

use super::Parsed;
use super::pattern::SIMD_LANES;
use crate::{BinaryOp, Builder, Op, Type, Value};

pub fn broadcast(b: &mut Builder, scalar: Value) -> Parsed<Value> {
    lane(b, b.ty(scalar))?;
    b.push(Op::Struct, &[scalar; SIMD_LANES])
}

/// Each whole group of lanes.
pub fn groups(b: &mut Builder, vector: Value) -> Parsed<Value> {
    lane(b, &b.element_type(vector)?)?;
    let (end, stride) = (whole_length(b, vector)?, b.literal(SIMD_LANES as i64)?);
    let lanes = (0..SIMD_LANES as i64).map(|lane| {
        let first = b.literal(lane)?;
        b.push(Op::Strided, &[vector, first, end, stride])
    });
    let lanes = lanes.collect::<Parsed<Vec<_>>>()?;
    b.zip(&lanes)
}

/// The elements after the last whole group.
pub fn fringe(b: &mut Builder, vector: Value) -> Parsed<Value> {
    let (start, rest) = (whole_length(b, vector)?, b.literal(-1i64)?);
    b.push(Op::Slice, &[vector, start, rest])
}

/// `op` on `args`, of which some are simd, as `is_simd` says.
pub fn apply(b: &mut Builder, op: &Op, args: &[Value], is_simd: &[bool]) -> Parsed<Value> {
    match op {
        Op::Merge if b.ty(args[0]).as_builder().is_some_and(|it| it.item() != *b.ty(args[1])) => {
            (0..SIMD_LANES).try_fold(args[0], |builder, lane| {
                let item = b.field(args[1], lane)?;
                b.push(Op::Merge, &[builder, item])
            })
        }
        Op::Select if !is_simd[0] => b.push(Op::Select, args),
        Op::Unary(_) | Op::Binary(_) | Op::Fma | Op::Select => {
            if is_simd.contains(&false) {
                return Err(b.error("every operand must be a simd; a scalar needs `broadcast`"));
            }
            let lanes = (0..SIMD_LANES).map(|lane| {
                let operands = args.iter().map(|&arg| b.field(arg, lane));
                let operands = operands.collect::<Parsed<Vec<_>>>()?;
                b.push(op.clone(), &operands)
            });
            let lanes = lanes.collect::<Parsed<Vec<_>>>()?;
            b.push(Op::Struct, &lanes)
        }
        Op::Field(_) | Op::Cast(_) | Op::Widen => Err(b.error("a simd has no fields and no casts")),
        _ => b.push(op.clone(), args),
    }
}

fn whole_length(b: &mut Builder, vector: Value) -> Parsed<Value> {
    let (length, mask) = (b.push(Op::Len, &[vector])?, b.literal(-(SIMD_LANES as i64))?);
    b.binary(BinaryOp::And, length, mask)
}

fn lane(b: &Builder, ty: &Type) -> Parsed<()> {
    ty.as_scalar().map(drop).ok_or_else(|| b.error(format!("a simd holds scalars, not {ty}")))
}
