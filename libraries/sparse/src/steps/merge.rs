//! The places of two matrices, row by row and in order.
//!
//! One scalar pass, with no branch on the data, leaves a *tag* for each place: 1 if only the first
//! has it, 2 if only the second, and 3 if both. The entries at positions `p` and `q` have theirs at
//! `p + q`, so a 3 is followed by a 0. Passes over the tags then write the result, in lanes.

use spelter::{Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use crate::filtered::kept_starts;
use crate::parts::Parts;
use crate::{Compressed, Pattern, Result, Values};

// Sets of tags.
pub(super) const ONLY_FIRST: i64 = 1 << 1;
pub(super) const ONLY_SECOND: i64 = 1 << 2;
pub(super) const BOTH: i64 = 1 << 3;

const TAGS: &str = "len(result(@(threads: 1, lanes: 1)
    for(rangeiter(first, last, 1L), vecmerger[i8, last](tags), |tags, n, r|
        let a_end = lookup(a_starts, r + 1L); let b_end = lookup(b_starts, r + 1L);
        let start = {tags, lookup(a_starts, r), lookup(b_starts, r)};
        let ended = if(start.$1 == a_end | start.$2 == b_end, start, iterate(start, |s|
            let x = lookup(a_columns, s.$1); let y = lookup(b_columns, s.$2);
            let in_a = i64(x <= y); let in_b = i64(y <= x);
            let at = s.$1 + s.$2; let p = s.$1 + in_a; let q = s.$2 + in_b;
            {{merge(merge(s.$0, {at + 1L, 0c}), {at, i8(in_a + in_b + in_b)}), p, q},
                p < a_end & q < b_end}));
        let rest = select(ended.$1 < a_end, 1c, 2c);
        for(rangeiter(ended.$1 + ended.$2, a_end + b_end, 1L), ended.$0, |tags, k, at|
            merge(tags, {at, rest})))))";

pub(super) struct Merge<'a> {
    /// The operands, sorted.
    pub first: Compressed,
    pub second: Compressed,
    kept_tags: i64,
    tags: Series,
    tag_starts: Series,
    parts: Parts,
    starts: Series,
    settings: &'a Settings,
}

impl<'a> Merge<'a> {
    /// # Panics
    /// If their shapes differ.
    pub fn new(
        first: &Compressed,
        second: &Compressed,
        kept_tags: i64,
        settings: &'a Settings,
    ) -> Result<Merge<'a>> {
        assert_eq!(first.shape(), second.shape());
        let (first, second) = (first.sorted(settings)?, second.sorted(settings)?);
        let (a, b) = (first.pattern(), second.pattern());
        let tag_starts = series!("a(i) + b(i)", a = a.starts(), b = b.starts());
        let tag_starts = tag_starts.stored(a.rows() + 1, settings)?;
        let parts = Parts::of(tag_starts.column().as_slice().expect("they are i64"));
        let room = Room::new(Scalar::I8, a.entries() + b.entries(), &Job::new(settings))?;
        parts.map(settings, |part, alone| {
            // SAFETY: a row reads only its own entries, and writes only its own tags, on one thread.
            let code = unsafe {
                code!(TAGS, first = part.rows.start, last = part.rows.end, tags = room.in_place())
                    .with("a_starts", &a.starts().trusted())
                    .with("b_starts", &b.starts().trusted())
                    .with("a_columns", &a.indices().trusted())
                    .with("b_columns", &b.indices().trusted())
            };
            code.vector(alone)
        })?;
        // SAFETY: every part has run.
        let tags = unsafe { room.finish() };
        let keeps = series!("(kept_tags >> tags(i) & 1L) == 1L", kept_tags, tags);
        let starts = kept_starts(&tag_starts, &keeps, settings)?;
        Ok(Merge { first, second, kept_tags, tags, tag_starts, parts, starts, settings })
    }

    pub fn count(&self) -> usize {
        self.starts.count_at(self.starts.len() - 1)
    }

    /// `value(tag, p, q)` for each place that is kept. A position is valid only if the tag says so.
    pub fn stored(&self, value: &Series, scalar: Scalar) -> Result<Series> {
        let text = format!(
            "let builders = {{vecmerger[{scalar}, last](out), merger[i64, +](from_p), merger[i64, +](from_out)}};
            len(result(for(rangeiter(from, to, 1L), builders, |b, n, at|
                let tag = tags(at); let kept = kept_tags >> tag & 1L;
                let p = peek(b.$1); let place = peek(b.$2);
                {{if(kept == 1L, merge(b.$0, {{place.$1, value(tag, p.$1, at - p.$1)}}), b.$0),
                    merge(p.$0, tag & 1L), merge(place.$0, kept)}}).$0))"
        );
        let room = Room::new(scalar, self.count(), &Job::new(self.settings))?;
        self.parts.map(self.settings, |part, alone| {
            let [from, to] =
                [part.rows.start, part.rows.end].map(|it| self.tag_starts.count_at(it));
            let from_p = self.first.pattern().starts().count_at(part.rows.start);
            let from_out = self.starts.count_at(part.rows.start);
            // SAFETY: the starts counted the same tags, so each place is written once, by one part.
            let out = unsafe { room.in_place() };
            let (tags, kept_tags) = (&self.tags, self.kept_tags);
            code!(text.clone(), from, to, from_p, from_out, out, tags, kept_tags, value)
                .vector(alone)
        })?;
        // SAFETY: every part has run.
        Ok(unsafe { room.finish() })
    }

    pub fn with_values(&self, values: Values) -> Result<Compressed> {
        let (a, b) = (self.first.pattern(), self.second.pattern());
        let column = code!("i32(if(tag == 2L, b(q), a(p)))", a = a.indices(), b = b.indices());
        let indices = self.stored(&column.function("tag, p, q"), Scalar::I32)?;
        // SAFETY: they are some of two rising rows' columns, in order and each once.
        let pattern = unsafe { Pattern::new(a.columns(), self.starts.clone(), indices, true) };
        Ok(Compressed::new(pattern, values))
    }
}
