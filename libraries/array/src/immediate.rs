//! Constant folding. On a few elements that are all known, an operation costs less to work out than
//! to record, so it is done at once, with the arithmetic of the IR's operator table.

use std::sync::Arc;

use smallvec::SmallVec;
use spelter::ir::BinaryOp;
use spelter::{Literal, MergeOp};

use crate::memory::{self, c_strides, is_distinct};
use crate::node::{Args, Map, Node, Op};
use crate::{Array, DType, Memory, Raw, Shape, View};

/// The most elements that are worked out at once.
const FEW: usize = 16;

type Elements = SmallVec<[Literal; FEW]>;

impl Node {
    /// Whether it has few elements, but some, and they are known.
    #[inline]
    pub(crate) fn is_immediate(&self) -> bool {
        match self.value.get() {
            Some(raw) => is_few(&self.shape) && !raw.memory.residence.is_host_stale(),
            None => matches!(self.op, Op::Scalar(_) | Op::Constant(_)),
        }
    }

    /// The elements at these offsets, of a node that is immediate.
    fn read(&self, offsets: impl Iterator<Item = isize>) -> Elements {
        let (scalar, mut elements) = (self.dtype.scalar(), Elements::new());
        for offset in offsets {
            elements.push(match (self.value.get(), &self.op) {
                // SAFETY: the offsets come from its own strides and indices within its shape.
                (Some(raw), _) => unsafe { memory::read(raw.at(self.dtype, offset), scalar) },
                (_, &(Op::Scalar(bits) | Op::Constant(bits))) => Literal::from_bits(scalar, bits),
                _ => unreachable!("it is immediate"),
            });
        }
        elements
    }

    /// In C order, once it is broadcast to `shape`.
    fn elements(&self, shape: &[usize]) -> Elements {
        let strides = self.value.get().map_or(&[][..], |raw| &raw.strides);
        let stride = |from_end: usize| {
            let axis = self.shape.len().checked_sub(from_end + 1);
            axis.filter(|&axis| self.shape[axis] > 1).map_or(0, |axis| strides[axis])
        };
        self.read(offsets(shape, stride))
    }
}

#[inline]
fn is_few(shape: &[usize]) -> bool {
    (1..=FEW).contains(&shape.iter().product())
}

/// The offset of each index, in C order. `stride` takes an axis counted from the last.
fn offsets(shape: &[usize], stride: impl Fn(usize) -> isize) -> impl Iterator<Item = isize> {
    (0..shape.iter().product::<usize>() as u32).map(move |mut position| {
        let mut offset = 0;
        for (from_end, &extent) in shape.iter().rev().enumerate() {
            let (rest, at) = if position < extent as u32 {
                (0, position)
            } else {
                (position / extent as u32, position % extent as u32)
            };
            (position, offset) = (rest, offset + at as isize * stride(from_end));
        }
        offset
    })
}

fn view_offsets(view: &View, base: &[isize]) -> impl Iterator<Item = isize> {
    let (first, strides) = view.strides(base);
    offsets(view.shape(), move |from_end| strides[strides.len() - 1 - from_end])
        .map(move |offset| first + offset)
}

fn made(dtype: DType, shape: &[usize], elements: &[Literal]) -> Arc<Node> {
    match shape {
        [] => Node::new(Op::Scalar(elements[0].bits()), dtype, Shape::new(), Args::new()),
        _ => stored(dtype, shape, elements),
    }
}

fn stored(dtype: DType, shape: &[usize], elements: &[Literal]) -> Arc<Node> {
    let (memory, address) = Memory::inline::<FEW>();
    let raw = Raw { address, strides: c_strides(shape), memory };
    for (position, &element) in (0..FEW as isize).zip(elements) {
        // SAFETY: the memory is new, and has room for this many elements of any type.
        unsafe { memory::write(raw.at(dtype, position), element) };
    }
    Node::given(dtype, crate::per_axis(shape), raw, 0)
}

/// Of operands that are all immediate.
pub(crate) fn mapped(map: Map, dtype: DType, args: &[&Array]) -> Option<Arc<Node>> {
    let shape = crate::broadcast_shapes(args.iter().map(|arg| &arg.node.shape[..])).ok()?;
    if !is_few(&shape) || args.iter().all(|arg| matches!(arg.node.op, Op::Constant(_))) {
        return None;
    }
    let operand = |position: usize| {
        args.get(position).map_or(Elements::new(), |arg| arg.node.elements(&shape))
    };
    let (mut a, b, c) = (operand(0), operand(1), operand(2));
    for (at, a) in a.iter_mut().enumerate() {
        *a = match map {
            Map::Unary(op) => op.apply([*a]).ok()?,
            Map::Binary(op) => op.apply([*a, b[at]]).ok()?,
            Map::Cast(to) => a.cast(to),
            Map::Bitcast(to) => Literal::from_bits(to, a.bits()),
            Map::Select => {
                if a.is_true() {
                    b[at]
                } else {
                    c[at]
                }
            }
            Map::Term => BinaryOp::Mul.apply([*a, b[at]]).ok()?,
            Map::Fma => return None,
        };
    }
    Some(made(dtype, &shape, &a))
}

/// A broadcast of a number.
pub(crate) fn spread(node: &Node, shape: &[usize]) -> Option<Arc<Node>> {
    (node.is_immediate() && node.shape.is_empty() && is_few(shape))
        .then(|| made(node.dtype, shape, &node.elements(shape)))
}

pub(crate) fn copied(node: &Node, order: &[usize]) -> Option<Arc<Node>> {
    let is_possible = node.is_immediate() && order.is_sorted();
    is_possible.then(|| stored(node.dtype, &node.shape, &node.elements(&node.shape)))
}

pub(crate) fn concatenated(
    pieces: &[Arc<Node>],
    axis: usize,
    shape: &[usize],
) -> Option<Arc<Node>> {
    if !is_few(shape) || !pieces.iter().all(|piece| piece.is_immediate()) {
        return None;
    }
    let (rows, mut joined) = (shape[..axis].iter().product::<usize>(), Elements::new());
    for row in 0..rows {
        for piece in pieces {
            let (elements, width) = (piece.elements(&piece.shape), piece.size() / rows);
            joined.extend_from_slice(&elements[row * width..][..width]);
        }
    }
    Some(made(pieces[0].dtype, shape, &joined))
}

pub(crate) fn assigned(base: &Node, view: &View, value: &Node) -> Option<Arc<Node>> {
    if !base.is_immediate() || !value.is_immediate() {
        return None;
    }
    let mut elements = base.elements(&base.shape);
    for (at, element) in
        view_offsets(view, &c_strides(&base.shape)).zip(value.elements(view.shape()))
    {
        elements[at as usize] = element;
    }
    Some(made(base.dtype, &base.shape, &elements))
}

/// Over the axes whose bits are set, into an array of this shape.
pub(crate) fn folded(node: &Node, op: MergeOp, axes: u64, shape: &[usize]) -> Option<Arc<Node>> {
    if !node.is_immediate() {
        return None;
    }
    let last = node.shape.len().wrapping_sub(1);
    let kept: Shape = (0..node.shape.len())
        .map(|axis| if axes >> axis & 1 == 1 { 1 } else { node.shape[axis] })
        .collect();
    let (strides, mut totals) = (
        c_strides(&kept),
        Elements::from_elem(op.identity(node.dtype.scalar()), kept.iter().product()),
    );
    let places =
        offsets(
            &node.shape,
            |from_end| if kept[last - from_end] > 1 { strides[last - from_end] } else { 0 },
        );
    for (at, element) in places.zip(node.elements(&node.shape)) {
        totals[at as usize] = op.binary().apply([totals[at as usize], element]).ok()?;
    }
    Some(made(node.dtype, shape, &totals))
}

impl Array<'_> {
    /// A vector of these elements, if they are few, but some, and all are stored as `dtype` is.
    pub fn of_few(dtype: DType, elements: impl Iterator<Item = Option<Literal>>) -> Option<Self> {
        let mut few = Elements::new();
        for element in elements {
            few.push(element.filter(|it| it.scalar() == dtype.scalar() && few.len() < FEW)?);
        }
        (!few.is_empty()).then(|| Array::of(stored(dtype, &[few.len()], &few)))
    }

    /// As [`Self::assign`], but in place, if this [is exclusive](Self::is_exclusive) and `value` has
    /// the view's shape and a few known elements. Gives whether it did.
    pub fn try_assign(&mut self, view: &View, value: &Array) -> bool {
        let fits = value.node.is_immediate()
            && value.dtype() == self.dtype()
            && *value.node.shape == *view.shape();
        let Some(raw) = self.raw().filter(|_| fits && self.is_exclusive()) else { return false };
        if self.known_shape() != Some(view.base_shape())
            || !is_distinct(view.base_shape(), &raw.strides)
        {
            return false;
        }
        if raw.memory.residence.is_host_stale() {
            return false;
        }
        raw.memory.residence.forget();
        crate::elements_may_change();
        // Whoever held the memory before must have finished with it.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        for (offset, element) in
            view_offsets(view, &raw.strides).zip(value.node.elements(view.shape()))
        {
            // SAFETY: the view is within this array, which only this handle, borrowed mutably, sees.
            unsafe { memory::write(raw.at(self.dtype(), offset), element) };
        }
        true
    }
}
