use spelter_ir::Value;

use super::{Lower, Words};

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn sort(&mut self, _node: Value) -> Words<'e> {
        todo!()
    }
}
