//! Fused calls and arrays on a GPU. A call that is given an array which is there leaves its results
//! there too, as lazy arrays.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use spelter::{Device, Settings};
use spelter_array::{has_placed_arrays, replace_settings, run_hosted};

use crate::call::Arguments;
use crate::containers::{self, Change};
use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, wrap};

type Object<'py> = Bound<'py, PyAny>;

pub fn named(name: &str) -> PyResult<Device> {
    name.parse().map_err(PyValueError::new_err)
}

/// Opens it. NVRTC may be in a Python package, where the system's loader would not look.
pub fn opened(py: Python<'_>, device: Device) -> PyResult<Device> {
    if device.is_gpu() && !device.is_open() {
        py.import("spelter._fuse.nvrtc")?;
        py.detach(|| device.open()).map_err(|why| PyValueError::new_err(why.to_string()))?;
    }
    Ok(device)
}

/// Whether any array among a call's arguments has been sent to a GPU.
#[inline]
pub fn has_placed(arguments: Arguments<'_, '_>) -> PyResult<bool> {
    let mut is_found = false;
    if has_placed_arrays() {
        let all = [arguments.leading.as_any(), arguments.args.as_any()];
        for given in all.into_iter().chain(arguments.kwargs.map(Bound::as_any)) {
            containers::visit(given, &mut |item| {
                is_found |= item.cast_exact::<Handle>().is_ok_and(|it| it.get().is_placed());
            })?;
        }
    }
    Ok(is_found)
}

/// Calls `body` with this thread's settings changed, so that it runs on `device` or is strict.
pub fn running_on<R>(
    device: Option<Device>,
    is_strict: bool,
    body: impl FnOnce() -> PyResult<R>,
) -> PyResult<R> {
    let changed = |settings: &Settings| {
        let device = device.unwrap_or(settings.device);
        (device != settings.device || device.is_gpu() && is_strict).then(|| {
            let mut settings = settings.clone();
            (settings.device, settings.strict) = (device, settings.strict || is_strict);
            Arc::new(settings)
        })
    };
    let Some(settings) = run_hosted(0, changed).or_raise()? else { return body() };
    let outer = replace_settings(Some(settings));
    let result = body();
    replace_settings(outer);
    result
}

/// An evaluated array on its way out of a call, which would make a handle into a NumPy array.
#[pyclass(frozen)]
struct Kept(Lazy);

fn array_in<'a, 'py>(item: &'a Object<'py>) -> Option<&'a Bound<'py, Handle>> {
    item.cast_exact::<Handle>().ok().filter(|it| !it.get().is_scalar())
}

/// A body's result, with its arrays evaluated on the GPU and hidden until [`revealed`].
pub fn kept(result: Object<'_>) -> PyResult<Object<'_>> {
    let (py, mut handles) = (result.py(), Vec::new());
    containers::visit(&result, &mut |item| handles.extend(array_in(item).cloned()))?;
    let values = handles.iter().map(|it| it.get().read()).collect::<PyResult<Vec<_>>>()?;
    let device = run_hosted(0, |settings| settings.device).or_raise()?;
    let placed = spelter_array::to_device(&values.iter().collect::<Vec<_>>(), device).or_raise()?;
    containers::map(&result, Change::Copies, &mut |item| {
        let position = handles.iter().position(|handle| handle.is(item));
        position.map(|at| Ok(Bound::new(py, Kept(placed[at].clone()))?.into_any())).transpose()
    })
}

pub fn revealed(result: Object<'_>) -> PyResult<Object<'_>> {
    containers::map(&result, Change::InPlace, &mut |item| match item.cast_exact::<Kept>() {
        Ok(kept) => Ok(Some(wrap(item.py(), kept.get().0.clone())?.into_any())),
        Err(_) => Ok(None),
    })
}

impl Handle {
    pub fn is_placed(&self) -> bool {
        has_placed_arrays()
            && self.storage().peek(|value| value.is_placed().then_some(())).is_some()
    }
}
