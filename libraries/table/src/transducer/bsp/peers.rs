//! Instances in ordinary Rust. Each is a future, which is polled once in a superstep.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use arrow_array::{Array, RecordBatch};
use spelter::Settings;

use super::{Instances, Outbox, Roster, Superstep, Vote};
use crate::storage::{Batch, Vector, fields_of};
use crate::transducer::batches::Declared;
use crate::transducer::{Batches, Body, guarded};
use crate::{Class, DataType, Error, Result, Value};

/// Single rows are handed on together, once they are this many.
const MOST_ROWS: usize = 4096;

/// One instance of a bulk-synchronous transducer.
pub struct Peer {
    roster: Arc<Roster>,
    number: usize,
    desk: Arc<Mutex<Desk>>,
}

/// What passes between an instance and whoever polls it.
#[derive(Default)]
struct Desk {
    superstep: u64,
    is_done: bool,
    /// Present while it runs.
    turn: Option<Box<Turn>>,
    vote: Option<Vote>,
}

/// It goes from one instance of a share to the next.
struct Turn {
    settings: Settings,
    messages: Batch,
    own: Range<usize>,
    outbox: Outbox,
    /// Single messages and rows that wait, by column, and the instance of each of those rows.
    letters: Vec<Vec<Value>>,
    rows: Vec<Vec<Value>>,
    writers: Vec<i32>,
    /// The first, in case the instance ignores it.
    failure: Option<Error>,
}

type Code = Pin<Box<dyn Future<Output = Result<()>> + Send>>;
type Started = (Code, Arc<Mutex<Desk>>);

struct Peers {
    start: Arc<dyn Fn(Peer) -> Code + Send + Sync>,
    started: Vec<Mutex<Option<Started>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Body {
    /// `code` is called once for each instance. It may await nothing but [`Peer::sync`].
    pub fn of_peers<F: Future<Output = Result<()>> + Send + 'static>(
        code: impl Fn(Peer) -> F + Send + Sync + 'static,
    ) -> Body {
        let start = Arc::new(move |peer| Box::pin(code(peer)) as Code);
        Body::Instances(Arc::new(move |roster| {
            let started = (0..roster.len()).map(|_| Mutex::default()).collect();
            Ok(Box::new(Peers { start: start.clone(), started }))
        }))
    }
}

impl Instances for Peers {
    fn step(&mut self, step: &Superstep, settings: &Settings) -> Result<Vec<Outbox>> {
        let transducer = &step.roster.transducer;
        step.in_shares(settings, |share, settings| {
            let mut turn = Box::new(Turn {
                settings: settings.clone(),
                messages: step.messages().clone(),
                own: 0..0,
                outbox: step.outbox(),
                letters: vec![Vec::new(); 1 + transducer.messages().len()],
                rows: vec![Vec::new(); transducer.outputs().len()],
                writers: Vec::new(),
                failure: None,
            });
            for at in share {
                turn.own = step.bounds()[at] as usize..step.bounds()[at + 1] as usize;
                let number = step.active()[at] as usize;
                turn = guarded(transducer.name(), || self.resume(number, step, turn))?;
            }
            turn.flush()?;
            Ok(turn.outbox)
        })
    }
}

impl Peers {
    fn resume(&self, number: usize, step: &Superstep, turn: Box<Turn>) -> Result<Box<Turn>> {
        let mut slot = lock(&self.started[number]);
        let desk = slot.as_ref().map(|(_, desk)| desk.clone()).unwrap_or_default();
        let (superstep, is_done) = (step.number(), step.is_done());
        *lock(&desk) = Desk { superstep, is_done, turn: Some(turn), vote: None };
        let (code, _) = slot.get_or_insert_with(|| {
            let peer = Peer { roster: step.roster.clone(), number, desk: desk.clone() };
            ((self.start)(peer), desk.clone())
        });
        let outcome = code.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let (mut turn, vote) = {
            let mut desk = lock(&desk);
            (desk.turn.take().expect("only this takes it"), desk.vote.take())
        };
        turn.failure.take().map_or(Ok(()), Err)?;
        let name = step.roster.transducer.name();
        let idle = || Error::fault(format!("`{name}` may await nothing but `sync`"));
        turn.outbox.vote(match outcome {
            Poll::Ready(ended) => ended.map(|()| *slot = None).map(|()| Vote::Return)?,
            Poll::Pending => vote.ok_or_else(idle)?,
        });
        Ok(turn)
    }
}

impl Turn {
    fn flush(&mut self) -> Result<()> {
        let roster = self.outbox.roster.clone();
        let (fields, outputs) = (roster.transducer.messages(), roster.transducer.outputs());
        let types = [&roster.address].into_iter().chain(fields.iter().map(|field| &field.ty));
        if let Some(mut messages) = taken(&mut self.letters, types) {
            self.outbox.send(messages.columns.remove(0), fields, messages, &self.settings)?;
        }
        taken(&mut self.rows, outputs.iter().map(|field| &field.ty)).map_or(Ok(()), |rows| {
            self.outbox.emit(std::mem::take(&mut self.writers), outputs, rows, &self.settings)
        })
    }
}

/// The rows of these columns, if there are any. The columns are left empty.
fn taken<'a>(
    columns: &mut [Vec<Value>],
    types: impl Iterator<Item = &'a DataType>,
) -> Option<Batch> {
    let vector = |(values, ty): (&mut Vec<Value>, &DataType)| {
        Arc::new(Vector::from_values(ty.clone(), &std::mem::take(values)))
    };
    let rows = columns[0].len();
    (rows > 0).then(|| Batch::new(rows, columns.iter_mut().zip(types).map(vector).collect()))
}

fn values_of(batch: Batch, rows: Range<usize>) -> impl Iterator<Item = Vec<Value>> {
    rows.map(move |row| batch.columns.iter().map(|column| column.get(row)).collect())
}

impl Peer {
    /// Its address: its number, or its partition's key.
    pub fn id(&self) -> Value {
        self.roster.ids.get(self.number)
    }

    /// How many instances there are.
    pub fn peers(&self) -> usize {
        self.roster.len()
    }

    /// The first is 0.
    pub fn superstep(&self) -> u64 {
        lock(&self.desk).superstep
    }

    /// Its rows, each with a value for each input.
    pub fn rows(&self) -> impl Iterator<Item = Vec<Value>> + use<> {
        values_of(self.roster.rows.clone(), self.roster.rows_of(self.number))
    }

    /// The same rows as Arrow batches.
    pub fn batches(&self) -> Result<Batches> {
        let own = self.roster.rows_of(self.number);
        let feed = Box::new([Ok(self.roster.rows.slice(own.start, own.len()))].into_iter());
        self.in_turn(|turn| Ok(Batches::new(&self.roster.transducer, feed, &turn.settings)))
    }

    /// The messages that were sent to it in the last superstep, by sender and then as they were sent.
    pub fn receive(&self) -> impl Iterator<Item = Vec<Value>> + use<> {
        let own = self.in_turn(|turn| Ok(values_of(turn.messages.clone(), turn.own.clone())));
        own.into_iter().flatten()
    }

    /// The same messages as one batch.
    pub fn receive_batch(&self) -> Result<RecordBatch> {
        self.in_turn(|turn| {
            let own = turn.messages.slice(turn.own.start, turn.own.len());
            own.to_arrow(self.roster.transducer.messages(), &turn.settings)
        })
    }

    /// The message has a value for each of its fields.
    pub fn send(
        &self,
        to: impl Into<Value>,
        message: impl IntoIterator<Item: Into<Value>>,
    ) -> Result<()> {
        let (transducer, address) = (&self.roster.transducer, &self.roster.address);
        let (to, message) = (to.into(), message.into_iter().map(Into::into).collect());
        self.in_turn(|turn| {
            if !address.holds(&to) {
                let name = transducer.name();
                return Err(Error::fault(format!(
                    "`{name}` has to send to a {address}, not {to:?}"
                )));
            }
            push(
                &mut turn.letters[1..],
                Declared::sent(transducer, transducer.messages()),
                message,
            )?;
            turn.letters[0].push(to);
            if turn.letters[0].len() < MOST_ROWS { Ok(()) } else { turn.flush() }
        })
    }

    /// Sends each row to the address beside it. The batch has a column of each field's name.
    pub fn send_batch(&self, to: &dyn Array, messages: &RecordBatch) -> Result<()> {
        self.in_turn(|turn| {
            let (to, fields) =
                (Arc::new(Vector::from_arrow(to)?), fields_of(messages.schema_ref()));
            turn.flush()?;
            turn.outbox.send(to, &fields, Batch::from_arrow(messages)?, &turn.settings)
        })
    }

    /// Gives one row of the result.
    pub fn write(&self, row: impl IntoIterator<Item: Into<Value>>) -> Result<()> {
        let row = row.into_iter().map(Into::into).collect();
        self.in_turn(|turn| {
            push(&mut turn.rows, Declared::given(&self.roster.transducer), row)?;
            turn.writers.push(self.number as i32);
            if turn.writers.len() < MOST_ROWS { Ok(()) } else { turn.flush() }
        })
    }

    /// Gives rows of the result, as [`Output::emit`](crate::transducer::Output::emit) does.
    pub fn emit(&self, rows: &RecordBatch) -> Result<()> {
        self.in_turn(|turn| {
            let (writers, fields) =
                (vec![self.number as i32; rows.num_rows()], fields_of(rows.schema_ref()));
            turn.flush()?;
            turn.outbox.emit(writers, &fields, Batch::from_arrow(rows)?, &turn.settings)
        })
    }

    /// Ends its superstep, with a vote on whether to `halt`. Gives whether all have voted to, with no
    /// message in flight.
    pub async fn sync(&mut self, halt: bool) -> bool {
        let mut vote = Some(if halt { Vote::Halt } else { Vote::GoOn });
        let began = self.superstep();
        poll_fn(|_| {
            let mut desk = lock(&self.desk);
            if desk.superstep > began {
                return Poll::Ready(desk.is_done);
            }
            desk.vote = vote.take().or(desk.vote);
            Poll::Pending
        })
        .await
    }

    fn in_turn<T>(&self, work: impl FnOnce(&mut Turn) -> Result<T>) -> Result<T> {
        let mut desk = lock(&self.desk);
        let turn = desk.turn.as_mut().ok_or_else(|| Error::fault("this peer is not running"))?;
        work(turn).inspect_err(|error| _ = turn.failure.get_or_insert_with(|| error.clone()))
    }
}

/// Adds a row to some columns, if it has the declared fields. An integer passes as a float.
fn push(columns: &mut [Vec<Value>], declared: Declared, mut row: Vec<Value>) -> Result<()> {
    for (value, field) in row.iter_mut().zip(declared.fields) {
        if let (&mut Value::Integer(integer), Class::Float(_)) = (&mut *value, field.ty.class()) {
            *value = Value::Float(integer as f64);
        }
    }
    let fits = row.iter().zip(declared.fields).all(|(value, field)| field.ty.holds(value));
    if row.len() != declared.fields.len() || !fits {
        return Err(declared.refusal(format_args!("{row:?}")));
    }
    columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    Ok(())
}
