//! Splits text into records, and keeps what CSV parsers usually drop: true line numbers, empty
//! lines, and a quote that never closes.

use std::io::{BufRead, Chain};
use std::mem;

use csv_core::ReadRecordResult;

use crate::error::Problem;

/// Stands in for the separator of a file with one column, whose commas then separate nothing.
pub const NO_SEPARATOR: u8 = 0;

#[derive(Clone, Default)]
pub struct Record {
    /// Where it starts, counting from 1.
    pub line: u64,
    pub empty_lines_above: u64,
    pub starts_with_quote: bool,
    /// The unquoted fields, end to end. This and `ends` have room to spare.
    text: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
}

impl Record {
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn field(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[index]]
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.width).map(|index| self.field(index))
    }

    /// The width without the blank fields at the end; 0 for an empty row.
    pub fn used_width(&self) -> usize {
        self.fields().rposition(is_filled).map_or(0, |last| last + 1)
    }
}

pub fn is_filled(field: &[u8]) -> bool {
    !field.trim_ascii().is_empty()
}

pub struct Records<R> {
    /// Ends with a line break of our own, so only an open quote can leave a record unfinished.
    input: Chain<R, &'static [u8]>,
    parser: csv_core::Reader,
    line: u64,
    after_carriage_return: bool,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, separator: u8) -> Records<R> {
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        Records { input: input.chain(b"\n"), parser, line: 1, after_carriage_return: false }
    }

    /// Overwrites `record` with the next one, if there is one.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, Problem> {
        let line_before = self.line;
        let Some(first_byte) = self.skip_line_breaks()? else { return Ok(false) };
        record.line = self.line;
        record.empty_lines_above = self.line - line_before;
        record.starts_with_quote = first_byte == b'"';
        record.width = 0;
        self.parser.set_line(self.line);
        let mut filled = 0;
        loop {
            let input = self.input.fill_buf()?;
            if input.is_empty() {
                return Err(format!("line {}: a quote is never closed", record.line).into());
            }
            let (text, ends) = (&mut record.text[filled..], &mut record.ends[record.width..]);
            let (outcome, taken, written, fields) = self.parser.read_record(input, text, ends);
            self.after_carriage_return = input[..taken].ends_with(b"\r");
            self.input.consume(taken);
            filled += written;
            record.width += fields;
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => record.text.resize(2 * filled + 64, 0),
                ReadRecordResult::OutputEndsFull => record.ends.resize(2 * record.width + 8, 0),
                ReadRecordResult::Record | ReadRecordResult::End => break,
            }
        }
        // The parser counts line feeds only, and stops before the one of a CRLF.
        self.line = self.parser.line() + u64::from(self.after_carriage_return);
        Ok(true)
    }

    /// Gives the byte after them, without taking it.
    fn skip_line_breaks(&mut self) -> Result<Option<u8>, Problem> {
        loop {
            let next = self.input.fill_buf()?.first().copied();
            let Some(byte @ (b'\r' | b'\n')) = next else { return Ok(next) };
            let after_return = mem::replace(&mut self.after_carriage_return, byte == b'\r');
            self.line += u64::from(!(after_return && byte == b'\n'));
            self.input.consume(1);
        }
    }
}
