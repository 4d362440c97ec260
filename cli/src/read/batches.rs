//! Reads the formats that decode to Arrow arrays: columns side by side, each a batch at a time.

use std::path::Path;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::Schema;
use rayon::prelude::*;
use spelter::Array;

use super::arrays::{Refusal, append};
use super::collector::Collector;
use super::{Request, guarded, in_order, names};
use crate::error::{Problem, quoted};

pub trait BatchFile: Sized + Sync {
    const FORMAT: &str;

    fn open(path: &Path) -> Result<Self, Problem>;

    fn schema(&self) -> &Schema;

    /// How many rows the file says it has, apart from what its batches hold.
    fn promised_rows(&self) -> Option<i64>;

    /// Decodes one column, and no other.
    fn batches(
        &self,
        path: &Path,
        column: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef, Problem>>, Problem>;
}

pub fn read<F: BatchFile>(
    path: &Path,
    requests: &[Request],
) -> Result<Vec<Array<'static>>, Problem> {
    let file = guarded(path, || F::open(path).map_err(unreadable::<F>))?;
    let names: Vec<&String> = file.schema().fields().iter().map(|field| field.name()).collect();
    let positions = names::positions(&names, requests)?;
    in_order(
        positions
            .into_par_iter()
            .zip(requests)
            .map(|(column, request)| guarded(path, || read_column(&file, path, column, request))),
    )
}

fn unreadable<F: BatchFile>(problem: Problem) -> Problem {
    spelter_stores::parts::unreadable(F::FORMAT, problem)
}

fn read_column<F: BatchFile>(
    file: &F,
    path: &Path,
    column: usize,
    request: &Request,
) -> Result<Array<'static>, Problem> {
    let field = file.schema().field(column);
    let (name, has, wanted) = (quoted(field.name()), field.data_type(), request.ty);
    let mismatch = || format!("column {name} is {has}, but the parameter is {wanted}");
    let mut collector = Collector::new(request.row_type());
    // An empty batch comes first, so that a file without rows has its type checked too.
    let batches = file.batches(path, column).map_err(unreadable::<F>)?;
    for batch in std::iter::once(Ok(new_empty_array(has))).chain(batches) {
        let first_row = collector.len() + 1;
        append(&mut collector, &batch.map_err(unreadable::<F>)?).map_err(
            |refusal| match refusal {
                Refusal::Type => mismatch().into(),
                Refusal::Null(index) => {
                    format!("column {name} has a null in row {}", first_row + index).into()
                }
                Refusal::Inexact(index, value) => {
                    let row = first_row + index;
                    format!("{}, and {value} in row {row} does not convert exactly", mismatch())
                        .into()
                }
                Refusal::Invalid(error) => unreadable::<F>(error.into()),
            },
        )?;
    }
    match (file.promised_rows(), collector.len()) {
        (Some(promised), found) if promised != found as i64 => {
            Err(format!("is damaged: column {name} has {found} of {promised} rows").into())
        }
        _ => Ok(collector.finish()),
    }
}
