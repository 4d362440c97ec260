//! The functions that are written as calls and expand through a method of [`Builder`].
//!
//! Each row gives the types that inference may assume. The builder alone judges them.

use super::Parsed;
use crate::{Builder, Op, Requirement, Scalar, Value};

/// A type in terms of the variables `A` and `B`.
pub enum Sketch {
    A,
    B,
    Of(Scalar),
    Vector(&'static Sketch),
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
    }
}

macro_rules! routines {
    ($($name:literal $params:tt -> $result:expr, $build:expr;)*) => {
        &[$(Routine { name: $name, params: &$params, result: $result, build: $build }),*]
    };
}

use Sketch::{A, B, Dict, Of, Struct, Vector};

const BOOL: Sketch = Of(Scalar::Bool);
const INDEX: Sketch = Of(Scalar::I64);
const INDICES: Sketch = Vector(&INDEX);
const ITEMS: Sketch = Vector(&A);
const DICT: Sketch = Dict(&[A, B]);

static ROUTINES: &[Routine] = routines! {
    "tovec" [DICT] -> Vector(&Struct(&[A, B])), |b, args| b.push(Op::ToVec, args);
    "optlookup" [DICT, A] -> Struct(&[BOOL, B]), |b, args| b.push(Op::Find, args);
    "keyexists" [DICT, A] -> BOOL, |b, args| b.key_exists(args[0], args[1]);

    // What the others expand to, so that a printed program reads back.
    "order" [ITEMS] -> INDICES, |b, args| b.push(Op::Order { descending: false }, args);
    "require_key" [BOOL, A] -> A, |b, args| b.require(Requirement::KeyExists, args[0], args[1]);
    "require_fit" [BOOL, A] -> A, |b, args| b.require(Requirement::Fits, args[0], args[1]);
    "require_bytes" [BOOL, A] -> A, |b, args| b.require(Requirement::Deserializes, args[0], args[1]);
    "require_shape" [BOOL, A] -> A, |b, args| b.require(Requirement::ValidShape, args[0], args[1]);
    "require_permutation" [BOOL, A] -> A,
        |b, args| b.require(Requirement::Permutation, args[0], args[1]);
};
