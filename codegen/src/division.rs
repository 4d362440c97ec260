//! Integer division. No vector instruction set has it, so lanes divide as floats, exactly.

use spelter_ir::Scalar;

use crate::emit::{Form, Val};
use crate::lir::Bin;

/// Operands below 2 to this power are exact as an f64, with room for the errors below.
const SMALL_BITS: u32 = 50;

/// The truncated quotient, which wraps for `MIN / -1`. Where the divisor is zero it is garbage.
pub(crate) fn divide<'e>(scalar: Scalar, a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let (signed, width) = (scalar.is_signed(), a.kind.bytes() as u32 * 8);
    match b.known() {
        Some(1) => return a,
        Some(bits) if bits.is_power_of_two() && !signed => return a >> bits.ilog2(),
        Some(bits) if bits.is_power_of_two() && bits.ilog2() < width - 1 => {
            return a.lt(0).select(a + (bits - 1) as i64, a).signed_shr(bits.ilog2());
        }
        _ => {}
    }
    match scalar.bytes() {
        _ if a.form == Form::Scalar && !signed => a.binary(Bin::UnsignedDiv, b),
        _ if a.form == Form::Scalar => {
            let negates = b.eq(-1);
            negates.select(-a, a / negates.select(b.with_bits(1), b))
        }
        ..4 => small_quotient(a.to_float(), b.to_float()),
        4 => small_quotient(a.widen(signed).small_to_float(), b.widen(signed).small_to_float())
            .narrow(),
        _ => {
            let from_zero = |x: Val<'e>| if signed { x + (1i64 << (SMALL_BITS - 1)) } else { x };
            let is_large = ((from_zero(a) | from_zero(b)) >> SMALL_BITS).ne(0);
            small_quotient(a.small_to_float(), b.small_to_float()).unless_any(is_large, || {
                if !signed {
                    return large_quotient(a, b);
                }
                let size = large_quotient(a.abs(), b.abs());
                (a ^ b).lt(0).select(-size, size)
            })
        }
    }
}

/// Of whole floats that are small for their precision.
fn small_quotient<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    if b.form.varies() {
        return (a / b).to_integer();
    }
    // One reciprocal serves every round. It is raised by more than its two roundings can take away,
    // and by too little to reach the next whole number.
    let raised = 1.0 + 2.0 * if a.kind.is_long() { f64::EPSILON } else { f32::EPSILON.into() };
    (a * (raised / b)).to_integer()
}

/// Of any unsigned 64-bit integers: the high bits, the rest, and a last step of one. The reciprocal
/// is lowered, so that each estimate falls short and the remainder stays positive.
fn large_quotient<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let (reciprocal, low_bits) =
        ((1.0 - 4.0 * f64::EPSILON) / b.unsigned_to_float(), 64 - SMALL_BITS);
    let high = (a.unsigned_to_float() * reciprocal * 0.5f64.powi(low_bits as i32)).to_integer()
        << low_bits;
    let rest = a - high * b;
    let low = (rest.unsigned_to_float() * reciprocal).to_integer();
    high + low + (rest - low * b).not_below(b).zero_or_one(a.kind)
}
