//! A few rows that are at hand. Terms are worked out on them one by one, which takes less time than
//! starting a kernel would.

use std::cmp::Ordering;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_table::execute::on_row;
use spelter_table::plan::{JoinKind, Operation, Plan, SortKey};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::term::{Column, Term};
use spelter_table::{Field, Result, Value};

/// A step that would give more rows than this becomes a plan.
pub const KNOWN_ROWS: usize = 512;
/// A row that is null throughout.
const NO_ROW: usize = usize::MAX;
const TRUE: Value = Value::Bool(true);

#[derive(Clone)]
pub struct Known {
    pub len: usize,
    pub columns: Vec<(Column, Arc<[Value]>)>,
}

impl Known {
    pub fn of_rows(len: usize) -> Known {
        Known { len, columns: Vec::new() }
    }

    fn column(&self, column: &Column) -> Option<&Arc<[Value]>> {
        self.columns.iter().rev().find(|(own, _)| own == column).map(|(_, values)| values)
    }

    fn cell(&self, column: &Column, row: usize) -> Option<Value> {
        self.column(column).map(|values| values[row].clone())
    }

    pub fn values(&self, term: &Term) -> Result<Arc<[Value]>> {
        if let Some(values) = term.as_column().and_then(|column| self.column(column)) {
            return Ok(values.clone());
        }
        let value = |row| on_row(term, &mut |it| Ok(self.cell(it, row).expect("it is a column")));
        (0..self.len).map(value).collect()
    }

    /// For each row, the values of these terms.
    fn tuples<'a>(&self, terms: impl Iterator<Item = &'a Term>) -> Result<Vec<Vec<Value>>> {
        let columns = terms.map(|term| self.values(term)).collect::<Result<Vec<_>>>()?;
        Ok((0..self.len).map(|row| columns.iter().map(|it| it[row].clone()).collect()).collect())
    }

    pub fn take(self, rows: &[usize]) -> Known {
        if rows.iter().copied().eq(0..self.len) {
            return self;
        }
        let taken = |(column, values): (Column, Arc<[Value]>)| {
            (column, rows.iter().map(|row| values.get(*row).cloned().into()).collect())
        };
        Known { len: rows.len(), columns: self.columns.into_iter().map(taken).collect() }
    }

    pub fn filter(self, test: &Term) -> Result<Known> {
        let truths = self.values(test)?;
        let kept: Vec<usize> = (0..self.len).filter(|row| truths[*row] == TRUE).collect();
        Ok(self.take(&kept))
    }

    pub fn project(&self, terms: Vec<(Column, Term)>) -> Result<Known> {
        let columns = terms.into_iter().map(|(column, term)| Ok((column, self.values(&term)?)));
        Ok(Known { len: self.len, columns: columns.collect::<Result<_>>()? })
    }

    /// They have columns of the same types, by position.
    pub fn union(all: &[&Known], columns: &[Column]) -> Known {
        let values =
            |at: usize| all.iter().flat_map(|it| it.columns[at].1.iter().cloned()).collect();
        let columns = columns.iter().enumerate().map(|(at, column)| (column.clone(), values(at)));
        Known { len: all.iter().map(|it| it.len).sum(), columns: columns.collect() }
    }

    pub fn sort(self, keys: &[SortKey]) -> Result<Known> {
        let tuples = self.tuples(keys.iter().map(|key| &key.term))?;
        let order = |(key, (a, b)): (&SortKey, (&Value, &Value))| match (a.is_null(), b.is_null()) {
            (false, false) if key.descending => b.order(a),
            (false, false) => a.order(b),
            (a, b) if key.nulls_first => b.cmp(&a),
            (a, b) => a.cmp(&b),
        };
        let mut rows: Vec<usize> = (0..self.len).collect();
        rows.sort_by(|a, b| {
            let mut orders = keys.iter().zip(tuples[*a].iter().zip(&tuples[*b])).map(order);
            orders.find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
        });
        Ok(self.take(&rows))
    }

    /// The first row that has each combination of these.
    pub fn firsts(self, keys: &[Term]) -> Result<Known> {
        let (tuples, mut seen) = (self.tuples(keys.iter())?, FxHashSet::default());
        let rows: Vec<usize> = (0..self.len).filter(|row| seen.insert(&tuples[*row])).collect();
        Ok(self.take(&rows))
    }

    /// There is none if it would have to test too many pairs.
    pub fn join(
        &self,
        kind: &JoinKind,
        right: &Known,
        keys: &[[Term; 2]],
        test: &Term,
    ) -> Result<Option<Known>> {
        let mut index: FxHashMap<Vec<Value>, Vec<usize>> = FxHashMap::default();
        for (row, key) in right.tuples(keys.iter().map(|it| &it[1]))?.into_iter().enumerate() {
            if !key.iter().any(Value::is_null) {
                index.entry(key).or_default().push(row);
            }
        }
        let own = self.tuples(keys.iter().map(|it| &it[0]))?;
        let candidates: Vec<&[usize]> =
            own.iter().map(|key| index.get(key).map_or(&[][..], |rows| rows)).collect();
        if candidates.iter().map(|it| it.len()).sum::<usize>() > 2 * KNOWN_ROWS {
            return Ok(None);
        }
        let (mut lefts, mut rights, mut marks) = (Vec::new(), Vec::new(), Vec::new());
        for (row, others) in candidates.into_iter().enumerate() {
            let before = rights.len();
            for &other in others {
                let cell = |it: &Column| self.cell(it, row).or_else(|| right.cell(it, other));
                if on_row(test, &mut |it| Ok(cell(it).expect("it is a column")))? == TRUE {
                    rights.push(other);
                }
            }
            marks.push(rights.len() > before);
            if *kind == JoinKind::Left && !marks[row] {
                rights.push(NO_ROW);
            }
            lefts.resize(rights.len(), row);
        }
        let mut joined = self.clone();
        match kind {
            JoinKind::Mark(mark) => {
                joined.columns.push((mark.clone(), marks.into_iter().map(Value::from).collect()))
            }
            JoinKind::Anti => {
                joined = joined.take(&(0..self.len).filter(|it| !marks[*it]).collect::<Vec<_>>())
            }
            _ => {
                joined = joined.take(&lefts);
                joined.columns.extend(right.clone().take(&rights).columns);
            }
        }
        Ok(Some(joined))
    }

    pub fn plan(&self) -> Plan {
        if self.len == 1 && self.columns.is_empty() {
            return Plan::new(Operation::Unit, []);
        }
        let columns = || self.columns.iter().map(|(column, _)| column.clone());
        let vector = |(column, values): &(Column, Arc<[Value]>)| {
            Arc::new(Vector::from_values(column.ty.clone(), values))
        };
        let batch = Batch::new(self.len, self.columns.iter().map(vector).collect());
        let fields = columns().map(|Column { name, ty, .. }| Field { name, ty }).collect();
        let source = Arc::new(Resident::from_batch(fields, batch).named("known rows"));
        Plan::new(Operation::Scan(source, columns().zip(0..).collect()), [])
    }
}
