//! Whether a translation of a Python function still applies, and what it reads from Python now.
//!
//! `spelter._kernel` says which objects a translation relied on. Each call checks those again, and
//! gathers the parameters among them.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use spelter_array::DType;

use crate::dtype;
use crate::handle::{Handle, Lazy};

type Object<'py> = Bound<'py, PyAny>;

/// Beyond this, a function's oldest translation is dropped.
const MAX_VARIANTS: usize = 32;

pub struct Guards(Vec<(usize, Step)>);

/// What to do with the object in a slot. See `outside.py`.
enum Step {
    /// Fills the next slot with what this function gives for it.
    Get(Py<PyAny>),
    Same(Py<PyAny>),
    Type(Py<PyAny>),
    Number(DType),
    Array {
        dtype: DType,
        ndim: usize,
        is_whole: bool,
    },
}

pub enum Parameter<'py> {
    Number(Lazy),
    Array { handle: Bound<'py, Handle>, is_whole: bool },
}

#[derive(Default)]
pub struct Parameters<'py> {
    pub values: SmallVec<[Parameter<'py>; 8]>,
    pub has_lazy_array: bool,
}

impl Step {
    fn of(kind: &str, detail: Object<'_>) -> PyResult<Step> {
        Ok(match kind {
            "get" => Step::Get(detail.unbind()),
            "same" => Step::Same(detail.unbind()),
            "type" => Step::Type(detail.unbind()),
            "number" => Step::Number(dtype::of(&detail)?),
            _ => {
                let (dtype, ndim): (Object, usize) = detail.extract()?;
                Step::Array { dtype: dtype::of(&dtype)?, ndim, is_whole: kind == "whole" }
            }
        })
    }
}

/// A Python number, whose class has been checked, unless another dtype is the right one for it.
fn number(object: &Object<'_>, dtype: DType) -> Option<Lazy> {
    Some(match dtype {
        DType::Bool => Lazy::scalar(object.extract::<bool>().ok()?),
        DType::I64 => Lazy::scalar(object.extract::<i64>().ok()?),
        DType::U64 => Lazy::scalar(object.extract::<u64>().ok().filter(|&it| it >> 63 == 1)?),
        _ => Lazy::scalar(object.extract::<f64>().ok()?),
    })
}

impl Guards {
    pub fn of(steps: Vec<(String, usize, Object<'_>)>) -> PyResult<Guards> {
        let step = |(kind, slot, detail): (String, _, _)| Ok((slot, Step::of(&kind, detail)?));
        steps.into_iter().map(step).collect::<PyResult<_>>().map(Guards)
    }

    /// Nothing, if the translation does not apply to these objects.
    pub fn parameters<'py>(&self, roots: &Bound<'py, PyTuple>) -> Option<Parameters<'py>> {
        let mut slots: SmallVec<[Object; 32]> = roots.iter().collect();
        let mut found = Parameters::default();
        for (slot, step) in &self.0 {
            let (py, object) = (roots.py(), slots.get(*slot)?);
            match *step {
                Step::Get(ref getter) => slots.push(getter.bind(py).call1((object,)).ok()?),
                Step::Same(ref known) if object.is(known) => {}
                Step::Same(ref known) => {
                    let is_alike = object.get_type().is(known.bind(py).get_type());
                    (is_alike && object.eq(known).ok()?).then_some(())?;
                }
                Step::Type(ref class) => object.get_type().is(class).then_some(())?,
                Step::Number(dtype) => found.values.push(Parameter::Number(number(object, dtype)?)),
                Step::Array { dtype, ndim, is_whole } => {
                    let handle = Handle::of(object).ok()?;
                    (handle.get().dtype() == dtype && handle.get().ndim() == ndim).then_some(())?;
                    found.has_lazy_array |= object.is_exact_instance_of::<Handle>();
                    found.values.push(Parameter::Array { handle, is_whole });
                }
            }
        }
        Some(found)
    }
}

/// The translations of one function, the newest first.
pub struct Known<T>(Mutex<Arc<[Arc<T>]>>);

impl<T> Default for Known<T> {
    fn default() -> Known<T> {
        Known(Mutex::default())
    }
}

impl<T> Known<T> {
    /// The first that `fits`, or else a new one.
    pub fn fitting<'py>(
        &self,
        fits: impl Fn(&T) -> Option<Parameters<'py>>,
        translate: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<(Arc<T>, Parameters<'py>)> {
        // The list is replaced whole, so no lock is held while Python runs.
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().clone();
        if let Some(found) = known.iter().find_map(|it| Some((it, fits(it)?))) {
            return Ok((found.0.clone(), found.1));
        }
        let new = Arc::new(translate()?);
        let parameters = fits(&new).ok_or_else(|| {
            PyRuntimeError::new_err("something that the kernel reads changes each time it is read")
        })?;
        let newest = [&new].into_iter().chain(known.iter()).take(MAX_VARIANTS);
        let _replaced = std::mem::replace(&mut *lock(), newest.cloned().collect());
        Ok((new, parameters))
    }
}
