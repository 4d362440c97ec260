//! The places of two matrices, row by row and in order.
//!
//! One scalar pass, with no branch on the data, leaves a *tag* for each place: 1 if only the first
//! has it, 2 if only the second, and 3 if both. The entries at positions `p` and `q` have theirs at
//! `p + q`, so a 3 is followed by a 0. A pass over the tags then writes the result, in lanes.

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

    /// The places that are kept. A formula of their values takes a tag and the two positions, each
    /// of which is valid only if the tag says so.
    pub fn finish(self, values: Values) -> Result<Compressed> {
        let (a, b, job) = (self.first.pattern(), self.second.pattern(), Job::new(self.settings));
        let (scalar, is_same) = (values.scalar(), matches!(values, Values::Same(_)));
        let written = if is_same { "out.$1" } else { "merge(out.$1, {place, value(tag, p, q)})" };
        let text = format!(
            "let firsts = scan(map(rangeiter(from, to, 1L), |at| tags(at) & 1L), merger[i64, +]);
            let kept = filter(rangeiter(from, to, 1L), |at| (kept_tags >> tags(at) & 1L) == 1L);
            let ended = for(kept, {{vecmerger[i32, last](columns), vecmerger[{scalar}, last](stored)}}, |out, n, at|
                let tag = tags(at); let p = from_p + lookup(firsts, at - from) - (tag & 1L);
                let q = at - p; let place = from_place + n;
                {{merge(out.$0, {{place, i32(if(tag == 2L, b(q), a(p)))}}), {written}}});
            len(result(ended.$0)) + len(result(ended.$1))"
        );
        let columns = Room::new(Scalar::I32, self.count(), &job)?;
        let stored = Room::new(scalar, if is_same { 0 } else { self.count() }, &job)?;
        self.parts.map(self.settings, |part, alone| {
            let [from, to] =
                [part.rows.start, part.rows.end].map(|it| self.tag_starts.count_at(it));
            let [from_p, from_place] =
                [a.starts(), &self.starts].map(|it| it.count_at(part.rows.start));
            // SAFETY: the starts counted the same tags, so each place is written once, by one part.
            let (columns, stored) = unsafe { (columns.in_place(), stored.in_place()) };
            code!(text.clone(), from, to, from_p, from_place, columns, stored, value = values.at())
                .with("tags", &self.tags)
                .with("kept_tags", &self.kept_tags)
                .with("a", a.indices())
                .with("b", b.indices())
                .vector(alone)
        })?;
        // SAFETY: every part has run. A row has some of two rising rows' columns, in order and once.
        unsafe {
            let values = if is_same { values } else { Values::Stored(stored.finish()) };
            Ok(Compressed::new(
                Pattern::new(a.columns(), self.starts, columns.finish(), true),
                values,
            ))
        }
    }
}
