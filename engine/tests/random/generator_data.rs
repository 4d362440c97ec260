//! Random arguments and literals: mostly small, so that conditions go both ways, with edge values.

use fastrand::Rng;
use spelter::ir::Builder;
use spelter::{Datum, Literal, Scalar, Type};

use super::generator::SHORT;

/// Empty, single, on either side of a multiple of the lanes, or a few hundred.
pub fn length(rng: &mut Rng) -> usize {
    match rng.u8(..24) {
        0 => 0,
        1 => 1,
        2..=5 => rng.usize(2..16),
        6..=14 => (16 << rng.usize(..4)) + rng.usize(..3) - 1,
        15..=19 => rng.usize(18..127),
        _ => rng.usize(200..400),
    }
}

/// A value of type `ty`. If it is a vector, it has `length` elements, or else at most [`SHORT`].
pub fn datum(rng: &mut Rng, ty: &Type, length: Option<usize>) -> Datum {
    // One NaN hides the rest of a reduction, so many vectors have no odd values at all.
    let odd_percent = rng.choice([0, 0, 0, 2, 15, 60]).unwrap();
    fill(rng, ty, length, odd_percent)
}

fn fill(rng: &mut Rng, ty: &Type, length: Option<usize>, odd_percent: u8) -> Datum {
    match ty {
        Type::Scalar(scalar) => Datum::Scalar(literal(rng, *scalar, odd_percent)),
        Type::Vector(element) => {
            let most = if rng.u8(..5) == 0 { SHORT } else { 4 };
            let length = length.unwrap_or_else(|| rng.usize(..=most));
            Datum::Vector((0..length).map(|_| fill(rng, element, None, odd_percent)).collect())
        }
        _ => Datum::Struct(ty.fields().iter().map(|ty| fill(rng, ty, None, odd_percent)).collect()),
    }
}

pub fn literal(rng: &mut Rng, scalar: Scalar, odd_percent: u8) -> Literal {
    let is_odd = rng.u8(..100) < odd_percent;
    match scalar {
        Scalar::Bool => rng.bool().into(),
        _ if is_odd && rng.u8(..3) == 0 => Literal::from_bits(scalar, rng.u64(..)),
        _ if is_odd && scalar.is_float() => odd_float(rng, scalar),
        _ if is_odd => {
            let (least, greatest) = scalar.integer_range();
            let power = 1 << rng.u32(..scalar.bits());
            let edges = [0, -1, least, least + 1, greatest, power, power - 1, power + 1, -power];
            Literal::integer(scalar, rng.choice(edges).unwrap())
        }
        _ if scalar.is_float() => {
            let step = rng.choice([1.0, 1.0, 0.5, 0.1]).unwrap();
            Literal::float(scalar, f64::from(rng.i8(-9..=9)) * step)
        }
        _ => Literal::integer(scalar, rng.i128(if scalar.is_signed() { -6..=9 } else { 0..=12 })),
    }
}

fn odd_float(rng: &mut Rng, scalar: Scalar) -> Literal {
    let (greatest, tiniest) = match scalar {
        Scalar::F32 => (f32::MAX.into(), f32::from_bits(1).into()),
        _ => (f64::MAX, f64::from_bits(1)),
    };
    // Casts saturate at these powers, and floats stop holding every integer.
    let bound = 2f64.powi(rng.choice([7, 8, 15, 16, 24, 31, 32, 53, 63, 64]).unwrap());
    let sizes = [0.0, 1.0, f64::NAN, f64::INFINITY, greatest, tiniest, bound, bound - 0.5];
    let size = rng.choice(sizes).unwrap();
    Literal::float(scalar, if rng.bool() { size } else { -size })
}

/// An expression with this value, as the printer writes it.
pub fn spelled(literal: Literal) -> String {
    let mut builder = Builder::default();
    let value = builder.literal(literal).unwrap();
    builder.finish(value).unwrap().to_string().trim_start_matches('|').trim().into()
}
