//! The file formats, and the names and extensions that stand for them.

use std::fmt;
use std::path::Path;

use spelter_table::{Error, Result};

use crate::problem::{in_file, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    Parquet,
    Arrow,
    Csv,
    /// CSV, which is written with tabs.
    Tsv,
    /// An array of objects when it is written. Either kind of JSON is read as it comes.
    Json,
    JsonLines,
}

/// What text may be compressed with as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Gzip,
    Zstd,
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// In lower case, and without any `.gz` or `.zst`.
pub fn inner_extension(path: &Path) -> Option<String> {
    extension(if Wrapping::of(path).is_some() { path.file_stem()?.as_ref() } else { path })
}

impl Wrapping {
    pub fn of(path: &Path) -> Option<Wrapping> {
        match extension(path)?.as_str() {
            "gz" => Some(Wrapping::Gzip),
            "zst" => Some(Wrapping::Zstd),
            _ => None,
        }
    }
}

impl Format {
    /// By its name or one of its extensions.
    pub fn named(name: &str) -> Option<Format> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" | "pq" => Some(Format::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Format::Arrow),
            "csv" | "txt" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            "json" => Some(Format::Json),
            "jsonl" | "ndjson" => Some(Format::JsonLines),
            _ => None,
        }
    }

    pub fn of(path: &Path) -> Option<Format> {
        match Wrapping::of(path) {
            Some(_) => Format::of(path.file_stem()?.as_ref()).filter(|format| format.is_text()),
            None => Format::named(&extension(path)?),
        }
    }

    /// The one that is named, or else that of `path`.
    pub(crate) fn choose(name: Option<&str>, path: &Path) -> Result<Format> {
        let unknown = |name| {
            let known = "parquet, csv, tsv, arrow, json and jsonl";
            Error::query(format!("there is no format {}; there are {known}", quoted(name)))
        };
        match name {
            Some(name) => Format::named(name).ok_or_else(|| unknown(name)),
            None => Format::of(path).ok_or_else(|| {
                in_file(
                    path,
                    "unknown format; expected .parquet, .csv, .tsv, .arrow, .json or .jsonl, or else a format by name, as `read_csv` and `FORMAT csv` give",
                )
            }),
        }
    }

    pub fn is_text(self) -> bool {
        !matches!(self, Format::Parquet | Format::Arrow)
    }

    /// The one whose reader reads this too.
    pub(crate) fn family(self) -> Format {
        match self {
            Format::Tsv => Format::Csv,
            Format::JsonLines => Format::Json,
            other => other,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Format::Parquet => "Parquet",
            Format::Arrow => "Arrow",
            Format::Csv | Format::Tsv => "CSV",
            Format::Json | Format::JsonLines => "JSON",
        })
    }
}
