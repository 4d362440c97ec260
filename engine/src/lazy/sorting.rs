//! Comparing and sorting. Every sort is stable, and gives a copy.
//!
//! Tuples and vectors compare lexicographically, and a `Vec<i8>` as unsigned bytes, as UTF-8 does.

use std::sync::Arc;

use spelter_ir::{BinaryOp, Op, Scalar};

use super::graph::{Action, Body};
use super::{IntoLazy, Lazy, Value};

impl<'a, T: Value> Lazy<'a, T> {
    /// Whether the whole values are equal. On vectors, `eq` goes element by element instead.
    #[track_caller]
    pub fn equals(&self, other: impl IntoLazy<'a, Value = T>) -> Lazy<'a, bool> {
        self.apply(Op::Binary(BinaryOp::Eq), [other.into_lazy().node])
    }

    /// -1, 0 or 1, as this whole value is less than `other`, neither, or greater. Bools have no order.
    #[track_caller]
    pub fn compare(&self, other: impl IntoLazy<'a, Value = T>) -> Lazy<'a, i32> {
        Lazy::new(Action::Compare, [self.node.clone(), other.into_lazy().node])
    }
}

impl<'a, T: Value> Lazy<'a, Vec<T>> {
    /// In rising order. In a vector of floats, NaNs come last.
    #[track_caller]
    pub fn sort(&self) -> Self {
        if T::ty().as_scalar().is_some_and(Scalar::is_number) {
            return self.apply(Op::Sorted { descending: false }, []);
        }
        self.sort_by_key(|element| element)
    }
}

impl<'a, T> Lazy<'a, Vec<T>> {
    /// `order` gives a number whose sign is the order of two elements, as [`Lazy::compare`] does. If
    /// that is not a total order, the result is some permutation.
    #[track_caller]
    pub fn sort_by<O: IntoLazy<'a, Value = i32>>(
        &self,
        order: impl FnOnce(Lazy<'a, T>, Lazy<'a, T>) -> O,
    ) -> Self {
        self.sorted(Action::Sort, 2, |pair| order(pair[0].clone(), pair[1].clone()).into_lazy())
    }

    /// In rising order of the keys, which should hold no NaN.
    #[track_caller]
    pub fn sort_by_key<K: IntoLazy<'a, Value: Value>>(
        &self,
        key: impl FnOnce(Lazy<'a, T>) -> K,
    ) -> Self {
        self.sorted(Action::SortByKey, 1, |element| key(element[0].clone()).into_lazy())
    }

    #[track_caller]
    fn sorted<U>(
        &self,
        action: fn(Arc<Body>) -> Action,
        arity: usize,
        function: impl FnOnce(&[Lazy<'a, T>]) -> Lazy<'a, U>,
    ) -> Self {
        let mut args = vec![self.node.clone()];
        let body = Body::trace(arity, &mut args, |params| {
            function(&params.iter().cloned().map(Lazy::of).collect::<Vec<_>>()).node
        });
        Lazy::new(action(body), args)
    }
}
