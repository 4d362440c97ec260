//! Size inference: the length of a vector that a loop makes is known without making it.
//!
//! - Before: `len(map(xs, f))`, `len(filter(xs, p))`
//! - After: `len(xs)`, and a loop that counts, which then fuses with the filter.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{BuilderType, Function, MergeOp, Op, Region, Type, Value};

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{Stream, inputs};

/// A length that rests on more vectors than this is left as it is.
const MAX_SOURCES: usize = 64;

pub(crate) fn infer_lengths(f: &Function) -> Built<Option<Function>> {
    let live = Liveness::of(f);
    let mut sizes = Sizes::default();
    sizes.survey(f, &live, f.body());
    if sizes.lengths.is_empty() { Ok(None) } else { Rewriter::run(f, &live, &mut sizes) }
}

#[derive(Default)]
struct Sizes {
    /// For each map, the vectors and iterators that are as long, and are not maps themselves.
    sources: FxHashMap<Value, Vec<Value>>,
    /// The `Len` nodes to replace: what to measure instead, and whether by counting.
    lengths: FxHashMap<Value, (Vec<Value>, bool)>,
}

impl Sizes {
    fn survey(&mut self, f: &Function, live: &Liveness, region: Region) {
        let mut filters = FxHashSet::default();
        for value in live.nodes(f, region) {
            match Stream::of(f, value) {
                Some(Stream { guard: Some(_), .. }) => _ = filters.insert(value),
                Some(map) => {
                    let sources = self.sources_of(inputs(f, map.producer));
                    self.sources.extend((sources.len() <= MAX_SOURCES).then_some((value, sources)));
                }
                None if *f.op(value) == Op::Len => {
                    let sources = self.sources_of(f.args(value));
                    let counts = sources.iter().all(|source| filters.contains(source));
                    if counts || sources != f.args(value) {
                        self.lengths.insert(value, (sources, counts));
                    }
                }
                None => f
                    .op(value)
                    .regions()
                    .iter()
                    .for_each(|&inner| spelter_ir::deeper(|| self.survey(f, live, inner))),
            }
        }
    }

    fn sources_of(&self, vectors: &[Value]) -> Vec<Value> {
        let mut seen = FxHashSet::default();
        let all = vectors.iter().flat_map(|vector| {
            self.sources.get(vector).map_or(std::slice::from_ref(vector), Vec::as_slice)
        });
        all.copied().filter(|&source| seen.insert(source)).collect()
    }
}

impl Rewrite for Sizes {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let Some((sources, counts)) = self.lengths.get(&value) else { return r.copy(self, value) };
        let sources = r.get_all(sources);
        if !counts {
            return r.emit(Op::Len, &sources);
        }
        let (counter, one) = (
            r.emit(Op::New(BuilderType::Merger(Type::I64, MergeOp::Add.into())), &[])?,
            r.literal(1i64)?,
        );
        let counted =
            r.for_each(counter, &sources, |r, params| r.emit(Op::Merge, &[params[0], one]))?;
        r.emit(Op::Result, &[counted])
    }
}
