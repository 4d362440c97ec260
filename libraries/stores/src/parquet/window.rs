//! Lets the `parquet` crate read a column's pages with few system calls and no fresh memory.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::input::Opened;

const AHEAD_BYTES: u64 = 1 << 20;

/// Keeps the bytes that it read last, and reads ahead as far as `end`.
#[derive(Clone)]
pub struct Window {
    file: Opened,
    end: u64,
    held: Arc<Mutex<(u64, Bytes)>>,
}

impl Window {
    pub fn new(file: &Opened, end: u64) -> Window {
        Window { file: file.clone(), end: end.min(file.len()), held: Arc::default() }
    }

    /// At least `len` bytes.
    fn from(&self, start: u64, len: usize) -> Result<Bytes> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if start < held.0 || start.saturating_add(len as u64) > held.0 + held.1.len() as u64 {
            let ahead = self.end.saturating_sub(start).min(AHEAD_BYTES) as usize;
            // Its memory can serve again at once.
            held.1 = Bytes::new();
            *held = (start, self.file.read(start, len.max(ahead)).map_err(ParquetError::External)?);
        }
        Ok(held.1.slice((start - held.0) as usize..))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Window {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor> {
        Ok(Cursor { window: self.clone(), at: start, ahead: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        Ok(self.from(start, len)?.slice(..len))
    }
}

pub struct Cursor {
    window: Window,
    at: u64,
    ahead: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && self.at < self.window.len() {
            self.ahead = self.window.from(self.at, 1)?;
        }
        let count = out.len().min(self.ahead.len());
        bytes::Buf::copy_to_slice(&mut self.ahead, &mut out[..count]);
        self.at += count as u64;
        Ok(count)
    }
}
