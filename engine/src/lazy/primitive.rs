//! How each of Rust's bools and numbers goes into a plan and comes out of it.
//!
//! All but `i128` are the IR's scalars. An `i128` crosses as two halves, which the plan joins.

use std::fmt;
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit};
use spelter_ir::{Op, Scalar, Type};

use super::graph::{Action, Node};
use super::values::TYPED;
use super::{Lazy, Value, constant, zip};
use crate::{Array, Column, Data, Element};

/// A bool or a number: an [`Element`], or `i128`.
pub trait Primitive: Crossing {}

impl<T: Crossing> Primitive for T {}

/// The columns here hold the bytes of a slice of `Self`. Other crates cannot name this trait.
pub trait Crossing: NoUninit + CheckedBitPattern + fmt::Debug + Send + Sync {
    const TYPE: Type;

    #[track_caller]
    fn argument<'a>(self) -> Lazy<'a, Self>;
    #[track_caller]
    fn literal<'a>(self) -> Lazy<'a, Self>;
    #[track_caller]
    fn vector(column: Column<'_>) -> Lazy<'_, Vec<Self>>;
    fn borrowed(scalars: &[Self]) -> Column<'_>;
    fn owned(scalars: Vec<Self>) -> Column<'static>;
    fn read(data: Data<'static>) -> Self;
    fn read_column(array: Array<'static>) -> Column<'static>;
}

impl<T: Element> Crossing for T {
    const TYPE: Type = Type::Scalar(T::SCALAR);

    fn argument<'a>(self) -> Lazy<'a, T> {
        Lazy::of(Node::input(Data::from(self)))
    }

    fn literal<'a>(self) -> Lazy<'a, T> {
        Lazy::new(Action::Apply(Op::Literal(self.into())), [])
    }

    fn vector(column: Column<'_>) -> Lazy<'_, Vec<T>> {
        Lazy::of(Node::input(column.into()))
    }

    fn borrowed(scalars: &[T]) -> Column<'_> {
        scalars.into()
    }

    fn owned(scalars: Vec<T>) -> Column<'static> {
        scalars.into()
    }

    fn read(data: Data<'static>) -> T {
        let Data::Scalar(value) = data else { unreachable!("{TYPED}") };
        bytemuck::checked::pod_read_unaligned(&value.bits().to_le_bytes()[..size_of::<T>()])
    }

    fn read_column(array: Array<'static>) -> Column<'static> {
        let Array::Scalars(column) = array else { unreachable!("{TYPED}") };
        column
    }
}

struct Wide(Vec<i128>);

impl AsRef<[u8]> for Wide {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

fn joined(low: u64, high: i64) -> i128 {
    i128::from(high) << 64 | i128::from(low)
}

#[track_caller]
fn lazily_joined<'a>(low: Lazy<'a, u64>, high: Lazy<'a, i64>) -> Lazy<'a, i128> {
    high.widen() << constant(64i64).widen() | low.widen()
}

impl Crossing for i128 {
    const TYPE: Type = Type::I128;

    fn argument<'a>(self) -> Lazy<'a, i128> {
        lazily_joined((self as u64).argument(), ((self >> 64) as i64).argument())
    }

    fn literal<'a>(self) -> Lazy<'a, i128> {
        lazily_joined(constant(self as u64), constant((self >> 64) as i64))
    }

    fn vector(column: Column<'_>) -> Lazy<'_, Vec<i128>> {
        let halves = u64::vector(column);
        let from = |start: i64| halves.strided(constant(start), halves.len() + constant(start), 2);
        zip((from(0), from(1))).map(|(low, high)| lazily_joined(low, high.cast::<i64>()))
    }

    fn borrowed(scalars: &[i128]) -> Column<'_> {
        u64::borrowed(bytemuck::cast_slice(scalars))
    }

    fn owned(scalars: Vec<i128>) -> Column<'static> {
        Column::shared(Scalar::U64, Arc::new(Wide(scalars)))
    }

    fn read(data: Data<'static>) -> i128 {
        let (low, high) = <(u64, i64)>::from_data(data);
        joined(low, high)
    }

    fn read_column(array: Array<'static>) -> Column<'static> {
        let (lows, highs) = <(u64, i64)>::from_array(array);
        i128::owned(lows.iter().zip(&*highs).map(|(&low, &high)| joined(low, high)).collect())
    }
}
