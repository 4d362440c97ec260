//! The join of each row with the nearest one before or after it, in terms of a window and a join.

use spelter::ir::BinaryOp;

use super::{Frame, FrameBound, FrameUnit, JoinKind, Operation, Plan, SortKey, WindowFunction};
use crate::DataType;
use crate::term::{Column, Term};

/// Each pair has a term of the left side and one of the right, of one type.
pub struct Nearest {
    pub keys: Vec<[Term; 2]>,
    pub times: [Term; 2],
    /// How the left's time compares with the right's: `Ge`, `Gt`, `Le` or `Lt`.
    pub op: BinaryOp,
}

impl Plan {
    /// A left row matches one right row at most: of those with its keys, the nearest in time.
    ///
    /// The rows of both sides are put in one order, where each left row sees the last right time.
    pub fn join_nearest(self, kind: JoinKind, right: Plan, nearest: Nearest) -> Plan {
        let Nearest { keys: mut pairs, times, op } = nearest;
        pairs.push(times);
        let (key_count, width) = (pairs.len() - 1, self.columns().len());
        let made = |term: Term| (Column::new("", term.ty().clone()), term);
        let side = |side: usize| pairs.iter().map(move |pair| made(pair[side].clone()));

        let no_time = Term::null(pairs[key_count][1].ty().clone());
        let left = self.extend(side(0).chain([no_time, Term::truth(true)].map(made)));
        let columns = left.columns().to_vec();
        let nulls = columns[..width].iter().map(|it| made(Term::null(it.ty.clone())));
        let marks = [pairs[key_count][1].clone(), Term::truth(false)].map(made);
        let right_times = right.clone().project(nulls.chain(side(1)).chain(marks).collect());
        let both = [left.fresh_copy(), right_times.fresh_copy()];
        let both = Plan::new(Operation::Union(columns.clone()), both);

        let mut keys: Vec<Term> = columns[width..].iter().map(Column::term).collect();
        let [time, right_time, is_left] =
            keys.split_off(key_count).try_into().expect("those were added");
        let key =
            |term: &Term, descending| SortKey { term: term.clone(), descending, nulls_first: true };
        let order = vec![
            key(&time, matches!(op, BinaryOp::Le | BinaryOp::Lt)),
            key(&is_left, matches!(op, BinaryOp::Gt | BinaryOp::Lt)),
        ];
        let found = Column::new("nearest", time.ty().clone());
        let last = WindowFunction::Nth {
            value: right_time,
            n: Term::integer(1),
            from_last: true,
            ignores_nulls: true,
            frame: Frame {
                unit: FrameUnit::Rows,
                start: FrameBound::Unbounded,
                end: FrameBound::Current,
            },
        };
        let functions = vec![(found.clone(), last)];
        let window = Operation::Window { partition: keys.clone(), order, functions };
        let left = Plan::new(window, [both]).filter(is_left);

        let partition: Vec<Term> = pairs.iter().map(|pair| pair[1].clone()).collect();
        let tests = keys.into_iter().chain([found.term()]).zip(partition.clone());
        let condition = Term::all(tests.map(|(left, right)| left.compare(BinaryOp::Eq, right)));
        let number = Column::new("repeat", DataType::I64);
        let functions = vec![(number.clone(), WindowFunction::RowNumber)];
        let right =
            Plan::new(Operation::Window { partition, order: Vec::new(), functions }, [right])
                .filter(number.term().compare(BinaryOp::Eq, Term::integer(1)));
        left.join(kind, right, Some(condition))
    }
}
