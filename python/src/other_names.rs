//! Finds the other names that a fused function may have for the memory of its arguments.
//!
//! What is done through such a name cannot be seen, so an argument that has one is not borrowed: it
//! counts as captured. The search follows the references that the collector follows. If it runs out
//! of its budget, every argument counts as captured.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::rc::Rc;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::fuse::Fused;
use crate::scope::{self, Scope};
use crate::{hooks, ndarray};

type Object<'py> = Bound<'py, PyAny>;
/// What may lead to arrays: a global, by its module's dictionary, or an attribute, as of a cell.
pub type Named = (Py<PyAny>, Py<PyString>);

/// The items that may be looked at. Larger arguments lose more by being captured, so they add to it.
const BUDGET: usize = 16 << 10;
const BYTES_FOR_AN_ITEM: usize = 16;
/// What entering an object costs, in items.
const HOLDER_COST: usize = 8;
const ALL_MEMORY: Range<usize> = 0..usize::MAX;

pub struct Search<'s, 'py> {
    scope: &'s Scope,
    /// The nearest first.
    holders: SmallVec<[Object<'py>; 8]>,
}

impl<'s, 'py> Search<'s, 'py> {
    pub fn new(scope: &'s Scope) -> Self {
        Search { scope, holders: SmallVec::new() }
    }

    /// Adds something that the body can reach.
    #[inline]
    pub fn add(&mut self, thing: &Object<'py>) -> PyResult<()> {
        if let Ok(array) = thing.cast::<PyUntypedArray>() {
            self.scope.release(thing.py(), &ndarray::span(array))?;
        }
        // A fused function is searched from when it is called.
        if may_hold(thing) && !thing.is_exact_instance_of::<Fused>() {
            self.holders.push(thing.clone());
        }
        Ok(())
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

    /// Has the scope release each argument that overlaps an array that the roots lead to.
    #[inline]
    pub fn run(mut self) -> PyResult<()> {
        if self.holders.is_empty() || !self.scope.has_borrowed() { Ok(()) } else { self.follow() }
    }

    fn follow(&mut self) -> PyResult<()> {
        let mut budget = BUDGET + self.scope.borrowed_bytes() / BYTES_FOR_AN_ITEM;
        let (mut next, mut seen, mut items) = (0, FxHashSet::default(), Vec::new());
        while let Some(holder) = self.holders.get(next) {
            next += 1;
            if !seen.insert(holder.as_ptr()) {
                continue;
            }
            if holder.get_type().is(hooks::function_class(holder.py())?) {
                named_by(holder, &mut items)?;
            } else if holder.is_instance_of::<PyModule>() || holder.is_instance_of::<PyType>() {
                data_of(holder, true, &mut items)?;
            } else {
                referents(holder, budget, &mut items)?;
            }
            let Some(left) = budget.checked_sub(HOLDER_COST + items.len()) else {
                return self.scope.release(holder.py(), &ALL_MEMORY);
            };
            budget = left;
            items.drain(..).try_for_each(|item| self.add(&item))?;
        }
        Ok(())
    }
}

/// The net under the search: rewritten code is about to use a real array, however it came by it.
pub fn before_use(array: &ndarray::NdArray<'_>) -> PyResult<()> {
    let scope = scope::current().filter(|scope| scope.has_borrowed());
    scope.map_or(Ok(()), |scope| scope.release(array.py(), &ndarray::span(array)))
}

/// An installed package is not searched, so it must find the arguments as NumPy would have them.
pub fn before_library(py: Python<'_>) -> PyResult<()> {
    scope::current().map_or(Ok(()), |scope| scope.settle_for(py, &ALL_MEMORY, true))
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
    for name in hooks::imported_names(function)? {
        items.extend(py.import("sys")?.getattr(intern!(py, "modules"))?.get_item(name).ok());
    }
    for part in [intern!(py, "__closure__"), intern!(py, "__defaults__")] {
        items.extend(function.getattr(part)?.cast::<PyTuple>().into_iter().flatten());
    }
    items.push(function.getattr(intern!(py, "__kwdefaults__"))?);
    Ok(())
}

/// The attributes of a module or a class of the user's. A function is searched when it is called,
/// unless it is a special method, which Python may call unseen. A class that merely lies in a
/// module is not `in_use`: its methods would lead to most of the program.
fn data_of<'py>(holder: &Object<'py>, in_use: bool, items: &mut Vec<Object<'py>>) -> PyResult<()> {
    let (py, class) = (holder.py(), holder.cast::<PyType>().ok());
    for base in class.into_iter().flat_map(|class| class.bases()) {
        if in_use { items.push(base) } else { data_of(&base, false, items)? }
    }
    let key = if class.is_some() { intern!(py, "__module__") } else { intern!(py, "__name__") };
    if !holder.getattr(key).is_ok_and(|module| hooks::is_users(&module).unwrap_or(false)) {
        return Ok(());
    }
    let attributes = holder.getattr(intern!(py, "__dict__"))?.call_method0(intern!(py, "copy"))?;
    let function = hooks::function_class(py)?;
    for (name, value) in attributes.cast_into::<PyDict>()? {
        let name = name.extract::<&str>().unwrap_or_default();
        let is_special = name.starts_with("__");
        let may_lack_hooks = in_use && is_special && !matches!(name, "__init__" | "__call__");
        let counts = if value.get_type().is(function) { may_lack_hooks } else { !is_special };
        if counts && class.is_none() && value.is_instance_of::<PyType>() {
            data_of(&value, false, items)?;
        } else if counts {
            items.push(value);
        }
    }
    Ok(())
}

fn array_of_objects<'a, 'py>(thing: &'a Object<'py>) -> Option<&'a ndarray::NdArray<'py>> {
    ndarray::exact(thing).filter(|array| array.dtype().kind() == b'O')
}

#[inline]
pub fn may_hold(thing: &Object<'_>) -> bool {
    // SAFETY: it is a live object.
    let has_references = unsafe { ffi::PyType_IS_GC(thing.get_type_ptr()) } != 0;
    has_references || array_of_objects(thing).is_some()
}

/// As `gc.get_referents`, but it stops at `limit` items, and opens an array of objects too.
pub fn referents<'py>(
    holder: &Object<'py>,
    limit: usize,
    items: &mut Vec<Object<'py>>,
) -> PyResult<()> {
    unsafe extern "C" fn visit(item: *mut ffi::PyObject, state: *mut c_void) -> c_int {
        // SAFETY: `state` is the pair below, the holder keeps `item` alive, and the GIL is held.
        unsafe {
            let (items, limit) = &mut *state.cast::<(&mut Vec<Object<'_>>, usize)>();
            items.push(Bound::from_borrowed_ptr(Python::assume_attached(), item));
            c_int::from(items.len() >= *limit)
        }
    }

    if let Some(array) = array_of_objects(holder) {
        let mut elements = array.getattr(intern!(holder.py(), "flat"))?.try_iter()?.take(limit);
        return elements.try_for_each(|element| element.map(|it| items.push(it)));
    }
    let mut state = (items, limit);
    let (object, class) = (holder.as_ptr(), holder.get_type_ptr());
    // SAFETY: each slot is null or a function of this type. They are called as the collector calls
    // them: an object is traversed only if it says that it may be.
    unsafe {
        let [is_gc, traverse] =
            [ffi::Py_tp_is_gc, ffi::Py_tp_traverse].map(|slot| ffi::PyType_GetSlot(class, slot));
        let is_gc = std::mem::transmute::<*mut c_void, Option<ffi::inquiry>>(is_gc);
        let traverse = std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(traverse);
        if let Some(traverse) = traverse.filter(|_| is_gc.is_none_or(|it| it(object) != 0)) {
            traverse(object, visit, std::ptr::from_mut(&mut state).cast());
        }
    }
    Ok(())
}
