//! Cuts a plan into what a cluster's tasks run and what this process does. It keeps the rows, and
//! their order where that can be seen.
//!
//! Needs a plan that is otherwise final. An operation follows its input to the cluster if it can be
//! sent, until the rows are few. `joins` and `groups` choose how rows meet.

mod groups;
mod joins;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::deeper;

use super::estimate::Estimator;
use crate::cluster::{Delegate, Exchange, Inlet, Site, Sited, Supply, refusal};
use crate::execute::is_word;
use crate::plan::{Operation, Plan, SortKey};
use crate::source::Placement;
use crate::term::{Column, Term};
use crate::{Class, DataType};

/// Costs are in the bytes of files that one core reads meanwhile. These are of one more stage, and
/// of a byte that passes from one process to another.
const STAGE: f64 = 3e8;
const MOVE: f64 = 10.0;
/// No more is planned to be fetched or to be given to each task, unless there is no other way.
const MOST_HELD_BYTES: f64 = 2.5e8;

pub(crate) fn row_bytes(columns: &[Column]) -> f64 {
    let bytes = |it: &Column| match it.ty.class() {
        Class::Bytes | Class::Opaque => 24.0,
        _ => 8.0,
    };
    columns.iter().map(bytes).sum::<f64>().max(1.0)
}

#[derive(Clone)]
enum Placed {
    Here(Plan),
    Spread(Spread),
}

/// Rows that the tasks of one stage have between them.
#[derive(Clone)]
struct Spread {
    /// It may have more columns than the plan that it stands for.
    plan: Plan,
    /// On plain columns. Rows that tie are in the order of the tasks, and then in each task's own.
    order: Vec<SortKey>,
    /// Whether its tasks are a held table's partitions, so that it can read no other share.
    is_partitioned: bool,
}

struct Distributor {
    site: Site,
    estimator: Estimator,
    placed: FxHashMap<(Plan, bool), Placed>,
    /// The input of each shared plan, as it has been placed.
    shared: FxHashMap<Plan, Placed>,
    /// Why the cluster is used.
    reason: String,
}

/// That of some source which the plan scans.
pub(super) fn site_of(plan: &Plan) -> Option<&Site> {
    let (mut waiting, mut seen) = (vec![plan], FxHashSet::default());
    while let Some(next) = waiting.pop() {
        waiting.extend(next.inputs().iter().filter(|it| it.has_remote() && seen.insert(*it)));
        if let Some(sited) = Sited::scanned_by(next) {
            return Some(&sited.site);
        }
    }
    None
}

pub(super) fn distributed(plan: Plan, is_seen: bool) -> Plan {
    let Some(site) = plan.has_remote().then(|| site_of(&plan)).flatten().cloned() else {
        return plan;
    };
    let (estimator, placed, shared, reason) = Default::default();
    let mut distributor = Distributor { site, estimator, placed, shared, reason };
    let placed = distributor.place(&plan, is_seen);
    distributor.fetched(&plan, placed, None)
}

fn ascending(column: &Column) -> SortKey {
    SortKey { term: column.term(), descending: false, nulls_first: false }
}

fn sorted(plan: Plan, keys: Vec<SortKey>, limit: Option<u64>) -> Plan {
    match (keys.is_empty(), limit) {
        (true, None) => plan,
        (true, count) => Plan::new(Operation::Limit { offset: 0, count }, [plan]),
        (false, _) => Plan::new(Operation::Sort { keys, limit }, [plan]),
    }
}

impl Spread {
    fn new(plan: Plan) -> Spread {
        Spread { plan, order: Vec::new(), is_partitioned: false }
    }

    /// These columns, and then any others that its order needs.
    fn with_order(&self, columns: &[Column]) -> Vec<Column> {
        let mut all = columns.to_vec();
        for column in self.order.iter().filter_map(|key| key.term.as_column()) {
            all.extend((!all.contains(column)).then(|| column.clone()));
        }
        all
    }

    /// The operation of `plan`, run by each task on its own rows.
    fn then(self, plan: &Plan) -> Spread {
        let plan = match plan.operation() {
            Operation::Project(terms) => {
                let hidden = Column::passed(&self.with_order(plan.columns())[terms.len()..]);
                self.plan.project([terms.clone(), hidden].concat())
            }
            _ => plan.with_inputs([self.plan]),
        };
        Spread { plan, ..self }
    }

    fn sorted_by(mut self, keys: &[SortKey]) -> Spread {
        let mut computed = Vec::new();
        let plain = keys.iter().map(|key| match key.term.as_column() {
            Some(_) => key.clone(),
            None => {
                computed.push((Column::new("key", key.term.ty().clone()), key.term.clone()));
                SortKey { term: computed[computed.len() - 1].0.term(), ..key.clone() }
            }
        });
        self.order = plain.chain(self.order).collect();
        Spread { plan: self.plan.extend(computed), ..self }
    }
}

impl Distributor {
    fn bytes(&mut self, plan: &Plan) -> f64 {
        self.estimator.rows(plan) * row_bytes(plan.columns())
    }

    fn cores(&self) -> f64 {
        self.site.cluster.cores().max(1) as f64
    }

    fn place(&mut self, plan: &Plan, is_seen: bool) -> Placed {
        if !plan.has_remote() {
            return Placed::Here(plan.clone());
        } else if let Some(placed) = self.placed.get(&(plan.clone(), is_seen)) {
            return placed.clone();
        }
        let placed = deeper(|| self.operation(plan, is_seen));
        self.placed.entry((plan.clone(), is_seen)).or_insert(placed).clone()
    }

    fn operation(&mut self, plan: &Plan, is_seen: bool) -> Placed {
        match plan.operation() {
            Operation::Scan(..) => return self.scan(plan),
            Operation::Shared(columns) => return self.share(plan, columns),
            _ => {}
        }
        let each = plan.inputs().iter().enumerate();
        let inputs: Vec<Placed> =
            each.map(|(at, it)| self.place(it, plan.sees_order_of(at, is_seen))).collect();
        if inputs.iter().all(|it| matches!(it, Placed::Here(_))) {
            return self.here(plan, inputs, None);
        } else if let Some(why) = refusal(plan) {
            return self.here(plan, inputs, Some(&why));
        }
        let (input, spread) = match (plan.operation(), &inputs[..]) {
            (Operation::Join(join), _) => return self.join(plan, join, inputs, is_seen),
            (Operation::Union(columns), _) => return self.union(plan, columns, inputs, is_seen),
            (_, [Placed::Spread(spread)]) => (&plan.inputs()[0], spread.clone()),
            _ => unreachable!("all others have one input"),
        };
        let first = |spread: Spread, count| {
            let plan = sorted(spread.plan, spread.order.clone(), Some(count));
            vec![Placed::Spread(Spread { plan, ..spread })]
        };
        Placed::Spread(match plan.operation() {
            Operation::Filter(_) | Operation::Project(_) | Operation::Repeat { .. } => {
                spread.then(plan)
            }
            Operation::Group { keys, folds } => return self.group(plan, spread, keys, folds),
            Operation::Sort { keys, limit: None } => spread.sorted_by(keys),
            Operation::Sort { keys, limit: Some(count) } => {
                return self.here(plan, first(spread.sorted_by(keys), *count), None);
            }
            Operation::Limit { offset, count: Some(count) } => {
                return self.here(plan, first(spread, offset.saturating_add(*count)), None);
            }
            Operation::Window { partition, .. } if !partition.is_empty() => {
                self.exchanged(input, spread, hashed(partition), (true, is_seen)).then(plan)
            }
            Operation::Transduce(call) if !call.partition.is_empty() => {
                let keys = hashed(call.partition.iter().map(|it| &it.1));
                let rows = self.exchanged(input, spread, keys, (true, false)).then(plan);
                let order = call.partition.iter().filter(|_| is_seen).map(|it| ascending(&it.0));
                Spread { order: order.collect(), ..rows }
            }
            _ => return self.here(plan, inputs, Some("it takes all its rows at once")),
        })
    }

    fn scan(&mut self, plan: &Plan) -> Placed {
        let (Operation::Scan(_, fields), Some(sited)) = (plan.operation(), Sited::scanned_by(plan))
        else {
            return Placed::Here(plan.clone());
        };
        let (bytes, cores) = (self.bytes(plan), self.cores());
        let own = spelter::Settings::from_env().map_or(1, |it| it.threads);
        let size =
            format!("it is about {:.0} MB, for {cores} cores there or {own} here", bytes / 1e6);
        let (is_spread, why) = match sited.site.placement {
            _ if !Arc::ptr_eq(&sited.site.cluster, &self.site.cluster) => {
                (false, "the query runs on another cluster".into())
            }
            Placement::Store | Placement::Here => {
                (sited.site.placement == Placement::Store, "that was asked for".into())
            }
            Placement::Auto if sited.rows.is_err() => (true, "its rows are there".into()),
            Placement::Auto => (STAGE + bytes / cores < bytes / own as f64, size),
        };
        let scan = |source| Plan::new(Operation::Scan(source, fields.clone()), []);
        if !is_spread {
            let note = Some(format!("read here, as {why}"));
            return Placed::Here(scan(Arc::new(Sited { note, ..sited.clone() })));
        }
        self.reason = why;
        let is_partitioned = sited.rows.is_err();
        Placed::Spread(Spread { is_partitioned, ..Spread::new(scan(Arc::new(sited.inlet()))) })
    }

    /// Few rows are fetched once. Tasks make many again for each use.
    fn share(&mut self, plan: &Plan, columns: &[Column]) -> Placed {
        let input = &plan.inputs()[0];
        if !self.shared.contains_key(input) {
            let placed = match self.place(input, true) {
                Placed::Spread(rows) if self.bytes(input) > MOST_HELD_BYTES => {
                    let plan = rows.plan.clone().select(&rows.with_order(input.columns()));
                    Placed::Spread(Spread { plan, ..rows })
                }
                placed => Placed::Here(self.fetched(input, placed, None)),
            };
            self.shared.insert(input.clone(), placed);
        }
        let rows = match self.shared[input].clone() {
            Placed::Here(rows) => return Placed::Here(plan.with_inputs([rows])),
            Placed::Spread(rows) => rows,
        };
        let hidden = rows.plan.columns()[columns.len()..].iter().map(Column::fresh);
        let all: Vec<Column> = columns.iter().cloned().chain(hidden).collect();
        let renamed = |key: &SortKey| {
            let at = rows.plan.columns().iter().position(|it| Some(it) == key.term.as_column());
            SortKey { term: all[at.expect("it was selected")].term(), ..key.clone() }
        };
        let order = rows.order.iter().map(renamed).collect();
        Placed::Spread(Spread {
            plan: Plan::new(Operation::Shared(all), [rows.plan]),
            order,
            ..rows
        })
    }

    /// Rows are in the order of their inputs, and each input's keys are null in the others' rows.
    fn union(
        &mut self,
        plan: &Plan,
        columns: &[Column],
        inputs: Vec<Placed>,
        is_seen: bool,
    ) -> Placed {
        let mut parts = Vec::new();
        for (input, placed) in plan.inputs().iter().zip(inputs) {
            let mut part = self.spread(input, placed);
            if part.is_partitioned {
                part = self.exchanged(input, part, Vec::new(), (false, is_seen));
            }
            part.order.retain(|_| is_seen);
            parts.push(part);
        }
        let number = is_seen.then(|| (None, ascending(&Column::new("input", DataType::I64))));
        let own = parts.iter().enumerate();
        let own = own.flat_map(|(at, it)| it.order.iter().map(move |key| (Some(at), key.clone())));
        let keys: Vec<(Option<usize>, SortKey)> = number.into_iter().chain(own).collect();
        let column = |key: &SortKey| Column::new("key", key.term.ty().clone());
        let padded = parts.into_iter().zip(plan.inputs()).enumerate().map(|(at, (part, input))| {
            let term = |(owner, key): &(Option<usize>, SortKey)| match owner {
                None => (column(key), Term::integer(at as i64)),
                Some(owner) if *owner == at => (column(key), key.term.clone()),
                Some(_) => (column(key), Term::null(key.term.ty().clone())),
            };
            let terms = Column::passed(input.columns()).into_iter().chain(keys.iter().map(term));
            part.plan.project(terms.collect())
        });
        let hidden: Vec<Column> = keys.iter().map(|it| column(&it.1)).collect();
        let order = hidden.iter().zip(&keys).map(|(it, key)| SortKey { term: it.term(), ..key.1 });
        let plan = Plan::new(Operation::Union([columns, &hidden].concat()), padded);
        Placed::Spread(Spread { order: order.collect(), ..Spread::new(plan) })
    }

    fn here(&mut self, plan: &Plan, inputs: Vec<Placed>, why: Option<&str>) -> Placed {
        let inputs = plan.inputs().iter().zip(inputs).map(|(it, own)| self.fetched(it, own, why));
        Placed::Here(plan.with_inputs(inputs.collect::<Vec<_>>()))
    }

    /// The rows of `plan` in this process. `why` is the reason that the step after it is not sent.
    fn fetched(&mut self, plan: &Plan, placed: Placed, why: Option<&str>) -> Plan {
        let rows = match placed {
            Placed::Here(plan) => return plan,
            Placed::Spread(rows) => rows,
        };
        let all = rows.with_order(plan.columns());
        let (count, why) =
            (self.estimator.rows(&rows.plan), why.unwrap_or("the rows are few or final"));
        let note = format!("there, as {}; the next step is here, as {why}", self.reason);
        let fetched = Delegate::of(&self.site, rows.plan.select(&all), count, note);
        sorted(fetched, rows.order, None).select(plan.columns())
    }

    fn given(&mut self, plan: &Plan, placed: Placed, is_shared: bool) -> Plan {
        let rows = self.fetched(plan, placed, Some("every task needs these rows"));
        let count = self.estimator.rows(plan);
        Inlet::scan(Supply::Given { plan: rows, is_shared }, plan.columns(), count)
    }

    fn spread(&mut self, plan: &Plan, placed: Placed) -> Spread {
        match placed {
            Placed::Spread(rows) => rows,
            here => Spread::new(self.given(plan, here, true)),
        }
    }

    /// The rows of `plan`, with those of one key in one task. The flags say whether they have to be
    /// in order within each task, and whether their order among the tasks is seen.
    fn exchanged(
        &mut self,
        plan: &Plan,
        mut rows: Spread,
        keys: Vec<(Term, bool)>,
        (is_ordered, is_seen): (bool, bool),
    ) -> Spread {
        rows.order.retain(|_| is_ordered || is_seen);
        let within = if is_ordered { rows.order.clone() } else { Vec::new() };
        let (mut columns, count) = (rows.with_order(plan.columns()), self.estimator.rows(plan));
        let sent = Exchange { plan: rows.plan.select(&columns), keys, is_numbered: is_seen };
        let position = is_seen.then(|| Column::new("position", DataType::I64));
        rows.order.retain(|_| is_seen);
        rows.order.extend(position.iter().map(ascending));
        columns.extend(position);
        let plan = sorted(Inlet::scan(Supply::Received(sent), &columns, count), within, None);
        Spread { order: rows.order, ..Spread::new(plan) }
    }
}

fn hashed<'t>(keys: impl IntoIterator<Item = &'t Term>) -> Vec<(Term, bool)> {
    keys.into_iter().map(|key| (key.clone(), is_word(key))).collect()
}
