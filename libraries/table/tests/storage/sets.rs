//! Sorted sets against `BTreeSet`.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use spelter_table::series::Series;
use spelter_table::storage::{Ranked, SortedSet, Vector};
use spelter_table::{DataType, Value};

use super::settings;

fn ranked(texts: &[Vec<u8>], threads: usize) -> Ranked {
    let values: Vec<_> = texts.iter().map(|text| Value::Bytes(text[..].into())).collect();
    let vector = Arc::new(Vector::from_values(DataType::Binary, &values));
    SortedSet::rank(&vector, &settings(threads)).unwrap()
}

fn listed(set: &SortedSet) -> Vec<Vec<u8>> {
    let bytes = |at| match set.vector().get(at) {
        Value::Bytes(bytes) => bytes.to_vec(),
        other => panic!("{other:?} is no string"),
    };
    (0..set.len()).map(bytes).collect()
}

fn assert_places(places: &Series, all: &[Vec<u8>], texts: &[Vec<u8>]) {
    assert!((0..places.len()).map(|at| &all[places.count_at(at)]).eq(texts));
}

/// Each is one of the stems, and then up to `tail` bytes of a few kinds.
fn random(rng: &mut Rng, count: usize, stems: &[&str], tail: usize) -> Vec<Vec<u8>> {
    let text = |_| {
        let stem = stems[rng.usize(..stems.len())].bytes();
        stem.chain((0..rng.usize(..=tail)).map(|_| [0, 1, b'a', 255][rng.usize(..4)])).collect()
    };
    (0..count).map(text).collect()
}

#[test]
fn strings_are_ranked_whatever_they_share() {
    let rng = &mut Rng::with_seed(1);
    let stems =
        ["one stem of many bytes, and then ", "one stem of many bytes, or ", "another stem/"];
    let mut with_outlier = random(rng, 40_000, &stems[..1], 20);
    with_outlier[39_999] = b"one".to_vec();
    let cases = [
        random(rng, 300, &["", "seven b"], 9),
        random(rng, 60_000, &[""], 8),
        random(rng, 150_000, &stems, 30),
        with_outlier,
    ];
    for (texts, threads) in cases.iter().zip([1, 3, 2, 1]) {
        let Ranked { set, places, .. } = ranked(texts, threads);
        let all = listed(&set);
        assert!(all.iter().eq(texts.iter().collect::<BTreeSet<_>>()));
        assert_places(&places, &all, texts);
    }
}

#[test]
fn sets_are_searched_and_united() {
    let (rng, settings) = (&mut Rng::with_seed(2), &settings(2));
    for counts in [[0, 5], [3, 5000], [400, 300], [50_000, 45_000]] {
        let [a, b] = counts.map(|count| ranked(&random(rng, count, &["k"], 12), 2).set);
        let (x, y) = (listed(&a), listed(&b));
        let expected =
            y.iter().map(|it| x.binary_search(it).map_or_else(|at| !(at as i32), |at| at as i32));
        assert!(a.search(&b, settings).unwrap().into_iter().eq(expected));

        let (all, places) = a.union(&b, settings).unwrap();
        let all = listed(&all);
        assert!(all.iter().eq(x.iter().chain(&y).collect::<BTreeSet<_>>()));
        for (places, own) in places.iter().zip([&x, &y]) {
            match places {
                Some(places) => assert_places(places, &all, own),
                None => assert_eq!(&all, own),
            }
        }
    }
}
