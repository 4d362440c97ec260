//! The handle: how data gets in, and how values get out.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use smallvec::smallvec;
use spelter::{Column, Element, Literal};

use crate::context::with_current_settings;
use crate::error::shown;
use crate::memory::{self, c_strides, same_layout};
use crate::node::{Args, Node, Op};
use crate::view::check_shape;
use crate::{DType, Error, Memory, Raw, Result, Shape, evaluate, per_axis};

/// A lazy n-dimensional array, which borrows its data for `'a`. It never changes, and cloning it
/// is cheap. Once evaluated, it and its clones remember their value.
#[derive(Clone)]
pub struct Array<'a> {
    pub(crate) node: Arc<Node>,
    borrowed: PhantomData<&'a [u8]>,
}

/// Gives an array for as long as some handle or graph holds it.
pub struct WeakArray<'a>(Weak<Node>, PhantomData<&'a [u8]>);

impl<'a> WeakArray<'a> {
    pub fn new(array: &Array<'a>) -> WeakArray<'a> {
        WeakArray(Arc::downgrade(&array.node), PhantomData)
    }

    pub fn upgrade(&self) -> Option<Array<'a>> {
        self.0.upgrade().map(Array::of)
    }
}

/// An evaluated array. Element `[i, j]` is `data[first + i * strides[0] + j * strides[1]]`.
pub struct Strided<'s, T> {
    pub data: &'s [T],
    pub first: usize,
    pub shape: &'s [usize],
    pub strides: &'s [isize],
}

impl<'a> Array<'a> {
    pub(crate) fn of(node: Arc<Node>) -> Array<'a> {
        Array { node, borrowed: PhantomData }
    }

    /// Borrows elements that are in C order.
    pub fn from_slice<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Array<'a>> {
        expect_size(elements.len(), shape)?;
        let (address, memory) = (elements.as_ptr().expose_provenance(), Memory::new((), false));
        let raw = Raw { address, strides: c_strides(shape), memory };
        Ok(Array::of(Node::given(T::SCALAR.into(), shape.into(), raw, 0)))
    }

    /// Takes elements that are in C order.
    pub fn from_vec<T: Element>(mut elements: Vec<T>, shape: &[usize]) -> Result<Array<'a>> {
        expect_size(elements.len(), shape)?;
        let (address, bytes) = (elements.as_mut_ptr().expose_provenance(), size_of_val(&*elements));
        let raw = Raw { address, strides: c_strides(shape), memory: Memory::new(elements, true) };
        Ok(Array::of(Node::given(T::SCALAR.into(), shape.into(), raw, bytes)))
    }

    /// A new array in C order, in the engine's pooled memory. `fill` must set every element.
    pub fn filled_by<T: Element + Pod>(
        shape: &[usize],
        fill: impl FnOnce(&mut [T]),
    ) -> Result<Array<'a>> {
        check_shape(shape)?;
        let (dtype, count) = (DType::from(T::SCALAR), shape.iter().product());
        let limit = with_current_settings(|settings| settings.memory_limit)?;
        let raw = Raw::allocate(dtype, count, c_strides(shape), limit)?;
        let first = std::ptr::with_exposed_provenance_mut::<T>(raw.address);
        if count * dtype.bytes() < spelter_runtime::Buffer::MAPPED_FROM {
            // SAFETY: the buffer is new and has room for `count` elements.
            unsafe { first.write_bytes(0, count) };
        }
        // SAFETY: as above. It is aligned, and was either just cleared or mapped by the system, so
        // it holds some bytes, and any bytes are a `T`.
        fill(unsafe { std::slice::from_raw_parts_mut(first, count) });
        Ok(Array::of(Node::given(dtype, shape.into(), raw, count * dtype.bytes())))
    }

    /// An array over a host's memory, with strides in elements. If it `is_writable`, it may be
    /// updated in place once no other handle reads it. A host that changes it between evaluations
    /// says so by [`elements_may_change`](crate::elements_may_change).
    ///
    /// # Safety
    /// Every element is aligned and a valid `dtype`, and all bytes from the first to the last stay
    /// readable while `owner` lives. Nothing else changes the elements while a handle that reads them
    /// is evaluated, nor reads them at all if it `is_writable`.
    pub unsafe fn from_raw(
        first: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        owner: impl Any + Send + Sync,
        is_writable: bool,
    ) -> Array<'a> {
        let (address, memory) = (first.expose_provenance(), Memory::new(owner, is_writable));
        let raw = Raw { address, strides: per_axis(strides), memory };
        let bytes = shape.iter().product::<usize>() * dtype.bytes();
        Array::of(Node::given(dtype, per_axis(shape), raw, bytes))
    }

    /// If it shares bytes with `sharer`, it holds that one's memory too, so neither is exclusive.
    pub(crate) fn from_column(
        column: Column<'static>,
        shape: Shape,
        sharer: Option<Raw>,
    ) -> Array<'a> {
        let (dtype, bytes) = (column.scalar().into(), column.bytes().len());
        let mut raw = Raw::of_column(column, c_strides(&shape));
        if let Some(sharer) = sharer {
            raw.memory = Memory::new((raw.memory, sharer.memory), false);
        }
        Array::of(Node::given(dtype, shape, raw, bytes))
    }

    /// A number with no axes. Kernels take it as a parameter, so another value compiles nothing.
    pub fn scalar(value: impl Into<Literal>) -> Array<'a> {
        Array::number(Op::Scalar, value.into())
    }

    /// A number with no axes, which is compiled into kernels.
    pub fn constant(value: impl Into<Literal>) -> Array<'a> {
        Array::number(Op::Constant, value.into())
    }

    fn number(op: fn(u64) -> Op, value: Literal) -> Array<'a> {
        Array::of(Node::new(op(value.bits()), value.scalar().into(), Shape::new(), Args::new()))
    }

    /// The `int64`s from 0 up to `length`.
    pub fn iota(length: usize) -> Result<Array<'a>> {
        check_shape(&[length])?;
        Ok(Array::of(Node::new(Op::Iota, DType::I64, smallvec![length], Args::new())))
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.node.dtype
    }

    #[inline]
    pub fn ndim(&self) -> usize {
        self.node.shape.len()
    }

    /// A [selection](Self::select) has to be evaluated for this.
    #[inline]
    pub fn shape(&self) -> Result<&[usize]> {
        Ok(&self.sized()?.shape)
    }

    /// The shape, unless that needs an evaluation.
    #[inline]
    pub fn known_shape(&self) -> Option<&[usize]> {
        self.known().map(|node| &node.shape[..])
    }

    /// Whether both are clones of one handle.
    #[inline]
    pub fn is(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    /// Whether it has a clone, or a lazy array reads it.
    #[inline]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.node) > 1
    }

    /// Where its elements are, if it has been evaluated. If a GPU made them, they are there only
    /// once it is [stored](Self::stored).
    #[inline]
    pub fn raw(&self) -> Option<&Raw> {
        self.known()?.value.get()
    }

    /// Evaluates it. The result may share memory with other arrays, and have any strides.
    pub fn stored(&self) -> Result<&Raw> {
        if self.raw().is_none() {
            evaluate(&[self])?;
        }
        let raw = self.raw().expect("it has been evaluated");
        raw.memory.residence.fetch(None).map(|()| raw)
    }

    /// Whether it is evaluated, and nothing but this handle can see its memory, which is writable.
    #[inline]
    pub fn is_exclusive(&self) -> bool {
        let is_sole = |node| Arc::strong_count(node) == 1;
        let is_own = |raw: &Raw| raw.memory.is_writable && Arc::strong_count(&raw.memory) == 1;
        is_sole(&self.node) && self.known().is_some_and(is_sole) && self.raw().is_some_and(is_own)
    }

    /// The element at `index`, if that is in range and is known with no evaluation.
    #[inline]
    pub fn get(&self, index: &[usize]) -> Option<Literal> {
        if let (Op::Scalar(bits) | Op::Constant(bits), []) = (&self.node.op, index) {
            return Some(Literal::from_bits(self.dtype().scalar(), *bits));
        }
        let (raw, offset) = self.locate(index)?;
        let address = raw.at(self.dtype(), offset);
        raw.memory
            .residence
            .fetch(Some(address as u64..(address + self.dtype().bytes()) as u64))
            .ok()?;
        // SAFETY: the index is in range.
        Some(unsafe { memory::read(address, self.dtype().scalar()) })
    }

    fn locate(&self, index: &[usize]) -> Option<(&Raw, isize)> {
        let (raw, shape) = (self.raw()?, self.known_shape()?);
        let is_inside = index.len() == shape.len() && index.iter().zip(shape).all(|(at, n)| at < n);
        let offsets = index.iter().zip(&raw.strides).map(|(&at, stride)| at as isize * stride);
        is_inside.then(|| (raw, offsets.sum()))
    }

    /// The value of an array of one element.
    pub fn item(&self) -> Result<Literal> {
        let index: Shape = smallvec![0; self.ndim()];
        if self.shape()?.iter().any(|&extent| extent != 1) {
            return Err(Error::Value("can only convert an array of size 1 to a scalar".into()));
        }
        if self.get(&index).is_none() {
            self.stored()?;
        }
        Ok(self.get(&index).expect("it has been evaluated"))
    }

    /// Evaluates it and lends its elements, which must be of type `T`.
    pub fn strided<T: Element>(&self) -> Result<Strided<'_, T>> {
        if T::SCALAR != self.dtype().scalar() {
            return Err(Error::Type(format!(
                "the array holds {}, not {}",
                self.dtype(),
                T::SCALAR
            )));
        }
        let (raw, shape) = (self.stored()?, self.shape()?);
        let first = (raw.address - raw.span(self.dtype(), shape).start) / size_of::<T>();
        let data = bytemuck::checked::try_cast_slice(self.bytes()).or_else(|_| {
            let is_empty = self.bytes().is_empty();
            is_empty.then_some(&[][..]).ok_or(Error::Value("a bool is neither 0 nor 1".into()))
        })?;
        Ok(Strided { data, first, shape, strides: &raw.strides })
    }

    /// Evaluates it and copies its elements, in C order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.contiguous()?.strided::<T>()?.data.to_vec())
    }

    /// The same elements, evaluated and in C order with no gaps.
    pub fn contiguous(&self) -> Result<Array<'a>> {
        let shape = self.shape()?;
        if same_layout(shape, &self.stored()?.strides, &c_strides(shape)) {
            return Ok(self.clone());
        }
        let copy = self.copied(&(0..shape.len()).collect::<Shape>())?;
        copy.stored()?;
        Ok(copy)
    }

    /// All bytes from its first element in memory to its last; none unless it is evaluated. It must
    /// be [stored](Self::stored) for them to be read.
    pub(crate) fn bytes(&self) -> &[u8] {
        let span =
            self.raw().zip(self.known_shape()).map(|(raw, shape)| raw.span(self.dtype(), shape));
        let Some(span) = span.filter(|span| !span.is_empty()) else { return &[] };
        // SAFETY: this handle keeps the memory alive, and memory that a handle reads is not updated.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(span.start), span.len())
        }
    }

    /// Its node, or that of what a selection came to.
    #[inline]
    pub(crate) fn known(&self) -> Option<&Arc<Node>> {
        if matches!(self.node.op, Op::Selected) {
            self.node.resolved.get()
        } else {
            Some(&self.node)
        }
    }

    #[inline]
    pub(crate) fn sized(&self) -> Result<&Arc<Node>> {
        if self.known().is_none() {
            evaluate(&[self])?;
        }
        Ok(self.known().expect("it has been evaluated"))
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shape = self.known_shape().map_or("not yet known".into(), shown);
        write!(out, "Array of {}, shape {shape}", self.dtype())
    }
}

pub(crate) fn expect_size(size: usize, shape: &[usize]) -> Result<()> {
    check_shape(shape)?;
    if shape.iter().product::<usize>() == size {
        return Ok(());
    }
    Err(Error::Value(format!("cannot reshape array of size {size} into shape {}", shown(shape))))
}
