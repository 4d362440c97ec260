//! Drops a kernel's checks where the bounds of its columns show that none can fail.
//!
//! - Before: `f(x)`, where `f` is `assert(!(x + 1 <= 0)); log(x + 1)` and no `x` is negative
//! - After: `log(x + 1)`
//!
//! Rounding keeps order, so arithmetic on the ends of ranges bounds that on all within them.

use spelter::ir::{self, BinaryOp, Function, UnaryOp, Value as Node};
use spelter::{Fragment, Scalar};

use super::comprehension::{Body, Definition};
use crate::functions::unchecked;
use crate::storage::{Batch, Vector};
use crate::term::{Op, Term};
use crate::{DataType, Value};

/// How far into an argument its bounds are followed.
const MOST_DEPTH: u32 = 6;
/// Doubles hold all integers below this.
const DENSE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The least and the greatest that a number can be, unless it is NaN. False is 0, and true is 1.
#[derive(Clone, Copy, PartialEq)]
struct Range(f64, f64);

const ANY: Range = Range(f64::NEG_INFINITY, f64::INFINITY);
const TRUE: Range = Range(1.0, 1.0);

impl Range {
    fn around(ends: impl IntoIterator<Item = f64>) -> Range {
        let alone = |end: f64| if end.is_nan() { ANY } else { Range(end, end) };
        ends.into_iter().map(alone).reduce(Range::hull).unwrap_or(ANY)
    }

    fn hull(self, other: Range) -> Range {
        Range(self.0.min(other.0), self.1.max(other.1))
    }

    fn truth(may_be_false: bool, may_be_true: bool) -> Range {
        Range(f64::from(!may_be_false), f64::from(may_be_true))
    }

    /// What is left of it for a result of this type, which may wrap or be rounded again.
    fn held_as(self, scalar: Option<Scalar>) -> Range {
        match scalar {
            Some(Scalar::Bool) => Range(self.0.max(0.0), self.1.min(1.0)),
            Some(Scalar::F64) => self,
            Some(Scalar::I64) if -DENSE < self.0 && self.1 < DENSE => self,
            _ => ANY,
        }
    }

    fn unary(self, op: UnaryOp) -> Range {
        // Maths functions may be out by an ulp or two.
        let loosely = |Range(least, greatest)| {
            let slack = |end: f64| 8.0 * f64::EPSILON * end.abs() + f64::MIN_POSITIVE;
            Range::around([least - slack(least), greatest + slack(greatest)])
        };
        let Range(least, greatest) = self;
        match op {
            UnaryOp::Neg => Range(-greatest, -least),
            UnaryOp::Abs => Range(least.max(-greatest).max(0.0), greatest.max(-least)),
            UnaryOp::Sqrt => Range::around([least.max(0.0), greatest].map(f64::sqrt)),
            UnaryOp::Exp => loosely(Range::around([least, greatest].map(libm::exp))),
            UnaryOp::Log => loosely(Range::around([least, greatest].map(libm::log))),
            UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tanh => loosely(Range(-1.0, 1.0)),
            _ => ANY,
        }
    }

    /// `ty` is that of the operands. They are `twins` if they are one value.
    fn binary(self, op: BinaryOp, other: Range, ty: Option<Scalar>, twins: bool) -> Range {
        use BinaryOp::*;
        let (Range(a, b), Range(c, d)) = (self, other);
        let (is_float, may_tie) = (ty.is_some_and(Scalar::is_float), a <= d && c <= b);
        let is_finite = [a, b, c, d].iter().all(|end| end.is_finite());
        match op {
            And if ty == Some(Scalar::Bool) => Range(a.min(c), b.min(d)),
            Or if ty == Some(Scalar::Bool) => Range(a.max(c), b.max(d)),
            // With a NaN, all but `!=` are false.
            Lt => Range::truth(is_float || b >= c, a < d),
            Le => Range::truth(is_float || b > c, a <= d),
            Gt => other.binary(Lt, self, ty, twins),
            Ge => other.binary(Le, self, ty, twins),
            Eq => Range::truth(true, may_tie),
            Ne => Range::truth(may_tie, true),
            Sub if twins => Range(0.0, 0.0),
            _ if !is_finite => ANY,
            Add => Range::around([a + c, b + d]),
            Sub => Range::around([a - d, b - c]),
            Mul if twins => Range::around([a, b, 0f64.max(a).min(b)].map(|end| end * end)),
            Mul => Range::around([a * c, a * d, b * c, b * d]),
            Div if is_float && (c > 0.0 || d < 0.0) => Range::around([a / c, a / d, b / c, b / d]),
            _ => ANY,
        }
    }
}

/// The same call as plain terms, if it is a simple one that cannot fail on these rows.
pub(super) fn without_checks(call: &Term, body: &Body, batches: &[Batch]) -> Option<Term> {
    let (Op::Kernel(fragment), args) = (call.op(), call.args()) else { return None };
    if fragment.is_total() || args.iter().any(Term::may_fault) {
        return None;
    }
    let ranges: Vec<Range> = args.iter().map(|it| of_term(it, body, batches, MOST_DEPTH)).collect();
    let is_safe = ranges.iter().any(|it| *it != ANY) && passes_all_checks(fragment, &ranges);
    is_safe.then(|| unchecked(fragment, args))?.map(|term| term.labelled(fragment.name()))
}

fn of_vector(vector: &Vector) -> Range {
    match (&vector.ty, vector.facts.float_bounds, vector.facts.bounds) {
        (DataType::Float(_), Some((least, greatest)), _) => Range(least, greatest),
        (DataType::Integer(_), _, Some((least, greatest))) => {
            Range(least as f64, greatest as f64).held_as(Some(Scalar::I64))
        }
        _ => ANY,
    }
}

fn of_term(term: &Term, body: &Body, batches: &[Batch], depth: u32) -> Range {
    let (DataType::Float(scalar) | DataType::Integer(scalar), 1..) = (term.ty(), depth) else {
        return ANY;
    };
    let own = |arg| of_term(arg, body, batches, depth - 1);
    match (term.op(), term.args()) {
        (Op::Column(column), _) => match body.definitions.get(column) {
            Some(&Definition::Field(field)) => {
                let each = batches.iter().map(|batch| of_vector(&batch.columns[field]));
                each.reduce(Range::hull).unwrap_or(ANY)
            }
            Some(Definition::Fetched { vector, .. }) => of_vector(vector),
            _ => ANY,
        },
        (&Op::Literal(Value::Float(it)), _) => Range::around([it]).held_as(Some(*scalar)),
        (&Op::Literal(Value::Integer(it)), _) => {
            Range::around([it as f64]).held_as(Some(Scalar::I64))
        }
        (Op::Convert, [x]) if *scalar == Scalar::F64 => own(x),
        (Op::Convert, [x]) if matches!(x.ty(), DataType::Integer(_)) => {
            own(x).held_as(Some(*scalar))
        }
        (&Op::Arithmetic(op), [a, b]) if *scalar == Scalar::F64 => {
            own(a).binary(op, own(b), Some(*scalar), false)
        }
        _ => ANY,
    }
}

fn passes_all_checks(fragment: &Fragment, args: &[Range]) -> bool {
    let f = fragment.function();
    let (mut ranges, mut all_pass) = (vec![ANY; f.value_count()], true);
    f.params(f.body()).iter().zip(args).for_each(|(param, arg)| ranges[param.index()] = *arg);
    f.walk(f.body(), &mut |node| {
        ranges[node.index()] = of_node(f, node, &ranges).held_as(f.ty(node).as_scalar());
        all_pass &= *f.op(node) != ir::Op::Assert || ranges[f.args(node)[0].index()] == TRUE;
    });
    all_pass
}

fn of_node(f: &Function, node: Node, ranges: &[Range]) -> Range {
    let own = |arg: Node| ranges[arg.index()];
    let scalar = |of: Node| f.ty(of).as_scalar();
    let is_float = |of: Node| scalar(of).is_some_and(Scalar::is_float);
    match (f.op(node), f.args(node)) {
        (ir::Op::Literal(it), _) if is_float(node) => Range::around([it.as_float()]),
        (ir::Op::Literal(it), _) => Range::around([it.as_integer() as f64]),
        (ir::Op::Unary(UnaryOp::Not), &[x]) if scalar(x) == Some(Scalar::Bool) => {
            Range(1.0 - own(x).1, 1.0 - own(x).0)
        }
        (&ir::Op::Unary(op), &[x]) => own(x).unary(op),
        (&ir::Op::Binary(op), &[a, b]) => own(a).binary(op, own(b), scalar(a), a == b),
        (ir::Op::Cast(Scalar::F64), &[x]) => own(x),
        (ir::Op::Cast(Scalar::I64), &[x]) if !is_float(x) => own(x),
        (ir::Op::Select, &[_, yes, no]) => own(yes).hull(own(no)),
        _ => ANY,
    }
}
