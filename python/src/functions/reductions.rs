//! Reductions, statistics and running totals.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString};
use spelter_array::Shape;
use spelter_array::numpy::{self as np, Number, Operand, Reduce};

use super::arguments::*;
use crate::error::{OrRaise, hand_over};
use crate::handle::Lazy;
use crate::layout::Order;
use crate::operand::{self, Input};

/// The keywords that reductions share. Each has only some of them.
#[derive(Default)]
struct Keywords<'r, 'py> {
    axis: Option<Integers>,
    dtype: Option<Type>,
    out: Option<&'r Object<'py>>,
    keepdims: bool,
    initial: Option<&'r Object<'py>>,
    r#where: Given<'py>,
}

impl<'py> Keywords<'_, 'py> {
    fn reduce(
        self,
        a: &Source<'py>,
        reduction: impl FnOnce(&Lazy, &Reduce<'_, 'static>) -> Computed,
    ) -> Answer<'py> {
        let is_everywhere = |mask: &&Object| mask.is(PyBool::new(a.py(), true));
        let mask = self
            .r#where
            .0
            .as_ref()
            .filter(|mask| !is_everywhere(mask))
            .map(operand::array)
            .transpose()?;
        let initial = self.initial.map(Input::of).transpose()?;
        let how = Reduce {
            axes: self.axis.as_deref(),
            keepdims: self.keepdims,
            dtype: chosen(self.dtype),
            initial: initial.as_ref().map(Input::operand),
            mask: mask.as_ref(),
        };
        if matches!(how.initial, Some(Operand::Array(initial)) if initial.ndim() > 0) {
            return Err(PyValueError::new_err("`initial` must be a scalar"));
        }
        let value = reduction(&a.read()?, &how).or_raise()?;
        let order = match how.axes {
            _ if value.ndim() == a.ndim() && how.keepdims => a.order(),
            Some(axes) if value.ndim() > 1 && value.ndim() + axes.len() == a.ndim() => {
                let axes = axes.iter().map(|&axis| np::normalize_axis(axis, a.ndim()));
                a.order().without(&axes.collect::<Result<Shape, _>>().or_raise()?)
            }
            _ => Order::C,
        };
        result_in(a.py(), Ok(value), &order, self.out)
    }
}

/// Functions whose parameters, after the array, are the keywords of the same names.
macro_rules! reductions {
    ($signature:tt $parameters:tt: $($name:ident)*) => {$(reductions!(@ $name $signature $parameters);)*};
    (@ $name:ident $signature:tt ($a:ident $(, $keyword:ident: $ty:ty)*)) => {
        #[pyfunction(signature = $signature)]
        pub fn $name<'py>($a: Source<'py> $(, $keyword: $ty)*) -> Answer<'py> {
            #[allow(clippy::needless_update)]
            Keywords { $($keyword,)* ..Keywords::default() }.reduce(&$a, np::$name)
        }
    };
}

type Maybe<'r, 'py> = Option<&'r Object<'py>>;

reductions!(
    (a, axis=None, dtype=None, out=None, keepdims=false, initial=None, r#where=Given(None))
    (a, axis: Option<Integers>, dtype: Option<Type>, out: Maybe<'_, 'py>, keepdims: bool,
        initial: Maybe<'_, 'py>, r#where: Given<'py>):
    sum prod nansum nanprod
);
reductions!(
    (a, axis=None, out=None, keepdims=false, initial=None, r#where=Given(None))
    (a, axis: Option<Integers>, out: Maybe<'_, 'py>, keepdims: bool, initial: Maybe<'_, 'py>,
        r#where: Given<'py>):
    min max nanmin nanmax
);
reductions!(
    (a, axis=None, out=None, keepdims=false, *, r#where=Given(None))
    (a, axis: Option<Integers>, out: Maybe<'_, 'py>, keepdims: bool, r#where: Given<'py>):
    any all
);
reductions!(
    (a, axis=None, dtype=None, out=None, keepdims=false, *, r#where=Given(None))
    (a, axis: Option<Integers>, dtype: Option<Type>, out: Maybe<'_, 'py>, keepdims: bool,
        r#where: Given<'py>):
    mean nanmean
);
reductions!(
    (a, axis=None, out=None, keepdims=false)
    (a, axis: Option<Integers>, out: Maybe<'_, 'py>, keepdims: bool):
    ptp
);
reductions!(
    (a, axis=None, *, keepdims=false)
    (a, axis: Option<Integers>, keepdims: bool):
    count_nonzero
);

macro_rules! spreads {
    ($($name:ident $python:literal $function:ident),*) => {$(
        #[pyfunction(name = $python, signature = (a, axis=None, dtype=None, out=None, ddof=0.0,
            keepdims=false, *, r#where=Given(None), correction=None))]
        pub fn $name<'py>(
            a: Source<'py>,
            axis: Option<Integers>,
            dtype: Option<Type>,
            out: Maybe<'_, 'py>,
            ddof: f64,
            keepdims: bool,
            r#where: Given<'py>,
            correction: Option<f64>,
        ) -> Answer<'py> {
            if correction.is_some() && ddof != 0.0 {
                return Err(PyValueError::new_err("both `ddof` and `correction` are given"));
            }
            Keywords { axis, dtype, out, keepdims, r#where, initial: None }
                .reduce(&a, |a, how| np::$function(a, how, correction.unwrap_or(ddof)))
        }
    )*};
}

// A function named `std` would come with a module that hides the standard library.
spreads!(var "var" var, deviation "std" std, nanvar "nanvar" nanvar, nanstd "nanstd" nanstd);

macro_rules! positions {
    ($($name:ident)*) => {$(
        #[pyfunction(signature = (a, axis=None, out=None, *, keepdims=false))]
        pub fn $name<'py>(
            a: Source<'py>,
            axis: Option<isize>,
            out: Maybe<'_, 'py>,
            keepdims: bool,
        ) -> Answer<'py> {
            result_in(a.py(), np::$name(&a.read()?, axis, keepdims), &Order::C, out)
        }
    )*};
}

positions!(argmin argmax nanargmin nanargmax);

macro_rules! running {
    ($($name:ident)*) => {$(
        #[pyfunction(signature = (a, axis=None, dtype=None, out=None))]
        pub fn $name<'py>(
            a: Source<'py>,
            axis: Option<isize>,
            dtype: Option<Type>,
            out: Maybe<'_, 'py>,
        ) -> Answer<'py> {
            let order = axis.map_or(Order::C, |_| a.order());
            result_in(a.py(), np::$name(&a.read()?, axis, chosen(dtype)), &order, out)
        }
    )*};
}

running!(cumsum cumprod);

#[pyfunction(signature = (a, axis=None, out=None, overwrite_input=false, keepdims=false))]
pub fn median<'py>(
    a: Source<'py>,
    axis: Option<Integers>,
    out: Maybe<'_, 'py>,
    overwrite_input: bool,
    keepdims: bool,
) -> Answer<'py> {
    let _permission_only = overwrite_input;
    Keywords { axis, out, keepdims, ..Keywords::default() }.reduce(&a, np::median)
}

macro_rules! quantiles {
    ($($name:ident out of $whole:literal),*) => {$(
        #[pyfunction(signature = (a, q, axis=None, out=None, overwrite_input=false,
            method="linear", keepdims=false))]
        pub fn $name<'py>(
            a: Source<'py>,
            q: &Object<'py>,
            axis: Option<Integers>,
            out: Maybe<'_, 'py>,
            overwrite_input: bool,
            method: &str,
            keepdims: bool,
        ) -> Answer<'py> {
            let _permission_only = overwrite_input;
            if method != "linear" {
                return Err(hand_over(format!("the method {method:?} is not supported")));
            }
            let q = Input::of(q)?;
            Keywords { axis, out, keepdims, ..Keywords::default() }
                .reduce(&a, |a, how| fraction(a, q.operand(), $whole, how))
        }
    )*};
}

quantiles!(quantile out of 1, percentile out of 100);

fn fraction(a: &Lazy, q: Operand<'_, 'static>, whole: u8, how: &Reduce<'_, 'static>) -> Computed {
    match q {
        _ if whole == 1 => np::quantile(a, q, how),
        Operand::Weak(q) => np::quantile(a, Number::Float(q.as_float() / f64::from(whole)), how),
        Operand::Array(_) => np::quantile(a, &np::DIVIDE.call(&[q, whole.into()])?, how),
    }
}

/// `np.linalg.norm`
#[pyfunction(signature = (x, ord=None, axis=None, keepdims=false))]
pub fn norm<'py>(
    x: Source<'py>,
    ord: Maybe<'_, 'py>,
    axis: Option<Integers>,
    keepdims: bool,
) -> Answer<'py> {
    let ord = match (ord, axis.as_ref().map_or(x.ndim(), |axes| axes.len())) {
        (None, count) if axis.is_none() || matches!(count, 1 | 2) => None,
        (Some(ord), 2) if ord.cast::<PyString>().is_ok_and(|name| name == "fro") => None,
        (Some(ord), 1 | 2) => Some(ord.extract()?),
        _ => return Err(PyTypeError::new_err("a norm is over one axis or two")),
    };
    Keywords { axis, keepdims, ..Keywords::default() }.reduce(&x, |x, how| np::norm(x, ord, how))
}
