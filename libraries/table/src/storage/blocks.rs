//! Reads a vector of any layout, a block at a time, in loops that each know their types.
//!
//! Codes are followed to the *leaf*, the vector that holds the values. What lies under a null is
//! never used as a position or an address.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytemuck::Pod;
use spelter::Scalar;

use super::job::ranges;
use super::{Flags, Layout, Vector};
use crate::native::bytes_at;

pub(super) const BLOCK_ROWS: usize = 1024;
/// The most bytes that an Arrow view holds within itself.
const INLINE_BYTES: usize = 12;

/// What numbers are written as. Only the width matters, as the bits of either sign are the same.
pub(super) trait Word: Pod + Ord + Default + Into<i128> + Send + Sync {
    fn wrap(integer: i128) -> Self;
}

macro_rules! words {
    ($($rust:ty),*) => {$(
        impl Word for $rust {
            #[inline]
            fn wrap(integer: i128) -> $rust {
                integer as $rust
            }
        }
    )*};
}

words!(i8, i16, i32, i64, i128);

/// Evaluates `$body` with `$S` as the Rust type of an integer scalar.
macro_rules! with_integer {
    ($scalar:expr, $S:ident => $body:expr) => {
        with_integer!($scalar, $S => $body; I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($scalar:expr, $S:ident => $body:expr; $($name:ident $rust:ty),*) => {
        match $scalar {
            $(Scalar::$name => {
                type $S = $rust;
                $body
            })*
            other => unreachable!("{other:?} is not an integer"),
        }
    };
}

/// Evaluates `$body` with `$T` as the [`Word`] that is as wide as a scalar.
macro_rules! with_word {
    ($scalar:expr, $T:ident => $body:expr) => {
        with_word!($scalar, $T => $body; 1 i8, 2 i16, 4 i32, _ i64)
    };
    ($scalar:expr, $T:ident => $body:expr; $($bytes:tt $rust:ty),*) => {
        match $scalar.bytes() {
            $($bytes => {
                type $T = $rust;
                $body
            })*
        }
    };
}

pub(super) use {with_integer, with_word};

/// The whole items of a buffer. An empty one need not be aligned.
#[inline]
pub(super) fn typed<T: Pod>(buffer: &Buffer) -> &[T] {
    let whole = buffer.len() / size_of::<T>() * size_of::<T>();
    if whole == 0 { &[] } else { bytemuck::cast_slice(&buffer[..whole]) }
}

/// Where a block's rows are in some vector.
pub(super) enum Rows<'a> {
    From(usize),
    At(&'a [i64]),
    /// All are null, and the vector has no row to stand in for them.
    Nowhere,
}

impl Rows<'_> {
    /// Calls `write` with each place in `out` and the position of its row.
    #[inline]
    pub fn each<T: Default>(&self, out: &mut [T], mut write: impl FnMut(&mut T, usize)) {
        match self {
            Rows::From(first) => out.iter_mut().zip(*first..).for_each(|(to, row)| write(to, row)),
            Rows::At(rows) => {
                out.iter_mut().zip(*rows).for_each(|(to, row)| write(to, *row as usize));
            }
            Rows::Nowhere => out.fill_with(T::default),
        }
    }

    /// As [`Self::each`], with the row's item. Consecutive rows are then read in SIMD lanes.
    #[inline]
    fn items<S: Copy, T: Default>(&self, from: &[S], out: &mut [T], write: impl Fn(&mut T, S)) {
        if let Rows::From(first) = *self {
            let from = &from[first..][..out.len()];
            return out.iter_mut().zip(from).for_each(|(to, item)| write(to, *item));
        }
        self.each(out, |to, row| write(to, from[row]));
    }

    fn integers<T: Word>(&self, scalar: Scalar, buffer: &Buffer, add: i128, out: &mut [T]) {
        with_integer!(scalar, S => self.items(typed::<S>(buffer), out, |to, item| {
            *to = T::wrap(i128::from(item).wrapping_add(add));
        }));
    }

    /// Clears each of `valid` whose row's flag is not set.
    fn restrict(&self, flags: &Flags, valid: &mut [u8]) {
        match flags {
            Flags::Bytes(bytes) => self.items(bytes, valid, |to, flag| *to &= flag),
            Flags::Bits(bits) => self.each(valid, |to, row| *to &= u8::from(bits.value(row))),
        }
    }
}

pub(super) struct Block<'v, 's> {
    /// Its rows, counted from the first that was asked for.
    pub span: Range<usize>,
    pub leaf: &'v Vector,
    /// A row that was null on the way to the leaf is at 0.
    pub rows: Rows<'s>,
    /// Empty if no row can be null.
    valid: &'s mut [u8],
    /// The leaf's own flags, until they have been asked for.
    unread: Option<&'v Flags>,
}

impl Vector {
    pub(super) fn leaf(&self) -> &Vector {
        let mut vector = self;
        while let Layout::Coded { values, .. } = &vector.layout {
            vector = values;
        }
        vector
    }

    pub(super) fn shared_leaf(self: &Arc<Self>) -> &Arc<Vector> {
        let mut vector = self;
        while let Layout::Coded { values, .. } = &vector.layout {
            vector = values;
        }
        vector
    }

    pub(super) fn is_coded(&self) -> bool {
        matches!(self.layout, Layout::Coded { .. })
    }

    pub(super) fn blocks<'v>(&'v self, rows: Range<usize>, visit: &mut dyn FnMut(Block<'v, '_>)) {
        let room = |is_needed: bool| if is_needed { rows.len().min(BLOCK_ROWS) } else { 0 };
        let mut flags = vec![0u8; room(self.may_be_null())];
        let mut positions = vec![0i64; 2 * room(self.is_coded())];
        for block in ranges(rows.clone(), BLOCK_ROWS) {
            let valid = flags.get_mut(..block.len()).unwrap_or_default();
            // `memset` of no bytes at no address takes a slow assist on some processors.
            if !valid.is_empty() {
                valid.fill(1);
            }
            let (mut here, mut spare) = positions.split_at_mut(room(self.is_coded()));
            let (mut vector, mut found) = (self, Rows::From(block.start));
            while let Layout::Coded { scalar, codes, base, values } = &vector.layout {
                if values.is_empty() {
                    valid.fill(0);
                    (vector, found) = (values.leaf(), Rows::Nowhere);
                    break;
                }
                let next = &mut spare[..block.len()];
                found.integers(*scalar, codes, (*base).into(), next);
                if let Some(flags) = &vector.valid {
                    found.restrict(flags, valid);
                }
                next.iter_mut().zip(&*valid).for_each(|(row, flag)| *row &= -i64::from(*flag));
                std::mem::swap(&mut here, &mut spare);
                (vector, found) = (values, Rows::At(&here[..block.len()]));
            }
            let span = block.start - rows.start..block.end - rows.start;
            visit(Block { span, leaf: vector, rows: found, valid, unread: vector.valid.as_ref() });
        }
    }

    /// The bytes of a row that is not null, of a vector that is not coded.
    pub(super) fn string(&self, row: usize) -> &[u8] {
        let mut text = [&[][..]];
        self.read_strings(&Rows::From(row), &[], &mut text);
        text[0]
    }

    /// `valid` is empty if all are.
    #[inline]
    fn read_strings<'v>(&'v self, rows: &Rows, valid: &[u8], out: &mut [&'v [u8]]) {
        #[inline]
        fn read<'v>(
            (rows, valid, out): (&Rows, &[u8], &mut [&'v [u8]]),
            text: impl Fn(usize) -> &'v [u8],
        ) {
            let mut flags = valid.iter();
            rows.each(out, |to, row| *to = if flags.next() == Some(&0) { &[] } else { text(row) });
        }
        let job = (rows, valid, out);
        match &self.layout {
            Layout::Offsets { scalar: Scalar::I32, offsets, bytes } => {
                let (ends, bytes) = (typed::<i32>(offsets), bytes.as_slice());
                read(job, |row| &bytes[ends[row] as usize..ends[row + 1] as usize]);
            }
            Layout::Offsets { offsets, bytes, .. } => {
                let (ends, bytes) = (typed::<i64>(offsets), bytes.as_slice());
                read(job, |row| &bytes[ends[row] as usize..ends[row + 1] as usize]);
            }
            Layout::Even { bytes, width } => {
                let bytes = bytes.as_slice();
                read(job, |row| &bytes[row * width..][..*width]);
            }
            Layout::Views { views, buffers } => {
                let views = typed::<[u32; 4]>(views);
                read(job, |row| {
                    let [len, _, buffer, start] = views[row].map(|word| word as usize);
                    if len <= INLINE_BYTES {
                        &bytemuck::bytes_of(&views[row])[4..][..len]
                    } else {
                        &buffers[buffer][start..start + len]
                    }
                });
            }
            Layout::Spans { addresses, lengths, .. } => {
                let (addresses, lengths) = (typed::<i64>(addresses), typed::<i64>(lengths));
                // SAFETY: the row is not null, so the vector's owners keep its bytes alive.
                read(job, |row| unsafe { bytes_at(addresses[row], lengths[row]) });
            }
            _ => unreachable!("a {} is not a string", self.ty),
        }
    }
}

impl<'v> Block<'v, '_> {
    pub fn may_be_null(&self) -> bool {
        !self.valid.is_empty()
    }

    /// A 1 for each row that is not null, unless none can be.
    pub fn valid(&mut self) -> Option<&[u8]> {
        if let Some(flags) = self.unread.take() {
            self.rows.restrict(flags, self.valid);
        }
        self.may_be_null().then_some(self.valid)
    }

    /// Integers less `base`, bools as 0 and 1, or the bits of floats as wide as `T`.
    pub fn numbers<T: Word>(&self, base: i64, out: &mut [T]) {
        let (rows, base) = (&self.rows, i128::from(base));
        let float = |float: f64| match size_of::<T>() {
            4 => T::wrap((float as f32).to_bits().into()),
            _ => T::wrap(float.to_bits().into()),
        };
        match &self.leaf.layout {
            Layout::Bools(Flags::Bits(bits)) => {
                rows.each(out, |to, row| *to = T::wrap(bits.value(row).into()));
            }
            Layout::Bools(Flags::Bytes(buffer))
            | Layout::Numbers { scalar: Scalar::Bool, buffer, .. } => {
                rows.integers(Scalar::U8, buffer, 0, out);
            }
            Layout::Numbers { scalar: Scalar::F32, buffer, .. } => {
                rows.items(typed::<f32>(buffer), out, |to, item| *to = float(item.into()));
            }
            Layout::Numbers { scalar: Scalar::F64, buffer, .. } => {
                rows.items(typed::<f64>(buffer), out, |to, item| *to = float(item));
            }
            Layout::Numbers { scalar, buffer, base: own } => {
                rows.integers(*scalar, buffer, i128::from(*own) - base, out);
            }
            Layout::Halves { low, high, stride } => {
                let (low, high) = (typed::<u64>(low), typed::<i64>(high));
                rows.each(out, |to, row| {
                    let high = if size_of::<T>() > 8 { high[row * stride] } else { 0 };
                    let integer = i128::from(high) << 64 | i128::from(low[row * stride]);
                    *to = T::wrap(integer.wrapping_sub(base));
                });
            }
            _ => unreachable!("a {} is not a number", self.leaf.ty),
        }
    }

    /// Makes `out` the strings, with empty ones for nulls.
    pub fn strings(&mut self, out: &mut Vec<&'v [u8]>) {
        out.resize(self.span.len(), &[]);
        self.valid();
        self.leaf.read_strings(&self.rows, self.valid, out);
    }
}
