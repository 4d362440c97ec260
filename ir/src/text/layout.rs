//! Decides which nodes print inside their user, and which get a `let`.
//!
//! Nothing moves into or out of a region, and nodes that can fault keep their order. An inlined
//! term is small, so text nests only a few levels for each region, however long a chain of nodes is.

use crate::{BinaryOp, BuilderType, Function, Op, Region, Value, deeper};

/// The most nodes in a term that is printed inside another.
const MAX_WEIGHT: usize = 16;

#[derive(Clone, Copy, Default)]
struct Facts {
    uses: u32,
    /// The region that lists the node.
    home: Option<Region>,
    inlined: bool,
    /// The nodes in its term.
    weight: usize,
    /// Its term has a node that must run exactly once, and in order.
    ordered: bool,
}

pub struct Layout<'f> {
    f: &'f Function,
    facts: Vec<Facts>,
}

impl<'f> Layout<'f> {
    pub fn of(f: &'f Function) -> Layout<'f> {
        let mut layout = Layout { f, facts: vec![Facts::default(); f.value_count()] };
        layout.facts[f.result(f.body()).index()].uses += 1;
        f.walk(f.body(), &mut |value| {
            let results = f.op(value).regions().iter().map(|&region| f.result(region));
            // Both sides of a guarded merge name its builder.
            let again = is_guarded(f, value).then(|| f.args(value)[0]);
            for used in f.args(value).iter().copied().chain(results).chain(again) {
                layout.facts[used.index()].uses += 1;
            }
        });
        layout.region(f.body());
        layout
    }

    /// Whether a use of `value` spells out its term, and not its name.
    pub fn is_spelled_out(&self, value: Value) -> bool {
        let op = self.f.op(value);
        self.facts[value.index()].inlined || is_constant(op) || op.is_iterator()
    }

    /// The nodes that need a `let`. An iterator cannot be named, but gets one to keep its fault.
    pub fn statements(&self, region: Region) -> impl Iterator<Item = Value> {
        self.f.nodes(region).iter().copied().filter(|&value| {
            let facts = self.facts[value.index()];
            !facts.inlined && (facts.ordered || !self.is_spelled_out(value))
        })
    }

    /// The nodes in a region that is one small term.
    pub fn one_line(&self, region: Region) -> Option<usize> {
        let weight = self.weight_of_use(self.f.result(region));
        (weight <= MAX_WEIGHT && self.statements(region).next().is_none()).then_some(weight)
    }

    fn weight_of_use(&self, value: Value) -> usize {
        let facts = self.facts[value.index()];
        if facts.inlined { facts.weight } else { 0 }
    }

    fn region(&mut self, region: Region) {
        let f = self.f;
        // The ordered terms so far. Only the last may move, as it passes no other.
        let mut pending = Vec::new();
        for &value in f.nodes(region) {
            let (op, args) = (f.op(value), f.args(value));
            let (mut weight, mut ordered) = (1, is_ordered(f, value));
            for &inner in op.regions() {
                deeper(|| self.region(inner));
                // A loop counts as heavy, so that a plan shows one loop to a line.
                let is_branch = matches!(op, Op::If { .. });
                weight += self.one_line(inner).filter(|_| is_branch).unwrap_or(MAX_WEIGHT);
            }
            let repeats = op.is_iterator() && self.facts[value.index()].uses > 1;
            // A loop's text gives its inputs before its builder.
            let rotation = usize::from(matches!(op, Op::For(_)));
            for position in (0..args.len()).rev().map(|at| (at + rotation) % args.len()) {
                let arg = args[position];
                let Facts { weight: size, ordered: stays, .. } = self.facts[arg.index()];
                let small = size <= MAX_WEIGHT || *op == Op::Result;
                let runs_once = !(op.is_iterator() || is_guarded(f, value) && position == 1);
                if small
                    && !repeats
                    && (runs_once || !stays)
                    && self.inline(arg, region, &mut pending)
                {
                    weight += size;
                    ordered |= stays;
                }
            }
            let facts = &mut self.facts[value.index()];
            *facts = Facts { home: Some(region), weight, ordered, ..*facts };
            pending.extend(ordered.then_some(value));
        }
        self.inline(f.result(region), region, &mut pending);
    }

    fn inline(&mut self, value: Value, region: Region, pending: &mut Vec<Value>) -> bool {
        let facts = &mut self.facts[value.index()];
        facts.inlined = facts.uses == 1
            && facts.home == Some(region)
            && !is_constant(self.f.op(value))
            && (!facts.ordered || pending.pop_if(|last| *last == value).is_some());
        facts.inlined
    }
}

fn is_constant(op: &Op) -> bool {
    matches!(op, Op::Literal(_) | Op::Undefined(_))
}

fn is_guarded(f: &Function, value: Value) -> bool {
    *f.op(value) == Op::Merge && f.args(value).len() == 3
}

/// Whether the node may fault, may not end, or uses up a builder to give a plain value.
fn is_ordered(f: &Function, value: Value) -> bool {
    let (ty, args) = (f.ty(value), f.args(value));
    let may_be_zero = |arg| f.literal(arg).is_none_or(|literal| literal.bits() == 0);
    match f.op(value) {
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) => {
            ty.as_scalar().is_none_or(|scalar| scalar.is_integer()) && may_be_zero(args[1])
        }
        Op::Range => may_be_zero(args[2]),
        Op::Len => args.len() > 1,
        Op::Field(_) => f.ty(args[0]).holds_builder() && !ty.holds_builder(),
        Op::Merge => matches!(ty.as_builder(), Some(BuilderType::VecMerger(..))),
        Op::Param | Op::Literal(_) | Op::Undefined(_) | Op::Unary(_) | Op::Binary(_) => false,
        Op::Cast(_) | Op::Select | Op::Struct | Op::Vector(_) | Op::New(_) => false,
        Op::Widen | Op::Bitcast(_) | Op::Fma | Op::ToVec | Op::Find | Op::Word | Op::Mix => false,
        _ => true,
    }
}
