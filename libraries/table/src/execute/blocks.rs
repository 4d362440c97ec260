//! Cuts stored rows into blocks, and leaves out those in which no row can pass the filters.

use spelter::ir::BinaryOp;

use super::comprehension::{Definition, Definitions, Step, membership};
use super::index::Index;
use crate::source::Limit;
use crate::storage::{Batch, Vector, ZONE_ROWS};
use crate::term::{Op, Term};
use crate::{Class, Value};

#[derive(Clone, Default)]
pub(super) struct Blocks {
    pub batches: Vec<i64>,
    pub starts: Vec<i64>,
    pub lengths: Vec<i64>,
    pub skips_some: bool,
}

/// What the filters demand of single fields, and the index that each has to be in, if any.
pub(super) fn limits<'a>(
    steps: impl Iterator<Item = &'a Step>,
    definitions: &'a Definitions,
) -> Vec<(Limit, Option<&'a Index>)> {
    let field = |mut term: &Term| {
        let is_integer = |term: &Term| term.ty().class() == Class::Integer;
        while *term.op() == Op::Convert && is_integer(term) && is_integer(&term.args()[0]) {
            term = &term.args()[0];
        }
        match definitions.get(term.as_column()?)? {
            Definition::Field(field) => Some(*field),
            _ => None,
        }
    };
    let limit = |step: &'a Step| {
        let Step::Filter { term, .. } = step else { return None };
        if let Some((_, index, [key])) = membership(term, definitions) {
            let (least, greatest) =
                index.bounds().filter(|_| key.ty().class() == Class::Integer)?;
            let [least, greatest] = [least, greatest].map(|it| Some(Value::Integer(it.into())));
            return Some((Limit { field: field(key)?, least, greatest }, Some(index)));
        }
        let (x, least, greatest) = match (term.op(), term.args()) {
            (Op::In(values), [x]) => (
                x,
                values.iter().min_by(|a, b| a.order(b)),
                values.iter().max_by(|a, b| a.order(b)),
            ),
            (Op::Compare(op) | Op::Bare(op), [a, b]) if op.is_comparison() => {
                let (x, bound, is_flipped) = b
                    .as_literal()
                    .map(|it| (a, it, false))
                    .or(a.as_literal().map(|it| (b, it, true)))?;
                match op {
                    _ if bound.is_null() => return None,
                    BinaryOp::Ne => return None,
                    BinaryOp::Eq => (x, Some(bound), Some(bound)),
                    _ if matches!(op, BinaryOp::Lt | BinaryOp::Le) != is_flipped => {
                        (x, None, Some(bound))
                    }
                    _ => (x, Some(bound), None),
                }
            }
            _ => return None,
        };
        Some((Limit { field: field(x)?, least: least.cloned(), greatest: greatest.cloned() }, None))
    };
    steps.filter_map(limit).collect()
}

/// A block may grow by this many rows to take in the rest of a run.
const MAX_OVERHANG: i64 = 256;

impl Blocks {
    /// The same rows of one batch and perhaps some more, cut only where `key` changes.
    pub fn between_runs(mut self, key: &Vector) -> Option<Blocks> {
        let mut taken = 0;
        for (start, length) in self.starts.iter_mut().zip(&mut self.lengths) {
            let least = (*start + *length).max(taken);
            let is_edge = |&row: &i64| {
                row == key.len as i64 || key.get(row as usize) != key.get(row as usize - 1)
            };
            *start = taken.max(*start);
            taken = (least..least + MAX_OVERHANG).find(is_edge)?;
            *length = taken - *start;
        }
        Some(self)
    }
    /// `rows` is a power of two, and at most a zone.
    pub fn of(batches: &[Batch], limits: &[(Limit, Option<&Index>)], rows: usize) -> Blocks {
        let mut blocks = Blocks::default();
        for (number, batch) in batches.iter().enumerate() {
            let zoned = limits.iter().filter_map(|(limit, index)| {
                let bound = |bound: &Option<Value>, open| {
                    bound.as_ref().and_then(Value::as_integer).unwrap_or(open)
                };
                let zones = batch.columns[limit.field].facts.zones.as_ref()?;
                Some((
                    zones,
                    bound(&limit.least, i128::MIN),
                    bound(&limit.greatest, i128::MAX),
                    index,
                ))
            });
            let zoned: Vec<_> = zoned.collect();
            for start in (0..batch.len).step_by(rows) {
                let may_pass = zoned.iter().all(|&(zones, least, greatest, index)| {
                    let zone = zones[start / ZONE_ROWS];
                    least <= zone.1.into()
                        && greatest >= zone.0.into()
                        && index.is_none_or(|it| it.may_have_within(zone))
                });
                blocks.skips_some |= !may_pass;
                if may_pass {
                    blocks.batches.push(number as i64);
                    blocks.starts.push(start as i64);
                    blocks.lengths.push(rows.min(batch.len - start) as i64);
                }
            }
        }
        blocks
    }
}
