//! Solving, by elimination with row exchanges; and least squares, by Householder's reflections.
//!
//! Both work on a matrix that has the right sides as its last columns, and leave it triangular.

use std::ops::Range;

use spelter::Isa;

use super::lanes::{add_times, dot, widest};
use super::{Operand, View, Workspace, accumulate};
use crate::{Error, Result};

/// The columns that are eliminated between two products.
const PANEL: usize = 48;
/// The rows that are reflected at a time.
const SLAB: usize = 256;
/// What is no more than this many roundings of each term that made it counts as zero.
const NOISE: f64 = 8.0 * f64::EPSILON;

/// A square matrix, with more columns on its right.
pub(super) struct System {
    items: Vec<f64>,
    order: usize,
    width: usize,
}

/// What elimination found.
pub(super) struct Pivots {
    pub determinant: f64,
    pub is_singular: bool,
}

impl System {
    /// The columns on the right begin as zeros.
    pub fn new(square: &[f64], order: usize, more: usize, space: &Workspace) -> Result<System> {
        let width = order + more;
        let mut items = space.zeros(order * width)?;
        for (to, row) in items.chunks_mut(width.max(1)).zip(square.chunks(order.max(1))) {
            to[..order].copy_from_slice(row);
        }
        Ok(System { items, order, width })
    }

    pub fn right_sides(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let order = self.order;
        self.items.chunks_mut(self.width.max(1)).map(move |row| &mut row[order..])
    }

    /// Takes `factor` times some columns of one row from those of another.
    #[inline(always)]
    fn subtract(&mut self, row: usize, factor: f64, other: usize, columns: &Range<usize>) {
        let at = |row: usize| row * self.width + columns.start..row * self.width + columns.end;
        if let Ok([row, other]) = self.items.get_disjoint_mut([at(row), at(other)]) {
            add_times(row, -factor, other);
        }
    }

    fn block(&self, rows: &Range<usize>, columns: &Range<usize>) -> Vec<f64> {
        let row = |row: usize| &self.items[row * self.width..][columns.clone()];
        rows.clone().flat_map(row).copied().collect()
    }

    /// Takes from `rows` what their entries in the panel's columns call for of the panel's rows.
    fn update(
        &mut self,
        rows: Range<usize>,
        panel: &Range<usize>,
        columns: Range<usize>,
        space: &Workspace,
    ) -> Result<()> {
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let (a, b) = (self.block(&rows, panel), self.block(panel, &columns));
        let factors =
            (View::new(&a, rows.len(), panel.len()), View::new(&b, panel.len(), columns.len()));
        let out = &mut self.items[rows.start * self.width + columns.start..rows.end * self.width];
        accumulate((out, self.width), -1.0, factors, space)
    }

    pub fn eliminate(&mut self, space: &Workspace) -> Result<Pivots> {
        let (mut pivots, mut exponent) = (Pivots { determinant: 1.0, is_singular: false }, 0);
        for first in (0..self.order).step_by(PANEL) {
            let panel = first..self.order.min(first + PANEL);
            widest(
                space.isa,
                #[inline(always)]
                |_| self.eliminate_panel(&panel, &mut pivots, &mut exponent),
            );
            self.update(panel.end..self.order, &panel, panel.end..self.width, space)?;
        }
        Ok(Pivots { determinant: libm::ldexp(pivots.determinant, exponent), ..pivots })
    }

    /// The determinant's exponent is kept apart, as the product may overflow on its way.
    #[inline(always)]
    fn eliminate_panel(&mut self, panel: &Range<usize>, pivots: &mut Pivots, exponent: &mut i32) {
        let (order, width) = (self.order, self.width);
        for column in panel.clone() {
            let size = |row: usize| self.items[row * width + column].abs();
            let larger =
                |best, row| if size(row).total_cmp(&size(best)).is_gt() { row } else { best };
            let best = (column + 1..order).fold(column, larger);
            if best != column {
                let (above, below) = self.items.split_at_mut(best * width);
                above[column * width..][..width].swap_with_slice(&mut below[..width]);
                pivots.determinant = -pivots.determinant;
            }
            let pivot = self.items[column * width + column];
            // This test does not depend on the scales of the rows and columns.
            let term =
                |at: usize| self.items[column * width + at] * self.items[at * width + column];
            let cancelled: f64 = (0..column).map(|at| term(at).abs()).sum();
            pivots.is_singular |=
                pivot.is_finite() && pivot.abs() <= NOISE * order as f64 * cancelled;
            let (fraction, more) = libm::frexp(pivots.determinant * pivot);
            (pivots.determinant, *exponent) = (fraction, *exponent + more);
            for row in (column + 1..order).filter(|_| pivot != 0.0) {
                let factor = self.items[row * width + column] / pivot;
                self.items[row * width + column] = factor;
                self.subtract(row, factor, column, &(column + 1..panel.end));
            }
        }
        for row in panel.clone() {
            for above in panel.start..row {
                self.subtract(row, self.items[row * width + above], above, &(panel.end..width));
            }
        }
    }

    /// Adds the solutions of a system that is triangular.
    pub fn substitute(mut self, out: &mut Vec<f64>, space: &Workspace) -> Result<()> {
        let (order, width) = (self.order, self.width);
        for first in (0..order).step_by(PANEL).rev() {
            let (panel, sides) = (first..order.min(first + PANEL), order..width);
            widest(
                space.isa,
                #[inline(always)]
                |_| {
                    for row in panel.clone().rev() {
                        for below in row + 1..panel.end {
                            self.subtract(row, self.items[row * width + below], below, &sides);
                        }
                        let pivot = self.items[row * width + row];
                        for item in &mut self.items[row * width..][sides.clone()] {
                            *item /= pivot;
                        }
                    }
                },
            );
            self.update(0..first, &panel, sides, space)?;
        }
        self.right_sides().for_each(|row| out.extend_from_slice(row));
        Ok(())
    }

    /// Brings more rows into a system that is triangular, and keeps it so. They are given by columns.
    fn reflect(&mut self, slab: &mut [f64], rows: usize, isa: Isa) {
        widest(
            isa,
            #[inline(always)]
            |_| {
                for at in 0..self.order {
                    let (own, others) = slab[at * rows..].split_at_mut(rows);
                    let top = &mut self.items[at * self.width..][at..self.width];
                    let squares = dot(own, own);
                    if squares == 0.0 {
                        continue;
                    }
                    let length = -(top[0] * top[0] + squares).sqrt().copysign(top[0]);
                    let head = top[0] - length;
                    top[0] = length;
                    for (first, rest) in top[1..].iter_mut().zip(others.chunks_mut(rows)) {
                        let factor = (head * *first + dot(own, rest)) / (length * head);
                        *first += factor * head;
                        add_times(rest, factor, own);
                    }
                }
            },
        );
    }

    /// The same for some rows of matrices that stand side by side, each with its number of columns.
    fn absorb(&mut self, parts: &[(&[f64], usize)], rows: Range<usize>, space: &Workspace) {
        let mut slab = Vec::with_capacity(SLAB.min(rows.len()) * self.width);
        for first in rows.clone().step_by(SLAB).take_while(|_| !space.job.is_cancelled()) {
            let count = SLAB.min(rows.end - first);
            slab.clear();
            for &(items, columns) in parts {
                let own = &items[first * columns..][..count * columns];
                for column in 0..columns {
                    slab.extend(own.chunks_exact(columns).map(|row| row[column]));
                }
            }
            self.reflect(&mut slab, count, space.isa);
        }
    }
}

/// Threads make a triangle of each stretch of rows, and those are then made one.
pub(super) fn least_squares(
    name: &str,
    [a, b]: [&Operand<f64>; 2],
    out: &mut Vec<f64>,
    space: &Workspace,
) -> Result<()> {
    let ((rows, order), more) = (a.form.grid(), b.form.grid().1);
    if rows < order {
        let given = a.form;
        return Err(Error::fault(format!(
            "`{name}` needs at least as many rows as columns, but is given {given}"
        )));
    }
    let (width, parts) = (order + more, [(&**a, order), (&**b, more)]);
    let stretches = Workspace::stretches(rows, order * width);
    let triangles = space.share(rows.saturating_mul(width * width), stretches, |rows| {
        let mut triangle = System::new(&[], order, more, space)?;
        triangle.absorb(&parts, rows, space);
        Ok(triangle)
    })?;
    let mut triangles = triangles.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    let mut whole = triangles.next().expect("there is a stretch");
    triangles.for_each(|it| whole.absorb(&[(&it.items, width)], 0..order, space));
    space.job.check_cancel()?;
    for column in 0..order {
        let entry = |row: usize| whole.items[row * width + column];
        let length = (0..=column).map(|row| entry(row) * entry(row)).sum::<f64>().sqrt();
        let noise = NOISE * order.max(rows.isqrt()) as f64 * length;
        if entry(column).abs() <= noise && noise.is_finite() {
            return Err(Error::fault(format!(
                "`{name}` has no one answer: the matrix is singular, as its column {} follows from \
                 those before it",
                column + 1
            )));
        }
    }
    whole.substitute(out, space)
}
