//! What generated code calls. A table is one word: an address that `create` gave.

use super::{Table, TableType};
use crate::{Context, Status};

/// The context owns the table until it is finished.
pub extern "C" fn create<'run>(
    context: &mut Context<'run>,
    ty: &'run TableType,
    word: &mut u64,
) -> Status {
    Status::of(Table::new(context, ty).map(|table| {
        let table = crate::context::OwnedTable::new(table);
        *word = table.address();
        context.tables.push(table);
    }))
}

/// # Safety
/// `row` points to a row of the table's type, whose key is `key` if that is one integer.
pub unsafe extern "C" fn add<'run>(
    context: &mut Context<'run>,
    table: &mut Table<'run>,
    row: *const u64,
    key: u64,
) -> Status {
    // SAFETY: by this function's contract.
    let row = unsafe { std::slice::from_raw_parts(row, 1 + table.ty.widths.len()) };
    Status::of(table.add(context, row, key))
}

/// # Safety
/// `vector` has room for the words of a vector of the table's entries.
pub unsafe extern "C" fn finish(context: &mut Context, table: u64, vector: *mut u64) -> Status {
    let table = context.take_table(table);
    // SAFETY: by this function's contract.
    let vector = unsafe { std::slice::from_raw_parts_mut(vector, 1 + table.ty.widths.len()) };
    Status::of(table.finish(context, vector))
}
