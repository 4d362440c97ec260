//! Arrow arrays as vectors. Buffers are shared, unless no layout reads them as they are.
//!
//! Arrays of one Arrow type always get the same kind of layout, down to its scalars.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericByteViewArray, OffsetSizeTrait, RecordBatch,
    RunArray, downcast_primitive_array, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer};
use arrow_schema::{DataType as Arrow, Field, IntervalUnit};
use spelter::Scalar;

use super::copy::{distinct_vectors, halves, united};
use super::extension::Axes;
use super::job::Job;
use super::{Batch, Flags, Layout, Vector, tensors};
use crate::{DataType, Error, Interval, Result, TimeUnit};

const DAY_MILLIS: i64 = 86_400_000;

impl Batch {
    pub fn from_arrow(batch: &RecordBatch) -> Result<Batch> {
        let fields = batch.schema_ref().fields();
        let columns = batch.columns().iter().zip(fields).map(|(array, it)| import_named(array, it));
        Ok(Batch { len: batch.num_rows(), columns: columns.collect::<Result<_>>()? })
    }
}

pub(super) fn import_named(array: &ArrayRef, field: &Field) -> Result<Arc<Vector>> {
    let named =
        |error: Error| Error::data(format!("column \"{}\": {}", field.name(), error.message));
    Vector::from_arrow_field(array, field).map(Arc::new).map_err(named)
}

impl Vector {
    /// For a column whose [field](DataType::of_field) may make its lists matrices, or permute them.
    pub fn from_arrow_field(array: &ArrayRef, field: &Field) -> Result<Vector> {
        let Some(axes) = Axes::of(field) else { return Vector::from_arrow(array) };
        let (vector, ty) = (Vector::from_arrow(&axes.arranged(array)?)?, DataType::of_field(field));
        let parts = |ty: &DataType| ty.as_tensor().and_then(|it| Some((it.element, it.width()?)));
        let is_reshaped =
            parts(&ty).is_some() && parts(&ty) == parts(&vector.ty) && !vector.is_coded();
        Ok(if is_reshaped { Vector { ty, ..vector } } else { vector })
    }

    /// Times and intervals are cut to whole microseconds.
    pub fn from_arrow(array: &dyn Array) -> Result<Vector> {
        let ty = DataType::from_arrow(array.data_type());
        let layout = layout(array, &ty)?;
        let nulls = match layout {
            Layout::Coded { .. } => array.nulls().cloned(),
            _ => array.logical_nulls(),
        };
        let bits: Option<BooleanBuffer> =
            nulls.filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.into_inner());
        Ok(Vector { valid: bits.map(Flags::Bits), ..Vector::plain(ty, array.len(), layout) })
    }
}

fn layout(array: &dyn Array, ty: &DataType) -> Result<Layout> {
    let numbers = |scalar, buffer| Layout::Numbers { scalar, buffer, base: 0 };
    Ok(match array.data_type() {
        Arrow::Dictionary(key, _) => {
            let dictionary = array.as_any_dictionary();
            let values = Arc::new(Vector::from_arrow(dictionary.values())?);
            let scalar = DataType::from_arrow(key).own_scalar().expect("keys are integers");
            Layout::Coded { scalar, codes: own_values(dictionary.keys()), base: 0, values }
        }
        Arrow::RunEndEncoded(..) => downcast_run_array!(
            array => runs(array)?,
            other => return Err(Error::data(format!("{other} has run ends that are no integers"))),
        ),
        _ if matches!(ty, DataType::Other(_)) => Layout::Opaque(array.slice(0, array.len())),
        _ if let DataType::Tensor(tensor) = ty => tensors::import(array, *tensor)?,
        Arrow::Null => numbers(Scalar::I8, vec![0i8; array.len()].into()),
        Arrow::Boolean => Layout::Bools(Flags::Bits(array.as_boolean().values().clone())),
        Arrow::Utf8 => offsets(array.as_string::<i32>()),
        Arrow::LargeUtf8 => offsets(array.as_string::<i64>()),
        Arrow::Binary => offsets(array.as_binary::<i32>()),
        Arrow::LargeBinary => offsets(array.as_binary::<i64>()),
        Arrow::Utf8View => views(array.as_string_view()),
        Arrow::BinaryView => views(array.as_binary_view()),
        Arrow::FixedSizeBinary(width) => Layout::Offsets {
            scalar: Scalar::I64,
            offsets: (0..array.len() as i64 + 1).map(|row| row * i64::from(*width)).collect(),
            bytes: array.as_fixed_size_binary().values().clone(),
        },
        Arrow::Float16 => {
            numbers(Scalar::F32, convert::<Float16Type, _>(array, |half| Some(half.to_f32()))?)
        }
        Arrow::Date64 => {
            let days = |millis: i64| i32::try_from(millis.div_euclid(DAY_MILLIS)).ok();
            numbers(Scalar::I32, convert::<Date64Type, _>(array, days)?)
        }
        Arrow::Time32(TimeUnit::Second) => {
            let micros = |seconds| Some(i64::from(seconds) * 1_000_000);
            numbers(Scalar::I64, convert::<Time32SecondType, _>(array, micros)?)
        }
        Arrow::Time32(_) => {
            let micros = |millis| Some(i64::from(millis) * 1000);
            numbers(Scalar::I64, convert::<Time32MillisecondType, _>(array, micros)?)
        }
        Arrow::Time64(TimeUnit::Nanosecond) => {
            let micros = |nanos: i64| Some(nanos / 1000);
            numbers(Scalar::I64, convert::<Time64NanosecondType, _>(array, micros)?)
        }
        Arrow::Interval(unit) => halves(intervals(array, *unit)?),
        Arrow::Decimal32(_, 0..) => numbers(Scalar::I32, own_values(array)),
        Arrow::Decimal64(_, 0..) => numbers(Scalar::I64, own_values(array)),
        Arrow::Decimal128(_, 0..) => halves(own_values(array)),
        Arrow::Decimal32(_, scale) => {
            decimals::<Decimal32Type>(array, *scale, |it| Some(it.into()))?
        }
        Arrow::Decimal64(_, scale) => {
            decimals::<Decimal64Type>(array, *scale, |it| Some(it.into()))?
        }
        Arrow::Decimal128(_, scale) => decimals::<Decimal128Type>(array, *scale, Some)?,
        Arrow::Decimal256(_, scale) => {
            decimals::<Decimal256Type>(array, *scale, |it| it.to_i128())?
        }
        _ => numbers(ty.own_scalar().expect("all other types are scalars"), own_values(array)),
    })
}

fn own_values(array: &dyn Array) -> Buffer {
    downcast_primitive_array!(
        array => array.values().inner().clone(),
        other => unreachable!("{other} is not primitive"),
    )
}

fn offsets<T: ByteArrayType>(array: &GenericByteArray<T>) -> Layout {
    Layout::Offsets {
        scalar: if T::Offset::IS_LARGE { Scalar::I64 } else { Scalar::I32 },
        offsets: array.offsets().inner().inner().clone(),
        bytes: array.values().clone(),
    }
}

fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Layout {
    Layout::Views { views: array.views().inner().clone(), buffers: array.data_buffers().clone() }
}

fn runs<R: RunEndIndexType>(array: &RunArray<R>) -> Result<Layout> {
    let mut codes = Vec::with_capacity(array.len());
    for (run, end) in array.run_ends().sliced_values().enumerate() {
        codes.resize(end.as_usize(), R::Native::usize_as(run));
    }
    let scalar = DataType::from_arrow(&R::DATA_TYPE).own_scalar().expect("ends are integers");
    let values = Arc::new(Vector::from_arrow(&array.values_slice())?);
    Ok(Layout::Coded { scalar, codes: codes.into(), base: 0, values })
}

/// A value that `convert` refuses is an error, unless it lies under a null.
fn convert<T: ArrowPrimitiveType, N: ArrowNativeType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> Option<N>,
) -> Result<Buffer> {
    let mut refused = None;
    let converted = array.as_primitive::<T>().values().iter().enumerate().map(|(row, value)| {
        convert(*value).unwrap_or_else(|| {
            refused = refused.or(array.is_valid(row).then_some(*value));
            N::default()
        })
    });
    let converted: Vec<N> = converted.collect();
    match refused {
        None => Ok(converted.into()),
        Some(value) => {
            Err(Error::data(format!("the {} value {value:?} is out of range", array.data_type())))
        }
    }
}

/// A negative scale becomes zeros before the point.
fn decimals<T: ArrowPrimitiveType>(
    array: &dyn Array,
    scale: i8,
    widen: impl Fn(T::Native) -> Option<i128>,
) -> Result<Layout> {
    let factor = 10i128.pow(scale.min(0).unsigned_abs().into());
    convert::<T, _>(array, |value| widen(value)?.checked_mul(factor)).map(halves)
}

fn intervals(array: &dyn Array, unit: IntervalUnit) -> Result<Buffer> {
    let packed = |months, days, micros| Interval { months, days, micros }.packed();
    match unit {
        IntervalUnit::YearMonth => {
            convert::<IntervalYearMonthType, _>(array, |months| packed(months, 0, 0))
        }
        IntervalUnit::DayTime => convert::<IntervalDayTimeType, _>(array, |it| {
            packed(0, it.days, i64::from(it.milliseconds) * 1000)
        }),
        IntervalUnit::MonthDayNano => convert::<IntervalMonthDayNanoType, _>(array, |it| {
            packed(it.months, it.days, it.nanoseconds / 1000)
        }),
    }
}

/// Gives chunks that are coded one vector of values, in which each finds its own from its base.
pub(super) fn share_values(chunks: &mut [Arc<Vector>], job: &Job) -> Result<()> {
    let own = chunks.iter().filter_map(|chunk| match &chunk.layout {
        Layout::Coded { values, .. } => Some(values),
        _ => None,
    });
    let (distinct, starts) = distinct_vectors(own);
    if distinct.is_empty() {
        return Ok(());
    }
    let shared = united(&distinct, job)?;
    for (chunk, start) in chunks.iter_mut().zip(starts) {
        if let Layout::Coded { base, values, .. } = &mut Arc::make_mut(chunk).layout {
            (*base, *values) = (*base + start as i64, shared.clone());
        }
    }
    Ok(())
}
