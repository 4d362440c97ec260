//! Polars's operators and row functions, in terms of SQL's. Only where they differ is there code.

use spelter::Scalar;
use spelter::ir::{BinaryOp, UnaryOp};

use crate::algebra::Algebra;
use crate::functions::{self, call};
use crate::term::{Op, Term};
use crate::{Class, DataType, Error, Interval, Result, TimeUnit, Value};

/// The greatest whole exponent of a float that is done by multiplying, as for arrays.
const MAX_FLOAT_PRODUCT: i128 = 4;

pub fn sql<const N: usize>(name: &str, args: [&Term; N]) -> Result<Term> {
    call(name, args.into_iter().cloned().collect())
}

pub fn wrong_type(what: &str, term: &Term) -> Error {
    let name = term.as_column().map_or("this".into(), |column| format!("`{}`", column.name));
    Error::query(format!("expected {what}, but {name} is of type {}", term.ty()))
}

pub fn is_number(ty: &DataType) -> bool {
    use DataType::*;
    matches!(ty, Integer(_) | HugeInt | Float(_) | Decimal { .. })
}

fn is_whole(ty: &DataType) -> bool {
    matches!(ty, DataType::Integer(_) | DataType::HugeInt)
}

pub fn is_float(term: &Term) -> bool {
    matches!(term.ty(), DataType::Float(_))
}

/// Checks that it is a number or a bool.
pub fn number(x: &Term) -> Result<Term> {
    let fits = is_number(x.ty()) || matches!(x.ty(), DataType::Bool | DataType::Null);
    if fits { Ok(x.clone()) } else { Err(wrong_type("a number", x)) }
}

pub fn condition(x: &Term) -> Result<Term> {
    match x.ty() {
        DataType::Bool | DataType::Null => functions::cast(x.clone(), &DataType::Bool),
        _ => Err(wrong_type("a condition", x)),
    }
}

/// Checks that rows can be sorted or grouped by it.
pub fn key(x: Term) -> Result<Term> {
    if x.ty().class() == Class::Opaque { Err(wrong_type("a key", &x)) } else { Ok(x) }
}

pub fn float(x: &Term) -> Result<Term> {
    if is_float(x) { Ok(x.clone()) } else { functions::cast(number(x)?, &DataType::F64) }
}

/// An option that has to be a constant.
pub fn whole_constant(what: &str, x: &Term) -> Result<i64> {
    let whole = x.as_literal().and_then(Value::as_integer).filter(|_| is_whole(x.ty()));
    let whole = whole.and_then(|it| i64::try_from(it).ok());
    whole.ok_or_else(|| Error::query(format!("{what} has to be a constant integer")))
}

pub fn text_constant<'a>(what: &str, x: &'a Term) -> Result<&'a str> {
    let text = x.as_literal().and_then(Value::as_text);
    text.ok_or_else(|| Error::query(format!("{what} has to be a constant string")))
}

pub fn is_true(x: &Term) -> bool {
    x.as_literal() == Some(&Value::Bool(true))
}

pub fn is_null(x: &Term) -> bool {
    x.as_literal() == Some(&Value::Null)
}

pub fn text(text: &str) -> Term {
    Term::literal(Value::text(text), DataType::String)
}

/// `value`, or null where `x` is.
pub fn unless_null(x: &Term, value: Term) -> Term {
    x.clone().is_null().choose(Term::null(value.ty().clone()), value)
}

/// A plain constant beside a `FLOAT` is one, and a `FLOAT` widens beside a wide integer.
pub fn adapted(terms: &[Term]) -> Result<Vec<Term>> {
    let is_plain = |x: &Term| {
        x.as_literal().is_some()
            && !x.is_typed()
            && matches!(*x.ty(), DataType::I64 | DataType::F64)
    };
    let firm = || terms.iter().filter(|x| !is_plain(x)).map(Term::ty);
    let needs_double = firm().any(|ty| {
        *ty == DataType::F64 || matches!(ty, DataType::Integer(scalar) if scalar.bytes() >= 4)
    });
    let beside = firm().find(|ty| is_number(ty));
    let adapt = |x: &Term| match (x.as_literal().filter(|_| is_plain(x)), beside) {
        (Some(value), Some(ty @ DataType::Float(Scalar::F32))) if !needs_double => {
            let float = if let Value::Float(it) = value {
                *it as f32
            } else {
                value.as_integer().unwrap_or(0) as f32
            };
            Ok(Term::literal(Value::Float(float.into()), ty.clone()))
        }
        _ if needs_double && is_float(x) => functions::cast(x.clone(), &DataType::F64),
        _ => Ok(x.clone()),
    };
    terms.iter().map(adapt).collect()
}

/// The operands of arithmetic, in which a bool counts as a number.
fn operands(args: &[Term]) -> Result<[Term; 2]> {
    let operand = |x: &Term, other: &Term| match (x.ty(), other.ty()) {
        (DataType::Bool, ty @ (DataType::Integer(_) | DataType::Float(_))) => {
            functions::cast(x.clone(), ty)
        }
        (DataType::Bool, _) => functions::cast(x.clone(), &DataType::I64),
        _ => Ok(x.clone()),
    };
    let both = adapted(&[operand(&args[0], &args[1])?, operand(&args[1], &args[0])?])?;
    Ok([both[0].clone(), both[1].clone()])
}

/// Two floats of one type.
fn floats(args: &[Term]) -> Result<[Term; 2]> {
    let [a, b] = operands(&[number(&args[0])?, number(&args[1])?])?;
    let ty = functions::common_type(&[&a, &b])?;
    let ty = if matches!(ty, DataType::Float(_)) { ty } else { DataType::F64 };
    Ok([functions::cast(a, &ty)?, functions::cast(b, &ty)?])
}

pub fn add(args: &[Term]) -> Result<Term> {
    let [a, b] = operands(args)?;
    match (a.ty(), b.ty()) {
        (DataType::String, DataType::String | DataType::Null) => sql("||", [&a, &b]),
        (DataType::Date, DataType::Duration(_)) | (DataType::Duration(_), DataType::Date) => {
            functions::cast(sql("+", [&a, &b])?, &DataType::Date)
        }
        _ => sql("+", [&a, &b]),
    }
}

/// Two times are an exact duration apart.
pub fn subtract(args: &[Term]) -> Result<Term> {
    use DataType::{Date, Duration, Timestamp};
    let [a, b] = operands(args)?;
    match (a.ty(), b.ty()) {
        (Date, Duration(_)) => functions::cast(sql("-", [&a, &b])?, &Date),
        (Date | Timestamp { .. }, Date | Timestamp { .. }) => {
            let (a, b) = functions::comparable(a, b)?;
            Ok(match *a.ty() {
                Timestamp { unit, .. } => a.arithmetic(BinaryOp::Sub, b, Duration(unit)),
                _ => a.arithmetic(BinaryOp::Sub, b, DataType::I64).arithmetic(
                    BinaryOp::Mul,
                    Term::integer(Interval::DAY_MICROS),
                    Duration(TimeUnit::Microsecond),
                ),
            })
        }
        _ => sql("-", [&a, &b]),
    }
}

pub fn multiply(args: &[Term]) -> Result<Term> {
    call("*", operands(args)?.into())
}

pub fn divide(args: &[Term]) -> Result<Term> {
    if args.iter().any(functions::is_tensor) {
        return call("/", args.to_vec());
    }
    if let (DataType::Duration(_), DataType::Duration(_)) = (args[0].ty(), args[1].ty()) {
        let (a, b) = functions::comparable(args[0].clone(), args[1].clone())?;
        return Ok(a.convert(DataType::F64).arithmetic(
            BinaryOp::Div,
            b.convert(DataType::F64),
            DataType::F64,
        ));
    }
    call(
        "/",
        if let DataType::Duration(_) = args[0].ty() { args.to_vec() } else { floats(args)?.into() },
    )
}

/// Whether SQL's quotient was rounded up: its remainder is not of the divisor's sign.
fn was_rounded_up(remainder: &Term, divisor: &Term) -> Result<Term> {
    let zero = Term::integer(0);
    let opposed = |a, b| Ok::<_, Error>(Term::all([sql("<", [a, &zero])?, sql(">", [b, &zero])?]));
    Ok(Term::any([opposed(remainder, divisor)?, opposed(divisor, remainder)?]))
}

pub fn floor_divide(args: &[Term]) -> Result<Term> {
    let [a, b] = operands(args)?;
    if !is_whole(a.ty()) || !is_whole(b.ty()) {
        return maths(UnaryOp::Floor, &call("/", floats(args)?.into())?);
    }
    let b = sql("nullif", [&b, &Term::integer(0)])?;
    let quotient = sql("//", [&a, &b])?;
    let excess = was_rounded_up(&sql("%", [&a, &b])?, &b)?.convert(quotient.ty().clone());
    sql("-", [&quotient, &excess])
}

pub fn modulo(args: &[Term]) -> Result<Term> {
    let [a, b] = operands(args)?;
    let remainder = if is_float(&a) || is_float(&b) {
        let [a, b] = floats(args)?;
        a.arithmetic(BinaryOp::Rem, b.clone(), b.ty().clone())
    } else {
        sql("%", [&a, &sql("nullif", [&b, &Term::integer(0)])?])?
    };
    sql("case", [&was_rounded_up(&remainder, &b)?, &sql("+", [&remainder, &b])?, &remainder])
}

pub fn power(args: &[Term]) -> Result<Term> {
    fn by_squaring(base: &Term, exponent: i128) -> Result<Term> {
        if exponent == 1 {
            return Ok(base.clone());
        }
        let root = by_squaring(base, exponent / 2)?;
        let square = sql("*", [&root, &root])?;
        if exponent % 2 == 1 { sql("*", [&square, base]) } else { Ok(square) }
    }
    if args.iter().any(functions::is_tensor) {
        return call("^", args.to_vec());
    }
    let ([whole_base, whole_exponent], [base, exponent]) = (operands(args)?, floats(args)?);
    let are_whole = is_whole(whole_base.ty()) && is_whole(whole_exponent.ty());
    match args[1].as_literal().filter(|_| !matches!(args[1].ty(), DataType::Decimal { .. })) {
        Some(Value::Integer(0)) if are_whole => {
            Ok(unless_null(&whole_base, Term::literal(Value::Integer(1), whole_base.ty().clone())))
        }
        Some(Value::Integer(n @ 1..)) if are_whole => by_squaring(&whole_base, *n),
        Some(Value::Integer(n @ 1..=MAX_FLOAT_PRODUCT)) => by_squaring(&base, *n),
        Some(Value::Float(2.0)) => by_squaring(&base, 2),
        Some(Value::Float(0.5)) => maths(UnaryOp::Sqrt, &base),
        _ => {
            let ty = base.ty().clone();
            Ok(base.arithmetic(BinaryOp::Pow, exponent, ty))
        }
    }
}

/// A function that keeps a `FLOAT` one, where SQL's gives a `DOUBLE`.
pub fn maths(op: UnaryOp, x: &Term) -> Result<Term> {
    if x.ty().as_tensor().is_some() {
        return Algebra::Map(op).apply(op.text(), vec![x.clone()]);
    }
    let x = float(x)?;
    let ty = x.ty().clone();
    Ok(Term::new(Op::Unary(op), [x], ty))
}

/// One of SQL's functions on a float, and of its type.
pub fn float_function(name: &str, x: &Term) -> Result<Term> {
    let x = float(x)?;
    functions::cast(sql(name, [&x])?, x.ty())
}

/// `floor` or `ceil`, which keeps the type.
pub fn to_whole(name: &str, x: &Term) -> Result<Term> {
    if is_whole(x.ty()) {
        Ok(x.clone())
    } else {
        functions::cast(sql(name, [&number(x)?])?, x.ty())
    }
}

/// Halves go to the even neighbour.
pub fn round(args: &[Term]) -> Result<Term> {
    let (x, decimals) = (&args[0], whole_constant("the number of decimals", &args[1])?);
    match x.ty() {
        DataType::Float(_) if decimals == 0 => maths(UnaryOp::Round, x),
        DataType::Float(_) => {
            let scale = Term::literal(
                Value::Float(10f64.powi(decimals.clamp(-308, 309) as i32)),
                DataType::F64,
            );
            let scaled = sql("*", [&functions::cast(x.clone(), &DataType::F64)?, &scale])?;
            let rounded =
                sql("/", [&maths(UnaryOp::Round, &scaled)?, &scale])?.convert(x.ty().clone());
            Ok(sql("isfinite", [&scaled])?.choose(rounded, x.clone()))
        }
        ty if is_whole(ty) && decimals >= 0 => Ok(x.clone()),
        ty => functions::cast(sql("round_even", [&number(x)?, &args[1]])?, ty),
    }
}

pub fn sign(x: &Term) -> Result<Term> {
    let sign = functions::cast(sql("sign", [&number(x)?])?, x.ty())?;
    if is_float(x) { Ok(sql("isnan", [x])?.choose(x.clone(), sign)) } else { Ok(sign) }
}

/// A null bound is no bound.
pub fn clip(args: &[Term]) -> Result<Term> {
    let (args, mut arms) = (adapted(args)?, Vec::new());
    if is_float(&args[0]) {
        arms.extend([sql("isnan", [&args[0]])?, args[0].clone()]);
    }
    for (beyond, bound) in [("<", &args[1]), (">", &args[2])] {
        arms.extend([sql(beyond, [&args[0], bound])?, bound.clone()]);
    }
    call("case", arms.into_iter().chain([args[0].clone()]).collect())
}

/// A plain float is compared with a decimal as the decimal that it was written as.
pub fn compare(name: &str, args: &[Term]) -> Result<Term> {
    let has_decimal = args.iter().any(|x| matches!(x.ty(), DataType::Decimal { .. }));
    let exact = |x: &Term| match x.as_literal() {
        Some(Value::Float(float)) if has_decimal && (1e-9..1e15).contains(&float.abs()) => {
            let digits = functions::number(&float.abs().to_string())?;
            if *float < 0.0 { sql("-", [&digits]) } else { Ok(digits) }
        }
        _ => Ok(x.clone()),
    };
    call(name, adapted(&args.iter().map(exact).collect::<Result<Vec<_>>>()?)?)
}

/// Nulls among the items are ignored.
pub fn is_in(args: &[Term]) -> Result<Term> {
    let items = args[1..].iter().filter(|item| !is_null(item));
    let args: Vec<Term> = args[..1].iter().chain(items).cloned().collect();
    if args.len() == 1 {
        Ok(unless_null(&args[0], Term::truth(false)))
    } else {
        compare("in", &args)
    }
}

/// `on_bools` in three-valued logic, or `on_bits` of integers.
pub fn logic(on_bools: &str, on_bits: &str, args: &[Term]) -> Result<Term> {
    if args.iter().all(|x| is_whole(x.ty())) {
        return call(on_bits, adapted(args)?);
    }
    call(on_bools, args.iter().map(condition).collect::<Result<_>>()?)
}

pub fn case(args: &[Term]) -> Result<Term> {
    let is_value = |at: usize| at % 2 == 1 || at == args.len() - 1;
    let values: Vec<Term> =
        (0..args.len()).filter(|&at| is_value(at)).map(|at| args[at].clone()).collect();
    let values = adapted(&values)?;
    let arm =
        |at: usize| if is_value(at) { Ok(values[at / 2].clone()) } else { condition(&args[at]) };
    call("case", (0..args.len()).map(arm).collect::<Result<_>>()?)
}

/// Floats are truncated, and dates and times are the integers that hold them.
pub fn cast(x: Term, ty: &DataType, is_strict: bool) -> Result<Term> {
    use DataType::{Date, Duration, Timestamp};
    let is_time = |ty: &DataType| matches!(ty, Date | Timestamp { .. } | Duration(_));
    let x = match x.ty() {
        DataType::Float(_) if is_whole(ty) => maths(UnaryOp::Trunc, &x)?,
        from if is_time(from) && is_number(ty) => x.convert(DataType::I64),
        from if is_whole(from) && is_time(ty) => {
            let held = if *ty == Date { DataType::I32 } else { DataType::I64 };
            return Ok(cast(x, &held, is_strict)?.convert(ty.clone()));
        }
        _ => x,
    };
    if is_strict { functions::cast(x, ty) } else { functions::try_cast(x, ty) }
}

/// Folds the operands from the left.
pub fn across(args: &[Term], op: impl Fn(&[Term]) -> Result<Term>) -> Result<Term> {
    let (first, rest) =
        args.split_first().ok_or_else(|| Error::query("expected a column or more"))?;
    rest.iter().try_fold(first.clone(), |so_far, next| op(&[so_far, next.clone()]))
}
