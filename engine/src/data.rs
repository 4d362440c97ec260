//! The values that hosts pass in and get back, held as columns and never copied on the way.

use std::fmt;
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit};
use spelter_ir::{Datum, Literal, Scalar, Type};
use spelter_runtime::device::Mirror;

use crate::error::Source;
use crate::results::{Part, out_of_memory};
use crate::{Error, Settings};

/// A Rust type that is one of the IR's scalars.
pub trait Element:
    sealed::Sealed + NoUninit + CheckedBitPattern + Into<Literal> + fmt::Debug + Send + Sync
{
    const SCALAR: Scalar;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $scalar:ident),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

elements!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16);
elements!(u32 => U32, u64 => U64, f32 => F32, f64 => F64);

/// An argument or a result.
#[derive(Clone, Debug)]
pub enum Data<'a> {
    Scalar(Literal),
    Vector(Array<'a>),
    Struct(Vec<Data<'a>>),
}

/// A vector, column by column.
#[derive(Clone, Debug)]
pub enum Array<'a> {
    Scalars(Column<'a>),
    /// One array per field, all of one length.
    Structs(Vec<Array<'a>>),
    /// Element `i` is `items[offsets[i]..offsets[i + 1]]`.
    Vectors {
        offsets: Vec<usize>,
        items: Box<Array<'a>>,
    },
}

/// Contiguous scalars of one type, borrowed or shared. Cloning copies none of them.
#[derive(Clone)]
pub struct Column<'a> {
    scalar: Scalar,
    storage: Storage<'a>,
}

#[derive(Clone)]
enum Storage<'a> {
    Borrowed(&'a [u8]),
    Shared(Arc<dyn AsRef<[u8]> + Send + Sync>),
    /// Its buffer has a mirror, and the host may not have its bytes yet.
    Resident(Part),
}

struct Owned<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Little-endian scalars of any type, in memory aligned for all of them.
struct Packed {
    words: Vec<u64>,
    bytes: usize,
}

impl AsRef<[u8]> for Packed {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }
}

impl<'a> Column<'a> {
    /// Shares bytes that `owner` keeps alive, such as a mapped file. They are copied only if they
    /// are misaligned, or are bools other than 0 and 1. Bytes past the last whole scalar are ignored.
    pub fn shared(scalar: Scalar, owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Column<'static> {
        let repaired = Column::repaired(scalar, (*owner).as_ref());
        repaired.unwrap_or(Column { scalar, storage: Storage::Shared(owner) })
    }

    /// As [`Self::shared`], for bytes that are borrowed.
    pub fn borrowed(scalar: Scalar, bytes: &'a [u8]) -> Column<'a> {
        Column::repaired(scalar, bytes)
            .unwrap_or(Column { scalar, storage: Storage::Borrowed(bytes) })
    }

    pub(crate) fn resident(scalar: Scalar, part: Part) -> Column<'static> {
        Column { scalar, storage: Storage::Resident(part) }
    }

    /// The same scalars on a GPU, where they stay between evaluations while there is room.
    pub fn to_device(&self, settings: &Settings) -> Result<Column<'static>, Error> {
        let part = match &self.storage {
            Storage::Resident(part) => part.clone(),
            _ => {
                let bytes = self.bytes().len() as u64;
                let refused =
                    || Source::default().failure(out_of_memory(bytes, settings.memory_limit));
                Part::copy_of([self.bytes()].into_iter(), bytes).ok_or_else(refused)?
            }
        };
        let mirror = part.buffer.mirror(true);
        if !mirror.is_on_device() {
            mirror.send(settings.device, settings.device_memory)?;
        }
        Ok(Column::resident(self.scalar, part))
    }

    pub fn is_on_device(&self) -> bool {
        self.mirror().is_some_and(Mirror::is_on_device)
    }

    /// Copies it to the host, if only a GPU has it. Reading its scalars does so too, but has to
    /// panic if the GPU fails.
    pub fn fetch(&self) -> Result<(), Error> {
        Ok(self.mirror().map_or(Ok(()), Mirror::fetch)?)
    }

    /// For a library that plans its own transfers.
    #[doc(hidden)]
    pub fn mirror(&self) -> Option<&Mirror> {
        if let Storage::Resident(part) = &self.storage { part.buffer.mirror_if_any() } else { None }
    }

    /// Those of its bytes, which are not fetched for this.
    #[doc(hidden)]
    pub fn addresses(&self) -> std::ops::Range<u64> {
        if let Storage::Resident(part) = &self.storage {
            return part.addresses.clone();
        }
        let pointers = self.bytes().as_ptr_range();
        pointers.start.expose_provenance() as u64..pointers.end.expose_provenance() as u64
    }

    /// A copy, if the bytes cannot be used as they are.
    fn repaired(scalar: Scalar, bytes: &[u8]) -> Option<Column<'static>> {
        if scalar == Scalar::Bool && bytes.iter().fold(0, |all, byte| all | byte) > 1 {
            return Some(bytes.iter().map(|&byte| byte != 0).collect::<Vec<bool>>().into());
        }
        let is_misaligned = bytes.as_ptr().align_offset(scalar.bytes()) != 0;
        is_misaligned.then(|| Column::concatenated(scalar, [bytes].into_iter()))
    }

    /// Copies `pieces` one after another.
    fn concatenated<'b>(
        scalar: Scalar,
        pieces: impl Iterator<Item = &'b [u8]> + Clone,
    ) -> Column<'static> {
        let bytes = pieces.clone().map(<[u8]>::len).sum::<usize>();
        let mut words = vec![0u64; bytes.div_ceil(8)];
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        for piece in pieces {
            rest.split_off_mut(..piece.len())
                .expect("the total was counted")
                .copy_from_slice(piece);
        }
        Column { scalar, storage: Storage::Shared(Arc::new(Packed { words, bytes })) }
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn len(&self) -> usize {
        let addresses = self.addresses();
        (addresses.end - addresses.start) as usize / self.scalar.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> &[u8] {
        let bytes = match &self.storage {
            Storage::Borrowed(bytes) => bytes,
            Storage::Shared(owner) => (**owner).as_ref(),
            Storage::Resident(part) => part.as_ref(),
        };
        &bytes[..bytes.len() & !(self.scalar.bytes() - 1)]
    }

    /// The scalars, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (T::SCALAR == self.scalar).then(|| bytemuck::checked::cast_slice(self.bytes()))
    }

    /// # Panics
    /// If `row` is out of range.
    pub fn get(&self, row: usize) -> Literal {
        let size = self.scalar.bytes();
        let mut bits = [0; 8];
        bits[..size].copy_from_slice(&self.bytes()[row * size..][..size]);
        Literal::from_bits(self.scalar, u64::from_le_bytes(bits))
    }
}

impl<'a, T: Element> From<&'a [T]> for Column<'a> {
    fn from(scalars: &'a [T]) -> Column<'a> {
        Column { scalar: T::SCALAR, storage: Storage::Borrowed(bytemuck::cast_slice(scalars)) }
    }
}

impl<T: Element> From<Vec<T>> for Column<'_> {
    fn from(scalars: Vec<T>) -> Self {
        Column { scalar: T::SCALAR, storage: Storage::Shared(Arc::new(Owned(scalars))) }
    }
}

impl fmt::Debug for Column<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries((0..self.len()).map(|row| self.get(row))).finish()
    }
}

impl Array<'_> {
    pub fn len(&self) -> usize {
        match self {
            Array::Scalars(column) => column.len(),
            Array::Structs(fields) => fields.first().map_or(0, Array::len),
            Array::Vectors { offsets, .. } => offsets.len().saturating_sub(1),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn element_type(&self) -> Type {
        match self {
            Array::Scalars(column) => column.scalar().into(),
            Array::Structs(fields) => Type::structure(fields.iter().map(Array::element_type)),
            Array::Vectors { items, .. } => Type::vector(items.element_type()),
        }
    }

    /// # Panics
    /// If `row` is out of range.
    pub fn get(&self, row: usize) -> Datum {
        match self {
            Array::Scalars(column) => Datum::Scalar(column.get(row)),
            Array::Structs(fields) => {
                Datum::Struct(fields.iter().map(|field| field.get(row)).collect())
            }
            Array::Vectors { offsets, items } => Datum::Vector(
                (offsets[row]..offsets[row + 1]).map(|item| items.get(item)).collect(),
            ),
        }
    }

    fn from_rows(element: &Type, rows: &[&Datum]) -> Option<Array<'static>> {
        Some(match element {
            Type::Scalar(scalar) => {
                let bits = |row: &&Datum| match row {
                    Datum::Scalar(value) if value.scalar() == *scalar => {
                        Some(value.bits().to_le_bytes())
                    }
                    _ => None,
                };
                let rows = rows.iter().map(bits).collect::<Option<Vec<_>>>()?;
                Array::Scalars(Column::concatenated(
                    *scalar,
                    rows.iter().map(|row| &row[..scalar.bytes()]),
                ))
            }
            Type::Struct(fields) => {
                let column = |(index, field)| {
                    let rows = rows
                        .iter()
                        .map(|row| row.parts().get(index))
                        .collect::<Option<Vec<_>>>()?;
                    Array::from_rows(field, &rows)
                };
                Array::Structs(fields.iter().enumerate().map(column).collect::<Option<_>>()?)
            }
            Type::Vector(item) => {
                let (mut offsets, mut items) = (vec![0], Vec::new());
                for row in rows {
                    items.extend(row.parts());
                    offsets.push(items.len());
                }
                Array::Vectors { offsets, items: Box::new(Array::from_rows(item, &items)?) }
            }
            Type::Dict(_) | Type::I128 | Type::Builder(_) => return None,
        })
    }
}

impl Data<'_> {
    pub fn ty(&self) -> Type {
        match self {
            Data::Scalar(literal) => literal.scalar().into(),
            Data::Vector(array) => Type::vector(array.element_type()),
            Data::Struct(fields) => Type::structure(fields.iter().map(Data::ty)),
        }
    }

    /// Copies a tree into columns. Gives `None` if it is not of type `ty`, as hosts hold that.
    pub fn from_datum(ty: &Type, datum: &Datum) -> Option<Data<'static>> {
        match (&ty.hosted(), datum) {
            (Type::Scalar(ty), Datum::Scalar(value)) if *ty == value.scalar() => {
                Some(Data::Scalar(*value))
            }
            (Type::Vector(element), Datum::Vector(rows)) => {
                Array::from_rows(element, &rows.iter().collect::<Vec<_>>()).map(Data::Vector)
            }
            (Type::Struct(types), Datum::Struct(fields)) if types.len() == fields.len() => {
                let fields =
                    types.iter().zip(fields.iter()).map(|(ty, field)| Data::from_datum(ty, field));
                fields.collect::<Option<_>>().map(Data::Struct)
            }
            _ => None,
        }
    }

    /// Copies the columns into a tree, as the interpreter takes it.
    pub fn to_datum(&self) -> Datum {
        match self {
            Data::Scalar(literal) => Datum::Scalar(*literal),
            Data::Vector(array) => {
                Datum::Vector((0..array.len()).map(|row| array.get(row)).collect())
            }
            Data::Struct(fields) => Datum::Struct(fields.iter().map(Data::to_datum).collect()),
        }
    }
}

impl<'a> From<Column<'a>> for Data<'a> {
    fn from(column: Column<'a>) -> Data<'a> {
        Data::Vector(Array::Scalars(column))
    }
}

impl<'a, T: Element> From<&'a [T]> for Data<'a> {
    fn from(scalars: &'a [T]) -> Data<'a> {
        Column::from(scalars).into()
    }
}

impl<T: Element> From<T> for Data<'_> {
    fn from(scalar: T) -> Self {
        Data::Scalar(scalar.into())
    }
}
