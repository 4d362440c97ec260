//! Parquet, CSV, Arrow and JSON files as Spelter's tables.
//!
//! [`open`] reads what it takes to know the columns. Each query then reads only what it needs, as
//! a stream that threads share. [`write`] makes a file of a table.
//!
//! | Module | Job |
//! |---|---|
//! | `paths`, `partitions`, `files`, `widening` | From names and globs to one table of several files |
//! | `input`, `scratch`, `guard` | Reading bytes, so that no file can crash the process |
//! | `parquet`, `arrow`, `csv`, `json` | One file of each format |
//! | `text` | Blocks, types and values of CSV and JSON |
//! | `matrix_market` | The entries of sparse matrices, in and out |
//! | `write` | Encoders, and files that appear whole |
//! | `reopen` | The same files in another process |
//! | `database`, `server`, `idle` | Tables in other stores; their URLs, and connections between uses |
//! | `sets` | Key-value sets that processes share |

// What the stores share has parts that only some of them use.
#![cfg_attr(not(feature = "drivers"), allow(dead_code))]

mod arrow;
mod csv;
mod database;
mod file;
mod files;
mod format;
mod guard;
#[cfg(any(feature = "mongodb", feature = "postgres", feature = "redis"))]
mod idle;
mod input;
mod json;
pub mod matrix_market;
mod options;
mod parallel;
mod parquet;
mod partitions;
mod paths;
mod problem;
mod reopen;
mod scratch;
#[cfg(any(feature = "mongodb", feature = "postgres", feature = "redis"))]
mod server;
pub mod sets;
mod text;
mod widening;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::Source;
use spelter_table::{Result, Value};

pub use database::{Database, IfExists, connect};
use file::TableFile;
use files::Files;
pub use format::Format;
use input::Input;
use options::Options;
use problem::{Problem, in_file};
use reopen::Recipe;
pub use reopen::reopen;
pub use write::{Encoder, Encoding, Output, write};

/// The parts of the readers, for a host that wants something else than a table from a file.
pub mod parts {
    pub use crate::arrow::messages::{Message, Messages, size as message_size};
    pub use crate::csv::records::{Field, Form, Record};
    pub use crate::csv::{HeadedCsv, totals};
    pub use crate::format::inner_extension;
    pub use crate::guard::{abandon, guarded};
    pub use crate::input::check_extent;
    pub use crate::paths::in_home;
    pub use crate::problem::{Problem, counted, in_file, listed, quoted, unreadable};
    pub use crate::text::blocks::Flaw;
    pub use crate::text::encoding::as_text;
    pub use crate::text::lines::TextFile;
    pub use crate::text::numbers::{DecimalMark, Notation, common_mark};
    pub use crate::text::words::{is_null_word, without_apostrophe};
}

/// The files that `paths` name, as one table. A path may be a glob or a folder, or a database's
/// table, as `sqlite:shop.db#orders`.
///
/// With no `format`, the first file's extension says which it is. Text is sampled on the threads
/// that the environment allows.
pub fn open(
    format: Option<&str>,
    paths: &[String],
    options: &[(String, Value)],
) -> Result<Arc<dyn Source>> {
    open_with(format, paths, options, &Settings::from_env()?)
}

/// As [`open`], with these threads and this way to cancel.
pub fn open_with(
    format: Option<&str>,
    names: &[String],
    options: &[(String, Value)],
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    if let [url] = names
        && let Some(place) = database::located(url, format)
    {
        return database::open(place?, options, settings);
    }
    let paths = paths::expand(names, format.and_then(Format::named))?;
    let name = match names {
        [only] => only.clone(),
        _ => format!("{} and {} more", names[0], names.len() - 1),
    };
    let format = Format::choose(format, &paths[0])?.family();
    open_files(
        Recipe { name, format, paths: paths.clone(), options: options.to_vec() },
        &paths,
        settings,
    )
}

/// `paths` are where this process finds the recipe's files.
fn open_files(recipe: Recipe, paths: &[PathBuf], settings: &Settings) -> Result<Arc<dyn Source>> {
    let (format, mut options) = (recipe.format, Options::new(&recipe.options));
    let by_union = options.flag(&["union_by_name"])?.unwrap_or(format == Format::Json);
    let has_partitions = options.flag(&["hive_partitioning"])?.unwrap_or(true);
    let has_file_names = options.flag(&["filename"])?.unwrap_or(false);
    let files = match format {
        Format::Parquet | Format::Arrow => {
            options.finish(format_args!("reading {format}"))?;
            parallel::map(paths, settings, |path: &PathBuf| {
                guard::guarded(path, || open_binary(format, path)).map_err(|it| in_file(path, it))
            })?
        }
        Format::Csv | Format::Tsv => csv::open(paths, options, settings)?,
        Format::Json | Format::JsonLines => json::open(paths, options, settings)?,
    };
    let mut table = Files::new(recipe.clone(), files, by_union)?;
    if has_partitions {
        partitions::hive_columns(&recipe.paths).into_iter().for_each(|column| table.add(column));
    }
    if has_file_names {
        table.add(partitions::file_names(&recipe.paths));
    }
    Ok(Arc::new(table))
}

fn open_binary(format: Format, path: &Path) -> Result<Arc<dyn TableFile>, Problem> {
    let input = Input::new(path)?;
    let file: Arc<dyn TableFile> = match format {
        Format::Parquet => Arc::new(parquet::ParquetFile::open(input)?),
        _ => Arc::new(arrow::ArrowFile::open(input)?),
    };
    if file.fields().is_empty() { Err("has no columns".into()) } else { Ok(file) }
}
