//! Sorts many short rows of integers at once, one in each SIMD lane, by a bitonic network.
//!
//! No branch depends on the data. Each pass does three stages of the network on eight registers.

use std::arch::x86_64::*;
use std::mem::transmute;

use spelter::Isa;

/// One word of each of `N` rows, aligned as the register `R` is.
#[derive(Clone, Copy)]
struct Lanes<R, W, const N: usize>([W; N], [R; 0]);

/// What a network compares.
pub(super) trait Word: Copy {
    const MAX: Self;

    /// As [`sort`], with this word's registers.
    fn sort<T, U>(isa: Isa, rows: Rows<T, U, impl Fn(&T, usize) -> Self, impl Fn(Self) -> U>);
}

/// Rows to sort. Each item becomes a word, given its place in its row, and each word an output.
pub(super) struct Rows<'r, T, U, Encode, Decode> {
    pub items: &'r [T],
    pub out: &'r mut [U],
    pub width: usize,
    pub encode: Encode,
    pub decode: Decode,
}

/// Whether there is a network for this instruction set.
pub(super) fn exists(isa: Isa) -> bool {
    isa >= Isa::Avx2 && is_x86_feature_detected!("avx2")
}

macro_rules! words {
    ($($word:ty: $wide:ident $narrow:ident;)*) => {$(
        impl Word for $word {
            const MAX: Self = <$word>::MAX;

            fn sort<T, U>(isa: Isa, rows: Rows<T, U, impl Fn(&T, usize) -> Self, impl Fn(Self) -> U>) {
                words!(@sorter avx512 "avx512f" $word, __m512i, $wide);
                words!(@sorter avx2 "avx2" $word, __m256i, $narrow);
                assert!(exists(isa));
                if isa == Isa::Avx512 && is_x86_feature_detected!("avx512f") {
                    // SAFETY: the processor has that feature.
                    unsafe { avx512(rows) }
                } else {
                    // SAFETY: the processor has that feature, as a network exists.
                    unsafe { avx2(rows) }
                }
            }
        }
    )*};
    (@sorter $name:ident $feature:literal $word:ty, $register:ty, $ordered:ident) => {
        #[target_feature(enable = $feature)]
        fn $name<T, U>(rows: Rows<T, U, impl Fn(&T, usize) -> $word, impl Fn($word) -> U>) {
            type Own = Lanes<$register, $word, { size_of::<$register>() / size_of::<$word>() }>;
            sort(rows, |a, b| {
                // SAFETY: both types are plain bits of one size.
                let [a, b] = unsafe { transmute::<[Own; 2], [$register; 2]>([a, b]) };
                // SAFETY: likewise.
                unsafe { transmute::<[$register; 2], [Own; 2]>($ordered(a, b)) }
            })
        }
    };
}

words! {
    i32: order_16_of_32 order_8_of_32;
    i64: order_8_of_64 order_4_of_64;
}

#[inline]
#[target_feature(enable = "avx512f")]
fn order_16_of_32(a: __m512i, b: __m512i) -> [__m512i; 2] {
    [_mm512_min_epi32(a, b), _mm512_max_epi32(a, b)]
}

#[inline]
#[target_feature(enable = "avx512f")]
fn order_8_of_64(a: __m512i, b: __m512i) -> [__m512i; 2] {
    [_mm512_min_epi64(a, b), _mm512_max_epi64(a, b)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn order_8_of_32(a: __m256i, b: __m256i) -> [__m256i; 2] {
    [_mm256_min_epi32(a, b), _mm256_max_epi32(a, b)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn order_4_of_64(a: __m256i, b: __m256i) -> [__m256i; 2] {
    let exchanged = _mm256_and_si256(_mm256_cmpgt_epi64(a, b), _mm256_xor_si256(a, b));
    [_mm256_xor_si256(a, exchanged), _mm256_xor_si256(b, exchanged)]
}

/// Transposes `N` rows at a time into columns, sorts those, and transposes them back.
#[inline(always)]
fn sort<T, U, R: Copy, W: Word, const N: usize>(
    Rows { items, out, width, encode, decode }: Rows<
        T,
        U,
        impl Fn(&T, usize) -> W,
        impl Fn(W) -> U,
    >,
    ordered: impl Fn(Lanes<R, W, N>, Lanes<R, W, N>) -> [Lanes<R, W, N>; 2],
) {
    let mut columns = vec![Lanes([W::MAX; N], []); width + 1];
    for (items, out) in items.chunks(N * width).zip(out.chunks_mut(N * width)) {
        for (lane, row) in (0..N).zip(items.chunks(width)) {
            for (place, (column, item)) in columns.iter_mut().zip(row).enumerate() {
                column.0[lane] = encode(item, place);
            }
        }
        sort_columns(&mut columns, &ordered);
        for (lane, row) in (0..N).zip(out.chunks_mut(width)) {
            for (column, out) in columns.iter().zip(row) {
                *out = decode(column.0[lane]);
            }
        }
    }
}

/// The last column holds the greatest word. It stands for all the columns that a power of two would
/// have beyond the others, as those never move.
#[inline(always)]
fn sort_columns<C: Copy>(columns: &mut [C], ordered: &impl Fn(C, C) -> [C; 2]) {
    let Some(width) = columns.len().checked_sub(1) else { return };
    // Orders pairs within each group of eight columns that are a stride apart. If it mirrors, the
    // upper four are counted from the other end of their block.
    macro_rules! pass {
        ($stride:expr, $mirrors:expr; $($low:literal $high:literal),*) => {
            let (stride, mut block): (usize, usize) = ($stride, 0);
            while block + stride < width {
                for offset in 0..stride {
                    let upper = if $mirrors { stride - 1 - offset } else { offset };
                    let at = |slot: usize| (block + slot * stride + if slot < 4 { offset } else { upper }).min(width);
                    let mut group = eight!(|slot| columns[at(slot)]);
                    $([group[$low], group[$high]] = ordered(group[$low], group[$high]);)*
                    eight!(|slot| columns[at(slot)] = group[slot]);
                }
                block += 8 * stride;
            }
        };
    }
    macro_rules! eight {
        (|$slot:ident| $each:expr) => { eight!($slot $each; 0 1 2 3 4 5 6 7) };
        ($slot:ident $each:expr; $($number:literal)*) => { [$({ let $slot: usize = $number; $each }),*] };
    }
    pass!(1, false; 0 2, 1 3, 4 6, 5 7, 0 4, 1 5, 2 6, 3 7, 0 1, 2 3, 4 5, 6 7, 2 4, 3 5, 1 4, 3 6, 1 2, 3 4, 5 6);
    let mut sorted = 8;
    while sorted < width {
        let mut stride = sorted / 4;
        pass!(stride, true; 0 7, 1 6, 2 5, 3 4, 0 2, 1 3, 4 6, 5 7, 0 1, 2 3, 4 5, 6 7);
        while stride > 1 {
            // The last pass may repeat stages, which changes nothing.
            stride = stride.div_ceil(8);
            pass!(stride, false; 0 4, 1 5, 2 6, 3 7, 0 2, 1 3, 4 6, 5 7, 0 1, 2 3, 4 5, 6 7);
        }
        sorted *= 2;
    }
}
