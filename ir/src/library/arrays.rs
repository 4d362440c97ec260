//! Weld's `nditer`: the elements of a strided array, as a map that fuses into its reader.

use super::Built;
use crate::BinaryOp::{Add, And, Div, Eq, Ge, Gt, Mul, Sub};
use crate::{Builder, Op, Requirement, Type, Value};

/// The most axes of a literal shape that are written out one by one.
const MAX_UNROLLED: usize = 32;

impl Builder {
    /// `vector[start + dot(index, strides)]` for each index of `shape`, the last axis fastest.
    /// Faults unless `stride` is 1 and `end - start` is the number of elements.
    pub fn nditer(&mut self, [vector, start, end, stride, shape, strides]: [Value; 6]) -> Built {
        let element = self.element_type(vector)?;
        let indices = Type::vector(Type::I64);
        let types = [start, end, stride, shape, strides].map(|arg| self.ty(arg));
        if types != [&Type::I64, &Type::I64, &Type::I64, &indices, &indices] {
            return Err(self.error("`nditer` takes a vector, three i64 and two vec[i64]"));
        }
        let (zero, one, yes) = (self.literal(0i64)?, self.literal(1i64)?, self.literal(true)?);
        let [count, valid] =
            self.over_axes(shape, [one, yes], &|b, [count, valid], _, extent| {
                let (count, fits) = b.overflowing(Mul, count, extent)?;
                Ok([count, b.chain(extent, [(Ge, zero), (And, fits), (And, valid)])?])
            })?;
        let ranks = [self.push(Op::Len, &[shape])?, self.push(Op::Len, &[strides])?];
        let (same_rank, is_unit) =
            (self.binary(Eq, ranks[0], ranks[1])?, self.binary(Eq, stride, one)?);
        let valid = self.chain(
            end,
            [(Sub, start), (Eq, count), (And, valid), (And, same_rank), (And, is_unit)],
        )?;
        let count = self.require(Requirement::ValidShape, valid, count)?;
        let rows = self.indices(count)?;
        self.map(&[rows], element, |b, row| {
            let [_, position] =
                b.over_axes(shape, [row[0], start], &|b, [rest, at], axis, extent| {
                    let step = b.push(Op::Lookup, &[strides, axis])?;
                    // What is left for the first axis is its index.
                    if b.function().literal(axis).is_some_and(|axis| axis.bits() == 0) {
                        return Ok([zero, b.chain(rest, [(Mul, step), (Add, at)])?]);
                    }
                    let outer = b.binary(Div, rest, extent)?;
                    let whole = b.binary(Mul, outer, extent)?;
                    Ok([outer, b.chain(rest, [(Sub, whole), (Mul, step), (Add, at)])?])
                })?;
            b.push(Op::Lookup, &[vector, position])
        })
    }

    /// Passes `state` through `step` with each axis and its extent, the last first. A literal
    /// shape needs no loop.
    fn over_axes(&mut self, shape: Value, state: Pair, step: Step) -> Built<Pair> {
        let f = self.function();
        if matches!(f.op(shape), Op::Vector(_)) && f.args(shape).len() <= MAX_UNROLLED {
            let extents = f.args(shape).to_vec();
            return extents.iter().enumerate().try_rfold(state, |state, (axis, &extent)| {
                let axis = self.literal(axis as i64)?;
                step(self, state, axis, extent)
            });
        }
        let (zero, one) = (self.literal(0i64)?, self.literal(1i64)?);
        let rank = self.push(Op::Len, &[shape])?;
        let first = self.push(Op::Struct, &[state[0], state[1], rank])?;
        let has_axes = self.binary(Gt, rank, zero)?;
        let last = self.branch(has_axes, None, |b, has_axes| {
            if !has_axes {
                return Ok(first);
            }
            b.iterate(first, |b, all| {
                let (state, left) = ([b.field(all, 0)?, b.field(all, 1)?], b.field(all, 2)?);
                let axis = b.binary(Sub, left, one)?;
                let extent = b.push(Op::Lookup, &[shape, axis])?;
                let state = step(b, state, axis, extent)?;
                let next =
                    [b.push(Op::Struct, &[state[0], state[1], axis])?, b.binary(Gt, axis, zero)?];
                b.push(Op::Struct, &next)
            })
        })?;
        Ok([self.field(last, 0)?, self.field(last, 1)?])
    }
}

type Pair = [Value; 2];
type Step<'a> = &'a dyn Fn(&mut Builder, Pair, Value, Value) -> Built<Pair>;
