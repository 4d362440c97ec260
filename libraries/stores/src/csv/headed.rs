//! The rows of a CSV file in order, for a reader that knows some of its columns and their types.

use std::path::Path;

use super::header::{Finder, Line, lines};
use super::records::{Field, Record};
use super::{Csv, Layout, sample, totals};
use crate::input::Opened;
use crate::problem::Problem;
use crate::text::blocks::Flaw;
use crate::text::{Hints, Text};

pub struct HeadedCsv {
    text: Text<Csv>,
    file: Opened,
}

impl HeadedCsv {
    /// The header is the row with the most names that `wanted` finds.
    pub fn open(path: &Path, wanted: Finder) -> Result<HeadedCsv, Problem> {
        let layout = Layout {
            header_rows: Some(1),
            skip_footer: Some(0),
            is_selective: true,
            ..Layout::default()
        };
        let text = Csv::open(path, &layout, &Hints::default(), wanted)?;
        Ok(HeadedCsv { file: text.input.open()?, text })
    }

    pub fn names(&self) -> &[std::sync::Arc<str>] {
        &self.text.names
    }

    /// Whether the column's name has spaces around it, so that those of its strings mean nothing.
    pub fn is_padded(&self, column: usize) -> bool {
        self.text.syntax.padded[column]
    }

    pub fn has_semicolons(&self) -> bool {
        crate::text::Syntax::has_semicolons(&self.text.syntax)
    }

    /// The cells of at most `count` rows, without their padding.
    pub fn first_rows(&self, count: usize) -> Result<Vec<Vec<String>>, Problem> {
        let sample = sample(&self.file, self.text.blocks.range.start)?;
        Ok(lines(&sample, self.text.syntax.dialect, count)
            .0
            .into_iter()
            .map(|it: Line| it.cells)
            .collect())
    }

    /// A field's own bytes, which are put together in `spare` if they have to be.
    pub fn text<'a>(&self, field: Field<'a>, spare: &'a mut Vec<u8>) -> &'a [u8] {
        self.text.syntax.dialect.text(field, spare)
    }

    /// `visit` is also told where in the file each row starts, and a flaw of its own is placed so.
    pub fn rows(
        &self,
        mut visit: impl FnMut(&Record, usize) -> Result<(), Flaw>,
    ) -> Result<(), Problem> {
        for block in 0..self.text.blocks.count() {
            let ((start, text), mut origin) = (self.text.block(&self.file, block)?, None);
            let outcome = self.text.syntax.rows(&text, |row| {
                visit(row, start as usize + row.start).inspect_err(|_| origin = Some(0))
            });
            outcome.map_err(|flaw| flaw.placed(&self.file, origin.unwrap_or(start)))?;
        }
        self.file.check()
    }

    /// Whether the row that starts there says that it is a total.
    pub fn has_total_label(&self, row: usize) -> Result<bool, Problem> {
        Ok(totals::is_labelled(&sample(&self.file, row as u64)?, self.text.syntax.dialect))
    }

    /// With the line of its place in the file.
    pub fn placed(&self, flaw: Flaw) -> Problem {
        flaw.placed(&self.file, 0)
    }
}
