//! Calls of ufuncs and of their methods, with their options.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString, PyTuple};
use smallvec::SmallVec;
use spelter_array::numpy::{self as np, Casting, Reduce, Ufunc};
use spelter_array::{DType, Shape, View, broadcast_shapes};

use crate::error::{OrRaise, hand_over};
use crate::handle::{Handle, Lazy, deliver, output};
use crate::layout::Order;
use crate::operand::{self, Input};
use crate::{dtype, indexing};

type Object<'py> = Bound<'py, PyAny>;
/// None where NumPy's own arithmetic on single numbers is quicker.
type Outcome<'py> = PyResult<Option<Object<'py>>>;

/// What an operator or a ufunc computes.
#[derive(Clone, Copy)]
pub enum Rule {
    Ufunc(&'static Ufunc),
    /// `**`, whose shortcuts `np.power` does not take.
    Power,
    Matmul,
}

impl Rule {
    fn arity(self) -> usize {
        if let Rule::Ufunc(ufunc) = self { ufunc.arity() } else { 2 }
    }

    #[inline]
    pub fn apply(self, inputs: &[Input]) -> PyResult<Lazy> {
        match (self, inputs) {
            (Rule::Ufunc(ufunc), [a]) => ufunc.call(&[a.operand()]),
            (Rule::Ufunc(ufunc), [a, b]) => ufunc.call(&[a.operand(), b.operand()]),
            (Rule::Ufunc(ufunc), _) => ufunc.call(&operands(inputs)),
            (Rule::Power, [a, b]) => np::power_operator(a.operand(), b.operand()),
            (Rule::Matmul, [Input::Array(a, _), Input::Array(b, _)]) => np::matmul(a, b),
            _ => return Err(hand_over("it needs two arrays")),
        }
        .or_raise()
    }

    #[inline]
    pub fn order(self, value: &Lazy, inputs: &[Input]) -> PyResult<Order> {
        if matches!(self, Rule::Matmul) || value.known_shape().is_none() {
            return Ok(Order::C);
        }
        Order::of_inputs(value.ndim(), inputs)
    }

    /// A call with no options.
    #[inline]
    pub fn simply<'py>(self, py: Python<'py>, inputs: &[Input]) -> Outcome<'py> {
        if inputs.iter().all(Input::is_known_number) {
            return Ok(None);
        }
        let value = self.apply(inputs)?;
        let order = self.order(&value, inputs)?;
        deliver(py, value, &order, None).map(Some)
    }
}

fn operands<'r>(inputs: &'r [Input]) -> SmallVec<[np::Operand<'r, 'static>; 3]> {
    inputs.iter().map(Input::operand).collect()
}

/// The arguments after the first `skipped`, by the names of their parameters.
fn bind<'py, const N: usize>(
    names: [&str; N],
    args: &Bound<'py, PyTuple>,
    skipped: usize,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<[Option<Object<'py>>; N]> {
    let mut rest = args.iter().skip(skipped);
    let mut values = [(); N].map(|()| rest.next());
    if args.len() < skipped || rest.next().is_some() {
        return Err(PyTypeError::new_err("the number of arguments is wrong"));
    }
    for (key, value) in kwargs.into_iter().flatten() {
        let key = key.cast_into::<PyString>()?;
        let key = key.to_str()?;
        match names.iter().position(|&name| name == key).map(|at| &mut values[at]) {
            Some(slot @ None) => *slot = Some(value),
            _ => return Err(hand_over(format!("`{key}=` is not supported"))),
        }
    }
    Ok(values)
}

/// The array that a `where=` gives, unless that is just `True`.
fn mask(condition: Option<Object<'_>>) -> PyResult<Option<Lazy>> {
    let condition = condition.filter(|it| !it.is(PyBool::new(it.py(), true)));
    match condition.as_ref().map(operand::array).transpose()? {
        Some(mask) if mask.dtype() != DType::Bool => Err(hand_over("`where=` is not of bools")),
        mask => Ok(mask),
    }
}

/// `ufunc(*args, **kwargs)`
pub fn call<'py>(
    rule: Rule,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> Outcome<'py> {
    let (py, arity) = (args.py(), rule.arity());
    let mut inputs = SmallVec::<[Input; 2]>::new();
    for arg in args.iter_borrowed().take(arity) {
        inputs.push(Input::of(&arg)?);
    }
    if args.len() == arity && kwargs.is_none_or(|kwargs| kwargs.is_empty()) {
        return rule.simply(py, &inputs);
    }
    if args.len() > arity + 1 {
        return Err(PyTypeError::new_err("there are too many arguments"));
    }
    let names = ["out", "where", "dtype", "casting", "order", "subok"];
    let [out, condition, dtype, casting, order, _] = bind(names, args, arity, kwargs)?;
    let casting = match casting {
        Some(name) => Casting::from_name(name.extract()?).or_raise()?,
        None => Casting::SameKind,
    };
    let (dtype, mask) = (dtype::optional(dtype.as_ref())?, mask(condition)?);
    let mut value = match rule {
        Rule::Ufunc(ufunc) => ufunc.call_as(&operands(&inputs), dtype, casting).or_raise()?,
        _ if dtype.is_none() && mask.is_none() => rule.apply(&inputs)?,
        _ => return Err(hand_over("its options are not supported")),
    };
    if let Some(mask) = &mask {
        let shapes = [value.shape().or_raise()?, mask.shape().or_raise()?];
        value = spread(&value, &broadcast_shapes(shapes.into_iter()).or_raise()?)?;
    }
    let order = match order.as_ref().map(|order| order.extract()).transpose()?.flatten() {
        None | Some("K") => rule.order(&value, &inputs)?,
        Some("C") => Order::C,
        Some("F") => Order::fortran(value.ndim()),
        Some(other) => return Err(hand_over(format!("order={other:?} is not supported"))),
    };
    let Some((out, target)) = out.as_ref().map(output).transpose()?.flatten() else {
        return deliver(py, value, &order, None).map(Some);
    };
    value = np::cast(&value, target.get().dtype(), casting).or_raise()?;
    if !matches!(rule, Rule::Matmul) {
        value = spread(&value, target.get().shape()?)?;
    }
    if let Some(mask) = &mask {
        value = np::where_(mask, &value, &target.get().read()?).or_raise()?;
    }
    drop((inputs, mask));
    deliver(py, value, &order, Some(&target))?;
    Ok(Some(out))
}

fn spread(value: &Lazy, shape: &[usize]) -> PyResult<Lazy> {
    value.view(&View::whole(value.shape().or_raise()?).broadcast_to(shape).or_raise()?).or_raise()
}

/// `getattr(ufunc, method)(*args, **kwargs)`
pub fn method<'py>(
    ufunc: &'static Ufunc,
    method: &str,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> Outcome<'py> {
    let py = args.py();
    match method {
        "reduce" => reduce(ufunc, args, kwargs),
        "accumulate" => {
            let [axis, dtype, out] = bind(["axis", "dtype", "out"], args, 1, kwargs)?;
            let (array, order) = ordered(&args.get_item(0)?)?;
            let axis = axis.map_or(Ok(0), |axis| axis.extract())?;
            let value = ufunc.accumulate(&array, axis, accumulator(dtype, &out)?).or_raise()?;
            deliver(py, value, &order, out.as_ref())
        }
        "outer" => {
            let [] = bind([], args, 2, kwargs)?;
            let (a, b) = (ordered(&args.get_item(0)?)?, ordered(&args.get_item(1)?)?);
            let later = b.1.axes(b.0.ndim()).into_iter().map(|axis| axis + a.0.ndim());
            let axes: Shape = a.1.axes(a.0.ndim()).into_iter().chain(later).collect();
            deliver(py, ufunc.outer(&a.0, &b.0).or_raise()?, &Order::of_axes(&axes), None)
        }
        "at" if ufunc.arity() == 2 => {
            let [] = bind([], args, 3, kwargs)?;
            let (_, target) =
                output(&args.get_item(0)?)?.ok_or_else(|| hand_over("it needs an array"))?;
            let (indices, values) =
                (indexing::parse(&args.get_item(1)?)?, operand::array(&args.get_item(2)?)?);
            target
                .get()
                .write(py, ufunc.at(&target.get().read()?, &indices, &values).or_raise()?)?;
            Ok(py.None().into_bound(py))
        }
        _ => Err(hand_over("it is not compiled")),
    }
    .map(Some)
}

fn ordered(object: &Object<'_>) -> PyResult<(Lazy, Order)> {
    let input = Input::of(object)?;
    let order = input.handle().map_or(Order::C, Handle::order);
    Ok((np::asarray(input.operand(), None).or_raise()?, order))
}

/// A reduction into `out` is done in that array's dtype, unless another is given.
fn accumulator(dtype: Option<Object<'_>>, out: &Option<Object<'_>>) -> PyResult<Option<DType>> {
    let target = out.as_ref().map(output).transpose()?.flatten();
    Ok(dtype::optional(dtype.as_ref())?.or(target.map(|(_, target)| target.get().dtype())))
}

fn reduce<'py>(
    ufunc: &'static Ufunc,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let names = ["axis", "dtype", "out", "keepdims", "initial", "where"];
    let [axis, dtype, out, keepdims, initial, condition] = bind(names, args, 1, kwargs)?;
    let (array, order) = ordered(&args.get_item(0)?)?;
    let axes: Option<Vec<isize>> = match axis {
        Some(axes) if axes.is_instance_of::<PyTuple>() || axes.is_none() => axes.extract()?,
        Some(axis) => Some(vec![axis.extract()?]),
        None => (array.ndim() > 0).then(|| vec![0]),
    };
    let (initial, mask) = (initial.as_ref().map(Input::of).transpose()?, mask(condition)?);
    let options = Reduce {
        axes: axes.as_deref(),
        keepdims: keepdims.map_or(Ok(false), |it| it.is_truthy())?,
        dtype: accumulator(dtype, &out)?,
        initial: initial.as_ref().map(Input::operand),
        mask: mask.as_ref(),
    };
    let value = ufunc.reduce(&array, &options).or_raise()?;
    let dropped = |axis: &isize| axis.rem_euclid(array.ndim().max(1) as isize) as usize;
    let order = match (&axes, options.keepdims) {
        (_, true) => order,
        (Some(axes), false) => order.without(&axes.iter().map(dropped).collect::<Shape>()),
        (None, false) => Order::C,
    };
    deliver(args.py(), value, &order, out.as_ref())
}
