//! Each kind of loop: whole, in many small workgroups, and streamed through a small memory.

use std::time::{Duration, Instant};

use spelter::{Data, Datum, DeviceError, DeviceEvent, Error, FaultKind, Lazy, Monoid, Settings};

use super::{check, compile, launches, numbers, run, strict, vector};

const ROWS: usize = 40_007;

/// Gives what the device did with all the rows at once, and with little memory.
fn every_way(source: &str, args: impl Fn(usize) -> Vec<Datum>) -> [Vec<DeviceEvent>; 2] {
    let (mut fine, mut small) = (strict(), strict());
    (fine.grain, small.device_memory) = (Some(37), Some(200_000));
    for rows in [0, 1, 300] {
        check(source, &args(rows), &fine);
    }
    let whole = check(source, &args(ROWS), &strict());
    assert!(launches(&whole) > 0, "{source}");
    [whole, check(source, &args(ROWS), &small)]
}

/// For programs of one `vec[i64]`, which is larger than the small memory.
fn streamed(source: &str) -> Vec<DeviceEvent> {
    let [whole, small] = every_way(source, |rows| vec![vector(numbers(rows))]);
    assert!(launches(&small) > launches(&whole), "{source}");
    whole
}

fn uses_teams(events: &[DeviceEvent]) -> bool {
    events.iter().any(|event| matches!(event, DeviceEvent::Ran { in_teams: true, .. }))
}

#[test]
fn maps_and_filters_keep_their_order() {
    needs_gpu!();
    streamed("|v: vec[i64]| map(v, |x| {f64(x) * 0.1 + 3.0, i8(x), x > 5L, f32(x) / 7.0f})");
    streamed("|v: vec[i64]| filter(v, |x| x % 3L == 1L)");
    streamed(
        "|v: vec[i64]| result(for(v, appender[i16], |b, i, x|
           for(rangeiter(0L, x % 4L, 1L), b, |c, j, y| merge(c, i16(x + y)))))",
    );
    streamed(
        "|v: vec[i64]| let start = merge(appender[i64], -1L);
         result(for(v, for(v, start, |b, i, x| merge(merge(b, x), i)), |b, i, x| if(x < 9L, merge(b, i), b)))",
    );
}

#[test]
fn mergers_take_any_monoid() {
    needs_gpu!();
    streamed(
        "|v: vec[i64]| {sum(map(v, |x| f64(x))), result(for(v, merger[{i8, u32}, max], |b, i, x| merge(b, {i8(x), u32(i)})))}",
    );
    // Composing affine functions does not commute.
    streamed(
        "|v: vec[i64]| result(for(v, merger[{i64, i64}, |a, b| {a.$0 * b.$0, a.$1 * b.$0 + b.$1}, {1L, 0L}],
           |b, i, x| merge(b, {2L * x + 1L, i})))",
    );
}

#[test]
fn a_float_sum_is_accurate_and_repeats() {
    needs_gpu!();
    let values: Vec<f64> = (0..3_000_000).map(|at| 0.1 + f64::from(at % 7) * 1e-9).collect();
    let program = compile("|v: vec[f64]| sum(v)", &strict());
    let [first, second] =
        [(); 2].map(|()| program.run(&[Data::from(&values[..])]).unwrap().to_datum());
    let Datum::Scalar(total) = first else { panic!("a sum is a scalar") };
    let exact = 300_000.0 + (0..3_000_000).map(|at| f64::from(at % 7)).sum::<f64>() * 1e-9;
    assert!((total.as_float() - exact).abs() < 2e-10 && crate::answers::same(&first, &second));
}

#[test]
fn vecmergers_combine_in_order() {
    needs_gpu!();
    streamed(
        "|v: vec[i64]| result(for(v, vecmerger[f64, +](map(range(50L), |x| 0.5)), |b, i, x| merge(b, {x % 50L, f64(x)})))",
    );
    streamed(
        "|v: vec[i64]| result(for(v, vecmerger[i64, last](range(1000L)), |b, i, x| if(x > 20L, merge(b, {x, i}), b)))",
    );
    streamed(
        "|v: vec[i64]| let ones = map(range(3L), |x| {1L, 0L});
         result(for(v, vecmerger[{i64, i64}, |a, b| {a.$0 * b.$0, a.$1 * b.$0 + b.$1}, {1L, 0L}](ones),
           |b, i, x| merge(b, {x % 3L, {2L * x + 1L, i}})))",
    );
    streamed("|v: vec[i64]| result(for(v, vecmerger[i64, *](v), |b, i, x| merge(b, {i, x + 1L})))");
}

#[test]
fn scans_carry_their_totals() {
    needs_gpu!();
    streamed("|v: vec[i64]| fold_scan(v)");
    streamed(
        "|v: vec[i64]| filter(scan(v, 5L, |s, x| let t = max(s, x * 3L % 1001L); {t, t - x}), |y| y % 2L == 0L)",
    );
}

#[test]
fn a_running_total_takes_any_monoid() {
    needs_gpu!();
    let values = numbers(ROWS);
    let latest_odd = Monoid::new(0i64, |a: Lazy<i64>, b| (&b % 2i64).eq(1i64).select(&b, &a));
    let odd = Lazy::from(&values).map(|x| (&x % 2i64) * &x);
    let expected = Settings::default().evaluate(odd.running(&latest_odd)).unwrap();
    assert_eq!(strict().evaluate(odd.running(&latest_odd)).unwrap()[..], expected[..]);
}

#[test]
fn gathers_read_any_element() {
    needs_gpu!();
    every_way("|v: vec[i64], t: vec[f32]| gather(t, v)", |rows| {
        vec![vector(numbers(rows)), vector((0..1000).map(|at| at as f32 / 3.0))]
    });
    streamed(
        "|v: vec[i64]| result(for(rangeiter(1L, len(v) - 1L, 1L), appender[i64], |b, i, j| merge(b, lookup(v, j + 1L) - lookup(v, j - 1L))))",
    );
    streamed("|v: vec[i64]| map(v, |x| lookup([3L, 1L, 4L], x % 3L))");
}

#[test]
fn inner_loops_run_in_threads_or_teams() {
    needs_gpu!();
    let collatz = "|v: vec[i64]| map(v, |x| iterate({x + 1L, 0}, |s|
        {{if(s.$0 % 2L == 0L, s.$0 / 2L, 3L * s.$0 + 1L), s.$1 + 1}, s.$0 > 2L}).$1)";
    assert!(!uses_teams(&streamed(collatz)));
    let rows = "|v: vec[i64]| result(for(rangeiter(0L, len(v) / 300L, 1L), appender[i64], |b, i, r|
        let row = slice(v, r * 300L, 300L); let total = sum(row);
        for(row, merge(b, total), |c, j, x| merge(c, x * 300L - total))))";
    assert!(uses_teams(&streamed(rows)));
    let columns = "|v: vec[i64]| result(for(rangeiter(0L, len(v) / 100L, 1L), vecmerger[f64, +](map(range(100L), |x| 0.0)),
        |b, i, r| for(slice(v, r * 100L, 100L), b, |c, j, x| merge(c, {j, f64(x)}))))";
    assert!(uses_teams(&streamed(columns)));
}

#[test]
fn vectors_of_vectors_are_packed() {
    needs_gpu!();
    let ragged = |rows: usize| {
        let row = |length: i64| {
            Datum::Vector(
                (0..length % 3).map(|_| vector((0..length % 40).map(|at| at as i8))).collect(),
            )
        };
        vec![Datum::Vector(numbers(rows / 8).into_iter().map(row).collect())]
    };
    let source = "|v: vec[vec[vec[i8]]]| map(v, |row|
        sum(map(row, |text| i64(text < [0c, 1c, 2c]) + sum(map(text, |x| i64(x))))))";
    let [whole, small] = every_way(source, ragged);
    assert!(launches(&small) > launches(&whole));
}

#[test]
fn control_vectors_choose_workgroups_or_threads() {
    needs_gpu!();
    let folded = |ids: &str| {
        format!(
            "|v: vec[i64]| let ids = {ids}; let parts = scatter(zip(v, ids), partition(ids)); fold_sum(parts.$0, parts.$1)"
        )
    };
    assert!(uses_teams(&streamed(&folded("range(v) / 1024"))));
    let events = check(&folded("range(v) % 512"), &[vector(numbers(ROWS))], &strict());
    assert!(matches!(events[1], DeviceEvent::Ran { rows: 512, in_teams: false, .. }), "{events:?}");
}

#[test]
fn small_keys_are_grouped_on_the_device() {
    needs_gpu!();
    streamed(
        "|v: vec[i64]| result(for(v, dictmerger[i32, {f64, i64}, +], |b, i, x| merge(b, {i32(x % 17L) - 8, {f64(x), 1L}})))",
    );
    streamed(
        "|v: vec[i64]| result(for(v, dictmerger[{bool, u8}, i64, min], |b, i, x| if(x > 3L, merge(b, {{x > 500L, u8(x)}, i}), b)))",
    );
    let (wide, mut lenient) = (
        "|v: vec[i64]| result(for(v, dictmerger[i64, i64, +], |b, i, x| merge(b, {x * 1000000007L, i})))",
        strict(),
    );
    let refusal = run(wide, &[vector(numbers(5000))], &lenient).0.unwrap_err();
    assert!(refusal.to_string().contains("keys are too far apart"), "{refusal}");
    lenient.strict = false;
    assert!(
        check(wide, &[vector(numbers(5000))], &lenient)
            .iter()
            .any(|it| matches!(it, DeviceEvent::Stayed { .. }))
    );
}

#[test]
fn faults_name_their_cause_and_place() {
    needs_gpu!();
    let mut values = vec![1i64; ROWS];
    values[31_000] = 77;
    for source in [
        "|v: vec[i64]| map(v, |x| lookup([1, 2], x))",
        "|v: vec[i64]| len(filter(v, |x| 5L / (x - 77L) > 0L))",
        "|v: vec[i64]| filter(v, |x| assert(x < 9L))",
        "|v: vec[i64]| result(for(v, vecmerger[i64, +]([0L, 0L]), |b, i, x| merge(b, {x, i})))",
        "|v: vec[i64]| map(range(40L), |r| sum(map(slice(v, r * 1000L, 1000L), |x| lookup([1, 2], x))))",
    ] {
        assert!(run(source, &[vector(values.clone())], &strict()).0.is_err());
        check(source, &[vector(values.clone())], &strict());
    }
}

#[test]
fn an_endless_kernel_is_cancelled() {
    needs_gpu!();
    let settings = strict();
    let program = compile("|v: vec[i64]| map(v, |x| iterate(x, |y| {y + 2L, y != 1L}))", &settings);
    program.run(&[Data::from(&[-1i64; 1000][..])]).unwrap();
    let began = Instant::now();
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(100));
            settings.cancel.cancel();
        });
        program.run(&[Data::from(&[0i64; 1000][..])])
    });
    assert_eq!(outcome.unwrap_err().fault_kind(), Some(FaultKind::Cancelled));
    assert!(began.elapsed() >= Duration::from_millis(100));
    check("|v: vec[i64]| sum(v)", &[vector(numbers(100))], &strict());
}

#[test]
fn what_cannot_go_runs_on_the_cpu_and_says_so() {
    needs_gpu!();
    let source = "|v: vec[i64]| let w = map(v, |x| x * 3L);\n let s = sort(scan(w, 0L, |s, x| {s / 2L + x, s}), |a, b| compare(a, b));\n sum(map(s, |x| x / 7L))";
    let (args, mut lenient) = ([vector(numbers(5000))], strict());
    let Err(Error::Device { error: DeviceError::Refused(..), report }) =
        run(source, &args, &lenient).0
    else {
        panic!("it is not refused")
    };
    assert!(
        report.contains("the state that the last one left") && report.contains("program:2"),
        "{report}"
    );
    lenient.strict = false;
    check(source, &args, &lenient);
    let text = compile(source, &lenient).profile(&[numbers(5000)[..].into()]).unwrap().1;
    for words in [
        "device: the CPU, as each row needs",
        "ran on the CPU, as it sorts",
        "copied 40000 bytes to the GPU",
        "rows on the GPU",
    ] {
        assert!(text.contains(words), "{words}\n{text}");
    }
}

#[test]
fn a_loop_on_the_host_takes_over_an_appender() {
    needs_gpu!();
    let source = "|v: vec[i64]| let tripled = for(v, appender[i64], |b, i, x| merge(b, x * 3L));
        result(@(threads: 1) for(range(3L), tripled, |b, i, y| merge(b, sum(map(v, |x| x % (y + 2L))))))";
    assert_eq!(launches(&check(source, &[vector(numbers(5000))], &strict())), 4);
}

#[test]
fn an_annotation_overrides_the_settings() {
    needs_gpu!();
    let args = [vector(numbers(5000))];
    let one = "|v: vec[i64]| let w = @(device: gpu) map(v, |x| x * x); sum(filter(w, |x| x > lookup(w, 3L)))";
    assert_eq!(launches(&check(one, &args, &Settings::default())), 1);
    assert_eq!(launches(&check("|v: vec[i64]| @(device: cpu) sum(v)", &args, &strict())), 0);
    let rounds = "|v: vec[i64]| iterate({v, 0}, |s| {{@(device: gpu) map(s.$0, |x| x * 3L + 1L), s.$1 + 1}, s.$1 < 9}).$0";
    let events = check(rounds, &args, &Settings::default());
    assert_eq!((launches(&events), events.len()), (10, 12), "{events:?}");
}
