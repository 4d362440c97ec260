//! Views of some rows of a vector. They copy no values, and keep the facts that stay true.

use std::sync::Arc;

use arrow_buffer::Buffer;

use super::copy::flatten;
use super::job::Job;
use super::{Batch, Facts, Flags, Layout, Vector, ZONE_ROWS};

impl Vector {
    /// The rows at `positions`, each of which is in range or null. A null gives null.
    pub(crate) fn take(self: &Arc<Self>, positions: &Vector) -> Vector {
        let Layout::Numbers { scalar, buffer, base } = &positions.layout else {
            return self.take(&plain_positions(positions));
        };
        let (codes, values) = (buffer.clone(), self.clone());
        Vector {
            ty: self.ty.clone(),
            len: positions.len,
            layout: Layout::Coded { scalar: *scalar, codes, base: *base, values },
            valid: positions.valid.clone(),
            facts: Facts {
                bounds: self.facts.bounds,
                float_bounds: self.facts.float_bounds,
                is_sorted: self.facts.is_sorted && positions.facts.is_sorted,
                is_unique: self.facts.is_unique && positions.facts.is_unique,
                zones: None,
            },
        }
    }

    /// # Panics
    /// If the rows are out of range.
    pub fn slice(&self, offset: usize, len: usize) -> Vector {
        assert!(offset <= self.len && len <= self.len - offset, "the slice is out of range");
        // The high halves of the last row end before a whole stride does.
        let from = |buffer: &Buffer, width: usize| buffer.slice(buffer.len().min(offset * width));
        let flags = |flags: &Flags| match flags {
            Flags::Bits(bits) => Flags::Bits(bits.slice(offset, len)),
            Flags::Bytes(bytes) => Flags::Bytes(bytes.slice_with_length(offset, len)),
        };
        let mut layout = self.layout.clone();
        match &mut layout {
            Layout::Bools(truths) => *truths = flags(truths),
            Layout::Numbers { scalar, buffer, .. }
            | Layout::Coded { scalar, codes: buffer, .. } => {
                *buffer = buffer.slice_with_length(offset * scalar.bytes(), len * scalar.bytes());
            }
            Layout::Offsets { scalar, offsets, .. } => *offsets = from(offsets, scalar.bytes()),
            Layout::Halves { low, high, stride } => {
                (*low, *high) = (from(low, 8 * *stride), from(high, 8 * *stride));
            }
            Layout::Even { bytes, width } => *bytes = from(bytes, *width),
            Layout::Views { views, .. } => *views = from(views, 16),
            Layout::Spans { addresses, lengths, .. } => {
                (*addresses, *lengths) = (from(addresses, 8), from(lengths, 8));
            }
            Layout::Opaque(array) => *array = array.slice(offset, len),
        }
        let zones = self.facts.zones.as_ref().filter(|_| offset.is_multiple_of(ZONE_ROWS));
        let zones = zones.map(|all| all[offset / ZONE_ROWS..][..len.div_ceil(ZONE_ROWS)].into());
        let (valid, facts) = (self.valid.as_ref().map(flags), Facts { zones, ..self.facts });
        Vector { ty: self.ty.clone(), len, layout, valid, facts }
    }
}

/// The same integers as [`Layout::Numbers`].
fn plain_positions(positions: &Vector) -> Vector {
    let facts = Facts { bounds: Some((0, i64::MAX.into())), ..positions.facts.clone() };
    let bounded = Arc::new(Vector { facts, ..positions.clone() });
    flatten(&[bounded], &Job::alone()).expect("there is memory for the positions")
}

impl Batch {
    /// As [`Vector::take`], for each column.
    pub(crate) fn take(&self, positions: &Vector) -> Batch {
        if !matches!(positions.layout, Layout::Numbers { .. }) {
            return self.take(&plain_positions(positions));
        }
        let columns = self.columns.iter().map(|column| Arc::new(column.take(positions)));
        Batch { len: positions.len, columns: columns.collect() }
    }

    /// Those of the `len` rows from `offset` that there are.
    pub fn slice(&self, offset: usize, len: usize) -> Batch {
        let offset = offset.min(self.len);
        let len = len.min(self.len - offset);
        if len == self.len {
            return self.clone();
        }
        let columns = self.columns.iter().map(|column| Arc::new(column.slice(offset, len)));
        Batch { len, columns: columns.collect() }
    }
}
