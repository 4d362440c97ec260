//! What passes want to know of each node: whether it is needed, whether it is safe, what it costs.

use spelter_ir::{
    Access, BinaryOp, BuilderType, Function, Literal, Monoid, Op, Region, Value, deeper,
};

use crate::streams::{Stream, inputs, is_for};

/// A guess at how many rounds a loop runs.
const ROUNDS: u32 = 50;
/// A bound on a loop's rounds is taken as a guess only up to this.
const MAX_ROUNDS: u32 = 512;

/// Whether the node itself can run where the program would not have run it: it cannot fault, takes
/// bounded time, and uses up no builder.
pub(crate) fn is_speculable(f: &Function, op: &Op, args: &[Value]) -> bool {
    let is_nonzero = |value| f.literal(value).is_some_and(|literal| literal.is_true());
    match op {
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) => {
            f.ty(args[1]).as_scalar().is_some_and(|ty| ty.is_float()) || is_nonzero(args[1])
        }
        Op::Range => is_nonzero(args[2]),
        Op::Len => args.len() == 1,
        Op::Vector(_) => args.iter().all(|&element| f.literal(element).is_some()),
        Op::Literal(_) | Op::Undefined(_) | Op::Unary(_) | Op::Binary(_) | Op::Cast(_) => true,
        Op::Select | Op::Struct | Op::Field(_) | Op::Widen | Op::Bitcast(_) | Op::Fma | Op::Mix => {
            true
        }
        Op::Require(_)
        | Op::Peek
        | Op::ToVec
        | Op::Find
        | Op::Sort(_)
        | Op::Foreign(_)
        | Op::Word => false,
        Op::Index | Op::Order { .. } | Op::Sorted { .. } => false,
        Op::Assert | Op::Lookup | Op::Slice | Op::Strided | Op::New(_) | Op::Merge | Op::Result => {
            false
        }
        Op::Param | Op::If { .. } | Op::For(_) | Op::Iterate(_) => false,
    }
}

/// Roughly how many simple instructions one run of the node takes, with all that is nested in it.
pub(crate) fn cost(f: &Function, value: Value) -> u32 {
    let inside = || {
        f.op(value)
            .regions()
            .iter()
            .fold(1u32, |sum, &region| sum.saturating_add(region_cost(f, region)))
    };
    match f.op(value) {
        Op::Literal(_) | Op::Undefined(_) | Op::Struct | Op::Field(_) | Op::Len | Op::Result => 0,
        Op::Unary(op) => op.cost(),
        Op::Binary(op) => op.cost(),
        Op::Lookup if f.access(f.args(value)[0]) != Access::Checked => 3,
        Op::Lookup | Op::Word => 8,
        Op::Mix => 6,
        Op::Foreign(_) | Op::Index | Op::Order { .. } | Op::Sorted { .. } => 500,
        Op::New(BuilderType::Merger(..)) => 1,
        Op::New(_) | Op::Vector(_) => 200,
        Op::Merge => f.ty(value).as_builder().map_or(1, merge_cost),
        Op::If { .. } => inside(),
        Op::For(_) => {
            inside().saturating_mul(most_rows(f, value).map_or(ROUNDS, |rows| rows.min(MAX_ROUNDS)))
        }
        Op::Iterate(_) => inside().saturating_mul(ROUNDS),
        _ => 1,
    }
}

fn merge_cost(builder: &BuilderType) -> u32 {
    let finding = match builder {
        BuilderType::Table(..) => 29,
        BuilderType::VecMerger(_, Monoid::Last) => 3,
        BuilderType::VecMerger(..) => 11,
        _ => 0,
    };
    match builder.monoid() {
        Some((Monoid::Custom { combine, .. }, _)) => {
            region_cost(combine, combine.body()).saturating_add(finding)
        }
        _ => finding + 1,
    }
}

/// Whether the node is a pass over a vector that the runtime makes.
pub(crate) fn is_bulk(op: &Op) -> bool {
    matches!(op, Op::Index | Op::Order { .. } | Op::Sorted { .. })
}

/// The most rounds that a loop can run, if the program's text shows that.
pub(crate) fn most_rows(f: &Function, mut for_loop: Value) -> Option<u32> {
    let number = |value| f.literal(value).map(Literal::as_integer);
    let most = |&input: &Value| match (f.op(input), f.args(input)) {
        (Op::Slice, &[_, _, count]) => number(count)?.try_into().ok(),
        (Op::Vector(_), elements) => elements.len().try_into().ok(),
        (Op::Range, &[start, end, _]) => (number(end)? - number(start)?).abs().try_into().ok(),
        _ => None,
    };
    // A map or a filter is no longer than its source. A few steps back find all that matter.
    for _ in 0..4 {
        match inputs(f, for_loop).iter().filter_map(most).min() {
            None => for_loop = Stream::of(f, inputs(f, for_loop)[0])?.producer,
            bound => return bound,
        }
    }
    None
}

/// The rounds that a loop runs unless it faults, if it counts between two literals.
pub(crate) fn exact_rows(f: &Function, for_loop: Value) -> Option<u32> {
    let number = |value| f.literal(value).map(Literal::as_integer);
    inputs(f, for_loop).iter().find_map(|&input| match (f.op(input), f.args(input)) {
        (Op::Range, &[start, end, stride]) if number(stride) == Some(1) => {
            (number(end)? - number(start)?).try_into().ok()
        }
        _ => None,
    })
}

pub(crate) fn region_cost(f: &Function, region: Region) -> u32 {
    deeper(|| f.nodes(region).iter().fold(0u32, |sum, &value| sum.saturating_add(cost(f, value))))
}

/// How many nodes a region holds, nested ones included.
pub(crate) fn region_size(f: &Function, region: Region) -> usize {
    let mut size = 0;
    f.walk(region, &mut |_| size += 1);
    size
}

/// Whether a region holds more than `levels` levels of `for` loops.
pub(crate) fn nests_deeper(f: &Function, region: Region, levels: usize) -> bool {
    f.nodes(region).iter().any(|&value| {
        let Some(left) = levels.checked_sub(is_for(f, value).into()) else { return true };
        f.op(value).regions().iter().any(|&inner| deeper(|| nests_deeper(f, inner, left)))
    })
}

/// The nodes and parameters that the result or an `assert` depends on.
pub(crate) struct Liveness {
    live: Vec<bool>,
}

impl Liveness {
    pub fn of(f: &Function) -> Liveness {
        let mut liveness = Liveness { live: vec![false; f.value_count()] };
        liveness.pin(f, f.body());
        liveness.mark(f, f.body());
        liveness
    }

    /// For a pass that must run even where nothing is to be optimized.
    pub fn of_all(f: &Function) -> Liveness {
        Liveness { live: vec![true; f.value_count()] }
    }

    pub fn is_live(&self, value: Value) -> bool {
        self.live[value.index()]
    }

    /// The region's nodes that are live, in order.
    pub fn nodes<'f>(
        &self,
        f: &'f Function,
        region: Region,
    ) -> impl DoubleEndedIterator<Item = Value> + use<'_, 'f> {
        f.nodes(region).iter().copied().filter(|&value| self.is_live(value))
    }

    /// Every live node of the function.
    pub fn all(&self, f: &Function) -> Vec<Value> {
        let mut all = Vec::new();
        f.walk(f.body(), &mut |value| all.extend(self.is_live(value).then_some(value)));
        all
    }

    /// Marks each `assert` and the nodes around it, and says whether there was one.
    fn pin(&mut self, f: &Function, region: Region) -> bool {
        let mut any = false;
        for &value in f.nodes(region) {
            let mut pinned = *f.op(value) == Op::Assert;
            for &inner in f.op(value).regions() {
                pinned |= deeper(|| self.pin(f, inner));
            }
            self.live[value.index()] = pinned;
            any |= pinned;
        }
        any
    }

    fn mark(&mut self, f: &Function, region: Region) {
        self.live[f.result(region).index()] = true;
        for &value in f.nodes(region).iter().rev() {
            if self.is_live(value) {
                f.args(value).iter().for_each(|arg| self.live[arg.index()] = true);
                f.op(value).regions().iter().for_each(|&inner| deeper(|| self.mark(f, inner)));
            }
        }
    }
}
