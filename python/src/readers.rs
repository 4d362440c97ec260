//! What is no `Array` but holds the graph of one, and so may read a fused call's arguments.
//!
//! That includes graphs that read no argument yet, as a node may be computed straight into one.

use std::rc::Rc;
use std::sync::Weak;

use pyo3::prelude::*;
use spelter_array::WeakArray;
use spelter_table::ArraySource;

use crate::error::OrRaise;
use crate::handle::Lazy;
use crate::storage::Storage;

pub enum Reader {
    Table(Weak<ArraySource>),
    /// A copy, still to be made, of an operand of work on a query's rows.
    Operand(WeakArray<'static>),
}

impl Reader {
    fn unevaluated(&self) -> Option<Lazy> {
        let Reader::Operand(copy) = self else { return None };
        copy.upgrade().filter(|copy| copy.raw().is_none())
    }

    pub fn is_alive(&self) -> bool {
        matches!(self, Reader::Table(source) if source.strong_count() > 0)
            || self.unevaluated().is_some()
    }
}

fn evaluate(values: impl Iterator<Item = Lazy>) -> PyResult<()> {
    let values: Vec<Lazy> = values.collect();
    spelter_array::evaluate(&values.iter().collect::<Vec<_>>()).or_raise()
}

/// Has the readers stop reading any argument. Pending arrays may be all that keeps a table alive, so
/// they are evaluated first.
#[cold]
pub fn recall(readers: Vec<Reader>, pending: &[Rc<Storage>]) -> PyResult<()> {
    let values =
        pending.iter().filter_map(|storage| storage.value().ok()).filter(Lazy::is_from_supplier);
    let first = if readers.iter().any(Reader::is_alive) { evaluate(values) } else { Ok(()) };
    let copies = evaluate(readers.iter().filter_map(Reader::unevaluated));
    for reader in readers {
        if let Reader::Table(source) = reader
            && let Some(source) = source.upgrade()
        {
            source.give_back();
        }
    }
    first.and(copies)
}
