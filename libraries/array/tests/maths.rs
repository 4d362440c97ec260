//! The functions that are composed from the IR's, against `libm` in `f64`.

use spelter_array::numpy::{self as np, Expr, Ufunc};
use spelter_array::{Array, DType};

use crate::{Outcome, check, list};

/// What a function promises. The reference adds an ulp of its own in `f64`.
const ULPS: f64 = 2.5;
const SPECIAL: [f64; 14] = {
    let (inf, tiny) = (f64::INFINITY, f32::from_bits(1) as f64);
    [
        0.0,
        -0.0,
        1.0,
        -1.0,
        2.0,
        -2.0,
        0.5,
        inf,
        -inf,
        f64::NAN,
        f64::MAX,
        f64::from_bits(1),
        f32::MAX as f64,
        tiny,
    ]
};

/// Pairs of special values, and then numbers that are small, near 1, and of any size.
fn arguments(dtype: DType, seed: u64) -> Vec<f64> {
    let (mut rng, count) = (fastrand::Rng::with_seed(seed), SPECIAL.len());
    let special =
        (0..count * count).map(|at| SPECIAL[if seed == 0 { at % count } else { at / count }]);
    let random = (0..12_000).map(|at| match (at % 4, dtype) {
        (0, _) => rng.f64() * 6.0 - 3.0,
        (1, _) => 1.0 + (rng.f64() - 0.5) * 0.5f64.powi(rng.i32(0..40)),
        (2, _) => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-60..12)),
        (_, DType::F32) => f32::from_bits(rng.u32(..)).into(),
        _ => f64::from_bits(rng.u64(..)),
    });
    special
        .chain(random)
        .map(|x| if dtype == DType::F32 { f64::from(x as f32) } else { x })
        .collect()
}

fn check_accuracy(
    name: &str,
    function: impl Fn(&Array<'static>, &Array<'static>) -> Expr<'static>,
    reference: impl Fn(f64, f64) -> f64,
) -> Outcome {
    for dtype in [DType::F32, DType::F64] {
        let (xs, ys) = (arguments(dtype, 0), arguments(dtype, 1));
        let found = function(&list(&xs).astype(dtype).array()?, &list(&ys).astype(dtype).array()?);
        for ((x, y), found) in xs.into_iter().zip(ys).zip(found.astype(DType::F64).to_vec::<f64>()?)
        {
            let exact = reference(x, y);
            let (rounded, ulp, allowed) = match (dtype, (exact as f32).abs()) {
                (DType::F32, size) => {
                    (f64::from(exact as f32), f64::from(size.next_up() - size), ULPS)
                }
                _ => (exact, exact.abs().next_up() - exact.abs(), ULPS + 1.0),
            };
            let is_right = match exact == 0.0 || !rounded.is_finite() {
                true => format!("{found:?}") == format!("{rounded:?}"),
                false => (found - exact).abs() <= allowed * ulp,
            };
            assert!(is_right, "{name}({x:e}, {y:e}) in {dtype} is {found:e}, not {exact:e}");
        }
    }
    Ok(())
}

#[test]
fn functions_of_one_number() -> Outcome {
    type Reference = fn(f64) -> f64;
    let references: [(&Ufunc, Reference); 9] = [
        (&np::EXP2, libm::exp2),
        (&np::EXPM1, libm::expm1),
        (&np::LOG2, libm::log2),
        (&np::LOG10, libm::log10),
        (&np::LOG1P, libm::log1p),
        (&np::CBRT, libm::cbrt),
        (&np::ARCSINH, libm::asinh),
        (&np::ARCCOSH, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        (&np::ARCTANH, libm::atanh),
    ];
    references.into_iter().try_for_each(|(ufunc, reference)| {
        check_accuracy(ufunc.name(), |x, _| x.map(ufunc), |x, _| reference(x))
    })
}

#[test]
fn functions_of_two_numbers() -> Outcome {
    check_accuracy("hypot", |x, y| x.zip(&np::HYPOT, y), libm::hypot)?;
    check_accuracy("arctan2", |x, y| x.zip(&np::ARCTAN2, y), libm::atan2)?;
    let (a, b) =
        (list(&[1000.0, f64::NEG_INFINITY, 0.0]), list(&[1000.0, f64::NEG_INFINITY, -800.0]));
    check(
        a.zip(&np::LOGADDEXP2, &b),
        &[3],
        &[1001.0, f64::NEG_INFINITY, 2f64.powi(-800) * std::f64::consts::LOG2_E],
    );
    check(list(&[1.0, 0.0]).zip(&np::NEXTAFTER, -1), &[2], &[1f64.next_down(), 0f64.next_down()]);
    Ok(())
}

#[test]
fn unrolled_powers() -> Outcome {
    [0.0, 3.0, 4.0, 7.0, 31.0, -1.0, -2.0, -13.0, 1.5, -0.5, -1.5, 2.75].into_iter().try_for_each(
        |n| check_accuracy(&format!("power {n}"), |x, _| x.pow(n), |x, _| libm::pow(x, n)),
    )
}

#[test]
fn exact_results_are_exact() -> Outcome {
    for (dtype, twos, tens) in
        [(DType::F32, -149..128, -37..39), (DType::F64, -1074..1024, -307..309)]
    {
        let exactly = |ufunc: &Ufunc, arguments: &[f64], expected: &[f64]| {
            check(
                list(arguments).astype(dtype).map(ufunc).astype(DType::F64),
                &[expected.len()],
                expected,
            );
        };
        let (powers, counts): (Vec<_>, Vec<_>) =
            twos.map(|n| (libm::ldexp(1.0, n), f64::from(n))).unzip();
        exactly(&np::LOG2, &powers, &counts);
        exactly(&np::EXP2, &counts, &powers);
        let (powers, counts): (Vec<f64>, Vec<_>) =
            tens.map(|n| (format!("1e{n}").parse::<f64>().unwrap(), f64::from(n))).unzip();
        exactly(&np::LOG10, &powers, &counts);
        let (cubes, roots): (Vec<_>, Vec<_>) =
            (-255..256).map(|n| (f64::from(n * n * n), f64::from(n))).unzip();
        exactly(&np::CBRT, &cubes, &roots);
    }
    Ok(())
}
