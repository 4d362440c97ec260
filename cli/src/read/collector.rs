//! A vector under construction, in the engine's columnar form. Every reader fills one.
//!
//! Bytes that arrive in one piece of the right type are shared, never copied.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use spelter::{Array, Column, Literal, Scalar, Type};

use crate::number::{convert_exactly, widen_exactly};

pub enum Collector {
    Scalars(Scalars),
    Wide(Wide),
    Structs(Vec<Collector>),
    Vectors(Box<Vectors>),
}

impl Collector {
    pub fn new(element: &Type) -> Collector {
        match element {
            Type::Scalar(scalar) => Collector::Scalars(Scalars::new(*scalar)),
            Type::Struct(fields) => Collector::Structs(fields.iter().map(Collector::new).collect()),
            Type::Vector(item) | Type::Dict(item) => {
                let items = Collector::new(item);
                Collector::Vectors(Box::new(Vectors { offsets: vec![0], items }))
            }
            Type::I128 => Collector::Wide(Wide::default()),
            Type::Builder(_) => unreachable!("the engine refuses builders as parameters"),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Collector::Scalars(scalars) => scalars.len(),
            Collector::Wide(wide) => wide.low.len(),
            Collector::Structs(fields) => fields[0].len(),
            Collector::Vectors(vectors) => vectors.offsets.len() - 1,
        }
    }

    pub fn finish(self) -> Array<'static> {
        match self {
            Collector::Scalars(scalars) => Array::Scalars(scalars.finish()),
            Collector::Wide(wide) => wide.finish(),
            Collector::Structs(fields) => {
                Array::Structs(fields.into_iter().map(Collector::finish).collect())
            }
            Collector::Vectors(vectors) => {
                Array::Vectors { offsets: vectors.offsets, items: Box::new(vectors.items.finish()) }
            }
        }
    }
}

pub struct Vectors {
    pub offsets: Vec<usize>,
    pub items: Collector,
}

impl Vectors {
    /// Ends a vector after the items collected so far.
    pub fn close(&mut self) {
        self.offsets.push(self.items.len());
    }

    /// Whether these are `vec[i8]` or `vec[u8]`, which strings bind to.
    pub fn takes_strings(&self) -> bool {
        matches!(&self.items, Collector::Scalars(Scalars { scalar: Scalar::I8 | Scalar::U8, .. }))
    }

    /// Adds one whole vector. Needs [`Self::takes_strings`].
    pub fn push_string(&mut self, string: &[u8]) {
        let Collector::Scalars(items) = &mut self.items else { unreachable!("not a string type") };
        items.owned().extend_from_slice(string);
        self.close();
    }
}

/// The halves of 128-bit integers.
#[derive(Default)]
pub struct Wide {
    low: Vec<u64>,
    high: Vec<i64>,
}

impl Wide {
    pub fn push(&mut self, value: i128) {
        self.low.push(value as u64);
        self.high.push((value >> 64) as i64);
    }

    pub fn append(&mut self, numbers: &Column) -> Result<(), Inexact> {
        for index in 0..numbers.len() {
            let value = numbers.get(index);
            self.push(widen_exactly(value).ok_or(Inexact { index, value })?);
        }
        Ok(())
    }

    pub fn finish(self) -> Array<'static> {
        Array::Structs(vec![Array::Scalars(self.low.into()), Array::Scalars(self.high.into())])
    }
}

pub struct Scalars {
    scalar: Scalar,
    /// All the scalars, while they are a single piece; `owned` is then empty.
    shared: Bytes,
    owned: Vec<u8>,
}

/// The first scalar of a piece that the wanted type cannot hold.
pub struct Inexact {
    pub index: usize,
    pub value: Literal,
}

impl Scalars {
    pub fn new(scalar: Scalar) -> Scalars {
        Scalars { scalar, shared: Bytes::new(), owned: Vec::new() }
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn len(&self) -> usize {
        (self.shared.len() + self.owned.len()) / self.scalar.bytes()
    }

    /// Whether [`Self::append`] takes scalars of type `from`: bools and numbers do not mix.
    pub fn accepts(&self, from: Scalar) -> bool {
        from.is_number() == self.scalar.is_number()
    }

    pub fn push(&mut self, value: Literal) {
        debug_assert_eq!(value.scalar(), self.scalar);
        let size = self.scalar.bytes();
        self.owned().extend_from_slice(&value.bits().to_le_bytes()[..size]);
    }

    /// Adds little-endian scalars of type `from`, converting them if it is not the wanted type.
    pub fn append(&mut self, from: Scalar, piece: Bytes) -> Result<(), Inexact> {
        if from != self.scalar {
            let column = Column::shared(from, Arc::new(piece));
            for index in 0..column.len() {
                let value = column.get(index);
                self.push(convert_exactly(value, self.scalar).ok_or(Inexact { index, value })?);
            }
        } else if self.len() == 0 {
            self.shared = piece;
        } else if !piece.is_empty() {
            self.owned().extend_from_slice(&piece);
        }
        Ok(())
    }

    fn owned(&mut self) -> &mut Vec<u8> {
        if !self.shared.is_empty() {
            self.owned.extend_from_slice(&mem::take(&mut self.shared));
        }
        &mut self.owned
    }

    pub fn finish(self) -> Column<'static> {
        let bytes = if self.owned.is_empty() { self.shared } else { self.owned.into() };
        Column::shared(self.scalar, Arc::new(bytes))
    }
}
