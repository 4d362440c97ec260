//! Integers in the order of strings: their ranks if they repeat, and else a few bytes at a time.

use std::sync::Arc;

use spelter::Settings;

use super::computed;
use super::keys::sample;
use super::loops::FEW_ROWS;
use super::numbers::take;
use crate::native::{Cell, Native};
use crate::storage::{Facts, Layout, Vector};
use crate::term::{Op, Term};
use crate::{Class, DataType, Result};

pub const PREFIX_BYTES: usize = 7;
/// Strings that agree for longer than this are ranked.
const MAX_OFFSET: usize = 9 * PREFIX_BYTES;

/// Whether these are strings whose bytes have to be read to order them.
pub fn are_costly(vector: &Vector) -> bool {
    let mut values = vector;
    while let Layout::Coded { values: inner, .. } = &values.layout {
        values = inner;
    }
    let is_ranked = matches!(vector.layout, Layout::Coded { .. })
        && values.facts.is_sorted
        && values.facts.is_unique;
    vector.ty.class() == Class::Bytes && !is_ranked
}

/// Whether so few repeat that a dictionary would save little.
pub fn suit_prefixes(strings: &Arc<Vector>, offset: usize, settings: &Settings) -> Result<bool> {
    if strings.len <= FEW_ROWS || offset >= MAX_OFFSET || !are_costly(strings) {
        return Ok(false);
    }
    // A sample of this size has about 32 repeats for each further copy that a string has.
    let count = 8 * strings.len.isqrt();
    let places = sample(count, strings.len).stored(count, settings)?;
    let sampled = take(strings, &places).flat(settings)?;
    let greatest = ranks(&sampled, settings)?.facts.bounds.map_or(0, |(_, rank)| rank as usize);
    Ok(greatest + 64 >= count)
}

/// Each string's place in a sorted dictionary.
pub fn ranks(strings: &Arc<Vector>, settings: &Settings) -> Result<Arc<Vector>> {
    let encoded = strings.encoded(settings)?;
    let Layout::Coded { scalar, codes, values, .. } = &encoded.layout else {
        unreachable!("encoded strings are coded")
    };
    let layout = Layout::Numbers { scalar: *scalar, buffer: codes.clone(), base: 0 };
    let facts = Facts { bounds: Some((0, values.len.max(1) as i128 - 1)), ..Facts::default() };
    let valid = encoded.valid.clone();
    Ok(Arc::new(Vector { valid, facts, ..Vector::plain(DataType::I64, encoded.len, layout) }))
}

/// The bytes from `offset` on, padded with zeros, and below them how many there are. That puts a
/// string before the same with zeros after it.
pub fn prefixes(strings: Arc<Vector>, offset: usize, settings: &Settings) -> Result<Arc<Vector>> {
    let prefix = Native::of_rows("prefix to sort by", |row, _| {
        let rest = row.bytes(0).get(row.integer(1) as usize..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(bytes) => u64::from_be_bytes(*bytes) >> 8,
            None => rest
                .iter()
                .zip((0..PREFIX_BYTES).rev())
                .map(|(&it, at)| u64::from(it) << (8 * at))
                .sum(),
        };
        Ok(Cell::Integer((word << 3 | rest.len().min(PREFIX_BYTES) as u64).into()))
    });
    let call = |[text]: [Term; 1]| {
        Term::new(Op::Native(prefix), [text, Term::integer(offset as i64)], DataType::I64)
    };
    computed([strings], call, settings)
}
