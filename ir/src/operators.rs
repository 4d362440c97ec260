//! The operator table: each operator's spelling, operand types and meaning, given once.
//!
//! Integers are computed in 128 bits and wrapped. An `f32` is computed as an `f64` and rounded,
//! which is exact for `+ - * / sqrt` and the most accurate choice for the rest.

use std::fmt;

use crate::{FaultKind, Literal, Scalar};

/// The scalar types that an operator takes.
#[derive(Clone, Copy)]
enum Operands {
    Any,
    Bool,
    Bits,
    Number,
    Integer,
    Unsigned64,
    Float,
}

impl Operands {
    fn admit(self, scalar: Scalar) -> bool {
        match self {
            Operands::Any => true,
            Operands::Bool => scalar == Scalar::Bool,
            Operands::Bits => !scalar.is_float(),
            Operands::Number => scalar.is_number(),
            Operands::Integer => scalar.is_integer(),
            Operands::Unsigned64 => scalar == Scalar::U64,
            Operands::Float => scalar.is_float(),
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Operands::Any => "scalars",
            Operands::Bool => "bools",
            Operands::Bits => "integers or bools",
            Operands::Number => "numbers",
            Operands::Integer => "integers",
            Operands::Unsigned64 => "u64",
            Operands::Float => "f32 or f64",
        }
    }
}

/// What a row of the table may compute, as a literal of the operands' type unless it is a bool.
trait Outcome {
    fn literal(self, scalar: Scalar) -> Result<Literal, FaultKind>;

    fn wide(self) -> Result<i128, FaultKind>
    where
        Self: Sized,
    {
        self.literal(Scalar::I64).map(Literal::as_integer)
    }
}

impl Outcome for i128 {
    fn literal(self, scalar: Scalar) -> Result<Literal, FaultKind> {
        Ok(Literal::integer(scalar, self))
    }

    fn wide(self) -> Result<i128, FaultKind> {
        Ok(self)
    }
}

impl Outcome for Option<i128> {
    fn literal(self, scalar: Scalar) -> Result<Literal, FaultKind> {
        self.ok_or(FaultKind::DivisionByZero)?.literal(scalar)
    }

    fn wide(self) -> Result<i128, FaultKind> {
        self.ok_or(FaultKind::DivisionByZero)
    }
}

impl Outcome for f64 {
    fn literal(self, scalar: Scalar) -> Result<Literal, FaultKind> {
        Ok(Literal::float(scalar, self))
    }
}

impl Outcome for bool {
    fn literal(self, _: Scalar) -> Result<Literal, FaultKind> {
        Ok(self.into())
    }
}

macro_rules! operators {
    ($kind:ident $args:tt; $($op:ident $text:literal $operands:ident, $cost:literal
        $(, int: $int:expr)? $(, float: $float:expr)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($op),* }

        impl $kind {
            pub const ALL: &[$kind] = &[$($kind::$op),*];

            /// The symbol or function name in the text form.
            pub fn text(self) -> &'static str {
                match self { $($kind::$op => $text),* }
            }

            /// Roughly how many simple instructions it takes.
            pub fn cost(self) -> u32 {
                match self { $($kind::$op => $cost),* }
            }

            pub fn accepts(self, scalar: Scalar) -> bool {
                self.operands().admit(scalar)
            }

            /// The accepted types, in words.
            pub fn expects(self) -> &'static str {
                self.operands().describe()
            }

            fn operands(self) -> Operands {
                match self { $($kind::$op => Operands::$operands),* }
            }

            /// The operator's meaning on operands of type `i128`, which takes what `i64` does.
            pub fn apply_wide<const N: usize>(self, args: [i128; N]) -> Result<i128, FaultKind> {
                let &$args = &args[..] else { unreachable!() };
                match self {
                    $($($kind::$op => ($int).wide(),)?)*
                    _ => unreachable!("`{self}` does not take i128"),
                }
            }

            /// The operator's meaning, on operands of one type that it [accepts](Self::accepts).
            #[allow(unused_parens)]
            pub fn apply<const N: usize>(self, args: [Literal; N]) -> Result<Literal, FaultKind> {
                let scalar = args[0].scalar();
                match (self, scalar.is_float()) {
                    $(
                        $(($kind::$op, false) => {
                            let &$args = &args.map(Literal::as_integer)[..] else { unreachable!() };
                            ($int).literal(scalar)
                        })?
                        $(($kind::$op, true) => {
                            let &$args = &args.map(Literal::as_float)[..] else { unreachable!() };
                            ($float).literal(scalar)
                        })?
                    )*
                    _ => unreachable!("`{self}` does not take {scalar}"),
                }
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(self.text())
            }
        }
    };
}

operators! { BinaryOp [a, b];
    Add "+"   Number, 1,  int: a.wrapping_add(b), float: a + b;
    Sub "-"   Number, 1,  int: a.wrapping_sub(b), float: a - b;
    Mul "*"   Number, 1,  int: a.wrapping_mul(b), float: a * b;
    Div "/"   Number, 8,  int: (b != 0).then(|| a.wrapping_div(b)),  float: a / b;
    Rem "%"   Number, 12, int: (b != 0).then(|| a.wrapping_rem(b)),  float: a % b;
    And "&"   Bits,   1,  int: a & b;
    Or  "|"   Bits,   1,  int: a | b;
    Xor "^"   Bits,   1,  int: a ^ b;
    Shl "<<"  Integer, 1, int: shift_left(a, b);
    Shr ">>"  Integer, 1, int: a >> shift_count(b);
    MulHigh "mulhigh" Unsigned64, 8, int: ((a as u128 * b as u128) >> 64) as i128;
    CopySign "copysign" Float, 2,                 float: a.copysign(b);
    Min "min" Number, 2,  int: a.min(b),          float: minimum(a, b);
    Max "max" Number, 2,  int: a.max(b),          float: -minimum(-a, -b);
    Pow "pow" Float,  70,                         float: a.powf(b);
    Eq  "=="  Any,    1,  int: a == b,            float: a == b;
    Ne  "!="  Any,    1,  int: a != b,            float: a != b;
    Lt  "<"   Number, 1,  int: a < b,             float: a < b;
    Le  "<="  Number, 1,  int: a <= b,            float: a <= b;
    Gt  ">"   Number, 1,  int: a > b,             float: a > b;
    Ge  ">="  Number, 1,  int: a >= b,            float: a >= b;
}

operators! { UnaryOp [x];
    Neg  "-"    Number, 1,  int: x.wrapping_neg(),      float: -x;
    Not  "!"    Bool,   1,  int: x == 0;
    Abs  "abs"  Number, 1,  int: x.wrapping_abs(), float: x.abs();
    Floor "floor" Float, 1, float: x.floor();
    Ceil "ceil" Float,  1,  float: x.ceil();
    Trunc "trunc" Float, 1, float: x.trunc();
    Round "round" Float, 1, float: x.round_ties_even();
    Sqrt "sqrt" Float,  12, float: x.sqrt();
    Exp  "exp"  Float,  20, float: libm::exp(x);
    Log  "log"  Float,  30, float: libm::log(x);
    Sin  "sin"  Float,  25, float: libm::sin(x);
    Cos  "cos"  Float,  25, float: libm::cos(x);
    Tan  "tan"  Float,  45, float: libm::tan(x);
    Asin "asin" Float,  40, float: libm::asin(x);
    Acos "acos" Float,  40, float: libm::acos(x);
    Atan "atan" Float,  40, float: libm::atan(x);
    Sinh "sinh" Float,  40, float: libm::sinh(x);
    Cosh "cosh" Float,  35, float: libm::cosh(x);
    Tanh "tanh" Float,  40, float: libm::tanh(x);
    Erf  "erf"  Float,  60, float: libm::erf(x);
}

/// A count that is negative or past the width shifts every bit out.
fn shift_count(count: i128) -> u32 {
    (count as u128).min(127) as u32
}

fn shift_left(bits: i128, count: i128) -> i128 {
    if count as u128 > 127 { 0 } else { bits << count }
}

/// Propagates NaN and puts `-0.0` below `0.0`, so that the order of a reduction cannot matter.
fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_le()) { a } else { b }
}

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge)
    }

    pub fn commutes(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | And | Or | Xor | Min | Max | Eq | Ne)
    }
}

/// How a `merger` or `vecmerger` combines items. Each is associative and commutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MergeOp {
    Add,
    Mul,
    Min,
    Max,
}

impl MergeOp {
    pub const ALL: &[MergeOp] = &[MergeOp::Add, MergeOp::Mul, MergeOp::Min, MergeOp::Max];

    pub fn binary(self) -> BinaryOp {
        match self {
            MergeOp::Add => BinaryOp::Add,
            MergeOp::Mul => BinaryOp::Mul,
            MergeOp::Min => BinaryOp::Min,
            MergeOp::Max => BinaryOp::Max,
        }
    }

    /// The identity among `i128`.
    pub fn wide_identity(self) -> i128 {
        self.identity(Scalar::F64).as_float() as i128
    }

    pub fn identity(self, scalar: Scalar) -> Literal {
        // Infinities saturate to an integer type's extremes.
        let value = match self {
            MergeOp::Add => 0.0,
            MergeOp::Mul => 1.0,
            MergeOp::Min => f64::INFINITY,
            MergeOp::Max => f64::NEG_INFINITY,
        };
        Literal::float(scalar, value)
    }
}

impl fmt::Display for MergeOp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.binary().fmt(out)
    }
}
