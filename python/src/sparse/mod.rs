//! The sparse library's handles, which `spelter.sparse` wraps in the classes that users see.
//!
//! | Module | Job |
//! |---|---|
//! | `matrix` | The one handle of matrices and vectors |
//! | `assoc` | The handle of associative arrays |
//! | `operators` | Names and Python's functions as operators, monoids and semirings |
//! | `graph` | Algorithms and vertex programs |
//! | `rounds` | The state of `iterate` |
//! | `arrays` | NumPy's arrays and scalars, in and out |

mod arrays;
mod assoc;
mod graph;
mod matrix;
mod operators;
mod rounds;

use pyo3::intern;
use pyo3::prelude::*;
use spelter_sparse::Matrix;

pub use self::arrays::{column_of, literal_of, numpy_of, numpy_taking, scalar_object};
use self::matrix::Sparse;
pub use self::operators::{monoid_of, operator_of, semiring_of};

type Object<'py> = Bound<'py, PyAny>;

const MODULE: &str = "spelter.sparse";

/// Whether it is a `Matrix` or a `Vector`.
pub fn is_sparse(object: &Object<'_>) -> bool {
    object.get_type().hasattr(intern!(object.py(), "_as_sparse")).unwrap_or(false)
}

/// From whatever `spelter.sparse.matrix` takes.
pub fn matrix_of(object: &Object<'_>) -> PyResult<Matrix> {
    let made = object.py().import(MODULE)?.call_method1("matrix", (object,))?;
    Ok(made.getattr(intern!(object.py(), "_handle"))?.cast::<Sparse>()?.get().0.clone())
}

pub fn matrix_object(py: Python<'_>, matrix: Matrix) -> PyResult<Object<'_>> {
    py.import(MODULE)?.call_method1("Matrix", (Sparse(matrix),))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<assoc::Keyed>()?;
    module.add_class::<Sparse>()?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<rounds::CarriedSparse>()?;
    Ok(())
}
