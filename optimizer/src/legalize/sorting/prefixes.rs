//! Sorts by a leading key that does not decide all: a number, or the first bytes of a string.

use spelter_ir::{BinaryOp, BuilderType, MergeOp, Monoid, Op, Region, Type, Value};

use super::keys::Key;
use super::merging::merge_sort;
use super::{element_type, fields, follows, gather, key_column, lookup, repeat};
use crate::Built;
use crate::rewriter::Rewriter;

/// Orders by the first key alone. The rows that tie with a neighbour are then taken out, sorted
/// together, and put back in the places that they left.
pub(super) fn order_by_prefix(r: &mut Rewriter, vector: Value, key: &Key, order: Region) -> Built {
    let keys = key_column(r, vector, key)?;
    let start = key.is_string.then(|| common_start(r, keys)).transpose()?;
    let column = match start {
        Some(start) => r.map(&[keys], Type::U64, |r, string| word_at(r, string[0], start))?,
        None => keys,
    };
    let positions = r.emit(Op::Order { descending: key.descending }, &[column])?;
    let prefixes = gather(r, column, positions)?;
    let places = tied_places(r, prefixes)?;
    // A string's next word goes along, as following its address would mostly miss the cache.
    let tie = Type::structure([element_type(r, prefixes), Type::I64, Type::U64]);
    let ties = r.map(&[places], tie, |r, place| {
        let (prefix, position) = (lookup(r, prefixes, place[0])?, lookup(r, positions, place[0])?);
        let mut next = r.literal(0u64)?;
        if let Some(start) = start {
            let (string, offset) = (lookup(r, keys, position)?, after(r, start)?);
            next = word_at(r, string, offset)?;
        }
        r.emit(Op::Struct, &[prefix, position, next])
    })?;
    let later = if key.descending { BinaryOp::Lt } else { BinaryOp::Gt };
    let sorted = merge_sort(r, ties, &|r, a, b| {
        let ([a_prefix, a, a_next], [b_prefix, b, b_next]) = (fields(r, a)?, fields(r, b)?);
        let ask = |r: &mut Rewriter| {
            let (a, b) = (lookup(r, vector, a)?, lookup(r, vector, b)?);
            follows(r, order, a, b)
        };
        unless_tied(r, later, [a_prefix, b_prefix], &|r| {
            let Some(start) = start else { return ask(r) };
            unless_tied(r, later, [a_next, b_next], &|r| {
                let strings = [lookup(r, keys, a)?, lookup(r, keys, b)?];
                let offset = first_difference(r, strings, start)?;
                let words = [word_at(r, strings[0], offset)?, word_at(r, strings[1], offset)?];
                unless_tied(r, later, words, &ask)
            })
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

/// Compares two numbers by `op` if they differ.
fn unless_tied(
    r: &mut Rewriter,
    op: BinaryOp,
    [a, b]: [Value; 2],
    otherwise: &dyn Fn(&mut Rewriter) -> Built,
) -> Built {
    let tied = r.binary(BinaryOp::Eq, a, b)?;
    r.branch(tied, Some(false), |r, tied| if tied { otherwise(r) } else { r.binary(op, a, b) })
}

/// An offset before which all the strings agree, as paths and addresses often do.
fn common_start(r: &mut Rewriter, strings: Value) -> Built {
    let zero = r.literal(0i64)?;
    let least =
        r.emit(Op::New(BuilderType::Merger(Type::I64, Monoid::Basic(MergeOp::Min))), &[])?;
    let least = r.for_each(least, &[strings], |r, params| {
        let first = lookup(r, strings, zero)?;
        let offset = first_difference(r, [first, params[2]], zero)?;
        r.emit(Op::Merge, &[params[0], offset])
    })?;
    r.emit(Op::Result, &[least])
}

/// The offset of the first word from `start` on in which two strings differ, or one of them ends.
fn first_difference(r: &mut Rewriter, [a, b]: [Value; 2], start: Value) -> Built {
    let lengths = [r.emit(Op::Len, &[a])?, r.emit(Op::Len, &[b])?];
    let shorter = r.emit(Op::Binary(BinaryOp::Min), &lengths)?;
    let [offset, _] = repeat(r, [start, start], |r, [_, offset]| {
        let (x, y) = (r.emit(Op::Word, &[a, offset])?, r.emit(Op::Word, &[b, offset])?);
        let next = after(r, offset)?;
        let (same, more) = (r.binary(BinaryOp::Eq, x, y)?, r.binary(BinaryOp::Le, next, shorter)?);
        Ok(([offset, next], r.and(same, more)?))
    })?;
    Ok(offset)
}

/// The offset of the next word.
fn after(r: &mut Rewriter, offset: Value) -> Built {
    let bytes = r.literal(8i64)?;
    r.binary(BinaryOp::Add, offset, bytes)
}

/// Eight bytes with the first the most significant, so that words are in the order of strings.
fn word_at(r: &mut Rewriter, string: Value, offset: Value) -> Built {
    let mut word = r.emit(Op::Word, &[string, offset])?;
    for bits in [8u64, 16, 32] {
        // Every other group of that many bits, which then changes places with the one above it.
        let (mask, bits) = (r.literal(u64::MAX / ((1 << bits) + 1))?, r.literal(bits)?);
        let (low, high) = (r.and(word, mask)?, r.binary(BinaryOp::Shr, word, bits)?);
        let (raised, lowered) = (r.binary(BinaryOp::Shl, low, bits)?, r.and(high, mask)?);
        word = r.binary(BinaryOp::Or, raised, lowered)?;
    }
    Ok(word)
}
