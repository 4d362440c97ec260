//! Strided loads and stores, scans and guessed recurrences, on inputs long enough for whole rounds and blocks.

use spelter::ir::{Scalar, interpret};
use spelter::{Data, Datum, Isa, Literal, Program};

use crate::answers::{same, show_outcome};
use crate::routines::{agrees, nest};
use crate::ways::{parse, run_every_way, settings};

fn column(scalar: Scalar, rows: usize, mut number: impl FnMut(usize) -> f64) -> Datum {
    let element = |row| Datum::Scalar(Literal::from(number(row)).cast(scalar));
    Datum::Vector((0..rows).map(element).collect())
}

/// Small whole numbers, so that float sums are exact in any order.
fn random(scalar: Scalar, rows: usize) -> Datum {
    let mut random = fastrand::Rng::with_seed(1);
    column(scalar, rows, |_| f64::from(random.i8(..) * random.i8(0..2)))
}

fn assert_agree(source: &str, args: &[Datum]) {
    let outcomes = run_every_way(source, args);
    let expected = outcomes[0].1.as_ref().unwrap_or_else(|fault| panic!("{fault}\n{source}"));
    for (way, outcome) in &outcomes {
        let agrees = outcome.as_ref().is_ok_and(|found| same(found, expected));
        assert!(agrees, "{way}: {source}\n{:.400}", show_outcome(outcome));
    }
}

#[test]
fn strided_lookups_find_their_elements() {
    let mut choices = fastrand::Rng::with_seed(2);
    for scalar in [Scalar::Bool, Scalar::U8, Scalar::I16, Scalar::F32, Scalar::F64] {
        for stride in [-9i64, -2, -1, 2, 3, 4, 5, 8, 16, 19] {
            let all = (0..stride.abs()).collect::<Vec<_>>();
            let some = (0..3).map(|_| choices.i64(-20..20)).collect();
            let lookups = |(vector, columns): (&str, Vec<i64>)| {
                let lookup =
                    move |column| format!("lookup({vector}, at + i * {stride}L + {column}L)");
                columns.into_iter().map(lookup).collect::<Vec<_>>()
            };
            let row = [("a", all), ("b", some), ("c", vec![1])].map(lookups).concat().join(", ");
            let source = format!(
                "|a: vec[{scalar}], b: vec[{scalar}], c: vec[{scalar}], at: i64|
                   map(rangeiter(0L, 70L, 1L), |i| {{{row}}})"
            );
            let (vector, at) = (random(scalar, 2100), Datum::Scalar(700i64.into()));
            assert_agree(&source, &[vector.clone(), vector.clone(), vector, at]);
        }
    }
}

#[test]
fn a_strided_lookup_out_of_range_is_a_fault() {
    let source = "|v: vec[f64], at: i64|
        map(rangeiter(0L, 64L, 1L), |i| lookup(v, at + 3L * i + 1L) + lookup(v, 3L * i + at)
                                        + lookup(v, at + 3L * i + 2L))";
    for (at, index) in [(-1i64, "-1"), (1, "192")] {
        for (way, outcome) in
            run_every_way(source, &[random(Scalar::F64, 192), Datum::Scalar(at.into())])
        {
            assert!(outcome.is_err_and(|fault| fault.contains(index)), "{way}");
        }
    }
}

#[test]
fn strided_stores_write_their_elements_and_no_others() {
    let groups: [(i64, &[i64]); 10] = [
        (-1, &[0]),
        (2, &[1]),
        (2, &[1, 0]),
        (3, &[0, 1, 2]),
        (-3, &[2, 0]),
        (5, &[0, 1, 2, 3, 4]),
        (8, &[0, 1, 2, 3, 4, 5, 6, 7]),
        (-9, &[0, 1, 3, 4, 8]),
        (19, &[2]),
        (4, &[0, 5]),
    ];
    for ty in ["bool", "u8", "i16", "f32", "f64"] {
        for (stride, columns) in groups {
            let row = if stride < 0 { "(i + 1L - n)" } else { "i" };
            let merge = |column| {
                format!(
                    "let b = merge(b, {{{row} * {stride}L + {column}L, lookup(x, i + {column}L)}});"
                )
            };
            let body: String = columns.iter().map(merge).collect();
            agrees(&nest(ty, "last", &format!("rows(b, |b, i, e| {body} b)")), &[(133, 7)]);
        }
    }
}

#[test]
fn rows_combine_into_stretches_that_their_data_choose() {
    for (scalar, op, width) in [
        (Scalar::F64, "+", 8),
        (Scalar::F32, "max", 16),
        (Scalar::I64, "+", 16),
        (Scalar::I32, "min", 3),
    ] {
        let merge =
            |k| format!("let b = merge(b, {{at * 5L + {k}L, lookup(v, {width}L * i + {k}L)}});");
        let merges: String = (0..width).rev().map(merge).collect();
        let source = format!(
            "|v: vec[{scalar}], n: i64| result(for(rangeiter(0L, n, 1L), vecmerger[{scalar}, {op}](slice(v, 0L, 60L)),
               |b, i, e| let at = select(i == 200L, 12L, i64(lookup(v, i)) & 7L); {merges} b))"
        );
        let args = |rows: i64| [random(scalar, 4800), Datum::Scalar(rows.into())];
        assert_agree(&source, &args(149));
        for (way, outcome) in run_every_way(&source, &args(300)) {
            assert!(outcome.is_err_and(|fault| fault.contains("60")), "{way}");
        }
    }
}

#[test]
fn scans_run_along_each_row_of_a_nest() {
    for (ty, op) in [("f32", "+"), ("f64", "max"), ("u8", "+"), ("i64", "min")] {
        let row = format!(
            "let r = columns({{merge(merger[{ty}, {op}], lookup(x, i)), b}}, |s, j, e|
               let p = peek(merge(s.$0, lookup(x, i * m + j))); {{p.$0, merge(s.$1, {{i * m + j, p.$1}})}});
             merge(r.$1, {{n * m + i, result(r.$0)}})"
        );
        let source = nest(ty, "last", &format!("@(lanes: 1) rows(b, |b, i, e| {row})"));
        agrees(&source, &[(3, 1), (2, 17), (3, 123)]);
    }
}

#[test]
fn a_guessed_recurrence_writes_in_place() {
    let rows = "rows({merge(merger[f64, last], 1.0), b}, |s, i, e|
        let p = peek(s.$0); let t = 0.9 * p.$1 + lookup(x, i);
        {merge(p.$0, t), merge(s.$1, {n - i, t})}).$1";
    agrees(&nest("f64", "last", rows), &[(9000, 1)]);
}

#[test]
fn running_totals_match_the_interpreter() {
    for scalar in [Scalar::I8, Scalar::U32, Scalar::I64, Scalar::F32, Scalar::F64] {
        let source = format!(
            "|v: vec[{scalar}]| {{
               scan(v, merger[{scalar}, +]), scan(v, merger[{scalar}, min]), scan(v, merger[{scalar}, max]),
               scan(map(v, |x| if(x > {scalar}(99), {scalar}(-1), {scalar}(1))), merger[{scalar}, *])
            }}"
        );
        assert_agree(&source, &[random(scalar, 333)]);
    }
}

#[test]
fn running_extremes_keep_nans_and_the_order_of_zeros() {
    let source =
        "|v: vec[f64]| {scan(v, merger[f64, max]), scan(map(v, |x| -x), merger[f64, min])}";
    for at in [0, 7, 31, 32, 70] {
        let number = |row: usize| match row.checked_sub(at) {
            Some(0) => -0.0,
            Some(41) => 0.0,
            Some(101) => f64::NAN,
            _ => -1.0 - row as f64,
        };
        assert_agree(source, &[column(Scalar::F64, 260, number)]);
    }
}

#[test]
fn scans_fuse_with_the_work_around_them() {
    for body in [
        "scan(scan(v, merger[i64, +]), merger[i64, max])",
        "scan(filter(v, |x| x > 0L), merger[i64, +])",
        "filter(scan(v, merger[i64, +]), |s| s % 3L == 0L)",
        "sum(map(zip(scan(v, merger[i64, max]), v), |p| p.$0 - p.$1))",
        "scan(zip(v, map(v, |x| f32(x))), merger[{i64, f32}, +])",
        "map(scan(v, merger[i64, +]), |s| if(s > 0L, lookup(v, s % 7L), s))",
        "map(range(3L), |k| scan(slice(v, k * 5L, 10L + k * 90L), merger[i64, +]))",
        "result(for(scan(v, merger[i64, +]), vecmerger[f64, +]([0.0, 0.0]), |b, i, s| merge(b, {s & 1L, 1.0})))",
        "let b = for(v, {merge(merger[i64, +], 9L), merger[f64, +]}, |b, i, x|
           let p = peek(merge(b.$0, x)); {p.$0, merge(b.$1, f64(p.$1))});
         {result(b.$0), result(b.$1)}",
    ] {
        assert_agree(&format!("|v: vec[i64]| {body}"), &[random(Scalar::I64, 700)]);
    }
}

#[test]
fn guessed_recurrences_are_exact() {
    let rows = 50_000;
    let noise = random(Scalar::F64, rows);
    // Guesses come right at first, and then never.
    let late = column(Scalar::F64, rows, |row| if row < 9000 { 0.0 } else { 0.1 });
    for (scan, input) in [
        ("0.0, |s, x| let t = 0.9 * s + 0.1 * x; {t, t}", &noise),
        ("0.0, |s, x| let t = 0.5 * s + x; {t, t}", &noise),
        ("0.0, |s, x| let t = 0.9999 * s + x; {t, s}", &noise),
        ("0.0, |s, x| {s + x, s}", &late),
        (
            "{0.0, 1.0f, true}, |s, x| {{x + 0.5 * s.$0 - 0.2 * f64(s.$1), f32(s.$0), x > s.$0}, s}",
            &noise,
        ),
    ] {
        let source = format!("|v: vec[f64]| scan(v, {scan})");
        let (function, args) = (parse(&source), std::slice::from_ref(input));
        let expected = interpret(&function, args).unwrap();
        let data = Data::from_datum(function.signature().next().unwrap().1, input).unwrap();
        let mut program = Program::compile("program", &source, &settings(Isa::best(), 1)).unwrap();
        assert!(program.explain().contains("guessed"), "{source}");
        // Helpers are more likely to come in time once they are awake.
        for threads in [1, 3, 3, 3, 2] {
            program.set_threads(threads);
            let found = program.run(std::slice::from_ref(&data)).unwrap();
            assert!(same(&found.to_datum(), &expected), "{source}");
        }
    }
}

#[test]
fn a_state_that_could_fault_is_not_guessed() {
    for step in ["lookup(v, i64(s)) * 0.5 * s", "s * 0.5 + f64(7L / i64(s))"] {
        let source = format!("|v: vec[f64]| scan(v, 1.0, |s, x| {{{step}, s}})");
        let program = Program::compile("program", &source, &settings(Isa::best(), 1)).unwrap();
        assert!(!program.explain().contains("guessed"), "{source}");
    }
}
