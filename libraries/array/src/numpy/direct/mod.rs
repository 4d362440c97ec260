//! Work that precompiled code does better than a fused loop.
//!
//! It is cut into tasks, which the engine's own workers take in turn. So the thread setting,
//! cancellation and `fork` work as they do for kernels.

#[cfg(target_arch = "x86_64")]
mod network;
mod products;
#[cfg(target_arch = "x86_64")]
mod rows;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use spelter::FaultKind;
use spelter::ir::{Fault, Span};

pub(crate) use products::compute;
pub(super) use products::multiply;
#[cfg(target_arch = "x86_64")]
pub(super) use rows::sort_rows;

use crate::context::with_current_settings;
use crate::residence::allow_cpu;
use crate::{Report, Result, run_hosted};

/// There is no network for this processor, so the engine sorts each row.
#[cfg(not(target_arch = "x86_64"))]
pub(super) fn sort_rows<'a>(_: &crate::Array<'a>, _: bool) -> Result<Option<crate::Array<'a>>> {
    Ok(None)
}

/// The least work that repays another thread, in multiplications of a matrix product.
const WORK_PER_THREAD: usize = 1 << 19;

const WHY_ON_CPU: &str = "it is done by precompiled code";

struct Job {
    /// What `explain` calls it.
    name: &'static str,
    work: usize,
    threads: usize,
}

impl Job {
    fn new(name: &'static str, work: usize) -> Result<Job> {
        let most = with_current_settings(|settings| {
            allow_cpu(settings, WHY_ON_CPU).map(|()| settings.threads)
        })??;
        Ok(Job { name, work, threads: most.min(work / WORK_PER_THREAD).max(1) })
    }

    /// Does every task, unless it is cancelled. Together they write `bytes` bytes.
    fn run<T>(
        &self,
        bytes: usize,
        tasks: impl Iterator<Item = T> + Send,
        perform: impl Fn(T) + Sync,
    ) -> Result<()> {
        let (tasks, started) = (Mutex::new(tasks), Instant::now());
        let take = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        let is_cancelled = run_hosted(self.work as u64, |settings| {
            spelter_runtime::share(self.threads, &|_| {
                while let Some(task) = take().filter(|_| !settings.cancel.is_cancelled()) {
                    perform(task);
                }
            });
            settings.cancel.is_cancelled()
        })?;
        if is_cancelled {
            let fault = Fault { kind: FaultKind::Cancelled, span: Span::Unknown };
            return Err(spelter::Error::Fault { report: format!("error: {fault}"), fault }.into());
        }
        let stayed = with_current_settings(|settings| settings.device.is_gpu())?;
        let stayed =
            stayed.then(|| spelter::DeviceEvent::Stayed { stage: 0, why: WHY_ON_CPU.into() });
        Report::record_step(self.name, bytes as u64, started.elapsed(), Vec::from_iter(stayed));
        Ok(())
    }
}
