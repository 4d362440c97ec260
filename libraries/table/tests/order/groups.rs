use spelter_table::plan::Fold;
use spelter_table::term::Column;

use super::*;

fn check(seed: u64, rows: usize, first_key: Kind, key_count: usize) {
    let rng = &mut Rng::with_seed(seed);
    let kinds = [first_key, any_kind(rng), any_kind(rng), any_kind(rng), Kind::Truths];
    let sample = Sample::random(rng, rows, &kinds);
    let keys = &[0, 1][..key_count];
    let order = Vec::from_iter(rng.bool().then(|| By::random(rng, 2)));
    let modifiers = [(false, false), (false, true), (true, false), (true, true)];
    let fold = |&(has_filter, distinct): &(bool, bool)| {
        let (monoid, filter) =
            (listing(sample.sort_keys(&order)), has_filter.then(|| sample.term(4)));
        (
            Column::new("list", DataType::String),
            Fold { monoid, args: vec![sample.term(3)], filter, distinct },
        )
    };
    let group = Operation::Group {
        keys: keys
            .iter()
            .map(|&key| (Column::new("key", kinds[key].ty()), sample.term(key)))
            .collect(),
        folds: modifiers.iter().map(fold).collect(),
    };
    let found = sample.run(group, &Settings::default()).unwrap();

    let mut groups = sample.groups(keys, &order);
    if keys.is_empty() && rows == 0 {
        groups.push(Vec::new());
    }
    // Groups come in no promised order.
    let mut places: Vec<usize> = (0..found[0].len()).collect();
    for key in found[..key_count].iter().rev() {
        places.sort_by(|&a, &b| key[a].order(&key[b]));
    }
    for (at, found) in found.iter().enumerate() {
        let wanted = |rows: &Vec<usize>| {
            let Some(fold) = at.checked_sub(key_count) else {
                return sample.columns[at][rows[0]].clone();
            };
            let ((has_filter, distinct), values) = (modifiers[fold], &sample.columns[3]);
            let mut rows = rows.clone();
            rows.retain(|&row| !has_filter || sample.columns[4][row] == Value::Bool(true));
            let rows = if distinct { without_repeats(rows, values) } else { rows };
            listed(rows.iter().map(|&row| &values[row]))
        };
        let found: Vec<Value> = places.iter().map(|&place| found[place].clone()).collect();
        assert_same(&found, &Vec::from_iter(groups.iter().map(wanted)), &(seed, kinds, at));
    }
}

#[test]
fn an_ordered_fold_gets_the_rows_of_its_group() {
    for seed in 0..90 {
        let rows = [0, 1, 40, 40, 300][seed as usize % 5];
        check(seed, rows, any_kind(&mut Rng::with_seed(!seed)), seed as usize % 3);
    }
}

#[test]
fn many_groups_are_folded_in_stretches() {
    check(1, MANY_ROWS, Kind::Few(5000), 1);
}
