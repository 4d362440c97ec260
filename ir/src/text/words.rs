//! The reserved words and infix operators. Scalars and maths come from the IR's own tables.

use super::Parsed;
use super::lexer::{Lexer, Token};
use crate::{BinaryOp, Op, Scalar, UnaryOp};

/// A form whose arguments are all in one list.
#[derive(Clone, Debug, PartialEq)]
pub enum Builtin {
    /// One node, over the values of the arguments.
    Node(Op),
    Vector,
    If {
        predicate: Option<bool>,
    },
    For,
    Iterate,
    Sort,
    Len,
    Zip,
    Iter,
    RangeIter,
}

pub enum Reserved {
    /// With the numbers of arguments that it may take; any but zero if the list is empty.
    Function(Builtin, &'static [usize]),
    Scalar(Scalar),
    Builder,
    Bool(bool),
    Keyword,
    /// Called like a macro, and listed in `routines`.
    Routine,
}

pub fn reserved(word: &str) -> Option<Reserved> {
    let node = |op, arity| Reserved::Function(Builtin::Node(op), arity);
    Some(match word {
        "if" => Reserved::Function(Builtin::If { predicate: None }, &[3]),
        "for" => Reserved::Function(Builtin::For, &[3]),
        "iterate" => Reserved::Function(Builtin::Iterate, &[2]),
        "sort" => Reserved::Function(Builtin::Sort, &[2]),
        "len" => Reserved::Function(Builtin::Len, &[1]),
        "zip" => Reserved::Function(Builtin::Zip, &[]),
        "iter" => Reserved::Function(Builtin::Iter, &[1, 4]),
        "rangeiter" => Reserved::Function(Builtin::RangeIter, &[3]),
        "select" => node(Op::Select, &[3]),
        "assert" => node(Op::Assert, &[1]),
        "lookup" => node(Op::Lookup, &[2]),
        "slice" => node(Op::Slice, &[3]),
        "merge" => node(Op::Merge, &[2]),
        "result" => node(Op::Result, &[1]),
        "appender" | "merger" | "vecmerger" | "dictmerger" | "groupmerger" => Reserved::Builder,
        "true" | "false" => Reserved::Bool(word == "true"),
        "let" | "macro" | "type" | "vec" | "dict" | "simd" | "cudf" | "deserialize" => {
            Reserved::Keyword
        }
        "nditer" | "simditer" | "fringeiter" | "broadcast" | "serialize" | "keyexists"
        | "optlookup" | "tovec" => Reserved::Routine,
        _ if unreserved_node(word).is_some() => return None,
        _ => {
            if let Some(&scalar) = Scalar::ALL.iter().find(|scalar| scalar.name() == word) {
                Reserved::Scalar(scalar)
            } else if let Some(&op) = UnaryOp::ALL.iter().find(|op| op.text() == word) {
                node(Op::Unary(op), &[1])
            } else {
                node(Op::Binary(*BinaryOp::ALL.iter().find(|op| op.text() == word)?), &[2])
            }
        }
    })
}

/// A node that Weld lacks, and its number of arguments. Weld's programs may use the name.
pub fn unreserved_node(word: &str) -> Option<(Op, usize)> {
    Some(match word {
        "abs" => (Op::Unary(UnaryOp::Abs), 1),
        "floor" => (Op::Unary(UnaryOp::Floor), 1),
        "ceil" => (Op::Unary(UnaryOp::Ceil), 1),
        "trunc" => (Op::Unary(UnaryOp::Trunc), 1),
        "round" => (Op::Unary(UnaryOp::Round), 1),
        "copysign" => (Op::Binary(BinaryOp::CopySign), 2),
        "mulhigh" => (Op::Binary(BinaryOp::MulHigh), 2),
        "fma" => (Op::Fma, 3),
        "i128" => (Op::Widen, 1),
        "peek" => (Op::Peek, 1),
        "peek_at" => (Op::Peek, 2),
        _ => return None,
    })
}

/// Takes a name that the program is about to define.
pub fn new_name<'s>(lexer: &mut Lexer<'s>) -> Parsed<&'s str> {
    let Token::Word(name) = lexer.token else { return Err(lexer.unexpected("a name")) };
    if reserved(name).is_some() {
        return Err(lexer.error(format!("`{name}` is a reserved word, so it cannot be a name")));
    }
    lexer.advance()?;
    Ok(name)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Infix {
    Strict(BinaryOp),
    AndAlso,
    OrElse,
}

impl Infix {
    pub fn of(symbol: &str) -> Option<Infix> {
        match symbol {
            "&&" => Some(Infix::AndAlso),
            "||" => Some(Infix::OrElse),
            _ => BinaryOp::ALL.iter().find(|op| op.text() == symbol).map(|&op| Infix::Strict(op)),
        }
    }

    /// Higher binds tighter. Operators that are written as calls have none.
    pub fn level(self) -> Option<u8> {
        use BinaryOp::*;
        Some(match self {
            Infix::OrElse => 1,
            Infix::AndAlso => 2,
            Infix::Strict(Or) => 3,
            Infix::Strict(Xor) => 4,
            Infix::Strict(And) => 5,
            Infix::Strict(Eq | Ne) => 6,
            Infix::Strict(Lt | Le | Gt | Ge) => 7,
            Infix::Strict(Shl | Shr) => 8,
            Infix::Strict(Add | Sub) => 9,
            Infix::Strict(Mul | Div | Rem) => 10,
            Infix::Strict(Min | Max | Pow | MulHigh | CopySign) => return None,
        })
    }
}
