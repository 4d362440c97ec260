//! Puts a shared plan in its place if it is used once, or if it is cheaper to repeat than to keep.

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use super::terms::{is_costly, is_trivial};
use crate::plan::{Operation, Plan};
use crate::term::Column;

/// A use of a copy of `plan`, with the columns of `plan`.
pub(super) fn shared_as_is(plan: &Plan) -> Plan {
    Plan::new(Operation::Shared(plan.columns().to_vec()), [plan.fresh_copy()])
}

/// - Before: `join(shared(group(xs)), join(shared(ys), shared(ys)))`
/// - After: `join(group(xs), join(ys, copy of ys))`
///
/// Filters and keys can then reach it.
pub(super) fn inline_shared(root: &Plan) -> Plan {
    let mut uses: FxHashMap<Plan, u32> = FxHashMap::default();
    let (mut waiting, mut has_loop) = (vec![root], false);
    while let Some(plan) = waiting.pop() {
        has_loop |= matches!(plan.operation(), Operation::Iterate(_));
        if let Operation::Shared(_) = plan.operation() {
            let uses = uses.entry(plan.inputs()[0].clone()).or_default();
            *uses += 1;
            if *uses > 1 {
                continue;
            }
        }
        waiting.extend(plan.inputs());
    }
    if uses.is_empty() {
        return root.clone();
    }
    // Each round of a loop is a use, and all have to see one draw.
    uses.iter_mut().filter(|it| has_loop && it.0.is_volatile()).for_each(|it| *it.1 += 1);
    Inliner { uses, kept: FxHashMap::default() }.plan(root)
}

struct Inliner {
    uses: FxHashMap<Plan, u32>,
    kept: FxHashMap<Plan, Plan>,
}

impl Inliner {
    fn plan(&mut self, plan: &Plan) -> Plan {
        let Operation::Shared(columns) = plan.operation() else {
            return plan.with_inputs(plan.inputs().iter().map(|input| deeper(|| self.plan(input))));
        };
        let input = &plan.inputs()[0];
        if self.uses[input] == 1 || is_only_a_scan(input) {
            let copy = deeper(|| self.plan(&input.fresh_copy()));
            let terms =
                columns.iter().cloned().zip(copy.columns().iter().map(Column::term)).collect();
            return copy.project(terms);
        }
        if !self.kept.contains_key(input) {
            let inlined = deeper(|| self.plan(input));
            self.kept.insert(input.clone(), inlined);
        }
        plan.with_inputs([self.kept[input].clone()])
    }
}

/// A volatile filter is a costly one.
fn is_only_a_scan(mut plan: &Plan) -> bool {
    for _ in 0..8 {
        match plan.operation() {
            Operation::Scan(..) | Operation::Unit => return true,
            Operation::Project(terms) if terms.iter().all(|(_, term)| is_trivial(term)) => {
                plan = &plan.inputs()[0];
            }
            Operation::Filter(test) if !is_costly(test) => plan = &plan.inputs()[0],
            _ => break,
        }
    }
    false
}
