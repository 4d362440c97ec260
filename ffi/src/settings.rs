//! Settings and cancellation. An evaluation takes a copy, so no lock is held while it runs.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::pointers::{free, give, needed, string};
use crate::status::{Failure, Status, guard};

/// How plans are compiled and run, and the means to cancel them.
pub struct Settings(Mutex<engine::Settings>);

fn locked(settings: Option<&Settings>) -> Result<MutexGuard<'_, engine::Settings>, Failure> {
    Ok(needed(settings, "settings")?.0.lock().unwrap_or_else(PoisonError::into_inner))
}

pub(crate) fn with_settings<T>(
    settings: Option<&Settings>,
    body: impl FnOnce(&engine::Settings) -> Result<T, Failure>,
) -> Result<T, Failure> {
    if settings.is_none() {
        return body(engine::Settings::ambient()?);
    }
    let copy = locked(settings)?.clone();
    body(&copy)
}

/// The defaults, changed by SPELTER_THREADS, SPELTER_ISA, SPELTER_MEMORY_LIMIT and SPELTER_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_settings_new(out: Option<&mut MaybeUninit<*mut Settings>>) -> Status {
    give(out, || Ok(Settings(Mutex::new(engine::Settings::from_env()?))))
}

/// Sets "threads", "isa" or "memory_limit" from text such as "4", "avx2" or "1.5GiB". For a GPU
/// there are "device" ("gpu"), "device_memory", "strict" and "keep_on_device" ("true").
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_settings_set(
    settings: Option<&Settings>,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes two strings.
        let (name, value) = unsafe { (string(name, "name")?, string(value, "value")?) };
        Ok(locked(settings)?.set(name, value)?)
    })
}

/// Stops the evaluations that have these settings, from any thread. Later ones stop too, until
/// `spelter_resume`.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_cancel(settings: Option<&Settings>) -> Status {
    guard(|| locked(settings).map(|settings| settings.cancel.cancel()))
}

/// Lets evaluations that start from now on run again after `spelter_cancel`.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_resume(settings: Option<&Settings>) -> Status {
    guard(|| {
        let mut settings = locked(settings)?;
        // Otherwise the evaluations that are running could no longer be cancelled.
        if settings.cancel.is_cancelled() {
            settings.cancel = engine::Cancel::default();
        }
        Ok(())
    })
}

/// Null is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_settings_free(settings: Option<Box<Settings>>) {
    free(settings);
}
