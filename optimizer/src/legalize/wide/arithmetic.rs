//! Each operator and cast of `i128`, as an expression over the functions of `arithmetic.weld`.

use rustc_hash::FxHashMap;
use spelter_ir::{BinaryOp, Function, Op, Region, Scalar, UnaryOp, Value, text};

use crate::Built;
use crate::rewriter::Rewriter;

const FUNCTIONS: &str = include_str!("arithmetic.weld");

/// The expressions that have been parsed, by their parameters and their text.
#[derive(Default)]
pub(super) struct Arithmetic(FxHashMap<(String, String), Function>);

impl Arithmetic {
    pub fn unary(&mut self, r: &mut Rewriter, op: UnaryOp, operand: Value) -> Built {
        let expression = match op {
            UnaryOp::Neg => "subtract(zero, a)",
            UnaryOp::Abs => "magnitude(a)",
            _ => unreachable!("`{op}` does not take i128"),
        };
        self.apply(r, expression, &[operand])
    }

    pub fn binary(&mut self, r: &mut Rewriter, op: BinaryOp, operands: &[Value]) -> Built {
        use BinaryOp::*;
        let expression = match op {
            Add => "add(a, b)",
            Sub => "subtract(a, b)",
            Mul => "multiply(a, b)",
            Div => "negate_if((a.$1 ^ b.$1) < 0L, divide(magnitude(a), magnitude(b)).$0)",
            Rem => "negate_if(a.$1 < 0L, divide(magnitude(a), magnitude(b)).$1)",
            And | Or | Xor => &format!("{{a.$0 {op} b.$0, a.$1 {op} b.$1}}"),
            Shl => "shift_left(a, shift_count(b))",
            Shr => "shift_right(a, shift_count(b))",
            Min => "select(less(a, b), a, b)",
            Max => "select(less(a, b), b, a)",
            Eq => "equal(a, b)",
            Ne => "!(equal(a, b))",
            Lt => "less(a, b)",
            Le => "!(less(b, a))",
            Gt => "less(b, a)",
            Ge => "!(less(a, b))",
            MulHigh | CopySign | Pow => unreachable!("`{op}` does not take i128"),
        };
        self.apply(r, expression, operands)
    }

    pub fn widen(&mut self, r: &mut Rewriter, from: Scalar, operand: Value) -> Built {
        let expression = match from {
            _ if from.is_float() => "from_float(f64(a))",
            _ if from.is_signed() => "{u64(i64(a)), i64(a) >> 63L}",
            _ => "{u64(a), 0L}",
        };
        self.apply(r, expression, &[operand])
    }

    pub fn narrow(&mut self, r: &mut Rewriter, to: Scalar, operand: Value) -> Built {
        let expression = match to {
            Scalar::Bool => "!(equal(a, zero))",
            _ if to.is_float() => &format!(
                "let parts = leading(magnitude(a)); let x = {to}(parts.$0) * {to}(parts.$1);
                 select(a.$1 < 0L, -x, x)"
            ),
            _ => &format!("{to}(a.$0)"),
        };
        self.apply(r, expression, &[operand])
    }

    /// Emits an expression of `a` and `b`. Its nodes take the place that is being blamed.
    fn apply(&mut self, r: &mut Rewriter, expression: &str, args: &[Value]) -> Built {
        let param = |(name, &arg)| format!("{name}: {}", r.ty(arg));
        let params = ["a", "b"].iter().zip(args).map(param).collect::<Vec<_>>().join(", ");
        let f = self.0.entry((params, expression.into())).or_insert_with_key(|(params, _)| {
            let source = format!("|{params}| {FUNCTIONS} {expression}");
            text::parse(&source).expect("the tests parse every expression")
        });
        splice(r, f, f.body(), args, &mut FxHashMap::default())
    }
}

/// Emits a region of another function, which has no `for` or `sort`.
fn splice(
    r: &mut Rewriter,
    f: &Function,
    region: Region,
    args: &[Value],
    copies: &mut FxHashMap<Value, Value>,
) -> Built {
    copies.extend(f.params(region).iter().copied().zip(args.iter().copied()));
    for &value in f.nodes(region) {
        let args: Vec<_> = f.args(value).iter().map(|arg| copies[arg]).collect();
        let copy = match *f.op(value) {
            Op::If { branches, predicate } => r.branch(args[0], predicate, |r, taken| {
                splice(r, f, branches[usize::from(!taken)], &[], copies)
            }),
            Op::Iterate(body) => {
                r.iterate(args[0], |r, state| splice(r, f, body, &[state], copies))
            }
            ref op => r.emit(op.clone(), &args),
        }?;
        copies.insert(value, copy);
    }
    Ok(copies[&f.result(region)])
}
