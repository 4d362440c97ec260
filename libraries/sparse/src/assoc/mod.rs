//! D4M's associative arrays: sparse matrices whose rows and columns have keys.
//!
//! Keys are the table library's sorted sets, and arithmetic is [`Matrix`]'s. A step lines up its
//! operands' keys at once and leaves its arithmetic lazy. Keys whose entries have gone are dropped
//! only when someone asks for keys, a shape or a position.
//!
//! | Module | Job |
//! |---|---|
//! | `items`, `build` | Keys and values as they are given, and the array that triples make |
//! | `align`, `algebra`, `reduce` | Lining up keys; element-wise steps and products; sums |
//! | `select` | Some rows and columns |
//! | `schema` | Wide tables, and D4M's exploded schema |
//! | `show`, `spy` | Text, HTML and SVG |

mod algebra;
mod align;
mod build;
mod items;
mod reduce;
mod schema;
mod select;
mod show;
mod spy;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spelter::{Scalar, Settings};
use spelter_table::storage::{SortedSet, Vector};
use spelter_table::{DataType, Table};

use crate::{Matrix, Result};
pub use build::{Duplicates, Rules};
pub use items::Items;
pub use reduce::Reduction;
pub use select::Selector;
pub use spy::Spy;

/// The columns of a table of triples.
const TRIPLE: [&str; 3] = ["row", "col", "value"];
const AXES: [&str; 2] = ["row", "column"];

/// A map from a row key and a column key to a value. Keys are in order. No entry is zero or an empty
/// string, and no row or column is empty. It never changes, and cloning it is cheap.
///
/// ```
/// use spelter::Settings;
/// use spelter_sparse::{Assoc, Semiring, assoc::Rules};
/// use spelter_table::Value;
///
/// let settings = &Settings::default();
/// let (people, films) = (["ann", "ann", "bob"], ["Alien", "Brazil", "Alien"]);
/// let seen = Assoc::new(people, films, 1, &Rules::default(), settings)?;
/// let shared = seen.product(&seen.transpose(), &Semiring::PLUS_TIMES, settings)?;
/// assert_eq!(shared.get("ann", "bob", settings)?.map(|it| it.get(0)), Some(Value::Integer(1)));
/// # Ok::<(), spelter_sparse::Error>(())
/// ```
#[derive(Clone)]
pub struct Assoc(Arc<Mutex<State>>);

#[derive(Clone)]
enum State {
    /// Triples that have not been read, under the names of [`TRIPLE`].
    Bound(Table, Rules),
    Loose(Keyed),
    /// It is evaluated, and each key has an entry.
    Tight(Keyed),
}

/// A matrix of `i64` or `f64`, with a key for each row and column. Some of those may be empty.
#[derive(Clone)]
struct Keyed {
    keys: [SortedSet; 2],
    matrix: Matrix,
    /// The values, if they are not numbers. An entry is then a position among them, from 1.
    labels: Option<SortedSet>,
    keeps_zeros: bool,
}

impl From<Keyed> for Assoc {
    fn from(keyed: Keyed) -> Assoc {
        State::Loose(keyed).into()
    }
}

impl From<State> for Assoc {
    fn from(state: State) -> Assoc {
        Assoc(Arc::new(Mutex::new(state)))
    }
}

impl Assoc {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state(&self) -> State {
        self.lock().clone()
    }

    /// No lock is held while the old state, which may own a host's memory, is dropped.
    fn keep(&self, state: State) {
        let replaced = std::mem::replace(&mut *self.lock(), state);
        drop(replaced);
    }

    fn keyed(&self, settings: &Settings) -> Result<Keyed> {
        match self.state() {
            State::Loose(keyed) | State::Tight(keyed) => Ok(keyed),
            State::Bound(table, rules) => {
                let keyed = Keyed::read(&table, &rules, settings)?;
                self.keep(State::Loose(keyed.clone()));
                Ok(keyed)
            }
        }
    }

    fn tight(&self, settings: &Settings) -> Result<Keyed> {
        if let State::Tight(keyed) = self.state() {
            return Ok(keyed);
        }
        let keyed = self.keyed(settings)?.tightened(settings)?;
        self.keep(State::Tight(keyed.clone()));
        Ok(keyed)
    }

    /// Does all the work that is waiting, now.
    pub fn load(&self, settings: &Settings) -> Result<Assoc> {
        self.tight(settings).map(|_| self.clone())
    }

    /// Those of its row keys, column keys and values. A bound array has its table's.
    pub fn types(&self) -> [DataType; 3] {
        match self.state() {
            State::Bound(table, _) => std::array::from_fn(|at| table.fields()[at].ty.clone()),
            State::Loose(it) | State::Tight(it) => {
                [it.keys[0].ty().clone(), it.keys[1].ty().clone(), it.value_type()]
            }
        }
    }

    /// Whether its row keys are numbers, and whether its column keys are.
    pub fn has_number_keys(&self) -> [bool; 2] {
        let types = self.types();
        [0, 1].map(|axis| items::number_type(&types[axis]).is_some())
    }

    pub fn keeps_zeros(&self) -> bool {
        match self.state() {
            State::Bound(_, rules) => rules.keeps_zeros,
            State::Loose(keyed) | State::Tight(keyed) => keyed.keeps_zeros,
        }
    }

    pub fn transpose(&self) -> Assoc {
        Assoc::from(match self.state() {
            State::Bound(table, rules) => {
                let swapped = build::triples_of(
                    &table,
                    [TRIPLE[1], TRIPLE[0]],
                    spelter_table::col(TRIPLE[2]),
                );
                State::Bound(swapped.expect("it has those columns"), rules)
            }
            State::Loose(keyed) => State::Loose(keyed.transposed()),
            State::Tight(keyed) => State::Tight(keyed.transposed()),
        })
    }

    pub fn shape(&self, settings: &Settings) -> Result<(usize, usize)> {
        Ok(self.tight(settings)?.matrix.shape())
    }

    /// The number of its entries.
    pub fn count(&self, settings: &Settings) -> Result<usize> {
        self.keyed(settings)?.matrix.count(settings)
    }

    /// Those of its rows and of its columns, in order.
    pub fn keys(&self, settings: &Settings) -> Result<[Arc<Vector>; 2]> {
        Ok(self.tight(settings)?.keys.map(|keys| keys.vector().clone()))
    }

    /// A row and a column for each of [`Self::keys`]. Values that are not numbers become 1.
    pub fn to_matrix(&self, settings: &Settings) -> Result<Matrix> {
        self.tight(settings)?.numbers()
    }

    /// The columns `row`, `col` and `value`, in the order of the keys.
    pub fn to_table(&self, settings: &Settings) -> Result<Table> {
        let triples = self.keyed(settings)?.triples(settings)?;
        Table::from_vectors(TRIPLE.map(Arc::from).into_iter().zip(triples).collect())
    }

    /// The steps that are waiting.
    pub fn explain(&self) -> Result<String> {
        match self.state() {
            State::Bound(table, _) => table.explain(),
            State::Loose(keyed) | State::Tight(keyed) => Ok(keyed.matrix.explain()),
        }
    }
}

impl Keyed {
    fn transposed(self) -> Keyed {
        let [rows, columns] = self.keys;
        Keyed { keys: [columns, rows], matrix: self.matrix.transpose(), ..self }
    }

    fn value_type(&self) -> DataType {
        let of_numbers =
            if self.matrix.scalar().is_float() { DataType::F64 } else { DataType::I64 };
        self.labels.as_ref().map_or(of_numbers, |labels| labels.ty().clone())
    }

    /// A 1 for each entry.
    fn ones(&self) -> Result<Matrix> {
        self.matrix.combine(&crate::Operator::SECOND, 1i64.into())
    }

    /// What arithmetic reads.
    fn numbers(&self) -> Result<Matrix> {
        if self.labels.is_some() { self.ones() } else { Ok(self.matrix.clone()) }
    }

    /// Some of its own entries, or others that stand for values as its own do.
    fn with_entries(&self, matrix: Matrix) -> Keyed {
        Keyed { matrix, ..self.clone() }
    }

    /// Its keys with new numbers, which may be of any type, and zero.
    fn with_numbers(&self, matrix: &Matrix) -> Keyed {
        let wide = matrix.cast(if matrix.scalar().is_float() { Scalar::F64 } else { Scalar::I64 });
        let matrix = if self.keeps_zeros { wide } else { wide.without_zeros() };
        Keyed { matrix, labels: None, ..self.clone() }
    }

    /// What some entries stand for.
    fn values(&self, entries: spelter::Column<'static>, settings: &Settings) -> Result<Vector> {
        let Some(labels) = &self.labels else {
            return Ok(Vector::from_column(self.value_type(), entries));
        };
        let (count, entries) = (entries.len(), spelter_table::series::Series::from(entries));
        let places = series!("i32(entries(i) - 1L)", entries).stored(count, settings)?;
        labels.vector().at(&places, settings)
    }

    fn triples(&self, settings: &Settings) -> Result<[Vector; 3]> {
        let [rows, columns, entries] = self.matrix.to_entries(settings)?;
        Ok([
            self.keys[0].vector().at(&rows.into(), settings)?,
            self.keys[1].vector().at(&columns.into(), settings)?,
            self.values(entries, settings)?,
        ])
    }
}

impl fmt::Debug for Assoc {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rows, columns, values] = self.types();
        write!(out, "Assoc({rows} x {columns} -> {values})")
    }
}
