//! Finds C functions through the system's dynamic loader. A library is never unloaded.
//!
//! Only libraries that the host has named are searched, so a program alone cannot reach C.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

/// The loader's handles, in the order of loading.
static TRUSTED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Makes the symbols of a library, or else all that the process exports, visible to
/// [`find_symbol`]. The error is the loader's message.
///
/// # Safety
/// The library's initialisers run, and must be sound.
pub unsafe fn load_library(path: Option<&Path>) -> Result<(), String> {
    let c_name = |path: &Path| {
        // An empty name would stand for the process itself.
        let name = CString::new(path.as_os_str().as_bytes()).ok().filter(|name| !name.is_empty());
        name.ok_or_else(|| format!("{path:?} is not a file name"))
    };
    let name = path.map(c_name).transpose()?;
    let name = name.as_ref().map_or(std::ptr::null(), |name| name.as_ptr());
    // SAFETY: the name is a C string or null, and the caller trusts the library.
    let handle = unsafe { libc::dlopen(name, libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    if handle.is_null() {
        // SAFETY: after a failure it is a C string, valid until this thread's next call of the loader.
        return Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned());
    }
    let (handle, mut trusted) = (handle.expose_provenance(), TRUSTED.lock().expect("none panic"));
    if !trusted.contains(&handle) {
        trusted.push(handle);
    }
    Ok(())
}

/// The address of a symbol in a loaded library, or in one that it needs.
pub fn find_symbol(name: &str) -> Option<*const ()> {
    let name = CString::new(name).ok()?;
    TRUSTED.lock().expect("none panic").iter().find_map(|&handle| {
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(handle as *mut _, name.as_ptr()) };
        (!address.is_null()).then_some(address.cast_const().cast())
    })
}
