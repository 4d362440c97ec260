//! Sources that a cluster's executors can read. Only the operations on those may run there.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter::ir::deeper;

use super::{Cluster, Delegate, Inlet, Supply};
use crate::plan::{Operation, Plan};
use crate::source::{Limit, Placement, Scan, Source, Statistics};
use crate::term::{Op, Term};
use crate::{Field, Result, Table, execute};

/// A cluster, and the rule for what runs on it.
#[derive(Clone)]
pub struct Site {
    pub cluster: Arc<dyn Cluster>,
    /// With `Store`, all that can run there does.
    pub placement: Placement,
    /// For each stage. By default, enough for the size of its input.
    pub tasks: Option<usize>,
}

/// A table that the cluster has itself, such as a Spark DataFrame.
#[derive(Clone)]
pub struct Held {
    pub handle: Arc<dyn Any + Send + Sync>,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub(crate) struct Sited {
    pub site: Site,
    pub rows: Result<Arc<dyn Source>, Held>,
    /// Why it is read in this process, once that has been decided.
    pub note: Option<String>,
}

/// The rows of a held table are not counted.
const GUESSED_ROWS: u64 = 100_000_000;

impl Site {
    /// The same table, whose files the executors can read by the same paths.
    pub fn reaching(&self, table: &Table) -> Table {
        Table::from_plan(self.marked(table.plan(), &mut FxHashMap::default()))
    }

    /// As [`Self::reaching`], for one source.
    pub fn source(&self, source: &Arc<dyn Source>) -> Arc<dyn Source> {
        let rows = Sited::of(&**source).map_or(Ok(source.clone()), |it| it.rows.clone());
        match rows.as_ref().map_or(true, |it| it.address().is_some()) {
            true => Arc::new(Sited { site: self.clone(), rows, note: None }),
            false => source.clone(),
        }
    }

    pub fn holding(&self, held: Held) -> Table {
        Table::from_source(Arc::new(Sited { site: self.clone(), rows: Err(held), note: None }))
    }

    fn marked(&self, plan: &Plan, done: &mut FxHashMap<Plan, Plan>) -> Plan {
        if let Some(marked) = done.get(plan) {
            return marked.clone();
        }
        let inputs: Vec<_> =
            plan.inputs().iter().map(|it| deeper(|| self.marked(it, done))).collect();
        let operation = match plan.operation() {
            Operation::Scan(source, fields) => Operation::Scan(self.source(source), fields.clone()),
            other => other.map_terms(|term| self.within(term, done)),
        };
        done.entry(plan.clone()).or_insert(Plan::new(operation, inputs)).clone()
    }

    fn within(&self, term: &Term, done: &mut FxHashMap<Plan, Plan>) -> Term {
        term.replace(&mut |part| match part.op() {
            _ if !part.has_subquery() => Some(part.clone()),
            Op::Subquery(kind, plan) => {
                let op = Op::Subquery(*kind, deeper(|| self.marked(plan, done)));
                let args = part.args().iter().map(|it| deeper(|| self.within(it, done)));
                Some(
                    part.place().into_iter().fold(Term::new(op, args, part.ty().clone()), Term::at),
                )
            }
            _ => None,
        })
    }
}

impl Sited {
    pub fn of(source: &dyn Source) -> Option<&Sited> {
        (source as &dyn Any).downcast_ref().or_else(|| Sited::of(source.original()?))
    }

    pub fn scanned_by(plan: &Plan) -> Option<&Sited> {
        let Operation::Scan(source, _) = plan.operation() else { return None };
        Sited::of(&**source)
    }

    /// What each task reads of it.
    pub fn inlet(&self) -> Inlet {
        let supply = self.rows.clone().map_or_else(Supply::Partition, Supply::Share);
        Inlet { supply, fields: self.fields().to_vec(), rows: self.rows() }
    }
}

impl Source for Sited {
    fn name(&self) -> String {
        let held = |_| format!("a table in {}", self.site.cluster.name());
        self.rows.as_ref().map_or_else(held, |it| it.name())
    }

    fn fields(&self) -> &[Field] {
        self.rows.as_ref().map_or_else(|held| &held.fields[..], |it| it.fields())
    }

    fn rows(&self) -> u64 {
        self.rows.as_ref().map_or(GUESSED_ROWS, |it| it.rows())
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        self.rows.as_ref().map_or_else(|_| Statistics::unknown().into(), |it| it.statistics(field))
    }

    fn scan(&self, fields: &[usize], limits: &[Limit], settings: &Settings) -> Result<Scan> {
        if let Ok(source) = &self.rows {
            return source.scan(fields, limits, settings);
        }
        let all = Plan::scan(Arc::new(self.inlet()));
        let columns = fields.iter().map(|&at| (all.columns()[at].clone(), at)).collect();
        let plan = Plan::new(Operation::Scan(Arc::new(self.inlet()), columns), []);
        let fetch = Delegate::of(&self.site, plan, self.rows() as f64, String::new());
        let settings = settings.clone();
        Ok(Scan::Stream(vec![Box::new(move |consume| {
            execute::run(&fetch, &settings)?.into_iter().try_for_each(|it| consume(it).map(drop))
        })]))
    }
}

impl fmt::Debug for Sited {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name())
    }
}
