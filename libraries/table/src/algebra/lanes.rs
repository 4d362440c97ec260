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

/// Runs `work` as code for that instruction set, or a lesser one, which it is told. The closure and
/// all that it calls have to be inlined.
#[inline(always)]
pub(super) fn widest<R>(isa: Isa, work: impl FnOnce(Isa) -> R) -> R {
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

/// Asks for the lines of some bytes that will soon be read.
#[inline(always)]
pub(super) fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in bytes.iter().step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such processor has the instruction, which reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(line).cast()) };
    }
    let _ = bytes;
}

/// The sums of what `terms` gives for each pair, as `B`s. It has to give zeros for zeros.
#[inline(always)]
fn sums<A: Real, B: Real, const N: usize>(
    a: &[A],
    b: &[B],
    terms: impl Fn(B, B) -> [B; N],
) -> [f64; N] {
    let mut totals = [0.0; N];
    for (a, b) in a.chunks(STRETCH).zip(b.chunks(STRETCH)) {
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let mut partial = [[B::default(); LANES]; N];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                let terms = terms(B::narrow(a[lane].wide()), b[lane]);
                for at in 0..N {
                    partial[at][lane] = partial[at][lane] + terms[at];
                }
            }
        }
        for at in 0..N {
            totals[at] += across(partial[at]).wide();
        }
        for (a, b) in a_rest.iter().zip(b_rest) {
            let terms = terms(B::narrow(a.wide()), *b);
            for at in 0..N {
                totals[at] += terms[at].wide();
            }
        }
    }
    totals
}

/// The lanes are hidden from the compiler, which would else part the loop that fills them in pairs.
#[inline(always)]
fn across<T: Real>(lanes: [T; LANES]) -> T {
    let lanes = std::hint::black_box(lanes);
    let eight: [T; 8] = std::array::from_fn(|at| lanes[at] + lanes[at + 8]);
    let four: [T; 4] = std::array::from_fn(|at| eight[at] + eight[at + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

#[inline(always)]
pub(super) fn dot<A: Real, B: Real>(a: &[A], b: &[B]) -> f64 {
    sums(a, b, |a, b| [a * b])[0]
}

impl Measure {
    /// Of two vectors of one length. The first is not of wider floats than the second.
    #[inline(always)]
    pub(super) fn of<A: Real, B: Real>(self, a: &[A], b: &[B]) -> f64 {
        match self {
            Measure::Dot => dot(a, b),
            Measure::SquaredDistance => sums(a, b, |a, b| [(a - b) * (a - b)])[0],
            Measure::Cosine => {
                let [product, first, second] = sums(a, b, |a, b| [a * b, a * a, b * b]);
                (product / (first * second).sqrt()).clamp(-1.0, 1.0)
            }
        }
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
