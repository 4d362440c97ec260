//! Merges that a lane step makes into a vecmerger by itself, where the schedule allows that.
//!
//! Only the running rows' elements are written, so another thread may own their neighbours.

use spelter_ir::{Monoid, Scalar, Value};

use super::Lower;
use super::mergers::Merger;
use crate::emit::{Form, Place, Val};

impl<'e> Lower<'e, '_, '_> {
    /// Merges `item`, whose first word is its index, for the running rows. `words` are the vecmerger's.
    pub(super) fn store_item(&mut self, merge: Value, words: &[Val<'e>], item: &[Val<'e>]) {
        if self.has_rows() && self.merge_in_stretch(merge, words, item) {
            return;
        }
        let (e, builder) = (self.e, self.f.ty(merge).as_builder().expect("it is a vecmerger"));
        let (merger, columns) = (Merger::of(builder), &words[1..]);
        // The schedule lets lanes combine only where it has shown the indices to be consecutive.
        let overwrites = *merger.monoid == Monoid::Last;
        let index = if overwrites || !self.has_rows() { item[0] } else { e.ramp(item[0].first()) };
        if let Some(span) = self.blame(merge) {
            // Under a guard there may be no running row at all.
            let checked = if e.mask().is_some() { index.spread() } else { index };
            self.check_index(checked, words[0], span);
        }
        if overwrites && self.has_rows() {
            return self.store_in_group(merge, columns, item);
        }
        let mut values = item[1..].to_vec();
        if !overwrites {
            let earlier = self.load_row(builder.element(), columns, index);
            values = self.combine(&merger, &earlier, &values);
        }
        for ((column, &scalar), value) in columns.iter().zip(&merger.fields).zip(values) {
            column.first().store_at(scalar, index, value);
        }
    }

    /// Stores one word of the running rows' items, whose old values do not matter.
    pub(super) fn overwrite(
        &self,
        merge: Value,
        column: Val<'e>,
        scalar: Scalar,
        index: Val<'e>,
        value: Val<'e>,
    ) {
        let can_stream = self.e.mask().is_none() && self.can_stream(merge, scalar);
        match index.form {
            Form::Ramp(_) if can_stream && self.streams.known() != Some(0) => {
                self.stream(column.first().at(index.first()), scalar, value.spread())
            }
            _ => column.first().store_at(scalar, index, value),
        }
    }

    pub(super) fn can_stream(&self, merge: Value, scalar: Scalar) -> bool {
        self.e.isa.is_wide() && scalar.bytes() >= 4 && self.blame(merge).is_none()
    }

    /// Stores a whole round: past the cache if the stage's output would outgrow it, and it is aligned.
    fn stream(&self, place: Place<'e>, scalar: Scalar, value: Val<'e>) {
        let e = self.e;
        e.either(self.streams.ne(0), |streams| match streams {
            true => e.either(place.misalignment(scalar).eq(0), |is_aligned| {
                place.store_as(scalar, value, is_aligned)
            }),
            false => place.store(scalar, value),
        });
    }
}
