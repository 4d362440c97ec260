//! Single columns in and out with no Arrow library, for `spelter._pandas`.

use std::sync::Arc;

use arrow_array::LargeStringArray;
use arrow_buffer::{Buffer, NullBufferBuilder, OffsetBuffer};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString};
use rustc_hash::FxHashMap;
use spelter::Scalar;
use spelter_array::DType;
use spelter_table::storage::{Job, Plain, Resident, Vector};
use spelter_table::{Result, Table};

use super::frame::Frame;
use super::{Object, Raise, arrays, capsules, run};
use crate::layout::{Layout, Order};
use crate::ndarray;

/// The chunks of one column. There is one or more.
#[pyclass(frozen, module = "spelter._native")]
pub struct Chunks(Vec<Arc<Vector>>);

/// Keeps the memory of a NumPy array.
#[pyclass(frozen, module = "spelter._native")]
struct Memory(#[expect(dead_code)] Buffer);

/// Numbers or offsets, the text of strings, and which rows are not null.
type Arrays<'py> = (Object<'py>, Option<Object<'py>>, Option<Object<'py>>);

#[pymethods]
impl Chunks {
    /// Shares the memory of a contiguous array of numbers.
    #[staticmethod]
    fn of_numbers(array: &Object<'_>) -> PyResult<Chunks> {
        Ok(Chunks(vec![Arc::new(arrays::vector_over(array)?)]))
    }

    /// Shares the memory of an Arrow array, which may be chunked.
    #[staticmethod]
    fn of_arrow(array: &Object<'_>) -> PyResult<Chunks> {
        let table = capsules::import(array, false)?;
        let batches = run(|settings| table.stored_batches(settings))?;
        Ok(Chunks(batches.iter().map(|batch| batch.columns()[0].clone()).collect()))
    }

    /// Copies strings, with nulls for `None`, NaN and `missing`, and says whether there were any.
    /// It gives nothing if some object is none of these.
    #[staticmethod]
    fn of_strings(
        objects: PyReadonlyArray1<'_, Py<PyAny>>,
        missing: &Object<'_>,
    ) -> PyResult<Option<(Chunks, bool)>> {
        let (py, objects, job) = (missing.py(), objects.as_array(), Job::alone());
        let (mut ends, mut nulls) = (
            job.allocate::<i64>(objects.len() + 1).raise()?,
            NullBufferBuilder::new(objects.len()),
        );
        let (mut bytes, mut used) = (job.allocate::<u8>(8 * objects.len().min(1024)).raise()?, 0);
        ends[0] = 0;
        for (object, count) in objects.iter().map(|it| it.bind(py)).zip(1..) {
            if let Ok(text) = object.cast_exact::<PyString>() {
                let Ok(text) = text.to_str() else { return Ok(None) };
                let end = used + text.len();
                if end > bytes.len() {
                    // The rest are taken to be a little longer than those so far, within reason.
                    let rest = (objects.len() - count) * (end / count + 2).min(256);
                    let mut more = job.allocate((end + rest).max(2 * end)).raise()?;
                    more[..used].copy_from_slice(&bytes[..used]);
                    bytes = more;
                }
                bytes[std::mem::replace(&mut used, end)..end].copy_from_slice(text.as_bytes());
                nulls.append_non_null();
            } else if object.is_none()
                || object.is(missing)
                || object.cast::<PyFloat>().is_ok_and(|it| it.value().is_nan())
            {
                nulls.append_null();
            } else {
                return Ok(None);
            }
            ends[count] = used as i64;
        }
        // SAFETY: the offsets rise from 0, and between each two are the bytes of a `str`.
        let strings = unsafe {
            let offsets = OffsetBuffer::new_unchecked(ends.finish().into());
            LargeStringArray::new_unchecked(
                offsets,
                bytes.finish().slice_with_length(0, used),
                nulls.finish(),
            )
        };
        let vector = Vector::from_arrow(&strings).raise()?;
        let has_nulls = vector.may_be_null();
        Ok(Some((Chunks(vec![Arc::new(vector)]), has_nulls)))
    }

    /// The strings between these offsets, as an array of objects. Those that are equal are one.
    #[staticmethod]
    fn objects_of<'py>(
        offsets: PyReadonlyArray1<'py, i64>,
        text: PyReadonlyArray1<'py, u8>,
    ) -> PyResult<Bound<'py, PyArray1<Py<PyAny>>>> {
        const MOST_SHARED: usize = 1 << 16;
        let (py, text) = (offsets.py(), text.as_slice()?);
        let mut known = FxHashMap::<&[u8], Bound<PyString>>::default();
        let object = |&[start, end]: &[i64; 2]| {
            let bytes = text.get(start as usize..end as usize).unwrap_or_default();
            if let Some(string) = known.get(bytes) {
                return Ok(string.clone().into_any().unbind());
            }
            let string = PyString::from_bytes(py, bytes)?;
            known.extend((known.len() < MOST_SHARED).then(|| (bytes, string.clone())));
            Ok(string.into_any().unbind())
        };
        let objects = offsets.as_slice()?.array_windows().map(object).collect::<PyResult<_>>()?;
        Ok(PyArray1::from_vec(py, objects))
    }

    #[staticmethod]
    fn counting(rows: usize) -> PyResult<Chunks> {
        Ok(Chunks(vec![Arc::new(run(|settings| Vector::counting(rows, settings))?)]))
    }

    /// A table of these columns, of which there may be none.
    #[staticmethod]
    fn side_by_side(rows: usize, columns: Vec<(String, PyRef<Chunks>)>) -> PyResult<Frame> {
        let columns = columns.iter().map(|(name, it)| (Arc::from(&**name), it.0.clone())).collect();
        let resident = run(|settings| Resident::from_chunks(rows, columns, settings))?;
        Ok(Frame(Table::from_source(Arc::new(resident.named("frame")))))
    }

    /// Runs a query, and gives its number of rows and its columns, which share no numbers with
    /// anything. With `positions`, it gives the rows at those.
    #[staticmethod]
    fn arrays_of<'py>(
        py: Python<'py>,
        frame: &Frame,
        positions: Option<PyReadonlyArray1<'py, i64>>,
    ) -> PyResult<(usize, Vec<Arrays<'py>>)> {
        let positions = positions.map(|it| it.as_array().to_vec());
        let (rows, columns) = run(|settings| {
            let mut batch = frame.0.whole(settings)?;
            if let Some(positions) = positions {
                batch = batch.rows_at(positions)?;
            }
            let columns = batch.columns().iter().map(|vector| vector.to_plain(settings));
            Ok((batch.len(), columns.collect::<Result<Vec<_>>>()?))
        })?;
        let arrays = |Plain { items, scalar, text, valid }| {
            let bytes = |text: Buffer| array_over(py, text.len(), Scalar::U8, text);
            Ok((
                array_over(py, rows + usize::from(text.is_some()), scalar, items)?,
                text.map(bytes).transpose()?,
                valid.map(|valid| array_over(py, rows, Scalar::Bool, valid)).transpose()?,
            ))
        };
        Ok((rows, columns.into_iter().map(arrays).collect::<PyResult<_>>()?))
    }
}

/// A writable array of the buffer's first items. It is a copy if anything else has the buffer.
fn array_over(py: Python<'_>, len: usize, scalar: Scalar, buffer: Buffer) -> PyResult<Object<'_>> {
    assert!(len * scalar.bytes() <= buffer.len(), "the buffer is too short");
    let (address, is_own) = (buffer.as_ptr().expose_provenance(), buffer.strong_count() == 1);
    let (base, layout) = (Bound::new(py, Memory(buffer))?, Layout::dense(&[len], &Order::C));
    // SAFETY: `base` keeps these items, and they can be written only if nothing else reads them.
    let array =
        unsafe { ndarray::over(base.into_any(), address, DType::from(scalar), &layout, is_own) }?;
    if is_own { Ok(array) } else { array.call_method0("copy") }
}
