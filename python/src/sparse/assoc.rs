//! An associative array. Arguments come as `spelter._assoc` has put them in order: keys and values are
//! a `Frame` of one column, or a scalar.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use spelter::Settings;
use spelter_sparse::assoc::{Duplicates, Items, Reduction, Rules, Selector};
use spelter_sparse::{Assoc, Masking, Result};
use spelter_table::Table;
use spelter_table::storage::{Batch, Vector};

use super::matrix::index_of;
use super::{Object, literal_of, matrix_object, matrix_of, monoid_of, operator_of, semiring_of};
use crate::table::{Frame, Node, Raise, literal, plain_values, run};

#[pyclass(frozen, module = "spelter._native")]
pub struct Keyed(pub Assoc);

fn made(make: impl FnOnce(&Settings) -> Result<Assoc> + Send) -> PyResult<Keyed> {
    run(make).map(Keyed)
}

fn items_of(object: &Object<'_>) -> PyResult<Items> {
    let Ok(frame) = object.cast::<Frame>() else {
        return literal(object).map(|(value, ty)| Items::scalar(value, ty));
    };
    let table = &frame.get().0;
    match run(|it| Batch::concatenate(&table.stored_batches(it)?, it))?.columns() {
        [vector] => Ok(vector.clone().into()),
        all => Err(PyValueError::new_err(format!("expected one column, not {}", all.len()))),
    }
}

/// `None`, a name or a function.
fn duplicates_of(object: &Object<'_>) -> PyResult<Duplicates> {
    match object.extract::<&str>() {
        _ if object.is_none() => Ok(Duplicates::Usual),
        Ok(name) => Duplicates::named(name).raise(),
        Err(_) => operator_of(object).map(Duplicates::Fold),
    }
}

fn rules_of((duplicates, keeps_zeros): (Object<'_>, bool)) -> PyResult<Rules> {
    Ok(Rules { duplicates: duplicates_of(&duplicates)?, keeps_zeros })
}

fn reduction_of(object: &Object<'_>) -> PyResult<Reduction> {
    match object.extract::<&str>() {
        Ok("count") => Ok(Reduction::Count),
        Ok("mean") => Ok(Reduction::Mean),
        _ => monoid_of(object).map(Reduction::By),
    }
}

/// A kind, and what it needs.
fn selector_of(object: &Object<'_>) -> PyResult<Selector> {
    let (kind, given): (String, Object) = object.extract()?;
    Ok(match &*kind {
        "all" => Selector::All,
        "keys" => Selector::Keys(items_of(&given)?),
        "range" => {
            let (first, last): (Option<Object>, Option<Object>) = given.extract()?;
            let end = |it: Option<Object>| it.as_ref().map(items_of).transpose();
            Selector::Range(end(first)?, end(last)?)
        }
        "prefix" => Selector::Prefix(given.extract()?),
        "where" => Selector::Where(given.cast::<Node>()?.get().0.clone()),
        "positions" => Selector::Positions(index_of(&given)?),
        _ => Selector::Any(given.try_iter()?.map(|it| selector_of(&it?)).collect::<PyResult<_>>()?),
    })
}

fn value_object(py: Python<'_>, value: Option<Vector>) -> PyResult<Option<Object<'_>>> {
    value.map(|it| Ok(plain_values(py, &it)?.remove(0))).transpose()
}

#[pymethods]
impl Keyed {
    #[staticmethod]
    fn of_triples(parts: [Object<'_>; 3], rules: (Object<'_>, bool)) -> PyResult<Keyed> {
        let [rows, columns, values] = parts.each_ref().map(items_of);
        let (rows, columns, values, rules) = (rows?, columns?, values?, rules_of(rules)?);
        made(|it| Assoc::new(rows, columns, values, &rules, it))
    }

    #[staticmethod]
    fn of_table(
        table: &Frame,
        keys: [String; 2],
        value: &Node,
        rules: (Object<'_>, bool),
        is_bound: bool,
    ) -> PyResult<Keyed> {
        let (keys, value, rules) = ([&*keys[0], &*keys[1]], value.0.clone(), rules_of(rules)?);
        made(|settings| match is_bound {
            true => Assoc::bound(&table.0, keys, value, &rules),
            false => Assoc::from_table(&table.0, keys, value, &rules, settings),
        })
    }

    #[staticmethod]
    fn of_matrix(
        matrix: &Object<'_>,
        keys: [Object<'_>; 2],
        rules: (Object<'_>, bool),
    ) -> PyResult<Keyed> {
        let (rows, columns) = (items_of(&keys[0])?, items_of(&keys[1])?);
        let (matrix, rules) = (matrix_of(matrix)?, rules_of(rules)?);
        made(|it| Assoc::from_matrix(&matrix, rows, columns, &rules, it))
    }

    #[staticmethod]
    fn of_wide(table: &Frame, key: Option<&str>, rules: (Object<'_>, bool)) -> PyResult<Keyed> {
        let rules = rules_of(rules)?;
        made(|it| Assoc::from_wide(&table.0, key, &rules, it))
    }

    #[staticmethod]
    fn exploded(table: &Frame, key: Option<&str>, separator: &str) -> PyResult<Keyed> {
        made(|it| Assoc::exploded(&table.0, key, separator, it))
    }

    fn explode(&self, separator: &str) -> PyResult<Keyed> {
        made(|it| self.0.explode(separator, it))
    }

    fn implode(&self, separator: &str, duplicates: &Object<'_>) -> PyResult<Keyed> {
        let duplicates = duplicates_of(duplicates)?;
        made(|it| self.0.implode(separator, &duplicates, it))
    }

    fn load(&self) -> PyResult<Keyed> {
        made(|it| self.0.load(it))
    }

    fn types(&self) -> [String; 3] {
        self.0.types().map(|ty| ty.to_string())
    }

    fn has_number_keys(&self, axis: usize) -> bool {
        self.0.has_number_keys()[axis.min(1)]
    }

    fn keeps_zeros(&self) -> bool {
        self.0.keeps_zeros()
    }

    fn shape(&self) -> PyResult<(usize, usize)> {
        run(|it| self.0.shape(it))
    }

    fn count(&self) -> PyResult<usize> {
        run(|it| self.0.count(it))
    }

    fn keys(&self, axis: usize) -> PyResult<Frame> {
        let keys = run(|it| self.0.keys(it))?[axis.min(1)].clone();
        Table::from_vectors(vec![("key".into(), Arc::unwrap_or_clone(keys))]).map(Frame).raise()
    }

    fn to_table(&self) -> PyResult<Frame> {
        run(|it| self.0.to_table(it)).map(Frame)
    }

    fn to_wide(&self, key: &str) -> PyResult<Frame> {
        run(|it| self.0.to_wide(key, it)).map(Frame)
    }

    fn to_matrix<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        matrix_object(py, run(|it| self.0.to_matrix(it))?)
    }

    fn transpose(&self) -> Keyed {
        Keyed(self.0.transpose())
    }

    /// `how` is the name of the library's method.
    fn paired(&self, how: &str, other: &Keyed, operator: &Object<'_>) -> PyResult<Keyed> {
        let operator = operator_of(operator)?;
        let pair = match how {
            "union" => Assoc::union,
            "union_with_zeros" => Assoc::union_with_zeros,
            "compare" => Assoc::compare,
            _ => Assoc::intersection,
        };
        made(|it| pair(&self.0, &other.0, &operator, it))
    }

    fn mask(&self, mask: &Keyed, is_complement: bool) -> PyResult<Keyed> {
        let masking = if is_complement { Masking::NotStructure } else { Masking::Structure };
        made(|it| self.0.mask(&mask.0, masking, it))
    }

    fn equals(&self, other: &Keyed) -> PyResult<bool> {
        run(|it| self.0.equals(&other.0, it))
    }

    fn filter_by(&self, test: &Object<'_>, value: &Object<'_>) -> PyResult<Keyed> {
        let (test, value) = (operator_of(test)?, items_of(value)?);
        made(|it| self.0.filter_by(&test, value, it))
    }

    fn entrywise(&self, function: &Object<'_>, is_test: bool) -> PyResult<Keyed> {
        let (f, step) =
            (operator_of(function)?, if is_test { Assoc::filter } else { Assoc::apply });
        made(|it| step(&self.0, &f, it))
    }

    fn combine(
        &self,
        operator: &Object<'_>,
        number: &Object<'_>,
        is_on_left: bool,
    ) -> PyResult<Keyed> {
        let (operator, number) = (operator_of(operator)?, literal_of(number)?);
        made(|it| {
            self.0.combine(&if is_on_left { operator.flipped() } else { operator }, number, it)
        })
    }

    fn logical(&self) -> PyResult<Keyed> {
        made(|it| self.0.logical(it))
    }

    fn without_zeros(&self) -> PyResult<Keyed> {
        made(|it| self.0.without_zeros(it))
    }

    fn product(&self, other: &Keyed, semiring: &Object<'_>) -> PyResult<Keyed> {
        let semiring = semiring_of(semiring)?;
        made(|it| self.0.product(&other.0, &semiring, it))
    }

    fn listing_product(
        &self,
        other: &Keyed,
        after_value: Option<&str>,
        end: &str,
    ) -> PyResult<Keyed> {
        made(|it| self.0.listing_product(&other.0, after_value, end, it))
    }

    fn reduce<'py>(&self, reduction: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let how = reduction_of(reduction)?;
        value_object(reduction.py(), run(|it| self.0.reduce(&how, it))?)
    }

    fn reduce_along(
        &self,
        reduction: &Object<'_>,
        axis: usize,
        key: &Object<'_>,
    ) -> PyResult<Keyed> {
        let (how, key) = (reduction_of(reduction)?, items_of(key)?);
        made(|settings| match axis {
            0 => self.0.reduce_columns(&how, key, settings),
            _ => self.0.reduce_rows(&how, key, settings),
        })
    }

    fn select(&self, rows: &Object<'_>, columns: &Object<'_>) -> PyResult<Keyed> {
        let (rows, columns) = (selector_of(rows)?, selector_of(columns)?);
        made(|it| self.0.select(rows, columns, it))
    }

    fn first_value<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        value_object(py, run(|it| self.0.first_value(it))?)
    }

    fn explain(&self) -> PyResult<String> {
        self.0.explain().raise()
    }

    fn text(&self, most_rows: usize, width: usize) -> PyResult<String> {
        run(|it| self.0.text(most_rows, width, it))
    }

    fn full_text(&self) -> PyResult<String> {
        run(|it| self.0.full_text(it))
    }

    fn html(&self, most_rows: usize) -> PyResult<String> {
        run(|it| self.0.html(most_rows, it))
    }

    fn spy(&self, bins: (usize, usize), as_svg: bool) -> PyResult<String> {
        run(|it| self.0.spy(bins, it).map(|spy| if as_svg { spy.svg() } else { spy.text() }))
    }
}
