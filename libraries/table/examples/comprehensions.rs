//! Comprehensions: a join, a sum over two lists, a filter, groups and an outer join.
//!
//! The first three follow Luong, Habich and Lehner, "Design of a Portable Programming Abstraction for
//! Data Transformations" (2018): its Figures 1 and 2, and its Listing 3.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use spelter::Settings;
use spelter_table::{Comprehension, Expr, Result, Table, Variable};

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Table> {
    let batch = RecordBatch::try_from_iter(columns)?;
    Table::from_arrow(batch.schema(), &[batch])
}

fn texts(items: [&str; 3]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(items))
}

fn integers(items: [i64; 3]) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(items))
}

/// A relational operation is a small comprehension. Its plan still says `Filter`.
fn keep(relation: Table, predicate: impl Fn(&Variable) -> Result<Expr>) -> Result<Table> {
    let row = Variable::over(relation);
    Comprehension::new().bind(&row).filter(predicate(&row)?).bag(row.fields())?.to_table()
}

pub fn examples() -> Result<[Table; 5]> {
    let c = Variable::over(table([
        ("name", texts(["Ada", "Ben", "Cy"])),
        ("phone", texts(["555-0101", "555-0102", "555-0103"])),
        ("nationkey", integers([1, 0, 1])),
    ])?);
    let n = Variable::over(table([
        ("key", integers([0, 1, 2])),
        ("name", texts(["Kenya", "Peru", "Laos"])),
    ])?);
    let (is_citizen, nation) =
        (c.get("nationkey")?.eq(n.get("key")?), n.get("name")?.alias("nation"));

    // A join: the bag of each customer with their nation. The equality becomes a hash join.
    let pairs = Comprehension::new().bind(&c).bind(&n).filter(is_citizen.clone());
    let directory = pairs.bag([c.get("name")?, c.get("phone")?, nation.clone()])?.to_table()?;

    // Another monoid gives another kind of result: the sum of all the quotients that are whole.
    let lists =
        [(1..=8i64).collect(), vec![2, 3, 4]].map(|it| Variable::over(Table::from_list(it)));
    let (number, divisor) = (lists[0].value()?, lists[1].value()?);
    let divisions = Comprehension::new().bind(&lists[0]).bind(&lists[1]);
    let total = divisions.filter((&number % &divisor).eq(0)).sum(number / divisor)?.to_table()?;

    let prices: ArrayRef = Arc::new(Float64Array::from(vec![30.0, 9.5, 80.0]));
    let lineitem = table([("quantity", integers([120, 150, 3])), ("price", prices)])?;
    let large =
        keep(lineitem, |row| Ok(row.get("quantity")?.gt(100) & row.get("price")?.gt(25.0)))?;

    // Nested comprehensions read the variables around them. That makes groups, and outer joins.
    let (nations, citizens) =
        (Comprehension::new().bind(&n), Comprehension::new().bind(&c).filter(is_citizen));
    let counts = nations.list([nation.clone(), citizens.sum(1)?.alias("customers")])?.to_table()?;
    let citizen = Variable::over_or_null(citizens.list([c.get("name")?])?);
    let everyone = nations.bind(&citizen).list([nation, citizen.value()?])?.to_table()?;

    Ok([directory, total, large, counts, everyone])
}

fn main() -> Result<()> {
    for table in examples()? {
        println!("{}\n{}", table.preview(10, &Settings::default())?.text(100), table.explain()?);
    }
    Ok(())
}
