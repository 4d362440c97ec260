//! Operations that are no node of their own: methods of [`Builder`] that expand into nodes.
//!
//! The text form and the Rust API both call them. Each checks its arguments, and none adds a way
//! to fail that the interpreter does not know.

mod dictionaries;
mod scan;

use crate::{Builder, BuilderType, CompileError, Op, Requirement, Type, Value};

type Built<T = Value> = Result<T, CompileError>;

impl Builder {
    /// `value`, or a fault unless `condition` holds.
    pub fn require(&mut self, requirement: Requirement, condition: Value, value: Value) -> Built {
        self.push(Op::Require(requirement), &[condition, value])
    }

    pub(crate) fn element_type(&self, vector: Value) -> Built<Type> {
        let ty = self.ty(vector);
        ty.element().cloned().ok_or_else(|| self.error(format!("expected a vector, found {ty}")))
    }

    fn appender(&mut self, element: Type) -> Built {
        self.push(Op::New(BuilderType::Appender(element)), &[])
    }

    /// The element of a loop over several inputs is a struct.
    fn zipped(&mut self, elements: &[Value]) -> Built {
        if let [only] = elements { Ok(*only) } else { self.push(Op::Struct, elements) }
    }
}
