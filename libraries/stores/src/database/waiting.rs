//! A driver's futures run on the thread that waits for them, so no thread outlives a query.

use std::future::IntoFuture;
use std::pin::pin;
use std::time::Duration;

use spelter::Cancel;
use spelter_table::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::parallel::cancelled;

const POLL: Duration = Duration::from_millis(50);

/// Runs the futures of one connection.
pub struct Waiter(Option<Runtime>);

impl Waiter {
    pub fn new() -> Result<Waiter> {
        let runtime = Builder::new_current_thread().enable_all().build();
        runtime.map(|it| Waiter(Some(it))).map_err(|why| Error::data(format!("no socket: {why}")))
    }

    pub fn wait<T>(&self, cancel: &Cancel, work: impl IntoFuture<Output = T>) -> Result<T> {
        self.0.as_ref().expect("it is not dropped").block_on(async {
            let mut work = pin!(work.into_future());
            while !cancel.is_cancelled() {
                if let Ok(result) = tokio::time::timeout(POLL, &mut work).await {
                    return Ok(result);
                }
            }
            Err(cancelled())
        })
    }
}

impl Drop for Waiter {
    /// It would otherwise wait for a host's name that is still being looked up.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
