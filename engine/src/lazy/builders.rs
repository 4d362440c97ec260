//! Builders: what library authors merge into inside [`Rows::for_each`](super::Rows::for_each).
//!
//! A builder is linear. Each state of it is used once, by `merge`, `result` or a loop, and a handle
//! that breaks this fails to evaluate with both places named.

use std::marker::PhantomData;

use spelter_ir::{BuilderType, Op};

use super::graph::{Action, Merging};
use super::{IntoLazy, Lazy, Monoid, Value};

/// Builds a vector of the merged items, in order.
pub struct Appender<T>(PhantomData<T>);
/// Combines the merged items into one.
pub struct Merger<T>(PhantomData<T>);
/// Combines each merged `(index, item)` into that element of a vector.
pub struct VecMerger<T>(PhantomData<T>);

pub trait Builder {
    type Item;
    type Result;
}

impl<T> Builder for Appender<T> {
    type Item = T;
    type Result = Vec<T>;
}

impl<T> Builder for Merger<T> {
    type Item = T;
    type Result = T;
}

impl<T> Builder for VecMerger<T> {
    type Item = (i64, T);
    type Result = Vec<T>;
}

#[track_caller]
pub fn appender<'a, T: Value>() -> Lazy<'a, Appender<T>> {
    Lazy::new(Action::Apply(Op::New(BuilderType::Appender(T::ty()))), [])
}

#[track_caller]
pub fn merger<'a, T: Value>(op: impl Into<Monoid<T>>) -> Lazy<'a, Merger<T>> {
    Lazy::new(Action::New(Merging::One, T::ty(), op.into().recipe), [])
}

/// Starts from a copy of `initial`.
#[track_caller]
pub fn vecmerger<'a, T: Value>(
    op: impl Into<Monoid<T>>,
    initial: &Lazy<'a, Vec<T>>,
) -> Lazy<'a, VecMerger<T>> {
    Lazy::new(Action::New(Merging::Vector, T::ty(), op.into().recipe), [initial.node.clone()])
}

impl<'a, B: Builder> Lazy<'a, B> {
    /// The builder's next state.
    #[track_caller]
    pub fn merge(&self, item: impl IntoLazy<'a, Value = B::Item>) -> Self {
        self.apply(Op::Merge, [item.into_lazy().node])
    }

    /// Merges only if `guard` is true. The item is computed either way.
    #[track_caller]
    pub fn merge_if(
        &self,
        guard: impl IntoLazy<'a, Value = bool>,
        item: impl IntoLazy<'a, Value = B::Item>,
    ) -> Self {
        self.apply(Op::Merge, [item.into_lazy().node, guard.into_lazy().node])
    }

    #[track_caller]
    pub fn result(&self) -> Lazy<'a, B::Result> {
        self.apply(Op::Result, [])
    }
}

impl<'a, T> Lazy<'a, Merger<T>> {
    /// The merger's next state, and its result so far.
    #[track_caller]
    pub fn peek(&self) -> (Self, Lazy<'a, T>) {
        self.apply::<(Merger<T>, T), 0>(Op::Peek, []).split()
    }
}

impl<'a, T> Lazy<'a, VecMerger<T>> {
    /// The vecmerger's next state, and one of its elements so far. A loop that reads its own
    /// vecmerger runs its rows in order.
    #[track_caller]
    pub fn peek_at(&self, index: impl IntoLazy<'a, Value = i64>) -> (Self, Lazy<'a, T>) {
        self.apply::<(VecMerger<T>, T), 1>(Op::Peek, [index.into_lazy().node]).split()
    }
}
