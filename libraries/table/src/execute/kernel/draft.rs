//! A function of the loop IR that is built together with its arguments.
//!
//! Data and numbers are arguments, so two queries of one shape build equal functions and share the
//! machine code. After an error all goes on with placeholders, and the run reports it.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_buffer::Buffer;
use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};
use spelter::ir::{BinaryOp, Builder, CompileError, Function, Node, Op, UnaryOp, Value};
use spelter::{
    Access, Data, FaultKind, Fragment, Isa, Literal, Routine, Scalar, Settings, Sources, Type,
};
use spelter_runtime::PerProcess;

use crate::storage::Owner;
use crate::{Error, Result};

const MAX_ROUTINES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// Faults are raised as indices from here up, which no user's kernel is likely to meet.
const FIRST_FAULT: i64 = 0x5eed << 48;

type Key = (Function, Vec<Fragment>, Isa, bool, Option<u64>);

fn routines() -> MutexGuard<'static, LruCache<Key, Arc<Routine>, FxBuildHasher>> {
    static ROUTINES: PerProcess<Mutex<LruCache<Key, Arc<Routine>, FxBuildHasher>>> =
        PerProcess::new(|| Mutex::new(LruCache::with_hasher(MAX_ROUTINES, FxBuildHasher)));
    ROUTINES.get().lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn forget_routines() {
    routines().clear();
}

/// Makes an error's message, which most runs never need.
type Fault = Box<dyn Fn() -> Error>;

#[derive(Default)]
pub(super) struct Draft {
    pub b: Builder,
    words: Vec<u64>,
    access: Vec<Access>,
    /// What the words point into.
    pub owners: Vec<Owner>,
    buffers: FxHashMap<(usize, Scalar), Value>,
    /// The words that are their addresses.
    addresses: Vec<usize>,
    /// Each node that can be used again, with the depth and the serial of its region. Equal terms so
    /// have one value, which is carried or stored once.
    shared: FxHashMap<Node, (usize, usize, Value)>,
    /// How many regions have been opened at each depth.
    opened: Vec<usize>,
    /// Those whose texts are in `sources`, in order.
    pub fragments: Vec<Fragment>,
    pub sources: Sources,
    faults: Vec<Fault>,
    error: Option<Error>,
}

impl Draft {
    pub fn fail(&mut self, error: Error) -> Value {
        self.error.get_or_insert(error);
        self.b.prepend_param(0, Type::BOOL)
    }

    pub fn or_fail(&mut self, built: Result<Value, CompileError>) -> Value {
        built.unwrap_or_else(|why| self.fail(why.into()))
    }

    pub fn push(&mut self, op: Op, args: &[Value]) -> Value {
        self.push_at(self.b.depth(), op, args)
    }

    pub fn push_at(&mut self, depth: usize, op: Op, args: &[Value]) -> Value {
        let is_pure = op.regions().is_empty()
            && !matches!(op, Op::New(_) | Op::Merge | Op::Result | Op::Foreign(_));
        let node = is_pure.then(|| Node { op: op.clone(), args: args.into() });
        if let Some(&(home, serial, known)) = node.as_ref().and_then(|node| self.shared.get(node))
            && home <= depth
            && self.serial(home) == serial
        {
            return known;
        }
        let pushed = self.b.push_at(depth, op, args);
        let value = self.or_fail(pushed);
        self.shared.extend(node.map(|node| (node, (depth, self.serial(depth), value))));
        value
    }

    fn serial(&self, depth: usize) -> usize {
        self.opened.get(depth).copied().unwrap_or(0)
    }

    /// Starts a region with these parameters.
    pub fn open(&mut self, types: Vec<Type>) -> Vec<Value> {
        let (count, depth) = (types.len(), self.b.depth() + 1);
        self.opened.resize(self.opened.len().max(depth + 1), 0);
        self.opened[depth] += 1;
        self.b.open(types).unwrap_or_else(|why| vec![self.fail(why.into()); count])
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// Ends the innermost region, as the body of a node.
    pub fn close(
        &mut self,
        result: Value,
        node: fn(spelter::ir::Region) -> Op,
        args: &[Value],
    ) -> Value {
        if self.has_failed() {
            return result;
        }
        let region = self.b.close(result);
        self.push(node(region), args)
    }

    pub fn ty(&self, value: Value) -> Type {
        self.b.ty(value).clone()
    }

    fn param(&mut self, ty: Type, access: Access, words: &[u64]) -> Value {
        self.words.extend(words);
        self.access.push(access);
        let param = self.b.param("", ty);
        self.or_fail(param)
    }

    /// A number that may be another in the next run.
    pub fn argument(&mut self, literal: impl Into<Literal>) -> Value {
        let literal = literal.into();
        self.param(literal.scalar().into(), Access::Checked, &[literal.bits()])
    }

    pub fn callable(&mut self, function: *const ()) -> Value {
        self.param(Type::I64, Access::Callable, &[function.expose_provenance() as u64])
    }

    /// A vector whose lookups are not checked.
    pub fn buffer(&mut self, buffer: &Buffer, scalar: Scalar) -> Value {
        self.owners.push(Arc::new(buffer.clone()));
        self.memory(buffer.as_ptr().expose_provenance(), scalar)
    }

    /// A vector of a copy of these bytes, whose lookups are checked.
    pub fn checked(&mut self, bytes: &[u8], scalar: Scalar) -> Value {
        let aligned = Buffer::from_slice_ref(bytes);
        let words = [bytes.len() / scalar.bytes(), aligned.as_ptr().expose_provenance()];
        self.owners.push(Arc::new(aligned));
        self.param(Type::vector(scalar.into()), Access::Checked, &words.map(|it| it as u64))
    }

    /// All memory from `address` on. It has to be kept alive by other means.
    pub fn memory(&mut self, address: usize, scalar: Scalar) -> Value {
        if let Some(&known) = self.buffers.get(&(address, scalar)) {
            return known;
        }
        let words = [i64::MAX as u64, address as u64];
        let param = self.param(Type::vector(scalar.into()), Access::InRange, &words);
        self.buffers.insert((address, scalar), param);
        self.addresses.push(self.words.len() - 1);
        param
    }

    /// A vector of its own, whose lookups are not checked.
    pub fn table(&mut self, items: Vec<i64>) -> Value {
        self.buffer(&Buffer::from_vec(items), Scalar::I64)
    }

    pub fn constant(&mut self, literal: impl Into<Literal>) -> Value {
        self.push(Op::Literal(literal.into()), &[])
    }

    /// A constant of the type of `like`.
    pub fn constant_like(&mut self, like: Value, number: i64) -> Value {
        let scalar = self.b.ty(like).as_scalar().unwrap_or(Scalar::I64);
        let literal = self.constant(Literal::integer(scalar, number.into()));
        self.cast_to(literal, &self.ty(like))
    }

    /// The value of a bool that is the same in every run.
    pub fn known(&self, truth: Value) -> Option<bool> {
        self.b
            .function()
            .literal(truth)
            .filter(|it| it.scalar() == Scalar::Bool)
            .map(Literal::is_true)
    }

    /// Known bools are folded here, so that what follows from them has tighter bounds.
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let decider = op == BinaryOp::Or;
        match (op, self.known(a), self.known(b)) {
            (BinaryOp::And | BinaryOp::Or, Some(known), _) => {
                if known == decider {
                    a
                } else {
                    b
                }
            }
            (BinaryOp::And | BinaryOp::Or, _, Some(known)) => {
                if known == decider {
                    b
                } else {
                    a
                }
            }
            _ => self.push(Op::Binary(op), &[a, b]),
        }
    }

    /// `a op number`
    pub fn with(&mut self, op: BinaryOp, a: Value, number: i64) -> Value {
        let b = self.constant_like(a, number);
        self.binary(op, a, b)
    }

    pub fn cast(&mut self, value: Value, to: Scalar) -> Value {
        self.cast_to(value, &to.into())
    }

    pub fn cast_to(&mut self, value: Value, to: &Type) -> Value {
        if self.b.ty(value) == to {
            return value;
        }
        self.push(to.as_scalar().map_or(Op::Widen, Op::Cast), &[value])
    }

    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        match self.known(condition) {
            Some(known) => {
                if known {
                    yes
                } else {
                    no
                }
            }
            None => self.push(Op::Select, &[condition, yes, no]),
        }
    }

    /// `value` where the condition holds, and else zero.
    pub fn or_zero(&mut self, condition: Option<Value>, value: Value) -> Value {
        let Some(condition) = condition else { return value };
        let zero = self.constant_like(value, 0);
        self.select(condition, value, zero)
    }

    pub fn not(&mut self, truth: Value) -> Value {
        match self.known(truth) {
            Some(known) => self.constant(!known),
            None => self.push(Op::Unary(UnaryOp::Not), &[truth]),
        }
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::And, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Or, a, b)
    }

    /// Combines those that there are.
    pub fn join(
        &mut self,
        op: BinaryOp,
        parts: impl IntoIterator<Item = Option<Value>>,
    ) -> Option<Value> {
        parts.into_iter().flatten().reduce(|a, b| if a == b { a } else { self.binary(op, a, b) })
    }

    /// `truth`, where the other is true or absent.
    pub fn and_if(&mut self, truth: Value, other: Option<Value>) -> Value {
        other.map_or(truth, |other| self.and(truth, other))
    }

    pub fn or_true(&mut self, truth: Option<Value>) -> Value {
        truth.unwrap_or_else(|| self.constant(true))
    }

    pub fn lookup(&mut self, vector: Value, index: Value) -> Value {
        let index = self.cast(index, Scalar::I64);
        self.push(Op::Lookup, &[vector, index])
    }

    pub fn structure(&mut self, fields: &[Value]) -> Value {
        self.push(Op::Struct, fields)
    }

    pub fn field(&mut self, whole: Value, index: usize) -> Value {
        self.push(Op::Field(index as u32), &[whole])
    }

    /// What `then` gives where the condition holds, and else `otherwise`. Only those rows run it.
    pub fn only_if(
        &mut self,
        condition: Value,
        otherwise: Value,
        then: impl FnOnce(&mut Draft) -> Value,
    ) -> Value {
        self.open(Vec::new());
        let taken = then(self);
        self.end_if(condition, taken, otherwise)
    }

    /// Ends the innermost region, as the first side of a branch.
    pub fn end_if(&mut self, condition: Value, taken: Value, otherwise: Value) -> Value {
        if self.has_failed() {
            return taken;
        }
        let first = self.b.close(taken);
        self.open(Vec::new());
        let branches = [first, self.b.close(otherwise)];
        self.push(Op::If { branches, predicate: None }, &[condition])
    }

    /// Repeats `step` on a struct of `initial`. It gives the next fields, and whether to go on.
    pub fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        step: impl FnOnce(&mut Draft, [Value; N]) -> ([Value; N], Value),
    ) -> [Value; N] {
        let (start, state) = self.begin_repeat(initial);
        let (next, goes_on) = step(self, state);
        self.end_repeat(start, next, goes_on)
    }

    pub fn begin_repeat<const N: usize>(&mut self, initial: [Value; N]) -> (Value, [Value; N]) {
        let start = self.structure(&initial);
        let state = self.open(vec![self.ty(start)])[0];
        (start, std::array::from_fn(|index| self.field(state, index)))
    }

    pub fn end_repeat<const N: usize>(
        &mut self,
        start: Value,
        next: [Value; N],
        goes_on: Value,
    ) -> [Value; N] {
        let next = self.structure(&next);
        let result = self.structure(&[next, goes_on]);
        let end = self.close(result, Op::Iterate, &[start]);
        std::array::from_fn(|index| self.field(end, index))
    }

    pub fn inline(&mut self, fragment: &Fragment, args: &[Value]) -> Value {
        self.fragments.push(fragment.clone());
        let copied = fragment.copy_into(&mut self.b, args, &mut self.sources);
        self.or_fail(copied)
    }

    /// The code of a new fault, an `i32` that is not zero.
    pub fn fault_code(&mut self, fault: impl Fn() -> Error + 'static) -> Value {
        self.faults.push(Box::new(fault));
        self.constant(self.faults.len() as i32)
    }

    /// Stops the run at a row that is alive and has a fault's code.
    pub fn raise(&mut self, code: Value, alive: Option<Value>) {
        let (is_fault, fine) = (self.with(BinaryOp::Ne, code, 0), self.constant(true));
        let stops = self.and_if(is_fault, alive);
        // An index that is out of range is the one fault that reports a number.
        let nothing = self.param(Type::vector(Type::BOOL), Access::Checked, &[0, 1]);
        self.only_if(stops, fine, |draft| {
            let code = draft.cast(code, Scalar::I64);
            let index = draft.with(BinaryOp::Add, code, FIRST_FAULT);
            let never = draft.lookup(nothing, index);
            draft.push(Op::Assert, &[never])
        });
    }

    pub fn compile(self, result: Value, settings: &Settings) -> Result<Compiled> {
        self.error.map_or(Ok(()), Err)?;
        let key = (
            self.b.finish(result)?,
            self.fragments,
            settings.isa,
            settings.optimize,
            settings.grain,
        );
        let known = routines().get(&key).cloned();
        let routine = match known {
            Some(routine) => routine,
            None => {
                let compiled =
                    Routine::compile_with(key.0.clone(), &self.access, self.sources, settings);
                let routine = Arc::new(compiled?);
                routines().put(key, routine.clone());
                routine
            }
        };
        let Draft { words, addresses, owners, faults, .. } = self;
        Ok(Compiled { routine, words, addresses, owners, faults })
    }
}

/// A function with its arguments.
pub(super) struct Compiled {
    routine: Arc<Routine>,
    pub words: Vec<u64>,
    /// The words that are the addresses of [buffers](Draft::buffer).
    pub addresses: Vec<usize>,
    /// They keep alive all that the words and the result may point into.
    pub owners: Vec<Owner>,
    faults: Vec<Fault>,
}

impl Compiled {
    /// # Safety
    /// Each lookup in a [buffer](Draft::buffer) or in [memory](Draft::memory) is in range, for dead
    /// and null rows too, and each [callable](Draft::callable) takes what it is called with.
    pub unsafe fn run(&self, settings: &Settings) -> Result<Data<'static>> {
        // SAFETY: by this function's contract. The owners keep the buffers alive, and nothing writes them.
        let outcome = unsafe { self.routine.run(&self.words, settings) };
        outcome.map_err(|error| {
            let own = match error.fault_kind() {
                Some(FaultKind::IndexOutOfRange { index, length: 0 }) => {
                    self.faults.get(index.wrapping_sub(FIRST_FAULT + 1) as usize)
                }
                _ => None,
            };
            own.map_or_else(|| error.into(), |fault| fault())
        })
    }
}
