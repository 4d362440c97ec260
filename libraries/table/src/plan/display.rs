//! Terms as people read them, much as SQL would write them. A very large one is cut short.

use std::fmt::{self, Write};

use spelter::ir::{BinaryOp, UnaryOp, deeper};

use crate::term::{Op, Subquery, Term};
use crate::{Class, DataType, Value, functions};

/// Terms share their parts, so that the whole text could be of exponential length.
const MOST_PARTS: u32 = 200;
const MOST_LISTED: usize = 12;
const MOST_LABEL_BYTES: usize = 120;

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Printer { out, parts_left: MOST_PARTS }.term(self, Binding::Or)
    }
}

impl Term {
    /// Has it printed as a call, if it is a kernel, or a formula much deeper than these arguments.
    pub(crate) fn shown_as_call(self, name: &str, args: &[Term]) -> Term {
        let is_short = self.depth() <= args.iter().map(Term::depth).max().unwrap_or(0) + 2;
        if is_short && !matches!(self.op(), Op::Kernel(it) if it.name() != name) {
            return self;
        }
        let args: Vec<String> = args.iter().take(MOST_LISTED).map(Term::to_string).collect();
        let mut args = args.join(", ");
        if args.len() > MOST_LABEL_BYTES {
            args.replace_range(args.floor_char_boundary(MOST_LABEL_BYTES).., "...");
        }
        self.labelled(&format!("{name}({args})"))
    }
}

/// How tightly an operation holds its operands.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Bits,
    Sum,
    Product,
    Call,
}

struct Printer<'a, 'b> {
    out: &'a mut fmt::Formatter<'b>,
    parts_left: u32,
}

fn binding(op: &Op) -> Binding {
    use BinaryOp::*;
    match op {
        Op::Or => Binding::Or,
        Op::And => Binding::And,
        Op::Not => Binding::Not,
        Op::Compare(_) | Op::Same | Op::IsNull | Op::In(_) | Op::Subquery(Subquery::Any(_), _) => {
            Binding::Comparison
        }
        Op::Bare(op) if op.is_comparison() => Binding::Comparison,
        Op::Arithmetic(And | Or | Xor | Shl | Shr) | Op::Bare(Shl) => Binding::Bits,
        Op::Arithmetic(Add | Sub) | Op::Bare(Add | Sub) => Binding::Sum,
        Op::Arithmetic(Mul | Div | Rem) | Op::Bare(Mul) => Binding::Product,
        _ => Binding::Call,
    }
}

fn symbol(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Eq => "=",
        BinaryOp::Ne => "<>",
        _ => op.text(),
    }
}

impl Printer<'_, '_> {
    /// In parentheses if it binds less tightly than `least`.
    fn term(&mut self, term: &Term, least: Binding) -> fmt::Result {
        let Some(parts_left) = self.parts_left.checked_sub(1) else {
            return self.out.write_str("...");
        };
        self.parts_left = parts_left;
        if let Some(label) = term.label() {
            return self.out.write_str(label);
        }
        if binding(term.op()) >= least {
            return deeper(|| self.bare(term));
        }
        self.out.write_char('(')?;
        deeper(|| self.bare(term))?;
        self.out.write_char(')')
    }

    fn bare(&mut self, term: &Term) -> fmt::Result {
        let args = term.args();
        match term.op() {
            Op::Column(column) => self.out.write_str(&column.name),
            Op::Literal(value) => self.literal(value, term.ty()),
            Op::Unary(UnaryOp::Neg) => self.prefix("-", &args[0], Binding::Call),
            Op::Not => self.prefix("not ", &args[0], Binding::Not),
            Op::Unary(op) => self.call(op.text(), args),
            Op::Arithmetic(op) | Op::Bare(op) => match binding(term.op()) {
                Binding::Comparison => self.list(args, &format!(" {op} "), Binding::Bits),
                Binding::Call => self.call(op.text(), args),
                own => {
                    self.term(&args[0], own)?;
                    let tighter =
                        if own < Binding::Product { Binding::Product } else { Binding::Call };
                    self.prefix(&format!(" {op} "), &args[1], tighter)
                }
            },
            Op::Floored(BinaryOp::Div) => self.call("floor_div", args),
            Op::Floored(_) => self.call("floor_mod", args),
            Op::Convert => {
                self.term(&args[0], Binding::Call)?;
                write!(self.out, "::{}", term.ty())
            }
            Op::Compare(op) => self.list(args, &format!(" {} ", symbol(*op)), Binding::Bits),
            Op::Same => self.list(args, " is not distinct from ", Binding::Bits),
            Op::And => self.list(args, " and ", Binding::And),
            Op::Or => self.list(args, " or ", Binding::Not),
            Op::IsNull => {
                self.term(&args[0], Binding::Bits)?;
                self.out.write_str(" is null")
            }
            Op::Case => self.case(args),
            Op::In(values) => self.membership(&args[0], values),
            Op::Dense => self.call("within_2^53", args),
            Op::Length => self.call("length", args),
            Op::Element { .. } => self.call("element", args),
            Op::Kernel(fragment) => {
                let scalars = args.iter().filter(|arg| *arg.ty() != DataType::Binary);
                self.call(fragment.name(), &scalars.cloned().collect::<Vec<_>>())
            }
            Op::Native(native) if native.name().contains(' ') => {
                self.call(&format!("[{}]", native.name()), args)
            }
            Op::Native(native) => self.call(native.name(), args),
            Op::Subquery(Subquery::Scalar, _) => self.out.write_str("(subquery)"),
            Op::Subquery(Subquery::Exists, _) => self.out.write_str("exists (subquery)"),
            Op::Subquery(Subquery::Any(op), _) => {
                self.term(&args[0], Binding::Bits)?;
                write!(self.out, " {} any (subquery)", symbol(*op))
            }
        }
    }

    fn literal(&mut self, value: &Value, ty: &DataType) -> fmt::Result {
        if value.is_null() {
            return self.out.write_str("null");
        }
        if let (Value::Bytes(bytes), DataType::Tensor(tensor)) = (value, ty) {
            return self.out.write_str(&functions::summary(*tensor, bytes));
        }
        let text = functions::display(value, ty);
        let is_bare = matches!(ty.class(), Class::Bool | Class::Float(_))
            || matches!(ty, DataType::Integer(_) | DataType::HugeInt | DataType::Decimal { .. });
        if is_bare {
            self.out.write_str(&text)
        } else {
            write!(self.out, "'{}'", text.replace('\'', "''"))
        }
    }

    fn prefix(&mut self, text: &str, operand: &Term, least: Binding) -> fmt::Result {
        self.out.write_str(text)?;
        self.term(operand, least)
    }

    fn list(&mut self, terms: &[Term], separator: &str, least: Binding) -> fmt::Result {
        for (position, term) in terms.iter().enumerate() {
            let is_spent = self.parts_left == 0;
            self.prefix(if position == 0 { "" } else { separator }, term, least)?;
            if is_spent {
                break;
            }
        }
        Ok(())
    }

    fn call(&mut self, name: &str, args: &[Term]) -> fmt::Result {
        write!(self.out, "{name}(")?;
        self.list(args, ", ", Binding::Or)?;
        self.out.write_char(')')
    }

    fn case(&mut self, args: &[Term]) -> fmt::Result {
        self.out.write_str("case")?;
        for branch in args.chunks(2) {
            let is_spent = self.parts_left == 0;
            self.out.write_str(if branch.len() == 2 { " when " } else { " else " })?;
            self.list(branch, " then ", Binding::Or)?;
            if is_spent {
                break;
            }
        }
        self.out.write_str(" end")
    }

    fn membership(&mut self, item: &Term, values: &[Value]) -> fmt::Result {
        self.term(item, Binding::Bits)?;
        self.out.write_str(" in (")?;
        for (position, value) in values.iter().take(MOST_LISTED).enumerate() {
            self.out.write_str(if position == 0 { "" } else { ", " })?;
            self.literal(value, item.ty())?;
        }
        if values.len() > MOST_LISTED {
            write!(self.out, ", and {} more", values.len() - MOST_LISTED)?;
        }
        self.out.write_char(')')
    }
}
