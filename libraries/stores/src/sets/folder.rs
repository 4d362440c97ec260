//! A domain as a folder that only its user can enter. Each record has a folder in that, with a file
//! for each segment. A file is whole and on the disk before the record that names it is renamed
//! into place, and the system releases the lock of a writer that is killed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use arrow_buffer::Buffer;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use spelter_table::{Error, Result};

use super::check_name;
use super::shelf::{Change, Key, Kind, Shelf};
use crate::paths::in_home;
use crate::problem::in_file;

const RECORD: &str = "record.json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Debug)]
pub struct Folder {
    url: String,
    path: PathBuf,
}

pub fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(None) } else { Err(it) })
}

fn store(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes).and_then(|()| file.sync_data())
}

fn segment_name(id: &str) -> String {
    format!("{}.arrows", escaped(id))
}

impl Folder {
    pub fn named(name: &str) -> Result<Folder> {
        let absolute = |it: &Path| std::path::absolute(in_home(it)).map_err(|why| in_file(it, why));
        if name.contains('#') {
            return Err(Error::query("a domain's name cannot have a #"));
        } else if name.contains('/') {
            let path = absolute(Path::new(name))?;
            return Ok(Folder { url: format!("sets:{}", path.display()), path });
        }
        check_name(name)?;
        let setting = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let state = || setting("XDG_STATE_HOME").unwrap_or_else(|| "~/.local/state".into());
        let root = setting("SPELTER_SETS").unwrap_or_else(|| state().join("spelter/sets"));
        Ok(Folder { url: format!("sets:{name}"), path: absolute(&root)?.join(escaped(name)) })
    }

    fn of(&self, (kind, name): Key) -> PathBuf {
        self.path.join(format!("{}.{}", escaped(name), kind.noun()))
    }

    /// The folder is made if need be. One that was removed while this waited is made again.
    fn locked(folder: &Path) -> io::Result<File> {
        loop {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let Some(lock) = if_found(File::open(folder))? else { continue };
            lock.lock()?;
            if if_found(fs::metadata(folder))?.map(|it| it.ino()) == Some(lock.metadata()?.ino()) {
                return Ok(lock);
            }
        }
    }

    fn swapped(
        folder: &Path,
        expected: Option<&[u8]>,
        change: Option<&Change>,
    ) -> io::Result<bool> {
        let (lock, record) = (Folder::locked(folder)?, folder.join(RECORD));
        let found = if_found(fs::read(&record))?;
        let is_expected = found.as_deref() == expected;
        match change.filter(|_| is_expected) {
            Some(change) => {
                let added = change.added.map(|(id, bytes)| (folder.join(segment_name(id)), bytes));
                let files = || added.iter().cloned().chain([(folder.join("draft"), change.record)]);
                // A full disk is left with the room that it had.
                let undo = |_: &io::Error| files().for_each(|it| _ = fs::remove_file(it.0));
                files().try_for_each(|(path, bytes)| store(&path, bytes)).inspect_err(undo)?;
                fs::rename(folder.join("draft"), &record)?;
                lock.sync_all()?;
                let kept: Vec<String> = change.kept.iter().map(|it| segment_name(it)).collect();
                for entry in fs::read_dir(folder)?.flatten() {
                    if entry.file_name() != RECORD
                        && kept.iter().all(|it| entry.file_name() != **it)
                    {
                        _ = fs::remove_file(entry.path());
                    }
                }
            }
            None if is_expected || found.is_none() => {
                if_found(fs::remove_file(&record))?;
                fs::remove_dir_all(folder)?;
            }
            None => {}
        }
        // A child that was forked meanwhile would otherwise keep it.
        lock.unlock().map(|()| is_expected)
    }
}

impl Shelf for Folder {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn names(&self, kind: Kind) -> Result<Vec<String>> {
        let entries = if_found(fs::read_dir(&self.path)).map_err(|why| in_file(&self.path, why))?;
        let name = |entry: fs::DirEntry| {
            let whole = entry.file_name().into_string().ok()?;
            let (name, _) = whole.split_once('.').filter(|it| it.1 == kind.noun())?;
            Some(percent_decode_str(name).decode_utf8().ok()?.into_owned())
        };
        Ok(entries.into_iter().flatten().flatten().filter_map(name).collect())
    }

    fn record(&self, key: Key) -> Result<Option<Vec<u8>>> {
        let path = self.of(key).join(RECORD);
        if_found(fs::read(&path)).map_err(|why| in_file(&path, why))
    }

    fn segment(&self, key: Key, id: &str) -> Result<Option<Buffer>> {
        let path = self.of(key).join(segment_name(id));
        // SAFETY: a segment is never written after it is named, and only its user can reach it.
        let mapped = File::open(&path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        let mapped = if_found(mapped).map_err(|why| in_file(&path, why))?;
        Ok(mapped.map(|it| Bytes::from_owner(it).into()))
    }

    fn swap(&self, key: Key, expected: Option<&[u8]>, change: Option<&Change>) -> Result<bool> {
        let folder = self.of(key);
        Folder::swapped(&folder, expected, change).map_err(|why| in_file(&folder, why))
    }
}
