//! A file that appears whole or not at all. Until then the old one is untouched, and can be read.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::format::Wrapping;
use crate::problem::Problem;

/// A draft beside the target. Dropping it leaves nothing behind.
pub struct Output {
    /// Where the path leads, so that a symbolic link is written through.
    target: PathBuf,
    wrapping: Option<Wrapping>,
    draft: NamedTempFile,
}

impl Output {
    /// The draft has the permissions that the target has or would get.
    pub fn create(path: &Path) -> Result<Output, Problem> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let replaced = fs::metadata(&target).ok();
        if replaced.as_ref().is_some_and(|replaced| !replaced.is_file()) {
            return Err("exists and is not a regular file".into());
        }
        let draft = tempfile::Builder::new()
            .prefix(".spelter-")
            .make_in(target.parent().unwrap_or(Path::new("")), |path| File::create_new(path))
            .map_err(|error| format!("cannot be created: {error}"))?;
        if let Some(replaced) = replaced {
            draft.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(Output { target, wrapping: Wrapping::of(path), draft })
    }

    /// Puts the file in its place if `encode` succeeds.
    pub fn fill<T>(
        self,
        encode: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let mut out = BufWriter::with_capacity(1 << 16, self.draft.as_file());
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
        self.draft.persist(&self.target).map_err(|failure| failure.error)?;
        Ok(result)
    }
}
