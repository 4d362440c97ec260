//! Rewrites of a sum over rows that would have to wait for another total, so that both are of one run.
//!
//! | Before | After |
//! |---|---|
//! | `sum(x / n * y)`, where `n` counts the rows | `sum(x * y) / n` |
//! | `sum((x - c) ** 2)`, as in a variance | The spread of `x` about its own mean `m`, plus `n * (m - c) ** 2` |

use std::sync::Arc;

use spelter::ir::{BinaryOp, UnaryOp};

use super::Content;
use crate::independent::operands_first;
use crate::node::{Map, Node, Op};
use crate::{Array, DType, Result};

/// How many operations a factor may be beneath its sum.
const MAX_DEPTH: u32 = 8;

/// What is left to do once the totals are there.
pub(super) enum Deferred {
    Scale(BinaryOp, Arc<Node>),
    /// The terms are `x`, and this is `c`.
    Centre(Arc<Node>),
}

impl Deferred {
    /// The terms to sum instead of these, along the axes whose bits are set.
    pub fn of(terms: &Arc<Node>, axes: u64) -> Option<(Arc<Node>, Deferred)> {
        if !terms.dtype.is_float() {
            return None;
        }
        centred(terms, axes).or_else(|| unscaled(terms, MAX_DEPTH))
    }

    pub fn operand(&self) -> &Arc<Node> {
        let (Deferred::Scale(_, operand) | Deferred::Centre(operand)) = self;
        operand
    }

    /// `totals` are the sums, and then any spreads, with the shape of one row of terms.
    pub fn finish<'a>(&self, totals: &[Array<'a>], rows: usize) -> Result<Array<'a>> {
        let operand = Array::of(self.operand().clone());
        operand.stored()?;
        match *self {
            Deferred::Scale(op, _) => {
                Array::apply(spelter::ir::Op::Binary(op), &[&totals[0], &operand])
            }
            Deferred::Centre(_) => {
                let distance = (&totals[0] / rows as f64 - &operand).array()?;
                (&totals[1] + &distance * &distance * rows as f64).array()
            }
        }
    }
}

fn centred(terms: &Node, axes: u64) -> Option<(Arc<Node>, Deferred)> {
    let is_product = matches!(terms.op, Op::Map(Map::Term | Map::Binary(BinaryOp::Mul)));
    let factors = terms.args().filter(|it| is_product && Arc::ptr_eq(&it[0], &it[1]))?;
    let operands =
        factors[0].args().filter(|_| factors[0].op == Op::Map(Map::Binary(BinaryOp::Sub)))?;
    let (x, centre) = (&operands[0], &operands[1]);
    let axis = (axes.trailing_zeros() as usize + centre.shape.len()).checked_sub(terms.shape.len());
    let is_it = terms.dtype == DType::F64
        && axes.is_power_of_two()
        && x.shape == terms.shape
        && centre.may_wait()
        && axis.is_none_or(|axis| centre.shape[axis] == 1);
    is_it.then(|| (x.clone(), Deferred::Centre(centre.clone())))
}

/// Whether it is a number that waits for nothing but a count of rows.
fn is_of_count(node: &Arc<Node>) -> bool {
    if !node.shape.is_empty() || !node.may_wait() {
        return false;
    }
    let nodes = operands_first(&[Array::of(node.clone())]);
    let mut leaves = nodes.iter().filter_map(|(node, _)| node.as_supplied()).peekable();
    leaves.peek().is_some() && leaves.all(|leaf| matches!(leaf.content, Content::Ones(_)))
}

fn unscaled(node: &Arc<Node>, depth: u32) -> Option<(Arc<Node>, Deferred)> {
    let mut args =
        node.args().filter(|_| depth > 0 && node.may_wait() && !node.shape.is_empty())?;
    // The operands that it is linear in, and the places where a factor may be.
    let (op, linear, places): (_, &[usize], &[usize]) = match node.op {
        Op::Map(Map::Term | Map::Binary(BinaryOp::Mul)) => (BinaryOp::Mul, &[0, 1], &[0, 1]),
        Op::Map(Map::Binary(BinaryOp::Div)) => (BinaryOp::Div, &[0], &[1]),
        Op::Map(Map::Unary(UnaryOp::Neg)) | Op::View(_) | Op::Reshape | Op::Copy(_) => {
            (BinaryOp::Mul, &[0], &[])
        }
        _ => return None,
    };
    if let Some(&at) = places.iter().find(|&&at| is_of_count(&args[at])) {
        return Some((args[1 - at].clone(), Deferred::Scale(op, args[at].clone())));
    }
    let (at, (inner, scale)) =
        linear.iter().find_map(|&at| Some((at, unscaled(&args[at], depth - 1)?)))?;
    args[at] = inner;
    Some((Node::new(node.op.clone(), node.dtype, node.shape.clone(), args), scale))
}
