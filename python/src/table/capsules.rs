//! Arrow's PyCapsule protocol, in and out. What a producer hands over is trusted to be Arrow.

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use spelter_table::{Error, Result, Table};

use super::{Object, Raise, run};

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

/// With `copies`, the table shares no memory with the source.
pub fn import(source: &Object<'_>, copies: bool) -> PyResult<Table> {
    let py = source.py();
    let Some(export) = source.getattr_opt(intern!(py, "__arrow_c_stream__"))? else {
        let (schema, array): (Bound<PyCapsule>, Bound<PyCapsule>) =
            source.call_method0(intern!(py, "__arrow_c_array__"))?.extract()?;
        let (schema, array) =
            (schema.pointer_checked(Some(SCHEMA))?, array.pointer_checked(Some(ARRAY))?);
        // SAFETY: capsules of these names hold these structs, which their consumer may move out.
        let (schema, array) = unsafe {
            (
                FFI_ArrowSchema::from_raw(schema.as_ptr().cast()),
                FFI_ArrowArray::from_raw(array.as_ptr().cast()),
            )
        };
        let field = field_of(&schema).raise()?;
        return table_of(&field, &[array_of(array, &field, copies).raise()?]).raise();
    };
    let capsule = export.call0()?.cast_into::<PyCapsule>()?;
    // SAFETY: as above.
    let mut stream = unsafe {
        FFI_ArrowArrayStream::from_raw(capsule.pointer_checked(Some(STREAM))?.as_ptr().cast())
    };
    // A producer may run a query of its own, on threads that need the GIL.
    run(move |settings| {
        let (field, mut arrays) = (schema_of(&mut stream)?, Vec::new());
        while let Some(array) = next_of(&mut stream)? {
            arrays.push(array_of(array, &field, copies)?);
            if settings.cancel.is_cancelled() {
                return Err(Error::new(spelter_table::ErrorKind::Cancelled, "cancelled"));
            }
        }
        table_of(&field, &arrays)
    })
}

fn spent() -> Error {
    Error::data("this Arrow stream has been read already")
}

fn field_of(schema: &FFI_ArrowSchema) -> Result<Field> {
    schema.release().ok_or_else(spent)?;
    Ok(Field::try_from(schema)?)
}

fn schema_of(stream: &mut FFI_ArrowArrayStream) -> Result<Field> {
    let (get, mut schema) =
        (stream.release().and(stream.get_schema()).ok_or_else(spent)?, FFI_ArrowSchema::empty());
    // SAFETY: the stream is live, and the schema is empty.
    let status = unsafe { get(stream, &mut schema) };
    check(stream, status)?;
    field_of(&schema)
}

fn next_of(stream: &mut FFI_ArrowArrayStream) -> Result<Option<FFI_ArrowArray>> {
    let (get, mut array) = (stream.get_next().ok_or_else(spent)?, FFI_ArrowArray::empty());
    // SAFETY: the stream is live, and the array is empty.
    let status = unsafe { get(stream, &mut array) };
    check(stream, status)?;
    Ok(Some(array).filter(|array| !array.is_released()))
}

fn check(stream: &mut FFI_ArrowArrayStream, status: i32) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the stream is live, and its last call failed.
    let text =
        stream.get_last_error().map(|get| unsafe { get(stream) }).filter(|text| !text.is_null());
    let why = text.map_or(format!("status {status}"), |text| {
        // SAFETY: it is a C string until the stream is called again.
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
    });
    Err(Error::data(format!("an Arrow stream failed: {why}")))
}

fn array_of(array: FFI_ArrowArray, field: &Field, copies: bool) -> Result<ArrayRef> {
    if array.is_released() {
        return Err(spent());
    }
    // SAFETY: its producer says that it is of this type.
    let data = unsafe { from_ffi_and_data_type(array, field.data_type().clone()) }?;
    Ok(make_array(if copies { copied(data) } else { data }))
}

fn copied(data: ArrayData) -> ArrayData {
    let copy = |buffer: &Buffer| Buffer::from_slice_ref(buffer.as_slice());
    let nulls = data
        .nulls()
        .map(|it| NullBuffer::new(BooleanBuffer::new(copy(it.buffer()), it.offset(), it.len())));
    let buffers = data.buffers().iter().map(copy).collect();
    let children = data.child_data().iter().cloned().map(copied).collect();
    let builder = data.into_builder().nulls(nulls).buffers(buffers).child_data(children);
    // SAFETY: it has the same bytes as an array that is trusted, and they are well aligned.
    unsafe { builder.build_unchecked() }
}

fn table_of(field: &Field, arrays: &[ArrayRef]) -> Result<Table> {
    let is_table = matches!(field.data_type(), DataType::Struct(_))
        && arrays.iter().all(|it| it.null_count() == 0);
    let fields: Vec<Field> = match field.data_type() {
        DataType::Struct(fields) if is_table => fields.iter().map(|it| (**it).clone()).collect(),
        _ if field.name().is_empty() => vec![field.clone().with_name("value")],
        _ => vec![field.clone()],
    };
    let schema = Arc::new(Schema::new(
        fields.into_iter().map(|it| it.with_nullable(true)).collect::<Vec<_>>(),
    ));
    let batch = |array: &ArrayRef| {
        let columns =
            if is_table { array.as_struct().columns().to_vec() } else { vec![array.clone()] };
        let options = RecordBatchOptions::new().with_row_count(Some(array.len()));
        RecordBatch::try_new_with_options(schema.clone(), columns, &options)
    };
    Table::from_arrow(schema.clone(), &arrays.iter().map(batch).collect::<Result<Vec<_>, _>>()?)
}

pub fn schema<'py>(py: Python<'py>, table: &Table) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, exported_schema(table).raise()?, SCHEMA)
}

fn exported_schema(table: &Table) -> Result<FFI_ArrowSchema> {
    if let Some(name) = table.columns().iter().find(|name| name.contains('\0')) {
        return Err(Error::data(format!("Arrow's C interface cannot carry the name {name:?}")));
    }
    Ok(FFI_ArrowSchema::try_from(&*table.schema())?)
}

/// Runs the query first, so that its errors are raised as ours, and by the thread that asked.
pub fn stream<'py>(py: Python<'py>, table: &Table) -> PyResult<Bound<'py, PyCapsule>> {
    exported_schema(table).raise()?;
    let (batches, schema) = (run(|settings| table.to_arrow(settings))?, table.schema());
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(
        batches.into_iter().map(Ok),
        schema,
    )));
    PyCapsule::new_with_value(py, stream, STREAM)
}
