//! Rewrites of matrix products that have not been computed yet.
//!
//! | Before | After |
//! |---|---|
//! | `(a @ b) @ v` | `a @ (b @ v)`, or whichever order of a chain is much the cheapest |
//! | `(a @ b).T` in a chain | `b.T @ a.T` |
//! | `(a @ b)[:5]`, `(a @ b)[mask]` | `a[:5] @ b`, `a[mask] @ b` |
//! | `diagonal(a @ b)` | A sum for each row |
//!
//! A product is passed over only once. If it is wanted again, as `x.T @ x` is in each step of a
//! solver, it is computed. So a rewrite never adds more than half of the product's own cost.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use spelter::ir::BinaryOp;
use spelter::{ChainOrder, MergeOp};

use super::products::{Labelled, contract, contract_in_order};
use crate::node::{Map, Node, Op};
use crate::{Array, Fold, Result, Shape, View};

/// Finding the best order takes time that grows with the cube of this.
const MAX_FACTORS: usize = 24;
/// A slice is moved through this many element-wise steps.
const MAX_STEPS: usize = 6;
/// Less work than this is not worth a search.
const LEAST_COST: f64 = 65536.0;
/// Moving an element costs about this many multiplications.
const ELEMENT_COST: f64 = 8.0;

fn cost([m, k, n]: [usize; 3]) -> f64 {
    let [m, k, n] = [m, k, n].map(|extent| extent as f64);
    m * k * n + ELEMENT_COST * (m * k + k * n + m * n)
}

/// The two matrices of which it is the product, if that is still to be computed or passed over.
fn factors_of<'a>(node: &Arc<Node>) -> Result<Option<[Array<'a>; 2]>> {
    let is_open = node.shape.len() == 2 && !node.is_passed_over.load(Relaxed);
    let is_product = matches!(node.op, Op::Product | Op::Fold { .. });
    let Some(args) = (is_open && is_product).then(|| node.args()).flatten() else {
        return Ok(None);
    };
    match node.op {
        Op::Product => Ok(Some([0, 1].map(|at| Array::of(args[at].clone())))),
        Op::Fold { fold: Fold::Merge(MergeOp::Add), axes, keeps_axes: false } => {
            thin_factors(&args[0], axes.trailing_zeros() as usize)
        }
        _ => Ok(None),
    }
}

/// The matrices whose broadcasts these terms of a sum multiply.
fn thin_factors<'a>(terms: &Node, summed: usize) -> Result<Option<[Array<'a>; 2]>> {
    let is_product = terms.op == Op::Map(Map::Term)
        || terms.op == Op::Map(Map::Binary(BinaryOp::Mul)) && !terms.dtype.is_float();
    let Some(args) = terms.args().filter(|_| is_product && terms.shape.len() == 3) else {
        return Ok(None);
    };
    let (row, column) = (usize::from(summed == 0), if summed == 2 { 1 } else { 2 });
    let matrix = |arg: &Arc<Node>, own: [usize; 2], other: usize| -> Result<Option<Array<'a>>> {
        let mut view = View::whole(&arg.shape);
        while view.shape().len() < 3 {
            view = view.insert_axis(0)?;
        }
        let is_it =
            view.shape()[other] == 1 && own.iter().all(|&it| view.shape()[it] == terms.shape[it]);
        let view = view.permute(&[own[0], own[1], other])?;
        is_it.then(|| Array::of(arg.clone()).view(&view.index(2, 0)?)).transpose()
    };
    for (first, second) in [(&args[0], &args[1]), (&args[1], &args[0])] {
        if let Some(a) = matrix(first, [row, summed], column)?
            && let Some(b) = matrix(second, [summed, column], row)?
        {
            return Ok(Some([a, b]));
        }
    }
    Ok(None)
}

fn transposed<'a>(matrix: &Array<'a>) -> Result<Array<'a>> {
    matrix.view(&View::whole(matrix.shape()?).permute(&[1, 0])?)
}

/// The matrix that it is, and whether it is that one's transpose.
fn untransposed(node: &Arc<Node>) -> (Arc<Node>, bool) {
    if let Op::View(view) = &node.op
        && View::whole(view.base_shape()).permute(&[1, 0]).is_ok_and(|it| it == **view)
        && let Some(args) = node.args()
    {
        return (args[0].clone(), true);
    }
    (node.clone(), false)
}

#[derive(Default)]
struct Chain<'a> {
    factors: Vec<Array<'a>>,
    /// The products that were taken apart, and what they would cost.
    opened: Vec<Arc<Node>>,
    cost: f64,
}

impl<'a> Chain<'a> {
    fn add(&mut self, factor: Array<'a>) -> Result<()> {
        let (node, is_transposed) = untransposed(factor.sized()?);
        let parts = factors_of(&node)?.filter(|_| self.opened.len() + 2 < MAX_FACTORS);
        let own = |[a, _]: &[Array; 2]| cost([node.shape[0], a.node.shape[1], node.shape[1]]);
        let Some(parts) = parts.filter(|parts| own(parts) >= LEAST_COST) else {
            self.factors.push(factor);
            return Ok(());
        };
        // One that occurs twice is computed once.
        if !self.opened.iter().any(|known| Arc::ptr_eq(known, &node)) {
            self.cost += own(&parts);
        }
        self.opened.push(node);
        let [a, b] = parts;
        let parts = if is_transposed { [transposed(&b)?, transposed(&a)?] } else { [a, b] };
        parts.into_iter().try_for_each(|part| self.add(part))
    }

    fn product(&self, order: &ChainOrder, factors: Range<usize>) -> Result<Array<'a>> {
        if factors.len() == 1 {
            return Ok(self.factors[factors.start].clone());
        }
        let cut = order.cut(&factors);
        let a = self.product(order, factors.start..cut)?;
        let b = self.product(order, cut..factors.end)?;
        let (row, column) = ((a.ndim() == 2).then_some(0), (b.ndim() == 2).then_some(2));
        let a = Labelled::new(&a, row.into_iter().chain([1]));
        let b = Labelled::new(&b, [1].into_iter().chain(column));
        contract_in_order(a, b, &row.into_iter().chain(column).collect::<Shape>())
    }
}

/// The contraction in another order, if it is a product of matrices or vectors and that saves much.
pub(super) fn reordered<'a>(
    a: &Labelled<'a>,
    b: &Labelled<'a>,
    result: &[usize],
) -> Result<Option<Array<'a>>> {
    let may_open = |it: &Labelled| it.labels.len() == 2 && it.array.raw().is_none();
    if !(may_open(a) || may_open(b)) || a.labels.len().max(b.labels.len()) > 2 {
        return Ok(None);
    }
    let shared: Shape = a.labels.iter().copied().filter(|&it| b.axis(it).is_some()).collect();
    let &[summed] = &shared[..] else { return Ok(None) };
    if result.contains(&summed)
        || a.array.dtype() != b.array.dtype()
        || a.extent(summed)? != b.extent(summed)?
    {
        return Ok(None);
    }
    let [row, column] = [a, b].map(|own| own.labels.iter().copied().find(|&it| it != summed));
    let mut chain = Chain::default();
    chain.add(a.arranged(&row.into_iter().chain([summed]).collect::<Shape>())?)?;
    chain.add(b.arranged(&[summed].into_iter().chain(column).collect::<Shape>())?)?;
    if chain.opened.is_empty() {
        return Ok(None);
    }
    let extent = |own: &Labelled, label: Option<usize>| label.map_or(Ok(None), |it| own.extent(it));
    let [m, n] = [extent(a, row)?, extent(b, column)?].map(|it| it.unwrap_or(1));
    let inner = chain.factors[1..].iter().map(|factor| factor.shape().map(|shape| shape[0]));
    let extents = [Ok(m)].into_iter().chain(inner).chain([Ok(n)]).collect::<Result<Vec<_>>>()?;
    let order = ChainOrder::new(&extents, cost);
    let as_written = chain.cost + cost([m, a.extent(summed)?.unwrap_or(1), n]);
    if 2.0 * order.cost() > as_written {
        return Ok(None);
    }
    chain.opened.iter().for_each(|node| node.is_passed_over.store(true, Relaxed));
    let product = chain.product(&order, 0..chain.factors.len())?;
    Labelled::new(&product, row.into_iter().chain(column)).arranged(result).map(Some)
}

/// The factors of a dense product, which is passed over from now on.
fn pass_over<'a>(node: &Arc<Node>) -> Result<Option<[Array<'a>; 2]>> {
    let factors = if node.op == Op::Product { factors_of(node)? } else { None };
    Ok(factors.inspect(|_| node.is_passed_over.store(true, Relaxed)))
}

/// A small part of a dense product, or of a few element-wise steps on one, from the same part of its
/// factors. The planner does as much for everything else.
pub(crate) fn part_of<'a>(node: &Arc<Node>, view: &View) -> Result<Option<Array<'a>>> {
    let is_small =
        node.shape.len() == 2 && (1..=node.size() / 2).contains(&view.shape().iter().product());
    match node.op {
        Op::Product if is_small => part_of_product(node, view),
        Op::Map(_) if is_small && follows_product(node, MAX_STEPS) => {
            let spread =
                |arg: &Arc<Node>| View::whole(&arg.shape).broadcast_to(&node.shape)?.then(view);
            let part = |arg: &Arc<Node>| match arg.shape.is_empty() {
                true => Ok(Array::of(arg.clone())),
                false => Array::of(arg.clone()).view(&spread(arg)?),
            };
            let Some(args) = node.args() else { return Ok(None) };
            let parts = args.iter().map(part).collect::<Result<Vec<_>>>()?;
            Array::mapped(node.op.clone(), node.dtype, &parts.iter().collect::<Vec<_>>()).map(Some)
        }
        _ => Ok(None),
    }
}

fn follows_product(node: &Node, steps: usize) -> bool {
    let leads_there = |arg: &Arc<Node>| arg.shape == node.shape && follows_product(arg, steps - 1);
    match node.op {
        Op::Product => node.value.get().is_none() && !node.is_passed_over.load(Relaxed),
        Op::Map(_) if steps > 0 => node.args().is_some_and(|args| args.iter().any(leads_there)),
        _ => false,
    }
}

fn part_of_product<'a>(node: &Arc<Node>, view: &View) -> Result<Option<Array<'a>>> {
    let (shape, summed) = (view.shape(), view.shape().len());
    let moves = |axis: usize| view.step(axis).iter().any(|&step| step != 0);
    let is_plain = (0..shape.len()).all(moves);
    let Some([a, b]) = is_plain.then(|| pass_over(node)).transpose()?.flatten() else {
        return Ok(None);
    };
    // The factor whose first axis is this one of the product.
    let part = |factor: Array<'a>, side: usize| {
        let (own, k) = (factor.shape()?, factor.shape()?[1]);
        let axes: Shape = (0..shape.len()).filter(|&axis| view.step(axis)[side] != 0).collect();
        let extents: Shape = axes.iter().map(|&axis| shape[axis]).chain([k]).collect();
        let steps = axes.iter().map(|&axis| [view.step(axis)[side], 0]).chain([[0, 1]]);
        let rows = View::affine(own, &extents, &[view.start()[side], 0], steps.flatten());
        Ok::<_, crate::Error>(Labelled::new(&factor.view(&rows)?, axes.into_iter().chain([summed])))
    };
    contract(part(a, 0)?, part(transposed(&b)?, 1)?, &(0..shape.len()).collect::<Shape>()).map(Some)
}

/// Some rows of a dense product, from the same rows of its first factor.
pub(crate) fn rows_of_product<'a>(node: &Arc<Node>, mask: &Array<'a>) -> Result<Option<Array<'a>>> {
    let factors = if mask.ndim() == 1 { pass_over(node)? } else { None };
    factors.map(|[a, b]| super::matmul(&a.select(mask)?, &b)).transpose()
}
