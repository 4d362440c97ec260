//! Arrays over a query's rows while those are uncounted, for `spelter._table.query_arrays`.
//!
//! Python never holds one as an `Array`. It has a function [traced](Open::traced) on arrays that
//! stand for them, outside any fused call, so that nothing will try to evaluate them.

use std::rc::Rc;
use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spelter::FaultKind;
use spelter::ir::{Fault, Span};
use spelter_array::{Error, OPEN, Supplier, WeakArray};
use spelter_table::{Expr, QueryRows};

use super::frame::Frame;
use super::node::{Node, exprs};
use super::{Object, Raise};
use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, deliver, wrap, wrap_in};
use crate::layout::Order;
use crate::readers::Reader;
use crate::storage::{detached, evaluated};
use crate::{dtype, operand, scope};

/// The rows of a query, or some of them.
#[pyclass(frozen, name = "QueryRows", module = "spelter._native")]
pub struct Rows(Arc<QueryRows>);

/// It never changes.
#[pyclass(frozen, module = "spelter._native")]
pub struct Open {
    pub value: Lazy,
    order: Order,
    rows: Arc<QueryRows>,
}

fn division_by_zero() -> Error {
    let fault = Fault { kind: FaultKind::DivisionByZero, span: Span::Unknown };
    spelter::Error::Fault { report: "division by zero".into(), fault }.into()
}

impl Rows {
    fn wrapped<'py>(&self, py: Python<'py>, value: Lazy, order: Order) -> PyResult<Object<'py>> {
        match value.open_axis() {
            Some(_) => Ok(Bound::new(py, Open { value, order, rows: self.0.clone() })?.into_any()),
            None => Ok(wrap_in(py, value, &order)?.into_any()),
        }
    }
}

#[pymethods]
impl Rows {
    #[new]
    fn new(frame: &Frame) -> PyResult<Rows> {
        QueryRows::of(&frame.0).map(Rows).raise()
    }

    fn __eq__(&self, other: &Rows) -> bool {
        self.0.is(&*other.0)
    }

    /// An `Open` for each column, or an `Array` if the rows have been counted.
    fn arrays<'py>(
        &self,
        py: Python<'py>,
        frame: &Frame,
        nodes: Vec<PyRef<Node>>,
    ) -> PyResult<Vec<Object<'py>>> {
        let arrays = self.0.arrays(&frame.0, &exprs(&nodes)).raise()?;
        arrays.into_iter().map(|array| self.wrapped(py, array, Order::C)).collect()
    }

    fn filtered(&self, mask: &Open) -> PyResult<Option<Rows>> {
        Ok(self.0.filtered(&mask.value).raise()?.map(Rows))
    }

    fn sliced(&self, offset: u64, count: Option<u64>) -> Rows {
        Rows(self.0.sliced(offset, count))
    }

    fn known_len(&self) -> PyResult<Option<usize>> {
        self.0.known_len().raise()
    }

    /// With `keeps`, their columns are about to be evaluated.
    fn count(&self, keeps: bool) -> PyResult<usize> {
        if keeps { self.0.settle() } else { self.0.count() }.raise()
    }

    /// Their number, as a scalar that comes with the next totals. If it `is_divisor`, it may not be 0.
    fn lazy_count<'py>(&self, py: Python<'py>, is_divisor: bool) -> PyResult<Object<'py>> {
        let count = Lazy::rows_of(&self.0.supplier(), is_divisor.then_some(division_by_zero as _));
        deliver(py, count.or_raise()?, &Order::C, None)
    }
}

/// The value of an operand, which no later write to an argument or to a real array changes.
fn steady(operand: &Object<'_>) -> PyResult<(Lazy, Order, bool)> {
    if let Ok(open) = operand.cast_exact::<Open>() {
        return Ok((open.get().value.clone(), open.get().order.clone(), false));
    }
    let handle = Handle::of(operand)?;
    let (value, order) = (operand::array(&handle)?, handle.get().order());
    let value = match scope::current() {
        _ if scope::has_loans() => evaluated(value, &order)?,
        Some(scope) if scope.has_borrowed() => {
            let copy = detached(value, &order)?;
            scope.add_reader(Reader::Operand(WeakArray::new(&copy)));
            copy
        }
        _ => value,
    };
    Ok((value, order, handle.get().is_scalar()))
}

#[pymethods]
impl Open {
    /// Calls `function` with an `Array` for each operand, of which the `Open`s are of these
    /// rows. For each array that it gives, this gives an `Open` or an `Array`, and the operand of
    /// which that is a view, if any. It gives nothing if the work needs the rows to be counted.
    #[staticmethod]
    fn traced<'py>(
        rows: &Rows,
        function: &Object<'py>,
        operands: Vec<Object<'py>>,
    ) -> PyResult<Option<Vec<Traced<'py>>>> {
        let (py, operands) =
            (function.py(), operands.iter().map(steady).collect::<PyResult<Vec<_>>>()?);
        let outcome = scope::outside(|| {
            let handle = |(value, order, is_scalar): (Lazy, Order, bool)| match is_scalar {
                true => Ok(deliver(py, value, &order, None)?.cast_into()?),
                false => wrap_in(py, value, &order),
            };
            let handles = operands.into_iter().map(handle).collect::<PyResult<Vec<_>>>()?;
            let results: Vec<Bound<Handle>> =
                function.call1(PyTuple::new(py, &handles)?)?.extract()?;
            let result = |result: &Bound<Handle>| {
                let own = result.get();
                let base =
                    handles.iter().position(|it| Rc::ptr_eq(it.get().storage(), own.storage()));
                Ok((own.read()?, own.order(), own.is_scalar(), base))
            };
            results.iter().map(result).collect::<PyResult<Vec<_>>>()
        });
        let results = match outcome {
            Ok(results) if results.iter().all(|it| it.0.is_sound_while_open()) => results,
            // If it is a mistake, it is made again on the counted rows.
            Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
            _ => return Ok(None),
        };
        let result = |(value, order, is_scalar, base): (Lazy, Order, bool, _)| match is_scalar {
            true => Ok((deliver(py, value, &order, None)?, base)),
            false => Ok((rows.wrapped(py, value, order)?, base)),
        };
        results.into_iter().map(result).collect::<PyResult<_>>().map(Some)
    }

    #[getter]
    fn rows(&self) -> Rows {
        Rows(self.rows.clone())
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        dtype::descriptor(py, self.value.dtype())
    }

    /// With `None` for the axis of the rows.
    #[getter]
    fn shape(&self) -> PyResult<Vec<Option<usize>>> {
        Ok(self
            .value
            .shape()
            .or_raise()?
            .iter()
            .map(|&extent| (extent != OPEN).then_some(extent))
            .collect())
    }

    /// The same work on some of its rows.
    fn on(&self, rows: &Rows) -> PyResult<Open> {
        let value = self.value.with_rows(&rows.0.supplier(), OPEN).or_raise()?;
        Ok(Open { value, order: self.order.clone(), rows: rows.0.clone() })
    }

    /// The same, once the rows have been counted.
    fn counted<'py>(&self, py: Python<'py>, rows: usize) -> PyResult<Bound<'py, Handle>> {
        let value = self.value.with_rows(&self.rows.supplier(), rows).or_raise()?;
        if value.ndim() < 2 { wrap(py, value) } else { wrap_in(py, value, &self.order) }
    }

    /// The extent that stands for that of the rows within a trace.
    #[classattr]
    const EXTENT: usize = OPEN;
}

/// A result, and the operand of which it is a view.
type Traced<'py> = (Object<'py>, Option<usize>);

/// The value of an `Open` or an `Array`.
pub fn value_of(array: &Object<'_>) -> PyResult<Lazy> {
    array
        .cast_exact::<Open>()
        .map_or_else(|_| operand::array(array), |it| Ok(it.get().value.clone()))
}

/// A column for an array that is computed row by row from a query's.
pub fn node_of(array: &Object<'_>) -> PyResult<Option<Node>> {
    Ok(Expr::from_rows(&value_of(array)?).raise()?.map(Node))
}
