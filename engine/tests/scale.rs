//! Outsized programs and long runs. Each once took time or memory that grew with its square or cube.

use spelter::{Data, Datum, Isa, Lazy, Program, Stats, if_else};

use crate::ways::settings;

fn repeat(count: usize, term: impl Fn(usize) -> String, between: &str) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(between)
}

/// Runs `body`, in which `v` is the numbers below `rows`.
fn run(body: &str, rows: i64) -> (Datum, Stats) {
    let source = format!("|v: vec[i64]| {body}");
    let program = Program::compile("program", &source, &settings(Isa::best(), 2)).unwrap();
    let numbers: Vec<i64> = (0..rows).collect();
    let (result, stats) = program.run_measured(&[Data::from(&numbers[..])]).unwrap();
    (result.to_datum(), stats)
}

fn check(body: &str, expected: i64) {
    assert_eq!(run(body, 100).0, Datum::Scalar(expected.into()));
}

#[test]
fn thousands_of_merges_in_a_row() {
    let merges = "let b = merge(b, n);".repeat(10_000);
    check(&format!("let n = len(v); let b = appender[i64]; {merges} sum(result(b))"), 1_000_000);
}

#[test]
fn loops_nested_hundreds_deep() {
    let (open, close) = ("lookup(map(slice(v, y, 1L), |y|".repeat(300), "), 0L)".repeat(300));
    check(&format!("let y = 7L; {open} y + 1L {close}"), 8);
}

#[test]
fn thousands_of_constants_among_checks() {
    let steps = repeat(4000, |n| format!("let x = lookup(w, (x + {}L) & 1L);", (n + 1) << 40), "");
    check(&format!("sum(map(v, |x| let w = [x, x]; {steps} x))"), 4950);
}

#[test]
fn only_the_innermost_of_many_loops_have_lanes() {
    let (open, close) = ("let y = y + x; for(v, b, |b, i, x|".repeat(40), ")".repeat(40));
    let source = format!(
        "|v: vec[i64], y: i64| result(for(v, merger[i64, +], |b, i, x| {open} merge(b, x + y) {close}))"
    );
    let plan = Program::compile("program", &source, &settings(Isa::V128, 1)).unwrap().explain();
    assert_eq!(plan.matches("rows a round").count(), 7);
}

#[test]
fn hundreds_of_nested_loops_over_one_input() {
    let term = |n| format!("sum(map(v, |x| sum(slice(v, x, {n}L))))");
    let window = |n: i64| (0..100).flat_map(|x| x..(x + n).min(100)).sum::<i64>();
    check(&repeat(300, term, "+"), (0..300).map(window).sum());
}

#[test]
fn a_huge_map_still_fuses_with_its_sum() {
    let terms = repeat(2000, |n| format!("(x ^ {n}L)"), "+");
    assert_eq!(run(&format!("sum(map(v, |x| {terms}))"), 100).1.peak_bytes, 0);
}

#[test]
fn a_thousand_results_with_temporaries_between_them() {
    let pass = |n| {
        let temporary = format!("let t = map(v{n}, |x| x + lookup(v{n}, 1L));");
        format!("{temporary} let v{} = map(t, |x| x - lookup(t, 0L));", n + 1)
    };
    let total = repeat(1000, |n| format!("lookup(v{n}, 2L)"), "+");
    let (result, stats) = run(&format!("let v0 = v; {} {total}", repeat(1000, pass, "")), 1000);
    assert_eq!(result, Datum::Scalar(2000i64.into()));
    assert!(stats.peak_bytes < 9_000_000, "{}", stats.peak_bytes);
}

#[test]
fn an_appender_that_many_filters_add_to_is_not_copied_by_each() {
    let body = "let filled = iterate({appender[i8], 1}, |s|
            {{for(v, s.$0, |b, i, x| if(x > 0L, merge(b, 1c), b)), s.$1 + 1}, s.$1 < 2000});
        len(result(filled.$0))";
    assert_eq!(run(body, 40_001).0, Datum::Scalar(80_000_000i64.into()));
}

#[test]
fn a_vector_that_many_rows_hold_is_traced_once() {
    let body = "let w = map(v, |x| [x]); lookup(lookup(map(v, |x| {w, [x]}), 3L).$1, 0L)";
    assert_eq!(run(body, 200_000).0, Datum::Scalar(3i64.into()));
    let doublings = "let a = [a, a];".repeat(50);
    let passes = "let v = map(v, |x| x * lookup(v, 1L));".repeat(12);
    check(&format!("let a = [len(v)]; {doublings} {passes} len(lookup(a, lookup(v, 1L)))"), 2);
}

#[test]
fn many_merges_of_a_wide_struct_are_not_buffered_on_the_stack() {
    let (fields, merges) =
        (repeat(50, |n| format!("x + {n}L"), ","), "let b = merge(b, s);".repeat(50));
    let source = format!(
        "|v: vec[i64]| result(for(v, appender, |b, i, x| let s = {{{fields}}}; {merges} b))"
    );
    let plan = Program::compile("program", &source, &settings(Isa::V128, 1)).unwrap().explain();
    assert!(plan.contains("each row writes too many values"));
}

#[test]
fn too_much_work_on_wide_structs_is_refused() {
    let (fields, choices) =
        (repeat(1000, |_| "n".into(), ","), "let s = select(n > 0L, s, t);".repeat(4000));
    let source = format!("|n: i64| let s = {{{fields}}}; let t = s; {choices} s");
    let error = Program::compile("program", &source, &settings(Isa::best(), 1)).err().unwrap();
    assert!(error.to_string().contains("at most 4000000 fields"), "{error}");
}

#[test]
fn thousands_of_plain_numbers_among_branches() {
    let (mut lazy, mut expected) = (Lazy::from(vec![1i64, 2]).sum(), 3);
    for n in 0..3000i64 {
        lazy = if_else(lazy.lt(n), || &lazy + 5i64, || &lazy / 2i64);
        expected = if expected < n { expected + 5 } else { expected / 2 };
    }
    assert_eq!(lazy.evaluate().unwrap(), expected);
}
