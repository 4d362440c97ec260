//! What a transducer in ordinary code reads and writes: Arrow batches, checked as they come back.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use spelter::Settings;

use super::{Transducer, names_of, passed_as};
use crate::storage::{Batch, Job, fields_of};
use crate::term::Column;
use crate::{Error, ErrorKind, Field, Result, Table, execute};

pub(crate) type Feed = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// The rows of one partition, in order, as the transducer's inputs. No batch is empty.
pub struct Batches {
    feed: Feed,
    rest: Batch,
    fields: Arc<[Field]>,
    most_rows: usize,
    settings: Settings,
}

impl Batches {
    pub(crate) fn new(transducer: &Transducer, feed: Feed, settings: &Settings) -> Batches {
        let (fields, most_rows) = (transducer.inputs.clone(), transducer.batch_rows);
        let rest = Batch::new(0, Vec::new());
        Batches { feed, rest, fields, most_rows, settings: settings.clone() }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        Job::new(&self.settings).check_cancel()?;
        while self.rest.is_empty() {
            let Some(batch) = self.feed.next() else { return Ok(None) };
            self.rest = batch?;
        }
        let first = self.rest.slice(0, self.most_rows);
        self.rest = self.rest.slice(first.len, usize::MAX);
        first.to_arrow(&self.fields, &self.settings).map(Some)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        self.read().transpose()
    }
}

/// Takes a transducer's rows. After an error, which may only mean that the query has enough rows,
/// the transducer should return it.
pub struct Output<'a> {
    pub(crate) transducer: &'a Transducer,
    pub(crate) settings: &'a Settings,
    pub(crate) take: &'a mut dyn FnMut(Batch) -> Result<()>,
}

impl Output<'_> {
    /// Those of the query, with the threads that this partition may use.
    pub fn settings(&self) -> &Settings {
        self.settings
    }

    /// The batch has a column of each output's name, and of its type or one that widens to it.
    pub fn emit(&mut self, batch: &RecordBatch) -> Result<()> {
        self.emit_batch(&fields_of(batch.schema_ref()), Batch::from_arrow(batch)?)
    }

    /// Runs a query, and emits its rows.
    pub fn emit_table(&mut self, table: &Table) -> Result<()> {
        let fields = table.fields();
        table.run(self.settings)?.into_iter().try_for_each(|batch| self.emit_batch(&fields, batch))
    }

    fn emit_batch(&mut self, fields: &[Field], batch: Batch) -> Result<()> {
        // Empty columns often have no type of their own.
        if batch.is_empty() {
            return (self.take)(batch);
        }
        let declared = Declared::given(self.transducer);
        (self.take)(declared.cast(declared.matched(fields, batch)?, self.settings)?)
    }
}

/// The columns that a transducer has said it will give, or send.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    name: &'a str,
    verb: &'static str,
    noun: &'static str,
    pub fields: &'a [Field],
}

impl<'a> Declared<'a> {
    pub fn given(transducer: &'a Transducer) -> Declared<'a> {
        let (name, fields) = (transducer.name(), transducer.outputs());
        Declared { name, verb: "give", noun: "the output", fields }
    }

    pub fn sent(transducer: &'a Transducer, fields: &'a [Field]) -> Declared<'a> {
        Declared { name: transducer.name(), verb: "send", noun: "a message", fields }
    }

    pub fn refusal(self, found: fmt::Arguments) -> Error {
        let (Declared { name, verb, .. }, wanted) = (self, names_of(self.fields));
        Error::fault(format!("`{name}` has to {verb} ({wanted}), not {found}"))
    }

    /// The columns of a batch with these `fields`, in the order of the declaration.
    pub fn matched(self, fields: &[Field], batch: Batch) -> Result<Batch> {
        let position = |wanted: &Field| fields.iter().position(|it| it.name == wanted.name);
        let positions: Option<Vec<usize>> = self.fields.iter().map(position).collect();
        let Some(positions) = positions.filter(|it| it.len() == fields.len()) else {
            return Err(self.refusal(format_args!("({})", names_of(fields))));
        };
        Ok(Batch::new(batch.len, positions.iter().map(|&at| batch.columns[at].clone()).collect()))
    }

    /// The columns, which are in order, as their declared types.
    pub fn cast(self, batch: Batch, settings: &Settings) -> Result<Batch> {
        let Declared { name, verb, noun, fields } = self;
        if batch.columns.iter().zip(fields).all(|(found, wanted)| found.ty == wanted.ty) {
            return Ok(batch);
        }
        let columns: Vec<_> =
            batch.columns.iter().map(|it| Column::new("", it.ty.clone())).collect();
        let subject = format!("`{name}` has to {verb}");
        let terms = columns.iter().zip(fields).map(|(it, to)| passed_as(it.term(), to, &subject));
        let terms = terms.collect::<Result<Vec<_>>>();
        let terms = terms.map_err(|why| Error { kind: ErrorKind::Fault, ..why })?;
        execute::compute(&batch, &columns, &terms, settings).map_err(|why| Error {
            message: format!("in {noun} of `{name}`: {}", why.message),
            ..why
        })
    }
}
