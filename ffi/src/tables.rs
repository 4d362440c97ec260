//! Lazy tables, in and out by the Arrow C Stream Interface.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatchIterator, RecordBatchReader};

use crate::pointers::{free, give, give_string, needed};
use crate::settings::{Settings, with_settings};
use crate::status::{Failure, Status, guard};

/// Some rows, or a query that runs each time that its rows are asked for. It never changes.
pub struct Table(pub(crate) spelter_table::Table);

/// Reads a stream of record batches to its end, and shares their memory. The stream is moved, even
/// if the call fails. Each batch is released when nothing needs it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_table_from_stream(
    stream: Option<&mut FFI_ArrowArrayStream>,
    out: Option<&mut MaybeUninit<*mut Table>>,
) -> Status {
    give(out, || {
        let stream = std::mem::replace(needed(stream, "stream")?, FFI_ArrowArrayStream::empty());
        let reader = RecordBatchStreamReader::try_new(stream).map_err(Failure::invalid)?;
        let schema = reader.schema();
        let batches = reader.collect::<Result<Vec<_>, _>>().map_err(Failure::invalid)?;
        Ok(Table(spelter_table::Table::from_arrow(schema, &batches)?))
    })
}

/// Runs it, and keeps the rows in the compact form that queries read fastest.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_table_load(
    settings: Option<&Settings>,
    table: Option<&Table>,
    out: Option<&mut MaybeUninit<*mut Table>>,
) -> Status {
    give(out, || with_settings(settings, |it| Ok(Table(needed(table, "table")?.0.load(it)?))))
}

fn exported_schema(table: &spelter_table::Table) -> Result<FFI_ArrowSchema, Failure> {
    if let Some(name) = table.columns().iter().find(|name| name.contains('\0')) {
        return Err(Failure::invalid(format!(
            "Arrow's C interface cannot carry the name {name:?}"
        )));
    }
    FFI_ArrowSchema::try_from(&*table.schema()).map_err(Failure::invalid)
}

/// Its columns, as the fields of a struct, without running it. The caller releases `schema`.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_table_schema(
    table: Option<&Table>,
    schema: Option<&mut MaybeUninit<FFI_ArrowSchema>>,
) -> Status {
    let schema = schema.map(|schema| schema.write(FFI_ArrowSchema::empty()));
    guard(|| {
        *needed(schema, "schema")? = exported_schema(&needed(table, "table")?.0)?;
        Ok(())
    })
}

/// Runs it, and gives its rows as record batches. The caller releases `stream` and each batch, which
/// stay valid after the table is freed. After a failure, `stream` is marked as released.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_table_to_stream(
    settings: Option<&Settings>,
    table: Option<&Table>,
    stream: Option<&mut MaybeUninit<FFI_ArrowArrayStream>>,
) -> Status {
    let stream = stream.map(|stream| stream.write(FFI_ArrowArrayStream::empty()));
    guard(|| {
        let (Table(table), stream) = (needed(table, "table")?, needed(stream, "stream")?);
        // The stream's own callbacks have no guard, so nothing may be left to fail in them.
        exported_schema(table)?;
        let batches = with_settings(settings, |settings| Ok(table.to_arrow(settings)?))?;
        let reader = RecordBatchIterator::new(batches.into_iter().map(Ok), table.schema());
        *stream = FFI_ArrowArrayStream::new(Box::new(reader));
        Ok(())
    })
}

/// Its first rows as a grid for people to read, or the plan if it is the result of EXPLAIN. Free the
/// text with `spelter_string_free`.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_table_text(
    settings: Option<&Settings>,
    table: Option<&Table>,
    most_rows: usize,
    out: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    give_string(out, || {
        let Table(table) = needed(table, "table")?;
        match spelter_sql::explanation(table) {
            Some(plan) => Ok(plan),
            None => with_settings(settings, |it| Ok(table.preview(most_rows, it)?.text(120))),
        }
    })
}

/// Null is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_table_free(table: Option<Box<Table>>) {
    free(table);
}
