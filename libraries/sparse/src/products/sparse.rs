//! A matrix times a matrix, row by row, as Gustavson gave it.
//!
//! One pass counts each row's entries, so that the result is allocated once and too large a one is
//! refused early. A second sums the terms in scratch as wide as a row. If there are fewer terms
//! than that, they are listed and sorted instead.

use std::sync::Arc;

use spelter::{Scalar, Settings};
use spelter_table::series::{Code, Room, Series};
use spelter_table::storage::Job;

use super::masked;
use super::terms::{Terms, each_entry, each_row, filled, with_pattern};
use crate::arrange::Entries;
use crate::{Compressed, Pattern, Result, TypedSemiring, Values};

/// Sorting a term costs about as much as clearing scratch for so many columns.
const COLUMNS_PER_TERM: usize = 16;

/// The entries of a product that are wanted, or with `is_complement` those that are not.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    pub pattern: &'a Arc<Pattern>,
    pub is_complement: bool,
}

/// An entry is there if it has a term, even if their sum is zero. Rows may be unsorted.
///
/// # Panics
/// If the shapes do not fit.
pub fn with_sparse(
    left: &Compressed,
    right: &Compressed,
    ring: &TypedSemiring,
    mask: Option<Mask>,
    settings: &Settings,
) -> Result<Compressed> {
    let terms = Terms::of(left, right, ring, settings)?;
    if let Some(Mask { pattern, .. }) = mask {
        assert_eq!((pattern.rows(), pattern.columns()), terms.shape(), "the mask fits the product");
    }
    match mask {
        _ if are_few(&terms) => by_sorting(&terms, mask, settings),
        Some(Mask { pattern, is_complement: false }) => masked::at(&terms, pattern, settings),
        _ => Scattering { terms, excluded: mask.map(|it| &**it.pattern) }.run(settings),
    }
}

pub(super) fn are_few(terms: &Terms) -> bool {
    (terms.count() + 1024).saturating_mul(COLUMNS_PER_TERM) < terms.shape().1
}

pub(super) fn by_sorting(
    terms: &Terms,
    mask: Option<Mask>,
    settings: &Settings,
) -> Result<Compressed> {
    let mut is_wanted = Series::definition("|row, column| true");
    if let Some(Mask { pattern, is_complement }) = mask {
        let mask = Compressed::new(pattern.clone(), Values::Same(true.into())).sorted(settings)?;
        let text = "let end = starts(row + 1L);
            let at = iterate({starts(row), end}, |s| if(s.$0 < s.$1,
                let middle = (s.$0 + s.$1) >> 1L;
                {if(indices(middle) < column, {middle + 1L, s.$1}, {s.$0, middle}), true}, {s, false})).$0;
            (at < end && indices(at) == column) != is_complement";
        let (starts, indices) = (mask.pattern().starts(), mask.pattern().indices());
        is_wanted = code!(text, starts, indices, is_complement).function("row, column");
    }
    let list = Terms::each(
        "s",
        "if(is_wanted(row, column), merge(s, {i32(row), i32(column), term(at)}), s)",
    );
    let text = format!(
        "let all = result(@(lanes: 1) for(rangeiter(0L, rows, 1L), appender, |s, n, row| {list}));
        {{all.$0, all.$1, all.$2}}"
    );
    // SAFETY: the loop is over the left's rows.
    let code =
        unsafe { terms.code(text) }.with("rows", &terms.shape().0).with("is_wanted", &is_wanted);
    let [rows, columns, values] = code.fields(settings)?;
    let entries = Entries { count: rows.len(), rows, columns, values: Values::Stored(values) };
    // SAFETY: they are the left's rows and the right's columns.
    unsafe { entries.arranged(terms.shape(), Some(&terms.ring.sum.untyped()), settings) }
}

struct Scattering<'a> {
    terms: Terms<'a>,
    excluded: Option<&'a Pattern>,
}

impl Scattering<'_> {
    fn run(&self, settings: &Settings) -> Result<Compressed> {
        let ((rows, columns), job) = (self.terms.shape(), Job::new(settings));
        let starts = self.lengths(&job, settings)?.totals(Scalar::I64, rows, settings)?;
        let room = |scalar| Room::new(scalar, starts.count_at(rows), &job);
        let (indices, values) = (room(Scalar::I32)?, room(self.terms.ring.scalar())?);
        self.sum(&starts, &indices, &values, &job, settings)?;
        // SAFETY: every part has run, and listed each of a row's columns once.
        unsafe {
            let pattern = Pattern::new(columns, starts, indices.finish(), false);
            Ok(Compressed::new(pattern, Values::Stored(values.finish())))
        }
    }

    /// `builder`, with `mark` at each of the row's excluded columns.
    fn marked(&self, builder: &str, mark: &str) -> String {
        match self.excluded {
            Some(_) => {
                each_entry("excluded", "row", builder, &format!("merge(s, {{column, {mark}}})"))
            }
            None => builder.into(),
        }
    }

    /// # Safety
    /// As for [`Terms::code`].
    unsafe fn code(&self, text: String) -> Code {
        // SAFETY: by this function's contract, and the mask has the left's rows.
        unsafe {
            let code = self.terms.code(text);
            self.excluded.into_iter().fold(code, |code, it| with_pattern(code, "excluded", it))
        }
    }

    /// Scratch has the last row in which each column was seen.
    fn lengths(&self, job: &Job, settings: &Settings) -> Result<Series> {
        let (rows, columns) = self.terms.shape();
        let lengths = Room::new(Scalar::I32, rows, job)?;
        let count = Terms::each(
            &format!("{{{}, merger[i32, +]}}", self.marked("s.$0", "i32(row)")),
            "let last = peek_at(s.$0, column);
            {merge(last.$0, {column, i32(row)}), merge(s.$1, i32(last.$1 != i32(row)))}",
        );
        let all = each_row(
            "{vecmerger[i32, last](seen), vecmerger[i32, last](lengths)}",
            &format!(
                "let counted = {count}; {{counted.$0, merge(s.$1, {{row, result(counted.$1)}})}}"
            ),
        );
        let text = format!("len(result({all}.$1))");
        self.terms.parts().run(settings, |_, alone| {
            let seen = filled((-1i32).into(), columns, job, alone)?;
            // SAFETY: the scratch is this worker's and has every column; the rows are its part's.
            Ok(unsafe {
                self.code(text.clone())
                    .with("seen", &seen.in_place())
                    .with("lengths", &lengths.in_place())
            })
        })?;
        // SAFETY: every part has run.
        Ok(unsafe { lengths.finish() })
    }

    /// Between rows, scratch has the identity for each column's sum, and none is seen. No branch
    /// depends on that: a column is always written to the list, which grows only if it was not seen.
    fn sum(
        &self,
        starts: &Series,
        indices: &Room,
        values: &Room,
        job: &Job,
        settings: &Settings,
    ) -> Result<()> {
        let add = Terms::each(
            &format!("{{s.$0, {}, s.$2, merger[i64, +]}}", self.marked("s.$1", "u8(0)")),
            "let sum = peek_at(s.$0, column); let is_new = peek_at(s.$1, column); let count = peek(s.$3);
            {merge(sum.$0, {column, add(sum.$1, term(at))}), merge(is_new.$0, {column, u8(0)}),
             merge(s.$2, {count.$1, i32(column)}), merge(count.$0, i64(is_new.$1))}",
        );
        let row = format!(
            "let added = {add}; let start = lookup(starts, row);
            let s = @(lanes: 1) for(rangeiter(0L, result(added.$3), 1L),
                {{added.$0, added.$1, added.$2, s.$3, s.$4}}, |s, n, k|
                    let listed = peek_at(s.$2, k); let column = i64(listed.$1); let sum = peek_at(s.$0, column);
                    {{merge(sum.$0, {{column, identity}}), merge(s.$1, {{column, u8(1)}}), listed.$0,
                     merge(s.$3, {{start + k, listed.$1}}), merge(s.$4, {{start + k, sum.$1}})}});
            {{{}, {}, s.$2, s.$3, s.$4}}",
            self.marked("s.$0", "identity"),
            self.marked("s.$1", "u8(1)"),
        );
        let names = ["sums", "unseen", "list", "indices", "values"];
        let builders = names.map(|name| format!("vecmerger[?, last]({name})")).join(", ");
        let text = format!("len(result({}.$4))", each_row(&format!("{{{builders}}}"), &row));
        let (columns, identity) = (self.terms.shape().1, self.terms.ring.sum.identity);
        self.terms.parts().run(settings, |_, alone| {
            let (sums, unseen) =
                (filled(identity, columns, job, alone)?, filled(1u8.into(), columns, job, alone)?);
            let list = Room::new(Scalar::I32, columns + 1, job)?;
            let rooms = names.into_iter().zip([&sums, &unseen, &list, indices, values]);
            // SAFETY: the scratch is this worker's, and the list has one place more than there are
            // columns. Its part's rows have as many entries as were counted.
            Ok(unsafe {
                let code = self.code(text.clone()).with("starts", &starts.trusted());
                rooms.fold(code, |code, (name, room)| code.with(name, &room.in_place()))
            })
        })?;
        Ok(())
    }
}
