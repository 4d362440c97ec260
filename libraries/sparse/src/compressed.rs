//! A matrix in memory, row by row. Kernels trust it, so whatever comes from outside is checked first.
//!
//! Where the entries are is kept apart from their values, so that matrices share it.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, PoisonError};

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Operand, Series};

use crate::Result;
use crate::operator::cast;

/// The most rows or columns.
pub const MAX_EXTENT: usize = i32::MAX as usize;

/// Where a matrix's entries are. No row has a column twice.
pub struct Pattern {
    columns: usize,
    starts: Series,
    indices: Series,
    is_sorted: bool,
    pub(crate) derived: Derived,
}

/// The value of each entry.
#[derive(Clone)]
pub enum Values {
    /// All are this one, as in a graph with no weights.
    Same(Literal),
    Stored(Series),
    /// A function of an entry's position, which gives this type. It joins the loop that reads it.
    Formula(Series, Scalar),
}

/// Cloning copies no entries.
#[derive(Clone)]
pub struct Compressed {
    pattern: Arc<Pattern>,
    values: Values,
    pub(crate) derived: Arc<Derived>,
}

/// What is worked out once and kept as long as its source, such as a transpose: one of each type.
#[derive(Default)]
pub(crate) struct Derived(Mutex<Vec<(TypeId, Arc<dyn Any + Send + Sync>)>>);

impl Derived {
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter().find(|(ty, _)| *ty == TypeId::of::<T>())?.1.clone().downcast().ok()
    }

    /// No lock is held while it is made, so two threads may both make it.
    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(found) = self.get() {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.iter().all(|(ty, _)| *ty != TypeId::of::<T>()) {
            kept.push((TypeId::of::<T>(), made));
        }
        drop(kept);
        Ok(self.get().expect("it is kept by now"))
    }
}

impl Pattern {
    /// # Safety
    /// `starts` are stored `i64`, one more than the rows, that rise from 0 to the number of
    /// `indices`. Those are stored `i32` below `columns`, none twice in a row, and rising within
    /// each if `is_sorted`. Rows and columns are at most [`MAX_EXTENT`].
    pub(crate) unsafe fn new(
        columns: usize,
        starts: Series,
        indices: Series,
        is_sorted: bool,
    ) -> Arc<Pattern> {
        let scalars = [&starts, &indices].map(|it| it.column().scalar());
        assert_eq!(scalars, [Scalar::I64, Scalar::I32]);
        assert_eq!(starts.count_at(starts.len() - 1), indices.len());
        Arc::new(Pattern { columns, starts, indices, is_sorted, derived: Derived::default() })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn entries(&self) -> usize {
        self.indices.len()
    }

    /// Stored `i64`: row `r` has the entries from position `starts(r)` up to `starts(r + 1)`.
    pub fn starts(&self) -> &Series {
        &self.starts
    }

    pub fn start_slice(&self) -> &[i64] {
        self.starts.column().as_slice().expect("they are i64")
    }

    /// Stored `i32`: the column of each entry.
    pub fn indices(&self) -> &Series {
        &self.indices
    }

    /// Whether columns are known to rise within each row.
    pub fn is_sorted(&self) -> bool {
        self.is_sorted
    }
}

impl Values {
    pub fn scalar(&self) -> Scalar {
        match self {
            Values::Same(value) => value.scalar(),
            Values::Stored(values) => values.column().scalar(),
            Values::Formula(_, scalar) => *scalar,
        }
    }

    /// A function of a position that gives exactly [`Self::scalar`].
    pub fn at(&self) -> Series {
        match self {
            Values::Same(value) => series!("value", value),
            Values::Stored(values) => series!("lookup(values, i)", values = values.whole()),
            Values::Formula(formula, _) => formula.operand(),
        }
    }

    /// As [`Self::at`], but stored values are read with no check.
    ///
    /// # Safety
    /// Code calls it only on positions that there are.
    pub(crate) unsafe fn trusted_at(&self) -> Series {
        match self {
            Values::Stored(values) => {
                // SAFETY: by this function's contract.
                series!("lookup(values, i)", values = unsafe { values.trusted() })
            }
            _ => self.at(),
        }
    }

    /// The first `count`, stored even if all are the same.
    pub fn stored(&self, count: usize, settings: &Settings) -> Result<Series> {
        match self {
            Values::Stored(values) => Ok(values.clone()),
            _ => self.at().stored(count, settings),
        }
    }

    /// The first `count`, with a formula worked out.
    pub fn kept(&self, count: usize, settings: &Settings) -> Result<Values> {
        match self {
            Values::Formula(..) => self.stored(count, settings).map(Values::Stored),
            _ => Ok(self.clone()),
        }
    }

    pub fn cast(&self, to: Scalar) -> Values {
        match self {
            _ if self.scalar() == to => self.clone(),
            Values::Same(value) => Values::Same(value.cast(to)),
            _ => {
                let text = cast("value(i)", self.scalar(), to);
                Values::Formula(series!(text, value = self.at()), to)
            }
        }
    }

    /// Value `i` is the one that was at `positions(i)`.
    pub(crate) fn gathered(&self, positions: &Series) -> Values {
        if let Values::Same(_) = self {
            return self.clone();
        }
        Values::Formula(series!("value(positions(i))", value = self.at(), positions), self.scalar())
    }

    /// One value in place of stored ones that all have the same bits.
    pub(crate) fn simplified(self) -> Values {
        let Values::Stored(stored) = &self else { return self };
        let (bytes, size) = (stored.column().bytes(), self.scalar().bytes());
        let are_same = !bytes.is_empty() && bytes[size..] == bytes[..bytes.len() - size];
        if are_same { Values::Same(stored.column().get(0)) } else { self }
    }
}

impl Compressed {
    /// # Panics
    /// If stored values are not one for each entry.
    pub fn new(pattern: Arc<Pattern>, values: Values) -> Compressed {
        if let Values::Stored(stored) = &values {
            assert_eq!(stored.len(), pattern.entries(), "each entry has one value");
        }
        Compressed { pattern, values, derived: Arc::default() }
    }

    /// Other values at the same places.
    pub fn with_values(&self, values: Values) -> Compressed {
        Compressed::new(self.pattern.clone(), values)
    }

    pub fn pattern(&self) -> &Arc<Pattern> {
        &self.pattern
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    pub fn scalar(&self) -> Scalar {
        self.values.scalar()
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.pattern.rows(), self.pattern.columns())
    }
}
