//! Casts, functions and aggregates by name, with the types that SQL gives them.
//!
//! Each checks and converts its arguments as DuckDB does, and expands into core [terms](Term).
//! Numbers and dates use core arithmetic where they can, which runs in lanes and keeps its bounds;
//! the rest are [natives](crate::native). A call on literals gives a literal.

mod aggregates;
mod arithmetic;
pub mod calendar;
mod casts;
mod coercion;
mod comparison;
mod date_parts;
mod dates;
mod formula;
mod inlining;
mod intervals;
mod kernels;
mod like;
mod logic;
mod matcher;
mod maths;
mod new_strings;
mod ordered;
pub mod parse;
mod prepared;
mod printf;
mod regexes;
mod rounding;
mod signature;
mod statistics;
mod strftime;
mod strings;
mod tensors;
mod writer;
mod zones;

use std::sync::LazyLock;

pub use aggregates::{Modifiers, aggregate, is_aggregate};
pub use casts::{cast, try_cast};
pub use coercion::{common_type, condition, number};
pub use comparison::comparable;
pub use dates::at_one_time;
pub use formula::settled;
pub use kernels::{as_number, decoded, from_number, kernel, strictly};
pub(crate) use kernels::{is_strict_in, unchecked};
pub use logic::never_null;
use signature::{Catalogue, Function};
pub(crate) use tensors::{Factor, product, stacked_rows, summary};
pub use tensors::{Unnesting, is_tensor, items_of};
pub use writer::{Writer, display};
pub use zones::Zone;

use crate::term::Term;
use crate::wire::Maker;
use crate::{Error, Result, nearest_name};

static FUNCTIONS: LazyLock<Catalogue<Function>> = LazyLock::new(|| {
    signature::catalogue(&[
        arithmetic::FUNCTIONS,
        comparison::FUNCTIONS,
        logic::FUNCTIONS,
        rounding::FUNCTIONS,
        maths::FUNCTIONS,
        strings::FUNCTIONS,
        new_strings::FUNCTIONS,
        printf::FUNCTIONS,
        like::FUNCTIONS,
        regexes::FUNCTIONS,
        date_parts::FUNCTIONS,
        dates::FUNCTIONS,
        intervals::FUNCTIONS,
        strftime::FUNCTIONS,
        tensors::FUNCTIONS,
    ])
});

/// Applies a function, or an operator by its SQL spelling. Names are in lower case.
pub fn call(name: &str, args: Vec<Term>) -> Result<Term> {
    let function = tensors::overloaded(name, &args).or_else(|| FUNCTIONS.get(name).copied());
    let function = function.ok_or_else(|| unknown(name))?;
    let is_constant = args.iter().all(|arg| arg.as_literal().is_some());
    let is_syntax =
        !name.starts_with(char::is_alphabetic) || matches!(name, "case" | "in" | "between");
    let written = (!is_constant && !is_syntax).then(|| args.clone());
    let _making = Maker::Function(name.into()).making(&args);
    let term = (function.build)(&function.bind(name, args)?)?;
    Ok(match written {
        Some(args) => term.shown_as_call(name, &args),
        None if is_constant => formula::folded(term),
        None => term,
    })
}

/// Whether [`call`] knows this name.
pub fn exists(name: &str) -> bool {
    FUNCTIONS.contains_key(name)
}

/// The names of all functions, operators and aggregates, in order.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = FUNCTIONS.keys().copied().chain(aggregates::names()).collect();
    names.sort_unstable();
    names
}

fn unknown(name: &str) -> Error {
    Error::query(match nearest_name(name, names()) {
        _ if is_aggregate(name) => format!("the aggregate `{name}` cannot be used here"),
        _ if exists(name) => format!("`{name}` is not an aggregate"),
        Some(nearest) => format!("there is no function `{name}`; did you mean `{nearest}`?"),
        None => format!("there is no function `{name}`"),
    })
}
