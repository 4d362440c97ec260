//! Promotion, conversions, and the ufuncs whose rules are NumPy's own.

use spelter::Fragment;
use spelter_array::DType::{self, *};
use spelter_array::numpy::{self as np, Casting, Ufunc};
use spelter_array::{Array, s};

use crate::{Outcome, check, fails, list};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

#[test]
fn types_promote_as_in_numpy() {
    let pairs = [
        (I8, U8, I16),
        (U32, I8, I64),
        (U64, I8, F64),
        (I16, F16, F32),
        (I32, F32, F64),
        (Bool, F16, F16),
    ];
    for (a, b, common) in pairs {
        assert_eq!((np::promote_types(a, b), np::promote_types(b, a)), (common, common));
    }
    assert!(np::can_cast(U8, I8, Casting::SameKind) && !np::can_cast(I8, U64, Casting::SameKind));
    assert!(np::can_cast(I64, F64, Casting::Safe) && !np::can_cast(I32, F32, Casting::Safe));
}

#[test]
fn numbers_are_weak() -> Outcome {
    let bytes = list(&[1u8, 200]);
    check(&bytes + 100, &[2], &[101u8, 44]);
    check(&bytes * 0.5, &[2], &[0.5, 100.0]);
    check(&bytes / 400, &[2], &[0.0025, 0.5]);
    check(2.0 * list(&[1.5f32]), &[1], &[3f32]);
    check(list(&[true, false]) + 1, &[2], &[2i64, 1]);
    check(list(&[1.5f32]) * Array::scalar(2.0), &[1], &[3f64]);
    fails!((&bytes + 256).array(), Overflow);
    fails!((&bytes - -1).array(), Overflow);
    assert_eq!(bytes.sqrt().array()?.dtype(), F16);
    Ok(())
}

#[test]
fn integers_compare_exactly() {
    let bytes = list(&[0u8, 255]);
    check(bytes.lt(256), &[2], &[true, true]);
    check(bytes.equal(-1), &[2], &[false, false]);
    let (signed, unsigned) =
        (list(&[-1, i64::MAX, i64::MAX]), list(&[u64::MAX, 1 << 63, (1 << 63) - 1]));
    check(signed.lt(&unsigned), &[3], &[true, true, false]);
    check(unsigned.equal(&signed), &[3], &[false, false, true]);
    check(list(&[false, true, true]).lt(list(&[true, true, false])), &[3], &[true, false, false]);
}

#[test]
fn wrong_operands_are_errors() {
    let (truths, floats) = (list(&[true]), list(&[1.0, 2.0]));
    fails!((&truths - &truths).array(), Type);
    fails!((-&truths).array(), Type);
    fails!((&floats << 1).array(), Type);
    fails!(np::ADD.call(&[(&floats).into()]), Type);
    fails!(np::ADD.call_as(&[(&floats).into(), 1.into()], Some(I32), Casting::SameKind), Type);
    fails!(((&floats + list(&[1.0; 3])).exp() * 2).array(), Value);
}

#[test]
fn integer_division_floors_and_never_faults() {
    let values = [i8::MIN, -7, -4, -1, 0, 1, 2, 5, 64, i8::MAX];
    let floored =
        |a: i8, b: i8| if b == 0 { 0 } else { (f64::from(a) / f64::from(b)).floor() as i32 };
    for divisor in values {
        let quotients = values.map(|a| floored(a, divisor) as i8);
        let rest = |a: i8| (i32::from(a) - floored(a, divisor) * i32::from(divisor)) as i8;
        let rests = values.map(|a| if divisor == 0 { 0 } else { rest(a) });
        check(list(&values).floor_divide(divisor), &[10], &quotients);
        check(list(&values).floor_divide(list(&[divisor; 10])), &[10], &quotients);
        check(list(&values) % divisor, &[10], &rests);
        check(list(&values) % list(&[divisor; 10]), &[10], &rests);
    }
}

#[test]
fn float_division_floors() {
    let (a, b) = (
        list(&[7.0, -7.0, 1.0, -0.0, 1.0, -1.0, 6.0]),
        list(&[2.0, 2.0, 0.1, 3.0, 0.0, INF, -3.0]),
    );
    check(a.floor_divide(&b), &[7], &[3.0, -4.0, 9.0, -0.0, INF, -1.0, -2.0]);
    check(&a % &b, &[7], &[1.0, 1.0, 0.09999999999999995, 0.0, NAN, INF, -0.0]);
}

#[test]
fn integer_powers_wrap() {
    let bases = [-3i32, -1, 0, 2, 7];
    for exponent in [0, 1, 2, 5, 31, 32, 77] {
        let expected = bases.map(|base| base.wrapping_pow(exponent));
        check(list(&bases).pow(exponent), &[5], &expected);
        check(list(&bases).pow(list(&[exponent as i32; 5])), &[5], &expected);
    }
    fails!(list(&bases).pow(-1).array(), Value);
    fails!(list(&[2, 2]).pow(list(&[1, -1])).array(), Value);
}

#[test]
fn divisors_and_multiples() {
    let (a, b) = (list(&[12i8, -12, 0, 0, -128]), list(&[18i8, 8, 5, 0, 6]));
    check(a.zip(&np::GCD, &b), &[5], &[6i8, 4, 5, 0, 2]);
    check(a.zip(&np::LCM, &b), &[5], &[36i8, 24, 0, 0, -128]);
}

#[test]
fn floats_become_integers_as_on_x86() {
    let floats = list(&[2.9, -2.9, 300.0, NAN, 1e19]);
    check(floats.astype(U8), &[5], &[2u8, 254, 44, 0, 0]);
    check(floats.astype(I32), &[5], &[2, -2, 300, i32::MIN, i32::MIN]);
    check(floats.astype(U64), &[5], &[2, -2i64 as u64, 300, 1 << 63, 10_000_000_000_000_000_000]);
    check(floats.astype(Bool), &[5], &[true; 5]);
}

#[test]
fn every_half_converts_exactly_and_ties_round_to_even() -> Outcome {
    let value = |bits: u16| match (i32::from(bits >> 10), f64::from(bits & 1023)) {
        (0, fraction) => fraction * 2f64.powi(-24),
        (exponent, fraction) => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    let finite: Vec<u16> = (0..0x7c00).collect();
    let halves = list(&finite).retag(F16)?;
    assert!(
        halves.astype(F64).to_vec::<f64>()?
            == finite.iter().map(|&bits| value(bits)).collect::<Vec<_>>()
    );
    assert!((-halves.astype(F32)).astype(F16).to_vec::<u16>()?.into_iter().eq(0x8000..0xfc00));

    let ties: Vec<f64> = finite.iter().map(|&bits| (value(bits) + value(bits + 1)) / 2.0).collect();
    let rounded = |floats: Vec<f64>| list(&floats).astype(F16).to_vec::<u16>();
    assert!(rounded(ties.iter().map(|tie| tie.next_down()).collect())? == finite);
    assert!(rounded(ties.iter().map(|tie| tie.next_up()).collect())?.into_iter().eq(1..=0x7c00));
    assert!(rounded(ties)?.into_iter().eq(finite.iter().map(|bits| (bits + 1) & !1)));
    check(list(&[NAN, -INF, 1e9]).astype(F16).astype(F64), &[3], &[NAN, -INF, INF]);
    check((list(&[2048.0]).astype(F16) + 1).astype(F64), &[1], &[2048.0]);
    Ok(())
}

#[test]
fn choices_and_rounding() -> Outcome {
    let x = list(&[-2.5, -0.0, 0.125, 3.5, NAN]);
    check(x.clip(-1, 1), &[5], &[-1.0, -0.0, 0.125, 1.0, NAN]);
    check(list(&[3u8, 250]).clip(-5, 300), &[2], &[3u8, 250]);
    check(x.gt(0).choose(&x, 9), &[5], &[9.0, 9.0, 0.125, 3.5, 9.0]);
    check(x.zip(&np::FMAX, 1), &[5], &[1.0, 1.0, 1.0, 3.5, 1.0]);
    check(x.sign(), &[5], &[-1.0, 0.0, 1.0, 1.0, NAN]);
    check(x.zip(&np::HEAVISIDE, 0.5), &[5], &[0.0, 0.5, 1.0, 1.0, NAN]);
    check(np::round(&x, 0), &[5], &[-2.0, -0.0, 0.0, 4.0, NAN]);
    check(np::round(&x, 2), &[5], &[-2.5, -0.0, 0.12, 3.5, NAN]);
    check(np::round(&list(&[15, 25, -26]), -1), &[3], &[20, 20, -30]);
    check(np::isclose(&x, 3.50001, 1e-5, 1e-8, true), &[5], &[false, false, false, true, false]);
    check(np::nan_to_num(&list(&[NAN, INF, 1.0]), 0.0, None, None), &[3], &[0.0, f64::MAX, 1.0]);
    check(np::modf(&x.at(s![..4]).array()?).map(|parts| parts.0), &[4], &[-0.5, -0.0, 0.125, 0.5]);
    Ok(())
}

#[test]
fn every_loop_has_a_name_and_a_source() {
    for &ufunc in Ufunc::all() {
        assert!(std::ptr::eq(Ufunc::named(ufunc.name()).unwrap(), ufunc));
        for text in DType::ALL.iter().filter_map(|&dtype| ufunc.source(dtype)) {
            let fragment = Fragment::parse(ufunc.name(), &text).unwrap();
            assert_eq!(fragment.signature().len(), ufunc.arity(), "{ufunc:?}");
        }
    }
}
