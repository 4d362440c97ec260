//! Steps that choose the result's places: some entries, rows or columns, other numbers for them,
//! and the Kronecker product.

use std::fmt;
use std::ops::{Range, RangeFull};

use spelter::{Column, Element, Scalar, Settings};
use spelter_table::series::Series;

use super::form::Form;
use crate::arrange::{Entries, entry_rows, for_entries};
use crate::products::{self, Dense};
use crate::{Compressed, Error, MAX_EXTENT, Monoid, Operator, Pattern, Result, Semiring};
use crate::{TypedOperator, Values};

/// Some rows or columns, in some order.
#[derive(Clone, Debug)]
pub enum Index {
    All,
    /// `len` of them, from `start` on. The step may be negative.
    Range {
        start: usize,
        len: usize,
        step: isize,
    },
    /// Integers of any type, which may repeat; or a bool for each row or column.
    List(Column<'static>),
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Index {
        Index::All
    }
}

impl From<Range<usize>> for Index {
    fn from(range: Range<usize>) -> Index {
        Index::Range { start: range.start, len: range.len(), step: 1 }
    }
}

impl<T: Element> From<Vec<T>> for Index {
    fn from(list: Vec<T>) -> Index {
        Index::List(list.into())
    }
}

impl Index {
    /// The same with no bools and nothing outside `extent`, and how many it has. `axis` is singular.
    pub(crate) fn checked(&self, extent: usize, axis: &str) -> Result<(Index, usize)> {
        let expect_inside = |at: i128| match (0..extent as i128).contains(&at) {
            true => Ok(()),
            false => Err(Error::query(format!("{axis} {at} is out of range: there are {extent}"))),
        };
        match *self {
            Index::All => Ok((Index::All, extent)),
            Index::Range { start: 0, len, step: 1 } if len == extent => Ok((Index::All, extent)),
            Index::Range { len: 0, .. } => Ok(((0..0).into(), 0)),
            Index::Range { step: 0, .. } => Err(Error::query("a step cannot be zero")),
            Index::Range { start, len, step } => {
                expect_inside(start as i128)?;
                expect_inside((start as i128).saturating_add((len - 1) as i128 * step as i128))?;
                Ok((Index::Range { start, len, step: if len == 1 { 1 } else { step } }, len))
            }
            Index::List(ref list) if list.is_empty() && list.scalar() != Scalar::Bool => {
                Ok(((0..0).into(), 0))
            }
            Index::List(ref list) if let Some(flags) = list.as_slice::<bool>() => {
                if flags.len() != extent {
                    let why =
                        format!("a mask of {} cannot choose among {extent} {axis}s", flags.len());
                    return Err(Error::query(why));
                }
                let chosen: Vec<i32> = (0..).zip(flags).filter(|it| *it.1).map(|it| it.0).collect();
                let len = chosen.len();
                Ok((chosen.into(), len))
            }
            Index::List(ref list) if list.scalar().is_integer() && list.len() <= MAX_EXTENT => {
                (0..list.len()).try_for_each(|at| expect_inside(list.get(at).as_integer()))?;
                Ok((self.clone(), list.len()))
            }
            Index::List(ref list) => Err(Error::query(format!(
                "{axis}s are chosen by bools or up to {MAX_EXTENT} integers, not by {} of {}",
                list.len(),
                list.scalar()
            ))),
        }
    }

    /// The one at each position, once it is checked.
    fn at(&self) -> Series {
        match self {
            Index::All => series!("i"),
            &Index::Range { start, step, .. } => {
                series!("start + i * step", start, step = step as i64)
            }
            Index::List(list) => series!("i64(list(i))", list = Series::from(list.clone())),
        }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Index::All => write!(out, "all"),
            Index::Range { start, len, step: 1 } => write!(out, "{start}..{}", start + len),
            Index::Range { start, len, step } => write!(out, "{len} from {start} by {step}"),
            Index::List(list) => write!(out, "a list of {}", list.len()),
        }
    }
}

/// # Safety
/// The indices have been checked against the operand, and gave `shape`.
pub(crate) unsafe fn extract(
    form: &Form,
    (rows, columns): (&Index, &Index),
    shape: (usize, usize),
    settings: &Settings,
) -> Result<Form> {
    if let (Form::Dense(_, Dense { values, present, .. }), Index::All) = (form, rows) {
        let at = columns.at();
        let present = present.as_ref().map(|present| series!("present(at(i))", present, at));
        return Ok(Form::Dense(
            shape.1,
            Dense { values: values.gathered(&at), present, filler: None },
        ));
    }
    let matrix = some_rows(&form.rows(settings)?, rows, shape.0, settings)?;
    Ok(Form::Rows(match *columns {
        Index::All => matrix,
        Index::Range { start, len, step } => {
            let quotient = if step == 1 { "distance" } else { "distance / step" };
            let text = format!(
                "let distance = i - start; let new = {quotient};
                i32(select(new * step == distance & new >= 0L & new < width, new, -1L))"
            );
            let new = series!(text, start, step = step as i64, width = len);
            // SAFETY: that is the range's inverse.
            unsafe { renumbered(&matrix, &new, len, step > 0, settings) }?
        }
        // SAFETY: by this function's contract.
        Index::List(_) => unsafe { listed_columns(&matrix, &columns.at(), shape.1, settings) }?,
    }))
}

/// # Safety
/// The first `len` of `list` are columns.
unsafe fn listed_columns(
    matrix: &Compressed,
    list: &Series,
    len: usize,
    settings: &Settings,
) -> Result<Compressed> {
    let (width, values) = (matrix.shape().1, Values::Same(true.into()));
    let chooser = Entries { count: len, rows: list.clone(), columns: series!("i"), values };
    // SAFETY: by this function's contract. No two are in one column.
    let chooser = unsafe { chooser.arranged((width, len), None, settings) }?;
    let (starts, places) = (chooser.pattern().starts(), chooser.pattern().indices());
    if !series!("starts(i + 1L) - starts(i) < 2L", starts).holds(width, settings)? {
        let copy = Semiring::new(Monoid::ANY, Operator::FIRST).at(matrix.scalar(), Scalar::Bool)?;
        return products::with_sparse(matrix, &chooser, &copy, None, settings);
    }
    let new =
        series!("i32(if(starts(i) < starts(i + 1L), places(starts(i)), -1L))", starts, places);
    let rises = series!("list(i) < list(i + 1L)", list).holds(len.saturating_sub(1), settings)?;
    // SAFETY: that is the inverse of a list in which no column repeats.
    unsafe {
        renumbered(matrix, &Values::Stored(new.stored(width, settings)?).at(), len, rises, settings)
    }
}

fn some_rows(
    matrix: &Compressed,
    rows: &Index,
    len: usize,
    settings: &Settings,
) -> Result<Compressed> {
    let (pattern, old) = (matrix.pattern(), matrix.pattern().starts());
    if let Index::All = rows {
        return Ok(matrix.clone());
    }
    let lengths = series!("old(row(i) + 1L) - old(row(i))", old, row = rows.at());
    let starts = lengths.totals(Scalar::I64, len, settings)?;
    let shifts = series!("old(row(i)) - starts(i)", old, starts, row = rows.at());
    let shifts = shifts.stored(len, settings)?;
    // SAFETY: the starts are the totals of lengths, which are too few and too small to wrap. Each
    // row has a shift, which leads from its positions to those of the row that it copies.
    let copied = |own: &Values| unsafe {
        let item =
            code!("own(p + lookup(shifts, r))", own = own.trusted_at(), shifts = shifts.trusted());
        for_entries(&starts, &item.function("r, p"), own.scalar(), settings)
    };
    let indices = copied(&Values::Stored(pattern.indices().clone()))?;
    let values = match matrix.values() {
        same @ Values::Same(_) => same.clone(),
        own => Values::Stored(copied(own)?),
    };
    // SAFETY: each row is a copy of one of a pattern's.
    let pattern = unsafe { Pattern::new(pattern.columns(), starts, indices, pattern.is_sorted()) };
    Ok(Compressed::new(pattern, values))
}

/// Column `c` becomes the `i32` `new(c)`, or is dropped if that is negative.
///
/// # Safety
/// The new numbers differ, are below `len`, and keep their order if it `rises`.
unsafe fn renumbered(
    matrix: &Compressed,
    new: &Series,
    len: usize,
    rises: bool,
    settings: &Settings,
) -> Result<Compressed> {
    let of = |matrix: &Compressed| series!("new(old(i))", new, old = matrix.pattern().indices());
    let kept = matrix.filtered(&series!("new(i) >= 0", new = of(matrix)), settings)?;
    let (starts, is_sorted) = (kept.pattern().starts().clone(), kept.pattern().is_sorted());
    let indices = of(&kept).stored(kept.pattern().entries(), settings)?;
    // SAFETY: by this function's contract.
    let pattern = unsafe { Pattern::new(len, starts, indices, is_sorted && rises) };
    Ok(Compressed::new(pattern, kept.values().clone()))
}

/// Entry `r, c` goes to `rows[r], columns[c]`.
///
/// # Safety
/// The indices have been checked against `shape`.
pub(crate) unsafe fn spread(
    matrix: &Compressed,
    (new_row, new_column): (&Index, &Index),
    shape: (usize, usize),
    settings: &Settings,
) -> Result<Compressed> {
    let mut entries = matrix.entries(settings)?;
    entries.rows = series!("new(old(i))", new = new_row.at(), old = entries.rows);
    entries.columns = series!("new(old(i))", new = new_column.at(), old = entries.columns);
    // SAFETY: by this function's contract.
    unsafe { entries.arranged(shape, Some(&Monoid::ANY), settings) }
}

/// # Panics
/// If the result has too many rows or columns.
pub(crate) fn kronecker(
    first: &Compressed,
    second: &Compressed,
    f: &TypedOperator,
    settings: &Settings,
) -> Result<Compressed> {
    let (a, b) = (first.pattern(), second.pattern());
    let (rows, columns) = (a.rows() * b.rows(), a.columns() * b.columns());
    assert!(rows.max(columns) <= MAX_EXTENT);
    let (a_starts, b_starts, height, count) =
        (a.starts(), b.starts(), b.rows(), a.entries() * b.entries());
    let text = "(a_starts(i / height + 1L) - a_starts(i / height)) * (b_starts(i % height + 1L) - b_starts(i % height))";
    let starts = series!(text, a_starts, b_starts, height).totals(Scalar::I64, rows, settings)?;
    // SAFETY: they are the totals of lengths, and below 2^62.
    let own = unsafe { entry_rows(&starts, settings) }?;
    let text = "let r = own(i); let a_row = r / height; let b_row = r - a_row * height;
        let k = i - starts(r); let run = b_starts(b_row + 1L) - b_starts(b_row); let runs = k / run;
        {a_starts(a_row) + runs, b_starts(b_row) + k - runs * run}";
    let sources = series!(text, own, starts, a_starts, b_starts, height);
    let text = "let at = sources(i); i32(a(at.$0) * width + b(at.$1))";
    let indices = series!(text, sources, a = a.indices(), b = b.indices(), width = b.columns());
    let (indices, is_sorted) = (indices.stored(count, settings)?, a.is_sorted() && b.is_sorted());
    let text = "let at = sources(i); f(a(at.$0), b(at.$1))";
    let values =
        series!(text, sources, f = f.function, a = first.values().at(), b = second.values().at());
    // SAFETY: a row has one column for each pair of two rows' columns, in their order.
    let pattern = unsafe { Pattern::new(columns, starts, indices, is_sorted) };
    Ok(Compressed::new(pattern, Values::Stored(values.stored(count, settings)?).simplified()))
}
