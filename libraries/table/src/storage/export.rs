//! Vectors as Arrow arrays of [their type's own kind](DataType::to_arrow). A buffer that is already
//! as Arrow has it is shared.

use std::sync::Arc;

use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{
    ArrayRef, BooleanArray, GenericByteArray, IntervalMonthDayNanoArray, PrimitiveArray,
    RecordBatch, RecordBatchOptions, downcast_primitive, new_null_array,
};
use arrow_buffer::{
    BooleanBuffer, Buffer, IntervalMonthDayNano, NullBuffer, OffsetBuffer, ScalarBuffer,
};
use arrow_schema::{DataType as Arrow, SchemaRef};
use spelter::{Scalar, Settings};

use super::blocks::typed;
use super::copy::{numbers, opaque, validity};
use super::job::Job;
use super::strings::Strings;
use super::{Batch, Flags, Layout, Vector, schema_of, tensors};
use crate::{DataType, Error, Field, Interval, Result};

impl Batch {
    /// It is an error if a column has over 2 GiB of text; [`Self::to_arrow_batches`] takes any.
    pub fn to_arrow(&self, fields: &[Field], settings: &Settings) -> Result<RecordBatch> {
        self.export(fields, &schema_of(fields), &Job::new(settings))?.ok_or_else(too_much_text)
    }

    /// One record batch, or as many as it takes for their strings to have offsets of 32 bits.
    pub fn to_arrow_batches(
        &self,
        fields: &[Field],
        settings: &Settings,
    ) -> Result<Vec<RecordBatch>> {
        let (schema, job) = (schema_of(fields), Job::new(settings));
        let (mut waiting, mut done) = (vec![self.clone()], Vec::new());
        while let Some(batch) = waiting.pop() {
            let half = batch.len / 2;
            match batch.export(fields, &schema, &job)? {
                Some(exported) => done.push(exported),
                None if half == 0 => return Err(too_much_text()),
                None => waiting.extend([batch.slice(half, batch.len), batch.slice(0, half)]),
            }
        }
        Ok(done)
    }

    /// Gives none if a column has too much text, or too many elements in its lists.
    fn export(
        &self,
        fields: &[Field],
        schema: &SchemaRef,
        job: &Job,
    ) -> Result<Option<RecordBatch>> {
        if fields.len() != self.columns.len() {
            let (fields, columns) = (fields.len(), self.columns.len());
            return Err(Error::data(format!("there are {fields} fields for {columns} columns")));
        }
        let mut measured = Vec::with_capacity(fields.len());
        for (column, field) in self.columns.iter().zip(fields) {
            if column.ty != field.ty && column.ty != DataType::Null {
                let Field { name, ty } = field;
                return Err(Error::data(format!("\"{name}\" holds {}, not {ty}", column.ty)));
            }
            let is_copied = matches!(column.ty, DataType::String | DataType::Binary)
                && !matches!(column.layout, Layout::Offsets { scalar: Scalar::I32, .. });
            let parts = std::slice::from_ref(column);
            measured.push(is_copied.then(|| Strings::measure(parts, job)).transpose()?);
        }
        if !measured.iter().flatten().all(Strings::are_few) {
            return Ok(None);
        }
        let arrays = (self.columns.iter().zip(schema.fields()).zip(measured)).map(
            |((column, field), strings)| match column.ty {
                DataType::Tensor(tensor) if column.len > 0 => tensors::export(column, tensor, job),
                _ => array(column, field.data_type(), strings, job).map(Some),
            },
        );
        let Some(arrays) = arrays.collect::<Result<_>>()? else { return Ok(None) };
        let options = RecordBatchOptions::new().with_row_count(Some(self.len));
        Ok(Some(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?))
    }
}

fn too_much_text() -> Error {
    Error::data("one Arrow array of strings cannot hold more than 2 GiB")
}

fn array(
    vector: &Arc<Vector>,
    arrow: &Arrow,
    strings: Option<Strings>,
    job: &Job,
) -> Result<ArrayRef> {
    let len = vector.len;
    Ok(match (&vector.ty, &vector.layout) {
        (ty, _) if len == 0 || *ty == DataType::Null => new_null_array(arrow, len),
        (DataType::Other(_), Layout::Opaque(array))
            if vector.nulls(job)?.map_or(0, |it| it.null_count()) == array.logical_null_count() =>
        {
            array.clone()
        }
        (ty @ DataType::Other(_), _) => opaque(ty, std::slice::from_ref(vector), job)?,
        (DataType::Bool, layout) => {
            let bits = match layout {
                Layout::Bools(Flags::Bits(bits)) => bits.slice(0, len),
                _ => packed(&vector.scalars(Scalar::Bool, job)?, job)?,
            };
            Arc::new(BooleanArray::new(bits, vector.nulls(job)?))
        }
        (DataType::String, _) => bytes::<Utf8Type>(vector, strings, job)?,
        (DataType::Binary, _) => bytes::<BinaryType>(vector, strings, job)?,
        (DataType::Interval, _) => intervals(vector, job)?,
        (ty, _) => {
            let buffer = match ty.own_scalar() {
                Some(scalar) if !arrow.is_decimal() => vector.scalars(scalar, job)?,
                _ => wide(vector, job)?,
            };
            let nulls = vector.nulls(job)?;
            macro_rules! primitive {
                ($kind:ty) => {{
                    let array = PrimitiveArray::<$kind>::new(buffer.into(), nulls);
                    Arc::new(array.with_data_type(arrow.clone()))
                }};
            }
            downcast_primitive! {
                arrow => (primitive),
                _ => unreachable!("{arrow} is not primitive"),
            }
        }
    })
}

/// Exactly its rows as `i128`.
fn wide(vector: &Arc<Vector>, job: &Job) -> Result<Buffer> {
    match &vector.layout {
        Layout::Halves { low, high, stride: 2 }
            if low.as_ptr().wrapping_add(8) == high.as_ptr()
                && low.as_ptr().cast::<i128>().is_aligned()
                && low.len() >= 16 * vector.len =>
        {
            Ok(low.slice_with_length(0, 16 * vector.len))
        }
        _ => numbers::<i128>(std::slice::from_ref(vector), 0, job),
    }
}

fn bytes<T: ByteArrayType<Offset = i32>>(
    vector: &Vector,
    strings: Option<Strings>,
    job: &Job,
) -> Result<ArrayRef> {
    let (offsets, bytes) = match (strings, &vector.layout) {
        (Some(strings), _) => strings.copy_as::<i32>(job)?,
        (None, Layout::Offsets { offsets, bytes, .. }) => (offsets.clone(), bytes.clone()),
        _ => unreachable!("all other strings were measured"),
    };
    let (offsets, nulls) = (ScalarBuffer::new(offsets, 0, vector.len + 1), vector.nulls(job)?);
    // SAFETY: a vector's offsets rise from zero or more, as those of a copy do.
    let offsets = unsafe { OffsetBuffer::new_unchecked(offsets) };
    // SAFETY: they lie within the bytes, and each string of a `VARCHAR` is UTF-8.
    Ok(Arc::new(unsafe { GenericByteArray::<T>::new_unchecked(offsets, bytes, nulls) }))
}

fn intervals(vector: &Arc<Vector>, job: &Job) -> Result<ArrayRef> {
    let (packed, nulls) = (wide(vector, job)?, vector.nulls(job)?);
    let convert = |(row, packed): (usize, &i128)| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(IntervalMonthDayNano::ZERO);
        }
        let Interval { months, days, micros } = Interval::unpacked(*packed);
        let nanos = micros.checked_mul(1000).ok_or_else(|| {
            Error::data(format!("an interval of {micros} microseconds is too long for Arrow"))
        })?;
        Ok(IntervalMonthDayNano::new(months, days, nanos))
    };
    let values: Vec<_> = typed(&packed).iter().enumerate().map(convert).collect::<Result<_>>()?;
    Ok(Arc::new(IntervalMonthDayNanoArray::new(values.into(), nulls)))
}

impl Vector {
    /// Which rows are null, by its own flags or those of its values, unless none is.
    pub(crate) fn nulls(&self, job: &Job) -> Result<Option<NullBuffer>> {
        let are_own = !matches!(&self.layout, Layout::Coded { values, .. } if values.may_be_null());
        let bits = match &self.valid {
            None if are_own => None,
            Some(Flags::Bits(bits)) if are_own => Some(bits.slice(0, self.len)),
            Some(Flags::Bytes(bytes)) if are_own => Some(packed(&bytes[..self.len], job)?),
            _ => {
                let bytes = validity(&[Arc::new(self.clone())], job)?;
                bytes.map(|bytes| packed(&bytes, job)).transpose()?
            }
        };
        Ok(bits.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0))
    }
}

/// The low bit of each byte.
fn packed(flags: &[u8], job: &Job) -> Result<BooleanBuffer> {
    // The product has the low bit of byte `n` at bit `56 + n`.
    let pack = |eight: [u8; 8]| {
        let low_bits = u64::from_le_bytes(eight) & 0x0101_0101_0101_0101;
        (low_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let mut bits = job.allocate::<u8>(flags.len() / 8 + 1)?;
    let (whole, rest) = flags.as_chunks::<8>();
    bits.iter_mut().zip(whole).for_each(|(to, eight)| *to = pack(*eight));
    bits[whole.len()] = pack(std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    Ok(BooleanBuffer::new(bits.finish(), 0, flags.len()))
}
