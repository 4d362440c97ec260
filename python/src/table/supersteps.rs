//! The instances of a bulk-synchronous transducer that Python runs. They cross over once a superstep.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use spelter::Settings;
use spelter_table::storage::Batch;
use spelter_table::transducer::{Instances, Outbox, Roster, Superstep, Vote};
use spelter_table::{Error, Field, Result, Table};

use super::Raise;
use super::frame::Frame;
use super::interrupts::Interruptible;

/// A `spelter._table.supersteps.Run`, and the fields of its messages.
struct Generators(Py<PyAny>, Vec<Field>);

/// `start(ids, rows, bounds)` gives the run.
pub fn started(start: &Py<PyAny>, roster: &Roster) -> Result<Box<dyn Instances>> {
    let (transducer, ids) = (roster.transducer(), (**roster.ids()).clone());
    let ids = Frame(Table::from_vectors(vec![("id".into(), ids)])?);
    let args = (ids, frame(transducer.inputs(), roster.rows())?, roster.bounds().to_vec());
    let run = Python::attach(|py| start.call1(py, args)).map_err(Error::caused_by)?;
    Ok(Box::new(Generators(run, transducer.messages().to_vec())))
}

/// There is none with no columns.
fn frame(fields: &[Field], batch: &Batch) -> Result<Option<Frame>> {
    let columns = fields.iter().zip(batch.columns());
    let columns: Vec<_> = columns.map(|(field, it)| (field.name.clone(), (**it).clone())).collect();
    (!columns.is_empty()).then(|| Table::from_vectors(columns).map(Frame)).transpose()
}

impl Instances for Generators {
    fn step(&mut self, step: &Superstep, settings: &Settings) -> Result<Vec<Outbox>> {
        let messages = frame(&self.1, step.messages())?;
        let outcome = Python::attach(|py| {
            let _watched = Interruptible::new(py, &settings.cancel);
            let post = Bound::new(py, Post(Mutex::new(Some(step.outbox())), settings.clone()))?;
            let (active, bounds) = (step.active().to_vec(), step.bounds().to_vec());
            let args = (step.number(), step.is_done(), active, bounds, messages, &post);
            let votes = self.0.call_method1(py, "step", args);
            let outbox = post.get().0.lock().unwrap_or_else(PoisonError::into_inner).take();
            Ok::<_, PyErr>((votes?.extract::<Vec<i32>>(py)?, outbox.expect("only this takes it")))
        });
        let (votes, mut outbox) = outcome.map_err(Error::caused_by)?;
        votes.into_iter().filter_map(Vote::of_code).for_each(|vote| outbox.vote(vote));
        Ok(vec![outbox])
    }
}

impl Drop for Generators {
    /// The traceback of an exception would keep them from their `finally` clauses.
    fn drop(&mut self) {
        Python::attach(|py| {
            _ = self.0.call_method0(py, "close").map_err(|why| why.write_unraisable(py, None));
        });
    }
}

/// Takes one superstep's messages and rows.
#[pyclass(frozen, module = "spelter._native")]
struct Post(Mutex<Option<Outbox>>, Settings);

#[pymethods]
impl Post {
    /// There are no `messages` if those have no fields.
    fn send(&self, py: Python<'_>, to: &Frame, messages: Option<&Frame>) -> PyResult<()> {
        self.with(py, |outbox| {
            let to = self.rows(&to.0)?.columns()[0].clone();
            let (fields, messages) = match messages {
                Some(Frame(table)) => (table.fields(), self.rows(table)?),
                None => (Vec::new(), Batch::new(to.len(), Vec::new())),
            };
            outbox.send(to, &fields, messages, &self.1)
        })
    }

    /// With one instance, it gives all the rows.
    fn emit(&self, py: Python<'_>, mut instances: Vec<i32>, rows: &Frame) -> PyResult<()> {
        self.with(py, |outbox| {
            let batch = self.rows(&rows.0)?;
            if let [only] = instances[..] {
                instances.resize(batch.len(), only);
            }
            outbox.emit(instances, &rows.0.fields(), batch, &self.1)
        })
    }
}

impl Post {
    fn rows(&self, table: &Table) -> Result<Batch> {
        Batch::concatenate(&table.stored_batches(&self.1)?, &self.1)
    }

    fn with(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Outbox) -> Result<()> + Send,
    ) -> PyResult<()> {
        let over = || Error::fault("this superstep is over");
        let held = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        py.detach(|| work(held().as_mut().ok_or_else(over)?)).raise()
    }
}
