//! Weld's C API, as `include/weld.h` declares it: a thin layer over [`engine::Program`].
//!
//! For every function here, a handle is null or live, and a string is null or ends in a zero byte.
//! A null handle gives an error, or does nothing where Weld's signature has no room for one.

mod conf;
mod error;
mod log;
mod module;
mod value;

use std::ffi::{CStr, c_char};

/// # Safety
/// `pointer` is null, or a C string that is unchanged for `'a`.
unsafe fn c_text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: by this function's contract.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}
