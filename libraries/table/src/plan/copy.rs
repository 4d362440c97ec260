//! Copies of plans under other column ids. The input of a shared plan is never copied.

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use super::{Join, JoinKind, Operation, Plan};
use crate::term::{Column, Op, Term};

impl Plan {
    /// The same rows, in new columns throughout. It reads the same outer columns.
    pub fn fresh_copy(&self) -> Plan {
        Copier::default().plan(self, Made::Fresh)
    }

    /// The same columns, from a plan that reads `to` wherever this reads the outer columns `from`.
    pub(crate) fn reading(&self, from: &[Column], to: &[Column]) -> Plan {
        Copier::new(from, to).plan(self, Made::Kept)
    }
}

impl Operation {
    /// As [`Plan::reading`], for one operation and its subqueries.
    pub(crate) fn reading(&self, from: &[Column], to: &[Column]) -> Operation {
        let mut copier = Copier::new(from, to);
        self.map_terms(|term| copier.term(term))
    }
}

/// What becomes of the columns that a plan makes.
#[derive(Clone, Copy, PartialEq)]
enum Made {
    Fresh,
    Kept,
}

#[derive(Default)]
struct Copier {
    columns: FxHashMap<u64, Column>,
    /// So that equal subqueries stay equal.
    subqueries: FxHashMap<Plan, Plan>,
}

impl Copier {
    fn new(from: &[Column], to: &[Column]) -> Copier {
        let columns = from.iter().map(|column| column.id).zip(to.iter().cloned()).collect();
        Copier { columns, ..Copier::default() }
    }

    fn plan(&mut self, plan: &Plan, made: Made) -> Plan {
        if let Operation::Shared(_) = plan.operation() {
            return self.node(plan, plan.inputs().to_vec(), made);
        }
        let inputs = plan.inputs().iter().map(|input| deeper(|| self.plan(input, made))).collect();
        self.node(plan, inputs, made)
    }

    fn node(&mut self, plan: &Plan, inputs: Vec<Plan>, made: Made) -> Plan {
        let mut operation = plan.operation().map_terms(|term| self.term(term));
        if made == Made::Fresh {
            self.rename_made(&mut operation);
        }
        Plan::new(operation, inputs)
    }

    fn rename_made(&mut self, operation: &mut Operation) {
        // A column that is passed on has its new id already, but perhaps under another name.
        let mut rename = |column: &mut Column| {
            column.id = self.columns.entry(column.id).or_insert_with(|| column.fresh()).id;
        };
        match operation {
            Operation::Scan(_, fields) => fields.iter_mut().for_each(|it| rename(&mut it.0)),
            Operation::Project(terms) => terms.iter_mut().for_each(|it| rename(&mut it.0)),
            Operation::Join(Join { kind: JoinKind::Mark(mark), .. }) => rename(mark),
            Operation::Repeat { place, .. } => rename(place),
            Operation::Group { keys, folds } => {
                keys.iter_mut().for_each(|it| rename(&mut it.0));
                folds.iter_mut().for_each(|it| rename(&mut it.0));
            }
            Operation::Window { functions, .. } => {
                functions.iter_mut().for_each(|it| rename(&mut it.0));
            }
            Operation::Transduce(call) => {
                call.partition.iter_mut().for_each(|it| rename(&mut it.0));
                call.outputs.iter_mut().for_each(rename);
            }
            Operation::Union(columns) | Operation::Shared(columns) => {
                columns.iter_mut().for_each(rename);
            }
            Operation::Iterate(it) => it.columns.iter_mut().for_each(rename),
            Operation::Unit
            | Operation::Delegate(_)
            | Operation::Filter(_)
            | Operation::Join(_)
            | Operation::Sort { .. }
            | Operation::Limit { .. } => {}
        }
    }

    fn term(&mut self, term: &Term) -> Term {
        term.replace(&mut |part| match part.op() {
            Op::Column(column) => self.columns.get(&column.id).map(Column::term),
            Op::Subquery(kind, plan) => {
                let copy = self.subqueries.get(plan).cloned();
                let copy = copy.unwrap_or_else(|| deeper(|| self.plan(plan, Made::Fresh)));
                self.subqueries.insert(plan.clone(), copy.clone());
                let args: Vec<Term> =
                    part.args().iter().map(|it| deeper(|| self.term(it))).collect();
                let copy = Term::new(Op::Subquery(*kind, copy), args, part.ty().clone());
                Some(part.place().into_iter().fold(copy, Term::at))
            }
            _ => None,
        })
    }
}
