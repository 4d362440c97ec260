//! Rows into a table, in one transaction. They go as `COPY`'s text, which the server reads as
//! whatever types the table has.

use std::fmt::Write;
use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use spelter::Settings;
use spelter_table::functions::display;
use spelter_table::{
    DataType, Error, Field, Interval, Result, Table, TimeUnit, Value, execute, optimizer,
};

use super::link::Link;
use super::{catalog, types};
use crate::database::sql::quoted_name;
use crate::database::{IfExists, taken};
use crate::problem::quoted;

/// The server would cut a longer one short.
const MOST_NAME_BYTES: usize = 63;
const MESSAGE_BYTES: usize = 1 << 18;

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().fold("\\x".to_owned(), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    })
}

fn checked_name(name: &str) -> Result<String> {
    if name.len() > MOST_NAME_BYTES || name.contains('\0') {
        let why = format!("has more than {MOST_NAME_BYTES} bytes, or one that is zero");
        return Err(Error::query(format!(
            "PostgreSQL cannot have the name {}: it {why}",
            quoted(name)
        )));
    }
    Ok(quoted_name(name))
}

/// The quoted schema with a dot, if the name begins with one that exists, and the quoted rest.
fn new_name(link: &Link, name: &str) -> Result<(String, String)> {
    let query = "SELECT FROM pg_namespace WHERE nspname::text = $1";
    match name.split_once('.') {
        Some((schema, own)) if !link.rows(query, &[schema])?.is_empty() => {
            Ok((quoted_name(schema) + ".", checked_name(own)?))
        }
        _ => Ok((String::new(), checked_name(name)?)),
    }
}

fn definition(Field { name, ty }: &Field) -> Result<String> {
    let refusal =
        || Error::query(format!("PostgreSQL cannot hold {}, a {ty}; cast it", quoted(name)));
    Ok(format!("{} {}", checked_name(name)?, types::declared(ty).ok_or_else(refusal)?))
}

pub fn fill(
    link: &Link,
    name: &str,
    table: &Table,
    how: IfExists,
    settings: &Settings,
) -> Result<u64> {
    let columns = table.fields().iter().map(definition).collect::<Result<Vec<_>>>()?.join(", ");
    link.run("BEGIN")?;
    let (target, last) = match (catalog::find(link, name)?, how) {
        (Some(_), IfExists::Fail) => return Err(taken(&link.url.place, name)),
        (Some(old), IfExists::Append) => (old.reference(), String::new()),
        (Some(old), IfExists::Replace) if !old.is_plain => {
            let why = "is a view, a partition or a table that has some, so it is not replaced";
            return Err(link.failure(format!("{} {why}", quoted(name))));
        }
        // The query may read the old table, so that is dropped last.
        (Some(old), IfExists::Replace) => {
            let number: i32 = link.rows("SELECT pg_backend_pid()", &[])?[0].get(0);
            let draft = format!("{}.spelter_draft_{number}", quoted_name(&old.schema));
            link.run(&format!("CREATE TABLE {draft} ({columns})"))?;
            let (old, own) = (old.reference(), quoted_name(&old.name));
            let swap = format!("DROP TABLE {old}; ALTER TABLE {draft} RENAME TO {own};");
            (draft, swap)
        }
        (None, _) => {
            let (schema, own) = new_name(link, name)?;
            link.run(&format!("CREATE TABLE {schema}{own} ({columns})"))?;
            (schema + &own, String::new())
        }
    };
    let count = copy(link, &target, table, settings)?;
    link.run(&(last + "COMMIT")).map(|()| count)
}

fn copy(link: &Link, target: &str, table: &Table, settings: &Settings) -> Result<u64> {
    let fields = table.fields();
    let names = fields.iter().map(|it| quoted_name(&it.name)).collect::<Vec<_>>().join(", ");
    let statement = format!("COPY {target} ({names}) FROM STDIN");
    let (mut sink, mut text) = (pin!(link.wait(link.client.copy_in(&statement))?), String::new());
    execute::stream(&optimizer::optimize(table.plan())?, settings, &mut |batch| {
        for row in 0..batch.len() {
            for (column, Field { name, ty }) in batch.columns().iter().zip(&fields) {
                let value = column.get(row);
                let shown = || quoted(&display(&value, ty));
                let refusal =
                    || link.failure(format!("cannot hold the {} in {}", shown(), quoted(name)));
                add(&mut text, &value, ty).ok_or_else(refusal)?;
                text.push('\t');
            }
            text.pop();
            text.push('\n');
            if text.len() >= MESSAGE_BYTES {
                link.wait(sink.send(Bytes::from(std::mem::take(&mut text))))?;
            }
        }
        Ok(())
    })?;
    link.wait(sink.send(Bytes::from(text)))?;
    link.wait(sink.finish())
}

/// It has no finer unit.
fn micros(count: i128, unit: TimeUnit) -> Option<i128> {
    match unit {
        TimeUnit::Second => Some(count * 1_000_000),
        TimeUnit::Millisecond => Some(count * 1000),
        TimeUnit::Microsecond => Some(count),
        TimeUnit::Nanosecond => (count % 1000 == 0).then_some(count / 1000),
    }
}

fn add(text: &mut String, value: &Value, ty: &DataType) -> Option<()> {
    let written = match (value, ty) {
        (Value::Null, _) => text.write_str("\\N"),
        (Value::Bytes(bytes), DataType::Binary) => write!(text, "\\{}", hexadecimal(bytes)),
        (Value::Bytes(_), _) => {
            value.as_text().filter(|it| !it.contains('\0'))?.chars().try_for_each(|it| match it {
                '\\' | '\t' | '\n' | '\r' => write!(text, "{}", it.escape_default()),
                _ => text.write_char(it),
            })
        }
        (Value::Integer(it), DataType::Integer(_) | DataType::HugeInt) => write!(text, "{it}"),
        // With no point, a column of integers takes it too.
        (Value::Float(it), _) if it.fract() == 0.0 && it.abs() < 1e19 => write!(text, "{it:.0}"),
        (Value::Integer(it), DataType::Duration(unit)) => {
            write!(text, "{} us", micros(*it, *unit)?)
        }
        (Value::Integer(it), DataType::Interval) => {
            let Interval { months, days, micros } = Interval::unpacked(*it);
            write!(text, "{months:+} mons {days:+} days {micros:+} us")
        }
        (Value::Integer(it), DataType::Date | DataType::Timestamp { .. })
            if it.abs() == ty.bounds().1 =>
        {
            text.write_str(if *it < 0 { "-infinity" } else { "infinity" })
        }
        (Value::Integer(it), DataType::Timestamp { unit, .. }) => {
            micros(*it, *unit).map(|_| text.write_str(&display(value, ty)))?
        }
        _ => text.write_str(&display(value, ty)),
    };
    written.ok()
}
