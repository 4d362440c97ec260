//! Tables as a Rust user writes them. The Python tests compare each method with Polars's.

#[cfg(feature = "arrays")]
mod arrays;
#[allow(dead_code)]
#[path = "../../examples/comprehensions.rs"]
mod example;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use spelter::{Fragment, Settings};
use spelter_table::{
    Comprehension, DataType, Expr, How, Table, TimeUnit, UserMonoid, Variable, col, functions, len,
    render, when,
};

/// Each row as its values, with spaces between them.
fn lines(table: &Table) -> Vec<String> {
    let batch = table.whole(&Settings::default()).unwrap();
    let line = |row| {
        let cells = batch.columns().iter().map(|it| functions::display(&it.get(row), it.ty()));
        cells.collect::<Vec<_>>().join(" ")
    };
    (0..batch.len()).map(line).collect()
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Table {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    Table::from_arrow(batch.schema(), &[batch]).unwrap()
}

fn integers<T: Into<Option<i64>>>(items: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(items.into_iter().map(Into::into).collect::<Int64Array>())
}

#[test]
fn a_query_agrees_with_plain_loops() -> spelter_table::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let rows: Vec<(i64, i64)> =
        (0..50_000).map(|_| (random.i64(0..5), random.i64(-99..99))).collect();
    let facts = table([
        ("k", integers(rows.iter().map(|it| it.0))),
        ("v", integers(rows.iter().map(|it| it.1))),
    ]);
    let names = ["zero", "one", "two", "three"];
    let dimension =
        table([("k", integers(0..4)), ("name", Arc::new(StringArray::from(names.to_vec())))]);
    let query = (facts.filter((col("v") % 3).ne(1))?.join(&dimension, How::Inner.on(["k"]))?)
        .group_by([col("name").str().to_uppercase()])?
        .agg([when(col("v").lt(0)).then(col("v").floor_div(7)).otherwise(1).sum(), len()])?
        .sort([col("name").desc()])?;

    let mut groups = BTreeMap::<String, (i64, i64)>::new();
    for &(k, v) in rows.iter().filter(|(k, v)| *k < 4 && v.rem_euclid(3) != 1) {
        let group = groups.entry(names[k as usize].to_uppercase()).or_default();
        *group = (group.0 + if v < 0 { v.div_euclid(7) } else { 1 }, group.1 + 1);
    }
    let expected: Vec<_> =
        groups.iter().rev().map(|(name, (v, n))| format!("{name} {v} {n}")).collect();
    assert_eq!(query.columns(), ["name", "v", "len"]);
    assert_eq!(lines(&query), expected);
    assert_eq!(lines(&query.load(&Settings::default())?), expected);
    let mut streamed = 0;
    facts.stream(&Settings::default(), &mut |batch| {
        streamed += batch.num_rows();
        Ok(())
    })?;
    assert_eq!((streamed, facts.height(&Settings::default())?), (rows.len(), 50_000));
    Ok(())
}

#[test]
fn the_example_gives_its_answers() {
    let [directory, total, large, counts, everyone] = example::examples().unwrap();
    let sorted = directory.sort(["name"]).unwrap();
    assert_eq!(lines(&sorted), ["Ada 555-0101 Peru", "Ben 555-0102 Kenya", "Cy 555-0103 Peru"]);
    let plan = directory.explain().unwrap();
    assert!(plan.contains("oin on") && !plan.contains("Cross"), "{plan}");
    assert_eq!(lines(&total), [format!("{}.0", (1 + 2 + 3 + 4) + (1 + 2) + (1 + 2))]);
    assert_eq!(lines(&large), ["120 30.0"]);
    assert_eq!(lines(&counts), ["Kenya 1", "Peru 2", "Laos 0"]);
    assert_eq!(lines(&everyone), ["Kenya Ben", "Peru Ada", "Peru Cy", "Laos NULL"]);
}

#[test]
fn fragments_are_kernels_and_monoids() -> spelter_table::Result<()> {
    let half = Fragment::parse("half", "|x: f64| x / 2.0")?;
    let t = table([("x", integers([Some(3), None]))]);
    assert_eq!(lines(&t.select([Expr::kernel(&half, ["x"])])?), ["1.5", "NULL"]);
    assert!(t.select([Expr::kernel(&half, ["x", "x"])]).is_err());

    // A number, and ten to the power of its digits.
    let join = "|a: {i64, i64}, b: {i64, i64}| {a.$0 * b.$1 + b.$0, a.$1 * b.$1}";
    let digits = UserMonoid::new(&Fragment::parse("join", join)?, &[0i64.into(), 1i64.into()]);
    let [a, b] = [vec![3i64, 1], vec![2, 5, 4]].map(|it| Variable::over(Table::from_list(it)));
    let head = [a.value()? + b.value()?, 10.into()];
    let total = Comprehension::new().bind(&a).bind(&b).reduce(&digits, head)?;
    assert_eq!(lines(&total[0].to_table()?), ["587365"]);
    Ok(())
}

#[test]
fn a_type_is_read_from_its_name() {
    let zoned =
        DataType::Timestamp { unit: TimeUnit::Nanosecond, zone: Some("Europe/Paris".into()) };
    let decimal = DataType::Decimal { precision: 15, scale: 2 };
    for ty in
        [DataType::I32, DataType::HugeInt, DataType::Duration(TimeUnit::Second), zoned, decimal]
    {
        assert_eq!(ty.to_string().parse::<DataType>().unwrap(), ty);
    }
    for wrong in ["", "DECIMAL(39,0)", "DECIMAL(2,3)", "DATE(1)", "TIMESTAMP_X"] {
        assert!(wrong.parse::<DataType>().is_err(), "{wrong}");
    }
}

#[test]
fn a_long_table_shows_both_ends_within_the_width() {
    let text: ArrayRef = Arc::new(StringArray::from_iter_values((0..1500).map(|n| "é".repeat(n))));
    let t = table([("n", integers(0..1500)), ("text", text)]);
    let batch = t.whole(&Settings::default()).unwrap();
    let batches = [batch.slice(0, 1), batch.slice(1, 1499)];
    let expected = "\
┌────────┬───────────┐
│      n │ text      │
│ bigint │ varchar   │
├────────┼───────────┤
│      0 │           │
│      1 │ é         │
│      … │ …         │
│   1499 │ éééééééé… │
└────────┴───────────┘
1,500 rows (3 shown), 2 columns";
    assert_eq!(render(&t.fields(), &batches, 3, 22), expected);
    assert!(render(&t.fields(), &batches, 0, 0).ends_with("(0 shown), 2 columns (1 shown)"));
    assert_eq!(render(&[], &[], 10, 80), "0 rows, 0 columns");
}
