//! Lazy handles: typed descriptions of values, which libraries build and pass to each other.

mod any;
mod builders;
mod control;
mod dictionaries;
mod fragment;
mod graph;
mod library;
mod lowering;
mod monoid;
mod operators;
mod primitive;
mod rows;
mod scan;
mod sorting;
mod structure;
mod values;
mod voodoo;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use spelter_ir::Op;

pub use any::AnyLazy;
pub use builders::{Appender, Builder, Merger, VecMerger, appender, merger, vecmerger};
pub use control::{if_else, iterate};
pub use dictionaries::{Dict, DictMerger, GroupMerger, dictmerger, groupmerger};
pub use fragment::Fragment;
pub use monoid::Monoid;
pub use operators::{Bits, Broadcast, Elementwise, Float, Integer, Number, Operand};
pub use primitive::Primitive;
pub use rows::{IntoRows, Row, Rows, range, zip};
pub(crate) use structure::Structure;
pub use values::{Nested, Value, Values};

use crate::compiled::Options;
use crate::{Data, Error, Settings, Stats, cache};
use graph::{Action, Node};

/// A value of type `T` that is not computed until it is asked for, over data borrowed for `'a`.
///
/// `T` is a scalar, a `Vec`, [`Dict`] or tuple of such types, or a builder. Cloning is cheap.
pub struct Lazy<'a, T> {
    node: Arc<Node<'a>>,
    value: PhantomData<fn() -> T>,
}

impl<T> Clone for Lazy<'_, T> {
    fn clone(&self) -> Self {
        Lazy::of(self.node.clone())
    }
}

impl<T> fmt::Debug for Lazy<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Lazy<{}> from {}", std::any::type_name::<T>(), self.node.location)
    }
}

impl<'a, T> Lazy<'a, T> {
    fn of(node: Arc<Node<'a>>) -> Self {
        Lazy { node, value: PhantomData }
    }

    #[track_caller]
    fn new(action: Action, args: impl IntoIterator<Item = Arc<Node<'a>>>) -> Self {
        Lazy::of(Node::new(action, args, None))
    }

    /// `op` of this handle and `others`.
    #[track_caller]
    fn apply<U, const N: usize>(&self, op: Op, others: [Arc<Node<'a>>; N]) -> Lazy<'a, U> {
        Lazy::new(Action::Apply(op), std::iter::once(self.node.clone()).chain(others))
    }
}

impl<'a, T: Value> Lazy<'a, T> {
    /// A handle to data of any layout, such as columns that together are a vector of tuples.
    #[track_caller]
    pub fn from_data(data: Data<'a>) -> Result<Self, Error> {
        AnyLazy::from_data_as(T::ty(), data)?.typed()
    }

    #[track_caller]
    pub fn evaluate(&self) -> Result<T::Output, Error> {
        evaluate(self)
    }

    #[track_caller]
    pub fn explain(&self) -> Result<String, Error> {
        explain(self)
    }
}

/// Borrows the slice. Nothing is copied.
impl<'a, T: Primitive> From<&'a [T]> for Lazy<'a, Vec<T>> {
    #[track_caller]
    fn from(scalars: &'a [T]) -> Self {
        T::vector(T::borrowed(scalars))
    }
}

impl<'a, T: Primitive> From<&'a Vec<T>> for Lazy<'a, Vec<T>> {
    #[track_caller]
    fn from(scalars: &'a Vec<T>) -> Self {
        Lazy::from(&scalars[..])
    }
}

impl<T: Primitive> From<Vec<T>> for Lazy<'_, Vec<T>> {
    #[track_caller]
    fn from(scalars: Vec<T>) -> Self {
        T::vector(T::owned(scalars))
    }
}

/// A scalar that is part of the code, so that the optimizer can use its value. A plain number is an
/// argument instead, and another value of it compiles nothing.
#[track_caller]
pub fn constant<'a, T: Primitive>(value: T) -> Lazy<'a, T> {
    value.literal()
}

/// What can stand for a handle: a handle, a reference to one, a scalar, or a tuple of these.
pub trait IntoLazy<'a> {
    type Value;

    #[track_caller]
    fn into_lazy(self) -> Lazy<'a, Self::Value>;
}

impl<'a, T> IntoLazy<'a> for Lazy<'a, T> {
    type Value = T;

    fn into_lazy(self) -> Self {
        self
    }
}

impl<'a, T> IntoLazy<'a> for &Lazy<'a, T> {
    type Value = T;

    fn into_lazy(self) -> Lazy<'a, T> {
        self.clone()
    }
}

impl<'a, T: Primitive> IntoLazy<'a> for T {
    type Value = T;

    fn into_lazy(self) -> Lazy<'a, T> {
        self.argument()
    }
}

/// Calls a macro with the type names and positions of each size of tuple.
macro_rules! for_each_tuple {
    ($each:ident) => {
        $each!(A 0, B 1);
        $each!(A 0, B 1, C 2);
        $each!(A 0, B 1, C 2, D 3);
        $each!(A 0, B 1, C 2, D 3, E 4);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
    };
}
use for_each_tuple;

macro_rules! tuple_handles {
    ($($field:ident $at:tt),*) => {
        impl<'a, $($field: IntoLazy<'a>),*> IntoLazy<'a> for ($($field,)*) {
            type Value = ($($field::Value,)*);

            fn into_lazy(self) -> Lazy<'a, Self::Value> {
                Lazy::new(Action::Apply(Op::Struct), [$(self.$at.into_lazy().node),*])
            }
        }

        impl<'a, $($field),*> Lazy<'a, ($($field,)*)> {
            /// A handle to each field.
            #[track_caller]
            pub fn split(&self) -> ($(Lazy<'a, $field>,)*) {
                ($(self.apply(Op::Field($at), []),)*)
            }
        }
    };
}

for_each_tuple!(tuple_handles);

/// Computes a handle, or a tuple of handles in one plan, with the environment's settings.
#[track_caller]
pub fn evaluate<'a, T: Value>(handles: impl IntoLazy<'a, Value = T>) -> Result<T::Output, Error> {
    Settings::ambient()?.evaluate(handles)
}

/// The loops that [`evaluate`] would run, before and after fusion, and their schedules.
#[track_caller]
pub fn explain<'a, T: Value>(handles: impl IntoLazy<'a, Value = T>) -> Result<String, Error> {
    Settings::ambient()?.explain(handles)
}

impl Settings {
    /// [`evaluate`], with these settings.
    #[track_caller]
    pub fn evaluate<'a, T: Value>(
        &self,
        handles: impl IntoLazy<'a, Value = T>,
    ) -> Result<T::Output, Error> {
        self.evaluate_measured(handles).map(|(output, _)| output)
    }

    #[track_caller]
    pub fn evaluate_measured<'a, T: Value>(
        &self,
        handles: impl IntoLazy<'a, Value = T>,
    ) -> Result<(T::Output, Stats), Error> {
        let (data, stats) = self.evaluate_node(&handles.into_lazy().node)?;
        Ok((T::from_data(data), stats))
    }

    /// [`explain`], with these settings.
    #[track_caller]
    pub fn explain<'a, T: Value>(
        &self,
        handles: impl IntoLazy<'a, Value = T>,
    ) -> Result<String, Error> {
        self.explain_node(&handles.into_lazy().node)
    }

    fn explain_node(&self, root: &Arc<Node>) -> Result<String, Error> {
        let (function, source) = Structure::of(root)?.0.function()?;
        Ok(crate::explain::explain(&function, self, &source))
    }

    fn evaluate_node(&self, root: &Arc<Node>) -> Result<(Data<'static>, Stats), Error> {
        let (structure, args) = Structure::of(root)?;
        let plan = cache::plan(structure, Options::of(self))?;
        plan.compiled.run(args.into_iter(), self, &plan.source)
    }
}
