//! Single elements. A few are read and written lazily, as for the edges of a stencil. More than a
//! few mean a scalar loop, so the array is evaluated, and its memory is then used directly.

use pyo3::prelude::*;
use spelter::Literal;
use spelter_array::View;

use crate::error::OrRaise;
use crate::export::lay_out;
use crate::handle::{Handle, Lazy};
use crate::operand;
use crate::storage::{Storage, Tenure};

const LAZY_TOUCHES: u8 = 8;

/// A value for one element, of the array's dtype.
pub enum Element {
    Known(Literal),
    Lazy(Lazy),
}

/// Counts an access to one element, and gives whether there have been many.
fn is_in_scalar_loop(storage: &Storage) -> bool {
    storage.touches.set(storage.touches.get().saturating_add(1));
    storage.touches.get() > LAZY_TOUCHES
}

/// The element at `index`, which is in range, unless it is better left lazy.
pub fn get(py: Python<'_>, handle: &Handle, index: &[usize]) -> PyResult<Option<Literal>> {
    let storage = handle.storage();
    if storage.tenure() == Some(Tenure::Foreign) {
        handle.await_arguments(py, false)?;
    } else if !handle.is_view()
        && let Some(element) = storage.peek(|value| value.get(index))
    {
        return Ok(Some(element));
    } else if !storage.is_laid_out()? {
        if storage.peek(|value| value.raw().map(drop)).is_some()
            && let Some(element) = handle.read()?.get(index)
        {
            return Ok(Some(element));
        }
        if !is_in_scalar_loop(storage) {
            return Ok(None);
        }
        lay_out(py, &[storage])?;
    }
    // SAFETY: it is laid out, and the index is in range.
    Ok(Some(unsafe { storage.load(handle.layout()?.offset_of(index)) }))
}

/// Sets the element at `index`, which is in range.
pub fn set(py: Python<'_>, handle: &Handle, index: &[usize], value: Element) -> PyResult<()> {
    handle.expect_writable()?;
    let storage = handle.storage();
    let is_urgent = storage.is_exposed() || storage.tenure() == Some(Tenure::Shared);
    let is_unread = match storage.open_scope().filter(|_| storage.host.is_some()) {
        Some(scope) => scope.is_settled(),
        None => storage.is_laid_out()?,
    };
    let is_free = is_unread && matches!(value, Element::Known(_));
    if !is_free && !is_urgent && !is_in_scalar_loop(storage) {
        return set_lazily(handle, index, value);
    }
    let element = match value {
        Element::Known(element) => element,
        Element::Lazy(value) => value.item().or_raise()?,
    };
    if storage.tenure() == Some(Tenure::Foreign) {
        handle.await_arguments(py, true)?;
    } else if !is_free && !storage.is_exposed() {
        // Evaluating the arrays that read its memory costs less than copying it in every round.
        storage.open_scope().filter(|_| !is_unread).map_or(Ok(()), |scope| scope.settle(py))?;
        lay_out(py, &[storage])?;
    }
    // SAFETY: it is laid out and writable, the index is in range, and no graph reads its memory,
    // which is exposed, exclusive, or an argument's in a settled scope.
    unsafe { storage.store(handle.layout()?.offset_of(index), element) };
    Ok(())
}

fn set_lazily(handle: &Handle, index: &[usize], value: Element) -> PyResult<()> {
    let value = match value {
        Element::Known(element) => operand::scalar(handle.dtype(), element)?,
        Element::Lazy(value) => value,
    };
    let (whole, mut axes) = (View::whole(handle.shape()?), index.iter().enumerate().rev());
    let view = axes.try_fold(whole, |view, (axis, &at)| view.index(axis, at)).or_raise()?;
    let updated = handle.read()?.assign(&view, &value).or_raise()?;
    drop(value);
    handle.write_lazily(updated)
}
