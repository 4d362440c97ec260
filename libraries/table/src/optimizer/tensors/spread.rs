//! A small vector or matrix that a query computes gets a column for each element, which all that is
//! above reads in its place. If nothing needs the whole value, pruning then drops that.
//!
//! - Before: `group(project(xs, v = [a, b]), sum(v[1]), sum(dot(v, v)))`
//! - After: `group(project(xs, v1 = a, v2 = b), sum(v1), sum(v1 * v1 + v2 * v2))`

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::deeper;

use super::formulas::{Formulas, Known, Spread};
use crate::optimizer::one_row::is_one_row;
use crate::plan::{Operation, Plan};
use crate::term::{Column, Term};

pub(super) fn spread(plan: &Plan) -> Plan {
    Spreader::default().plan(plan).0.select(plan.columns())
}

#[derive(Default)]
struct Spreader {
    /// The inputs of shared plans, and what they became.
    shared: FxHashMap<Plan, (Plan, Known)>,
    spent: usize,
}

impl Spreader {
    /// The plan with perhaps more columns, and the values that those are the elements of.
    fn plan(&mut self, plan: &Plan) -> (Plan, Known) {
        if !plan.has_tensor() {
            return (plan.clone(), Known::default());
        }
        if let Operation::Shared(columns) = plan.operation() {
            return self.shared(&plan.inputs()[0], columns);
        }
        let (mut inputs, mut known) = (Vec::new(), Known::default());
        for input in plan.inputs() {
            let (spread, own) = deeper(|| self.plan(input));
            inputs.push(spread);
            known.extend(own);
        }
        let operation = match plan.operation() {
            // Formulas would take longer to compile than one row takes without them.
            Operation::Project(_) if is_one_row(plan) => plan.operation().clone(),
            Operation::Project(terms) => {
                return project(terms, inputs.remove(0), Formulas::new(&known, &mut self.spent));
            }
            operation => {
                let mut formulas = Formulas::new(&known, &mut self.spent);
                operation.map_terms(|term| formulas.term(term))
            }
        };
        if !matches!(
            operation,
            Operation::Filter(_)
                | Operation::Join(_)
                | Operation::Group { .. }
                | Operation::Window { .. }
                | Operation::Sort { .. }
                | Operation::Limit { .. }
                | Operation::Repeat { .. }
        ) {
            // These may go by the positions of their inputs' columns.
            let pairs = inputs.into_iter().zip(plan.inputs());
            inputs = pairs.map(|(spread, input)| spread.select(input.columns())).collect();
        }
        let done = Plan::new(operation, inputs);
        let columns: FxHashSet<&Column> = done.columns().iter().collect();
        known.retain(|_, spread| {
            spread.is_present.as_column().is_some_and(|it| columns.contains(it))
        });
        (done.clone(), known)
    }

    fn shared(&mut self, input: &Plan, columns: &[Column]) -> (Plan, Known) {
        if !self.shared.contains_key(input) {
            let done = deeper(|| self.plan(input));
            self.shared.insert(input.clone(), done);
        }
        let (rows, known) = &self.shared[input];
        let mut own: FxHashMap<&Column, Column> =
            input.columns().iter().zip(columns.iter().cloned()).collect();
        for column in rows.columns() {
            own.entry(column).or_insert_with(|| column.fresh());
        }
        let renamed = |part: &Term| own[part.as_column().expect("elements are columns")].term();
        let known =
            known.iter().map(|(it, spread)| (own[it].clone(), Rc::new(spread.map(renamed))));
        let columns = rows.columns().iter().map(|it| own[it].clone()).collect();
        (Plan::new(Operation::Shared(columns), [rows.clone()]), known.collect())
    }
}

/// The elements are computed first, so that a value and its elements come from one computation.
fn project(terms: &[(Column, Term)], input: Plan, mut formulas: Formulas) -> (Plan, Known) {
    let mut known = Known::default();
    let (mut first, mut second) = (Vec::<(Column, Term)>::new(), Vec::new());
    let mut made: FxHashMap<Term, Column> = FxHashMap::default();
    for (column, term) in terms {
        let spread = formulas.spread(term).filter(|_| term.as_literal().is_none());
        let is_built = spread.is_some() && term.as_column().is_none();
        if !is_built {
            first.push((column.clone(), formulas.term(term)));
            second.push((column.clone(), column.term()));
        }
        let Some(spread) = spread else { continue };
        let spread = spread.map(|part| {
            let own = made.entry(part.clone()).or_insert_with(|| {
                let own =
                    Column::new(format!("{}#{}", column.name, first.len()), part.ty().clone());
                first.push((own.clone(), part.clone()));
                second.push((own.clone(), own.term()));
                own
            });
            own.term()
        });
        second.extend(is_built.then(|| (column.clone(), spread.whole(&column.ty))));
        known.insert(column.clone(), Rc::<Spread>::new(spread));
    }
    (
        if known.is_empty() { input.project(first) } else { input.project(first).project(second) },
        known,
    )
}
