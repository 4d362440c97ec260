//! What surrounds each run of a kernel: this thread's settings, the GIL, and Ctrl-C.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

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
/// How long a run may go on after Ctrl-C. One that is cancelled loses the arrays that it was updating
/// in place, so most are better finished.
const GRACE_NANOSECONDS: i64 = 400_000_000;

/// What Ctrl-C cancels. It is never freed, as a handler on any thread may be reading it.
static ON_INTERRUPT: AtomicPtr<Cancel> = AtomicPtr::new(std::ptr::null_mut());
/// The timer that ends the grace, and whether it has been started. Only the main thread has one.
static TIMER: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static IS_IN_GRACE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_BRIEF: Cell<bool> = const { Cell::new(false) };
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

/// Has a run within `body` be cancelled as if Ctrl-C had come at its start.
pub fn briefly<R>(body: impl FnOnce() -> R) -> R {
    IS_BRIEF.set(true);
    let result = body();
    IS_BRIEF.set(false);
    result
}

/// Stands before Python's handler of SIGINT, which cannot run until the kernel returns.
struct Watch {
    cancel: &'static Cancel,
    pythons: libc::sigaction,
    timer: Option<libc::timer_t>,
}

fn watched() -> Option<&'static Cancel> {
    // SAFETY: it is null or a leaked box.
    unsafe { ON_INTERRUPT.load(Ordering::Acquire).as_ref() }
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system describes the signal. Python allows this call in a handler, without the GIL.
    unsafe {
        if (*info).si_code != libc::SI_TIMER {
            ffi::PyErr_SetInterrupt();
        }
    }
    wind_down();
}

/// Starts the grace, or ends it. A signal handler may call this.
fn wind_down() {
    if !IS_IN_GRACE.swap(true, Ordering::AcqRel) {
        // SAFETY: zeros are a valid time, and a timer that is gone only gives an error.
        let is_started = unsafe {
            let mut time: libc::itimerspec = std::mem::zeroed();
            time.it_value.tv_nsec = GRACE_NANOSECONDS;
            libc::timer_settime(TIMER.load(Ordering::Acquire), 0, &time, std::ptr::null_mut()) == 0
        };
        if is_started {
            return;
        }
    }
    watched().into_iter().for_each(Cancel::cancel);
}

/// One that sends SIGINT to this thread.
fn new_timer() -> Option<libc::timer_t> {
    // SAFETY: zeros are a valid `sigevent`, and both pointers are to live values.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, _) =
            (std::mem::zeroed(), std::ptr::null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGINT);
        event.sigev_notify_thread_id = libc::gettid();
        (libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) == 0).then_some(timer)
    }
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
        let (cancel, timer) = (watched()?, new_timer());
        TIMER.store(timer.unwrap_or_default(), Ordering::Release);
        IS_IN_GRACE.store(timer.is_none(), Ordering::Release);
        // SAFETY: zeros are a valid `sigaction`, and the handler does only what a handler may. With a
        // valid signal the call cannot fail.
        let pythons = unsafe {
            let [mut ours, mut pythons]: [libc::sigaction; 2] = std::mem::zeroed();
            ours.sa_sigaction = on_signal as extern "C" fn(_, _, _) as usize;
            ours.sa_flags = libc::SA_ONSTACK | libc::SA_SIGINFO;
            libc::sigaction(libc::SIGINT, &ours, &mut pythons);
            pythons
        };
        // SAFETY: the GIL is held. This takes a signal that came just before, which is put back.
        if unsafe { ffi::PyOS_InterruptOccurred() } != 0 {
            // SAFETY: it only sets a flag.
            unsafe { ffi::PyErr_SetInterrupt() };
            // One operation may make many runs, and each would have a grace of its own.
            cancel.cancel();
        } else if IS_BRIEF.get() {
            wind_down();
        }
        Some(Watch { cancel, pythons, timer })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        IS_IN_GRACE.store(true, Ordering::Release);
        // SAFETY: the timer is ours, and goes before the action that was there is put back.
        unsafe {
            self.timer.map(|timer| libc::timer_delete(timer));
            libc::sigaction(libc::SIGINT, &self.pythons, std::ptr::null_mut());
        }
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
pub fn push_settings(py: Python<'_>, changes: Vec<(String, String)>) -> PyResult<()> {
    for (_, name) in changes.iter().filter(|(setting, _)| setting == "device") {
        crate::device::opened(py, crate::device::named(name)?)?;
    }
    let mut settings = spelter_array::run_hosted(0, Settings::clone).or_raise()?;
    changes.iter().try_for_each(|(name, text)| settings.set(name, text)).or_raise()?;
    OUTER_SETTINGS.with_borrow_mut(|outer| outer.push(replace_settings(Some(Arc::new(settings)))));
    Ok(())
}

#[pyfunction]
pub fn pop_settings() {
    replace_settings(OUTER_SETTINGS.with_borrow_mut(Vec::pop).flatten());
}
