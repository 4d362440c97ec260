//! NumPy's dtypes and scalars, to and from the library's.

use std::ffi::c_int;
use std::ptr::null_mut;

use numpy::npyffi::NPY_TYPES::*;
use numpy::npyffi::{NpyTypes, get_type_object};
use numpy::{PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use spelter::Literal;
use spelter_array::DType;

use crate::error::hand_over;

/// Each dtype's number and scalar type. The first row of a dtype is the one that results have.
macro_rules! rows {
    ($($dtype:ident $number:ident $class:ident),*) => {
        fn numbered(number: c_int) -> Option<DType> {
            $(if number == $number as c_int { return Some(DType::$dtype) })*
            None
        }

        fn number_of(dtype: DType) -> c_int {
            $(if dtype == DType::$dtype { return $number as c_int })*
            unreachable!("every dtype has a row")
        }

        /// The dtype of a NumPy scalar, if `object` is one.
        pub fn of_scalar(object: &Bound<'_, PyAny>) -> Option<DType> {
            // SAFETY: NumPy's table has an entry for each of its types.
            let is = |class| object.get_type_ptr() == unsafe { get_type_object(object.py(), class) };
            $(if is(NpyTypes::$class) { return Some(DType::$dtype) })*
            None
        }
    };
}

rows!(F64 NPY_DOUBLE PyDoubleArrType_Type, I64 NPY_LONG PyLongArrType_Type,
    F32 NPY_FLOAT PyFloatArrType_Type, Bool NPY_BOOL PyBoolArrType_Type,
    I32 NPY_INT PyIntArrType_Type, U8 NPY_UBYTE PyUByteArrType_Type,
    I8 NPY_BYTE PyByteArrType_Type, I16 NPY_SHORT PyShortArrType_Type,
    U16 NPY_USHORT PyUShortArrType_Type, U32 NPY_UINT PyUIntArrType_Type,
    U64 NPY_ULONG PyULongArrType_Type, F16 NPY_HALF PyHalfArrType_Type,
    I64 NPY_LONGLONG PyLongLongArrType_Type, U64 NPY_ULONGLONG PyULongLongArrType_Type);

const _: () = assert!(size_of::<std::ffi::c_long>() == 8, "NumPy's `long` is taken for `int64`");

/// The dtype that `descriptor` has once its bytes are in this machine's order.
pub fn in_any_byte_order(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    numbered(descriptor.num())
}

pub fn of_descriptor(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    in_any_byte_order(descriptor).filter(|_| descriptor.is_native_byteorder() != Some(false))
}

/// What `np.dtype(object)` names.
pub fn of(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let descriptor = PyArrayDescr::new(object.py(), object)?;
    of_descriptor(&descriptor).ok_or_else(|| unsupported(&descriptor))
}

pub fn optional(object: Option<&Bound<'_, PyAny>>) -> PyResult<Option<DType>> {
    object.filter(|object| !object.is_none()).map(of).transpose()
}

pub fn unsupported(descriptor: &Bound<'_, PyArrayDescr>) -> PyErr {
    hand_over(format!("the dtype {descriptor} is not supported"))
}

pub fn descriptor(py: Python<'_>, dtype: DType) -> Bound<'_, PyArrayDescr> {
    // SAFETY: for a built-in type's number this gives a new reference to a descriptor.
    unsafe {
        let descriptor = PY_ARRAY_API.PyArray_DescrFromType(py, number_of(dtype));
        Bound::from_owned_ptr(py, descriptor.cast()).cast_into_unchecked()
    }
}

/// The dtype and the value of a NumPy scalar, if `object` is one.
pub fn read_scalar(object: &Bound<'_, PyAny>) -> Option<(DType, Literal)> {
    let (dtype, mut bits) = (of_scalar(object)?, 0u64);
    if let Ok(float) = object.cast::<PyFloat>() {
        return Some((dtype, float.value().into()));
    }
    // SAFETY: it is a scalar of at most 8 bytes.
    unsafe {
        PY_ARRAY_API.PyArray_ScalarAsCtype(object.py(), object.as_ptr(), (&raw mut bits).cast());
    }
    Some((dtype, Literal::from_bits(dtype.scalar(), bits)))
}

/// A NumPy scalar.
pub fn scalar(py: Python<'_>, dtype: DType, value: Literal) -> PyResult<Bound<'_, PyAny>> {
    let (descriptor, mut bits) = (descriptor(py, dtype), value.bits());
    // SAFETY: the low bytes of `bits` come first, and are a value of this type, which NumPy copies.
    unsafe {
        let (data, descriptor) = ((&raw mut bits).cast(), descriptor.as_dtype_ptr());
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, data, descriptor, null_mut()),
        )
    }
}
