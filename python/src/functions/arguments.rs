//! The kinds of argument that NumPy's functions take, and the forms of their results.
//!
//! Each refuses what it cannot represent exactly, and the refusal sends the call to NumPy.

use std::cmp::Reverse;
use std::ops::Deref;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyInt, PyList, PyTuple};
use smallvec::{SmallVec, smallvec};
use spelter_array::numpy::{Casting, Number, Operand};
use spelter_array::{DType, Shape, View};

use crate::dtype;
use crate::error::{OrRaise, hand_over};
use crate::handle::{Handle, Lazy, deliver, output, wrap, wrap_in};
use crate::layout::Order;
use crate::operand::Input;

pub type Object<'py> = Bound<'py, PyAny>;
pub type Answer<'py> = PyResult<Object<'py>>;
pub type Computed = spelter_array::Result<Lazy>;

macro_rules! extracted {
    ($ty:ty, |$object:ident| $body:expr) => {
        impl<'py> FromPyObject<'_, 'py> for $ty {
            type Error = PyErr;

            #[inline]
            fn extract($object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                $body
            }
        }
    };
}

/// Anything that `np.asarray` takes.
pub struct Source<'py>(pub Bound<'py, Handle>);

extracted!(Source<'py>, |object| Handle::of(&object).map(Source));

impl Deref for Source<'_> {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        self.0.get()
    }
}

impl<'py> Source<'py> {
    pub fn py(&self) -> Python<'py> {
        self.0.py()
    }

    /// The alias that `view` makes of its shape.
    pub fn alias(
        &self,
        view: impl FnOnce(&[usize]) -> spelter_array::Result<View>,
    ) -> PyResult<Source<'py>> {
        self.view(self.py(), &view(self.shape()?).or_raise()?).map(Source)
    }

    /// The methods of a NumPy scalar give a scalar where those of an array give one with no axes.
    pub fn keeping_kind(&self, result: Source<'py>) -> Answer<'py> {
        match self.is_scalar() && result.ndim() == 0 {
            true => deliver(self.py(), result.read()?, &Order::C, None),
            false => Ok(result.0.into_any()),
        }
    }
}

/// The items of a list or a tuple, or the rows of an array. An iterator would be used up.
pub struct Sources<'py>(pub SmallVec<[Source<'py>; 4]>);

extracted!(Sources<'py>, |object| {
    object.len()?;
    object.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>().map(Sources)
});

impl Sources<'_> {
    pub fn read(&self) -> PyResult<SmallVec<[Lazy; 4]>> {
        self.0.iter().map(|source| source.read()).collect()
    }
}

/// An argument for which `None` is not the same as leaving it out.
#[derive(Default)]
pub struct Given<'py>(pub Option<Object<'py>>);

extracted!(Given<'py>, |object| Ok(Given(Some(object.to_owned()))));

/// One integer, or a sequence of them.
pub struct Integers(pub SmallVec<[isize; 4]>);

extracted!(Integers, |object| {
    let integer = |item: &Object| match item.is_exact_instance_of::<PyBool>() {
        true => Err(PyTypeError::new_err("an integer is required")),
        false => item.extract::<isize>(),
    };
    if object.is_instance_of::<PyInt>() || object.len().is_err() {
        return Ok(Integers(smallvec![integer(&object)?]));
    }
    if object.is_instance_of::<PyDict>() {
        return Err(hand_over("a dictionary in place of a sequence"));
    }
    object.try_iter()?.map(|item| integer(&item?)).collect::<PyResult<_>>().map(Integers)
});

impl Deref for Integers {
    type Target = [isize];

    fn deref(&self) -> &[isize] {
        &self.0
    }
}

impl Integers {
    pub fn extents(&self) -> PyResult<Shape> {
        self.iter().map(|&extent| Ok(usize::try_from(extent)?)).collect()
    }
}

/// A number whose value is needed now, and with which NumPy would compute in 64 bits.
#[derive(Clone, Copy)]
pub struct Wide {
    pub number: Number,
    pub is_weak: bool,
}

impl Wide {
    pub const fn integer(value: i128) -> Wide {
        Wide { number: Number::Int(value), is_weak: true }
    }
}

extracted!(Wide, |object| match Input::of(&object)?.operand() {
    Operand::Weak(number) => Ok(Wide { number, is_weak: true }),
    Operand::Array(array) if array.ndim() > 0 => Err(hand_over("an array in place of a number")),
    Operand::Array(array) => {
        let item = array.item().or_raise()?;
        let number = match array.dtype() {
            DType::F64 => Number::Float(item.as_float()),
            DType::I64 | DType::I32 => Number::Int(item.as_integer()),
            other => return Err(hand_over(format!("a bound or a step of type {other}"))),
        };
        Ok(Wide { number, is_weak: false })
    }
});

#[derive(Clone, Copy)]
pub struct Type(pub DType);

extracted!(Type, |object| dtype::of(&object).map(Type));

pub fn chosen(dtype: Option<Type>) -> Option<DType> {
    dtype.map(|dtype| dtype.0)
}

#[derive(Clone, Copy)]
pub struct Rule(pub Casting);

extracted!(Rule, |object| Casting::from_name(object.extract()?).or_raise().map(Rule));

/// A `device`. It says nothing, as a new array is computed where it is needed.
pub struct AnyDevice;

extracted!(AnyDevice, |object| crate::device::named(object.extract()?).map(|_| AnyDevice));

/// The `order` argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    C,
    Fortran,
    Any,
    Keep,
}

extracted!(Arrangement, |object| match object.extract()? {
    "C" | "c" => Ok(Arrangement::C),
    "F" | "f" => Ok(Arrangement::Fortran),
    "A" | "a" => Ok(Arrangement::Any),
    "K" | "k" => Ok(Arrangement::Keep),
    other => Err(PyValueError::new_err(format!("unknown order {other:?}"))),
});

impl Arrangement {
    /// For an array that is made from nothing.
    pub fn fresh(self, ndim: usize) -> PyResult<Order> {
        match self {
            Arrangement::C => Ok(Order::C),
            Arrangement::Fortran => Ok(Order::fortran(ndim)),
            _ => Err(PyValueError::new_err("only 'C' or 'F' order is permitted")),
        }
    }

    /// For an array that is modelled on `model`.
    pub fn like(self, model: &Handle) -> PyResult<Order> {
        let ndim = model.ndim();
        Ok(match self {
            Arrangement::Fortran => Order::fortran(ndim),
            Arrangement::C => Order::C,
            _ if ndim < 2 || model.is_unsized() || model.is_contiguous(false)? => Order::C,
            _ if model.is_contiguous(true)? => Order::fortran(ndim),
            Arrangement::Any => Order::C,
            Arrangement::Keep => {
                let (mut axes, strides): (Shape, _) = ((0..ndim).collect(), model.strides()?);
                axes.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs()));
                Order::of_axes(&axes)
            }
        })
    }

    /// Whether `array` may be used as it is.
    pub fn accepts(self, array: &Handle) -> PyResult<bool> {
        match self {
            Arrangement::C | Arrangement::Fortran => array.is_contiguous(self != Arrangement::C),
            Arrangement::Any | Arrangement::Keep => Ok(true),
        }
    }
}

pub fn is_list_or_tuple(object: &Object) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}

/// A new array, even if it has no axes.
pub fn array<'py>(py: Python<'py>, value: Computed, order: &Order) -> Answer<'py> {
    Ok(wrap_in(py, value.or_raise()?, order)?.into_any())
}

/// A new array in C order, or a scalar.
pub fn result(py: Python<'_>, value: Computed) -> Answer<'_> {
    deliver(py, value.or_raise()?, &Order::C, None)
}

/// As [`deliver`], for a function that would compute in the type of its `out`.
pub fn result_in<'py>(
    py: Python<'py>,
    value: Computed,
    order: &Order,
    out: Option<&Object<'py>>,
) -> Answer<'py> {
    let value = value.or_raise()?;
    match out.map(output).transpose()?.flatten() {
        Some((_, target)) if target.get().dtype() != value.dtype() => {
            Err(hand_over("`out` has another dtype than the result"))
        }
        _ => deliver(py, value, order, out),
    }
}

/// A tuple of new arrays.
pub fn arrays(py: Python<'_>, values: impl IntoIterator<Item = Lazy>) -> Answer<'_> {
    let handles: PyResult<Vec<_>> = values.into_iter().map(|value| wrap(py, value)).collect();
    Ok(PyTuple::new(py, handles?)?.into_any())
}
