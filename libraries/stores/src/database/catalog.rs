//! A database's tables, and our type for each column. SQLite's own types are only advice.

use rusqlite::Connection;
use spelter_table::{DataType, Error, Field, Result, nearest_name};

use super::Database;
use super::link::quoted_name;
use crate::problem::{in_file, listed, quoted};

/// A column that declares no type gets that of its values in so many rows.
pub const SAMPLE_ROWS: usize = 1000;
/// For a view, whose rows are not counted.
const GUESSED_ROWS: u64 = 100_000;

#[derive(Clone, Debug)]
pub struct Described {
    pub name: String,
    pub rows: u64,
    pub fields: Vec<Field>,
    /// For each field, what `typeof` gives for its values, if SQLite orders those as we do.
    pub classes: Vec<Option<&'static str>>,
}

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

impl Database {
    /// The names of its tables and views, in order.
    pub fn tables(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM sqlite_schema
            WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name";
        texts(&self.link(false, &Default::default())?, query).map_err(|it| self.failure(it))
    }

    pub(super) fn described(&self, name: &str, types: &[(String, DataType)]) -> Result<Described> {
        let link = self.link(false, &Default::default())?;
        let table = describe(&link, name, types).map_err(|it| self.failure(it))?;
        if table.fields.is_empty() {
            let known = self.tables()?;
            let hint = match nearest_name(name, known.iter().map(String::as_str)) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None if known.is_empty() => "it has none".to_owned(),
                None => format!("it has {}", listed(known.iter())),
            };
            let why = in_file(&self.path, format!("there is no table {}; {hint}", quoted(name)));
            return Err(Error::query(why.message));
        }
        match types.iter().find(|(own, _)| table.fields.iter().all(|it| *it.name != **own)) {
            Some((own, _)) => Err(Error::query(format!("there is no column {}", quoted(own)))),
            None => Ok(table),
        }
    }
}

fn describe(
    link: &Connection,
    name: &str,
    types: &[(String, DataType)],
) -> rusqlite::Result<Described> {
    let mut columns =
        link.prepare("SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1")?;
    let columns = columns.query_map([name], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let (table, is_utf8) = (quoted_name(name), texts(link, "PRAGMA encoding")? == ["UTF-8"]);
    let (mut fields, mut classes) = (Vec::new(), Vec::new());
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
        classes.push(class.filter(|it| type_of(it) == ty && (*it != "text" || is_utf8)));
        fields.push(Field { name: name.into(), ty });
    }
    let span = format!(
        "SELECT ifnull((SELECT max(rowid) FROM {table}) - (SELECT min(rowid) FROM {table}) + 1, 0)"
    );
    let rows = link.query_row(&span, [], |row| row.get::<_, i64>(0));
    let rows = rows.map_or(GUESSED_ROWS, |rows| rows.clamp(0, i32::MAX.into()) as u64);
    Ok(Described { name: name.to_owned(), rows, fields, classes })
}
