//! Cuts text into blocks of whole records, which threads can parse at once.
//!
//! A line break may lie within a record, and only the text before it can tell. So each cut is found
//! from the one before, exactly, by a scan that is far quicker than parsing. No reader waits for
//! another to start: one that is early finds the cuts before its own.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;

use crate::input::Opened;
use crate::problem::Problem;

const BLOCK_BYTES: u64 = 2 << 20;
const LONGEST_RECORD: u64 = 64 << 20;

/// What is wrong, and how many bytes into some text.
#[derive(Debug)]
pub struct Flaw {
    pub at: usize,
    /// It follows the line's number, as `: a quote is never closed` or ` has 3 fields` does.
    pub why: String,
}

impl Flaw {
    pub fn new(at: usize, why: impl std::fmt::Display) -> Flaw {
        Flaw { at, why: format!(": {why}") }
    }

    /// The text began at `start`.
    pub fn placed(self, file: &Opened, start: u64) -> Problem {
        match line_at(file, start + self.at as u64) {
            Ok(line) => format!("line {line}{}", self.why).into(),
            Err(problem) => problem,
        }
    }
}

/// Counting from 1. Only a message needs it, so nothing keeps count.
pub fn line_at(file: &Opened, place: u64) -> Result<u64, Problem> {
    let mut line = 1;
    for start in (0..place).step_by(BLOCK_BYTES as usize) {
        let len = BLOCK_BYTES.min(place - start) as usize;
        let text = file.read_some(start, len + 1)?;
        let is_whole = |at: &usize| *at < len && !text[*at..].starts_with(b"\r\n");
        line += memchr::memchr2_iter(b'\n', b'\r', &text).filter(is_whole).count() as u64;
    }
    Ok(line)
}

/// The end of the last line that is surely whole, or 0.
pub fn last_line_end(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1)
}

pub struct Blocks {
    pub range: Range<u64>,
    /// Where each block starts, as far as is known.
    cuts: Mutex<Vec<u64>>,
}

impl Blocks {
    pub fn new(range: Range<u64>) -> Blocks {
        Blocks { cuts: Mutex::new(vec![range.start]), range }
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn count(&self) -> usize {
        self.bytes().div_ceil(BLOCK_BYTES) as usize
    }

    /// Where a block starts, and its text. Given text that starts with a record, `last_end` finds
    /// the end of the last whole one.
    pub fn read(
        &self,
        file: &Opened,
        block: usize,
        last_end: impl Fn(&[u8]) -> usize,
    ) -> Result<(u64, Bytes), Problem> {
        let mut cuts = self.cuts.lock().unwrap_or_else(PoisonError::into_inner);
        while cuts.len() <= block + 1 {
            let start = cuts[cuts.len() - 1];
            let end = self.range.end.min(self.range.start + cuts.len() as u64 * BLOCK_BYTES);
            if end - start > LONGEST_RECORD + BLOCK_BYTES {
                let why = "the record is longer than 64 MiB; perhaps a quote is never closed";
                return Err(Flaw::new(0, why).placed(file, start));
            }
            let text = file.read(start, (end - start) as usize)?;
            let len = if end == self.range.end { text.len() } else { last_end(&text) };
            cuts.push(start + len as u64);
            if cuts.len() == block + 2 {
                return Ok((start, text.slice(..len)));
            }
        }
        let (start, end) = (cuts[block], cuts[block + 1]);
        drop(cuts);
        Ok((start, file.read(start, (end - start) as usize)?))
    }
}
