//! A loop that reads a running total, but cannot do so in lanes, runs on all threads in blocks.
//!
//! The rows that fill no block come first, in the loop as it was; a short input has only those. Then:
//!
//! 1. Each block's total, in parallel and in lanes.
//! 2. A sequential pass over the totals, which gives the state before each block and after the last.
//! 3. The whole body for each block, in parallel, with a merger of its own that starts from there.
//!
//! Every block is full, so a map writes its output in place.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Hints;
use spelter_ir::{BinaryOp, BuilderType, Function, Op, Type, Value};

use super::prefix::Prefix;
use crate::blocks::Block;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter, Unchanged};
use crate::schedule::Scheduler;
use crate::streams::{body, inputs, outer_loops};
use crate::{Built, Machine};

pub(super) fn share_scans(f: &Function, machine: Machine) -> Built<Option<Function>> {
    let scheduler = Scheduler::new(f, machine);
    let scan = |for_loop| {
        (!scheduler.scans_in_lanes(for_loop)).then_some(())?;
        let prefix = Prefix::of(f, &scheduler.lineage, for_loop)?;
        let (hints, sharing) = (f.hints(for_loop), scheduler.as_stage(for_loop));
        let has_output = prefix.carried.len() < f.ty(for_loop).leaf_count();
        let (block_rows, min_rows) = (sharing.grain as i64, sharing.min_rows as i64);
        let scan = Scan { for_loop, prefix, hints, block_rows, min_rows };
        (has_output && hints.threads.is_none_or(|most| most > 1)).then_some((for_loop, scan))
    };
    let scans: FxHashMap<_, _> = outer_loops(f, f.body()).into_iter().filter_map(scan).collect();
    if scans.is_empty() { Ok(None) } else { Rewriter::run(f, &Liveness::of(f), &mut Scans(scans)) }
}

struct Scans(FxHashMap<Value, Scan>);

impl Rewrite for Scans {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        match self.0.remove(&value) {
            Some(scan) => scan.write(r),
            None => r.copy(self, value),
        }
    }
}

struct Scan {
    for_loop: Value,
    prefix: Prefix,
    hints: Hints,
    block_rows: i64,
    /// Fewer rows than this are not cut into blocks.
    min_rows: i64,
}

impl Scan {
    fn write(&self, r: &mut Rewriter) -> Built {
        let f = r.old;
        let rows = r.emit(Op::Len, &r.get_all(inputs(f, self.for_loop)))?;
        let [zero, block_rows] = [r.literal(0i64)?, r.literal(self.block_rows)?];
        let enough = r.literal(self.min_rows.max(2 * self.block_rows))?;
        let is_long = r.binary(BinaryOp::Ge, rows, enough)?;
        let spare = r.binary(BinaryOp::Rem, rows, block_rows)?;
        let spare = r.emit(Op::Select, &[is_long, spare, rows])?;
        let head = Block::new(r, self.for_loop, zero, spare, spare)?;
        let builder = self.run_block(r, &head, r.get(f.args(self.for_loop)[0]))?;
        r.branch(is_long, None, |r, is_long| {
            if !is_long {
                return Ok(builder);
            }
            let (firsts, mut leaves) =
                (r.emit(Op::Range, &[spare, rows, block_rows])?, r.leaves(builder)?);
            let totals = self.totals(r, firsts)?;
            let states = self.states(r, totals, &mut leaves)?;
            self.run_blocks(r, [firsts, states], &mut leaves)?;
            r.assemble(f.ty(self.for_loop), &mut leaves.into_iter())
        })
    }

    /// For a loop whose rows are blocks.
    fn across_blocks(&self) -> Hints {
        Hints { threads: self.hints.threads, grain: Some(1), lanes: Some(1), ..Hints::default() }
    }

    fn within_block(&self) -> Hints {
        Hints { threads: None, grain: None, ..self.hints }
    }

    fn block(&self, r: &mut Rewriter, first: Value) -> Built<Block> {
        let rows = r.literal(self.block_rows)?;
        Block::new(r, self.for_loop, first, rows, rows)
    }

    /// The old loop over some of its rows.
    fn run_block(&self, r: &mut Rewriter, block: &Block, builder: Value) -> Built {
        let region = body(r.old, self.for_loop);
        r.for_each_with(self.within_block(), builder, &block.inputs, |r, params| {
            block.bind_row(r, params)?;
            r.inline(&mut Unchanged, region, &params[..1])
        })
    }

    /// Step 1. `firsts` has the first row of each block.
    fn totals(&self, r: &mut Rewriter, firsts: Value) -> Built {
        let all = r.emit(Op::New(BuilderType::Appender(self.prefix.totals_type())), &[])?;
        let all = r.for_each_with(self.across_blocks(), all, &[firsts], |r, outer| {
            let (block, empty) = (self.block(r, outer[2])?, self.prefix.empty_totals(r)?);
            let totals = r.for_each_with(self.within_block(), empty, &block.inputs, |r, row| {
                block.bind_row(r, row)?;
                let totals = self.prefix.add_row(r, body(r.old, self.for_loop), row[0])?;
                r.blame(self.for_loop);
                Ok(totals)
            })?;
            let results = r.leaves(totals)?.into_iter().map(|total| r.emit(Op::Result, &[total]));
            let results = results.collect::<Built<Vec<_>>>()?;
            let results = r.assemble(&r.ty(totals).clone(), &mut results.into_iter())?;
            r.emit(Op::Merge, &[outer[0], results])
        })?;
        r.emit(Op::Result, &[all])
    }

    /// Step 2. It gives the states, and brings the carried mergers among `leaves` to their end.
    fn states(&self, r: &mut Rewriter, totals: Value, leaves: &mut [Value]) -> Built {
        let carried = &self.prefix.carried;
        let state = Type::structure(carried.iter().map(|own| own.ty.result()));
        let mut builders: Vec<_> = carried.iter().map(|own| leaves[own.position]).collect();
        builders.push(r.emit(Op::New(BuilderType::Appender(state)), &[])?);
        let builder = r.emit(Op::Struct, &builders)?;
        let builder = r.for_each(builder, &[totals], |r, params| {
            let (mut builders, mut states) = (r.leaves(params[0])?, Vec::new());
            for ((number, own), merger) in (0..).zip(carried).zip(&mut builders) {
                let (peeked, totals) = (r.emit(Op::Peek, &[*merger])?, r.field(params[2], number)?);
                let (same, state) = (r.field(peeked, 0)?, r.field(peeked, 1)?);
                let item = own.item(r, state, totals)?;
                *merger = r.emit(Op::Merge, &[same, item])?;
                states.push(state);
            }
            let states = r.emit(Op::Struct, &states)?;
            builders[carried.len()] = r.emit(Op::Merge, &[builders[carried.len()], states])?;
            r.emit(Op::Struct, &builders)
        })?;
        let builders = r.leaves(builder)?;
        carried.iter().zip(&builders).for_each(|(own, &merger)| leaves[own.position] = merger);
        r.emit(Op::Result, &[builders[carried.len()]])
    }

    /// Step 3, over each block's first row and state. It brings the other `leaves` to their end.
    fn run_blocks(&self, r: &mut Rewriter, blocks: [Value; 2], leaves: &mut [Value]) -> Built<()> {
        let carried = &self.prefix.carried;
        let is_shared = |&position: &usize| carried.iter().all(|own| own.position != position);
        let shared: Vec<_> = (0..leaves.len()).filter(is_shared).collect();
        let pack = |r: &mut Rewriter, leaves: &[Value]| {
            r.emit(Op::Struct, &shared.iter().map(|&at| leaves[at]).collect::<Vec<_>>())
        };
        let unpack = |r: &mut Rewriter, builder, leaves: &mut [Value]| {
            r.leaves(builder)
                .map(|own| shared.iter().zip(own).for_each(|(&at, it)| leaves[at] = it))
        };
        let builder = pack(r, leaves)?;
        let builder = r.for_each_with(self.across_blocks(), builder, &blocks, |r, params| {
            let mut leaves = leaves.to_vec();
            unpack(r, params[0], &mut leaves)?;
            for (number, own) in (0..).zip(carried) {
                let start = [r.emit(Op::New(own.ty.clone()), &[])?, r.field(params[3], number)?];
                leaves[own.position] = r.emit(Op::Merge, &start)?;
            }
            let whole = r.assemble(r.old.ty(self.for_loop), &mut leaves.into_iter())?;
            let block = self.block(r, params[2])?;
            let whole = self.run_block(r, &block, whole)?;
            let leaves = r.leaves(whole)?;
            pack(r, &leaves)
        })?;
        unpack(r, builder, leaves)
    }
}
