//! What users call: tables, and printing.

mod render;
mod table;

pub use render::{Preview, render};
pub use table::Table;
