//! Operators and methods for Rust. They give an [`Expr`], which carries an error to the end of a
//! chain, as an operator has no way to return one.

use std::ops::{self, RangeFull};

use smallvec::{SmallVec, smallvec};
use spelter::Element;

use super::*;
use crate::{Array, DType, Result};

/// An array, or the first error on the way to it.
#[derive(Debug)]
#[must_use = "an error is only seen when `array` is called"]
pub struct Expr<'a>(Result<Array<'a>>);

impl<'a> Expr<'a> {
    /// The array, which is still lazy.
    pub fn array(self) -> Result<Array<'a>> {
        self.0
    }

    /// Evaluates it and copies its elements, in C order.
    pub fn to_vec<T: Element>(self) -> Result<Vec<T>> {
        self.0?.to_vec()
    }
}

impl<'a> From<Result<Array<'a>>> for Expr<'a> {
    fn from(result: Result<Array<'a>>) -> Self {
        Expr(result)
    }
}

/// What operators and methods take: an array, an expression, or a Rust number, which is weak.
pub trait Term<'a> {
    fn with(self, body: impl FnOnce(Operand<'_, 'a>) -> Result<Array<'a>>) -> Result<Array<'a>>;
}

impl<'a> Term<'a> for &Array<'a> {
    fn with(self, body: impl FnOnce(Operand<'_, 'a>) -> Result<Array<'a>>) -> Result<Array<'a>> {
        body(self.into())
    }
}

impl<'a> Term<'a> for Array<'a> {
    fn with(self, body: impl FnOnce(Operand<'_, 'a>) -> Result<Array<'a>>) -> Result<Array<'a>> {
        body((&self).into())
    }
}

impl<'a> Term<'a> for Expr<'a> {
    fn with(self, body: impl FnOnce(Operand<'_, 'a>) -> Result<Array<'a>>) -> Result<Array<'a>> {
        self.0?.with(body)
    }
}

impl<'a, T: Into<Number>> Term<'a> for T {
    fn with(self, body: impl FnOnce(Operand<'_, 'a>) -> Result<Array<'a>>) -> Result<Array<'a>> {
        body(self.into().into())
    }
}

fn of_two<'a>(ufunc: &Ufunc, a: impl Term<'a>, b: impl Term<'a>) -> Result<Array<'a>> {
    a.with(|a| b.with(|b| ufunc.of(a, b)))
}

macro_rules! operators {
    ($($name:ident $method:ident $ufunc:ident),*) => {$(
        operators!(@array $name $method $ufunc: Array<'a>, &Array<'a>, Expr<'a>);
    )*};
    (@array $name:ident $method:ident $ufunc:ident: $($array:ty),*) => {$(
        operators!(@one [T: Term<'a>] $name $method $ufunc: $array, T);
        // One type of each kind, so that a literal on the left needs no suffix.
        operators!(@one [] $name $method $ufunc: i64, $array);
        operators!(@one [] $name $method $ufunc: f64, $array);
    )*};
    (@one [$($bound:tt)*] $name:ident $method:ident $ufunc:ident: $left:ty, $right:ty) => {
        impl<'a, $($bound)*> ops::$name<$right> for $left {
            type Output = Expr<'a>;

            fn $method(self, other: $right) -> Expr<'a> {
                Expr(of_two(&$ufunc, self, other))
            }
        }
    };
}

operators!(Add add ADD, Sub sub SUBTRACT, Mul mul MULTIPLY, Div div DIVIDE, Rem rem REMAINDER);
operators!(BitAnd bitand BITWISE_AND, BitOr bitor BITWISE_OR, BitXor bitxor BITWISE_XOR);
operators!(Shl shl LEFT_SHIFT, Shr shr RIGHT_SHIFT);

macro_rules! prefix {
    ($name:ident $method:ident $ufunc:ident: $($array:ty),*) => {$(
        impl<'a> ops::$name for $array {
            type Output = Expr<'a>;

            fn $method(self) -> Expr<'a> {
                Expr(Term::with(self, |a| $ufunc.call(&[a])))
            }
        }
    )*};
}

prefix!(Neg neg NEGATIVE: Array<'a>, &Array<'a>, Expr<'a>);
prefix!(Not not INVERT: Array<'a>, &Array<'a>, Expr<'a>);

/// The axes that a method reduces: `..` for all, one such as `-1`, or several such as `[0, 2]`.
#[derive(Clone, Debug)]
pub struct Axes {
    list: Option<SmallVec<[isize; 4]>>,
    keepdims: bool,
}

/// Axes that stay, with extent 1, so that the result broadcasts against its source.
pub fn keep(axes: impl Into<Axes>) -> Axes {
    Axes { keepdims: true, ..axes.into() }
}

impl Axes {
    fn reduce<'a>(&self) -> Reduce<'_, 'a> {
        Reduce { axes: self.list.as_deref(), keepdims: self.keepdims, ..Reduce::default() }
    }

    fn single(&self) -> Result<Option<isize>> {
        match self.list.as_deref() {
            None => Ok(None),
            Some(&[axis]) => Ok(Some(axis)),
            Some(_) => Err(crate::Error::Type("this takes one axis, or `..` for all".into())),
        }
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes { list: None, keepdims: false }
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Axes {
        Axes { list: Some(smallvec![axis]), keepdims: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Axes {
        Axes { list: Some(axes[..].into()), keepdims: false }
    }
}

/// Defines methods on both `Array` and `Expr`.
macro_rules! methods {
    (of one: $($name:ident $ufunc:ident),*) => {
        methods!($($name(a) { $ufunc.on(a) })*);
    };
    (of two: $($name:ident $ufunc:ident),*) => {
        methods!($($name(a, other: impl Term<'a>) { of_two(&$ufunc, a, other) })*);
    };
    (reducing: $($name:ident $(($extra:expr))?),*) => {
        methods!($($name(a, axes: impl Into<Axes>) { $name(a, &axes.into().reduce() $(, $extra)?) })*);
    };
    ($($(#[$doc:meta])* $name:ident($a:ident $(, $arg:ident: $ty:ty)*) $body:block)*) => {
        impl<'a> Array<'a> {$(
            $(#[$doc])*
            pub fn $name(&self $(, $arg: $ty)*) -> Expr<'a> {
                let $a = self;
                Expr($body)
            }
        )*}

        impl<'a> Expr<'a> {$(
            $(#[$doc])*
            pub fn $name(self $(, $arg: $ty)*) -> Expr<'a> {
                Expr(self.0.and_then(|array| array.$name($($arg),*).0))
            }
        )*}
    };
}

methods!(of one: abs ABSOLUTE, sign SIGN, floor FLOOR, ceil CEIL, sqrt SQRT, exp EXP, log LOG);
methods!(of one: sin SIN, cos COS, tan TAN, tanh TANH, isnan ISNAN, isfinite ISFINITE);
methods!(of two: pow POWER, floor_divide FLOOR_DIVIDE, minimum MINIMUM, maximum MAXIMUM);
methods!(of two: lt LESS, le LESS_EQUAL, gt GREATER, ge GREATER_EQUAL);
methods!(of two: equal EQUAL, not_equal NOT_EQUAL);
methods!(reducing: sum, prod, min, max, any, all, mean, median, var(0.0), std(0.0));

methods! {
    /// Any ufunc of one operand, such as [`LOG1P`].
    map(a, ufunc: &Ufunc) { ufunc.on(a) }
    /// Any ufunc of two operands, such as [`HYPOT`].
    zip(a, ufunc: &Ufunc, other: impl Term<'a>) { of_two(ufunc, a, other) }
    astype(a, dtype: DType) { astype(a, dtype) }
    clip(a, low: impl Term<'a>, high: impl Term<'a>) {
        low.with(|low| high.with(|high| clip(a, Some(low), Some(high))))
    }
    /// `np.where(self, yes, no)`
    choose(a, yes: impl Term<'a>, no: impl Term<'a>) {
        yes.with(|yes| no.with(|no| where_(a, yes, no)))
    }
    /// `self[indices]`, which [`s!`](crate::s) writes.
    at(a, indices: &[Index<'a>]) { index(a, indices) }
    /// The array after `self[indices] = value`.
    set(a, indices: &[Index<'a>], value: impl Term<'a>) {
        value.with(|value| assign(a, indices, value))
    }
    /// With the axes in reverse order.
    t(a) { transpose(a, None) }
    matmul(a, other: impl Term<'a>) { other.with(|other| matmul(a, &asarray(other, None)?)) }
    argmin(a, axis: impl Into<Axes>) {
        let axis = axis.into();
        axis.single().and_then(|single| argmin(a, single, axis.keepdims))
    }
    argmax(a, axis: impl Into<Axes>) {
        let axis = axis.into();
        axis.single().and_then(|single| argmax(a, single, axis.keepdims))
    }
    cumsum(a, axis: impl Into<Axes>) { axis.into().single().and_then(|axis| cumsum(a, axis, None)) }
    sort(a, axis: impl Into<Axes>) { axis.into().single().and_then(|axis| sort(a, axis)) }
    argsort(a, axis: impl Into<Axes>) { axis.into().single().and_then(|axis| argsort(a, axis)) }
}
