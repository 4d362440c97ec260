//! The functions that are written as calls and expand through a method of [`Builder`].
//!
//! Each row gives the types that inference may assume. The builder alone judges them.

use super::{Parsed, simd};
use crate::{BinaryOp, Builder, MergeOp, Op, Requirement, Scalar, Value};

/// A type in terms of the variables `A` and `B`.
pub enum Sketch {
    A,
    B,
    Of(Scalar),
    Vector(&'static Sketch),
    Simd(&'static Sketch),
    Dict(&'static [Sketch; 2]),
    Struct(&'static [Sketch]),
}

pub struct Routine {
    pub name: &'static str,
    pub params: &'static [Sketch],
    pub result: Sketch,
    pub build: fn(&mut Builder, &[Value]) -> Parsed<Value>,
}

/// The routines of this name, which differ in how many arguments they take.
pub fn named(name: &str) -> impl Iterator<Item = &'static Routine> {
    ROUTINES.iter().filter(move |routine| routine.name == name)
}

pub fn requirement_name(requirement: Requirement) -> &'static str {
    match requirement {
        Requirement::KeyExists => "require_key",
        Requirement::Deserializes => "require_bytes",
        Requirement::Fits => "require_fit",
        Requirement::ValidShape => "require_shape",
        Requirement::Permutation => "require_permutation",
        Requirement::InRange => "require_range",
    }
}

macro_rules! routines {
    ($($name:literal $params:tt -> $result:expr, $build:expr;)*) => {
        &[$(Routine { name: $name, params: &$params, result: $result, build: $build }),*]
    };
}

use Sketch::{A, B, Dict, Of, Simd, Struct, Vector};

const BOOL: Sketch = Of(Scalar::Bool);
const INDEX: Sketch = Of(Scalar::I64);
const INDICES: Sketch = Vector(&INDEX);
const ITEMS: Sketch = Vector(&A);
const IDS: Sketch = Vector(&B);
const DICT: Sketch = Dict(&[A, B]);

static ROUTINES: &[Routine] = routines! {
    "tovec" [DICT] -> Vector(&Struct(&[A, B])), |b, args| b.push(Op::ToVec, args);
    "optlookup" [DICT, A] -> Struct(&[BOOL, B]), |b, args| b.push(Op::Find, args);
    "keyexists" [DICT, A] -> BOOL, |b, args| b.key_exists(args[0], args[1]);
    "serialize" [A] -> Vector(&Of(Scalar::U8)), |b, args| b.serialize(args[0]);
    "nditer" [ITEMS, INDEX, INDEX, INDEX, INDICES, INDICES] -> ITEMS,
        |b, args| b.nditer(std::array::from_fn(|at| args[at]));
    "simditer" [ITEMS] -> Vector(&Simd(&A)), |b, args| simd::groups(b, args[0]);
    "fringeiter" [ITEMS] -> ITEMS, |b, args| simd::fringe(b, args[0]);
    "broadcast" [A] -> Simd(&A), |b, args| simd::broadcast(b, args[0]);

    "checked_add" [A, A] -> A, |b, args| b.checked(BinaryOp::Add, args[0], args[1]);
    "checked_sub" [A, A] -> A, |b, args| b.checked(BinaryOp::Sub, args[0], args[1]);
    "checked_mul" [A, A] -> A, |b, args| b.checked(BinaryOp::Mul, args[0], args[1]);
    "isnan" [A] -> BOOL, |b, args| b.is_nan(args[0]);

    "range" [A] -> INDICES, |b, args| b.range(args[0]);
    "partition" [ITEMS] -> INDICES, |b, args| b.partition(args[0]);
    "scatter" [ITEMS, INDICES] -> ITEMS, |b, args| b.scatter(args[0], args[1]);
    "gather" [ITEMS, INDICES] -> ITEMS, |b, args| b.gather(args[0], args[1]);
    "fold_sum" [ITEMS] -> A, |b, args| b.fold(MergeOp::Add, args[0], None);
    "fold_sum" [ITEMS, IDS] -> ITEMS, |b, args| b.fold(MergeOp::Add, args[0], Some(args[1]));
    "fold_product" [ITEMS] -> A, |b, args| b.fold(MergeOp::Mul, args[0], None);
    "fold_product" [ITEMS, IDS] -> ITEMS, |b, args| b.fold(MergeOp::Mul, args[0], Some(args[1]));
    "fold_min" [ITEMS] -> A, |b, args| b.fold(MergeOp::Min, args[0], None);
    "fold_min" [ITEMS, IDS] -> ITEMS, |b, args| b.fold(MergeOp::Min, args[0], Some(args[1]));
    "fold_max" [ITEMS] -> A, |b, args| b.fold(MergeOp::Max, args[0], None);
    "fold_max" [ITEMS, IDS] -> ITEMS, |b, args| b.fold(MergeOp::Max, args[0], Some(args[1]));
    "fold_count" [ITEMS] -> INDEX, |b, args| b.fold_count(args[0], None);
    "fold_count" [ITEMS, IDS] -> INDICES, |b, args| b.fold_count(args[0], Some(args[1]));
    "fold_select" [ITEMS] -> INDICES, |b, args| b.fold_select(args[0], None);
    "fold_select" [ITEMS, IDS] -> INDICES, |b, args| b.fold_select(args[0], Some(args[1]));
    "fold_scan" [ITEMS] -> ITEMS, |b, args| b.fold_scan(args[0], None);
    "fold_scan" [ITEMS, IDS] -> ITEMS, |b, args| b.fold_scan(args[0], Some(args[1]));

    // What the others expand to, so that a printed program reads back.
    "word" [ITEMS, INDEX] -> Of(Scalar::U64), |b, args| b.push(Op::Word, args);
    "order" [ITEMS] -> INDICES, |b, args| b.push(Op::Order { descending: false }, args);
    "sorted" [ITEMS] -> ITEMS, |b, args| b.push(Op::Sorted { descending: false }, args);
    "require_key" [BOOL, A] -> A, |b, args| b.require(Requirement::KeyExists, args[0], args[1]);
    "require_fit" [BOOL, A] -> A, |b, args| b.require(Requirement::Fits, args[0], args[1]);
    "require_bytes" [BOOL, A] -> A, |b, args| b.require(Requirement::Deserializes, args[0], args[1]);
    "require_shape" [BOOL, A] -> A, |b, args| b.require(Requirement::ValidShape, args[0], args[1]);
    "require_range" [BOOL, A] -> A, |b, args| b.require(Requirement::InRange, args[0], args[1]);
    "require_permutation" [BOOL, A] -> A,
        |b, args| b.require(Requirement::Permutation, args[0], args[1]);
};
