//! What a run and its instances hand each other. A host with instances of its own kind needs only this.

use std::ops::Range;
use std::sync::Arc;

use spelter::{Column, Settings};

use super::directory::{Directory, NO_ONE};
use super::mail::{Addressed, Delivery};
use crate::storage::{Batch, Job, Vector};
use crate::term::Term;
use crate::transducer::batches::Declared;
use crate::transducer::{Strings, Transducer};
use crate::{DataType, Error, Field, Result, Value};

/// A share has at least this much work, in rows and messages, to repay its thread and its call.
const LEAST_WORK: usize = 1 << 14;
/// Each thread should get this many shares, so that uneven ones balance out.
const TURNS: usize = 8;

/// All instances of one run.
pub trait Instances {
    /// Runs each active instance up to its next sync. The outboxes have their votes, in order.
    fn step(&mut self, step: &Superstep, settings: &Settings) -> Result<Vec<Outbox>>;
}

/// How an instance ends a superstep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vote {
    GoOn,
    Halt,
    /// It never runs again, and messages to it are dropped.
    Return,
}

/// The instances of a run, which are numbered from 0, and their rows.
pub struct Roster {
    pub(super) transducer: Transducer,
    pub(super) address: DataType,
    pub(super) ids: Arc<Vector>,
    pub(super) rows: Batch,
    pub(super) bounds: Column<'static>,
    pub(super) directory: Directory,
    /// Present for kernels, whose strings are all held as their ranks.
    pub(super) strings: Option<Strings>,
}

pub struct Superstep {
    pub(super) roster: Arc<Roster>,
    number: u64,
    is_done: bool,
    delivery: Delivery,
    held: Arc<Job>,
}

/// What some instances that follow one another leave in a superstep. It counts against the memory limit.
pub struct Outbox {
    pub(super) roster: Arc<Roster>,
    number: u64,
    held: Arc<Job>,
    pub(super) votes: Vec<Vote>,
    pub(super) letters: Vec<Addressed>,
    pub(super) rows: Vec<Addressed>,
}

impl Vote {
    /// Their codes are 0, 1 and 2.
    pub fn of_code(code: i32) -> Option<Vote> {
        [Vote::GoOn, Vote::Halt, Vote::Return].get(code as usize).copied()
    }
}

impl Roster {
    pub fn transducer(&self) -> &Transducer {
        &self.transducer
    }

    pub fn len(&self) -> usize {
        self.ids.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of each.
    pub fn ids(&self) -> &Arc<Vector> {
        &self.ids
    }

    /// A column for each input.
    pub fn rows(&self) -> &Batch {
        &self.rows
    }

    /// Instance `k` has the rows `bounds[k]..bounds[k + 1]`.
    pub fn bounds(&self) -> &[i32] {
        self.bounds.as_slice().expect("bounds are i32")
    }

    pub(super) fn rows_of(&self, instance: usize) -> Range<usize> {
        let bounds = self.bounds();
        bounds[instance] as usize..bounds[instance + 1] as usize
    }

    /// The fields of a message, with the types that they travel in.
    pub(super) fn held_fields(&self) -> Vec<Field> {
        let held = |field: &Field| match field.ty {
            DataType::String if self.strings.is_some() => {
                Field { name: field.name.clone(), ty: DataType::I64 }
            }
            _ => field.clone(),
        };
        self.transducer.messages().iter().map(held).collect()
    }

    /// An address as it is held, for an error.
    fn spelled(&self, held: Value) -> String {
        let (least, greatest) = self.address.bounds();
        let address = match (held.as_integer(), &self.strings) {
            (Some(rank), Some(all)) if self.address == DataType::String => all.of_rank(rank),
            // A kernel's addresses are all `i64`.
            (Some(word), _) if word < 0 && least == 0 => Some(Value::Integer(word + (1 << 64))),
            (Some(word), _) if !(least..=greatest).contains(&word) => None,
            _ => Some(held.clone()),
        };
        let (value, ty) = address.map_or((held, DataType::I64), |it| (it, self.address.clone()));
        Term::literal(value, ty).to_string()
    }
}

impl Superstep {
    pub(super) fn new(
        roster: &Arc<Roster>,
        number: u64,
        is_done: bool,
        delivery: Delivery,
        held: &Arc<Job>,
    ) -> Superstep {
        Superstep { roster: roster.clone(), number, is_done, delivery, held: held.clone() }
    }

    /// The first is 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether all had voted to halt, with no message in flight. All that are left are then active.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The instances that are to run, in order.
    pub fn active(&self) -> &[i32] {
        &self.delivery.active
    }

    /// The `k`th active instance has the messages `bounds[k]..bounds[k + 1]`.
    pub fn bounds(&self) -> &[i32] {
        &self.delivery.bounds
    }

    pub fn messages(&self) -> &Batch {
        &self.delivery.messages
    }

    pub fn outbox(&self) -> Outbox {
        let (roster, held, (votes, letters, rows)) =
            (self.roster.clone(), self.held.clone(), Default::default());
        Outbox { roster, number: self.number, held, votes, letters, rows }
    }

    /// The results of `work` on shares of the positions in [`Self::active`], in order.
    pub(super) fn in_shares<R: Send>(
        &self,
        settings: &Settings,
        work: impl Fn(Range<usize>, &Settings) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (active, mail, rows) = (self.active(), self.bounds(), self.roster.bounds());
        // A declared peer may do any amount of work on no rows.
        let has_peers = self.roster.transducer.bsp.as_ref().is_some_and(|it| it.peers.is_some());
        let each = if has_peers { LEAST_WORK } else { 1 };
        let cost = |at: usize| {
            let own = active[at] as usize;
            each + (rows[own + 1] - rows[own]) as usize + (mail[at + 1] - mail[at]) as usize
        };
        let total: usize = (0..active.len()).map(cost).sum();
        let wanted = LEAST_WORK.max(total / (TURNS * settings.threads.max(1)));
        let (mut shares, mut first, mut filled) = (Vec::new(), 0, 0);
        for at in 0..active.len() {
            filled += cost(at);
            if filled >= wanted || at + 1 == active.len() {
                shares.push(first..at + 1);
                (first, filled) = (at + 1, 0);
            }
        }
        let mut own = settings.clone();
        own.threads = (settings.threads / shares.len().max(1)).max(1);
        self.held.map(total, shares, |share| work(share, &own))?.into_iter().collect()
    }
}

impl Outbox {
    /// That of the next active instance.
    pub fn vote(&mut self, vote: Vote) {
        self.votes.push(vote);
    }

    /// Sends each message to the address beside it. The batch, which has these `fields`, has a column
    /// of each declared field's name, and of its type or one that widens to it.
    pub fn send(
        &mut self,
        to: Arc<Vector>,
        fields: &[Field],
        messages: Batch,
        settings: &Settings,
    ) -> Result<()> {
        let (transducer, addresses, rows) = (&self.roster.transducer, to.len, messages.len);
        if addresses != rows {
            let (name, why) = (transducer.name(), format!("{addresses} addresses"));
            return Err(Error::fault(format!("`{name}` gave {why} for {rows} message(s)")));
        }
        if rows == 0 {
            return Ok(());
        }
        let declared = Declared::sent(transducer, transducer.messages());
        let mut messages = declared.matched(fields, messages)?;
        messages.columns.insert(0, to);
        let address = Field { name: "to".into(), ty: self.roster.address.clone() };
        let fields = [&[address], transducer.messages()].concat();
        let mut messages = Declared::sent(transducer, &fields).cast(messages, settings)?;
        let to = messages.columns.remove(0);
        let null = to.validity(settings)?.and_then(|valid| valid.iter().position(|&it| it == 0));
        null.map_or(Ok(()), |row| Err(self.no_one(&to, row)))?;
        self.post(&to, messages)
    }

    /// As [`Self::send`], for addresses that are not null, and all of the types that they travel in.
    pub(super) fn post(&mut self, to: &Vector, batch: Batch) -> Result<()> {
        self.held.check_cancel()?;
        if batch.is_empty() {
            return Ok(());
        }
        let instances = self.roster.directory.find(to, &self.held)?;
        if instances.contains(&NO_ONE) {
            let row = instances.iter().position(|&it| it == NO_ONE).expect("it was found");
            return Err(self.no_one(to, row));
        }
        let letter = Addressed { instances, batch };
        self.held.hold(letter.bytes())?;
        self.letters.push(letter);
        Ok(())
    }

    fn no_one(&self, to: &Vector, row: usize) -> Error {
        let (transducer, to) = (&self.roster.transducer, self.roster.spelled(to.get(row)));
        let why = match transducer.bsp.as_ref().and_then(|bsp| bsp.peers) {
            Some(count) => format!("its peers are 0 to {}", count - 1),
            None => "no partition has that key".into(),
        };
        let (name, number) = (transducer.name(), self.number);
        Error::fault(format!("`{name}` sent a message to {to} in superstep {number}, but {why}"))
    }

    /// Rows of the result, whose columns are as for [`Self::send`], and the instance that gives each.
    pub fn emit(
        &mut self,
        instances: Vec<i32>,
        fields: &[Field],
        rows: Batch,
        settings: &Settings,
    ) -> Result<()> {
        self.held.check_cancel()?;
        let transducer = &self.roster.transducer;
        let is_outside = |&instance: &i32| instance as usize >= self.roster.len();
        if instances.len() != rows.len || instances.iter().any(is_outside) {
            let name = transducer.name();
            return Err(Error::fault(format!("`{name}` gave wrong numbers of partitions")));
        }
        if !rows.is_empty() {
            let declared = Declared::given(transducer);
            let batch = declared.cast(declared.matched(fields, rows)?, settings)?;
            let rows = Addressed { instances, batch };
            self.held.hold(rows.bytes())?;
            self.rows.push(rows);
        }
        Ok(())
    }
}
