//! A mask moves into the product that makes its input, which then works out only what is kept.
//!
//! | Before | After |
//! |---|---|
//! | `mask(a @ b, m)` | `a @ b` under `m` |
//! | `mask(apply(p), m)`, and likewise `select` | `apply(mask(p, m))` |
//! | `intersection(a @ b, m)` | `intersection(mask(a @ b, m), m)` |
//! | The sum of `a @ b` under `m`, or of `(a @ b) * m` if `m` holds only ones | A total, with nothing stored |
//!
//! Rules apply as a node is about to run, and only to inputs that have no other reader.

use spelter::{Literal, Settings};

use super::Matrix;
use super::node::{Node, State};
use super::step::{Op, Step};
use crate::steps::Pairing;
use crate::{Monoid, Result, TypedMonoid, Values, products};

/// How many element-wise steps a mask looks through for a product.
const MOST_BETWEEN: usize = 16;

/// Its step, unless that has run or something else reads it.
fn lone_step(input: &Matrix) -> Option<Step> {
    input.node.step().filter(|_| input.node.readers() <= 1)
}

pub(super) fn is_from_product(input: &Matrix) -> bool {
    let below = |step: &Step| match step.op {
        Op::Apply(_) | Op::Select(_) if !step.inputs[0].is_transposed => lone_step(&step.inputs[0]),
        _ => None,
    };
    let mut steps = std::iter::successors(lone_step(input), below).take(MOST_BETWEEN);
    steps.any(|step| matches!(step.op, Op::Product(_, _, None)))
}

/// A node that stands in for `input`, so it adds no reader.
fn masked(input: &Matrix, mask: &Matrix, is_complement: bool) -> Matrix {
    let turned = |it: &Matrix| if input.is_transposed { it.transpose() } else { it.clone() };
    let inputs = vec![turned(input), turned(mask)];
    let step = Step { label: "mask".into(), op: Op::Mask { is_complement }, inputs };
    let node = Node::new(input.node.shape, input.node.scalar, State::Waiting(step));
    Matrix { node, is_transposed: input.is_transposed }
}

/// The step that runs in place of the one that was written.
pub(super) fn planned(mut step: Step) -> Step {
    match step.op {
        Op::Mask { is_complement } if is_from_product(&step.inputs[0]) => {
            let (input, mask) = (&step.inputs[0], &step.inputs[1]);
            if input.is_transposed {
                let inputs = vec![masked(input, mask, is_complement)];
                return Step { label: "copy".into(), op: Op::Copy, inputs };
            }
            let Some(mut inner) = lone_step(input) else { return step };
            if let Op::Product(_, _, masking) = &mut inner.op {
                *masking = Some(is_complement);
                let kind = if is_complement { "outside a mask" } else { "under a mask" };
                inner.label = format!("{} {kind}", inner.label).into();
                inner.inputs.push(mask.clone());
            } else {
                inner.inputs[0] = masked(&inner.inputs[0], mask, is_complement);
            }
            inner
        }
        Op::Pair { pairing: Pairing::Dropped, .. } => {
            if let Some(side) = step.inputs.iter().position(is_from_product) {
                step.inputs[side] = masked(&step.inputs[side], &step.inputs[1 - side], false);
            }
            step
        }
        _ => step,
    }
}

/// The sum of all entries, if they are those of a masked product over the same monoid.
pub(super) fn total(
    matrix: &Matrix,
    (monoid, sum): (&Monoid, &TypedMonoid),
    settings: &Settings,
) -> Result<Option<Literal>> {
    let Some(step) = lone_step(matrix) else { return Ok(None) };
    let (sides, weighs) = match step.op {
        Op::Mask { is_complement: false } => (0..1, false),
        Op::Pair { pairing: Pairing::Dropped, is_times: true, .. } => (0..2, true),
        _ => return Ok(None),
    };
    for side in sides {
        let (product, mask) = (&step.inputs[side], &step.inputs[1 - side]);
        let Some(Step { op: Op::Product(own, ring, None), inputs, .. }) = lone_step(product) else {
            continue;
        };
        let is_alike = own.is(monoid) && [matrix.scalar(), sum.scalar()] == [ring.scalar(); 2];
        if !is_alike || product.node.shape.0 == 1 {
            continue;
        }
        let mask = if product.is_transposed { mask.transpose() } else { mask.clone() };
        let mask = mask.compressed(settings)?;
        let is_one = |it: Literal| it == Literal::integer(it.scalar(), 1);
        if !weighs || matches!(*mask.values(), Values::Same(it) if is_one(it)) {
            let (a, b) = (inputs[0].compressed(settings)?, inputs[1].compressed(settings)?);
            return products::total(&a, &b, &ring, mask.pattern(), settings).map(Some);
        }
    }
    Ok(None)
}
