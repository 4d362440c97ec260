//! Finds work for threads in loops that, as they stand, would leave all but one idle.
//!
//! These passes follow fusion, and copy loops. What runs depends on lengths and never on the number
//! of threads, so a result has the same bits on any number.

mod nesting;
mod prefix;
mod scan;

use rustc_hash::FxHashSet;
use spelter_ir::{Function, Op, Region, Value};

use crate::{Machine, run};
pub(crate) use prefix::Prefix;

/// Takes an [optimized](crate::optimize) function.
pub(crate) fn parallelize(f: Function, machine: Machine) -> Function {
    if f.is_cut_by_hand() {
        return f;
    }
    let f = run("parallel scan", |f| scan::share_scans(f, machine), &f).unwrap_or(f);
    run("nested parallelism", |f| nesting::share_inner_loops(f, machine), &f).unwrap_or(f)
}

/// What a second loop over the rows of `body` has to compute for `wanted`, those included. None if
/// that takes the loop's builder, or a call that may have effects.
pub(crate) fn needed_for(
    f: &Function,
    body: Region,
    wanted: impl IntoIterator<Item = Value>,
) -> Option<FxHashSet<Value>> {
    let mut inside = FxHashSet::default();
    f.walk(body, &mut |value| _ = inside.insert(value));
    let (mut needed, mut pending) = (FxHashSet::default(), Vec::from_iter(wanted));
    let calls = |value| matches!(f.op(value), Op::Foreign(_));
    while let Some(value) = pending.pop() {
        if inside.contains(&value) && needed.insert(value) {
            (!f.any_within(value, &calls)).then_some(())?;
            pending.extend(f.dependencies(value));
        } else if value == f.params(body)[0] {
            return None;
        }
    }
    Some(needed)
}
