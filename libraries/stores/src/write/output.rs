//! A file that appears whole or not at all. Until then the old one is untouched, and can be read.
//! A pipe or a device is written to as the bytes come.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::format::Wrapping;
use crate::problem::Problem;

/// A draft beside the target. Dropping it leaves nothing behind.
pub struct Output {
    /// Where the path leads, so that a symbolic link is written through.
    target: PathBuf,
    wrapping: Option<Wrapping>,
    place: Place,
}

enum Place {
    Draft(NamedTempFile),
    Stream(File),
}

impl Output {
    /// The draft has the permissions that the target has or would get.
    pub fn create(path: &Path) -> Result<Output, Problem> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let replaced = fs::metadata(&target).ok();
        let wrapping = Wrapping::of(path);
        if replaced.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err("exists and is not a regular file".into());
        }
        // These may lead to a regular file, which others hold open and which must stay in place.
        let stream = match path.to_str() {
            Some("/dev/stdout") => Some(io::stdout().as_fd().try_clone_to_owned()?.into()),
            Some("/dev/stderr") => Some(io::stderr().as_fd().try_clone_to_owned()?.into()),
            _ if replaced.as_ref().is_none_or(fs::Metadata::is_file) => None,
            _ => Some(File::options().write(true).open(path)?),
        };
        if let Some(stream) = stream {
            return Ok(Output { target, wrapping, place: Place::Stream(stream) });
        }
        let draft = tempfile::Builder::new()
            .prefix(".spelter-")
            .make_in(target.parent().unwrap_or(Path::new("")), |path| File::create_new(path))
            .map_err(|error| format!("cannot be created: {error}"))?;
        if let Some(replaced) = replaced {
            draft.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(Output { target, wrapping, place: Place::Draft(draft) })
    }

    /// Puts the file in its place if `encode` succeeds.
    pub fn fill<T>(
        self,
        encode: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let file = match &self.place {
            Place::Draft(draft) => draft.as_file(),
            Place::Stream(stream) => stream,
        };
        let mut out = BufWriter::with_capacity(1 << 16, file);
        let result = match self.wrapping {
            None => encode(&mut out)?,
            Some(Wrapping::Gzip) => {
                let mut packer = flate2::write::GzEncoder::new(&mut out, Default::default());
                encode(&mut packer).and_then(|result| Ok(packer.finish().map(|_| result)?))?
            }
            Some(Wrapping::Zstd) => {
                let mut packer = zstd::Encoder::new(&mut out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encode(&mut packer).and_then(|result| Ok(packer.finish().map(|_| result)?))?
            }
        };
        out.flush()?;
        drop(out);
        if let Place::Draft(draft) = self.place {
            draft.persist(&self.target).map_err(|failure| failure.error)?;
        }
        Ok(result)
    }
}
