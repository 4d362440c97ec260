//! Lazy arrays as tables. One that reads a fused call's arguments copies them only if it outlives
//! the loan.

use std::sync::Arc;

use pyo3::prelude::*;
use spelter_table::{ArrayColumn, Relation, Result, Table};

use super::frame::Frame;
use super::{Object, Raise, open};
use crate::handle::Lazy;
use crate::layout::Order;
use crate::readers::Reader;
use crate::scope;
use crate::storage::{evaluated, is_transient};

/// Its value now. Memory that other code can write to is copied.
fn snapshot(array: &Object<'_>) -> PyResult<Lazy> {
    let value = open::value_of(array)?;
    if scope::has_loans() { evaluated(value, &Order::C) } else { Ok(value) }
}

fn table_of(relation: Result<Relation>) -> PyResult<Frame> {
    let source = match relation.raise()? {
        Relation::Arrays(source) => Arc::new(source.borrowing(is_transient)),
        query => return Ok(Frame(query.into_table())),
    };
    match scope::current() {
        Some(scope) => scope.add_reader(Reader::Table(Arc::downgrade(&source))),
        None if source.reads_borrowed_memory() => source.give_back(),
        None => {}
    }
    Ok(Frame(Table::from_source(source)))
}

pub fn of_array(array: &Object<'_>, as_cells: bool) -> PyResult<Frame> {
    let array = snapshot(array)?;
    table_of(if as_cells { Relation::of_cells(&array) } else { Relation::of_array(&array) })
}

/// Each column is an array, or a table of one column.
pub fn of_columns(columns: &[(String, Object<'_>)]) -> PyResult<Frame> {
    let column = |(name, column): &(String, Object<'_>)| {
        let column = match column.cast_exact::<Frame>() {
            Ok(frame) => ArrayColumn::Stored(frame.get().vector()?),
            Err(_) => ArrayColumn::Array(snapshot(column)?),
        };
        Ok((Arc::from(&**name), column))
    };
    table_of(Relation::of_columns(columns.iter().map(column).collect::<PyResult<_>>()?))
}
