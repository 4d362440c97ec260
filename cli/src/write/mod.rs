//! Results as text or as files, streamed from their columns.

mod batches;
mod file;
mod npy;
mod table;
mod text;

pub use file::OutputFile;
pub use text::print;
