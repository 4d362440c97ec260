//! Sorts a column of numbers, or gives the positions that would, on as many threads as repay it.
//!
//! Both are stable, with the zeros equal and NaNs last. Each number becomes a `u64` with the same
//! order, so there is one sort, of words: `partition` deals them into buckets that fit a cache, and
//! `counting` finishes each bucket. Neither compares much, and neither is ever quadratic.

mod counting;
mod crew;
mod keys;
mod ordered;
mod partition;
mod positions;
mod prefetch;
mod scale;
mod values;

use std::slice;

use crate::{Context, Number, Status};
use crew::{Crew, Stop};
use keys::Key;

/// One sort in a plan.
#[derive(Clone, Copy, Debug)]
pub struct Sorting {
    pub number: Number,
    pub width: u64,
    pub descending: bool,
    /// Whether the result is each row's position, as an `i64`, rather than the row.
    pub positions: bool,
}

/// Points a vector of numbers at a new column, which `sorting` describes.
///
/// # Safety
/// `vector` is a live vector of the numbers that `sorting` names.
pub unsafe extern "C" fn sort(
    context: &mut Context,
    sorting: &Sorting,
    vector: &mut [u64; 2],
) -> Status {
    let sort_as = match (sorting.number, sorting.width) {
        (Number::Signed, 1) => sort_as::<i8>,
        (Number::Signed, 2) => sort_as::<i16>,
        (Number::Signed, 4) => sort_as::<i32>,
        (Number::Signed, _) => sort_as::<i64>,
        (Number::Unsigned, 1) => sort_as::<u8>,
        (Number::Unsigned, 2) => sort_as::<u16>,
        (Number::Unsigned, 4) => sort_as::<u32>,
        (Number::Unsigned, _) => sort_as::<u64>,
        (Number::Float, 4) => sort_as::<f32>,
        (Number::Float, _) => sort_as::<f64>,
    };
    // SAFETY: the type is the one that `sorting` names.
    match unsafe { sort_as(context, sorting, vector) } {
        Ok(()) => Status::OK,
        Err(Stop::Cancelled) => Status::CANCELLED,
        Err(Stop::Refused(refusal)) => context.record::<()>(Err(refusal)).unwrap_err(),
    }
}

/// # Safety
/// `vector` is a live vector of `K`.
unsafe fn sort_as<K: Key>(
    context: &mut Context,
    sorting: &Sorting,
    [rows, column]: &mut [u64; 2],
) -> Result<(), Stop> {
    if *rows == 0 {
        return Ok(());
    }
    // SAFETY: the vector is live, and as it has rows its column is an aligned address.
    let keys = unsafe { slice::from_raw_parts(*column as *const K, *rows as usize) };
    *column = context.heap.allocate(*rows * if sorting.positions { 8 } else { sorting.width })?;
    let crew = Crew::new(context.run, keys.len());
    let is_ordered = ordered::is_ordered(crew, keys, sorting.descending)?;
    if sorting.positions {
        // SAFETY: the new column has room for a word per row, and nothing else knows of it.
        let out = unsafe { slice::from_raw_parts_mut(*column as *mut u64, keys.len()) };
        match is_ordered {
            true => ordered::fill(crew, out, |position| position as u64),
            false => positions::order(crew, keys, sorting.descending, out),
        }
    } else {
        // SAFETY: the new column has room for the rows, and nothing else knows of it.
        let out = unsafe { slice::from_raw_parts_mut(*column as *mut K, keys.len()) };
        match is_ordered {
            true => ordered::fill(crew, out, |position| keys[position]),
            false => values::sort(crew, keys, sorting.descending, out),
        }
    }
}
