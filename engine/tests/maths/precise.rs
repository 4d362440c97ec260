//! A reference for f64 maths: plain series in double-double arithmetic, good to about 80 bits.
//!
//! It shares no constants and no methods of approximation with the code under test.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};
use std::ops::{Add, Div, Mul, Neg, Sub};

use spelter::ir::UnaryOp;

/// `pi / 2` to about 210 bits.
const HALF_PI: [f64; 4] =
    [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33, 5.562271104316826e-50];
const LOG_OF_TWO: Pair = Pair(LN_2, 2.3190468138462996e-17);
const RIGHT_ANGLE: Pair = Pair(HALF_PI[0], HALF_PI[1]);
const ONE: Pair = Pair(1.0, 0.0);

/// The sum of a float and a far smaller one.
#[derive(Clone, Copy)]
pub struct Pair(pub f64, pub f64);

/// A pair times a power of two, which keeps its precision where a float would underflow.
pub struct Scaled(pub Pair, pub i32);

impl From<f64> for Pair {
    fn from(x: f64) -> Pair {
        Pair(x, 0.0)
    }
}

fn sum(a: f64, b: f64) -> Pair {
    let total = a + b;
    let from_b = total - a;
    Pair(total, (a - (total - from_b)) + (b - from_b))
}

impl<T: Into<Pair>> Add<T> for Pair {
    type Output = Pair;

    fn add(self, other: T) -> Pair {
        let other = other.into();
        let (high, low) = (sum(self.0, other.0), sum(self.1, other.1));
        let partial = sum(high.0, high.1 + low.0);
        sum(partial.0, partial.1 + low.1)
    }
}

impl Neg for Pair {
    type Output = Pair;

    fn neg(self) -> Pair {
        Pair(-self.0, -self.1)
    }
}

impl<T: Into<Pair>> Sub<T> for Pair {
    type Output = Pair;

    fn sub(self, other: T) -> Pair {
        self.add(-other.into())
    }
}

impl<T: Into<Pair>> Mul<T> for Pair {
    type Output = Pair;

    fn mul(self, other: T) -> Pair {
        let other = other.into();
        let high = self.0 * other.0;
        sum(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl<T: Into<Pair>> Div<T> for Pair {
    type Output = Pair;

    fn div(self, other: T) -> Pair {
        let other = other.into();
        let high = self.0 / other.0;
        sum(high, (self - other * high).0 / other.0)
    }
}

/// In two steps, since the power itself may be out of range.
pub fn times_two_to(x: f64, power: i32) -> f64 {
    x * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
}

impl Scaled {
    fn pair(self) -> Pair {
        Pair(times_two_to(self.0.0, self.1), times_two_to(self.0.1, self.1))
    }
}

/// `first`, and terms that are each `ratio(k)` times the last for `k` from 1, until they vanish.
fn series(first: Pair, ratio: impl Fn(f64) -> Pair) -> Pair {
    let (mut term, mut total, mut k) = (first, first, 1.0);
    while term.0.abs() > 1e-28 * total.0.abs() {
        term = term * ratio(k);
        (total, k) = (total + term, k + 1.0);
    }
    total
}

fn sqrt(x: Pair) -> Pair {
    let root = Pair::from(x.0.sqrt());
    if x.0 == 0.0 { x } else { (root + x / root) * 0.5 }
}

fn exp(x: Pair) -> Scaled {
    let n = (x.0 / LN_2).round();
    let r = x - LOG_OF_TWO * n;
    Scaled(series(ONE, |k| r / k), n as i32)
}

fn log(x: f64) -> Pair {
    let k = x.log2().round();
    let m = Pair::from(times_two_to(x, -k as i32));
    let s = (m - 1.0) / (m + 1.0);
    LOG_OF_TWO * k + series(s, |k| s * s * (2.0 * k - 1.0) / (2.0 * k + 1.0)) * 2.0
}

/// The sine and cosine.
fn circle(x: f64) -> (Pair, Pair) {
    let n = (x / FRAC_PI_2).round();
    let r = HALF_PI.into_iter().fold(Pair::from(x), |rest, part| rest - Pair::from(part) * n);
    let sin = series(r, |k| -r * r / (2.0 * k * (2.0 * k + 1.0)));
    let cos = sqrt(ONE - sin * sin);
    [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][n.rem_euclid(4.0) as usize]
}

/// The angle of the point `(x, y)`, by one step of Newton's method.
fn angle(x: Pair, y: Pair) -> Pair {
    let guess = y.0.atan2(x.0);
    let (sin, cos) = circle(guess);
    (y * cos - x * sin) / (x * cos + y * sin) + guess
}

/// `(exp(a) + sign * exp(-a)) / 2`
fn hyperbola(a: f64, sign: f64) -> Scaled {
    let Scaled(rising, n) = exp(a.into());
    Scaled(rising + Scaled(Pair::from(sign) / rising, -2 * n.min(100)).pair(), n - 1)
}

fn sinh(a: f64) -> Scaled {
    let small = || series(a.into(), |k| Pair::from(a) * a / (2.0 * k * (2.0 * k + 1.0)));
    if a < 1.0 { Scaled(small(), 0) } else { hyperbola(a, -1.0) }
}

fn erf(x: f64) -> Pair {
    let square = Pair::from(x) * x;
    let rising = series(x.into(), |k| square / (k + 0.5));
    rising * exp(-square).pair() * 2.0 / sqrt(Pair(PI, 2.0 * HALF_PI[1]))
}

/// For a finite `x` whose result is finite and not zero. Gives `None` for an angle so large that
/// its nearest multiple of `pi / 2` is not found.
pub fn unary(op: UnaryOp, x: f64) -> Option<Scaled> {
    use UnaryOp::*;
    let other_side = || sqrt((ONE - x) * (ONE + x));
    let signed = |Scaled(size, power)| Scaled(size * x.signum(), power);
    let pair = match op {
        Exp => return Some(exp(x.into())),
        Sinh => return Some(signed(sinh(x.abs()))),
        Cosh => return Some(hyperbola(x.abs(), 1.0)),
        Sin | Cos | Tan if x.abs() > 1e14 => return None,
        // It is linear there, and the low half of a pair would underflow.
        Erf if x.abs() < 1e-200 => return Some(Scaled(erf(times_two_to(x, 400)), -400)),
        Log => log(x),
        Sin => circle(x).0,
        Cos => circle(x).1,
        Tan => circle(x).0 / circle(x).1,
        Asin => angle(other_side(), x.into()),
        Acos => angle(x.into(), other_side()),
        Atan if x.abs() > 1e30 => RIGHT_ANGLE * x.signum(),
        Atan => angle(ONE, x.into()),
        Tanh => {
            let a = x.abs().min(40.0);
            signed(sinh(a)).pair() / hyperbola(a, 1.0).pair()
        }
        Erf => erf(x.clamp(-8.0, 8.0)),
        Neg | Not | Abs | Sqrt | Floor | Ceil | Trunc | Round => unreachable!("`{op}` is exact"),
    };
    Some(Scaled(pair, 0))
}

/// For finite operands whose result is finite and not zero.
pub fn pow(base: f64, exponent: f64) -> Scaled {
    let Scaled(size, power) = exp(log(base.abs()) * exponent);
    Scaled(if base < 0.0 && exponent % 2.0 != 0.0 { -size } else { size }, power)
}
