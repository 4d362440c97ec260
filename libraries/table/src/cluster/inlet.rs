//! The ends of a stage's plan: the sources of a task's rows, and the operation that fetches the last.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use spelter::Settings;

use super::{Held, Site};
use crate::plan::{Operation, Plan};
use crate::source::{Limit, Scan, Source, Statistics};
use crate::term::{Column, Term};
use crate::{Error, Field, Result, optimizer};

/// What one task reads as a stream, and what it holds of a shuffle.
const READ_BYTES: f64 = 4e9;
const HELD_BYTES: f64 = 1e8;
const MOST_TASKS: usize = 1 << 15;

/// Only a task can scan it, once it has been given its rows.
pub(crate) struct Inlet {
    pub supply: Supply,
    pub fields: Vec<Field>,
    /// About how many all the tasks get.
    pub rows: u64,
}

pub(crate) enum Supply {
    Share(Arc<dyn Source>),
    Partition(Held),
    /// The rows of a plan that runs in the driver. Each task gets all, or only its share.
    Given {
        plan: Plan,
        is_shared: bool,
    },
    Received(Exchange),
}

/// A stage whose rows each go to the task that its keys choose. With none, to that of its own number.
pub(crate) struct Exchange {
    pub plan: Plan,
    /// Each says whether it is its own hash.
    pub keys: Vec<(Term, bool)>,
    /// Whether each row gains a `BIGINT`, which rises with its task and its place in that.
    pub is_numbered: bool,
}

/// The rows of all the tasks of a last stage, in the order of the tasks.
pub struct Delegate {
    pub(crate) site: Site,
    pub(crate) plan: Plan,
    /// The operation's inputs, as they were when its stages were made. A loop binds others.
    pub(crate) given: Vec<Plan>,
    pub(crate) tasks: usize,
    pub(crate) rows: f64,
    /// Why it runs there, and why what reads it does not.
    pub(crate) note: String,
}

impl Inlet {
    /// A scan of all of these columns.
    pub fn scan(supply: Supply, columns: &[Column], rows: f64) -> Plan {
        let fields = columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() });
        let inlet = Inlet { supply, fields: fields.collect(), rows: rows as u64 };
        Plan::new(Operation::Scan(Arc::new(inlet), columns.iter().cloned().zip(0..).collect()), [])
    }

    pub fn scanned_by(plan: &Plan) -> Option<&Inlet> {
        let Operation::Scan(source, _) = plan.operation() else { return None };
        (&**source as &dyn Any).downcast_ref()
    }

    /// The plan that its rows are of.
    pub fn plan(&self) -> Option<&Plan> {
        match &self.supply {
            Supply::Given { plan, .. } | Supply::Received(Exchange { plan, .. }) => Some(plan),
            Supply::Share(_) | Supply::Partition(_) => None,
        }
    }
}

impl Delegate {
    /// Its inputs are all the plans whose rows some stage is given.
    pub(crate) fn of(site: &Site, plan: Plan, rows: f64, note: String) -> Plan {
        let (mut waiting, mut seen) = (vec![&plan], FxHashSet::default());
        let (mut given, mut needed) = (Vec::new(), 0.0);
        while let Some(plan) = waiting.pop() {
            waiting.extend(plan.inputs().iter().filter(|it| seen.insert(*it)));
            let Some(inlet) = Inlet::scanned_by(plan) else { continue };
            let bytes = inlet.rows as f64 * optimizer::row_bytes(plan.columns());
            match &inlet.supply {
                Supply::Given { plan, .. } => given.push(plan.clone()),
                Supply::Received(exchange) => {
                    needed += bytes / HELD_BYTES;
                    waiting.push(&exchange.plan);
                }
                Supply::Share(_) | Supply::Partition(_) => needed += bytes / READ_BYTES,
            }
        }
        let cores = site.cluster.cores().max(1);
        let waves = (needed / cores as f64).ceil().max(1.0);
        let tasks = site.tasks.unwrap_or(cores.saturating_mul(waves as usize));
        let (site, tasks) = (site.clone(), tasks.clamp(1, MOST_TASKS));
        let delegate = Delegate { site, plan, given: given.clone(), tasks, rows, note };
        Plan::new(Operation::Delegate(Arc::new(delegate)), given)
    }
}

impl Source for Inlet {
    fn name(&self) -> String {
        match &self.supply {
            Supply::Share(source) => format!("a share of {}", source.name()),
            Supply::Partition(_) => "a partition".into(),
            Supply::Given { is_shared: true, .. } => "a share of the driver's rows".into(),
            Supply::Given { is_shared: false, .. } => "all of the driver's rows".into(),
            Supply::Received(Exchange { keys, .. }) => {
                let keys: Vec<_> = keys.iter().map(|it| it.0.to_string()).collect();
                let by = if keys.is_empty() { "partition".into() } else { keys.join(", ") };
                format!("rows shuffled by {by}")
            }
        }
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        match &self.supply {
            Supply::Share(source) => source.statistics(field),
            _ => Arc::new(Statistics::unknown()),
        }
    }

    fn scan(&self, _: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        Err(Error::query(format!("only a task can read {}", self.name())))
    }
}

impl fmt::Debug for Inlet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name())
    }
}

impl fmt::Debug for Delegate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} tasks on {}", self.tasks, self.site.cluster.name())
    }
}
