//! Bulk-synchronous transducers, whose instances send one another messages between supersteps.
//!
//! No instance ever waits: each is run up to its next sync and then put aside, so any number of them
//! share any number of threads. Messages arrive by sender, and then as they were sent.
//!
//! | Module | Job |
//! |---|---|
//! | `superstep` | What instances are given in a superstep, and what they leave |
//! | `directory`, `mail` | Whose an address is, and the sorting of messages by receiver |
//! | `steps` | Instances that are a kernel, which is called for each superstep |
//! | `peers` | Instances that are `async` Rust |

mod directory;
mod mail;
mod peers;
mod steps;
mod superstep;

use std::sync::Arc;

use spelter::{Fragment, Scalar, Settings};

use self::directory::Directory;
use self::mail::Mail;
pub use self::peers::Peer;
use self::steps::Steps;
pub use self::superstep::{Instances, Outbox, Roster, Superstep, Vote};
use super::{Body, Kernel, Strings, Transducer, declared, kernel};
use crate::order::Partitions;
use crate::storage::{Batch, Job, Vector, counting_order};
use crate::term::{Column, Term};
use crate::{DataType, Error, Field, Result};

/// What makes a transducer bulk-synchronous.
#[derive(Clone, Debug)]
pub struct Bsp {
    messages: Arc<[Field]>,
    peers: Option<usize>,
    max_supersteps: Option<u64>,
}

/// What a whole run gave.
pub(crate) struct Exchanged {
    /// The partition of each row, as `i32`.
    pub numbers: Vec<i32>,
    pub rows: Batch,
    /// For `explain`.
    pub account: String,
}

impl Bsp {
    pub const MAX_SUPERSTEPS: u64 = 100_000;
    pub const MAX_PEERS: usize = 1 << 24;

    /// With an instance for each partition, whose key is its address. One that has voted to halt
    /// sleeps until a message comes.
    pub fn new(messages: &[(&str, DataType)]) -> Result<Bsp> {
        let messages = declared("messages", messages)?;
        Ok(Bsp { messages, peers: None, max_supersteps: None })
    }

    /// With this many instances, numbered from 0, each of which has an even share of the rows. All
    /// take part in every superstep.
    pub fn peers(self, count: usize) -> Result<Bsp> {
        if !(1..=Bsp::MAX_PEERS).contains(&count) {
            let most = Bsp::MAX_PEERS;
            return Err(Error::query(format!("`peers` is a number from 1 to {most}, not {count}")));
        }
        Ok(Bsp { peers: Some(count), ..self })
    }

    /// A run that needs more is an error. By default that is [`Self::MAX_SUPERSTEPS`], or the
    /// setting `max_rounds` if it is less.
    pub fn max_supersteps(self, most: u64) -> Bsp {
        Bsp { max_supersteps: Some(most), ..self }
    }

    /// The type of addresses, where these are the partition's keys.
    pub(super) fn address(&self, name: &str, keys: &[(Column, Term)]) -> Result<DataType> {
        let why = match (keys, self.peers) {
            ([], _) => return Ok(DataType::I64),
            (_, Some(count)) => format!("has {count} peer(s), so it takes no partition's key"),
            ([(key, _)], None) => match &key.ty {
                DataType::Integer(scalar) if *scalar != Scalar::U64 => return Ok(DataType::I64),
                DataType::Integer(_) | DataType::String => return Ok(key.ty.clone()),
                DataType::Date | DataType::Timestamp { .. } => return Ok(key.ty.clone()),
                ty => format!("is addressed by an integer, a string or a date, not by a {ty}"),
            },
            _ => format!("is addressed by one key of its partitions, not by {}", keys.len()),
        };
        Err(Error::query(format!("`{name}` {why}")))
    }
}

impl Transducer {
    /// Makes it bulk-synchronous. Its body then has to be of steps or of instances.
    pub fn exchanging(self, bsp: Bsp) -> Transducer {
        Transducer { bsp: Some(bsp), ..self }
    }

    /// A bulk-synchronous one in ordinary code, with no constants.
    pub fn of_peers<F: Future<Output = Result<()>> + Send + 'static>(
        name: &str,
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        bsp: Bsp,
        code: impl Fn(Peer) -> F + Send + Sync + 'static,
    ) -> Result<Transducer> {
        Ok(Transducer::of_body(name, inputs, outputs, Body::of_peers(code))?.exchanging(bsp))
    }

    /// A bulk-synchronous one that is compiled from a function as [`Kernel::of_step`] takes it. Its
    /// last parameters are the constants of a call.
    pub fn of_step(
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        bsp: Bsp,
        fragment: &Fragment,
    ) -> Result<Transducer> {
        let (own, columns) = (fragment.clone(), inputs.len());
        let given = columns + bsp.messages.len() + 2;
        let made = Transducer::new(fragment.name(), inputs, outputs, move |constants| {
            let arguments = kernel::constant_arguments(&own, given, constants)?;
            Ok(Body::Steps(vec![Kernel::of_step(&own, columns, arguments)?]))
        });
        Ok(made?.exchanging(bsp))
    }

    pub fn is_exchanging(&self) -> bool {
        self.bsp.is_some()
    }

    /// The fields of a message. There are none unless it is bulk-synchronous.
    pub fn messages(&self) -> &[Field] {
        self.bsp.as_ref().map_or(&[], |bsp| &bsp.messages)
    }
}

/// Runs a bulk-synchronous transducer on all its partitions, to the end.
pub(crate) fn exchange(
    transducer: &Transducer,
    body: &Body,
    partitions: Partitions,
    settings: &Settings,
) -> Result<Exchanged> {
    let bsp = transducer.bsp.as_ref().expect("its body was checked");
    let has_keys = !partitions.keys.columns.is_empty();
    let kept = Job::new(settings);
    let roster = Arc::new(roster(transducer, body, partitions, &kept, settings)?);
    let mut instances: Box<dyn Instances> = match body {
        Body::Steps(kernels) => Box::new(Steps::new(kernels, &roster, &kept, settings)?),
        Body::Instances(start) => start(&roster)?,
        _ => unreachable!("its body was checked"),
    };
    let (count, fields) = (roster.len(), roster.held_fields());
    let (mut mail, mut live) = (Mail::new(count, &fields, &kept)?, count);
    let (mut delivery, mut is_done) = (mail.wake_all(), false);
    let (mut supersteps, mut messages, mut written) = (0, 0, Vec::new());
    let most = bsp.max_supersteps.unwrap_or(Bsp::MAX_SUPERSTEPS.min(settings.max_rounds));
    while live > 0 {
        kept.check_cancel()?;
        if supersteps == most {
            return Err(Error::fault(format!(
                "`{}` has not ended after {supersteps} supersteps, which is its `max_supersteps`",
                transducer.name()
            )));
        }
        let held = Arc::new(Job::new(settings));
        held.hold(kept.held() + delivery.messages.bytes())?;
        let step = Superstep::new(&roster, supersteps, is_done, delivery, &held);
        let outboxes = instances.step(&step, settings)?;
        let votes = || outboxes.iter().flat_map(|outbox| &outbox.votes);
        assert_eq!(votes().count(), step.active().len(), "each active instance votes");
        let (mut awake, mut goes_on) = (Vec::new(), false);
        for (&instance, vote) in step.active().iter().zip(votes()) {
            goes_on |= *vote == Vote::GoOn;
            match vote {
                Vote::Halt if bsp.peers.is_none() => {}
                Vote::GoOn | Vote::Halt => awake.push(instance),
                Vote::Return => {
                    mail.close(instance);
                    live -= 1;
                }
            }
        }
        drop(step);
        let mut letters = Vec::new();
        for outbox in outboxes {
            outbox.rows.iter().try_for_each(|rows| kept.hold(rows.bytes()))?;
            written.extend(outbox.rows);
            letters.extend(outbox.letters);
        }
        messages += letters.iter().map(|it| it.instances.len()).sum::<usize>();
        delivery = mail.deliver(letters, awake, &held, settings)?;
        (supersteps, is_done) = (supersteps + 1, !goes_on && delivery.messages.is_empty());
        if is_done {
            delivery = mail.wake_all();
        }
    }
    drop(instances);
    let (mut numbers, rows) = by_instance(written, count, settings)?;
    if !has_keys {
        numbers.fill(0);
    }
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let account = format!(
        "{}: {}, {}",
        counted(count as u64, if bsp.peers.is_some() { "peer" } else { "partition" }),
        counted(supersteps, "superstep"),
        counted(messages as u64, "message"),
    );
    Ok(Exchanged { numbers, rows, account })
}

fn roster(
    transducer: &Transducer,
    body: &Body,
    Partitions { mut keys, mut rows, bounds }: Partitions,
    kept: &Job,
    settings: &Settings,
) -> Result<Roster> {
    let peers = transducer.bsp.as_ref().and_then(|bsp| bsp.peers);
    let (mut ids, bounds) = match keys.columns.pop() {
        Some(key) if key.validity(settings)?.is_some() => {
            let why = "has a partition whose key is null, and so has no address";
            return Err(Error::fault(format!("`{}` {why}", transducer.name())));
        }
        Some(key) => (key, bounds),
        None => {
            let count = peers.unwrap_or(1);
            kept.hold(12 * count as u64)?;
            let bounds = (0..=count).map(|peer| (peer * rows.len).div_ceil(count) as i32);
            let numbers = Vector::from_integers(DataType::I64, (0..count as i64).collect());
            (Arc::new(numbers), bounds.collect::<Vec<_>>().into())
        }
    };
    if matches!(ids.ty, DataType::Integer(scalar) if scalar != Scalar::U64) {
        ids = Arc::new(Vector { ty: DataType::I64, ..(*ids).clone() });
    }
    let (address, mut strings) = (ids.ty.clone(), None);
    if let Body::Steps(kernels) = body {
        let mut all: Vec<_> = rows.columns.drain(..).chain([ids]).collect();
        strings = Some(Strings::rank(kernels, &mut all, &mut [], settings)?);
        (ids, rows.columns) = (all.pop().expect("they came last"), all);
    }
    let directory = Directory::new(&ids, kept)?;
    Ok(Roster { transducer: transducer.clone(), address, ids, rows, bounds, directory, strings })
}

/// The rows in the order of their instances, and the instance of each.
fn by_instance(
    written: Vec<mail::Addressed>,
    count: usize,
    settings: &Settings,
) -> Result<(Vec<i32>, Batch)> {
    let (instances, batches): (Vec<_>, Vec<_>) =
        written.into_iter().map(|it| (it.instances, it.batch)).unzip();
    let instances = instances.concat();
    if instances.is_empty() {
        return Ok((instances, Batch::new(0, Vec::new())));
    }
    mail::check_count(instances.len(), "rows")?;
    let rows = Batch::concatenate(&batches, settings)?;
    if instances.is_sorted() {
        return Ok((instances, rows));
    }
    let order = counting_order(bytemuck::cast_slice(&instances), count, settings)?;
    let sorted = order.typed_data::<i32>().iter().map(|&row| instances[row as usize]).collect();
    Ok((sorted, rows.take(&mail::positions(order))))
}
