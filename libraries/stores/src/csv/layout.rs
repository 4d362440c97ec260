//! The options that say which of a file's lines are rows, and what its columns are called.

use std::sync::Arc;

use spelter_table::Result;

use super::header::Fixed;
use crate::file::make_unique;
use crate::options::Options;
use crate::problem::{Problem, counted};

/// What the user says of the rows.
#[derive(Default)]
pub struct Layout {
    pub fixed: Fixed,
    pub skip: Option<usize>,
    pub skip_footer: Option<usize>,
    pub header_rows: Option<usize>,
    pub names: Vec<String>,
    pub normalizes_names: bool,
    /// The reader knows which columns it wants, and its user can give no options.
    pub is_selective: bool,
    pub pads_rows: bool,
    pub keeps_empty_rows: bool,
    pub keeps_apostrophes: bool,
}

impl Layout {
    pub fn take(options: &mut Options) -> Result<Layout> {
        let skip = options.count(&["skip", "skip_rows", "skiprows"])?;
        let header = options.flag(&["header", "has_header"])?.map(usize::from);
        Ok(Layout {
            fixed: Fixed {
                separator: options.symbol(&["delim", "sep", "delimiter", "separator"])?,
                quote: options.symbol(&["quote", "quote_char"])?,
                escape: options.symbol(&["escape"])?,
                comment: options.symbol(&["comment", "comment_prefix"])?.flatten(),
                has_no_title: skip.is_some() || header == Some(0),
            },
            skip,
            skip_footer: options.count(&["skip_footer"])?,
            header_rows: options.count(&["header_rows"])?.or(header),
            names: options.texts(&["names", "column_names", "new_columns"])?,
            normalizes_names: options.flag(&["normalize_names"])?.unwrap_or(false),
            is_selective: false,
            pads_rows: options.flag(&["null_padding"])?.unwrap_or(false),
            keeps_empty_rows: options.flag(&["keep_empty_rows"])?.unwrap_or(false),
            keeps_apostrophes: options.flag(&["escape_formulas"])? == Some(false),
        })
    }
}

/// As DuckDB has it, a column with no name is called by its position.
pub fn rename(names: &mut [Arc<str>], layout: &Layout) -> Result<(), Problem> {
    let given = &layout.names;
    if given.len() > names.len() {
        return Err(format!(
            "has {}, but {} are named",
            counted(names.len(), "column"),
            given.len()
        )
        .into());
    }
    let digits = (names.len() - 1).to_string().len();
    for (position, name) in names.iter_mut().enumerate() {
        if layout.normalizes_names {
            let words = name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
            *name = words.collect::<Vec<_>>().join("_").to_lowercase().into();
        }
        match given.get(position) {
            Some(given) => *name = given.as_str().into(),
            None if name.is_empty() => *name = format!("column{position:0digits$}").into(),
            None => {}
        }
    }
    make_unique(names, str::to_lowercase);
    Ok(())
}
