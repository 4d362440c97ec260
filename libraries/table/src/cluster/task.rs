//! What an executor does: it runs a stage's plan on its own rows, and addresses the results.

use std::sync::Arc;

use spelter::Settings;
use spelter::ir::BinaryOp::{And, Rem, Shr};

use super::program::{Program, Rows, Sending};
use super::{Host, message};
use crate::plan::{Operation, Plan};
use crate::source::Source;
use crate::storage::{Batch, Resident, Vector};
use crate::term::{Column, Term};
use crate::{DataType, Error, Field, Result, execute};

/// Rows wait until they take this much, so that messages are few.
const HELD_BYTES: u64 = 32 << 20;
/// Unlike those of a spill's levels, or a task's rows would fill few of its buckets.
const SEED: u64 = 100;
/// Those of a row's position that count the rows of its task.
const POSITION_BITS: u32 = 40;

pub struct Task<'a> {
    /// As in [`Stage`](super::Stage).
    pub program: &'a [&'a [u8]],
    pub number: usize,
    pub received: &'a [&'a [u8]],
}

/// Gives each message, after the task of the next stage that it is for. Each run of one task gives
/// the same rows in the same order, so a lost one can be run again.
pub fn run_task(
    task: &Task,
    host: &dyn Host,
    settings: &Settings,
) -> Result<Vec<(usize, Vec<u8>)>> {
    let mut program = Program::from_bytes(task.program[0])?;
    let tasks = program.tasks;
    let plan = program.plan(host, |rows, fields| task.scan(rows, fields, tasks, host, settings))?;
    let Sending { sender, keys, is_numbered } = program.sending;
    let position = is_numbered.then(|| Column::new("position", DataType::I64));
    let columns: Vec<Column> = plan.columns().iter().cloned().chain(position).collect();
    let number = |a: Term, op, b: i64| a.arithmetic(op, Term::integer(b), DataType::I64);
    let receiver = execute::mixed_hash(keys, SEED)
        .map(|it| number(number(number(it, Shr, 32), And, i32::MAX.into()), Rem, tasks as i64));
    let mut messages = Vec::new();
    let mut send = |held: Vec<Batch>| {
        let mut post = |to, rows: &[Batch]| {
            let label = [sender, task.number as u32, messages.len() as u32];
            message::encoded(rows, &columns, label, settings).map(|it| messages.push((to, it)))
        };
        let Some(receiver) = &receiver else { return post(task.number % tasks, &held) };
        let all = Batch::concatenate(&held, settings)?;
        let (dealt, bounds) = execute::dealt(&all, &columns, receiver, tasks, settings)?;
        let shares = bounds.windows(2).enumerate().filter(|(_, ends)| ends[0] < ends[1]);
        shares.into_iter().try_for_each(|(to, it)| post(to, &[dealt.slice(it[0], it[1] - it[0])]))
    };
    let (mut held, mut bytes, mut next) = (Vec::new(), 0, (task.number as i64) << POSITION_BITS);
    execute::stream(&plan, settings, &mut |mut batch| {
        if is_numbered {
            let positions = (next..).take(batch.len).collect();
            batch.columns.push(Arc::new(Vector::from_integers(DataType::I64, positions)));
            next += batch.len as i64;
        }
        bytes += batch.bytes();
        held.extend((!batch.is_empty()).then_some(batch));
        if bytes >= HELD_BYTES && !held.is_empty() {
            bytes = 0;
            send(std::mem::take(&mut held))?;
        }
        Ok(())
    })?;
    if !held.is_empty() {
        send(held)?;
    }
    Ok(messages)
}

impl Task<'_> {
    fn scan(
        &self,
        rows: Rows,
        fields: Vec<(Column, usize)>,
        tasks: usize,
        host: &dyn Host,
        settings: &Settings,
    ) -> Result<Plan> {
        let columns: Vec<Column> = fields.iter().map(|it| it.0.clone()).collect();
        columns.iter().for_each(Column::reserve);
        let batch = match rows {
            Rows::Files { address, is_shared } => {
                let all = host.open(&address, settings)?;
                let own = if is_shared { all.share(self.number, tasks) } else { Some(all) };
                let own = own.ok_or_else(|| Error::data("a task's files cannot be shared out"))?;
                return Ok(Plan::new(Operation::Scan(own, fields), []));
            }
            Rows::Partition => message::conformed(&host.partition()?, &columns, settings)?,
            Rows::Given { part, is_shared } => {
                let all = message::decoded([self.program[1 + part]], &columns, settings)?;
                let [start, end] = [0, 1].map(|it| all.len() * (self.number + it) / tasks);
                if is_shared { all.slice(start, end - start) } else { all }
            }
            Rows::Received { sender } => {
                let own = self.received.iter().filter(|it| message::label_of(it)[0] == sender);
                message::decoded(own.copied(), &columns, settings)?
            }
        };
        let field = |it: &Column| Field { name: it.name.clone(), ty: it.ty.clone() };
        let source: Arc<dyn Source> =
            Arc::new(Resident::from_batch(columns.iter().map(field).collect(), batch));
        Ok(Plan::new(Operation::Scan(source, columns.into_iter().zip(0..).collect()), []))
    }
}
