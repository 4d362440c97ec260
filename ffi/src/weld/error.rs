//! Weld's error codes, and the guard that leaves a call's outcome in the caller's error handle.

use std::ffi::{CString, c_char};

use engine::ir::Requirement;
use engine::{Error, FaultKind};

use super::log::{Level, log};
use crate::status::{c_string, catch};

/// The codes that can be given. Weld reports a bad configuration or library as `Compile`.
#[derive(Clone, Copy)]
pub enum Code {
    Success = 0,
    Compile = 3,
    ArrayOutOfBounds = 4,
    BadIteratorLength = 5,
    MismatchedZipSize = 6,
    OutOfMemory = 7,
    Unknown = 9,
    Deserialization = 10,
    KeyNotFound = 11,
    Assertion = 12,
}

pub struct WeldError {
    code: Code,
    message: CString,
}

impl WeldError {
    pub fn new(code: Code, message: impl ToString) -> WeldError {
        WeldError { code, message: c_string(&message.to_string()) }
    }

    fn success() -> WeldError {
        WeldError::new(Code::Success, "Success")
    }

    pub fn null(what: &str) -> WeldError {
        WeldError::new(Code::Unknown, format!("error: the {what} is null"))
    }

    pub fn compile(error: Error) -> WeldError {
        WeldError::new(Code::Compile, error)
    }

    pub fn run(error: Error) -> WeldError {
        let code = match error.fault_kind() {
            Some(FaultKind::IndexOutOfRange { .. }) => Code::ArrayOutOfBounds,
            Some(FaultKind::ZeroStride | FaultKind::Unmet(Requirement::ValidShape)) => {
                Code::BadIteratorLength
            }
            Some(FaultKind::UnequalLengths { .. }) => Code::MismatchedZipSize,
            Some(FaultKind::OutOfMemory { .. }) => Code::OutOfMemory,
            Some(FaultKind::Unmet(Requirement::Deserializes)) => Code::Deserialization,
            Some(FaultKind::Unmet(Requirement::KeyExists)) => Code::KeyNotFound,
            Some(FaultKind::AssertionFailed) => Code::Assertion,
            _ => Code::Unknown,
        };
        WeldError::new(code, error)
    }
}

/// Runs `body`, and leaves its success, failure or panic in `out`.
pub fn guard<T>(
    out: Option<&mut WeldError>,
    body: impl FnOnce() -> Result<T, WeldError>,
) -> Option<T> {
    let outcome = catch(body).unwrap_or_else(|panic| Err(WeldError::new(Code::Unknown, panic)));
    match (outcome, out) {
        (Ok(value), out) => {
            if let Some(out) = out.filter(|out| !matches!(out.code, Code::Success)) {
                *out = WeldError::success();
            }
            Some(value)
        }
        (Err(error), out) => {
            log(Level::Error, || error.message.to_string_lossy().into_owned());
            if let Some(out) = out {
                *out = error;
            }
            None
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn weld_error_new() -> Box<WeldError> {
    Box::new(WeldError::success())
}

#[unsafe(no_mangle)]
extern "C" fn weld_error_code(error: Option<&WeldError>) -> u64 {
    error.map_or(Code::Unknown, |error| error.code) as u64
}

#[unsafe(no_mangle)]
extern "C" fn weld_error_message(error: Option<&WeldError>) -> *const c_char {
    error.map_or(c"error: the error handle is null", |error| &error.message).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn weld_error_free(_error: Option<Box<WeldError>>) {}
