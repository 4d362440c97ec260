//! The graph behind handles. A node forgets its arguments once it has a value, so that a long
//! computation holds no more than its live arrays.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use smallvec::SmallVec;
use spelter::ir::{self, BinaryOp, UnaryOp};
use spelter::{Fragment, MergeOp, Scalar};

use crate::context::TRACING;
use crate::rows::{Lineage, Supplied};
use crate::{DType, Fold, Raw, Shape, View};

pub(crate) type Args = SmallVec<[Arc<Node>; 3]>;

/// An operation of the IR on one element of each argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Map {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Cast(Scalar),
    Bitcast(Scalar),
    Select,
    Fma,
    /// A product of floats that need not be rounded before it is summed.
    Term,
}

impl Map {
    pub fn op(self) -> ir::Op {
        match self {
            Map::Unary(op) => ir::Op::Unary(op),
            Map::Binary(op) => ir::Op::Binary(op),
            Map::Cast(to) => ir::Op::Cast(to),
            Map::Bitcast(to) => ir::Op::Bitcast(to),
            Map::Select => ir::Op::Select,
            Map::Fma => ir::Op::Fma,
            Map::Term => ir::Op::Binary(BinaryOp::Mul),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Map::Unary(op) => op.text(),
            Map::Binary(op) => op.text(),
            Map::Cast(_) => "cast",
            Map::Bitcast(_) => "bitcast",
            Map::Select => "where",
            Map::Fma => "fma",
            Map::Term => "*",
        }
    }

    /// Roughly how many simple instructions it takes.
    pub fn cost(self) -> u32 {
        match self {
            Map::Unary(op) => op.cost(),
            Map::Binary(op) => op.cost(),
            _ => 1,
        }
    }
}

/// What a node does. Each variant lists its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// It was made with its value.
    Given,
    /// Bits that kernels take as a parameter.
    Scalar(u64),
    /// Bits that are compiled in.
    Constant(u64),
    Iota,
    /// A column that another library gives, before any plan that reads it is made.
    Supplied(Arc<Supplied>),
    /// `[operands..]`, which are broadcast.
    Map(Map),
    /// `[base]`
    View(Arc<View>),
    /// `[source]`, in C order.
    Reshape,
    /// `[source]`, stored with its axes in this order, slowest first.
    Copy(SmallVec<[u8; 8]>),
    /// `[base, value]`; the value is broadcast to the view.
    Assign(Arc<View>),
    /// `[pieces..]`
    Concatenate(usize),
    /// `[source]` or `[source, gate]`, over the axes whose bits are set.
    Fold {
        fold: Fold,
        axes: u64,
        keeps_axes: bool,
    },
    /// `[source]`
    Running(MergeOp, usize),
    /// `[a, b]`: the dense products of two stacks of matrices. It is computed before any plan that
    /// reads it is made.
    Product,
    /// `[source, positions]`
    Take,
    /// `[base, positions, values]` and perhaps a guard, all but the base being broadcast.
    Scatter {
        combine: Option<MergeOp>,
        is_checked: bool,
    },
    /// `[arguments..]`; those whose bits are set are passed whole.
    Call(Fragment, u64),
    /// `[call]`, if that gives a struct.
    Field(u32),
    /// `[values, mask]`; the mask covers the first axes. The first extent is not yet known.
    Selected,
}

impl Op {
    /// Only the fields of such a call can be stored.
    pub fn gives_struct(&self) -> bool {
        matches!(self, Op::Call(fragment, _) if fragment.result_type().as_scalar().is_none())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Op::Given | Op::Supplied(_) => "array",
            Op::Scalar(_) | Op::Constant(_) => "number",
            Op::Iota => "arange",
            Op::Map(map) => map.name(),
            Op::View(_) => "view",
            Op::Reshape => "reshape",
            Op::Copy(_) => "copy",
            Op::Assign(_) => "assign",
            Op::Concatenate(_) => "concatenate",
            Op::Fold { fold, .. } => fold.name(),
            Op::Running(..) => "accumulate",
            Op::Product => "matmul",
            Op::Take => "take",
            Op::Scatter { .. } => "scatter",
            Op::Call(..) | Op::Field(_) => "kernel",
            Op::Selected => "mask",
        }
    }
}

pub(crate) enum State {
    Lazy(Args),
    /// A thread is computing it, and overwriting memory that its arguments read.
    Busy,
    /// That run failed.
    Lost,
    Evaluated,
}

pub(crate) struct Node {
    pub op: Op,
    pub dtype: DType,
    pub shape: Shape,
    /// The host's name for the call that made it.
    pub label: u32,
    pub growth: Growth,
    pub value: Value,
    /// For a selection, what it came to.
    pub resolved: OnceLock<Arc<Node>>,
    /// For a product, whether a rewrite has gone to its factors instead.
    pub is_passed_over: AtomicBool,
    pub lineage: Lineage,
    state: Mutex<State>,
}

/// Its elements, once it has them. Setting a `OnceLock` is too slow for nodes that start with theirs.
pub(crate) enum Value {
    Given(Raw),
    Later(OnceLock<Raw>),
}

impl Value {
    #[inline]
    pub fn get(&self) -> Option<&Raw> {
        match self {
            Value::Given(raw) => Some(raw),
            Value::Later(raw) => raw.get(),
        }
    }

    pub fn set(&self, raw: Raw) -> Result<(), Raw> {
        if let Value::Later(later) = self { later.set(raw) } else { Err(raw) }
    }
}

/// What tells when and where a long computation is cut.
#[derive(Clone, Copy)]
pub(crate) struct Growth {
    /// No less than the operations that it waits for, and the data that came after the first of them.
    pub weight: u32,
    /// The weight of all data that it reads.
    data: u32,
    /// The operations that are nearest to it, which tell one place in a loop from another.
    pub outline: u32,
    /// The clock when the oldest of them was made.
    since: u32,
}

impl Growth {
    #[inline]
    fn of(op: &Op, args: &[Arc<Node>], clock: &Cell<u32>) -> Growth {
        let own = u32::from(!args.is_empty());
        let now = clock.get().wrapping_add(own);
        clock.set(now);
        let mut outline = match *op {
            Op::Map(Map::Binary(op)) => op as u32,
            Op::Map(Map::Unary(op)) => 32 + op as u32,
            _ => op.name().len() as u32 + 50,
        };
        let (mut tree, mut age, mut data) = (own, own, 0u32);
        for arg in args {
            if matches!(arg.op, Op::Given) {
                data = data.saturating_add(arg.growth.data);
            } else if arg.growth.weight > 0 && arg.value.get().is_none() {
                tree = tree.saturating_add(arg.growth.weight);
                data = data.saturating_add(arg.growth.data);
                age = age.max(now.wrapping_sub(arg.growth.since));
                outline = outline.wrapping_mul(3).wrapping_add(arg.growth.outline << 6);
            }
        }
        // Either count is too high: one if arguments are shared, the other if other work came between.
        Growth {
            weight: tree.saturating_add(data).min(age),
            data,
            outline,
            since: now.wrapping_sub(age),
        }
    }

    /// Data weighs as well, as a graph keeps alive all that it reads. Some 20 MB use up a budget.
    fn of_data(bytes: usize) -> Growth {
        let data = (bytes >> 14).min(1 << 12) as u32;
        if data > 0 {
            TRACING.with(|tracing| tracing.clock.update(|now| now.wrapping_add(data)));
        }
        Growth { weight: 0, data, outline: 0, since: 0 }
    }
}

impl Node {
    #[inline]
    pub fn new(op: Op, dtype: DType, shape: Shape, args: Args) -> Arc<Node> {
        let (growth, label) =
            TRACING.with(|it| (Growth::of(&op, &args, &it.clock), it.label.get()));
        Arc::new(Node {
            growth,
            lineage: Lineage::of(&op, &shape, &args),
            op,
            dtype,
            shape,
            label,
            value: Value::Later(OnceLock::new()),
            resolved: OnceLock::new(),
            is_passed_over: AtomicBool::new(false),
            state: Mutex::new(State::Lazy(args)),
        })
    }

    /// `new_bytes` is the memory that no older node holds.
    #[inline]
    pub fn given(dtype: DType, shape: Shape, raw: Raw, new_bytes: usize) -> Arc<Node> {
        Node::stored(Lineage::of(&Op::Given, &shape, &[]), dtype, shape, raw, new_bytes)
    }

    /// Some elements of this node, which are stored.
    #[inline]
    pub fn part(self: &Arc<Node>, shape: Shape, raw: Raw) -> Arc<Node> {
        Node::stored(
            Lineage::of(&Op::Given, &shape, std::slice::from_ref(self)),
            self.dtype,
            shape,
            raw,
            0,
        )
    }

    #[inline]
    fn stored(
        lineage: Lineage,
        dtype: DType,
        shape: Shape,
        raw: Raw,
        new_bytes: usize,
    ) -> Arc<Node> {
        Arc::new(Node {
            lineage,
            op: Op::Given,
            dtype,
            shape,
            label: 0,
            growth: Growth::of_data(new_bytes),
            value: Value::Given(raw),
            resolved: OnceLock::new(),
            is_passed_over: AtomicBool::new(false),
            state: Mutex::new(State::Evaluated),
        })
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its arguments, while it has them.
    pub fn args(&self) -> Option<Args> {
        if let State::Lazy(args) = &*self.state() { Some(args.clone()) } else { None }
    }

    /// Lets go of the arguments, after the value has been set.
    pub fn forget_args(&self) {
        let state = std::mem::replace(&mut *self.state(), State::Evaluated);
        drop(state);
    }

    fn own_args(&mut self) -> Option<&mut Args> {
        match self.state.get_mut().unwrap_or_else(PoisonError::into_inner) {
            State::Lazy(args) => Some(args),
            _ => None,
        }
    }
}

impl Drop for Node {
    /// A chain may be longer than any stack is deep.
    fn drop(&mut self) {
        const MAX_NESTED: u32 = 64;
        let Some(args) = self.own_args().filter(|args| !args.is_empty()) else { return };
        let has_cleared = TRACING.with(|tracing| {
            let nested = tracing.drops.replace(tracing.drops.get() + 1);
            if nested < MAX_NESTED {
                args.clear();
            }
            tracing.drops.set(nested);
            nested < MAX_NESTED
        });
        if has_cleared {
            return;
        }
        let mut orphans = Vec::from_iter(args.drain(..));
        while let Some(mut node) = orphans.pop() {
            if Arc::strong_count(&node) == 1
                && let Some(node) = Arc::get_mut(&mut node)
            {
                orphans.extend(node.own_args().into_iter().flat_map(|args| args.drain(..)));
            }
        }
    }
}
