//! Replaces each `sort`, by the quickest means that its function allows.
//!
//! | The function compares | It becomes |
//! |---|---|
//! | the numbers themselves | `Sorted` |
//! | numeric keys, one after another | `Order` on each from the last, and a gather |
//! | a number or a string first | `Order` on that or its first bytes, and a merge sort of the ties |
//! | anything else | a merge sort |
//!
//! All are stable, and give a permutation even if the function is not an order.

mod keys;
mod likeness;
mod merging;

use spelter_ir::{BinaryOp, BuilderType, Function, MergeOp, Monoid, Op, Region, Type, Value};

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};
use keys::{Key, Keys};
use merging::merge_sort;

pub(super) fn legalize_sorts(f: &Function) -> Built<Option<Function>> {
    let mut sorts = false;
    f.walk(f.body(), &mut |value| sorts |= matches!(f.op(value), Op::Sort(_)));
    if sorts { Rewriter::run(f, &Liveness::of_all(f), &mut Sorting) } else { Ok(None) }
}

struct Sorting;

impl Rewrite for Sorting {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let Op::Sort(order) = *r.old.op(value) else { return r.copy(self, value) };
        let (vector, keys) = (r.get(r.old.args(value)[0]), Keys::of(r.old, order));
        let Some(first) = keys.leading.first() else {
            return merge_sort(r, vector, &|r, a, b| follows(r, order, a, b));
        };
        if keys.decide_all && keys.leading.len() == 1 && first.value == first.element {
            return r.emit(Op::Sorted { descending: first.descending }, &[vector]);
        }
        // The function never sees a lone element, so its key must not fault.
        let (length, one) = (r.emit(Op::Len, &[vector])?, r.literal(1i64)?);
        let has_pair = r.binary(BinaryOp::Gt, length, one)?;
        let sorts =
            if keys.leading.iter().any(|key| key.may_fault) { has_pair } else { r.literal(true)? };
        r.branch(sorts, Some(false), |r, sorts| {
            if !sorts {
                return Ok(vector);
            }
            let positions = if keys.decide_all {
                order_by_keys(r, vector, &keys.leading)
            } else {
                order_by_prefix(r, vector, first, order)
            }?;
            gather(r, vector, positions)
        })
    }
}

/// Whether the function puts `a` after `b`.
fn follows(r: &mut Rewriter, order: Region, a: Value, b: Value) -> Built {
    let (sign, zero) = (r.inline(&mut Sorting, order, &[a, b])?, r.literal(0)?);
    r.binary(BinaryOp::Gt, sign, zero)
}

fn order_by_keys(r: &mut Rewriter, vector: Value, keys: &[Key]) -> Built {
    let mut positions = None;
    for key in keys.iter().rev() {
        let mut column = key_column(r, vector, key)?;
        if let Some(positions) = positions {
            column = gather(r, column, positions)?;
        }
        let order = r.emit(Op::Order { descending: key.descending }, &[column])?;
        positions = Some(positions.map_or(Ok(order), |positions| gather(r, positions, order))?);
    }
    Ok(positions.expect("there is a key"))
}

/// Orders by the first key alone. The rows that tie with a neighbour are then taken out, sorted
/// together, and put back in the places that they left.
fn order_by_prefix(r: &mut Rewriter, vector: Value, key: &Key, order: Region) -> Built {
    let column = key_column(r, vector, key)?;
    let positions = r.emit(Op::Order { descending: key.descending }, &[column])?;
    let prefixes = gather(r, column, positions)?;
    let places = tied_places(r, prefixes)?;
    let tie = Type::structure([element_type(r, prefixes), Type::I64]);
    let ties = r.map(&[places], tie, |r, place| {
        let fields = [lookup(r, prefixes, place[0])?, lookup(r, positions, place[0])?];
        r.emit(Op::Struct, &fields)
    })?;
    let sorted = merge_sort(r, ties, &|r, a, b| {
        let prefixes = [r.field(a, 0)?, r.field(b, 0)?];
        let tied = r.emit(Op::Binary(BinaryOp::Eq), &prefixes)?;
        r.branch(tied, Some(false), |r, tied| {
            // Different prefixes are in order already, and `a` is always the earlier.
            if !tied {
                return r.literal(false);
            }
            let (a, b) = (r.field(a, 1)?, r.field(b, 1)?);
            let (a, b) = (lookup(r, vector, a)?, lookup(r, vector, b)?);
            follows(r, order, a, b)
        })
    })?;
    let sums = BuilderType::VecMerger(Type::I64, Monoid::Basic(MergeOp::Add));
    let moving = r.emit(Op::New(sums), &[positions])?;
    let moved = r.for_each(moving, &[places, ties, sorted], |r, params| {
        let (old, new) = (r.field(params[3], 1)?, r.field(params[4], 1)?);
        let change = r.binary(BinaryOp::Sub, new, old)?;
        let item = r.emit(Op::Struct, &[params[2], change])?;
        r.emit(Op::Merge, &[params[0], item])
    })?;
    r.emit(Op::Result, &[moved])
}

/// The indices of the numbers that equal a neighbour.
fn tied_places(r: &mut Rewriter, numbers: Value) -> Built {
    let length = r.emit(Op::Len, &[numbers])?;
    let empty = r.emit(Op::New(BuilderType::Appender(Type::I64)), &[])?;
    let filled = r.for_each(empty, &[numbers], |r, params| {
        let (index, mut tied) = (params[1], r.literal(false)?);
        for (step, edge) in [(-1i64, r.literal(-1i64)?), (1, length)] {
            let step = r.literal(step)?;
            let beside = r.binary(BinaryOp::Add, index, step)?;
            let exists = r.binary(BinaryOp::Ne, beside, edge)?;
            let beside = r.emit(Op::Select, &[exists, beside, index])?;
            let neighbour = lookup(r, numbers, beside)?;
            let equal = r.binary(BinaryOp::Eq, neighbour, params[2])?;
            let equal = r.and(exists, equal)?;
            tied = r.binary(BinaryOp::Or, tied, equal)?;
        }
        r.emit(Op::Merge, &[params[0], index, tied])
    })?;
    r.emit(Op::Result, &[filled])
}

/// Each element's key, or its prefix if it is a string.
fn key_column(r: &mut Rewriter, vector: Value, key: &Key) -> Built {
    let ty = if key.is_string { Type::U64 } else { r.old.ty(key.value).clone() };
    r.map(&[vector], ty, |r, element| {
        r.bind(key.element, element[0]);
        key.nodes.iter().try_for_each(|&node| r.rewrite(&mut Sorting, node))?;
        let value = r.get(key.value);
        if key.is_string { prefix(r, value) } else { Ok(value) }
    })
}

/// The first eight bytes as a number, with the first the most significant.
fn prefix(r: &mut Rewriter, string: Value) -> Built {
    let start = r.literal(0i64)?;
    let mut word = r.emit(Op::Word, &[string, start])?;
    for bits in [8u64, 16, 32] {
        // Every other group of that many bits, which then changes places with the one above it.
        let (mask, bits) = (r.literal(u64::MAX / ((1 << bits) + 1))?, r.literal(bits)?);
        let (low, high) = (r.and(word, mask)?, r.binary(BinaryOp::Shr, word, bits)?);
        let (raised, lowered) = (r.binary(BinaryOp::Shl, low, bits)?, r.and(high, mask)?);
        word = r.binary(BinaryOp::Or, raised, lowered)?;
    }
    Ok(word)
}

fn gather(r: &mut Rewriter, vector: Value, positions: Value) -> Built {
    r.map(&[positions], element_type(r, vector), |r, position| lookup(r, vector, position[0]))
}

fn lookup(r: &mut Rewriter, vector: Value, index: Value) -> Built {
    r.emit(Op::Lookup, &[vector, index])
}

fn element_type(r: &Rewriter, vector: Value) -> Type {
    r.ty(vector).element().expect("it is a vector").clone()
}
