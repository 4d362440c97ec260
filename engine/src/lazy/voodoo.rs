//! Voodoo's operators. A *control vector* of ids says how a fold's rows are grouped, and so how
//! they map to threads and lanes. One that is a formula of [`Lazy::range`] is never made.

use spelter_ir::MergeOp;

use super::graph::Action;
use super::library::Call;
use super::{Lazy, Monoid, Number, Primitive, Row, Rows, Value, for_each_tuple};
use crate::Element;

impl<'a, T> Lazy<'a, Vec<T>> {
    /// `0, 1, ..`, one for each element. Divided by a `constant` it names batches, which threads
    /// share, and its remainder names lanes.
    #[track_caller]
    pub fn range(&self) -> Lazy<'a, Vec<i64>> {
        self.call(Call::Range, [])
    }

    /// The elements at `positions`.
    #[track_caller]
    pub fn gather(&self, positions: &Lazy<'a, Vec<i64>>) -> Self {
        self.call(Call::Gather, [&positions.node])
    }

    /// Each element moved to its position. It is a fault unless those are a permutation.
    #[track_caller]
    pub fn scatter(&self, positions: &Lazy<'a, Vec<i64>>) -> Self {
        self.call(Call::Scatter, [&positions.node])
    }

    /// How many elements each run of equal `ids` has.
    #[track_caller]
    pub fn fold_count<I: Primitive>(&self, ids: &Lazy<'a, Vec<I>>) -> Lazy<'a, Vec<i64>> {
        self.call(Call::FoldCount, [&ids.node])
    }
}

impl<'a, T: Value> Lazy<'a, Vec<T>> {
    /// The elements of each run of equal `ids`, combined into one.
    #[track_caller]
    pub fn fold<I: Primitive>(&self, op: impl Into<Monoid<T>>, ids: &Lazy<'a, Vec<I>>) -> Self {
        self.call(Call::Fold(T::ty(), op.into().recipe), [&ids.node])
    }

    #[track_caller]
    pub fn fold_sum<I: Primitive>(&self, ids: &Lazy<'a, Vec<I>>) -> Self {
        self.fold(MergeOp::Add, ids)
    }

    #[track_caller]
    pub fn fold_min<I: Primitive>(&self, ids: &Lazy<'a, Vec<I>>) -> Self {
        self.fold(MergeOp::Min, ids)
    }

    #[track_caller]
    pub fn fold_max<I: Primitive>(&self, ids: &Lazy<'a, Vec<I>>) -> Self {
        self.fold(MergeOp::Max, ids)
    }

    /// The running total, which starts afresh at each run of equal `ids`.
    #[track_caller]
    pub fn fold_scan<I: Primitive>(&self, ids: &Lazy<'a, Vec<I>>) -> Self {
        self.call(Call::FoldScan, [&ids.node])
    }
}

impl<'a, T: Primitive> Lazy<'a, Vec<T>> {
    /// The positions of the elements that are true or not zero.
    #[track_caller]
    pub fn fold_select(&self) -> Lazy<'a, Vec<i64>> {
        self.call(Call::FoldSelect, [])
    }
}

impl<'a, T: Element + Number> Lazy<'a, Vec<T>> {
    /// Where each row goes when the rows are ordered stably by these ids.
    #[track_caller]
    pub fn partition(&self) -> Lazy<'a, Vec<i64>> {
        self.call(Call::Partition, [])
    }
}

impl<'a, R: Row<'a, Value: Value>> Rows<'a, R> {
    /// The rows as a vector. Of a `zip`, this is Voodoo's: a fold sees through it to the columns.
    #[track_caller]
    pub fn collect(&self) -> Lazy<'a, Vec<R::Value>> {
        if !R::IS_NESTED && self.hints == Default::default() {
            return Lazy::new(Action::Library(Call::Zip), self.inputs.iter().cloned());
        }
        self.map(|row| row)
    }
}

macro_rules! tuple_columns {
    ($($field:ident $at:tt),*) => {
        impl<'a, $($field),*> Lazy<'a, Vec<($($field,)*)>> {
            /// A vector of each field.
            #[track_caller]
            pub fn unzip(&self) -> ($(Lazy<'a, Vec<$field>>,)*) {
                ($(self.call(Call::Project($at), []),)*)
            }
        }
    };
}

for_each_tuple!(tuple_columns);
