//! Typed expressions on one row, in a few core operations. `functions` defines all else by them.
//!
//! Nothing here converts or checks a type. Operations see a value's [class](crate::Class): a date
//! or a decimal is its integer. Unless it says otherwise, an operation on a null gives null.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use spelter::Fragment;
use spelter::ir::{BinaryOp, UnaryOp, deeper};

use crate::bounds::{self, Bounds};
use crate::native::Native;
use crate::plan::Plan;
use crate::{Class, DataType, Place, Value};

/// A column of some plan. It is equal only to its clones, whatever its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub id: u64,
    pub name: Arc<str>,
    pub ty: DataType,
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

impl Column {
    pub fn new(name: impl Into<Arc<str>>, ty: DataType) -> Column {
        Column { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), name: name.into(), ty }
    }

    /// For one that another process made. No later one gets its id.
    pub(crate) fn reserve(&self) {
        NEXT_ID.fetch_max(self.id.saturating_add(1), Ordering::Relaxed);
    }

    /// Another column, of the same name and type.
    pub fn fresh(&self) -> Column {
        Column::new(self.name.clone(), self.ty.clone())
    }

    pub fn term(&self) -> Term {
        Term::new(Op::Column(self.clone()), [], self.ty.clone())
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Column) -> bool {
        self.id == other.id
    }
}

impl Eq for Column {}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl Op {
    /// Whether it runs a function, which may take many times as long as arithmetic.
    pub(crate) fn is_call(&self) -> bool {
        matches!(self, Op::Native(it) if it.looked_in().is_none()) || matches!(self, Op::Kernel(_))
    }
}

/// What a term does. Each variant lists its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Column(Column),
    Literal(Value),
    /// `[x]`: any but `Not` on a float, or `Neg` or `Abs` on an integer, as for `Arithmetic`.
    Unary(#[serde(with = "crate::wire::foreign::unary")] UnaryOp),
    /// `[a, b]`: any operator that is no comparison, on floats of the term's type, or on integers
    /// of any types. Those give the exact result, and a fault if the term's type cannot hold it.
    /// They truncate in `Div` and `Rem`, and give null for a divisor of zero. A shift is by 0 to
    /// 126. `Min` and `Max` follow SQL's order.
    Arithmetic(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[a, b]`: the IR's own operator, where SQL's differs. `Add`, `Sub`, `Mul` and `Shl` wrap as
    /// `BIGINT`s. Among floats NaN is unordered, and is the result of `Min` and `Max`.
    Bare(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[a, b]`: `Div` or `Rem` of integers, with the quotient rounded down. `b` is a positive literal.
    Floored(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[x]`: the same number as the term's type, between bools, integers and floats, or the same
    /// bytes; or lists of numbers as a tensor. A float is truncated, and what the type cannot hold is a fault.
    Convert,
    /// `[x]`: the same integer as a `BIGINT`. It is a fault outside [`Tensor::DENSE`](crate::Tensor::DENSE).
    Dense,
    /// `[a, b]` of one class, in the order of [`Value::order`].
    Compare(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[a, b]`: equal, or both null. Never null.
    Same,
    /// `[terms..]`, in three-valued logic. A term cannot fault once an earlier one has decided.
    And,
    Or,
    /// `[x]`
    Not,
    /// `[x]`. Never null.
    IsNull,
    /// `[when, then, when, then, .., otherwise]`. What is not reached cannot fault.
    Case,
    /// `[x]`: whether it is one of these, which are of its class and not null.
    In(Arc<[Value]>),
    /// `[bytes]`: their number.
    Length,
    /// `[tensor, place]`: its element at that place from 0, row after row. Out of range it is any
    /// number. A [gap](crate::Gap) is NaN, unless it is shown as null.
    Element {
        shows_gaps: bool,
    },
    /// `[arguments..]`, each of which its scalar parameter can hold; a vector takes a literal of its
    /// bytes. It gives one scalar, or `{is not null, scalar}`.
    Kernel(#[serde(with = "crate::wire::foreign::fragment")] Fragment),
    /// `[arguments..]`
    Native(Native),
    /// Only in plans as written; the optimizer makes joins of them. The plan may read the columns
    /// of any query around it.
    #[serde(skip)]
    Subquery(Subquery, Plan),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subquery {
    /// `[]`: its one column. No row gives null, and two are a fault.
    Scalar,
    /// `[]`
    Exists,
    /// `[x]`: `x op ANY (..)`, where its one column is of the class of `x`.
    Any(BinaryOp),
}

/// Cloning is cheap. Terms are equal if they compute the same, wherever they were written.
#[derive(Clone, Debug)]
pub struct Term(Arc<Node>);

#[derive(Clone, Debug)]
struct Node {
    op: Op,
    args: SmallVec<[Term; 2]>,
    ty: DataType,
    place: Option<Place>,
    label: Option<Arc<str>>,
    hash: u64,
    depth: u32,
    bounds: Bounds,
    is_typed: bool,
    has_subquery: bool,
    has_tensor: bool,
    may_fault: bool,
    is_volatile: bool,
}

impl Term {
    /// Front ends refuse deeper terms.
    pub const MAX_DEPTH: u32 = 2000;

    pub fn new(op: Op, args: impl IntoIterator<Item = Term>, ty: DataType) -> Term {
        let args: SmallVec<[Term; 2]> = args.into_iter().collect();
        let mut hasher = FxHasher::default();
        (&op, &args, &ty).hash(&mut hasher);
        let any = |test: fn(&Node) -> bool| args.iter().any(|arg| test(&arg.0));
        let fitting = exact_bounds(&op, &args).filter(|it| bounds::contains(ty.bounds(), *it));
        Term(Arc::new(Node {
            bounds: fitting.unwrap_or_else(|| ty.bounds()),
            is_typed: false,
            hash: hasher.finish(),
            depth: 1 + args.iter().map(Term::depth).max().unwrap_or(0),
            has_subquery: matches!(op, Op::Subquery(..)) || any(|arg| arg.has_subquery),
            has_tensor: matches!(ty, DataType::Tensor(_))
                || matches!(&op, Op::Subquery(_, plan) if plan.has_tensor())
                || any(|arg| arg.has_tensor),
            may_fault: faults(&op, &ty, fitting.is_some()) || any(|arg| arg.may_fault),
            is_volatile: matches!(&op, Op::Native(native) if native.is_volatile())
                || any(|arg| arg.is_volatile),
            place: None,
            label: None,
            op,
            args,
            ty,
        }))
    }

    pub fn literal(value: Value, ty: DataType) -> Term {
        Term::new(Op::Literal(value), [], ty)
    }

    pub fn null(ty: DataType) -> Term {
        Term::literal(Value::Null, ty)
    }

    pub fn truth(truth: bool) -> Term {
        Term::literal(Value::Bool(truth), DataType::Bool)
    }

    /// A `BIGINT`.
    pub fn integer(integer: i64) -> Term {
        Term::literal(Value::Integer(integer.into()), DataType::I64)
    }

    pub fn arithmetic(self, op: BinaryOp, other: Term, ty: DataType) -> Term {
        Term::new(Op::Arithmetic(op), [self, other], ty)
    }

    pub fn convert(self, ty: DataType) -> Term {
        if *self.ty() == ty { self } else { Term::new(Op::Convert, [self], ty) }
    }

    pub fn compare(self, op: BinaryOp, other: Term) -> Term {
        Term::new(Op::Compare(op), [self, other], DataType::Bool)
    }

    pub fn same(self, other: Term) -> Term {
        Term::new(Op::Same, [self, other], DataType::Bool)
    }

    pub fn negated(self) -> Term {
        Term::new(Op::Not, [self], DataType::Bool)
    }

    pub fn is_null(self) -> Term {
        Term::new(Op::IsNull, [self], DataType::Bool)
    }

    /// `then` where this is true, and else `otherwise`.
    pub fn choose(self, then: Term, otherwise: Term) -> Term {
        let ty = then.ty().clone();
        Term::new(Op::Case, [self, then, otherwise], ty)
    }

    pub fn all(terms: impl IntoIterator<Item = Term>) -> Term {
        Term::joined(Op::And, terms)
    }

    pub fn any(terms: impl IntoIterator<Item = Term>) -> Term {
        Term::joined(Op::Or, terms)
    }

    fn joined(op: Op, terms: impl IntoIterator<Item = Term>) -> Term {
        let mut parts = Vec::new();
        for term in terms {
            if *term.op() == op { parts.extend_from_slice(term.args()) } else { parts.push(term) }
        }
        match parts.len() {
            0 => Term::truth(op == Op::And),
            1 => parts.remove(0),
            _ => Term::new(op, parts, DataType::Bool),
        }
    }

    /// The terms that all have to be true for this one to be.
    pub fn conjuncts(&self) -> &[Term] {
        match self.op() {
            Op::And => self.args(),
            Op::Literal(Value::Bool(true)) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn args(&self) -> &[Term] {
        &self.0.args
    }

    pub fn ty(&self) -> &DataType {
        &self.0.ty
    }

    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Bounds on an integer or bool that hold for any data.
    pub fn bounds(&self) -> Bounds {
        self.0.bounds
    }

    /// Says of an integer literal that it keeps its type, and does not take the one beside it.
    pub fn typed(mut self) -> Term {
        Arc::make_mut(&mut self.0).is_typed = true;
        self
    }

    pub fn is_typed(&self) -> bool {
        self.0.is_typed
    }

    pub fn has_subquery(&self) -> bool {
        self.0.has_subquery
    }

    /// Whether it or any part of it is a vector or a matrix.
    pub fn has_tensor(&self) -> bool {
        self.0.has_tensor
    }

    /// Whether some row could stop the query, so that it must not run on rows that a filter drops.
    pub fn may_fault(&self) -> bool {
        self.0.may_fault
    }

    /// Whether it may give another value each time, as `random()` does.
    pub fn is_volatile(&self) -> bool {
        self.0.is_volatile
    }

    /// Whether it calls a kernel that may never end, or reads a vector. Only compiled code runs one.
    pub fn needs_compiling(&self) -> bool {
        let mut is_found = false;
        self.visit(&mut |term| {
            is_found |= matches!(term.op(), Op::Kernel(it) if !is_interpretable(it));
            !is_found && term.may_fault()
        });
        is_found
    }

    pub fn as_column(&self) -> Option<&Column> {
        if let Op::Column(column) = self.op() { Some(column) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = self.op() { Some(value) } else { None }
    }

    /// Has it printed as this, in place of the formula that it is.
    pub fn labelled(mut self, label: &str) -> Term {
        Arc::make_mut(&mut self.0).label = Some(label.into());
        self
    }

    pub fn label(&self) -> Option<&str> {
        self.0.label.as_deref()
    }

    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// Has its faults shown at `place`, and those of its parts, unless they have a place already.
    pub fn at(mut self, place: &Place) -> Term {
        if self.may_fault() && self.0.place.is_none() {
            let node = Arc::make_mut(&mut self.0);
            node.place = Some(place.clone());
            node.args = deeper(|| node.args.drain(..).map(|arg| arg.at(place)).collect());
        }
        self
    }

    /// The same operation on other arguments.
    pub fn with_args(&self, args: impl IntoIterator<Item = Term>) -> Term {
        let args: SmallVec<[Term; 2]> = args.into_iter().collect();
        let is_kept = |(a, b): (&Term, &Term)| Arc::ptr_eq(&a.0, &b.0);
        if args.len() == self.args().len() && args.iter().zip(self.args()).all(is_kept) {
            return self.clone();
        }
        let mut term = Term::new(self.op().clone(), args, self.ty().clone());
        let node = Arc::make_mut(&mut term.0);
        (node.place, node.label) = (self.0.place.clone(), self.0.label.clone());
        term
    }

    /// Calls `enter` on each term within this one, outermost first, and goes into those for which
    /// it is true. A deep part that is shared is met once. It does not go into a subquery's plan.
    pub fn visit<'a>(&'a self, enter: &mut impl FnMut(&'a Term) -> bool) {
        let mut waiting: SmallVec<[&Term; 16]> = smallvec::smallvec![self];
        let mut seen = FxHashSet::default();
        while let Some(term) = waiting.pop() {
            if (!term.is_worth_a_memo() || seen.insert(Arc::as_ptr(&term.0))) && enter(term) {
                waiting.extend(term.args().iter().rev());
            }
        }
    }

    /// The columns that it reads, each once, apart from what its subqueries' plans read.
    pub fn columns(&self) -> SmallVec<[&Column; 4]> {
        let mut columns = SmallVec::new();
        self.visit(&mut |term| {
            columns.extend(term.as_column().filter(|column| !columns.contains(column)));
            true
        });
        columns
    }

    /// Puts what `replacement` gives in the place of each outermost term for which it gives one.
    pub fn replace(&self, replacement: &mut impl FnMut(&Term) -> Option<Term>) -> Term {
        self.replace_once(replacement, &mut FxHashMap::default())
    }

    fn replace_once(
        &self,
        replacement: &mut impl FnMut(&Term) -> Option<Term>,
        done: &mut FxHashMap<*const Node, Term>,
    ) -> Term {
        if let Some(term) = done.get(&Arc::as_ptr(&self.0)) {
            return term.clone();
        }
        let term = replacement(self).unwrap_or_else(|| {
            deeper(|| {
                self.with_args(self.args().iter().map(|it| it.replace_once(replacement, done)))
            })
        });
        if self.is_worth_a_memo() {
            done.insert(Arc::as_ptr(&self.0), term.clone());
        }
        term
    }

    /// Terms share their parts, so a walk that forgot them all could take exponential time.
    fn is_worth_a_memo(&self) -> bool {
        self.depth() > 3 && Arc::strong_count(&self.0) > 1
    }
}

pub(crate) fn is_interpretable(kernel: &Fragment) -> bool {
    !kernel.may_loop_for_long() && kernel.signature().all(|(_, ty)| ty.element().is_none())
}

/// Bounds on the integer that an operation gives, before its type has to hold it.
fn exact_bounds(op: &Op, args: &[Term]) -> Option<Bounds> {
    let of =
        |arg: &Term| matches!(arg.ty().class(), Class::Integer | Class::Bool).then(|| arg.bounds());
    match op {
        Op::Literal(value) => value.as_integer().map(|integer| (integer, integer)),
        Op::Convert => of(&args[0]),
        Op::Unary(UnaryOp::Neg) => bounds::of_arithmetic(BinaryOp::Sub, (0, 0), of(&args[0])?),
        Op::Unary(UnaryOp::Abs) => Some((0, bounds::magnitude(of(&args[0])?)?)),
        Op::Arithmetic(op) => bounds::of_arithmetic(*op, of(&args[0])?, of(&args[1])?),
        Op::Floored(op) => Some(bounds::of_floored(*op, of(&args[0])?, of(&args[1])?.1)),
        Op::Case => args.chunks(2).try_fold((i128::MAX, i128::MIN), |all, arm| {
            let (least, greatest) = of(arm.last()?)?;
            Some((all.0.min(least), all.1.max(greatest)))
        }),
        _ => None,
    }
}

/// Whether the operation itself can fault. It `fits` if its type holds any integer that it gives.
fn faults(op: &Op, ty: &DataType, fits: bool) -> bool {
    match op {
        Op::Arithmetic(BinaryOp::Min | BinaryOp::Max) => false,
        Op::Unary(_) | Op::Arithmetic(_) | Op::Convert => ty.class() == Class::Integer && !fits,
        Op::Native(native) => native.may_fault(),
        Op::Kernel(fragment) => !fragment.is_total(),
        Op::Subquery(..) | Op::Dense => true,
        _ => false,
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        // Pairs that are known to be equal are not compared again, as parts may be shared.
        fn equal(a: &Term, b: &Term, known: &mut FxHashSet<[*const Node; 2]>) -> bool {
            let pair = [Arc::as_ptr(&a.0), Arc::as_ptr(&b.0)];
            pair[0] == pair[1]
                || a.0.hash == b.0.hash
                    && (a.op(), a.ty(), a.args().len()) == (b.op(), b.ty(), b.args().len())
                    && (a.is_worth_a_memo() && !known.insert(pair)
                        || deeper(|| {
                            a.args().iter().zip(b.args()).all(|(a, b)| equal(a, b, known))
                        }))
        }
        equal(self, other, &mut FxHashSet::default())
    }
}

impl Eq for Term {}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.depth.is_multiple_of(64) {
            deeper(|| self.args.clear());
        }
    }
}
