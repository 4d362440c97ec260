//! Reductions, accumulations and statistics.

use spelter_array::numpy::{self as np, Reduce, keep};
use spelter_array::{Array, DType, s};

use crate::{Outcome, check, check_close, counted, fails, list, noise};

const NAN: f64 = f64::NAN;

#[test]
fn sums_along_any_axes() {
    let (shape, a) = ([3, 20, 5], counted(&[3, 20, 5]));
    for axes in [&[0][..], &[1], &[-1], &[2, 0], &[0, 1], &[0, 1, 2], &[]] {
        let is_summed =
            |axis: usize| axes.iter().any(|&own: &isize| own.rem_euclid(3) as usize == axis);
        let kept = [0, 1, 2].map(|axis| if is_summed(axis) { 1 } else { shape[axis] });
        let mut sums = vec![0; kept.iter().product()];
        for at in 0..300 {
            let [i, j, k] = [at / 100 % kept[0], at / 5 % 20 % kept[1], at % 5 % kept[2]];
            sums[(i * kept[1] + j) * kept[2] + k] += at as i64;
        }
        check(np::sum(&a, &Reduce { keepdims: true, ..Reduce::along(axes) }), &kept, &sums);
    }
    fails!(a.sum(3).array(), Axis);
    fails!(a.sum([1, -2]).array(), Value);
}

#[test]
fn narrow_sums_widen() {
    check(list(&[3_000_000_000u32; 2]).sum(..), &[], &[6_000_000_000u64]);
    check(list(&[true; 300]).sum(..), &[], &[300i64]);
    check(list(&[100i8; 3]).cumsum(0), &[3], &[100i64, 200, 300]);
    check(
        np::sum(&list(&[100i8; 3]), &Reduce { dtype: Some(DType::I8), ..Reduce::default() }),
        &[],
        &[44i8],
    );
    check(list(&[true; 256]).any(..), &[], &[true]);
}

#[test]
fn empty_reductions_need_an_identity() -> Outcome {
    let (empty, x) = (np::zeros(&[0, 2], DType::F64)?, list(&[1.0, 2.0]));
    check(empty.prod(0), &[2], &[1.0; 2]);
    check(empty.all(..), &[], &[true]);
    check(empty.mean(..), &[], &[NAN]);
    check(empty.max(1), &[0], &[0.0; 0]);
    check(np::max(&empty, &Reduce { initial: Some(7.into()), ..Reduce::default() }), &[], &[7.0]);
    fails!(empty.max(0).array(), Value);
    fails!(empty.argmin(..).array(), Value);
    fails!(x.at(s![x.gt(5).array()?]).min(..).array(), Value);
    Ok(())
}

#[test]
fn nan_spreads_or_is_skipped() -> Outcome {
    let a = Array::from_vec(vec![4.0, NAN, 2.0, NAN, NAN, NAN], &[2, 3])?;
    let rows = Reduce::along(&[1]);
    check(a.min(1), &[2], &[NAN, NAN]);
    check(a.argmax(1), &[2], &[1i64, 0]);
    check(a.median(1), &[2], &[NAN, NAN]);
    check(np::nanmin(&a, &rows), &[2], &[2.0, NAN]);
    check(np::nansum(&a, &rows), &[2], &[6.0, 0.0]);
    check(np::nanmean(&a, &rows), &[2], &[3.0, NAN]);
    check(np::nanvar(&a, &rows, 1.0), &[2], &[2.0, NAN]);
    check(np::nanargmin(&a, None, false), &[], &[2i64]);
    check(np::FMAX.accumulate(&list(&[NAN, 1.0, NAN, 3.0]), 0, None), &[4], &[NAN, 1.0, 1.0, 3.0]);
    fails!(np::nanargmin(&a, Some(1), false), Value);
    Ok(())
}

#[test]
fn variance_does_not_cancel() -> Outcome {
    check(np::var(&list(&[1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0]), &Reduce::default(), 1.0), &[], &[1.0]);
    check(list(&[0.1; 1000]).var(..), &[], &[0.0]);
    let plain: Vec<f64> = noise(1, 70_001).iter().map(|x| 1e6 + x).collect();
    // Here every element that is sampled is far from the mean.
    let mut spiked = plain.clone();
    spiked.iter_mut().step_by(10_000).for_each(|x| *x += 1e3);
    for values in [plain, spiked] {
        let offsets = || values.iter().map(|x| x - 1e6);
        let mean = offsets().sum::<f64>() / values.len() as f64;
        let expected = offsets().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64;
        check_close(&list(&values).var(..).to_vec()?, &[expected], 2e-13);
    }
    check(counted(&[2, 2]).std(keep(0)), &[1, 2], &[1.0, 1.0]);
    Ok(())
}

#[test]
fn selections_and_masks_reduce() -> Outcome {
    let x = list(&[1.0, -8.0, 3.0, -9.0, 5.0]);
    let mask = x.gt(0).array()?;
    let kept = || x.at(s![&mask]);
    check(kept().pow(2).sum(..), &[], &[35.0]);
    check(kept().mean(..), &[], &[3.0]);
    check(kept().var(..), &[], &[8.0 / 3.0]);
    check(kept().min(..), &[], &[1.0]);
    check(kept().argmax(..), &[], &[2i64]);
    check(np::mean(&x, &Reduce { mask: Some(&mask), ..Reduce::default() }), &[], &[3.0]);
    fails!(np::max(&x, &Reduce { mask: Some(&mask), ..Reduce::default() }), Value);
    Ok(())
}

#[test]
fn ufuncs_with_no_fold_reduce_by_halves() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(2);
    let words: Vec<u32> = (0..2 * 45).map(|_| rng.u32(..)).collect();
    let parities: Vec<u32> = words.chunks(45).map(|row| row.iter().fold(0, |a, b| a ^ b)).collect();
    check(
        np::BITWISE_XOR.reduce(&Array::from_vec(words, &[2, 45])?, &Reduce::along(&[1])),
        &[2],
        &parities,
    );
    check(np::BITWISE_AND.reduce(&list::<u8>(&[]), &Reduce::default()), &[], &[255u8]);
    check(
        np::LOGICAL_XOR.accumulate(&list(&[1, 0, 2, 3]), 0, None),
        &[4],
        &[true, true, false, true],
    );
    fails!(np::SUBTRACT.reduce(&list(&[1, 2]), &Reduce::default()), Unsupported);
    Ok(())
}

#[test]
fn norms_and_quantiles() -> Outcome {
    let a = Array::from_vec(vec![3.0, -4.0, 0.0, 12.0], &[2, 2])?;
    let (whole, rows) = (Reduce::default(), Reduce::along(&[1]));
    check(np::norm(&a, None, &whole), &[], &[13.0]);
    check(np::norm(&a, Some(1.0), &whole), &[], &[16.0]);
    check(np::norm(&a, Some(f64::INFINITY), &whole), &[], &[12.0]);
    check(np::norm(&a, Some(2.0), &rows), &[2], &[5.0, 12.0]);
    check(np::norm(&a, Some(0.0), &rows), &[2], &[2.0, 1.0]);
    check(a.median(..), &[], &[1.5]);
    check(
        np::quantile(&a, &list(&[0.0, 0.25, 1.0]), &rows),
        &[3, 2],
        &[-4.0, 0.0, -2.25, 3.0, 3.0, 12.0],
    );
    fails!(np::quantile(&a, 1.5, &rows), Value);
    Ok(())
}
