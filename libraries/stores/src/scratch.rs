//! Memory for what is read and decoded. It comes from the runtime's pool, because first touching
//! fresh pages costs more than decoding into them does.

use std::{ptr, slice};

use arrow_buffer::Buffer;
use bytemuck::Pod;
use bytes::Bytes;
use spelter_table::{Error, ErrorKind};

use crate::problem::Problem;

/// Up to this, sizes are rounded to powers of two, so that one batch's memory fits the next.
const ROUNDED_BYTES: usize = 8 << 20;

/// Bytes that start on a cache line, and at first may hold anything.
pub struct Scratch {
    memory: spelter_runtime::Buffer,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Scratch, Problem> {
        let is_mapped = len >= spelter_runtime::Buffer::MAPPED_FROM;
        let size = if is_mapped && len < ROUNDED_BYTES { len.next_power_of_two() } else { len };
        let memory = spelter_runtime::Buffer::new(size as u64).map_err(|_| {
            Error::new(ErrorKind::OutOfMemory, format!("there is no memory for {len} bytes of it"))
        })?;
        let scratch = Scratch { memory, len };
        if !is_mapped {
            // SAFETY: the buffer has `len` bytes, and nothing else has its address.
            unsafe { scratch.start().write_bytes(0, len) };
        }
        Ok(scratch)
    }

    pub fn of<T: Pod>(count: usize) -> Result<Scratch, Problem> {
        Scratch::new(count.saturating_mul(size_of::<T>()))
    }

    fn start(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.memory.addresses().start as usize)
    }

    pub fn items<T: Pod>(&self) -> &[T] {
        // SAFETY: this owns `len` bytes, which are mapped, and so have values, or else were zeroed.
        bytemuck::cast_slice(unsafe { slice::from_raw_parts(self.start(), self.len) })
    }

    pub fn items_mut<T: Pod>(&mut self) -> &mut [T] {
        // SAFETY: as in `items`, and `self` is borrowed uniquely.
        bytemuck::cast_slice_mut(unsafe { slice::from_raw_parts_mut(self.start(), self.len) })
    }

    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    pub fn into_buffer(self) -> Buffer {
        self.into_bytes().into()
    }
}

impl AsRef<[u8]> for Scratch {
    fn as_ref(&self) -> &[u8] {
        self.items()
    }
}
