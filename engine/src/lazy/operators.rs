//! Operators and maths on handles. They apply to scalars, and to vectors element by element, with
//! a scalar beside a vector standing for each of its elements.

use std::ops;

use spelter_ir::{BinaryOp, Op, UnaryOp};

use super::graph::Action;
use super::{IntoLazy, Lazy, Primitive};
use crate::Element;

/// The scalars that have arithmetic.
pub trait Number: Primitive {}
/// The scalars that have maths functions.
pub trait Float: Number {}
/// The scalars that have `&`, `|` and `^`.
pub trait Bits: Primitive {}
/// The scalars that have `<<` and `>>`. A count that is negative or past the width shifts all out.
pub trait Integer: Number + Bits {}

macro_rules! implement {
    ($class:ident for $($rust:ty),*) => { $(impl $class for $rust {})* };
}

implement!(Number for i8, i16, i32, i64, i128, u8, u16, u32, u64, f32, f64);
implement!(Integer for i8, i16, i32, i64, i128, u8, u16, u32, u64);
implement!(Float for f32, f64);
implement!(Bits for bool, i8, i16, i32, i64, i128, u8, u16, u32, u64);

/// A scalar, or a vector of scalars.
pub trait Elementwise {
    type Item: Primitive;
    /// The same with items of type `U`.
    type With<U: Primitive>: Elementwise<Item = U>;
}

impl<T: Primitive> Elementwise for T {
    type Item = T;
    type With<U: Primitive> = U;
}

impl<T: Primitive> Elementwise for Vec<T> {
    type Item = T;
    type With<U: Primitive> = Vec<U>;
}

/// What combining two operands gives: a vector if either is one.
pub trait Broadcast<Other>: Elementwise {
    type Output<U: Primitive>: Elementwise<Item = U>;
}

impl<T: Primitive, Other: Elementwise> Broadcast<Other> for T {
    type Output<U: Primitive> = Other::With<U>;
}

impl<T: Primitive, Other> Broadcast<Other> for Vec<T> {
    type Output<U: Primitive> = Vec<U>;
}

/// A plain `T`, or a handle to a `T` or to a vector of them.
pub trait Operand<'a, T>: IntoLazy<'a> {}

impl<T: Primitive> Operand<'_, T> for T {}
impl<'a, A: Elementwise> Operand<'a, <A as Elementwise>::Item> for Lazy<'a, A> {}
impl<'a, A: Elementwise> Operand<'a, <A as Elementwise>::Item> for &Lazy<'a, A> {}

#[track_caller]
fn binary<'a, T>(op: BinaryOp, left: impl IntoLazy<'a>, right: impl IntoLazy<'a>) -> Lazy<'a, T> {
    Lazy::new(Action::Elementwise(Op::Binary(op)), [left.into_lazy().node, right.into_lazy().node])
}

#[track_caller]
fn unary<'a, T>(op: Op, operand: impl IntoLazy<'a>) -> Lazy<'a, T> {
    Lazy::new(Action::Elementwise(op), [operand.into_lazy().node])
}

macro_rules! operator {
    ($class:ident: $($op:ident $method:ident),*; $numbers:tt) => {$(
        operator!(@handle $class $op $method Lazy<'a, A>);
        operator!(@handle $class $op $method &Lazy<'a, A>);
        operator!(@numbers $op $method $numbers);
    )*};
    (@handle $class:ident $op:ident $method:ident $handle:ty) => {
        impl<'a, A: Broadcast<<R as IntoLazy<'a>>::Value, Item: $class>, R: Operand<'a, <A as Elementwise>::Item>> ops::$op<R> for $handle {
            type Output = Lazy<'a, A::Output<A::Item>>;

            #[track_caller]
            fn $method(self, right: R) -> Self::Output {
                binary(operator!(@op $op), self, right)
            }
        }
    };
    (@numbers $op:ident $method:ident [$($number:ty),*]) => {$(
        operator!(@number $op $method $number, Lazy<'a, A>);
        operator!(@number $op $method $number, &Lazy<'a, A>);
    )*};
    (@number $op:ident $method:ident $number:ty, $handle:ty) => {
        impl<'a, A: Elementwise<Item = $number>> ops::$op<$handle> for $number {
            type Output = Lazy<'a, A>;

            #[track_caller]
            fn $method(self, right: $handle) -> Lazy<'a, A> {
                binary(operator!(@op $op), self, right)
            }
        }
    };
    (@op BitAnd) => { BinaryOp::And };
    (@op BitOr) => { BinaryOp::Or };
    (@op BitXor) => { BinaryOp::Xor };
    (@op $op:ident) => { BinaryOp::$op };
}

operator!(Number: Add add, Sub sub, Mul mul, Div div, Rem rem; [i8, i16, i32, i64, i128, u8, u16, u32, u64, f32, f64]);
operator!(Bits: BitAnd bitand, BitOr bitor, BitXor bitxor; []);
operator!(Integer: Shl shl, Shr shr; [i8, i16, i32, i64, i128, u8, u16, u32, u64]);

macro_rules! prefix_operators {
    ($($handle:ty),*) => {$(
        impl<'a, A: Elementwise<Item: Number>> ops::Neg for $handle {
            type Output = Lazy<'a, A>;

            #[track_caller]
            fn neg(self) -> Lazy<'a, A> {
                unary(Op::Unary(UnaryOp::Neg), self)
            }
        }

        impl<'a, A: Elementwise<Item = bool>> ops::Not for $handle {
            type Output = Lazy<'a, A>;

            #[track_caller]
            fn not(self) -> Lazy<'a, A> {
                unary(Op::Unary(UnaryOp::Not), self)
            }
        }
    )*};
}

prefix_operators!(Lazy<'a, A>, &Lazy<'a, A>);

macro_rules! methods {
    ($($method:ident $op:ident $class:ident $(-> $result:ty)?),*) => {$(
        methods!(@one $method $op $class $(-> $result)?);
    )*};
    (@one $method:ident $op:ident $class:ident) => {
        #[track_caller]
        pub fn $method(&self) -> Lazy<'a, A> where A::Item: $class {
            unary(Op::Unary(UnaryOp::$op), self)
        }
    };
    (@one $method:ident $op:ident $class:ident -> $result:ty) => {
        #[track_caller]
        pub fn $method<R: Operand<'a, <A as Elementwise>::Item>>(&self, other: R) -> Lazy<'a, A::Output<$result>>
        where
            A: Broadcast<<R as IntoLazy<'a>>::Value, Item: $class>,
        {
            binary(BinaryOp::$op, self, other)
        }
    };
}

impl<'a, A: Elementwise> Lazy<'a, A> {
    methods!(abs Abs Number, sqrt Sqrt Float, exp Exp Float, ln Log Float, erf Erf Float);
    methods!(sin Sin Float, cos Cos Float, tan Tan Float, asin Asin Float, acos Acos Float);
    methods!(atan Atan Float, sinh Sinh Float, cosh Cosh Float, tanh Tanh Float);
    methods!(floor Floor Float, ceil Ceil Float, trunc Trunc Float, round_ties_even Round Float);
    methods!(copysign CopySign Float -> A::Item);
    methods!(minimum Min Number -> A::Item, maximum Max Number -> A::Item, pow Pow Float -> A::Item);
    methods!(eq Eq Primitive -> bool, ne Ne Primitive -> bool, lt Lt Number -> bool);
    methods!(le Le Number -> bool, gt Gt Number -> bool, ge Ge Number -> bool);

    /// Converts as the text form's casts do. Floats saturate; a bool and a float do not convert.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Lazy<'a, A::With<U>> {
        unary(Op::Cast(U::SCALAR), self)
    }

    /// Converts to `i128`. [`cast`](Self::cast) converts back.
    #[track_caller]
    pub fn widen(&self) -> Lazy<'a, A::With<i128>> {
        unary(Op::Widen, self)
    }

    /// The same bits, as a number of another type of the same size.
    #[track_caller]
    pub fn bitcast<U: Element + Number>(&self) -> Lazy<'a, A::With<U>>
    where
        A::Item: Element + Number,
    {
        const { assert!(size_of::<U>() == size_of::<A::Item>(), "the types differ in size") };
        unary(Op::Bitcast(U::SCALAR), self)
    }

    /// The high half of the 128-bit product.
    #[track_caller]
    pub fn mul_high<R: Operand<'a, u64>>(&self, other: R) -> Lazy<'a, A::Output<u64>>
    where
        A: Broadcast<<R as IntoLazy<'a>>::Value, Item = u64>,
    {
        binary(BinaryOp::MulHigh, self, other)
    }

    /// `self * factor + addend`, rounded once.
    #[track_caller]
    pub fn mul_add<T: Float, F: Operand<'a, T>, S: Operand<'a, T>>(
        &self,
        factor: F,
        addend: S,
    ) -> Lazy<'a, <A::Output<T> as Broadcast<S::Value>>::Output<T>>
    where
        A: Broadcast<<F as IntoLazy<'a>>::Value, Item = T>,
        A::Output<T>: Broadcast<S::Value>,
    {
        Lazy::new(
            Action::Elementwise(Op::Fma),
            [self.node.clone(), factor.into_lazy().node, addend.into_lazy().node],
        )
    }

    /// `yes` where this is true and `no` elsewhere. Both are computed; [`if_else`](super::if_else)
    /// computes only one.
    #[track_caller]
    pub fn select<T: Primitive, Y: Operand<'a, T>, N: Operand<'a, T>>(
        &self,
        yes: Y,
        no: N,
    ) -> Lazy<'a, <A::Output<T> as Broadcast<N::Value>>::Output<T>>
    where
        A: Broadcast<<Y as IntoLazy<'a>>::Value, Item = bool>,
        A::Output<T>: Broadcast<N::Value>,
    {
        Lazy::new(
            Action::Elementwise(Op::Select),
            [self.node.clone(), yes.into_lazy().node, no.into_lazy().node],
        )
    }
}
