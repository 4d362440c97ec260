//! Whether two values are the same expression, once some values stand for others.

use rustc_hash::FxHashSet;
use spelter_ir::{Function, Op, Value};

/// Whether `roots` are alike, each in its own function, given that the pairs in `given` are. A value
/// for which `is_shared` holds is like itself.
pub(super) fn alike(
    [left, right]: [&Function; 2],
    roots: [Value; 2],
    given: &[[Value; 2]],
    is_shared: impl Fn(Value) -> bool,
) -> bool {
    let mut seen: FxHashSet<_> = given.iter().copied().collect();
    let mut pending = vec![roots];
    let pairs =
        |a: &[Value], b: &[Value]| a.iter().zip(b).map(|(&a, &b)| [a, b]).collect::<Vec<_>>();
    while let Some([a, b]) = pending.pop() {
        if a == b && is_shared(a) || !seen.insert([a, b]) {
            continue;
        }
        let same_op = match (left.op(a), right.op(b)) {
            (Op::Param | Op::Foreign(_), _) => false,
            (a, b) if a.regions().is_empty() => a == b,
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        if !same_op || left.args(a).len() != right.args(b).len() {
            return false;
        }
        pending.extend(pairs(left.args(a), right.args(b)));
        for (&a, &b) in left.op(a).regions().iter().zip(right.op(b).regions()) {
            seen.extend(pairs(left.params(a), right.params(b)));
            pending.push([left.result(a), right.result(b)]);
        }
    }
    true
}
