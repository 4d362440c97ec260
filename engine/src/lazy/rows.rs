//! Loops over vectors, ranges and zips of them, and the usual operations built on those.

use std::marker::PhantomData;
use std::sync::Arc;

use spelter_ir::schedule::Hints;
use spelter_ir::{MergeOp, Op};

use super::graph::{Action, Body, Node};
use super::{IntoLazy, Lazy, Monoid, Value, appender, constant, for_each_tuple, merger};

/// What a loop runs over. Each row is an `R`: a handle, or under a zip a tuple of them.
pub struct Rows<'a, R> {
    pub(super) inputs: Vec<Arc<Node<'a>>>,
    pub(super) hints: Hints,
    row: PhantomData<fn() -> R>,
}

/// A handle to one element, or a tuple of rows.
pub trait Row<'a>: IntoLazy<'a> + Clone {
    #[doc(hidden)]
    const IS_TUPLE: bool = false;
    /// Whether it is a tuple that holds a tuple.
    #[doc(hidden)]
    const IS_NESTED: bool = false;

    #[doc(hidden)]
    fn take(elements: &mut std::slice::Iter<Arc<Node<'a>>>) -> Self;
}

impl<'a, T> Row<'a> for Lazy<'a, T> {
    fn take(elements: &mut std::slice::Iter<Arc<Node<'a>>>) -> Self {
        Lazy::of(elements.next().expect("there is an element for each input").clone())
    }
}

/// A vector, [`Rows`], or a tuple of these to be zipped.
pub trait IntoRows<'a> {
    type Row: Row<'a>;

    fn into_rows(self) -> Rows<'a, Self::Row>;
}

impl<'a, R: Row<'a>> IntoRows<'a> for Rows<'a, R> {
    type Row = R;

    fn into_rows(self) -> Self {
        self
    }
}

impl<'a, T> IntoRows<'a> for &Lazy<'a, Vec<T>> {
    type Row = Lazy<'a, T>;

    fn into_rows(self) -> Rows<'a, Lazy<'a, T>> {
        self.rows()
    }
}

macro_rules! tuple_rows {
    ($($field:ident $at:tt),*) => {
        impl<'a, $($field: Row<'a>),*> Row<'a> for ($($field,)*) {
            const IS_TUPLE: bool = true;
            const IS_NESTED: bool = $($field::IS_TUPLE)||*;

            fn take(elements: &mut std::slice::Iter<Arc<Node<'a>>>) -> Self {
                ($($field::take(elements),)*)
            }
        }

        impl<'a, $($field: IntoRows<'a>),*> IntoRows<'a> for ($($field,)*) {
            type Row = ($($field::Row,)*);

            fn into_rows(self) -> Rows<'a, Self::Row> {
                let mut zipped = Rows::of(Vec::new());
                $(zipped.append(self.$at.into_rows());)*
                zipped
            }
        }
    };
}

for_each_tuple!(tuple_rows);

/// The rows of a tuple of vectors or ranges side by side. Unequal lengths are a fault.
pub fn zip<'a, S: IntoRows<'a>>(sources: S) -> Rows<'a, S::Row> {
    sources.into_rows()
}

/// `start`, `start + stride` and so on, up to but not including `end`.
#[track_caller]
pub fn range<'a>(
    start: impl IntoLazy<'a, Value = i64>,
    end: impl IntoLazy<'a, Value = i64>,
    stride: i64,
) -> Rows<'a, Lazy<'a, i64>> {
    start
        .into_lazy()
        .apply::<Vec<i64>, 2>(Op::Range, [end.into_lazy().node, stride_node(stride)])
        .rows()
}

/// A unit stride makes better code, and other strides share one plan.
#[track_caller]
fn stride_node<'a>(stride: i64) -> Arc<Node<'a>> {
    if stride == 1 { constant(stride).node } else { stride.into_lazy().node }
}

/// Hints steer how the loops over these rows map to the hardware. They change no result, beyond the
/// order in which floats are added, and [`explain`](super::explain) shows what came of them.
impl<'a, R> Rows<'a, R> {
    fn of(inputs: Vec<Arc<Node<'a>>>) -> Self {
        Rows { inputs, hints: Hints::default(), row: PhantomData }
    }

    /// Where both have a hint, the earlier one stays.
    fn append<S>(&mut self, other: Rows<'a, S>) {
        self.inputs.extend(other.inputs);
        self.hints = self.hints.or(other.hints);
    }

    /// The most threads that share the loop. As for the next three, 0 leaves it to the engine.
    pub fn threads(mut self, most: u32) -> Self {
        self.hints.threads = (most > 0).then_some(most);
        self
    }

    /// The rows in each piece that a thread takes.
    pub fn grain(mut self, rows: u64) -> Self {
        self.hints.grain = (rows > 0).then_some(rows);
        self
    }

    /// The rows of one round: 1 for scalar code, or else as near as whole registers come.
    pub fn lanes(mut self, rows: u32) -> Self {
        self.hints.lanes = (rows > 0).then_some(rows);
        self
    }

    /// The independent copies of the body in one round.
    pub fn interleave(mut self, copies: u32) -> Self {
        self.hints.interleave = (copies > 0).then_some(copies);
        self
    }

    /// Whether each `if_else` in the body computes both sides and selects, or branches.
    pub fn predicate(mut self, both_sides: bool) -> Self {
        self.hints.predicate = Some(both_sides);
        self
    }
}

impl<'a, R: Row<'a>> Rows<'a, R> {
    /// The raw loop: `body(builder, index, row)` gives the builder's next state, and the last one is
    /// returned. The builder may be a tuple of builders.
    #[track_caller]
    pub fn for_each<B, N: IntoLazy<'a, Value = B>>(
        &self,
        builder: impl IntoLazy<'a, Value = B>,
        body: impl FnOnce(Lazy<'a, B>, Lazy<'a, i64>, R) -> N,
    ) -> Lazy<'a, B> {
        let mut args = vec![builder.into_lazy().node];
        args.extend_from_slice(&self.inputs);
        let body = Body::trace(2 + self.inputs.len(), &mut args, |params| {
            let mut params = params.iter();
            body(Row::take(&mut params), Row::take(&mut params), R::take(&mut params))
                .into_lazy()
                .node
        });
        Lazy::new(Action::For(body, self.hints), args)
    }

    #[track_caller]
    pub fn map<U: IntoLazy<'a, Value: Value>>(
        &self,
        function: impl FnOnce(R) -> U,
    ) -> Lazy<'a, Vec<U::Value>> {
        self.for_each(appender(), |builder, _, row| builder.merge(function(row))).result()
    }

    #[track_caller]
    pub fn filter<C: IntoLazy<'a, Value = bool>>(
        &self,
        keep: impl FnOnce(R) -> C,
    ) -> Lazy<'a, Vec<R::Value>>
    where
        R::Value: Value,
    {
        self.for_each(appender(), |builder, _, row| builder.merge_if(keep(row.clone()), row))
            .result()
    }

    /// Combines the rows with a [`MergeOp`] or a [`Monoid`].
    #[track_caller]
    pub fn reduce(&self, op: impl Into<Monoid<R::Value>>) -> Lazy<'a, R::Value>
    where
        R::Value: Value,
    {
        self.for_each(merger(op), |builder, _, row| builder.merge(row)).result()
    }
}

impl<'a, T> Lazy<'a, Vec<T>> {
    pub fn rows(&self) -> Rows<'a, Lazy<'a, T>> {
        Rows::of(vec![self.node.clone()])
    }

    /// The elements at the indices of a [`range`].
    #[track_caller]
    pub fn strided(
        &self,
        start: impl IntoLazy<'a, Value = i64>,
        end: impl IntoLazy<'a, Value = i64>,
        stride: i64,
    ) -> Rows<'a, Lazy<'a, T>> {
        self.apply::<Vec<T>, 3>(
            Op::Strided,
            [start.into_lazy().node, end.into_lazy().node, stride_node(stride)],
        )
        .rows()
    }

    pub fn zip<S: IntoRows<'a>>(&self, other: S) -> Rows<'a, (Lazy<'a, T>, S::Row)> {
        zip((self, other))
    }

    #[track_caller]
    pub fn len(&self) -> Lazy<'a, i64> {
        self.apply(Op::Len, [])
    }

    /// An index out of range is a fault.
    #[track_caller]
    pub fn lookup(&self, index: impl IntoLazy<'a, Value = i64>) -> Lazy<'a, T> {
        self.apply(Op::Lookup, [index.into_lazy().node])
    }

    /// A view of up to `count` elements from `start`.
    #[track_caller]
    pub fn slice(
        &self,
        start: impl IntoLazy<'a, Value = i64>,
        count: impl IntoLazy<'a, Value = i64>,
    ) -> Self {
        self.apply(Op::Slice, [start.into_lazy().node, count.into_lazy().node])
    }

    #[track_caller]
    pub fn map<U: IntoLazy<'a, Value: Value>>(
        &self,
        function: impl FnOnce(Lazy<'a, T>) -> U,
    ) -> Lazy<'a, Vec<U::Value>> {
        self.rows().map(function)
    }
}

impl<'a, T: Value> Lazy<'a, Vec<T>> {
    #[track_caller]
    pub fn filter<C: IntoLazy<'a, Value = bool>>(
        &self,
        keep: impl FnOnce(Lazy<'a, T>) -> C,
    ) -> Self {
        self.rows().filter(keep)
    }

    /// The elements where `mask` is true.
    #[track_caller]
    pub fn mask(&self, mask: &Lazy<'a, Vec<bool>>) -> Self {
        self.zip(mask)
            .for_each(appender(), |builder, _, (element, keep)| builder.merge_if(keep, element))
            .result()
    }

    #[track_caller]
    pub fn sum(&self) -> Lazy<'a, T> {
        self.rows().reduce(MergeOp::Add)
    }

    /// Of no elements, the type's greatest value.
    #[track_caller]
    pub fn min(&self) -> Lazy<'a, T> {
        self.rows().reduce(MergeOp::Min)
    }

    /// Of no elements, the type's least value.
    #[track_caller]
    pub fn max(&self) -> Lazy<'a, T> {
        self.rows().reduce(MergeOp::Max)
    }
}
