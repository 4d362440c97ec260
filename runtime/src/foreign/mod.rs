//! Values as C holds them in Weld's layouts, and the C functions that programs call.
//!
//! `convert` is the only code that moves between columns and C structs. A `cudf` call uses it with
//! the run's heap, and a C host's arguments and results use it with a [`Store`].

mod convert;
mod layout;
mod store;
mod symbols;

use std::slice;

pub use convert::Refusal;
pub use layout::{CField, CLayout, Held};
pub use store::{CValue, Store, words_from_c};
pub use symbols::{find_symbol, load_library};

use crate::{Context, Heap, OutOfMemory, Status};
use convert::Memory;

/// The stack that a C function can count on.
pub const STACK_BYTES: usize = 512 << 10;

/// What [`import`] gives for a vector that cannot be one. The caller makes a fault of it.
pub const MALFORMED: Status = Status(u64::MAX);

struct InHeap<'a, 'run> {
    heap: &'a mut Heap<'run>,
    /// Whether the source outlives what is made of it.
    borrows: bool,
}

impl Memory for InHeap<'_, '_> {
    fn allocate(&mut self, bytes: u64) -> Result<u64, OutOfMemory> {
        // The heap aligns to eight bytes.
        Ok(self.heap.allocate(bytes.saturating_add(8))?.next_multiple_of(CLayout::MAX_ALIGNMENT))
    }

    fn keep(&mut self, _address: u64, _bytes: u64) -> Result<bool, OutOfMemory> {
        Ok(self.borrows)
    }
}

fn status(context: &mut Context, outcome: Result<(), Refusal>) -> Status {
    match outcome {
        Ok(()) => Status::OK,
        Err(Refusal::Malformed) => MALFORMED,
        Err(Refusal::Memory(refused)) => context.record(Err(refused)).unwrap_or_else(|why| why),
    }
}

/// Lays out an argument for a C function. Its vectors of scalars are not copied.
///
/// # Safety
/// `words` is a live value of `layout`, and `to` has room for one.
pub unsafe extern "C" fn export(
    context: &mut Context,
    layout: &CLayout,
    words: *const u64,
    to: u64,
) -> Status {
    // SAFETY: the layout says how many words there are.
    let words = unsafe { slice::from_raw_parts(words, layout.words()) };
    let memory = &mut InHeap { heap: &mut context.heap, borrows: true };
    // SAFETY: by this function's contract.
    let outcome = unsafe { convert::export(layout, words, to, memory) };
    status(context, outcome)
}

/// Copies what a C function gave into the heap.
///
/// # Safety
/// `from` is the address of a C value of `layout`, and `words` has room for its words.
pub unsafe extern "C" fn import(
    context: &mut Context,
    layout: &CLayout,
    words: *mut u64,
    from: u64,
) -> Status {
    // SAFETY: there is room for this many words.
    unsafe { words.write_bytes(0, layout.words()) };
    // SAFETY: they were just initialised.
    let words = unsafe { slice::from_raw_parts_mut(words, layout.words()) };
    let memory = &mut InHeap { heap: &mut context.heap, borrows: false };
    // SAFETY: by this function's contract.
    let outcome = unsafe { convert::import(layout, from, words, memory) };
    status(context, outcome)
}
