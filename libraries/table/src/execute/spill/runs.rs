//! A sort by way of disk. Runs are sorted and written, and the keys that start their blocks are kept.
//!
//! To merge, the blocks that start first are read and sorted together. The rows before the start of
//! the next block are final, and the few others are read again. So no row is compared on its own.

use std::sync::Arc;

use spelter::Settings;

use super::{ROW_BYTES, part_bytes, produced, weight};
use crate::plan::SortKey;
use crate::source::{Consumer, Source};
use crate::storage::{Batch, SpillFile, Vector, Written};
use crate::term::Column;
use crate::{DataType, Result, order};

/// The bytes of a run over those of a block. With fewer runs than this, most rows are read once.
const BLOCKS_IN_RUN: usize = 1024;
/// Or the keys that are kept would be much of the rows, if those are long.
const LEAST_BLOCK_ROWS: usize = 32;

pub(super) struct Runs {
    columns: Vec<Column>,
    keys: Vec<SortKey>,
    /// The fields that the keys read.
    key_fields: Vec<usize>,
    file: Option<SpillFile>,
    runs: Vec<Written>,
    /// Of each run, the key fields of the first row of each block.
    heads: Vec<Batch>,
    waiting: Vec<Batch>,
    waiting_bytes: u64,
}

fn block_rows(run: &Written) -> usize {
    run.len.div_ceil(BLOCKS_IN_RUN).max(LEAST_BLOCK_ROWS)
}

impl Runs {
    pub fn new(columns: &[Column], keys: &[SortKey]) -> Runs {
        let is_read = |at: &usize| keys.iter().any(|it| it.term.columns().contains(&&columns[*at]));
        let (file, runs, heads, waiting, waiting_bytes) = Default::default();
        let (key_fields, columns, keys) =
            ((0..columns.len()).filter(is_read).collect(), columns.to_vec(), keys.to_vec());
        Runs { columns, keys, key_fields, file, runs, heads, waiting, waiting_bytes }
    }

    pub fn add(&mut self, batch: Batch, settings: &Settings) -> Result<()> {
        self.waiting_bytes += weight(&batch);
        self.waiting.push(batch);
        if self.waiting_bytes >= part_bytes(settings) { self.flush(settings) } else { Ok(()) }
    }

    pub fn flush(&mut self, settings: &Settings) -> Result<()> {
        if std::mem::take(&mut self.waiting_bytes) == 0 {
            return Ok(());
        }
        let rows = Batch::concatenate(&std::mem::take(&mut self.waiting), settings)?;
        let sorted = order::sort(&rows, &self.columns, &self.keys, None, settings)?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new()?),
        };
        let run = file.write(&sorted, settings)?;
        let keys = self.key_fields.iter().map(|at| sorted.columns[*at].clone()).collect();
        let starts = (0..run.len as i64).step_by(block_rows(&run)).collect();
        self.heads.push(Batch::new(run.len, keys).rows_at(starts)?.owned(settings)?);
        self.runs.push(run);
        Ok(())
    }

    /// Its rows, its bytes and the number of its runs.
    pub fn size(&self) -> (u64, u64, usize) {
        let rows = self.runs.iter().map(|it| it.len as u64).sum();
        (rows, self.runs.iter().map(|it| it.bytes).sum(), self.runs.len())
    }

    /// It has to have been flushed.
    pub fn into_source(self) -> Arc<dyn Source> {
        produced(&self.columns.clone(), self.size().0, move |settings, consume| {
            self.merge(settings, consume)
        })
    }

    /// The sorted rows, and the place that each had.
    fn sorted(
        &self,
        mut rows: Batch,
        fields: &[usize],
        settings: &Settings,
    ) -> Result<(Batch, Arc<Vector>)> {
        let columns = fields.iter().map(|at| self.columns[*at].clone());
        let columns: Vec<Column> = columns.chain([Column::new("place", DataType::I64)]).collect();
        rows.columns.push(Arc::new(Vector::counting(rows.len, settings)?));
        let mut sorted = order::sort(&rows, &columns, &self.keys, None, settings)?;
        let places = sorted.columns.pop().expect("it was added");
        Ok((sorted, places))
    }

    /// The run of each block, in the order of their first rows.
    fn block_order(&self, settings: &Settings) -> Result<Vec<usize>> {
        let runs = self.heads.iter().enumerate().flat_map(|(run, it)| vec![run; it.len]);
        let runs: Vec<usize> = runs.collect();
        let heads = Batch::concatenate(&self.heads, settings)?;
        let (_, places) = self.sorted(heads, &self.key_fields, settings)?;
        Ok((0..runs.len()).map(|at| runs[place(&places, at)]).collect())
    }

    fn merge(&self, settings: &Settings, consume: &mut Consumer) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let fields: Vec<usize> = (0..self.columns.len()).collect();
        let mut blocks = self.block_order(settings)?.into_iter().peekable();
        // Of each run, the rows that are chosen and have not been handed over.
        let mut open = vec![0..0; self.runs.len()];
        while blocks.peek().is_some() {
            let mut bytes = 0;
            while let Some(at) = blocks.next_if(|_| bytes < part_bytes(settings)) {
                let (run, rows) = (&self.runs[at], block_rows(&self.runs[at]));
                open[at].end = run.len.min(open[at].end + rows);
                bytes += rows as u64 * (ROW_BYTES + run.bytes / run.len as u64);
            }
            // The next block's first row is read too, to see which rows come before it.
            let (next, mut pieces) = (blocks.peek().copied(), Vec::new());
            let mut starts = vec![0];
            for (at, rows) in open.iter().enumerate() {
                let rows = rows.start..rows.end + usize::from(next == Some(at));
                starts.push(starts[at] + rows.len());
                pieces.extend((!rows.is_empty()).then_some((&self.runs[at], rows)));
            }
            let rows = file.read(&pieces, &fields, settings)?;
            let (sorted, places) = self.sorted(rows, &fields, settings)?;
            open.iter_mut().for_each(|rows| rows.start = rows.end);
            let mut end = sorted.len;
            while let Some(next) = next {
                end -= 1;
                match place(&places, end) {
                    place if place + 1 == starts[next + 1] => break,
                    place => open[starts.partition_point(|it| *it <= place) - 1].start -= 1,
                }
            }
            if consume(sorted.slice(0, end))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn place(places: &Vector, row: usize) -> usize {
    places.get(row).as_integer().expect("each row has one") as usize
}
