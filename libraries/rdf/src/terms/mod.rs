//! RDF terms: what kinds there are, what their text means, and how they are numbered.

mod dictionary;
mod encoder;
mod kind;
pub mod lexical;
mod spelt;

pub use dictionary::{Dictionary, Found, Id};
pub use encoder::Chunk;
pub use kind::{Kind, Kinds};
pub use spelt::Spelt;
