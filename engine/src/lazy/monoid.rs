//! How a merger, a vecmerger or a dictmerger combines its items.
//!
//! A closure is kept as its recorded steps, so the same closure built anew finds the same plan.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use spelter_ir::{Literal, MergeOp};

use super::graph::{Body, Node};
use super::{IntoLazy, Lazy};
use crate::Data;

/// An associative way to combine items of type `T`. A [`MergeOp`] converts to one.
///
/// ```
/// use spelter::{Lazy, Monoid, if_else};
///
/// // The greatest element, and where it first is.
/// let argmax = Monoid::new((f64::NEG_INFINITY, -1i64), |earlier, later| {
///     if_else(later.split().0.gt(earlier.split().0), || &later, || &earlier)
/// });
/// let numbers = Lazy::from(vec![2.0, 7.0, 7.0, 1.0]);
/// let indices = spelter::range(0i64, numbers.len(), 1);
/// assert_eq!(numbers.zip(indices).reduce(argmax).evaluate()?, (7.0, 1));
/// # Ok::<(), spelter::Error>(())
/// ```
pub struct Monoid<T> {
    pub(super) recipe: Recipe,
    item: PhantomData<fn() -> T>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Recipe {
    Basic(MergeOp),
    Custom { combine: Arc<Closure>, identity: Arc<Closure>, commutes: bool },
    Last,
}

/// A body that reads only its parameters and numbers.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Closure {
    pub body: Body,
    /// The number that each capture is, or else where the handle that it is was made.
    pub captures: Vec<Result<Literal, &'static Location<'static>>>,
}

impl Closure {
    /// Steps from before the closure are recorded too, as it can capture none of them.
    pub fn record<'a>(result: &Arc<Node<'a>>, params: &[Arc<Node<'a>>]) -> Arc<Closure> {
        let (body, captured) = Body::record(result, params, 0);
        let number = |node: &Arc<Node>| match node.data {
            Some(Data::Scalar(number)) => Ok(number),
            _ => Err(node.location),
        };
        Arc::new(Closure { body, captures: captured.into_iter().map(number).collect() })
    }
}

impl<T> Monoid<T> {
    fn of(recipe: Recipe) -> Monoid<T> {
        Monoid { recipe, item: PhantomData }
    }

    /// `combine(earlier, later)` must be associative, and `identity` must change nothing on either
    /// side of it. `T` holds no vector. Both may use numbers, which become part of the code, but no
    /// vector or closure's parameter from outside.
    #[track_caller]
    pub fn new<'a, R: IntoLazy<'a, Value = T>>(
        identity: impl IntoLazy<'a, Value = T>,
        combine: impl FnOnce(Lazy<'a, T>, Lazy<'a, T>) -> R,
    ) -> Monoid<T> {
        let params = [Node::parameter(), Node::parameter()];
        let combined = combine(Lazy::of(params[0].clone()), Lazy::of(params[1].clone()));
        Monoid::of(Recipe::Custom {
            combine: Closure::record(&combined.into_lazy().node, &params),
            identity: Closure::record(&identity.into_lazy().node, &[]),
            commutes: false,
        })
    }

    /// Keeps the latest item. It has no identity, so a merger is read only after a merge.
    pub fn last() -> Monoid<T> {
        Monoid::of(Recipe::Last)
    }

    /// Promises that the order of items does not matter to a closure, which allows faster code.
    pub fn commutative(mut self) -> Monoid<T> {
        if let Recipe::Custom { commutes, .. } = &mut self.recipe {
            *commutes = true;
        }
        self
    }
}

impl<T> Clone for Monoid<T> {
    fn clone(&self) -> Monoid<T> {
        Monoid::of(self.recipe.clone())
    }
}

impl<T> From<&Monoid<T>> for Monoid<T> {
    fn from(monoid: &Monoid<T>) -> Monoid<T> {
        monoid.clone()
    }
}

/// `T` is a number, or a tuple of numbers that are combined field by field.
impl<T> From<MergeOp> for Monoid<T> {
    fn from(op: MergeOp) -> Monoid<T> {
        Monoid::of(Recipe::Basic(op))
    }
}
