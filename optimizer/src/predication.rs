//! Predication: an `if` becomes selects and guarded merges, so that nothing has to branch.
//!
//! - Before: `if(x > 0, merge(b, x * x), b)`, `if(c, merge(b, x), merge(b, y))`
//! - After: a merge of `x * x` guarded by `x > 0`, `merge(b, select(c, x, y))`
//!
//! A side that is costly or may fault stays under its condition, but its merges still come out.
//! A loop's merges then stand directly in its body, which is the form that fusion looks for.

use rustc_hash::FxHashSet;
use spelter_ir::{Function, Lineage, Op, Region, Type, UnaryOp, Value, deeper};

use crate::Built;
use crate::facts::{Liveness, is_speculable, region_cost};
use crate::manner::vecmerger_monoid;
use crate::rewriter::{Rewrite, Rewriter};

/// A side that costs more than this is not run on speculation, unless the user asks.
const MAX_SPECULATED_COST: u32 = 20;

pub(crate) fn predicate(f: &Function) -> Built<Option<Function>> {
    let (live, lineage) = (Liveness::of(f), Lineage::of(f));
    let is_vecmerger = |leaf: &Type| vecmerger_monoid(leaf).is_some();
    let applies = |&value: &Value| match *f.op(value) {
        Op::If { predicate: Some(false), .. } => false,
        // Nothing will fuse, and an index that came out of the branch would no longer look consecutive.
        Op::If { .. } if f.writes_in_place() && f.ty(value).any_leaf(&is_vecmerger) => false,
        Op::If { .. } if f.ty(value).holds_builder() => merges_can_leave(f, &lineage, value),
        Op::If { branches, predicate } => {
            branches.iter().all(|&side| speculates(f, side, predicate, |_| false))
        }
        _ => false,
    };
    let chosen: FxHashSet<Value> = live.all(f).into_iter().filter(applies).collect();
    if chosen.is_empty() {
        Ok(None)
    } else {
        Rewriter::run(f, &live, &mut Predication { chosen, lineage, held: None })
    }
}

/// Whether to run a side whatever its condition, leaving aside the merges that are held.
fn speculates(
    f: &Function,
    side: Region,
    predicate: Option<bool>,
    is_held: impl Fn(Value) -> bool,
) -> bool {
    let is_unsafe = |value| match f.op(value) {
        Op::If { predicate, .. } => *predicate == Some(false),
        Op::Merge => !is_held(value),
        op => !is_speculable(f, op, f.args(value)),
    };
    !f.nodes(side).iter().any(|&value| f.any_within(value, &is_unsafe))
        && (predicate == Some(true) || region_cost(f, side) <= MAX_SPECULATED_COST)
}

/// Whether the `if` gives back the same builders on both sides, having only merged into them.
fn merges_can_leave(f: &Function, lineage: &Lineage, branch: Value) -> bool {
    let origins = |value| {
        f.builder_positions(value)
            .into_iter()
            .map(move |index| lineage.origin(f.leaf(value, index)))
    };
    let passed: FxHashSet<_> = origins(branch).collect();
    fn only_merges(f: &Function, branch: Value, is_passed: &impl Fn(Value) -> Vec<bool>) -> bool {
        f.op(branch).regions().iter().flat_map(|&side| f.nodes(side)).all(|&value| {
            match *f.op(value) {
                Op::Merge | Op::Struct | Op::Field(_) => true,
                Op::If { predicate, .. } if is_passed(value).contains(&true) => {
                    predicate != Some(false)
                        && !is_passed(value).contains(&false)
                        && deeper(|| only_merges(f, value, is_passed))
                }
                // Any other use of a builder that is passed through must show in the node's own value.
                _ => !is_passed(value).contains(&true),
            }
        })
    }
    let is_passed = |value| origins(value).map(|origin| passed.contains(&origin)).collect();
    passed.iter().all(|origin| origin.value != branch) && only_merges(f, branch, &is_passed)
}

/// A merge that waits for the end of the outermost `if` that it is leaving.
#[derive(Clone, Copy)]
struct Held {
    builder: Value,
    item: Value,
    guard: Value,
}

/// The merges so far on one side of an `if`, and the builders whose merges are held.
struct Holding {
    builders: Vec<spelter_ir::Leaf>,
    merges: Vec<Held>,
}

struct Predication {
    chosen: FxHashSet<Value>,
    lineage: Lineage,
    held: Option<Holding>,
}

impl Rewrite for Predication {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        match r.old.op(value) {
            Op::Merge if self.is_held(r.old, value) => {
                let args = r.get_all(r.old.args(value));
                let guard = args.get(2).map_or_else(|| r.literal(true), |&guard| Ok(guard))?;
                self.hold([Held { builder: args[0], item: args[1], guard }]);
                Ok(args[0])
            }
            Op::If { .. } if self.chosen.contains(&value) => self.flatten(r, value),
            _ => r.copy(self, value),
        }
    }
}

impl Predication {
    fn origins(&self, f: &Function, value: Value) -> Vec<spelter_ir::Leaf> {
        f.builder_positions(value)
            .into_iter()
            .map(|index| self.lineage.origin(f.leaf(value, index)))
            .collect()
    }

    fn is_held(&self, f: &Function, value: Value) -> bool {
        let first = self.origins(f, value).first().copied();
        self.held
            .as_ref()
            .zip(first)
            .is_some_and(|(holding, origin)| holding.builders.contains(&origin))
    }

    fn hold(&mut self, merges: impl IntoIterator<Item = Held>) {
        self.held.as_mut().expect("merges are being held").merges.extend(merges);
    }

    fn flatten(&mut self, r: &mut Rewriter, branch: Value) -> Built {
        let (f, condition) = (r.old, r.get(r.old.args(branch)[0]));
        let fails = r.emit(Op::Unary(UnaryOp::Not), &[condition])?;
        let (yes, yes_merges) = self.side(r, branch, 0, condition)?;
        let (no, no_merges) = self.side(r, branch, 1, fails)?;
        let merges = pair_up(r, [condition, fails], yes_merges, no_merges)?;
        let choose = |(yes, no)| r.emit(Op::Select, &[condition, yes, no]);
        let mut leaves = yes.into_iter().zip(no).map(choose).collect::<Built<Vec<_>>>()?;
        if self.is_held(f, branch) {
            self.hold(merges);
        } else {
            let before = leaves.clone();
            for Held { builder, item, guard } in merges {
                let at = before
                    .iter()
                    .position(|&leaf| leaf == builder)
                    .expect("the builder is given back");
                leaves[at] = r.emit(Op::Merge, &[leaves[at], item, guard])?;
            }
        }
        r.assemble(f.ty(branch), &mut leaves.into_iter())
    }

    /// The leaves of a side's result, in which builders are unchanged, and the merges that it holds.
    fn side(
        &mut self,
        r: &mut Rewriter,
        branch: Value,
        number: usize,
        condition: Value,
    ) -> Built<(Vec<Value>, Vec<Held>)> {
        let f = r.old;
        let Op::If { branches, predicate } = *f.op(branch) else { unreachable!("it is an `if`") };
        let outer =
            self.held.replace(Holding { builders: self.origins(f, branch), merges: Vec::new() });
        let compute = |pass: &mut Self, r: &mut Rewriter| {
            let result = r.inline(pass, branches[number], &[])?;
            let held = pass.held.iter().flat_map(|holding| &holding.merges);
            let parts = held.flat_map(|merge| [merge.builder, merge.item, merge.guard]);
            Ok(r.leaves(result)?.into_iter().chain(parts).collect::<Vec<_>>())
        };
        // A builder must be named outside the side, to be the same value on both.
        for captured in
            f.captures(branch).into_iter().filter(|&captured| f.ty(captured).holds_builder())
        {
            r.leaves(r.get(captured))?;
        }
        let mut values =
            if speculates(f, branches[number], predicate, |merge| self.is_held(f, merge)) {
                compute(self, r)
            } else {
                r.only_if(condition, |r| compute(self, r), |_| None)
            }?;
        self.held = outer;
        let merges = values.split_off(f.ty(branch).leaf_count());
        Ok((
            values,
            merges
                .chunks(3)
                .map(|parts| Held { builder: parts[0], item: parts[1], guard: parts[2] })
                .collect(),
        ))
    }
}

/// A merge on one side and one into the same builder on the other become a single merge.
fn pair_up(
    r: &mut Rewriter,
    [holds, fails]: [Value; 2],
    yes: Vec<Held>,
    mut no: Vec<Held>,
) -> Built<Vec<Held>> {
    let mut merges = Vec::new();
    for one in yes {
        merges.push(
            match no.iter().position(|other| other.builder == one.builder).map(|at| no.remove(at)) {
                Some(other) => Held {
                    item: r.emit(Op::Select, &[holds, one.item, other.item])?,
                    guard: r.emit(Op::Select, &[holds, one.guard, other.guard])?,
                    ..one
                },
                None => Held { guard: r.and(holds, one.guard)?, ..one },
            },
        );
    }
    for other in no {
        merges.push(Held { guard: r.and(fails, other.guard)?, ..other });
    }
    Ok(merges)
}
