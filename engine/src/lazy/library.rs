//! Operations that the IR's library expands: checked arithmetic, serializing, and array views.

use std::sync::Arc;

use spelter_ir::{BinaryOp, MergeOp, Type};

use super::graph::{Action, Node};
use super::monoid::Recipe;
use super::{Integer, IntoLazy, Lazy, Rows, Value, constant};

/// A method of the IR's builder, which the text form calls too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Call {
    Checked(BinaryOp),
    Serialize,
    Deserialize(Type),
    NdIter,
    Range,
    Zip,
    Project(usize),
    Gather,
    Partition,
    Scatter,
    /// The second argument of each fold is its control vector.
    Fold(Type, Recipe),
    FoldCount,
    FoldScan,
    FoldSelect,
}

impl<'a, T> Lazy<'a, T> {
    /// `call` of this handle and `others`.
    #[track_caller]
    pub(super) fn call<U, const N: usize>(
        &self,
        call: Call,
        others: [&Arc<Node<'a>>; N],
    ) -> Lazy<'a, U> {
        Lazy::new(Action::Library(call), [&self.node].into_iter().chain(others).cloned())
    }
}

macro_rules! checked {
    ($($method:ident $op:ident),*) => {$(
        /// A result that does not fit is a fault.
        #[track_caller]
        pub fn $method(&self, other: impl IntoLazy<'a, Value = T>) -> Self {
            self.call(Call::Checked(BinaryOp::$op), [&other.into_lazy().node])
        }
    )*};
}

impl<'a, T: Integer> Lazy<'a, T> {
    checked!(checked_add Add, checked_sub Sub, checked_mul Mul);
}

impl<'a, T: Value> Lazy<'a, T> {
    #[track_caller]
    pub fn serialize(&self) -> Lazy<'a, Vec<u8>> {
        self.call(Call::Serialize, [])
    }
}

impl<'a> Lazy<'a, Vec<u8>> {
    /// Bytes that are not exactly one `T` are a fault.
    #[track_caller]
    pub fn deserialize<T: Value>(&self) -> Lazy<'a, T> {
        self.call(Call::Deserialize(T::ty()), [])
    }
}

impl<'a, T> Lazy<'a, Vec<T>> {
    /// The element at `start + dot(index, strides)` for each index of `shape`, last axis fastest.
    #[track_caller]
    pub fn nditer(
        &self,
        start: impl IntoLazy<'a, Value = i64>,
        shape: &Lazy<'a, Vec<i64>>,
        strides: &Lazy<'a, Vec<i64>>,
    ) -> Rows<'a, Lazy<'a, T>> {
        let (start, one) = (start.into_lazy(), constant(1i64));
        let end = &start + shape.rows().reduce(MergeOp::Mul);
        let args = [&start.node, &end.node, &one.node, &shape.node, &strides.node];
        self.call::<Vec<T>, 5>(Call::NdIter, args).rows()
    }
}
