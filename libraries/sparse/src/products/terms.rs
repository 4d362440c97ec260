//! The terms of a product of two matrices: each entry of the left meets one row of the right.

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Code, Room, Series};
use spelter_table::storage::Job;

use crate::parts::Parts;
use crate::{Compressed, Pattern, Result, TypedSemiring};

pub(super) struct Terms<'a> {
    pub left: &'a Compressed,
    pub right: &'a Compressed,
    pub ring: &'a TypedSemiring,
    /// Stored `i64`: how many come before each row, and then all.
    totals: Series,
}

/// For each row of `pattern` and then for all, the sum over the entries before it of the length of
/// the row that each names. `starts` are those of the rows that may be named.
pub(super) fn reached(pattern: &Pattern, starts: &Series, settings: &Settings) -> Result<Series> {
    assert_eq!(pattern.columns(), starts.len() - 1, "each column names a row");
    let text =
        "result(@(lanes: 1) for(rangeiter(own(i), own(i + 1L), 1L), merger[i64, +], |sum, n, at|
        let named = i64(lookup(indices, at));
        merge(sum, lookup(starts, named + 1L) - lookup(starts, named))))";
    // SAFETY: a row has only positions that there are, and each column names a row.
    let (indices, starts) = unsafe { (pattern.indices().trusted(), starts.trusted()) };
    let each = series!(text, own = pattern.starts(), indices, starts);
    let text = "@(lanes: 1, grain: 512) map(rangeiter(0L, rows, 1L), each)";
    let each = code!(text, rows = pattern.rows(), each).vector(settings)?;
    each.totals(Scalar::I64, pattern.rows(), settings)
}

/// A loop into `state` over the positions `at` of one row of the pattern called `name`.
pub(super) fn each_entry(name: &str, row: &str, state: &str, body: &str) -> String {
    format!(
        "@(lanes: 1) for(rangeiter(lookup({name}_starts, {row}), lookup({name}_starts, {row} + 1L), 1L),
            {state}, |s, n, at| let column = i64(lookup({name}_indices, at)); {body})"
    )
}

/// A loop into `state` over each `row` of a part, for code that [`Parts::run`] runs.
pub(super) fn each_row(state: &str, body: &str) -> String {
    format!("@(lanes: 1, threads: 1) for(rangeiter(first, end, 1L), {state}, |s, n, row| {body})")
}

/// Names a pattern for [`each_entry`].
///
/// # Safety
/// The code passes that only rows that there are.
pub(super) unsafe fn with_pattern(code: Code, name: &str, pattern: &Pattern) -> Code {
    // SAFETY: by this function's contract.
    let (starts, indices) = unsafe { (pattern.starts().trusted(), pattern.indices().trusted()) };
    code.with(format!("{name}_starts"), &starts).with(format!("{name}_indices"), &indices)
}

/// One worker's scratch, with `value` throughout.
pub(super) fn filled(value: Literal, len: usize, job: &Job, settings: &Settings) -> Result<Room> {
    let room = Room::new(value.scalar(), len, job)?;
    // SAFETY: nothing else has the room yet.
    unsafe { room.fill(&series!("value", value), settings) }?;
    Ok(room)
}

impl<'a> Terms<'a> {
    /// # Panics
    /// If the shapes do not fit.
    pub fn of(
        left: &'a Compressed,
        right: &'a Compressed,
        ring: &'a TypedSemiring,
        settings: &Settings,
    ) -> Result<Terms<'a>> {
        Ok(Terms {
            left,
            right,
            ring,
            totals: reached(left.pattern(), right.pattern().starts(), settings)?,
        })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.left.shape().0, self.right.shape().1)
    }

    pub fn count(&self) -> usize {
        self.totals.count_at(self.shape().0)
    }

    pub fn parts(&self) -> Parts {
        Parts::of(self.totals.column().as_slice().expect("they are i64"))
    }

    /// A loop into `state` over the terms of `row`, in the order of the left's entries. `body` has
    /// the state `s`, the term's `column`, and `term(at)`.
    pub fn each(state: &str, body: &str) -> String {
        let body = format!("let term = |at| multiply(factor, right_value(at)); {body}");
        let inner = each_entry("right", "column", "s", &body);
        each_entry("left", "row", state, &format!("let factor = left_value(at); {inner}"))
    }

    /// Code with all that [`Self::each`] names, and with `add` and `identity`.
    ///
    /// # Safety
    /// It passes that only rows that there are.
    pub unsafe fn code(&self, text: String) -> Code {
        // SAFETY: by this function's contract, and the left's columns are the right's rows.
        unsafe { self.code_with(self.right, text) }
    }

    /// The same with another matrix as the right.
    ///
    /// # Safety
    /// The code passes [`each_entry`] only rows that there are.
    pub unsafe fn code_with(&self, right: &Compressed, text: String) -> Code {
        let Terms { left, ring: TypedSemiring { sum, multiply }, .. } = self;
        let code =
            code!(text, add = sum.add, identity = sum.identity, multiply = multiply.function);
        // SAFETY: by this function's contract.
        unsafe {
            with_pattern(with_pattern(code, "left", left.pattern()), "right", right.pattern())
                .with("left_value", &left.values().trusted_at())
                .with("right_value", &right.values().trusted_at())
        }
    }
}
