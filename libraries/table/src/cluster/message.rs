//! A message is an Arrow stream, and then where it is from. Sorted by that, rows keep their order.

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use spelter::Settings;

use crate::storage::{Batch, Vector, fields_of, schema_of};
use crate::term::Column;
use crate::{Error, Field, Result, execute, functions};

/// Which of the receiver's senders it is from, which task, and its number among that task's.
pub(super) type Label = [u32; 3];

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::data(format!("the rows of a task cannot be passed on: {why}"))
}

pub(super) fn encoded(
    batches: &[Batch],
    columns: &[Column],
    label: Label,
    settings: &Settings,
) -> Result<Vec<u8>> {
    let field = |it: &Column| Field { name: it.name.clone(), ty: it.ty.clone() };
    let fields: Vec<Field> = columns.iter().map(field).collect();
    let mut writer = StreamWriter::try_new(Vec::new(), &schema_of(&fields)).map_err(damaged)?;
    for batch in batches.iter().filter(|it| !it.is_empty()) {
        for rows in batch.to_arrow_batches(&fields, settings)? {
            writer.write(&rows).map_err(damaged)?;
        }
    }
    let mut message = writer.into_inner().map_err(damaged)?;
    message.extend(label.map(u32::to_le_bytes).as_flattened());
    Ok(message)
}

pub(super) fn label_of(message: &[u8]) -> Label {
    let words = message.last_chunk::<12>().unwrap_or(&[0; 12]).as_chunks().0;
    std::array::from_fn(|at| u32::from_le_bytes(words[at]))
}

/// The rows of all of these, by their labels, as one batch of these columns.
pub(super) fn decoded<'m>(
    messages: impl IntoIterator<Item = &'m [u8]>,
    columns: &[Column],
    settings: &Settings,
) -> Result<Batch> {
    let mut messages = Vec::from_iter(messages);
    messages.sort_by_key(|it| label_of(it));
    let mut batches = Vec::new();
    for message in messages {
        let reader = StreamReader::try_new(message, None).map_err(damaged)?;
        batches.extend(reader.collect::<Result<Vec<_>, _>>().map_err(damaged)?);
    }
    conformed(&batches, columns, settings)
}

/// Arrow has no type for some of ours.
pub(super) fn conformed(
    batches: &[RecordBatch],
    columns: &[Column],
    settings: &Settings,
) -> Result<Batch> {
    let Some(first) = batches.first() else {
        let none = |it: &Column| Vector::from_values(it.ty.clone(), &[]).into();
        return Ok(Batch::new(0, columns.iter().map(none).collect()));
    };
    let all = batches.iter().map(Batch::from_arrow).collect::<Result<Vec<_>>>()?;
    let found = fields_of(&first.schema()).into_iter().map(|it| Column::new(it.name, it.ty));
    let found: Vec<Column> = found.collect();
    let casts = found.iter().zip(columns).map(|(it, own)| functions::cast(it.term(), &own.ty));
    let casts = casts.collect::<Result<Vec<_>>>()?;
    execute::compute(&Batch::concatenate(&all, settings)?, &found, &casts, settings)
}
