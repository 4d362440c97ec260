//! Short ways to write the table library's terms. An operation on literals is done at once.

use spelter::ir::BinaryOp;
pub use spelter_table::functions::settled;
use spelter_table::native::{Cell, Native, Row};
use spelter_table::term::{Op, Term};
use spelter_table::{DataType, Result, Value};

use super::numbers;

pub fn text(text: &str) -> Term {
    Term::literal(Value::text(text), DataType::String)
}

pub fn id(id: i32) -> Term {
    Term::literal(id.into(), DataType::I32)
}

pub fn is_nothing(term: &Term) -> bool {
    term.as_literal().is_some_and(Value::is_null)
}

pub fn present(term: &Term) -> Term {
    not(absent(term))
}

pub fn absent(term: &Term) -> Term {
    settled(term.clone().is_null())
}

pub fn not(test: Term) -> Term {
    settled(test.negated())
}

pub fn compare(a: &Term, op: BinaryOp, b: &Term) -> Term {
    settled(a.clone().compare(op, b.clone()))
}

pub fn convert(term: &Term, ty: DataType) -> Term {
    settled(term.clone().convert(ty))
}

pub fn arithmetic(a: &Term, op: BinaryOp, b: &Term, ty: DataType) -> Term {
    settled(a.clone().arithmetic(op, b.clone(), ty))
}

pub fn choose(test: &Term, then: Term, otherwise: Term) -> Term {
    match test.as_literal() {
        Some(Value::Bool(true)) => then,
        Some(_) => otherwise,
        None => test.clone().choose(then, otherwise),
    }
}

/// Null unless the test is true.
pub fn when(test: &Term, then: Term) -> Term {
    let nothing = Term::null(then.ty().clone());
    choose(test, then, nothing)
}

/// The first that is not null. They are of one type, or all exact numbers.
pub fn first(terms: impl IntoIterator<Item = Term>) -> Option<Term> {
    let terms: Vec<Term> = terms.into_iter().filter(|term| !is_nothing(term)).collect();
    let ty = numbers::common_type(terms.iter().map(Term::ty))?;
    let terms = terms.iter().rev().map(|term| numbers::widened(term, &ty));
    terms.reduce(|later, term| choose(&present(&term), term, later))
}

/// A truth that is an error where there is none.
pub fn truth(test: Option<Term>) -> Term {
    test.unwrap_or_else(|| Term::null(DataType::Bool))
}

pub fn all(tests: impl IntoIterator<Item = Term>) -> Term {
    settled(Term::all(tests.into_iter().filter(|it| it.as_literal() != Some(&true.into()))))
}

pub fn any(tests: impl IntoIterator<Item = Term>) -> Term {
    settled(Term::any(tests.into_iter().filter(|it| it.as_literal() != Some(&false.into()))))
}

/// `name` spells out all that the body captures.
pub fn native<const N: usize>(
    name: &str,
    args: [&Term; N],
    ty: DataType,
    body: impl for<'a> Fn(Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
) -> Term {
    settled(Term::new(Op::Native(Native::of_rows(name, body)), args.map(Term::clone), ty))
}

/// A string that is made anew for each row.
pub fn fresh(name: &str, write: impl Fn(&mut Vec<u8>) + Send + Sync + 'static) -> Term {
    let native = Native::of_rows(format!("{name} {}", next_number()), move |_, out| {
        write(out);
        Ok(Cell::Written)
    });
    Term::new(Op::Native(native.volatile()), [], DataType::String)
}

/// No two calls in a process give the same.
pub fn next_number() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering};
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn cell(value: Option<Value>) -> Cell<'static> {
    match value {
        Some(Value::Bool(truth)) => Cell::Bool(truth),
        Some(Value::Integer(integer)) => Cell::Integer(integer),
        Some(Value::Float(float)) => Cell::Float(float),
        _ => Cell::Null,
    }
}

/// One of the table library's functions.
pub fn call<const N: usize>(name: &str, args: [&Term; N]) -> Result<Term> {
    spelter_table::functions::call(name, args.map(Term::clone).into())
}
