//! A file as it was when its table was opened. Bytes are copied out of it and never mapped, so
//! nothing that happens to it can crash the process.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use crate::problem::Problem;
use crate::scratch::Scratch;

/// Holds no descriptor but that of a copy, as a table may have more files than a process may open.
#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    stamp: Stamp,
    copy: Option<Arc<File>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    len: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Stamp {
        Stamp { len: file.len(), inode: file.ino(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Input {
    pub fn new(path: &Path) -> Result<Input, Problem> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            Ok(Input { path: path.to_owned(), stamp: Stamp::of(&metadata), copy: None })
        } else {
            Input::copied(path, file)
        }
    }

    /// For what can be read only once and in order. The copy is a file with no name.
    pub fn copied(path: &Path, mut contents: impl Read) -> Result<Input, Problem> {
        let mut copy = tempfile::tempfile()
            .map_err(|error| format!("cannot be copied to a temporary file: {error}"))?;
        io::copy(&mut contents, &mut copy)?;
        let stamp = Stamp::of(&copy.metadata()?);
        Ok(Input { path: path.to_owned(), stamp, copy: Some(Arc::new(copy)) })
    }

    pub fn len(&self) -> u64 {
        self.stamp.len
    }

    pub fn modified(&self) -> (i64, i64) {
        self.stamp.modified
    }

    /// Whether its path leads to the bytes that are read.
    pub fn is_original(&self) -> bool {
        self.copy.is_none()
    }

    pub fn open(&self) -> Result<Opened, Problem> {
        let file = match &self.copy {
            Some(copy) => copy.clone(),
            None => Arc::new(File::open(&self.path)?),
        };
        let opened = Opened { file, stamp: self.stamp };
        opened.check()?;
        Ok(opened)
    }
}

#[derive(Clone)]
pub struct Opened {
    file: Arc<File>,
    stamp: Stamp,
}

impl Opened {
    pub fn len(&self) -> u64 {
        self.stamp.len
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Fails if what was read until now may not be what the file held at first.
    pub fn check(&self) -> Result<(), Problem> {
        if Stamp::of(&self.file.metadata()?) != self.stamp {
            return Err("has changed since it was opened; open it again".into());
        }
        Ok(())
    }

    pub fn read(&self, start: u64, len: usize) -> Result<Bytes, Problem> {
        check_extent(self.len(), start, len)?;
        let mut bytes = Scratch::new(len)?;
        self.file.read_exact_at(bytes.items_mut(), start)?;
        Ok(bytes.into_bytes())
    }

    /// Fewer than `len` bytes, if the file ends sooner.
    pub fn read_some(&self, start: u64, len: usize) -> Result<Bytes, Problem> {
        self.read(start, self.len().saturating_sub(start).min(len as u64) as usize)
    }

    pub fn reader(&self, start: u64) -> Reader {
        Reader { opened: self.clone(), at: start }
    }
}

/// Reads on from some place, whatever others do with the same file.
pub struct Reader {
    opened: Opened,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.opened.file.read_at(out, self.at)?;
        self.at += count as u64;
        Ok(count)
    }
}

/// Fails unless a file of `size` bytes holds `len` from `start`.
pub fn check_extent(size: u64, start: u64, len: usize) -> io::Result<()> {
    let end = start.saturating_add(len as u64);
    if end > size {
        let reason = format!("it is cut short: it has {size} bytes and needs {end}");
        return Err(io::Error::new(ErrorKind::UnexpectedEof, reason));
    }
    Ok(())
}
