//! Batches on disk, of which any rows can be read back. The file has no name, so the system frees
//! it however the process ends. Only its own buffers are in it; what they mean stays in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use super::copy::{flatten, halves};
use super::{Batch, Facts, Flags, Job, Layout, Vector};
use crate::{DataType, Error, Result};

pub(crate) struct SpillFile {
    file: File,
    end: AtomicU64,
}

/// Where a batch lies in a file.
pub(crate) struct Written {
    pub len: usize,
    pub bytes: u64,
    columns: Vec<WrittenVector>,
}

struct WrittenVector {
    ty: DataType,
    bounds: Option<(i128, i128)>,
    shape: Shape,
    /// Where its items start, and any bytes that say which are valid.
    items: u64,
    valid: Option<u64>,
}

enum Shape {
    Bools,
    Numbers(Scalar, i64),
    Halves,
    Even(usize),
    /// With where its bytes start.
    Offsets(Scalar, u64),
    /// Lists and structs stay in memory.
    Held(Arc<Vector>),
}

fn failure(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::data(format!(
        "rows that exceed the memory limit cannot be kept in {}: {error}; TMPDIR names another folder",
        folder.display()
    ))
}

impl SpillFile {
    pub fn new() -> Result<SpillFile> {
        Ok(SpillFile { file: tempfile::tempfile().map_err(failure)?, end: AtomicU64::new(0) })
    }

    fn append(&self, bytes: &[u8]) -> Result<u64> {
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, start).map(|()| start).map_err(failure)
    }

    /// Threads share its columns.
    pub fn write(&self, batch: &Batch, settings: &Settings) -> Result<Written> {
        let write = |column: &Arc<Vector>| self.write_vector(column, &Job::alone());
        let written = Job::new(settings).map(batch.len, batch.columns.iter().collect(), write)?;
        let (columns, bytes): (_, Vec<u64>) = written.into_iter().collect::<Result<_>>()?;
        Ok(Written { len: batch.len, bytes: bytes.iter().sum(), columns })
    }

    fn write_vector(&self, column: &Arc<Vector>, job: &Job) -> Result<(WrittenVector, u64)> {
        let is_ready = matches!(column.layout, Layout::Numbers { .. })
            && !matches!(column.valid, Some(Flags::Bits(_)));
        let flat = match is_ready {
            true => column.clone(),
            false => Arc::new(flatten(std::slice::from_ref(column), job)?),
        };
        let (len, mut bytes) = (flat.len, 0);
        let mut append = |part: &[u8]| {
            bytes += part.len() as u64;
            self.append(part)
        };
        let (shape, items) = match &flat.layout {
            Layout::Bools(Flags::Bytes(truths)) => (Shape::Bools, &truths[..len]),
            Layout::Numbers { scalar, buffer, base } => {
                (Shape::Numbers(*scalar, *base), &buffer[..len * scalar.bytes()])
            }
            Layout::Halves { low, .. } => (Shape::Halves, &low[..16 * len]),
            Layout::Even { bytes, width } => (Shape::Even(*width), &bytes[..len * width]),
            Layout::Offsets { scalar, offsets, bytes } => {
                (Shape::Offsets(*scalar, append(bytes)?), &offsets[..(len + 1) * scalar.bytes()])
            }
            _ => (Shape::Held(flat.clone()), &[][..]),
        };
        let items = append(items)?;
        let valid = match &flat.valid {
            Some(Flags::Bytes(valid)) => Some(append(&valid[..len])?),
            _ => None,
        };
        let (ty, bounds) = (flat.ty.clone(), flat.facts.bounds);
        Ok((WrittenVector { ty, bounds, shape, items, valid }, bytes))
    }

    /// These fields of some rows of each batch, as one batch. There has to be some batch.
    pub fn read(
        &self,
        pieces: &[(&Written, Range<usize>)],
        fields: &[usize],
        settings: &Settings,
    ) -> Result<Batch> {
        let len = pieces.iter().map(|(_, rows)| rows.len()).sum();
        let column = |field: &usize| {
            let job = Job::alone();
            let part = |(written, rows): &(&Written, Range<usize>)| {
                self.read_vector(&written.columns[*field], rows, &job).map(Arc::new)
            };
            super::copy::united(&pieces.iter().map(part).collect::<Result<Vec<_>>>()?, &job)
        };
        let columns = Job::new(settings).map(len, fields.iter().collect(), column)?;
        Ok(Batch { len, columns: columns.into_iter().collect::<Result<_>>()? })
    }

    fn read_vector(
        &self,
        written: &WrittenVector,
        rows: &Range<usize>,
        job: &Job,
    ) -> Result<Vector> {
        let read = |start: u64, bytes: Range<usize>| {
            let mut fresh = job.allocate::<u8>(bytes.len())?;
            self.file.read_exact_at(&mut fresh, start + bytes.start as u64).map_err(failure)?;
            Ok::<_, Error>(fresh)
        };
        let items = |start: u64, width: usize| -> Result<Buffer> {
            Ok(read(start, rows.start * width..rows.end * width)?.finish())
        };
        let layout = match written.shape {
            Shape::Held(ref vector) => return Ok(vector.slice(rows.start, rows.len())),
            Shape::Bools => Layout::Bools(Flags::Bytes(items(written.items, 1)?)),
            Shape::Numbers(scalar, base) => {
                Layout::Numbers { scalar, buffer: items(written.items, scalar.bytes())?, base }
            }
            Shape::Halves => halves(items(written.items, 16)?),
            Shape::Even(width) => Layout::Even { bytes: items(written.items, width)?, width },
            Shape::Offsets(scalar, text) => {
                let width = scalar.bytes();
                let mut offsets = read(written.items, rows.start * width..(rows.end + 1) * width)?;
                let bytes = match scalar {
                    Scalar::I32 => from_zero::<i32>(&mut offsets),
                    _ => from_zero::<i64>(&mut offsets),
                };
                let bytes = read(text, bytes)?.finish();
                Layout::Offsets { scalar, offsets: offsets.finish(), bytes }
            }
        };
        let valid = written.valid.map(|start| items(start, 1)).transpose()?.map(Flags::Bytes);
        let facts = Facts { bounds: written.bounds, ..Facts::default() };
        Ok(Vector { ty: written.ty.clone(), len: rows.len(), layout, valid, facts })
    }
}

/// Has some offsets start at zero, and gives the bytes that they spanned.
fn from_zero<T: bytemuck::Pod + Into<i64> + std::ops::SubAssign>(
    offsets: &mut [u8],
) -> Range<usize> {
    let offsets: &mut [T] = bytemuck::cast_slice_mut(offsets);
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    offsets.iter_mut().for_each(|offset| *offset -= first);
    first.into() as usize..last.into() as usize
}
