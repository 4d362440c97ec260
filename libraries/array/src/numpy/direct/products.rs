//! Large matrix products, by `faer`, in tiles. It starts no threads of its own.

use bytemuck::Pod;
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use spelter::{Element, MergeOp};

use super::Job;
use crate::node::{Node, Op};
use crate::numpy::broadcast_to;
use crate::primitives::sized_nodes;
use crate::view::check_shape;
use crate::{Array, DType, Result, Shape, Strided, evaluate, replace_label};

/// The most multiplications between two looks for cancellation: about a tenth of a second.
const WORK_PER_TILE: usize = 1 << 32;
/// A tile is a multiple of this across, which suits every width of `faer`'s kernels.
const TILE_STEP: usize = 48;
/// A sum is shared instead of the result if it is this many times longer than the result is wide.
const LONG_SUM: usize = 16;

/// Stacks of `float32` or `float64` matrices with as many axes each, which are broadcast.
pub(in crate::numpy) fn multiply<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    let (outer, first, second) = (a.ndim() - 2, a.shape()?, b.shape()?);
    let mut shape = crate::broadcast_shapes([&first[..outer], &second[..outer]].into_iter())?;
    shape.extend([first[outer], second[outer + 1]]);
    check_shape(&shape)?;
    Ok(Array::of(Node::new(Op::Product, a.dtype(), shape, sized_nodes([a, b])?)))
}

/// Gives an [`Op::Product`] its value, unless another thread has.
pub(crate) fn compute(node: &Node) -> Result<()> {
    let Some(args) = node.args() else { return Ok(()) };
    let [a, b] = [0, 1].map(|at| Array::of(args[at].clone()));
    evaluate(&[&a, &b])?;
    let label = replace_label(node.label);
    let products = products(&a, &b, &node.shape[..a.ndim() - 2]);
    replace_label(label);
    _ = node.value.set(products?.stored()?.clone());
    node.forget_args();
    Ok(())
}

fn products<'a>(a: &Array<'a>, b: &Array<'a>, batch: &[usize]) -> Result<Array<'a>> {
    let outer = batch.len();
    let prepared = |own: &Array<'a>| {
        let strides = &own.stored()?.strides[outer..];
        let is_usable = strides.contains(&1) && strides.iter().all(|&stride| stride > 0);
        let own = if is_usable { own.clone() } else { own.contiguous()? };
        broadcast_to(&own, &[batch, &own.shape()?[outer..]].concat())
    };
    match a.dtype() {
        DType::F32 => multiply_as(&prepared(a)?, &prepared(b)?, 1f32),
        _ => multiply_as(&prepared(a)?, &prepared(b)?, 1f64),
    }
}

fn multiply_as<'a, T: Element + Pod + ComplexField>(
    a: &Array<'a>,
    b: &Array<'a>,
    one: T,
) -> Result<Array<'a>> {
    let (a, b) = (a.strided::<T>()?, b.strided::<T>()?);
    let outer = a.shape.len() - 2;
    let (m, k, n) = (a.shape[outer], a.shape[outer + 1], b.shape[outer + 1]);
    let count: usize = a.shape[..outer].iter().product();
    let job = Job::new("faer", [m, k, n].into_iter().fold(count, usize::saturating_mul))?;
    let tiles = (job.work / WORK_PER_TILE + 1).next_multiple_of(job.threads).div_ceil(count.max(1));
    let terms = if k >= LONG_SUM * m.max(n) { tiles.min(k / m.max(n)) } else { 1 };
    let across = m.max(n).div_ceil(tiles.div_ceil(terms)).next_multiple_of(TILE_STEP);

    let shape: Shape = a.shape[..outer]
        .iter()
        .copied()
        .chain((terms > 1).then_some(terms))
        .chain([m, n])
        .collect();
    let mut outcome = Ok(());
    let products = Array::filled_by(&shape, |out: &mut [T]| {
        let bytes = size_of_val(out);
        let tasks = out.chunks_mut(m * n).enumerate().flat_map(|(at, out)| {
            let (term, (a, b)) = (at % terms, (matrix(&a, at / terms), matrix(&b, at / terms)));
            let (first, end) = (k * term / terms, k * (term + 1) / terms);
            let out = MatMut::from_row_major_slice_mut(out, m, n);
            cut(out, a.subcols(first, end - first), b.subrows(first, end - first), across)
        });
        outcome =
            job.run(bytes, tasks, |(out, a, b)| matmul(out, Accum::Replace, a, b, one, Par::Seq));
    })?;
    outcome?;
    if terms > 1 { products.fold(MergeOp::Add, &[outer], false) } else { Ok(products) }
}

/// The matrix that comes `at` in a stack. One of its strides is 1, and the other is positive.
fn matrix<'s, T>(stack: &Strided<'s, T>, mut at: usize) -> MatRef<'s, T> {
    let (outer, mut first) = (stack.shape.len() - 2, stack.first as isize);
    for axis in (0..outer).rev() {
        first += (at % stack.shape[axis]) as isize * stack.strides[axis];
        at /= stack.shape[axis];
    }
    let (data, rows, columns) =
        (&stack.data[first as usize..], stack.shape[outer], stack.shape[outer + 1]);
    match stack.strides[outer..] {
        [stride, 1] => {
            MatRef::from_row_major_slice_with_stride(data, rows, columns, stride as usize)
        }
        _ => MatRef::from_column_major_slice_with_stride(
            data,
            rows,
            columns,
            stack.strides[outer + 1] as usize,
        ),
    }
}

/// Cuts a product into tiles of `across` rows or columns, whichever it has more of.
fn cut<'s, T>(
    out: MatMut<'s, T>,
    a: MatRef<'s, T>,
    b: MatRef<'s, T>,
    across: usize,
) -> impl Iterator<Item = (MatMut<'s, T>, MatRef<'s, T>, MatRef<'s, T>)> {
    let mut rest = Some(match out.nrows() >= out.ncols() {
        true => (out, a, b),
        false => (out.transpose_mut(), b.transpose(), a.transpose()),
    });
    std::iter::from_fn(move || {
        let (out, a, b) = rest.take()?;
        let rows = across.min(out.nrows());
        let ((tile, below), (own, others)) = (out.split_at_row_mut(rows), a.split_at_row(rows));
        rest = (below.nrows() > 0).then_some((below, others, b));
        Some((tile, own, b))
    })
}
