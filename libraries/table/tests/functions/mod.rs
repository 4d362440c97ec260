//! Functions against plain Rust and jiff. python/tests/test_table_functions.py asks DuckDB.

mod binding;
mod calendar;
mod like;
mod text;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::storage::{Batch, Vector};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Value, execute, functions};

fn call<const N: usize>(name: &str, args: [&Term; N]) -> Term {
    functions::call(name, args.map(Term::clone).into()).unwrap()
}

fn text(text: &str) -> Term {
    Term::literal(Value::text(text), DataType::String)
}

/// The values of each term that `terms` makes of one column.
fn computed(vector: Vector, terms: impl FnOnce(&Term) -> Vec<Term>) -> Vec<Vec<Value>> {
    let column = Column::new("x", vector.ty().clone());
    let (terms, batch) = (terms(&column.term()), Batch::new(vector.len(), vec![Arc::new(vector)]));
    let results = execute::compute(&batch, &[column], &terms, &Settings::default()).unwrap();
    let values = |vector: &Arc<Vector>| (0..vector.len()).map(|row| vector.get(row)).collect();
    results.columns().iter().map(values).collect()
}
