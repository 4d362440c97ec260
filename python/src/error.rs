//! The library's errors as Python's exceptions.

use pyo3::exceptions::{
    PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyNotImplementedError, PyOverflowError,
    PyRuntimeError, PyTypeError, PyValueError, PyZeroDivisionError,
};
use pyo3::prelude::*;
use pyo3::{create_exception, import_exception};
use spelter::{DeviceError, FaultKind};
use spelter_array::Error;

create_exception!(spelter._native, HandOver, PyTypeError, "This call is for NumPy to make.");
create_exception!(
    spelter,
    StrictError,
    PyNotImplementedError,
    "Work under `fuse(strict=True)` had to be handed to NumPy."
);
import_exception!(numpy.exceptions, AxisError);

/// The error that has the call that is being dispatched go to NumPy.
pub fn hand_over(reason: impl Into<String>) -> PyErr {
    HandOver::new_err(reason.into())
}

/// Whether NumPy should be asked: it will do the work, or raise its own exception.
pub fn is_refusal(py: Python<'_>, error: &PyErr) -> bool {
    error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<PyIndexError>(py)
        || error.is_instance_of::<PyOverflowError>(py)
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}

#[cold]
fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Value(_) => PyValueError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::Index(_) => PyIndexError::new_err(message),
        Error::Axis { axis, ndim } => AxisError::new_err((axis, ndim)),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::Unsupported(_) => hand_over(message),
        Error::Engine(error) => engine_exception(&error, message.trim_start_matches("error: ")),
        Error::Supplier(error) => crate::table::array_exception(error),
        _ => PyRuntimeError::new_err(message),
    }
}

pub fn engine_exception(error: &spelter::Error, message: &str) -> PyErr {
    if let Some(located) = crate::kernel::fault(error) {
        return located;
    }
    let message = message.to_owned();
    match (error, error.fault_kind()) {
        // The signal that cancelled the run is still pending.
        (_, Some(FaultKind::Cancelled)) => Python::attach(|py| py.check_signals().err())
            .unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        (_, Some(FaultKind::IndexOutOfRange { .. })) => PyIndexError::new_err(message),
        (_, Some(FaultKind::DivisionByZero)) => PyZeroDivisionError::new_err(message),
        (_, Some(FaultKind::OutOfMemory { .. })) => PyMemoryError::new_err(message),
        (_, Some(_)) | (spelter::Error::Usage(_), _) => PyValueError::new_err(message),
        (spelter::Error::Device { error: DeviceError::Refused(..), .. }, _) => {
            StrictError::new_err(message)
        }
        (spelter::Error::Device { error: DeviceError::Full(_), .. }, _) => {
            PyMemoryError::new_err(message)
        }
        (spelter::Error::WrongType(_), _) => PyTypeError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
