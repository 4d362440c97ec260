//! One call of a fused function: it borrows the arguments, runs the body, evaluates what is still
//! alive, and leaves real arrays wherever it can reach.

use std::ops::Range;
use std::rc::Rc;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyFrozenSet, PyInt, PyTuple};
use smallvec::SmallVec;

use crate::containers::{self, Change};
use crate::escapes::{Escapes, is_finished};
use crate::handle::Handle;
use crate::ndarray::{self, Holder, Lock, NdArray};
pub use crate::other_names::Named;
use crate::other_names::Search;
use crate::scope::{self, Mode, Scope};
use crate::storage::{Storage, Tenure};
use crate::{device, dtype, export, hand_over, proxies, stand_in, trace};

type Object<'py> = Bound<'py, PyAny>;

#[derive(Clone, Copy)]
pub struct Arguments<'r, 'py> {
    pub leading: &'r Bound<'py, PyTuple>,
    pub args: &'r Bound<'py, PyTuple>,
    pub kwargs: Option<&'r Bound<'py, PyDict>>,
}

/// What a call has taken, and must give back.
#[derive(Default)]
struct Borrowed<'py> {
    /// None within another fused call, where real arrays count as captured.
    scope: Option<Rc<Scope>>,
    handles: SmallVec<[(usize, Bound<'py, Handle>); 4]>,
    has_locks: bool,
    /// The memory of arguments that the body gets as they are.
    left_alone: Vec<Range<usize>>,
    /// Each container that holds arrays, with what the body gets: a list or a dictionary itself, which
    /// holds handles until the call ends, or another tuple.
    containers: Vec<(Object<'py>, Object<'py>)>,
}

/// Calls `body`, which is `function` with stand-ins. If it `keeps` its results, they stay on a GPU.
pub fn run<'py>(
    function: &Object<'py>,
    body: &Object<'py>,
    named: &[Named],
    arguments: Arguments<'_, 'py>,
    (mode, keeps): (Mode, bool),
) -> PyResult<Object<'py>> {
    let py = body.py();
    if scope::mode() != Mode::Plain {
        if !named.is_empty() {
            crate::other_names::before_call(function)?;
        }
        return scope::in_mode(mode.max(scope::mode()), || run_nested(body, arguments));
    }
    let scope = Rc::new(Scope::default());
    let mut borrowed = Borrowed { scope: Some(scope.clone()), ..Borrowed::default() };
    let result = scope.enter(mode, || {
        let (args, kwargs) = borrowed.lend_all(arguments)?;
        borrowed.guard_against(&scope, named, &args, kwargs.as_ref())?;
        let result = body.call(args, kwargs.as_ref())?;
        if keeps { device::kept(result) } else { export::without_unseen_bases(result) }
    });
    borrowed.handles.clear();
    let is_interrupted =
        result.as_ref().is_err_and(|it| it.is_instance_of::<PyKeyboardInterrupt>(py));
    let closed = scope.close(py, is_interrupted);
    let given_back = borrowed.give_back();
    if let (Err(error), true) = (&result, borrowed.has_locks) {
        explain_lock(py, error);
    }
    let mut result = result.and_then(|result| closed.and(given_back).map(|()| result));
    result = result.and_then(|result| borrowed.made_real(&result));
    borrowed.scope = None;
    borrowed.containers.clear();
    if let Some(session) = scope.session.get().filter(|_| !is_interrupted) {
        let outcome = result.as_ref().unwrap_or_else(|it| it.value(py).as_any());
        let roots = (outcome, arguments.leading, arguments.args, arguments.kwargs, function);
        let closed = session.call_method1(py, "close", (roots,));
        result = result.and_then(|result| closed.map(|_| result));
    }
    // Each array of the call holds its scope.
    if Rc::strong_count(&scope) > 1 {
        // A Ctrl-C that came during the last run would stop the search at its first line.
        let signalled = py.check_signals();
        let outcome = result.as_ref().unwrap_or_else(|it| it.value(py).as_any());
        let replaced = replace_escaped(scope, function, arguments, outcome);
        result = signalled.and(result).and_then(|result| replaced.map(|()| result));
    }
    if keeps { result.and_then(device::revealed) } else { result }
}

/// Adds to NumPy's refusal of a write that the cause may be our lock.
#[cold]
fn explain_lock(py: Python<'_>, error: &PyErr) {
    let (value, text) = (error.value(py), error.value(py).to_string());
    if value.is_exact_instance_of::<PyValueError>() && text.ends_with("is read-only") {
        let why = "If it is an argument of the fused function under another name, Spelter locked it: \
                   work that is still to be done may read it. Write through the argument, or pass a copy";
        _ = value.setattr("args", (format!("{text}. {why}"),));
    }
}

fn run_nested<'py>(body: &Object<'py>, arguments: Arguments<'_, 'py>) -> PyResult<Object<'py>> {
    let mut borrowed = Borrowed::default();
    let (args, kwargs) = borrowed.lend_all(arguments)?;
    body.call(args, kwargs.as_ref())
}

impl<'py> Borrowed<'py> {
    fn lend_all(
        &mut self,
        arguments: Arguments<'_, 'py>,
    ) -> PyResult<(Bound<'py, PyTuple>, Option<Bound<'py, PyDict>>)> {
        let (py, mut args) = (arguments.args.py(), SmallVec::<[Object; 8]>::new());
        for arg in arguments.leading.iter_borrowed().chain(arguments.args.iter_borrowed()) {
            args.push(self.lend_within(&arg)?);
        }
        let kwargs = arguments.kwargs.map(|_| PyDict::new(py));
        for (lent, given) in kwargs.iter().zip(arguments.kwargs) {
            given
                .iter()
                .try_for_each(|(key, value)| lent.set_item(key, self.lend_within(&value)?))?;
        }
        Ok((PyTuple::new(py, args)?, kwargs))
    }

    #[inline]
    fn lend_within(&mut self, thing: &Object<'py>) -> PyResult<Object<'py>> {
        if self.scope.is_none()
            || ndarray::exact(thing).is_some()
            || !containers::is_container(thing)
        {
            return Ok(self.lend(thing)?.unwrap_or_else(|| thing.clone()));
        }
        let mut lent = std::mem::take(&mut self.containers);
        let result = containers::map(thing, Change::Lends(&mut lent), &mut |item| self.lend(item));
        self.containers = lent;
        result
    }

    /// What the body gets for `thing`, unless that is `thing` itself.
    fn lend(&mut self, thing: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(array) = ndarray::exact(thing) else {
            if thing.is_exact_instance_of::<PyFloat>() || thing.is_exact_instance_of::<PyInt>() {
                return Ok(None);
            }
            return match thing.cast::<PyUntypedArray>() {
                Ok(subclass) => self.leave_alone(subclass).map(|()| None),
                Err(_) => proxies::lend(thing),
            };
        };
        let key = array.as_ptr().addr();
        if let Some((_, handle)) = self.handles.iter().find(|(known, _)| *known == key) {
            return Ok(Some(handle.clone().into_any()));
        }
        let Some((dtype, layout)) = ndarray::describe(array) else {
            return self.leave_alone(array).map(|()| None);
        };
        let Some(scope) = &self.scope else { return Ok(Some(Handle::of(array)?.into_any())) };
        let is_writable = ndarray::is_writable_by_call(array);
        let tenure =
            if !is_writable || layout.is_distinct() { Tenure::Lent } else { Tenure::Shared };
        let storage = Storage::hosted(array, (dtype, layout), tenure, Some(scope.clone()));
        let lock = Lock::new(array, Holder::Call);
        self.has_locks |= lock.is_some();
        scope.borrow(storage.clone(), storage.span(storage.layout()?), lock);
        let handle = Handle::standing_for(array, storage, is_writable)?;
        self.handles.push((key, handle.clone()));
        Ok(Some(handle.into_any()))
    }

    /// NumPy will do all work on this argument, unless only its byte order or alignment is odd.
    #[cold]
    fn leave_alone(&mut self, array: &NdArray<'py>) -> PyResult<()> {
        self.left_alone.push(ndarray::span(array));
        let why = match (ndarray::exact(array), dtype::in_any_byte_order(&array.dtype())) {
            (None, _) => format!("it is a `{}`", array.get_type().name()?),
            (_, None) => format!("the dtype {} is not supported", array.dtype()),
            _ => return Ok(()),
        };
        let is_watched = scope::mode() == Mode::Strict || trace::is_on();
        if is_watched { hand_over::note(array.py(), "argument", why) } else { Ok(()) }
    }

    /// Gives back the arguments whose memory the body can reach by another name.
    #[inline]
    fn guard_against(
        &self,
        scope: &Scope,
        named: &[Named],
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let (py, mut search) = (args.py(), Search::new(scope));
        self.left_alone.iter().try_for_each(|span| scope.release(py, span))?;
        for arg in args.iter_borrowed().filter(|arg| !arg.is_exact_instance_of::<Handle>()) {
            search.add(&arg)?;
        }
        kwargs.into_iter().flatten().try_for_each(|(_, value)| search.add(&value))?;
        search.add_named(py, named)?;
        search.run()
    }

    /// Puts real objects back into each list and dictionary.
    fn give_back(&self) -> PyResult<()> {
        let mut result = Ok(());
        for (container, _) in self.containers.iter().filter(|(given, seen)| given.is(seen)) {
            let real = &mut |item: &Object<'py>| match item.cast_exact::<Handle>() {
                Ok(handle) if !is_finished(handle, self.scope.as_ref()) => Ok(None),
                _ if item.is(container) => Ok(None),
                _ => self.real(item),
            };
            result = result.and(containers::map(container, Change::InPlace, real).map(drop));
        }
        result
    }

    fn real(&self, item: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        if let Ok(handle) = item.cast_exact::<Handle>() {
            // An array of `asarray`, or of an outer call, would stay exposed if it kept its twin.
            let scopes = handle.get().storage().scope.as_ref().zip(self.scope.as_ref());
            let is_ours = scopes.is_some_and(|(its, ours)| Rc::ptr_eq(its, ours));
            return if is_ours { export::lasting(handle) } else { export::real(handle) }.map(Some);
        }
        let has_proxies = self.scope.as_ref().is_some_and(|scope| scope.session.get().is_some());
        if has_proxies && let Some(real) = proxies::real(item)? {
            return Ok(self.real(&real)?.or(Some(real)));
        }
        if let Ok(set) = item.cast_exact::<PyFrozenSet>() {
            return containers::map_members(set, &mut |it| self.made_real(it));
        }
        let original = self.containers.iter().find(|(_, seen)| seen.is(item));
        Ok(original.map(|(original, _)| original.clone()).or_else(|| stand_in::unwrapped(item)))
    }

    #[inline]
    fn made_real(&self, result: &Object<'py>) -> PyResult<Object<'py>> {
        containers::map(result, Change::InPlace, &mut |item| self.real(item))
    }
}

#[cold]
fn replace_escaped<'py>(
    scope: Rc<Scope>,
    function: &Object<'py>,
    arguments: Arguments<'_, 'py>,
    outcome: &Object<'py>,
) -> PyResult<()> {
    let (py, escapes) = (function.py(), Bound::new(function.py(), Escapes(scope))?);
    let roots = (outcome, arguments.leading, arguments.args, arguments.kwargs, function);
    py.import("spelter._fuse.escapes")?.call_method1("replace", (roots, escapes)).map(drop)
}
