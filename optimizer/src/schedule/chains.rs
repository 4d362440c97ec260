//! Which recurrences are worth running from guessed states, several blocks of rows at once.
//!
//! A row that ran from a wrong guess must do no harm, and be undone by running it again. So nothing
//! that depends on the state may fault or branch, and each row writes its own places in the output.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Merges;
use spelter_ir::{Access, BinaryOp, BuilderType, Monoid, Op, Type, Value};

use super::{Scheduler, is_short};
use crate::facts::{cost, is_bulk, is_speculable};
use crate::manner::peeks_element;
use crate::streams::body;

const MAX_CHAINS: u32 = 4;
/// The states of all chains have to stay in registers.
const MAX_WORDS: u32 = 12;
/// The body is compiled several times over.
const MAX_WORK: u32 = 100;
/// The instructions that a processor starts in one cycle, and the cycles until a float is ready.
const WIDTH: u32 = 4;
const FLOAT_LATENCY: u32 = 3;

impl Scheduler<'_> {
    /// As many as fit in the time that one spends waiting for its state, so that wrong guesses cost
    /// next to nothing.
    pub(super) fn chains(&self, for_loop: Value, merges: &[Merges]) -> Option<usize> {
        let (f, mut words) = (self.f, 0);
        for (index, leaf) in f.ty(for_loop).leaves().into_iter().enumerate() {
            match (leaf.as_builder()?, merges[index]) {
                (BuilderType::Merger(state, Monoid::Last), _) => {
                    (!state.any_leaf(&|leaf: &Type| leaf.as_scalar().is_none())).then_some(())?;
                    words += state.leaf_count() as u32;
                }
                (BuilderType::Appender(_), Merges::Exactly(_)) => {}
                (BuilderType::VecMerger(_, Monoid::Last), _) => {
                    let new = self.lineage.in_place_origin(f, f.leaf(for_loop, index))?;
                    (!self.repeated.contains(&new)).then_some(())?;
                }
                _ => return None,
            }
        }
        let is_steered = f.hints(for_loop).interleave == Some(1);
        let mut read = f.dependencies(for_loop);
        read.all(|vector| f.access(vector) != Access::InPlace).then_some(())?;
        (words > 0 && !is_steered && !is_short(f, for_loop)).then_some(())?;
        let (latency, work) = self.timing(for_loop)?;
        let chains = (WIDTH * latency).div_ceil(work.max(1)).min(MAX_CHAINS).min(MAX_WORDS / words);
        (chains > 1 && work <= MAX_WORK).then_some(chains as usize)
    }

    /// The cycles from one state to the next, and the instructions of a row, if a row can be guessed.
    fn timing(&self, for_loop: Value) -> Option<(u32, u32)> {
        let (f, mut ready) = (self.f, FxHashMap::<Value, u32>::default());
        let (mut latency, mut work) = (0, 0u32);
        for &value in f.nodes(body(f, for_loop)) {
            let (op, args) = (f.op(value), f.args(value));
            let start = args.iter().filter_map(|arg| ready.get(arg)).max().copied();
            let is_float = f.ty(value).as_scalar().is_some_and(|scalar| scalar.is_float());
            match op {
                Op::Peek if peeks_element(f, value) => return None,
                Op::Peek => _ = ready.insert(value, 0),
                Op::Merge if let Some(BuilderType::Merger(..)) = f.ty(value).as_builder() => {
                    latency = latency.max(start.unwrap_or(0));
                }
                Op::Merge if let Some(BuilderType::VecMerger(..)) = f.ty(value).as_builder() => {
                    let index = f.leaf(args[1], 0).value;
                    args[2..]
                        .iter()
                        .chain([&index])
                        .all(|it| !ready.contains_key(it))
                        .then_some(())?;
                    work += 1;
                }
                Op::Merge => work += 1,
                Op::New(_) | Op::Vector(_) | Op::Foreign(_) => return None,
                _ if is_bulk(op) || !op.regions().is_empty() => return None,
                _ => {
                    let own = if *op == Op::Lookup { 1 } else { cost(f, value) };
                    work = work.saturating_add(own);
                    if let Some(start) = start {
                        is_speculable(f, op, args).then_some(())?;
                        let is_slow = is_float || *op == Op::Binary(BinaryOp::Mul);
                        let delay = if is_slow && own > 0 { own.max(FLOAT_LATENCY) } else { own };
                        ready.insert(value, start + delay);
                    }
                }
            }
        }
        Some((latency, work))
    }
}
