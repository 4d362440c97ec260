//! Several files as one table, what a scan may skip, and files that change.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use spelter::Settings;
use spelter_table::source::{Limit, Scan, Source};
use spelter_table::{Table, Value};

use crate::{Folder, assert_mentions, shown};

#[test]
fn columns_are_matched_by_name_and_typed_together() {
    let folder = Folder::with("a.csv", "id,fare\n1,2\n");
    folder.put("b.csv", "Fare;ID\n2.5;2\n");
    assert_eq!(folder.read("*.csv", &[]), "id BIGINT: 1|2; fare DOUBLE: 2.0|2.5");
    folder.put("c.csv", "id,tip\n3,true\n");
    assert_mentions(&folder.read("*.csv", &[]), "c.csv: has a column `tip` that a.csv lacks");
    let all = "id BIGINT: 1|2|3; fare DOUBLE: 2.0|2.5|NULL; tip BOOLEAN: NULL|NULL|true";
    assert_eq!(folder.read("*.csv", &[("union_by_name", "true")]), all);
    folder.put("c.csv", "id\n3\n");
    assert_mentions(&folder.read("*.csv", &[]), "c.csv: has no column `fare`, as a.csv has");

    for name in ["a", "b"] {
        folder
            .write(
                &folder.open(&format!("{name}.csv"), &[]).unwrap(),
                &format!("{name}.parquet"),
                &[],
            )
            .unwrap();
    }
    assert_eq!(folder.read("*.parquet", &[]), "id BIGINT: 1|2; fare DOUBLE: 2.0|2.5");
    folder
        .write(&folder.open("b.csv", &[("types.fare", "TEXT")]).unwrap(), "b.parquet", &[])
        .unwrap();
    let mismatch = "b.parquet: column `Fare` is VARCHAR, but in a.parquet it is BIGINT";
    assert_eq!(folder.read("*.parquet", &[]), mismatch);
    assert_eq!(folder.read("*.arrow", &[]), "*.arrow: there is no such file to read");
}

#[test]
fn a_column_takes_the_wider_of_its_files_types() {
    let cases = [
        [("-1", "TINYINT"), ("300", "INTEGER"), ("-1|300", "INTEGER")],
        [
            ("18446744073709551615", "UBIGINT"),
            ("-1", "INT"),
            ("18446744073709551615|-1", "HUGEINT"),
        ],
        [("0.5", "FLOAT"), ("0.1", "DOUBLE"), ("0.5|0.1", "DOUBLE")],
        [("100.5", "DECIMAL(4,1)"), ("0.25", "DECIMAL(3,2)"), ("100.50|0.25", "DECIMAL(5,2)")],
        [
            ("2024-01-02 03:04:05", "TIMESTAMP"),
            ("2024-01-03 00:00:00", "TIMESTAMP_NS"),
            ("2024-01-02 03:04:05|2024-01-03 00:00:00", "TIMESTAMP_NS"),
        ],
    ];
    for [a, b, (values, ty)] in cases {
        let folder = Folder::new();
        for (name, (value, ty)) in [("a.parquet", a), ("b.parquet", b)] {
            folder.put("t.csv", format!("x\n{value}\n"));
            folder.write(&folder.open("t.csv", &[("types", ty)]).unwrap(), name, &[]).unwrap();
        }
        assert_eq!(folder.read("*.parquet", &[]), format!("x {ty}: {values}"));
    }
}

#[test]
fn an_empty_file_among_others_adds_nothing() {
    let folder = Folder::with("a.csv", "");
    folder.put("b.csv", "x\n1\n");
    assert_eq!(folder.read("*.csv", &[]), "x BIGINT: 1");
}

#[test]
fn a_path_is_a_glob_only_if_there_is_no_such_file() {
    let folder = Folder::with("d [1]/day=2024-01-02/t[1].csv", "v\n1\n");
    folder.put("d [1]/day=2024-01-03/t.csv", "v\n2\n");
    folder.put("d [1]/_log/0.json", "{}");
    assert_eq!(
        folder.read("d [1]/day=2024-01-02/t[1].csv", &[]),
        "v BIGINT: 1; day DATE: 2024-01-02"
    );
    assert_eq!(folder.read("d [1]", &[]), "v BIGINT: 1|2; day DATE: 2024-01-02|2024-01-03");
    let options = [("hive_partitioning", "false"), ("filename", "true")];
    let named = format!(
        "v BIGINT: 2; filename VARCHAR: {}",
        folder.path("d [1]/day=2024-01-03/t.csv").display()
    );
    assert_eq!(folder.read("**/t.csv", &options), named);
}

fn numbers(folder: &Folder, name: &str, options: crate::Options) -> Arc<dyn Source> {
    let mut random = fastrand::Rng::with_seed(1);
    let column = |values: Vec<Option<i64>>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([
        ("id", column((0..50_000).map(Some).collect())),
        ("key", column((0..50_000).map(|_| Some(random.i64(0..20_000) * 7)).collect())),
        ("rare", column((0..50_000).map(|row| (row >= 40_000).then_some(row % 3)).collect())),
    ]);
    let batch = batch.unwrap();
    folder.write(&Table::from_arrow(batch.schema(), &[batch]).unwrap(), name, options).unwrap();
    folder.source(name, &[]).unwrap()
}

fn rows_scanned(source: &dyn Source, limits: &[Limit]) -> usize {
    let Ok(Scan::Stream(parts)) = source.scan(&[], limits, &Settings::default()) else { panic!() };
    let mut rows = 0;
    // Backwards, as no part may rely on those before it.
    for part in parts.into_iter().rev() {
        part(&mut |batch| {
            rows += batch.len();
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
    }
    rows
}

#[test]
fn parquet_skips_row_groups_and_knows_its_columns() {
    let folder = Folder::new();
    let source = numbers(&folder, "t.parquet", &[("row_group_size", "10000")]);
    let limit = |field, least: Option<i128>, greatest: Option<i128>| {
        [Limit { field, least: least.map(Value::Integer), greatest: greatest.map(Value::Integer) }]
    };
    assert_eq!(rows_scanned(&*source, &[]), 50_000);
    assert_eq!(rows_scanned(&*source, &limit(0, Some(9_999), Some(10_000))), 20_000);
    assert_eq!(rows_scanned(&*source, &limit(0, Some(50_000), None)), 0);
    assert_eq!(rows_scanned(&*source, &limit(2, None, None)), 10_000);

    let [id, key, rare] = [0, 1, 2].map(|field| source.statistics(field));
    assert_eq!((id.is_sorted, id.may_be_null, id.distinct), (true, false, Some(50_000.0)));
    assert_eq!(id.extremes, Some((Value::Integer(0), Value::Integer(49_999))));
    assert!(!key.is_sorted && rare.may_be_null);
    assert!((17_000.0..20_000.0).contains(&key.distinct.unwrap()), "{key:?}");
}

#[test]
fn a_file_that_has_changed_is_an_error() {
    let folder = Folder::new();
    for name in ["t.parquet", "t.arrow", "t.csv", "t.jsonl"] {
        let source = numbers(&folder, name, &[]);
        assert_eq!(rows_scanned(&*source, &[]), 50_000);
        let Ok(Scan::Stream(parts)) = source.scan(&[0], &[], &Settings::default()) else {
            panic!()
        };
        std::fs::File::options().write(true).open(folder.path(name)).unwrap().set_len(99).unwrap();
        let during = parts.into_iter().next().unwrap()(&mut |_| Ok(ControlFlow::Continue(())));
        assert_mentions(&during.unwrap_err().message, &format!("{name}: has changed"));
        assert_mentions(&shown(&Table::from_source(source)).unwrap_err().message, "has changed");
    }
}
