//! Loops over tables from Rust. The Python tests compare them with DuckDB's.

use std::collections::BTreeSet;

use spelter::{Failure, Loop, Settings};
use spelter_table::storage::Vector;
use spelter_table::{DataType, ErrorKind, How, Rounds, Table, col, iterate_together, lit};

type Pairs = BTreeSet<(i64, i64)>;

fn table_of(pairs: &Pairs) -> Table {
    let (from, to) = pairs.iter().copied().unzip();
    let column = |(name, it): (&str, _)| (name.into(), Vector::from_integers(DataType::I64, it));
    Table::from_vectors([("from", from), ("to", to)].map(column).into()).unwrap()
}

fn integers(table: &Table) -> Vec<Vec<i64>> {
    let rows = table.whole(&Settings::default()).unwrap();
    let cell = |row| rows.columns().iter().map(move |it| it.get(row).as_integer().unwrap() as i64);
    (0..rows.len()).map(|row| cell(row).collect()).collect()
}

#[test]
fn a_closure_has_each_pair_that_a_path_joins_once() -> Result<(), Failure> {
    let mut random = fastrand::Rng::with_seed(7);
    for (count, scale) in [(40, 1), (300, 1), (300, -(1 << 40))] {
        let mut vertex = || random.i64(0..count) * scale;
        let pairs: Pairs = (0..count + 20).map(|_| (vertex(), vertex())).collect();
        let (mut expected, mut new) = (pairs.clone(), Vec::from_iter(pairs.clone()));
        while let Some((from, by)) = new.pop() {
            let longer = pairs.iter().filter(|it| it.0 == by).map(|it| (from, it.1));
            new.extend(longer.filter(|&it| expected.insert(it)));
        }
        let edges = table_of(&pairs);
        let paths = edges.iterate(Rounds::distinct(), |new| {
            let joined = new.join(&edges, How::Inner.on_pairs(["to"], ["from"]))?;
            joined.select([col("from"), col("to_right").alias("to")])
        })?;
        let mut found: Vec<_> = integers(&paths).iter().map(|it| (it[0], it[1])).collect();
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn each_way_to_end() -> Result<(), Failure> {
    let (one, settings) = (Table::from_list(vec![1i64]), Settings::default());
    let doubled = |it: &Table| it.select([col("value") * lit(2)]);
    let last = |rounds| one.iterate(rounds, doubled).map(|it| integers(&it));
    assert_eq!(last(Rounds::last().at_most(5))?, [[32]]);
    assert_eq!(last(Rounds::all().at_most(2))?, [[1], [2], [4]]);
    assert_eq!(
        last(Rounds::last().until(|_, it| it[0].select([col("value").gt(lit(9))])))?,
        [[16]]
    );
    assert_eq!(integers(&one.iterate(Rounds::all(), doubled)?.slice(3, Some(1))?), [[8]]);

    let endless = one.iterate(Rounds::last().limit(9), doubled)?;
    assert!(endless.run(&settings).unwrap_err().message.contains("not ended after 9 rounds"));
    let stopped = Settings::default();
    stopped.cancel.cancel();
    assert_eq!(endless.run(&stopped).unwrap_err().kind, ErrorKind::Cancelled);

    let swap = |it: &[Table]| Ok(vec![it[1].clone(), doubled(&it[0])?]);
    let both =
        iterate_together(&[one.clone(), one.clone()], Rounds::last().at_most(3), swap, &settings)?;
    assert_eq!(both.iter().map(integers).collect::<Vec<_>>(), [[[2]], [[4]]]);

    let step =
        |(table, x): &(Table, f64)| Ok((table.select([col("value") * lit(2) % lit(64)])?, x / 2.0));
    let (table, x) = Loop::default().tolerance(0.25).run((one, 1.0), step, &settings)?;
    assert_eq!((integers(&table), x), (vec![vec![0]], 1.0 / 128.0));
    Ok(())
}
