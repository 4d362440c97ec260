//! A segment is an Arrow stream of a set's columns, and then one that says whether the row deletes
//! its key. It has no key twice. A later segment's row takes the place of an earlier one's.

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use spelter::Settings;
use spelter_table::{Error, How, Result, Table, col, concat};

use super::record::{Segment, new_id};

pub const DELETES: &str = "spelter.deletes";
/// Fewer are not worth a write of their own.
const FEWEST_MERGED: usize = 4;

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
    let keys = || keys.iter().map(|it| col(it.as_str()));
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
