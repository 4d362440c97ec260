//! The extension module `spelter._native`. It adds mutation and aliasing to the array library's
//! immutable values, and translates between them and NumPy.
//!
//! | Module | Job |
//! |---|---|
//! | `handle`, `storage`, `layout`, `elements` | A mutable array, and what its views share |
//! | `fuse`, `call`, `scope`, `readers`, `other_names`, `escapes` | A fused function, and the arguments that one call borrows |
//! | `class`, `attributes`, `disguise`, `operators`, `ufunc`, `indexing` | The protocols of `Array` |
//! | `hooks`, `quick_hook`, `memo` | What the rewritten code of a fused function asks |
//! | `stand_in`, `dispatch`, `functions`, `hand_over` | NumPy's functions: dispatched, compiled or handed over |
//! | `kernel`, `guards`, `text`, `explain` | Calls of kernels, scans and text programs; what `explain` presents |
//! | `rounds` | The arrays that `iterate` carries |
//! | `proxies` | What is lazy in a fused call but is no array, such as a pandas frame |
//! | `table` | Tables, SQL and files |
//! | `sparse` | Sparse matrices, and what is built on them |
//! | `rdf` | RDF graphs, and pairs of a graph and a table |
//! | `operand`, `export`, `ndarray`, `dtype`, `containers` | Python's objects, in and out |
//! | `runner`, `trace`, `error`, `gil` | Settings, the GIL, Ctrl-C, `explain` and exceptions |

mod attributes;
mod call;
mod class;
mod containers;
mod device;
mod disguise;
mod dispatch;
mod dtype;
mod elements;
mod error;
mod escapes;
mod explain;
mod export;
mod functions;
mod fuse;
mod gil;
mod guards;
mod hand_over;
mod handle;
mod hooks;
mod indexing;
mod kernel;
mod layout;
mod memo;
mod ndarray;
mod operand;
mod operators;
mod other_names;
mod proxies;
mod quick_hook;
mod rdf;
mod readers;
mod rounds;
mod runner;
mod scope;
mod sparse;
mod stand_in;
mod storage;
mod table;
mod text;
mod trace;
mod ufunc;

use pyo3::prelude::*;

/// Tracing makes and frees small objects by the hundred, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The compiled `functions` or `methods`, by NumPy's names.
fn table<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("spelter._native")?.getattr(name)
}

/// What a module of implementations in Python has for `key`, or `None`.
fn lookup<'py>(
    py: Python<'py>,
    module: &str,
    key: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import(module)?.call_method1("lookup", (key,))
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    runner::warm_up();
    // This loads NumPy's C API, which would otherwise delay the first call.
    ndarray::class(py);
    spelter_array::set_runner(runner::run);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("HandOver", py.get_type::<error::HandOver>())?;
    module.add("StrictError", py.get_type::<error::StrictError>())?;
    module.add("namespace", stand_in::stand_in(stand_in::numpy(py)?)?)?;
    module.add_class::<handle::Handle>()?;
    module.add_class::<fuse::Fused>()?;
    module.add_class::<text::Text>()?;
    module.add_class::<rounds::CarriedArrays>()?;
    module.add("USUAL_LIMIT", spelter::Loop::USUAL_LIMIT)?;
    attributes::install(py)?;

    macro_rules! add {
        ($($function:path),*) => { $(module.add_function(wrap_pyfunction!($function, module)?)?;)* };
    }
    add!(export::evaluate, export::plain, operand::lazy, operand::snapshot, operand::borrow);
    add!(stand_in::stand_in, dispatch::call);
    add!(fuse::is_fusing, class::is_writable, runner::push_settings, runner::pop_settings);
    add!(explain::record);
    hooks::register(module)?;
    proxies::register(module)?;
    kernel::register(module)?;
    table::register(module)?;
    sparse::register(module)?;
    rdf::register(module)?;

    let (functions, methods) = (PyModule::new(py, "functions")?, PyModule::new(py, "methods")?);
    functions::register(&functions, &methods)?;
    module.add("functions", functions)?;
    module.add("methods", methods)
}
