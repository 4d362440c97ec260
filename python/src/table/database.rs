//! A database, which `spelter.connect` wraps.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use spelter_stores::{Database, IfExists};
use spelter_table::Result;
use spelter_table::source::Placement;

use super::{Frame, Raise, run};

pub fn placement(name: &str) -> PyResult<Placement> {
    let wrong = || PyValueError::new_err(format!("`run` is auto, store or here, not {name:?}"));
    Placement::named(name).ok_or_else(wrong)
}

#[pyclass(frozen, module = "spelter._native")]
pub struct Store(Database);

#[pymethods]
impl Store {
    #[new]
    fn new(url: &str) -> PyResult<Store> {
        spelter_stores::connect(url).map(Store).raise()
    }

    fn tables(&self) -> PyResult<Vec<String>> {
        run(|settings| self.0.tables(settings))
    }

    fn table(&self, name: &str, types: Vec<(String, String)>, place: &str) -> PyResult<Frame> {
        let database = self.0.clone().placed(placement(place)?);
        run(|settings| {
            let types = types.into_iter().map(|(column, ty)| Ok((column, ty.parse()?)));
            database.table(name, &types.collect::<Result<Vec<_>>>()?, settings).map(Frame)
        })
    }

    fn write(&self, name: &str, frame: &Frame, if_exists: &str) -> PyResult<u64> {
        let how = IfExists::named(if_exists).ok_or_else(|| {
            PyValueError::new_err(format!(
                "`if_exists` is fail, replace or append, not {if_exists:?}"
            ))
        })?;
        run(|settings| self.0.write(name, &frame.0, how, settings))
    }
}
