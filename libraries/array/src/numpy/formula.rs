//! Functions that are written in the IR's text form, in `formulas/`. A call is one node, however
//! long the function, and fuses like any other.
//!
//! A file is a list of `let`s, which serve any types. It may use these macros, which depend on the
//! type of the call's first argument:
//!
//! | Macro | Gives |
//! |---|---|
//! | `T(x)` | `x` as that type |
//! | `by_width(a, b)` | `b` if that type has 64 bits, or else `a` |
//! | `bits(x)`, `from_bits(x)` | A float's bits as a signed integer, and the reverse |
//! | `magnitude(x)` | An integer's absolute value, unsigned |

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter::{Fragment, Scalar};

use crate::{Argument, Array, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Arithmetic(&'static str),
    Maths(&'static str),
    Ordering(&'static str),
    Windows(&'static str),
}

/// The type of each argument, and whether it is a vector.
type Signature = SmallVec<[(Scalar, bool); 8]>;

thread_local! {
    /// With one for each thread, tracing takes no lock.
    static PARSED: RefCell<FxHashMap<(Formula, Signature), Fragment>> = RefCell::default();
}

impl Formula {
    /// Applies it to each element, with broadcasting. It must never fault.
    pub fn map<'a>(self, args: &[&Array<'a>]) -> Result<Array<'a>> {
        let signature = args.iter().map(|arg| (arg.dtype().scalar(), false)).collect();
        Array::call_pure(&self.fragment(signature)?, args)
    }

    pub fn call<'a>(self, args: &[Argument<'_, 'a>]) -> Result<Array<'a>> {
        let typed = |arg: &Argument| match arg {
            Argument::Each(array) => (array.dtype().scalar(), false),
            Argument::Whole(array) => (array.dtype().scalar(), true),
        };
        Ok(Array::call(&self.fragment(args.iter().map(typed).collect())?, args)?.remove(0))
    }

    /// Runs it at once. Arrays that have axes are passed as vectors.
    pub fn run<'a>(self, args: &[&Array<'a>]) -> Result<Array<'a>> {
        let signature = args.iter().map(|arg| (arg.dtype().scalar(), arg.ndim() > 0)).collect();
        Ok(Array::run(&self.fragment(signature)?, args)?.remove(0))
    }

    fn fragment(self, signature: Signature) -> Result<Fragment> {
        let key = (self, signature);
        if let Some(fragment) = PARSED.with_borrow(|parsed| parsed.get(&key).cloned()) {
            return Ok(fragment);
        }
        let fragment = Fragment::parse(self.parts().0, &self.source(&key.1))?;
        PARSED.with_borrow_mut(|parsed| parsed.insert(key, fragment.clone()));
        Ok(fragment)
    }

    /// Its name, and the file that defines it.
    fn parts(self) -> (&'static str, &'static str) {
        match self {
            Formula::Arithmetic(name) => (name, include_str!("formulas/arithmetic.weld")),
            Formula::Maths(name) => (name, include_str!("formulas/maths.weld")),
            Formula::Windows(name) => (name, include_str!("formulas/windows.weld")),
            Formula::Ordering(name) => (name, include_str!("formulas/ordering.weld")),
        }
    }

    /// A whole program that calls it.
    pub fn source(self, signature: &[(Scalar, bool)]) -> String {
        let (name, file) = self.parts();
        let (first, width) = (signature[0].0, signature[0].0.bits());
        let chosen = if width == 64 { "wide" } else { "narrow" };
        let param = |(at, &(scalar, is_vector)): (usize, &(Scalar, bool))| match is_vector {
            true => format!("arg{at}: vec[{scalar}]"),
            false => format!("arg{at}: {scalar}"),
        };
        let params = signature.iter().enumerate().map(param).collect::<Vec<_>>().join(", ");
        let args = (0..signature.len()).map(|at| format!("arg{at}")).collect::<Vec<_>>().join(", ");
        format!(
            "macro T(x) = {first}(x);\n\
             macro by_width(narrow, wide) = {chosen};\n\
             macro bits(x) = bitcast[i{width}](x);\n\
             macro from_bits(x) = bitcast[{first}](x);\n\
             macro magnitude(x) = u{width}(abs(x));\n\
             |{params}|\n{file}\n{name}({args})"
        )
    }
}
