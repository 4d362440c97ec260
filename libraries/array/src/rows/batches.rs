//! Some rows of arrays, with no work on the others.
//!
//! What does not work row by row, such as a running total or a mean, is evaluated once beforehand.

use std::marker::PhantomData;
use std::ops::Range;

use spelter::ir::{self, BinaryOp};

use super::formulas::evaluate_nodes;
use super::sweep::{Entry, Sweep};
use crate::node::Op;
use crate::{Array, Result, View};

/// Arrays with an axis or more, whose first axes are equally long.
pub struct Batches<'a> {
    sweep: Sweep,
    roots: Vec<usize>,
    borrowed: PhantomData<Array<'a>>,
}

impl<'a> Batches<'a> {
    pub fn new(arrays: &[Array<'a>]) -> Result<Batches<'a>> {
        let nodes = arrays.iter().map(Array::sized).collect::<Result<Vec<_>>>()?;
        let swept = || {
            let mut sweep = Sweep::default();
            let roots = nodes.iter().map(|node| sweep.add(node, 0)).collect::<Option<_>>()?;
            Some(Batches { sweep, roots, borrowed: PhantomData })
        };
        let batches = match swept() {
            Some(batches) => batches,
            None => {
                evaluate_nodes(nodes.iter().copied())?;
                Batches {
                    sweep: Sweep::of_leaves(&nodes),
                    roots: (0..nodes.len()).collect(),
                    borrowed: PhantomData,
                }
            }
        };
        let leaves = batches.sweep.leaves().map(|leaf| &leaf.node).filter(|it| it.op != Op::Iota);
        evaluate_nodes(leaves.chain(batches.sweep.fixed()))?;
        Ok(batches)
    }

    /// These rows of each array. They are lazy, and share no lazy part with any other array.
    pub fn rows(&self, rows: Range<usize>) -> Result<Vec<Array<'a>>> {
        let part = |Entry { node, axis, offset, .. }: &Entry| {
            let first = rows.start + offset;
            if node.op == Op::Iota {
                let both = [&Array::iota(rows.len())?, &Array::scalar(first as i64)];
                return Array::apply(ir::Op::Binary(BinaryOp::Add), &both);
            }
            Array::of(node.clone()).view(&View::whole(&node.shape).slice(
                *axis,
                first,
                1,
                rows.len(),
            )?)
        };
        let made = self.sweep.rebuilt(rows.len(), part)?;
        Ok(self.roots.iter().map(|&root| made[root].clone()).collect())
    }
}
