//! Drops the columns that nothing reads, and the operations that make only those.
//!
//! Needs a plan without subqueries. A shared plan keeps what any of its uses reads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use super::facts::is_unique;
use super::terms::{ColumnSet, Definitions, is_trivial};
use crate::plan::{Join, JoinKind, Operation, Plan};
use crate::term::{Column, Term};

/// What is done with a column that some filter or join reads, and nothing above it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spent {
    Carried,
    /// By a projection, before any operation that holds its input's rows.
    Dropped,
}

/// The result has just `columns`, in that order.
pub(super) fn prune(root: &Plan, columns: &[Column], spent: Spent) -> Plan {
    let mut pruner = Pruner {
        spent,
        needed: ColumnSet::default(),
        shared: FxHashMap::default(),
        waiting: BTreeMap::new(),
        is_settled: false,
    };
    let pruned = pruner.exactly(root, columns);
    if pruner.shared.is_empty() {
        return pruned;
    }
    // A plan is deeper than any that it uses, so by its turn all its own uses have been seen.
    while let Some((_, inputs)) = pruner.waiting.pop_last() {
        for input in inputs {
            pruner.shared_input(&input);
        }
    }
    pruner.is_settled = true;
    pruner.exactly(root, columns)
}

struct Pruner {
    spent: Spent,
    /// All that is read above. As the walk goes down it gains more, so each node asks it first.
    needed: ColumnSet,
    shared: FxHashMap<Plan, SharedInput>,
    /// Shared inputs, by depth.
    waiting: BTreeMap<u32, Vec<Plan>>,
    is_settled: bool,
}

struct SharedInput {
    is_read: Vec<bool>,
    pruned: Option<Plan>,
}

fn chosen(columns: &[Column], is_chosen: &[bool]) -> Vec<Column> {
    columns.iter().zip(is_chosen).filter(|it| *it.1).map(|it| it.0.clone()).collect()
}

impl Pruner {
    fn exactly(&mut self, plan: &Plan, columns: &[Column]) -> Plan {
        let around = std::mem::replace(&mut self.needed, columns.iter().collect());
        let pruned = self.plan(plan);
        self.needed = around;
        narrowed(pruned, columns)
    }

    /// For an input whose rows may be held.
    fn held(&mut self, plan: &Plan) -> Plan {
        if self.spent == Spent::Carried {
            return self.plan(plan);
        }
        let needed = plan.columns().iter().filter(|it| self.needed.contains(it));
        let needed: Vec<Column> = needed.cloned().collect();
        let pruned = self.plan(plan);
        if pruned.columns().len() == needed.len() { pruned } else { narrowed(pruned, &needed) }
    }

    fn only_needed<T: Clone>(&self, made: &[(Column, T)]) -> Vec<(Column, T)> {
        made.iter().filter(|(column, _)| self.needed.contains(column)).cloned().collect()
    }

    fn plan(&mut self, plan: &Plan) -> Plan {
        deeper(|| self.node(plan))
    }

    fn node(&mut self, plan: &Plan) -> Plan {
        let inputs = plan.inputs();
        let operation = match plan.operation() {
            Operation::Unit | Operation::Delegate(_) => return plan.clone(),
            Operation::Scan(_, fields) if fields.iter().all(|it| self.needed.contains(&it.0)) => {
                return plan.clone();
            }
            Operation::Scan(source, fields) => {
                return Plan::new(Operation::Scan(source.clone(), self.only_needed(fields)), []);
            }
            Operation::Join(join) => return self.join(plan, join),
            Operation::Shared(columns) => return self.shared(plan, columns),
            Operation::Iterate(_) => {
                return plan.with_inputs(inputs.iter().map(|it| self.exactly(it, it.columns())));
            }
            Operation::Union(columns) => {
                let is_read: Vec<bool> =
                    columns.iter().map(|it| self.needed.contains(it)).collect();
                let inputs =
                    inputs.iter().map(|it| self.exactly(it, &chosen(it.columns(), &is_read)));
                return Plan::new(Operation::Union(chosen(columns, &is_read)), inputs);
            }
            Operation::Project(terms) => {
                let terms = self.only_needed(terms);
                terms.iter().for_each(|(_, term)| self.needed.insert_read(term));
                let input = self.plan(&inputs[0]);
                let only_passes =
                    terms.iter().all(|(column, term)| term.as_column() == Some(column));
                return if only_passes { input } else { projected(input, terms) };
            }
            Operation::Group { keys, folds } => match self.only_needed(folds) {
                folds if folds.is_empty() && keys.is_empty() => {
                    return Plan::new(Operation::Unit, []);
                }
                folds => Operation::Group { keys: keys.clone(), folds },
            },
            Operation::Window { partition, order, functions } => {
                match self.only_needed(functions) {
                    functions if functions.is_empty() => return self.plan(&inputs[0]),
                    functions => Operation::Window {
                        partition: partition.clone(),
                        order: order.clone(),
                        functions,
                    },
                }
            }
            operation => operation.clone(),
        };
        operation.for_each_term(&mut |term| self.needed.insert_read(term));
        let input = match operation {
            Operation::Filter(_) | Operation::Repeat { .. } | Operation::Group { .. } => {
                self.plan(&inputs[0])
            }
            _ => self.held(&inputs[0]),
        };
        Plan::new(operation, [input])
    }

    /// - Before: `left(xs, ys, x.k = y.k)`, where `y.k` is unique and nothing reads `ys`
    /// - After: `xs`
    fn join(&mut self, plan: &Plan, join: &Join) -> Plan {
        let [left, right] = plan.inputs() else { unreachable!("a join has two inputs") };
        let is_unread = || !right.columns().iter().any(|it| self.needed.contains(it));
        let is_needless = match &join.kind {
            JoinKind::Mark(mark) => !self.needed.contains(mark),
            JoinKind::Single => is_unread(),
            JoinKind::Left => {
                is_unread() && is_unique(&right.clone().filter(Term::all(join.conjuncts())), [])
            }
            _ => false,
        };
        if is_needless {
            return self.plan(left);
        }
        plan.operation().for_each_term(&mut |term| self.needed.insert_read(term));
        let left = if join.runs_left_first { self.held(left) } else { self.plan(left) };
        plan.with_inputs([left, self.held(right)])
    }

    fn shared(&mut self, plan: &Plan, columns: &[Column]) -> Plan {
        let input = &plan.inputs()[0];
        let shared = self.shared.entry(input.clone()).or_insert_with(|| {
            self.waiting.entry(input.depth()).or_default().push(input.clone());
            SharedInput { is_read: vec![false; columns.len()], pruned: None }
        });
        if !self.is_settled {
            for (is_read, column) in shared.is_read.iter_mut().zip(columns) {
                *is_read |= self.needed.contains(column);
            }
            return plan.clone();
        }
        let columns = chosen(columns, &shared.is_read);
        let pruned = shared.pruned.clone().unwrap_or_else(|| self.shared_input(input));
        self.shared.entry(input.clone()).and_modify(|it| it.pruned = Some(pruned.clone()));
        Plan::new(Operation::Shared(columns), [pruned])
    }

    fn shared_input(&mut self, input: &Plan) -> Plan {
        let columns = chosen(input.columns(), &self.shared[input].is_read);
        self.exactly(input, &columns)
    }
}

fn narrowed(plan: Plan, columns: &[Column]) -> Plan {
    let is_same = |(a, b): (&Column, &Column)| a == b && a.name == b.name;
    if plan.columns().len() == columns.len() && plan.columns().iter().zip(columns).all(is_same) {
        return plan;
    }
    projected(plan, Column::passed(columns))
}

/// Two projections become one, if either only names columns.
fn projected(input: Plan, mut terms: Vec<(Column, Term)>) -> Plan {
    let only_names = |terms: &[(Column, Term)]| terms.iter().all(|(_, term)| is_trivial(term));
    match input.operation() {
        Operation::Project(below)
            if only_names(below)
                || only_names(&terms) && !input.operation().any_term(Term::is_volatile) =>
        {
            let below = Definitions::of(below);
            terms.iter_mut().for_each(|(_, term)| *term = below.put_into(term));
            input.inputs()[0].clone().project(terms)
        }
        _ => input.project(terms),
    }
}
