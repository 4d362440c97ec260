//! Sorts a superstep's messages by receiver, stably. Its time follows the messages and the instances
//! that are woken, and not the number of those that sleep.

use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use crate::storage::{Batch, Job, Layout, Vector};
use crate::{DataType, Error, Field, Result};

/// The count of an instance that has returned.
const CLOSED: u32 = u32::MAX;
/// With this many messages for each instance, looking at all instances beats listing the receivers.
const DENSE: f64 = 1.0 / 16.0;

/// Rows, and the instance that each is for or from.
pub(super) struct Addressed {
    pub instances: Vec<i32>,
    pub batch: Batch,
}

/// The instances that run next, in order, and their messages.
pub(super) struct Delivery {
    pub active: Vec<i32>,
    /// Those of `active[k]` are `bounds[k]..bounds[k + 1]`.
    pub bounds: Vec<i32>,
    pub messages: Batch,
}

pub(super) struct Mail {
    /// For each instance. Between deliveries it is 0, or [`CLOSED`].
    counts: Vec<u32>,
    no_messages: Batch,
}

impl Addressed {
    pub fn bytes(&self) -> u64 {
        4 * self.instances.len() as u64 + self.batch.bytes()
    }
}

impl Mail {
    pub fn new(instances: usize, fields: &[Field], job: &Job) -> Result<Mail> {
        // That covers the lists of a delivery too.
        job.hold(16 * instances as u64)?;
        let empty = fields.iter().map(|it| Arc::new(Vector::from_values(it.ty.clone(), &[])));
        Ok(Mail { counts: vec![0; instances], no_messages: Batch::new(0, empty.collect()) })
    }

    /// Messages to it are dropped from now on.
    pub fn close(&mut self, instance: i32) {
        self.counts[instance as usize] = CLOSED;
    }

    pub fn wake_all(&self) -> Delivery {
        self.without_messages(self.those_with(|count| count != CLOSED))
    }

    fn those_with(&self, test: impl Fn(u32) -> bool) -> Vec<i32> {
        self.counts.iter().zip(0..).filter(|it| test(*it.0)).map(|it| it.1).collect()
    }

    fn without_messages(&self, active: Vec<i32>) -> Delivery {
        Delivery { bounds: vec![0; active.len() + 1], active, messages: self.no_messages.clone() }
    }

    /// The instances that are `awake`, which rise, are active even if they get no message.
    pub fn deliver(
        &mut self,
        letters: Vec<Addressed>,
        awake: Vec<i32>,
        job: &Job,
        settings: &Settings,
    ) -> Result<Delivery> {
        let sent: usize = letters.iter().map(|it| it.instances.len()).sum();
        if sent == 0 {
            return Ok(self.without_messages(awake));
        }
        check_count(sent, "messages in one superstep")?;
        let active = self.count(&letters, awake, sent);
        let (mut bounds, mut total) = (Vec::with_capacity(active.len() + 1), 0);
        for &instance in &active {
            bounds.push(total as i32);
            total += std::mem::replace(&mut self.counts[instance as usize], total);
        }
        bounds.push(total as i32);
        let mut messages = Batch::new(total as usize, Vec::new());
        if total == 0 {
            messages = self.no_messages.clone();
        } else if !self.no_messages.columns.is_empty() {
            let order = positions(self.order(&letters, total as usize, job)?);
            job.hold(letters.iter().map(|it| it.batch.bytes()).sum())?;
            let batches: Vec<_> = letters.into_iter().map(|it| it.batch).collect();
            let all = Batch::concatenate(&batches, settings)?;
            drop(batches);
            messages = all.take(&order).owned(settings)?;
        }
        active.iter().for_each(|&instance| self.counts[instance as usize] = 0);
        Ok(Delivery { active, bounds, messages })
    }

    /// Counts each instance's messages, and gives those that are active.
    fn count(&mut self, letters: &[Addressed], awake: Vec<i32>, sent: usize) -> Vec<i32> {
        let is_dense = (sent + awake.len()) as f64 >= DENSE * self.counts.len() as f64;
        let (counts, mut active) = (&mut self.counts[..], awake.clone());
        // Those that are awake count one more for now, so that they are not listed again.
        awake.iter().for_each(|&instance| counts[instance as usize] = 1);
        for letter in letters {
            for &instance in &letter.instances {
                let count = &mut counts[instance as usize];
                if !is_dense && *count == 0 {
                    active.push(instance);
                }
                *count = count.saturating_add(1);
            }
        }
        if is_dense {
            active = self.those_with(|count| count != 0 && count != CLOSED);
        } else {
            active.sort_unstable();
        }
        awake.iter().for_each(|&instance| self.counts[instance as usize] -= 1);
        active
    }

    /// The position of each message that is delivered. Each count is where its instance's begin.
    fn order(&mut self, letters: &[Addressed], total: usize, job: &Job) -> Result<Buffer> {
        // One more place takes all that are dropped, which saves a branch.
        let mut order = job.allocate::<i32>(total + 1)?;
        let (places, mut position) = (&mut order[..], 0);
        for letter in letters {
            job.check_cancel()?;
            for &instance in &letter.instances {
                let next = &mut self.counts[instance as usize];
                places[total.min(*next as usize)] = position;
                (*next, position) = (next.saturating_add(1), position + 1);
            }
        }
        Ok(order.finish().slice_with_length(0, 4 * total))
    }
}

/// A buffer of `i32`, for `take`.
pub(super) fn positions(buffer: Buffer) -> Vector {
    let len = buffer.len() / 4;
    Vector::plain(DataType::I64, len, Layout::Numbers { scalar: Scalar::I32, buffer, base: 0 })
}

pub(super) fn check_count(count: usize, what: &str) -> Result<()> {
    if count > i32::MAX as usize {
        return Err(Error::fault(format!("a transducer has at most {} {what}", i32::MAX)));
    }
    Ok(())
}
