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
mod prefixes;

use spelter_ir::{BinaryOp, Function, Op, Region, Type, Value};

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};
use keys::{Key, Keys};
use merging::merge_sort;
use prefixes::order_by_prefix;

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

/// Each element's key.
fn key_column(r: &mut Rewriter, vector: Value, key: &Key) -> Built {
    r.map(&[vector], r.old.ty(key.value).clone(), |r, element| {
        r.bind(key.element, element[0]);
        key.nodes.iter().try_for_each(|&node| r.rewrite(&mut Sorting, node))?;
        Ok(r.get(key.value))
    })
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

/// An `iterate` over several values. `body` gives their successors, and whether to go on.
fn repeat<const N: usize>(
    r: &mut Rewriter,
    initial: [Value; N],
    body: impl FnOnce(&mut Rewriter, [Value; N]) -> Built<([Value; N], Value)>,
) -> Built<[Value; N]> {
    let initial = r.emit(Op::Struct, &initial)?;
    let last = r.iterate(initial, |r, state| {
        let state = fields(r, state)?;
        let (next, goes_on) = body(r, state)?;
        let next = r.emit(Op::Struct, &next)?;
        r.emit(Op::Struct, &[next, goes_on])
    })?;
    fields(r, last)
}

fn fields<const N: usize>(r: &mut Rewriter, whole: Value) -> Built<[Value; N]> {
    let mut fields = [whole; N];
    for (index, field) in (0..).zip(&mut fields) {
        *field = r.field(whole, index)?;
    }
    Ok(fields)
}
