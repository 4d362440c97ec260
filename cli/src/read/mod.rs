//! Reads arguments from files: only the columns asked for, each straight into its own buffer.

mod arrays;
mod arrow;
mod batches;
mod collector;
mod csv;
pub mod json;
pub mod keys;
mod mapping;
mod names;
mod npy;
mod parquet;

use std::fs::File;
use std::io;
use std::path::Path;

use rayon::iter::ParallelIterator;
use spelter::{Array, Data, Type};
pub use spelter_stores::parts::DecimalMark;
use spelter_stores::parts::{as_text, guarded};

use crate::error::{Error, Problem, counted, quoted};
use crate::format::Format;
use crate::hosted::element;

/// What one parameter wants of a file.
#[derive(Clone, Copy, PartialEq)]
pub struct Request<'a> {
    pub column: Option<&'a str>,
    pub ty: &'a Type,
}

impl Request<'_> {
    /// The type of one row. A parameter that is no vector or dictionary is a column's only row.
    fn row_type(&self) -> &Type {
        element(self.ty).unwrap_or(self.ty)
    }

    fn argument(&self, rows: Array<'static>) -> Result<Data<'static>, Problem> {
        match (self.ty, rows.len()) {
            (Type::Vector(_) | Type::Dict(_), _) => Ok(Data::Vector(rows)),
            (_, 1) => Ok(only_row(rows)),
            (ty, count) => {
                let (column, rows) = (quoted(self.column.unwrap_or("")), counted(count, "row"));
                Err(format!("column {column} has {rows}, but the parameter is one {ty}").into())
            }
        }
    }
}

fn only_row(array: Array<'static>) -> Data<'static> {
    match array {
        Array::Scalars(column) => Data::Scalar(column.get(0)),
        Array::Structs(fields) => Data::Struct(fields.into_iter().map(only_row).collect()),
        Array::Vectors { items, .. } => Data::Vector(*items),
    }
}

/// One value per request. Works on the current rayon pool.
pub fn file(
    path: &Path,
    requests: &[Request],
    decimal: Option<DecimalMark>,
) -> Result<Vec<Data<'static>>, Problem> {
    let format = Format::of_input(path)
        .ok_or_else(|| format!("unknown format; expected {}", Format::EXTENSIONS))?;
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err("is a directory, not a file".into());
    }
    let columns = match format {
        Format::Npy => {
            let read = |request| guarded(path, || npy::read(&file, request));
            return requests.iter().map(read).collect();
        }
        Format::Csv => guarded(path, || csv::read(path, requests, decimal)),
        Format::Parquet => batches::read::<parquet::ParquetFile>(path, requests),
        Format::Arrow => batches::read::<arrow::ArrowFile>(path, requests),
    };
    requests.iter().zip(columns?).map(|(request, rows)| request.argument(rows)).collect()
}

pub fn text(path: &Path) -> Result<String, Error> {
    let text = File::open(path).and_then(|file| io::read_to_string(as_text(file, None)));
    text.map_err(|problem| Error::file(path, problem))
}

/// Collects parallel results so that the error is the first one, whichever thread was quickest.
pub fn in_order<T: Send, E: Send>(
    results: impl ParallelIterator<Item = Result<T, E>>,
) -> Result<Vec<T>, E> {
    results.collect::<Vec<_>>().into_iter().collect()
}
