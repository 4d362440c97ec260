//! `WITH RECURSIVE`: the part after `UNION` runs on the rows of its last run, until it gives none.
//!
//! It is optimized once, and runs to its end when the statement is checked.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;
use spelter::Settings;
use spelter_table::functions::cast;
use spelter_table::plan::Plan;
use spelter_table::source::{Limit, Scan, Source, Statistics};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::term::Column;
use spelter_table::{Class, DataType, Error, Field, Result, Table, Value, execute, optimizer};
use sqlparser::ast::{Cte, SetExpr, SetOperator, SetQuantifier};

use super::Binder;
use super::queries::count;
use crate::syntax::unsupported;

const MAX_ROUNDS: usize = 1_000_000;
/// The batches of so many rounds are made into one, as a round may have a single row.
const ROUNDS_IN_BATCH: usize = 1024;

impl<'a> Binder<'a> {
    /// `index` is its place among the `ctes`.
    pub(super) fn recursive(&mut self, cte: &'a Cte, index: usize) -> Result<Plan> {
        let (query, name) = (&cte.query, cte.alias.name.value.as_str());
        let SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier:
                quantifier @ (SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None),
            right,
        } = &*query.body
        else {
            return Err(misplaced(name));
        };
        if query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some() {
            return Err(Error::query("a recursive query cannot have ORDER BY or LIMIT"));
        }
        let ((first, step, last), outer) = self.watching(|this| {
            query.with.iter().try_for_each(|with| this.with(with))?;
            let first = this.body(left, None)?;
            let first = this.renamed(first, this.column_aliases(&cte.alias)?)?;
            let last = Arc::new(LastRound::new(name, first.columns()));
            this.ctes[index].plan = Some(Plan::scan(last.clone()));
            Ok((first, this.body(right, None)?, last))
        })?;
        if outer.is_some() {
            return Err(unsupported("a recursive query that reads the query around it"));
        }
        let first = last.conformed(first)?;
        let step = self.at(&**right, last.conformed(step))?;
        let is_distinct = *quantifier != SetQuantifier::All;
        let rows = last.all_rounds(first, &step, is_distinct, &self.context.session.settings)?;
        Ok(Plan::scan(Arc::new(Resident::from_batch(last.fields.clone(), rows).named(name))))
    }
}

pub(super) fn misplaced(name: &str) -> Error {
    Error::query(format!("`{name}` can read itself only after the last UNION of its query"))
}

/// What the query's name means within it.
#[derive(Debug)]
struct LastRound {
    name: String,
    fields: Vec<Field>,
    rows: Mutex<Option<Batch>>,
}

impl LastRound {
    fn new(name: &str, columns: &[Column]) -> LastRound {
        let field = |it: &Column| Field {
            name: it.name.clone(),
            ty: if it.ty == DataType::Null { DataType::I32 } else { it.ty.clone() },
        };
        let fields = columns.iter().map(field).collect();
        LastRound { name: name.into(), fields, rows: Mutex::default() }
    }

    fn batch(&self) -> Option<Batch> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, batch: Batch) {
        *self.rows.lock().unwrap_or_else(PoisonError::into_inner) = Some(batch);
    }

    /// As in DuckDB, the part before `UNION` decides the types.
    fn conformed(&self, plan: Plan) -> Result<Plan> {
        let (found, wanted) = (plan.columns().len(), self.fields.len());
        if found != wanted {
            let found = count(found, "column");
            let message = format!("this query has {found}, but the one before has {wanted}");
            return Err(Error::query(message));
        }
        let terms = (plan.columns().iter().zip(&self.fields))
            .map(|(it, field)| Ok(super::named(field.name.clone(), cast(it.term(), &field.ty)?)));
        let terms = terms.collect::<Result<_>>()?;
        Ok(plan.project(terms))
    }

    fn all_rounds(
        &self,
        first: Plan,
        step: &Plan,
        is_distinct: bool,
        settings: &Settings,
    ) -> Result<Batch> {
        if is_distinct && self.fields.iter().any(|it| it.ty.class() == Class::Opaque) {
            return Err(unsupported("UNION of lists or structs"));
        }
        let mut seen = FxHashSet::default();
        let mut kept = |batch: Batch| if is_distinct { unseen(&batch, &mut seen) } else { batch };
        let once_each = |plan: Plan| if is_distinct { plan.distinct() } else { plan };
        let mut rows = kept(Table::from_plan(once_each(first)).whole(settings)?);
        self.set(rows.clone());
        let step = optimizer::optimize(&once_each(step.clone()))?;
        let mut all = vec![rows.clone()];
        for round in 1..=MAX_ROUNDS {
            if rows.is_empty() {
                return Batch::concatenate(&all, settings);
            }
            rows = kept(Batch::concatenate(&execute::run(&step, settings)?, settings)?);
            self.set(rows.clone());
            all.push(rows.clone());
            if round % ROUNDS_IN_BATCH == 0 {
                let recent = all.split_off(all.len() - ROUNDS_IN_BATCH);
                all.push(Batch::concatenate(&recent, settings)?);
            }
        }
        Err(Error::query(format!(
            "`{}` has not ended after {MAX_ROUNDS} rounds; it needs a WHERE that stops it",
            self.name
        )))
    }
}

/// The rows that are not among `seen`, which gains them.
fn unseen(batch: &Batch, seen: &mut FxHashSet<Vec<Value>>) -> Batch {
    let key = |value| match value {
        Value::Float(float) => Value::Float(if float.is_nan() { f64::NAN } else { float + 0.0 }),
        value => value,
    };
    let values = |row| batch.columns().iter().map(|column| key(column.get(row))).collect();
    let new: Vec<usize> = (0..batch.len()).filter(|row| seen.insert(values(*row))).collect();
    let column = |column: &Arc<Vector>| {
        let values: Vec<Value> = new.iter().map(|row| column.get(*row)).collect();
        Arc::new(Vector::from_values(column.ty().clone(), &values))
    };
    Batch::new(new.len(), batch.columns().iter().map(column).collect())
}

impl Source for LastRound {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.batch().map_or(0, |batch| batch.len() as u64).max(2)
    }

    /// One plan serves every round, so nothing is promised.
    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics {
            may_be_null: true,
            is_unique: false,
            is_sorted: false,
            distinct: None,
            extremes: None,
            sample: Vec::new(),
        })
    }

    fn scan(&self, fields: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        let refusal = || unsupported("a constant or a recursive query that reads another's rounds");
        let batch = self.batch().ok_or_else(refusal)?;
        let columns = fields.iter().map(|field| batch.columns()[*field].clone()).collect();
        Ok(Scan::Resident(vec![Batch::new(batch.len(), columns)]))
    }
}
