//! Which of a few rows from all over the source pass a step. Steps that go together so show it.

use rustc_hash::FxHashMap;

use super::comprehension::{Definition, Definitions, Probe, Step};
use super::row::{evaluate, integer};
use crate::storage::Batch;
use crate::term::{Column, Op, Term};
use crate::{Result, Value};

/// A bit for each row of the sample.
pub(super) type Passes = u128;

/// A kernel is slow to interpret, so one row speaks for this many.
const KERNEL_STRIDE: usize = 8;

pub(super) struct Sample<'a> {
    definitions: &'a Definitions,
    rows: Vec<(&'a Batch, usize)>,
    /// Those that were costly to find.
    known: FxHashMap<(u64, usize), Value>,
}

impl<'a> Sample<'a> {
    /// There has to be a row.
    pub fn new(batches: &'a [Batch], definitions: &'a Definitions) -> Sample<'a> {
        let (total, count) = (batches.iter().map(Batch::len).sum::<usize>(), Passes::BITS as usize);
        let (mut batch, mut before) = (0, 0);
        let row = |index: usize| {
            // Rows a fixed distance apart could fall in with a pattern in the data.
            let row = (index * total + index.wrapping_mul(0x9e37_79b9_7f4a_7c15) % total) / count;
            while row >= before + batches[batch].len {
                (before, batch) = (before + batches[batch].len, batch + 1);
            }
            (&batches[batch], row - before)
        };
        Sample { definitions, rows: (0..count).map(row).collect(), known: FxHashMap::default() }
    }

    /// A row that faults counts as passing.
    pub fn passes(&mut self, step: &Step, among: Passes) -> Passes {
        let Step::Filter { term, .. } = step else { return among };
        let mut stride = 1;
        term.visit(&mut |part| {
            stride = if matches!(part.op(), Op::Kernel(_)) { KERNEL_STRIDE } else { stride };
            true
        });
        let rows_from =
            |row: usize| (Passes::MAX >> (Passes::BITS as usize - stride)) << row & among;
        let passes = |&row: &usize| {
            rows_from(row) != 0 && matches!(self.value(term, row), Ok(Value::Bool(true)) | Err(_))
        };
        let tried = (0..Passes::BITS as usize).step_by(stride);
        tried.filter(passes).fold(0, |passes, row| passes | rows_from(row))
    }

    fn value(&mut self, term: &Term, row: usize) -> Result<Value> {
        spelter::ir::deeper(|| evaluate(term, &mut |column| self.column(column, row)))
    }

    fn column(&mut self, column: &Column, row: usize) -> Result<Value> {
        let (batch, position) = self.rows[row];
        let whole =
            |number: Option<u64>| number.map_or(Value::Null, |it| Value::Integer(it.into()));
        if let Some(known) = self.known.get(&(column.id, row)) {
            return Ok(known.clone());
        }
        let value = match self.definitions.get(column) {
            Some(&Definition::Field(field)) => return Ok(batch.columns[field].get(position)),
            Some(Definition::Position) => Value::Integer(position as i128),
            Some(Definition::Fetched { row: at, vector }) => {
                let at = self.value(at, row)?.as_integer().filter(|&at| at < vector.len as i128);
                at.map_or(Value::Null, |at| vector.get(at as usize))
            }
            Some(Definition::Probe(Probe::Slot { index, keys })) => {
                let key =
                    |key| self.value(key, row).map(|it| (!it.is_null()).then(|| integer(&it)));
                let keys =
                    keys.iter().map(key).collect::<Result<Option<smallvec::SmallVec<[_; 4]>>>>()?;
                whole(keys.and_then(|keys| index.slot(&keys)))
            }
            Some(Definition::Probe(Probe::Rank { index, slot })) => whole(
                self.value(slot, row)?.as_integer().map(|slot| index.rank(slot as u64).into()),
            ),
            Some(Definition::Call { native, args, .. }) if !native.is_volatile() => {
                let args =
                    args.iter().map(|arg| self.value(arg, row)).collect::<Result<Vec<_>>>()?;
                native.apply(&args.iter().collect::<Vec<_>>(), &column.ty)?
            }
            // Any value will do for what cannot be known here.
            Some(Definition::Probe(Probe::Search { .. })) => Value::Bool(row.is_multiple_of(2)),
            Some(Definition::Match) => Value::Integer(row as i128),
            Some(Definition::Call { .. } | Definition::Part { .. }) | None => Value::Null,
        };
        self.known.insert((column.id, row), value.clone());
        Ok(value)
    }
}
