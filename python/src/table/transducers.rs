//! Transducers whose body is a translated generator, or one that Python runs.

use std::sync::{Arc, Mutex, PoisonError};

use numpy::PyUntypedArrayMethods;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use spelter::{Data, Fragment, Settings};
use spelter_table::storage::Vector;
use spelter_table::transducer::{Argument, Batches, Body, Bsp, Constant, Kernel, Output, Size};
use spelter_table::{DataType, Error, Result, Table, Transducer};

use super::frame::Frame;
use super::interrupts::Interruptible;
use super::node::{Key, Node, exprs, sort_keys};
use super::{Object, Raise, arrays, supersteps, values};
use crate::ndarray;

#[pyclass(frozen, module = "spelter._native")]
pub struct Operator(pub Transducer);

/// The transducer of a `spelter.Transducer`, and nothing for any other object.
pub fn of(object: &Object<'_>) -> PyResult<Option<Transducer>> {
    let native = object.get_type().hasattr("_native")?.then(|| object.getattr("_native"));
    Ok(native.transpose()?.and_then(|it| Some(it.cast::<Operator>().ok()?.get().0.clone())))
}

/// Names and types.
type Columns = Vec<(String, String)>;

fn typed(columns: &Columns) -> PyResult<Vec<(&str, DataType)>> {
    columns.iter().map(|(name, ty)| Ok((&**name, ty.parse().raise()?))).collect()
}

#[pymethods]
impl Operator {
    /// `bind(args, keywords)` gives the body for the constants of a call in SQL. `bsp` has the
    /// fields of messages, the number of peers, and the most supersteps.
    #[new]
    fn new(
        name: &str,
        columns: (Columns, Columns),
        sorted_by: Vec<(String, bool)>,
        size: Option<(f64, f64)>,
        batch_rows: Option<usize>,
        bsp: Option<(Columns, Option<usize>, Option<u64>)>,
        bind: Py<PyAny>,
    ) -> PyResult<Operator> {
        let exchanges = bsp.is_some();
        let bind = move |constants: &[Constant]| {
            Python::attach(|py| body_of(&bound(bind.bind(py), constants)?, exchanges))
                .map_err(Error::caused_by)
        };
        let sorted_by: Vec<_> = sorted_by.iter().map(|(name, it)| (&**name, *it)).collect();
        let made = Transducer::new(name, &typed(&columns.0)?, &typed(&columns.1)?, bind);
        let mut made = made.and_then(|it| it.sorted_by(&sorted_by)).raise()?;
        if let Some((per_partition, per_input_row)) = size {
            made = made.sized(Size { per_partition, per_input_row }).raise()?;
        }
        if let Some((messages, peers, most)) = bsp {
            let bsp = peers.into_iter().try_fold(Bsp::new(&typed(&messages)?).raise()?, Bsp::peers);
            made = made.exchanging(most.into_iter().fold(bsp.raise()?, Bsp::max_supersteps));
        }
        Ok(Operator(batch_rows.into_iter().fold(made, Transducer::batch_rows)))
    }

    /// The library's own spelling of a type.
    #[staticmethod]
    fn type_named(name: &str) -> PyResult<String> {
        Ok(name.parse::<DataType>().raise()?.to_string())
    }

    /// With no `inputs`, it reads the columns of their names.
    fn apply(
        &self,
        body: &Object<'_>,
        frame: Option<&Frame>,
        inputs: Vec<PyRef<Node>>,
        partition: Vec<PyRef<Node>>,
        order: Vec<Key>,
    ) -> PyResult<Frame> {
        let call = self.0.with_body(body_of(body, self.0.is_exchanging())?).call();
        let call = if inputs.is_empty() { call } else { call.on(exprs(&inputs)) };
        let call = call.partition_by(exprs(&partition)).order_by(sort_keys(&order));
        frame.map_or_else(|| call.table(), |frame| frame.0.transduce(&call)).map(Frame).raise()
    }
}

fn bound<'py>(bind: &Object<'py>, constants: &[Constant]) -> PyResult<Object<'py>> {
    let (py, mut args) = (bind.py(), Vec::new());
    let keywords = PyDict::new(py);
    for (name, value, ty) in constants {
        let one = Vector::from_values(ty.clone(), std::slice::from_ref(value));
        let object = values::plain_values(py, &one)?.remove(0);
        match name {
            Some(name) => keywords.set_item(name, object)?,
            None => args.push(object),
        }
    }
    bind.call1((args, keywords))
}

/// A function from an iterator of frames to another, or else kernels. If it `exchanges`, it is a
/// function from the type of addresses to one that starts a run, or to kernels.
pub fn body_of(body: &Object<'_>, exchanges: bool) -> PyResult<Body> {
    let function = body.clone().unbind();
    Ok(if exchanges {
        Body::Addressed(Arc::new(move |address| {
            Python::attach(|py| addressed(function.bind(py), address)).map_err(Error::caused_by)
        }))
    } else if body.is_callable() {
        let sent = body.clone().unbind();
        let pickled = move |py: Python| {
            py.import("pyspark.cloudpickle")?.call_method1("dumps", (&sent,))?.extract()
        };
        let packer = Arc::new(move || Python::attach(&pickled).map_err(Error::caused_by));
        Body::Batches(Arc::new(move |input, output| drive(&function, input, output)), Some(packer))
    } else {
        Body::Kernels(kernels(body)?)
    })
}

fn addressed(function: &Object<'_>, address: &DataType) -> PyResult<Body> {
    let body = function.call1((address.to_string(),))?;
    if !body.is_callable() {
        return kernels(&body).map(Body::Steps);
    }
    let start = body.unbind();
    Ok(Body::Instances(Arc::new(move |roster| supersteps::started(&start, roster))))
}

/// From each one's name, text and arguments.
fn kernels(body: &Object<'_>) -> PyResult<Vec<Kernel>> {
    let kernel = |(name, text, arguments): (String, String, Vec<Object>)| {
        let fragment = Fragment::parse(&name, &text).map_err(Error::from).raise()?;
        let arguments = arguments.iter().map(argument).collect::<PyResult<_>>()?;
        Ok(Kernel::of_partitions(fragment, arguments))
    };
    body.extract::<Vec<_>>()?.into_iter().map(kernel).collect()
}

/// A string, or a private array: a vector, or with no axes a number.
fn argument(object: &Object<'_>) -> PyResult<Argument> {
    if let Ok(text) = object.cast::<PyString>() {
        return Ok(Argument::Text(text.to_str()?.into()));
    }
    let vector = arrays::vector_over(&object.call_method0(intern!(object.py(), "ravel"))?)?;
    let column = vector.to_column(&Settings::default()).raise()?;
    let is_number = ndarray::exact(object).is_some_and(|array| array.ndim() == 0);
    Ok(Argument::Data(if is_number { Data::Scalar(column.get(0)) } else { column.into() }))
}

/// Runs one partition. The GIL is free whenever the library has the rows.
fn drive(function: &Py<PyAny>, input: Batches, output: &mut Output) -> Result<()> {
    Python::attach(|py| {
        let _watched = Interruptible::new(py, &output.settings().cancel);
        let frames = function.bind(py).call1((Feed(Mutex::new(input)),));
        for frame in frames.and_then(|it| it.try_iter()).map_err(Error::caused_by)? {
            let table = frame.and_then(|it| Ok(it.cast::<Frame>()?.get().0.clone()));
            let table = table.map_err(Error::caused_by)?;
            without_gil(py, || output.emit_table(&table))?;
        }
        Ok(())
    })
}

/// `work` stays on this thread, so it need not be `Send`. It must hold nothing that needs the GIL.
fn without_gil(py: Python<'_>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    struct Staying<F>(F);
    // SAFETY: `detach` calls it on this thread, and asks for `Send` only to keep Python's objects out.
    unsafe impl<F> Send for Staying<F> {}
    let staying = Staying(work);
    py.detach(move || ({ staying }.0)())
}

/// A partition's batches, as frames.
#[pyclass(frozen, module = "spelter._native")]
struct Feed(Mutex<Batches>);

#[pymethods]
impl Feed {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Frame>> {
        let next = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next());
        let table = next.map(|batch| batch.and_then(|it| Table::from_arrow(it.schema(), &[it])));
        Ok(table.transpose().raise()?.map(Frame))
    }
}
