//! Documents as batches. A value that its column's type cannot hold is an error.

use futures_util::TryStreamExt;
use mongodb::bson::{Bson, RawBsonRef, RawDocument};
use spelter_table::source::Consumer;
use spelter_table::{DataType, Interval, Result, TimeUnit};

use super::catalog::{Kind, Stored};
use super::link::Link;
use super::pipeline::Pipeline;
use crate::database::gather::{Gatherer, Rows};
use crate::problem::{Problem, quoted};

/// The server would otherwise send a hundred in its first reply.
const REPLY_ROWS: u32 = 1 << 16;

pub fn read(
    link: &Link,
    pipeline: &Pipeline,
    outputs: &[usize],
    consume: &mut Consumer,
) -> Result<()> {
    let (stages, keys) = pipeline.sent(outputs);
    let collection = link.collection(&pipeline.table.name);
    let request = collection.aggregate(stages).allow_disk_use(true).batch_size(REPLY_ROWS);
    let (mut replies, mut lacks_total) = (link.wait(request.batch())?, pipeline.is_total);
    let mut rows = Rows::new(keys.iter().map(|it| it.1.field.clone()));
    let failure = |why: Problem| link.url.failure(why);
    while let Some(reply) = link.wait(replies.try_next())? {
        let mut values = Vec::new();
        for document in reply.doc_slices().map_err(|why| failure(why.into()))? {
            let document = document.map_err(|why| failure(why.into()))?.as_document();
            let document = document.ok_or_else(|| failure("a reply cannot be read".into()))?;
            add(&mut rows, document, &keys, &mut values).map_err(failure)?;
            lacks_total = false;
            if rows.is_full() && consume(rows.take()?)?.is_break() {
                return Ok(());
            }
        }
    }
    if lacks_total {
        rows.columns.iter_mut().for_each(Gatherer::null);
        rows.end_row(0);
    }
    consume(rows.take()?).map(drop)
}

/// `values` is only for its memory.
fn add<'a>(
    rows: &mut Rows,
    document: &'a RawDocument,
    keys: &[(String, Stored)],
    values: &mut Vec<(&'a str, RawBsonRef<'a>)>,
) -> Result<(), Problem> {
    values.clear();
    for element in document {
        values.push(element.map(|(key, value)| (key.as_str(), value))?);
    }
    // The fields are mostly in the order of the columns.
    let mut next = 0;
    for (column, (key, stored)) in rows.columns.iter_mut().zip(keys) {
        let found = (next..values.len()).chain(0..next).find(|at| values[*at].0 == key);
        next = found.map_or(next, |at| at + 1);
        match found.map(|at| values[at].1) {
            None | Some(RawBsonRef::Null | RawBsonRef::Undefined) => column.null(),
            Some(value) => push(column, stored.kind, value)
                .ok_or_else(|| column.misfit(&quoted(&json(value).unwrap_or_default())))?,
        }
    }
    rows.end_row(document.as_bytes().len());
    Ok(())
}

fn json(value: RawBsonRef) -> Option<String> {
    Some(Bson::try_from(value).ok()?.into_relaxed_extjson().to_string())
}

fn push(column: &mut Gatherer, kind: Option<Kind>, value: RawBsonRef) -> Option<()> {
    let own = Kind::of(value)?;
    let is_own = |kind: Kind| {
        kind.with(own) == kind || matches!((kind, own), (Kind::Decimal(_), Kind::Decimal(_)))
    };
    // An id is taken for its text where the server has made it one.
    kind.is_none_or(|it| is_own(it) || (it, own) == (Kind::Id, Kind::String)).then_some(())?;
    match (value, &column.field.ty) {
        (RawBsonRef::Boolean(truth), DataType::Bool) => column.truth(truth),
        (RawBsonRef::Int32(it), DataType::Integer(_)) => column.integer(it.into()),
        (RawBsonRef::Int64(it), DataType::Integer(_)) => column.integer(it.into()),
        (RawBsonRef::Double(it), DataType::Float(_)) => column.float(it),
        (RawBsonRef::Double(it), _) => column.parsed(it.to_string().as_bytes()),
        (RawBsonRef::Decimal128(it), ty) => {
            let has_more = |scale| matches!(own, Kind::Decimal(digits) if digits > scale);
            let text = it.to_string();
            let needed = || text.split_once('.').map_or(0, |it| it.1.trim_end_matches('0').len());
            match *ty {
                DataType::Decimal { scale, .. }
                    if has_more(scale) && (text.contains('E') || needed() > scale.into()) =>
                {
                    None
                }
                _ => column.parsed(text.as_bytes()),
            }
        }
        (RawBsonRef::DateTime(it), ty @ (DataType::Date | DataType::Timestamp { .. })) => {
            let unit_nanos = match ty {
                DataType::Timestamp { unit: TimeUnit::Nanosecond, .. } => 1,
                DataType::Timestamp { unit: TimeUnit::Microsecond, .. } => 1000,
                DataType::Timestamp { unit: TimeUnit::Millisecond, .. } => 1_000_000,
                DataType::Timestamp { .. } => 1_000_000_000,
                _ => i128::from(Interval::DAY_MICROS) * 1000,
            };
            column.integer((i128::from(it.timestamp_millis()) * 1_000_000).div_euclid(unit_nanos))
        }
        (RawBsonRef::String(text), _) => column.parsed(text.as_bytes()),
        (RawBsonRef::Binary(it), DataType::Binary) => column.bytes(it.bytes),
        (RawBsonRef::ObjectId(id), _) => column.parsed(id.to_hex().as_bytes()),
        _ => column.parsed(json(value)?.as_bytes()),
    }
}
