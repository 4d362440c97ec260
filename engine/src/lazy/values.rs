//! The Rust types that handles stand for, and what evaluating each gives back.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use spelter_ir::Type;

use super::{Lazy, Primitive, for_each_tuple};
use crate::{Array, Column, Data};

/// A scalar, or a `Vec`, `Dict` or tuple of values.
pub trait Value {
    /// What evaluating a handle of this type gives.
    type Output;
    /// What evaluating a vector of this type gives. A vector of tuples is a tuple of columns.
    type Columns;

    fn ty() -> Type;
    #[doc(hidden)]
    fn from_data(data: Data<'static>) -> Self::Output;
    #[doc(hidden)]
    fn from_array(array: Array<'static>) -> Self::Columns;
}

pub(super) const TYPED: &str = "a handle's type is that of its plan";

/// A computed vector of scalars, in the memory that the kernel wrote. It derefs to a slice.
#[derive(Clone)]
pub struct Values<T> {
    column: Column<'static>,
    element: PhantomData<T>,
}

impl<T: Primitive> Deref for Values<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes = self.column.bytes();
        if bytes.is_empty() {
            return &[];
        }
        // SAFETY: a column holds aligned, valid scalars, and this one's are `T`s.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<T>()) }
    }
}

impl<T: Primitive> fmt::Debug for Values<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(out)
    }
}

/// A result becomes the input of another plan with no copy.
impl<T: Primitive> From<Values<T>> for Lazy<'_, Vec<T>> {
    #[track_caller]
    fn from(values: Values<T>) -> Self {
        T::vector(values.column)
    }
}

/// A computed vector of vectors: number `i` is `offsets[i]..offsets[i + 1]` of `items`.
#[derive(Clone, Debug)]
pub struct Nested<C> {
    pub offsets: Vec<usize>,
    pub items: C,
}

impl<T: Primitive> Value for T {
    type Output = T;
    type Columns = Values<T>;

    fn ty() -> Type {
        T::TYPE
    }

    fn from_data(data: Data<'static>) -> T {
        T::read(data)
    }

    fn from_array(array: Array<'static>) -> Values<T> {
        Values { column: T::read_column(array), element: PhantomData }
    }
}

impl<T: Value> Value for Vec<T> {
    type Output = T::Columns;
    type Columns = Nested<T::Columns>;

    fn ty() -> Type {
        Type::vector(T::ty())
    }

    fn from_data(data: Data<'static>) -> T::Columns {
        let Data::Vector(array) = data else { unreachable!("{TYPED}") };
        T::from_array(array)
    }

    fn from_array(array: Array<'static>) -> Nested<T::Columns> {
        let Array::Vectors { offsets, items } = array else { unreachable!("{TYPED}") };
        Nested { offsets, items: T::from_array(*items) }
    }
}

macro_rules! tuple_values {
    ($($field:ident $at:tt),*) => {
        impl<$($field: Value),*> Value for ($($field,)*) {
            type Output = ($($field::Output,)*);
            type Columns = ($($field::Columns,)*);

            fn ty() -> Type {
                Type::structure([$($field::ty()),*])
            }

            fn from_data(data: Data<'static>) -> Self::Output {
                let Data::Struct(fields) = data else { unreachable!("{TYPED}") };
                let mut fields = fields.into_iter();
                ($($field::from_data(fields.next().expect(TYPED)),)*)
            }

            fn from_array(array: Array<'static>) -> Self::Columns {
                let Array::Structs(fields) = array else { unreachable!("{TYPED}") };
                let mut fields = fields.into_iter();
                ($($field::from_array(fields.next().expect(TYPED)),)*)
            }
        }
    };
}

for_each_tuple!(tuple_values);
