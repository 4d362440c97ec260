//! Real NumPy arrays: what they are, how they are made over our memory, and how they are locked.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::null_mut;

use numpy::npyffi::{
    NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, NpyTypes, PyArrayObject_fields, get_type_object,
};
use numpy::{PY_ARRAY_API, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use spelter_array::{DType, per_axis};

use crate::dtype;
use crate::gil::UnderGil;
use crate::layout::Layout;

pub type NdArray<'py> = Bound<'py, PyUntypedArray>;

pub fn class(py: Python<'_>) -> *mut pyo3::ffi::PyTypeObject {
    // SAFETY: NumPy's table has an entry for each of its types.
    unsafe { get_type_object(py, NpyTypes::PyArray_Type) }
}

/// `object`, if it is an `ndarray` and of no subclass, whose rules might differ.
#[inline]
pub fn exact<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a NdArray<'py>> {
    // SAFETY: the type has just been checked.
    (object.get_type_ptr() == class(object.py())).then(|| unsafe { object.cast_unchecked() })
}

fn fields<R>(array: &NdArray<'_>, access: impl FnOnce(&mut PyArrayObject_fields) -> R) -> R {
    // SAFETY: it is an array, the GIL is held, and no caller runs other code within `access`.
    access(unsafe { &mut (*array.as_array_ptr()).fields })
}

pub fn address(array: &NdArray<'_>) -> usize {
    fields(array, |fields| fields.data.expose_provenance())
}

pub fn base<'py>(array: &NdArray<'py>) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the array holds a reference to its base, if it has one.
    unsafe { Bound::from_borrowed_ptr_or_opt(array.py(), fields(array, |fields| fields.base)) }
}

fn has_flag(array: &NdArray<'_>, flag: c_int) -> bool {
    fields(array, |fields| fields.flags & flag != 0)
}

pub fn references(object: &Bound<'_, PyAny>) -> isize {
    // SAFETY: it is a live object.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) }
}

/// Whether nothing but the caller's `held` references can reach the array's writable memory.
pub fn is_fresh(array: &NdArray<'_>, held: isize) -> bool {
    let has_fresh_base = || base(array).as_ref().and_then(exact).is_some_and(|it| is_fresh(it, 2));
    references(array) == held
        && has_flag(array, NPY_ARRAY_WRITEABLE)
        && (has_flag(array, NPY_ARRAY_OWNDATA) || has_fresh_base())
}

/// The dtype and layout, if kernels can use the array's memory as it is.
pub fn describe(array: &NdArray<'_>) -> Option<(DType, Layout)> {
    let dtype = dtype::of_descriptor(&array.dtype()).filter(|_| array.is_aligned())?;
    let shift = dtype.bytes().trailing_zeros();
    let mut strides = per_axis(array.strides());
    strides.iter_mut().for_each(|stride| *stride >>= shift);
    Some((dtype, Layout { shape: per_axis(array.shape()), strides, offset: 0 }))
}

/// The addresses from the first byte of any element to the last.
pub fn span(array: &NdArray<'_>) -> Range<usize> {
    let (shape, strides) = (per_axis(array.shape()), per_axis(array.strides()));
    let Range { start, end } = Layout { shape, strides, offset: address(array) as isize }.span();
    start as usize..if start == end {
        end as usize
    } else {
        end as usize - 1 + array.dtype().itemsize()
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// An array over memory that `base` keeps alive. `address` is that of offset zero.
///
/// # Safety
/// Every element of `layout` is within that memory, which is writable if `is_writable`.
pub unsafe fn over<'py>(
    base: Bound<'py, PyAny>,
    address: usize,
    dtype: DType,
    layout: &Layout,
    is_writable: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, bytes) = (base.py(), dtype.bytes() as isize);
    let first =
        std::ptr::with_exposed_provenance_mut(address.wrapping_add_signed(layout.offset * bytes));
    let mut strides = per_axis(&layout.strides);
    strides.iter_mut().for_each(|stride| *stride *= bytes);
    // SAFETY: NumPy copies the shape, whose extents fit an `isize`, and the strides, and takes the
    // references to the descriptor and the base. The rest is this function's contract.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class(py),
            dtype::descriptor(py, dtype).into_dtype_ptr(),
            strides.len() as c_int,
            layout.shape.as_ptr().cast_mut().cast(),
            strides.as_mut_ptr(),
            first,
            if is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// Who holds a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// A fused call, which may write to the array itself. So may another call at the same time.
    Call,
    /// `asarray(copy=False)`, for which nothing may write to it.
    Reader,
}

/// One entry for each lock, with its array's address.
static LOCKS: UnderGil<RefCell<Vec<(usize, Holder)>>> = UnderGil::new(RefCell::new(Vec::new()));

/// Keeps a writable array read-only. The last lock to go makes it writable again.
pub struct Lock(Py<PyUntypedArray>, Holder);

impl Lock {
    /// Gives none if the array is read-only in its own right.
    pub fn new(array: &NdArray<'_>, holder: Holder) -> Option<Lock> {
        let (mut locks, key) = (LOCKS.get(array.py()).borrow_mut(), array.as_ptr().addr());
        if !has_flag(array, NPY_ARRAY_WRITEABLE) && !locks.iter().any(|lock| lock.0 == key) {
            return None;
        }
        fields(array, |fields| fields.flags &= !NPY_ARRAY_WRITEABLE);
        locks.push((key, holder));
        Some(Lock(array.clone().unbind(), holder))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            let (mut locks, key) = (LOCKS.get(py).borrow_mut(), self.0.as_ptr().addr());
            if let Some(at) = locks.iter().rposition(|&lock| lock == (key, self.1)) {
                locks.swap_remove(at);
            }
            if !locks.iter().any(|lock| lock.0 == key) {
                fields(self.0.bind(py), |fields| fields.flags |= NPY_ARRAY_WRITEABLE);
            }
        });
    }
}

pub fn is_writable(array: &NdArray<'_>) -> bool {
    has_flag(array, NPY_ARRAY_WRITEABLE)
}

/// Whether a fused call may write to it: it is writable, or only other calls have locked it.
pub fn is_writable_by_call(array: &NdArray<'_>) -> bool {
    has_flag(array, NPY_ARRAY_WRITEABLE) || {
        let (locks, key) = (LOCKS.get(array.py()).borrow(), array.as_ptr().addr());
        locks.contains(&(key, Holder::Call)) && !locks.contains(&(key, Holder::Reader))
    }
}
