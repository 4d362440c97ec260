//! Bounds on integers that follow from how they were made, so that an index needs no checking pass.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use spelter::MergeOp;
use spelter::ir::BinaryOp;

use crate::node::{Map, Node, Op};
use crate::{Array, DType, Fold, Result};

type Range = (i128, i128);

/// How many operations back the search goes.
const MAX_DEPTH: u32 = 8;
/// An evaluated array of at most this many elements is simply read.
const MAX_READ: usize = 64;

#[derive(Clone, Copy)]
struct Search {
    depth: u32,
    /// The most elements that are read of one array.
    reads: usize,
}

/// Goes on whenever an evaluated array is written in place.
static EPOCH: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The array whose bounds were last measured, and when. One array of labels is often used again.
    static MEASURED: RefCell<(Weak<Node>, u64, Range)> = const { RefCell::new((Weak::new(), 0, (0, 0))) };
}

/// A host calls this before it writes to the elements of an evaluated array, or lets others do so.
#[inline]
pub fn elements_may_change() {
    EPOCH.fetch_add(1, Ordering::Relaxed);
}

/// It stays the same until elements may change.
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Ordering::Relaxed)
}

impl Array<'_> {
    /// What `measure` gives, or last gave for these very elements.
    pub(crate) fn measured_range(&self, measure: impl FnOnce() -> Result<Range>) -> Result<Range> {
        let (now, (node, then, range)) =
            (EPOCH.load(Ordering::Relaxed), MEASURED.with_borrow(Clone::clone));
        if node.as_ptr() == Arc::as_ptr(&self.node) && then == now {
            return Ok(range);
        }
        measure().inspect(|&range| MEASURED.set((Arc::downgrade(&self.node), now, range)))
    }

    /// Whether these integers are from zero to below `end`, whatever any memory holds.
    pub(crate) fn is_always_below(&self, end: usize) -> bool {
        let (low, high) =
            range(self.known().unwrap_or(&self.node), Search { depth: MAX_DEPTH, reads: 0 });
        low >= 0 && high < end as i128
    }

    /// Bounds on the elements of an integer array, from its type and how it was made.
    pub fn known_range(&self) -> Option<(i128, i128)> {
        self.dtype().is_integer().then(|| {
            range(self.known().unwrap_or(&self.node), Search { depth: MAX_DEPTH, reads: MAX_READ })
        })
    }
}

fn range(node: &Node, search: Search) -> Range {
    let full = if node.dtype == DType::Bool { (0, 1) } else { node.dtype.scalar().integer_range() };
    // Past the type's own bounds, arithmetic wraps.
    derived(node, search).filter(|own| full.0 <= own.0 && own.1 <= full.1).unwrap_or(full)
}

fn derived(node: &Node, search: Search) -> Option<Range> {
    if let Some(raw) = node.value.get() {
        let is_short = node.shape.len() <= 1
            && node.size() <= search.reads
            && !raw.memory.residence.is_host_stale();
        let element = |at: usize| {
            let address =
                raw.at(node.dtype, raw.strides.first().map_or(0, |stride| stride * at as isize));
            // SAFETY: the index is in range.
            let value = unsafe { crate::memory::read(address, node.dtype.scalar()) }.as_integer();
            (value, value)
        };
        return is_short.then(|| (0..node.size()).map(element).reduce(union))?;
    }
    let args = node.args()?;
    let arg = |position: usize| {
        let is_whole_number = !args[position].dtype.is_float();
        (search.depth > 0 && is_whole_number)
            .then(|| range(&args[position], Search { depth: search.depth - 1, ..search }))
    };
    match node.op {
        Op::Scalar(bits) | Op::Constant(bits) => {
            let value = spelter::Literal::from_bits(node.dtype.scalar(), bits).as_integer();
            Some((value, value))
        }
        Op::Iota => Some((0, node.size().max(1) as i128 - 1)),
        Op::View(_)
        | Op::Reshape
        | Op::Copy(_)
        | Op::Take
        | Op::Selected
        | Op::Map(Map::Cast(_)) => arg(0),
        Op::Running(MergeOp::Min | MergeOp::Max, _) => arg(0),
        Op::Fold { fold: Fold::ArgMin | Fold::ArgMax, .. } => {
            Some((0, (args[0].size() / node.size().max(1)) as i128 - 1))
        }
        Op::Assign(_) | Op::Concatenate(_) => {
            (0..args.len()).map(arg).reduce(|a, b| Some(union(a?, b?)))?
        }
        Op::Map(Map::Select) => Some(union(arg(1)?, arg(2)?)),
        Op::Map(Map::Binary(op)) => binary(op, arg(0)?, arg(1)?),
        _ => None,
    }
}

fn union(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

fn binary(op: BinaryOp, a: Range, b: Range) -> Option<Range> {
    Some(match op {
        BinaryOp::Add => (a.0 + b.0, a.1 + b.1),
        BinaryOp::Sub => (a.0 - b.1, a.1 - b.0),
        BinaryOp::Mul => {
            let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
            let corners =
                corners.map(|(x, y)| x.saturating_mul(y)).map(|product| (product, product));
            corners.into_iter().reduce(union)?
        }
        BinaryOp::Min => (a.0.min(b.0), a.1.min(b.1)),
        BinaryOp::Max => (a.0.max(b.0), a.1.max(b.1)),
        BinaryOp::Div if a.0 >= 0 && b.0 > 0 => (a.0 / b.1, a.1 / b.0),
        BinaryOp::Rem if b.0 > 0 => (if a.0 >= 0 { 0 } else { 1 - b.1 }, b.1 - 1),
        BinaryOp::And if b.0 >= 0 => (0, b.1),
        BinaryOp::Shr if a.0 >= 0 && (0..64).contains(&b.0) => (0, a.1 >> b.0),
        _ => return None,
    })
}
