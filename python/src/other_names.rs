//! Finds the other names that a fused function may have for the memory of its arguments.
//!
//! What is done through such a name cannot be seen, so an argument that has one is not borrowed: it
//! counts as captured. The search follows the references that the collector follows, and is bounded.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};
use smallvec::SmallVec;

use crate::fuse::Fused;
use crate::scope::{self, Scope};
use crate::{hooks, ndarray};

type Object<'py> = Bound<'py, PyAny>;
/// What may lead to arrays: a global, by its module's dictionary, or an attribute, as of a cell.
pub type Named = (Py<PyAny>, Py<PyString>);

/// The most references from a root to an array. An attribute takes one or two.
const MAX_STEPS: u8 = 8;
/// The most objects that are entered, and the most items that are looked at: in one, and in all.
const MAX_HOLDERS: usize = 128;
const MAX_ITEMS_EACH: usize = 2048;
const MAX_ITEMS: usize = 4096;

pub struct Search<'s, 'py> {
    scope: &'s Scope,
    /// The nearest first, each with the steps that may still be taken from it.
    holders: SmallVec<[(Object<'py>, u8); 8]>,
}

impl<'s, 'py> Search<'s, 'py> {
    pub fn new(scope: &'s Scope) -> Self {
        Search { scope, holders: SmallVec::new() }
    }

    /// Adds something that the body is given.
    #[inline]
    pub fn add(&mut self, root: &Object<'py>) -> PyResult<()> {
        self.meet(root, MAX_STEPS)
    }

    pub fn add_named(&mut self, py: Python<'py>, named: &[Named]) -> PyResult<()> {
        for (holder, name) in named {
            let value = match holder.bind(py).cast::<PyDict>() {
                Ok(globals) => globals.get_item(name)?,
                Err(_) => holder.bind(py).getattr(name).ok(),
            };
            value.iter().try_for_each(|value| self.add(value))?;
        }
        Ok(())
    }

    #[inline]
    fn meet(&mut self, thing: &Object<'py>, steps: u8) -> PyResult<()> {
        if let Ok(array) = thing.cast::<PyUntypedArray>() {
            return self.scope.release(thing.py(), &ndarray::span(array));
        }
        // SAFETY: it is a live object.
        let has_references = unsafe { ffi::PyType_IS_GC(thing.get_type_ptr()) } != 0;
        if has_references && steps > 0 && self.holders.len() < MAX_HOLDERS {
            self.enlist(thing, steps)?;
        }
        Ok(())
    }

    fn enlist(&mut self, thing: &Object<'py>, steps: u8) -> PyResult<()> {
        // A fused function is searched from when it is called.
        if thing.is_exact_instance_of::<Fused>() || self.holders.iter().any(|it| it.0.is(thing)) {
            return Ok(());
        }
        // Of a module or a class only the attributes count, as they lead on to the whole program.
        if let Ok(module) = thing.cast::<PyModule>() {
            if module.name().is_ok_and(|name| hooks::is_users(&name).unwrap_or(false)) {
                self.holders.push((module.dict().into_any(), 1));
            }
        } else {
            let steps = if thing.is_instance_of::<PyType>() { steps.min(2) } else { steps };
            self.holders.push((thing.clone(), steps));
        }
        Ok(())
    }

    /// Has the scope release each argument that overlaps an array near the roots.
    #[inline]
    pub fn run(mut self) -> PyResult<()> {
        if self.holders.is_empty() || !self.scope.has_borrowed() { Ok(()) } else { self.follow() }
    }

    fn follow(&mut self) -> PyResult<()> {
        let (mut next, mut seen, mut items) = (0, 0, Vec::new());
        while let Some((holder, steps)) = self.holders.get(next).filter(|_| seen < MAX_ITEMS) {
            let steps = steps - 1;
            match holder.get_type().is(hooks::function_class(holder.py())?) {
                true => named_by(holder, &mut items)?,
                false => referents(holder, &mut items),
            }
            (next, seen) = (next + 1, seen + items.len());
            items.drain(..).try_for_each(|item| self.meet(&item, steps))?;
        }
        Ok(())
    }
}

/// Searches from a function of the user's, the first time that the running fused call calls it.
#[inline]
pub fn before_call(function: &Object<'_>) -> PyResult<()> {
    let is_new = |scope: &Rc<Scope>| scope.is_first_visit(function.as_ptr().addr());
    let Some(scope) = scope::current().filter(is_new) else { return Ok(()) };
    let mut search = Search::new(&scope);
    search.add(function)?;
    search.run()
}

/// The closure and the defaults of a function of the user's, and the globals that it reads.
fn named_by<'py>(function: &Object<'py>, items: &mut Vec<Object<'py>>) -> PyResult<()> {
    let py = function.py();
    if !hooks::is_users(&function.getattr(intern!(py, "__module__"))?)? {
        return Ok(());
    }
    let globals = function.getattr(intern!(py, "__globals__"))?.cast_into::<PyDict>()?;
    for name in hooks::global_names(&function.getattr(intern!(py, "__code__"))?)? {
        items.extend(globals.get_item(name)?);
    }
    for part in [intern!(py, "__closure__"), intern!(py, "__defaults__")] {
        items.extend(function.getattr(part)?.cast::<PyTuple>().into_iter().flatten());
    }
    items.push(function.getattr(intern!(py, "__kwdefaults__"))?);
    Ok(())
}

/// As `gc.get_referents`, which has no limit.
fn referents<'py>(holder: &Object<'py>, items: &mut Vec<Object<'py>>) {
    unsafe extern "C" fn visit(item: *mut ffi::PyObject, items: *mut c_void) -> c_int {
        // SAFETY: `items` is the vector below, the holder keeps `item` alive, and the GIL is held.
        unsafe {
            let items = &mut *items.cast::<Vec<Object<'_>>>();
            items.push(Bound::from_borrowed_ptr(Python::assume_attached(), item));
            c_int::from(items.len() >= MAX_ITEMS_EACH)
        }
    }

    let (object, class) = (holder.as_ptr(), holder.get_type_ptr());
    // SAFETY: each slot is null or a function of this type. They are called as the collector calls
    // them: an object is traversed only if it says that it may be.
    unsafe {
        let [is_gc, traverse] =
            [ffi::Py_tp_is_gc, ffi::Py_tp_traverse].map(|slot| ffi::PyType_GetSlot(class, slot));
        let is_gc = std::mem::transmute::<*mut c_void, Option<ffi::inquiry>>(is_gc);
        let traverse = std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(traverse);
        if let Some(traverse) = traverse.filter(|_| is_gc.is_none_or(|it| it(object) != 0)) {
            traverse(object, visit, std::ptr::from_mut(items).cast());
        }
    }
}
