//! Turns a scheduled function into machine code. This is the only crate that names a back end.
//!
//! `lower` turns loops into lane programs (`emit`), whose instructions (`lir`) go to Cranelift
//! (`clif`) or, for lane steps at 256 and 512 bits, to our own emitter (`x86`). For a GPU they are
//! printed as C (`c`).

mod c;
mod clif;
mod division;
mod emit;
mod executable;
mod isa;
mod layout;
mod lir;
mod lower;
mod maths;
mod operators;
mod plan;
mod x86;

pub use executable::mapped_code_bytes;
pub use isa::Isa;
pub use layout::word_types;
pub use lower::foreign::{c_layout, check_symbols};
pub use plan::{CodegenError, Failure, Plan, Resources, Stats};
