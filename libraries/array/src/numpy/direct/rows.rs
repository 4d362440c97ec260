//! Sorts the rows of an array by the network. Each number becomes an integer with the same order.
//! For positions, that integer makes room for the number's place, which keeps the sort stable.

use bytemuck::Pod;
use spelter::{Element, Isa};

use super::Job;
use super::network::{self, Rows, Word};
use crate::context::with_current_settings;
use crate::numpy::astype;
use crate::{Array, DType, Result};

/// Beyond this, the network's columns leave the cache, and one row at a time is quicker.
const MAX_WIDTH: usize = 8192;
/// With fewer rows, too many lanes idle.
const MIN_ROWS: usize = 4;
/// A task has about this many elements, in rows that fill the widest register.
const TASK: usize = 16 << 10;
const MAX_LANES: usize = 16;
/// Sorting an element takes about as long as this many multiplications of a matrix product.
const WORK: usize = 64;

trait Key: Element + Pod {
    type Word: Word + Into<i64>;

    /// NaNs come last, and `-0.0` before `0.0`.
    fn word(self) -> Self::Word;

    fn from_word(word: Self::Word) -> Self;

    /// Its word, but the same for both zeros and for all NaNs.
    fn rank(self) -> i64;
}

macro_rules! keys {
    ($($float:ty, $word:ty;)*) => {$(
        impl Key for $word {
            type Word = $word;

            fn word(self) -> $word {
                self
            }

            fn from_word(word: $word) -> Self {
                word
            }

            fn rank(self) -> i64 {
                self.into()
            }
        }

        impl Key for $float {
            type Word = $word;

            /// A negative number's magnitude is inverted. That leaves NaNs at both ends, so all
            /// words are then turned, until the lowest is that of `-inf`.
            #[inline]
            fn word(self) -> $word {
                let bits = self.to_bits().cast_signed();
                (bits ^ (bits >> (<$word>::BITS - 1) & <$word>::MAX)).wrapping_sub(keys!(@nans $float))
            }

            #[inline]
            fn from_word(word: $word) -> Self {
                let word = word.wrapping_add(keys!(@nans $float));
                Self::from_bits((word ^ (word >> (<$word>::BITS - 1) & <$word>::MAX)).cast_unsigned())
            }

            #[inline]
            fn rank(self) -> i64 {
                if self.is_nan() { <$word>::MAX } else { (self + 0.0).word() }.into()
            }
        }
    )*};
    (@nans $float:ty) => { (1 << (<$float>::MANTISSA_DIGITS - 1)) - 1 };
}

keys! {
    f32, i32;
    f64, i64;
}

/// The numbers along the last axis in order, perhaps in a wider type, or else their positions.
/// `None` if the network does not suit them.
pub(in crate::numpy) fn sort_rows<'a>(
    a: &Array<'a>,
    gives_positions: bool,
) -> Result<Option<Array<'a>>> {
    let isa = with_current_settings(|settings| settings.isa)?;
    let Some((&width, outer)) = a.shape()?.split_last() else { return Ok(None) };
    if !network::exists(isa) || width > MAX_WIDTH || outer.iter().product::<usize>() < MIN_ROWS {
        return Ok(None);
    }
    let sort_as = match a.dtype() {
        DType::U64 => return Ok(None),
        DType::F64 => sort_as::<f64>,
        DType::F32 => sort_as::<f32>,
        DType::I64 | DType::U32 => sort_as::<i64>,
        _ => sort_as::<i32>,
    };
    sort_as(a, width, isa, gives_positions).map(Some)
}

fn sort_as<'a, K: Key>(
    a: &Array<'a>,
    width: usize,
    isa: Isa,
    gives_positions: bool,
) -> Result<Array<'a>> {
    let a = astype(a, K::SCALAR.into())?.contiguous()?;
    if gives_positions {
        return by_tasks(&a, width, |items: &[K], out| order(isa, items, out, width));
    }
    by_tasks(&a, width, |items, out| {
        let encode = |item: &K, _| item.word();
        K::Word::sort(isa, Rows { items, out, width, encode, decode: K::from_word });
    })
}

fn by_tasks<'a, K: Key, U: Element + Pod>(
    a: &Array<'a>,
    width: usize,
    sort: impl Fn(&[K], &mut [U]) + Sync,
) -> Result<Array<'a>> {
    let (items, task) = (a.strided::<K>()?.data, TASK.next_multiple_of(MAX_LANES * width));
    let (job, mut outcome) =
        (Job::new("sorting network", items.len().saturating_mul(WORK))?, Ok(()));
    let sorted = Array::filled_by(a.shape()?, |out: &mut [U]| {
        let bytes = size_of_val(out);
        let tasks = items.chunks(task).zip(out.chunks_mut(task));
        outcome = job.run(bytes, tasks, |(items, out)| sort(items, out));
    })?;
    outcome.map(|()| sorted)
}

fn order<K: Key>(isa: Isa, items: &[K], out: &mut [i64], width: usize) {
    let place_bits = width.ilog2() + 1;
    let places = (1 << place_bits) - 1;
    let magnitudes =
        items.iter().map(|item| item.rank()).fold(0, |bits, rank| bits | (rank ^ rank >> 63));
    let spare_bits = place_bits.min(magnitudes.leading_zeros() - 1);
    let encode = |item: &K, place: usize| (item.rank() << spare_bits) & !places | place as i64;
    i64::sort(isa, Rows { items, out: &mut *out, width, encode, decode: |word| word });
    if spare_bits < place_bits {
        // Keys have lost their last bits, so those that tie may still differ.
        for (row, words) in items.chunks(width).zip(out.chunks_mut(width)) {
            let ties = |a: &i64, b: &i64| (a ^ b) & !places == 0;
            if words.windows(2).fold(false, |any, pair| any | ties(&pair[0], &pair[1])) {
                let key = |word: &i64| row[(word & places) as usize].rank();
                words.chunk_by_mut(ties).for_each(|tie| tie.sort_by_key(key));
            }
        }
    }
    out.iter_mut().for_each(|word| *word &= places);
}
