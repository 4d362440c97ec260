//! Products of matrices of doubles, and the order in which a chain of them costs least.
//!
//! A transposed factor is read where it lies. A large product goes through tiles that stay in
//! registers, and threads share its rows, or its sums if those are long and the result is small.

use std::ops::Range;

use spelter::Isa;

use super::lanes::{add_times, dot, widest};
use super::{Form, Workspace};
use crate::Result;

/// The rows of the first factor, and the terms of each sum, that are packed at a time.
const BAND: usize = 192;
const DEPTH: usize = 128;
/// Fewer multiplications than this would not repay packing.
const PACKED_WORK: usize = 1 << 11;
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

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f64 {
        self.items[row * self.down + column * self.across]
    }

    /// For a matrix whose rows are contiguous.
    #[inline(always)]
    fn row(&self, row: usize) -> &'a [f64] {
        &self.items[row * self.down..][..self.columns]
    }
}

/// Adds `factor * a * b` to a matrix whose rows begin `down` items apart.
pub(crate) fn accumulate(
    (out, down): (&mut [f64], usize),
    factor: f64,
    (a, b): (View, View),
    space: &Workspace,
) -> Result<()> {
    let (area, isa) = (a.rows * b.columns, space.isa);
    let work = area.saturating_mul(a.columns);
    if work < SHARED_WORK {
        alone(out, down, factor, a, b, isa);
        return Ok(());
    }
    let stretches = Workspace::stretches(a.columns, area);
    if stretches.len() == 1 {
        let band = (SHARED_WORK / (work / a.rows) + 1).next_multiple_of(BAND);
        let bands = out.chunks_mut(band * down).zip((0..a.rows).step_by(band)).collect();
        let each = |(out, first): (&mut [f64], usize)| {
            alone(out, down, factor, a.some_rows(first..a.rows.min(first + band)), b, isa);
        };
        return space.share(work, bands, each).map(drop);
    }
    space.has_room(area * stretches.len())?;
    let totals = space.share(work, stretches, |terms: Range<usize>| {
        let mut total = vec![0.0; area];
        alone(
            &mut total,
            b.columns,
            factor,
            a.some_columns(terms.clone()),
            b.some_rows(terms),
            isa,
        );
        total
    })?;
    for total in totals {
        let rows = out.chunks_mut(down).zip(total.chunks(b.columns));
        rows.for_each(|(out, row)| add_times(out, 1.0, row));
    }
    Ok(())
}

fn alone(out: &mut [f64], down: usize, factor: f64, a: View, b: View, isa: Isa) {
    let (rows, depth, columns) = (a.rows, a.columns, b.columns);
    if rows == 0 || depth == 0 || columns == 0 {
        return;
    }
    let is_thin = rows == 1 || rows * depth * columns < PACKED_WORK;
    widest(
        isa,
        #[inline(always)]
        |isa| match isa {
            _ if a.across == 1 && b.down == 1 && (is_thin || columns == 1) => {
                for row in 0..rows {
                    for column in 0..columns {
                        let sum = dot(a.row(row), b.transposed().row(column));
                        out[row * down + column] += factor * sum;
                    }
                }
            }
            _ if a.down == 1 && columns == 1 && down == 1 => {
                for term in 0..depth {
                    add_times(out, factor * b.at(term, 0), a.transposed().row(term));
                }
            }
            _ if b.across == 1 && is_thin => {
                for row in 0..rows {
                    for term in 0..depth {
                        add_times(&mut out[row * down..], factor * a.at(row, term), b.row(term));
                    }
                }
            }
            Isa::Avx512 => tiled::<8, 24, true>(out, down, factor, a, b),
            Isa::Avx2 => tiled::<4, 12, true>(out, down, factor, a, b),
            _ => tiled::<4, 4, { cfg!(target_arch = "aarch64") }>(out, down, factor, a, b),
        },
    );
}

/// Adds a panel: for each row, `N` columns from `first` on. Past the last column it has zeros.
#[inline(always)]
fn pack<const N: usize>(view: View, first: usize, panels: &mut Vec<[f64; N]>) {
    let count = N.min(view.columns - first);
    for row in 0..view.rows {
        let start = row * view.down + first * view.across;
        panels.push(match view.items[start..].first_chunk() {
            Some(items) if view.across == 1 && count == N => *items,
            _ => {
                let mut items = [0.0; N];
                for (at, item) in items[..count].iter_mut().enumerate() {
                    *item = view.items[start + at * view.across];
                }
                items
            }
        });
    }
}

#[inline(always)]
fn tiled<const HIGH: usize, const WIDE: usize, const FUSES: bool>(
    out: &mut [f64],
    down: usize,
    factor: f64,
    a: View,
    b: View,
) {
    let (mut left, mut right) = (Vec::<[f64; HIGH]>::new(), Vec::<[f64; WIDE]>::new());
    for first in (0..a.columns).step_by(DEPTH) {
        let terms = first..a.columns.min(first + DEPTH);
        let (a_part, b_part) =
            (a.transposed().some_rows(terms.clone()), b.some_rows(terms.clone()));
        for top in (0..a.rows).step_by(BAND) {
            left.clear();
            for row in (top..a.rows.min(top + BAND)).step_by(HIGH) {
                pack(a_part, row, &mut left);
            }
            for column in (0..b.columns).step_by(WIDE) {
                right.clear();
                pack(b_part, column, &mut right);
                let width = WIDE.min(b.columns - column);
                for (panel, row) in left.chunks(terms.len()).zip((top..).step_by(HIGH)) {
                    let sums = tile::<HIGH, WIDE, FUSES>(panel, &right);
                    for (row, sums) in (row..a.rows).zip(&sums) {
                        add_times(&mut out[row * down + column..][..width], factor, sums);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn tile<const HIGH: usize, const WIDE: usize, const FUSES: bool>(
    left: &[[f64; HIGH]],
    right: &[[f64; WIDE]],
) -> [[f64; WIDE]; HIGH] {
    let mut sums = [[0.0; WIDE]; HIGH];
    for (a, b) in left.iter().zip(right) {
        // The compiler keeps the sums in registers only if the rows are spelled out.
        macro_rules! rows {
            ($($row:literal)*) => {$(
                if let (Some(sums), Some(a)) = (sums.get_mut($row), a.get($row)) {
                    for at in 0..WIDE {
                        sums[at] = if FUSES { a.mul_add(b[at], sums[at]) } else { a * b[at] + sums[at] };
                    }
                }
            )*};
        }
        rows!(0 1 2 3 4 5 6 7);
    }
    std::hint::black_box(sums)
}

/// The cheapest way to put parentheses in a product.
pub(crate) struct Chain {
    /// Factor `i` has `sides[i]` rows and `sides[i + 1]` columns.
    pub sides: Vec<usize>,
    /// For the factors from `first` to `last`: the multiplications, and where the right part starts.
    best: Vec<Vec<(f64, usize)>>,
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
        let count = sides.len() - 1;
        let mut best = vec![vec![(0.0, 0); count]; count];
        for first in (0..count).rev() {
            for last in first + 1..count {
                let area = sides[first] as f64 * sides[last + 1] as f64;
                let cost = |cut: usize| {
                    (best[first][cut - 1].0 + best[cut][last].0 + area * sides[cut] as f64, cut)
                };
                let cheapest = (first + 1..=last).map(cost).min_by(|a, b| a.0.total_cmp(&b.0));
                best[first][last] = cheapest.expect("there is a place to cut");
            }
        }
        Chain { sides, best }
    }

    pub fn multiplications(&self) -> f64 {
        self.best[0][self.best.len() - 1].0
    }

    /// The first factor of the right part of these, which are two or more.
    pub fn cut(&self, factors: &Range<usize>) -> usize {
        self.best[factors.start][factors.end - 1].1
    }

    /// Makes `out` the product of these factors.
    pub(super) fn multiply(
        &self,
        views: &[View],
        factors: Range<usize>,
        out: &mut Vec<f64>,
        space: &Workspace,
    ) -> Result<()> {
        let (cut, [mut left, mut right]) = (self.cut(&factors), [Vec::new(), Vec::new()]);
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
