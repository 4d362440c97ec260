//! The type of vectors and matrices, and how their values are held as bytes.
//!
//! A value is its floats, row after row. Its shape follows from its type and its length, except for
//! a matrix whose type has neither side: that ends with both, as `u32`s.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Div, Mul, Sub};

use arrow_buffer::ArrowNativeType;
use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use spelter::Scalar;

use crate::{DataType, Error, Result, Value};

/// A vector or a matrix of `F32` or `F64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tensor {
    #[serde(with = "crate::wire::foreign::scalar")]
    pub element: Scalar,
    pub shape: Shape,
}

/// In a type, a side is absent if each value has its own, and is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    Vector(Option<u32>),
    /// Rows, and then columns.
    Matrix(Option<u32>, Option<u32>),
}

impl Shape {
    /// Arrow's lists hold no more.
    pub const MAX_ELEMENTS: usize = i32::MAX as usize;

    /// Up to this long a side, arithmetic on each element in lanes is quicker than a loop over them.
    pub const SMALL: usize = 20;

    /// The shape with one side or two, if a value can have it.
    pub fn of(sides: &[usize]) -> Result<Shape> {
        let count = sides.iter().try_fold(1usize, |count, side| count.checked_mul(*side.max(&1)));
        match *sides {
            _ if count.is_none_or(|count| count > Shape::MAX_ELEMENTS) => Err(Shape::too_large()),
            [len] => Ok(Shape::Vector(Some(len as u32))),
            [rows, columns] => Ok(Shape::Matrix(Some(rows as u32), Some(columns as u32))),
            _ => Err(Error::query(format!(
                "a vector has one axis and a matrix two, but this has {}",
                sides.len()
            ))),
        }
    }

    pub(crate) fn too_large() -> Error {
        Error::query("a vector or a matrix may have at most 2^31 - 1 elements")
    }

    /// Its rows and columns, if it has both. A vector is one column.
    pub fn grid(self) -> Option<(usize, usize)> {
        match self {
            Shape::Vector(len) => Some((len? as usize, 1)),
            Shape::Matrix(rows, columns) => Some((rows? as usize, columns? as usize)),
        }
    }

    /// Its one side or two, if it has them all.
    pub fn sides(self) -> Option<Vec<usize>> {
        let (rows, columns) = self.grid()?;
        Some(if self.is_matrix() { vec![rows, columns] } else { vec![rows] })
    }

    pub fn count(self) -> Option<usize> {
        self.grid().map(|(rows, columns)| rows * columns)
    }

    pub fn is_small(self) -> bool {
        self.grid().is_some_and(|(rows, columns)| rows.max(columns) <= Shape::SMALL)
    }

    pub fn is_matrix(self) -> bool {
        matches!(self, Shape::Matrix(..))
    }

    /// The length of a vector, or the rows of a matrix.
    pub fn first_side(self) -> Option<u32> {
        let (Shape::Vector(side) | Shape::Matrix(side, _)) = self;
        side
    }

    /// The sides that both have, if they are of one kind.
    pub(crate) fn shared_with(self, other: Shape) -> Option<Shape> {
        let both = |a: Option<u32>, b| a.filter(|_| a == b);
        match (self, other) {
            (Shape::Vector(a), Shape::Vector(b)) => Some(Shape::Vector(both(a, b))),
            (Shape::Matrix(a, b), Shape::Matrix(c, d)) => {
                Some(Shape::Matrix(both(a, c), both(b, d)))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = |side: Option<u32>| side.map_or("?".into(), |it| it.to_string());
        match *self {
            Shape::Vector(None) => out.write_str("a vector"),
            Shape::Vector(Some(len)) => write!(out, "a vector of {len}"),
            Shape::Matrix(None, None) => out.write_str("a matrix"),
            Shape::Matrix(rows, columns) => {
                write!(out, "a matrix of {} x {}", side(rows), side(columns))
            }
        }
    }
}

impl Tensor {
    /// A `DOUBLE` holds every integer within these bounds.
    pub const DENSE: (i128, i128) = (-(1 << f64::MANTISSA_DIGITS), 1 << f64::MANTISSA_DIGITS);

    pub fn new(element: Scalar, shape: Shape) -> Tensor {
        let kept = |side: Option<u32>| side.filter(|it| *it > 0);
        let shape = match shape {
            Shape::Vector(len) => Shape::Vector(kept(len)),
            Shape::Matrix(rows, columns) => Shape::Matrix(kept(rows), kept(columns)),
        };
        Tensor { element, shape }
    }

    /// The type of a list of `item`s, as in `DOUBLE[3]`.
    pub fn list_of(item: &DataType, len: Option<u64>) -> Result<Tensor> {
        let len = match len.map(u32::try_from) {
            Some(Ok(0)) => return Err(Error::query("the size of an array is at least 1")),
            len => len.transpose().map_err(|_| Shape::too_large())?,
        };
        let (element, shape) = match *item {
            DataType::Float(element) => (element, Shape::Vector(len)),
            DataType::Tensor(Tensor { element, shape: Shape::Vector(columns) }) => {
                (element, Shape::Matrix(len, columns))
            }
            _ => {
                let rule = "an array is a vector or a matrix of FLOAT or DOUBLE";
                return Err(Error::query(format!("an array of {item} is not supported: {rule}")));
            }
        };
        shape.sides().as_deref().map(Shape::of).transpose()?;
        Ok(Tensor { element, shape })
    }

    /// The bytes of each value, if all have as many.
    pub fn width(self) -> Option<usize> {
        Some(self.shape.count()? * self.element.bytes())
    }

    fn has_trailer(self) -> bool {
        self.shape == Shape::Matrix(None, None)
    }

    /// A value's shape, with all its sides, and the bytes of its elements.
    #[inline]
    pub fn split(self, bytes: &[u8]) -> Result<(Shape, &[u8])> {
        let trailer = bytes.split_last_chunk::<8>().filter(|_| self.has_trailer());
        let elements = trailer.map_or(bytes, |(elements, _)| elements);
        let count = (elements.len() >> self.element.bytes().ilog2()) as u32;
        let shape = match (self.shape, trailer) {
            (_, Some((_, sides))) => {
                let [rows, columns]: [u32; 2] = bytemuck::cast(*sides);
                Shape::Matrix(Some(rows), Some(columns))
            }
            (Shape::Vector(None), _) => Shape::Vector(Some(count)),
            (Shape::Matrix(None, Some(side)), _) => {
                Shape::Matrix(count.checked_div(side), Some(side))
            }
            (Shape::Matrix(Some(side), None), _) => {
                Shape::Matrix(Some(side), count.checked_div(side))
            }
            (known, _) => known,
        };
        match shape.count().and_then(|count| count.checked_mul(self.element.bytes())) {
            Some(len) if len == elements.len() => Ok((shape, elements)),
            _ => Err(Error::fault(format!("{} bytes are not a {self}", bytes.len()))),
        }
    }

    /// Adds the value that has these elements, and this shape with all its sides.
    #[inline]
    pub fn write<T: Real>(self, shape: Shape, items: &[T], out: &mut Vec<u8>) {
        match self.element {
            own if own == T::SCALAR => out.extend_from_slice(bytemuck::cast_slice(items)),
            Scalar::F32 => out.extend(items.iter().flat_map(|it| (it.wide() as f32).to_ne_bytes())),
            _ => out.extend(items.iter().flat_map(|it| it.wide().to_ne_bytes())),
        }
        if let (true, Shape::Matrix(Some(rows), Some(columns))) = (self.has_trailer(), shape) {
            out.extend([rows, columns].iter().flat_map(|side| side.to_ne_bytes()));
        }
    }

    /// The elements that [`Self::split`] gave. They are borrowed if they are `T`s already.
    #[inline]
    pub fn read<T: Real>(self, elements: &[u8]) -> Cow<'_, [T]> {
        match bytemuck::try_cast_slice(elements) {
            Ok(items) if self.element == T::SCALAR => Cow::Borrowed(items),
            _ => {
                let mut items = Vec::new();
                self.append(elements, &mut items);
                Cow::Owned(items)
            }
        }
    }

    pub(crate) fn append<T: Real>(self, elements: &[u8], out: &mut Vec<T>) {
        if self.element == Scalar::F32 {
            let singles = elements.as_chunks().0.iter().map(|it| f32::from_ne_bytes(*it));
            out.extend(singles.map(|it| T::narrow(it.into())));
        } else {
            out.extend(elements.as_chunks().0.iter().map(|it| T::narrow(f64::from_ne_bytes(*it))));
        }
    }

    /// The element of a value at this place from 0, row after row. Past the end it is anything.
    pub(crate) fn element_at(self, bytes: &[u8], at: i128) -> f64 {
        let at = usize::try_from(at).unwrap_or(usize::MAX);
        match self.element {
            Scalar::F32 => {
                bytes.as_chunks().0.get(at).map_or(0.0, |it| f32::from_ne_bytes(*it).into())
            }
            _ => bytes.as_chunks().0.get(at).map_or(0.0, |it| f64::from_ne_bytes(*it)),
        }
    }

    /// A constant with these sides: one for a vector, and rows and columns for a matrix.
    pub fn value<T: Real>(sides: &[usize], items: &[T]) -> Result<(Value, DataType)> {
        let (shape, mut bytes) = (Shape::of(sides)?, Vec::new());
        if shape.count() != Some(items.len()) {
            return Err(Error::query(format!("{} numbers are not {shape}", items.len())));
        }
        let tensor = Tensor::new(T::SCALAR, shape);
        tensor.write(shape, items, &mut bytes);
        Ok((Value::Bytes(bytes.into()), DataType::Tensor(tensor)))
    }
}

/// As in DuckDB, the side that is written last is the outer one.
impl fmt::Display for Tensor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = |side: Option<u32>| side.map_or("[]".into(), |it| format!("[{it}]"));
        let element = DataType::Float(self.element);
        match self.shape {
            Shape::Vector(len) => write!(out, "{element}{}", side(len)),
            Shape::Matrix(rows, columns) => write!(out, "{element}{}{}", side(columns), side(rows)),
        }
    }
}

impl DataType {
    pub fn as_tensor(&self) -> Option<Tensor> {
        if let DataType::Tensor(tensor) = self { Some(*tensor) } else { None }
    }
}

/// Arrow's lists may have nulls within. Each is held as a NaN of its own, so that none is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    Element,
    /// Each element of a row of a matrix.
    Row,
}

impl Gap {
    /// The bits that all gaps have as `f32`s, but for the lowest and the sign.
    pub(crate) const BITS: u32 = 0x7fc0_07a2;
    /// How far those move in an `f64`.
    pub(crate) const SHIFT: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

    pub fn mark<T: Real>(self) -> T {
        T::narrow(f32::from_bits(Gap::BITS | u32::from(self == Gap::Row)).into())
    }

    #[inline]
    pub fn of(element: f64) -> Option<Gap> {
        match (element as f32).abs().to_bits() ^ Gap::BITS {
            0 => Some(Gap::Element),
            1 => Some(Gap::Row),
            _ => None,
        }
    }
}

/// `f32` or `f64`.
pub trait Real:
    Pod
    + ArrowNativeType
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const SCALAR: Scalar;

    fn narrow(double: f64) -> Self;
    fn wide(self) -> f64;
}

macro_rules! reals {
    ($($rust:ty: $scalar:ident),*) => {$(
        impl Real for $rust {
            const SCALAR: Scalar = Scalar::$scalar;

            #[inline(always)]
            fn narrow(double: f64) -> $rust {
                double as $rust
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
        }
    )*};
}

reals!(f32: F32, f64: F64);
