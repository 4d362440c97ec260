//! Building, sorting and transposing, against a map from places to values.

use std::collections::BTreeMap;

use spelter::{Literal, Settings};
use spelter_sparse::{Compressed, MAX_EXTENT, Monoid};

type Model = BTreeMap<(usize, usize), i64>;

/// In the order in which they are stored.
fn listed(matrix: &Compressed) -> Vec<((usize, usize), i64)> {
    let (pattern, settings) = (matrix.pattern(), Settings::default());
    let values = matrix.values().stored(pattern.entries(), &settings).unwrap();
    let rows = pattern.entry_rows(&settings).unwrap();
    let place = |at| (rows.count_at(at), pattern.indices().count_at(at));
    (0..pattern.entries()).map(|at| (place(at), values.column().get(at).bits() as i64)).collect()
}

#[test]
fn entries_in_any_order_are_summed_and_transposed() {
    let (mut random, settings) = (fastrand::Rng::with_seed(1), Settings::default());
    let cases = [(1, 1, 0), (1, 1, 3), (7, 5, 20), (300, 1, 90), (900, 700, 70_000), (3, 9, 1)];
    for (rows, columns, count) in cases.into_iter().chain([(1 << 17, MAX_EXTENT, 140_000)]) {
        let draw = |_| (random.usize(..rows), random.usize(..columns), random.i64(-9..9));
        let (entries, mut model): (Vec<_>, Model) = ((0..count).map(draw).collect(), Model::new());
        entries.iter().for_each(|&(r, c, value)| *model.entry((r, c)).or_default() += value);
        let matrix = Compressed::from_entries(
            (rows, columns),
            entries.iter().map(|it| it.0 as u64).collect::<Vec<_>>(),
            entries.iter().map(|it| it.1 as i32).collect::<Vec<_>>(),
            entries.iter().map(|it| it.2).collect::<Vec<_>>(),
            &Monoid::PLUS,
            &settings,
        )
        .unwrap();
        assert_eq!(listed(&matrix), Vec::from_iter(model.clone()));
        if columns < MAX_EXTENT {
            let swapped: Model = model.iter().map(|(&(r, c), &value)| ((c, r), value)).collect();
            assert_eq!(listed(&matrix.transposed(&settings).unwrap()), Vec::from_iter(swapped));
        }
    }
}

fn from_rows(starts: &[i32], columns: &[i64]) -> Result<Compressed, String> {
    let (starts, columns, one) = (starts.to_vec(), columns.to_vec(), Literal::from(1i64));
    Compressed::from_rows((3, 4), starts, columns, one, &Monoid::PLUS, &Settings::default())
        .map_err(|error| error.message)
}

#[test]
fn rows_may_be_unsorted_and_repeat() {
    let plain = from_rows(&[0, 2, 2, 3], &[1, 3, 0]).unwrap();
    assert_eq!(listed(&plain), [((0, 1), 1), ((0, 3), 1), ((2, 0), 1)]);
    let mixed = from_rows(&[0, 0, 3, 4], &[3, 1, 3, 3]).unwrap();
    assert_eq!(listed(&mixed), [((1, 1), 1), ((1, 3), 2), ((2, 3), 1)]);
    assert_eq!(listed(&from_rows(&[0; 4], &[]).unwrap()), []);
}

#[test]
fn bad_rows_are_named() {
    let refusal = |starts: &[i32], columns: &[i64]| from_rows(starts, columns).err().unwrap();
    assert!(refusal(&[0, 1, 1, 2], &[0, 4]).contains("entry 1 is at row 2, column 4"));
    assert!(refusal(&[0, 1, 1, 2], &[-1, 0]).contains("entry 0 is at row 0, column -1"));
    assert!(refusal(&[0, 9, 1, 2], &[0, 1]).contains("row 1 starts at 9 and ends at 1"));
    assert!(refusal(&[0, 1, 1, 3], &[0, 1]).contains("from 0 to 3"));
    assert!(refusal(&[0, 2], &[0, 1]).contains("4 row starts"));
}
