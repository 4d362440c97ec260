//! Reading a dictionary, in terms of `Find`.

use super::Built;
use crate::{Builder, Op, Requirement, Value};

impl Builder {
    /// The element of a vector at an index, or the value of a dictionary at a key. Faults if there
    /// is none.
    pub fn lookup(&mut self, collection: Value, key: Value) -> Built {
        if self.ty(collection).entry().is_none() {
            return self.push(Op::Lookup, &[collection, key]);
        }
        let found = self.push(Op::Find, &[collection, key])?;
        let (exists, value) = (self.field(found, 0)?, self.field(found, 1)?);
        self.require(Requirement::KeyExists, exists, value)
    }

    pub fn key_exists(&mut self, dictionary: Value, key: Value) -> Built {
        let found = self.push(Op::Find, &[dictionary, key])?;
        self.field(found, 0)
    }
}
