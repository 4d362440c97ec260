//! Solving, by LU with row exchanges; and least squares, by QR.
//!
//! Both work on a matrix that has the right sides as its last columns, and leave it triangular.
//! `faer` does the arithmetic. It is given a panel or a slab at a time, as it cannot use the run's
//! threads or be cancelled. It does not say whether a matrix is singular, so that is judged here.

use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_transpose_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Conj, Mat, MatMut, Par};

use super::{Operand, View, Workspace, accumulate};
use crate::{Error, Result};

/// The columns that are eliminated between two products.
const PANEL: usize = 48;
/// The rows that are reflected at a time, unless the columns are more than half as many.
const SLAB: usize = 512;
/// Up to this many columns are reflected one by one, which is quicker than in blocks.
const UNBLOCKED: usize = 16;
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

    /// Some of its rows. Gives the square of their own columns, and all that is on its right.
    fn band(&mut self, rows: &Range<usize>) -> (MatMut<'_, f64>, MatMut<'_, f64>) {
        self.matrix().get_mut(rows.clone(), rows.start..).split_at_col_mut(rows.len())
    }

    fn matrix(&mut self) -> MatMut<'_, f64> {
        MatMut::from_row_major_slice_mut(&mut self.items, self.order, self.width)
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

    /// It stops at a pivot that is zero.
    pub fn eliminate(&mut self, space: &Workspace) -> Result<Pivots> {
        // The determinant's exponent is kept apart, as the product may overflow on its way.
        let (mut fraction, mut exponent, mut is_singular) = (1.0, 0, false);
        for first in (0..self.order).step_by(PANEL) {
            let panel = first..self.order.min(first + PANEL);
            fraction *= self.factor(&panel);
            for column in panel.clone() {
                let pivot = self.items[column * self.width + column];
                if pivot == 0.0 {
                    return Ok(Pivots { determinant: (fraction * 0.0).abs(), is_singular: true });
                }
                is_singular |= pivot.is_finite() && pivot.abs() <= self.noise(column);
                let (product, more) = libm::frexp(fraction * pivot);
                (fraction, exponent) = (product, exponent + more);
            }
            let (lower, right) = self.band(&panel);
            solve_unit_lower_triangular_in_place(lower.rb(), right, Par::Seq);
            self.update(panel.end..self.order, &panel, panel.end..self.width, space)?;
        }
        Ok(Pivots { determinant: libm::ldexp(fraction, exponent), is_singular })
    }

    /// Factors the panel's columns from its first row down. Gives the sign of the row exchanges.
    fn factor(&mut self, panel: &Range<usize>) -> f64 {
        let (first, rows, width) = (panel.start, self.order - panel.start, self.width);
        let mut permutations = vec![0usize; 2 * rows];
        let (sources, targets) = permutations.split_at_mut(rows);
        let room =
            lu_in_place_scratch::<usize, f64>(rows, panel.len(), Par::Seq, Default::default());
        let (own, mut room) = (self.matrix().get_mut(first.., panel.clone()), MemBuffer::new(room));
        let (found, _) = lu_in_place(
            own,
            sources,
            targets,
            Par::Seq,
            MemStack::new(&mut room),
            Default::default(),
        );
        // The other columns follow, by exchanges that each put one row in its place.
        for row in 0..rows {
            while targets[row] != row {
                let (above, below) = self.items.split_at_mut((first + targets[row]) * width);
                let own = &mut above[(first + row) * width..];
                for columns in [0..first, panel.end..width] {
                    own[columns.clone()].swap_with_slice(&mut below[columns]);
                }
                let target = targets[row];
                targets.swap(row, target);
            }
        }
        if found.transposition_count % 2 == 0 { 1.0 } else { -1.0 }
    }

    /// What rounding may have left of a pivot that should be zero, whatever the scales of the rows
    /// and columns are.
    fn noise(&self, column: usize) -> f64 {
        let entry = |row: usize, column: usize| self.items[row * self.width + column];
        let cancelled: f64 =
            (0..column).map(|at| (entry(column, at) * entry(at, column)).abs()).sum();
        NOISE * self.order as f64 * cancelled
    }

    /// Adds the solutions of a system that is triangular.
    pub fn substitute(mut self, out: &mut Vec<f64>, space: &Workspace) -> Result<()> {
        let (order, width) = (self.order, self.width);
        for first in (0..order).step_by(PANEL).rev() {
            let panel = first..order.min(first + PANEL);
            let (upper, right) = self.band(&panel);
            let sides = right.get_mut(.., order - panel.end..);
            solve_upper_triangular_in_place(upper.rb(), sides, Par::Seq);
            self.update(0..first, &panel, order..width, space)?;
        }
        self.right_sides().for_each(|row| out.extend_from_slice(row));
        Ok(())
    }

    /// Brings more rows into a system that is triangular, and keeps it so. They are those of matrices
    /// that stand side by side, each with its number of columns.
    fn absorb(&mut self, parts: &[(&[f64], usize)], space: &Workspace) -> Result<()> {
        let (order, width, rows) = (self.order, self.width, parts[0].0.len() / parts[0].1);
        let slab = SLAB.max(2 * order).min(rows);
        space.has_room((order + slab) * width)?;
        let block =
            if order <= UNBLOCKED { 1 } else { recommended_block_size::<f64>(order + slab, order) };
        let (mut stacked, mut factors) =
            (Mat::zeros(order + slab, width), Mat::zeros(block, order));
        let room =
            qr_in_place_scratch::<f64>(order + slab, order, block, Par::Seq, Default::default());
        let mut room = MemBuffer::new(room.or(reflect_scratch::<f64>(order + slab, block, width)));
        for first in (0..rows).step_by(slab) {
            space.job.check_cancel()?;
            let (count, stack) = (slab.min(rows - first), MemStack::new(&mut room));
            let columns = parts.iter().flat_map(|&(items, columns)| {
                let own = &items[first * columns..][..count * columns];
                (0..columns)
                    .map(move |column| own.chunks_exact(columns).map(move |row| row[column]))
            });
            for (at, column) in columns.enumerate() {
                let below = &mut stacked.col_as_slice_mut(at)[order..];
                below.iter_mut().zip(column).for_each(|(to, item)| *to = item);
            }
            let mut all = stacked.get_mut(..order + count, ..);
            all.rb_mut().get_mut(..order, ..).copy_from(self.matrix());
            let (mut basis, sides) = all.rb_mut().split_at_col_mut(order);
            qr_in_place(basis.rb_mut(), factors.as_mut(), Par::Seq, stack, Default::default());
            reflect(basis.rb(), factors.as_ref(), Conj::No, sides, Par::Seq, stack);
            self.matrix().copy_from_triangular_upper(all.rb().get(..order, ..));
        }
        Ok(())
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
    if order == 0 {
        return Ok(());
    }
    let width = order + more;
    let stretches = Workspace::stretches(rows, order * width);
    let triangles = space.share(rows.saturating_mul(width * width), stretches, |rows| {
        let parts = [(a, order), (b, more)]
            .map(|(items, columns)| (&items[rows.start * columns..rows.end * columns], columns));
        // `faer` would take a column with any other number for one that follows from the rest.
        let is_finite = parts[0].0.iter().fold(true, |so_far, it| so_far & it.is_finite());
        let mut triangle = System::new(&[], order, more, space)?;
        is_finite.then(|| triangle.absorb(&parts, space).map(|()| triangle)).transpose()
    })?;
    let Some(triangles) = triangles.into_iter().collect::<Result<Option<Vec<_>>>>()? else {
        out.resize(order * more, f64::NAN);
        return Ok(());
    };
    let mut triangles = triangles.into_iter();
    let mut whole = triangles.next().expect("there is a stretch");
    triangles.try_for_each(|it| whole.absorb(&[(&it.items, width)], space))?;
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
