//! How a builder combines items: by an operator, or by a function that its type carries.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::{CompileError, Function, MergeOp, Op, Type, verify};

/// A verified function that reads nothing but its parameters, and uses no builder. It is equal only
/// to its own clones.
#[derive(Clone, Debug)]
pub struct Closed(Arc<Function>);

impl Closed {
    pub fn new(f: Function) -> Result<Closed, CompileError> {
        verify(&f)?;
        let mut builds = None;
        f.walk(f.body(), &mut |value| {
            let is_simple =
                !matches!(f.op(value), Op::New(_) | Op::Vector(_) | Op::Sort(_) | Op::Foreign(_));
            builds = builds.or((!is_simple).then_some(value));
        });
        match builds {
            Some(value) => Err(CompileError::new(
                f.span(value),
                "a builder's own function cannot make vectors or builders, or call C",
            )),
            None => Ok(Closed(Arc::new(f))),
        }
    }

    pub fn takes(&self, params: &[&Type], result: &Type) -> bool {
        self.signature().map(|(_, ty)| ty).eq(params.iter().copied())
            && self.result_type() == result
    }
}

impl Deref for Closed {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.0
    }
}

impl PartialEq for Closed {
    fn eq(&self, other: &Closed) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Closed {}

impl Hash for Closed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Monoid {
    /// On a number, or field by field on a struct of numbers.
    Basic(MergeOp),
    /// `combine(earlier, later)` is associative, and `identity()` changes nothing on either side.
    /// Only if it `commutes` may items be combined out of order. Items hold no vectors.
    Custom { combine: Closed, identity: Closed, commutes: bool },
    /// The latest item, of any type. It has no identity: a merger is read only after a merge, and a
    /// loop into one runs in order. That is how `scan` carries state. In a vecmerger, whose items
    /// hold no vectors, a merge overwrites.
    Last,
}

impl From<MergeOp> for Monoid {
    fn from(op: MergeOp) -> Monoid {
        Monoid::Basic(op)
    }
}

impl Monoid {
    pub fn commutes(&self) -> bool {
        matches!(self, Monoid::Basic(_) | Monoid::Custom { commutes: true, .. })
    }
}

impl fmt::Display for Monoid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Monoid::Basic(op) => op.fmt(out),
            Monoid::Custom { .. } => out.write_str("function"),
            Monoid::Last => out.write_str("last"),
        }
    }
}
