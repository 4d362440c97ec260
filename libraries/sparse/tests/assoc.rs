//! Associative arrays against a `BTreeMap`. Python's tests cover more of their steps.

use std::collections::BTreeMap;

use spelter::Settings;
use spelter_sparse::assoc::{Reduction, Rules, Selector};
use spelter_sparse::{Assoc, ErrorKind, Monoid, Operator, Semiring};

type Model = BTreeMap<(String, String), i64>;

fn summed(triples: impl IntoIterator<Item = ((String, String), i64)>) -> Model {
    let mut model = Model::new();
    triples.into_iter().for_each(|(place, value)| *model.entry(place).or_default() += value);
    model.retain(|_, value| *value != 0);
    model
}

fn random(rng: &mut fastrand::Rng, count: usize, keys: usize) -> (Assoc, Model) {
    let mut names = || (0..count).map(|_| format!("k{}", rng.usize(..keys))).collect::<Vec<_>>();
    let (rows, columns) = (names(), names());
    let values: Vec<i64> = (0..count).map(|_| rng.i64(-2..3)).collect();
    let made =
        Assoc::new(&rows[..], &columns[..], &values[..], &Rules::default(), &Settings::default());
    (made.unwrap(), summed(rows.into_iter().zip(columns).zip(values)))
}

fn assert_holds(array: &Assoc, model: Model) {
    let settings = &Settings::default();
    let batch = array.load(settings).unwrap().to_table(settings).unwrap().whole(settings).unwrap();
    let text = |column: usize, row| batch.columns()[column].get(row).as_text().unwrap().to_string();
    let value = |row| batch.columns()[2].get(row).as_integer().unwrap() as i64;
    let triples = (0..batch.len()).map(|row| ((text(0, row), text(1, row)), value(row)));
    assert_eq!(triples.collect::<Vec<_>>(), model.into_iter().collect::<Vec<_>>());
}

#[test]
fn steps_align_on_keys() {
    let (mut rng, settings) = (fastrand::Rng::with_seed(7), &Settings::default());
    for (count, keys) in [(0, 1), (1, 1), (30, 5), (200, 300), (900, 40)] {
        let ((a, x), (b, y)) = (random(&mut rng, count, keys), random(&mut rng, 100, 30));
        let sum = a.union(&b, &Operator::PLUS, settings).unwrap();
        assert_holds(&sum, summed(x.clone().into_iter().chain(y.clone())));

        let terms = x.iter().flat_map(|((row, inner), left)| {
            let matched = y.iter().filter(move |((key, _), _)| key == inner);
            matched.map(move |((_, column), right)| ((row.clone(), column.clone()), left * right))
        });
        assert_holds(&a.product(&b, &Semiring::PLUS_TIMES, settings).unwrap(), summed(terms));

        let mut some = x.clone();
        some.retain(|(row, column), _| {
            ("k1"..="k25").contains(&&**row) && column.starts_with("k2")
        });
        assert_holds(
            &a.select("k1"..="k25", Selector::Prefix("k2".into()), settings).unwrap(),
            some,
        );

        let sums = a.reduce_rows(&Reduction::By(Monoid::PLUS), "sum", settings).unwrap();
        assert_holds(&sums, summed(x.into_iter().map(|((row, _), it)| ((row, "sum".into()), it))));
    }
}

#[test]
fn construction_can_be_cancelled() {
    let settings = Settings::default();
    settings.cancel.cancel();
    let keys: Vec<String> = (0..50_000).map(|key| key.to_string()).collect();
    let error = Assoc::new(&keys[..], "x", 1, &Rules::default(), &settings).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Cancelled);
}
