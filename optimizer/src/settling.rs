//! Unrolled steps that leave their state alone once a mask is false stop when it is.
//!
//! - Before: `c = test(x); y = select(c, step(x), x); d = test(y); select(d, step(y), y)`
//! - After: `if(test(x), y = step(x); select(test(y), step(y), y), x)`
//!
//! Array code iterates like this, since it cannot branch. Where `c` is false, `y` is `x`, so `d` is
//! `c` and all the rest folds away. Lanes skip a side that no row takes.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{BinaryOp, Function, Node, Op, Region, UnaryOp, Value, deeper};

use crate::Built;
use crate::facts::{Liveness, cost, is_speculable};
use crate::rewriter::{Rewrite, Rewriter, Unchanged};

/// The least work between two branches, and after the last.
const MIN_WORK: u32 = 36;
/// A settled row may have to finish the step that it is in.
const UNSETTLED_WORK: u32 = 32;
/// Each branch chooses between two sides for each value that leaves it.
const MAX_RESULTS: usize = 16;

pub(crate) fn stop_when_settled(f: &Function) -> Built<Option<Function>> {
    let mut runs = FxHashMap::default();
    f.walk(f.body(), &mut |value| {
        if let Op::For(body) = *f.op(value) {
            runs.extend(Run::of(f, body).map(|run| (body, run)));
        }
    });
    if runs.is_empty() { Ok(None) } else { Rewriter::run(f, &Liveness::of(f), &mut Runs(runs)) }
}

/// The arithmetic of a loop's body that follows from a mask.
struct Run {
    /// In order, from that mask on.
    nodes: Vec<Value>,
    /// The position of each mask to branch on, and the value at which it settles.
    cuts: Vec<(usize, bool)>,
    /// Those of the nodes that others read.
    results: Vec<Value>,
    /// The first of those others.
    reader: Value,
}

impl Run {
    fn of(f: &Function, body: Region) -> Option<Run> {
        let all = f.nodes(body);
        let selects = all.iter().filter(|&&value| *f.op(value) == Op::Select);
        let masks: FxHashSet<Value> = selects.map(|&select| f.args(select)[0]).collect();
        (masks.len() > 2).then_some(())?;
        let steps = Steps {
            f,
            masks,
            nodes: all.iter().map(|&it| (key(f.node(it).clone()), it)).collect(),
        };
        let start = (0..all.len()).find(|&at| steps.settles(&all[at..]).is_some())?;
        let (mut nodes, mut inside) = (vec![all[start]], FxHashSet::from_iter([all[start]]));
        let mut rest = all[start + 1..].iter().copied();
        let reader = rest.by_ref().find(|&value| {
            let follows = f.dependencies(value).any(|it| inside.contains(&it));
            let is_plain = is_arithmetic(f, value);
            if follows && is_plain {
                inside.insert(value);
                nodes.push(value);
            }
            follows && !is_plain
        })?;
        let read = [reader].into_iter().chain(rest).flat_map(|value| f.dependencies(value));
        let results: Vec<_> = read.filter(|value| inside.remove(value)).collect();
        // Branches grow further apart, as a row that has run long is likely to run on.
        let (mut cuts, mut done, mut next) = (Vec::new(), 0, 0);
        for at in 0..nodes.len() {
            if done >= next
                && let Some(settled) = steps.settles(&nodes[at..])
            {
                cuts.push((at, settled));
                next = done + MIN_WORK.max(done / 2);
            }
            done += cost(f, nodes[at]);
        }
        let is_useful = !cuts.is_empty() && (1..=MAX_RESULTS).contains(&results.len());
        (is_useful && is_arithmetic(f, nodes[0])).then_some(Run { nodes, cuts, results, reader })
    }

    /// Emits the nodes from position `start` on, and gives a struct of the results.
    fn write(&self, r: &mut Rewriter, start: usize, cuts: &[(usize, bool)]) -> Built {
        let end = cuts.first().map_or(self.nodes.len(), |&(at, _)| at + 1);
        self.nodes[start..end].iter().try_for_each(|&value| r.rewrite(&mut Unchanged, value))?;
        let Some((&(at, settled), later)) = cuts.split_first() else { return self.finish(r) };
        let mask = r.get(self.nodes[at]);
        r.branch(mask, Some(false), |r, taken| {
            let known = r.literal(taken)?;
            r.bind(self.nodes[at], known);
            if taken != settled {
                return deeper(|| self.write(r, end, later));
            }
            for &value in &self.nodes[end..] {
                r.rewrite(&mut Unchanged, value)?;
                if r.get(value) == mask {
                    r.bind(value, known);
                }
            }
            self.finish(r)
        })
    }

    fn finish(&self, r: &mut Rewriter) -> Built {
        r.emit(Op::Struct, &r.get_all(&self.results))
    }
}

fn is_arithmetic(f: &Function, value: Value) -> bool {
    f.ty(value).as_scalar().is_some() && is_speculable(f, f.op(value), f.args(value))
}

/// What equal nodes have in common.
fn key(mut node: Node) -> Node {
    if matches!(node.op, Op::Binary(op) if op.commutes()) {
        node.args.sort_unstable();
    }
    node
}

/// Foresees what the rewriter would fold and share.
struct Steps<'f> {
    f: &'f Function,
    /// The conditions of the body's selects.
    masks: FxHashSet<Value>,
    nodes: FxHashMap<Node, Value>,
}

impl Steps<'_> {
    /// The value of the first node, if it has one, that leaves little of the others to do.
    fn settles(&self, nodes: &[Value]) -> Option<bool> {
        self.masks.contains(&nodes[0]).then_some(())?;
        [false, true].into_iter().find(|&settled| self.leaves_little(nodes, settled))
    }

    fn leaves_little(&self, nodes: &[Value], settled: bool) -> bool {
        let (f, mut same) = (self.f, FxHashMap::<Value, Value>::default());
        let mut known = FxHashMap::from_iter([(nodes[0], settled)]);
        let (mut all, mut left) = (0u32, 0u32);
        for &value in &nodes[1..] {
            let mut node = f.node(value).clone();
            node.args.iter_mut().for_each(|arg| *arg = *same.get(arg).unwrap_or(arg));
            let truth = |arg| known.get(&arg).copied();
            match (&node.op, &node.args[..]) {
                (Op::Select, &[mask, yes, no]) if let Some(holds) = truth(mask) => {
                    same.insert(value, if holds { yes } else { no });
                }
                (Op::Unary(UnaryOp::Not), &[mask]) if let Some(holds) = truth(mask) => {
                    known.insert(value, !holds);
                }
                (&Op::Binary(op @ (BinaryOp::And | BinaryOp::Or)), args)
                    if args.iter().any(|&arg| truth(arg) == Some(op == BinaryOp::Or)) =>
                {
                    known.insert(value, op == BinaryOp::Or);
                }
                (Op::Cast(_), &[mask]) if truth(mask).is_some() => {}
                _ => match self.nodes.get(&key(node)).filter(|&&equal| equal < value) {
                    Some(&equal) => _ = same.insert(value, *same.get(&equal).unwrap_or(&equal)),
                    None => left = left.saturating_add(cost(f, value)),
                },
            }
            all = all.saturating_add(cost(f, value));
            if left > UNSETTLED_WORK + all / 4 {
                return false;
            }
            // That many steps have shown the pattern.
            if all > 8 * UNSETTLED_WORK && left < all / 4 {
                return true;
            }
        }
        all - left >= MIN_WORK.max(left)
    }
}

struct Runs(FxHashMap<Region, Run>);

impl Rewrite for Runs {
    fn nodes(&mut self, r: &mut Rewriter, region: Region) -> Built<()> {
        let (run, live) = (self.0.remove(&region), r.live);
        let deferred: FxHashSet<_> = run.iter().flat_map(|run| &run.nodes).collect();
        for value in live.nodes(r.old, region).filter(|value| !deferred.contains(value)) {
            if let Some(run) = run.as_ref().filter(|run| run.reader == value) {
                let all = run.write(r, 0, &run.cuts)?;
                for (field, &result) in (0..).zip(&run.results) {
                    let new = r.field(all, field)?;
                    r.bind(result, new);
                }
            }
            r.rewrite(self, value)?;
        }
        Ok(())
    }
}
