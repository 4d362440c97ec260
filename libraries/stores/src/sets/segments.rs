//! A segment is an Arrow stream of a set's columns, and then one that says whether the row deletes
//! its key. It has no key twice. A later segment's row takes the place of an earlier one's.

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use spelter::Settings;
use spelter_table::{
    DataType, Error, Expr, Field, How, Keep, Result, Table, Value, col, concat, lit,
};

use super::record::{Segment, new_id};
use crate::problem::{listed, quoted};

pub const DELETES: &str = "spelter.deletes";
/// Fewer are not worth a write of their own.
const FEWEST_MERGED: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// They are all of a set's rows, so two with one key are a mistake.
    Whole,
    /// Of those with one key, the last counts.
    Puts,
    Deletes,
}

pub fn columns(names: &[String]) -> impl Iterator<Item = Expr> {
    names.iter().map(|it| col(it.as_str()))
}

/// The rows as a segment of these fields has them.
pub fn conformed(
    rows: &Table,
    fields: &[Field],
    keys: &[String],
    purpose: Purpose,
    settings: &Settings,
) -> Result<Table> {
    let (given, key_fields) = (rows.columns(), rows.select(columns(keys))?.fields());
    if let Some(name) = given.iter().find(|name| fields.iter().all(|it| *it.name != ***name)) {
        let (name, known) = (quoted(name), listed(fields.iter().map(|it| &it.name)));
        return Err(Error::query(format!("there is no column {name} in the set; it has {known}")));
    }
    let rows = rows.collect(settings)?;
    for Field { name, ty } in key_fields {
        let (key, own) =
            (col(name.clone()), &fields.iter().find(|it| it.name == name).expect("it is known").ty);
        let refuse = |test: Expr, why: &str| match rows.filter(test)?.height(settings)? {
            0 => Ok(()),
            _ => Err(Error::data(format!("a key {why}, but one in {} is", quoted(&name)))),
        };
        refuse(key.is_null(), "cannot be null")?;
        if ty != *own && !matches!(ty, DataType::String | DataType::Null) {
            refuse(
                key.cast(own.clone()).cast(ty).ne(key),
                &format!("cannot be rounded to a {own}"),
            )?;
        }
    }
    let value = |Field { name, ty }: &Field| match given.contains(&&**name) {
        true => col(name.clone()).cast(ty.clone()),
        false => Expr::literal(Value::Null, ty.clone()).alias(name.clone()),
    };
    let values = fields.iter().map(value).chain([lit(purpose == Purpose::Deletes).alias(DELETES)]);
    let names = fields.iter().map(|it| col(it.name.clone())).chain([col(DELETES)]);
    let rows = rows.with_columns(values)?.select(names)?.collect(settings)?;
    let distinct =
        rows.select(columns(keys))?.unique(columns(keys), Keep::Any)?.height(settings)?;
    match purpose {
        _ if distinct == rows.height(settings)? => Ok(rows),
        Purpose::Whole => {
            Err(Error::data(format!("two rows have one key, which is {}", listed(keys.iter()))))
        }
        _ => rows.unique(columns(keys), Keep::Last),
    }
}

pub fn encoded(rows: &Table, settings: &Settings) -> Result<(Segment, Vec<u8>)> {
    let (mut writer, mut count) = (StreamWriter::try_new(Vec::new(), &rows.schema())?, 0);
    for batch in rows.to_arrow(settings)? {
        writer.write(&batch)?;
        count += batch.num_rows() as u64;
    }
    Ok((Segment { id: new_id(), rows: count }, writer.into_inner()?))
}

/// Its columns stay where the bytes are.
pub fn decoded(segment: &Segment, mut bytes: Buffer) -> Result<Table> {
    let (mut decoder, mut batches) = (StreamDecoder::new(), Vec::<RecordBatch>::new());
    while !bytes.is_empty() {
        batches.extend(decoder.decode(&mut bytes)?);
    }
    let is_whole = batches.iter().map(|it| it.num_rows() as u64).sum::<u64>() == segment.rows;
    let schema = decoder
        .schema()
        .filter(|_| is_whole)
        .ok_or_else(|| Error::data("a segment is cut short"))?;
    Table::from_arrow(schema, &batches)
}

/// The last row of each key, even one that deletes it.
pub fn merged(segments: &[Table], keys: &[String]) -> Result<Table> {
    let keys = || columns(keys);
    let latest = |(at, own): (usize, &Table)| match &segments[at + 1..] {
        [] => Ok(own.clone()),
        later => own.join(&concat(later)?.select(keys())?, How::Anti.on(keys())),
    };
    concat(&segments.iter().enumerate().map(latest).collect::<Result<Vec<_>>>()?)
}

/// From which segment on they are due to be merged: the first that has no more rows than all that
/// follow it. So a row is written again only as often as the set can double.
pub fn first_due(segments: &[Segment]) -> Option<usize> {
    let after = |at: usize| segments[at + 1..].iter().map(|it| it.rows).sum::<u64>();
    (0..(segments.len() + 1).saturating_sub(FEWEST_MERGED))
        .find(|at| segments[*at].rows <= after(*at))
}
