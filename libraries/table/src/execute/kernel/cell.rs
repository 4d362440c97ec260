//! What a term is for one row of a kernel.
//!
//! Every row computes every cell, also one that is null, has faulted, or was dropped by a filter. Its
//! numbers may then be anything, but its codes and addresses are always safe to read through.

use std::sync::Arc;

use spelter::ir::Value;
use spelter::{Scalar, Type};

use crate::storage::Vector;

#[derive(Clone)]
pub(super) struct Cell {
    pub held: Held,
    /// Absent if no row is null.
    pub valid: Option<Value>,
    /// An `i32` that is zero, or the code of what went wrong. It is raised only if the row uses it.
    pub fault: Option<Value>,
}

#[derive(Clone)]
pub(super) enum Held {
    Bool(Value),
    Integer(Integer),
    Float(Value),
    /// The address is an `i64`.
    Bytes {
        address: Value,
        length: Integer,
    },
    /// A row of a vector, which is not read until it has to be.
    Coded(Integer, Arc<Vector>),
}

/// An `i32`, `i64` or `i128`, and bounds on it in the rows that count.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub value: Value,
    pub least: i128,
    pub greatest: i128,
}

/// The narrowest type that kernels hold these integers in.
pub(in crate::execute) fn width_for((least, greatest): (i128, i128)) -> Type {
    let holds = |scalar: &Scalar| {
        let (low, high) = scalar.integer_range();
        low <= least && greatest <= high
    };
    [Scalar::I32, Scalar::I64].into_iter().find(holds).map_or(Type::I128, Type::from)
}

impl Integer {
    pub fn new(value: Value, (least, greatest): (i128, i128)) -> Integer {
        Integer { value, least, greatest }
    }

    pub fn bounds(self) -> (i128, i128) {
        (self.least, self.greatest)
    }

    /// Bounds on both.
    pub fn union(self, other: Integer) -> (i128, i128) {
        (self.least.min(other.least), self.greatest.max(other.greatest))
    }
}

impl Cell {
    pub fn of(held: Held) -> Cell {
        Cell { held, valid: None, fault: None }
    }

    /// The same cell in other values, as after its rows were packed.
    pub fn map(&self, moved: &mut impl FnMut(Value) -> Value) -> Cell {
        let mut integer = |it: &Integer| Integer { value: moved(it.value), ..*it };
        let held = match &self.held {
            Held::Integer(it) => Held::Integer(integer(it)),
            Held::Coded(code, vector) => Held::Coded(integer(code), vector.clone()),
            Held::Bytes { address, length } => {
                Held::Bytes { length: integer(length), address: moved(*address) }
            }
            Held::Bool(value) => Held::Bool(moved(*value)),
            Held::Float(value) => Held::Float(moved(*value)),
        };
        Cell { held, valid: self.valid.map(&mut *moved), fault: self.fault.map(moved) }
    }

    /// The first of its values: all there is of a bool or a number.
    pub fn value(&self) -> Value {
        match self.held {
            Held::Bool(value) | Held::Float(value) | Held::Bytes { address: value, .. } => value,
            Held::Integer(integer) | Held::Coded(integer, _) => integer.value,
        }
    }
}
