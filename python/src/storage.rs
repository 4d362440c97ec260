//! What an array and its views share: the current immutable value, which a write replaces.
//!
//! A storage is *exposed* while code that we cannot see may read or write its memory. Its value is
//! then just that memory: reads take a copy or are used at once, and writes are done at once.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::rc::Rc;
use std::sync::Arc;

use numpy::PyUntypedArray;
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::PyBuffer_FillInfo;
use pyo3::prelude::*;
use spelter::Literal;
use spelter_array::{DType, Raw};

use crate::error::OrRaise;
use crate::handle::Lazy;
use crate::layout::{Layout, Order};
use crate::ndarray::{self, NdArray};
use crate::scope::{self, Scope};

/// Up to here a copy costs less than the evaluation that using exposed memory at once would take.
const COPIED_UP_TO_BYTES: usize = 64 << 10;

pub struct Storage {
    /// None once its evaluation has failed and the memory that it read has been given back.
    value: RefCell<Option<Lazy>>,
    pub dtype: DType,
    pub ndim: usize,
    pub order: Order,
    /// Set when first needed, as a selection must be evaluated for it.
    layout: OnceCell<Layout>,
    pub host: Option<Host>,
    /// The base of the real arrays that have been made over its memory.
    exports: RefCell<Option<Py<Memory>>>,
    /// The fused call that made it.
    pub scope: Option<Rc<Scope>>,
    /// Its place among the scope's pending storages.
    pub slot: Cell<Option<u32>>,
    /// How many single elements have been read or written since it was last written otherwise.
    pub touches: Cell<u8>,
}

/// The real array that a storage stands for.
pub struct Host {
    pub array: Py<PyUntypedArray>,
    /// The array's memory. The storage has unwritten changes if its value is anything else.
    pub memory: Lazy,
    pub tenure: Cell<Tenure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    /// Nothing else writes to it. Our writes wait until the scope is settled.
    Lent,
    /// As `Lent`, but its elements have other names, so our writes are done at once.
    Shared,
    /// It is exposed.
    Foreign,
}

/// The owner of memory that may change later, so no result may be left in it.
struct Transient {
    _keeper: Py<PyAny>,
    _loan: Option<Arc<()>>,
}

/// Keeps the memory of NumPy arrays alive.
#[pyclass(frozen, module = "spelter._native")]
pub struct Memory {
    _keeper: Arc<spelter_array::Memory>,
    span: Range<usize>,
    is_writable: bool,
}

#[pymethods]
impl Memory {
    /// NumPy lets an array be made writable again only if its base has a writable buffer.
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut pyo3::ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Memory { span, is_writable, .. } = slf.get();
        let (start, length) = (with_exposed_provenance_mut(span.start), span.len() as isize);
        let is_read_only = c_int::from(!is_writable);
        // SAFETY: Python gave us `view` to be filled in. It will hold `slf`, which keeps the span.
        match unsafe { PyBuffer_FillInfo(view, slf.as_ptr(), start, length, is_read_only, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}

/// Whether it is memory that must be given back, or may change.
pub fn is_transient(memory: &spelter_array::Memory) -> bool {
    memory.owner().is::<Transient>()
}

impl Storage {
    /// An array with no memory but ours.
    pub fn own(value: Lazy, order: Order, scope: Option<Rc<Scope>>) -> Rc<Storage> {
        let storage = Storage::new(value, order, OnceCell::new(), None, scope);
        storage.mark_pending();
        storage
    }

    /// `dtype` and `layout` are as [`ndarray::describe`] gave them.
    pub fn hosted(
        array: &NdArray<'_>,
        (dtype, layout): (DType, Layout),
        tenure: Tenure,
        scope: Option<Rc<Scope>>,
    ) -> Rc<Storage> {
        let owner = Transient { _keeper: array.clone().into_any().unbind(), _loan: None };
        // SAFETY: the array keeps its memory. Unless that is locked against writes it is exposed, and
        // then this value is never put into a graph.
        let memory = unsafe { leaf(ndarray::address(array), dtype, &layout, owner, false) };
        let (array, tenure) = (array.clone().unbind(), Cell::new(tenure));
        let host = Host { array, memory: memory.clone(), tenure };
        Storage::new(memory, layout.order(), layout.into(), Some(host), scope)
    }

    /// A real array that nothing writes to while `memory`, which is its own, lives.
    pub fn locked(array: &NdArray<'_>, layout: Layout, memory: Lazy) -> Rc<Storage> {
        let (array, tenure) = (array.clone().unbind(), Cell::new(Tenure::Lent));
        let host = Host { array, memory: memory.clone(), tenure };
        Storage::new(memory, layout.order(), layout.into(), Some(host), None)
    }

    #[inline]
    fn new(
        value: Lazy,
        order: Order,
        layout: OnceCell<Layout>,
        host: Option<Host>,
        scope: Option<Rc<Scope>>,
    ) -> Rc<Storage> {
        Rc::new(Storage {
            dtype: value.dtype(),
            ndim: value.ndim(),
            value: RefCell::new(Some(value)),
            order,
            layout,
            host,
            exports: RefCell::new(None),
            scope,
            slot: Cell::new(None),
            touches: Cell::new(0),
        })
    }

    #[inline]
    pub fn value(&self) -> PyResult<Lazy> {
        self.value.borrow().clone().ok_or_else(|| {
            PyRuntimeError::new_err(
                "this array has no value: Spelter failed, or was interrupted, while computing it",
            )
        })
    }

    /// Looks at the value without holding it, which would keep it from being exclusive.
    #[inline]
    pub fn peek<R>(&self, look: impl FnOnce(&Lazy) -> Option<R>) -> Option<R> {
        self.value.borrow().as_ref().and_then(look)
    }

    /// Writes a few known elements in place, if nothing else reads its value.
    pub fn try_assign(&self, view: &spelter_array::View, part: &Lazy) -> bool {
        self.value.borrow_mut().as_mut().is_some_and(|value| value.try_assign(view, part))
    }

    pub fn replace(&self, value: Option<Lazy>) {
        drop(self.value.replace(value));
    }

    pub fn layout(&self) -> PyResult<&Layout> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let layout = Layout::dense(self.value()?.shape().or_raise()?, &self.order);
        Ok(self.layout.get_or_init(|| layout))
    }

    pub fn tenure(&self) -> Option<Tenure> {
        self.host.as_ref().map(|host| host.tenure.get())
    }

    /// Its scope, while that call lasts.
    #[inline]
    pub fn open_scope(&self) -> Option<&Rc<Scope>> {
        self.scope.as_ref().filter(|scope| scope.is_open())
    }

    /// Whether the fused call that made it has ended, and no other is running.
    #[inline]
    pub fn is_left_over(&self) -> bool {
        self.scope.as_ref().is_some_and(|it| !it.is_open()) && scope::mode() == scope::Mode::Plain
    }

    /// Has its scope evaluate it before any argument is written or given back.
    #[inline]
    pub fn mark_pending(self: &Rc<Storage>) {
        if let (Some(scope), None) = (self.open_scope(), self.slot.get()) {
            scope.enlist(self);
        }
    }

    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.tenure() == Some(Tenure::Foreign)
            || self.exports.borrow().is_some() && self.has_live_exports()
    }

    #[cold]
    fn has_live_exports(&self) -> bool {
        let is_dead = |memory: &mut Py<Memory>| {
            Python::attach(|py| ndarray::references(memory.bind(py)) == 1)
        };
        let dead = self.exports.borrow_mut().take_if(is_dead);
        dead.is_none()
    }

    /// Whether its value is evaluated, and is in no memory that may change.
    pub fn is_independent(&self) -> bool {
        let is_safe = |raw: &Raw| !is_transient(&raw.memory);
        self.peek(|value| value.raw().map(is_safe)).unwrap_or(false)
    }

    /// Whether its elements are in memory of its own, where NumPy would have them.
    pub fn is_laid_out(&self) -> PyResult<bool> {
        if self.is_exposed() {
            return Ok(true);
        }
        if let Some(host) = &self.host {
            return Ok(self.value()?.is(&host.memory));
        }
        if self.peek(|value| value.is_exclusive().then_some(())).is_none() {
            return Ok(false);
        }
        let layout = self.layout()?;
        let matches =
            |value: &Lazy| layout.matches(&value.raw()?.strides).then(|| value.leave_device());
        self.peek(matches).map_or(Ok(false), |left| left.map(|()| true).or_raise())
    }

    /// Makes its value one that will be stored in new memory, in its order, and gives that.
    pub fn detach(&self) -> PyResult<Lazy> {
        let value = detached(self.value()?, &self.order)?;
        self.replace(Some(value.clone()));
        Ok(value)
    }

    /// The address of offset zero, once it [is laid out](Self::is_laid_out).
    pub fn address(&self) -> usize {
        let own = || self.peek(|value| Some(value.raw()?.address));
        let hosts = self.host.as_ref().and_then(|host| Some(host.memory.raw()?.address));
        hosts.or_else(own).expect("it has been laid out")
    }

    /// The addresses of `layout`'s elements, once it is laid out.
    pub fn span(&self, layout: &Layout) -> Range<usize> {
        let (span, bytes) = (layout.span(), self.dtype.bytes() as isize);
        let at = |offset: isize| self.address().wrapping_add_signed(offset * bytes);
        at(span.start)..at(span.end)
    }

    /// An object that keeps its memory, once it is laid out. It is exposed while that is held.
    pub fn expose<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if let Some(memory) = &*self.exports.borrow() {
            return Ok(memory.bind(py).clone().into_any());
        }
        spelter_array::elements_may_change();
        let _keeper = self.value()?.stored().or_raise()?.memory.clone();
        let is_writable =
            self.host.as_ref().is_none_or(|it| ndarray::is_writable_by_call(it.array.bind(py)));
        let span = self.span(self.layout()?);
        let memory = Bound::new(py, Memory { _keeper, span, is_writable })?;
        self.exports.replace(Some(memory.clone().unbind()));
        Ok(memory.into_any())
    }

    /// The elements of `layout` in its memory, as they are now, once it is laid out. If they are
    /// many they are not copied, and whatever is built on them meanwhile is evaluated at once.
    pub fn snapshot(&self, py: Python<'_>, layout: &Layout) -> PyResult<Lazy> {
        let span = self.span(layout);
        if span.len() > COPIED_UP_TO_BYTES {
            return self.window(py, layout, Some(scope::loan()));
        }
        let mut words: Vec<u64> = vec![0; span.len().div_ceil(8)];
        let copy = words.as_mut_ptr().cast::<u8>();
        let address =
            copy.expose_provenance().wrapping_add(self.address().wrapping_sub(span.start));
        // SAFETY: the span is within live memory, and `words` has room for it, aligned for any dtype.
        // It holds every element of `layout`, at the same distance from `address` as before.
        Ok(unsafe {
            copy.copy_from_nonoverlapping(with_exposed_provenance(span.start), span.len());
            leaf(address, self.dtype, layout, words, false)
        })
    }

    /// The elements of `layout` in its memory, once it is laid out, for use at once.
    pub fn window(&self, py: Python<'_>, layout: &Layout, loan: Option<Arc<()>>) -> PyResult<Lazy> {
        let keeper = match &self.host {
            Some(host) => host.array.clone_ref(py).into_any(),
            None => self.expose(py)?.unbind(),
        };
        let owner = Transient { _keeper: keeper, _loan: loan };
        // SAFETY: each handle's layout is within its storage's memory, which `keeper` keeps.
        Ok(unsafe { leaf(self.address(), self.dtype, layout, owner, false) })
    }

    /// # Safety
    /// It is laid out, and `offset` is that of an element.
    pub unsafe fn load(&self, offset: isize) -> Literal {
        let (mut bits, bytes) = (0u64, self.dtype.bytes());
        let source =
            with_exposed_provenance(self.address().wrapping_add_signed(offset * bytes as isize));
        // SAFETY: by this function's contract.
        unsafe { (&raw mut bits).cast::<u8>().copy_from_nonoverlapping(source, bytes) };
        Literal::from_bits(self.dtype.scalar(), bits)
    }

    /// # Safety
    /// As for [`Self::load`]; the memory is writable, and no graph that is still needed reads it.
    pub unsafe fn store(&self, offset: isize, element: Literal) {
        spelter_array::elements_may_change();
        let (bits, bytes) = (element.bits().to_le_bytes(), self.dtype.bytes());
        let target = self.address().wrapping_add_signed(offset * bytes as isize);
        // SAFETY: by this function's contract.
        unsafe { bits.as_ptr().copy_to_nonoverlapping(with_exposed_provenance_mut(target), bytes) };
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let (Some(scope), Some(slot)) = (&self.scope, self.slot.get()) {
            scope.strike(slot);
        }
    }
}

/// The same elements, which will be stored in new memory, in this order.
pub fn detached(value: Lazy, order: &Order) -> PyResult<Lazy> {
    match value.known_shape() {
        Some(shape) => value.copied(&order.axes(shape.len())).or_raise(),
        // That is how a selection is stored anyway.
        None => Ok(value),
    }
}

/// The same elements, evaluated now.
pub fn evaluated(value: Lazy, order: &Order) -> PyResult<Lazy> {
    let value = detached(value, order)?;
    value.stored().or_raise()?;
    Ok(value)
}

/// An array over the elements of `layout`, where `address` is that of offset zero.
///
/// # Safety
/// As for [`Lazy::from_raw`].
pub unsafe fn leaf(
    address: usize,
    dtype: DType,
    layout: &Layout,
    owner: impl Send + Sync + 'static,
    is_writable: bool,
) -> Lazy {
    let first = with_exposed_provenance(
        address.wrapping_add_signed(layout.offset * dtype.bytes() as isize),
    );
    // SAFETY: by this function's contract.
    unsafe { Lazy::from_raw(first, dtype, &layout.shape, &layout.strides, owner, is_writable) }
}
