//! What a host promises of the memory behind a program's parameters.
//!
//! No program can make such a promise for itself. The interpreter ignores them: it checks and copies.

use crate::{Function, Leaf, Lineage, Op, Value};

/// How compiled code may use a vector parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Access {
    /// Every index is checked, and the memory is never written. Scalars take this.
    #[default]
    Checked,
    /// Every `lookup` in it that runs addresses its own memory, whatever its length says and even
    /// if the index is negative.
    InRange,
    /// Likewise, and so does every merge into the one `vecmerger` that starts from it. That writes
    /// the parameter's memory instead of a copy.
    InPlace,
    /// An `i64` that is the address of a C function. A foreign call whose first argument it is
    /// calls that.
    Callable,
}

impl Function {
    /// Sets the access of each parameter, in order.
    pub fn set_access(&mut self, access: impl IntoIterator<Item = Access>) {
        let params = self.params(self.body()).iter().copied();
        self.access = params.zip(access).filter(|&(_, it)| it != Access::Checked).collect();
    }

    /// [`Access::Checked`] for anything but a parameter of the program.
    pub fn access(&self, vector: Value) -> Access {
        self.access.get(&self.leaf(vector, 0).value).copied().unwrap_or_default()
    }

    pub fn writes_in_place(&self) -> bool {
        self.access.values().any(|&access| access == Access::InPlace)
    }
}

impl Lineage {
    /// The `New` node that a builder began as, if that is a vecmerger in a parameter's own memory.
    pub fn in_place_origin(&self, f: &Function, builder: Leaf) -> Option<Value> {
        let new = self.origins(builder).last()?.value;
        let (Op::New(_), &[vector]) = (f.op(new), f.args(new)) else { return None };
        (f.access(vector) == Access::InPlace).then_some(new)
    }
}
