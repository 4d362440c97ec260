//! The arena: nodes in nested regions, with types and spans in side tables.
//!
//! A region lists its nodes in the order they run, and a node may read any earlier value of its own
//! or an enclosing region. A walk therefore recurses once per level of nesting, never per node.

use std::fmt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::schedule::Hints;
use crate::{
    Access, BinaryOp, BuilderType, Literal, Requirement, Scalar, Span, Type, UnaryOp, deeper,
};

macro_rules! entity {
    ($($(#[$doc:meta])* $name:ident => $prefix:literal),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// A dense index for side tables.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                write!(out, concat!($prefix, "{}"), self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, out)
            }
        }
    )*};
}

entity! {
    /// A node, and the value that it computes.
    Value => "v",
    /// Parameters, nodes in order, and a result.
    Region => "r"
}

/// What a node does. Each variant lists its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A parameter of a region. It is not among the region's nodes.
    Param,
    Literal(Literal),
    /// A value that is never observed, such as the item of a merge whose guard is false.
    Undefined(Type),
    /// `[operand]`
    Unary(UnaryOp),
    /// `[left, right]`, both scalars or both `i128`.
    Binary(BinaryOp),
    /// `[operand]`
    Cast(Scalar),
    /// `[operand]`: a cast to `i128`.
    Widen,
    /// `[operand]`: the same bits as another number type of the same size.
    Bitcast(Scalar),
    /// `[a, b, c]`: the floats `a * b + c`, rounded once.
    Fma,
    /// `[condition, value]`. Gives the value or faults. Unlike `Assert`, it goes if it is unused.
    Require(Requirement),
    /// `[condition, if true, if false]`, all evaluated.
    Select,
    /// `[condition]`. Gives `true` or faults, and is kept even if nothing reads it.
    Assert,
    /// `[fields..]`
    Struct,
    /// `[struct]`
    Field(u32),
    /// `[elements..]` of the given type.
    Vector(Type),
    /// `[inputs..]`: the length that these vectors or iterators share. Faults if they differ.
    Len,
    /// `[vector, index]`
    Lookup,
    /// `[vector, start, count]`
    Slice,
    /// `[start, end, stride]`. An iterator: typed as a vector, but only `For` and `Len` read it.
    Range,
    /// `[vector, start, end, stride]`. An iterator over the elements that the range indexes.
    Strided,
    /// `[]`, or `[initial vector]` for a vecmerger.
    New(BuilderType),
    /// `[builder, item]`, or `[builder, item, guard]` to merge only if the guard is true.
    Merge,
    /// `[builder]`
    Result,
    /// `[merger]`: `{the merger's next state, its result so far}`. With `[vecmerger, index]`, that
    /// element of its result.
    Peek,
    /// `[dictionary]`: its entries, in no promised order.
    ToVec,
    /// `[dictionary, key]`: `{whether it is there, its value or an undefined one}`.
    Find,
    /// `[vector]`, sorted stably. The region takes two elements and gives an `i32` whose sign is
    /// their order. If that is not a total order, the result is some permutation.
    Sort(Region),
    /// `[arguments..]` of a C function.
    Foreign(Arc<Foreign>),
    /// `[vector of integers, offset]`: its eight bytes from that byte on, as a little-endian
    /// `u64`. Bytes that it does not have are zero.
    Word,
    /// `[u64]`: a bijection that scrambles bits and keeps zero. Which one is fixed only for a run.
    Mix,
    /// `[vector of u64 hashes]`: a `vec[i64]` whose length is a power of two. Each hash's position is
    /// in the first slot from `hash % length` on, cyclically, that was free. Other slots hold -1.
    Index,
    /// `[vector of numbers]`: the positions that sort it stably. Zeros are equal and NaNs come last.
    Order {
        descending: bool,
    },
    /// `[vector of numbers]`: its elements in that order.
    Sorted {
        descending: bool,
    },
    /// `[condition]`. `predicate` is the user's wish to evaluate both sides, or never to.
    If {
        branches: [Region; 2],
        predicate: Option<bool>,
    },
    /// `[builder, inputs..]`. The body takes the builder, the index and one element of each input.
    For(Region),
    /// `[initial state]`. The body takes the state and gives `{state, go on}`.
    Iterate(Region),
}

/// `void name(A1*, .., An*, T* out)`, in the process or a library that it has loaded.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Foreign {
    /// Only for show, if the first argument is [callable](Access::Callable).
    pub name: String,
    pub result: Type,
    /// The types of the arguments and then of the result, if the program's are no longer those that
    /// C knows: `__int128` is aligned unlike the halves that it is compiled as.
    pub declared: Option<Vec<Type>>,
}

impl Op {
    #[inline]
    pub fn regions(&self) -> &[Region] {
        match self {
            Op::If { branches, .. } => branches,
            Op::For(body) | Op::Iterate(body) | Op::Sort(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }

    pub fn is_iterator(&self) -> bool {
        matches!(self, Op::Range | Op::Strided)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub args: SmallVec<[Value; 4]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RegionData {
    pub params: Vec<Value>,
    pub nodes: Vec<Value>,
    pub result: Value,
}

/// A whole program. The last region to be closed is its body.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub(crate) nodes: Vec<Node>,
    pub(crate) types: Vec<Type>,
    /// Whether each is a struct with one leaf in each field.
    pub(crate) is_flat: Vec<bool>,
    pub(crate) spans: Vec<Span>,
    pub(crate) regions: Vec<RegionData>,
    pub(crate) hints: FxHashMap<Value, Hints>,
    pub(crate) param_names: Vec<String>,
    pub(crate) access: FxHashMap<Value, Access>,
}

/// Functions are equal if they were built alike, so a library can keep what it has compiled.
impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.nodes.hash(state);
    }
}

impl Function {
    pub fn body(&self) -> Region {
        Region(self.regions.len() as u32 - 1)
    }

    /// The name and type of each of the program's parameters.
    pub fn signature(&self) -> impl ExactSizeIterator<Item = (&str, &Type)> {
        let params = self.params(self.body());
        self.param_names.iter().zip(params).map(|(name, &param)| (name.as_str(), self.ty(param)))
    }

    pub fn result_type(&self) -> &Type {
        self.ty(self.result(self.body()))
    }

    /// One more than the greatest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }

    #[inline]
    pub fn op(&self, value: Value) -> &Op {
        &self.node(value).op
    }

    #[inline]
    pub fn args(&self, value: Value) -> &[Value] {
        &self.node(value).args
    }

    #[inline]
    pub fn ty(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }

    #[inline]
    pub fn span(&self, value: Value) -> Span {
        self.spans[value.index()]
    }

    /// What the user asked of a `For` node's schedule.
    pub fn hints(&self, value: Value) -> Hints {
        self.hints.get(&value).copied().unwrap_or_default()
    }

    /// See [`Hints::block_rows`].
    pub fn is_cut_by_hand(&self) -> bool {
        self.hints.values().any(|hints| hints.block_rows.is_some())
    }

    /// Whether an annotation sends any loop to a GPU.
    pub fn asks_for_gpu(&self) -> bool {
        self.hints.values().any(|hints| hints.gpu == Some(true))
    }

    #[inline]
    pub fn literal(&self, value: Value) -> Option<Literal> {
        if let Op::Literal(literal) = self.op(value) { Some(*literal) } else { None }
    }

    #[inline]
    pub fn params(&self, region: Region) -> &[Value] {
        &self.regions[region.index()].params
    }

    #[inline]
    pub fn nodes(&self, region: Region) -> &[Value] {
        &self.regions[region.index()].nodes
    }

    #[inline]
    pub fn result(&self, region: Region) -> Value {
        self.regions[region.index()].result
    }

    /// Visits the nodes of `region` and of all within it, each before those nested in it.
    pub fn walk(&self, region: Region, visit: &mut impl FnMut(Value)) {
        for &value in self.nodes(region) {
            visit(value);
            for &inner in self.op(value).regions() {
                deeper(|| self.walk(inner, visit));
            }
        }
    }

    /// Whether `test` holds for the node or for any nested in it.
    pub fn any_within(&self, value: Value, test: &impl Fn(Value) -> bool) -> bool {
        let inside = |&region| self.nodes(region).iter().any(|&node| self.any_within(node, test));
        test(value) || self.op(value).regions().iter().any(|region| deeper(|| inside(region)))
    }

    /// The values from outside that the node's regions read, each once, in order of first use.
    pub fn captures(&self, value: Value) -> Vec<Value> {
        let mut captures = Vec::new();
        let mut seen = FxHashSet::default();
        for &region in self.op(value).regions() {
            self.collect_captures(region, &mut seen, &mut captures);
        }
        captures
    }

    fn collect_captures(&self, region: Region, seen: &mut FxHashSet<Value>, out: &mut Vec<Value>) {
        seen.extend(self.params(region));
        for &value in self.nodes(region) {
            out.extend(self.args(value).iter().filter(|&&arg| seen.insert(arg)));
            for &inner in self.op(value).regions() {
                deeper(|| self.collect_captures(inner, seen, out));
            }
            seen.insert(value);
        }
        out.extend(Some(self.result(region)).filter(|&result| seen.insert(result)));
    }

    /// Everything that must be computed before the node: its arguments, then its captures.
    pub fn dependencies(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        self.args(value).iter().copied().chain(self.captures(value))
    }
}
