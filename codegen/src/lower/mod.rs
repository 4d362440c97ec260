//! Lowers a scheduled function to low-level functions.
//!
//! The entry point runs the program's control flow and hands each stage's kernel to the runtime. A
//! kernel runs a range of rows, by itself or by calling a lane step. One lowering serves all three:
//! without lanes a branch is a jump, and with lanes it is a mask.

mod branches;
mod builders;
mod chains;
mod collection;
mod device;
pub(crate) mod foreign;
mod frame;
mod hashing;
mod listed;
mod loops;
mod mergers;
mod nests;
mod sinks;
mod sorting;
mod stages;
mod steps;
mod stores;
mod stretches;
mod strides;
mod tables;
mod tallies;
mod totals;
mod vectors;

use std::any::Any;
use std::mem::{replace, take};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Schedules;
use spelter_ir::{
    BinaryOp, BuilderType, Closed, FaultKind, Function, Leaf, Lineage, Op, Region, Scalar, Span,
    Value, deeper,
};
use spelter_runtime::{Context, MAX_LANES, Status};

use crate::emit::{Emitter, Form, Slot, Val};
use crate::layout::{word_count, word_types};
use crate::lir::{self, Kind};
use crate::{Isa, operators};

/// A value, as laid out by [`crate::layout`]. An iterator is its count, start and stride, and then
/// the columns of the vector that it indexes, if any.
type Words<'e> = Vec<Val<'e>>;

/// Makes a fault of the two operands that a failed check left.
pub(crate) trait Describe: Fn([i64; 2]) -> FaultKind + Send + Sync + 'static {}

impl<F: Fn([i64; 2]) -> FaultKind + Send + Sync + 'static> Describe for F {}

/// What kind of code a function is, which decides its back end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// Scalar code that runs a few times.
    Glue,
    /// Scalar code with a loop over rows.
    HotScalar,
    Lanes,
}

/// What the code refers to by number or by address.
#[derive(Default)]
pub(crate) struct Tables {
    pub checks: Vec<(Box<dyn Describe>, Span)>,
    pub calls_c: bool,
    /// The text of each kernel for a GPU, and the place of each stage that was meant for one.
    pub kernels: Vec<Arc<str>>,
    pub stages: Vec<(usize, Span)>,
    pinned: Vec<Box<dyn Any + Send + Sync>>,
}

/// What the functions of one plan share while they are made.
struct Module<'a> {
    f: &'a Function,
    schedules: &'a Schedules,
    lineage: Lineage,
    last_uses: FxHashMap<Leaf, usize>,
    groups: strides::Groups<'a>,
    listed: listed::Listed,
    isa: Isa,
    /// Whether the settings send all work to a GPU.
    wants_gpu: bool,
    functions: Vec<(lir::Function, Target)>,
    tables: Tables,
    /// The address of the description of each type of table.
    table_types: FxHashMap<&'a BuilderType, i64>,
}

/// Gives the functions, with the entry point last.
pub(crate) fn lower(
    f: &Function,
    schedules: &Schedules,
    (isa, wants_gpu): (Isa, bool),
) -> (Vec<(lir::Function, Target)>, Tables) {
    let (lineage, last_uses) = (Lineage::of(f), collection::last_uses(f));
    let mut module = Module {
        f,
        schedules,
        groups: strides::Groups::of(f, &lineage, schedules),
        listed: listed::Listed::of(f),
        lineage,
        last_uses,
        isa,
        wants_gpu,
        functions: Vec::new(),
        tables: Tables::default(),
        table_types: FxHashMap::default(),
    };
    module.function(Isa::Scalar, 3, |lower| lower.entry());
    (module.functions, module.tables)
}

impl<'a> Module<'a> {
    /// Adds a function whose first parameter is the context and whose result is a status.
    fn function<R>(
        &mut self,
        isa: Isa,
        params: u8,
        body: impl FnOnce(&mut Lower<'_, '_, 'a>) -> R,
    ) -> (usize, R) {
        let e = Emitter::new(isa, params);
        let (target, result) = self.lower_into(&e, body);
        self.functions.push((e.finish(), target));
        (self.functions.len() - 1, result)
    }

    fn lower_into<R>(
        &mut self,
        e: &Emitter,
        body: impl FnOnce(&mut Lower<'_, '_, 'a>) -> R,
    ) -> (Target, R) {
        let context = e.param(0).place();
        let mut lower = Lower {
            f: self.f,
            module: self,
            e,
            cancelled: context.offset(Context::CANCELLED).load_word(),
            streams: context.offset(Context::STREAMS).load_word(),
            seed: [0, 1]
                .map(|part| context.offset(Context::SEED).word(part).load_uniform(Scalar::U64)),
            values: FxHashMap::default(),
            waiting: FxHashMap::default(),
            sinks: None,
            nest: None,
            totals: Default::default(),
            has_room: false,
            is_beside_gpu: false,
            kernel: None,
            target: if e.has_lanes() { Target::Lanes } else { Target::Glue },
        };
        let result = body(&mut lower);
        e.ret(e.word(Status::OK.0 as i64));
        (lower.target, result)
    }
}

/// Lowers nodes into one function.
struct Lower<'e, 'm, 'a> {
    f: &'a Function,
    module: &'m mut Module<'a>,
    e: &'e Emitter,
    /// The address of the run's cancellation flag.
    cancelled: Val<'e>,
    /// A word that is not zero if the running stage's output should pass by the cache.
    streams: Val<'e>,
    seed: [Val<'e>; 2],
    values: FxHashMap<Value, Words<'e>>,
    /// The lookups that were loaded with an earlier one of their group, and the items of the merges
    /// that will be stored with a later one.
    waiting: FxHashMap<Value, Words<'e>>,
    /// Where a lane step's appenders and vecmergers write.
    sinks: Option<sinks::Sinks<'e>>,
    nest: Option<nests::InNest<'e>>,
    totals: totals::Totals<'e, 'a>,
    /// Whether appenders are known to have room for what is merged.
    has_room: bool,
    /// Whether this is the host's code between stages on a GPU.
    is_beside_gpu: bool,
    kernel: Option<device::InKernel<'e>>,
    target: Target,
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// `entry(context, arguments, result)`
    fn entry(&mut self) {
        let (f, body) = (self.f, self.f.body());
        let (mut unread, mut place) = (FxHashMap::default(), self.e.param(1).place());
        for &param in f.params(body) {
            unread.insert(param, place);
            place = place.word(word_count(f.ty(param)));
        }
        // Each is loaded when it is first needed, or thousands would be alive in every block.
        let mut load_argument = |lower: &mut Self, value: Value| {
            if let Some(place) = unread.remove(&value) {
                lower.values.insert(value, frame::load(place, &word_types(f.ty(value))));
            }
        };
        self.is_beside_gpu = self.module.wants_gpu || f.asks_for_gpu();
        let mut made = collection::Made::default();
        for (position, &value) in f.nodes(body).iter().enumerate() {
            self.free_dead_vectors(&mut made, position, value);
            f.dependencies(value).for_each(|needed| load_argument(self, needed));
            self.define(value);
        }
        load_argument(self, f.result(body));
        frame::store(self.e.param(2).place(), &self.values[&f.result(body)]);
    }

    fn region(&mut self, region: Region, args: impl IntoIterator<Item = Words<'e>>) -> Words<'e> {
        self.values.extend(self.f.params(region).iter().copied().zip(args));
        deeper(|| self.f.nodes(region).iter().for_each(|&value| self.define(value)));
        self.words(self.f.result(region))
    }

    /// Emits a builder's own function in place.
    fn apply(&mut self, function: &'a Closed, args: &[&[Val<'e>]]) -> Words<'e> {
        let outer = (
            replace(&mut self.f, function),
            take(&mut self.values),
            take(&mut self.is_beside_gpu),
            replace(&mut self.module.last_uses, collection::last_uses(function)),
        );
        let result = self.region(function.body(), args.iter().map(|words| words.to_vec()));
        (self.f, self.values, self.is_beside_gpu, self.module.last_uses) = outer;
        result
    }

    /// What `compute` gives for the rows where `guard` is true, and `otherwise` for the others.
    fn guarded(
        &mut self,
        guard: Option<Val<'e>>,
        otherwise: &[Val<'e>],
        compute: impl FnOnce(&mut Self) -> Words<'e>,
    ) -> Words<'e> {
        let Some(guard) = guard else { return compute(self) };
        if self.e.has_lanes() {
            return select(guard, &self.masked(Some(self.e.running(guard)), compute), otherwise);
        }
        let result = self.variables(otherwise);
        self.e.when(guard, || set(&result, &compute(self)));
        get(&result)
    }

    fn define(&mut self, value: Value) {
        let words = if self.is_beside_gpu { self.node_beside_gpu(value) } else { self.node(value) };
        self.values.insert(value, words);
    }

    fn node(&mut self, value: Value) -> Words<'e> {
        let (f, e) = (self.f, self.e);
        let (args, span) = (f.args(value), f.span(value));
        let operand_type = || f.ty(args[0]).as_scalar().expect("the verifier checked the type");
        match f.op(value) {
            Op::Param => unreachable!("parameters are bound by their region"),
            Op::Literal(literal) => vec![operators::literal(e, *literal)],
            Op::Undefined(ty) => self.zeros(&word_types(ty)),
            Op::Unary(op) => vec![operators::unary(*op, operand_type(), self.scalar(args[0]))],
            Op::Binary(op) => {
                let (scalar, a, b) = (operand_type(), self.scalar(args[0]), self.scalar(args[1]));
                let divides = matches!(op, BinaryOp::Div | BinaryOp::Rem) && scalar.is_integer();
                if divides && b.known().is_none_or(|bits| bits == 0) {
                    self.check(b.eq(0), |_| FaultKind::DivisionByZero, span, &[]);
                }
                vec![operators::binary(*op, scalar, a, b)]
            }
            Op::Cast(to) => vec![operators::cast(operand_type(), *to, self.scalar(args[0]))],
            Op::Select => {
                select(self.scalar(args[0]), &self.values[&args[1]], &self.values[&args[2]])
            }
            Op::Assert => {
                self.check(!self.scalar(args[0]), |_| FaultKind::AssertionFailed, span, &[]);
                vec![e.truth(true)]
            }
            Op::Struct => args.iter().flat_map(|field| &self.values[field]).copied().collect(),
            Op::Field(index) => {
                let start = f.ty(args[0]).fields()[..*index as usize].iter().map(word_count).sum();
                self.values[&args[0]][start..][..word_count(f.ty(value))].to_vec()
            }
            Op::Vector(element) => self.vector(element, args),
            Op::Len => vec![self.common_length(args, |_| span)],
            Op::Lookup if let Some(words) = self.listed_gather(value) => words,
            Op::Lookup if let Some(words) = self.lookup_in_group(value) => words,
            Op::Lookup => self.lookup(args[0], self.scalar(args[1]), span),
            Op::Slice => self.slice(args[0], self.scalar(args[1]), self.scalar(args[2]), span),
            Op::Range => self.range(args, span),
            Op::Strided => self.strided(args[0], &args[1..], span),
            Op::New(builder) => {
                self.local(value).unwrap_or_else(|| self.new_builder(builder, args))
            }
            Op::Merge => self.merge(value),
            Op::Result => self.result(args[0]),
            Op::If { branches, .. } => self.branch(self.scalar(args[0]), *branches),
            Op::For(_) => self.for_loop(value),
            Op::Widen | Op::ToVec | Op::Find | Op::Sort(_) => unreachable!("the function is legal"),
            Op::Foreign(function) => self.foreign(value, function),
            Op::Order { .. } | Op::Sorted { .. } => self.sort(value),
            Op::Bitcast(to) => vec![self.scalar(args[0]).reinterpret(Kind::of(*to)).wrap(*to)],
            Op::Fma => vec![operators::fma(
                self.scalar(args[0]),
                self.scalar(args[1]),
                self.scalar(args[2]),
            )],
            Op::Require(requirement) => {
                let requirement = *requirement;
                self.check(
                    !self.scalar(args[0]),
                    move |_| FaultKind::Unmet(requirement),
                    span,
                    &[],
                );
                self.words(args[1])
            }
            Op::Peek => [self.words(args[0]), self.peek(value)].concat(),
            Op::Word => vec![self.word_of(args[0], self.scalar(args[1]))],
            Op::Mix => vec![self.mix(self.scalar(args[0]))],
            Op::Index => self.index(args[0]),
            Op::Iterate(body) => self.iterate(value, *body),
        }
    }

    fn words(&self, value: Value) -> Words<'e> {
        self.values[&value].clone()
    }

    /// The one word of a scalar, or the length of a vector or an iterator.
    fn scalar(&self, value: Value) -> Val<'e> {
        self.values[&value][0]
    }

    fn zeros(&self, types: &[Scalar]) -> Words<'e> {
        let zero = |&scalar| {
            self.e.constant(if scalar == Scalar::Bool { Kind::M64 } else { Kind::of(scalar) }, 0)
        };
        types.iter().map(zero).collect()
    }

    /// Lowers `body` with only the rows of `mask` running. Other rows must neither fault nor touch
    /// memory. Wherever memory is read, at least one row is running.
    fn masked<R>(&mut self, mask: Option<Val<'e>>, body: impl FnOnce(&mut Self) -> R) -> R {
        self.e.with_mask(mask, || body(self))
    }

    /// Ends the run with a fault if `failed` is true for a running row. The operands are `I64`.
    fn check(
        &mut self,
        failed: Val<'e>,
        describe: impl Describe,
        span: Span,
        operands: &[Val<'e>],
    ) {
        let (e, by_row) = (self.e, failed.form != Form::Scalar);
        let failed = if by_row { self.e.running(failed) } else { failed };
        if failed.known() == Some(0) {
            return;
        }
        let checks = &mut self.module.tables.checks;
        let status = Status::FIRST_CHECK.0 + checks.len() as u64;
        checks.push((Box::new(describe), span));
        e.rarely(failed.any(), || {
            if e.is_gpu {
                e.blame(operands);
                return e.ret(e.word(status as i64));
            }
            if !operands.is_empty() {
                let rows = if by_row { failed.spread().row_bits() } else { e.word(1) };
                self.context(Context::FAULT_LANES).store(Scalar::I64, rows);
            }
            for (index, operand) in operands.iter().enumerate() {
                self.context(Context::FAULT_OPERANDS)
                    .word(index * MAX_LANES)
                    .store(Scalar::I64, operand.spread());
            }
            e.ret(e.word(status as i64));
        });
    }

    fn context(&self, offset: usize) -> crate::emit::Place<'e> {
        self.e.param(0).place().offset(offset)
    }

    fn function_address(&self, index: usize) -> Val<'e> {
        self.context(Context::FUNCTIONS).load_word().place().word(index).load_word()
    }

    /// Records for the run's statistics that rounds of this many rows are used.
    fn note_lanes(&self, rows: usize) {
        let used = self.context(Context::LANES_USED);
        used.store(Scalar::I64, used.load_word() | rows as i64);
    }

    fn poll_cancellation(&self) {
        poll(self.cancelled)
    }

    /// Calls a function with the context and `args`, and ends this one if that fails.
    fn call(&self, function: Val<'e>, args: &[Val<'e>]) {
        let e = self.e;
        let status = e.call(function, &[&[e.param(0)], args].concat());
        e.rarely(status.ne(Status::OK.0 as i64), || e.ret(status));
    }

    /// The address of `description`, which from now on lives as long as the code.
    fn pin<T: Send + Sync + 'static>(&mut self, description: T) -> Val<'e> {
        let pinned = &mut self.module.tables.pinned;
        pinned.push(Box::new(description));
        self.e.address(&raw const **pinned.last().expect("it was just pushed"))
    }

    /// Variables that start as `words`, and that each row may then set for itself.
    fn variables(&self, words: &[Val<'e>]) -> Vec<Slot<'e>> {
        let shaped = |word: Val<'e>| if self.has_rows() { word.spread() } else { word };
        words.iter().map(|&word| self.e.variable(shaped(word))).collect()
    }
}

/// Ends the function if the flag at this address is set.
fn poll(cancelled: Val) {
    let e = cancelled.e;
    e.rarely(cancelled.poll().ne(0), || e.ret(e.word(Status::CANCELLED.0 as i64)));
}

fn get<'e>(slots: &[Slot<'e>]) -> Words<'e> {
    slots.iter().map(Slot::get).collect()
}

fn set<'e>(slots: &[Slot<'e>], words: &[Val<'e>]) {
    slots.iter().zip(words).for_each(|(slot, &word)| slot.set(word));
}

fn select<'e>(mask: Val<'e>, yes: &[Val<'e>], no: &[Val<'e>]) -> Words<'e> {
    yes.iter().zip(no).map(|(&yes, &no)| mask.select(yes, no)).collect()
}
