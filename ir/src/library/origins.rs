//! How vectors were made, so that a fold can use the recipe and leave the vector unread.
//!
//! An origin names only values that were in scope where its vector was made, so they are in scope
//! wherever the vector is.

use rustc_hash::FxHashMap;

use super::Built;
use crate::{Builder, Op, Value};

/// A larger formula is treated as data. Formulas share no parts, so one could otherwise explode.
const MAX_TERMS: usize = 64;

pub(crate) enum Origin {
    Formula(Formula),
    Zip(Vec<Value>),
    /// `order` is the inverse of these positions.
    Partition {
        ids: Value,
        order: Value,
    },
    Scatter {
        source: Value,
        positions: Value,
    },
}

#[derive(Default)]
pub(crate) struct Origins {
    origins: FxHashMap<Value, Origin>,
    /// For a vector that equals an earlier one, the earliest.
    originals: FxHashMap<Value, Value>,
}

impl Origins {
    /// Gives `vector` back.
    pub fn note(&mut self, vector: Value, origin: Origin) -> Value {
        self.origins.insert(vector, origin);
        vector
    }

    pub fn note_copy(&mut self, copy: Value, of: Value) {
        self.originals.insert(copy, self.original(of));
    }

    pub fn original(&self, vector: Value) -> Value {
        self.originals.get(&vector).copied().unwrap_or(vector)
    }

    pub fn of(&self, vector: Value) -> Option<&Origin> {
        self.origins.get(&self.original(vector))
    }

    pub fn formula(&self, vector: Value) -> Option<&Formula> {
        if let Origin::Formula(formula) = self.of(vector)? { Some(formula) } else { None }
    }
}

/// A `vec[i64]` whose elements follow from their positions.
#[derive(Clone)]
pub(crate) struct Formula {
    /// What `range` was taken of.
    extent: Value,
    pub rows: Value,
    pub term: Term,
}

#[derive(Clone)]
pub(crate) enum Term {
    Position,
    Scalar(Value),
    Apply(Op, Vec<Term>),
}

impl Formula {
    pub fn index(extent: Value, rows: Value) -> Formula {
        Formula { extent, rows, term: Term::Position }
    }

    /// The formula of `op` on each row of `args`, if they are scalars and formulas of one extent.
    pub fn applied(b: &Builder, op: Op, args: &[Value]) -> Option<Formula> {
        let first = args.iter().find_map(|&arg| b.origins.formula(arg))?;
        let term = |&arg: &Value| match b.origins.formula(arg) {
            Some(formula) => (formula.extent == first.extent).then(|| formula.term.clone()),
            None => b.ty(arg).as_scalar().map(|_| Term::Scalar(arg)),
        };
        let term = Term::Apply(op, args.iter().map(term).collect::<Option<_>>()?);
        (term.size() <= MAX_TERMS).then_some(Formula { term, ..*first })
    }
}

impl Term {
    pub fn at(&self, b: &mut Builder, position: Value) -> Built {
        match self {
            Term::Position => Ok(position),
            Term::Scalar(value) => Ok(*value),
            Term::Apply(op, terms) => {
                let args = terms.iter().map(|term| term.at(b, position));
                let args = args.collect::<Built<Vec<_>>>()?;
                b.push(op.clone(), &args)
            }
        }
    }

    fn size(&self) -> usize {
        if let Term::Apply(_, terms) = self {
            1 + terms.iter().map(Term::size).sum::<usize>()
        } else {
            1
        }
    }
}
