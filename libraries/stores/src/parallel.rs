//! Independent jobs on the runtime's threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use spelter::Settings;
use spelter_table::{Error, ErrorKind, Result};

pub fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

/// The results in order, or the first error, whichever thread was quickest.
pub fn map<T: Send, R: Send>(
    jobs: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    settings: &Settings,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let jobs = jobs.into_iter();
    let threads = settings.threads.min(jobs.len());
    let (jobs, done) = (Mutex::new(jobs.enumerate()), Mutex::new(Vec::new()));
    let has_failed = AtomicBool::new(false);
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    spelter_runtime::share(threads, &|_| {
        while !has_failed.load(Ordering::Relaxed)
            && let Some((index, job)) = next()
        {
            let result = if settings.cancel.is_cancelled() { Err(cancelled()) } else { work(job) };
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            done.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
