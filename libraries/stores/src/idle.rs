//! Connections that are kept between uses, by the process that opened them.

use std::fmt;
use std::sync::{Mutex, PoisonError};

const MOST_KEPT: usize = 8;

/// After a fork its parent still has the socket, so the child neither uses nor closes it.
struct Owned<T> {
    process: u32,
    connection: Option<T>,
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.connection.take());
        }
    }
}

pub struct Idle<T>(Mutex<Vec<Owned<T>>>);

impl<T> Idle<T> {
    /// The server may have closed it since.
    pub fn take(&self) -> Option<T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|it| it.process == std::process::id());
        all.pop()?.connection.take()
    }

    pub fn keep(&self, connection: T) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() < MOST_KEPT {
            all.push(Owned { process: std::process::id(), connection: Some(connection) });
        }
    }
}

impl<T> Default for Idle<T> {
    fn default() -> Idle<T> {
        Idle(Mutex::default())
    }
}

impl<T> fmt::Debug for Idle<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Idle")
    }
}
