//! SQL and files.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyList, PySet, PyTuple};
use spelter_sql::{Callable, Opener, Parameter, Parameters, Session, Tables};
use spelter_table::{Error, Result, Table, Value};

use super::frame::Frame;
use super::session::Catalog;
use super::{Object, callables, carried, run, values};

/// The tables and functions of one call. Foreign tables are read only if the query names them.
struct Given {
    tables: Vec<(String, Result<Table, Py<PyAny>>)>,
    callables: Vec<(String, Callable)>,
    convert: Py<PyAny>,
}

impl Tables for Given {
    fn names(&self) -> Vec<String> {
        self.tables.iter().map(|(name, _)| name.clone()).collect()
    }

    fn callables(&self) -> &[(String, Callable)] {
        &self.callables
    }

    fn table(&self, name: &str) -> Result<Table> {
        let found = self.tables.iter().find(|(known, _)| known == name);
        match &found.ok_or_else(|| Error::query(format!("there is no table `{name}`")))?.1 {
            Ok(table) => Ok(table.clone()),
            Err(foreign) => Python::attach(|py| {
                Ok(self.convert.bind(py).call1((foreign,))?.cast::<Frame>()?.get().0.clone())
            })
            .map_err(|error| Error::data(carried(error))),
        }
    }
}

pub fn sql(
    text: &str,
    tables: Vec<(String, Object<'_>)>,
    positional: &[Object<'_>],
    named: &[(String, Object<'_>)],
    convert: Py<PyAny>,
    catalog: Option<&Catalog>,
) -> PyResult<Option<Table>> {
    let mut given = Given { tables: Vec::new(), callables: Vec::new(), convert };
    for (name, object) in tables {
        if let Ok(frame) = object.cast::<Frame>() {
            given.tables.push((name, Ok(frame.get().0.clone())));
        } else if let Some(callable) = callables::of(&object)? {
            given.callables.push((name, callable));
        } else {
            given.tables.push((name, Err(object.unbind())));
        }
    }
    let parameters = Parameters {
        positional: positional.iter().map(parameter).collect::<PyResult<_>>()?,
        named: named
            .iter()
            .map(|(name, it)| Ok((name.clone(), parameter(it)?)))
            .collect::<PyResult<_>>()?,
    };
    run(|settings| {
        let (own, site) = (settings.clone(), catalog.and_then(|it| it.site.clone()));
        let open: Opener = Arc::new(move |format, paths, options| {
            let source = spelter_stores::open_with(format, paths, options, &own)?;
            Ok(site.iter().fold(source, |source, site| site.source(&source)))
        });
        let run_in = |session: &mut Session| {
            let kept = std::mem::replace(session, Session::new(settings.clone()));
            *session = kept.with_files(open).with_writer(Arc::new(spelter_stores::write));
            session.settings = settings.clone();
            session.run_with(text, &parameters, &given)
        };
        match catalog {
            Some(catalog) => catalog.with(settings, run_in),
            None => run_in(&mut Session::new(settings.clone())),
        }
    })
}

fn parameter(object: &Object<'_>) -> PyResult<Parameter> {
    let one = |object: &Object<'_>| {
        values::literal(object).map(|(value, ty)| Parameter::Value(value, ty))
    };
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    if is_list || object.is_instance_of::<PySet>() || object.is_instance_of::<PyFrozenSet>() {
        return object
            .try_iter()?
            .map(|item| one(&item?))
            .collect::<PyResult<_>>()
            .map(Parameter::List);
    }
    one(object)
}

fn options(given: &[(String, Object<'_>)]) -> PyResult<Vec<(String, Value)>> {
    given.iter().map(|(name, value)| Ok((name.clone(), values::literal(value)?.0))).collect()
}

pub fn read(
    format: Option<&str>,
    paths: &[String],
    given: &[(String, Object<'_>)],
) -> PyResult<Table> {
    let options = options(given)?;
    run(|settings| spelter_stores::open_with(format, paths, &options, settings))
        .map(Table::from_source)
}

pub fn write(
    table: &Table,
    path: &Path,
    format: &str,
    given: &[(String, Object<'_>)],
) -> PyResult<()> {
    let options = options(given)?;
    run(|settings| spelter_stores::write(table, path, Some(format), &options, settings).map(drop))
}
