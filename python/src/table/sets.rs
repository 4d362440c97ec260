//! Key-value sets and their tasks, which `spelter._table.sets` and `tasks` wrap.

use std::time::{Duration, UNIX_EPOCH};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use spelter_stores::sets::{self, Terms};
use spelter_table::Error;

use super::{Frame, Node, Raise, run};

fn length(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    let wrong = |_| PyValueError::new_err("a length of time is finite, and not negative");
    seconds.map(Duration::try_from_secs_f64).transpose().map_err(wrong)
}

#[pyclass(frozen, module = "spelter._native")]
pub struct SetDomain(sets::Domain);

#[pymethods]
impl SetDomain {
    #[new]
    fn new(url: &str, user: Option<&str>) -> PyResult<SetDomain> {
        let domain = sets::Domain::at(url).raise()?;
        Ok(SetDomain(user.into_iter().fold(domain, sets::Domain::as_user)))
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn sets(&self) -> PyResult<Vec<String>> {
        run(|_| self.0.sets())
    }

    fn tasks(&self) -> PyResult<Vec<String>> {
        run(|_| self.0.tasks())
    }

    fn create(
        &self,
        name: &str,
        rows: &Frame,
        keys: Vec<String>,
        lifetime: Option<f64>,
    ) -> PyResult<SharedSet> {
        let terms = Terms { keys, lifetime: length(lifetime)? };
        run(|settings| self.0.create(name, &rows.0, &terms, settings)).map(SharedSet)
    }

    fn open(&self, name: &str) -> PyResult<SharedSet> {
        run(|_| self.0.open(name)).map(SharedSet)
    }

    fn register(&self, task: &str) -> PyResult<TaskProducer> {
        run(|_| self.0.register(task)).map(TaskProducer)
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct SharedSet(sets::KeyValueSet);

#[pymethods]
impl SharedSet {
    /// Its name, address, owner and keys.
    fn facts(&self) -> (&str, String, &str, Vec<String>) {
        (self.0.name(), self.0.address(), self.0.owner(), self.0.keys().to_vec())
    }

    fn revision(&self) -> PyResult<u64> {
        run(|_| self.0.revision())
    }

    /// In seconds since 1970.
    fn ends(&self) -> PyResult<Option<f64>> {
        Ok(run(|_| self.0.ends())?
            .map(|it| it.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()))
    }

    fn read(&self, keys: Option<&Frame>) -> PyResult<Frame> {
        run(|_| keys.map_or_else(|| self.0.table(), |it| self.0.get(&it.0))).map(Frame)
    }

    fn put(&self, rows: &Frame) -> PyResult<u64> {
        run(|settings| self.0.put(&rows.0, settings))
    }

    fn replace(&self, rows: &Frame) -> PyResult<u64> {
        run(|settings| self.0.replace(&rows.0, settings))
    }

    fn delete(&self, keys: &Frame) -> PyResult<()> {
        run(|settings| self.0.delete(&keys.0, settings))
    }

    fn delete_where(&self, test: &Node) -> PyResult<()> {
        run(|settings| self.0.delete_where(&test.0, settings).map(drop))
    }

    fn renew(&self, lifetime: Option<f64>) -> PyResult<()> {
        let lifetime = length(lifetime)?;
        run(|_| self.0.renew(lifetime))
    }

    fn destroy(&self) -> PyResult<()> {
        run(|_| self.0.destroy())
    }

    /// The arguments are JSON.
    fn init(&self, task: &str, arguments: &str) -> PyResult<TaskCall> {
        let arguments =
            arguments.parse().map_err(|why| Error::query(format!("a call's arguments: {why}")));
        run(|_| self.0.init(task, arguments?)).map(TaskCall)
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct TaskCall(sets::Call);

#[pymethods]
impl TaskCall {
    fn execute(&self) -> PyResult<()> {
        run(|_| self.0.execute())
    }

    /// Gives the name of its progress.
    fn wait(&self, seconds: Option<f64>) -> PyResult<String> {
        let patience = length(seconds)?;
        Ok(format!("{:?}", run(|settings| self.0.wait(patience, &settings.cancel))?).to_lowercase())
    }

    fn terminate(&self) -> PyResult<()> {
        run(|_| self.0.terminate())
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct TaskProducer(sets::Producer);

#[pymethods]
impl TaskProducer {
    fn accept(&self, seconds: Option<f64>) -> PyResult<Option<TaskRequest>> {
        let patience = length(seconds)?;
        Ok(run(|settings| self.0.accept(patience, &settings.cancel))?.map(TaskRequest))
    }

    fn withdraw(&self) -> PyResult<()> {
        run(|_| self.0.withdraw())
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct TaskRequest(sets::Request);

#[pymethods]
impl TaskRequest {
    fn arguments(&self) -> String {
        self.0.arguments.to_string()
    }

    fn set(&self) -> SharedSet {
        SharedSet(self.0.set().clone())
    }

    fn is_terminated(&self) -> PyResult<bool> {
        run(|_| self.0.is_terminated())
    }

    fn notify_complete(&self) -> PyResult<()> {
        run(|_| self.0.notify_complete())
    }

    fn fail(&self, why: &str) -> PyResult<()> {
        run(|_| self.0.fail(why))
    }

    fn terminate(&self) -> PyResult<()> {
        run(|_| self.0.terminate())
    }
}
