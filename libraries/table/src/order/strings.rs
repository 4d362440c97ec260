//! Integers in the order of strings: their ranks if they repeat, and else a few bytes at a time.

use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::keys::sample;
use super::numbers::{Numbers, shared, take, validity};
use crate::series::FEW_ROWS;
use crate::series::Series;
use crate::storage::{Batch, Facts, Layout, Vector};
use crate::{Class, DataType, Result};

const PREFIX_BYTES: usize = 7;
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
pub fn suit_prefixes(strings: &Arc<Vector>, settings: &Settings) -> Result<bool> {
    if strings.len <= FEW_ROWS || !are_costly(strings) {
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

/// What is still to be read of the strings in some rows.
#[derive(Clone)]
pub struct Tails {
    bytes: Series,
    /// Each row's `{start, end}` in the bytes.
    spans: Series,
    valid: Option<Series>,
    offset: usize,
}

impl Tails {
    pub fn new(strings: &Arc<Vector>, settings: &Settings) -> Result<Tails> {
        let mut flat = strings.flat(settings)?;
        if !matches!(flat.layout, Layout::Offsets { .. }) {
            flat = Batch::new(flat.len, vec![flat]).owned(settings)?.columns.remove(0);
        }
        let Layout::Offsets { scalar, offsets, bytes } = &flat.layout else {
            unreachable!("strings are copied with offsets")
        };
        let offsets = shared(*scalar, offsets, flat.len + 1);
        Ok(Tails {
            bytes: shared(Scalar::I8, bytes, bytes.len()).whole(),
            spans: series!("{offsets(i), offsets(i + 1L)}", offsets),
            valid: validity(&flat, settings)?,
            offset: 0,
        })
    }

    pub fn narrow(&mut self, places: &Series, settings: &Settings) -> Result<()> {
        for part in std::iter::once(&mut self.spans).chain(&mut self.valid) {
            *part = part.at(places, settings)?;
        }
        Ok(())
    }

    /// Takes the next bytes, padded with zeros, and below them how many there are. That puts a
    /// string before the same with zeros after it.
    pub fn next(&mut self, rows: usize, settings: &Settings) -> Result<Numbers> {
        let text = "let start = min(spans(i).$0 + offset, spans(i).$1);
            let count = min(spans(i).$1 - start, 7L);
            let swap = |x, mask, bits| (x & u64(mask)) << u64(bits) | x >> u64(bits) & u64(mask);
            let little = word(bytes, start) & (u64(1) << u64(8L * count)) - u64(1);
            let big = swap(swap(swap(little, 0x00ff00ff00ff00ffL, 8), 0x0000ffff0000ffffL, 16), 0xffffffffL, 32);
            i64(big >> u64(5)) | count";
        let prefixes = series!(text, bytes = self.bytes, spans = self.spans, offset = self.offset);
        self.offset += PREFIX_BYTES;
        Ok(Numbers::integers(prefixes.stored(rows, settings)?, self.valid.clone(), rows))
    }

    pub fn are_worth_reading(&self) -> bool {
        self.offset < MAX_OFFSET
    }
}
