//! Asks suppliers for what a graph needs of them, so that the planner meets only stored leaves.
//!
//! | Before | Asked for |
//! |---|---|
//! | `(x.T @ (x @ w - y), y.max())` | One total for each element, all in one request |
//! | `x[10:20] * 2`, `x[y > 0]` | Those rows |
//! | `cumsum(x) + x.sum()` | The columns, on which all is then done |
//!
//! A total that reads another, as that of `abs(x - x.mean())` does, waits for the next round.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use spelter::{Column, Literal, MergeOp};

use super::deferred::Deferred;
use super::formulas::{Pushed, Writer, evaluate_nodes};
use super::{Content, Part, Total, is_open};
use crate::independent::operands_first;
use crate::memory::{self, c_strides};
use crate::node::{Map, Node, Op};
use crate::{Array, DType, Error, Fold, Raw, Result, Shape, View, numpy as np};

/// The most totals that one node may have. Past that a dense product of stored columns is quicker.
pub(super) const MAX_TOTALS: usize = 1024;
/// A column is fetched once this many slices of it have been asked for, as each may start a scan.
const MAX_SLICES: u32 = 2;

/// A node that a supplier can compute.
pub(super) struct Job {
    node: Arc<Node>,
    pushed: Pushed,
    kind: Kind,
    deferred: Option<Deferred>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Over the axes of the root whose bits are set.
    Total(MergeOp, u64),
    Slice,
    /// The second root is the mask.
    Selection,
}

impl Job {
    pub fn of(node: &Arc<Node>) -> Option<Job> {
        let args = node.args()?;
        let mut deferred = None;
        let mut total = |terms: &Arc<Node>, op: MergeOp, axes: u64| {
            if node.size() > MAX_TOTALS || op == MergeOp::Mul && node.dtype != DType::F64 {
                return None;
            }
            let mut folded = (0..terms.shape.len()).filter(|axis| axes >> axis & 1 == 1);
            let mut pushed = folded.find_map(|axis| Pushed::new(&[(terms, axis)]))?;
            if let Some((terms, rest)) = Deferred::of(terms, axes).filter(|_| op == MergeOp::Add)
                && let Some(simpler) = Pushed::new(&[(&terms, pushed.root().axis)])
            {
                (pushed, deferred) = (simpler, Some(rest));
            }
            Some((pushed, Kind::Total(op, axes)))
        };
        let (pushed, kind) = match (&node.op, &args[..]) {
            (&Op::Fold { fold: Fold::Merge(op), axes, .. }, [terms]) => total(terms, op, axes)?,
            (Op::Product, [a, b]) if node.shape.len() == 2 && node.size() <= MAX_TOTALS => {
                total(&terms_of_product(a, b).ok()?, MergeOp::Add, 1 << 1)?
            }
            (Op::View(_), [base]) if node.size() <= base.size() / 2 => {
                let sliced = |axis| Pushed::new(&[(node, axis)]).filter(|it| it.part != Part::All);
                ((0..node.shape.len()).find_map(sliced)?, Kind::Slice)
            }
            (Op::Selected, [values, mask]) if mask.shape.len() == 1 && !is_open(&mask.shape) => {
                let pushed = Pushed::new(&[(values, 0), (mask, 0)]);
                (pushed.filter(|it| it.part == Part::All)?, Kind::Selection)
            }
            _ => return None,
        };
        Some(Job { node: node.clone(), pushed, kind, deferred }).filter(|job| !job.is_worn())
    }

    /// The nodes that it needs besides the supplier's columns.
    pub fn operands(&self) -> impl Iterator<Item = Arc<Node>> {
        self.pushed.sweep.fixed().chain(self.deferred.as_ref().map(Deferred::operand)).cloned()
    }

    fn is_worn(&self) -> bool {
        let mut leaves = self.pushed.sweep.leaves().filter_map(|it| it.node.as_supplied());
        self.pushed.part != Part::All && leaves.any(|it| it.slices.load(Relaxed) >= MAX_SLICES)
    }

    fn note_slice(&self) {
        if self.pushed.part != Part::All {
            let leaves = self.pushed.sweep.leaves().filter_map(|it| it.node.as_supplied());
            leaves.for_each(|it| _ = it.slices.fetch_add(1, Relaxed));
        }
    }

    /// What no rows give instead of a value, if anything.
    fn refusal(&self) -> Option<Error> {
        self.pushed.sweep.leaves().find_map(|leaf| match leaf.node.as_supplied()?.content {
            Content::Ones(refusal) => Some(refusal?()),
            Content::Column(_) => None,
        })
    }
}

/// What `a @ b` sums along the middle axis.
fn terms_of_product(a: &Arc<Node>, b: &Arc<Node>) -> Result<Arc<Node>> {
    let rows = Array::of(a.clone()).view(&View::whole(&a.shape).insert_axis(2)?)?;
    Ok(Array::mapped(Op::Map(Map::Term), a.dtype, &[&rows, &Array::of(b.clone())])?.node)
}

pub(super) fn uncounted() -> Error {
    Error::Unsupported("this work on rows that have not been counted".into())
}

/// Gives a value to each node beneath these that needs a supplier.
#[cold]
pub(crate) fn supply(wanted: &[&Array]) -> Result<()> {
    let wanted: Vec<Array> = wanted.iter().map(|&array| array.clone()).collect();
    loop {
        let (mut waits, mut leaves) = (FxHashSet::<*const Node>::default(), Vec::new());
        for (node, args) in operands_first(&wanted) {
            if node.as_supplied().is_some() {
                leaves.push(node.clone());
            } else if !is_open(&node.shape)
                && !args.iter().flatten().any(|arg| waits.contains(&Arc::as_ptr(arg)))
            {
                continue;
            }
            waits.insert(Arc::as_ptr(&node));
        }
        let is_waiting = |node: &Arc<Node>| waits.contains(&Arc::as_ptr(node));
        let (mut jobs, mut seen, mut needed) = (Vec::new(), FxHashSet::default(), None);
        let mut stack: Vec<_> = wanted.iter().map(|array| array.node.clone()).collect();
        while let Some(node) = stack.pop() {
            if !is_waiting(&node) || !seen.insert(Arc::as_ptr(&node)) {
            } else if is_open(&node.shape) {
                return Err(uncounted());
            } else if node.as_supplied().is_some() {
                needed = Some(node);
            } else if let Some(job) = Job::of(&node) {
                stack.extend(job.operands());
                jobs.push(job);
            } else {
                stack.extend(node.args().into_iter().flatten());
            }
        }
        jobs.retain(|job| !job.pushed.sweep.fixed().any(is_waiting));
        match needed {
            Some(needed) => fetch(&needed, leaves)?,
            None if jobs.is_empty() => return Ok(()),
            None => run(jobs)?,
        }
    }
}

fn expect_rows(found: usize, expected: usize) -> Result<()> {
    if found == expected || expected == super::OPEN {
        return Ok(());
    }
    Err(Error::Value(format!("the data changed: it had {expected} rows, and now has {found}")))
}

fn keep(node: &Node, raw: Raw) {
    _ = node.value.set(raw);
    node.forget_args();
}

/// Gives their values to those of the leaves that have the rows of `needed`.
fn fetch(needed: &Node, mut leaves: Vec<Arc<Node>>) -> Result<()> {
    let Op::Supplied(wanted) = &needed.op else { unreachable!("it is a leaf") };
    leaves.retain(|leaf| {
        leaf.shape == needed.shape
            && leaf.as_supplied().is_some_and(|own| wanted.supplier.is(&*own.supplier))
    });
    let mut writer = Writer::default();
    let steps: Vec<usize> = leaves.iter().map(|leaf| writer.leaf(leaf, Shape::new())).collect();
    if steps.is_empty() {
        return Ok(());
    }
    writer.output(&steps);
    for (leaf, column) in leaves.iter().zip(wanted.supplier.values(&writer.request)?) {
        expect_rows(column.len(), leaf.shape[0])?;
        keep(leaf, Array::over_column(column).stored()?.clone());
    }
    Ok(())
}

fn run(mut jobs: Vec<Job>) -> Result<()> {
    evaluate_nodes(jobs.iter().flat_map(|job| job.pushed.sweep.fixed()))?;
    while let Some(job) = jobs.pop() {
        // Finishing one job may have needed another.
        if job.is_worn() || job.node.args().is_none() {
            continue;
        }
        job.note_slice();
        if !matches!(job.kind, Kind::Total(..)) {
            give_rows(&job)?;
            continue;
        }
        let is_alike = |other: &mut Job| {
            matches!(other.kind, Kind::Total(..))
                && other.pushed.part == job.pushed.part
                && other.pushed.supplier.is(&*job.pushed.supplier)
        };
        let mut together: Vec<Job> = jobs.extract_if(.., is_alike).collect();
        together.push(job);
        // They were found from the last operand to the first.
        together.reverse();
        give_totals(&together)?;
    }
    Ok(())
}

fn give_totals(jobs: &[Job]) -> Result<()> {
    let (mut writer, mut monoids) = (Writer::default(), Vec::new());
    for job in jobs {
        let Kind::Total(op, axes) = job.kind else { unreachable!("they are totals") };
        let grid = writer.grids(&job.pushed)?.remove(0);
        let cells = writer.folded(&grid, op.into(), axes)?;
        let spread = matches!(job.deferred, Some(Deferred::Centre(_))).then_some(Total::Spread);
        for total in [Total::Merge(op)].into_iter().chain(spread) {
            writer.output(&cells);
            monoids.resize(writer.request.outputs.len(), total);
        }
    }
    writer.request.part = jobs[0].pushed.part.clone();
    let (rows, totals) = jobs[0].pushed.supplier.totals(&writer.request, &monoids)?;
    let (mut totals, mut unfinished) = (totals.into_iter(), Vec::new());
    for job in jobs {
        let (node, root, Kind::Total(op, _)) = (&job.node, job.pushed.root(), job.kind) else {
            unreachable!("they are totals")
        };
        expect_rows(rows, root.node.shape[root.axis])?;
        job.refusal().filter(|_| rows == 0).map_or(Ok(()), Err)?;
        let identity = op.identity(node.dtype.scalar());
        let mut next = |shape: &[usize]| {
            stored(node.dtype, shape, (&mut totals).map(|it| it.unwrap_or(identity)))
        };
        match &job.deferred {
            None => keep(node, next(&node.shape)?.stored()?.clone()),
            Some(rest @ Deferred::Scale(..)) => {
                unfinished.push((node, rest, vec![next(&node.shape)?]))
            }
            Some(rest) => unfinished.push((
                node,
                rest,
                vec![next(&root.shape_with(1))?, next(&root.shape_with(1))?],
            )),
        }
    }
    for (node, rest, totals) in unfinished {
        let value = rest.finish(&totals, rows)?.reshape(&node.shape)?.contiguous()?;
        // The rewrite may not hold of infinities. Then it is asked for again, as it was written.
        if np::all(&np::ISFINITE.call(&[(&value).into()])?, &np::Reduce::default())?
            .item()?
            .is_true()
        {
            keep(node, value.stored()?.clone());
        }
    }
    Ok(())
}

/// An array of the next few of these elements.
fn stored(
    dtype: DType,
    shape: &[usize],
    elements: impl Iterator<Item = Literal>,
) -> Result<Array<'static>> {
    let count = shape.iter().product();
    let raw = Raw::allocate(dtype, count, c_strides(shape), u64::MAX)?;
    let mut elements = elements.map(|element| element.cast(dtype.scalar()));
    for at in 0..count as isize {
        let element = elements.next().expect("a supplier gives a total for each output");
        // SAFETY: the memory is new, and has room for this many elements of the type.
        unsafe { memory::write(raw.at(dtype, at), element) };
    }
    Ok(Array::of(Node::given(dtype, shape.into(), raw, 0)))
}

fn give_rows(Job { node, pushed, .. }: &Job) -> Result<()> {
    let mut writer = Writer::default();
    let grids = writer.grids(pushed)?;
    writer.output(&grids[0].cells);
    writer.request.part =
        grids.get(1).map_or(pushed.part.clone(), |mask| Part::Where(mask.cells[0]));
    let (columns, root) = (pushed.supplier.values(&writer.request)?, pushed.root());
    let shape = root.shape_with(columns[0].len());
    let raw = from_columns(columns, &shape, root.axis)?.stored()?.clone();
    if grids.len() == 1 {
        expect_rows(shape[root.axis], node.shape[root.axis])?;
        keep(node, raw);
    } else {
        _ = node.resolved.set(node.part(shape, raw));
        node.forget_args();
    }
    Ok(())
}

/// The array of this shape that has a column along `axis` for each of its other indices.
fn from_columns(
    columns: Vec<Column<'static>>,
    shape: &[usize],
    axis: usize,
) -> Result<Array<'static>> {
    let columns: Vec<Array> = columns.into_iter().map(Array::over_column).collect();
    let mut rows_first = Shape::from_slice(shape);
    rows_first[..=axis].rotate_right(1);
    let stacked = if let [only] = &columns[..] { only.clone() } else { np::stack(&columns, 1)? };
    np::moveaxis(&stacked.reshape(&rows_first)?, &[0], &[axis as isize])?.contiguous()
}
