//! A *stream* is a vector that a loop fills with at most one element per row: a map or a filter.

use spelter_ir::{BuilderType, Function, Leaf, Op, Region, Value, deeper};

#[derive(Clone, Copy)]
pub(crate) struct Stream {
    /// The `For` node.
    pub producer: Value,
    /// The appender's number among the leaves of the loop's builder.
    pub position: usize,
    /// The one `Merge` node, which is directly in the loop's body.
    pub merge: Value,
    /// Absent for a map.
    pub guard: Option<Value>,
}

impl Stream {
    pub fn of(f: &Function, vector: Value) -> Option<Stream> {
        let (producer, position) = fresh_appender_loop(f, vector)?;
        let body = body(f, producer);
        let merge = f.leaf(f.result(body), position).value;
        let (Op::Merge, &[builder, _, ref guard @ ..]) = (f.op(merge), f.args(merge)) else {
            return None;
        };
        let is_first = f.leaf(builder, 0) == f.leaf(f.params(body)[0], position);
        is_first.then(|| Stream { producer, position, merge, guard: guard.first().copied() })
    }
}

/// The loop that alone filled `vector`, from empty, and the appender's place in its builder.
pub(crate) fn fresh_appender_loop(f: &Function, vector: Value) -> Option<(Value, usize)> {
    let (Op::Result, &[builder]) = (f.op(vector), f.args(vector)) else { return None };
    let Leaf { value: producer, index } = f.leaf(builder, 0);
    let Op::For(_) = f.op(producer) else { return None };
    let initial = f.leaf(f.args(producer)[0], index).value;
    matches!(f.op(initial), Op::New(BuilderType::Appender(_))).then_some((producer, index))
}

pub(crate) fn body(f: &Function, for_loop: Value) -> Region {
    f.op(for_loop).regions()[0]
}

pub(crate) fn inputs(f: &Function, for_loop: Value) -> &[Value] {
    &f.args(for_loop)[1..]
}

pub(crate) fn is_for(f: &Function, value: Value) -> bool {
    matches!(f.op(value), Op::For(_))
}

/// The loops of a region that are inside no other `for` of it.
pub(crate) fn outer_loops(f: &Function, region: Region) -> Vec<Value> {
    let mut loops = Vec::new();
    for &value in f.nodes(region) {
        if is_for(f, value) {
            loops.push(value);
        } else {
            let inner = f.op(value).regions().iter();
            loops.extend(inner.flat_map(|&inner| deeper(|| outer_loops(f, inner))));
        }
    }
    loops
}
