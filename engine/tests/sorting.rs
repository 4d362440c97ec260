//! `sort` against Rust's stable sort: by every means that it is compiled to, every way, and at the
//! sizes where the runtime changes its method.

use std::cmp::Ordering;

use fastrand::Rng;
use spelter::ir::Op;
use spelter::{Array, Data, Datum, FaultKind, Isa, Literal, Program, Scalar, Type};

use crate::ways::{parse, run_every_way, settings};

const ROWS: &str = "vec[{i32, f64, vec[i8], bool, i64}]";

/// The last field is the row's position, which shows whether a sort is stable.
#[derive(Clone)]
struct Row(i32, f64, Vec<u8>, bool, i64);

fn scalar(value: impl Into<Literal>) -> Datum {
    Datum::Scalar(value.into())
}

fn rows(count: i64) -> Vec<Row> {
    let mut random = Rng::with_seed(count as u64);
    let row = |position| {
        // The strings of some tables all begin alike.
        let start = &b"https://example.org/"[..count as usize % 25];
        let stem: &[u8] =
            [&b""[..], b"\0", b"abcdefg", b"abcdefgh-", b"abcdefgh-012345"][random.usize(..5)];
        let tail: Vec<_> = (0..random.usize(..3)).map(|_| [0, 1, 200][random.usize(..3)]).collect();
        let float = [-1.5, -0.0, 0.0, 2.0, f64::INFINITY][random.usize(..5)];
        Row(random.i32(-6..6), float, [start, stem, &tail].concat(), random.bool(), position)
    };
    (0..count).map(row).collect()
}

fn datum(rows: &[Row]) -> Datum {
    let row = |Row(number, float, text, flag, position): &Row| {
        let text = Datum::Vector(text.iter().map(|&byte| scalar(byte as i8)).collect());
        Datum::Struct(
            [scalar(*number), scalar(*float), text, scalar(*flag), scalar(*position)].into(),
        )
    };
    Datum::Vector(rows.iter().map(row).collect())
}

/// How many passes of `Order` a program has, and whether it merges.
fn means(source: &str) -> (usize, bool) {
    let function = parse(source);
    let (f, mut means) = (spelter_optimizer::legalize(&function).unwrap(), (0, false));
    f.walk(f.body(), &mut |value| {
        means.0 += usize::from(matches!(f.op(value), Op::Order { .. }));
        means.1 |= matches!(f.op(value), Op::Iterate(_));
    });
    means
}

fn assert_sorts(function: &str, expected_means: (usize, bool), order: fn(&Row, &Row) -> Ordering) {
    let source = format!("|v: {ROWS}, k: i32| sort(v, |a, b| {function})");
    assert_eq!(means(&source), expected_means, "{function}");
    let source = format!(
        "|vs: vec[{ROWS}], v: {ROWS}, k: i32|
        {{map(vs, |v| sort(v, |a, b| {function})), sort(v, |a, b| {function})}}"
    );
    let tables = |order: &dyn Fn(&Row, &Row) -> Ordering| {
        let table = |count| {
            let mut rows = rows(count);
            rows.sort_by(order);
            datum(&rows)
        };
        [Datum::Vector([0, 1, 2, 3, 8, 37].map(table).into()), table(150)]
    };
    let ([many, one], expected) = (tables(&|_, _| Ordering::Equal), tables(&order));
    for (way, found) in run_every_way(&source, &[many, one, scalar(4)]) {
        assert!(
            found == Ok(Datum::Struct(expected.clone().into())),
            "{function}, {way}: {found:?}"
        );
    }
}

fn floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap()
}

#[test]
fn numeric_keys_are_found_however_they_are_compared() {
    assert_sorts("compare(b.$1, a.$1)", (1, false), |a, b| floats(b.1, a.1));
    assert_sorts("if(a.$0 % k <= b.$0 % k, -1, 1)", (1, false), |a, b| (a.0 % 4).cmp(&(b.0 % 4)));
    assert_sorts("-compare({a.$0, b.$1}, {b.$0, a.$1})", (2, false), |a, b| {
        b.0.cmp(&a.0).then(floats(a.1, b.1))
    });
    assert_sorts(
        "if(a.$0 != b.$0, compare(b.$0, a.$0), compare(len(a.$2), len(b.$2)))",
        (2, false),
        |a, b| b.0.cmp(&a.0).then(a.2.len().cmp(&b.2.len())),
    );
}

#[test]
fn a_leading_key_leaves_only_its_ties_to_merge() {
    assert_sorts("compare(a.$2, b.$2)", (1, true), |a, b| a.2.cmp(&b.2));
    assert_sorts("compare({b.$2, a.$0}, {a.$2, b.$0})", (1, true), |a, b| {
        b.2.cmp(&a.2).then(a.0.cmp(&b.0))
    });
    // The second key would fault on an empty string, if it were computed for every row.
    assert_sorts(
        "let c = compare(len(a.$2), len(b.$2));
         if(c != 0 || len(a.$2) == 0L, c, compare(lookup(a.$2, 0L), lookup(b.$2, 0L)))",
        (1, true),
        |a, b| {
            let [a, b] = [a, b].map(|row| (row.2.len(), row.2.first().map(|&byte| byte as i8)));
            a.cmp(&b)
        },
    );
}

#[test]
fn any_other_function_merges() {
    assert_sorts("k * a.$0 - k * b.$0", (0, true), |a, b| a.0.cmp(&b.0));
    assert_sorts("compare([a.$1, f64(a.$0)], [b.$1, f64(b.$0)])", (0, true), |a, b| {
        floats(a.1, b.1).then(a.0.cmp(&b.0))
    });
    for unlike in ["compare(a.$0, b.$0 + 1)", "compare(a.$0, a.$0)", "compare(a.$0 * b.$0, k)"] {
        assert_eq!(means(&format!("|v: {ROWS}, k: i32| sort(v, |a, b| {unlike})")), (0, true));
    }
}

#[test]
fn a_function_faults_only_if_it_is_called() {
    for function in ["compare(10 / a, 10 / b)", "10 / a - 10 / b"] {
        let source = format!("|v: vec[i32]| sort(v, |a, b| {function})");
        let [lone, pair] = [&[0][..], &[1, 0]].map(|numbers| Data::from(numbers).to_datum());
        for (way, found) in run_every_way(&source, std::slice::from_ref(&lone)) {
            assert_eq!(found.as_ref(), Ok(&lone), "{function}, {way}");
        }
        for (way, found) in run_every_way(&source, &[pair]) {
            assert!(found.unwrap_err().contains("zero"), "{function}, {way}");
        }
    }
}

fn run(source: &str, threads: usize, args: &[Data]) -> Data<'static> {
    Program::compile("program", source, &settings(Isa::best(), threads)).unwrap().run(args).unwrap()
}

fn integers(data: &Data) -> Vec<i64> {
    let Data::Vector(Array::Scalars(column)) = data else { panic!("{data:?} is not a column") };
    column.as_slice().unwrap().to_vec()
}

#[test]
fn long_merges_are_stable_and_permute_whatever_the_function() {
    let mut numbers: Vec<i64> = (0..20_011).collect();
    Rng::with_seed(1).shuffle(&mut numbers);
    let sort = |function| {
        let source = format!("|v: vec[i64]| sort(v, |a, b| {function})");
        integers(&run(&source, 3, &[Data::from(&numbers[..])]))
    };
    let mut expected = numbers.clone();
    expected.sort_by_key(|number| number % 100);
    assert!(sort("i32(a % 100L - b % 100L)") == expected);
    for no_order in ["1", "i32((a * 31L + b * 17L) % 7L) - 3", "i32(a % 3L - (b + 1L) % 3L)"] {
        let mut found = sort(no_order);
        found.sort_unstable();
        assert!(found.into_iter().eq(0..20_011), "{no_order}");
    }
}

/// `count` numbers, in each of the patterns that trouble one method or another.
fn patterns(scalar: Scalar, count: u64) -> Vec<Vec<Literal>> {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-42];
    let (mut random, unused) = (Rng::with_seed(count), 64 - scalar.bits());
    let number = |value: f64| Literal::from(value).cast(scalar);
    let bits = |bits: u64| Literal::from_bits(scalar, bits << unused >> unused);
    type Pattern<'a> = &'a dyn Fn(&mut Rng, u64) -> Literal;
    let patterns: [Pattern; 8] = [
        &|random, _| bits(random.u64(..)),
        &|random, _| number((random.f64() + random.f64() - 1.0) * 1e4),
        &|random, _| number(special[random.usize(..special.len())]),
        &|random, _| bits(random.u64(..) >> random.u32(unused..64)),
        &|random, row| bits(if row == 2 { u64::MAX >> (unused + 2) } else { random.u64(..5000) }),
        &|_, row| bits(count - row),
        &|_, row| number(if row < 768 { 7.0 } else { 6.0 }),
        &|_, _| number(7.0),
    ];
    patterns.map(|pattern| (0..count).map(|row| pattern(&mut random, row)).collect()).into()
}

#[test]
fn numbers_sort_stably_with_zeros_equal_and_nans_last() {
    for &ty in Scalar::ALL.iter().filter(|ty| ty.is_number()) {
        let source = format!(
            "|v: vec[{ty}]|
             let rows = result(for(v, appender[?], |b, i, x| merge(b, {{x, i}})));
             {{sort(v, |a, b| compare(a, b)), map(sort(rows, |a, b| compare(a.$0, b.$0)), |r| r.$1),
               sort(v, |a, b| compare(b, a)), map(sort(rows, |a, b| compare(b.$0, a.$0)), |r| r.$1)}}"
        );
        let program = Program::compile("program", &source, &settings(Isa::best(), 3)).unwrap();
        for keys in [0, 3, 33, 1000, 50_000].into_iter().flat_map(|count| patterns(ty, count)) {
            let vector = |order: &[usize]| {
                Datum::Vector(order.iter().map(|&at| Datum::Scalar(keys[at])).collect())
            };
            let unsorted: Vec<_> = (0..keys.len()).collect();
            let input = Data::from_datum(&Type::vector(ty.into()), &vector(&unsorted)).unwrap();
            let Data::Struct(found) = program.run(&[input]).unwrap() else {
                panic!("not a struct")
            };
            for (descending, found) in [false, true].into_iter().zip(found.chunks(2)) {
                let mut order = unsorted.clone();
                order.sort_by(|&a, &b| compare(keys[a], keys[b], descending));
                let case = format!("{} of {ty}, such as {:?}", keys.len(), keys.first());
                assert!(found[0].to_datum() == vector(&order), "values: {case}");
                assert!(
                    integers(&found[1]).into_iter().eq(order.iter().map(|&at| at as i64)),
                    "{case}"
                );
            }
        }
    }
}

fn compare(a: Literal, b: Literal, descending: bool) -> Ordering {
    let (first, second) = if descending { (b, a) } else { (a, b) };
    if !a.scalar().is_float() {
        return first.as_integer().cmp(&second.as_integer());
    }
    let nans_last = a.as_float().is_nan().cmp(&b.as_float().is_nan());
    first.as_float().partial_cmp(&second.as_float()).unwrap_or(nans_last)
}

#[test]
fn a_sort_keeps_to_its_resources() {
    let source = "|v: vec[i32]| sort(v, |a, b| compare(a, b))";
    let numbers: Vec<i32> = (0..100_000).rev().collect();
    let run = |settings: &_, rows| {
        let program = Program::compile("program", source, settings).unwrap();
        program.run_measured(&[Data::from(&numbers[..rows])]).map(|(_, stats)| stats)
    };
    let mut settings = settings(Isa::best(), 3);
    assert_eq!(run(&settings, 10_000).unwrap().threads, 1);
    // The result fits, but not the scratch space.
    settings.memory_limit = 500_000;
    let refusal = run(&settings, 100_000).unwrap_err().fault_kind();
    assert!(matches!(refusal, Some(FaultKind::OutOfMemory { .. })));
    settings.memory_limit = u64::MAX;
    settings.cancel.cancel();
    assert_eq!(run(&settings, 100_000).unwrap_err().fault_kind(), Some(FaultKind::Cancelled));
}

#[test]
fn sorting_once_per_row_frees_each_result() {
    let source = "|v: vec[i64]| result(for(v, merger[i64, +], |b, i, x|
        merge(b, lookup(sort(slice(v, i, 100L), |a, b| compare(a, b)), 0L))))";
    let numbers: Vec<i64> = (0..20_000).map(|number| number * 7919 % 10_007).collect();
    let least = |start: usize| numbers[start..].iter().take(100).min().unwrap();
    let mut settings = settings(Isa::best(), 2);
    settings.memory_limit = 2 << 20;
    let program = Program::compile("program", source, &settings).unwrap();
    let total = program.run(&[Data::from(&numbers[..])]).unwrap().to_datum();
    assert_eq!(total, scalar((0..numbers.len()).map(least).sum::<i64>()));
}
