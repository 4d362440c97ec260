//! Operations whose rows do not fit the memory limit. The rows go to disk, and come back in parts
//! that do fit, on which the same operation runs as it always does.
//!
//! | Module | Job |
//! |---|---|
//! | `buckets` | Rows dealt by the hash of some keys, for groups, joins and windows |
//! | `runs` | Sorted runs, and their merging |
//! | `skew` | A join in which one key has too many rows |
//! | `operations` | Each operation in terms of those |

mod buckets;
mod operations;
mod runs;
mod skew;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use spelter::Settings;

pub(super) use self::buckets::Buckets;
pub(super) use self::operations::{Fit, Shared};
use super::comprehension::{Comprehension, Rows};
use super::kernel::Form;
use super::pieces::Pieces;
use super::{Execution, collect, passed};
use crate::plan::Plan;
use crate::source::{Consumer, Limit, Part, Scan, Source, Statistics};
use crate::storage::Batch;
use crate::term::{Column, Term};
use crate::{Field, Result};

/// Rows that are still too many after so many deals have too few keys, and are tried in memory.
const MOST_LEVELS: u32 = 4;
/// What a sort's or an index's own memory is taken to be for each row.
const ROW_BYTES: u64 = 32;
const MOST_PIECE_ROWS: u64 = 1 << 17;

/// What one execution knows about spilling.
pub(super) struct Spilling {
    /// The whole plan. With none, nothing is spilled.
    root: Option<Plan>,
    /// How often these rows have been dealt already.
    level: u32,
    /// The bytes that its operations have kept in memory.
    held: AtomicU64,
}

impl Spilling {
    pub fn of(root: &Plan, level: u32) -> Spilling {
        Spilling { root: (level < MOST_LEVELS).then(|| root.clone()), level, held: 0.into() }
    }

    pub fn never() -> Spilling {
        Spilling { root: None, level: 0, held: 0.into() }
    }
}

/// The bytes of rows that are sorted, indexed or grouped at once. That takes several times as many.
fn part_bytes(settings: &Settings) -> u64 {
    (settings.memory_limit / 8).max(1 << 16)
}

/// The rows that pass through a comprehension at once.
fn piece_rows(settings: &Settings) -> usize {
    (settings.memory_limit >> 10).clamp(1 << 10, MOST_PIECE_ROWS) as usize
}

fn weight(batch: &Batch) -> u64 {
    batch.bytes() + ROW_BYTES * batch.len() as u64
}

/// Each batch in slices, as a stream.
pub(super) fn in_slices(batches: &[Batch], growth: usize, settings: &Settings) -> Pieces {
    let rows = (piece_rows(settings) / growth).max(1);
    let slices = batches.iter().flat_map(|batch| {
        (0..batch.len()).step_by(rows).map(move |start| batch.slice(start, rows))
    });
    Pieces::apart(slices.collect())
}

impl Execution<'_> {
    /// The bytes that one more operation may keep in memory.
    pub(super) fn allowance(&self) -> u64 {
        if self.spilling.root.is_none() {
            return u64::MAX;
        }
        let (part, held) = (part_bytes(self.settings), self.spilling.held.load(Ordering::Relaxed));
        (2 * part).saturating_sub(held).max(part / 4)
    }

    pub(super) fn note_held(&self, bytes: u64) {
        self.spilling.held.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The rows in one batch if they fit. Otherwise `spill` is given them all, in order.
    pub(super) fn gather_or(
        &self,
        plan: &Plan,
        Comprehension { rows, body }: Comprehension,
        outputs: Vec<(Term, Form)>,
        spill: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<Option<Batch>> {
        let (allowance, log) = (self.allowance(), self.log(plan));
        let pieces = match self.read(rows, &body)? {
            Pieces::Whole(batches) => {
                // What is in memory already, and is only passed on, takes no more.
                let is_kept =
                    |it| body.steps.is_empty() && passed(&body, &batches[0], it).is_some();
                let made = outputs.iter().filter(|it| !is_kept(it)).count() as u64;
                let rows = batches.iter().map(Batch::len).sum::<usize>() as u64;
                let rows = rows.saturating_mul(body.growth() as u64);
                if rows.saturating_mul(ROW_BYTES + 8 * made) / 2 <= allowance {
                    let made_of =
                        |piece| collect(body.clone(), piece, &outputs, self.settings, log);
                    let batch = if made == 0 {
                        let each = batches.into_iter().map(|batch| made_of(vec![batch]));
                        Batch::concatenate(&each.collect::<Result<Vec<_>>>()?, self.settings)?
                    } else {
                        made_of(batches)?
                    };
                    self.note_held((ROW_BYTES + 8 * made) * batch.len() as u64 / 2);
                    return Ok(Some(batch));
                }
                in_slices(&batches, body.growth(), self.settings)
            }
            pieces => pieces,
        };
        let work = |piece, each: &Settings| collect(body.clone(), piece, &outputs, each, log);
        let (mut held, mut bytes) = (Vec::new(), 0u64);
        _ = self.each_piece(pieces, None, &work, &mut |batch| {
            bytes = bytes.saturating_add(weight(&batch));
            held.extend((!batch.is_empty()).then_some(batch));
            if bytes > allowance {
                held.drain(..).try_for_each(&mut *spill)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if bytes > allowance {
            return Ok(None);
        }
        self.note_held(bytes);
        if held.is_empty() {
            let column = |(term, _): &(Term, Form)| Column::new("", term.ty().clone());
            return Ok(Some(super::empty(&outputs.iter().map(column).collect::<Vec<_>>())));
        }
        Batch::concatenate(&held, self.settings).map(Some)
    }
}

type Produce = dyn Fn(&Settings, &mut Consumer) -> Result<()> + Send + Sync;

/// Rows that are made from spilled ones whenever they are read.
struct Produced {
    fields: Vec<Field>,
    rows: u64,
    produce: Arc<Produce>,
}

/// `rows` is a guess.
fn produced(
    columns: &[Column],
    rows: u64,
    produce: impl Fn(&Settings, &mut Consumer) -> Result<()> + Send + Sync + 'static,
) -> Arc<dyn Source> {
    Arc::new(Produced { fields: fields_of(columns), rows, produce: Arc::new(produce) })
}

fn fields_of(columns: &[Column]) -> Vec<Field> {
    columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() }).collect()
}

/// All the fields of a source.
pub(super) fn rows_of(source: Arc<dyn Source>) -> Rows {
    let fields = (0..source.fields().len()).collect();
    Rows::Scan(source, fields)
}

impl Source for Produced {
    fn name(&self) -> String {
        "spilled rows".into()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, fields: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        let (produce, fields, settings) = (self.produce.clone(), fields.to_vec(), settings.clone());
        let part: Part = Box::new(move |consume| {
            produce(&settings, &mut |batch| {
                let columns = fields.iter().map(|field| batch.columns[*field].clone()).collect();
                let (batch, rows) = (Batch::new(batch.len, columns), piece_rows(&settings));
                for start in (0..batch.len).step_by(rows) {
                    if consume(batch.slice(start, rows))?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(()))
            })
        });
        Ok(Scan::Stream(vec![part]))
    }
}

impl fmt::Debug for Produced {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name())
    }
}
