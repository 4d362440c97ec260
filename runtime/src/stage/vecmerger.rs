//! Precompiled kernels that fill a thread's copy of a vecmerger and combine it into the original.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use bytemuck::Pod;
use wide::{f32x4, f64x2, i8x16, i16x8, i32x4, i64x2, u8x16, u16x8, u32x4, u64x2};

use crate::{Heap, OutOfMemory};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Signed,
    Unsigned,
    Float,
}

type Combine = fn(&mut [u8], &[u8]);

/// How to combine one column of a vecmerger.
#[derive(Clone, Copy, Debug)]
pub struct Combiner {
    width: u64,
    /// Whether the result depends on how items are grouped.
    pub(super) rounds: bool,
    combine: Combine,
}

/// The kernel for a number type, from an expression for integers and one for floats.
macro_rules! kernel {
    ($number:expr, $width:expr, $a:ident $b:ident, $integer:expr, $float:expr) => {
        kernel!(@($number, $width), $a $b,
            Signed 1 i8x16 $integer, Signed 2 i16x8 $integer, Signed 4 i32x4 $integer,
            Signed 8 i64x2 $integer, Unsigned 1 u8x16 $integer, Unsigned 2 u16x8 $integer,
            Unsigned 4 u32x4 $integer, Unsigned 8 u64x2 $integer,
            Float 4 f32x4 $float, Float 8 f64x2 $float)
    };
    (@$key:expr, $a:ident $b:ident, $($number:ident $width:literal $lanes:ident $body:expr),*) => {
        match $key {
            $((Number::$number, $width) => (|into, from| zip_lanes(into, from, |$a: $lanes, $b: $lanes| $body)) as Combine,)*
            other => unreachable!("there is no number type {other:?}"),
        }
    };
}

impl Combiner {
    pub fn sum(number: Number, width: u64) -> Combiner {
        Combiner::new(width, number == Number::Float, kernel!(number, width, a b, a + b, a + b))
    }

    pub fn product(number: Number, width: u64) -> Combiner {
        Combiner::new(width, number == Number::Float, kernel!(number, width, a b, a * b, a * b))
    }

    /// Of two floats that compare equal or unordered, the union of the bits is `-0.0` or a NaN.
    pub fn minimum(number: Number, width: u64) -> Combiner {
        let combine =
            kernel!(number, width, a b, a.min(b), (a & !a.simd_gt(b)) | (b & !b.simd_gt(a)));
        Combiner::new(width, false, combine)
    }

    pub fn maximum(number: Number, width: u64) -> Combiner {
        let combine =
            kernel!(number, width, a b, a.max(b), -((-a & !a.simd_lt(b)) | (-b & !b.simd_lt(a))));
        Combiner::new(width, false, combine)
    }

    fn new(width: u64, rounds: bool, combine: Combine) -> Combiner {
        Combiner { width, rounds, combine }
    }

    /// # Safety
    /// Both columns hold `rows`, which no other thread is using in `into` or writing in `from`.
    pub(super) unsafe fn combine(&self, into: u64, from: u64, rows: Range<u64>) {
        let (offset, bytes) =
            (rows.start * self.width, ((rows.end - rows.start) * self.width) as usize);
        // SAFETY: by this function's contract.
        let into = unsafe { slice::from_raw_parts_mut((into + offset) as *mut u8, bytes) };
        // SAFETY: by this function's contract.
        (self.combine)(into, unsafe { slice::from_raw_parts((from + offset) as *const u8, bytes) });
    }
}

/// A new column of `rows` rows, each the low `width` bytes of `identity`.
pub(super) fn filled(
    heap: &mut Heap,
    rows: u64,
    width: u64,
    identity: u64,
) -> Result<u64, OutOfMemory> {
    let (bytes, words) = (identity.to_le_bytes(), (rows * width).div_ceil(8));
    let repeated = u64::from_le_bytes(std::array::from_fn(|byte| bytes[byte % width as usize]));
    let column = heap.allocate(8 * words)?;
    // SAFETY: these words were just allocated.
    unsafe { slice::from_raw_parts_mut(column as *mut MaybeUninit<u64>, words as usize) }
        .fill(MaybeUninit::new(repeated));
    Ok(column)
}

fn zip_lanes<V: Pod>(into: &mut [u8], from: &[u8], combine: impl Fn(V, V) -> V) {
    let apply = |into: &mut [u8; 16], from: &[u8; 16]| {
        *into = bytemuck::cast(combine(bytemuck::cast(*into), bytemuck::cast(*from)));
    };
    let ((into, into_rest), (from, from_rest)) = (into.as_chunks_mut(), from.as_chunks());
    into.iter_mut().zip(from).for_each(|(into, from)| apply(into, from));
    let padded = |rest: &[u8]| std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
    let mut last = padded(into_rest);
    apply(&mut last, &padded(from_rest));
    into_rest.copy_from_slice(&last[..from_rest.len()]);
}
