//! A loop of too few rows to share leaves the threads to the long loops within it.
//!
//! - Before: `map(rows, |row| sum(row))`
//! - After: `@(threads: 1) map(rows, ..)` if the rows are few and one is long enough to share,
//!   `@(grain: 1) map(rows, ..)` if they are only long enough together, and else the loop as it was
//!
//! Only the first is split again, and only a few levels down, so code grows by a bounded factor.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::schedule::Hints;
use spelter_ir::{BinaryOp, BuilderType, Function, MergeOp, Op, Scalar, Value};

use super::needed_for;
use crate::facts::{Liveness, is_speculable, nests_deeper, region_size};
use crate::manner::carried;
use crate::rewriter::{Rewrite, Rewriter, Unchanged};
use crate::schedule::{Scheduler, is_short};
use crate::streams::{Stream, body, inputs, outer_loops};
use crate::{Built, Machine};

/// How many loops of a nest may give way.
const MAX_LEVELS: usize = 2;
/// A deeper or larger nest is not worth compiling twice.
const MAX_DEPTH: usize = 5;
const MAX_SIZE: usize = 1500;
/// Fewer rows than this would not fill a large machine, though they may be worth sharing.
const FEW_ROWS: u64 = 64;
/// The same, where nothing shows that an inner loop is long enough to take their place.
const VERY_FEW_ROWS: u64 = 8;

pub(super) fn share_inner_loops(f: &Function, machine: Machine) -> Built<Option<Function>> {
    if machine.grain.is_some() {
        return Ok(None);
    }
    let (scheduler, mut splits) = (Scheduler::new(f, machine), FxHashMap::default());
    let mut loops = outer_loops(f, f.body());
    for _ in 0..MAX_LEVELS {
        for for_loop in std::mem::take(&mut loops) {
            if let Some(split) = Split::of(f, &scheduler, for_loop) {
                splits.insert(for_loop, split);
                loops.extend(outer_loops(f, body(f, for_loop)));
            }
        }
    }
    if splits.is_empty() {
        Ok(None)
    } else {
        Rewriter::run(f, &Liveness::of(f), &mut Nesting { splits })
    }
}

/// When a loop gives way.
struct Split {
    /// It has fewer rows than this.
    rows: u64,
    /// And one of these is long enough, if they can all be measured beforehand.
    inner: Option<Lengths>,
}

struct Lengths {
    /// An input of each inner loop, and the rows from which that loop is shared.
    inputs: Vec<(Value, u64)>,
    /// The nodes of the outer loop that they need.
    needed: FxHashSet<Value>,
}

impl Split {
    fn of(f: &Function, scheduler: &Scheduler, for_loop: Value) -> Option<Split> {
        let (region, hints) = (body(f, for_loop), f.hints(for_loop));
        let can_share = |value| {
            f.hints(value).threads.is_none_or(|most| most > 1)
                && carried(f, &scheduler.lineage, value).is_empty()
        };
        let is_steered = (Hints { predicate: None, interleave: None, ..hints }) != Hints::default();
        let is_large = nests_deeper(f, region, MAX_DEPTH) || region_size(f, region) > MAX_SIZE;
        if is_steered || is_large || !can_share(for_loop) {
            return None;
        }
        let mut long = Vec::new();
        f.walk(region, &mut |value| {
            if matches!(f.op(value), Op::For(_)) && !is_short(f, value) && can_share(value) {
                long.push((inputs(f, value)[0], scheduler.as_stage(value).min_rows));
            }
        });
        if long.is_empty() {
            return None;
        }
        let inner = Lengths::of(f, for_loop, long);
        let few = if inner.is_some() { FEW_ROWS } else { VERY_FEW_ROWS };
        Some(Split { rows: scheduler.as_stage(for_loop).min_rows.max(few), inner })
    }
}

impl Lengths {
    fn of(f: &Function, for_loop: Value, mut long: Vec<(Value, u64)>) -> Option<Lengths> {
        let region = body(f, for_loop);
        let always: FxHashSet<_> = f.nodes(region).iter().copied().collect();
        // A map or a filter that the row makes is no longer than its source.
        for (input, _) in &mut long {
            while let Some(stream) = Stream::of(f, *input).filter(|_| always.contains(input)) {
                *input = inputs(f, stream.producer)[0];
            }
        }
        let needed = needed_for(f, region, long.iter().map(|&(input, _)| input))?;
        let mut inner_params = FxHashSet::<Value>::default();
        f.walk(region, &mut |node| {
            inner_params.extend(f.op(node).regions().iter().flat_map(|&own| f.params(own)))
        });
        let is_cheap_and_safe = |&value: &Value| {
            let op = f.op(value);
            op.regions().is_empty()
                && !f.ty(value).holds_builder()
                && (always.contains(&value) || is_speculable(f, op, f.args(value)))
        };
        let args = needed.iter().flat_map(|&value| f.args(value));
        let mut read = args.chain(long.iter().map(|(input, _)| input));
        let varies = read.any(|value| inner_params.contains(value));
        (!varies && needed.iter().all(is_cheap_and_safe))
            .then_some(Lengths { inputs: long, needed })
    }

    /// The longest in any row of `for_loop`, as a fraction of the length from which it is shared.
    fn load(&self, r: &mut Rewriter, for_loop: Value) -> Built {
        let (f, region) = (r.old, body(r.old, for_loop));
        let mut nodes = Vec::new();
        f.walk(region, &mut |value| nodes.extend(self.needed.get(&value)));
        let most =
            r.emit(Op::New(BuilderType::Merger(Scalar::F64.into(), MergeOp::Max.into())), &[])?;
        let plainly = Hints { threads: Some(1), lanes: Some(1), ..Hints::default() };
        let most = r.over_rows_of(for_loop, plainly, most, |r, params| {
            f.params(region).iter().zip(params).for_each(|(&old, &new)| r.bind(old, new));
            nodes.into_iter().try_for_each(|value| r.rewrite(&mut Unchanged, value))?;
            r.blame(for_loop);
            self.inputs.iter().try_fold(params[0], |most, &(input, min_rows)| {
                let rows = r.emit(Op::Len, &[r.get(input)])?;
                let [rows, enough] =
                    [r.emit(Op::Cast(Scalar::F64), &[rows])?, r.literal(min_rows as f64)?];
                let load = r.binary(BinaryOp::Div, rows, enough)?;
                r.emit(Op::Merge, &[most, load])
            })
        })?;
        r.emit(Op::Result, &[most])
    }
}

struct Nesting {
    splits: FxHashMap<Value, Split>,
}

impl Rewrite for Nesting {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let Some(split) = self.splits.remove(&value) else { return r.copy(self, value) };
        let rows = r.emit(Op::Len, &[r.get(inputs(r.old, value)[0])])?;
        let limit = r.literal(split.rows as i64)?;
        let is_short = r.binary(BinaryOp::Lt, rows, limit)?;
        let hints = r.old.hints(value);
        let (alone, fine) =
            (Hints { threads: Some(1), ..hints }, Hints { grain: Some(1), ..hints });
        let Some(inner) = &split.inner else {
            return r.branch(is_short, None, |r, is_short| match is_short {
                true => r.copy_loop(self, value, alone),
                false => r.copy(&mut Unchanged, value),
            });
        };
        let load = r.branch(is_short, None, |r, is_short| match is_short {
            true => inner.load(r, value),
            false => r.literal(0.0),
        })?;
        let [rows, enough] = [r.emit(Op::Cast(Scalar::F64), &[rows])?, r.literal(1.0)?];
        let total = r.binary(BinaryOp::Mul, load, rows)?;
        let [one_is_long, all_are_long] =
            [r.binary(BinaryOp::Ge, load, enough)?, r.binary(BinaryOp::Ge, total, enough)?];
        r.branch(one_is_long, None, |r, one_is_long| match one_is_long {
            true => r.copy_loop(self, value, alone),
            false => r.branch(all_are_long, None, |r, all_are_long| match all_are_long {
                true => r.copy_loop(&mut Unchanged, value, fine),
                false => r.copy(&mut Unchanged, value),
            }),
        })
    }
}
