//! The file of `-o`. It is checked before the run, and appears whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use spelter::{Data, Type};
use tempfile::NamedTempFile;

use super::table::{Table, column_types};
use super::{batches, csv, npy};
use crate::error::{Error, Problem};
use crate::format::Format;

pub struct OutputFile<'a> {
    path: &'a Path,
    /// Where `path` leads, so that a symbolic link is written through.
    target: PathBuf,
    format: Format,
    ty: &'a Type,
}

impl<'a> OutputFile<'a> {
    /// Fails if a result of type `ty` cannot be written to `path`.
    pub fn plan(path: &'a Path, ty: &'a Type) -> Result<OutputFile<'a>, Error> {
        let unknown = || format!("unknown format; expected {}", Format::EXTENSIONS);
        let format = Format::of_output(path).ok_or_else(|| Error::file(path, unknown()))?;
        let holds = match format {
            Format::Npy => npy::check(ty),
            Format::Csv => column_types(ty).and_then(|columns| csv::check(&columns)),
            Format::Parquet | Format::Arrow => column_types(ty).map(drop),
        };
        holds.map_err(|why| Error::file(path, format!("cannot hold a {ty}: {why}")))?;
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let output = OutputFile { path, target, format, ty };
        // This one is not kept, so an interrupted run leaves nothing behind.
        output.draft().map_err(|problem| Error::file(path, problem))?;
        Ok(output)
    }

    pub fn write(&self, result: &Data<'static>) -> Result<(), Error> {
        let write = || {
            let draft = self.draft()?;
            self.encode(draft.as_file(), result)?;
            draft.persist(&self.target).map_err(|failure| failure.error)?;
            Ok::<_, Problem>(())
        };
        write().map_err(|problem| Error::file(self.path, problem))
    }

    /// A file beside the target, with the permissions that the target has or would get.
    fn draft(&self) -> Result<NamedTempFile, Problem> {
        let replaced = fs::metadata(&self.target).ok();
        if replaced.as_ref().is_some_and(|replaced| !replaced.is_file()) {
            return Err("exists and is not a regular file".into());
        }
        let folder = self.target.parent().unwrap_or(Path::new(""));
        let draft = tempfile::Builder::new()
            .prefix(".spelter-")
            .make_in(folder, |path| File::create_new(path))
            .map_err(|error| format!("cannot be created: {error}"))?;
        if let Some(replaced) = replaced {
            draft.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(draft)
    }

    fn encode(&self, file: &File, result: &Data<'static>) -> Result<(), Problem> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        match self.format {
            Format::Npy => npy::write(&mut out, result),
            Format::Csv => csv::write(&mut out, &Table::of(self.ty, result)?),
            Format::Parquet => batches::write_parquet(&mut out, &Table::of(self.ty, result)?),
            Format::Arrow => batches::write_arrow(&mut out, &Table::of(self.ty, result)?),
        }?;
        Ok(out.flush()?)
    }
}
