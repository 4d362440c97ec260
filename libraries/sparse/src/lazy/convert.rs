//! Matrices from and to dense arrays, tables, and rows that a host takes over.

use std::fmt;
use std::sync::{Arc, OnceLock};

use spelter::{Column, Literal, Scalar, Settings};
use spelter_table::series::{Operand, Series};
use spelter_table::source::{Limit, Scan, Source, Statistics};
use spelter_table::storage::{self, Batch};
use spelter_table::{DataType, Field, Table, col, type_of};

use super::rewrite::planned;
use super::step::Op;
use super::{Matrix, Vector};
use crate::arrange::Entries;
use crate::build::check_shape;
use crate::steps::zero;
use crate::{Compressed, Error, MAX_EXTENT, Monoid, Result, Values};

/// The names of a table's columns that hold each entry's row, column and value.
#[derive(Clone, Copy, Debug)]
pub struct EntryColumns<'a> {
    pub row: &'a str,
    pub column: &'a str,
    /// With none, each value is the `i64` 1.
    pub value: Option<&'a str>,
}

impl Matrix {
    /// The elements that are not zero, of an array in row order.
    pub fn from_dense(
        shape: (usize, usize),
        elements: Column<'static>,
        settings: &Settings,
    ) -> Result<Matrix> {
        check_shape(shape)?;
        let ((rows, width), size) = (shape, elements.len());
        if rows * width != size {
            return Err(Error::data(format!(
                "{size} elements do not make a matrix of {rows} x {width}"
            )));
        }
        let (none, elements) = (zero(elements.scalar()), Values::from(elements));
        let text = "filter(rangeiter(0L, size, 1L), |i| element(i) != none)";
        let places = code!(text, size, none, element = elements.at()).vector(settings)?;
        let entries = Entries {
            count: places.len(),
            rows: series!("places(i) / width", places, width),
            columns: series!("places(i) % width", places, width),
            values: elements.gathered(&places).kept(places.len(), settings)?.simplified(),
        };
        // SAFETY: the places differ, and are below the size.
        unsafe { entries.arranged(shape, None, settings) }.map(Matrix::from)
    }

    /// An entry for each row of a table. Those at one place are summed by `duplicates`.
    ///
    /// With a shape, the query runs only when the matrix is needed. With none it runs now, and the
    /// shape is the least that holds the entries.
    pub fn from_table(
        table: &Table,
        names: EntryColumns,
        shape: Option<(usize, usize)>,
        duplicates: &Monoid,
        settings: &Settings,
    ) -> Result<Matrix> {
        let names: Vec<String> =
            [names.row, names.column].into_iter().chain(names.value).map(Into::into).collect();
        let (mut chosen, mut scalar) = (Vec::new(), Scalar::I64);
        for (at, name) in names.iter().enumerate() {
            let ty = table.select([col(&**name)])?.fields().remove(0).ty;
            scalar = match (&ty, at) {
                (&DataType::Integer(scalar), _) | (&DataType::Float(scalar), 2) => scalar,
                (DataType::HugeInt | DataType::Null, _) => Scalar::I64,
                (DataType::Bool, 2) => Scalar::Bool,
                (DataType::Decimal { .. }, 2) => Scalar::F64,
                (_, 2) => {
                    return Err(Error::query(format!(
                        "a matrix holds numbers, but `{name}` is {ty}"
                    )));
                }
                _ => {
                    return Err(Error::query(format!(
                        "indices are integers, but `{name}` is {ty}"
                    )));
                }
            };
            chosen.push(col(&**name).cast(type_of(scalar)).alias(at.to_string()));
        }
        let scalar = duplicates.at(if names.len() == 3 { scalar } else { Scalar::I64 })?.scalar();
        let (query, duplicates) = (table.select(chosen)?, duplicates.clone());
        let make = move |settings: &Settings| {
            let batch = query.whole(settings)?;
            let columns = batch
                .columns()
                .iter()
                .zip(&names)
                .map(|(it, name)| without_nulls(it, name, settings));
            let mut columns = columns.collect::<Result<Vec<_>>>()?.into_iter();
            let [rows, indices] = [(); 2].map(|()| columns.next().expect("both were chosen"));
            let values = columns.next().map_or(Literal::from(1i64).into(), Values::from);
            let shape = match shape {
                Some(shape) => shape,
                None => (extent_of(&rows, settings)?, extent_of(&indices, settings)?),
            };
            Compressed::from_entries(shape, rows, indices, values, &duplicates, settings)
        };
        match shape {
            Some(shape) => Matrix::deferred("query", shape, scalar, make),
            None => make(settings).map(Matrix::from),
        }
    }

    /// A lazy table with these three columns: each entry's row and column as `i64`, and its value.
    pub fn to_table(&self, [row, column, value]: [&str; 3]) -> Result<Table> {
        let types = [DataType::I64, DataType::I64, type_of(self.scalar())];
        let field = |(name, ty): (&str, _)| Field { name: name.into(), ty };
        let fields = ["row", "column", "value"].into_iter().zip(types).map(field).collect();
        let source = EntrySource { matrix: self.clone(), fields, rows: OnceLock::new() };
        let named = [col("row").alias(row), col("column").alias(column), col("value").alias(value)];
        Table::from_source(Arc::new(source)).select(named)
    }

    /// Row starts, columns and values, in memory that nothing else reads, so a host may write to it.
    /// Rows may be unsorted.
    ///
    /// If this is the first use of a matrix that has yet to be computed, its result is given away
    /// rather than kept and copied.
    pub fn to_own_rows(&self, settings: &Settings) -> Result<[Column<'static>; 3]> {
        let is_unused = !self.is_transposed && self.node.readers() == 0;
        let matrix =
            match self.node.step().filter(|it| is_unused && !matches!(it.op, Op::Source(_))) {
                Some(step) => {
                    self.node.add_reader();
                    planned(step).run(self.shape(), settings)?.form.rows(settings)?
                }
                None => self.compressed(settings)?,
            };
        let pattern = matrix.pattern();
        let values = matrix.values().stored(pattern.entries(), settings)?;
        let is_shared = Arc::strong_count(pattern) > 1;
        let parts = [
            (pattern.starts().operand(), is_shared),
            (pattern.indices().operand(), is_shared),
            (values, false),
        ];
        drop(matrix);
        let [starts, indices, values] = parts.map(|(stored, is_shared): (Series, bool)| {
            if !is_shared && !stored.is_shared() {
                return Ok(stored.column().clone());
            }
            let copy = Values::Stored(stored.clone()).at().stored(stored.len(), settings);
            copy.map(|copy| copy.column().clone())
        });
        Ok([starts?, indices?, values?])
    }
}

impl Vector {
    /// A lazy table with these two columns: the index of each element that is present, and its value.
    pub fn to_table(&self, [index, value]: [&str; 2]) -> Result<Table> {
        let entries = self.0.to_table(["row", "column", "value"])?;
        entries.select([col("column").alias(index), col("value").alias(value)])
    }
}

/// The least extent that holds these indices, within the limit. A negative one is left for later.
pub fn extent_of(indices: &Column<'static>, settings: &Settings) -> Result<usize> {
    let indices = crate::build::integers(indices.clone(), "indices")?;
    let extremes = series!("i64(indices(i))", indices).extremes(&None, indices.len(), settings)?;
    Ok(extremes.map_or(0, |(_, most)| most.clamp(-1, MAX_EXTENT as i64 - 1) + 1) as usize)
}

fn without_nulls(
    vector: &storage::Vector,
    name: &str,
    settings: &Settings,
) -> Result<Column<'static>> {
    let rows = if vector.may_be_null() { vector.len() } else { 0 };
    match (0..rows).find(|&row| vector.get(row).is_null()) {
        Some(row) => {
            Err(Error::data(format!("`{name}` is null in row {row}, which a matrix cannot hold")))
        }
        None => vector.to_column(settings),
    }
}

struct EntrySource {
    matrix: Matrix,
    fields: Vec<Field>,
    /// The row of each entry.
    rows: OnceLock<Series>,
}

impl Source for EntrySource {
    fn name(&self) -> String {
        format!("{:?}", self.matrix)
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        let (rows, columns) = self.matrix.shape();
        self.matrix.known_count().unwrap_or((8 * rows.max(columns)).min(rows * columns)) as u64
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        let (rows, columns) = self.matrix.shape();
        let distinct =
            [rows, columns].get(field).map(|&it| (it as u64).min(self.rows()).max(1) as f64);
        Arc::new(Statistics { may_be_null: false, distinct, ..Statistics::unknown() })
    }

    fn scan(&self, fields: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        let matrix = self.matrix.compressed(settings)?.sorted(settings)?;
        let pattern = matrix.pattern();
        let vector = |&field: &usize| {
            let stored = match (field, self.rows.get()) {
                (0, Some(rows)) => rows.clone(),
                (0, None) => {
                    pattern.entry_rows(settings).map(|it| self.rows.get_or_init(|| it).clone())?
                }
                (1, _) => pattern.indices().clone(),
                _ => matrix.values().stored(pattern.entries(), settings)?,
            };
            let ty = self.fields[field].ty.clone();
            Ok(Arc::new(storage::Vector::from_column(ty, stored.column().clone())))
        };
        let columns = fields.iter().map(vector).collect::<Result<_>>()?;
        Ok(Scan::Resident(vec![Batch::new(pattern.entries(), columns)]))
    }
}

impl fmt::Debug for EntrySource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.matrix.fmt(out)
    }
}
