//! NumPy's `.npy`: an array of n dimensions binds to n nested vectors.
//!
//! Little-endian data of the wanted type in C order is mapped and never copied.

use std::fs::File;
use std::io::{BufReader, Read, Seek};

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use spelter::{Array, Column, Data, Scalar, Type};

use super::collector::{Inexact, Scalars, Wide};
use super::mapping::{check_extent, map};
use super::{Request, only_row};
use crate::error::{Problem, quoted};
use crate::format::npy_kind;

/// How many bytes are mapped at a time while they are converted.
const WINDOW: usize = 1 << 20;

/// What a header says, in our terms.
struct Layout {
    scalar: Scalar,
    big_endian: bool,
    is_time: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

pub fn read(mut file: &File, request: &Request) -> Result<Data<'static>, Problem> {
    if let Some(column) = request.column {
        return Err(format!("is one array, and has no column {}", quoted(column)).into());
    }
    file.rewind()?;
    let header = NpyHeader::from_reader(file).map_err(|error| {
        // A syntax error goes on to draw the header over several lines.
        let error = error.to_string();
        format!("cannot be read as .npy: {}", error.lines().next().unwrap_or_default())
    })?;
    let mismatch = || {
        let (dtype, shape, ty) = (header.dtype().descr(), header.shape(), request.ty);
        format!("holds {dtype} of shape {shape:?}, but the parameter is {ty}")
    };
    let layout = Layout::of(&header).ok_or_else(mismatch)?;
    let innermost = layout.shape.iter().try_fold(request.ty, |ty, _| ty.element());
    if innermost == Some(&Type::I128) && layout.scalar.is_number() {
        let (mut wide, from) = (Wide::default(), layout.scalar);
        let appended = wide.append(&layout.read_column(file, Scalars::new(from))?);
        appended.map_err(|refused| inexact(refused, 0, from, Type::I128))?;
        return Ok(nest(wide.finish(), &layout.shape));
    }
    let scalars = innermost.and_then(Type::as_scalar).map(Scalars::new);
    let scalars = scalars.filter(|scalars| scalars.accepts(layout.scalar)).ok_or_else(mismatch)?;
    Ok(nest(Array::Scalars(layout.read_column(file, scalars)?), &layout.shape))
}

fn inexact(Inexact { index, value }: Inexact, before: usize, from: Scalar, to: Type) -> Problem {
    format!("holds {from}, and {value} at index {} is not exactly {to}", before + index).into()
}

impl Layout {
    fn of(header: &NpyHeader) -> Option<Layout> {
        let DType::Plain(dtype) = header.dtype() else { return None };
        let is_time = matches!(dtype.type_char(), TypeChar::DateTime | TypeChar::TimeDelta);
        let kind = if is_time { TypeChar::Int } else { dtype.type_char() };
        let describes = |scalar: &Scalar| {
            npy_kind(*scalar) == kind && dtype.num_bytes() == Some(scalar.bytes())
        };
        Some(Layout {
            scalar: Scalar::ALL.iter().copied().find(describes)?,
            big_endian: dtype.endianness() == Endianness::Big,
            is_time,
            fortran_order: header.order() == Order::Fortran && header.shape().len() > 1,
            shape: header.shape().iter().map(|&extent| extent as usize).collect(),
        })
    }

    /// All scalars in C order. `file` is positioned at the first.
    fn read_column(&self, mut file: &File, mut into: Scalars) -> Result<Column<'static>, Problem> {
        let start = file.stream_position()?;
        let length = self.shape.iter().fold(self.scalar.bytes(), |all, &n| all.saturating_mul(n));
        check_extent(file, start, length)?;
        if file.metadata()?.len() > start + length as u64 {
            return Err(format!("holds more data than its shape {:?} says", self.shape).into());
        }
        if self.big_endian || self.fortran_order {
            self.append(self.rearrange(file, length)?, &mut into)?;
        } else {
            let window = if into.scalar() == self.scalar { length.max(1) } else { WINDOW };
            for offset in (0..length).step_by(window) {
                let piece = map(file, start + offset as u64, window.min(length - offset))?;
                self.append(piece, &mut into)?;
            }
        }
        Ok(into.finish())
    }

    fn append(&self, piece: Bytes, into: &mut Scalars) -> Result<(), Problem> {
        let (before, from, to) = (into.len(), self.scalar, into.scalar());
        let is_not_a_time = |bytes: &[u8]| bytes == i64::MIN.to_le_bytes();
        if self.is_time
            && let Some(index) = piece.chunks_exact(8).position(is_not_a_time)
        {
            return Err(format!("index {} is null (NaT)", before + index).into());
        }
        into.append(from, piece).map_err(|refused| inexact(refused, before, from, to.into()))
    }

    /// Reads the file once, front to back, putting each scalar where C order wants it.
    fn rearrange(&self, file: &File, length: usize) -> Result<Bytes, Problem> {
        let size = self.scalar.bytes();
        let mut bytes = vec![0; length];
        let mut reader = BufReader::with_capacity(1 << 16, file);
        if self.fortran_order {
            for stored in 0..length / size {
                let reverse_axes = |(rest, index): (usize, usize), &extent: &usize| {
                    (rest / extent, index * extent + rest % extent)
                };
                let (_, index) = self.shape.iter().fold((stored, 0), reverse_axes);
                reader.read_exact(&mut bytes[index * size..][..size])?;
            }
        } else {
            reader.read_exact(&mut bytes)?;
        }
        if self.big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(bytes.into())
    }
}

fn nest(numbers: Array<'static>, shape: &[usize]) -> Data<'static> {
    if shape.is_empty() {
        return only_row(numbers);
    }
    Data::Vector((1..shape.len()).rev().fold(numbers, |items, axis| {
        let rows: usize = shape[..axis].iter().product();
        let offsets = (0..=rows).map(|row| row * shape[axis]).collect();
        Array::Vectors { offsets, items: Box::new(items) }
    }))
}
