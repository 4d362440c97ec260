//! A simple kernel as core terms, so that it is planned as the same formula in SQL would be: its
//! conjuncts move and prune, and its integers have bounds.
//!
//! The terms give exactly what the kernel does, in rows with no null argument. What they cannot
//! match, such as a loop or a check, stays a kernel.

use spelter::ir::{self, BinaryOp, Function, Region, UnaryOp, Value as Node};
use spelter::{Fragment, Scalar};

use super::formula::settled;
use crate::api::{number_term, type_of};
use crate::term::{Op, Term};
use crate::{DataType, Value, bounds};

const MOST_NODES: usize = 512;
/// Conditions share their parts, and are spelled out again for each arm that reads them.
const MOST_TESTS: u32 = 2048;
/// A kernel skips a dearer branch where no lane takes it, and `CASE` cannot.
const MOST_BRANCH_COST: u32 = 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Checks {
    Kept,
    /// The caller knows that none can fail.
    Passed,
}

/// `args` are of its parameters' types.
pub(super) fn inlined(fragment: &Fragment, args: &[Term], checks: Checks) -> Option<Term> {
    let f = fragment.function();
    // The terms would read an argument several times.
    if f.value_count() > MOST_NODES || args.iter().any(|it| it.is_volatile() || it.has_subquery()) {
        return None;
    }
    let mut inliner =
        Inliner { f, checks, terms: vec![None; f.value_count()], tests_left: MOST_TESTS };
    for (param, arg) in f.params(f.body()).iter().zip(args) {
        f.ty(*param).as_scalar()?;
        inliner.terms[param.index()] = Some(arg.clone());
    }
    inliner.cost(f.body())?;
    let result = f.result(f.body());
    if f.ty(result).fields().is_empty() {
        return inliner.term(result);
    }
    let (is_present, value) = (inliner.field(result, 0)?, inliner.field(result, 1)?);
    let null = Term::null(value.ty().clone());
    Some(chosen(negation(is_present), null, value))
}

struct Inliner<'f> {
    f: &'f Function,
    checks: Checks,
    terms: Vec<Option<Term>>,
    tests_left: u32,
}

/// Conditions whose values are known.
type Facts = Vec<(Node, bool)>;

impl Inliner<'_> {
    /// Nothing, if the region does more than compute its result.
    fn cost(&mut self, region: Region) -> Option<u32> {
        let (f, mut total) = (self.f, 0);
        for &node in f.nodes(region) {
            total += match *f.op(node) {
                ir::Op::Unary(op) => op.cost(),
                ir::Op::Binary(op) => op.cost(),
                ir::Op::Cast(_) | ir::Op::Select => 1,
                ir::Op::Literal(_) | ir::Op::Struct | ir::Op::Field(_) => 0,
                ir::Op::Assert if self.checks == Checks::Passed => 0,
                ir::Op::Assert if truth(&self.term(f.args(node)[0])?) == Some(true) => 0,
                ir::Op::If { branches: [yes, no], .. } => {
                    Some(self.cost(yes)? + self.cost(no)?).filter(|it| *it <= MOST_BRANCH_COST)?
                }
                _ => return None,
            };
        }
        Some(total)
    }

    fn term(&mut self, node: Node) -> Option<Term> {
        if self.terms[node.index()].is_none() {
            self.terms[node.index()] = Some(ir::deeper(|| self.new_term(node))?);
        }
        self.terms[node.index()].clone()
    }

    fn new_term(&mut self, node: Node) -> Option<Term> {
        let f = self.f;
        // Terms hold an unsigned word in 128 bits.
        let scalar = f.ty(node).as_scalar().filter(|it| *it != Scalar::U64)?;
        let (ty, args) = (type_of(scalar), f.args(node));
        if let Some((op, division)) = self.floored(node)
            && let [Some(a), Some(b)] = [0, 1].map(|at| self.term(f.args(division)[at]))
            && b.as_literal().and_then(Value::as_integer).is_some_and(|divisor| divisor > 0)
        {
            return Some(settled(Term::new(Op::Floored(op), [a, b], ty)));
        }
        Some(match *f.op(node) {
            ir::Op::Literal(number) => number_term(number).typed(),
            ir::Op::Field(index) => self.field(args[0], index as usize)?,
            ir::Op::Select => self.case(node)?,
            ir::Op::If { branches, .. } => {
                let [yes, no] = branches.map(|it| self.term(f.result(it)));
                chosen(self.term(args[0])?, yes?, no?)
            }
            ir::Op::Cast(_) => {
                let from = self.term(args[0])?;
                let keeps_value = !scalar.is_integer()
                    || !is_float(&from) && bounds::contains(ty.bounds(), from.bounds());
                keeps_value.then(|| settled(from.convert(ty)))?
            }
            ir::Op::Unary(op) => unary(op, self.term(args[0])?, ty)?,
            ir::Op::Binary(op) => binary(op, self.term(args[0])?, self.term(args[1])?, ty)?,
            _ => return None,
        })
    }

    /// Python's `%` or `//`, and the remainder `r = a % b` that has its operands.
    ///
    /// - `select(r < 0, r + b, r)`
    /// - `a / b - i64(r < 0)`
    fn floored(&self, node: Node) -> Option<(BinaryOp, Node)> {
        let f = self.f;
        let operands = |node, op| (*f.op(node) == ir::Op::Binary(op)).then(|| f.args(node));
        let remainder_in = |test| {
            let &[rest, zero] = operands(test, BinaryOp::Lt)? else { return None };
            let is_zero = self.number(zero) == Some(0);
            operands(rest, BinaryOp::Rem).filter(|_| is_zero).map(|_| rest)
        };
        let is_same = |a, b| a == b || self.number(a).is_some_and(|it| self.number(b) == Some(it));
        match (f.op(node), f.args(node)) {
            (ir::Op::Select, &[test, raised, kept]) => {
                let (rest, sum) = (remainder_in(test)?, operands(raised, BinaryOp::Add)?);
                let fits = kept == rest && sum[0] == rest && is_same(sum[1], f.args(rest)[1]);
                fits.then_some((BinaryOp::Rem, rest))
            }
            (ir::Op::Binary(BinaryOp::Sub), &[quotient, flag]) => {
                let is_flag = matches!(f.op(flag), ir::Op::Cast(_));
                let rest = remainder_in(is_flag.then(|| f.args(flag)[0])?)?;
                let mut pairs = operands(quotient, BinaryOp::Div)?.iter().zip(f.args(rest));
                pairs.all(|(a, b)| is_same(*a, *b)).then_some((BinaryOp::Div, rest))
            }
            _ => None,
        }
    }

    /// A literal integer, or a cast of one.
    fn number(&self, node: Node) -> Option<i128> {
        let literal = match *self.f.op(node) {
            ir::Op::Cast(to) => self.f.literal(self.f.args(node)[0])?.cast(to),
            _ => self.f.literal(node)?,
        };
        literal.scalar().is_integer().then(|| literal.as_integer())
    }

    fn field(&mut self, whole: Node, index: usize) -> Option<Term> {
        let (f, args) = (self.f, self.f.args(whole));
        self.tests_left = self.tests_left.checked_sub(1)?;
        let sides = match *f.op(whole) {
            ir::Op::Struct => return self.term(args[index]),
            ir::Op::If { branches, .. } => branches.map(|it| f.result(it)),
            ir::Op::Select => [args[1], args[2]],
            _ => return None,
        };
        let [yes, no] = sides.map(|side| self.field(side, index));
        Some(chosen(self.term(args[0])?, yes?, no?))
    }

    /// - Before: `select(a, 0, select(!a & b, 1, 2))`
    /// - After: `case when a then 0 when b then 1 else 2 end`
    fn case(&mut self, mut node: Node) -> Option<Term> {
        let (f, mut failed, mut arms) = (self.f, Facts::new(), Vec::new());
        while let (ir::Op::Select, &[condition, yes, no]) = (f.op(node), f.args(node))
            && (arms.is_empty() || self.floored(node).is_none())
        {
            let mut passed = failed.clone();
            self.note(condition, true, &mut passed)?;
            arms.push((self.given(condition, &failed)?, self.given(yes, &passed)?));
            self.note(condition, false, &mut failed)?;
            node = no;
        }
        let otherwise = self.given(node, &failed)?;
        Some(arms.into_iter().rev().fold(otherwise, |rest, (when, then)| chosen(when, then, rest)))
    }

    fn note(&mut self, condition: Node, holds: bool, facts: &mut Facts) -> Option<()> {
        self.tests_left = self.tests_left.checked_sub(1)?;
        facts.push((condition, holds));
        let args = self.f.args(condition);
        match (self.f.op(condition), holds) {
            (ir::Op::Unary(UnaryOp::Not), _) => self.note(args[0], !holds, facts),
            (ir::Op::Binary(BinaryOp::And), true) | (ir::Op::Binary(BinaryOp::Or), false) => {
                args.iter().try_for_each(|arg| self.note(*arg, holds, facts))
            }
            _ => Some(()),
        }
    }

    /// Its term, in the rows of which the facts hold.
    fn given(&mut self, node: Node, facts: &Facts) -> Option<Term> {
        let (f, args) = (self.f, self.f.args(node));
        if facts.is_empty() || f.ty(node).as_scalar() != Some(Scalar::Bool) {
            return self.term(node);
        }
        self.tests_left = self.tests_left.checked_sub(1)?;
        if let Some((_, holds)) = facts.iter().find(|fact| fact.0 == node) {
            return Some(Term::truth(*holds));
        }
        match *f.op(node) {
            ir::Op::Unary(UnaryOp::Not) => self.given(args[0], facts).map(negation),
            ir::Op::Binary(op @ (BinaryOp::And | BinaryOp::Or)) => {
                Some(junction(op, self.given(args[0], facts)?, self.given(args[1], facts)?))
            }
            _ => self.term(node),
        }
    }
}

fn is_float(term: &Term) -> bool {
    matches!(term.ty(), DataType::Float(_))
}

fn truth(term: &Term) -> Option<bool> {
    if let Some(Value::Bool(truth)) = term.as_literal() { Some(*truth) } else { None }
}

fn negation(term: Term) -> Term {
    if *term.op() == Op::Not { term.args()[0].clone() } else { settled(term.negated()) }
}

fn junction(op: BinaryOp, a: Term, b: Term) -> Term {
    let decider = op == BinaryOp::Or;
    match (truth(&a), truth(&b)) {
        (Some(known), _) if known == decider => a,
        (_, Some(known)) if known != decider => a,
        (Some(_), _) | (_, Some(_)) => b,
        _ if decider => Term::any([a, b]),
        _ => Term::all([a, b]),
    }
}

fn chosen(when: Term, then: Term, otherwise: Term) -> Term {
    match (truth(&when), truth(&then), truth(&otherwise)) {
        (Some(true), ..) => then,
        (Some(false), ..) => otherwise,
        (_, Some(true), _) => junction(BinaryOp::Or, when, otherwise),
        (_, Some(false), _) => junction(BinaryOp::And, negation(when), otherwise),
        (.., Some(false)) => junction(BinaryOp::And, when, then),
        (.., Some(true)) => junction(BinaryOp::Or, negation(when), then),
        _ if then == otherwise => then,
        _ if *when.op() == Op::IsNull => first_arm(when.clone(), then, unfilled(otherwise, &when)),
        _ if *when.op() == Op::Not && *when.args()[0].op() == Op::IsNull => {
            first_arm(when.clone(), unfilled(then, &when.args()[0]), otherwise)
        }
        _ => first_arm(when, then, otherwise),
    }
}

/// For rows in which `is_null` is false.
///
/// - Before: `(case when x is null then 0 else x end) + 1`
/// - After: `x + 1`
fn unfilled(term: Term, is_null: &Term) -> Term {
    term.replace(&mut |part| match (part.op(), part.args()) {
        (Op::Case, [when, _, value]) if when == is_null => Some(value.clone()),
        _ => None,
    })
}

/// One `CASE`, with this arm before any that `otherwise` has.
pub(super) fn first_arm(when: Term, then: Term, otherwise: Term) -> Term {
    let is_case = *otherwise.op() == Op::Case && otherwise.label().is_none();
    let rest = if is_case { otherwise.args() } else { std::slice::from_ref(&otherwise) };
    Term::new(Op::Case, [when, then].into_iter().chain(rest.to_vec()), otherwise.ty().clone())
}

fn unary(op: UnaryOp, x: Term, ty: DataType) -> Option<Term> {
    if op == UnaryOp::Not {
        return Some(negation(x));
    }
    if is_float(&x) {
        return Some(settled(Term::new(Op::Unary(op), [x], ty)));
    }
    let zero = Term::literal(Value::Integer(0), ty.clone());
    let negated = binary(BinaryOp::Sub, zero, x.clone(), ty.clone())?;
    if op == UnaryOp::Neg { Some(negated) } else { binary(BinaryOp::Max, x, negated, ty) }
}

fn binary(op: BinaryOp, a: Term, b: Term, ty: DataType) -> Option<Term> {
    use BinaryOp::*;
    let known = b.as_literal().and_then(Value::as_integer);
    let is_number = matches!(b.as_literal(), Some(Value::Float(it)) if !it.is_nan());
    let op = match op {
        And | Or if ty == DataType::Bool => return Some(junction(op, a, b)),
        Xor if ty == DataType::Bool => Op::Compare(Ne),
        // In SQL's order NaN equals itself, and is above all numbers.
        Eq | Ne if is_number => Op::Compare(op),
        _ if is_float(&a) && (op.is_comparison() || matches!(op, Min | Max)) => Op::Bare(op),
        _ if is_float(&a) => Op::Arithmetic(op),
        _ if op.is_comparison() => Op::Compare(op),
        Div | Rem if known.is_none_or(|divisor| divisor < 1) => return None,
        Shl | Shr if known.is_none_or(|count| !(0..64).contains(&count)) => return None,
        _ => match bounds::of_arithmetic(op, a.bounds(), b.bounds()) {
            Some(exact) if bounds::contains(ty.bounds(), exact) => Op::Arithmetic(op),
            _ if ty == DataType::I64 && matches!(op, Add | Sub | Mul | Shl) => Op::Bare(op),
            _ => return None,
        },
    };
    Some(settled(Term::new(op, [a, b], ty)))
}
