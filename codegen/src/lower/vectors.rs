//! Reading vectors and iterators, with their checks.

use spelter_ir::{Access, BinaryOp, FaultKind, Op, Scalar, Span, Type, Value};

use super::{Lower, Words};
use crate::emit::{Form, Val};
use crate::layout::word_types;
use crate::lir::{Bin, Kind};
use crate::operators;

const PREFETCH_BYTES: usize = 4096;
const OUT_OF_RANGE: fn([i64; 2]) -> FaultKind =
    |[index, length]| FaultKind::IndexOutOfRange { index, length };

/// The columns of a vector of `element`, moved on by `rows` rows.
pub(super) fn advance<'e>(element: &Type, columns: &[Val<'e>], rows: Val<'e>) -> Words<'e> {
    columns
        .iter()
        .zip(word_types(element))
        .map(|(&column, scalar)| column + rows * scalar.bytes() as i64)
        .collect()
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn element_type(&self, vector: Value) -> &'a Type {
        self.f.ty(vector).element().expect("the verifier checked the type")
    }

    pub(super) fn vector(&mut self, element: &Type, elements: &[Value]) -> Words<'e> {
        let (e, types) = (self.e, word_types(element));
        let length = e.constant(Kind::I64, elements.len() as u64);
        let known_column = |(column, scalar): (usize, &Scalar)| {
            let mut packed = vec![0u64; (elements.len() * scalar.bytes()).div_ceil(8)];
            for (row, value) in elements.iter().enumerate() {
                let bits =
                    spelter_ir::Literal::from_bits(*scalar, self.values[value][column].known()?)
                        .bits();
                let position = row * scalar.bytes();
                packed[position / 8] |=
                    (bits & u64::MAX >> (64 - scalar.bits())) << (position % 8 * 8);
            }
            Some(packed)
        };
        if let Some(columns) =
            types.iter().enumerate().map(known_column).collect::<Option<Vec<_>>>()
        {
            let addresses = columns.iter().map(|column| e.address(column.as_ptr()).splat());
            let words = std::iter::once(length).chain(addresses).collect();
            self.pin(columns);
            return words;
        }
        let mut appender =
            self.reserve(element, self.zeros(&vec![Scalar::I64; 2 + types.len()]), length);
        for (row, value) in elements.iter().enumerate() {
            self.store_row(&types, &appender[2..], e.word(row as i64), &self.values[value]);
        }
        appender[1] = length;
        appender.split_off(1)
    }

    pub(super) fn store_row(
        &self,
        types: &[Scalar],
        columns: &[Val<'e>],
        row: Val<'e>,
        words: &[Val<'e>],
    ) {
        for ((&scalar, column), &word) in types.iter().zip(columns).zip(words) {
            column.at(row).store(scalar, word);
        }
    }

    /// Element `index` of `columns`, which is in range for every running row.
    pub(super) fn load_row(
        &self,
        element: &Type,
        columns: &[Val<'e>],
        index: Val<'e>,
    ) -> Words<'e> {
        let load = |(scalar, &column): (Scalar, &Val<'e>)| {
            let place = column.first().at(index.first());
            match (column.form.varies(), index.form, self.e.mask()) {
                (false, Form::Scalar | Form::Uniform, _) => place.load_uniform(scalar),
                (false, Form::Ramp(_), None) => place.load(scalar),
                (false, Form::Ramp(_), Some(mask)) if place.masks_loads(scalar) => {
                    // Zen 5 does not prefetch for masked loads by itself.
                    place.prefetch(scalar, PREFETCH_BYTES);
                    place.load_masked(scalar, mask)
                }
                (false, Form::Strided(_, stride), None) => {
                    place.prefetch_strided(scalar, stride.into(), &[0], PREFETCH_BYTES);
                    place.load_strided(scalar, stride.into(), &[0])[0]
                }
                _ => column.gather(scalar, index, self.e.running(self.e.truth(true))),
            }
        };
        self.unpacked(element, word_types(element).into_iter().zip(columns).map(load).collect())
    }

    /// Element number `row` of a loop's input.
    pub(super) fn element(&self, input: Value, row: Val<'e>) -> Words<'e> {
        let words = &self.values[&input];
        let position = || match row.form {
            // The steps between lanes do not change from round to round.
            Form::Ramp(_) if words[2].known().is_none() => {
                (words[1] + row.first().splat() * words[2]) + self.e.iota(Kind::I64) * words[2]
            }
            _ => words[1] + row * words[2],
        };
        match self.f.op(input) {
            Op::Range => vec![position()],
            Op::Strided => self.load_row(self.element_type(input), &words[3..], position()),
            _ => self.load_row(self.element_type(input), &words[1..], row),
        }
    }

    pub(super) fn common_length(
        &mut self,
        inputs: &[Value],
        span: impl Fn(usize) -> Span,
    ) -> Val<'e> {
        let first = self.scalar(inputs[0]);
        for (position, &input) in inputs.iter().enumerate().skip(1) {
            let other = self.scalar(input);
            if !other.is(first) {
                self.check(
                    first.ne(other),
                    |[first, other]| FaultKind::UnequalLengths { first, other },
                    span(position),
                    &[first, other],
                );
            }
        }
        first
    }

    pub(super) fn check_index(&mut self, index: Val<'e>, length: Val<'e>, span: Span) {
        // Where the running rows' indices are the same or evenly spaced, words can check them.
        let ends = match (index.form, length.form.varies(), self.e.mask()) {
            (Form::Uniform, false, _) => vec![index.first()],
            (form, false, None) if let Some(stride) = form.stride() => {
                vec![index.first(), index.first() + stride * (self.e.rows() - 1) as i64]
            }
            _ => return self.check(index.not_below(length), OUT_OF_RANGE, span, &[index, length]),
        };
        for end in ends {
            self.check(end.not_below(length.first()), OUT_OF_RANGE, span, &[end, length.first()]);
        }
    }

    pub(super) fn lookup(&mut self, vector: Value, index: Val<'e>, span: Span) -> Words<'e> {
        let length = self.scalar(vector);
        if self.f.access(vector) == Access::Checked && !self.counts_up_to(index, length) {
            self.check_index(index, length, span);
        }
        self.load_row(self.element_type(vector), &self.values[&vector][1..], index)
    }

    pub(super) fn slice(
        &mut self,
        vector: Value,
        start: Val<'e>,
        count: Val<'e>,
        span: Span,
    ) -> Words<'e> {
        let length = self.scalar(vector);
        self.check(length.below(start), OUT_OF_RANGE, span, &[start, length]);
        let columns = advance(self.element_type(vector), &self.values[&vector][1..], start);
        [vec![count.binary(Bin::UnsignedMin, length - start)], columns].concat()
    }

    pub(super) fn range(&mut self, bounds: &[Value], span: Span) -> Words<'e> {
        let [start, end, stride] = [0, 1, 2].map(|bound| self.scalar(bounds[bound]));
        let (rises, step) = match stride.known().map(|bits| bits as i64) {
            Some(known) if known != 0 => {
                (self.e.truth(known > 0), stride.with_bits(known.unsigned_abs()))
            }
            _ => {
                self.check(stride.eq(0), |_| FaultKind::ZeroStride, span, &[]);
                (stride.gt(0), stride.abs())
            }
        };
        let (low, high) = (rises.select(start, end), rises.select(end, start));
        let steps = operators::binary(BinaryOp::Div, Scalar::U64, high - low - 1, step);
        let count = low.lt(high).select(steps.below(i64::MAX).select(steps + 1, i64::MAX), 0);
        vec![count, start, stride]
    }

    pub(super) fn strided(&mut self, vector: Value, bounds: &[Value], span: Span) -> Words<'e> {
        let (range, length) = (self.range(bounds, span), self.scalar(vector));
        let (count, start, stride) = (range[0], range[1], range[2]);
        for end in [start, start + (count - 1) * stride] {
            self.check(count.gt(0) & end.not_below(length), OUT_OF_RANGE, span, &[end, length]);
        }
        [&range, &self.values[&vector][1..]].concat()
    }
}
