//! A kernel: nests of loops over expressions, with no length, address or user's number in it.
//!
//! Equal kernels share their machine code, whichever plans they are from.

mod draft;
mod emit;
mod monoid;
mod nest;

use smallvec::SmallVec;
use spelter::{Fragment, Literal, MergeOp, Routine, Scalar};

pub(super) use draft::{Draft, Target};
pub(super) use emit::compile;

use super::{ItemId, SlotId};
use crate::Fold;
use crate::node::Map;

pub(super) type LoopId = u32;
pub(super) type ExprId = u32;
type ParamId = u32;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Kernel {
    params: Vec<Param>,
    loops: Vec<Loop>,
    /// Each after its operands.
    exprs: Vec<Expr>,
    outputs: Vec<Output>,
    sinks: Vec<Sink>,
}

pub(super) struct Compiled {
    pub routine: Routine,
    /// The loops as they were emitted, in order, with their depths.
    pub loops: Vec<(LoopId, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Param {
    Number(Scalar),
    /// Memory that is read with no checks.
    Port(Scalar),
    Vector(Scalar),
    Written(Scalar),
}

/// Where one word of a kernel's parameters comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Binding {
    Word(u64),
    /// The bits of a scalar or a constant.
    Number(ItemId),
    /// The value, and the address, of the element that is some way on from a slot's address.
    Element(SlotId, isize, Scalar),
    Address(SlotId, isize, Scalar),
    /// These rows if the bool in the slot is true, and otherwise none.
    Gated(SlotId, u64),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Loop {
    parent: Option<LoopId>,
    rows: ParamId,
    has_lanes: bool,
    has_one_thread: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Factor {
    Known(i64),
    Param(ParamId),
}

/// Multiples of loops' variables, outermost first, plus a parameter and a literal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Linear {
    terms: SmallVec<[(LoopId, Factor); 2]>,
    start: Option<ParamId>,
    offset: i64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Expr {
    Param(ParamId),
    Literal(Literal),
    Position(Linear),
    Load(ParamId, Linear),
    Map(Map, SmallVec<[ExprId; 4]>),
    /// Of a vector and a position, which is checked.
    Take([ExprId; 2]),
    Call(Fragment, SmallVec<[ExprId; 4]>),
    Field(u32, ExprId),
    Pair([ExprId; 2]),
    /// Over all rows of a loop. An arg-fold is of a value and its position.
    Fold(Fold, LoopId, ExprId),
    /// Over the rows so far.
    Running(MergeOp, LoopId, ExprId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Output {
    /// Elements overwrite those that are there, or are combined with them.
    InPlace(ParamId, Scalar, Option<MergeOp>),
    Appended(Scalar),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Sink {
    scope: Option<LoopId>,
    output: usize,
    at: Spot,
    value: ExprId,
    guard: Option<ExprId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Spot {
    InRange(ExprId),
    Checked(ExprId),
    End,
}

impl Kernel {
    pub fn size(&self) -> usize {
        self.exprs.len() + self.sinks.len()
    }

    /// The loop that is directly within `outer`, and is or holds `inner`.
    fn child_towards(&self, outer: Option<LoopId>, inner: Option<LoopId>) -> Option<LoopId> {
        let parent = |&id: &LoopId| self.loops[id as usize].parent;
        std::iter::successors(inner, parent).find(|id| parent(id) == outer)
    }
}

impl Expr {
    fn operands(&self) -> &[ExprId] {
        match self {
            Expr::Param(_) | Expr::Literal(_) | Expr::Position(_) | Expr::Load(..) => &[],
            Expr::Map(_, args) | Expr::Call(_, args) => args,
            Expr::Take(args) | Expr::Pair(args) => args,
            Expr::Field(_, arg) | Expr::Fold(.., arg) | Expr::Running(.., arg) => {
                std::slice::from_ref(arg)
            }
        }
    }
}

impl Sink {
    fn operands(&self) -> impl Iterator<Item = ExprId> {
        let position = match self.at {
            Spot::InRange(position) | Spot::Checked(position) => Some(position),
            Spot::End => None,
        };
        [self.guard, Some(self.value), position].into_iter().flatten()
    }
}
