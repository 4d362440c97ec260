//! A front for the hooks before operators and subscripts. It lets a handle or a plain number pass
//! without entering PyO3, whose bookkeeping would cost several times as much as the test.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi::{self, PyObject, PyTypeObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList};

use crate::handle::Handle;

static PASSING: [AtomicPtr<PyTypeObject>; 5] = [const { AtomicPtr::new(null_mut()) }; 5];
static HOOKS: [AtomicPtr<PyObject>; 2] = [const { AtomicPtr::new(null_mut()) }; 2];

unsafe extern "C" fn subscript<const N: usize>(
    _front: *mut PyObject,
    thing: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this with the GIL and a live `thing`, and the hook is never released.
    unsafe {
        let class = ffi::Py_TYPE(thing);
        match PASSING.iter().any(|passing| passing.load(Relaxed) == class) {
            true => ffi::Py_NewRef(thing),
            false => ffi::PyObject_GetItem(HOOKS[N].load(Relaxed), thing),
        }
    }
}

/// An object that answers as `hook` does. Each `N` is used once.
pub fn in_front_of<'py, const N: usize>(hook: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, reduce) = (hook.py(), hook.getattr("__reduce__")?);
    let classes = [
        py.get_type::<Handle>(),
        py.get_type::<PyFloat>(),
        py.get_type::<PyInt>(),
        py.get_type::<PyList>(),
        py.get_type::<PyDict>(),
    ];
    PASSING.iter().zip(classes).for_each(|(it, class)| it.store(class.as_type_ptr(), Relaxed));
    HOOKS[N].store(hook.into_ptr(), Relaxed);
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_mp_subscript, pfunc: subscript::<N> as *mut _ },
        ffi::PyType_Slot { slot: 0, pfunc: null_mut() },
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"spelter._native.QuickHook".as_ptr(),
        basicsize: 0,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_DEFAULT as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the name is static, the slots end with a zero, and it gives a new reference or raises.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&raw mut spec)) }?;
    class.setattr("__reduce__", reduce)?;
    class.call0()
}
