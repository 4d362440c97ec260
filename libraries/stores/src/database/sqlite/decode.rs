//! SQLite's rows as batches. A value that its column's type cannot hold is an error.

use rusqlite::types::ValueRef;
use spelter::Cancel;
use spelter_table::source::Consumer;
use spelter_table::{DataType, Result, Value};

use super::Sqlite;
use crate::database::gather::{Gatherer, Rows};
use crate::database::sql::Select;
use crate::problem::{in_file, quoted};

pub fn shown(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "null".into(),
        ValueRef::Integer(integer) => integer.to_string(),
        ValueRef::Real(float) => format!("{float:?}"),
        ValueRef::Text(text) => quoted(&String::from_utf8_lossy(text)),
        ValueRef::Blob(blob) => format!("a blob of {} bytes", blob.len()),
    }
}

fn parameter(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Bool(truth) => ValueRef::Integer((*truth).into()),
        Value::Integer(integer) => ValueRef::Integer(*integer as i64),
        Value::Float(float) => ValueRef::Real(*float),
        Value::Bytes(bytes) if value.as_text().is_some() => ValueRef::Text(bytes),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

#[inline]
fn push(column: &mut Gatherer, value: ValueRef) -> Option<()> {
    match (value, &column.field.ty) {
        (ValueRef::Null, _) => {
            column.null();
            Some(())
        }
        (ValueRef::Integer(integer), DataType::Integer(_)) => column.integer(integer.into()),
        (ValueRef::Real(float), DataType::Float(_)) => column.float(float),
        (ValueRef::Blob(bytes), DataType::Binary) => column.bytes(bytes),
        (ValueRef::Blob(_), _) | (ValueRef::Integer(_) | ValueRef::Real(_), DataType::Binary) => {
            None
        }
        (ValueRef::Text(text), _) => column.parsed(text),
        (number, _) => column.parsed(shown(number).as_bytes()),
    }
}

pub fn read(
    select: &Select<Sqlite>,
    outputs: &[usize],
    cancel: &Cancel,
    consume: &mut Consumer,
) -> Result<()> {
    let (database, mut gathered) = (&select.database, Rows::new(select.fields_of(outputs)));
    let (link, failure) = (database.link(false, cancel)?, |it| database.failure(it));
    let (text, values) = select.text(outputs);
    let mut statement = link.prepare(&text).map_err(failure)?;
    let values = rusqlite::params_from_iter(values.iter().map(parameter));
    let mut rows = statement.query(values).map_err(failure)?;
    while let Some(row) = rows.next().map_err(failure)? {
        let mut bytes = 0;
        for (at, column) in gathered.columns.iter_mut().enumerate() {
            let value = row.get_ref_unwrap(at);
            push(column, value)
                .ok_or_else(|| in_file(&database.path, column.misfit(&shown(value))))?;
            bytes += 8 + value.as_bytes().map_or(0, <[u8]>::len);
        }
        gathered.end_row(bytes);
        if gathered.is_full() && consume(gathered.take()?)?.is_break() {
            return Ok(());
        }
    }
    consume(gathered.take()?).map(drop)
}
