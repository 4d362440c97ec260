//! Python's values, in and out. `spelter._table.values` knows dates, times and decimals.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType as ArrowType;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use spelter::Scalar;
use spelter_table::storage::{Batch, Vector};
use spelter_table::term::{Column, Term};
use spelter_table::{Class, DataType, Field, Interval, Table, Value, execute, functions};

use super::{Object, Raise, run};

const HELPERS: &str = "spelter._table.values";

/// A value, and the type that holds it.
pub fn literal(object: &Object<'_>) -> PyResult<(Value, DataType)> {
    static HELD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Some(plain) = plain(object)? {
        return Ok(plain);
    }
    let (held, ty): (Object, String) =
        HELD.import(object.py(), HELPERS, "held")?.call1((object,))?.extract()?;
    let (value, ty) =
        (plain(&held)?.map_or(Value::Null, |it| it.0), ty.parse::<DataType>().raise()?);
    let (least, greatest) = ty.bounds();
    match (&value, ty.class()) {
        (Value::Integer(integer), Class::Integer) if (least..=greatest).contains(integer) => {}
        (Value::Null, _) | (Value::Bool(_), Class::Bool) => {}
        (Value::Bytes(bytes), _) if let DataType::Tensor(tensor) = ty => {
            _ = tensor.split(bytes).raise()?
        }
        (Value::Float(_), Class::Float(_)) | (Value::Bytes(_), Class::Bytes) => {}
        _ => {
            return Err(PyOverflowError::new_err(format!("a {ty} cannot hold {}", object.repr()?)));
        }
    }
    Ok((value, ty))
}

fn plain(object: &Object<'_>) -> PyResult<Option<(Value, DataType)>> {
    Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
        (Value::Float(float.value()), DataType::F64)
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        (Value::Bool(truth.is_true()), DataType::Bool)
    } else if object.is_instance_of::<PyInt>() {
        let integer = object.extract::<i64>().map(i128::from).or_else(|_| object.extract())?;
        let types = [DataType::I64, DataType::Integer(Scalar::U64)];
        let ty = types.into_iter().find(|ty| (ty.bounds().0..=ty.bounds().1).contains(&integer));
        (Value::Integer(integer), ty.unwrap_or(DataType::HugeInt))
    } else if let Ok(text) = object.cast::<PyString>() {
        (Value::text(text.to_str()?), DataType::String)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        (Value::Bytes(bytes.as_bytes().into()), DataType::Binary)
    } else if object.is_none() {
        (Value::Null, DataType::Null)
    } else {
        return Ok(None);
    }))
}

pub fn vector(items: &[Object<'_>], ty: Option<&str>) -> PyResult<Vector> {
    let literals = items.iter().map(literal).collect::<PyResult<Vec<_>>>()?;
    let ty = match ty {
        Some(name) => name.parse().raise()?,
        None => {
            let mut kinds: Vec<Term> = Vec::new();
            for (_, ty) in &literals {
                if !kinds.iter().any(|kind| kind.ty() == ty) {
                    kinds.push(Column::new("item", ty.clone()).term());
                }
            }
            functions::common_type(&kinds.iter().collect::<Vec<_>>()).map_err(|why| {
                PyTypeError::new_err(format!(
                    "the items of a list have no one type: {}",
                    why.message
                ))
            })?
        }
    };
    let converted = |(value, own): (Value, DataType)| match (&value, &own, &ty) {
        _ if own == ty || value.is_null() => Ok(value),
        (Value::Integer(integer), DataType::Integer(_), &DataType::F64) => {
            Ok(Value::Float(*integer as f64))
        }
        _ => execute::constant(&functions::cast(Term::literal(value, own), &ty)?),
    };
    let values = literals.into_iter().map(converted).collect::<Result<Vec<_>, _>>().raise()?;
    Ok(Vector::from_values(ty, &values))
}

pub fn lists<'py>(py: Python<'py>, table: &Table) -> PyResult<Vec<Bound<'py, PyList>>> {
    let batches = run(|settings| table.run(settings))?;
    let column = |at: usize| {
        let mut all = Vec::new();
        for batch in &batches {
            all.extend(plain_values(py, &batch.columns()[at])?);
        }
        PyList::new(py, all)
    };
    (0..table.columns().len()).map(column).collect()
}

pub fn plain_values<'py>(py: Python<'py>, vector: &Vector) -> PyResult<Vec<Object<'py>>> {
    static MAKER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let ty = vector.ty();
    if matches!(ty, DataType::Tensor(_) | DataType::Other(_)) {
        let alone = Batch::new(vector.len(), vec![std::sync::Arc::new(vector.clone())]);
        let field = Field { name: "value".into(), ty: ty.clone() };
        return nested_values(py, run(|settings| alone.to_arrow(&[field], settings))?.column(0));
    }
    let (kind, digits, zone) = match ty {
        DataType::Decimal { scale, .. } => ("decimal", *scale, None),
        DataType::Date => ("date", 0, None),
        DataType::Time => ("time", 6, None),
        DataType::Timestamp { unit, zone } => ("timestamp", 3 * *unit as u8, zone.as_deref()),
        DataType::Duration(unit) => ("duration", 3 * *unit as u8, None),
        DataType::Interval => ("duration", 6, None),
        _ => ("", 0, None),
    };
    let maker = (!kind.is_empty())
        .then(|| MAKER.import(py, HELPERS, "maker")?.call1((kind, digits, zone)))
        .transpose()?;
    let object = |row: usize| {
        if row.is_multiple_of(1 << 16) {
            py.check_signals()?;
        }
        match (vector.get(row), &maker) {
            (Value::Null, _) => Ok(py.None().into_bound(py)),
            (Value::Bool(truth), _) => truth.into_bound_py_any(py),
            (Value::Float(float), _) => float.into_bound_py_any(py),
            (Value::Bytes(bytes), _) if *ty == DataType::Binary => {
                PyBytes::new(py, &bytes).into_bound_py_any(py)
            }
            (Value::Bytes(bytes), _) => PyString::from_bytes(py, &bytes)?.into_bound_py_any(py),
            (Value::Integer(packed), Some(maker)) if *ty == DataType::Interval => {
                let Interval { months, days, micros } = Interval::unpacked(packed);
                let days = i128::from(months) * 30 + i128::from(days);
                maker.call1((days * i128::from(Interval::DAY_MICROS) + i128::from(micros),))
            }
            (Value::Integer(integer), Some(maker)) => maker.call1((integer,)),
            (Value::Integer(integer), None) => match i64::try_from(integer) {
                Ok(narrow) => narrow.into_bound_py_any(py),
                Err(_) => integer.into_bound_py_any(py),
            },
        }
    };
    (0..vector.len()).map(object).collect()
}

fn nested_values<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Vec<Object<'py>>> {
    let each = |value: &dyn Fn(usize) -> PyResult<Object<'py>>| {
        let or_none =
            |row| if array.is_null(row) { Ok(py.None().into_bound(py)) } else { value(row) };
        (0..array.len()).map(or_none).collect()
    };
    let list = |items: &dyn Array| nested_values(py, items)?.into_bound_py_any(py);
    match array.data_type() {
        ArrowType::List(_) => each(&|row| list(&array.as_list::<i32>().value(row))),
        ArrowType::LargeList(_) => each(&|row| list(&array.as_list::<i64>().value(row))),
        ArrowType::FixedSizeList(..) => each(&|row| list(&array.as_fixed_size_list().value(row))),
        ArrowType::Map(..) => each(&|row| list(&array.as_map().value(row))),
        ArrowType::Struct(fields) => {
            let parts = array.as_struct().columns().iter().map(|part| nested_values(py, part));
            let parts = parts.collect::<PyResult<Vec<_>>>()?;
            each(&|row| {
                let dict = PyDict::new(py);
                fields
                    .iter()
                    .zip(&parts)
                    .try_for_each(|(field, part)| dict.set_item(field.name(), &part[row]))?;
                Ok(dict.into_any())
            })
        }
        ty => match Vector::from_arrow(array).raise()? {
            vector if vector.ty().class() != Class::Opaque => plain_values(py, &vector),
            _ => Err(PyTypeError::new_err(format!(
                "a {ty} has no Python value here; use `to_arrow`"
            ))),
        },
    }
}
