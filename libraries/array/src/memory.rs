//! Elements in memory: who owns them, and where each one is.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use smallvec::smallvec;
use spelter::ir::{Fault, Span};
use spelter::{Column, FaultKind, Literal, Scalar};
use spelter_runtime::Buffer;

use crate::residence::Residence;
use crate::{DType, Result, Strides};

/// Keeps elements alive.
pub struct Memory<T: ?Sized = dyn Any + Send + Sync> {
    /// Whether we may update it when nothing else can see that.
    pub(crate) is_writable: bool,
    /// Before the owner, as it has to be dropped first.
    pub(crate) residence: Residence,
    owner: T,
}

impl Memory {
    pub(crate) fn new(owner: impl Any + Send + Sync, is_writable: bool) -> Arc<Memory> {
        Arc::new(Memory { is_writable, residence: Residence::default(), owner })
    }

    /// Room for `WORDS` words in one small allocation, and its address.
    pub(crate) fn inline<const WORDS: usize>() -> (Arc<Memory>, usize) {
        // Atomics may be written through a shared reference.
        let memory = Arc::new(Memory {
            is_writable: true,
            residence: Residence::default(),
            owner: [const { AtomicU64::new(0) }; WORDS],
        });
        let address = memory.owner.as_ptr().expose_provenance();
        (memory, address)
    }

    /// What was given to [`Array::from_raw`](crate::Array::from_raw), if the memory came from there.
    pub fn owner(&self) -> &(dyn Any + Send + Sync) {
        &self.owner
    }
}

/// Where an evaluated array's elements are.
#[derive(Clone)]
pub struct Raw {
    /// The address of the element whose indices are all zero.
    pub address: usize,
    pub strides: Strides,
    pub memory: Arc<Memory>,
}

impl Raw {
    /// Room for `count` elements, whose values are not yet set.
    pub(crate) fn allocate(
        dtype: DType,
        count: usize,
        strides: Strides,
        limit: u64,
    ) -> Result<Raw> {
        /// An aligned allocation takes longer than a kernel does on this many words.
        const SMALL_WORDS: usize = 16;
        let bytes = (count * dtype.bytes()) as u64;
        if bytes <= 8 * SMALL_WORDS as u64 {
            let (memory, address) = Memory::inline::<SMALL_WORDS>();
            return Ok(Raw { address, strides, memory });
        }
        let buffer = (bytes <= limit).then(|| Buffer::new(bytes).ok()).flatten();
        let buffer = buffer.ok_or_else(|| out_of_memory(bytes, limit))?;
        let address = buffer.addresses().start as usize;
        Ok(Raw { address, strides, memory: Memory::new(buffer, true) })
    }

    /// A result of the engine, which nothing else holds.
    pub(crate) fn of_column(column: Column<'static>, strides: Strides) -> Raw {
        let address = column.addresses().start as usize;
        Raw { address, strides, memory: Memory::new(column, true) }
    }

    /// The address of the element that is `offset` elements on.
    pub(crate) fn at(&self, dtype: DType, offset: isize) -> usize {
        self.address.wrapping_add_signed(offset.wrapping_mul(dtype.bytes() as isize))
    }

    /// The addresses from the first byte of any element to the last.
    pub(crate) fn span(&self, dtype: DType, shape: &[usize]) -> std::ops::Range<usize> {
        if shape.contains(&0) {
            return self.address..self.address;
        }
        let (low, high) = reach(shape, &self.strides);
        self.at(dtype, low as isize)..self.at(dtype, high as isize + 1)
    }
}

/// # Safety
/// There is an aligned element of this type at the address.
#[inline]
pub(crate) unsafe fn read(address: usize, scalar: Scalar) -> Literal {
    let source = std::ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: by this function's contract.
    let bits = unsafe {
        match scalar.bytes() {
            1 => source.read().into(),
            2 => source.cast::<u16>().read().into(),
            4 => source.cast::<u32>().read().into(),
            _ => source.cast::<u64>().read(),
        }
    };
    Literal::from_bits(scalar, bits)
}

/// # Safety
/// As for [`read`], and nothing else is using the element.
#[inline]
pub(crate) unsafe fn write(address: usize, value: Literal) {
    let (target, bits) = (std::ptr::with_exposed_provenance_mut::<u8>(address), value.bits());
    // SAFETY: by this function's contract.
    unsafe {
        match value.scalar().bytes() {
            1 => target.write(bits as u8),
            2 => target.cast::<u16>().write(bits as u16),
            4 => target.cast::<u32>().write(bits as u32),
            _ => target.cast::<u64>().write(bits),
        }
    }
}

pub(crate) fn out_of_memory(wanted: u64, limit: u64) -> spelter::Error {
    let fault = Fault { kind: FaultKind::OutOfMemory { wanted, limit }, span: Span::Unknown };
    spelter::Error::Fault { report: format!("error: {fault}"), fault }
}

/// The least and the greatest offset of any element.
pub(crate) fn reach(shape: &[usize], strides: &[isize]) -> (i128, i128) {
    shape.iter().zip(strides).fold((0, 0), |(low, high), (&extent, &stride)| {
        let far = extent.saturating_sub(1) as i128 * stride as i128;
        (low.saturating_add(far.min(0)), high.saturating_add(far.max(0)))
    })
}

/// Strides with no gaps. `order` lists the axes from the slowest to the fastest.
pub(crate) fn dense_strides(
    shape: &[usize],
    order: impl DoubleEndedIterator<Item = usize>,
) -> Strides {
    let (mut strides, mut stride): (Strides, _) = (smallvec![0; shape.len()], 1);
    for axis in order.rev() {
        strides[axis] = stride;
        stride *= shape[axis].max(1) as isize;
    }
    strides
}

pub(crate) fn c_strides(shape: &[usize]) -> Strides {
    dense_strides(shape, 0..shape.len())
}

/// Whether two sets of strides put each element in the same place.
pub(crate) fn same_layout(shape: &[usize], a: &[isize], b: &[isize]) -> bool {
    (0..shape.len()).all(|axis| shape[axis] <= 1 || a[axis] == b[axis])
}

/// The strides that give the same elements, in C order, another shape; if there are any.
pub fn reshaped(shape: &[usize], strides: &[isize], wanted: &[usize]) -> Option<Strides> {
    let mut result = c_strides(wanted);
    if shape.contains(&0) {
        return Some(result);
    }
    let mut own = shape.iter().zip(strides).rev().filter(|&(&extent, _)| extent != 1);
    // The elements of the current run of axes that no wanted axis has taken yet.
    let (mut left, mut stride) = (1, 1);
    for (&extent, slot) in wanted.iter().zip(&mut result).rev() {
        while left % extent != 0 {
            let (&more, &next) = own.next()?;
            if left == 1 {
                stride = next;
            } else if next != stride * left as isize {
                return None;
            }
            left *= more;
        }
        *slot = stride;
        (left, stride) = (left / extent, stride * extent as isize);
    }
    Some(result)
}

/// Whether it is plain that no two indices name one element.
pub fn is_distinct(shape: &[usize], strides: &[isize]) -> bool {
    let clears = |span: usize, (stride, extent): (usize, usize)| {
        (stride > span).then(|| span + stride * (extent - 1))
    };
    let axes = strides.iter().map(|stride| stride.unsigned_abs()).zip(shape.iter().copied());
    let axes = axes.filter(|&(_, extent)| extent > 1);
    // Arrays in C order, and slices of them, need no sorting.
    if shape.contains(&0) || axes.clone().rev().try_fold(0, clears).is_some() {
        return true;
    }
    let mut axes: smallvec::SmallVec<[_; 4]> = axes.collect();
    axes.sort_unstable();
    axes.into_iter().try_fold(0, clears).is_some()
}
