//! Feeds a comprehension its rows: all at once if they are in memory, and else a piece at a time.

use std::ops::ControlFlow;

use spelter::Settings;

use super::blocks::limits;
use super::comprehension::{Body, Comprehension, Rows};
use super::kernel::Form;
use super::rounds::Recursion;
use super::{Execution, Log, collect, relay};
use crate::source::{Limit, Part, Scan};
use crate::storage::Batch;
use crate::term::Term;
use crate::{Class, Result};

/// Where only the first rows may be wanted, each slice is this many times the last, up to the most.
const GROWTH: usize = 4;
const MAX_SLICE: usize = 1 << 20;
const SLICED_STREAMS: usize = MAX_SLICE / 32;

/// How many stored rows go at a time, where the results should come in small batches.
#[derive(Clone, Copy)]
pub(super) struct Slices {
    first: usize,
    most: usize,
}

impl Slices {
    pub fn from(first: usize) -> Slices {
        Slices { first, most: MAX_SLICE }
    }

    /// Smaller ones, by as much as joins will multiply the rows.
    pub fn before(self, body: &Body) -> Slices {
        let [first, most] = [self.first, self.most].map(|rows| (rows / body.growth()).max(1));
        Slices { first, most }
    }
}

pub(super) enum Pieces {
    Whole(Vec<Batch>),
    Stream(Vec<Part>),
    Union(Vec<(Comprehension, Vec<Term>)>),
    Rounds(Box<Recursion>),
}

impl Pieces {
    /// Each batch as a piece of its own.
    pub fn apart(batches: Vec<Batch>) -> Pieces {
        let part = |batch| -> Part { Box::new(move |consume| consume(batch).map(drop)) };
        Pieces::Stream(batches.into_iter().map(part).collect())
    }
}

/// What is done with a piece, on any thread.
pub(super) type Work<'a> = dyn Fn(Vec<Batch>, &Settings) -> Result<Batch> + Sync + 'a;
/// Takes the results in order, on the caller's thread.
pub(super) type Taker<'a> = dyn FnMut(Batch) -> Result<ControlFlow<()>> + 'a;

impl Execution<'_> {
    pub(super) fn read(&self, rows: Rows, body: &Body) -> Result<Pieces> {
        let (source, fields) = match rows {
            Rows::Batch(batch) => return Ok(Pieces::Whole(vec![batch])),
            Rows::Union(inputs) => return Ok(Pieces::Union(inputs)),
            Rows::Rounds(recursion) => return Ok(Pieces::Rounds(recursion)),
            Rows::Scan(source, fields) => (source, fields),
        };
        let limits = limits(body.steps.iter(), &body.definitions).into_iter();
        let limits: Vec<Limit> =
            limits.map(|(limit, _)| Limit { field: fields[limit.field], ..limit }).collect();
        Ok(match source.scan(&fields, &limits, self.settings)? {
            Scan::Stream(parts) => Pieces::Stream(parts),
            Scan::Resident(batches) => {
                self.progress.add(source.rows());
                // A nested value is known only by its row, so all its rows have to be in one vector.
                let is_nested =
                    fields.iter().any(|&field| source.fields()[field].ty.class() == Class::Opaque);
                Pieces::Whole(if is_nested {
                    vec![Batch::concatenate(&batches, self.settings)?]
                } else {
                    batches
                })
            }
        })
    }

    pub(super) fn each_piece(
        &self,
        pieces: Pieces,
        slices: Option<Slices>,
        work: &Work,
        take: &mut Taker,
    ) -> Result<ControlFlow<()>> {
        match (pieces, slices) {
            (Pieces::Whole(batches), None) => return take(work(batches, self.settings)?),
            (Pieces::Whole(batches), Some(Slices { first: mut rows, most })) => {
                for batch in batches {
                    let mut start = 0;
                    while start < batch.len {
                        let count = rows.min(most).min(batch.len - start);
                        let slice = if count == batch.len {
                            batch.clone()
                        } else {
                            batch.slice(start, count)
                        };
                        if take(work(vec![slice], self.settings)?)?.is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                        (start, rows) = (start + count, rows.saturating_mul(GROWTH));
                    }
                }
            }
            // A whole batch would give too many rows at once.
            (Pieces::Stream(parts), Some(Slices { most: ..=SLICED_STREAMS, .. })) => {
                let mut slice =
                    |batch| self.each_piece(Pieces::Whole(vec![batch]), slices, work, take);
                return self.each_piece(
                    Pieces::Stream(parts),
                    None,
                    &|mut one, _| Ok(one.remove(0)),
                    &mut slice,
                );
            }
            (Pieces::Stream(parts), _) => {
                let counted = |batch: Batch, settings: &Settings| {
                    self.progress.add(batch.len as u64);
                    work(vec![batch], settings)?.owned(settings)
                };
                return relay::run(parts, self.settings, &counted, take);
            }
            (Pieces::Rounds(recursion), _) => {
                let mut each =
                    |rows| self.each_piece(Pieces::Whole(vec![rows]), slices, work, take);
                return recursion.run(self, slices.is_some(), &mut each);
            }
            (Pieces::Union(inputs), _) => {
                for (Comprehension { rows, body }, terms) in inputs {
                    let outputs: Vec<_> =
                        terms.into_iter().map(|term| (term, Form::Late)).collect();
                    let both = |piece, settings: &Settings| {
                        work(
                            vec![collect(body.clone(), piece, &outputs, settings, Log::NONE)?],
                            settings,
                        )
                    };
                    let pieces = self.read(rows, &body)?;
                    if spelter::ir::deeper(|| {
                        self.each_piece(pieces, slices.map(|it| it.before(&body)), &both, take)
                    })?
                    .is_break()
                    {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
