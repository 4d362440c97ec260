//! The builder's expansions, against Rust's own arithmetic and plain loops.

use spelter_ir::{BinaryOp, Builder, Datum, Literal, Op, Scalar, Type, interpret, verify};

use crate::{evaluate, parse};

type Exact = fn(i128, i128) -> Option<i128>;

const CHECKED: [(&str, Exact); 3] =
    [("add", i128::checked_add), ("sub", i128::checked_sub), ("mul", i128::checked_mul)];

fn agrees_with_rust(ty: &str, (least, greatest): (i128, i128), datum: impl Fn(i128) -> Datum) {
    let powers = [0, 1, 3, 4, 7, 8, 15, 16, 31, 32, 62, 63, 64, 65, 126].map(|bits| 1i128 << bits);
    let near = |power: i128| [power - 1, power, power + 1, power / 2 * 3, 1 - power, -power];
    let mut edges: Vec<i128> = powers.into_iter().flat_map(near).chain([least, greatest]).collect();
    edges.retain(|edge| (least..=greatest).contains(edge));
    for (name, exact) in CHECKED {
        let f = parse(&format!("|a: {ty}, b: {ty}| checked_{name}(a, b)"));
        for (a, b) in edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))) {
            let expected = exact(a, b).filter(|it| (least..=greatest).contains(it)).map(&datum);
            assert_eq!(interpret(&f, &[datum(a), datum(b)]).ok(), expected, "{ty}: {a} {name} {b}");
        }
    }
}

#[test]
fn checked_arithmetic_faults_just_when_rust_does() {
    for &scalar in Scalar::ALL.iter().filter(|scalar| scalar.is_integer()) {
        let datum = |value| Datum::Scalar(Literal::integer(scalar, value));
        agrees_with_rust(scalar.name(), scalar.integer_range(), datum);
    }
    agrees_with_rust("i128", (i128::MIN, i128::MAX), |value| {
        let halves = [(Scalar::U64, value), (Scalar::I64, value >> 64)];
        Datum::Struct(halves.map(|(ty, half)| Datum::Scalar(Literal::integer(ty, half))).into())
    });
}

#[test]
fn a_scan_gives_each_row_the_state_that_the_last_left() {
    let mut b = Builder::default();
    let (count, start) = (b.literal(5i64).unwrap(), b.literal(10i64).unwrap());
    let rows = b.range(count).unwrap();
    let scanned = b.scan(&[rows], start, Type::I64, |b, state, row| {
        let next = b.binary(BinaryOp::Sub, state, row)?;
        b.push(Op::Struct, &[next, state])
    });
    let f = b.finish(scanned.unwrap()).unwrap();
    verify(&f).unwrap();
    assert_eq!(evaluate(&f), "[10, 10, 9, 7, 4]");
}

#[test]
fn a_formula_groups_rows_as_the_same_ids_do_when_they_are_data() {
    let formulas = ["i / k", "i % k", "i / k * 3 + i % 3", "i / 4 * 2 + i % 2", "i / 3 % 2"];
    for formula in formulas {
        let [direct, general] = ["ids", "map(ids, |id| id)"].map(|ids| {
            parse(&format!(
                "|n: i64, k: i64| let i = range(n); let ids = {formula}; let ids = {ids};
                let rows = scatter(zip(1 << i, ids), partition(ids));
                {{fold_sum(rows.$0, rows.$1), fold_sum(1 << i, ids)}}"
            ))
        });
        for n in 0..20i64 {
            for k in (-8..=8).chain([i64::MIN, i64::MAX]) {
                let args = [n, k].map(|arg| Datum::Scalar(arg.into()));
                let [found, expected] = [&direct, &general].map(|f| interpret(f, &args).ok());
                assert_eq!(found, expected, "{formula} with n = {n} and k = {k}");
            }
        }
    }
}
