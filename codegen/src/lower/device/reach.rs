//! Which elements of each vector some rows of a stage may touch, so that it can be streamed.
//!
//! Indices are followed back through their arithmetic, to be worked out as intervals once the rows and
//! the stage's words are known. An index that depends on data may be anywhere.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter_ir::{BinaryOp, Function, Leaf, Lineage, Op, Type, Value, deeper};
use spelter_runtime::device::stage::Estimate;

/// The number of a step.
type Id = usize;

/// An interval, in terms of earlier ones.
#[derive(Clone, Copy)]
enum Step {
    Unknown,
    Number(i64),
    Word(usize),
    Rows,
    /// All from the least of either to the greatest.
    Hull(Id, Id),
    Binary(BinaryOp, Id, Id),
}

const UNKNOWN: Id = 0;

fn evaluate(steps: &[Step], words: &[u64], rows: Range<u64>) -> Vec<Option<[i64; 2]>> {
    let mut found: Vec<Option<[i64; 2]>> = Vec::with_capacity(steps.len());
    for &step in steps {
        let corners = |a: Id, b: Id, operate: fn(i64, i64) -> Option<i64>| {
            let (a, b) = (found[a]?, found[b]?);
            let all = [
                operate(a[0], b[0])?,
                operate(a[0], b[1])?,
                operate(a[1], b[0])?,
                operate(a[1], b[1])?,
            ];
            Some([*all.iter().min()?, *all.iter().max()?])
        };
        found.push(match step {
            Step::Number(number) => Some([number; 2]),
            Step::Word(at) => Some([words[at] as i64; 2]),
            Step::Rows => Some([rows.start as i64, rows.end as i64 - 1]),
            Step::Hull(a, b) => {
                found[a].zip(found[b]).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])])
            }
            Step::Binary(BinaryOp::Add, a, b) => corners(a, b, i64::checked_add),
            Step::Binary(BinaryOp::Sub, a, b) => corners(a, b, i64::checked_sub),
            Step::Binary(BinaryOp::Mul, a, b) => corners(a, b, i64::checked_mul),
            Step::Binary(BinaryOp::Min, a, b) => corners(a, b, |a, b| Some(a.min(b))),
            Step::Binary(BinaryOp::Max, a, b) => corners(a, b, |a, b| Some(a.max(b))),
            Step::Binary(BinaryOp::Div, a, b) if found[b].is_some_and(|it| it[0] > 0) => {
                corners(a, b, i64::checked_div)
            }
            Step::Binary(..) | Step::Unknown => None,
        });
    }
    found
}

pub(super) struct Survey<'f> {
    f: &'f Function,
    /// The position of the first word of each leaf from outside.
    starts: &'f FxHashMap<Leaf, usize>,
    steps: Vec<Step>,
    known: FxHashMap<Leaf, Id>,
    /// The indices into each vector from outside, and into each leaf of the stage's builder.
    read: FxHashMap<Leaf, Vec<Id>>,
    merged: FxHashMap<usize, Vec<Id>>,
}

impl<'f> Survey<'f> {
    pub fn of(
        f: &'f Function,
        lineage: &Lineage,
        for_loop: Value,
        starts: &'f FxHashMap<Leaf, usize>,
    ) -> Survey<'f> {
        let mut survey = Survey::new(f, for_loop, starts);
        let (body, own) = (f.op(for_loop).regions()[0], f.params(f.op(for_loop).regions()[0])[0]);
        f.walk(body, &mut |value| {
            survey.visit(value);
            if *f.op(value) == Op::Merge
                && let Some(position) = lineage.position_in(own, f.leaf(value, 0))
            {
                let index = survey.number(f.leaf(f.args(value)[1], 0));
                survey.merged.entry(position).or_default().push(index);
            }
        });
        survey
    }

    /// Ends at the most rows that any of these loops has.
    pub fn lengths(
        f: &Function,
        for_loop: Value,
        starts: &FxHashMap<Leaf, usize>,
        loops: &[Value],
    ) -> Estimate {
        let mut survey = Survey::new(f, for_loop, starts);
        let lengths = loops.iter().map(|&inner| survey.length(f.args(inner)[1])).collect();
        survey.estimate(Some(&lengths))
    }

    fn new(f: &'f Function, for_loop: Value, starts: &'f FxHashMap<Leaf, usize>) -> Survey<'f> {
        let (steps, known, read, merged) =
            (vec![Step::Unknown], Default::default(), Default::default(), Default::default());
        let mut survey = Survey { f, starts, steps, known, read, merged };
        let rows = survey.step(Step::Rows);
        survey.enter(for_loop, rows);
        survey
    }

    pub fn read(&self, vector: Leaf) -> Estimate {
        self.estimate(self.read.get(&vector))
    }

    pub fn merged(&self, position: usize) -> Estimate {
        self.estimate(self.merged.get(&position))
    }

    /// It keeps just the steps that these indices need.
    fn estimate(&self, indices: Option<&Vec<Id>>) -> Estimate {
        let (mut steps, mut copies) = (Vec::new(), FxHashMap::default());
        let indices: Arc<[Id]> = indices
            .into_iter()
            .flatten()
            .map(|&id| self.copy(id, &mut steps, &mut copies))
            .collect();
        Box::new(move |words, rows| {
            let found = evaluate(&steps, words, rows);
            let widen = |all: Option<[i64; 2]>, &id: &Id| {
                let own = found[id]?;
                Some(Some(all.map_or(own, |all| [all[0].min(own[0]), all[1].max(own[1])])))
            };
            Some(
                indices
                    .iter()
                    .try_fold(None, widen)?
                    .map_or(0..0, |[least, most]| least..most.saturating_add(1)),
            )
        })
    }

    fn copy(&self, id: Id, steps: &mut Vec<Step>, copies: &mut FxHashMap<Id, Id>) -> Id {
        if let Some(&copy) = copies.get(&id) {
            return copy;
        }
        let mut copy = |id| deeper(|| self.copy(id, steps, copies));
        let step = match self.steps[id] {
            Step::Hull(a, b) => Step::Hull(copy(a), copy(b)),
            Step::Binary(op, a, b) => Step::Binary(op, copy(a), copy(b)),
            step => step,
        };
        steps.push(step);
        copies.insert(id, steps.len() - 1);
        steps.len() - 1
    }

    fn step(&mut self, step: Step) -> Id {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn binary(&mut self, op: BinaryOp, a: Id, b: Id) -> Id {
        self.step(Step::Binary(op, a, b))
    }

    /// From zero to just before a length.
    fn below(&mut self, length: Id) -> Id {
        let [zero, one] = [0, 1].map(|number| self.step(Step::Number(number)));
        let last = self.binary(BinaryOp::Sub, length, one);
        let last = self.binary(BinaryOp::Max, last, zero);
        self.step(Step::Hull(zero, last))
    }

    fn value(&mut self, value: Value) -> Id {
        self.number(self.f.leaf(value, 0))
    }

    fn number(&mut self, leaf: Leaf) -> Id {
        let (f, args) = (self.f, self.f.args(leaf.value));
        if let Some(&id) = self.known.get(&leaf) {
            return id;
        }
        let id = match (f.op(leaf.value), self.starts.get(&leaf)) {
            _ if *f.ty(leaf.value).leaves()[leaf.index] != Type::I64 => UNKNOWN,
            (Op::Literal(literal), _) => self.step(Step::Number(literal.bits() as i64)),
            (_, Some(&word)) => self.step(Step::Word(word)),
            (&Op::Binary(op), _) => {
                let [a, b] = [0, 1].map(|at| deeper(|| self.value(args[at])));
                self.binary(op, a, b)
            }
            (Op::Select, _) => {
                let [a, b] = [1, 2].map(|at| deeper(|| self.number(f.leaf(args[at], leaf.index))));
                self.step(Step::Hull(a, b))
            }
            (Op::Require(_), _) => deeper(|| self.number(f.leaf(args[1], leaf.index))),
            (Op::Len, _) => deeper(|| self.length(args[0])),
            _ => UNKNOWN,
        };
        self.known.insert(leaf, id);
        id
    }

    /// Of a vector or an iterator.
    fn length(&mut self, input: Value) -> Id {
        let (f, leaf) = (self.f, self.f.leaf(input, 0));
        let (args, zero) = (f.args(leaf.value), self.step(Step::Number(0)));
        let most = match (f.op(leaf.value), self.starts.get(&leaf)) {
            (_, Some(&word)) => return self.step(Step::Word(word)),
            // A count that is negative is read as a huge one.
            (Op::Slice, _) => {
                let (count, one) = (self.value(args[2]), self.step(Step::Number(1)));
                let positive = self.binary(BinaryOp::Add, count, one);
                let nothing = self.binary(BinaryOp::Div, zero, positive);
                self.binary(BinaryOp::Add, count, nothing)
            }
            (Op::Range | Op::Strided, _) => {
                let [start, end, stride] =
                    [3, 2, 1].map(|back| self.value(args[args.len() - back]));
                let distance = self.binary(BinaryOp::Sub, end, start);
                let rounded_up = self.binary(BinaryOp::Add, distance, stride);
                let one = self.step(Step::Number(1));
                let rounded_up = self.binary(BinaryOp::Sub, rounded_up, one);
                self.binary(BinaryOp::Div, rounded_up, stride)
            }
            _ => UNKNOWN,
        };
        self.step(Step::Hull(zero, most))
    }

    /// Notes what a loop reads of its inputs in these rows, and what its parameters then are.
    fn enter(&mut self, for_loop: Value, rows: Id) {
        let (f, params) = (self.f, self.f.params(self.f.op(for_loop).regions()[0]));
        self.known.insert(f.leaf(params[1], 0), rows);
        for (&input, &element) in f.args(for_loop)[1..].iter().zip(&params[2..]) {
            let (leaf, args) = (f.leaf(input, 0), f.args(input));
            let position = match self.starts.get(&leaf) {
                _ if !f.op(input).is_iterator() => rows,
                found => {
                    let [start, stride] = match found {
                        Some(&word) => [1, 2].map(|at| self.step(Step::Word(word + at))),
                        None => [3, 1].map(|back| self.value(args[args.len() - back])),
                    };
                    let distance = self.binary(BinaryOp::Mul, rows, stride);
                    self.binary(BinaryOp::Add, start, distance)
                }
            };
            match f.op(input) {
                Op::Range => _ = self.known.insert(f.leaf(element, 0), position),
                _ => self.read.entry(leaf).or_default().push(position),
            }
        }
    }

    fn visit(&mut self, value: Value) {
        let (f, args) = (self.f, self.f.args(value));
        let mut others = args;
        let index = match f.op(value) {
            Op::Struct | Op::Field(_) | Op::Len => return,
            Op::For(_) => {
                let length = self.length(args[1]);
                let rows = self.below(length);
                self.enter(value, rows);
                others = &args[..1];
                None
            }
            Op::Lookup => Some(self.value(args[1])),
            Op::Slice => {
                let (start, length) = (self.value(args[1]), self.length(value));
                let within = self.below(length);
                Some(self.binary(BinaryOp::Add, start, within))
            }
            Op::Strided => {
                let [start, end] = [1, 2].map(|at| self.value(args[at]));
                Some(self.step(Step::Hull(start, end)))
            }
            _ => None,
        };
        if let Some(index) = index {
            self.read.entry(f.leaf(args[0], 0)).or_default().push(index);
            others = &[];
        }
        // A vector that is passed on in any other way may be read anywhere.
        let results = f.op(value).regions().iter().map(|&region| f.result(region));
        for passed in others.iter().copied().chain(results) {
            let leaves = f.ty(passed).leaves().into_iter().enumerate();
            for (index, _) in leaves.filter(|(_, leaf)| leaf.element().is_some()) {
                self.read.entry(f.leaf(passed, index)).or_default().push(UNKNOWN);
            }
        }
    }
}
