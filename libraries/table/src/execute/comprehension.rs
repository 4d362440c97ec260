//! A comprehension in normal form: one binding to stored rows, then filters and bindings to the
//! matches of an index. Its head and monoid come last, when it is run.
//!
//! Nothing in it is computed until a step or the head needs it, so a column of a joined table is
//! fetched only for the rows that get that far.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use spelter::ir::BinaryOp;

use super::index::Index;
use super::rounds::Recursion;
use crate::native::Native;
use crate::source::Source;
use crate::storage::{Batch, Vector};
use crate::term::{Column, Op, Term};
use crate::{DataType, Place};

pub(super) struct Comprehension {
    pub rows: Rows,
    pub body: Body,
}

pub(super) enum Rows {
    Batch(Batch),
    Scan(Arc<dyn Source>, Vec<usize>),
    /// The results of these, one after another.
    Union(Vec<(Comprehension, Vec<Term>)>),
    Rounds(Box<Recursion>),
}

pub(super) type Definitions = FxHashMap<Column, Definition>;

#[derive(Clone)]
pub(super) struct Body {
    /// The columns that its terms read.
    pub definitions: Definitions,
    /// What the plan's other columns stand for.
    values: FxHashMap<Column, Term>,
    pub steps: Vec<Step>,
    /// The number of a stored row within its batch.
    pub position: Term,
}

#[derive(Clone)]
pub(super) enum Definition {
    Field(usize),
    Position,
    /// A position in a run, which a step or a search binds.
    Match,
    /// `row` is an integer that is in range even where it does not count.
    Fetched {
        row: Term,
        vector: Arc<Vector>,
    },
    /// Some bytes of a short string, as [a key](super::keys) holds them.
    Part {
        of: Term,
        offset: usize,
        bytes: usize,
    },
    Probe(Probe),
    Call {
        native: Native,
        args: Vec<Term>,
        place: Option<Place>,
    },
}

#[derive(Clone)]
pub(super) enum Probe {
    /// Null if the keys are not there.
    Slot {
        index: Arc<Index>,
        keys: Vec<Term>,
    },
    Rank {
        index: Arc<Index>,
        slot: Term,
    },
    /// Whether the condition, which calls no native, is true at any position.
    Search {
        run: Run,
        condition: Term,
    },
}

/// The positions in an index that a row's keys match. Its ends are null if there are none.
#[derive(Clone)]
pub(super) struct Run {
    pub start: Term,
    pub end: Term,
    pub position: Column,
    /// How many the whole index has, the longest run, and an average one.
    pub positions: usize,
    pub longest: usize,
    pub usual: usize,
}

#[derive(Clone)]
pub(super) enum Step {
    /// One that is optional only drops rows that a later operation would drop too.
    Filter { term: Term, is_optional: bool },
    /// A row for each position, and perhaps one with a null position if there is none.
    Expand { run: Run, keeps_misses: bool },
}

/// A source, and the fields that are read from it.
pub(super) type Scanned = (Arc<dyn Source>, Vec<usize>);

impl Rows {
    pub fn scan(&self) -> Option<Scanned> {
        if let Rows::Scan(source, fields) = self {
            Some((source.clone(), fields.clone()))
        } else {
            None
        }
    }
}

impl Comprehension {
    pub fn over(rows: Rows, columns: &[Column]) -> Comprehension {
        Comprehension { rows, body: Body::over(columns) }
    }
}

impl Body {
    pub fn over(columns: &[Column]) -> Body {
        let position = Column::new("row", DataType::I64);
        let fields = columns.iter().cloned().zip((0..).map(Definition::Field));
        let definitions = fields.chain([(position.clone(), Definition::Position)]).collect();
        Body {
            definitions,
            values: FxHashMap::default(),
            steps: Vec::new(),
            position: position.term(),
        }
    }

    /// A term of the plan, as one of this comprehension.
    pub fn own(&self, term: &Term) -> Term {
        term.replace(&mut |part| self.values.get(part.as_column()?).cloned())
    }

    pub fn own_columns(&self, columns: &[Column]) -> Vec<Term> {
        columns.iter().map(|column| self.own(&column.term())).collect()
    }

    /// Has the plan's column stand for one of this comprehension's terms.
    pub fn bind(&mut self, column: &Column, own: Term) {
        self.values.insert(column.clone(), own);
    }

    pub fn define(&mut self, name: &str, ty: DataType, definition: Definition) -> Term {
        let column = Column::new(name, ty);
        self.definitions.insert(column.clone(), definition);
        column.term()
    }

    pub fn fetch(&mut self, name: &str, row: &Term, vector: &Arc<Vector>) -> Term {
        self.define(
            name,
            vector.ty().clone(),
            Definition::Fetched { row: row.clone(), vector: vector.clone() },
        )
    }

    pub fn slot(&mut self, index: &Arc<Index>, keys: Vec<Term>) -> Term {
        let is_it = |definition: &Definition| matches!(definition, Definition::Probe(Probe::Slot { index: own, keys: known }) if Arc::ptr_eq(own, index) && *known == keys);
        match self.definitions.iter().find(|(_, definition)| is_it(definition)) {
            Some((column, _)) => column.term(),
            None => self.define(
                "slot",
                DataType::I64,
                Definition::Probe(Probe::Slot { index: index.clone(), keys }),
            ),
        }
    }

    /// Goes on with each row as often as a term says, and gives the number of each copy.
    pub fn repeat(&mut self, count: &Term, usual: usize) -> Term {
        // This also raises the faults of the count.
        self.filter(&count.clone().compare(BinaryOp::Gt, Term::integer(0)), false);
        let (position, most) = (Column::new("place", DataType::I32), i32::MAX as usize);
        self.definitions.insert(position.clone(), Definition::Match);
        let (start, end, place) = (Term::integer(0), count.clone(), position.term());
        let run = Run { start, end, position, positions: most, longest: most, usual };
        self.steps.push(Step::Expand { run, keeps_misses: false });
        place
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Expand { run, .. } = step { Some(run) } else { None })
    }

    /// About how many rows one stored row becomes, if it passes.
    pub fn growth(&self) -> usize {
        self.runs().fold(1usize, |growth, run| growth.saturating_mul(run.usual.max(1)))
    }

    pub fn filter(&mut self, own: &Term, is_optional: bool) {
        for term in own.conjuncts() {
            let known = self.steps.iter_mut().find_map(|step| match step {
                Step::Filter { term: known, is_optional } if known == term => Some(is_optional),
                _ => None,
            });
            match known {
                Some(was_optional) => *was_optional &= is_optional,
                None => self.steps.push(Step::Filter { term: term.clone(), is_optional }),
            }
        }
    }
}

impl Step {
    pub fn terms(&self) -> SmallVec<[&Term; 2]> {
        match self {
            Step::Filter { term, .. } => smallvec::smallvec![term],
            Step::Expand { run, .. } => [&run.start, &run.end].into(),
        }
    }
}

/// What a term is computed from.
pub(super) fn parts<'a>(term: &'a Term, definitions: &'a Definitions) -> SmallVec<[&'a Term; 4]> {
    match term.as_column().and_then(|column| definitions.get(column)) {
        Some(
            Definition::Fetched { row: part, .. }
            | Definition::Part { of: part, .. }
            | Definition::Probe(Probe::Rank { slot: part, .. }),
        ) => {
            smallvec::smallvec![part]
        }
        Some(
            Definition::Probe(Probe::Slot { keys: parts, .. })
            | Definition::Call { args: parts, .. },
        ) => parts.iter().collect(),
        Some(Definition::Probe(Probe::Search { run, condition })) => {
            smallvec::smallvec![&run.start, &run.end, condition]
        }
        _ => term.args().iter().collect(),
    }
}

/// Calls `enter` once on each term that these need, and goes into those for which it is true.
pub(super) fn walk<'a>(
    terms: impl IntoIterator<Item = &'a Term>,
    definitions: &'a Definitions,
    seen: &mut FxHashSet<&'a Term>,
    mut enter: impl FnMut(&'a Term) -> bool,
) {
    let mut waiting: SmallVec<[&Term; 16]> = terms.into_iter().collect();
    waiting.reverse();
    while let Some(term) = waiting.pop() {
        if term.as_literal().is_none() && seen.insert(term) && enter(term) {
            waiting.extend(parts(term, definitions).into_iter().rev());
        }
    }
}

/// The slot that a filter requires to be there, and where it looks with which keys.
pub(super) fn membership<'a>(
    term: &'a Term,
    definitions: &'a Definitions,
) -> Option<(&'a Term, &'a Index, &'a [Term])> {
    let (Op::Not, [missing]) = (term.op(), term.args()) else { return None };
    let (Op::IsNull, [slot]) = (missing.op(), missing.args()) else { return None };
    let Definition::Probe(Probe::Slot { index, keys }) = definitions.get(slot.as_column()?)? else {
        return None;
    };
    Some((slot, index, keys))
}
