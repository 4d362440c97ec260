//! Sums over long vectors, in the widest lanes that the processor has.
//!
//! The loops are plain Rust, compiled once for each width. They keep as many partial sums at every
//! width, so all give the same bits.

use spelter::Isa;

use super::Measure;
use crate::Real;

const LANES: usize = 16;
/// Partial sums are moved into a double this often, so that those of `f32`s do not stall.
const STRETCH: usize = 4096;
/// The pairs of vectors whose lanes are filled before any are added up.
const TILE: usize = 8;
const LINE_BYTES: usize = 64;
/// About how far ahead of its use a vector is asked for.
const AHEAD_BYTES: usize = 4096;

/// Runs `work` as code for that instruction set, or a lesser one, which it is told. The closure and
/// all that it calls have to be inlined.
#[inline(always)]
fn widest<R>(isa: Isa, work: impl FnOnce(Isa) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,fma")]
        fn avx512<R>(work: impl FnOnce(Isa) -> R) -> R {
            work(Isa::Avx512)
        }

        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce(Isa) -> R) -> R {
            work(Isa::Avx2)
        }

        if isa >= Isa::Avx2 && is_x86_feature_detected!("fma") {
            if isa == Isa::Avx512 && is_x86_feature_detected!("avx512f") {
                // SAFETY: the processor has those features.
                return unsafe { avx512(work) };
            }
            if is_x86_feature_detected!("avx2") {
                // SAFETY: likewise.
                return unsafe { avx2(work) };
            }
        }
    }
    work(isa.min(Isa::V128))
}

/// Asks for the line at this address, which may be any.
#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such processor has the instruction, which reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
    }
    let _ = address;
}

/// Asks for the first lines of some bytes that will soon be read.
pub(crate) fn prefetch_bytes(bytes: &[u8]) {
    bytes.iter().take(AHEAD_BYTES).step_by(LINE_BYTES).for_each(|line| prefetch(line));
}

/// Two vectors of one length. The first is not of wider floats than the second.
pub(super) type Pair<'a, A, B> = (&'a [A], &'a [B]);

/// Some sums of terms of each pair of elements, with a part of each in every lane.
struct Sums<B, const N: usize>([[B; LANES]; N]);

impl<B: Real, const N: usize> Sums<B, N> {
    /// Of all the whole sets of lanes. As it goes, it asks for as much of `later`.
    #[inline(always)]
    fn of<A: Real>(
        (a, b): Pair<A, B>,
        later: Option<*const A>,
        terms: &impl Fn(B, B) -> [B; N],
    ) -> Self {
        let mut sums = [[B::default(); LANES]; N];
        let sets = a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0);
        for (set, (a, b)) in sets.enumerate() {
            for line in 0..size_of_val(a) / LINE_BYTES {
                let at = set * LANES + line * LINE_BYTES / size_of::<A>();
                later.into_iter().for_each(|later| prefetch(later.wrapping_add(at)));
            }
            for lane in 0..LANES {
                let terms = terms(B::narrow(a[lane].wide()), b[lane]);
                for at in 0..N {
                    sums[at][lane] = sums[at][lane] + terms[at];
                }
            }
        }
        Sums(sums)
    }

    /// Adds up the lanes, and the elements that were left over.
    #[inline(always)]
    fn add_to<A: Real>(
        &self,
        totals: &mut [f64; N],
        (a, b): Pair<A, B>,
        terms: &impl Fn(B, B) -> [B; N],
    ) {
        for (total, lanes) in totals.iter_mut().zip(&self.0) {
            let eight: [B; 8] = std::array::from_fn(|at| lanes[at] + lanes[at + 8]);
            let four: [B; 4] = std::array::from_fn(|at| eight[at] + eight[at + 4]);
            *total += ((four[0] + four[2]) + (four[1] + four[3])).wide();
        }
        for (a, b) in a.as_chunks::<LANES>().1.iter().zip(b.as_chunks::<LANES>().1) {
            for (total, term) in totals.iter_mut().zip(terms(B::narrow(a.wide()), *b)) {
                *total += term.wide();
            }
        }
    }
}

#[inline(always)]
fn totals<A: Real, B: Real, const N: usize>(
    (a, b): Pair<A, B>,
    terms: &impl Fn(B, B) -> [B; N],
) -> [f64; N] {
    let mut totals = [0.0; N];
    for pair in a.chunks(STRETCH).zip(b.chunks(STRETCH)) {
        // If it saw how the lanes are added up, the compiler would fill them two at a time.
        std::hint::black_box(Sums::of(pair, None, terms)).add_to(&mut totals, pair, terms);
    }
    totals
}

/// The same for many pairs. Their lanes are added up only once they have long been stored, so that
/// nothing holds up the loads.
#[inline(always)]
fn each_total<A: Real, B: Real, const N: usize>(
    pairs: &[Pair<A, B>],
    terms: impl Fn(B, B) -> [B; N],
    mut take: impl FnMut([f64; N]),
) {
    let width = pairs.first().map_or(0, |pair| size_of_val(pair.0));
    let (ahead, mut stored) = (AHEAD_BYTES.div_ceil(width.max(1)), Vec::with_capacity(TILE));
    for (tile, first) in pairs.chunks(TILE).zip((0..).step_by(TILE)) {
        if tile.iter().any(|pair| pair.0.len() > STRETCH) {
            for pair in tile {
                take(totals(*pair, &terms));
            }
            continue;
        }
        stored.clear();
        for (pair, at) in tile.iter().zip(first..) {
            let later = pairs.get(at + ahead).unwrap_or(pair).0.as_ptr();
            stored.push(Sums::of(*pair, Some(later), &terms));
        }
        for (sums, pair) in stored.iter().zip(tile) {
            let mut totals = [0.0; N];
            sums.add_to(&mut totals, *pair, &terms);
            take(totals);
        }
    }
}

impl Measure {
    /// Adds that of each pair. Only the first vectors are asked for ahead.
    pub(super) fn of_each<A: Real, B: Real>(
        self,
        pairs: &[Pair<A, B>],
        out: &mut Vec<f64>,
        isa: Isa,
    ) {
        let cosine = |product: f64, squares: f64| (product / squares.sqrt()).clamp(-1.0, 1.0);
        let constant = pairs.first().map(|pair| pair.1);
        let constant = constant.filter(|b| pairs.iter().all(|pair| std::ptr::eq(pair.1, *b)));
        widest(
            isa,
            #[inline(always)]
            |_| match (self, constant) {
                (Measure::Dot, _) => each_total(pairs, |a, b| [a * b], |[sum]| out.push(sum)),
                (Measure::SquaredDistance, _) => {
                    each_total(pairs, |a, b| [(a - b) * (a - b)], |[sum]| out.push(sum));
                }
                (Measure::Cosine, Some(b)) => {
                    let [bb] = totals((b, b), &|a, b| [a * b]);
                    each_total(
                        pairs,
                        |a, b| [a * b, a * a],
                        |[ab, aa]| out.push(cosine(ab, aa * bb)),
                    );
                }
                (Measure::Cosine, None) => {
                    let take = |[ab, aa, bb]: [f64; 3]| out.push(cosine(ab, aa * bb));
                    each_total(pairs, |a, b| [a * b, a * a, b * b], take);
                }
            },
        );
    }
}

/// Adds `factor` times each item to a total.
#[inline(always)]
pub(super) fn add_times<T: Real>(totals: &mut [f64], factor: f64, items: &[T]) {
    for (total, item) in totals.iter_mut().zip(items) {
        *total += factor * item.wide();
    }
}

pub(crate) fn add_to<T: Real>(totals: &mut [f64], factor: f64, items: &[T], isa: Isa) {
    widest(
        isa,
        #[inline(always)]
        |_| add_times(totals, factor, items),
    );
}
