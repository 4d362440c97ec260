//! A program in the IR's text form that is run in each round. Its text is made only for its first run.

use std::fmt::{Display, Write};
use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::{Access, Data, Literal, Routine, Scalar, Settings};

use crate::execute::steady;
use crate::storage::{Batch, Job};
use crate::{Result, series};

/// Each run has to be given the same parameters as the first, in the same order.
#[derive(Default)]
pub(super) struct Program {
    routine: Option<Arc<Routine>>,
    params: String,
    access: Vec<Access>,
    words: Vec<u64>,
}

impl Program {
    fn param(&mut self, name: impl Display, ty: impl Display, access: Access, words: &[u64]) {
        if self.routine.is_none() {
            _ = write!(self.params, "{name}: {ty}, ");
            self.access.push(access);
        }
        self.words.extend(words);
    }

    pub fn number(&mut self, name: impl Display, number: impl Into<Literal>) {
        let number = number.into();
        self.param(name, number.scalar(), Access::Checked, &[number.bits()]);
    }

    pub fn count(&mut self, name: impl Display, count: usize) {
        self.number(name, count as i64);
    }

    /// A vector whose lookups are not checked.
    pub fn reads(&mut self, name: impl Display, scalar: Scalar, address: usize) {
        let words = [i64::MAX as u64, address as u64];
        self.param(name, format_args!("vec[{scalar}]"), Access::InRange, &words);
    }

    /// A vector for one vecmerger to write in place: the room's elements from `first` on.
    pub fn writes(&mut self, name: impl Display, room: &Room, first: usize) {
        let words = [room.len - first, room.address_of(first)].map(|word| word as u64);
        self.param(name, format_args!("vec[{}]", room.scalar), Access::InPlace, &words);
    }

    /// A steady batch. Strand 1 of its column 0 is `{name}0_1`, and strings are slices of `{name}_bytes`.
    pub fn reads_rows(&mut self, name: &str, rows: &Batch) {
        self.reads(format_args!("{name}_bytes"), Scalar::I8, 0);
        for (at, column) in rows.columns.iter().enumerate() {
            for (strand, (scalar, buffer)) in steady::strands(column).into_iter().enumerate() {
                let address = buffer.as_ptr().expose_provenance();
                self.reads(format_args!("{name}{at}_{strand}"), scalar, address);
            }
        }
    }

    /// Gives the fields of the struct that is the body's result.
    ///
    /// # Safety
    /// As for [`Routine::run`].
    pub unsafe fn run(
        &mut self,
        body: impl FnOnce() -> String,
        settings: &Settings,
    ) -> Result<Vec<Data<'static>>> {
        let routine = match &self.routine {
            Some(routine) => routine,
            None => {
                let text = format!("|{}| {}", self.params.trim_end_matches(", "), body());
                self.routine.insert(series::routine(text, self.access.clone(), settings)?)
            }
        };
        // SAFETY: by this function's contract.
        let outcome = unsafe { routine.run(&self.words, settings) };
        self.words.clear();
        let Data::Struct(fields) = outcome? else { unreachable!("each gives a struct") };
        Ok(fields)
    }
}

pub(super) fn integer(data: &Data) -> i64 {
    let Data::Scalar(number) = data else { unreachable!("the field is a number") };
    number.as_integer() as i64
}

/// Memory that programs write. What has been [shared](Self::shared) is never written again.
pub(super) struct Room {
    pub scalar: Scalar,
    pub len: usize,
    buffer: Buffer,
    address: usize,
}

impl Room {
    /// It holds anything, other than what `fill` sets.
    pub fn new(
        scalar: Scalar,
        len: usize,
        job: &Job,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Room> {
        let mut bytes = job.allocate::<u8>(len.saturating_mul(scalar.bytes()))?;
        fill(&mut bytes);
        let address = bytes.as_mut_ptr().expose_provenance();
        Ok(Room { scalar, len, buffer: bytes.finish(), address })
    }

    /// Takes the place of `old`, which stops counting against the job's limit.
    pub fn replace(self, old: &mut Room, job: &Job) {
        std::mem::replace(old, self).release(job);
    }

    pub fn release(&self, job: &Job) {
        job.release(self.buffer.len());
    }

    pub fn address_of(&self, element: usize) -> usize {
        self.address + element * self.scalar.bytes()
    }

    /// Copies bytes to its elements from `first` on.
    ///
    /// # Safety
    /// Those have not been shared.
    pub unsafe fn write(&mut self, first: usize, bytes: &[u8]) {
        assert!(first * self.scalar.bytes() + bytes.len() <= self.buffer.len());
        let start = std::ptr::with_exposed_provenance_mut(self.address_of(first));
        // SAFETY: they are within the room, and by this function's contract nothing else has them.
        unsafe { bytes.as_ptr().copy_to_nonoverlapping(start, bytes.len()) };
    }

    pub fn shared(&self, first: usize, count: usize) -> Buffer {
        self.buffer.slice_with_length(first * self.scalar.bytes(), count * self.scalar.bytes())
    }
}

/// How text reads a column of a batch that was [passed](Program::reads_rows) as `name`.
pub(super) struct Reader<'a> {
    pub name: &'a str,
    pub row: &'a str,
    pub at: usize,
    pub column: &'a crate::storage::Vector,
}

impl Reader<'_> {
    pub fn each<'a>(name: &'a str, rows: &'a Batch, row: &'a str) -> Vec<Reader<'a>> {
        let columns = rows.columns.iter().enumerate();
        columns.map(|(at, column)| Reader { name, row, at, column }).collect()
    }

    pub fn strand(&self, strand: usize) -> String {
        format!("lookup({}{}_{strand}, {})", self.name, self.at, self.row)
    }

    pub fn is_valid(&self) -> Option<String> {
        self.column.valid.as_ref().map(|_| self.strand(steady::scalars(&self.column.ty).len()))
    }

    /// An `i64`, or `otherwise` under a null.
    pub fn or(&self, word: String, otherwise: &str) -> String {
        self.is_valid()
            .map_or(word.clone(), |valid| format!("select({valid}, {word}, {otherwise})"))
    }

    pub fn length(&self) -> String {
        self.or(self.strand(1), "0L")
    }

    /// It is empty under a null.
    pub fn string(&self) -> String {
        format!("slice({}_bytes, {}, {})", self.name, self.or(self.strand(0), "0L"), self.length())
    }
}
