//! 128-bit integers. Hosts hold one as two halves, and a plan puts those together.

use spelter_ir::{Op, Type};

use super::graph::Action;
use super::{Elementwise, Lazy, Primitive, Value, constant, zip};
use crate::{Array, Data};

type Halves = (u64, i64);

fn joined(low: u64, high: i64) -> i128 {
    i128::from(high) << 64 | i128::from(low)
}

#[track_caller]
fn lazily_joined<'a>(low: Lazy<'a, u64>, high: Lazy<'a, i64>) -> Lazy<'a, i128> {
    high.widen() << constant(64i64).widen() | low.widen()
}

impl Value for i128 {
    type Output = i128;
    type Columns = Vec<i128>;

    fn ty() -> Type {
        Type::I128
    }

    fn from_data(data: Data<'static>) -> i128 {
        let (low, high) = Halves::from_data(data);
        joined(low, high)
    }

    fn from_array(array: Array<'static>) -> Vec<i128> {
        let (lows, highs) = Halves::from_array(array);
        lows.iter().zip(&*highs).map(|(&low, &high)| joined(low, high)).collect()
    }
}

impl Primitive for i128 {
    fn argument<'a>(self) -> Lazy<'a, i128> {
        lazily_joined((self as u64).argument(), ((self >> 64) as i64).argument())
    }

    fn literal<'a>(self) -> Lazy<'a, i128> {
        lazily_joined(constant(self as u64), constant((self >> 64) as i64))
    }
}

/// Borrows the slice. Nothing is copied.
impl<'a> From<&'a [i128]> for Lazy<'a, Vec<i128>> {
    #[track_caller]
    fn from(numbers: &'a [i128]) -> Self {
        let halves = Lazy::from(bytemuck::cast_slice::<i128, u64>(numbers));
        let from = |start: i64| halves.strided(constant(start), halves.len() + constant(start), 2);
        zip((from(0), from(1))).map(|(low, high)| lazily_joined(low, high.cast::<i64>()))
    }
}

impl<'a, A: Elementwise> Lazy<'a, A> {
    /// Converts to `i128`. [`cast`](Self::cast) converts back.
    #[track_caller]
    pub fn widen(&self) -> Lazy<'a, A::With<i128>> {
        Lazy::new(Action::Elementwise(Op::Widen), [self.node.clone()])
    }
}
