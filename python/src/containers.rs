//! Walks through lists, tuples, named tuples, slices and the values of dictionaries.
//!
//! Other subclasses are not entered, as they could not be rebuilt. Nor is a container within itself.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyList, PySlice, PyTuple};

/// Deeper items are left as they are.
const MAX_DEPTH: usize = 32;
/// A longer container among the arguments is not searched for arrays; they count as captured.
const MAX_ARGUMENT_ITEMS: usize = 1024;

type Object<'py> = Bound<'py, PyAny>;
/// Gives what is to replace an item, if anything is.
type Replace<'r, 'py> = &'r mut dyn FnMut(&Object<'py>) -> PyResult<Option<Object<'py>>>;

/// What is done to a list or a dictionary in which something is replaced.
pub enum Change<'r, 'py> {
    Copies,
    InPlace,
    /// In place, and it is listed with itself. A tuple is listed with the one that replaces it.
    Lends(&'r mut Vec<(Object<'py>, Object<'py>)>),
}

struct Path<'p>(*mut pyo3::ffi::PyObject, usize, Option<&'p Path<'p>>);

#[inline]
pub fn is_container(thing: &Object<'_>) -> bool {
    let is_named = || thing.get_type().hasattr(intern!(thing.py(), "_fields")).unwrap_or(false);
    thing.is_exact_instance_of::<PyTuple>()
        || thing.is_exact_instance_of::<PyList>()
        || thing.is_exact_instance_of::<PyDict>()
        || thing.is_instance_of::<PyTuple>() && is_named()
}

/// Calls `look` on `thing` and on all within it.
pub fn visit<'py>(thing: &Object<'py>, look: &mut dyn FnMut(&Object<'py>)) -> PyResult<()> {
    let replace = &mut |item: &Object<'py>| {
        look(item);
        Ok(None)
    };
    map(thing, Change::Copies, replace).map(drop)
}

pub fn holds<'py>(thing: &Object<'py>, test: impl Fn(&Object<'py>) -> bool) -> PyResult<bool> {
    let mut is_found = false;
    visit(thing, &mut |item| is_found = is_found || test(item))?;
    Ok(is_found)
}

/// `thing` after `replace` has been tried on it, and failing that on all within it.
pub fn map<'py>(
    thing: &Object<'py>,
    mut change: Change<'_, 'py>,
    replace: Replace<'_, 'py>,
) -> PyResult<Object<'py>> {
    Ok(replaced(thing, &mut change, replace, None)?.unwrap_or_else(|| thing.clone()))
}

/// A frozen set of what `change` gives for each member, unless that changes none.
pub fn map_members<'py>(
    set: &Bound<'py, PyFrozenSet>,
    change: &mut dyn FnMut(&Object<'py>) -> PyResult<Object<'py>>,
) -> PyResult<Option<Object<'py>>> {
    let members = set.iter().map(|it| change(&it)).collect::<PyResult<Vec<_>>>()?;
    let is_changed = set.iter().zip(&members).any(|(old, new)| !old.is(new));
    is_changed.then(|| PyFrozenSet::new(set.py(), members).map(Bound::into_any)).transpose()
}

fn replaced<'py>(
    thing: &Object<'py>,
    change: &mut Change<'_, 'py>,
    replace: Replace<'_, 'py>,
    path: Option<&Path>,
) -> PyResult<Option<Object<'py>>> {
    let new = replace(thing)?;
    if new.is_none() && thing.is_exact_instance_of::<PySlice>() {
        return replaced_ends(thing, replace);
    }
    if new.is_some() || !is_container(thing) {
        return Ok(new);
    }
    let here = Path(thing.as_ptr(), path.map_or(0, |path| path.1 + 1), path);
    if here.1 > MAX_DEPTH || std::iter::successors(path, |it| it.2).any(|it| it.0 == here.0) {
        return Ok(None);
    }
    if let Change::Lends(lent) = change {
        if let Some((_, seen)) = lent.iter().find(|(original, _)| original.is(thing)) {
            return Ok((!seen.is(thing)).then(|| seen.clone()));
        }
        if thing.len()? > MAX_ARGUMENT_ITEMS {
            return Ok(None);
        }
    }
    let (py, mut news) = (thing.py(), Vec::new());
    let mut consider = |(at, item): (usize, Object<'py>)| -> PyResult<()> {
        news.extend(replaced(&item, change, replace, Some(&here))?.map(|new| (at, new)));
        Ok(())
    };
    if let Ok(tuple) = thing.cast::<PyTuple>() {
        tuple.iter().enumerate().try_for_each(consider)?;
        let new = (!news.is_empty()).then(|| rebuilt(tuple, news)).transpose()?;
        if let (Change::Lends(lent), Some(new)) = (change, &new) {
            lent.push((thing.clone(), new.clone()));
        }
        return Ok(new);
    }
    let dict = thing.cast::<PyDict>().ok().map(PyDictMethods::copy).transpose()?;
    let items =
        dict.as_ref().map_or_else(|| thing.cast::<PyList>().cloned(), |it| Ok(it.values()))?;
    items.iter().enumerate().try_for_each(&mut consider)?;
    if news.is_empty() {
        return Ok(None);
    }
    let is_in_place = !matches!(change, Change::Copies);
    let target =
        if is_in_place { thing.clone() } else { thing.call_method0(intern!(py, "copy"))? };
    let keys = dict.map(|dict| dict.keys());
    for (at, new) in news {
        match &keys {
            Some(keys) => target.set_item(keys.get_item(at)?, new)?,
            None => target.set_item(at, new)?,
        }
    }
    if let Change::Lends(lent) = change {
        lent.push((thing.clone(), target.clone()));
    }
    Ok((!is_in_place).then_some(target))
}

fn replaced_ends<'py>(
    slice: &Object<'py>,
    replace: Replace<'_, 'py>,
) -> PyResult<Option<Object<'py>>> {
    let (py, mut ends, mut is_changed) = (slice.py(), Vec::new(), false);
    for name in [intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")] {
        let end = slice.getattr(name)?;
        let new = replace(&end)?;
        is_changed |= new.is_some();
        ends.push(new.unwrap_or(end));
    }
    is_changed.then(|| slice.get_type().call1(PyTuple::new(py, ends)?)).transpose()
}

fn rebuilt<'py>(
    tuple: &Bound<'py, PyTuple>,
    news: Vec<(usize, Object<'py>)>,
) -> PyResult<Object<'py>> {
    let (py, mut news) = (tuple.py(), news.into_iter().peekable());
    let newest = |(at, old)| news.next_if(|new| new.0 == at).map_or(old, |new| new.1);
    let items = PyTuple::new(py, tuple.iter().enumerate().map(newest))?;
    if tuple.is_exact_instance_of::<PyTuple>() {
        return Ok(items.into_any());
    }
    py.get_type::<PyTuple>().call_method1(intern!(py, "__new__"), (tuple.get_type(), items))
}
