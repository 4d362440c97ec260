//! Guesses are near the truth for the shapes that columns commonly have, and promises are kept.

use std::collections::HashSet;

use super::*;

const ROWS: i64 = 200_000;

fn scattered(id: i64) -> i64 {
    id.wrapping_mul(0x2545_f491_4f6c_dd1d)
}

#[test]
fn distinct_values_are_guessed_within_a_factor_of_two() {
    type Shape = fn(i64, &mut Rng) -> Option<i64>;
    let shapes: [(&str, Shape); 13] = [
        ("constant", |_, _| Some(7)),
        ("few", |_, rng| Some(100 * rng.i64(..).rem_euclid(50))),
        ("periodic", |row, _| Some(scattered(row % 1000))),
        ("dense keys", |_, rng| Some(rng.i64(0..30_000))),
        ("scattered keys", |_, rng| Some(scattered(rng.i64(0..10_000)))),
        ("sorted and unique", |row, _| Some(4 * row)),
        ("scattered and unique", |row, _| Some(scattered(row))),
        ("short runs", |row, _| Some(row / 4 * 32)),
        ("long runs", |row, _| Some(row / 300 * 1000)),
        ("very long runs", |row, _| Some(row / 10_000 * 1000)),
        ("clustered", |row, _| Some(scattered(row / 10))),
        ("half one value", |row, rng| Some(if rng.bool() { 0 } else { scattered(row) })),
        ("mostly null", |row, rng| (rng.u8(..5) == 0).then(|| scattered(row))),
    ];
    for (name, shape) in shapes {
        let rng = &mut Rng::with_seed(3);
        let integers: Int64Array = (0..ROWS).map(|row| shape(row, rng)).collect();
        let truth = integers.iter().flatten().collect::<HashSet<_>>().len() as f64;
        let strings: StringArray = integers.iter().map(|it| Some(format!("{:020}", it?))).collect();
        for array in [Arc::new(integers) as ArrayRef, Arc::new(strings)] {
            let chunks = [array.slice(0, 70_000), array.slice(70_000, 130_000)];
            for table in [resident(&chunks), loaded(&chunks)] {
                let guess = table.statistics(0).distinct.unwrap();
                let ty = array.data_type();
                assert!((0.5..2.0).contains(&(guess / truth)), "{name} {ty}: {guess} for {truth}");
            }
        }
    }
}

#[test]
fn promises_hold_and_the_sample_is_of_the_column_in_order() {
    for seed in 0..200 {
        let (chunks, plain) = chunked(seed);
        let all = values(&batch(&plain).columns()[0]);
        let distinct: HashSet<&Value> = all.iter().collect();
        let vectors: Vec<_> = chunks.iter().map(|it| batch(it).columns()[0].clone()).collect();
        let of_chunks = Arc::new(spelter_table::storage::statistics(&vectors));
        for statistics in [of_chunks, loaded(&chunks).statistics(0)] {
            assert!(statistics.may_be_null || plain.null_count() == 0, "{seed}");
            assert!(!statistics.is_unique || distinct.len() == all.len(), "{seed}");
            assert!(statistics.sample.is_sorted_by(|a, b| a.order(b).is_le()), "{seed}");
            assert!(statistics.sample.iter().all(|value| distinct.contains(value)), "{seed}");
        }
    }
}

#[test]
fn ids_are_promised_to_be_unique_only_if_they_are() {
    let keys: [ArrayRef; 1] = [Arc::new(Int64Array::from_iter_values(5..ROWS))];
    let (plain, loaded) = (resident(&keys).statistics(0), loaded(&keys).statistics(0));
    assert_eq!((plain.is_unique, loaded.is_unique), (true, true));
    let repeating = Int64Array::from_iter_values((5..ROWS).map(|id| id - i64::from(id == 777)));
    assert!(!resident(&[Arc::new(repeating)]).statistics(0).is_unique);
    for statistics in [plain, loaded] {
        assert!(statistics.is_sorted && !statistics.may_be_null);
        assert_eq!(statistics.distinct, Some(ROWS as f64 - 5.0));
        assert_eq!(statistics.extremes, Some((Value::Integer(5), Value::Integer(199_999))));
    }
}
