//! The table library's handles, which `spelter._table` wraps in the classes that users see.
//!
//! | Module | Job |
//! |---|---|
//! | `frame`, `node`, `comprehension`, `iterate` | Tables, expressions, comprehensions and loops |
//! | `stored` | Single columns in and out, for pandas |
//! | `queries`, `session`, `database`, `callables` | SQL, files and databases, and users' functions in SQL |
//! | `sets`, `cluster` | Key-value sets, and Spark |
//! | `transducers`, `supersteps`, `interrupts` | Users' operators, and Ctrl-C on the threads that run them |
//! | `capsules`, `values`, `arrays` | Arrow's protocol, Python's values, and arrays, in and out |
//! | `open`, `offers`, `relations` | Queries as lazy arrays, and lazy arrays as tables |

mod arrays;
mod callables;
mod capsules;
mod cluster;
mod comprehension;
mod database;
mod frame;
mod interrupts;
mod iterate;
mod node;
mod offers;
mod open;
mod queries;
mod relations;
mod session;
mod sets;
mod stored;
mod supersteps;
mod transducers;
mod values;

use std::cell::RefCell;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use spelter::Settings;
use spelter_table::{Error, ErrorKind, Result};

pub use self::callables::of as callable_of;
pub use self::frame::Frame;
pub use self::node::Node;
pub use self::offers::offered;
pub use self::values::{literal, plain_values};
use crate::error::OrRaise;

type Object<'py> = Bound<'py, PyAny>;

thread_local! {
    /// What Python raised within the library, whose own error then only stands for it.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

const STAND_IN: &str = "Python raised an exception";

/// Keeps an exception until the call that Python made of us ends.
fn carried(error: PyErr) -> String {
    RAISED.set(Some(error));
    STAND_IN.into()
}

pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for Result<T> {
    fn raise(self) -> PyResult<T> {
        match (self, RAISED.take()) {
            (Err(error), Some(raised)) if error.message == STAND_IN => Err(raised),
            (result, _) => result.map_err(|error| Python::attach(|py| exception(py, &error))),
        }
    }
}

/// That of a query which was run for an array.
pub fn array_exception(error: Box<dyn std::error::Error + Send + Sync>) -> PyErr {
    let error = Error::from(spelter_array::Error::Supplier(error));
    Err::<(), _>(error).raise().expect_err("it is an error")
}

#[cold]
fn exception(py: Python<'_>, error: &Error) -> PyErr {
    if error.kind == ErrorKind::Cancelled {
        // The signal that cancelled the run is still pending.
        return py.check_signals().err().unwrap_or_else(|| PyKeyboardInterrupt::new_err(()));
    }
    if let Some(raised) = error.cause.as_ref().and_then(|it| it.downcast_ref::<PyErr>()) {
        if error.kind == ErrorKind::Query {
            let note = error.to_string();
            _ = raised.value(py).call_method1("add_note", (note.trim_start_matches("error: "),));
        }
        return raised.clone_ref(py);
    }
    if let Some(refusal) = error.cause.as_ref().and_then(|it| it.downcast_ref()) {
        return crate::error::engine_exception(refusal, &error.message);
    }
    let (kind, report) = (format!("{:?}", error.kind), error.to_string());
    let arguments = (kind, report.strip_prefix("error: ").unwrap_or(&report));
    let made =
        py.import("spelter._table.errors").and_then(|it| it.call_method1("exception", arguments));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// Runs with this thread's settings and without the GIL, until it is done or Ctrl-C stops it. So the
/// GIL is free whenever a worker drops a foreign buffer whose owner needs it.
pub fn run<R: Send>(work: impl FnOnce(&Settings) -> Result<R> + Send) -> PyResult<R> {
    spelter_array::run_hosted(u64::MAX, work).or_raise()?.raise()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<frame::Frame>()?;
    module.add_class::<node::Node>()?;
    module.add_class::<database::Store>()?;
    module.add_class::<cluster::Executors>()?;
    module.add_class::<sets::SetDomain>()?;
    module.add_class::<sets::SharedSet>()?;
    module.add_class::<sets::TaskCall>()?;
    module.add_class::<sets::TaskProducer>()?;
    module.add_class::<sets::TaskRequest>()?;
    module.add_class::<callables::Translations>()?;
    module.add_class::<session::Catalog>()?;
    module.add_class::<transducers::Operator>()?;
    module.add_class::<stored::Chunks>()?;
    module.add_class::<open::Open>()?;
    module.add_class::<open::Rows>()?;
    module.add_function(wrap_pyfunction!(iterate::iterate_frames, module)?)?;
    module.add_function(wrap_pyfunction!(iterate::settle_frame, module)?)?;
    offers::register(module)?;
    module.add_class::<comprehension::Tail>()?;
    module.add_class::<comprehension::Rows>()?;
    module.add_class::<comprehension::Binding>()
}
