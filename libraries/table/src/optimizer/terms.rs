//! Small questions about terms that several passes ask.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::BinaryOp;

use crate::plan::{JoinKey, Plan};
use crate::term::{Column, Op, Term};
use crate::{DataType, Value};

/// Columns, by id.
#[derive(Clone, Default)]
pub(super) struct ColumnSet(FxHashSet<u64>);

impl ColumnSet {
    pub fn of(plan: &Plan) -> ColumnSet {
        plan.columns().iter().collect()
    }

    pub fn contains(&self, column: &Column) -> bool {
        self.0.contains(&column.id)
    }

    /// Whether it is new.
    pub fn insert(&mut self, column: &Column) -> bool {
        self.0.insert(column.id)
    }

    pub fn insert_read(&mut self, term: &Term) {
        for_each_column(term, |column| {
            self.insert(column);
        });
    }

    /// Whether `term` reads any of these.
    pub fn meets(&self, term: &Term) -> bool {
        reads(term, |column| self.contains(column))
    }

    /// Whether `term` reads no others.
    pub fn covers(&self, term: &Term) -> bool {
        !reads(term, |column| !self.contains(column))
    }
}

impl<'a> FromIterator<&'a Column> for ColumnSet {
    fn from_iter<I: IntoIterator<Item = &'a Column>>(columns: I) -> ColumnSet {
        ColumnSet(columns.into_iter().map(|column| column.id).collect())
    }
}

/// Perhaps more than once for a column.
pub(super) fn for_each_column<'a>(term: &'a Term, mut each: impl FnMut(&'a Column)) {
    // Most terms are a column or a comparison, and need no walk.
    if term.depth() <= 2 {
        return term.args().iter().chain([term]).filter_map(Term::as_column).for_each(each);
    }
    term.visit(&mut |part| {
        part.as_column().map(&mut each);
        true
    });
}

pub(super) fn reads(term: &Term, mut test: impl FnMut(&Column) -> bool) -> bool {
    let mut is_found = false;
    for_each_column(term, |column| is_found = is_found || test(column));
    is_found
}

pub(super) fn has_part(term: &Term, mut test: impl FnMut(&Term) -> bool) -> bool {
    let mut is_found = false;
    term.visit(&mut |part| {
        is_found = is_found || test(part);
        !is_found
    });
    is_found
}

/// The column, if it reads just one.
pub(super) fn sole_column(term: &Term) -> Option<&Column> {
    let (mut first, mut has_others) = (None, false);
    for_each_column(term, |column| has_others |= *first.get_or_insert(column) != column);
    first.filter(|_| !has_others)
}

/// The terms that some columns stand for.
pub(super) struct Definitions<'a>(FxHashMap<u64, &'a Term>);

impl<'a> Definitions<'a> {
    pub fn new(pairs: impl IntoIterator<Item = (&'a Column, &'a Term)>) -> Definitions<'a> {
        let changed = pairs.into_iter().filter(|(column, term)| term.as_column() != Some(column));
        Definitions(changed.map(|(column, term)| (column.id, term)).collect())
    }

    pub fn of(terms: &'a [(Column, Term)]) -> Definitions<'a> {
        Definitions::new(terms.iter().map(|(column, term)| (column, term)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn put_into(&self, term: &Term) -> Term {
        if self.is_empty() {
            return term.clone();
        }
        term.replace(&mut |part| self.0.get(&part.as_column()?.id).copied().cloned())
    }
}

/// The two sides of an equality, in the order written.
pub(super) fn as_equality(term: &Term) -> Option<JoinKey> {
    let nulls_match = match term.op() {
        Op::Compare(BinaryOp::Eq) => false,
        Op::Same => true,
        _ => return None,
    };
    Some(JoinKey { left: term.args()[0].clone(), right: term.args()[1].clone(), nulls_match })
}

/// An equality whose right side reads only columns of `right`, and whose left side reads only others.
pub(super) fn as_key(term: &Term, right: &ColumnSet) -> Option<JoinKey> {
    let key = as_equality(term).filter(|_| !term.is_volatile() && !term.has_subquery())?;
    let fits = |key: &JoinKey| {
        right.meets(&key.right)
            && right.covers(&key.right)
            && !right.meets(&key.left)
            && !right.covers(&key.left)
    };
    if fits(&key) { Some(key) } else { Some(turned(key)).filter(fits) }
}

pub(super) fn turned(key: JoinKey) -> JoinKey {
    JoinKey { left: key.right, right: key.left, ..key }
}

/// The comparison that holds with its operands exchanged.
pub(super) fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        _ => op,
    }
}

pub(super) fn as_truth(term: &Term) -> Option<bool> {
    if let Some(Value::Bool(truth)) = term.as_literal() { Some(*truth) } else { None }
}

/// A column or a literal.
pub(super) fn is_trivial(term: &Term) -> bool {
    matches!(term.op(), Op::Column(_) | Op::Literal(_))
}

/// Whether it calls a function, which may take many times as long as arithmetic.
pub(super) fn is_costly(term: &Term) -> bool {
    has_part(term, |part| part.op().is_call())
}

pub(super) fn is_null_literal(term: &Term) -> bool {
    term.as_literal().is_some_and(Value::is_null)
}

pub(super) fn all_of(conjuncts: Vec<Term>) -> Option<Term> {
    (!conjuncts.is_empty()).then(|| Term::all(conjuncts))
}

pub(super) fn or_else(term: Term, otherwise: Term) -> Term {
    let ty = term.ty().clone();
    Term::new(Op::Case, [term.clone().is_null(), otherwise, term], ty)
}

pub(super) fn zero(ty: &DataType) -> Term {
    Term::literal(Value::Integer(0), ty.clone())
}

/// A new column for `term`, named after it if it is one.
pub(super) fn column_for(term: &Term, name: &str) -> Column {
    term.as_column().map_or_else(|| Column::new(name, term.ty().clone()), Column::fresh)
}

/// Drops each term that equals an earlier one.
pub(super) fn drop_repeats(terms: &mut Vec<Term>) {
    if terms.len() > 1 {
        let mut seen = FxHashSet::default();
        terms.retain(|term| term.is_volatile() || seen.insert(term.clone()));
    }
}
