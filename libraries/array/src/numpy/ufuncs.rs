//! The table of ufuncs. Each is a static with NumPy's name in capitals.

use spelter::MergeOp;
use spelter::ir::BinaryOp::*;
use spelter::ir::UnaryOp::*;

use super::formula::Formula::{Arithmetic, Maths};
use super::ufunc::Meaning::{self, *};
use super::ufunc::Reduction::*;
use super::ufunc::Rule::*;
use super::ufunc::Ufunc;

const fn rule(name: &'static str) -> Meaning {
    Of(Arithmetic(name))
}

/// Meanings for bools, unsigned integers, signed integers and floats.
const fn numbers(of_bools: Meaning, meaning: Meaning) -> [Meaning; 4] {
    [of_bools, meaning, meaning, meaning]
}

const fn integers(of_bools: Meaning, meaning: Meaning) -> [Meaning; 4] {
    [of_bools, meaning, meaning, Absent]
}

const fn floats(meaning: Meaning) -> [Meaning; 4] {
    others(Absent, meaning)
}

const fn others(meaning: Meaning, of_floats: Meaning) -> [Meaning; 4] {
    [meaning, meaning, meaning, of_floats]
}

const fn maths(name: &'static str) -> [Meaning; 4] {
    floats(Of(Maths(name)))
}

macro_rules! ufuncs {
    (@or $default:expr, $given:expr) => { $given };
    (@or $default:expr) => { $default };
    ($($item:ident $name:literal $arity:literal $($rule:ident)?: $meanings:expr $(, $reduction:expr)?;)*) => {
        $(pub static $item: Ufunc = Ufunc {
            name: $name,
            arity: $arity,
            rule: ufuncs!(@or Usual $(, $rule)?),
            meanings: $meanings,
            reduction: ufuncs!(@or Ordered $(, $reduction)?),
        };)*

        pub(super) static ALL: &[&Ufunc] = &[$(&$item),*];

        pub(super) fn named(name: &str) -> Option<&'static Ufunc> {
            match name {
                $($name => Some(&$item),)*
                _ => None,
            }
        }
    };
}

ufuncs! {
    // static, name, operands, rule: meanings, reduction
    ADD "add" 2: numbers(Binary(Or), Binary(Add)), Merging(MergeOp::Add);
    SUBTRACT "subtract" 2: numbers(Refused, Binary(Sub));
    MULTIPLY "multiply" 2: numbers(Binary(And), Binary(Mul)), Merging(MergeOp::Mul);
    DIVIDE "divide" 2 TrueDivision: floats(Binary(Div));
    FLOOR_DIVIDE "floor_divide" 2: [
        Absent,
        Quotient(Arithmetic("unsigned_floor_divide")),
        Quotient(Arithmetic("signed_floor_divide")),
        rule("float_floor_divide"),
    ];
    REMAINDER "remainder" 2: [
        Absent,
        Rest(Arithmetic("integer_fmod")),
        Rest(Arithmetic("signed_remainder")),
        rule("float_remainder"),
    ];
    FMOD "fmod" 2: [Absent, Rest(Arithmetic("integer_fmod")), rule("integer_fmod"), Binary(Rem)];
    POWER "power" 2: numbers(Absent, Power);
    FLOAT_POWER "float_power" 2 Double: floats(Binary(Pow));
    GCD "gcd" 2: integers(Refused, rule("gcd")), Pairwise(0.0);
    LCM "lcm" 2: integers(Refused, rule("lcm"));

    NEGATIVE "negative" 1: numbers(Refused, Unary(Neg));
    POSITIVE "positive" 1: numbers(Refused, Same);
    CONJUGATE "conjugate" 1: numbers(Absent, Same);
    ABSOLUTE "absolute" 1: [Same, Same, Unary(Abs), Unary(Abs)];
    FABS "fabs" 1: floats(Unary(Abs));
    SIGN "sign" 1: numbers(Refused, rule("sign"));
    SIGNBIT "signbit" 1 Test: floats(rule("signbit"));
    COPYSIGN "copysign" 2: floats(Binary(CopySign));
    HEAVISIDE "heaviside" 2: floats(rule("heaviside"));
    NEXTAFTER "nextafter" 2 Representation: floats(rule("nextafter"));
    SQUARE "square" 1: numbers(Absent, Twice(Mul));
    RECIPROCAL "reciprocal" 1:
        [Absent, rule("unsigned_reciprocal"), rule("signed_reciprocal"), rule("reciprocal")];

    MINIMUM "minimum" 2: numbers(Binary(And), Binary(Min)), Merging(MergeOp::Min);
    MAXIMUM "maximum" 2: numbers(Binary(Or), Binary(Max)), Merging(MergeOp::Max);
    FMIN "fmin" 2: [Binary(And), Binary(Min), Binary(Min), rule("fmin")], SkippingNan(MergeOp::Min);
    FMAX "fmax" 2: [Binary(Or), Binary(Max), Binary(Max), rule("fmax")], SkippingNan(MergeOp::Max);

    EQUAL "equal" 2 Comparison: [Binary(Eq); 4];
    NOT_EQUAL "not_equal" 2 Comparison: [Binary(Ne); 4];
    LESS "less" 2 Comparison: numbers(rule("bool_less"), Binary(Lt));
    LESS_EQUAL "less_equal" 2 Comparison: numbers(rule("bool_less_equal"), Binary(Le));
    GREATER "greater" 2 Comparison: numbers(rule("bool_greater"), Binary(Gt));
    GREATER_EQUAL "greater_equal" 2 Comparison: numbers(rule("bool_greater_equal"), Binary(Ge));
    ISNAN "isnan" 1 Test: [Twice(Ne); 4];
    ISINF "isinf" 1 Test: others(Twice(Ne), rule("isinf"));
    ISFINITE "isfinite" 1 Test: others(Twice(Eq), rule("isfinite"));

    LOGICAL_NOT "logical_not" 1 Logical: numbers(Unary(Not), Absent);
    LOGICAL_AND "logical_and" 2 Logical: numbers(Binary(And), Absent), Merging(MergeOp::Mul);
    LOGICAL_OR "logical_or" 2 Logical: numbers(Binary(Or), Absent), Merging(MergeOp::Add);
    LOGICAL_XOR "logical_xor" 2 Logical: numbers(Binary(Xor), Absent), Parity;
    INVERT "invert" 1: integers(Unary(Not), rule("invert"));
    BITWISE_AND "bitwise_and" 2: integers(Binary(And), Binary(And)), Pairwise(-1.0);
    BITWISE_OR "bitwise_or" 2: integers(Binary(Or), Binary(Or)), Pairwise(0.0);
    BITWISE_XOR "bitwise_xor" 2: integers(Binary(Xor), Binary(Xor)), Pairwise(0.0);
    LEFT_SHIFT "left_shift" 2: integers(Absent, Binary(Shl));
    RIGHT_SHIFT "right_shift" 2: integers(Absent, Binary(Shr));

    FLOOR "floor" 1: others(Same, Unary(Floor));
    CEIL "ceil" 1: others(Same, Unary(Ceil));
    TRUNC "trunc" 1: others(Same, Unary(Trunc));
    RINT "rint" 1: floats(Unary(Round));

    SQRT "sqrt" 1: floats(Unary(Sqrt));
    CBRT "cbrt" 1: maths("cbrt");
    HYPOT "hypot" 2: maths("hypot"), Pairwise(0.0);
    EXP "exp" 1: floats(Unary(Exp));
    EXP2 "exp2" 1: maths("exp2");
    EXPM1 "expm1" 1: maths("expm1");
    LOG "log" 1: floats(Unary(Log));
    LOG2 "log2" 1: maths("log2");
    LOG10 "log10" 1: maths("log10");
    LOG1P "log1p" 1: maths("log1p");
    LOGADDEXP "logaddexp" 2: maths("logaddexp"), Pairwise(f64::NEG_INFINITY);
    LOGADDEXP2 "logaddexp2" 2: maths("logaddexp2"), Pairwise(f64::NEG_INFINITY);
    ERF "erf" 1 Special: floats(Unary(Erf));
    EXPIT "expit" 1 Special: maths("expit");

    SIN "sin" 1: floats(Unary(Sin));
    COS "cos" 1: floats(Unary(Cos));
    TAN "tan" 1: floats(Unary(Tan));
    ARCSIN "arcsin" 1: floats(Unary(Asin));
    ARCCOS "arccos" 1: floats(Unary(Acos));
    ARCTAN "arctan" 1: floats(Unary(Atan));
    ARCTAN2 "arctan2" 2: maths("arctan2");
    SINH "sinh" 1: floats(Unary(Sinh));
    COSH "cosh" 1: floats(Unary(Cosh));
    TANH "tanh" 1: floats(Unary(Tanh));
    ARCSINH "arcsinh" 1: maths("arcsinh");
    ARCCOSH "arccosh" 1: maths("arccosh");
    ARCTANH "arctanh" 1: maths("arctanh");
    DEGREES "degrees" 1: maths("degrees");
    RAD2DEG "rad2deg" 1: maths("degrees");
    RADIANS "radians" 1: maths("radians");
    DEG2RAD "deg2rad" 1: maths("radians");
}
