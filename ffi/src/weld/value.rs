//! Contexts, which own the results of their runs, and values, which keep their context alive.

use std::ffi::c_void;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use engine::{CValue, FaultKind, Program, Settings};

use super::conf::WeldConf;
use super::error::{Code, WeldError, guard};

/// One counted reference to a context.
#[derive(Clone)]
pub struct WeldContext(Arc<Context>);

struct Context {
    settings: Settings,
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    values: Vec<CValue>,
    bytes: u64,
}

pub struct WeldValue {
    data: *const c_void,
    /// The run that made it, unless it is the caller's.
    origin: Option<(i64, WeldContext)>,
}

impl WeldContext {
    fn results(&self) -> MutexGuard<'_, Results> {
        self.0.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a program in the memory that earlier results have left.
    ///
    /// # Safety
    /// `argument`'s data is null, or a C struct of the program's parameters.
    pub unsafe fn run(
        &self,
        program: &Program,
        argument: &WeldValue,
    ) -> Result<WeldValue, WeldError> {
        static RUNS: AtomicI64 = AtomicI64::new(0);
        let (mut settings, limit) = (self.0.settings.clone(), self.0.settings.memory_limit);
        settings.memory_limit -= self.results().bytes;
        // SAFETY: by this function's contract.
        let value = unsafe { program.run_c(argument.data, &settings) }.map_err(WeldError::run)?;
        let (data, wanted, mut results) = (value.as_ptr(), value.bytes(), self.results());
        // Another thread may have used this context in the meantime.
        if wanted > limit - results.bytes {
            let why = FaultKind::OutOfMemory { wanted, limit };
            return Err(WeldError::new(Code::OutOfMemory, format!("error: {why}")));
        }
        results.bytes += wanted;
        results.values.push(value);
        Ok(WeldValue { data, origin: Some((RUNS.fetch_add(1, Ordering::Relaxed), self.clone())) })
    }
}

#[unsafe(no_mangle)]
extern "C" fn weld_context_new(conf: Option<&WeldConf>) -> Option<Box<WeldContext>> {
    guard(None, || {
        let settings = conf.ok_or_else(|| WeldError::null("configuration"))?.parse()?.settings;
        Ok(Box::new(WeldContext(Arc::new(Context { settings, results: Mutex::default() }))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn weld_context_memory_usage(context: Option<&WeldContext>) -> i64 {
    context.map_or(-1, |context| context.results().bytes as i64)
}

#[unsafe(no_mangle)]
extern "C" fn weld_context_free(_context: Option<Box<WeldContext>>) {}

#[unsafe(no_mangle)]
extern "C" fn weld_value_new(data: *const c_void) -> Box<WeldValue> {
    Box::new(WeldValue { data, origin: None })
}

#[unsafe(no_mangle)]
extern "C" fn weld_value_data(value: Option<&WeldValue>) -> *mut c_void {
    value.map_or(std::ptr::null(), |value| value.data).cast_mut()
}

#[unsafe(no_mangle)]
extern "C" fn weld_value_run(value: Option<&WeldValue>) -> i64 {
    value.and_then(|value| value.origin.as_ref()).map_or(-1, |&(run, _)| run)
}

#[unsafe(no_mangle)]
extern "C" fn weld_value_context(value: Option<&WeldValue>) -> Option<Box<WeldContext>> {
    value?.origin.as_ref().map(|(_, context)| Box::new(context.clone()))
}

#[unsafe(no_mangle)]
extern "C" fn weld_value_free(_value: Option<Box<WeldValue>>) {}
