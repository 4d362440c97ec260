//! A database's tables, and our type for each column. SQLite's own types are only advice.

use rusqlite::Connection;
use spelter::Settings;
use spelter_table::{DataType, Field, Result};

use super::Sqlite;
use crate::database::query::{GUESSED_ROWS, SAMPLE_ROWS};
use crate::database::sql::{Described, Dialect, Stored, quoted_name};
use crate::database::{Types, missing};

/// By SQLite's rules for a column's affinity, unless that is numeric or none.
fn class_of(declared: &str) -> Option<&'static str> {
    let classes: [(&[&str], _); 4] = [
        (&["INT"], "integer"),
        (&["CHAR", "CLOB", "TEXT"], "text"),
        (&["BLOB"], "blob"),
        (&["REAL", "FLOA", "DOUB"], "real"),
    ];
    let is_named = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    classes.into_iter().find(|(words, _)| is_named(words)).map(|(_, class)| class)
}

fn type_of(class: &str) -> DataType {
    match class {
        "integer" => DataType::I64,
        "real" => DataType::F64,
        "blob" => DataType::Binary,
        _ => DataType::String,
    }
}

/// Those that SQLite has no class for.
fn named_type(declared: &str) -> Option<DataType> {
    let (word, digits) = declared.split_at(declared.find('(').unwrap_or(declared.len()));
    match word.trim() {
        "BOOL" | "BOOLEAN" => Some(DataType::Bool),
        "DATETIME" => Some(DataType::TIMESTAMP),
        "TIMESTAMPTZ" => "TIMESTAMP(UTC)".parse().ok(),
        word @ ("DATE" | "TIME" | "TIMESTAMP" | "TIMESTAMP_NS") => word.parse().ok(),
        "DECIMAL" | "NUMERIC" | "DECIMAL_TEXT" if !digits.is_empty() => {
            format!("DECIMAL{digits}").parse().ok()
        }
        _ => None,
    }
}

fn texts(link: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    link.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

impl Sqlite {
    pub(super) fn names(&self, settings: &Settings) -> Result<Vec<String>> {
        let query = "SELECT name FROM sqlite_schema
            WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name";
        texts(&self.link(false, &settings.cancel)?, query).map_err(|it| self.failure(it))
    }

    pub(super) fn described(
        &self,
        name: &str,
        types: &Types,
        settings: &Settings,
    ) -> Result<Described> {
        let link = self.link(false, &settings.cancel)?;
        let table = describe(&link, name, types).map_err(|it| self.failure(it))?;
        if table.columns.is_empty() {
            return Err(missing(&self.place(), "table", name, &self.names(settings)?));
        }
        table.expect_columns(types).map(|()| table)
    }
}

fn describe(link: &Connection, name: &str, types: &Types) -> rusqlite::Result<Described> {
    let mut columns =
        link.prepare("SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1")?;
    let columns = columns.query_map([name], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let (table, is_utf8) = (quoted_name(name), texts(link, "PRAGMA encoding")? == ["UTF-8"]);
    let mut stored = Vec::new();
    for column in columns {
        let (name, declared): (String, String) = column?;
        let sampled = || {
            let query = format!(
                "SELECT DISTINCT typeof(x) FROM (SELECT {table}.{} AS x FROM {table} LIMIT {SAMPLE_ROWS})",
                quoted_name(&name)
            );
            let found = texts(link, &query)?;
            let widest = ["blob", "text", "real", "integer"].into_iter();
            Ok(type_of(
                widest.into_iter().find(|it| found.iter().any(|own| own == it)).unwrap_or("text"),
            ))
        };
        let given = types.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        let class = class_of(&declared);
        let ty = given.or_else(|| named_type(&declared)).or(class.map(type_of));
        let ty = ty.map_or_else(sampled, Ok::<_, rusqlite::Error>)?;
        let is_exact = class.is_some_and(|it| type_of(it) == ty && (it != "text" || is_utf8));
        let (field, suffix) = (Field { name: name.into(), ty }, String::new());
        stored.push(Stored { field, suffix, is_exact, is_never_null: false, code: 0 });
    }
    let span = format!(
        "SELECT ifnull((SELECT max(rowid) FROM {table}) - (SELECT min(rowid) FROM {table}) + 1, 0)"
    );
    let rows = link.query_row(&span, [], |row| row.get::<_, i64>(0));
    let rows = rows.map_or(GUESSED_ROWS, |rows| rows.clamp(0, i32::MAX.into()) as u64);
    Ok(Described { name: name.to_owned(), reference: table, rows, pages: 0, columns: stored })
}
