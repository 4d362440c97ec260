//! Finds C functions through the system's dynamic loader. A library is never unloaded.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Makes a library's symbols visible to [`find_symbol`]. The error is the loader's message.
///
/// # Safety
/// The library's initialisers run, and must be sound.
pub unsafe fn load_library(path: &Path) -> Result<(), String> {
    // An empty name would stand for the process itself.
    let name = CString::new(path.as_os_str().as_bytes()).ok().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| format!("{path:?} is not a file name"))?;
    // SAFETY: the name is a C string, and the caller trusts the library.
    if !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) }.is_null() {
        return Ok(());
    }
    // SAFETY: `dlerror` has no preconditions.
    let message = unsafe { libc::dlerror() };
    if message.is_null() {
        return Err(format!("{}: the loader gave no reason", path.display()));
    }
    // SAFETY: it is a C string, valid until this thread's next call of the loader.
    Err(unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned())
}

/// The address of a symbol that the process or a loaded library exports.
pub fn find_symbol(name: &str) -> Option<*const ()> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address.cast_const().cast())
}
