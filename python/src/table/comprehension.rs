//! The parts of a comprehension.

use pyo3::prelude::*;
use spelter_table::{Collection, Comprehension, Variable};

use super::frame::Frame;
use super::node::{Node, exprs};
use super::{Object, Raise, arrays};

/// A bag, a set or a list.
#[pyclass(frozen, module = "spelter._native")]
pub struct Rows(Collection);

#[pymethods]
impl Rows {
    #[new]
    fn new(frame: &Frame) -> Rows {
        Rows(frame.0.clone().into())
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn to_frame(&self) -> PyResult<Frame> {
        self.0.to_table().map(Frame).raise()
    }

    fn to_list(&self) -> PyResult<Node> {
        self.0.to_list().map(Node).raise()
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct Binding(Variable);

#[pymethods]
impl Binding {
    #[new]
    fn new(rows: &Rows, or_null: bool) -> Binding {
        Binding(if or_null {
            Variable::over_or_null(rows.0.clone())
        } else {
            Variable::over(rows.0.clone())
        })
    }

    fn names(&self) -> Vec<&str> {
        self.0.names()
    }

    fn get(&self, name: &str) -> PyResult<Node> {
        self.0.get(name).map(Node).raise()
    }
}

/// Bindings and filters.
#[pyclass(frozen, module = "spelter._native")]
pub struct Tail(Comprehension);

#[pymethods]
impl Tail {
    #[new]
    fn new(qualifiers: Vec<Object<'_>>) -> PyResult<Tail> {
        let add = |tail: Comprehension, qualifier: &Object<'_>| match qualifier.cast::<Binding>() {
            Ok(binding) => Ok(tail.bind(&binding.get().0)),
            Err(_) => PyResult::Ok(tail.filter(qualifier.cast::<Node>()?.get().0.clone())),
        };
        qualifiers.iter().try_fold(Comprehension::new(), add).map(Tail)
    }

    fn bag(&self, head: Vec<PyRef<Node>>) -> PyResult<Rows> {
        self.0.bag(exprs(&head)).map(Rows).raise()
    }

    fn set(&self, head: Vec<PyRef<Node>>) -> PyResult<Rows> {
        self.0.set(exprs(&head)).map(Rows).raise()
    }

    fn list(&self, head: Vec<PyRef<Node>>) -> PyResult<Rows> {
        self.0.list(exprs(&head)).map(Rows).raise()
    }

    fn fold(&self, aggregate: &Node) -> PyResult<Node> {
        self.0.fold(aggregate.0.clone()).map(Node).raise()
    }

    fn reduce(&self, monoid: &Object<'_>, head: Vec<PyRef<Node>>) -> PyResult<Vec<Node>> {
        Ok(self
            .0
            .reduce(&arrays::monoid(monoid)?, exprs(&head))
            .raise()?
            .into_iter()
            .map(Node)
            .collect())
    }
}
