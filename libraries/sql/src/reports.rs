//! The results of `EXPLAIN`, `DESCRIBE` and `SHOW TABLES`, with DuckDB's columns.

use spelter::Settings;
use spelter_table::plan::Operation;
use spelter_table::source::Scan;
use spelter_table::term::Column;
use spelter_table::{DataType, Field, Table, Value};

use crate::rows::listed;

const EXPLAIN: &str = "the result of EXPLAIN";

fn of_text<const N: usize>(name: &str, headings: [&str; N], rows: &[[Option<&str>; N]]) -> Table {
    let column = |(index, heading): (usize, &str)| {
        let values = rows.iter().map(|row| row[index].map_or(Value::Null, Value::text));
        (Field { name: heading.into(), ty: DataType::String }, values.collect())
    };
    Table::from_plan(listed(name, headings.into_iter().enumerate().map(column).collect()))
}

pub(crate) fn explained(plan: &str, is_analyzed: bool) -> Table {
    let key = if is_analyzed { "analyzed_plan" } else { "physical_plan" };
    of_text(EXPLAIN, ["explain_key", "explain_value"], &[[Some(key), Some(plan)]])
}

/// The text of the plan, if this is the result of an `EXPLAIN`. It reads best outside a grid.
pub fn explanation(table: &Table) -> Option<String> {
    let Operation::Scan(source, _) = table.plan().operation() else { return None };
    let source = Some(source).filter(|it| it.name() == EXPLAIN && it.fields().len() == 2)?;
    let Ok(Scan::Resident(batches)) = source.scan(&[1], &[], &Settings::default()) else {
        return None;
    };
    let batch = batches.iter().find(|batch| !batch.is_empty())?;
    batch.columns()[0].get(0).as_text().map(String::from)
}

/// `notes` gives a column's `null`, `key` and `default`.
pub(crate) fn description<'a>(
    columns: &[Column],
    notes: impl Fn(usize) -> [Option<&'a str>; 3],
) -> Table {
    let types: Vec<String> = columns.iter().map(|column| column.ty.to_string()).collect();
    let row = |index: usize| {
        let [null, key, default] = notes(index);
        [Some(&*columns[index].name), Some(&*types[index]), null, key, default, None]
    };
    let headings = ["column_name", "column_type", "null", "key", "default", "extra"];
    of_text("description", headings, &(0..columns.len()).map(row).collect::<Vec<_>>())
}

pub(crate) fn table_names(names: &[String]) -> Table {
    of_text("tables", ["name"], &names.iter().map(|name| [Some(&**name)]).collect::<Vec<_>>())
}
