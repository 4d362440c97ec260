use spelter_ir::{Foreign, Value};

use super::{Lower, Words};

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn foreign(&mut self, _call: Value, _function: &Foreign) -> Words<'e> {
        todo!()
    }
}
