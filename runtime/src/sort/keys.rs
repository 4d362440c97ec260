//! Normalised keys: for each number, an unsigned word that is lower if the number comes earlier.

use bytemuck::Pod;

pub(super) trait Key: Pod + Send + Sync + PartialEq {
    const IS_FLOAT: bool;
    /// The greatest word. All NaNs have it, in either direction.
    const LAST: u64 = u64::MAX >> (64 - 8 * size_of::<Self>());

    /// The zeros of a float have neighbouring words.
    fn word(self, descending: bool) -> u64;

    fn from_word(word: u64, descending: bool) -> Self;

    /// The same number, with no sign if it is zero.
    fn canonical(self) -> Self;
}

fn reversal<K: Key>(descending: bool) -> u64 {
    if descending { K::LAST } else { 0 }
}

macro_rules! integers {
    ($($integer:ty as $bits:ty),*) => {$(
        impl Key for $integer {
            const IS_FLOAT: bool = false;

            #[inline]
            fn word(self, descending: bool) -> u64 {
                (self ^ Self::MIN) as $bits as u64 ^ reversal::<Self>(descending)
            }

            #[inline]
            fn from_word(word: u64, descending: bool) -> Self {
                (word ^ reversal::<Self>(descending)) as Self ^ Self::MIN
            }

            #[inline]
            fn canonical(self) -> Self {
                self
            }
        }
    )*};
}

integers!(
    i8 as u8, i16 as u16, i32 as u32, i64 as u64, u8 as u8, u16 as u16, u32 as u32, u64 as u64
);

/// A float's bits are in the order of a signed integer, once a negative one's magnitude is inverted.
macro_rules! floats {
    ($($float:ty as $signed:ty),*) => {$(
        impl Key for $float {
            const IS_FLOAT: bool = true;

            #[inline]
            fn word(self, descending: bool) -> u64 {
                let bits = self.to_bits().cast_signed();
                let rising = bits ^ (bits >> (<$signed>::BITS - 1) & <$signed>::MAX);
                rising.word(descending) | if self.is_nan() { Self::LAST } else { 0 }
            }

            #[inline]
            fn from_word(word: u64, descending: bool) -> Self {
                let rising = <$signed>::from_word(word, descending);
                let bits = rising ^ (rising >> (<$signed>::BITS - 1) & <$signed>::MAX);
                Self::from_bits(bits.cast_unsigned())
            }

            #[inline]
            fn canonical(self) -> Self {
                self + 0.0
            }
        }
    )*};
}

floats!(f32 as i32, f64 as i64);
