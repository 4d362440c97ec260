//! One fused call: the arguments that it borrows, and the arrays that may still read them.
//!
//! Every live storage of the call that may read an argument's memory, or has changes for it, is
//! *pending*. Settling evaluates them all in one plan and writes the changes back. After that no
//! graph reads an argument, so its memory may be written, exposed or given back.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::error::OrRaise;
use crate::handle::Lazy;
use crate::ndarray::{Lock, overlap};
use crate::readers::{self, Reader};
use crate::runner;
use crate::storage::{Storage, Tenure, is_transient};

const MAX_VISITED: usize = 256;

/// A borrowed array.
struct Argument {
    storage: Rc<Storage>,
    span: Range<usize>,
    lock: Cell<Option<Lock>>,
    is_writable: bool,
}

impl Argument {
    fn is_borrowed(&self) -> bool {
        self.storage.tenure() != Some(Tenure::Foreign)
    }

    /// From now on it counts as captured. No graph may still read it.
    fn release(&self) {
        demote(&self.storage, Tenure::Foreign);
        self.lock.take();
    }
}

#[derive(Default)]
pub struct Scope {
    pending: RefCell<SmallVec<[Weak<Storage>; 16]>>,
    arguments: RefCell<SmallVec<[Argument; 4]>>,
    /// The helpers that have been searched for other names.
    visited: RefCell<SmallVec<[usize; 2]>>,
    readers: RefCell<Vec<Reader>>,
    /// Views of memory that a library owns, and writes to only after [`Scope::expose_views`].
    views: RefCell<Vec<Weak<Storage>>>,
    is_settling: Cell<bool>,
    is_closed: Cell<bool>,
    /// What `spelter._fuse.proxies` keeps for the call.
    pub session: OnceCell<Py<PyAny>>,
}

/// How this thread treats NumPy calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// No fused call is running, or it is waiting for NumPy or another library.
    Plain,
    Fusing,
    Strict,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Plain) };
    static CURRENT: RefCell<Option<Rc<Scope>>> = const { RefCell::new(None) };
    /// Each array that reads exposed memory without a copy holds a clone.
    static LOANS: Arc<()> = Arc::new(());
}

#[inline]
pub fn mode() -> Mode {
    MODE.get()
}

#[inline]
pub fn current() -> Option<Rc<Scope>> {
    CURRENT.with_borrow(Clone::clone)
}

#[inline]
pub fn with_current<R>(look: impl FnOnce(&Scope) -> R) -> Option<R> {
    CURRENT.with_borrow(|current| current.as_deref().map(look))
}

/// Whether a fused call is waiting for a library, which is to see nothing lazy.
#[inline]
pub fn is_waiting() -> bool {
    mode() == Mode::Plain && CURRENT.with_borrow(Option::is_some)
}

pub fn loan() -> Arc<()> {
    LOANS.with(Arc::clone)
}

/// Whether the operation in hand has read exposed memory without a copy.
#[inline]
pub fn has_loans() -> bool {
    LOANS.with(|loans| Arc::strong_count(loans) > 1)
}

/// Runs `body` as if no fused call were running, so that the call does not evaluate what it leaves.
pub fn outside<R>(body: impl FnOnce() -> R) -> R {
    restoring(CURRENT.take(), |outer| CURRENT.set(outer), || in_mode(Mode::Plain, body))
}

pub fn in_mode<R>(mode: Mode, body: impl FnOnce() -> R) -> R {
    restoring(MODE.replace(mode), |before| MODE.set(before), body)
}

fn restoring<T, R>(before: T, restore: impl FnOnce(T), body: impl FnOnce() -> R) -> R {
    struct Guard<T, F: FnOnce(T)>(Option<(T, F)>);

    impl<T, F: FnOnce(T)> Drop for Guard<T, F> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|(before, restore)| restore(before));
        }
    }

    let _guard = Guard(Some((before, restore)));
    body()
}

impl Scope {
    /// Runs `body` with this as the thread's scope.
    pub fn enter<R>(self: &Rc<Scope>, mode: Mode, body: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace(Some(self.clone()));
        restoring(outer, |outer| CURRENT.set(outer), || in_mode(mode, body))
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_closed.get()
    }

    #[inline]
    pub fn is_current(self: &Rc<Scope>) -> bool {
        CURRENT.with_borrow(|current| current.as_ref().is_some_and(|it| Rc::ptr_eq(it, self)))
    }

    #[inline]
    pub fn enlist(&self, storage: &Rc<Storage>) {
        let mut pending = self.pending.borrow_mut();
        storage.slot.set(Some(pending.len() as u32));
        pending.push(Rc::downgrade(storage));
    }

    #[inline]
    pub fn strike(&self, slot: u32) {
        let mut pending = self.pending.borrow_mut();
        pending.swap_remove(slot as usize);
        if let Some(moved) = pending.get(slot as usize).and_then(Weak::upgrade) {
            moved.slot.set(Some(slot));
        }
    }

    /// Notes a borrowed array. If it overlaps another, writes to either are done at once.
    pub fn borrow(&self, storage: Rc<Storage>, span: Range<usize>, lock: Option<Lock>) {
        let mut arguments = self.arguments.borrow_mut();
        for other in arguments.iter().filter(|other| overlap(&other.span, &span)) {
            demote(&other.storage, Tenure::Shared);
            demote(&storage, Tenure::Shared);
        }
        arguments.push(Argument {
            storage,
            span,
            is_writable: lock.is_some(),
            lock: Cell::new(lock),
        });
    }

    /// Whether the function was given an array through which it may write to some of `span`.
    pub fn may_write(&self, span: &Range<usize>) -> bool {
        self.arguments.borrow().iter().any(|it| it.is_writable && overlap(&it.span, span))
    }

    pub fn add_view(&self, storage: &Rc<Storage>) {
        let mut views = self.views.borrow_mut();
        if views.len() == views.capacity() {
            views.retain(|view| view.strong_count() > 0);
        }
        views.push(Rc::downgrade(storage));
    }

    /// From now on they count as captured. No graph may still read them.
    pub fn expose_views(&self) {
        spelter_array::elements_may_change();
        let views = self.views.take();
        views.iter().filter_map(Weak::upgrade).for_each(|it| demote(&it, Tenure::Foreign));
    }

    pub fn add_reader(&self, reader: Reader) {
        let mut readers = self.readers.borrow_mut();
        if readers.len() == readers.capacity() {
            readers.retain(Reader::is_alive);
        }
        readers.push(reader);
    }

    pub fn has_borrowed(&self) -> bool {
        self.arguments.borrow().iter().any(Argument::is_borrowed)
    }

    pub fn borrowed_bytes(&self) -> usize {
        self.arguments.borrow().iter().map(|it| it.span.len()).sum()
    }

    pub fn is_first_visit(&self, helper: usize) -> bool {
        let mut visited = self.visited.borrow_mut();
        let is_first = !visited.contains(&helper) && self.has_borrowed();
        // A loop may make new functions without end.
        if visited.len() == MAX_VISITED {
            visited.clear();
        }
        visited.extend(is_first.then_some(helper));
        is_first
    }

    /// Gives back the arguments that overlap `span`, which has a name that we cannot watch. So go
    /// those that overlap them in turn, as they would not show what is written to them.
    pub fn release(&self, py: Python<'_>, span: &Range<usize>) -> PyResult<()> {
        let is_affected = |it: &Argument| overlap(&it.span, span) && it.is_borrowed();
        loop {
            let Some(at) = self.arguments.borrow().iter().position(is_affected) else {
                return Ok(());
            };
            self.settle(py)?;
            self.arguments.borrow()[at].release();
            let own = self.arguments.borrow()[at].span.clone();
            self.release(py, &own)?;
        }
    }

    /// Settles, if `span`, which is about to be reached by another name, is part of an argument.
    pub fn settle_for(&self, py: Python<'_>, span: &Range<usize>, writes: bool) -> PyResult<()> {
        let matters = |it: &Argument| {
            overlap(&it.span, span)
                && it.is_borrowed()
                && (writes || it.storage.slot.get().is_some())
        };
        if !self.arguments.borrow().iter().any(matters) {
            return Ok(());
        }
        spelter_array::elements_may_change();
        self.settle(py)
    }

    pub fn is_settled(&self) -> bool {
        self.pending.borrow().is_empty()
            && self.readers.borrow().is_empty()
            && !self.is_settling.get()
    }

    #[inline]
    pub fn settle(&self, py: Python<'_>) -> PyResult<()> {
        if self.is_settled() { Ok(()) } else { self.settle_with(py, None) }
    }

    /// Settles, and in the same plan writes a value to a destination.
    pub fn settle_with(&self, py: Python<'_>, write: Option<(Lazy, Lazy)>) -> PyResult<()> {
        // Another thread may be at it, with the GIL released.
        while self.is_settling.replace(true) {
            py.detach(|| std::thread::sleep(Duration::from_micros(50)));
            py.check_signals()?;
        }
        let pending = self.take_pending();
        let result = restoring(
            false,
            |no| self.is_settling.set(no),
            || {
                if !self.readers.borrow().is_empty() {
                    readers::recall(self.readers.take(), &pending)?;
                }
                settle(&pending, write)
            },
        );
        if result.is_err() {
            pending.iter().for_each(Storage::mark_pending);
        }
        result
    }

    fn take_pending(&self) -> SmallVec<[Rc<Storage>; 8]> {
        let mut pending = self.pending.borrow_mut();
        let storages = pending.drain(..).filter_map(|storage| storage.upgrade());
        storages.inspect(|storage| storage.slot.set(None)).collect()
    }

    /// Settles for the last time, and gives the arguments back.
    pub fn close(&self, py: Python<'_>, is_interrupted: bool) -> PyResult<()> {
        let result = if is_interrupted { Ok(()) } else { self.settle(py) };
        if is_interrupted {
            _ = readers::recall(self.readers.take(), &[]);
        }
        let mut left = self.take_pending();
        let mut goes_on = result.as_ref().is_err_and(|it| it.is_instance_of::<PyException>(py));
        // After a fault in one array, the others may still be had.
        if goes_on {
            left.sort_by_key(|storage| storage.host.is_some());
            let (own, borrowed) = left.split_at(left.partition_point(|it| it.host.is_none()));
            for group in own.chunks(1).chain((!borrowed.is_empty()).then_some(borrowed)) {
                if goes_on && let Err(error) = settle(group, None) {
                    goes_on = error.is_instance_of::<PyException>(py);
                }
            }
        }
        if !left.is_empty() {
            salvage(&left, is_interrupted);
        }
        self.is_closed.set(true);
        self.arguments.take().iter().for_each(Argument::release);
        if self.session.get().is_some() {
            self.expose_views();
        }
        result
    }
}

/// Has storages that could not be settled stop reading the arguments. If it `may_run` and they take
/// little time, they are settled after all. Otherwise they stay lazy, and their writes are dropped.
#[cold]
fn salvage(storages: &[Rc<Storage>], may_run: bool) {
    let is_unfinished = |it: &&Rc<Storage>| it.host.is_none() && !it.is_independent();
    let (own, values): (Vec<_>, Vec<_>) =
        storages.iter().filter(is_unfinished).filter_map(|it| Some((it, it.value().ok()?))).unzip();
    let mut spares = spelter_array::independent(&values, is_transient).unwrap_or_default();
    drop(values);
    spares.resize(own.len(), None);
    if may_run && runner::briefly(|| settle(storages, None)).is_ok() {
        return;
    }
    for (storage, spare) in own.into_iter().zip(spares) {
        storage.replace(spare);
    }
    for (storage, host) in storages.iter().filter_map(|it| Some((it, it.host.as_ref()?))) {
        storage.replace(Some(host.memory.clone()));
    }
}

fn demote(storage: &Storage, tenure: Tenure) {
    if let Some(host) = storage.host.as_ref().filter(|it| it.tenure.get() != Tenure::Foreign) {
        host.tenure.set(tenure);
    }
}

fn settle(storages: &[Rc<Storage>], write: Option<(Lazy, Lazy)>) -> PyResult<()> {
    let mut outputs = SmallVec::<[Lazy; 8]>::new();
    let mut changed = SmallVec::<[(&Storage, Lazy, &Lazy); 2]>::new();
    for storage in storages {
        match &storage.host {
            Some(host) => changed.push((storage, storage.value()?, &host.memory)),
            None if storage.is_independent() => {}
            None => outputs.push(storage.detach()?),
        }
    }
    let outputs: SmallVec<[&Lazy; 8]> = outputs.iter().collect();
    let changes = changed.iter().map(|(_, value, memory)| (value, *memory));
    let writes: SmallVec<[_; 2]> = changes
        .chain(write.iter().map(|(value, destination)| (value, destination)))
        .filter(|(value, destination)| !value.is(destination))
        .collect();
    match (outputs.is_empty(), writes.is_empty()) {
        (true, true) => {}
        (false, true) => spelter_array::evaluate(&outputs).or_raise()?,
        // SAFETY: only writable handles have changes, and all that reads their memory is pending.
        (_, false) => unsafe { spelter_array::evaluate_into(&outputs, &writes) }.or_raise()?,
    }
    for (storage, written, memory) in &changed {
        // Another thread may have written to it meanwhile.
        if storage.value()?.is(written) {
            storage.replace(Some((*memory).clone()));
        }
    }
    Ok(())
}

/// Writes a value over memory that is exposed or shared, after all that still reads it.
pub fn write_now(
    py: Python<'_>,
    storage: &Storage,
    value: Lazy,
    destination: Lazy,
) -> PyResult<()> {
    match storage.open_scope().filter(|_| storage.tenure() == Some(Tenure::Shared)) {
        Some(scope) => scope.settle_with(py, Some((value, destination))),
        None => settle(&[], Some((value, destination))),
    }
}
