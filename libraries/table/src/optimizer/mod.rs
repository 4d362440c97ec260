//! From a plan as it was written to the plan that runs.
//!
//! | Pass | Modules | Does |
//! |---|---|---|
//! | Decorrelation | `subqueries`, `correlation`, `correlated_loops`, `one_row`, `simplify` | Makes joins of subqueries, and folds constants |
//! | Sharing | `sharing` | Puts back shared plans that need no sharing |
//! | Linear algebra | `tensors` | Turns small vectors and matrices into their elements |
//! | Pruning | `prune` | Drops what nothing reads. It runs again at the end |
//! | Planning | `pushdown`, `region`, `graph`, `condition`, `model`, `search`, `left_first`, `groups`, `eager`, `limits`, `declared_order`, `loops` | Moves filters down, orders joins, and splits groups |
//! | Placement | `placement`, `distribution` | Hands operations to the store that holds their rows, or to a cluster |
//!
//! `facts` and `safety` say what is certain, and `estimate`, `selectivity` and `cost` what is likely.
//! Only the first kind may decide whether a rule is right.

mod condition;
mod correlated_loops;
mod correlation;
mod cost;
mod declared_order;
mod distribution;
mod eager;
mod estimate;
mod explain;
mod facts;
mod graph;
mod groups;
mod left_first;
mod limits;
mod loops;
mod model;
mod one_row;
mod placement;
mod prune;
mod pushdown;
mod region;
mod safety;
mod search;
mod selectivity;
mod sharing;
mod simplify;
mod subqueries;
mod tensors;
mod terms;

use crate::Result;
use crate::plan::Plan;
pub(crate) use distribution::row_bytes;
pub use explain::explain;
#[cfg(feature = "arrays")]
pub(crate) use facts::is_never_null;
pub(crate) use facts::is_unique;
pub(crate) use groups::{is_plain, of_one_row};
use prune::{Spent, prune};
use pushdown::{Order, Planner};
use sharing::inline_shared;
use subqueries::Decorrelator;

/// An optimized plan with only these of its columns. Its rows keep their order.
pub(crate) fn narrowed(optimized: &Plan, columns: &[crate::term::Column]) -> Plan {
    prune(optimized, columns, Spent::Dropped)
}

/// About how many rows a plan gives.
pub fn expected_rows(written: &Plan) -> Result<f64> {
    Ok(estimated_rows(&optimize(written)?))
}

pub(crate) fn estimated_rows(optimized: &Plan) -> f64 {
    estimate::Estimator::default().rows(optimized)
}

/// A plan with the same columns and rows that the executor can run.
pub fn optimize(written: &Plan) -> Result<Plan> {
    Ok(distribution::distributed(for_one_process(written)?, true))
}

/// The same, but on a cluster only a sort gives its rows an order.
pub(crate) fn optimize_for_any_order(written: &Plan) -> Result<Plan> {
    Ok(distribution::distributed(for_one_process(written)?, false))
}

fn for_one_process(written: &Plan) -> Result<Plan> {
    let columns = written.columns();
    let plan = inline_shared(&Decorrelator::default().rewrite(&tensors::with_plain_keys(written))?);
    let plan = tensors::lowered(&plan)?;
    let plan = prune(&plan, columns, Spent::Carried);
    let plan = Planner::default().plan(&plan, Vec::new(), Order::Seen);
    Ok(placement::Placer::default().place(&prune(&inline_shared(&plan), columns, Spent::Dropped)))
}
