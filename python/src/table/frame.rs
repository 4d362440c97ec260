//! A lazy table. Arguments come as `spelter._table.frames` has put them in order.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};
use spelter_sparse::edge_table::Query;
use spelter_table::storage::Vector;
use spelter_table::{How, JoinOn, Keep, Result, Shape, Table};

use super::node::{Key, Node, exprs, sort_keys};
use super::session::Catalog;
use super::{Object, Raise, arrays, capsules, queries, run, values};

#[pyclass(frozen, module = "spelter._native")]
pub struct Frame(pub Table);

fn made(table: Result<Table>) -> PyResult<Frame> {
    table.map(Frame).raise()
}

fn chosen<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        PyValueError::new_err(format!("`{what}` is one of {}, not {name:?}", names.join(", ")))
    })
}

#[pymethods]
impl Frame {
    /// Reads all of an Arrow stream or array. What is no struct becomes one column.
    #[staticmethod]
    fn from_arrow(source: &Object<'_>, copies: bool) -> PyResult<Frame> {
        capsules::import(source, copies).map(Frame)
    }

    /// One column, of this type or else of the items' common one.
    #[staticmethod]
    fn from_list(items: Vec<Object<'_>>, ty: Option<&str>) -> PyResult<Frame> {
        made(Table::from_vectors(vec![("value".into(), values::vector(&items, ty)?)]))
    }

    /// One column, which shares the memory of a contiguous array.
    #[staticmethod]
    fn from_ndarray(array: &Object<'_>) -> PyResult<Frame> {
        made(Table::from_vectors(vec![("value".into(), arrays::vector_over(array)?)]))
    }

    /// Evaluates tables of one column each, and puts them side by side.
    #[staticmethod]
    fn from_columns(columns: Vec<(String, PyRef<Frame>)>) -> PyResult<Frame> {
        let column = |(name, frame): &(String, PyRef<Frame>)| {
            Ok((Arc::from(&**name), (*frame.vector()?).clone()))
        };
        made(Table::from_vectors(columns.iter().map(column).collect::<PyResult<_>>()?))
    }

    /// Takes an `Array` or an `Open`.
    #[staticmethod]
    fn from_array(array: &Object<'_>, as_cells: bool) -> PyResult<Frame> {
        super::relations::of_array(array, as_cells)
    }

    /// Each column is an `Array`, an `Open` or a table of one column.
    #[staticmethod]
    fn from_arrays(columns: Vec<(String, Object<'_>)>) -> PyResult<Frame> {
        super::relations::of_columns(&columns)
    }

    #[staticmethod]
    fn read(
        format: Option<&str>,
        paths: Vec<String>,
        options: Vec<(String, Object<'_>)>,
    ) -> PyResult<Frame> {
        queries::read(format, &paths, &options).map(Frame)
    }

    /// `convert` is called for each of the tables that the text names and that is no `Frame`.
    #[staticmethod]
    fn sql<'py>(
        text: &str,
        tables: Vec<(String, Object<'py>)>,
        positional: Vec<Object<'py>>,
        named: Vec<(String, Object<'py>)>,
        convert: Py<PyAny>,
        catalog: Option<&Catalog>,
    ) -> PyResult<Option<Frame>> {
        Ok(queries::sql(text, tables, &positional, &named, convert, catalog)?.map(Frame))
    }

    #[staticmethod]
    fn concat(frames: Vec<PyRef<Frame>>, is_diagonal: bool) -> PyResult<Frame> {
        let tables: Vec<Table> = frames.iter().map(|frame| frame.0.clone()).collect();
        made(if is_diagonal {
            spelter_table::concat_diagonal(&tables)
        } else {
            spelter_table::concat(&tables)
        })
    }

    /// Its one column of floats, cut into vectors or matrices that have these sides.
    fn as_tensors(&self, sides: Vec<usize>) -> PyResult<Frame> {
        let column = Vector::tensors(Shape::of(&sides).raise()?, &*self.vector()?).raise()?;
        made(Table::from_vectors(vec![("value".into(), column)]))
    }

    /// The reverse: the sides of an array that has all the rows, and its floats.
    fn elements(&self) -> PyResult<(Vec<usize>, Frame)> {
        let column = self.vector()?;
        let (sides, floats) = run(|settings| column.elements(settings))?;
        Ok((sides, made(Table::from_vectors(vec![("value".into(), floats)]))?))
    }

    /// Each column's name and type.
    fn fields(&self) -> Vec<(String, String)> {
        self.0.fields().iter().map(|it| (it.name.to_string(), it.ty.to_string())).collect()
    }

    fn column(&self, name: &str) -> PyResult<Node> {
        self.0.column(name).map(Node).raise()
    }

    fn filter(&self, condition: &Node) -> PyResult<Frame> {
        made(self.0.filter(&condition.0))
    }

    fn select(&self, nodes: Vec<PyRef<Node>>) -> PyResult<Frame> {
        made(self.0.select(exprs(&nodes)))
    }

    fn with_columns(&self, nodes: Vec<PyRef<Node>>) -> PyResult<Frame> {
        made(self.0.with_columns(exprs(&nodes)))
    }

    fn explode(&self, names: Vec<String>) -> PyResult<Frame> {
        made(self.0.explode(names))
    }

    fn drop(&self, names: Vec<String>) -> PyResult<Frame> {
        made(self.0.drop(names))
    }

    fn rename(&self, names: Vec<(String, String)>) -> PyResult<Frame> {
        made(self.0.rename(names.iter().map(|(old, new)| (&**old, &**new))))
    }

    fn with_row_index(&self, name: &str, offset: i64) -> PyResult<Frame> {
        made(self.0.with_row_index(name, offset))
    }

    fn drop_nulls(&self, among: Vec<PyRef<Node>>) -> PyResult<Frame> {
        made(self.0.drop_nulls(exprs(&among)))
    }

    fn unique(&self, keys: Vec<PyRef<Node>>, keep: &str) -> PyResult<Frame> {
        let choices = [
            ("any", Keep::Any),
            ("first", Keep::First),
            ("last", Keep::Last),
            ("none", Keep::None),
        ];
        made(self.0.unique(exprs(&keys), chosen("keep", keep, &choices)?))
    }

    fn sort(&self, keys: Vec<Key>) -> PyResult<Frame> {
        made(self.0.sort(sort_keys(&keys)))
    }

    fn top_k(&self, k: u64, keys: Vec<Key>) -> PyResult<Frame> {
        made(self.0.top_k(k, sort_keys(&keys)))
    }

    fn head(&self, n: i64) -> PyResult<Frame> {
        made(self.0.head(n))
    }

    fn tail(&self, n: i64) -> PyResult<Frame> {
        made(self.0.tail(n))
    }

    fn slice(&self, offset: i64, count: Option<u64>) -> PyResult<Frame> {
        made(self.0.slice(offset, count))
    }

    fn aggregate(
        &self,
        keys: Vec<PyRef<Node>>,
        nodes: Vec<PyRef<Node>>,
        is_in_order: bool,
    ) -> PyResult<Frame> {
        let groups = self.0.group_by(exprs(&keys)).raise()?;
        made(if is_in_order { groups.in_order() } else { groups }.agg(exprs(&nodes)))
    }

    fn join(
        &self,
        other: &Frame,
        how: &str,
        keys: (Vec<PyRef<Node>>, Vec<PyRef<Node>>),
        suffix: String,
        nulls_equal: bool,
        coalesce: Option<bool>,
    ) -> PyResult<Frame> {
        use How::*;
        let choices = [
            ("inner", Inner),
            ("left", Left),
            ("right", Right),
            ("full", Full),
            ("semi", Semi),
            ("anti", Anti),
            ("cross", Cross),
        ];
        let on = chosen("how", how, &choices)?.on_pairs(exprs(&keys.0), exprs(&keys.1));
        made(self.0.join(
            &other.0,
            JoinOn { suffix, nulls_equal, coalesce: coalesce.unwrap_or(on.coalesce), ..on },
        ))
    }

    fn join_where(&self, other: &Frame, condition: &Node, suffix: &str) -> PyResult<Frame> {
        made(self.0.join_where(&other.0, condition.0.clone(), suffix))
    }

    fn union(&self, other: &Frame) -> PyResult<Frame> {
        made(self.0.union(&other.0))
    }

    fn intersect(&self, other: &Frame, all: bool) -> PyResult<Frame> {
        made(self.0.intersect(&other.0, all))
    }

    fn except_(&self, other: &Frame, all: bool) -> PyResult<Frame> {
        made(self.0.except(&other.0, all))
    }

    fn load(&self) -> PyResult<Frame> {
        run(|settings| self.0.load(settings)).map(Frame)
    }

    fn collect(&self) -> PyResult<Frame> {
        run(|settings| self.0.collect(settings)).map(Frame)
    }

    fn collect_in_order(&self) -> PyResult<Frame> {
        run(|settings| self.0.collect_in_order(settings)).map(Frame)
    }

    /// It is the same for the homes of one table's columns, while those live.
    fn identity(&self) -> usize {
        self.0.identity()
    }

    fn height(&self) -> PyResult<u64> {
        run(|settings| self.0.height(settings))
    }

    fn explain(&self, analyze: bool) -> PyResult<String> {
        run(|settings| if analyze { self.0.explain_analyze(settings) } else { self.0.explain() })
    }

    fn text(&self, rows: usize, width: usize) -> PyResult<String> {
        run(|settings| match spelter_sql::explanation(&self.0) {
            Some(text) => Ok(text),
            None => Ok(self.0.preview(rows, settings)?.text(width)),
        })
    }

    fn html(&self, rows: usize) -> PyResult<Option<String>> {
        let is_plain_text = spelter_sql::explanation(&self.0).is_some();
        run(|settings| {
            (!is_plain_text).then(|| Ok(self.0.preview(rows, settings)?.html())).transpose()
        })
    }

    /// A list of Python's values for each column.
    /// A graph algorithm on these edges.
    fn graph_query(&self, name: &str, options: Vec<(String, Object<'_>)>) -> PyResult<Frame> {
        let query = Query::named(name).ok_or_else(|| PyValueError::new_err(name.to_owned()))?;
        let constant =
            |(name, object)| values::literal(&object).map(|(it, ty)| (Some(name), it, ty));
        let constants = options.into_iter().map(constant).collect::<PyResult<Vec<_>>>()?;
        made(query.with_constants(constants).on(&self.0))
    }

    fn lists<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyList>>> {
        values::lists(py, &self.0)
    }

    fn write(
        &self,
        path: std::path::PathBuf,
        format: &str,
        options: Vec<(String, Object<'_>)>,
    ) -> PyResult<()> {
        queries::write(&self.0, &path, format, &options)
    }

    fn schema_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsules::schema(py, &self.0)
    }

    fn stream_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsules::stream(py, &self.0)
    }
}

impl Frame {
    pub fn vector(&self) -> PyResult<Arc<Vector>> {
        match run(|settings| self.0.whole(settings))?.columns() {
            [vector] => Ok(vector.clone()),
            columns => {
                Err(PyValueError::new_err(format!("expected one column, not {}", columns.len())))
            }
        }
    }
}
