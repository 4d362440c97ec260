//! A recursion that reads columns of the query around it runs once for all their values. Its rows
//! carry those values along.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use crate::plan::{Gives, Iterate, JoinKind, Operation, Plan, State};
use crate::source::Source;
use crate::term::{Column, Op, Term};

/// `for_each_value` gives the rows of a plan for each value of `outer`, and the columns that hold
/// that value. So does this, for a loop.
///
/// - Before: `iterate(first(outer), |state| step(state, outer))`
/// - After: `iterate((first(v), v) for v, |state| (step(filter(state, own = v), v), v) for v)`
pub(super) fn for_all_values(
    (plan, it): (&Plan, &Iterate),
    outer: &[Column],
    for_each_value: &mut dyn FnMut(&Plan) -> (Plan, Vec<Column>),
) -> (Plan, Vec<Column>) {
    debug_assert_ne!(it.gives, Gives::Last, "only SQL's loops read outer columns");
    let (first, step, state) = (&plan.inputs()[0], &plan.inputs()[1], &it.states[0]);
    let mut widener =
        Widener { wider: state.with_more(outer), outer, shared: FxHashMap::default() };
    let mut wide_step = widener.plan(step);
    if !needs_rows_of(step, state) {
        // The rounds for one value end while those for others go on.
        wide_step = wide_step.join(JoinKind::Semi, widener.scan(&[]), None);
    }
    let inputs = [first, &wide_step].map(|input| {
        let (rows, own) = for_each_value(input);
        rows.select(&[input.columns(), &own].concat())
    });
    let own: Vec<Column> = outer.iter().map(Column::fresh).collect();
    let (states, columns) = (vec![widener.wider], [&it.columns[..], &own].concat());
    (
        Plan::new(Operation::Iterate(Box::new(Iterate { states, columns, ..it.clone() })), inputs),
        own,
    )
}

/// Whether it is sure to give no rows if the state has none.
fn needs_rows_of(plan: &Plan, state: &State) -> bool {
    let needs = |input: &Plan| deeper(|| needs_rows_of(input, state));
    match plan.operation() {
        scan @ Operation::Scan(..) => State::scanned_by(scan).is_some_and(|it| it.is(state)),
        Operation::Shared(_) => plan.level() > 0 && needs(&plan.inputs()[0]),
        Operation::Filter(_) | Operation::Project(_) => needs(&plan.inputs()[0]),
        Operation::Group { keys, .. } => !keys.is_empty() && needs(&plan.inputs()[0]),
        Operation::Join(join) => match join.kind {
            JoinKind::Inner | JoinKind::Semi => plan.inputs().iter().any(needs),
            JoinKind::Full => false,
            _ => needs(&plan.inputs()[0]),
        },
        Operation::Union(_) => plan.inputs().iter().all(needs),
        _ => false,
    }
}

/// Has a step read only the rows of its state that are for the outer columns' values.
struct Widener<'a> {
    wider: Arc<State>,
    outer: &'a [Column],
    shared: FxHashMap<Plan, Plan>,
}

impl Widener<'_> {
    fn scan(&self, fields: &[(Column, usize)]) -> Plan {
        let first = self.wider.fields().len() - self.outer.len();
        let own: Vec<_> = self.outer.iter().map(Column::fresh).zip(first..).collect();
        let is_own = own.iter().zip(self.outer).map(|(own, outer)| own.0.term().same(outer.term()));
        let rows = Plan::new(Operation::Scan(self.wider.clone(), [fields, &own].concat()), []);
        let columns: Vec<Column> = fields.iter().map(|it| it.0.clone()).collect();
        rows.filter(Term::all(is_own)).select(&columns)
    }

    /// What does not read the state stays as it is.
    fn plan(&mut self, plan: &Plan) -> Plan {
        let is_state = State::scanned_by(plan.operation()).is_some_and(|it| it.is(&self.wider));
        match plan.operation() {
            Operation::Scan(_, fields) if is_state => self.scan(fields),
            // What reads outer columns cannot be shared.
            Operation::Shared(columns) => {
                let input = &plan.inputs()[0];
                let known = self.shared.get(input).cloned();
                let wide = known.unwrap_or_else(|| deeper(|| self.plan(input)));
                self.shared.insert(input.clone(), wide.clone());
                if wide == *input {
                    return plan.clone();
                }
                let copy = wide.fresh_copy();
                let terms = columns.iter().cloned().zip(copy.columns().iter().map(Column::term));
                copy.clone().project(terms.collect())
            }
            operation => {
                let inputs: Vec<Plan> =
                    plan.inputs().iter().map(|it| deeper(|| self.plan(it))).collect();
                let mut has_changed = false;
                let operation = operation.map_terms(|term| self.term(term, &mut has_changed));
                if has_changed { Plan::new(operation, inputs) } else { plan.with_inputs(inputs) }
            }
        }
    }

    fn term(&mut self, term: &Term, has_changed: &mut bool) -> Term {
        term.replace(&mut |part| {
            let Op::Subquery(kind, rows) = part.op() else { return None };
            let wide = deeper(|| self.plan(rows));
            *has_changed |= wide != *rows;
            let args: Vec<Term> = part.args().iter().map(|it| self.term(it, has_changed)).collect();
            let own = Term::new(Op::Subquery(*kind, wide), args, part.ty().clone());
            Some(part.place().into_iter().fold(own, Term::at))
        })
    }
}
