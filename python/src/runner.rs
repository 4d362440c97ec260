//! What surrounds each run of a kernel: this thread's settings, the GIL, and Ctrl-C.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use spelter::{Cancel, Settings};
use spelter_array::{numpy as np, replace_settings};

use crate::error::OrRaise;
use crate::handle::Lazy;

/// Less work takes some microseconds, while getting the GIL back may take milliseconds.
const RELEASES_GIL_FROM: u64 = 1 << 18;
/// Less work is over before a person would notice.
const INTERRUPTIBLE_FROM: u64 = 1 << 25;

/// What Ctrl-C cancels. It is never freed, as a handler on any thread may be reading it.
static ON_INTERRUPT: AtomicPtr<Cancel> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static OUTER_SETTINGS: RefCell<Vec<Option<Arc<Settings>>>> = const { RefCell::new(Vec::new()) };
}

pub fn run(work: u64, settings: &Settings, run: &mut (dyn FnMut(&Settings) + Send)) {
    if work < RELEASES_GIL_FROM {
        return run(settings);
    }
    Python::attach(|py| {
        let Some(watch) = (work >= INTERRUPTIBLE_FROM).then(|| Watch::new(py)).flatten() else {
            return py.detach(|| run(settings));
        };
        let mut settings = settings.clone();
        settings.cancel = watch.cancel.clone();
        py.detach(|| run(&settings));
    });
}

/// Stands before Python's handler of SIGINT, which cannot run until the kernel returns.
struct Watch {
    cancel: &'static Cancel,
    pythons: libc::sigaction,
}

fn watched() -> Option<&'static Cancel> {
    // SAFETY: it is null or a leaked box.
    unsafe { ON_INTERRUPT.load(Ordering::Acquire).as_ref() }
}

extern "C" fn on_interrupt(_: c_int) {
    // SAFETY: Python allows this in a signal handler, without the GIL.
    unsafe { ffi::PyErr_SetInterrupt() };
    watched().into_iter().for_each(Cancel::cancel);
}

/// Whether Ctrl-C would raise `KeyboardInterrupt` in this thread. A handler of the user's might
/// return instead, and a cancelled run cannot be resumed.
fn is_interruptible(py: Python<'_>) -> PyResult<bool> {
    static SIGNAL: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    // SAFETY: both only return numbers.
    if unsafe { libc::gettid() != libc::getpid() } {
        return Ok(false);
    }
    let signal = SIGNAL.get_or_try_init(py, || py.import("_signal").map(Bound::unbind))?.bind(py);
    let handler = signal.call_method1(intern!(py, "getsignal"), (libc::SIGINT,))?;
    Ok(handler.is(signal.getattr(intern!(py, "default_int_handler"))?))
}

impl Watch {
    fn new(py: Python<'_>) -> Option<Watch> {
        is_interruptible(py).ok().filter(|&yes| yes)?;
        if watched().is_none_or(Cancel::is_cancelled) {
            ON_INTERRUPT.store(Box::into_raw(Box::default()), Ordering::Release);
        }
        // SAFETY: zeros are a valid `sigaction`, and the handler does only what a handler may.
        let pythons = unsafe {
            let [mut ours, mut pythons]: [libc::sigaction; 2] = std::mem::zeroed();
            ours.sa_sigaction = on_interrupt as extern "C" fn(c_int) as usize;
            ours.sa_flags = libc::SA_ONSTACK;
            (libc::sigaction(libc::SIGINT, &ours, &mut pythons) == 0).then_some(pythons)?
        };
        // SAFETY: the GIL is held. This takes a signal that came just before, which is put back.
        if unsafe { ffi::PyOS_InterruptOccurred() } != 0 {
            on_interrupt(libc::SIGINT);
        }
        Some(Watch { cancel: watched()?, pythons })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: it puts back the action that was there.
        unsafe { libc::sigaction(libc::SIGINT, &self.pythons, std::ptr::null_mut()) };
    }
}

/// Compiles a small loop. The first compile of a process also builds the encoder's tables and pages
/// the compiler in, which takes longer than the compile itself and need not delay the first call.
pub fn warm_up() {
    let sum = || np::sum(&Lazy::iota(64)?, &np::Reduce::default())?.item();
    // The environment's settings are read at first use, and any error comes again then.
    _ = spelter_array::with_settings(&Settings::default(), sum);
}

/// Changes some of this thread's settings, until `pop_settings`.
#[pyfunction]
pub fn push_settings(changes: Vec<(String, String)>) -> PyResult<()> {
    let mut settings = spelter_array::run_hosted(0, Settings::clone).or_raise()?;
    changes.iter().try_for_each(|(name, text)| settings.set(name, text)).or_raise()?;
    OUTER_SETTINGS.with_borrow_mut(|outer| outer.push(replace_settings(Some(Arc::new(settings)))));
    Ok(())
}

#[pyfunction]
pub fn pop_settings() {
    replace_settings(OUTER_SETTINGS.with_borrow_mut(Vec::pop).flatten());
}
