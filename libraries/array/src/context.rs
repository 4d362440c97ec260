//! What a host sets around array code: settings, labels for calls, recording, and a hook on each run.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use spelter::Settings;

use crate::{Report, Result};

/// Calls `run` once, with `settings` or a changed copy. `work` is a rough count of the instructions
/// that a row-by-row loop would take; compiling and waiting count as `u64::MAX`.
pub type Runner = fn(work: u64, settings: &Settings, run: &mut (dyn FnMut(&Settings) + Send));

static RUNNER: OnceLock<Runner> = OnceLock::new();

/// What each node needs of its thread. In a shared library, each variable costs a call to find.
pub(crate) struct Tracing {
    pub label: Cell<u32>,
    /// Goes on by the weight of each node that is made.
    pub clock: Cell<u32>,
    /// How many nodes are being dropped, one within another.
    pub drops: Cell<u32>,
}

thread_local! {
    pub(crate) static TRACING: Tracing = const { Tracing { label: Cell::new(0), clock: Cell::new(0), drops: Cell::new(0) } };
    static SETTINGS: RefCell<Option<Arc<Settings>>> = const { RefCell::new(None) };
    static IS_WITHIN_RUN: Cell<bool> = const { Cell::new(false) };
    static RECORDING: RefCell<Option<Vec<Report>>> = const { RefCell::new(None) };
}

/// Has every run of this process go through `runner`, as a host with a global lock needs. Only the
/// first call counts. No array's owner is dropped within a run.
pub fn set_runner(runner: Runner) {
    _ = RUNNER.set(runner);
}

/// Runs some work with this thread's settings, through the host's [`Runner`].
pub fn run_hosted<R: Send>(work: u64, run: impl FnOnce(&Settings) -> R + Send) -> Result<R> {
    with_current_settings(|settings| run_with(settings, work, run))
}

pub(crate) fn run_with<R: Send>(
    settings: &Settings,
    work: u64,
    run: impl FnOnce(&Settings) -> R + Send,
) -> R {
    let Some(runner) = RUNNER.get().filter(|_| !IS_WITHIN_RUN.get()) else { return run(settings) };
    let (mut run, mut result) = (Some(run), None);
    runner(work, settings, &mut |settings| result = run.take().map(|run| run(settings)));
    result.expect("a runner calls its work once")
}

pub(crate) fn with_current_settings<R>(body: impl FnOnce(&Settings) -> R) -> Result<R> {
    Ok(match SETTINGS.with_borrow(Clone::clone) {
        Some(settings) => body(&settings),
        None => body(Settings::ambient()?),
    })
}

/// Sets this thread's settings, and gives those that it had. With none, the environment's apply.
pub fn replace_settings(settings: Option<Arc<Settings>>) -> Option<Arc<Settings>> {
    SETTINGS.replace(settings)
}

/// Calls `body`, in which all that this thread evaluates has these settings.
pub fn with_settings<R>(settings: &Settings, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Arc<Settings>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            replace_settings(self.0.take());
        }
    }

    let _restore = Restore(replace_settings(Some(Arc::new(settings.clone()))));
    body()
}

/// As [`with_settings`], for part of some work that the host's [`Runner`] is running already.
pub fn within_run<R>(settings: &Settings, body: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_WITHIN_RUN.set(self.0);
        }
    }

    let _restore = Restore(IS_WITHIN_RUN.replace(true));
    with_settings(settings, body)
}

/// Sets the number by which reports name the arrays that this thread makes next. Zero is none.
pub fn replace_label(label: u32) -> u32 {
    TRACING.with(|tracing| tracing.label.replace(label))
}

pub fn current_label() -> u32 {
    TRACING.with(|tracing| tracing.label.get())
}

/// While this thread has a list, each of its evaluations adds a report to it.
pub fn replace_recording(reports: Option<Vec<Report>>) -> Option<Vec<Report>> {
    RECORDING.replace(reports)
}

pub(crate) fn is_recording() -> bool {
    RECORDING.with_borrow(Option::is_some)
}

pub(crate) fn record(report: Report) {
    RECORDING.with_borrow_mut(|reports| reports.as_mut().map(|reports| reports.push(report)));
}
