//! A database's tables, and how each column is read.

use rustc_hash::FxHashMap;
use spelter_table::{DataType, Error, Field, Result};
use tokio_postgres::Column;
use tokio_postgres::types::Type;

use super::link::Link;
use super::types;
use crate::database::query::{GUESSED_ROWS, SAMPLE_ROWS};
use crate::database::sql::{Described, Stored, quoted_name};
use crate::database::{Types, missing};
use crate::problem::quoted;

/// For a `numeric` that declares no digits.
const USUAL_DIGITS: DataType = DataType::Decimal { precision: 38, scale: 10 };
const RELATIONS: &str = "pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')";
/// For a table that has not been analysed.
const ROWS_PER_PAGE: f64 = 100.0;

/// Those outside the search path have their schema before them.
pub fn names(link: &Link) -> Result<Vec<String>> {
    let query = format!(
        "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text
            ELSE nspname || '.' || relname END COLLATE \"C\" FROM {RELATIONS}
        AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT relispartition ORDER BY 1"
    );
    Ok(link.rows(&query, &[])?.iter().map(|row| row.get(0)).collect())
}

pub struct Relation {
    pub schema: String,
    pub name: String,
    /// It is no view, and neither has partitions nor is one.
    pub is_plain: bool,
    rows: u64,
    pages: u64,
}

impl Relation {
    pub fn reference(&self) -> String {
        format!("{}.{}", quoted_name(&self.schema), quoted_name(&self.name))
    }
}

/// A table that has the whole name comes before one whose schema's name is the start of it.
pub fn find(link: &Link, name: &str) -> Result<Option<Relation>> {
    let query = format!(
        "SELECT nspname::text, relname::text, reltuples::float8, relpages::float8,
            CASE WHEN relkind IN ('r', 'm') THEN
                pg_relation_size(c.oid) / current_setting('block_size')::int8 END,
            current_setting('server_version_num')::int4 >= 140000,
            relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
        FROM {RELATIONS}
        AND (relname::text = $1 AND pg_table_is_visible(c.oid) OR nspname || '.' || relname = $1)
        ORDER BY relname::text <> $1 LIMIT 1"
    );
    Ok(link.rows(&query, &[name])?.first().map(|row| {
        let (counted, then): (f64, f64) = (row.get(2), row.get(3));
        let pages = row.get::<_, Option<i64>>(4).map(|it| it as u64);
        let rows = match pages {
            Some(pages) if counted > 0.0 && then > 0.0 => (counted / then * pages as f64) as u64,
            Some(pages) => (ROWS_PER_PAGE * pages as f64) as u64,
            None if counted > 0.0 => counted as u64,
            None => GUESSED_ROWS,
        };
        // An older server would read all the table for each range of its pages.
        let pages = pages.filter(|_| row.get(5)).unwrap_or(0);
        Relation { schema: row.get(0), name: row.get(1), is_plain: row.get(6), rows, pages }
    }))
}

pub fn described(link: &Link, name: &str, types: &Types) -> Result<Described> {
    let Some(relation) = find(link, name)? else {
        return Err(missing(&link.url.place, "table", name, &names(link)?));
    };
    let reference = relation.reference();
    // Its columns have the types that domains are of.
    let statement = link.wait(link.client.prepare(&format!("SELECT * FROM {reference}")))?;
    let query = "SELECT attnotnull, attcollation NOT IN (0, 100),
            current_setting('server_encoding') = 'UTF8'
        FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum";
    let mut columns = Vec::new();
    for (column, facts) in statement.columns().iter().zip(link.rows(query, &[&reference])?) {
        let (is_never_null, has_collation, is_utf8) = (facts.get(0), facts.get(1), facts.get(2));
        let given = types.iter().find(|it| it.0 == column.name()).map(|it| it.1.clone());
        let (ty, mut suffix) = reading(link, &reference, column, given)?;
        // The database's own collation finds texts equal only if their bytes are.
        if has_collation && ty == DataType::String {
            suffix.push_str(" COLLATE \"C\"");
        }
        // It finds a month equal to thirty days.
        let is_exact = if ty == DataType::String { is_utf8 } else { ty != DataType::Interval };
        let field = Field { name: column.name().into(), ty };
        columns.push(Stored { field, suffix, is_exact, is_never_null, code: column.type_().oid() });
    }
    let Relation { name, rows, pages, .. } = relation;
    let table = Described { name, reference, rows, pages, columns };
    table.expect_columns(types).map(|()| table)
}

/// The bytes of another type would be read as those of the one that a column had.
pub fn expect_unchanged(link: &Link, table: &Described) -> Result<()> {
    let now = link.wait(link.client.prepare(&format!("SELECT * FROM {}", table.reference)))?;
    let codes: FxHashMap<&str, u32> =
        now.columns().iter().map(|it| (it.name(), it.type_().oid())).collect();
    let has_changed =
        |it: &&Stored| codes.get(&*it.field.name).is_some_and(|code| *code != it.code);
    table.columns.iter().find(has_changed).map_or(Ok(()), |it| {
        let (column, table) = (quoted(&it.field.name), quoted(&table.name));
        Err(link.failure(format!("{column} in {table} has changed its type; open the table again")))
    })
}

/// Our type for a column, and any cast that gives it.
fn reading(
    link: &Link,
    table: &str,
    column: &Column,
    given: Option<DataType>,
) -> Result<(DataType, String)> {
    let own = types::ours(column.type_(), column.type_modifier());
    let ty = match (given, own) {
        (None, Some(own)) => return Ok((own, String::new())),
        (Some(given), _) => given,
        _ if *column.type_() == Type::NUMERIC => {
            let query = format!(
                "SELECT bool_and(x = round(x, 10) AND abs(x) < 1e28) IS NOT FALSE
                FROM (SELECT {} AS x FROM {table} LIMIT {SAMPLE_ROWS}) AS first",
                quoted_name(column.name())
            );
            if link.rows(&query, &[])?[0].get(0) {
                return Ok((USUAL_DIGITS, String::new()));
            }
            DataType::F64
        }
        _ => DataType::String,
    };
    let refusal = || Error::query(format!("{} cannot be read as {ty}", quoted(column.name())));
    let cast = types::declared(&ty).filter(|_| types::is_readable(&ty)).ok_or_else(refusal)?;
    Ok((ty, format!("::{cast}")))
}
