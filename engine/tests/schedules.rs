//! Hints are obeyed, threads reach nested loops and scans, and none of that changes a result.

use spelter::{Data, Datum, Isa, Program, Stats};

use crate::answers::same;
use crate::ways::{run_every_way, settings};

fn compile(source: &str, isa: Isa, threads: usize) -> Program {
    Program::compile("program", source, &settings(isa, threads))
        .unwrap_or_else(|error| panic!("{error}"))
}

fn numbers(rows: usize) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..rows).map(|_| random.i64(-50..100)).collect()
}

fn run(program: &Program, rows: usize) -> (Data<'static>, Stats) {
    program.run_measured(&[numbers(rows)[..].into()]).unwrap()
}

/// The most threads that some run used. The caller never waits for a helper, and other tests compete
/// for the cores, so it tries many times to see `hoped`.
fn threads_seen(program: &Program, rows: usize, hoped: usize) -> usize {
    let (column, mut most) = (numbers(rows), 0);
    for attempt in 0..2000 {
        most = most.max(program.run_measured(&[column[..].into()]).unwrap().1.threads);
        if most >= hoped && attempt >= 10 {
            break;
        }
    }
    most
}

fn float(datum: &Datum) -> f64 {
    let Datum::Scalar(number) = datum else { panic!("it is not a number") };
    number.as_float()
}

/// What `explain` says of the schedules.
fn schedules(program: &Program) -> String {
    program.explain().split_once("# Schedule").unwrap().1.to_owned()
}

fn hinted(hints: &str) -> String {
    format!(
        "|v: vec[i64]| result(@({hints}) for(map(v, |x| x * 3L), merger[i64, +], |b, i, x| merge(b, x)))"
    )
}

/// Each row runs a loop over the whole of `v`.
fn nested(rows: &str, outer: &str, inner: &str) -> String {
    format!(
        "|v: vec[i64]| result({outer} for(rangeiter(0L, {rows}, 1L), appender[f64], |b, i, k|
           merge(b, result({inner} for(v, merger[f64, +], |c, j, x| merge(c, sqrt(f64(x * x + k))))))))"
    )
}

#[test]
fn threads_are_capped() {
    for most in [1, 2] {
        let program = compile(&hinted(&format!("threads: {most}")), Isa::best(), 4);
        assert_eq!(threads_seen(&program, 2_000_000, most), most);
    }
    assert!(schedules(&compile(&hinted("threads: 2"), Isa::best(), 4)).contains("at most 2,"));
}

#[test]
fn a_loop_on_one_thread_leaves_the_others_to_those_within_it() {
    let program = compile(&nested("2L", "@(threads: 1)", ""), Isa::best(), 2);
    assert_eq!(threads_seen(&program, 1_000_000, 2), 2);
    let program = compile(&nested("2L", "@(threads: 1)", "@(threads: 1)"), Isa::best(), 2);
    assert_eq!(threads_seen(&program, 1_000_000, 1), 1);
}

#[test]
fn the_grain_sets_the_size_of_pieces() {
    let fine = compile(&hinted("grain: 128"), Isa::best(), 2);
    assert!(schedules(&fine).contains("from 129 rows, in pieces of 128"));
    assert_eq!(threads_seen(&fine, 50_000, 2), 2);
    let coarse = compile(&hinted("grain: 4194304"), Isa::best(), 2);
    assert_eq!(threads_seen(&coarse, 2_000_000, 1), 1);
}

#[test]
fn lanes_and_interleaving_set_the_rows_of_a_round() {
    for (isa, bytes) in Isa::supported().filter_map(|isa| Some((isa, isa.vector_bytes()?))) {
        let lanes = |hints: String, rows| run(&compile(&hinted(&hints), isa, 1), rows).1.lanes;
        let register = bytes / 4;
        for copies in [1, 2, 4] {
            assert_eq!(lanes(format!("lanes: {}", copies * register), 3), copies * register);
            assert_eq!(lanes(format!("interleave: {copies}"), 1000), copies * register);
        }
        assert_eq!(lanes("lanes: 1".into(), 1000), 1);
        assert_eq!(lanes("lanes: 2".into(), 1000), register);
        assert_eq!(lanes("lanes: 64".into(), 1000), 4 * register);
    }
    assert!(schedules(&compile(&hinted("lanes: 1"), Isa::V128, 1)).contains("it was asked"));
}

#[test]
fn lanes_go_to_the_loop_that_asks_for_them() {
    let windows = |hints| {
        format!(
            "|v: vec[i64]| result({hints} for(v, appender[i64], |b, i, x| merge(b, sum(slice(v, i, 9L)))))"
        )
    };
    let outer_has_lanes = |source: &str| {
        let text = schedules(&compile(source, Isa::V128, 1));
        !text.split_once("lanes: ").unwrap().1.starts_with("none")
    };
    assert!(!outer_has_lanes(&windows("")) && outer_has_lanes(&windows("@(lanes: 8)")));
    let [free, asking] = ["", "@(lanes: 8)"].map(|inner| nested("99L", "@(threads: 2)", inner));
    assert!(outer_has_lanes(&free) && !outer_has_lanes(&asking));
}

#[test]
fn a_loop_chooses_between_branches_and_predicates() {
    let has_branch = |hints: &str, costly: &str| {
        let source = format!(
            "|v: vec[f64]| result({hints} for(v, appender[f64], |b, i, x| merge(b, if(x > 0.0, {costly}, x))))"
        );
        let text = compile(&source, Isa::best(), 1).explain();
        text.split_once("# After fusion").unwrap().1.contains("if(")
    };
    assert!(!has_branch("", "x * x") && has_branch("@(predicate: false)", "x * x"));
    assert!(has_branch("", "erf(x)") && !has_branch("@(predicate: true)", "erf(x)"));
}

#[test]
fn no_hint_changes_a_result() {
    let column = Datum::Vector(numbers(333).into_iter().map(|x| Datum::Scalar(x.into())).collect());
    let source = |hints| {
        format!(
            "|v: vec[i64]|
             let r = @({hints}) for(v, {{appender[i64], merger[i64, +], vecmerger[i64, max]([0L, 0L])}}, |b, i, x|
               {{if(x != 0L, merge(b.$0, 1000L / x), b.$0),
                 for(slice(v, i, x % 5L + 5L), b.$1, |c, j, y| merge(c, y * j)),
                 merge(b.$2, {{i % 2L, x}})}});
             {{result(r.$0), result(r.$1), result(r.$2)}}"
        )
    };
    let all = ["threads: 1", "threads: 2, grain: 7", "lanes: 1", "lanes: 8, predicate: true"];
    for hints in all.into_iter().chain(["lanes: 64, threads: 1, predicate: false"]) {
        let outcomes = run_every_way(&source(hints), std::slice::from_ref(&column));
        let expected = outcomes[0].1.as_ref().unwrap();
        for (way, outcome) in &outcomes {
            assert!(outcome.as_ref().is_ok_and(|found| same(found, expected)), "{hints}: {way}");
        }
    }
}

/// Loops of one or two rows around long ones, with the same work for each row of `v`.
const SHORT_AROUND_LONG: &[&str] = &[
    "|v: vec[i64]| map([v], |row| sum(map(row, |x| sqrt(f64(x * x + 1L)))))",
    "|v: vec[i64]| map([1L], |k| if(k > 0L, sum(map(slice(v, k - 1L, len(v)), |x| sqrt(f64(x * x + k)))), 0.0))",
    "|v: vec[i64]| flatten(map([[v]], |m| map(m, |row| sum(map(row, |x| sqrt(f64(x * x + 1L)))))))",
    "|v: vec[i64]| scan([1.0], 1.0, |s, k| let t = sum(map(v, |x| sqrt(f64(x * x) + s * k))); {t, t})",
];

#[test]
fn a_long_loop_within_a_short_one_uses_the_threads() {
    let rows = 1_000_000;
    let exact: f64 = numbers(rows).iter().map(|x| ((x * x + 1) as f64).sqrt()).sum();
    for source in SHORT_AROUND_LONG {
        let mut program = compile(source, Isa::best(), 2);
        assert_eq!(threads_seen(&program, rows, 2), 2, "{source}");
        assert_eq!(threads_seen(&program, 100, 1), 1, "{source}");
        let sums = [1, 2, 5].map(|threads| {
            program.set_threads(threads);
            float(&run(&program, rows).0.to_datum().parts()[0])
        });
        assert_eq!(sums, [sums[0]; 3], "{source}");
        assert!((sums[0] / exact - 1.0).abs() < 1e-9, "{source}");
    }
}

#[test]
fn a_few_rows_that_are_only_long_together_use_the_threads() {
    let source = "|v: vec[i64]| let n = len(v) / 100L;
        map(range(100L), |k| sum(slice(v, k * n, n)))";
    let program = compile(source, Isa::best(), 2);
    assert_eq!(threads_seen(&program, 3_000_000, 2), 2);
    assert_eq!(threads_seen(&program, 1000, 1), 1);
    let sums: Vec<i64> = numbers(3_000_000).chunks(30_000).map(|row| row.iter().sum()).collect();
    assert_eq!(run(&program, 3_000_000).0.to_datum(), Data::from(&sums[..]).to_datum());
}

#[test]
fn small_nests_run_as_one_stage_and_deep_ones_stay_small() {
    let program = compile(&nested("len(v)", "", ""), Isa::best(), 2);
    let profile = program.profile(&[numbers(20)[..].into()]).unwrap().1;
    assert_eq!(profile.matches("ran: ").count() - profile.matches("not at all").count(), 1);
    for depth in [3, 6, 12] {
        let open: String = (0..depth).map(|level| format!("sum(map(v, |x{level}| ")).collect();
        let product: Vec<_> = (0..depth).map(|level| format!("x{level}")).collect();
        let source = format!("|v: vec[i64]| {open}{}{}", product.join(" * "), "))".repeat(depth));
        let loops = schedules(&compile(&source, Isa::Scalar, 2)).matches("the loop into").count();
        assert!(loops <= 5 * depth, "{loops} loops for a depth of {depth}");
    }
}

fn running(rows: usize, start: i64, step: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let next = |state: &mut i64, x| {
        *state = step(*state, x);
        Some(*state)
    };
    numbers(rows).into_iter().scan(start, next).collect()
}

#[test]
fn associative_scans_use_threads_and_lanes() {
    type Answer = fn(usize) -> Vec<i64>;
    let scans: [(&str, Answer); 5] = [
        ("scan(map(v, |x| x * x), merger[i64, +])", |rows| running(rows, 0, |s, x| s + x * x)),
        ("scan(v, 7L, |s, x| {s + x, s + x})", |rows| running(rows, 7, |s, x| s + x)),
        ("scan(v, 0L, |s, x| let m = max(x, s); {m, m})", |rows| running(rows, 0, i64::max)),
        ("filter(scan(v, merger[i64, +]), |s| s % 3L == 0L)", |rows| {
            running(rows, 0, |s, x| s + x).into_iter().filter(|s| s % 3 == 0).collect()
        }),
        (
            "map(scan(map(v, |x| {3L, x}),
               merger[{i64, i64}, |p, q| {p.$0 * q.$0, p.$1 * q.$0 + q.$1}, {1L, 0L}]), |p| p.$1)",
            |rows| running(rows, 0, |s, x| s.wrapping_mul(3).wrapping_add(x)),
        ),
    ];
    for (scan, answer) in scans {
        let program = compile(&format!("|v: vec[i64]| {scan}"), Isa::best(), 2);
        for rows in [0, 5, 16_384, 65_536, 300_001] {
            let (found, stats) = run(&program, rows);
            let expected = Data::from(&answer(rows)[..]).to_datum();
            assert!(same(&found.to_datum(), &expected), "{scan} of {rows} rows");
            assert!(rows < 65_536 || stats.lanes > 1, "{scan}");
        }
        assert_eq!(threads_seen(&program, 1_000_000, 2), 2, "{scan}");
    }
}

#[test]
fn only_a_scan_that_forgets_its_start_is_shared() {
    for (step, threads) in [("s * 0.5 + f64(x)", 2), ("s + f64(x)", 1)] {
        let source = format!("|v: vec[i64]| scan(v, 0.0, |s, x| {{{step}, s}})");
        let program = compile(&source, Isa::best(), 2);
        assert_eq!(threads_seen(&program, 500_000, threads), threads, "{step}");
        assert!(schedules(&program).contains("the state is soon forgotten"));
    }
}

#[test]
fn a_scan_of_floats_is_the_same_on_any_number_of_threads() {
    let source = "|v: vec[i64]| scan(map(v, |x| f64(x) / 7.0), merger[f64, +])";
    let (mut program, rows) = (compile(source, Isa::best(), 1), 200_003);
    let scans = [1, 2, 5].map(|threads| {
        program.set_threads(threads);
        run(&program, rows).0.to_datum()
    });
    assert!(scans.iter().all(|scan| same(scan, &scans[0])));
    for (found, exact) in scans[0].parts().iter().zip(running(rows, 0, |s, x| s + x)) {
        assert!((float(found) - exact as f64 / 7.0).abs() < 1e-7);
    }
}
