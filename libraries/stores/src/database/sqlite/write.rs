//! Rows into a table. They gather in a temporary one first, so that the query may read the same
//! database, and then one transaction puts them in place.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior};
use spelter::Settings;
use spelter_table::functions::display;
use spelter_table::{DataType, Error, Field, Result, Table, TimeUnit, Value, execute, optimizer};

use super::Sqlite;
use crate::database::sql::{Dialect, quoted_name};
use crate::database::{IfExists, taken};
use crate::problem::{in_file, quoted};

/// A float holds any decimal of so many digits.
const FLOAT_DIGITS: u8 = 15;

/// A type that reads back as this one, or as one that holds it.
fn declared(Field { name, ty }: &Field) -> Result<String> {
    Ok(match ty {
        DataType::Integer(_) | DataType::HugeInt => "INTEGER".into(),
        DataType::Float(_) => "REAL".into(),
        DataType::String | DataType::Null => "TEXT".into(),
        // SQLite would make a float of its text, but for the word in the type's name.
        DataType::Decimal { precision, scale } if *precision > FLOAT_DIGITS => {
            format!("DECIMAL_TEXT({precision},{scale})")
        }
        DataType::Timestamp { zone: Some(_), .. } => "TIMESTAMPTZ".into(),
        DataType::Timestamp { unit: TimeUnit::Nanosecond, .. } => "TIMESTAMP_NS".into(),
        DataType::Timestamp { .. } => "TIMESTAMP".into(),
        DataType::Bool
        | DataType::Binary
        | DataType::Decimal { .. }
        | DataType::Date
        | DataType::Time => ty.to_string(),
        _ => {
            return Err(Error::query(format!(
                "SQLite cannot hold {}, a {ty}; cast it",
                quoted(name)
            )));
        }
    })
}

/// `text` is where one that SQLite has no class for is written.
fn stored<'a>(
    value: &'a Value,
    Field { name, ty }: &Field,
    text: &'a mut String,
) -> Result<ValueRef<'a>, String> {
    let refusal = || format!("SQLite cannot hold the {} in {}", display(value, ty), quoted(name));
    Ok(match (value, ty) {
        (Value::Null, _) => ValueRef::Null,
        (Value::Bool(truth), _) => ValueRef::Integer((*truth).into()),
        (Value::Float(float), _) if float.is_nan() => return Err(refusal()),
        (Value::Float(float), _) => ValueRef::Real(*float),
        (Value::Bytes(bytes), DataType::String) => ValueRef::Text(bytes),
        (Value::Bytes(bytes), _) => ValueRef::Blob(bytes),
        (Value::Integer(integer), DataType::Integer(_) | DataType::HugeInt) => {
            ValueRef::Integer((*integer).try_into().map_err(|_| refusal())?)
        }
        _ => {
            *text = display(value, ty);
            ValueRef::Text(text.as_bytes())
        }
    })
}

fn exists(link: &Connection, name: &str) -> rusqlite::Result<bool> {
    let query = "SELECT 1 FROM main.sqlite_schema WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE";
    link.prepare(query)?.exists([name])
}

impl Sqlite {
    pub(super) fn fill(
        &self,
        name: &str,
        table: &Table,
        how: IfExists,
        settings: &Settings,
    ) -> Result<u64> {
        let (fields, failure) = (table.fields(), |it| self.failure(it));
        let names: Vec<String> = fields.iter().map(|it| quoted_name(&it.name)).collect();
        let defined = |(name, field)| Ok(format!("{name} {}", declared(field)?));
        let defined = names.iter().zip(&fields).map(defined).collect::<Result<Vec<_>>>()?;
        let (names, mut link) = (names.join(", "), self.link(true, &settings.cancel)?);
        if how == IfExists::Fail && exists(&link, name).map_err(failure)? {
            return Err(taken(&self.place(), name));
        }
        link.execute_batch(&format!("BEGIN; CREATE TEMP TABLE draft ({names})"))
            .map_err(failure)?;
        let count = self.fill_draft(&link, table, settings)?;
        link.execute_batch("COMMIT").map_err(failure)?;

        let target = format!("main.{}", quoted_name(name));
        let mut put_in_place = || {
            let transaction = link.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if how == IfExists::Replace {
                transaction.execute(&format!("DROP TABLE IF EXISTS {target}"), [])?;
            }
            let unless = if how == IfExists::Append { "IF NOT EXISTS" } else { "" };
            transaction
                .execute(&format!("CREATE TABLE {unless} {target} ({})", defined.join(", ")), [])?;
            transaction
                .execute(&format!("INSERT INTO {target} ({names}) SELECT * FROM temp.draft"), [])?;
            transaction.commit()
        };
        put_in_place().map(|()| count).map_err(failure)
    }

    fn fill_draft(&self, link: &Connection, table: &Table, settings: &Settings) -> Result<u64> {
        let (fields, failure, mut count) = (table.fields(), |it| self.failure(it), 0);
        let marks = vec!["?"; fields.len()].join(", ");
        let mut insert =
            link.prepare(&format!("INSERT INTO temp.draft VALUES ({marks})")).map_err(failure)?;
        execute::stream(&optimizer::optimize(table.plan())?, settings, &mut |batch| {
            for row in 0..batch.len() {
                for (at, (column, field)) in batch.columns().iter().zip(&fields).enumerate() {
                    let (value, mut text) = (column.get(row), String::new());
                    let value =
                        stored(&value, field, &mut text).map_err(|why| in_file(&self.path, why))?;
                    insert.raw_bind_parameter(at + 1, value).map_err(failure)?;
                }
                count += insert.raw_execute().map_err(failure)? as u64;
            }
            Ok(())
        })?;
        Ok(count)
    }
}
