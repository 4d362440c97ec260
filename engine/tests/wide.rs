//! 128-bit integers at their edges, against the interpreter, which uses Rust's `i128`.

use spelter::ir::{BinaryOp, Scalar};
use spelter::{Data, Datum, Isa, Literal, Program};

use crate::answers::{same, show};
use crate::ways::{run_every_way, settings};

fn wide(value: i128) -> Datum {
    let halves = [Literal::from(value as u64), Literal::from((value >> 64) as i64)];
    Datum::Struct(halves.map(Datum::Scalar).into())
}

fn around_powers(exponents: impl IntoIterator<Item = u32>) -> Vec<i128> {
    let near = |exponent: u32| [-1, 0, 1].map(|step| (1i128 << exponent).wrapping_add(step));
    exponents.into_iter().flat_map(near).flat_map(|value| [value, value.wrapping_neg()]).collect()
}

/// Of any size and either sign.
fn any_size(random: &mut fastrand::Rng) -> i128 {
    random.i128(..) >> random.u32(..128)
}

/// Runs a program that maps its columns, and names the first row on which a way differs.
fn check(source: &str, columns: Vec<Vec<Datum>>) {
    let args: Vec<_> = columns.iter().map(|rows| Datum::Vector(rows[..].into())).collect();
    let outcomes = run_every_way(source, &args);
    let expected = outcomes[0].1.as_ref().unwrap().parts();
    for (way, outcome) in &outcomes[1..] {
        let found = outcome.as_ref().unwrap_or_else(|fault| panic!("{way}: {fault}")).parts();
        assert_eq!(found.len(), expected.len(), "{way}");
        for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
            let operands = || columns.iter().map(|rows| show(&rows[row])).collect::<Vec<_>>();
            let (a, b) = (found, expected);
            assert!(same(a, b), "{way}: {source} of {:?}\n{}\n{}", operands(), show(a), show(b));
        }
    }
}

#[test]
fn operators_agree_with_rust() {
    let (edges, mut random) =
        (around_powers([0, 6, 7, 53, 63, 64, 100, 127]), fastrand::Rng::with_seed(1));
    let mut pairs: Vec<_> =
        edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).collect();
    pairs.extend((0..2000).map(|_| (any_size(&mut random), any_size(&mut random))));
    pairs.extend((-2..132).map(|count| (random.i128(..), count)));
    // An estimate of the quotient is most easily wrong next to a multiple.
    pairs.extend((0..1000).map(|_| {
        let divisor = any_size(&mut random) | 1;
        ((random.i128(..) / divisor * divisor).wrapping_add(random.i128(-1..=1)), divisor)
    }));
    let results = BinaryOp::ALL.iter().filter(|op| op.accepts(Scalar::I64)).map(|op| match op {
        BinaryOp::Min | BinaryOp::Max => format!("{op}(a, b)"),
        BinaryOp::Div | BinaryOp::Rem => format!("if(b == i128(0), b, a {op} b)"),
        _ => format!("a {op} b"),
    });
    let source = format!(
        "|x: vec[i128], y: vec[i128]| map(zip(x, y), |p| let a = p.$0; let b = p.$1; {{-a, abs(a), {}}})",
        results.collect::<Vec<_>>().join(", ")
    );
    let (x, y) = pairs.into_iter().map(|(a, b)| (wide(a), wide(b))).unzip();
    check(&source, vec![x, y]);
}

#[test]
fn casts_from_i128_wrap_and_round_as_rust_does() {
    let (mut values, mut random) = (around_powers(0..128), fastrand::Rng::with_seed(2));
    // Half way between two floats of either type, and just either side.
    for digits in [24, 53] {
        for (top, odd, step) in
            (digits..127).flat_map(|top| (0..6).map(move |n| (top, n % 2, n / 2)))
        {
            let value = (1 << top) + ((2 * odd + 1) << (top - digits)) + step - 1;
            values.extend([value, -value]);
        }
    }
    values.extend((0..500).map(|_| any_size(&mut random)));
    let casts: Vec<_> = Scalar::ALL.iter().map(|to| format!("{to}(a)")).collect();
    let source = format!("|x: vec[i128]| map(x, |a| {{i128(a), {}}})", casts.join(", "));
    check(&source, vec![values.into_iter().map(wide).collect()]);
}

#[test]
fn casts_to_i128_extend_and_saturate_as_rust_does() {
    let powers = (-2..131).map(|exponent| 2f64.powi(exponent));
    let near = powers.flat_map(|x| [x.next_down(), x, x.next_up(), x * 1.7]);
    let floats = near.chain([0.0, f64::NAN, f64::INFINITY, f64::MAX]).flat_map(|x| [x, -x]);
    let others = Scalar::ALL.iter().filter(|&&from| from != Scalar::Bool);
    let casts: Vec<_> = others.map(|from| format!("i128({from}(a))")).collect();
    let source = format!("|x: vec[f64]| map(x, |a| {{i128(a > 0.0), {}}})", casts.join(", "));
    check(&source, vec![floats.map(|x| Datum::Scalar(x.into())).collect()]);
}

#[test]
fn a_sum_of_decimals_runs_in_lanes() {
    let source = "|price: vec[i64], count: vec[i64]|
        result(for(zip(price, count), merger[i128, +], |b, i, p| merge(b, i128(p.$0) * i128(p.$1))))";
    let mut random = fastrand::Rng::with_seed(3);
    let [price, count]: [Vec<i64>; 2] =
        [0, 20].map(|shift| (0..100_003).map(|_| random.i64(..) >> shift).collect());
    let total = price.iter().zip(&count).map(|(&a, &b)| i128::from(a) * i128::from(b)).sum();
    for isa in Isa::supported() {
        let program = Program::compile("program", source, &settings(isa, 2)).unwrap();
        let args = [&price, &count].map(|column| Data::from(&column[..]));
        let (sum, stats) = program.run_measured(&args).unwrap();
        assert!(same(&sum.to_datum(), &wide(total)), "{isa}");
        assert!(stats.lanes >= isa.vector_bytes().map_or(1, |bytes| bytes / 4), "{isa}");
    }
}
