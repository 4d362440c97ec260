//! The entries of a product at the places of a mask, and their sum.
//!
//! Either all of a row's terms are summed and the mask picks some, or each wanted entry is the dot
//! product of a row and a column. The one that touches fewer entries runs.

use std::sync::Arc;

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Code, Operand, Room, Series};
use spelter_table::storage::Job;

use super::sparse::{Mask, are_few, by_sorting};
use super::terms::{Terms, each_entry, each_row, filled, reached, with_pattern};
use crate::parts::Parts;
use crate::{Compressed, Pattern, Result, TypedMonoid, TypedSemiring, Values};

/// Transposing an entry costs about as much as so many terms.
const TERMS_PER_TRANSPOSED: usize = 16;

/// A sum for each place of the mask, and whether it has a term.
struct Sums {
    values: Room,
    found: Room,
}

/// The right operand by columns, and the work of the dot products before each row.
struct Dots {
    columns: Compressed,
    totals: Series,
}

pub(super) fn at(terms: &Terms, mask: &Arc<Pattern>, settings: &Settings) -> Result<Compressed> {
    let job = Job::new(settings);
    let room = |scalar| Room::new(scalar, mask.entries(), &job);
    let sums = Sums { values: room(terms.ring.scalar())?, found: room(Scalar::Bool)? };
    match Dots::if_cheaper(terms, mask, settings)? {
        Some(dots) => sums.of_dots(terms, &dots, mask, &job, settings)?,
        None => sums.of_rows(terms, mask, &job, settings)?,
    }
    // SAFETY: every part has run.
    let (values, found) = unsafe { (sums.values.finish(), sums.found.finish()) };
    let found = Values::Stored(found).at();
    Compressed::new(mask.clone(), Values::Stored(values)).filtered(&found, settings)
}

/// The sum, by the semiring's own monoid, of the product's entries at the places of `mask`.
///
/// # Panics
/// If the shapes do not fit.
pub fn total(
    left: &Compressed,
    right: &Compressed,
    ring: &TypedSemiring,
    mask: &Arc<Pattern>,
    settings: &Settings,
) -> Result<Literal> {
    let terms = Terms::of(left, right, ring, settings)?;
    assert_eq!((mask.rows(), mask.columns()), terms.shape(), "the mask fits the product");
    let stored = if are_few(&terms) {
        by_sorting(&terms, Some(Mask { pattern: mask, is_complement: false }), settings)?
    } else if ring.sum.is_final.is_some() || Dots::if_cheaper(&terms, mask, settings)?.is_some() {
        at(&terms, mask, settings)?
    } else {
        return total_of_rows(&terms, mask, settings);
    };
    sum_in_order(&stored.values().at(), stored.pattern().entries(), &ring.sum, settings)
}

fn sum_in_order(
    items: &Series,
    count: usize,
    sum: &TypedMonoid,
    settings: &Settings,
) -> Result<Literal> {
    let text = "result(for(rangeiter(0L, count, 1L), merger[?, last](identity), |s, n, i|
        let so_far = peek(s); merge(so_far.$0, add(so_far.$1, items(i)))))";
    Ok(code!(text, count, items, add = sum.add, identity = sum.identity)
        .vector(settings)?
        .literal())
}

/// Scratch says which columns the row's mask has, and each term is added or not with no branch.
fn total_of_rows(terms: &Terms, mask: &Pattern, settings: &Settings) -> Result<Literal> {
    let (job, sum) = (Job::new(settings), &terms.ring.sum);
    let marked = |builder, mark| {
        each_entry("mask", "row", builder, &format!("merge(s, {{column, {mark}}})"))
    };
    let add = Terms::each(
        &format!("{{{}, s.$1}}", marked("s.$0", "true")),
        "let is_wanted = peek_at(s.$0, column); let so_far = peek(s.$1);
        {is_wanted.$0, merge(so_far.$0, add(so_far.$1, select(is_wanted.$1, term(at), identity)))}",
    );
    let all = each_row(
        "{vecmerger[bool, last](wanted), merger[?, last](identity)}",
        &format!("let added = {add}; {{{}, added.$1}}", marked("added.$0", "false")),
    );
    let text = format!("result({all}.$1)");
    let totals = terms.parts().run(settings, |_, alone| {
        let wanted = filled(false.into(), mask.columns(), &job, alone)?;
        // SAFETY: the scratch is this worker's and has every column; the rows are its part's.
        Ok(unsafe {
            with_pattern(terms.code(text.clone()), "mask", mask).with("wanted", &wanted.in_place())
        })
    })?;
    let join = |a, b| code!("add(a, b)", add = sum.add, a, b).vector(settings);
    Ok(totals.into_iter().try_fold(sum.identity.operand(), join)?.literal())
}

impl Dots {
    fn if_cheaper(terms: &Terms, mask: &Pattern, settings: &Settings) -> Result<Option<Dots>> {
        // The transpose counts even if it is kept already, so that no result depends on what ran before.
        let transposing = terms.right.pattern().entries().saturating_mul(TERMS_PER_TRANSPOSED);
        if transposing >= terms.count() {
            return Ok(None);
        }
        let (right, rows) = (terms.right.pattern(), mask.rows());
        let lengths = series!("{indices(i), 1L}", indices = right.indices());
        let lengths = lengths.tallied(right.entries(), right.columns(), settings)?;
        let totals =
            reached(mask, &lengths.totals(Scalar::I64, right.columns(), settings)?, settings)?;
        if totals.count_at(rows).saturating_add(transposing) >= terms.count() {
            return Ok(None);
        }
        Ok(Some(Dots { columns: terms.right.transposed(settings)?, totals }))
    }
}

impl Sums {
    /// Runs `row` on the state `s`, which is the scratch `values` and `flags`, and then the sums.
    ///
    /// # Safety
    /// `row` touches scratch only below `width`, and the sums only at its own places of the mask.
    /// `code` may be given any row of `parts`.
    unsafe fn run(
        &self,
        (parts, row): (Parts, &str),
        code: impl Fn(String) -> Code + Sync,
        (first_value, width): (Literal, usize),
        job: &Job,
        settings: &Settings,
    ) -> Result<()> {
        let names = ["values", "flags", "sums", "found"];
        let builders = names.map(|name| format!("vecmerger[?, last]({name})")).join(", ");
        let text = format!("len(result({}.$3))", each_row(&format!("{{{builders}}}"), row));
        parts.run(settings, |_, alone| {
            let (values, flags) =
                (filled(first_value, width, job, alone)?, filled(false.into(), width, job, alone)?);
            let rooms = names.into_iter().zip([&values, &flags, &self.values, &self.found]);
            // SAFETY: by this function's contract, and the scratch is this worker's.
            let in_place = rooms.map(|(name, room)| (name, unsafe { room.in_place() }));
            Ok(in_place.fold(code(text.clone()), |code, (name, it)| code.with(name, &it)))
        })?;
        Ok(())
    }

    /// Only the mask's columns are cleared and read, so what gathers in the others does not matter.
    fn of_rows(&self, terms: &Terms, mask: &Pattern, job: &Job, settings: &Settings) -> Result<()> {
        let cleared = each_entry(
            "mask",
            "row",
            "{s.$0, s.$1}",
            "{merge(s.$0, {column, identity}), merge(s.$1, {column, false})}",
        );
        let added = Terms::each(
            &cleared,
            "let sum = peek_at(s.$0, column);
            {merge(sum.$0, {column, add(sum.$1, term(at))}), merge(s.$1, {column, true})}",
        );
        let read = each_entry(
            "mask",
            "row",
            "{added.$0, added.$1, s.$2, s.$3}",
            "let sum = peek_at(s.$0, column); let flag = peek_at(s.$1, column);
            {sum.$0, flag.$0, merge(s.$2, {at, sum.$1}), merge(s.$3, {at, flag.$1})}",
        );
        let row = format!(
            "if(lookup(mask_starts, row) < lookup(mask_starts, row + 1L), let added = {added}; {read}, s)"
        );
        // SAFETY: the mask and the product have the same rows and columns.
        unsafe {
            let code = |text| with_pattern(terms.code(text), "mask", mask);
            self.run(
                (terms.parts(), &row),
                code,
                (terms.ring.sum.identity, mask.columns()),
                job,
                settings,
            )
        }
    }

    /// The left's row is spread out in scratch, where each column's entries look it up.
    fn of_dots(
        &self,
        terms: &Terms,
        dots: &Dots,
        mask: &Pattern,
        job: &Job,
        settings: &Settings,
    ) -> Result<()> {
        let spread = each_entry(
            "left",
            "row",
            "{s.$0, s.$1}",
            "{merge(s.$0, {column, left_value(at)}), merge(s.$1, {column, true})}",
        );
        let dot = each_entry(
            "right",
            "column",
            "{s.$0, s.$1, merger[?, last]({identity, false})}",
            "let flag = peek_at(s.$1, column);
            if(flag.$1,
                let factor = peek_at(s.$0, column); let so_far = peek(s.$2);
                let sum = add(so_far.$1.$0, multiply(factor.$1, right_value(at)));
                {factor.$0, flag.$0, merge(so_far.$0, {sum, true})},
                {s.$0, flag.$0, s.$2})",
        );
        let all = each_entry(
            "mask",
            "row",
            "{spread.$0, spread.$1, s.$2, s.$3}",
            &format!(
                "let dot = {dot}; let sum = result(dot.$2); {{dot.$0, dot.$1, merge(s.$2, {{at, sum.$0}}), merge(s.$3, {{at, sum.$1}})}}"
            ),
        );
        let cleared = each_entry("left", "row", "s.$1", "merge(s, {column, false})");
        let row = format!("let spread = {spread}; let s = {all}; {{s.$0, {cleared}, s.$2, s.$3}}");
        let parts = Parts::of(dots.totals.column().as_slice().expect("they are i64"));
        let scratch = (Literal::from_bits(terms.left.scalar(), 0), terms.left.shape().1);
        // SAFETY: the mask's columns are the transpose's rows, whose columns are the left's.
        unsafe {
            let code = |text| with_pattern(terms.code_with(&dots.columns, text), "mask", mask);
            self.run((parts, &row), code, scratch, job, settings)
        }
    }
}
