//! Every exact operator and cast, on every pair of edge values of every type, run every way.

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Datum, Literal, Scalar};

use crate::answers::{same, show, show_outcome};
use crate::gpu;
use crate::ways::run_every_way;

fn edges(scalar: Scalar) -> Vec<Literal> {
    let near = |power: u32| [-1, 0, 1].map(|step| (1i128 << power) + step);
    let sizes = [0, 7, 8, 15, 16, 24, 31, 32, 50, 51, 53, 63, 64]
        .into_iter()
        .flat_map(near)
        .chain([3, 10, (1 << 60) + (1 << 36) + 1]);
    let mut values: Vec<_> =
        sizes.flat_map(|size| [size, -size]).map(|whole| Literal::integer(scalar, whole)).collect();
    if scalar.is_float() {
        let special =
            [0.0, 0.5, 2.5, 0.1, 255.9, 1e-40, 5e-324, 1e30, f64::MAX, f64::INFINITY, f64::NAN];
        values.extend(
            special
                .into_iter()
                .flat_map(|size| [size, -size])
                .map(|value| Literal::float(scalar, value)),
        );
    }
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

/// Maps `expressions` over `rows`, and compares each way with the interpreter.
fn check(element: &str, expressions: &[String], rows: Vec<Datum>) {
    let source = format!("|v: vec[{element}]| map(v, |p| {{{}}})", expressions.join(", "));
    let args = [Datum::Vector(rows.clone().into())];
    let mut outcomes = run_every_way(&source, &args);
    if gpu::is_there() {
        let outcome = gpu::run(&source, &args, &gpu::strict()).0;
        outcomes.push(("gpu".into(), outcome.map_err(|error| error.to_string())));
    }
    let expected = outcomes[0].1.as_ref().unwrap();
    for (way, outcome) in &outcomes[1..] {
        let found = outcome.as_ref().unwrap_or_else(|_| panic!("{way}: {}", show_outcome(outcome)));
        assert_eq!(found.parts().len(), rows.len(), "{way}: {source}");
        for ((row, found), expected) in rows.iter().zip(found.parts()).zip(expected.parts()) {
            for ((expression, found), expected) in
                expressions.iter().zip(found.parts()).zip(expected.parts())
            {
                assert!(
                    same(found, expected),
                    "{way}: {expression} of {element} {} is {}, not {}",
                    show(row),
                    show(expected),
                    show(found)
                );
            }
        }
    }
}

#[test]
fn binary_operators() {
    for &scalar in Scalar::ALL {
        let spell = |op: &BinaryOp| match op {
            BinaryOp::Min | BinaryOp::Max | BinaryOp::MulHigh | BinaryOp::CopySign => {
                format!("{op}(p.$0, p.$1)")
            }
            BinaryOp::Div | BinaryOp::Rem if scalar.is_integer() => {
                format!("if(p.$1 == {scalar}(0), p.$0, p.$0 {op} p.$1)")
            }
            _ => format!("p.$0 {op} p.$1"),
        };
        let exact = BinaryOp::ALL.iter().filter(|op| op.accepts(scalar) && **op != BinaryOp::Pow);
        let values: Vec<_> = edges(scalar).into_iter().map(Datum::Scalar).collect();
        let pairs = values
            .iter()
            .flat_map(|a| values.iter().map(|b| Datum::Struct([a.clone(), b.clone()].into())));
        check(
            &format!("{{{scalar}, {scalar}}}"),
            &exact.map(spell).collect::<Vec<_>>(),
            pairs.collect(),
        );
    }
}

#[test]
fn unary_operators_casts_and_constant_operands() {
    for &scalar in Scalar::ALL {
        let exact = [UnaryOp::Neg, UnaryOp::Not, UnaryOp::Abs, UnaryOp::Sqrt]
            .into_iter()
            .filter(|op| op.accepts(scalar));
        let mut expressions: Vec<_> = exact.map(|op| format!("{op}(p)")).collect();
        let converts = |to: &&Scalar| {
            ![scalar, **to].contains(&Scalar::Bool) || !(scalar.is_float() || to.is_float())
        };
        expressions.extend(Scalar::ALL.iter().filter(converts).map(|to| format!("{to}(p)")));
        for constant in [1i64, -1, 2, 3, 7, -10, 64, 1_000_003, i64::MAX, -(1 << 40) - 1]
            .into_iter()
            .filter(|_| scalar.is_number())
        {
            expressions.extend(["*", "/", "%"].map(|op| format!("p {op} {scalar}({constant}L)")));
        }
        check(scalar.name(), &expressions, edges(scalar).into_iter().map(Datum::Scalar).collect());
    }
}
