//! A cluster that Python drives, which `spelter.spark` wraps, and what its executors call.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyCFunction};
use spelter::Settings;
use spelter_table::cluster::{self, Cluster, Held, Host, Site, Stage, Task};
use spelter_table::source::Source;
use spelter_table::transducer::Body;
use spelter_table::{Error, Result};

use super::database::placement;
use super::{Frame, Object, run, transducers};

struct Driven {
    cores: usize,
    /// From a stage, and a function that says whether to give up, to the stage's messages.
    run: Py<PyAny>,
}

/// As `spelter._table.stages.Stage` has it.
fn described<'py>(py: Python<'py>, stage: &Stage) -> PyResult<Object<'py>> {
    let program: Vec<_> = stage.program.iter().map(|it| PyBytes::new(py, it)).collect();
    let senders = stage.senders.iter().map(|it| described(py, it)).collect::<PyResult<Vec<_>>>()?;
    let held = stage.held.as_ref().map(|(it, fields)| (it.downcast_ref::<Py<PyAny>>(), fields));
    Ok((program, stage.tasks, senders, held).into_pyobject(py)?.into_any())
}

impl Cluster for Driven {
    fn name(&self) -> &str {
        "Spark"
    }

    fn cores(&self) -> usize {
        self.cores
    }

    fn run(&self, stage: &Stage, settings: &Settings) -> Result<Vec<Vec<u8>>> {
        let cancel = settings.cancel.clone();
        let messages = Python::attach(|py| {
            let is_cancelled =
                PyCFunction::new_closure(py, None, None, move |_, _| cancel.is_cancelled())?;
            self.run.call1(py, (described(py, stage)?, is_cancelled))?.extract(py)
        });
        messages.map_err(Error::caused_by)
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct Executors(pub Site);

#[pymethods]
impl Executors {
    #[new]
    fn new(run: Py<PyAny>, cores: usize) -> Executors {
        let (cluster, placement) =
            (Arc::new(Driven { cores, run }), spelter_table::source::Placement::Auto);
        Executors(Site { cluster, placement, tasks: None })
    }

    fn placed(&self, place: &str, tasks: Option<usize>) -> PyResult<Executors> {
        Ok(Executors(Site { placement: placement(place)?, tasks, ..self.0.clone() }))
    }

    fn reaching(&self, frame: &Frame) -> Frame {
        Frame(self.0.reaching(&frame.0))
    }

    /// `like` has the columns of the cluster's own table.
    fn holding(&self, table: Py<PyAny>, like: &Frame) -> Frame {
        Frame(self.0.holding(Held { handle: Arc::new(table), fields: like.0.fields() }))
    }

    #[staticmethod]
    fn last_stage<'py>(py: Python<'py>, frame: &Frame) -> PyResult<Option<Object<'py>>> {
        run(|settings| frame.0.last_stage(settings))?.map(|it| described(py, &it)).transpose()
    }

    #[staticmethod]
    fn run_task<'py>(
        py: Python<'py>,
        program: Vec<PyBackedBytes>,
        number: usize,
        received: Vec<PyBackedBytes>,
        partition: Option<&Frame>,
    ) -> PyResult<Vec<(usize, Bound<'py, PyBytes>)>> {
        let [program, received] =
            [&program, &received].map(|all| Vec::from_iter(all.iter().map(|it| &it[..])));
        let messages = run(|settings| {
            let partition = partition.map_or(Ok(Vec::new()), |it| it.0.to_arrow(settings))?;
            let task = Task { program: &program, number, received: &received };
            cluster::run_task(&task, &Executor { partition }, settings)
        })?;
        Ok(messages.into_iter().map(|(to, message)| (to, PyBytes::new(py, &message))).collect())
    }
}

struct Executor {
    partition: Vec<RecordBatch>,
}

impl Host for Executor {
    fn open(&self, address: &str, settings: &Settings) -> Result<Arc<dyn Source>> {
        spelter_stores::reopen(address, settings)
    }

    fn unpack(&self, code: &[u8]) -> Result<Body> {
        let unpacked = |py: Python| {
            transducers::body_of(&py.import("pickle")?.call_method1("loads", (code,))?, false)
        };
        Python::attach(unpacked).map_err(Error::caused_by)
    }

    fn partition(&self) -> Result<Vec<RecordBatch>> {
        Ok(self.partition.clone())
    }
}
