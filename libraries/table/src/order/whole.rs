//! Windows that only fold whole partitions need no sort: they are a group, joined back to its rows.

use std::sync::Arc;

use super::Input;
use crate::plan::{
    Fold, FrameBound, FrameUnit, Join, JoinKey, JoinKind, Monoid, Operation, Plan, SortKey,
    WindowFunction,
};
use crate::source::Source;
use crate::storage::{Batch, Resident, Vector};
use crate::term::{Column, Term};
use crate::{Field, Result, execute};

/// The functions as folds of groups, if they all are.
pub fn folds(
    order: &[SortKey],
    functions: &[(Column, WindowFunction)],
) -> Option<Vec<(Column, Fold)>> {
    let as_fold = |(column, function): &(Column, WindowFunction)| {
        let WindowFunction::Fold(fold, frame) = function else { return None };
        let are_all_peers = order.is_empty() && frame.unit != FrameUnit::Rows;
        let is_open = |bound: &FrameBound| match bound {
            FrameBound::Current => are_all_peers,
            bound => *bound == FrameBound::Unbounded,
        };
        let can_be_grouped = match &fold.monoid {
            Monoid::Ordered(..) => false,
            Monoid::Custom(custom, _) => custom.commutes || order.is_empty(),
            _ => true,
        };
        (is_open(&frame.start) && is_open(&frame.end) && can_be_grouped && !fold.distinct)
            .then(|| (column.fresh(), fold.clone()))
    };
    functions.iter().map(as_fold).collect()
}

pub fn fold(
    input: Input,
    partition: &[Term],
    folds: Vec<(Column, Fold)>,
) -> Result<Vec<Arc<Vector>>> {
    let keys: Vec<_> = input.major_keys(partition)?.into_iter().map(|key| key.vector).collect();
    let key_columns: Vec<_> = keys.iter().map(|key| Column::new("key", key.ty.clone())).collect();
    let columns = [&key_columns, input.columns].concat();
    let fields = columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() });
    let batch = Batch::new(input.batch.len, [&keys[..], &input.batch.columns].concat());
    let source: Arc<dyn Source> = Arc::new(Resident::from_batch(fields.collect(), batch));
    let scan = |columns: &[Column]| {
        Plan::new(Operation::Scan(source.clone(), columns.iter().cloned().zip(0..).collect()), [])
    };

    let row_keys: Vec<_> = key_columns.iter().map(Column::fresh).collect();
    let group_keys: Vec<_> = key_columns.iter().map(|key| (key.fresh(), key.term())).collect();
    let pair = |(row, (group, _)): (&Column, &(Column, Term))| JoinKey {
        left: row.term(),
        right: group.term(),
        nulls_match: true,
    };
    let keys = row_keys.iter().zip(&group_keys).map(pair).collect();
    // Every row has its group, but only an outer join promises to keep their order.
    let join = Join { kind: JoinKind::Left, keys, condition: None, runs_left_first: false };
    let results = folds.iter().map(|(column, _)| (column.clone(), column.term())).collect();
    let sides = [scan(&row_keys), scan(&columns).group(group_keys, folds)];
    let plan = Plan::new(Operation::Join(join), sides).project(results);
    Ok(Batch::concatenate(&execute::run(&plan, input.settings)?, input.settings)?.columns)
}
