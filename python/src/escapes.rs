//! Finds the holders of the handles that a fused call left behind, for `spelter._fuse.escapes`.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyList, PyTuple};
use rustc_hash::FxHashMap;

use crate::containers::{self, Change};
use crate::handle::Handle;
use crate::other_names::{may_hold, referents};
use crate::scope::Scope;
use crate::{export, stand_in};

type Object<'py> = Bound<'py, PyAny>;

/// Whether it is of this call, and needs no more work, as it may after a fault or Ctrl-C.
pub fn is_finished(handle: &Bound<'_, Handle>, scope: Option<&Rc<Scope>>) -> bool {
    let storage = handle.get().storage();
    storage.scope.as_ref().zip(scope).is_some_and(|(its, ours)| Rc::ptr_eq(its, ours))
        && (storage.host.is_some() || storage.is_independent())
}

/// Gives the real objects for the handles that one call left behind.
#[pyclass(unsendable, module = "spelter._native")]
pub struct Escapes(pub Rc<Scope>);

#[pymethods]
impl Escapes {
    /// The replacement for a handle or for a tuple of them. Anything else is given back as it is.
    fn real<'py>(&self, thing: &Object<'py>) -> PyResult<Object<'py>> {
        containers::map(thing, Change::Copies, &mut |item| {
            if let Ok(set) = item.cast_exact::<PyFrozenSet>() {
                return containers::map_members(set, &mut |it| self.real(it));
            }
            let Ok(handle) = item.cast_exact::<Handle>() else {
                let is_mutable =
                    containers::is_container(item) && !item.is_instance_of::<PyTuple>();
                return Ok(stand_in::unwrapped(item).or_else(|| is_mutable.then(|| item.clone())));
            };
            is_finished(handle, Some(&self.0)).then(|| export::lasting(handle)).transpose()
        })
    }

    fn remaining(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }

    /// The holders of handles in one of the collector's generations, or in all, and in what it
    /// ignores within them. The list is made here, so that no other thread runs while it lives.
    fn holders<'py>(&self, generation: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
        let objects = generation.py().import("gc")?.call_method1("get_objects", (generation,))?;
        let objects = objects.cast_into::<PyList>()?;
        let mut sweep = Sweep { scope: &self.0, known: FxHashMap::default(), found: Vec::new() };
        objects.iter().try_for_each(|object| sweep.enter(&object, 0).map(drop))?;
        Ok(sweep.found)
    }
}

struct Sweep<'s, 'py> {
    scope: &'s Rc<Scope>,
    /// The answers for the holders that were entered from others.
    known: FxHashMap<usize, bool>,
    found: Vec<Object<'py>>,
}

impl<'py> Sweep<'_, 'py> {
    const MAX_DEPTH: usize = 32;

    fn is_frozen(thing: &Object<'_>) -> bool {
        thing.is_instance_of::<PyTuple>() || thing.is_exact_instance_of::<PyFrozenSet>()
    }

    /// Whether it holds a handle and cannot be changed, so that its own holder has to be.
    fn enter(&mut self, holder: &Object<'py>, depth: usize) -> PyResult<bool> {
        let (mut items, mut holds) = (Vec::new(), false);
        referents(holder, usize::MAX, &mut items)?;
        for item in &items {
            // SAFETY: it is a live object.
            let is_tracked = || unsafe { pyo3::ffi::PyObject_GC_IsTracked(item.as_ptr()) } != 0;
            if let Ok(handle) = item.cast_exact::<Handle>() {
                holds |= is_finished(handle, Some(self.scope));
            } else if may_hold(item)
                && depth < Self::MAX_DEPTH
                && (Self::is_frozen(item) || !is_tracked())
            {
                let key = item.as_ptr().addr();
                if let Entry::Vacant(entry) = self.known.entry(key) {
                    entry.insert(false);
                    let answer = self.enter(item, depth + 1)?;
                    self.known.insert(key, answer);
                }
                holds |= self.known[&key];
            }
        }
        if holds && !Self::is_frozen(holder) {
            self.found.push(holder.clone());
        }
        Ok(holds && Self::is_frozen(holder))
    }
}
