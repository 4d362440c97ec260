//! Reads what C passes in, and writes what it gets back. A null pointer is a failure that names it.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::status::{Failure, Status, c_string, guard};

pub(crate) fn needed<T>(argument: Option<T>, name: &str) -> Result<T, Failure> {
    argument.ok_or_else(|| Failure::new(Status::NullArgument, format!("`{name}` is null")))
}

/// # Safety
/// `text` is null or a C string that is unchanged for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char, name: &str) -> Result<&'a str, Failure> {
    needed((!text.is_null()).then_some(()), name)?;
    // SAFETY: by this function's contract.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str().map_err(|why| Failure::invalid(format!("`{name}` is not UTF-8: {why}")))
}

/// # Safety
/// `first` is null, or points to `count` items that are unchanged for `'a`.
pub(crate) unsafe fn items<'a, T>(
    first: *const T,
    count: usize,
    name: &str,
) -> Result<&'a [T], Failure> {
    if count == 0 {
        return Ok(&[]);
    }
    needed((!first.is_null()).then_some(()), name)?;
    if !first.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::invalid(format!("`{name}` is misaligned, or longer than memory")));
    }
    // SAFETY: by this function's contract and the checks above.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

/// # Safety
/// As for [`items`], and each item is null or a live handle.
pub(crate) unsafe fn handles<'a, T>(
    first: *const *const T,
    count: usize,
    name: &str,
) -> Result<Vec<&'a T>, Failure> {
    // SAFETY: by this function's contract.
    let pointers = unsafe { items(first, count, name) }?;
    // SAFETY: likewise.
    let handle = |(at, pointer): (usize, &*const T)| match unsafe { pointer.as_ref() } {
        Some(handle) => Ok(handle),
        None => needed(None, &format!("{name}[{at}]")),
    };
    pointers.iter().enumerate().map(handle).collect()
}

/// The guard of an entry point that makes a handle. `out` is null after a failure.
///
/// `make` runs even if `out` is null, so that it releases whatever it was handed.
pub(crate) fn give<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Status {
    let out = out.map(|out| out.write(std::ptr::null_mut()));
    guard(|| {
        let (made, out) = (make()?, needed(out, "out")?);
        *out = Box::into_raw(Box::new(made));
        Ok(())
    })
}

/// [`give`], for a string.
pub(crate) fn give_string(
    out: Option<&mut MaybeUninit<*mut c_char>>,
    make: impl FnOnce() -> Result<String, Failure>,
) -> Status {
    let out = out.map(|out| out.write(std::ptr::null_mut()));
    guard(|| {
        let out = needed(out, "out")?;
        *out = c_string(&make()?).into_raw();
        Ok(())
    })
}

/// The guard of an entry point that frees a handle.
pub(crate) fn free<T>(handle: T) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

/// Frees a string from `spelter_type`, `spelter_explain` or `spelter_table_text`. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_string_free(text: *mut c_char) {
    // SAFETY: the string came from `give_string`.
    free((!text.is_null()).then(|| unsafe { std::ffi::CString::from_raw(text) }));
}
