//! The *steady* layout of a column follows from its type alone, and claims nothing of its values. So
//! code that reads it in one round of a loop serves in all.
//!
//! It is one or two *strands* of scalars, and then one of bools if it may be null. A nested column
//! has none.

use std::sync::Arc;

use arrow_buffer::Buffer;
use smallvec::SmallVec;
use spelter::Scalar;

use super::kernel::width_for;
use crate::storage::{Flags, Layout, Owner, Vector};
use crate::{Class, DataType};

pub(super) type Strands<T> = SmallVec<[T; 3]>;

/// Those of its values.
pub(super) fn scalars(ty: &DataType) -> Strands<Scalar> {
    let two_words = || [Scalar::I64; 2].into_iter().collect();
    match ty.class() {
        Class::Bool => smallvec::smallvec![Scalar::Bool],
        Class::Float(scalar) => smallvec::smallvec![scalar],
        Class::Integer => {
            width_for(ty.bounds()).as_scalar().map_or_else(two_words, |it| smallvec::smallvec![it])
        }
        Class::Bytes => two_words(),
        Class::Opaque => Strands::new(),
    }
}

pub(super) fn strands(vector: &Vector) -> Strands<(Scalar, &Buffer)> {
    let mut strands = match &vector.layout {
        _ if vector.ty.class() == Class::Opaque => return Strands::new(),
        Layout::Bools(Flags::Bytes(bytes)) => smallvec::smallvec![(Scalar::Bool, bytes)],
        Layout::Numbers { scalar, buffer, base: 0 } => smallvec::smallvec![(*scalar, buffer)],
        Layout::Halves { low: first, high: second, stride: 1 }
        | Layout::Spans { addresses: first, lengths: second, .. } => {
            Strands::from_iter([(Scalar::I64, first), (Scalar::I64, second)])
        }
        _ => unreachable!("the vector is steady"),
    };
    strands.extend(vector.valid.iter().map(|valid| match valid {
        Flags::Bytes(bytes) => (Scalar::Bool, bytes),
        Flags::Bits(_) => unreachable!("the vector is steady"),
    }));
    strands
}

/// The reverse, for a type that is not nested. The owners keep its strings alive.
pub(super) fn vector(
    ty: &DataType,
    len: usize,
    strands: impl IntoIterator<Item = (Scalar, Buffer)>,
    owners: &Arc<[Owner]>,
) -> Vector {
    let mut strands = strands.into_iter();
    let mut next = || strands.next().expect("each strand is there");
    let layout = match (ty.class(), next()) {
        (Class::Bool, (_, bytes)) => Layout::Bools(Flags::Bytes(bytes)),
        (Class::Bytes, (_, addresses)) => {
            Layout::Spans { addresses, lengths: next().1, owners: owners.clone() }
        }
        (_, (_, low)) if scalars(ty).len() == 2 => {
            Layout::Halves { low, high: next().1, stride: 1 }
        }
        (_, (scalar, buffer)) => Layout::Numbers { scalar, buffer, base: 0 },
    };
    let valid = strands.next().map(|(_, bytes)| Flags::Bytes(bytes));
    Vector { valid, ..Vector::plain(ty.clone(), len, layout) }
}
