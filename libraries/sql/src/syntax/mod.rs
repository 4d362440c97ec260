//! From text to syntax trees, by `sqlparser`, and from trees back to places and column names.
//!
//! The spans in a tree count tokens, not lines and columns. [`Text`] turns them into bytes.

mod dialect;
mod inputs;
mod names;
mod pivots;
mod statement;
mod text;
mod tokens;

pub(crate) use inputs::{Input, Rows};
pub(crate) use names::{column_name, interval_unit};
pub(crate) use statement::{ColumnDefinition, Definition, Statement, Subject, with_statement};
pub(crate) use text::{Spanned, Text};
pub(crate) use tokens::{Script, Tokens};

use spelter_table::Error;

/// The longest script.
pub const MAX_BYTES: usize = 32 << 20;
/// How deeply parentheses, calls and queries may nest. A query counts as two or three levels.
pub const MAX_NESTING: usize = 1000;

pub(crate) fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::query(format!("{what} is not supported"))
}
