//! A cheap map or filter that several passes read is computed again in each, rather than stored.
//!
//! - Before: `let y = map(x, f); let s = sum(y); map(y, |e| e / s)`
//! - After: `let s = sum(map(x, f)); map(map(x, f), |e| e / s)`, each half of which then fuses

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use spelter_ir::{Function, Lineage, Op, Value};

use super::grouping::{Graph, regions_with_loops};
use crate::Built;
use crate::facts::{Liveness, region_cost};
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{body, inputs};

/// Writing a vector and reading it back costs about as much as this many instructions.
const MAX_COST: u32 = 32;
/// What reading one more input counts as.
const INPUT_COST: u32 = 6;
const MAX_COPIES: usize = 4;

pub(crate) fn recompute(f: &Function) -> Built<Option<Function>> {
    let (live, lineage) = (Liveness::of(f), Lineage::of(f));
    let mut pass = Recompute::default();
    for region in regions_with_loops(f, &live) {
        pass.survey(f, &Graph::new(f, &live, &lineage, region));
    }
    if pass.repeated.is_empty() { Ok(None) } else { Rewriter::run(f, &live, &mut pass) }
}

#[derive(Default)]
struct Recompute {
    /// The levels at which each loop is to run.
    levels: FxHashMap<Value, BTreeSet<u32>>,
    /// For each vector that is computed more than once, its loop.
    repeated: FxHashMap<Value, Value>,
    copies: FxHashMap<(Value, u32), Value>,
}

impl Recompute {
    fn survey(&mut self, f: &Function, graph: &Graph) {
        // The cost of a loop that could be repeated, with those before it that would be.
        let mut costs: Vec<Option<u32>> = Vec::new();
        for own in &graph.loops {
            let input_cost = |input| {
                graph
                    .streams
                    .get(input)
                    .and_then(|&(producer, _)| costs[producer])
                    .unwrap_or(INPUT_COST)
            };
            let cost = inputs(f, own.value)
                .iter()
                .map(input_cost)
                .fold(region_cost(f, body(f, own.value)), u32::saturating_add);
            let is_plain = f.ty(own.value).as_builder().is_some() && own.only_feeds(f);
            costs.push(is_plain.then_some(cost));
        }
        for (own, cost) in graph.loops.iter().zip(costs).rev() {
            let mut levels: BTreeSet<u32> = own
                .readers()
                .flat_map(|reader| &self.levels[&graph.loops[reader].value])
                .copied()
                .collect();
            if cost.is_some_and(|cost| cost <= MAX_COST) && (2..=MAX_COPIES).contains(&levels.len())
            {
                self.repeated.insert(own.outputs[0].vector, own.value);
            } else {
                levels =
                    [levels.first().copied().filter(|_| own.only_feeds(f)).unwrap_or(own.level)]
                        .into();
            }
            self.levels.insert(own.value, levels);
        }
    }

    /// Copies a loop, with the inputs that are meant for `level`.
    fn copy_at(&mut self, r: &mut Rewriter, for_loop: Value, level: u32) -> Built {
        for &input in inputs(r.old, for_loop) {
            self.copies.get(&(input, level)).inspect(|&&copy| r.bind(input, copy));
        }
        r.blame(for_loop);
        r.copy(self, for_loop)
    }
}

impl Rewrite for Recompute {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        if let Some(&producer) = self.repeated.get(&value) {
            let (initial, appender) = (
                r.old.args(producer)[0],
                r.old.ty(producer).as_builder().expect("it is an appender"),
            );
            for level in self.levels[&producer].clone().into_iter().skip(1) {
                let empty = r.emit(Op::New(appender.clone()), &[])?;
                r.bind(initial, empty);
                let filled = self.copy_at(r, producer, level)?;
                self.copies.insert((value, level), r.emit(Op::Result, &[filled])?);
            }
            let first = r.copy(self, value)?;
            self.copies
                .extend(self.levels[&producer].first().map(|&level| ((value, level), first)));
            return Ok(first);
        }
        match self.levels.get(&value).and_then(BTreeSet::first) {
            Some(&level) => self.copy_at(r, value, level),
            None => r.copy(self, value),
        }
    }
}
