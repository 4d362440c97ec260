//! Sorting numbers, which the runtime does.

use spelter_ir::{Op, Scalar, Value};
use spelter_runtime::{Number, Sorting};

use super::{Lower, Words, frame};

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn sort(&mut self, node: Value) -> Words<'e> {
        let (op, keys) = (self.f.op(node), self.f.args(node)[0]);
        let scalar = self.element_type(keys).as_scalar().expect("the verifier checked the type");
        let sorting = self.pin(Sorting {
            number: number(scalar),
            width: scalar.bytes() as u64,
            descending: matches!(
                op,
                Op::Order { descending: true } | Op::Sorted { descending: true }
            ),
            positions: matches!(op, Op::Order { .. }),
        });
        let vector = self.e.scratch(16);
        frame::store(vector, &self.values[&keys]);
        self.call(self.e.address(spelter_runtime::sort as *const ()), &[sorting, vector.address()]);
        frame::load(vector, &[Scalar::I64; 2])
    }
}

/// What the runtime calls this kind of number.
pub(super) fn number(scalar: Scalar) -> Number {
    match scalar {
        _ if scalar.is_float() => Number::Float,
        _ if scalar.is_signed() => Number::Signed,
        _ => Number::Unsigned,
    }
}
