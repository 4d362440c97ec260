//! A list that is built and compiled once, and then run on one [steady](crate::execute::steady) batch
//! after another. A run only changes some addresses and counts among its arguments.

use std::sync::Arc;

use arrow_buffer::{Buffer, MutableBuffer};
use spelter::Settings;

use super::collect::{Stored, listed};
use super::draft::Compiled;
use super::host::Host;
use super::{Emitter, Form};
use crate::execute::comprehension::Body;
use crate::execute::hoist::Hoister;
use crate::execute::schedule::Schedule;
use crate::execute::steady;
use crate::storage::{Batch, Owner, Vector, ZONE_ROWS};
use crate::term::Term;
use crate::{Class, Result};

/// The batch that the kernel is built for has too many rows for any to be taken as a constant, and
/// too few to be sampled.
const MODEL_ROWS: usize = 128;

pub(in crate::execute) struct Repeated {
    /// Its one batch is the model.
    pub schedule: Schedule,
    compiled: Compiled,
    host: Host,
    stored: Vec<Stored>,
    /// The word of the arguments that is the address of each strand, in order, if that is read.
    words: Vec<Option<usize>>,
    block_rows: usize,
    /// Those of the arguments.
    owners: Arc<[Owner]>,
}

impl Repeated {
    /// For batches that may have nulls in just the columns in which `like` may. None is nested.
    pub fn new(
        body: Body,
        like: &Batch,
        outputs: &[Term],
        settings: &Settings,
    ) -> Result<Repeated> {
        let zeros = |column: &Arc<Vector>| {
            let strands = steady::strands(column).into_iter().map(|(scalar, _)| {
                (scalar, Buffer::from(MutableBuffer::from_len_zeroed(MODEL_ROWS * scalar.bytes())))
            });
            Arc::new(steady::vector(&column.ty, MODEL_ROWS, strands, &Arc::default()))
        };
        let model = Batch::new(MODEL_ROWS, like.columns.iter().map(zeros).collect());
        let growth = body.growth();
        let mut hoister = Hoister::new(body, vec![model], settings)?;
        let terms = outputs.iter().map(|term| hoister.term(term)).collect::<Result<_>>()?;
        let mut schedule = Schedule::new(hoister.body, hoister.batches, terms, 0.0);
        schedule.is_repeated = true;
        let mut emitter = Emitter::begin(&schedule, settings);
        let (sink, stored) = emitter.list(&vec![Form::Steady; outputs.len()]);
        let (mut compiled, host) =
            emitter.compile(vec![sink], |_, results| results[0], settings)?;
        let word = |(_, strand): (_, &Buffer)| {
            let is_it = |&word: &usize| compiled.words[word] == strand.as_ptr().addr() as u64;
            compiled.addresses.iter().copied().find(is_it)
        };
        let model = schedule.batches[0].columns.iter();
        let words = model.flat_map(|column| steady::strands(column)).map(word).collect();
        let block_rows = (ZONE_ROWS / growth).clamp(1, schedule.block_rows);
        let owners = Arc::from([Arc::new(std::mem::take(&mut compiled.owners)) as Owner]);
        Ok(Repeated { schedule, compiled, host, stored, words, block_rows, owners })
    }

    /// About as many rows as come to a zone's worth, once they have met their matches.
    pub fn block_rows(&self) -> usize {
        self.block_rows
    }

    pub fn suits(&self, rows: &Batch) -> bool {
        let mut pairs = self.schedule.batches[0].columns.iter().zip(&rows.columns);
        pairs.all(|(model, column)| model.valid.is_some() == column.valid.is_some())
    }

    /// # Panics
    /// Unless it [suits](Self::suits) the rows, which have the model's types and are fewer than 2^31.
    pub fn run(&mut self, rows: &Batch, settings: &Settings) -> Result<Batch> {
        assert!(self.suits(rows) && rows.len <= i32::MAX as usize);
        let words = &mut self.compiled.words;
        let counts = [rows.len, rows.len.div_ceil(self.block_rows), self.block_rows];
        words[..3].copy_from_slice(&counts.map(|count| count as u64));
        let strands = rows.columns.iter().flat_map(|column| steady::strands(column));
        for (word, (_, strand)) in self.words.iter().zip(strands) {
            word.iter().for_each(|&word| words[word] = strand.as_ptr().expose_provenance() as u64);
        }
        // SAFETY: as for any kernel. It reads these rows in the place of the model's, of which it knows
        // only the layout.
        let outcome = unsafe { self.compiled.run(settings) };
        let data = outcome.map_err(|error| self.host.error().unwrap_or(error))?;
        if self.schedule.outputs.iter().all(|term| term.ty().class() != Class::Bytes) {
            return Ok(listed(&self.schedule, &self.stored, data, &self.owners));
        }
        let owners = [self.owners[0].clone(), self.host.take_texts(), Arc::new(rows.clone())];
        Ok(listed(&self.schedule, &self.stored, data, &owners.into()))
    }
}
