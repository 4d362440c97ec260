//! Dictionaries, and the two builders that make them.

use std::marker::PhantomData;

use spelter_ir::{BuilderType, Op, Requirement, Type};

use super::graph::{Action, Merging};
use super::{Builder, IntoLazy, Lazy, Monoid, Nested, Value};
use crate::{Array, Data};

/// A map from keys to values. Evaluating one gives a column of each, in no promised order.
pub struct Dict<K, V>(PhantomData<(K, V)>);
/// Combines the values that are merged with each key.
pub struct DictMerger<K, V>(PhantomData<(K, V)>);
/// Collects the values that are merged with each key, in order.
pub struct GroupMerger<K, V>(PhantomData<(K, V)>);

impl<K, V> Builder for DictMerger<K, V> {
    type Item = (K, V);
    type Result = Dict<K, V>;
}

impl<K, V> Builder for GroupMerger<K, V> {
    type Item = (K, V);
    type Result = Dict<K, Vec<V>>;
}

impl<K: Value, V: Value> Value for Dict<K, V> {
    type Output = (K::Columns, V::Columns);
    type Columns = Nested<Self::Output>;

    fn ty() -> Type {
        Type::dict(K::ty(), V::ty())
    }

    fn from_data(data: Data<'static>) -> Self::Output {
        <Vec<(K, V)>>::from_data(data)
    }

    fn from_array(array: Array<'static>) -> Self::Columns {
        <Vec<(K, V)>>::from_array(array)
    }
}

#[track_caller]
pub fn dictmerger<'a, K: Value, V: Value>(op: impl Into<Monoid<V>>) -> Lazy<'a, DictMerger<K, V>> {
    Lazy::new(Action::New(Merging::Dict, <(K, V)>::ty(), op.into().recipe), [])
}

#[track_caller]
pub fn groupmerger<'a, K: Value, V: Value>() -> Lazy<'a, GroupMerger<K, V>> {
    Lazy::new(Action::Apply(Op::New(BuilderType::GroupMerger(<(K, V)>::ty()))), [])
}

impl<'a, K, V> Lazy<'a, Dict<K, V>> {
    /// The entries, in no promised order.
    #[track_caller]
    pub fn to_vec(&self) -> Lazy<'a, Vec<(K, V)>> {
        self.apply(Op::ToVec, [])
    }

    /// Whether the key is there, and its value if so. Otherwise the value is not to be used.
    #[track_caller]
    pub fn get(&self, key: impl IntoLazy<'a, Value = K>) -> (Lazy<'a, bool>, Lazy<'a, V>) {
        self.apply::<(bool, V), 1>(Op::Find, [key.into_lazy().node]).split()
    }

    #[track_caller]
    pub fn get_or(
        &self,
        key: impl IntoLazy<'a, Value = K>,
        default: impl IntoLazy<'a, Value = V>,
    ) -> Lazy<'a, V> {
        let (found, value) = self.get(key);
        found.apply(Op::Select, [value.node, default.into_lazy().node])
    }

    #[track_caller]
    pub fn contains(&self, key: impl IntoLazy<'a, Value = K>) -> Lazy<'a, bool> {
        self.get(key).0
    }

    /// A missing key is a fault.
    #[track_caller]
    pub fn lookup(&self, key: impl IntoLazy<'a, Value = K>) -> Lazy<'a, V> {
        let (found, value) = self.get(key);
        found.apply(Op::Require(Requirement::KeyExists), [value.node])
    }
}
