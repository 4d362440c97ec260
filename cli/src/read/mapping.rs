//! Parts of a file as memory. A part stops counting against the process once it is dropped.

#![allow(unsafe_code)]

use std::fs::File;

use bytes::Bytes;
use memmap2::MmapOptions;

use crate::error::Problem;

/// Fails unless the file holds `length` bytes from `start`.
pub fn check_extent(file: &File, start: u64, length: usize) -> Result<(), Problem> {
    Ok(spelter_stores::parts::check_extent(file.metadata()?.len(), start, length)?)
}

pub fn map(file: &File, start: u64, length: usize) -> Result<Bytes, Problem> {
    check_extent(file, start, length)?;
    if length == 0 {
        return Ok(Bytes::new());
    }
    // SAFETY: the range is within the file, and this process never writes to an input: `-o`
    // renames a new file over the old one. That no other process changes an input during the run
    // is up to the user, and the manual says so.
    let mapping = unsafe { MmapOptions::new().offset(start).len(length).map(file) }?;
    Ok(Bytes::from_owner(mapping))
}
