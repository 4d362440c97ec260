//! NumPy's functions and `ndarray`'s methods, translated onto `spelter_array::numpy`.
//!
//! Each has NumPy's signature, less the keywords that we do not support: those fail to bind, which
//! hands the call to NumPy. A keyword that is accepted and unused is a hint or a permission, such as
//! `subok`, and cannot change the answer. Rarer functions are Python, in `spelter._functions`.
#![allow(clippy::too_many_arguments, reason = "the signatures are NumPy's")]

mod arguments;
mod creation;
mod elements;
mod joining;
mod products;
mod reductions;
mod selection;
mod views;

use pyo3::prelude::*;

macro_rules! add {
    ($module:expr, $($file:ident: $($name:ident)*;)*) => {
        $($($module.add_function(wrap_pyfunction!($file::$name, $module)?)?;)*)*
    };
}

pub fn register(functions: &Bound<'_, PyModule>, methods: &Bound<'_, PyModule>) -> PyResult<()> {
    // A function whose first argument is the array serves as the method too.
    for both in [functions, methods] {
        add!(both,
            elements: round;
            joining: repeat;
            products: dot trace;
            reductions: sum prod min max any all mean var deviation argmin argmax cumsum cumprod;
            selection: take nonzero argsort searchsorted;
            views: ravel swapaxes squeeze diagonal;
        );
    }
    add!(methods,
        creation: astype_method copy_method fill;
        elements: clip_method;
        selection: sort_method;
        views: flatten reshape_method transpose_method;
    );
    add!(functions,
        creation: zeros ones empty full zeros_like ones_like empty_like full_like arange linspace eye
            meshgrid new_array asarray asanyarray ascontiguousarray asfortranarray copy astype;
        elements: choose_where clip isclose nan_to_num modf divmod isscalar tril triu;
        joining: concatenate stack hstack vstack dstack column_stack roll tile pad diff
            gradient_along convolve correlate;
        products: inner outer tensordot einsum;
        reductions: nansum nanprod nanmin nanmax nanmean nanvar nanstd nanargmin nanargmax ptp
            count_nonzero median quantile percentile norm;
        selection: take_along_axis compress flatnonzero argwhere sort digitize interp isin unique
            bincount histogram;
        views: reshape transpose moveaxis expand_dims flip broadcast_to sliding_window_view split
            array_split;
    );
    for (synonym, name) in [("amin", "min"), ("amax", "max"), ("around", "round")] {
        functions.add(synonym, functions.getattr(name)?)?;
    }
    Ok(())
}
