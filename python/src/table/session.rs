//! A session of SQL that lasts from one call to the next.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::prelude::*;
use spelter::Settings;
use spelter_table::cluster::Site;
use spelter_table::{Error, ErrorKind, Result};

use super::cluster::Executors;
use super::frame::Frame;
use super::{Object, callables, run};

/// Calls take turns. No thread waits for one while it has the GIL.
#[pyclass(frozen, module = "spelter._native")]
pub struct Catalog {
    session: Mutex<spelter_sql::Session>,
    /// The thread whose turn it is.
    holder: Mutex<Option<ThreadId>>,
    /// The cluster that can reach the files which its statements name.
    pub site: Option<Site>,
}

impl Catalog {
    fn holder(&self) -> MutexGuard<'_, Option<ThreadId>> {
        self.holder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(
        &self,
        settings: &Settings,
        work: impl FnOnce(&mut spelter_sql::Session) -> Result<T>,
    ) -> Result<T> {
        let own = Some(thread::current().id());
        let mut session = loop {
            match self.session.try_lock() {
                Ok(session) => break session,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(_) if *self.holder() == own => {
                    return Err(Error::query("a statement cannot use the session that runs it"));
                }
                Err(_) if settings.cancel.is_cancelled() => {
                    return Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled"));
                }
                Err(_) => thread::sleep(Duration::from_micros(100)),
            }
        };
        *self.holder() = own;
        let result = work(&mut session);
        *self.holder() = None;
        result
    }

    fn changed<T: Send>(
        &self,
        change: impl FnOnce(&mut spelter_sql::Session) -> T + Send,
    ) -> PyResult<T> {
        run(|settings| self.with(settings, |session| Ok(change(session))))
    }
}

#[pymethods]
impl Catalog {
    #[new]
    #[pyo3(signature = (executors = None))]
    fn new(executors: Option<&Executors>) -> Catalog {
        let session = spelter_sql::Session::new(Settings::default());
        Catalog {
            session: Mutex::new(session),
            holder: Mutex::default(),
            site: executors.map(|it| it.0.clone()),
        }
    }

    /// `value` is a `Frame`, or can be called.
    fn register(&self, name: &str, value: &Object<'_>) -> PyResult<()> {
        match callables::of(value)? {
            Some(callable) => self.changed(|session| session.define(name, callable)),
            None => {
                let table = value.cast::<Frame>()?.get().0.clone();
                self.changed(|session| session.register(name, table))
            }
        }
    }

    fn unregister(&self, name: &str) -> PyResult<bool> {
        self.changed(|session| session.unregister(name) | session.undefine(name))
    }

    fn tables(&self) -> PyResult<Vec<String>> {
        self.changed(|session| session.names())
    }
}
