//! A result as Arrow batches for an encoder, one at a time, so that writing holds no second copy of a result.
//!
//! A `vec[i8]` cell is a string, or binary if any in its column is not UTF-8. An `i128` is a
//! decimal of 38 digits, or of 39 if its column needs them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Decimal256Array, ListArray,
    PrimitiveArray, RecordBatch, StringArray, StructArray, downcast_primitive,
};
use arrow_buffer::{Buffer, OffsetBuffer, i256};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use spelter::{Array, Column, Type};

use super::table::{Table, field_name, string};
use crate::error::Problem;
use crate::format::arrow_type;
use crate::hosted::{element, wide_in_row};

const BATCH_ROWS: usize = 1 << 15;

pub fn schema(table: &Table) -> SchemaRef {
    let columns = table.names().into_iter().zip(&table.columns);
    Arc::new(Schema::new(
        columns.map(|(name, (ty, column))| field(name, ty, column)).collect::<Fields>(),
    ))
}

/// Nullable, as other writers' fields are, so that the schemas compare equal.
fn field(name: String, cell: &Type, array: &Array) -> Field {
    let ty = match array {
        Array::Scalars(column) => arrow_type(column.scalar()),
        Array::Structs(_) if *cell == Type::I128 => {
            let fits = |row| wide_in_row(array, row).unsigned_abs() < 10u128.pow(38);
            match (0..array.len()).all(fits) {
                true => DataType::Decimal128(38, 0),
                false => DataType::Decimal256(39, 0),
            }
        }
        Array::Structs(fields) => {
            let part = |(index, (ty, array))| field(field_name(index), ty, array);
            DataType::Struct(cell.fields().iter().zip(fields).enumerate().map(part).collect())
        }
        Array::Vectors { offsets, items } => match string(items, 0..items.len()) {
            None => {
                let item = element(cell).expect("the array is of this type");
                DataType::List(Arc::new(field("item".to_owned(), item, items)))
            }
            Some(bytes) => {
                let is_text = |ends: &[usize]| str::from_utf8(&bytes[ends[0]..ends[1]]).is_ok();
                if offsets.windows(2).all(is_text) { DataType::Utf8 } else { DataType::Binary }
            }
        },
    };
    Field::new(name, ty, true)
}

pub fn batches(
    table: &Table,
    schema: &SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch, Problem>> {
    (0..table.rows()).step_by(BATCH_ROWS).map(move |start| {
        let rows = start..table.rows().min(start + BATCH_ROWS);
        let columns = table.columns.iter().map(|(_, column)| &**column);
        Ok(RecordBatch::try_new(schema.clone(), convert_all(columns, schema.fields(), rows)?)?)
    })
}

fn convert_all<'a>(
    arrays: impl Iterator<Item = &'a Array<'a>>,
    fields: &Fields,
    rows: Range<usize>,
) -> Result<Vec<ArrayRef>, Problem> {
    arrays
        .zip(fields)
        .map(|(array, field)| convert(array, field.data_type(), rows.clone()))
        .collect()
}

fn convert(array: &Array, ty: &DataType, rows: Range<usize>) -> Result<ArrayRef, Problem> {
    match (array, ty) {
        (Array::Scalars(column), _) => Ok(convert_scalars(column, ty, rows)),
        (Array::Structs(arrays), DataType::Struct(fields)) => {
            let arrays = convert_all(arrays.iter(), fields, rows)?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), arrays, None)?))
        }
        (_, DataType::Decimal128(..)) => {
            let values = rows.map(|row| wide_in_row(array, row));
            Ok(Arc::new(Decimal128Array::from_iter_values(values).with_data_type(ty.clone())))
        }
        (_, DataType::Decimal256(..)) => {
            let values = rows.map(|row| i256::from_i128(wide_in_row(array, row)));
            Ok(Arc::new(Decimal256Array::from_iter_values(values).with_data_type(ty.clone())))
        }
        (Array::Vectors { offsets, items }, _) => {
            convert_vectors(&offsets[rows.start..=rows.end], items, ty)
        }
        _ => unreachable!("the type was made from the array"),
    }
}

fn convert_scalars(column: &Column, ty: &DataType, rows: Range<usize>) -> ArrayRef {
    let size = column.scalar().bytes();
    let bytes = &column.bytes()[rows.start * size..rows.end * size];
    macro_rules! numbers {
        ($arrow:ty) => {
            Arc::new(PrimitiveArray::<$arrow>::new(Buffer::from(bytes).into(), None))
        };
    }
    downcast_primitive! {
        ty => (numbers),
        _ => Arc::new(BooleanArray::new(bytes.iter().map(|&byte| byte != 0).collect(), None)),
    }
}

fn convert_vectors(offsets: &[usize], items: &Array, ty: &DataType) -> Result<ArrayRef, Problem> {
    let used = offsets[0]..offsets[offsets.len() - 1];
    if i32::try_from(used.len()).is_err() {
        return Err(format!("cannot hold {} items in {BATCH_ROWS} rows", used.len()).into());
    }
    let offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(|ends| ends[1] - ends[0]));
    let bytes = || Buffer::from(string(items, used.clone()).expect("the type says so"));
    Ok(match ty {
        DataType::List(item) => {
            let items = convert(items, item.data_type(), used.clone())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, items, None)?)
        }
        DataType::Utf8 => Arc::new(StringArray::try_new(offsets, bytes(), None)?),
        _ => Arc::new(BinaryArray::try_new(offsets, bytes(), None)?),
    })
}
