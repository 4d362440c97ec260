//! A step that takes each row of its state by itself: it filters, computes and joins to invariant rows.
//!
//! Each of the branches that it is a union of is then one kernel, which is built once. That can take a
//! round's rows in slices, so that what it makes of them stays in cache.

use spelter::Settings;

use super::binding::{Binding, Bound, picked};
use crate::execute::Execution;
use crate::execute::comprehension::{Body, Comprehension, Rows};
use crate::execute::kernel::Repeated;
use crate::plan::{JoinKind, Operation, Plan};
use crate::storage::Batch;
use crate::term::{Column, Term};
use crate::{Class, Result};

const BLOCKS_IN_A_SLICE: usize = 32;

pub(super) struct Branch {
    pub plan: Plan,
    body: Body,
    outputs: Vec<Term>,
    /// Those of the state that it reads.
    fields: Vec<usize>,
    pub kernel: Repeated,
}

impl Branch {
    /// There are none for any other step. The state has been set to `rows`.
    pub fn all_of(
        step: &Plan,
        (binding, rows): (&Binding, &Batch),
        execution: &Execution,
    ) -> Result<Vec<Branch>> {
        let is_nested = step.columns().iter().any(|it| it.ty.class() == Class::Opaque);
        let (plans, mut branches) = (parts(step), Vec::new());
        if is_nested || !plans.iter().all(|plan| takes_single_rows(plan, binding)) {
            return Ok(Vec::new());
        }
        for plan in plans {
            // A join that is not inner may have had to store its left side.
            let Comprehension { rows: Rows::Scan(_, fields), body } =
                execution.open(&plan, Vec::new())?
            else {
                return Ok(Vec::new());
            };
            let (outputs, like) = (body.own_columns(plan.columns()), picked(rows, &fields));
            let kernel = Repeated::new(body.clone(), &like, &outputs, execution.settings)?;
            branches.push(Branch { plan, body, outputs, fields, kernel });
        }
        Ok(branches)
    }

    pub fn slice_rows(&self) -> usize {
        BLOCKS_IN_A_SLICE * self.kernel.block_rows()
    }

    /// Takes and gives steady rows.
    pub fn run(&mut self, rows: &Batch, settings: &Settings) -> Result<Batch> {
        let rows = picked(rows, &self.fields);
        if !self.kernel.suits(&rows) {
            self.kernel = Repeated::new(self.body.clone(), &rows, &self.outputs, settings)?;
        }
        self.kernel.run(&rows, settings)
    }
}

/// The plans that it is the union of.
fn parts(step: &Plan) -> Vec<Plan> {
    let is_projection = matches!(step.operation(), Operation::Project(_));
    let below = if is_projection { &step.inputs()[0] } else { step };
    let Operation::Union(columns) = below.operation() else { return vec![step.clone()] };
    let projected = |part: &Plan| {
        let renamed = columns.iter().cloned().zip(part.columns().iter().map(Column::term));
        step.with_inputs([part.clone().project(renamed.collect())])
    };
    below.inputs().iter().map(|it| if is_projection { projected(it) } else { it.clone() }).collect()
}

fn takes_single_rows(mut plan: &Plan, binding: &Binding) -> bool {
    loop {
        match plan.operation() {
            Operation::Scan(source, _) => return binding.is_state(&**source),
            Operation::Filter(_) | Operation::Project(_) | Operation::Repeat { .. } => {}
            Operation::Join(join)
                if join.kind != JoinKind::Full && Bound::invariant(&plan.inputs()[1]).is_some() => {
            }
            _ => return false,
        }
        plan = &plan.inputs()[0];
    }
}
