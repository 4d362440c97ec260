//! An `i64` as a sum of multiples of values, and a literal. Indices with equal terms are neighbours.

use smallvec::SmallVec;

use crate::{BinaryOp, Function, Op, Value};

/// How deep the arithmetic is looked into.
const MAX_DEPTH: u32 = 6;

/// All its arithmetic wraps.
#[derive(Default)]
pub struct Linear {
    pub terms: SmallVec<[(Value, i64); 4]>,
    pub literal: i64,
}

impl Linear {
    pub fn of(f: &Function, index: Value) -> Linear {
        let mut linear = Linear::default();
        linear.add(f, index, 1, MAX_DEPTH);
        linear.terms.sort_unstable();
        linear
    }

    fn add(&mut self, f: &Function, value: Value, factor: i64, depth: u32) {
        let number = |value| f.literal(value).map(|literal| literal.bits() as i64);
        if let Some(number) = number(value) {
            self.literal = self.literal.wrapping_add(factor.wrapping_mul(number));
            return;
        }
        let mut add = |term, by: i64| self.add(f, term, factor.wrapping_mul(by), depth - 1);
        match (f.op(value), f.args(value), depth) {
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), &[a, b], 1..) => {
                add(a, 1);
                add(b, if *op == BinaryOp::Add { 1 } else { -1 });
            }
            (Op::Binary(BinaryOp::Mul), &[a, b], 1..) if let Some(by) = number(b) => add(a, by),
            (Op::Binary(BinaryOp::Mul), &[a, b], 1..) if let Some(by) = number(a) => add(b, by),
            _ => self.terms.push((value, factor)),
        }
    }
}
