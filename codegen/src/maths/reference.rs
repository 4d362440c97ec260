//! The interpreter's own functions, as slow paths that are called for one lane at a time.

use spelter_ir::{BinaryOp, Literal, Scalar, UnaryOp};

use crate::emit::{Lanewise, Val};

/// For floats like `x`.
pub(super) fn unary(op: UnaryOp, x: Val) -> Lanewise {
    let function = |[x, ..]: [u64; 3], code| {
        bits_of(UnaryOp::ALL[code as usize / 2].apply([operand(x, code)]))
    };
    Lanewise { function, code: op as u64 * 2 + u64::from(x.kind.is_long()) }
}

pub(super) fn binary(op: BinaryOp, x: Val) -> Lanewise {
    let function = |[a, b, _]: [u64; 3], code| {
        bits_of(BinaryOp::ALL[code as usize / 2].apply([operand(a, code), operand(b, code)]))
    };
    Lanewise { function, code: op as u64 * 2 + u64::from(x.kind.is_long()) }
}

fn operand(bits: u64, code: u64) -> Literal {
    Literal::from_bits(if code % 2 == 1 { Scalar::F64 } else { Scalar::F32 }, bits)
}

fn bits_of<E>(result: Result<Literal, E>) -> u64 {
    result.map_or(0, Literal::bits)
}
