//! Spelter.

mod data;

pub use data::{Array, Column, Data, Element};
pub use spelter_ir as ir;
pub use spelter_ir::{Datum, Literal, Scalar, Type};
