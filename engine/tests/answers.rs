//! Compares and shows results.

use spelter::{Datum, Literal, Scalar, Type};

/// Equal bit for bit, except that all NaNs are one value.
pub fn same(a: &Datum, b: &Datum) -> bool {
    agree(a, b, &|_, _| false)
}

/// As [`same`], but floats may differ by about 4 ulp, as two maths libraries do.
pub fn close(a: &Datum, b: &Datum) -> bool {
    agree(a, b, &|a, b| {
        let ulp = if a.scalar() == Scalar::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let (a, b) = (a.as_float(), b.as_float());
        (a - b).abs() < 4.0 * ulp * a.abs().min(b.abs())
    })
}

/// The value with the entries of each of its dictionaries in one fixed order.
pub fn in_order(value: &Datum, ty: &Type) -> Datum {
    match ty {
        Type::Vector(element) | Type::Dict(element) => {
            let mut parts: Vec<_> = value.parts().iter().map(|it| in_order(it, element)).collect();
            if let Type::Dict(_) = ty {
                parts.sort_by_cached_key(show);
            }
            Datum::Vector(parts.into())
        }
        Type::Struct(fields) => Datum::Struct(
            value.parts().iter().zip(fields.iter()).map(|(it, ty)| in_order(it, ty)).collect(),
        ),
        _ => value.clone(),
    }
}

fn agree(a: &Datum, b: &Datum, near: &impl Fn(Literal, Literal) -> bool) -> bool {
    match (a, b) {
        (&Datum::Scalar(a), &Datum::Scalar(b)) => {
            let are_floats = a.scalar() == b.scalar() && a.scalar().is_float();
            a == b || are_floats && (a.as_float().is_nan() && b.as_float().is_nan() || near(a, b))
        }
        (Datum::Vector(a), Datum::Vector(b)) | (Datum::Struct(a), Datum::Struct(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| agree(a, b, near))
        }
        _ => false,
    }
}

/// In the form of a `# run:` line, so that a failing case can be pasted into a file.
pub fn show(datum: &Datum) -> String {
    match datum {
        Datum::Scalar(x) if x.scalar().is_float() && !x.as_float().is_finite() => {
            format!("\"{x}\"")
        }
        Datum::Scalar(x) => x.to_string(),
        _ => format!("[{}]", show_all(datum.parts())),
    }
}

pub fn show_all(data: &[Datum]) -> String {
    data.iter().map(show).collect::<Vec<_>>().join(", ")
}

pub fn show_outcome(outcome: &Result<Datum, String>) -> String {
    outcome.as_ref().map_or_else(|fault| format!("fault {fault}"), show)
}

#[test]
fn only_nans_and_last_bits_are_forgiven() {
    let float = |x: f64| Datum::Vector([Datum::Scalar(x.into())].into());
    assert!(same(&float(f64::NAN), &float(-f64::NAN)));
    assert!(close(&float(1.0), &float(1f64.next_up())));
    assert!(!same(&float(1.0), &float(1f64.next_up())));
    for (a, b) in [(0.0, -0.0), (1.0, 1.000001), (f64::MAX, f64::INFINITY), (1.0, f64::NAN)] {
        assert!(!close(&float(a), &float(b)), "{a} and {b}");
    }
}
