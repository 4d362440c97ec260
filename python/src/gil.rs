//! State that the GIL guards. The module declares that it needs the GIL.

use pyo3::prelude::*;

/// Lets a static, or a Python object, hold something that is not thread-safe.
///
/// It must be dropped with the GIL held, as a Python object's fields are.
#[derive(Default)]
pub struct UnderGil<T>(T);

// SAFETY: only a thread that holds the GIL reaches the value, and nothing that is borrowed or cloned
// from it can enter a closure that runs without the GIL unless that is itself `Send`.
unsafe impl<T> Sync for UnderGil<T> {}
// SAFETY: as above.
unsafe impl<T> Send for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub const fn new(value: T) -> UnderGil<T> {
        UnderGil(value)
    }

    pub fn get(&self, _: Python<'_>) -> &T {
        &self.0
    }
}
