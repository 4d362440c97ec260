//! Spells out what no back end has, in loops and plainer types: sorting by a function,
//! dictionaries, and 128-bit integers. The optimizer then fuses those loops like any others.
//!
//! The parameters and the result get their [hosted](spelter_ir::Type::hosted) types.

mod dictionaries;
mod keys;
mod sorting;
mod wide;

use std::borrow::Cow;

use spelter_ir::{Function, verify};

use crate::{Built, Pass};

/// Each may leave work for those after it.
const PASSES: &[Pass] =
    &[sorting::legalize_sorts, dictionaries::legalize_dictionaries, wide::legalize_wide];

/// Takes a verified function. It fails only if the result would pass a limit of size or nesting.
pub fn legalize(f: &Function) -> Built<Cow<'_, Function>> {
    PASSES.iter().try_fold(Cow::Borrowed(f), |f, pass| {
        let f = pass(&f)?.map_or(f, Cow::Owned);
        debug_assert_eq!(verify(&f), Ok(()), "{f}");
        Ok(f)
    })
}
