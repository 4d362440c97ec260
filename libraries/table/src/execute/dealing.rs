//! Rows dealt by the hash of their keys, to a spill's buckets or to a cluster's tasks.

use spelter::ir::BinaryOp::{Add, Mul};
use spelter::{Scalar, Settings};

use super::compute;
use super::hoist::seeded_hash;
use crate::storage::{Batch, Deal, Job};
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Result, bounds};

/// Whether a key is its own hash. That has to be so for both sides of a join, or for neither.
pub(crate) fn is_word(key: &Term) -> bool {
    key.ty().class() == Class::Integer
        && bounds::contains(DataType::I64.bounds(), key.ty().bounds())
}

/// A `BIGINT` whose high bits are the same in all processes for equal keys, if there are any keys.
/// Each says whether it is a [word](is_word).
pub(crate) fn mixed_hash(keys: impl IntoIterator<Item = (Term, bool)>, seed: u64) -> Option<Term> {
    let odd = Term::integer(0x9e37_79b9_7f4a_7c15u64.wrapping_pow(2 * seed as u32 + 1) as i64);
    let bare = |a, op, b| Term::new(Op::Bare(op), [a, b], DataType::I64);
    let hashes = keys.into_iter().map(|(key, is_word)| {
        let word = if is_word { key.convert(DataType::I64) } else { seeded_hash(key, seed) };
        word.clone().is_null().choose(Term::integer(0), word)
    });
    hashes.fold(None, |earlier, word| {
        Some(bare(earlier.into_iter().fold(word, |a, b| bare(a, Add, b)), Mul, odd.clone()))
    })
}

/// The rows in the order of `bucket`, which is below `count`, and the bounds of each bucket's.
pub(crate) fn dealt(
    batch: &Batch,
    columns: &[Column],
    bucket: &Term,
    count: usize,
    settings: &Settings,
) -> Result<(Batch, Vec<usize>)> {
    let numbers = compute(batch, columns, std::slice::from_ref(bucket), settings)?;
    let numbers = numbers.columns[0].scalars(Scalar::U16, &Job::new(settings))?;
    let deal = Deal::new(&numbers.typed_data()[..batch.len], count, settings)?;
    Ok((deal.moved(batch)?, deal.bounds))
}
