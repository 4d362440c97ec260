//! The keys of a join's small side, sent to a store that holds its other side.

use rustc_hash::FxHashSet;

use super::Execution;
use crate::plan::{JoinKind, Operation, Plan};
use crate::storage::Vector;
use crate::term::{Column, Op, Term};
use crate::{Class, Value};

/// More would take a store longer to parse than it saves.
const MOST_KEYS: usize = 10_000;

impl Execution<'_> {
    /// The same plan, but it may lack the rows in which a key has none of these values.
    pub(super) fn among(&self, join: &Plan, plan: &Plan, key: &Term, values: &Vector) -> Plan {
        let column = match (key.op(), key.args()) {
            _ if !plan.has_remote() || values.len() > MOST_KEYS => None,
            (Op::Convert, [x]) if [key, x].iter().all(|it| it.ty().class() == Class::Integer) => {
                x.as_column()
            }
            _ => key.as_column(),
        };
        let narrowed = column.and_then(|column| {
            let mut seen = FxHashSet::default();
            let all = (0..values.len()).map(|row| values.get(row));
            let keys: Vec<Value> =
                all.filter(|it| !it.is_null() && seen.insert(it.clone())).collect();
            let (narrowed, log) = (narrowed(plan, column, &keys)?, self.log(join));
            let step =
                || vec![format!("send {} values of {} to its store", keys.len(), column.name)];
            log.add(log.begin(), step, values.len(), keys.len());
            Some(narrowed)
        });
        narrowed.unwrap_or_else(|| plan.clone())
    }
}

fn narrowed(plan: &Plan, column: &Column, keys: &[Value]) -> Option<Plan> {
    let made_of =
        |terms: &[(Column, Term)]| terms.iter().find(|it| it.0 == *column)?.1.as_column().cloned();
    let (input, column) = match plan.operation() {
        Operation::Scan(source, fields) => {
            let (_, field) = fields.iter().find(|it| it.0 == *column)?;
            let source = source.remote()?.among(*field, keys)?;
            return Some(Plan::new(Operation::Scan(source, fields.clone()), []));
        }
        Operation::Filter(_) => (0, column.clone()),
        Operation::Project(terms) | Operation::Group { keys: terms, .. } => (0, made_of(terms)?),
        Operation::Join(join) if join.kind != JoinKind::Full => {
            let side = plan.inputs().iter().position(|it| it.columns().contains(column))?;
            (side == 0 || join.kind == JoinKind::Inner).then(|| (side, column.clone()))?
        }
        _ => return None,
    };
    let mut inputs = plan.inputs().to_vec();
    inputs[input] = spelter::ir::deeper(|| narrowed(&inputs[input], &column, keys))?;
    Some(plan.with_inputs(inputs))
}
