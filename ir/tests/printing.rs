//! Printed functions read well, and parse back to the same meaning.

use spelter_ir::{BinaryOp, Builder, BuilderType, CompileError, Function, Literal, Op, Scalar};
use spelter_ir::{Type, Value, verify};

use crate::{evaluate, parse};

#[track_caller]
fn round_trip(f: &Function, value: &str) {
    let printed = f.to_string();
    let again = parse(&printed);
    assert_eq!(again.result_type(), f.result_type(), "{printed}");
    assert_eq!([evaluate(f), evaluate(&again)], [value; 2], "{printed}");
}

fn build(body: impl FnOnce(&mut Builder) -> Result<Value, CompileError>) -> Function {
    let mut builder = Builder::default();
    let result = body(&mut builder).unwrap();
    let f = builder.finish(result).unwrap();
    verify(&f).unwrap();
    f
}

#[test]
fn a_plan_reads_like_a_program() {
    let source = "|a: vec[f64], c: vec[f64]|
        sum(filter(map(zip(a, c), |p| let d = p.$0 - p.$1; d * d), |x| x > 0.5))";
    let printed = parse(source).to_string();
    let expected = "\
|a: vec[f64], c: vec[f64]|
  let v14 = result(for(zip(a, c), appender[f64], |b3, n4, x5|
    let v10 = x5.$0 - x5.$1;
    merge(b3, v10 * v10)));
  let v24 = result(for(v14, appender[f64], |b16, n17, x18| if(x18 > 0.5, merge(b16, x18), b16)));
  result(for(v24, merger[f64, +], |b26, n27, x28| merge(b26, x28)))";
    assert_eq!(printed, expected, "\n{printed}");
}

#[test]
fn parentheses_appear_only_where_needed() {
    for term in ["a - (a - a)", "a - a - a", "(a + a) * -(a | a)", "(a == a) == a < a", "--1"] {
        let source = format!("|a: i32|\n  {term}");
        assert_eq!(parse(&source).to_string(), source);
    }
}

#[test]
fn every_kind_of_literal_reads_back() {
    let floats = [-0.0, 0.1, -1.0, 1e-7, 5e-324, 1e-45, 1e30, 1e300, f64::MAX, f64::NAN];
    for &scalar in Scalar::ALL {
        let extremes = [f64::INFINITY, f64::NEG_INFINITY, 3e9];
        for value in floats.into_iter().chain(extremes) {
            let literal = Literal::float(scalar, value);
            round_trip(&build(|b| b.literal(literal)), &literal.to_string());
        }
    }
    round_trip(&parse("|| {\"a #\", [34c], [10c], \"\"}"), "{[97, 32, 35], [34], [10], []}");
}

#[test]
fn faults_keep_their_branch_and_their_order() {
    let division = "integer division by zero";
    round_trip(&parse("|| let q = 1 / 0; if(false, q, 1)"), division);
    round_trip(&parse("|| let q = 1 / 0; let a = assert(false); {a, q}"), division);
    round_trip(&parse("|| let q = 1 / 0; let a = assert(false); -q"), division);
    round_trip(
        &parse("|| let b = merger[?, +](1 / 0); result(for([lookup([1], 1L)], b, |b, i, x| b))"),
        division,
    );
}

#[test]
fn a_guarded_merge_keeps_its_item_outside_the_guard() {
    for (divisor, guard, value) in
        [(2, true, "[3]"), (2, false, "[]"), (0, false, "integer division by zero")]
    {
        let f = build(|b| {
            let new = b.push(Op::New(BuilderType::Appender(Scalar::I32.into())), &[])?;
            let [six, divisor, guard] = [b.literal(6)?, b.literal(divisor)?, b.literal(guard)?];
            let item = b.binary(BinaryOp::Div, six, divisor)?;
            let merged = b.push(Op::Merge, &[new, item, guard])?;
            b.push(Op::Result, &[merged])
        });
        round_trip(&f, value);
    }
}

#[test]
fn a_shared_iterator_is_spelled_out_and_keeps_its_fault() {
    for (stride, runs, value) in
        [(2i64, true, "10"), (0, false, "the stride of an iterator is zero")]
    {
        let f = build(|b| {
            let bounds = [b.literal(0i64)?, b.literal(9i64)?, b.literal(stride)?];
            let (range, runs) = (b.push(Op::Range, &bounds)?, b.literal(runs)?);
            b.branch(runs, None, |b, runs| match runs {
                true => {
                    let lengths = [b.push(Op::Len, &[range, range])?, b.push(Op::Len, &[range])?];
                    b.binary(BinaryOp::Add, lengths[0], lengths[1])
                }
                false => Ok(bounds[0]),
            })
        });
        round_trip(&f, value);
    }
}

#[test]
fn an_undefined_value_prints_as_one_of_its_type() {
    let ty = Type::structure([Scalar::U8.into(), Type::vector(Type::BOOL)]);
    round_trip(&build(|b| b.push(Op::Undefined(ty), &[])), "{0, []}");
}

#[test]
fn parameters_keep_their_names_where_they_can() {
    let f = build(|b| {
        let names = ["v1", "len", "a b", "abs", "abs"];
        let params: Vec<_> = names.iter().map(|name| b.param(name, Type::I64).unwrap()).collect();
        b.push(Op::Struct, &params)
    });
    let printed = f.to_string();
    assert!(printed.ends_with("{v1, v1_, v2, abs, v4}"), "{printed}");
    assert_eq!(parse(&printed).to_string(), printed);
}
