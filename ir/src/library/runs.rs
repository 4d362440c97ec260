//! Loops over the runs of equal ids in a control vector.
//!
//! A formula with a known layout gives the loops directly, and neither the ids nor a scattered copy
//! of the values is read. Any other control vector gives the same runs by comparing neighbours.

use super::Built;
use super::layouts::{Direct, Layout};
use crate::BinaryOp::{Add, Div, Eq, Lt, Max, Min, Mul, Ne, Or, Rem, Sub};
use crate::schedule::Hints;
use crate::{Builder, Op, Scalar, UnaryOp, Value};

/// About how many rows of small batches a thread takes at a time.
const ROWS_PER_PIECE: u64 = 16_384;

/// The rows of one run.
#[derive(Clone, Copy)]
pub(super) enum Run {
    Whole(Value),
    /// Every `stride`th element of `view`, from `first`, which is less than `stride`.
    Lane {
        view: Value,
        first: Value,
        stride: Value,
    },
    /// The slices of `source` of this size that the iterator `starts` points at.
    Slices {
        source: Value,
        starts: Value,
        size: Value,
    },
}

/// Gets a builder and what to add to it, and returns the next builder.
pub(super) type Visit<'a, T> = &'a dyn Fn(&mut Builder, Value, T) -> Built;

impl Builder {
    pub(super) fn for_each_row(&mut self, run: Run, into: Value, visit: Visit<Value>) -> Built {
        match run {
            Run::Whole(rows) => self.for_each(into, &[rows], |b, row| visit(b, row[0], row[2])),
            Run::Lane { view, first, stride } => {
                let read = |b: &mut Builder, into, position| {
                    let element = b.push(Op::Lookup, &[view, position])?;
                    visit(b, into, element)
                };
                // All lanes take the whole rounds together, so that they need no mask each time.
                let length = self.push(Op::Len, &[view])?;
                let whole = self.binary(Div, length, stride)?;
                let rounds = self.indices(whole)?;
                let into = self.for_each(into, &[rounds], |b, round| {
                    let position = b.chain(round[1], [(Mul, stride), (Add, first)])?;
                    read(b, round[0], position)
                })?;
                let last = self.chain(whole, [(Mul, stride), (Add, first)])?;
                let has_last = self.binary(Lt, last, length)?;
                self.branch(
                    has_last,
                    None,
                    |b, has| if has { read(b, into, last) } else { Ok(into) },
                )
            }
            Run::Slices { source, starts, size } => self.for_each(into, &[starts], |b, start| {
                let batch = b.push(Op::Slice, &[source, start[2], size])?;
                b.for_each_row(Run::Whole(batch), start[0], visit)
            }),
        }
    }

    pub(super) fn for_each_run(
        &mut self,
        values: Value,
        ids: Value,
        into: Value,
        visit: Visit<Run>,
    ) -> Built {
        let Some(Direct { source, rows, layout, sorted }) = self.direct(values, ids) else {
            return self.for_each_found_run(values, ids, into, visit);
        };
        let rows = self.indices(rows)?;
        let rows = self.push(Op::Len, &[source, rows])?;
        let zero = self.literal(0i64)?;
        // Whatever reads the source now depends on the check of its length.
        let source = self.push(Op::Slice, &[source, zero, rows])?;
        match layout {
            Layout::Batches { size } => {
                self.for_each_batch(source, size, sorted, into, &|b, into, (batch, _)| {
                    visit(b, into, Run::Whole(batch))
                })
            }
            Layout::Lanes { lanes } => {
                let lanes = self.magnitude(lanes, rows)?;
                self.for_each_lane(source, lanes, None, into, visit)
            }
            Layout::LanesInBatches { size, lanes } => {
                let aligned = self.positive(size).is_some_and(|size| size % lanes == 0);
                let lanes = self.literal(lanes)?;
                self.for_each_batch(source, size, sorted, into, &|b, into, (batch, start)| {
                    b.for_each_lane(batch, lanes, (!aligned).then_some(start), into, visit)
                })
            }
            Layout::Dealt { size, hands } => {
                let (round, size) = (self.literal(size * hands)?, self.literal(size)?);
                let end = self.binary(Min, rows, round)?;
                let firsts = self.push(Op::Range, &[zero, end, size])?;
                let full = self.for_each(into, &[firsts], |b, first| {
                    let starts = b.push(Op::Range, &[first[2], rows, round])?;
                    visit(b, first[0], Run::Slices { source, starts, size })
                })?;
                self.set_hints(full, Hints { grain: Some(1), ..Hints::default() });
                Ok(full)
            }
        }
    }

    /// `visit` gets each batch, and where it starts.
    fn for_each_batch(
        &mut self,
        source: Value,
        size: Value,
        sorted: bool,
        into: Value,
        visit: Visit<(Value, Value)>,
    ) -> Built {
        let (rows, zero) = (self.push(Op::Len, &[source])?, self.literal(0i64)?);
        let (known, step) = (self.positive(size), self.magnitude(size, rows)?);
        let starts = self.push(Op::Range, &[zero, rows, step])?;
        let full = self.for_each(into, &[starts], |b, params| {
            let mut start = params[2];
            if sorted && known.is_none() {
                // Under a negative size the ids fall, so the last batch sorts first.
                let (one, falls) = (b.literal(1i64)?, b.binary(Lt, size, zero)?);
                let mirrored =
                    b.chain(rows, [(Sub, one), (Div, step), (Mul, step), (Sub, start)])?;
                start = b.push(Op::Select, &[falls, mirrored, start])?;
            }
            let batch = b.push(Op::Slice, &[source, start, step])?;
            visit(b, params[0], (batch, start))
        })?;
        let grain = known.map(|size| (ROWS_PER_PIECE / size as u64).max(1));
        self.set_hints(full, Hints { grain, ..Hints::default() });
        Ok(full)
    }

    /// The lanes of `view` that have a row, in order. It begins at row `start`, or else in lane 0.
    fn for_each_lane(
        &mut self,
        view: Value,
        lanes: Value,
        start: Option<Value>,
        into: Value,
        visit: Visit<Run>,
    ) -> Built {
        let length = self.push(Op::Len, &[view])?;
        let used = self.binary(Min, lanes, length)?;
        let indices = self.indices(used)?;
        let full = self.for_each(into, &[indices], |b, params| {
            let mut first = params[2];
            if let Some(start) = start {
                // The lowest lane is where the count wraps round, if the view is that long.
                let lane = b.binary(Rem, start, lanes)?;
                first = b.chain(lanes, [(Sub, lane), (Min, used), (Add, first), (Rem, used)])?;
            }
            visit(b, params[0], Run::Lane { view, first, stride: lanes })
        })?;
        let lanes = self.positive(lanes).map(|lanes| lanes.min(64) as u32);
        self.set_hints(full, Hints { lanes, ..Hints::default() });
        Ok(full)
    }

    /// A positive number that groups `rows` rows as `divisor` does. Faults as dividing them would.
    fn magnitude(&mut self, divisor: Value, rows: Value) -> Built {
        if self.positive(divisor).is_some() {
            return Ok(divisor);
        }
        let size = self.push(Op::Unary(UnaryOp::Abs), &[divisor])?;
        let (size, most) = (self.cast(size, Scalar::U64)?, self.cast(rows, Scalar::U64)?);
        let size = self.binary(Min, size, most)?;
        let size = self.cast(size, Scalar::I64)?;
        let (zero, one) = (self.literal(0i64)?, self.literal(1i64)?);
        let is_empty = self.binary(Eq, rows, zero)?;
        let size = self.push(Op::Select, &[is_empty, one, size])?;
        self.chain(size, [(Div, size), (Mul, size)])
    }

    fn for_each_found_run(
        &mut self,
        values: Value,
        ids: Value,
        into: Value,
        visit: Visit<Run>,
    ) -> Built {
        let formula = self.origins.formula(ids).cloned();
        let extent = formula.as_ref().map_or(Ok(ids), |formula| self.indices(formula.rows))?;
        let rows = self.push(Op::Len, &[values, extent])?;
        let id = |b: &mut Builder, position| match &formula {
            Some(formula) => formula.term.at(b, position),
            None => b.push(Op::Lookup, &[ids, position]),
        };
        let (zero, one) = (self.literal(0i64)?, self.literal(1i64)?);
        let indices = self.indices(rows)?;
        let bounds = self.positions_where(indices, |b, position| {
            let before = b.chain(position, [(Sub, one), (Max, zero)])?;
            let (this, last) = (id(b, position)?, id(b, before)?);
            let is_first = b.binary(Eq, position, zero)?;
            b.chain(this, [(Ne, last), (Or, is_first)])
        })?;
        let bounds = self.push(Op::Merge, &[bounds, rows])?;
        let bounds = self.push(Op::Result, &[bounds])?;
        let count = self.push(Op::Len, &[bounds])?;
        let count = self.binary(Sub, count, one)?;
        let starts = self.push(Op::Slice, &[bounds, zero, count])?;
        let ends = self.push(Op::Slice, &[bounds, one, count])?;
        self.for_each(into, &[starts, ends], |b, params| {
            let length = b.binary(Sub, params[3], params[2])?;
            let run = b.push(Op::Slice, &[values, params[2], length])?;
            visit(b, params[0], Run::Whole(run))
        })
    }
}
