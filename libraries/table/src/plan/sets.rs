//! `DISTINCT` and the set operations, in terms of groups and joins. To them, nulls are equal.

use super::{JoinKind, Operation, Plan, WindowFunction};
use crate::DataType;
use crate::term::{Column, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SetOperation {
    Union,
    Intersect,
    Except,
}

impl Plan {
    /// Each different row once, as new columns.
    pub fn distinct(self) -> Plan {
        if self.columns().is_empty() {
            return Plan::new(Operation::Limit { offset: 0, count: Some(1) }, [self]);
        }
        let keys = self.columns().iter().map(|column| (column.fresh(), column.term())).collect();
        self.group(keys, Vec::new())
    }

    /// Both have columns of the same types, by position. The result has the names of this one's.
    /// With `all`, a row's repeats are added, or the lesser count is taken, or they are subtracted.
    pub fn set_operation(self, right: Plan, operation: SetOperation, all: bool) -> Plan {
        let kind = match operation {
            SetOperation::Union => {
                let columns = self.columns().iter().map(Column::fresh).collect();
                let union = Plan::new(Operation::Union(columns), [self, right]);
                return if all { union } else { union.distinct() };
            }
            SetOperation::Intersect => JoinKind::Semi,
            SetOperation::Except => JoinKind::Anti,
        };
        let join = |left: Plan, right: Plan| {
            let pairs = left.columns().iter().zip(right.columns());
            let condition = Term::all(pairs.map(|(left, right)| left.term().same(right.term())));
            left.join(kind, right, Some(condition))
        };
        if all {
            let columns = self.columns().to_vec();
            join(self.with_repeats_numbered(), right.with_repeats_numbered()).select(&columns)
        } else {
            join(self, right).distinct()
        }
    }

    fn with_repeats_numbered(self) -> Plan {
        let partition = self.columns().iter().map(Column::term).collect();
        let functions = vec![(Column::new("repeat", DataType::I64), WindowFunction::RowNumber)];
        Plan::new(Operation::Window { partition, order: Vec::new(), functions }, [self])
    }
}
