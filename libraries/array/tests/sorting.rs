//! Sorts along any axis, by the network and by the engine, and `unique`.

use std::cmp::Ordering;

use spelter::{Isa, Settings};
use spelter_array::numpy as np;
use spelter_array::{Array, DType, with_settings};

use crate::{Outcome, check, list};

fn nan_last(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

#[test]
fn rows_sort_stably() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(4);
    let odd = [
        f64::NAN,
        -f64::NAN,
        0.0,
        -0.0,
        f64::INFINITY,
        f64::NEG_INFINITY,
        1.0,
        1f64.next_up(),
        9e18,
    ];
    let shapes = [
        (1, 300),
        (2, 70),
        (19, 1),
        (19, 2),
        (19, 8),
        (5, 9),
        (17, 33),
        (5, 129),
        (4, 1100),
        (700, 50),
    ];
    for (rows, width) in shapes {
        let mut value =
            |_| if rng.bool() { odd[rng.usize(..odd.len())] } else { rng.f64() * 200.0 - 100.0 };
        let floats = Array::from_vec((0..rows * width).map(&mut value).collect(), &[rows, width])?;
        for dtype in [DType::F64, DType::F32, DType::I64, DType::I8, DType::U32] {
            let a = floats.astype(dtype).array()?;
            let (mut order, mut sorted) = (Vec::new(), Vec::new());
            for row in a.astype(DType::F64).to_vec::<f64>()?.chunks(width) {
                let mut places: Vec<usize> = (0..width).collect();
                places.sort_by(|&i, &j| nan_last(row[i], row[j]));
                order.extend(places.iter().map(|&place| place as i64));
                sorted.extend(places.iter().map(|&place| row[place]));
            }
            for isa in Isa::supported().filter(|&isa| isa != Isa::Scalar) {
                let mut settings = Settings::default();
                settings.isa = isa;
                let (values, places) =
                    with_settings(&settings, || (a.sort(-1), a.t().argsort(0).t()));
                let values = values.astype(DType::F64).to_vec::<f64>()?;
                let case = format!("{rows} x {width} of {dtype} with {isa:?}");
                assert!(
                    values.iter().zip(&sorted).all(|(&a, &b)| nan_last(a, b).is_eq()),
                    "{case}"
                );
                assert!(places.to_vec::<i64>()? == order, "{case}");
            }
        }
    }
    Ok(())
}

#[test]
fn sorts_keep_their_type() {
    check(list(&[true, false, true]).sort(..), &[3], &[false, true, true]);
    check(list(&[2.0, -1.0]).astype(DType::F16).sort(0), &[2], &[0xbc00u16, 0x4000]);
    check(list::<i32>(&[]).argsort(0), &[0], &[0i64; 0]);
}

#[test]
fn unique_values_and_where_they_are() -> Outcome {
    let a = Array::from_vec(vec![7.0, f64::NAN, 2.0, 7.0, f64::NAN, 7.0], &[2, 3])?;
    let found = np::unique(&a, true, true, true)?;
    check(Ok(found.values), &[3], &[2.0, 7.0, f64::NAN]);
    check(Ok(found.index.unwrap()), &[3], &[2i64, 0, 1]);
    check(Ok(found.inverse.unwrap()), &[2, 3], &[1i64, 2, 0, 1, 2, 1]);
    check(Ok(found.counts.unwrap()), &[3], &[1i64, 3, 2]);
    // Integers that are close together are counted, and others sorted.
    for far in [-127, 127] {
        let found = np::unique(&list(&[far, -128i8, far, far]), false, true, true)?;
        check(Ok(found.values), &[2], &[-128i8, far]);
        check(Ok(found.inverse.unwrap()), &[4], &[1i64, 0, 1, 1]);
        check(Ok(found.counts.unwrap()), &[2], &[1i64, 3]);
    }
    check(Ok(np::unique(&list::<u8>(&[]), false, true, true)?.counts.unwrap()), &[0], &[0i64; 0]);
    Ok(())
}
