mod algebra;
mod callables;
mod errors;
mod files;
mod graphs;
mod hosts;
mod limits;
mod plans;
mod tpch;

use spelter::Settings;
use spelter_sql::{Parameters, Session};
use spelter_table::functions::display;
use spelter_table::{Result, Table};

fn session() -> Session {
    Session::new(Settings::default())
}

/// Each value as a cast to `VARCHAR` spells it.
fn cells(table: &Table) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in table.run(&Settings::default())? {
        rows.extend((0..batch.len()).map(|row| {
            batch.columns().iter().map(|column| display(&column.get(row), column.ty())).collect()
        }));
    }
    Ok(rows)
}

/// Values are parted by spaces, and rows by commas.
fn answer(session: &mut Session, script: &str, parameters: &Parameters) -> Result<String> {
    let table = session.run(script, parameters)?.expect("the script ends in a query");
    Ok(cells(&table)?.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", "))
}
