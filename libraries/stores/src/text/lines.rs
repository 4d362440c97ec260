//! A text file for a reader that is not one of tables.

use std::io::Read;
use std::path::Path;

use spelter::Settings;
use spelter_table::{Error, Result};

use super::blocks::{Blocks, Flaw, last_line_end};
use super::encoding;
use crate::input::Opened;
use crate::problem::Problem;
use crate::{parallel, paths};

/// It reads as UTF-8, whether it is compressed or has a byte-order mark.
pub struct TextFile {
    file: Opened,
    start: u64,
}

impl TextFile {
    pub fn open(path: &Path) -> Result<TextFile, Problem> {
        let (input, start) = encoding::open(&paths::in_home(path), None)?;
        Ok(TextFile { file: input.open()?, start })
    }

    pub fn reader(&self) -> impl Read + use<> {
        self.file.reader(self.start)
    }

    /// Fails if the file has changed since it was opened.
    pub fn check(&self) -> Result<(), Problem> {
        self.file.check()
    }

    /// What `parse` makes of each block of whole lines, in order. Threads share the blocks.
    pub fn map_lines<R: Send>(
        &self,
        settings: &Settings,
        parse: impl Fn(&[u8]) -> Result<Result<R, Flaw>> + Sync,
    ) -> Result<Vec<R>> {
        let blocks = Blocks::new(self.start..self.file.len());
        let failed = |problem: Problem| Error::data(problem.to_string());
        parallel::map(0..blocks.count(), settings, |block| {
            let (start, text) = blocks.read(&self.file, block, last_line_end).map_err(failed)?;
            parse(&text)?.map_err(|flaw| failed(flaw.placed(&self.file, start)))
        })
    }
}
