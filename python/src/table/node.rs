//! An expression. Its methods are called by their names, so the library lists them only once.

use pyo3::prelude::*;
use spelter_table::{DataType, Expr, SortBy, when};

use super::frame::Frame;
use super::{Object, Raise, arrays, callables, run, values};

#[pyclass(frozen, module = "spelter._native")]
pub struct Node(pub Expr);

/// A key, whether it descends, and whether its nulls come last.
pub type Key<'py> = (PyRef<'py, Node>, bool, bool);

pub fn exprs(nodes: &[PyRef<Node>]) -> Vec<Expr> {
    nodes.iter().map(|node| node.0.clone()).collect()
}

pub fn sort_keys(keys: &[Key]) -> Vec<SortBy> {
    let key = |(node, descending, nulls_last): &Key| {
        let key = if *descending { node.0.desc() } else { node.0.asc() };
        if *nulls_last { key.nulls_last() } else { key }
    };
    keys.iter().map(key).collect()
}

#[pymethods]
impl Node {
    #[staticmethod]
    fn named(name: &str) -> Node {
        Node(spelter_table::col(name))
    }

    /// These columns, or with `is_inverse` all the others.
    #[staticmethod]
    fn each(names: Vec<String>, is_inverse: bool) -> Node {
        Node(if is_inverse { spelter_table::all_except(names) } else { spelter_table::cols(names) })
    }

    #[staticmethod]
    fn literal(value: &Object<'_>) -> PyResult<Node> {
        let (value, ty) = values::literal(value)?;
        Ok(Node(Expr::literal(value, ty)))
    }

    #[staticmethod]
    fn by_position(column: &Frame) -> PyResult<Node> {
        column.vector().map(Expr::by_position).map(Node)
    }

    /// A column for an `Array` or an `Open`, if that is computed row by row from a query's.
    #[staticmethod]
    fn of_rows(array: &Object<'_>) -> PyResult<Option<Node>> {
        super::open::node_of(array)
    }

    #[staticmethod]
    fn function(name: &str, args: Vec<PyRef<Node>>) -> Node {
        Node(spelter_table::function(name, exprs(&args)))
    }

    /// A call of a user's function or aggregate. `keywords` name the last few arguments.
    #[staticmethod]
    fn called(
        callee: &Object<'_>,
        name: &str,
        args: Vec<PyRef<Node>>,
        keywords: Vec<String>,
    ) -> PyResult<Node> {
        callables::call(callee, name, exprs(&args), &keywords).map(Node)
    }

    #[staticmethod]
    fn across(name: &str, columns: Vec<PyRef<Node>>) -> PyResult<Node> {
        spelter_table::across(name, &exprs(&columns)).map(Node).raise()
    }

    #[staticmethod]
    fn vector(items: Vec<PyRef<Node>>) -> Node {
        Node(spelter_table::vector(exprs(&items)))
    }

    #[staticmethod]
    fn height() -> Node {
        Node(spelter_table::len())
    }

    #[staticmethod]
    fn case(arms: Vec<(PyRef<Node>, PyRef<Node>)>, otherwise: &Node) -> Node {
        let Some(((condition, value), rest)) = arms.split_first() else {
            return Node(otherwise.0.clone());
        };
        let first = when(&condition.0).then(&value.0);
        Node(
            rest.iter()
                .fold(first, |so_far, arm| so_far.when(&arm.0.0).then(&arm.1.0))
                .otherwise(&otherwise.0),
        )
    }

    /// `function(*arrays)` works element by element, and is traced whenever this is bound.
    #[staticmethod]
    fn mapped(function: Py<PyAny>, args: Vec<PyRef<Node>>) -> Node {
        Node(arrays::mapped(function, exprs(&args)))
    }

    /// `function(*arrays)` gives a tuple, and is traced now.
    #[staticmethod]
    fn traced(
        function: &Object<'_>,
        args: Vec<PyRef<Node>>,
        types: Vec<String>,
    ) -> PyResult<Option<Vec<Node>>> {
        let types = types.iter().map(|name| name.parse().raise()).collect::<PyResult<Vec<_>>>()?;
        Ok(arrays::traced(function, &exprs(&args), &types)?
            .map(|all| all.into_iter().map(Node).collect()))
    }

    /// `monoid` is `(combine(earlier, later), identity, commutes)`, all on tuples.
    #[staticmethod]
    fn reduced(monoid: &Object<'_>, fields: Vec<PyRef<Node>>) -> PyResult<Vec<Node>> {
        Ok(arrays::monoid(monoid)?.reduce(exprs(&fields)).into_iter().map(Node).collect())
    }

    fn method(&self, name: &str, args: Vec<PyRef<Node>>) -> PyResult<Node> {
        self.0.method(name, &exprs(&args)).map(Node).raise()
    }

    fn alias(&self, name: &str) -> Node {
        Node(self.0.alias(name))
    }

    fn affixed(&self, prefix: &str, suffix: &str) -> Node {
        Node(self.0.affixed(prefix, suffix))
    }

    fn cast(&self, ty: &str, is_strict: bool) -> PyResult<Node> {
        let ty: DataType = ty.parse().raise()?;
        Ok(Node(if is_strict { self.0.cast(ty) } else { self.0.try_cast(ty) }))
    }

    fn over(&self, keys: Vec<PyRef<Node>>, order: Vec<Key>) -> Node {
        Node(self.0.over_ordered(exprs(&keys), sort_keys(&order)))
    }

    fn sort_by(&self, order: Vec<Key>) -> Node {
        Node(self.0.sort_by(sort_keys(&order)))
    }

    fn is_in_frame(&self, frame: &Frame) -> Node {
        Node(self.0.is_in_table(&frame.0))
    }

    fn is_per_row(&self) -> bool {
        self.0.is_per_row()
    }

    fn home(&self) -> Option<Frame> {
        self.0.home().cloned().map(Frame)
    }

    fn describe(&self) -> String {
        format!("{:?}", self.0)
    }

    /// Its values by themselves. With `is_aligned`, they line up with its home's other columns.
    fn to_frame(&self, is_aligned: bool) -> PyResult<Frame> {
        if let Some(home) = self.0.home().filter(|_| is_aligned && self.0.is_per_row()) {
            run(|settings| home.fix_order(settings))?;
        }
        self.0.to_table().map(Frame).raise()
    }

    fn is_of_rows(&self, frame: &Frame) -> bool {
        self.0.is_of_rows(&frame.0)
    }

    fn is_lazy_as_array(&self) -> bool {
        self.0.is_lazy_as_array()
    }

    fn to_stored_array<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        crate::handle::deliver(
            py,
            self.0.to_stored_array().raise()?,
            &crate::layout::Order::C,
            None,
        )
    }
}
