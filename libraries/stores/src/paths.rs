//! From what the user names to files: a file itself, a folder's files, or those that a glob matches.

use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use spelter_table::{Error, Result};

use crate::Format;
use crate::problem::in_file;

/// In the order of the names, and for each name in alphabetical order. There is one or more.
pub fn expand(names: &[String], format: Option<Format>) -> Result<Vec<PathBuf>> {
    if names.is_empty() {
        return Err(Error::query("expected the path of a file, but the list is empty"));
    }
    let mut paths = Vec::new();
    for name in names {
        let name = &*in_home(name.as_ref()).to_string_lossy().into_owned();
        let (path, before) = (Path::new(name), paths.len());
        match fs::metadata(path) {
            Ok(folder) if folder.is_dir() => {
                let is_wanted = |file: &PathBuf| {
                    let found = Format::of(file).map(Format::family);
                    found.is_some_and(|found| format.is_none_or(|it| it.family() == found))
                        && !is_bookkeeping(file.strip_prefix(path).unwrap_or(file))
                };
                let all = matching(&format!("{}/**/*", Pattern::escape(name)));
                paths.extend(all?.into_iter().filter(is_wanted));
            }
            Ok(_) => paths.push(path.to_owned()),
            Err(_) if name.contains("://") => {
                return Err(in_file(path, "only local files are read"));
            }
            Err(_) if name.contains(['*', '?', '[']) => paths.extend(matching(name)?),
            Err(error) => return Err(in_file(path, error)),
        }
        if paths.len() == before {
            return Err(in_file(path, "there is no such file to read"));
        }
    }
    // A job that had no rows for one of its parts leaves an empty text file.
    let is_empty = |path: &PathBuf| {
        Format::of(path).is_some_and(Format::is_text)
            && fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == 0)
    };
    if !paths.iter().all(is_empty) {
        paths.retain(|path| !is_empty(path));
    }
    Ok(paths)
}

/// With the user's home folder for a leading `~`, which no shell has expanded within a query.
pub fn in_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Spark and Delta Lake keep such files beside the data.
fn is_bookkeeping(path: &Path) -> bool {
    path.iter().any(|part| part.as_encoded_bytes().starts_with(b"_"))
}

fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(pattern, options).map_err(|it| in_file(pattern.as_ref(), it))?;
    let found = found.map(|path| path.map_err(|it| in_file(it.path(), it.error().to_string())));
    found.filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir())).collect()
}
