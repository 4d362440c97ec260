//! The memory-bound kernels in AVX-512 intrinsics, with prefetching. Each leaves its last few rows
//! to the plain version.

use std::arch::x86_64::*;

use crate::constants::SHIPPED;

/// Eight elements from `row`, and a prefetch of those `ahead` elements on.
#[target_feature(enable = "avx512f")]
fn load(column: &[f64], row: usize, ahead: usize) -> __m512d {
    let start = column[row..row + 8].as_ptr();
    _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(ahead).cast());
    // SAFETY: the slice has eight elements.
    unsafe { _mm512_loadu_pd(start) }
}

/// Streaming stores do not read the output first.
#[target_feature(enable = "avx512f")]
pub fn polynomial(out: &mut [f64], columns: [&[f64]; 4]) {
    let start = out.as_ptr().align_offset(64).min(out.len());
    let end = start + (out.len() - start) / 8 * 8;
    super::polynomial(&mut out[..start], columns);
    for row in (start..end).step_by(8) {
        let [a, b, c, d] = columns.map(|column| load(column, row, 256));
        let product = _mm512_mul_pd(_mm512_mul_pd(_mm512_set1_pd(3.0), b), c);
        let value = _mm512_sub_pd(_mm512_fmadd_pd(_mm512_set1_pd(2.0), a, product), d);
        // SAFETY: the slice has eight elements and is aligned, and the fence below follows.
        unsafe { _mm512_stream_pd(out[row..row + 8].as_mut_ptr(), value) };
    }
    _mm_sfence();
    super::polynomial(&mut out[end..], columns.map(|column| &column[end..]));
}

#[target_feature(enable = "avx512f")]
pub fn filter_sum(x: &[f64]) -> f64 {
    let (mut sums, end) = ([_mm512_setzero_pd(); 4], x.len() / 32 * 32);
    for row in (0..end).step_by(32) {
        for (part, sum) in sums.iter_mut().enumerate() {
            let x = load(x, row + 8 * part, 1024);
            *sum = _mm512_mask3_fmadd_pd(
                x,
                x,
                *sum,
                _mm512_cmp_pd_mask::<_CMP_GT_OQ>(x, _mm512_set1_pd(0.5)),
            );
        }
    }
    sums.map(|sum| _mm512_reduce_add_pd(sum)).iter().sum::<f64>() + super::filter_sum(&x[end..])
}

#[target_feature(enable = "avx512f,popcnt")]
pub fn compact(out: &mut [f64], x: &[f64]) -> usize {
    let (mut kept, end) = (0, x.len() / 8 * 8);
    for row in (0..end).step_by(8) {
        let x = load(x, row, 1024);
        let chosen = _mm512_cmp_pd_mask::<_CMP_GT_OQ>(x, _mm512_set1_pd(0.5));
        // SAFETY: the slice has eight elements.
        unsafe {
            _mm512_storeu_pd(
                out[kept..kept + 8].as_mut_ptr(),
                _mm512_mask_compress_pd(x, chosen, x),
            )
        };
        kept += chosen.count_ones() as usize;
    }
    kept + super::compact(&mut out[kept..], &x[end..])
}

#[target_feature(enable = "avx512f,avx512vl")]
pub fn revenue(shipped: &[i32], columns: [&[f64]; 3]) -> f64 {
    let (mut sum, end) = (_mm512_setzero_pd(), shipped.len() / 8 * 8);
    for row in (0..end).step_by(8) {
        let [quantity, price, discount] = columns.map(|column| load(column, row, 256));
        // SAFETY: the slice has eight elements.
        let days = unsafe { _mm256_loadu_epi32(shipped[row..row + 8].as_ptr()) };
        let chosen = _mm256_cmpge_epi32_mask(days, _mm256_set1_epi32(SHIPPED.start))
            & _mm256_cmplt_epi32_mask(days, _mm256_set1_epi32(SHIPPED.end))
            & _mm512_cmp_pd_mask::<_CMP_GE_OQ>(discount, _mm512_set1_pd(0.05))
            & _mm512_cmp_pd_mask::<_CMP_LE_OQ>(discount, _mm512_set1_pd(0.07))
            & _mm512_cmp_pd_mask::<_CMP_LT_OQ>(quantity, _mm512_set1_pd(24.0));
        sum = _mm512_mask3_fmadd_pd(price, discount, sum, chosen);
    }
    _mm512_reduce_add_pd(sum)
        + super::revenue(&shipped[end..], columns.map(|column| &column[end..]))
}
