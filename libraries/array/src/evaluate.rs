//! Evaluation.

use spelter::Fragment;

use crate::{Array, Error, Report, Result};

/// Computes the arrays in one plan. Each then remembers its value.
pub fn evaluate(_arrays: &[&Array]) -> Result<()> {
    Err(Error::Unsupported("evaluation".into()))
}

/// As [`evaluate`], and then each `(value, destination)` has the value written over the elements of
/// the destination, an evaluated array of the same shape and type. All values are those from before
/// any write, and a later write wins. An output or a value may be left in a destination's memory
/// only if it is that destination's value; check [`Array::raw`].
///
/// # Safety
/// The destinations are writable, and nothing else uses them during the call. No handle that reads
/// their memory, other than `outputs` and the values, is used afterwards as if it had not changed.
pub unsafe fn evaluate_into(outputs: &[&Array], _writes: &[(&Array, &Array)]) -> Result<()> {
    evaluate(outputs)
}

/// What [`evaluate`] would do. It compiles, but runs nothing.
pub fn explain(_arrays: &[&Array]) -> Result<Report> {
    Err(Error::Unsupported("evaluation".into()))
}

/// How many kernels this process has compiled.
pub fn compiled_kernels() -> u64 {
    0
}

impl<'a> Array<'a> {
    /// Evaluates it if its graph has reached the budget. A long loop should call this on each new
    /// array: cuts then fall at the same place in its body, so kernels are reused.
    pub fn cut_if_large(&self) -> Result<()> {
        Ok(())
    }

    /// Evaluates the arguments, and runs a whole-vector program on them at once. An array with no
    /// axes is a scalar if the parameter is one, and any other is a vector in C order. The result is
    /// flattened: each scalar gives an array with no axes, and each column of a vector one with one.
    pub fn run(_fragment: &Fragment, _args: &[&Array<'a>]) -> Result<Vec<Array<'a>>> {
        Err(Error::Unsupported("evaluation".into()))
    }

    /// Bounds on the elements of an integer array, from its type and how it was made.
    pub fn known_range(&self) -> Option<(i128, i128)> {
        None
    }
}
