//! A product with a one-hot matrix adds each row of the other operand to the total of its class.
//!
//! - Before: `(labels[:, None] == arange(classes)).T @ x`, with a product for each class
//! - After: one scatter of `x`
//!
//! Zero times an infinity or a NaN is a NaN, so one of those still spoils every other class.

use std::sync::Arc;

use spelter::ir::BinaryOp::{Add, Eq, Gt, Min, Mul};
use spelter::ir::Op::Cast;
use spelter::{MergeOp, Scalar};

use super::plain::{binary, constant, select};
use super::*;
use crate::node::{Map, Node, Op};
use crate::{Array, DType, Result, View};

/// With no more classes than this, the products cost no more than the scatter.
const FEW_CLASSES: usize = 4;

/// The class of each row, if `matrix` is known to be one-hot along `class_axis`, one of its two.
pub(super) fn labels<'a>(matrix: &Array<'a>, class_axis: usize) -> Option<Array<'a>> {
    let (mut node, mut class_axis) = (matrix.known()?.clone(), class_axis);
    if node.shape.len() != 2 || node.shape[class_axis] <= FEW_CLASSES {
        return None;
    }
    let is = |node: &Node, number| {
        node.op == Op::Constant(spelter::Literal::integer(node.dtype.scalar(), number).bits())
    };
    loop {
        let args = node.args()?;
        match &node.op {
            Op::View(view)
                if View::whole(&args[0].shape).permute(&[1, 0]).is_ok_and(|it| it == **view) =>
            {
                class_axis = 1 - class_axis;
            }
            Op::Map(Map::Cast(_)) => {}
            Op::Map(Map::Select) if is(&args[1], 1) && is(&args[2], 0) => {}
            Op::Map(Map::Binary(Eq)) if args[0].dtype == DType::I64 => {
                let shape = [node.shape[0], node.shape[1]];
                let classes = args.iter().position(|arg| counts_along(arg, shape, class_axis))?;
                let labels = &args[1 - classes];
                let is_for_rows = padded(&labels.shape)[class_axis] == 1
                    && labels.size() == shape[1 - class_axis];
                return Array::of(labels.clone())
                    .reshape(&[labels.size()])
                    .ok()
                    .filter(|_| is_for_rows);
            }
            _ => return None,
        }
        node = args[0].clone();
    }
}

fn padded(shape: &[usize]) -> [usize; 2] {
    match *shape {
        [rows, columns] => [rows, columns],
        _ => [1, shape.iter().product()],
    }
}

/// Whether it is 0, 1, 2 and so on along `axis`, when it is broadcast to `shape`.
fn counts_along(node: &Arc<Node>, shape: [usize; 2], axis: usize) -> bool {
    let is_iota = |node: &Node| node.op == Op::Iota && node.size() == shape[axis];
    let is_counting = match (&node.op, node.args().as_deref()) {
        (Op::View(view), Some([base])) if view.shape().len() == 2 => {
            is_iota(base) && view.step(axis) == [1]
        }
        (Op::Reshape, Some([base])) => is_iota(base),
        _ => is_iota(node),
    };
    is_counting && padded(&node.shape)[axis] == shape[axis] && node.size() == shape[axis]
}

/// The sum of the `rows`, a matrix of floats, that have each label below `classes`.
pub(super) fn class_sums<'a>(
    labels: &Array<'a>,
    classes: usize,
    rows: &Array<'a>,
) -> Result<Array<'a>> {
    let (width, dtype) = (rows.shape()?[1], rows.dtype());
    // Rows of no class are added to a spare one.
    let unsigned = Array::apply(Cast(Scalar::U64), &[labels])?;
    let class = Array::apply(
        Cast(Scalar::I64),
        &[&binary(Min, &unsigned, &Array::scalar(classes as u64))?],
    )?;
    // Compiled in, a small width lets a row be added a register at a time.
    let stride =
        if width <= 16 { Array::constant(width as i64) } else { Array::scalar(width as i64) };
    let starts = binary(Mul, &expand_dims(&class, &[1])?, &stride)?;
    let positions = binary(Add, &starts, &Array::iota(width)?)?;
    let sums =
        zeros(&[classes + 1, width], dtype)?.scatter(&positions, rows, None, Some(MergeOp::Add))?;

    let zero = constant(dtype, 0.0)?;
    let spoils = astype(&ISNAN.on(&binary(Mul, &sums, &zero)?)?, DType::I64)?;
    let is_spoiled = binary(Gt, &spoils.fold(MergeOp::Add, &[0], true)?, &spoils)?;
    // If all rows are finite, such a sum only overflowed.
    let nothing = Array::mapped(Op::Map(Map::Term), dtype, &[rows, &zero])?.fold(
        MergeOp::Add,
        &[1],
        false,
    )?;
    let has_odd_row = ISNAN.on(&nothing.fold(MergeOp::Add, &[0], false)?)?;
    let sums =
        select(&BITWISE_AND.of(&is_spoiled, &has_odd_row)?, &constant(dtype, f64::NAN)?, &sums)?;
    plain::part(&sums, 0, 0, classes)
}
