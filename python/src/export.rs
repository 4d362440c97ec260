//! Handles as real NumPy arrays and scalars, with no copy. The array and the handle stay aliases.

use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::containers::{self, Change};
use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, wrap_in};
use crate::storage::{Storage, Tenure};
use crate::{dtype, ndarray, stand_in};

/// Puts each storage's elements where NumPy would have them, in memory that no graph reads.
pub fn lay_out(py: Python<'_>, storages: &[&Rc<Storage>]) -> PyResult<()> {
    for storage in storages.iter().filter(|it| it.host.is_some() && !it.is_exposed()) {
        storage.open_scope().map_or(Ok(()), |scope| scope.settle(py))?;
    }
    // A selection is evaluated as it is, so it may take a second round to get memory of its own.
    for _ in 0..2 {
        let mut values = SmallVec::<[Lazy; 4]>::new();
        for (at, storage) in storages.iter().enumerate() {
            let is_repeated = || storages[..at].last().is_some_and(|it| Rc::ptr_eq(it, storage));
            if storage.host.is_none() && !storage.is_laid_out()? && !is_repeated() {
                values.push(storage.detach()?);
            }
        }
        if values.is_empty() {
            break;
        }
        spelter_array::evaluate(&values.iter().collect::<SmallVec<[_; 4]>>()).or_raise()?;
    }
    Ok(())
}

/// A result, or a tuple of them, in which a small view of a lazy array that nothing else can reach
/// is an array of its own. The rest of that one is then never computed.
pub fn without_unseen_bases(result: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    if ndarray::references(&result) > 1 {
        return Ok(result);
    }
    let Ok(tuple) = result.cast_exact::<PyTuple>() else {
        return Ok(narrowed(&result)?.unwrap_or(result));
    };
    let parts = tuple.iter_borrowed().map(|item| narrowed(&item));
    let parts = parts.collect::<PyResult<SmallVec<[_; 4]>>>()?;
    if parts.iter().all(Option::is_none) {
        return Ok(result);
    }
    let items = parts.into_iter().zip(tuple).map(|(part, item)| part.unwrap_or(item));
    PyTuple::new(result.py(), items).map(Bound::into_any)
}

fn narrowed<'py>(item: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    /// A smaller base costs too little to be worth results with other strides than NumPy's.
    const LEAST_BASE: usize = 1 << 14;
    let Some(view) = item.cast_exact::<Handle>().ok().map(Bound::get).filter(|it| it.is_view())
    else {
        return Ok(None);
    };
    let storage = view.storage();
    let is_unseen =
        ndarray::references(item) == 1 && Rc::strong_count(storage) == 1 && storage.host.is_none();
    let lazy_size =
        |it: &Lazy| Some(it.known_shape().filter(|_| it.raw().is_none())?.iter().product());
    let least = LEAST_BASE.max(4 * view.shape()?.iter().product::<usize>());
    if !is_unseen || !view.layout()?.is_distinct() || storage.peek(lazy_size) < Some(least) {
        return Ok(None);
    }
    let own = wrap_in(item.py(), view.read()?, &view.order())?;
    own.get().set_writable(item.py(), view.is_writable())?;
    Ok(Some(own.into_any()))
}

/// The real array or scalar for a handle.
pub fn real<'py>(handle: &Bound<'py, Handle>) -> PyResult<Bound<'py, PyAny>> {
    let (py, this) = (handle.py(), handle.get());
    if this.is_scalar() {
        return dtype::scalar(py, this.dtype(), this.storage().value()?.item().or_raise()?);
    }
    let storage = this.storage();
    let foreign = storage.host.as_ref().filter(|_| storage.tenure() == Some(Tenure::Foreign));
    if foreign.is_some() {
        this.await_arguments(py, this.is_writable())?;
    }
    // The twin of an argument is locked until the call is over.
    if let Some(twin) = this.twin().get().filter(|_| storage.host.is_none() || foreign.is_some()) {
        return Ok(twin.bind(py).clone());
    }
    lay_out(py, &[storage])?;
    let base = match foreign {
        Some(host) => host.array.bind(py).clone().into_any(),
        None => storage.expose(py)?,
    };
    // SAFETY: a handle's layout is within its storage's memory, which `base` keeps, and it is
    // writable only if that is.
    unsafe {
        ndarray::over(base, storage.address(), this.dtype(), this.layout()?, this.is_writable())
    }
}

/// As [`real`], but each later call gives the same object.
pub fn lasting<'py>(handle: &Bound<'py, Handle>) -> PyResult<Bound<'py, PyAny>> {
    let real = real(handle)?;
    if !handle.get().is_scalar() {
        _ = handle.get().twin().set(real.clone().unbind());
    }
    Ok(real)
}

/// Handles that have been made real together.
#[derive(Default)]
pub struct Exported<'py>(pub Vec<(Bound<'py, Handle>, Bound<'py, PyAny>)>);

impl<'py> Exported<'py> {
    /// Evaluates all handles within `things`, in one plan.
    pub fn of(py: Python<'py>, things: &[&Bound<'py, PyAny>]) -> PyResult<Exported<'py>> {
        let mut handles = Vec::new();
        for thing in things {
            containers::visit(thing, &mut |item| {
                handles.extend(item.cast_exact::<Handle>().ok().cloned())
            })?;
        }
        handles.sort_unstable_by_key(|it| (Rc::as_ptr(it.get().storage()), it.as_ptr()));
        handles.dedup_by_key(|handle| handle.as_ptr());
        let is_known =
            |it: &&Handle| it.is_scalar() && it.storage().peek(|it| it.get(&[])).is_some();
        let unknown = handles.iter().map(Bound::get).filter(|handle| !is_known(handle));
        lay_out(py, &unknown.map(Handle::storage).collect::<Vec<_>>())?;
        handles.sort_unstable_by_key(Bound::as_ptr);
        let pairs = handles.into_iter().map(|handle| real(&handle).map(|real| (handle, real)));
        pairs.collect::<PyResult<_>>().map(Exported)
    }

    pub fn has_arrays(&self) -> bool {
        self.0.iter().any(|(handle, _)| handle.get().ndim() > 0)
    }

    /// `thing` with real objects for its handles and stand-ins. Containers are copied if need be.
    pub fn within(&self, thing: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        containers::map(thing, Change::Copies, &mut |item| Ok(self.real_for(item)))
    }

    /// The real object, if `item` is one of the handles or a stand-in.
    pub fn real_for(&self, item: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        match self.0.binary_search_by_key(&item.as_ptr(), |(handle, _)| handle.as_ptr()) {
            Ok(at) => Some(self.0[at].1.clone()),
            Err(_) => stand_in::unwrapped(item),
        }
    }
}

/// `thing` with NumPy arrays and scalars for its lazy arrays, which may be within containers.
#[pyfunction]
pub fn plain<'py>(thing: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    Exported::of(thing.py(), &[thing])?.within(thing)
}

/// Computes lazy arrays in one plan, and gives NumPy arrays or scalars: one, or a tuple of several.
#[pyfunction]
#[pyo3(signature = (*arrays))]
pub fn evaluate<'py>(arrays: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let arrays = crate::proxies::real_within(arrays)?;
    if arrays.len()? == 1 { plain(&arrays.get_item(0)?) } else { plain(&arrays) }
}
