//! What runs really use: lanes, threads and memory; and that they can be bounded and stopped.

use std::time::Duration;

use spelter::{Data, Error, FaultKind, Isa, Lazy, Program, Settings, Stats, range};

use crate::ways::settings;

fn run(source: &str, args: &[Data], settings: &Settings) -> Result<(Data<'static>, Stats), Error> {
    Program::compile("program", source, settings).unwrap().run_measured(args)
}

fn measure(source: &str, rows: usize, settings: &Settings) -> Stats {
    let column: Vec<f64> = (0..rows).map(|row| (row % 100) as f64).collect();
    run(source, &[column[..].into()], settings).unwrap().1
}

const LOOPS: &[&str] = &[
    "|v: vec[f64]| map(v, |x| exp(x) + 1.0)",
    "|v: vec[f64]| sum(filter(v, |x| x > 5.0))",
    "|v: vec[f64]| filter(v, |x| x > 5.0)",
    "|v: vec[f64]| map(v, |x| {f32(x), u8(x) + u8(1), x > 1.0})",
    "|v: vec[f64]| map(v, |x| if(x > 0.0, lookup(v, 99L / i64(x)), 0.0))",
    "|v: vec[f64]| map(v, |x| iterate(x, |y| {y * 0.5, y > 1.0}))",
    "|v: vec[f64]| map(v, |x| sum(map(slice(v, 0L, 4L), |y| x * y)))",
    "|v: vec[f64]| result(for(v, vecmerger[f64, +](slice(v, 0L, 100L)), |b, i, x| merge(b, {i64(x), x})))",
    "|v: vec[f64]| result(for(v, appender[f64], |b, i, x| merge(merge(b, x), -x)))",
    "|v: vec[f64]| result(for(rangeiter(0L, len(v), 50L), appender, |b, i, k| merge(b, sum(slice(v, k, 50L)))))",
    "|v: vec[f64]| iterate({v, 0}, |s| {{map(s.$0, |x| x + 1.0), s.$1 + 1}, s.$1 < 2}).$1",
];

#[test]
fn loops_fill_whole_registers_at_each_level() {
    for (source, isa) in
        LOOPS.iter().flat_map(|source| Isa::supported().map(move |isa| (source, isa)))
    {
        let lanes = measure(source, 1000, &settings(isa, 1)).lanes;
        match isa.vector_bytes() {
            Some(bytes) => assert!(lanes >= bytes / 4, "{isa} used {lanes} lanes for {source}"),
            None => assert_eq!(lanes, 1, "{source}"),
        }
    }
}

#[test]
fn large_inputs_use_every_thread_and_small_ones_only_the_callers() {
    for source in LOOPS {
        let shared = settings(Isa::best(), 2);
        assert_eq!(measure(source, 200, &shared).threads, 1, "{source}");
        assert_eq!(measure(source, 1_000_000, &settings(Isa::best(), 1)).threads, 1, "{source}");
        // The caller never waits for a helper, and other tests compete for the cores.
        assert!((0..200).any(|_| measure(source, 2_000_000, &shared).threads == 2), "{source}");
    }
}

#[test]
fn a_float_sum_is_accurate_and_the_same_on_any_number_of_threads() {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..3_000_001).map(|_| random.f32()).collect();
    let exact: f64 = values.iter().map(|&value| f64::from(value)).sum();
    for isa in Isa::supported() {
        let sums = [1, 2, 3, 7]
            .map(|threads| settings(isa, threads).evaluate(Lazy::from(&values).sum()).unwrap());
        assert_eq!(sums, [sums[0]; 4], "{isa}");
        assert!(
            (f64::from(sums[0]) / exact - 1.0).abs() < 1.5e-7,
            "{isa}: {} is not {exact}",
            sums[0]
        );
        let ones = range(0i64, 1i64 << 25, 1).map(|_| 1f32).sum();
        assert_eq!(settings(isa, 2).evaluate(ones).unwrap(), 33_554_432.0, "{isa}");
    }
}

#[test]
fn a_float_vecmerger_repeats_bit_for_bit() {
    let source = "|n: i64| result(for(rangeiter(0L, n, 1L), vecmerger[f32, +]([0f, 0f, 0f]), |b, i, x| merge(b, {x % 3L, sqrt(f32(x))})))";
    let program = Program::compile("program", source, &settings(Isa::best(), 3)).unwrap();
    let result = || program.run(&[300_000i64.into()]).unwrap().to_datum();
    let first = result();
    assert!((0..20).all(|_| result() == first));
}

#[test]
fn outputs_larger_than_the_cache_are_whole_and_in_order() {
    let rows = 5_000_003i64;
    for (isa, threads) in Isa::supported().zip([3, 1, 2, 3]) {
        let numbers = range(0i64, rows, 1).map(|row| row * 3);
        let kept = numbers.filter(|number| (number % 7).ne(0));
        let (all, kept) = settings(isa, threads).evaluate((&numbers, kept)).unwrap();
        let expected = || (0..rows).map(|row| row * 3);
        assert!(all.iter().copied().eq(expected()), "{isa}");
        assert!(kept.iter().copied().eq(expected().filter(|number| number % 7 != 0)), "{isa}");
    }
}

#[test]
fn a_fused_pipeline_holds_only_its_output() {
    let source = "|v: vec[f64]| let a = map(v, |x| x * 2.0); let m = sum(a) / f64(len(a));
        map(zip(map(a, |x| x - m), v), |p| sqrt(p.$0 * p.$1))";
    let peak = measure(source, 1_000_000, &settings(Isa::best(), 2)).peak_bytes;
    assert!((8_000_000..8_010_000).contains(&peak), "{peak}");
}

#[test]
fn vectors_are_freed_once_nothing_can_read_them() {
    let mut limited = settings(Isa::best(), 2);
    limited.memory_limit = 3_000_000;
    // Each makes many times the limit in all, from 800,000 bytes.
    let pass = "let v = map(v, |x| exp(x - x) * sin(x)); let s = sum(v); let v = map(v, |x| cos(x) + exp(s - s));";
    for source in [
        "|v: vec[f64]| iterate({v, 0}, |s| {{map(s.$0, |x| x + 1.0), s.$1 + 1}, s.$1 < 50}).$0".to_owned(),
        "|v: vec[f64]| sum(map(v, |x| lookup(map(slice(v, 0L, 40L), |y| x + y), i64(x) % 40L)))".to_owned(),
        "|v: vec[f64]| iterate({[v], 0}, |s| {{map(s.$0, |r| map(r, |x| x + 1.0)), s.$1 + 1}, s.$1 < 50}).$0".to_owned(),
        format!("|v: vec[f64]| {} v", pass.repeat(12)),
    ] {
        let column: Vec<f64> = (0..100_000).map(|row| f64::from(row % 100)).collect();
        let mut plain = settings(Isa::best(), 1);
        plain.optimize = false;
        let [bounded, free] = [&limited, &plain].map(|settings| run(&source, &[column[..].into()], settings).unwrap().0.to_datum());
        assert!(bounded == free, "{source}");
    }
}

#[test]
fn passing_the_memory_limit_is_a_fault() {
    let mut limited = settings(Isa::best(), 2);
    limited.memory_limit = 10_000_000;
    for source in [
        "|n: i64| result(for(rangeiter(0L, n, 1L), appender[i64], |b, i, x| merge(b, x)))",
        "|n: i64| result(for(rangeiter(0L, n, 1L), appender[i64], |b, i, x| if(x > 5L, merge(b, x), b)))",
        "|n: i64| iterate([n], |v| {flatten([v, v]), true})",
        "|n: i64| let v = result(for(rangeiter(0L, 9999L, 1L), appender, |b, i, x| merge(b, x))); map(v, |x| v)",
    ] {
        for rows in [5_000_000, i64::MAX] {
            let error = run(source, &[rows.into()], &limited).unwrap_err();
            assert!(
                matches!(
                    error.fault_kind(),
                    Some(FaultKind::OutOfMemory { limit: 10_000_000, .. })
                ),
                "{error}"
            );
        }
    }
    let few = range(0i64, 50_000_000i64, 1).filter(|row| row.lt(3));
    assert_eq!(
        *limited.evaluate(few).unwrap(),
        [0, 1, 2],
        "a filter needs room only for what it keeps"
    );
}

#[test]
fn a_run_that_would_not_end_can_be_cancelled() {
    for isa in Isa::supported() {
        for source in [
            "|n: i64| iterate(n, |x| {x, x > 0L})",
            "|n: i64| result(for(rangeiter(0L, n, 1L), merger[i64, +], |b, i, x| merge(b, x)))",
            "|n: i64| map([n, n], |x| iterate(x, |y| {y, y > 0L}))",
            "|n: i64| map([n, n], |x| result(for(rangeiter(0L, x, 1L), merger[i64, +], |b, i, y| merge(b, y))))",
        ] {
            let settings = settings(isa, 2);
            let program = Program::compile("program", source, &settings).unwrap();
            std::thread::scope(|scope| {
                let running = scope.spawn(|| program.run(&[i64::MAX.into()]));
                std::thread::sleep(Duration::from_millis(5));
                settings.cancel.cancel();
                assert_eq!(
                    running.join().unwrap().unwrap_err().fault_kind(),
                    Some(FaultKind::Cancelled)
                );
            });
        }
    }
}

#[test]
fn settings_are_read_from_text() {
    let mut settings = Settings::default();
    for (text, bytes) in [("500", 500), ("2 MB", 2_000_000), ("1.5GiB", 3 << 29), ("4k", 4000)] {
        settings.set("memory_limit", text).unwrap();
        assert_eq!(settings.memory_limit, bytes);
    }
    for (name, text) in [
        ("memory_limit", "lots"),
        ("memory_limit", "-1"),
        ("threads", "0"),
        ("isa", "mmx"),
        ("colour", "colour"),
    ] {
        assert!(settings.set(name, text).unwrap_err().to_string().contains(text));
    }
}
