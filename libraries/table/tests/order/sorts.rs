use spelter_table::ErrorKind;

use super::*;

fn check(sample: &Sample, keys: &[By], limits: &[Option<u64>], case: &dyn std::fmt::Debug) {
    let sorted = sample.sorted(keys, 0..sample.rows());
    for &limit in limits {
        let sort = Operation::Sort { keys: sample.sort_keys(keys), limit };
        let found = sample.run(sort, &Settings::default()).unwrap();
        let kept = &sorted[..sorted.len().min(limit.unwrap_or(u64::MAX) as usize)];
        for (found, values) in found.iter().zip(&sample.columns).rev() {
            let wanted: Vec<Value> = kept.iter().map(|&row| values[row].clone()).collect();
            assert_same(found, &wanted, &(case, keys, limit));
        }
    }
}

fn check_random(seed: u64, rows: usize, kinds: &[Kind]) {
    let rng = &mut Rng::with_seed(seed);
    let sample = Sample::random(rng, rows, kinds);
    let keys: Vec<By> = (0..kinds.len()).map(|column| By::random(rng, column)).collect();
    let limits = [
        None,
        Some(rng.u64(..4)),
        Some(rng.u64(..=rows as u64 / 16)),
        Some(rng.u64(..=2 * rows as u64)),
    ];
    check(&sample, &keys, &limits, &(seed, rows, kinds));
}

#[test]
fn any_keys_sort_stably() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let kinds: Vec<Kind> = (0..rng.usize(1..6)).map(|_| any_kind(rng)).collect();
        check_random(seed, [0, 1, 2, 33, 300, 300, 3000][rng.usize(..7)], &kinds);
    }
}

#[test]
fn many_rows_sort_by_each_kind_of_key() {
    for (seed, &kind) in (0..).zip(KINDS) {
        let rng = &mut Rng::with_seed(seed);
        check_random(seed, MANY_ROWS, &[kind]);
        check_random(seed, MANY_ROWS, &[kind, any_kind(rng), any_kind(rng)]);
    }
}

#[test]
fn rows_that_tie_on_many_wide_keys_are_told_apart_by_the_last() {
    let rng = &mut Rng::with_seed(1);
    let twins: Vec<usize> = (0..500).map(|_| rng.usize(..200)).collect();
    let wide = |_| {
        let values: Vec<i64> = (0..200).map(|_| rng.i64(..)).collect();
        integers(twins.iter().map(|&twin| values[twin]))
    };
    let mut columns: Vec<_> = (0..40).map(wide).collect();
    columns.push(integers((0..500).map(|row| row % 2)));
    let keys: Vec<By> = (0..41).map(|column| By::random(rng, column)).collect();
    check(&Sample::new(columns, 2), &keys, &[None, Some(7)], &"twins");
}

#[test]
fn a_limit_copes_with_ties_and_with_rows_in_order() {
    let rows = 0..MANY_ROWS as i64;
    let columns = vec![
        integers(rows.clone().map(|row| i64::from(row % 20_000 != 19_999))),
        integers(rows.clone().map(|row| row / 2)),
        integers(rows.map(|row| -row)),
    ];
    for form in [0, 2] {
        let sample = Sample::new(columns.clone(), form);
        let falling = |column| By { descending: true, ..By::rising(column) };
        let orders: [&[By]; 5] = [
            &[By::rising(0)],
            &[By::rising(0), falling(1), By::rising(2)],
            &[falling(0), By::rising(1)],
            &[By::rising(1), By::rising(2)],
            &[falling(2)],
        ];
        orders.iter().for_each(|keys| check(&sample, keys, &[None, Some(2), Some(10)], &form));
    }
}

#[test]
fn a_sort_heeds_the_memory_limit_and_cancellation() {
    let sample = Sample::new(vec![integers((0..MANY_ROWS as i64).map(|row| row * row % 1009))], 2);
    let failure = |settings: &Settings| {
        let sort = Operation::Sort { keys: sample.sort_keys(&[By::rising(0)]), limit: None };
        sample.run(sort, settings).unwrap_err().kind
    };
    let mut settings = Settings::default();
    settings.memory_limit = 100_000;
    assert_eq!(failure(&settings), ErrorKind::OutOfMemory);
    let settings = Settings::default();
    settings.cancel.cancel();
    assert_eq!(failure(&settings), ErrorKind::Cancelled);
}
