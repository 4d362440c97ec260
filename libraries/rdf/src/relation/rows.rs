//! Columns of rows that are known or planned, with one set of operations for both.

use spelter::Settings;
use spelter::ir::BinaryOp::Eq;
use spelter_table::plan::{JoinKind, Operation, Plan, SortKey, WindowFunction};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Result, Table, Value};

use super::known::Known;
use crate::values::formula::{all, compare};

#[derive(Clone)]
pub enum Rows {
    Known(Known),
    Planned(Plan),
}

impl Rows {
    pub fn plan(self) -> Plan {
        match self {
            Rows::Known(known) => known.plan(),
            Rows::Planned(plan) => plan,
        }
    }

    pub fn known(&self) -> Option<&Known> {
        if let Rows::Known(known) = self { Some(known) } else { None }
    }

    pub fn columns(&self) -> Vec<Column> {
        match self {
            Rows::Known(known) => known.columns.iter().map(|(column, _)| column.clone()).collect(),
            Rows::Planned(plan) => plan.columns().to_vec(),
        }
    }

    /// As a plan, if any of these cannot be worked out without a kernel.
    fn ready_for<'a>(self, mut terms: impl Iterator<Item = &'a Term>) -> Rows {
        if terms.any(Term::needs_compiling) { Rows::Planned(self.plan()) } else { self }
    }

    /// One more use of them, in new columns.
    pub fn again(&self) -> Rows {
        let mut rows = self.clone();
        match &mut rows {
            Rows::Known(known) => known.columns.iter_mut().for_each(|it| it.0 = it.0.fresh()),
            Rows::Planned(plan) => *plan = plan.shared(),
        }
        rows
    }

    /// Runs a plan, and keeps its rows in the same columns.
    pub fn kept(self, settings: &Settings) -> Result<Rows> {
        let Rows::Planned(plan) = self else { return Ok(self) };
        Ok(Rows::Planned(Table::from_plan(plan).collect(settings)?.plan().clone()))
    }

    pub fn filter(self, test: Term) -> Result<Rows> {
        Ok(match self.ready_for([&test].into_iter()) {
            Rows::Known(known) => Rows::Known(known.filter(&test)?),
            Rows::Planned(plan) => Rows::Planned(plan.filter(test)),
        })
    }

    pub fn project(self, terms: Vec<(Column, Term)>) -> Result<Rows> {
        Ok(match self.ready_for(terms.iter().map(|it| &it.1)) {
            Rows::Known(known) => Rows::Known(known.project(terms)?),
            Rows::Planned(plan) => Rows::Planned(plan.project(terms)),
        })
    }

    pub fn extend(self, terms: Vec<(Column, Term)>) -> Result<Rows> {
        Ok(match self.ready_for(terms.iter().map(|it| &it.1)) {
            Rows::Known(mut known) => {
                known.columns.extend(known.project(terms)?.columns);
                Rows::Known(known)
            }
            Rows::Planned(plan) => Rows::Planned(plan.extend(terms)),
        })
    }

    /// Each has these columns' types, by position.
    pub fn union(all: Vec<Rows>, columns: Vec<Column>) -> Rows {
        match all.iter().map(Rows::known).collect::<Option<Vec<_>>>() {
            Some(known) => Rows::Known(Known::union(&known, &columns)),
            None => {
                Rows::Planned(Plan::new(Operation::Union(columns), all.into_iter().map(Rows::plan)))
            }
        }
    }

    pub fn join(self, kind: JoinKind, right: Rows, keys: &[[Term; 2]], test: Term) -> Result<Rows> {
        if let (Rows::Known(own), Rows::Known(other), false) =
            (&self, &right, test.needs_compiling())
            && let Some(known) = own.join(&kind, other, keys, &test)?
        {
            return Ok(Rows::Known(known));
        }
        let test = all(keys.iter().map(|[a, b]| compare(a, Eq, b)).chain([test]));
        let test = (!test.conjuncts().is_empty()).then_some(test);
        Ok(Rows::Planned(self.plan().join(kind, right.plan(), test)))
    }

    pub fn sort(self, keys: Vec<SortKey>) -> Result<Rows> {
        Ok(match self.ready_for(keys.iter().map(|it| &it.term)) {
            same if keys.is_empty() => same,
            Rows::Known(known) => Rows::Known(known.sort(&keys)?),
            Rows::Planned(plan) => {
                Rows::Planned(Plan::new(Operation::Sort { keys, limit: None }, [plan]))
            }
        })
    }

    pub fn limit(self, offset: usize, count: Option<usize>) -> Rows {
        match self {
            Rows::Known(known) => {
                let rows: Vec<usize> =
                    (offset..known.len).take(count.unwrap_or(known.len)).collect();
                Rows::Known(known.take(&rows))
            }
            Rows::Planned(plan) => {
                let bounded = |number: usize| (number as u64).min(1 << 62);
                let limit = Operation::Limit { offset: bounded(offset), count: count.map(bounded) };
                Rows::Planned(Plan::new(limit, [plan]))
            }
        }
    }

    /// With each row's place, from 1, among those that have the same keys.
    pub fn numbered(self, keys: Vec<Term>) -> (Rows, Term) {
        let number = Column::new("number", DataType::I64);
        let rows = match self {
            Rows::Known(mut known) if keys.is_empty() => {
                known
                    .columns
                    .push((number.clone(), (1..=known.len as u64).map(Value::from).collect()));
                Rows::Known(known)
            }
            rows => {
                let functions = vec![(number.clone(), WindowFunction::RowNumber)];
                let window = Operation::Window { partition: keys, order: Vec::new(), functions };
                Rows::Planned(Plan::new(window, [rows.plan()]))
            }
        };
        (rows, number.term())
    }

    /// The first row that has each combination of these.
    pub fn firsts(self, keys: Vec<Term>) -> Result<Rows> {
        if let Rows::Known(known) = self {
            return Ok(Rows::Known(known.firsts(&keys)?));
        }
        let (rows, number) = self.numbered(keys);
        rows.filter(compare(&number, Eq, &Term::integer(1)))
    }
}
