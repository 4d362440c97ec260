//! Vertical fusion for a loop that merges any number of elements per row, such as `flatten`: the
//! body of the one loop that reads the vector takes the place of each merge.
//!
//! - Before: `sum(flatten(rows))`
//! - After: `result(for(rows, merger, |b, i, row| for(row, b, |b, j, x| merge(b, x))))`

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{Function, Lineage, Op, Value};

use super::grouping::regions_with_loops;
use crate::Built;
use crate::facts::{Liveness, region_size};
use crate::manner::Manner;
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{Stream, body, fresh_appender_loop, inputs, is_for};

/// The most nodes that copying the reader's body to further merges may add.
const MAX_GROWTH: usize = 200;

pub(crate) fn fuse_nested(f: &Function) -> Built<Option<Function>> {
    let live = Liveness::of(f);
    let regions = regions_with_loops(f, &live);
    if regions.is_empty() {
        return Ok(None);
    }
    let (lineage, mut pass, mut uses) =
        (Lineage::of(f), Nested::default(), vec![0u32; f.value_count()]);
    for value in live.all(f) {
        let results = f.op(value).regions().iter().map(|&region| f.result(region));
        f.args(value).iter().copied().chain(results).for_each(|used| uses[used.index()] += 1);
    }
    uses[f.result(f.body()).index()] += 1;
    for region in regions {
        let loops: FxHashSet<_> = live.nodes(f, region).filter(|&value| is_for(f, value)).collect();
        for reader in live.nodes(f, region).filter(|value| loops.contains(value)) {
            let &[vector] = inputs(f, reader) else { continue };
            let Some((producer, _)) = fresh_appender_loop(f, vector) else { continue };
            let applies = uses[vector.index()] == 1
                && uses[producer.index()] == 1
                && loops.contains(&producer)
                && f.ty(producer).as_builder().is_some()
                && Stream::of(f, vector).is_none()
                && !live.is_live(f.params(body(f, reader))[1])
                && !pass.producers.contains_key(&producer)
                // The reader's loop goes, and its hints would with it.
                && f.hints(reader) == Default::default()
                && Manner::of(f, &lineage, producer).with(Manner::of(f, &lineage, reader)).is_some();
            if applies {
                pass.choose(f, &lineage, producer, reader);
            }
        }
    }
    if pass.producers.is_empty() { Ok(None) } else { Rewriter::run(f, &live, &mut pass) }
}

#[derive(Default)]
struct Nested {
    /// The producer of each reader.
    producers: FxHashMap<Value, Value>,
    /// The producers, which are written in their readers' places.
    moved: FxHashSet<Value>,
    /// The reader that replaces each merge.
    readers: FxHashMap<Value, Value>,
}

impl Nested {
    fn choose(&mut self, f: &Function, lineage: &Lineage, producer: Value, reader: Value) {
        let (appender, mut merges) = (f.leaf(f.params(body(f, producer))[0], 0), Vec::new());
        f.walk(body(f, producer), &mut |value| {
            if *f.op(value) == Op::Merge
                && lineage.origins(f.leaf(value, 0)).any(|origin| origin == appender)
            {
                merges.push((value, reader));
            }
        });
        if merges.len().saturating_sub(1) * region_size(f, body(f, reader)) <= MAX_GROWTH {
            self.producers.insert(reader, producer);
            self.moved.insert(producer);
            self.readers.extend(merges);
        }
    }
}

impl Rewrite for Nested {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let f = r.old;
        if self.moved.contains(&value) {
            // Its empty appender goes unread.
            return Ok(r.get(f.args(value)[0]));
        }
        if let Some(&producer) = self.producers.get(&value) {
            r.blame(producer);
            let builder = r.get(f.args(value)[0]);
            return r.for_each_with(
                f.hints(producer),
                builder,
                &r.get_all(inputs(f, producer)),
                |r, params| r.inline(self, body(f, producer), params),
            );
        }
        let Some(&reader) = self.readers.get(&value) else { return r.copy(self, value) };
        let (args, unused_index) = (r.get_all(f.args(value)), r.literal(0i64)?);
        let guard = args.get(2).map_or_else(|| r.literal(true), |&guard| Ok(guard))?;
        r.branch(guard, None, |r, merges| {
            if merges {
                r.inline(self, body(f, reader), &[args[0], unused_index, args[1]])
            } else {
                Ok(args[0])
            }
        })
    }
}
