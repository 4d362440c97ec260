//! Products of matrices of doubles, and the order in which a chain of them costs least.
//!
//! A transposed factor is read where it lies. `faer` multiplies, and threads share a large
//! product's rows, or its sums if those are long and the result is small.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use spelter::ChainOrder;

use super::lanes::add_times;
use super::{Form, Workspace};
use crate::Result;

/// A thread takes a multiple of this many rows of the first factor.
const BAND: usize = 192;
/// More than this are shared among threads, and can be cancelled.
const SHARED_WORK: usize = 1 << 21;

/// A matrix whose rows or columns are contiguous.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    items: &'a [f64],
    rows: usize,
    columns: usize,
    /// The steps to the next row and the next column.
    down: usize,
    across: usize,
}

impl<'a> View<'a> {
    pub fn new(items: &'a [f64], rows: usize, columns: usize) -> View<'a> {
        View { items, rows, columns, down: columns, across: 1 }
    }

    pub fn transposed(self) -> View<'a> {
        let View { items, rows, columns, down, across } = self;
        View { items, rows: columns, columns: rows, down: across, across: down }
    }

    fn some_rows(self, rows: Range<usize>) -> View<'a> {
        View { items: &self.items[rows.start * self.down..], rows: rows.len(), ..self }
    }

    fn some_columns(self, columns: Range<usize>) -> View<'a> {
        self.transposed().some_rows(columns).transposed()
    }

    fn matrix(self) -> MatRef<'a, f64> {
        let View { items, rows, columns, down, across } = self;
        match across {
            1 => MatRef::from_row_major_slice_with_stride(items, rows, columns, down),
            _ => MatRef::from_column_major_slice_with_stride(items, rows, columns, across),
        }
    }
}

/// Adds `factor * a * b` to a matrix whose rows begin `down` items apart.
pub(crate) fn accumulate(
    (out, down): (&mut [f64], usize),
    factor: f64,
    (a, b): (View, View),
    space: &Workspace,
) -> Result<()> {
    let area = a.rows * b.columns;
    let work = area.saturating_mul(a.columns);
    if work < SHARED_WORK {
        alone(out, down, factor, a, b);
        return Ok(());
    }
    let stretches = Workspace::stretches(a.columns, area);
    if stretches.len() == 1 {
        let band = (SHARED_WORK / (work / a.rows) + 1).next_multiple_of(BAND);
        let bands = out.chunks_mut(band * down).zip((0..a.rows).step_by(band)).collect();
        let each = |(out, first): (&mut [f64], usize)| {
            alone(out, down, factor, a.some_rows(first..a.rows.min(first + band)), b);
        };
        return space.share(work, bands, each).map(drop);
    }
    space.has_room(area * stretches.len())?;
    let totals = space.share(work, stretches, |terms: Range<usize>| {
        let mut total = vec![0.0; area];
        alone(&mut total, b.columns, factor, a.some_columns(terms.clone()), b.some_rows(terms));
        total
    })?;
    for total in totals {
        let rows = out.chunks_mut(down).zip(total.chunks(b.columns));
        rows.for_each(|(out, row)| add_times(out, 1.0, row));
    }
    Ok(())
}

fn alone(out: &mut [f64], down: usize, factor: f64, a: View, b: View) {
    if a.rows > 0 && a.columns > 0 && b.columns > 0 {
        let out = MatMut::from_column_major_slice_with_stride_mut(out, b.columns, a.rows, down);
        matmul(out.transpose_mut(), Accum::Add, a.matrix(), b.matrix(), factor, Par::Seq);
    }
}

/// The cheapest way to put parentheses in a product.
pub(crate) struct Chain {
    /// Factor `i` has `sides[i]` rows and `sides[i + 1]` columns.
    pub sides: Vec<usize>,
    /// Its cost is a number of multiplications.
    pub order: ChainOrder,
}

impl Chain {
    /// The most factors of one product.
    pub const LONGEST: usize = 16;

    /// For the factors of a [product](super::Algebra::Product) whose forms are known.
    pub fn new(forms: impl Iterator<Item = Form>, flips: u32) -> Chain {
        let mut sides = Vec::new();
        for (at, form) in forms.enumerate() {
            let (rows, columns) = form.transposed_if(flips >> at & 1 == 1).grid();
            match at {
                0 if form.is_matrix() => sides.extend([rows, columns]),
                0 => sides.extend([1, rows]),
                _ => sides.push(columns),
            }
        }
        let order = ChainOrder::new(&sides, |sides| sides.iter().map(|it| *it as f64).product());
        Chain { sides, order }
    }

    /// Makes `out` the product of these factors.
    pub(super) fn multiply(
        &self,
        views: &[View],
        factors: Range<usize>,
        out: &mut Vec<f64>,
        space: &Workspace,
    ) -> Result<()> {
        let (cut, [mut left, mut right]) = (self.order.cut(&factors), [Vec::new(), Vec::new()]);
        let a = self.part(views, factors.start..cut, &mut left, space)?;
        let b = self.part(views, cut..factors.end, &mut right, space)?;
        space.has_room(a.rows * b.columns)?;
        out.resize(a.rows * b.columns, 0.0);
        accumulate((out, b.columns), 1.0, (a, b), space)
    }

    fn part<'a>(
        &self,
        views: &[View<'a>],
        factors: Range<usize>,
        room: &'a mut Vec<f64>,
        space: &Workspace,
    ) -> Result<View<'a>> {
        if factors.len() == 1 {
            return Ok(views[factors.start]);
        }
        self.multiply(views, factors.clone(), room, space)?;
        Ok(View::new(room, self.sides[factors.start], self.sides[factors.end]))
    }
}
