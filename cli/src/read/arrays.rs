//! Which Arrow types bind to which of ours, and the copy from one to the other.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Float16Type,
    Float32Type,
};
use arrow_array::{Array, ArrayAccessor, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType};
use bytes::Bytes;
use spelter::{Column, Scalar};

use super::collector::{Collector, Inexact, Scalars, Vectors, Wide};
use crate::format::arrow_type;
use crate::number::{convert_decimal, parse_wide};

/// Why an array does not bind. Indices count from the array's start.
pub enum Refusal {
    Type,
    Null(usize),
    Inexact(usize, String),
    Invalid(ArrowError),
}

pub fn append(collector: &mut Collector, array: &ArrayRef) -> Result<(), Refusal> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = arrow_select::take::take(dictionary.values(), dictionary.keys(), None);
        return append(collector, &values.map_err(Refusal::Invalid)?);
    }
    // A column of nothing but nulls has a type of its own, which is not worth a message.
    if array.data_type().is_null() {
        return if array.is_empty() { Ok(()) } else { Err(Refusal::Null(0)) };
    }
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    if let Some(index) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        return Err(Refusal::Null(index));
    }
    match collector {
        Collector::Scalars(scalars) => append_scalars(Flat::Scalars(scalars), array),
        Collector::Wide(wide) => append_scalars(Flat::Wide(wide), array),
        Collector::Vectors(vectors) => append_vectors(vectors, array),
        Collector::Structs(fields) => {
            let columns = array.as_struct_opt().ok_or(Refusal::Type)?.columns();
            if columns.len() != fields.len() {
                return Err(Refusal::Type);
            }
            fields.iter_mut().zip(columns).try_for_each(|(field, column)| append(field, column))
        }
    }
}

/// A collector of one number or bool a row.
enum Flat<'a> {
    Scalars(&'a mut Scalars),
    Wide(&'a mut Wide),
}

fn append_scalars(scalars: Flat, array: &dyn Array) -> Result<(), Refusal> {
    let (from, bytes): (Scalar, Bytes) = match array.data_type() {
        DataType::Decimal32(..) => return append_decimals::<Decimal32Type>(scalars, array),
        DataType::Decimal64(..) => return append_decimals::<Decimal64Type>(scalars, array),
        DataType::Decimal128(..) => return append_decimals::<Decimal128Type>(scalars, array),
        DataType::Decimal256(..) => return append_decimals::<Decimal256Type>(scalars, array),
        DataType::Float16 => {
            let widened = array.as_primitive::<Float16Type>().unary::<_, Float32Type>(f32::from);
            return append_scalars(scalars, &widened);
        }
        DataType::Boolean => {
            (Scalar::Bool, array.as_boolean().values().iter().map(u8::from).collect())
        }
        other => {
            let (from, data) = (stored_as(other).ok_or(Refusal::Type)?, array.to_data());
            let (start, length) = (data.offset() * from.bytes(), data.len() * from.bytes());
            (from, data.buffers()[0].slice_with_length(start, length).into())
        }
    };
    let appended = match scalars {
        Flat::Scalars(scalars) if scalars.accepts(from) => scalars.append(from, bytes),
        Flat::Wide(wide) if from.is_number() => wide.append(&Column::shared(from, Arc::new(bytes))),
        _ => return Err(Refusal::Type),
    };
    appended.map_err(|Inexact { index, value }| Refusal::Inexact(index, value.to_string()))
}

fn stored_as(ty: &DataType) -> Option<Scalar> {
    match ty {
        DataType::Date32 | DataType::Time32(_) => Some(Scalar::I32),
        DataType::Date64 | DataType::Time64(_) => Some(Scalar::I64),
        DataType::Timestamp(..) | DataType::Duration(_) => Some(Scalar::I64),
        _ => Scalar::ALL.iter().copied().find(|&scalar| arrow_type(scalar) == *ty),
    }
}

fn append_decimals<T: DecimalType>(mut into: Flat, array: &dyn Array) -> Result<(), Refusal>
where
    T::Native: std::fmt::Display,
{
    let decimals = array.as_primitive::<T>();
    if matches!(&into, Flat::Scalars(scalars) if !scalars.scalar().is_number()) {
        return Err(Refusal::Type);
    }
    // An f64 keeps any 15 digits, and dividing two exact f64s rounds correctly.
    let divisor = u32::try_from(decimals.scale()).ok().filter(|&scale| scale <= 18);
    let divisor = divisor.map(|scale| 10u64.pow(scale) as f64);
    for (index, digits) in decimals.values().iter().enumerate() {
        let short = digits.to_i64().filter(|digits| digits.unsigned_abs() < 10u64.pow(15));
        let text = || format!("{digits}e{}", -i32::from(decimals.scale()));
        let inexact = || Refusal::Inexact(index, decimals.value_as_string(index));
        match (&mut into, short.zip(divisor)) {
            (Flat::Scalars(scalars), Some((digits, divisor)))
                if scalars.scalar() == Scalar::F64 =>
            {
                scalars.push((digits as f64 / divisor).into());
            }
            (Flat::Scalars(scalars), _) => {
                scalars.push(convert_decimal(&text(), scalars.scalar()).ok_or_else(inexact)?);
            }
            (Flat::Wide(wide), _) => wide.push(parse_wide(&text()).map_err(|_| inexact())?),
        }
    }
    Ok(())
}

fn append_vectors(vectors: &mut Vectors, array: &dyn Array) -> Result<(), Refusal> {
    match array.data_type() {
        DataType::Utf8 => append_strings(vectors, array.as_string::<i32>()),
        DataType::LargeUtf8 => append_strings(vectors, array.as_string::<i64>()),
        DataType::Utf8View => append_strings(vectors, array.as_string_view()),
        DataType::Binary => append_strings(vectors, array.as_binary::<i32>()),
        DataType::LargeBinary => append_strings(vectors, array.as_binary::<i64>()),
        DataType::BinaryView => append_strings(vectors, array.as_binary_view()),
        DataType::FixedSizeBinary(_) => append_strings(vectors, array.as_fixed_size_binary()),
        DataType::List(_) => append_lists(vectors, array.as_list::<i32>()),
        DataType::LargeList(_) => append_lists(vectors, array.as_list::<i64>()),
        DataType::Map(..) => append_lists::<i32>(vectors, &array.as_map().clone().into()),
        DataType::FixedSizeList(..) => {
            let lists = array.as_fixed_size_list();
            let size = lists.value_length() as usize;
            append_runs(vectors, lists.values(), lists.len(), |row| row * size)
        }
        _ => Err(Refusal::Type),
    }
}

fn append_strings(
    vectors: &mut Vectors,
    strings: impl ArrayAccessor<Item: AsRef<[u8]>>,
) -> Result<(), Refusal> {
    if !vectors.takes_strings() {
        return Err(Refusal::Type);
    }
    (0..strings.len()).for_each(|row| vectors.push_string(strings.value(row).as_ref()));
    Ok(())
}

fn append_lists<O: OffsetSizeTrait>(
    vectors: &mut Vectors,
    lists: &GenericListArray<O>,
) -> Result<(), Refusal> {
    append_runs(vectors, lists.values(), lists.len(), |row| lists.value_offsets()[row].as_usize())
}

/// Appends `rows` vectors, each made of the items from its `start` to the next one's.
fn append_runs(
    vectors: &mut Vectors,
    items: &ArrayRef,
    rows: usize,
    start: impl Fn(usize) -> usize,
) -> Result<(), Refusal> {
    let (used, before) = (start(0)..start(rows), vectors.items.len());
    let row_of =
        |item: usize| (0..rows).take_while(|row| start(row + 1) <= used.start + item).count();
    append(&mut vectors.items, &items.slice(used.start, used.len())).map_err(|refusal| {
        match refusal {
            Refusal::Null(item) => Refusal::Null(row_of(item)),
            Refusal::Inexact(item, value) => Refusal::Inexact(row_of(item), value),
            other => other,
        }
    })?;
    vectors.offsets.extend((1..=rows).map(|row| before + start(row) - used.start));
    Ok(())
}
