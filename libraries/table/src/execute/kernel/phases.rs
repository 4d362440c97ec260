//! The loops of a kernel. Threads share blocks of rows, and a block goes through *phases*: loops in
//! lanes, each of which packs what the next needs of the rows that passed its filters.
//!
//! A phase ends where the schedule says that too many lanes would idle, before a native, and before
//! a row meets its several matches.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::ir::BinaryOp::{Add, And, Ge, Max, Min, Mul, Sub};
use spelter::ir::schedule::Hints;
use spelter::ir::{BuilderType, Foreign, Op, Value};
use spelter::{Data, MergeOp, Scalar, Settings, Type};

use super::cell::{Cell, Held, Integer, width_for};
use super::draft::Compiled;
use super::host::{self, Host, Site, WINDOW};
use super::{Draft, Emitter, Phase};
use crate::execute::comprehension::{Definition, Run, Step};
use crate::execute::schedule::Schedule;
use crate::native::Native;
use crate::storage::Owner;
use crate::term::Term;
use crate::{Class, Result};

/// Fewer rows than this are not shared, which saves compiling a kernel for other threads.
const SHARED_ROWS: usize = 8192;
const BLOCKS_IN_A_PIECE: u64 = 2;

pub(super) struct OpenLoop {
    inputs: Vec<Value>,
    hints: Hints,
}

/// A builder, and what each row that is alive merges into it.
pub(super) type Sink = (BuilderType, Value);

/// The cells that go on to the next phase.
struct Carried {
    cells: Vec<(Term, Cell)>,
    /// The place of each of their values in a packed row.
    fields: FxHashMap<Value, usize>,
    rows: Value,
}

impl<'a> Emitter<'a> {
    /// Emits all the steps, and leaves the last phase open for the outputs.
    pub(super) fn begin(schedule: &'a Schedule, settings: &Settings) -> Emitter<'a> {
        let (draft, host) = (Draft::default(), Host::new(settings));
        let mut emitter = Emitter {
            draft,
            schedule,
            host,
            loops: Vec::new(),
            batch: None,
            phase: Phase::default(),
        };
        emitter.open_source();
        for (at, planned) in schedule.steps.iter().enumerate() {
            emitter.prepare(at);
            match &planned.step {
                Step::Filter { term, .. } => emitter.filter(term),
                Step::Expand { run, keeps_misses } => emitter.expand(at, run, *keeps_misses),
            }
        }
        emitter.prepare(schedule.steps.len());
        emitter
    }

    /// Merges each row into `sinks`, and runs the kernel. `outcome` makes its result of theirs.
    pub(super) fn end(
        self,
        sinks: Vec<Sink>,
        outcome: impl FnOnce(&mut Draft, Vec<Value>) -> Value,
        settings: &Settings,
    ) -> Result<(Data<'static>, Vec<Owner>)> {
        let (compiled, host) = self.compile(sinks, outcome, settings)?;
        // SAFETY: vectors are sound, and are read at rows of a block, at codes, and at slots and
        // positions of an index, which cells keep in range. Calls are made as `host` wants them.
        let outcome = unsafe { compiled.run(settings) };
        Ok((outcome.map_err(|error| host.error().unwrap_or(error))?, compiled.owners))
    }

    /// As [`Self::end`], but it is not yet run.
    pub(super) fn compile(
        mut self,
        sinks: Vec<Sink>,
        outcome: impl FnOnce(&mut Draft, Vec<Value>) -> Value,
        settings: &Settings,
    ) -> Result<(Compiled, Host)> {
        let results = self.close_loops(self.loops.len(), sinks);
        let result = outcome(&mut self.draft, results);
        self.draft.owners.push(self.host.0.clone());
        Ok((self.draft.compile(result, settings)?, self.host))
    }

    pub(super) fn open_loop(&mut self, inputs: Vec<Value>, hints: Hints) -> Vec<Value> {
        let element =
            |&input: &Value| self.draft.ty(input).element().cloned().unwrap_or(Type::BOOL);
        let params =
            self.draft.open([Type::I64].into_iter().chain(inputs.iter().map(element)).collect());
        self.loops.push(OpenLoop { inputs, hints });
        params
    }

    pub(super) fn phase_hints(&self) -> Hints {
        Hints { lanes: Some(32), threads: Some(1), ..Hints::default() }
    }

    pub(super) fn range(&mut self, end: Value, stride: usize) -> Value {
        let (zero, stride) = (self.draft.constant(0i64), self.draft.constant(stride as i64));
        self.draft.push(Op::Range, &[zero, end, stride])
    }

    fn open_source(&mut self) {
        let schedule = self.schedule;
        let threads =
            (schedule.rows() < SHARED_ROWS && schedule.most_rows < SHARED_ROWS as u64).then_some(1);
        if schedule.is_repeated {
            return self.open_even_blocks();
        }
        let Some(blocks) = &schedule.blocks else {
            let (start, rows) =
                (self.draft.constant(0i64), self.draft.argument(schedule.rows() as i64));
            let (all, hints) =
                (self.range(rows, 1), Hints { threads, block_rows: Some(1), ..Hints::default() });
            let row = self.open_loop(vec![all], hints)[0];
            return self.begin_contiguous(start, row);
        };
        let count = self.draft.argument(blocks.starts.len() as i64);
        let block = self.open_blocks(count, threads);
        let mut own = |numbers: &Vec<i64>| {
            let table = self.draft.table(numbers.clone());
            self.draft.lookup(table, block)
        };
        let (start, rows) = (own(&blocks.starts), own(&blocks.lengths));
        self.batch = (schedule.batches.len() > 1).then(|| own(&blocks.batches));
        let all = self.range(rows, 1);
        let within = self.open_loop(vec![all], self.phase_hints())[0];
        self.begin_contiguous(start, within);
    }

    /// Gives the number of the block.
    fn open_blocks(&mut self, count: Value, threads: Option<u32>) -> Value {
        let (all, block_rows) = (self.range(count, 1), Some(self.schedule.yield_of_a_block()));
        let hints = Hints {
            threads,
            grain: Some(BLOCKS_IN_A_PIECE),
            lanes: Some(1),
            block_rows,
            ..Hints::default()
        };
        self.open_loop(vec![all], hints)[0]
    }

    /// The first three arguments are the rows, the number of blocks, and the rows in all but the last.
    fn open_even_blocks(&mut self) {
        let [rows, count, each] = [0i64; 3].map(|number| self.draft.argument(number));
        let block = self.open_blocks(count, None);
        let start = self.draft.binary(Mul, block, each);
        let left = self.draft.binary(Sub, rows, start);
        let own = self.draft.binary(Min, left, each);
        let all = self.range(own, 1);
        let within = self.open_loop(vec![all], self.phase_hints())[0];
        self.begin_contiguous(start, within);
    }

    fn begin_contiguous(&mut self, start: Value, within: Value) {
        let longest = self.schedule.batches.iter().map(|batch| batch.len).max().unwrap_or(0);
        let longest = if self.schedule.is_repeated { i32::MAX as usize } else { longest };
        let (row, bounds) =
            (self.draft.binary(Add, start, within), (0, longest.max(1) as i128 - 1));
        let position = Integer::new(self.draft.cast_to(row, &width_for(bounds)), bounds);
        self.phase.cells.insert(self.schedule.position.clone(), Cell::of(Held::Integer(position)));
        self.phase.contiguous = Some((start, row));
    }

    /// Ends the innermost `count` loops, which all hand on the same builders, and gives their results.
    pub(super) fn close_loops(&mut self, count: usize, sinks: Vec<Sink>) -> Vec<Value> {
        let d = &mut self.draft;
        let Some(outside) = d.b.depth().checked_sub(count).filter(|_| !d.has_failed()) else {
            return sinks.into_iter().map(|(_, item)| item).collect();
        };
        let empty: Vec<_> =
            sinks.iter().map(|(ty, _)| d.push_at(outside, Op::New(ty.clone()), &[])).collect();
        let mut states = vec![d.push_at(outside, Op::Struct, &empty)];
        let ty = d.ty(states[0]);
        states.extend((1..=count).map(|level| d.b.prepend_param(outside + level, ty.clone())));
        let merge = |(index, (_, item)): (usize, &Sink)| {
            let builder = d.field(states[count], index);
            d.push(
                Op::Merge,
                &[builder, *item].into_iter().chain(self.phase.alive).collect::<Vec<_>>(),
            )
        };
        let merged: Vec<_> = sinks.iter().enumerate().map(merge).collect();
        let mut filled = d.structure(&merged);
        for (open, &state) in
            self.loops.drain(self.loops.len() - count..).zip(&states[..count]).rev()
        {
            filled = d.close(filled, Op::For, &[&[state], &open.inputs[..]].concat());
            d.b.set_hints(filled, open.hints);
        }
        let result = |index| {
            let builder = d.field(filled, index);
            d.push(Op::Result, &[builder])
        };
        (0..sinks.len()).map(result).collect()
    }

    /// Cuts before step `at` if the schedule says so, and calls the natives that the step needs.
    fn prepare(&mut self, at: usize) {
        let calls = self.schedule.calls_before(at);
        if self.schedule.cuts_before(at) && self.phase.alive.is_some() {
            let (carried, _) = self.cut(at, None, Vec::new());
            let params = self.open_loop(vec![carried.rows], self.phase_hints());
            self.receive(&carried, params[1]);
        }
        for call in calls {
            if let (false, Some(Definition::Call { native, args, place })) =
                (self.phase.cells.contains_key(&call.term()), self.schedule.definitions.get(&call))
            {
                let site = self.site(native, args, place.clone(), call.ty.class());
                self.call(at, &call.term(), args, site);
            }
        }
    }

    /// Ends the phase. It packs what the steps from `at` on need, and `also`, and fills `sinks` too.
    fn cut(
        &mut self,
        at: usize,
        also: Option<&Term>,
        mut sinks: Vec<Sink>,
    ) -> (Carried, Vec<Value>) {
        let (schedule, is_contiguous) = (self.schedule, self.phase.contiguous.is_some());
        // While no row is dropped, the next phase can read the source for itself.
        let rereads = is_contiguous && self.phase.alive.is_none() && also.is_some();
        let mut terms = schedule.needed_from(
            at,
            &|term| self.phase.cells.contains_key(term),
            is_contiguous && !rereads,
        );
        terms.extend(also.filter(|term| !terms.contains(term)).cloned());
        terms.retain(|term| !rereads || *term != schedule.position);
        let (mut fields, mut values) = (FxHashMap::default(), Vec::new());
        let cells: Vec<_> =
            terms.into_iter().map(|term| (term.clone(), self.cell(&term))).collect();
        for (_, cell) in &cells {
            cell.map(&mut |value| {
                fields.entry(value).or_insert_with(|| {
                    values.push(value);
                    values.len() - 1
                });
                value
            });
        }
        if values.is_empty() {
            values.push(self.draft.constant(0i32));
        }
        let row = self.draft.structure(&values);
        sinks.push((BuilderType::Appender(self.draft.ty(row)), row));
        let mut results = self.close_loops(1, sinks);
        let rows = results.pop().expect("it was pushed");
        self.phase =
            Phase { contiguous: self.phase.contiguous.filter(|_| rereads), ..Phase::default() };
        (Carried { cells, fields, rows }, results)
    }

    fn receive(&mut self, carried: &Carried, row: Value) {
        for (term, cell) in &carried.cells {
            let cell = cell.map(&mut |value| self.draft.field(row, carried.fields[&value]));
            self.phase.cells.insert(term.clone(), cell);
        }
    }

    pub(super) fn raise(&mut self, fault: Option<Value>) {
        fault.into_iter().for_each(|code| self.draft.raise(code, self.phase.alive));
    }

    fn filter(&mut self, term: &Term) {
        let cell = self.plain(term);
        self.raise(cell.fault);
        if let Some(slot) =
            self.schedule.slot_tested_by(term).and_then(|slot| self.phase.cells.get_mut(slot))
        {
            // No row that is alive has a miss from here on, and any slot is safe to read.
            let could_miss = slot.valid.take().is_some();
            slot.fault = None;
            if !could_miss {
                return;
            }
        }
        let passes = self.is_true(&cell);
        let passes = Some(passes).filter(|&it| self.draft.known(it) != Some(true));
        self.phase.alive = self.draft.join(And, [self.phase.alive, passes]);
    }

    fn call_host(
        &mut self,
        name: &str,
        function: *const (),
        request: &[Value],
        reply: &[Type],
    ) -> Vec<Value> {
        let (d, result) = (&mut self.draft, Type::structure(reply.iter().cloned()));
        let (function, request) = (d.callable(function), d.structure(request));
        let foreign = Foreign { name: name.to_owned(), result, declared: None };
        let whole = d.push(Op::Foreign(Arc::new(foreign)), &[function, request]);
        (0..reply.len()).map(|index| d.field(whole, index)).collect()
    }

    fn site(
        &mut self,
        native: &Native,
        args: &[Term],
        place: Option<crate::Place>,
        result: Class,
    ) -> Site {
        let words = |arg: &Term| match self.plain(arg).held {
            Held::Bytes { .. } => (true, true),
            Held::Integer(integer) => (self.draft.ty(integer.value) == Type::I128, false),
            _ => (false, false),
        };
        let args = args.iter().map(words).collect();
        Site { host: self.host.clone(), native: native.clone(), place, args, result }
    }

    fn call(&mut self, at: usize, call: &Term, args: &[Term], site: Site) {
        let cells: Vec<Cell> = args.iter().map(|arg| self.plain(arg)).collect();
        let nothing = Held::Bool(self.draft.constant(false));
        let strict = self.strict(nothing, &cells);
        let live = self.live(&strict);
        let mut sinks = vec![(BuilderType::Appender(Type::BOOL), self.draft.or_true(live))];
        for cell in &cells {
            sinks.extend(
                self.words(cell).into_iter().map(|word| (BuilderType::Appender(Type::I64), word)),
            );
        }
        // Until the reply comes, the call stands for its arguments' faults.
        self.phase.cells.insert(call.clone(), Cell { valid: None, ..strict });
        let (carried, vectors) = self.cut(at, Some(call), sinks);
        let site = Arc::new(site);
        let request =
            [vec![self.draft.argument(Arc::as_ptr(&site).expose_provenance() as i64)], vectors]
                .concat();
        let reply = [
            Type::vector(Type::I64),
            Type::vector(Type::I64),
            Type::vector(Type::BOOL),
            Type::BOOL,
        ];
        let reply = self.call_host("native", host::call_native as *const (), &request, &reply);
        self.draft.push(Op::Assert, &[reply[3]]);
        let bounds = call.ty().bounds();
        let has_second = site.result == Class::Bytes
            || site.result == Class::Integer && width_for(bounds) == Type::I128;
        let inputs =
            [carried.rows, reply[2], reply[0]].into_iter().chain(has_second.then_some(reply[1]));
        let params = self.open_loop(inputs.collect(), self.phase_hints());
        self.receive(&carried, params[1]);
        if let Some((start, _)) = self.phase.contiguous {
            self.begin_contiguous(start, params[0]);
        }
        let (first, second) = (params[3], params[params.len() - 1]);
        let held = match site.result {
            Class::Integer if has_second => {
                Held::Integer(Integer::new(self.joined(first, second), bounds))
            }
            Class::Integer => {
                Held::Integer(Integer::new(self.draft.cast_to(first, &width_for(bounds)), bounds))
            }
            Class::Float(scalar) => {
                let double = self.draft.push(Op::Bitcast(Scalar::F64), &[first]);
                Held::Float(self.draft.cast(double, scalar))
            }
            Class::Bytes => {
                Held::Bytes { address: first, length: Integer::new(second, (0, i64::MAX.into())) }
            }
            Class::Bool | Class::Opaque => Held::Bool(self.draft.cast(first, Scalar::Bool)),
        };
        let fault = self.phase.cells[call].fault;
        self.phase.cells.insert(call.clone(), Cell { held, valid: Some(params[2]), fault });
        self.draft.owners.push(site);
    }

    /// A cell as a native takes it.
    fn words(&mut self, cell: &Cell) -> Vec<Value> {
        match cell.held {
            Held::Bytes { address, length } => {
                vec![address, self.draft.cast(length.value, Scalar::I64)]
            }
            Held::Float(float) => {
                let double = self.draft.cast(float, Scalar::F64);
                vec![self.draft.push(Op::Bitcast(Scalar::I64), &[double])]
            }
            _ if self.draft.ty(cell.value()) == Type::I128 => self.halved(cell.value()).into(),
            _ => vec![self.draft.cast(cell.value(), Scalar::I64)],
        }
    }

    /// Goes on with a row for each position of the run. They come a window at a time, so that a
    /// key with very many matches takes no more memory than any other.
    fn expand(&mut self, at: usize, run: &Run, keeps_misses: bool) {
        let (mut start, mut length, fault) = self.extent(run);
        self.raise(fault);
        let d = &mut self.draft;
        if keeps_misses {
            let (is_hit, missed) = (d.with(Ge, length, 1), d.constant(-1i32));
            (start, length) = (d.select(is_hit, start, missed), d.with(Max, length, 1));
        }
        let (short, total) = (
            BuilderType::Appender(Scalar::I32.into()),
            BuilderType::Merger(Type::I64, MergeOp::Add.into()),
        );
        let sinks =
            vec![(short.clone(), start), (short, length), (total, d.cast(length, Scalar::I64))];
        let (carried, runs) = self.cut(at + 1, None, sinks);
        let windows = self.range(runs[2], WINDOW);
        let skipped = self.open_loop(
            vec![windows],
            Hints { lanes: Some(1), threads: Some(1), ..Hints::default() },
        )[1];
        let reply = [Type::vector(Scalar::I32.into()), Type::vector(Scalar::I32.into())];
        let pairs = self.call_host(
            "pairs",
            host::list_pairs as *const (),
            &[skipped, runs[0], runs[1]],
            &reply,
        );
        let params = self.open_loop(pairs, self.phase_hints());
        let row = self.draft.lookup(carried.rows, params[1]);
        self.receive(&carried, row);
        let valid = keeps_misses.then(|| self.draft.with(Ge, params[2], 0));
        let position = Integer::new(params[2], (0, run.positions as i128));
        self.phase.cells.insert(
            run.position.term(),
            Cell { held: Held::Integer(position), valid, fault: None },
        );
    }
}
