//! Brings Ctrl-C to Python code on the engine's own threads, as Python raises it only on the main one.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::ffi;
use pyo3::prelude::*;
use spelter::Cancel;

const PERIOD: Duration = Duration::from_millis(100);

struct Watched {
    /// It changes only under the GIL.
    threads: Vec<(libc::pthread_t, Cancel)>,
    /// The process in which a thread is looking at them, as none lives on in a forked child.
    watcher: Option<u32>,
}

fn watched() -> MutexGuard<'static, Watched> {
    static WATCHED: Mutex<Watched> = Mutex::new(Watched { threads: Vec::new(), watcher: None });
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, this thread's Python code gets a `KeyboardInterrupt` if the run is cancelled.
pub struct Interruptible<'py>(Python<'py>, libc::pthread_t);

impl<'py> Interruptible<'py> {
    pub fn new(py: Python<'py>, cancel: &Cancel) -> Option<Interruptible<'py>> {
        // SAFETY: both only return numbers.
        let (own, thread) = unsafe { (libc::gettid(), libc::pthread_self()) };
        let process = std::process::id();
        if own as u32 == process {
            return None;
        }
        let mut watched = watched();
        watched.threads.push((thread, cancel.clone()));
        if watched.watcher != Some(process) {
            watched.watcher = std::thread::Builder::new().spawn(watch).ok().map(|_| process);
        }
        Some(Interruptible(py, thread))
    }
}

impl Drop for Interruptible<'_> {
    fn drop(&mut self) {
        let (Interruptible(_with_gil, thread), threads) = (self, &mut watched().threads);
        // A query within a transducer may have added this thread again.
        if let Some(at) = threads.iter().rposition(|it| it.0 == *thread) {
            threads.remove(at);
        }
    }
}

fn watch() {
    loop {
        std::thread::sleep(PERIOD);
        let mut state = watched();
        if state.threads.is_empty() {
            state.watcher = None;
            return;
        }
        if state.threads.iter().any(|(_, cancel)| cancel.is_cancelled()) {
            drop(state);
            Python::attach(|_| interrupt());
        }
    }
}

/// Each thread is interrupted once, so that its `finally` clauses can run.
fn interrupt() {
    let cancelled: Vec<_> = watched().threads.extract_if(.., |it| it.1.is_cancelled()).collect();
    for (thread, _) in cancelled {
        // SAFETY: the caller holds the GIL, and the exception is one of Python's own classes.
        unsafe { ffi::PyThreadState_SetAsyncExc(thread as _, ffi::PyExc_KeyboardInterrupt) };
    }
}
