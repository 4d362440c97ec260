//! One operation on its inputs, with its operators at their types.

use std::sync::Arc;

use spelter::Settings;
use spelter::ir::deeper;

use super::Matrix;
use super::node::Value;
use crate::steps::{self, Axis, Form, Index, Pairing};
use crate::{Compressed, Monoid, Result, TypedMonoid, TypedOperator, TypedSemiring};

pub(super) type Make = dyn Fn(&Settings) -> Result<Compressed> + Send + Sync;

#[derive(Clone)]
pub(super) struct Step {
    /// What `explain` calls it.
    pub label: Arc<str>,
    pub op: Op,
    pub inputs: Vec<Matrix>,
}

#[derive(Clone)]
pub(super) enum Op {
    /// Its input as it is.
    Copy,
    Source(Arc<Make>),
    /// A third input is a mask, and the bool says whether that is complemented.
    Product(Monoid, TypedSemiring, Option<bool>),
    /// These two take an entry's value, row and column.
    Apply(TypedOperator),
    Select(TypedOperator),
    Mask {
        is_complement: bool,
    },
    Pair {
        f: TypedOperator,
        pairing: Pairing,
        is_times: bool,
    },
    Broadcast(TypedOperator, Axis),
    /// These two hold indices that have been checked.
    Extract(Index, Index),
    Spread(Index, Index),
    Kronecker(TypedOperator),
    ColumnSums(TypedMonoid),
}

impl Step {
    /// Gives its inputs. A source may hold a query on other matrices, and so on without end.
    pub fn take_apart(&mut self) -> Vec<Matrix> {
        if let Op::Source(_) = self.op {
            deeper(|| self.op = Op::Copy);
        }
        std::mem::take(&mut self.inputs)
    }

    /// Whether it may read each value of this input many times, so that a formula would not do.
    pub fn rereads(&self, input: usize) -> bool {
        match self.op {
            Op::Product(..) => input == 1 && self.inputs[0].shape().0 != 1,
            Op::Broadcast(..) => input == 1,
            Op::Kronecker(_) => true,
            _ => false,
        }
    }

    pub fn run(&self, shape: (usize, usize), settings: &Settings) -> Result<Value> {
        let (mut forms, mut weight) = (Vec::new(), 0);
        for (at, input) in self.inputs.iter().enumerate() {
            let value = input.node.value(self.rereads(at), settings)?;
            // A product may not need the transpose that it is given.
            let is_turned = input.is_transposed && !matches!((&self.op, at), (Op::Product(..), 1));
            weight += value.weight;
            forms.push(match is_turned {
                true => Form::Rows(value.form.rows(settings)?.transposed(settings)?),
                false => value.form,
            });
        }
        let form = self.form(&forms, shape, settings)?;
        let weight = match (&self.op, &form) {
            _ if !form.has_formula() => 0,
            (Op::Product(_, _, None), _) => 1,
            (Op::Apply(_), _) | (_, Form::Rows(_)) => weight + 1,
            // Its values and its presence may each hold both of an input's formulas.
            _ => 2 * weight + 1,
        };
        Ok(Value { form, weight })
    }

    fn form(&self, inputs: &[Form], shape: (usize, usize), settings: &Settings) -> Result<Form> {
        let rows = |input: usize| inputs[input].rows(settings);
        match &self.op {
            Op::Copy => Ok(inputs[0].clone()),
            Op::Source(make) => deeper(|| make(settings)).map(Form::Rows),
            Op::Product(_, ring, is_complement) => {
                let (right, mask) = (rows(1)?, inputs.get(2).zip(*is_complement));
                steps::product(
                    &inputs[0],
                    (&right, self.inputs[1].is_transposed),
                    ring,
                    mask,
                    settings,
                )
            }
            Op::Apply(f) => steps::apply(&inputs[0], f, settings),
            Op::Select(test) => steps::select(&inputs[0], test, settings),
            Op::Mask { is_complement } => {
                steps::mask(&inputs[0], &inputs[1], *is_complement, settings)
            }
            Op::Pair { f, pairing, .. } => {
                steps::pair(&inputs[0], &inputs[1], f, *pairing, settings)
            }
            Op::Broadcast(f, axis) => steps::broadcast(&rows(0)?, &inputs[1], *axis, f, settings),
            // SAFETY: the indices were checked as the handle was made.
            Op::Extract(r, c) => unsafe { steps::extract(&inputs[0], (r, c), shape, settings) },
            Op::Spread(r, c) => {
                // SAFETY: likewise.
                unsafe { steps::spread(&rows(0)?, (r, c), shape, settings) }.map(Form::Rows)
            }
            Op::Kronecker(f) => steps::kronecker(&rows(0)?, &rows(1)?, f, settings).map(Form::Rows),
            Op::ColumnSums(sum) => steps::column_sums(&rows(0)?, sum, settings),
        }
    }
}
