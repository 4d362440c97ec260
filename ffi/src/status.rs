//! Status codes, the calling thread's last message, and the guard around every entry point.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use engine::{Error, FaultKind};

/// What a call came to. After a failure, `spelter_last_error` has the message.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    /// A handle or a pointer was null.
    NullArgument = 1,
    /// A setting, an index, a file or some data is not valid.
    InvalidArgument = 2,
    /// A handle or a value is not of the type that the call needs.
    WrongType = 3,
    /// A fragment's text or a query is wrong.
    CompileError = 4,
    /// The computation could not go on, as after a division by zero.
    Fault = 5,
    OutOfMemory = 6,
    Cancelled = 7,
    /// A bug in Spelter. The library and its handles can still be used.
    InternalError = 8,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn new(status: Status, why: impl std::fmt::Display) -> Failure {
        Failure { status, message: format!("error: {why}") }
    }

    pub fn invalid(why: impl std::fmt::Display) -> Failure {
        Failure::new(Status::InvalidArgument, why)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match (&error, error.fault_kind()) {
            (_, Some(FaultKind::OutOfMemory { .. })) => Status::OutOfMemory,
            (_, Some(FaultKind::Cancelled)) => Status::Cancelled,
            (_, Some(_)) | (Error::Device { .. }, _) => Status::Fault,
            (Error::Compile { .. }, _) => Status::CompileError,
            (Error::WrongType(_), _) => Status::WrongType,
            (Error::Usage(_), _) => Status::InvalidArgument,
            _ => Status::InternalError,
        };
        Failure { status, message: error.to_string() }
    }
}

impl From<spelter_table::Error> for Failure {
    fn from(error: spelter_table::Error) -> Failure {
        use spelter_table::ErrorKind;
        let status = match error.kind {
            ErrorKind::Query => Status::CompileError,
            ErrorKind::Data => Status::InvalidArgument,
            ErrorKind::OutOfMemory => Status::OutOfMemory,
            ErrorKind::Cancelled => Status::Cancelled,
            _ => Status::Fault,
        };
        Failure { status, message: error.to_string() }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs `body`. A panic becomes its message.
pub(crate) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("internal error: {}", message.unwrap_or("a panic with no message"))
    })
}

/// Runs `body`, so that a failure or a panic reaches C as a status and a message.
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> Status {
    let panicked = |message| Err(Failure { status: Status::InternalError, message });
    let Err(failure) = catch(body).unwrap_or_else(panicked) else { return Status::Ok };
    // This fails only while the thread is ending, when there is nowhere to keep a message.
    _ = LAST_ERROR.try_with(|last| last.replace(c_string(&failure.message)));
    failure.status
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero byte is left")
}

/// The message of the last call on this thread that failed, or an empty string. It is valid until
/// another call on this thread fails.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        use super::*;

        assert_eq!(guard(|| panic!("row {}", 7)), Status::InternalError);
        // SAFETY: the message is a C string, and no other call has failed.
        let message = unsafe { std::ffi::CStr::from_ptr(spelter_last_error()) };
        assert_eq!(message, c"internal error: row 7");
    }
}
