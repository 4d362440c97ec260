//! Hash aggregation in each of its modes and across their changes, against a `BTreeMap`.

use std::collections::BTreeMap;

use spelter::{Array, Data, FaultKind, Isa, Program, Settings};

use crate::ways::settings;

/// For each key: the sum of its rows' numbers, and a hash of them that depends on their order.
const AGGREGATE: &str = "|keys: vec[i64]|
  let trace = dictmerger[i64, {i64, i64, i64}, |a, b| {a.$0 + b.$0, a.$1 * b.$1, a.$2 * b.$1 + b.$2}, {0L, 1L, 0L}];
  tovec(result(for(keys, trace, |b, i, k| merge(b, {k, {i, 31L, i}}))))";

fn columns(data: &Array) -> Vec<Vec<i64>> {
    match data {
        Array::Scalars(column) => vec![column.as_slice().unwrap().to_vec()],
        Array::Structs(fields) => fields.iter().flat_map(columns).collect(),
        Array::Vectors { offsets, items } => {
            [vec![offsets.iter().map(|&at| at as i64).collect()], columns(items)].concat()
        }
    }
}

fn run(source: &str, keys: &[i64], settings: &Settings) -> Vec<Vec<i64>> {
    let Data::Vector(entries) =
        Program::compile("program", source, settings).unwrap().run(&[keys.into()]).unwrap()
    else {
        panic!("a vector")
    };
    columns(&entries)
}

fn check(name: &str, keys: &[i64]) {
    let mut expected = BTreeMap::new();
    for (row, &key) in (0i64..).zip(keys) {
        let (sum, trace): &mut (i64, i64) = expected.entry(key).or_default();
        (*sum, *trace) = (*sum + row, trace.wrapping_mul(31).wrapping_add(row));
    }
    for (isa, threads) in Isa::supported().zip([2, 3, 1, 2]) {
        let found = run(AGGREGATE, keys, &settings(isa, threads));
        let mut entries: Vec<_> = (0..found[0].len())
            .map(|row| (found[0][row], (found[1][row], found[3][row])))
            .collect();
        entries.sort_unstable();
        assert!(entries.into_iter().eq(expected.clone()), "{name}, {isa}, {threads} threads");
    }
}

fn scattered(id: i64) -> i64 {
    id.wrapping_mul(0x2545_f491_4f6c_dd1d)
}

#[test]
fn every_mode_gives_the_same_entries() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut keys = |rows: i64, key: &dyn Fn(i64, i64) -> i64| {
        (0..rows).map(|row| key(row, random.i64(0..i64::MAX))).collect::<Vec<_>>()
    };
    check("dense", &keys(100_000, &|_, any| any % 5000 - 2500));
    check("rising", &keys(100_000, &|row, _| row / 3));
    check("falling to the least", &keys(100_000, &|row, _| i64::MIN + (99_999 - row) / 7));
    check("at both extremes", &keys(50_000, &|_, any| i64::MAX.wrapping_add(any % 20 - 10)));
    check(
        "dense, then scattered",
        &keys(100_000, &|row, any| if row < 70_000 { any % 100 } else { scattered(any % 9000) }),
    );
    check(
        "scattered, then dense",
        &keys(100_000, &|row, any| if row > 30_000 { any % 100 } else { scattered(any % 9000) }),
    );
    check("partitioned", &keys(900_000, &|_, any| scattered(any % 700_000)));
    check(
        "partitioned early",
        &keys(700_000, &|row, any| scattered(if row < 300_000 { row } else { any % 1000 })),
    );
    check(
        "partitioned late",
        &keys(700_000, &|row, any| scattered(if row > 400_000 { row } else { any % 1000 })),
    );
}

#[test]
fn the_order_of_entries_repeats() {
    let keys: Vec<_> = (0..700_000).map(scattered).collect();
    assert!(
        run(AGGREGATE, &keys, &settings(Isa::best(), 3))
            == run(AGGREGATE, &keys, &settings(Isa::best(), 3))
    );
}

#[test]
fn groups_keep_their_order_on_any_threads() {
    let keys: Vec<_> = (0..200_000).map(|row| scattered(row * row % 1009)).collect();
    let source = "|keys: vec[i64]| tovec(result(for(keys, groupmerger[i64, i64], |b, i, k| merge(b, {k, i}))))";
    let [found, offsets, rows] = &run(source, &keys, &settings(Isa::best(), 3))[..] else {
        panic!("three columns")
    };
    assert_eq!(rows.len(), keys.len());
    for (&key, ends) in found.iter().zip(offsets.windows(2)) {
        let group = &rows[ends[0] as usize..ends[1] as usize];
        assert!(
            group.is_sorted_by(|a, b| a < b) && group.iter().all(|&row| keys[row as usize] == key)
        );
    }
}

/// Undoes the usual hash, so as to choose it. With no defence this would take minutes.
#[test]
fn crafted_keys_take_no_longer() {
    let inverse = |odd: u64| {
        (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
    };
    let unmix = |hash: u64| {
        let twice = (hash ^ hash >> 29 ^ hash >> 58).wrapping_mul(inverse(0xd6e8_feb8_6659_fd93));
        (twice ^ twice >> 32).wrapping_mul(inverse(0x9e37_79b9_7f4a_7c15)) as i64
    };
    let source = "|keys: vec[i64]| let d = result(for(keys, dictmerger[i64, i64, +], |b, i, k| merge(b, {k, i})));
        {sum(map(keys, |k| lookup(d, k))), tovec(d)}";
    let program = Program::compile("program", source, &settings(Isa::best(), 2)).unwrap();
    let spread = |row: u64| row.reverse_bits() & !0xffff_ffff;
    for hash_of in [&(|row| row) as &dyn Fn(u64) -> u64, &spread] {
        let keys: Vec<_> = (1..=400_000).map(|row| unmix(hash_of(row))).collect();
        let [first, second] = [(); 2].map(|()| program.run(&[keys[..].into()]).unwrap().to_datum());
        assert_eq!(first.parts()[0], spelter::Datum::Scalar((400_000i64 * 399_999 / 2).into()));
        assert!(first != second, "the keys were noticed, and each run took a seed of its own");
    }
}

#[test]
fn memory_follows_the_keys_and_is_limited() {
    let source =
        "|n: i64, keys: i64| len(tovec(result(for(rangeiter(0L, n, 1L), dictmerger[i64, i64, +],
        |b, i, x| merge(b, {x % keys * 2654435761L, 1L})))))";
    let mut limited = settings(Isa::best(), 1);
    limited.memory_limit = 500_000_000;
    let program = Program::compile("program", source, &limited).unwrap();
    let count = program.run(&[30_000_000i64.into(), 500_000i64.into()]).unwrap();
    assert_eq!(count.to_datum(), spelter::Datum::Scalar(500_000i64.into()));
    limited.memory_limit = 30_000_000;
    let error = Program::compile("program", source, &limited)
        .unwrap()
        .run(&[i64::MAX.into(), i64::MAX.into()])
        .unwrap_err();
    assert!(matches!(error.fault_kind(), Some(FaultKind::OutOfMemory { .. })), "{error}");
}

#[test]
fn a_profile_counts_each_stages_rows() {
    let (_, report) = Program::compile("program", AGGREGATE, &settings(Isa::best(), 2))
        .unwrap()
        .profile(&[[5i64; 777][..].into()])
        .unwrap();
    assert!(report.contains("ran: 1 time, 777 rows"), "{report}");
}
