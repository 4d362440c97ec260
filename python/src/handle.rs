//! A mutable array over immutable values: a storage, and the views and reshapes that lead from it.
//!
//! Reads, writes and aliases behave as NumPy's. Python's protocols are in `class`.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use spelter_array::numpy::{self as np, Casting};
use spelter_array::{DType, Shape, View};

use crate::error::{OrRaise, hand_over};
use crate::layout::{Layout, Order};
use crate::scope::Scope;
use crate::storage::{Storage, Tenure, detached, evaluated};
use crate::{ndarray, scope};

pub type Lazy = spelter_array::Array<'static>;

/// A longer chain of steps is replaced by one that goes straight to the same memory.
const MAX_STEPS: usize = 4;

/// A lazy array, which behaves like the NumPy array or scalar that it stands for.
#[pyclass(frozen, sequence, name = "Array", module = "spelter")]
pub struct Handle {
    storage: Rc<Storage>,
    alias: OnceCell<Box<Alias>>,
    is_scalar: bool,
    is_writable: Cell<bool>,
    /// The real array that it came from, or has become.
    twin: OnceCell<Py<PyAny>>,
    /// NumPy drops an error from the buffer protocol, and then asks again by `__array__`.
    pub(crate) was_interrupted: Cell<bool>,
}

// SAFETY: a handle exists only within a Python object, and is used and dropped with the GIL held:
// this crate puts none into a closure that runs without the GIL.
unsafe impl Sync for Handle {}
// SAFETY: as above.
unsafe impl Send for Handle {}

struct Alias {
    steps: SmallVec<[Step; 1]>,
    layout: Layout,
    /// What `x.shape = ..` has put in its place.
    successor: OnceCell<Box<Alias>>,
}

#[derive(Clone)]
enum Step {
    View(View),
    Reshape(Shape),
}

impl Step {
    fn apply(&self, value: &Lazy) -> PyResult<Lazy> {
        match self {
            Step::View(view) => value.view(view).or_raise(),
            Step::Reshape(shape) => value.reshape(shape).or_raise(),
        }
    }

    /// `whole`, with `part` in the elements that this step gives.
    fn update(&self, whole: &Lazy, part: &Lazy) -> PyResult<Lazy> {
        match self {
            Step::View(view) => whole.assign(view, part).or_raise(),
            Step::Reshape(_) => part.reshape(whole.shape().or_raise()?).or_raise(),
        }
    }
}

/// A new array in C order.
pub fn wrap(py: Python<'_>, value: Lazy) -> PyResult<Bound<'_, Handle>> {
    wrap_in(py, value, &Order::C)
}

pub fn wrap_in<'py>(py: Python<'py>, value: Lazy, order: &Order) -> PyResult<Bound<'py, Handle>> {
    wrap_as(py, value, order, false)
}

#[inline]
fn wrap_as<'py>(
    py: Python<'py>,
    mut value: Lazy,
    order: &Order,
    is_scalar: bool,
) -> PyResult<Bound<'py, Handle>> {
    if scope::has_loans() {
        value = evaluated(value, order)?;
    }
    value.cut_if_large().or_raise()?;
    let storage = Storage::own(value, order.clone(), scope::current());
    Bound::new(py, Handle { is_scalar, ..Handle::whole(storage, !is_scalar) })
}

/// A result, as a ufunc or a reduction returns it: a scalar if it has no axes, or else `out`.
#[inline]
pub fn deliver<'py>(
    py: Python<'py>,
    value: Lazy,
    order: &Order,
    out: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let Some((out, target)) = out.map(output).transpose()?.flatten() else {
        let is_scalar = value.ndim() == 0;
        return Ok(wrap_as(py, value, order, is_scalar)?.into_any());
    };
    if value.shape().or_raise()? != target.get().shape()? {
        return Err(PyValueError::new_err("the output has the wrong shape"));
    }
    target
        .get()
        .write(py, np::cast(&value, target.get().dtype(), Casting::SameKind).or_raise()?)?;
    Ok(out)
}

/// The array that an `out=` names, if it names one, and a handle to it.
pub fn output<'py>(
    out: &Bound<'py, PyAny>,
) -> PyResult<Option<(Bound<'py, PyAny>, Bound<'py, Handle>)>> {
    let out = match out.cast_exact::<PyTuple>() {
        Ok(outs) if outs.len() == 1 => outs.get_item(0)?,
        _ => out.clone(),
    };
    if out.is_none() {
        return Ok(None);
    }
    if !out.is_exact_instance_of::<Handle>() && ndarray::exact(&out).is_none() {
        return Err(hand_over("the output is no plain array"));
    }
    Handle::of(&out).map(|handle| Some((out, handle)))
}

impl Handle {
    #[inline]
    pub fn whole(storage: Rc<Storage>, is_writable: bool) -> Handle {
        Handle {
            storage,
            alias: OnceCell::new(),
            is_scalar: false,
            is_writable: Cell::new(is_writable),
            twin: OnceCell::new(),
            was_interrupted: Cell::new(false),
        }
    }

    pub fn storage(&self) -> &Rc<Storage> {
        &self.storage
    }

    pub fn twin(&self) -> &OnceCell<Py<PyAny>> {
        &self.twin
    }

    #[inline]
    fn newest_alias(&self) -> Option<&Alias> {
        std::iter::successors(self.alias.get(), |alias| alias.successor.get())
            .last()
            .map(Box::as_ref)
    }

    pub fn is_view(&self) -> bool {
        self.alias.get().is_some()
    }

    pub fn dtype(&self) -> DType {
        self.storage.dtype
    }

    pub fn ndim(&self) -> usize {
        self.newest_alias().map_or(self.storage.ndim, |alias| alias.layout.shape.len())
    }

    /// A selection is evaluated for this, and for all that needs it.
    pub fn layout(&self) -> PyResult<&Layout> {
        self.newest_alias().map_or_else(|| self.storage.layout(), |alias| Ok(&alias.layout))
    }

    pub fn shape(&self) -> PyResult<&[usize]> {
        Ok(&self.layout()?.shape)
    }

    pub fn strides(&self) -> PyResult<&[isize]> {
        Ok(&self.layout()?.strides)
    }

    pub fn order(&self) -> Order {
        self.newest_alias().map_or_else(|| self.storage.order.clone(), |alias| alias.layout.order())
    }

    pub fn is_plainly_in_c_order(&self) -> bool {
        self.ndim() < 2 || self.order() == Order::C
    }

    pub fn is_contiguous(&self, fortran: bool) -> PyResult<bool> {
        let order = if fortran { Order::fortran(self.ndim()) } else { Order::C };
        Ok(self.layout()?.is_dense_in(&order))
    }

    pub fn is_scalar(&self) -> bool {
        self.is_scalar
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable.get()
    }

    pub fn set_writable(&self, py: Python<'_>, is_writable: bool) -> PyResult<()> {
        let hosts = |host: &crate::storage::Host| ndarray::is_writable_by_call(host.array.bind(py));
        let is_allowed = !self.is_scalar
            && self.layout()?.is_distinct()
            && self.storage.host.as_ref().is_none_or(hosts);
        if is_writable && !is_allowed {
            return Err(PyValueError::new_err("cannot set WRITEABLE flag to True of this array"));
        }
        self.is_writable.set(is_writable);
        Ok(())
    }

    /// Whether it is a selection whose length is not yet known.
    pub fn is_unsized(&self) -> bool {
        self.storage.peek(|value| value.known_shape().map(drop)).is_none()
    }

    pub fn is_alias_of(&self, other: &Handle) -> PyResult<bool> {
        Ok(Rc::ptr_eq(&self.storage, &other.storage) && self.layout()? == other.layout()?)
    }

    fn steps(&self) -> &[Step] {
        self.newest_alias().map_or(&[], |alias| &alias.steps)
    }

    /// Its value now. That is to be passed to [`wrap`] or [`Self::write`] before Python runs again.
    #[inline]
    pub fn read(&self) -> PyResult<Lazy> {
        let is_simple = !self.is_view()
            && !self.storage.is_exposed()
            && self.storage.open_scope().is_none_or(Scope::is_current);
        if is_simple { self.storage.value() } else { self.read_indirectly() }
    }

    fn read_indirectly(&self) -> PyResult<Lazy> {
        if self.storage.is_exposed() {
            return Python::attach(|py| {
                self.await_arguments(py, false)?;
                self.storage.snapshot(py, self.layout()?)
            });
        }
        let value =
            self.steps().iter().try_fold(self.storage.value()?, |it, step| step.apply(&it))?;
        match self.storage.open_scope() {
            // What is built on it here would not be settled with the call that it belongs to.
            Some(scope) if !scope.is_current() => evaluated(value, &self.order()),
            _ => Ok(value),
        }
    }

    /// Exposed memory may be part of an argument, under another name.
    pub fn await_arguments(&self, py: Python<'_>, writes: bool) -> PyResult<()> {
        let Some(scope) = scope::current() else { return Ok(()) };
        scope.settle_for(py, &self.storage.span(self.layout()?), writes)
    }

    /// `self[...] = value`
    pub fn write(&self, py: Python<'_>, mut value: Lazy) -> PyResult<()> {
        self.expect_writable()?;
        let (storage, layout) = (&self.storage, self.layout()?);
        if value.dtype() != self.dtype() || value.known_shape() != Some(&layout.shape) {
            value = np::assigned(&value, self.dtype(), &layout.shape).or_raise()?;
            let spread = View::whole(value.shape().or_raise()?).broadcast_to(&layout.shape);
            value = value.view(&spread.or_raise()?).or_raise()?;
        }
        // It may be computed straight into memory that changes later, where no other handle may see it.
        if (storage.host.is_some() || storage.is_exposed())
            && value.is_shared()
            && value.raw().is_none()
        {
            value = detached(value, &self.order())?;
        }
        storage.touches.set(0);
        if storage.is_exposed() || storage.tenure() == Some(Tenure::Shared) {
            if !layout.is_distinct() {
                return Err(hand_over("the destination overlaps itself"));
            }
            if storage.is_exposed() && storage.host.is_some() {
                self.await_arguments(py, true)?;
            }
            return scope::write_now(py, storage, value, storage.window(py, layout, None)?);
        }
        if let [Step::View(view)] = self.steps()
            && storage.host.is_none()
            && storage.try_assign(view, &value)
        {
            return Ok(());
        }
        self.write_lazily(value)
    }

    /// `value` has this array's dtype and shape.
    pub fn write_lazily(&self, mut value: Lazy) -> PyResult<()> {
        let storage = &self.storage;
        let is_ours = |scope: Rc<_>| storage.open_scope().is_some_and(|it| Rc::ptr_eq(it, &scope));
        if scope::has_loans() || !scope::current().is_none_or(is_ours) {
            value = evaluated(value, &self.order())?;
        }
        let mut wholes = SmallVec::<[Lazy; 2]>::new();
        for step in self.steps().iter().take(self.steps().len().saturating_sub(1)) {
            let whole = wholes.last().cloned().map_or_else(|| storage.value(), Ok)?;
            wholes.push(step.apply(&whole)?);
        }
        for step in self.steps().iter().rev() {
            value = step.update(&wholes.pop().map_or_else(|| storage.value(), Ok)?, &value)?;
        }
        storage.replace(Some(value.clone()));
        storage.mark_pending();
        value.cut_if_large().or_raise()
    }

    pub fn expect_writable(&self) -> PyResult<()> {
        let refusal = || PyValueError::new_err("assignment destination is read-only");
        self.is_writable().then_some(()).ok_or_else(refusal)
    }

    /// An alias of some of its elements.
    pub fn view<'py>(&self, py: Python<'py>, view: &View) -> PyResult<Bound<'py, Handle>> {
        Bound::new(py, self.part(view.clone())?)
    }

    /// As [`Self::view`], but not yet a Python object.
    #[inline]
    pub fn part(&self, view: View) -> PyResult<Handle> {
        let layout = self.layout()?;
        if !view.base_shape().iter().eq(&layout.shape) {
            return Err(PyValueError::new_err("the view is of another shape than the array"));
        }
        self.alias(layout.viewed(&view), Step::View(view))
    }

    pub fn read_only_view<'py>(
        &self,
        py: Python<'py>,
        view: &View,
    ) -> PyResult<Bound<'py, Handle>> {
        self.view(py, view).inspect(|alias| alias.get().is_writable.set(false))
    }

    /// As NumPy's `reshape` in C order: an alias where the strides allow one, and otherwise a copy.
    pub fn reshape<'py>(&self, py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, Handle>> {
        match self.alias_layout(shape)? {
            Some(layout) => Bound::new(py, self.alias(layout, Step::Reshape(shape.into()))?),
            None => wrap(py, self.read()?.reshape(shape).or_raise()?),
        }
    }

    pub fn can_alias_as(&self, shape: &[usize]) -> PyResult<bool> {
        Ok(self.alias_layout(shape)?.is_some())
    }

    fn alias_layout(&self, shape: &[usize]) -> PyResult<Option<Layout>> {
        let size = shape.iter().try_fold(1usize, |size, &extent| size.checked_mul(extent));
        let layout = self.layout()?;
        let fits = size == Some(layout.size()) && shape.len() <= spelter_array::MAX_AXES;
        Ok(fits.then(|| layout.reshaped(shape)).flatten())
    }

    #[inline]
    fn alias(&self, layout: Layout, step: Step) -> PyResult<Handle> {
        let alias = self.followed_by(step, layout)?.into();
        // A scalar never changes, so what is made of one is a copy.
        let storage = match self.is_scalar {
            true => Storage::own(self.read()?, Order::C, scope::current()),
            false => self.storage.clone(),
        };
        Ok(Handle { alias, ..Handle::whole(storage, self.is_scalar || self.is_writable()) })
    }

    /// `self.shape = shape`, which [must need no copy](Self::can_alias_as).
    pub fn reshape_in_place(&self, shape: &[usize]) -> PyResult<()> {
        if let Some(layout) = self.alias_layout(shape)? {
            let alias = self.followed_by(Step::Reshape(shape.into()), layout)?;
            _ = self.newest_alias().map_or(&self.alias, |newest| &newest.successor).set(alias);
        }
        Ok(())
    }

    #[inline]
    fn followed_by(&self, step: Step, layout: Layout) -> PyResult<Box<Alias>> {
        if !self.is_view() {
            return Ok(Box::new(Alias {
                steps: SmallVec::from_buf([step]),
                layout,
                successor: OnceCell::new(),
            }));
        }
        let mut steps: SmallVec<[Step; 1]> = self.steps().into();
        match (steps.last_mut(), step) {
            (Some(Step::View(last)), Step::View(next)) => *last = last.then(&next).or_raise()?,
            (Some(last @ Step::Reshape(_)), next @ Step::Reshape(_)) => *last = next,
            (_, next) => steps.push(next),
        }
        if steps.len() > MAX_STEPS {
            steps = self.direct_steps(&layout)?.unwrap_or(steps);
        }
        Ok(Box::new(Alias { steps, layout, successor: OnceCell::new() }))
    }

    /// Steps that flatten a dense storage in its memory order, and stride over that.
    fn direct_steps(&self, layout: &Layout) -> PyResult<Option<SmallVec<[Step; 1]>>> {
        let (whole, order) = (self.storage.layout()?, &self.storage.order);
        if !whole.is_dense_in(order) {
            return Ok(None);
        }
        let ordered = View::whole(&whole.shape).permute(&order.axes(whole.shape.len()));
        let Layout { shape, strides, offset } = layout;
        let strided = View::strided(whole.size(), *offset as usize, shape, strides);
        let flat = Step::Reshape(Shape::from_slice(&[whole.size()]));
        let steps = [Step::View(ordered.or_raise()?), flat, Step::View(strided.or_raise()?)];
        Ok(Some(steps.into_iter().collect()))
    }
}
