//! Rows into a collection. They gather in a draft, which then takes its name in one step. Rows that
//! are appended go in one transaction, or from a draft on a server that has no transactions.

use futures_util::{TryFutureExt, TryStreamExt};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Document, doc};
use spelter::Settings;
use spelter_table::functions::display;
use spelter_table::storage::Batch;
use spelter_table::{
    Class, DataType, Error, Field, Interval, Result, Table, TimeUnit, Value, execute, optimizer,
};

use super::link::Link;
use super::{catalog, terms};
use crate::database::{IfExists, taken};
use crate::problem::quoted;

pub const DRAFT: &str = "spelter_draft_";
const SENT_ROWS: usize = 10_000;

pub fn fill(
    link: &Link,
    name: &str,
    table: &Table,
    how: IfExists,
    settings: &Settings,
) -> Result<u64> {
    let (database, exists) =
        (&link.database, || catalog::names(link).map(|all| all.iter().any(|it| it == name)));
    let server = link.wait(database.run_command(doc! {"hello": 1}))?;
    let has_transactions = server.contains_key("setName") || server.get_str("msg").is_ok();
    let is_added = how == IfExists::Append && exists()?;
    if how == IfExists::Fail && exists()? {
        return Err(taken(&link.url.place, name));
    } else if is_added && has_transactions {
        return in_transaction(link, name, table, settings);
    }
    let draft = link.collection(&format!("{DRAFT}{}", ObjectId::new()));
    let write = || {
        link.wait(database.create_collection(draft.name()))?;
        let count =
            each_chunk(table, settings, &mut |it| link.wait(draft.insert_many(it)).map(drop))?;
        let (from, to) = (draft.namespace().to_string(), format!("{}.{name}", database.name()));
        let rename =
            doc! {"renameCollection": from, "to": to, "dropTarget": how == IfExists::Replace};
        let renamed =
            (!is_added).then(|| link.wait(database.client().database("admin").run_command(rename)));
        // Another writer may have made the collection meanwhile.
        if renamed.is_none()
            || matches!(renamed, Some(Err(_))) && how == IfExists::Append && exists()?
        {
            let mut chunks = link.wait(draft.find(doc! {}))?.try_chunks(SENT_ROWS);
            while let Some(chunk) = link.wait(chunks.try_next().map_err(|it| it.1))? {
                link.wait(link.collection(name).insert_many(chunk))?;
            }
        } else {
            renamed.transpose()?;
        }
        Ok(count)
    };
    let count = write();
    link.tidy(draft.drop());
    count
}

fn in_transaction(link: &Link, name: &str, table: &Table, settings: &Settings) -> Result<u64> {
    let (target, mut session) =
        (link.collection(name), link.wait(link.database.client().start_session())?);
    link.wait(session.start_transaction())?;
    let mut insert = |chunk| link.wait(target.insert_many(chunk).session(&mut session)).map(drop);
    let count = each_chunk(table, settings, &mut insert);
    let count = count.inspect_err(|_| link.tidy(session.abort_transaction()))?;
    link.wait(session.commit_transaction()).map(|()| count)
}

/// No chunk is empty. Gives the number of rows.
fn each_chunk(
    table: &Table,
    settings: &Settings,
    send: &mut dyn FnMut(Vec<Document>) -> Result<()>,
) -> Result<u64> {
    let (fields, mut count) = (table.fields(), 0);
    execute::stream(&optimizer::optimize(table.plan())?, settings, &mut |batch| {
        let document = |row| document(&batch, &fields, row);
        for start in (0..batch.len()).step_by(SENT_ROWS) {
            send((start..batch.len()).take(SENT_ROWS).map(document).collect::<Result<_>>()?)?;
        }
        count += batch.len() as u64;
        Ok(())
    })?;
    Ok(count)
}

fn document(batch: &Batch, fields: &[Field], row: usize) -> Result<Document> {
    let mut document = Document::new();
    for (column, Field { name, ty }) in batch.columns().iter().zip(fields) {
        let value = column.get(row);
        let refusal = || {
            let shown = if ty.class() == Class::Opaque {
                String::new()
            } else {
                display(&value, ty) + ", "
            };
            Error::data(format!("MongoDB cannot hold {shown}a {ty} in {}; cast it", quoted(name)))
        };
        // An id is read as its text, and the server makes one that is missing.
        let own = match (&**name, stored(&value, ty).ok_or_else(refusal)?) {
            ("_id", Bson::Null) => continue,
            ("_id", Bson::String(text)) => terms::object_id(&text).unwrap_or(text.into()),
            (_, own) => own,
        };
        document.insert(&**name, own);
    }
    Ok(document)
}

fn stored(value: &Value, ty: &DataType) -> Option<Bson> {
    let decimal = || display(value, ty).parse().ok().map(Bson::Decimal128);
    let moment = |count: i128, times: i128, over: i128| {
        let millis = i64::try_from(count * times / over).ok().filter(|_| count % over == 0);
        millis.map(|it| DateTime::from_millis(it).into())
    };
    match (value, ty) {
        (Value::Null, _) => Some(Bson::Null),
        (Value::Bool(truth), _) => Some((*truth).into()),
        (Value::Float(float), _) => Some((*float).into()),
        (Value::Bytes(_), DataType::String) => value.as_text().map(Into::into),
        (Value::Bytes(bytes), DataType::Binary) => {
            Some(Binary { subtype: BinarySubtype::Generic, bytes: bytes.to_vec() }.into())
        }
        (Value::Integer(it), DataType::Integer(_) | DataType::HugeInt) => {
            i64::try_from(*it).ok().map(Into::into).or_else(decimal)
        }
        (Value::Integer(_), DataType::Decimal { .. }) => decimal(),
        (Value::Integer(it), DataType::Date) => {
            moment(*it, (Interval::DAY_MICROS / 1000).into(), 1)
        }
        (Value::Integer(it), DataType::Timestamp { unit, .. }) => match unit {
            TimeUnit::Second => moment(*it, 1000, 1),
            TimeUnit::Millisecond => moment(*it, 1, 1),
            TimeUnit::Microsecond => moment(*it, 1, 1000),
            TimeUnit::Nanosecond => moment(*it, 1, 1_000_000),
        },
        _ => None,
    }
}
