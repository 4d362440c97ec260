//! Rows on disk, dealt by the hash of some keys. Each batch is written with its buckets side by side,
//! so how many buckets make a part is decided at the end, when their sizes are known.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use spelter::Settings;
use spelter::ir::BinaryOp::{And, Shr};

use super::{MOST_LEVELS, ROW_BYTES, Spilling, fields_of, part_bytes, piece_rows, produced};
use crate::execute::kernel::Form;
use crate::execute::{Execution, dealt, empty, in_form, is_word, mixed_hash};
use crate::plan::Plan;
use crate::source::{Limit, Part, Scan, Source, Statistics};
use crate::storage::{Batch, SpillFile, Written};
use crate::term::{Column, Term};
use crate::{DataType, Field, Result};

const BUCKET_BITS: i64 = 9;
const BUCKETS: usize = 1 << BUCKET_BITS;

pub(in crate::execute) struct Buckets {
    /// Of the rows that are added.
    pub columns: Vec<Column>,
    /// With none, all rows are in one bucket, and so keep their order.
    bucket: Option<Term>,
    file: Option<SpillFile>,
    /// Each with the row at which each bucket starts.
    batches: Vec<(Written, Vec<u32>)>,
}

impl Execution<'_> {
    /// For rows with these columns. Each key says whether it is a [word](is_word).
    pub(super) fn buckets_by(
        &self,
        columns: &[Column],
        keys: impl IntoIterator<Item = (Term, bool)>,
    ) -> Buckets {
        let number = |a: Term, op, b: i64| a.arithmetic(op, Term::integer(b), DataType::I64);
        let mixed = mixed_hash(keys, self.spilling.level.into());
        let bucket =
            mixed.map(|it| number(number(it, Shr, 64 - BUCKET_BITS), And, BUCKETS as i64 - 1));
        Buckets { columns: columns.to_vec(), bucket, file: None, batches: Vec::new() }
    }

    pub(in crate::execute) fn buckets(&self, columns: &[Column], keys: &[Term]) -> Buckets {
        self.buckets_by(columns, keys.iter().map(|key| (key.clone(), is_word(key))))
    }

    /// The rows of `plan_of` on each part of some sides, which were dealt alike. The last side's
    /// parts are made to fit in memory, and the others' are streams. `plan_of` is told if that has
    /// failed, because most of a part's rows have one key.
    pub(in crate::execute) fn in_parts<const N: usize>(
        &self,
        plan: &Plan,
        sides: [Buckets; N],
        columns: &[Column],
        plan_of: impl Fn([Plan; N], bool) -> Plan + Send + Sync + 'static,
    ) -> Arc<dyn Source> {
        let (parts, level) = (sides[N - 1].parts(self.settings), self.spilling.level);
        let (rows, bytes) = (sides[0].rows(), sides.iter().map(Buckets::bytes).sum());
        self.log_spill(plan, rows, bytes, format!("{} parts", parts.len()));
        let (sides, all) = (sides.map(Arc::new), parts.iter().map(|it| it.1).sum::<u64>());
        produced(columns, rows, move |settings, consume| {
            for (buckets, weight) in &parts {
                let fits = *weight <= part_bytes(settings);
                let scan =
                    |at: usize| Stored::scan(&sides[at], buckets.clone(), at == N - 1 && fits);
                let plan =
                    plan_of(std::array::from_fn(scan), !fits && level > 0 && 2 * weight > all);
                // Dealing again would not part rows that have one key.
                let level = if *weight == all && level > 0 { MOST_LEVELS } else { level + 1 };
                let execution = Execution::within(settings, Spilling::of_part(&plan, level));
                let rows = execution.open(&plan, Vec::new())?;
                let (outputs, mut flow) =
                    (in_form(&rows, &plan, Form::Late), ControlFlow::Continue(()));
                execution.each_batch(
                    &plan,
                    rows,
                    &outputs,
                    Some(piece_rows(settings)),
                    &mut |batch| consume(batch).inspect(|next| flow = *next),
                )?;
                if flow.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }
}

impl Buckets {
    pub fn add(&mut self, batch: &Batch, settings: &Settings) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new()?),
        };
        let Some(bucket) = &self.bucket else {
            let starts = (0..=BUCKETS).map(|at| if at == 0 { 0 } else { batch.len as u32 });
            self.batches.push((file.write(batch, settings)?, starts.collect()));
            return Ok(());
        };
        let (rows, bounds) = dealt(batch, &self.columns, bucket, BUCKETS, settings)?;
        let starts = bounds.iter().map(|row| *row as u32).collect();
        self.batches.push((file.write(&rows, settings)?, starts));
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.batches.iter().map(|it| it.0.len as u64).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(|it| it.0.bytes).sum()
    }

    /// All its rows, as a stream.
    pub fn into_source(self) -> Arc<dyn Source> {
        Stored::of(&Arc::new(self), 0..BUCKETS, false)
    }

    /// Ranges of buckets that fit in memory, unless one alone does not, with about what each takes.
    fn parts(&self, settings: &Settings) -> Vec<(Range<usize>, u64)> {
        let mut weights = [0; BUCKETS];
        for (written, starts) in &self.batches {
            let each = ROW_BYTES + written.bytes.div_ceil(written.len.max(1) as u64);
            for (weight, ends) in weights.iter_mut().zip(starts.windows(2)) {
                *weight += each * u64::from(ends[1] - ends[0]);
            }
        }
        let mut parts: Vec<(Range<usize>, u64)> = Vec::new();
        for (bucket, weight) in weights.into_iter().enumerate() {
            match parts.last_mut().filter(|it| it.1 + weight <= part_bytes(settings)) {
                Some((buckets, total)) => (buckets.end, *total) = (bucket + 1, *total + weight),
                None => parts.push((bucket..bucket + 1, weight)),
            }
        }
        parts
    }

    fn rows_in(&self, batch: usize, buckets: &Range<usize>) -> Range<usize> {
        let starts = &self.batches[batch].1;
        starts[buckets.start] as usize..starts[buckets.end] as usize
    }

    fn read(
        &self,
        batches: Range<usize>,
        buckets: &Range<usize>,
        fields: &[usize],
        settings: &Settings,
    ) -> Result<Batch> {
        let pieces = batches.map(|at| (&self.batches[at].0, self.rows_in(at, buckets)));
        let pieces: Vec<_> = pieces.filter(|(_, rows)| !rows.is_empty()).collect();
        match &self.file {
            Some(file) if !pieces.is_empty() => file.read(&pieces, fields, settings),
            _ => Ok(empty(&fields.iter().map(|at| self.columns[*at].clone()).collect::<Vec<_>>())),
        }
    }
}

/// Some buckets, as a source.
struct Stored {
    all: Arc<Buckets>,
    buckets: Range<usize>,
    fields: Vec<Field>,
    is_whole: bool,
}

impl Stored {
    fn of(all: &Arc<Buckets>, buckets: Range<usize>, is_whole: bool) -> Arc<dyn Source> {
        Arc::new(Stored { all: all.clone(), buckets, fields: fields_of(&all.columns), is_whole })
    }

    fn scan(all: &Arc<Buckets>, buckets: Range<usize>, is_whole: bool) -> Plan {
        super::operations::scan_as(Stored::of(all, buckets, is_whole), &all.columns)
    }
}

impl Source for Stored {
    fn name(&self) -> String {
        "spilled rows".into()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        (0..self.all.batches.len()).map(|at| self.all.rows_in(at, &self.buckets).len() as u64).sum()
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, fields: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        let count = self.all.batches.len();
        if self.is_whole {
            return Ok(Scan::Resident(vec![self.all.read(
                0..count,
                &self.buckets,
                fields,
                settings,
            )?]));
        }
        let (mut parts, mut start, mut rows) = (Vec::<Part>::new(), 0, 0);
        let mut alone = settings.clone();
        alone.threads = 1;
        for end in 1..=count {
            rows += self.all.rows_in(end - 1, &self.buckets).len();
            if 2 * rows >= piece_rows(settings) || end == count {
                let (all, buckets) = (self.all.clone(), self.buckets.clone());
                let (fields, alone) = (fields.to_vec(), alone.clone());
                parts.push(Box::new(move |consume| {
                    consume(all.read(start..end, &buckets, &fields, &alone)?).map(drop)
                }));
                (start, rows) = (end, 0);
            }
        }
        Ok(Scan::Stream(parts))
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name())
    }
}
