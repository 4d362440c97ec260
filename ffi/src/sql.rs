//! SQL sessions, and the parameters of their queries.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spelter_sql::Parameters;
use spelter_table::{DataType, Shape, Value};

use crate::plans::Fragment;
use crate::pointers::{free, give, items, needed, string};
use crate::settings::{Settings, with_settings};
use crate::status::{Failure, Status, guard};
use crate::tables::Table;

/// Lets a session's queries read any file that the process can.
pub const SPELTER_READ_FILES: u32 = 1;
/// Lets a session's COPY statements write any file that the process can.
pub const SPELTER_WRITE_FILES: u32 = 2;

/// Named tables and views. Calls on one session take turns.
pub struct Session {
    tables: Mutex<spelter_sql::Session>,
    /// Those of the call in progress, for opening files.
    settings: Arc<Mutex<engine::Settings>>,
}

/// The value of a `?`, a `$1` or a `$name`. It is copied, and never becomes part of the text.
#[repr(C)]
pub struct Parameter {
    /// Without its `$`. Those that have null here are numbered from 1.
    pub name: *const c_char,
    /// "bool", "i32", "i64", "f64", "text" for a C string in UTF-8, "bytes", or the type in SQL of a
    /// vector or a matrix, such as "FLOAT[128]", for its floats row after row.
    pub r#type: *const c_char,
    /// Null for SQL's NULL.
    pub value: *const c_void,
    /// In bytes. Only for "bytes", vectors and matrices.
    pub length: usize,
}

impl Parameter {
    /// # Safety
    /// Its pointers are as their comments say.
    unsafe fn bound(&self) -> Result<spelter_sql::Parameter, Failure> {
        // SAFETY: by this function's contract.
        let ty = match unsafe { string(self.r#type, "type") }? {
            "bool" => DataType::Bool,
            "i32" => DataType::I32,
            "i64" => DataType::I64,
            "f64" => DataType::F64,
            "text" => DataType::String,
            "bytes" => DataType::Binary,
            other if let Ok(ty @ DataType::Tensor(_)) = other.parse() => ty,
            other => {
                return Err(Failure::invalid(format!("a parameter cannot be of type `{other}`")));
            }
        };
        let at = self.value;
        if at.is_null() {
            return Ok(spelter_sql::Parameter::Value(Value::Null, DataType::Null));
        }
        // SAFETY: it points to a value of that type.
        let value = unsafe {
            match ty {
                DataType::Bool => Value::Bool(at.cast::<u8>().read() != 0),
                DataType::I32 => Value::Integer(at.cast::<i32>().read_unaligned().into()),
                DataType::I64 => Value::Integer(at.cast::<i64>().read_unaligned().into()),
                DataType::F64 => Value::Float(at.cast::<f64>().read_unaligned()),
                DataType::String => Value::text(string(at.cast(), "value")?),
                _ => Value::Bytes(items(at.cast::<u8>(), self.length, "value")?.into()),
            }
        };
        if let (Value::Bytes(bytes), DataType::Tensor(tensor)) = (&value, &ty) {
            let has_a_side = tensor.shape != Shape::Matrix(None, None);
            if !has_a_side || tensor.split(bytes).is_err() {
                let length = self.length;
                return Err(Failure::invalid(format!(
                    "{length} bytes have no one shape as a {ty}"
                )));
            }
        }
        Ok(spelter_sql::Parameter::Value(value, ty))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A session with no tables. `access` is 0, or SPELTER_READ_FILES and SPELTER_WRITE_FILES or'ed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_session_new(
    access: u32,
    out: Option<&mut MaybeUninit<*mut Session>>,
) -> Status {
    give(out, || {
        if access & !(SPELTER_READ_FILES | SPELTER_WRITE_FILES) != 0 {
            return Err(Failure::invalid(format!("{access} is no kind of access")));
        }
        let mut session = spelter_sql::Session::new(engine::Settings::default());
        let settings = Arc::new(Mutex::new(session.settings.clone()));
        if access & SPELTER_READ_FILES != 0 {
            let settings = settings.clone();
            session = session.with_files(Arc::new(move |format, paths, options| {
                spelter_stores::open_with(format, paths, options, &locked(&settings))
            }));
        }
        if access & SPELTER_WRITE_FILES != 0 {
            session = session.with_writer(Arc::new(spelter_stores::write));
        }
        Ok(Session { tables: Mutex::new(session), settings })
    })
}

/// Gives a table a name, in place of any other that has it. The handle may then be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_session_register(
    session: Option<&Session>,
    name: *const c_char,
    table: Option<&Table>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a string.
        let name = unsafe { string(name, "name") }?;
        locked(&needed(session, "session")?.tables)
            .register(name, needed(table, "table")?.0.clone());
        Ok(())
    })
}

/// Gives a name to a fragment from scalars to a scalar, as a function for the session's queries. A
/// null argument gives null. The handle may then be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_session_define(
    session: Option<&Session>,
    name: *const c_char,
    function: Option<&Fragment>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a string.
        let name = unsafe { string(name, "name") }?;
        locked(&needed(session, "session")?.tables).define(name, &needed(function, "function")?.0);
        Ok(())
    })
}

/// Runs a script. If its last statement is a query, `out` is that table, checked but not yet run,
/// and otherwise null. `out` itself may be null. The settings are for statements that run at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_sql(
    settings: Option<&Settings>,
    session: Option<&Session>,
    text: *const c_char,
    parameters: *const Parameter,
    count: usize,
    out: Option<&mut MaybeUninit<*mut Table>>,
) -> Status {
    let out = out.map(|out| out.write(std::ptr::null_mut()));
    guard(|| {
        // SAFETY: the caller passes a string, and that many parameters.
        let (text, given) =
            unsafe { (string(text, "text")?, items(parameters, count, "parameters")?) };
        let mut parameters = Parameters::default();
        for parameter in given {
            // SAFETY: each is as its type says.
            let value = unsafe { parameter.bound() }?;
            if parameter.name.is_null() {
                parameters.positional.push(value);
            } else {
                // SAFETY: likewise.
                parameters.named.push((unsafe { string(parameter.name, "name") }?.into(), value));
            }
        }
        let session = needed(session, "session")?;
        let mut tables = locked(&session.tables);
        tables.settings = with_settings(settings, |settings| Ok(settings.clone()))?;
        *locked(&session.settings) = tables.settings.clone();
        if let (Some(table), Some(out)) = (tables.run(text, &parameters)?, out) {
            *out = Box::into_raw(Box::new(Table(table)));
        }
        Ok(())
    })
}

/// Null is allowed. Its tables stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_session_free(session: Option<Box<Session>>) {
    free(session);
}
