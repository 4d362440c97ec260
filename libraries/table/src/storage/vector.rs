//! A column in memory, in any layout that kernels can read. Cloning copies no rows.
//!
//! Kernels trust a vector. Its buffers are aligned and long enough, its offsets and addresses are
//! in range, and its facts are true. Under a null there may be anything, bad codes and views too.

use std::any::Any;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, Buffer};
use spelter::Scalar;

use crate::DataType;

/// The rows that each of [`Facts::zones`] covers.
pub const ZONE_ROWS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Vector {
    pub(crate) ty: DataType,
    pub(crate) len: usize,
    pub(crate) layout: Layout,
    /// A row of a coded vector is also null if the value that it names is.
    pub(crate) valid: Option<Flags>,
    pub(crate) facts: Facts,
}

/// Keeps some memory alive.
pub(crate) type Owner = Arc<dyn Any + Send + Sync>;

/// Each buffer starts at the vector's first row.
#[derive(Clone, Debug)]
pub enum Layout {
    Bools(Flags),
    /// Floats, or integers from which `base` has been taken.
    Numbers {
        scalar: Scalar,
        buffer: Buffer,
        base: i64,
    },
    /// Integers of 128 bits, whose halves are `stride` words apart from those of the next row.
    Halves {
        low: Buffer,
        high: Buffer,
        stride: usize,
    },
    /// Arrow's strings: one more `I32` or `I64` offset than there are rows.
    Offsets {
        scalar: Scalar,
        offsets: Buffer,
        bytes: Buffer,
    },
    /// Values of `width` bytes each, end to end and aligned for their elements.
    Even {
        bytes: Buffer,
        width: usize,
    },
    /// Arrow's string views.
    Views {
        views: Buffer,
        buffers: Arc<[Buffer]>,
    },
    /// Strings that lie elsewhere: an `I64` address and an `I64` length for each row.
    Spans {
        addresses: Buffer,
        lengths: Buffer,
        owners: Arc<[Owner]>,
    },
    /// Row `i` is row `base + codes[i]` of `values`, which may be coded too. This serves for a
    /// dictionary, and for the rows that a join or a sort picked.
    Coded {
        scalar: Scalar,
        codes: Buffer,
        base: i64,
        values: Arc<Vector>,
    },
    /// For [`DataType::Other`].
    Opaque(ArrayRef),
}

#[derive(Clone, Debug)]
pub enum Flags {
    Bits(BooleanBuffer),
    /// Each is 0 or 1.
    Bytes(Buffer),
}

/// What is certain of the rows that are not null. The default claims nothing.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Bounds on integers, or on the lengths of strings.
    pub bounds: Option<(i128, i128)>,
    /// Bounds on the floats that are not NaN.
    pub float_bounds: Option<(f64, f64)>,
    /// None is less than the one before, and there are no nulls.
    pub is_sorted: bool,
    /// No two are equal, and there are no nulls.
    pub is_unique: bool,
    /// Bounds on each [`ZONE_ROWS`] of integers.
    pub zones: Option<Arc<[(i64, i64)]>>,
}

/// Columns of one length.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) len: usize,
    pub(crate) columns: Vec<Arc<Vector>>,
}

impl Vector {
    /// For a decoder that fills a layout itself.
    ///
    /// # Safety
    /// The parts are as this module requires, and hold values of type `ty`.
    pub unsafe fn from_raw_parts(
        ty: DataType,
        len: usize,
        layout: Layout,
        valid: Option<Flags>,
        facts: Facts,
    ) -> Vector {
        Vector { ty, len, layout, valid, facts }
    }

    pub fn ty(&self) -> &DataType {
        &self.ty
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// About what it holds, if it keeps no larger buffer alive.
    fn bytes(&self) -> usize {
        let own = match &self.layout {
            Layout::Bools(_) => self.len,
            Layout::Numbers { scalar, .. } => self.len * scalar.bytes(),
            Layout::Halves { .. } | Layout::Views { .. } | Layout::Spans { .. } => 16 * self.len,
            Layout::Offsets { offsets, bytes, .. } => offsets.len() + bytes.len(),
            Layout::Even { width, .. } => self.len * width,
            Layout::Coded { scalar, values, .. } => self.len * scalar.bytes() + values.bytes(),
            Layout::Opaque(array) => array.get_buffer_memory_size(),
        };
        own + self.valid.as_ref().map_or(0, |_| self.len)
    }

    pub fn may_be_null(&self) -> bool {
        self.valid.is_some()
            || matches!(&self.layout, Layout::Coded { values, .. } if values.may_be_null())
    }
}

impl Batch {
    /// # Panics
    /// If a column has another length.
    pub fn new(len: usize, columns: Vec<Arc<Vector>>) -> Batch {
        assert!(columns.iter().all(|column| column.len == len), "the columns differ in length");
        Batch { len, columns }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// About what a batch that is [owned](Batch::owned) holds.
    pub fn bytes(&self) -> u64 {
        self.columns.iter().map(|column| column.bytes() as u64).sum()
    }

    pub fn columns(&self) -> &[Arc<Vector>] {
        &self.columns
    }
}
