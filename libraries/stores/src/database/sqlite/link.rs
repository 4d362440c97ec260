//! Connections, and their errors as ours.

use std::time::Duration;

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use spelter::Cancel;
use spelter_table::{Error, Result};

use super::Sqlite;
use super::decode::shown;
use crate::database::gather::misfit;
use crate::parallel::cancelled;
use crate::problem::in_file;

/// A function of a column's name, its type and a value, which fails. See [`super::dialect`].
pub const MISFIT: &str = "spelter_misfit";
/// How long another's write is waited for.
const PATIENCE: Duration = Duration::from_secs(5);
/// SQLite's instructions between two looks at whether the run was cancelled.
const POLL_STEPS: i32 = 100_000;

impl Sqlite {
    pub(super) fn link(&self, may_create: bool, cancel: &Cancel) -> Result<Connection> {
        if !may_create {
            std::fs::metadata(&self.path).map_err(|why| in_file(&self.path, why))?;
        }
        let (mut flags, cancel) = (OpenFlags::SQLITE_OPEN_NO_MUTEX, cancel.clone());
        // Even a reader may have to roll back what a writer that was killed left half done.
        flags |= OpenFlags::SQLITE_OPEN_READ_WRITE;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, may_create);
        let open = || {
            let mut link = Connection::open_with_flags(&self.path, flags)?;
            link.busy_timeout(PATIENCE)?;
            link.progress_handler(POLL_STEPS, Some(move || cancel.is_cancelled()))?;
            link.create_scalar_function(MISFIT, 3, FunctionFlags::SQLITE_UTF8, |call| {
                let why = misfit(
                    &call.get::<String>(0)?,
                    call.get::<String>(1)?,
                    &shown(call.get_raw(2)),
                );
                Err::<bool, _>(rusqlite::Error::UserFunctionError(why.into()))
            })?;
            Ok(link)
        };
        open().map_err(|error| self.failure(error))
    }

    pub(super) fn failure(&self, error: rusqlite::Error) -> Error {
        match error {
            _ if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => cancelled(),
            rusqlite::Error::SqlInputError { msg, .. } => in_file(&self.path, msg),
            _ => in_file(&self.path, error),
        }
    }
}
