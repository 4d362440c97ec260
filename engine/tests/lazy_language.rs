//! Dictionaries, sorting, monoids, scans, operators, hints and Voodoo in the Rust API, against
//! plain Rust.

use std::collections::BTreeMap;

use spelter::ir::Requirement;
use spelter::{
    Array, Data, FaultKind, Isa, Lazy, MergeOp, Monoid, appender, constant, dictmerger, evaluate,
    groupmerger, if_else, merger, vecmerger, zip,
};

use crate::ways::settings;

fn random(rows: usize, below: i64) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(below as u64);
    (0..rows).map(|_| random.i64(0..below)).collect()
}

fn strings(words: &[&str]) -> Lazy<'static, Vec<Vec<i8>>> {
    let offsets = (0..=words.len()).map(|count| words[..count].concat().len()).collect();
    let bytes: Vec<i8> = words.concat().bytes().map(u8::cast_signed).collect();
    let items = Box::new(Array::Scalars(bytes.into()));
    Lazy::from_data(Data::Vector(Array::Vectors { offsets, items })).unwrap()
}

#[test]
fn dictionaries_combine_and_group() {
    let keys = random(5000, 40);
    let mut expected = BTreeMap::<i64, Vec<i64>>::new();
    (0..).zip(&keys).for_each(|(row, &key)| expected.entry(key).or_default().push(row));
    let builders = (dictmerger(MergeOp::Add), groupmerger::<i64, i64>());
    let filled = Lazy::from(&keys).rows().for_each(builders, |builders, row, key| {
        let (totals, groups) = builders.split();
        (totals.merge((&key, &row)), groups.merge((key, row)))
    });
    let (totals, groups) = (filled.split().0.result(), filled.split().1.result());

    let (found, rows) = groups.evaluate().unwrap();
    let rows = rows.offsets.windows(2).map(|ends| rows.items[ends[0]..ends[1]].to_vec());
    assert_eq!(found.iter().copied().zip(rows).collect::<BTreeMap<_, _>>(), expected);
    let (found, sums) = totals.to_vec().sort().evaluate().unwrap();
    assert!(found.iter().eq(expected.keys()));
    assert!(sums.iter().copied().eq(expected.values().map(|rows| rows.iter().sum::<i64>())));

    let probes =
        Lazy::from(vec![3i64, 99]).map(|key| (totals.contains(&key), totals.get_or(key, -1i64)));
    let (has, values) = probes.evaluate().unwrap();
    assert_eq!((&*has, &*values), (&[true, false][..], &[sums[3], -1][..]));
    assert_eq!(totals.lookup(7i64).evaluate().unwrap(), sums[7]);
    let (missing, line) = (totals.lookup(99i64), line!());
    let error = missing.evaluate().unwrap_err();
    assert_eq!(error.fault_kind(), Some(FaultKind::Unmet(Requirement::KeyExists)));
    assert!(error.to_string().contains(&format!("lazy_language.rs:{line}:")), "{error}");
}

#[test]
fn sorts_are_stable() {
    let numbers = random(3000, 1000);
    let handle = Lazy::from(&numbers);
    let expected = |key: fn(&i64) -> (i64, i64)| {
        let mut sorted = numbers.clone();
        sorted.sort_by_key(key);
        sorted
    };
    assert_eq!(*handle.sort().evaluate().unwrap(), expected(|&n| (n, 0)));
    let by_digits = handle.sort_by_key(|n| (&n % 10, -(n / 100)));
    assert_eq!(*by_digits.evaluate().unwrap(), expected(|n| (n % 10, -(n / 100))));
    let falling = handle.sort_by(|a, b| (b / 10).compare(a / 10));
    assert_eq!(*falling.evaluate().unwrap(), expected(|n| (-(n / 10), 0)));
    let floats = Lazy::from(vec![2.0, f64::NAN, -1.0]).sort().evaluate().unwrap();
    assert!(floats[..2] == [-1.0, 2.0] && floats[2].is_nan());
    let sorted = strings(&["pear", "é", "", "pea", "fig"]).sort();
    assert!(sorted.equals(strings(&["", "fig", "pea", "pear", "é"])).evaluate().unwrap());
}

type Matrix = (i64, i64, i64, i64);

fn matrix_product() -> Monoid<Matrix> {
    Monoid::new((1i64, 0i64, 0i64, 1i64), |earlier, later| {
        let ((a, b, c, d), (e, f, g, h)) = (earlier.split(), later.split());
        (&a * &e + &b * &g, a * &f + b * &h, &c * e + &d * g, c * f + d * h)
    })
}

#[test]
fn a_monoid_need_not_commute() {
    let numbers = random(50_000, 9);
    let step = |(a, b, c, d): Matrix, &n: &i64| {
        (a.wrapping_mul(n).wrapping_add(b), a, c.wrapping_mul(n).wrapping_add(d), c)
    };
    let expected = numbers.iter().fold((1, 0, 0, 1), step);
    let matrices = Lazy::from(&numbers).map(|n| (n, 1i64, 1i64, 0i64));
    for isa in Isa::supported() {
        let product = matrices.rows().grain(1000).reduce(matrix_product());
        assert_eq!(settings(isa, 3).evaluate(product).unwrap(), expected, "{isa}");
    }
}

#[test]
fn monoids_take_plain_numbers_in_every_builder() {
    let numbers = random(2000, 50);
    let handle = Lazy::from(&numbers);
    for modulus in [7i64, 11] {
        let added = || Monoid::new(0i64, |a, b| (a + b) % modulus).commutative();
        // Two monoids that are built alike make builders of one type.
        let total = if_else(handle.len().gt(0), || merger(added()), || merger(added()));
        let builders = (total, vecmerger(added(), &Lazy::from(vec![0i64; 2])), dictmerger(added()));
        let filled = handle.rows().for_each(builders, |builders, row, n| {
            let ((total, halves, by_key), n, half) = (builders.split(), n % modulus, row % 2);
            (total.merge(&n), halves.merge((&half, &n)), by_key.merge((half, n)))
        });
        let (total, halves, by_key) = filled.split();
        let outputs = (total.result(), halves.result(), by_key.result().lookup(1i64));
        let (total, halves, odd) = evaluate(outputs).unwrap();
        let half = |first| numbers.iter().skip(first).step_by(2).sum::<i64>() % modulus;
        assert_eq!(
            (total, &*halves, odd),
            ((half(0) + half(1)) % modulus, &[half(0), half(1)][..], half(1))
        );
    }
    let (outside, line) = (Lazy::from(vec![1i64]), line!());
    let reading = Monoid::new(0i64, |a, b| a + b + outside.len());
    let error = handle.rows().reduce(reading).evaluate().unwrap_err().to_string();
    assert!(
        error.contains("a monoid may read only") && error.contains(&format!(".rs:{line}:")),
        "{error}"
    );
}

#[test]
fn scans_carry_state() {
    let (numbers, resets) = (random(20_000, 100), random(20_000, 30));
    let (handle, flags) = (Lazy::from(&numbers), Lazy::from(&resets));
    let scanned = |step: fn(i64, i64, i64) -> i64| {
        let next = |state: &mut i64, (&n, &reset)| {
            *state = step(*state, n, reset);
            Some(*state)
        };
        numbers.iter().zip(&resets).scan(0, next).collect::<Vec<_>>()
    };
    let decayed = handle.zip(&flags).scan(0i64, |state, (n, reset)| {
        let next = reset.eq(0).select(0, state / 2 + n);
        (next.clone(), next)
    });
    let expected = scanned(|state, n, reset| if reset == 0 { 0 } else { state / 2 + n });
    assert_eq!(*decayed.evaluate().unwrap(), expected);
    assert!(decayed.sum().explain().unwrap().contains("After fusion: 1 loop\n"));

    let totals = scanned(|state, n, _| state + n);
    let shared = handle.rows().grain(500).running(MergeOp::Add);
    assert_eq!(*settings(Isa::best(), 3).evaluate(shared).unwrap(), totals);
    let nested = zip((&flags, (&handle, &flags))).running(MergeOp::Add).evaluate().unwrap();
    assert_eq!(*nested.1.0, totals);

    let builders = (merger(MergeOp::Add), appender::<i64>());
    let filled = handle.rows().for_each(builders, |builders, _, n| {
        let (total, before) = builders.split();
        let (total, so_far) = total.peek();
        (total.merge(n), before.merge(so_far))
    });
    assert_eq!(filled.split().1.result().evaluate().unwrap()[1..], totals[..19_999]);
}

#[test]
fn wide_integers_are_numbers() {
    let numbers = [i128::MAX / 3, -5, 1 << 64, i128::MIN / 7];
    let handle = Lazy::from(&numbers[..]);
    let offset = -(3i128 << 70);
    let (mixed, total) =
        evaluate((((&handle >> 3) + offset) * constant(3i128), handle.sum())).unwrap();
    assert_eq!(
        (&*mixed, total),
        (&numbers.map(|n| ((n >> 3) + offset) * 3)[..], numbers.iter().sum())
    );
    assert_eq!(
        *Lazy::from(mixed).cast::<i64>().evaluate().unwrap(),
        numbers.map(|n| (n >> 3) as i64).map(|n| n.wrapping_mul(3))
    );
    let squares = Lazy::from(vec![i64::MIN, 3]).widen().map(|n| &n * &n);
    assert_eq!(*squares.evaluate().unwrap(), [1 << 126, 9]);
    assert!(Lazy::from(Vec::<i128>::new()).evaluate().unwrap().is_empty());
}

#[test]
fn shifts_rounding_and_bits() {
    let (floats, words) = ([-2.5f64, 0.1, 3.5, 1e17], [1u64, u64::MAX, 0x1234_5678_9abc]);
    let (x, w) = (Lazy::from(&floats[..]), Lazy::from(&words[..]));
    let cases = [
        (x.floor(), f64::floor as fn(f64) -> f64),
        (x.ceil(), f64::ceil),
        (x.trunc(), f64::trunc),
        (x.round_ties_even(), f64::round_ties_even),
        (x.copysign(-1.0), |x| -x.abs()),
        (x.mul_add(10.0, -&x), |x| x.mul_add(10.0, -x)),
    ];
    for (handle, expected) in cases {
        assert_eq!(*handle.evaluate().unwrap(), floats.map(expected));
    }
    assert_eq!(*x.bitcast::<u64>().evaluate().unwrap(), floats.map(f64::to_bits));
    assert_eq!(*((&w << 5) ^ (&w >> 3)).evaluate().unwrap(), words.map(|w| (w << 5) ^ (w >> 3)));
    assert_eq!(
        *w.mul_high(&w).evaluate().unwrap(),
        words.map(|w| (u128::from(w).pow(2) >> 64) as u64)
    );
    let doubled = |n: i32| Lazy::from(vec![n]).map(|n| n.checked_mul(2).checked_sub(1)).evaluate();
    assert_eq!(*doubled(21).unwrap(), [41]);
    assert_eq!(
        doubled(1 << 30).unwrap_err().fault_kind(),
        Some(FaultKind::Unmet(Requirement::Fits))
    );
}

#[test]
fn values_serialize_and_arrays_transpose() {
    let handle = Lazy::from(vec![1i16, 2, 3, 4, 5, 6]);
    let bytes = handle.slice(0i64, 2i64).serialize();
    assert_eq!(*bytes.evaluate().unwrap(), [2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 2, 0]);
    assert_eq!(bytes.deserialize::<(i64, i32)>().evaluate().unwrap(), (2, 0x2_0001));
    let columns = handle.nditer(0i64, &Lazy::from(vec![3i64, 2]), &Lazy::from(vec![1i64, 3]));
    assert_eq!(*columns.collect().evaluate().unwrap(), [1, 4, 2, 5, 3, 6]);
}

#[test]
fn hints_are_obeyed() {
    let numbers = random(100_000, 100);
    let handle = Lazy::from(numbers.clone());
    let run = |rows: spelter::Rows<'static, Lazy<'static, i64>>| {
        let (total, settings) = (rows.reduce(MergeOp::Add), settings(Isa::best(), 2));
        let (found, stats) = settings.evaluate_measured(&total).unwrap();
        assert_eq!(found, numbers.iter().sum::<i64>());
        (settings.explain(total).unwrap(), stats.threads)
    };
    assert!(run(handle.rows().lanes(1)).0.contains("asked to run one row at a time"));
    assert!(run(handle.rows().grain(8192).interleave(3)).0.contains("pieces of 8192"));
    assert_eq!(run(handle.rows().grain(64).threads(1).predicate(true)).1, 1);
    assert_eq!(
        run(handle.rows().threads(0).grain(0).lanes(0).interleave(0)).0,
        run(handle.rows()).0
    );
}

#[test]
fn control_vectors_may_be_formulas_or_data() {
    let (numbers, labels) = (random(1000, 100), random(1000, 5));
    let data = Lazy::from(&numbers);
    let controls: [(_, &dyn Fn(usize) -> i64); 4] = [
        (data.range() / constant(64i64), &|row| row as i64 / 64),
        (data.range() % constant(8i64), &|row| row as i64 % 8),
        (data.range() / 100, &|row| row as i64 / 100),
        (Lazy::from(&labels), &|row| labels[row]),
    ];
    for (ids, id_of) in controls {
        let mut runs = BTreeMap::<i64, Vec<i64>>::new();
        numbers
            .iter()
            .enumerate()
            .for_each(|(row, &n)| runs.entry(id_of(row)).or_default().push(n));
        let each = |fold: fn(&Vec<i64>) -> i64| runs.values().map(fold).collect::<Vec<_>>();
        let (values, ids) = data.zip(&ids).collect().scatter(&ids.partition()).unzip();
        let joined = values.fold(Monoid::new(0i64, |a, b| a ^ b), &ids);
        let folds = (
            values.fold_sum(&ids),
            values.fold_max(&ids),
            values.fold_count(&ids),
            joined,
            values.fold_scan(&ids),
        );
        let (sums, greatest, counts, joined, totals) = evaluate(folds).unwrap();
        assert_eq!(*sums, each(|run| run.iter().sum()));
        assert_eq!(*greatest, each(|run| *run.iter().max().unwrap()));
        assert_eq!(*counts, each(|run| run.len() as i64));
        assert_eq!(*joined, each(|run| run.iter().fold(0, |all, n| all ^ n)));
        let running =
            runs.values().flat_map(|run| (1..=run.len()).map(|end| run[..end].iter().sum::<i64>()));
        assert!(totals.iter().copied().eq(running));
    }
    let large = data.gather(&data.gt(90).fold_select()).evaluate().unwrap();
    assert!(large.iter().eq(numbers.iter().filter(|&&n| n > 90)));
}
