//! Arrays whose rows have not been counted, so that a supplier need not run twice.
//!
//! Such an array has the extent [`OPEN`], and can never be evaluated. A host may apply any function
//! to it that reads no number from its shape, and keeps the result if it [is
//! sound](Array::is_sound_while_open). Otherwise it counts the rows, and does the work on
//! [another array](Array::with_rows).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use spelter::MergeOp;
use spelter::ir::{self, BinaryOp};

use super::formulas::{Pushed, Writer, evaluate_nodes};
use super::supply::{Job, uncounted};
use super::sweep::{Entry, Sweep};
use super::{Content, Part, Request, Supplier, leaf};
use crate::node::Node;
use crate::{Array, DType, Error, Result};

/// The extent of an axis of uncounted rows. It is a prime, so no other extents multiply to it.
pub const OPEN: usize = (1 << 40) + 15;

#[inline]
pub(super) fn is_open(shape: &[usize]) -> bool {
    shape.iter().any(|&extent| extent >= OPEN && extent.is_multiple_of(OPEN))
}

impl<'a> Array<'a> {
    /// Its axis of uncounted rows, if it has just one.
    pub fn open_axis(&self) -> Option<usize> {
        let shape = self.known_shape()?;
        let axis = shape.iter().position(|&extent| extent == OPEN)?;
        (!is_open(&shape[..axis]) && !is_open(&shape[axis + 1..])).then_some(axis)
    }

    fn open_sweep(&self) -> Option<Sweep> {
        let mut sweep = Sweep::default();
        sweep.add(&self.node, self.open_axis()?)?;
        let is_whole = |leaf: &Entry| leaf.offset == 0 && leaf.node.shape[leaf.axis] == OPEN;
        (sweep.leaves().all(is_whole) && sweep.has_formulas()).then_some(sweep)
    }

    /// Whether all that it does with uncounted rows is done row by row, or is a total of them.
    pub fn is_sound_while_open(&self) -> bool {
        let (mut stack, mut checked) = (vec![self.node.clone()], Vec::new());
        if let Some(sweep) = self.open_sweep() {
            stack = sweep.fixed().cloned().collect();
        }
        while let Some(node) = stack.pop() {
            if !node.may_wait() || node.lineage.is_checked.load(Relaxed) {
                continue;
            } else if is_open(&node.shape) {
                checked
                    .iter()
                    .for_each(|node: &Arc<Node>| node.lineage.is_checked.store(false, Relaxed));
                return false;
            }
            match Job::of(&node) {
                Some(job) => stack.extend(job.operands()),
                None => stack.extend(node.args().into_iter().flatten()),
            }
            node.lineage.is_checked.store(true, Relaxed);
            checked.push(node);
        }
        self.known().is_some()
    }

    /// The same work as that of a sound array with an open axis, on this many rows of a supplier
    /// that knows its tokens.
    pub fn with_rows(&self, supplier: &Arc<dyn Supplier>, rows: usize) -> Result<Array<'a>> {
        let resupplied = |entry @ Entry { node, .. }: &Entry| {
            Ok(Array::of(match (node.as_supplied(), node.value.get()) {
                (Some(own), _) => {
                    let new = || leaf(supplier, own.content.clone(), node.dtype, rows);
                    // So it is fetched once, however many arrays are made from it.
                    let is_same = rows != OPEN && own.supplier.is(&**supplier);
                    if is_same { own.counted.get_or_init(new).clone() } else { new() }
                }
                (_, Some(raw)) => node.part(entry.shape_with(rows), raw.clone()),
                _ => return Err(uncounted()),
            }))
        };
        let mut made = self.open_sweep().ok_or_else(uncounted)?.rebuilt(rows, resupplied)?;
        Ok(made.pop().expect("the root is the last"))
    }

    /// If its first axis is all the rows of one supplier and it is computed row by row: that
    /// supplier, and a request with an output for each element of a row. It evaluates the rest.
    pub fn as_formulas(&self) -> Result<Option<(Arc<dyn Supplier>, Request)>> {
        let is_possible = self.node.may_wait() && self.known().is_some() && self.ndim() > 0;
        let pushed = is_possible.then(|| Pushed::new(&[(&self.node, 0)])).flatten();
        let Some(pushed) = pushed.filter(|pushed| pushed.part == Part::All) else {
            return Ok(None);
        };
        evaluate_nodes(pushed.sweep.fixed())?;
        let mut writer = Writer::default();
        let grids = writer.grids(&pushed)?;
        writer.output(&grids[0].cells);
        Ok(Some((pushed.supplier, writer.request)))
    }

    /// The number of a supplier's rows, as an `int64` that comes with the next totals. With a
    /// `refusal`, evaluating it gives that error if there are none.
    pub fn rows_of(
        supplier: &Arc<dyn Supplier>,
        refusal: Option<fn() -> Error>,
    ) -> Result<Array<'a>> {
        Array::of(leaf(supplier, Content::Ones(refusal), DType::I64, OPEN)).fold(
            MergeOp::Add,
            &[0],
            false,
        )
    }

    fn open_rows(&self, refusal: Option<fn() -> Error>) -> Result<Array<'a>> {
        let sweep = self.open_sweep().ok_or_else(uncounted)?;
        let supplied = sweep.leaves().find_map(|leaf| leaf.node.as_supplied());
        Array::rows_of(&supplied.ok_or_else(uncounted)?.supplier, refusal)
    }

    /// The product of the extents of these axes, as an `int64` with no axes.
    pub(crate) fn count_along(&self, axes: &[usize]) -> Result<Array<'a>> {
        let shape = self.shape()?;
        let open = self.open_axis().filter(|axis| axes.contains(axis));
        let known = axes.iter().filter(|&&axis| Some(axis) != open).map(|&axis| shape[axis] as i64);
        let known = Array::scalar(known.product::<i64>());
        match open {
            Some(_) => {
                Array::apply(ir::Op::Binary(BinaryOp::Mul), &[&self.open_rows(None)?, &known])
            }
            None => Ok(known),
        }
    }

    /// `result`, which is of these axes. If one is open, it is an error once that turns out empty.
    pub(crate) fn unless_empty(&self, axes: &[usize], result: Array<'a>) -> Result<Array<'a>> {
        if self.open_axis().is_none_or(|axis| !axes.contains(&axis)) {
            return Ok(result);
        }
        let refusal =
            || Error::Value("zero-size array to reduction operation which has no identity".into());
        let has_rows =
            Array::apply(ir::Op::Cast(spelter::Scalar::Bool), &[&self.open_rows(Some(refusal))?])?;
        Array::apply(ir::Op::Select, &[&has_rows, &result, &result])
    }
}
