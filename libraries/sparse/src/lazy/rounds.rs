//! Matrices and vectors as the state of a loop. What a round computes from the same inputs as the round
//! before is not computed again, and so keeps its transpose and its layouts too.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use spelter::{Carried, Failure, Literal, Scalar, Settings};
use spelter_table::series::Series;

use super::node::{Node, Value};
use super::rewrite::is_from_product;
use super::step::{Op, Step};
use super::{Matrix, Vector};
use crate::steps::{Index, Pairing};
use crate::{Operator, Result, TypedMonoid, TypedOperator};

/// Equal for nodes that have the same value, while what it has the addresses of is held.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    text: String,
    words: Vec<u64>,
}

struct Entry {
    number: u64,
    _held: Op,
    value: Option<Value>,
}

/// What the last round of a loop computed, and the values of those parts that all rounds share.
#[derive(Default)]
pub struct Invariants {
    last: HashMap<Key, Entry>,
    /// The numbers of its nodes, by address. One that outlives it keeps that once it has run.
    nodes: HashMap<usize, (u64, Weak<Node>)>,
    numbers: u64,
}

impl Key {
    fn of(node: &Node, op: &Op, inputs: &[u64]) -> Key {
        let own = [node.shape.0, node.shape.1, node.scalar as usize].map(|it| it as u64);
        let mut key = Key { text: String::new(), words: [&own, inputs].concat() };
        key.op(op);
        key
    }

    fn code(&mut self, code: &Series) {
        let (text, words) = code!("f", f = code).identity();
        self.text += &text;
        self.words.extend(words);
    }

    fn monoid(&mut self, monoid: &TypedMonoid) {
        self.code(&monoid.add);
        self.words.push(monoid.identity.bits());
    }

    fn index(&mut self, index: &Index) {
        self.words.extend(match index {
            Index::All => [0; 4],
            &Index::Range { start, len, step } => [1, start as u64, len as u64, step as u64],
            Index::List(it) => {
                [2, it.bytes().as_ptr().addr(), it.len(), it.scalar() as usize].map(|it| it as u64)
            }
        });
    }

    fn op(&mut self, op: &Op) {
        self.text += &format!("{:?}", std::mem::discriminant(op));
        match op {
            Op::Copy => {}
            Op::Source(make) => self.words.push(Arc::as_ptr(make).addr() as u64),
            Op::Product(_, ring, is_complement) => {
                self.monoid(&ring.sum);
                self.code(&ring.multiply.function);
                self.words.extend(is_complement.map(u64::from));
            }
            Op::Apply(f) | Op::Select(f) | Op::Kronecker(f) => self.code(&f.function),
            &Op::Mask { is_complement } => self.words.push(is_complement.into()),
            Op::Pair { f, pairing, .. } => {
                self.code(&f.function);
                self.words.push(*pairing as u64);
            }
            Op::Broadcast(f, axis) => {
                self.code(&f.function);
                self.words.push(*axis as u64);
            }
            Op::Extract(rows, columns) | Op::Spread(rows, columns) => {
                [rows, columns].into_iter().for_each(|index| self.index(index));
            }
            Op::ColumnSums(sum) => self.monoid(sum),
        }
    }
}

/// Each node once, with its step unless that has run.
fn inputs_first(matrices: &[Matrix]) -> Vec<(Arc<Node>, Option<Step>)> {
    let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = matrices.iter().map(|it| (it.node.clone(), None)).collect();
    while let Some((node, visited)) = pending.pop() {
        if let Some(step) = visited {
            nodes.push((node, step));
        } else if seen.insert(Arc::as_ptr(&node)) {
            let step = node.step();
            pending.push((node, Some(step.clone())));
            pending.extend(step.iter().flat_map(|it| &it.inputs).map(|it| (it.node.clone(), None)));
        }
    }
    nodes
}

impl Invariants {
    /// Evaluates what a round made of those `before`, which were. Given a tolerance, it says whether
    /// they have entries at the same places, no float has moved by more and nothing else has changed.
    pub fn settle(
        &mut self,
        after: &[Matrix],
        before: &[Matrix],
        tolerance: Option<f64>,
        settings: &Settings,
    ) -> Result<bool> {
        if !before.is_empty() {
            self.share(after, before, settings)?;
        }
        after.iter().try_for_each(|matrix| matrix.node.value(true, settings).map(drop))?;
        let Some(tolerance) = tolerance else { return Ok(false) };
        let is_near = |is_near, (new, old)| Ok(is_near && are_near(new, old, tolerance, settings)?);
        after.iter().zip(before).try_fold(true, is_near)
    }

    /// Gives their values to the largest parts of the graph that are invariant. In the first round,
    /// all that does not read the state is taken to be.
    fn share(&mut self, after: &[Matrix], before: &[Matrix], settings: &Settings) -> Result<()> {
        let (nodes, mut entries) = (inputs_first(after), HashMap::<Key, Entry>::new());
        // The number of each node that does not read the state, and whether it is invariant.
        let mut seen = HashMap::<*const Node, (u64, bool)>::new();
        let mut numbered = HashMap::new();
        for ((node, step), number) in nodes.iter().zip(self.numbers + 1..) {
            let inputs = step.iter().flat_map(|it| &it.inputs);
            let known = |it: &Matrix| {
                Some(2 * seen.get(&Arc::as_ptr(&it.node))?.0 + u64::from(it.is_transposed))
            };
            let Some(inputs) = inputs.map(known).collect::<Option<Vec<_>>>() else { continue };
            if before.iter().any(|it| Arc::ptr_eq(&it.node, node)) {
                continue;
            }
            let number = match step {
                Some(Step { op, .. }) => {
                    let key = Key::of(node, op, &inputs);
                    let new = || Entry { number, _held: op.clone(), value: None };
                    let entry = self.last.remove(&key).unwrap_or_else(new);
                    entries.entry(key).or_insert(entry).number
                }
                None => self.nodes.get(&Arc::as_ptr(node).addr()).map_or(number, |it| it.0),
            };
            numbered.insert(Arc::as_ptr(node).addr(), (number, Arc::downgrade(node)));
            seen.insert(Arc::as_ptr(node), (number, self.numbers == 0 || number <= self.numbers));
        }
        (self.numbers, self.nodes) = (self.numbers + nodes.len() as u64, numbered);
        let mut values: HashMap<u64, _> =
            entries.values_mut().map(|it| (it.number, &mut it.value)).collect();
        // Whether each that is needed is so only under a mask, which may leave little of a product.
        let mut wanted: HashMap<_, _> =
            after.iter().map(|it| (Arc::as_ptr(&it.node), false)).collect();
        for (node, step) in nodes.iter().rev() {
            let (Some(step), Some(&is_masked)) = (step, wanted.get(&Arc::as_ptr(node))) else {
                continue;
            };
            if let (Some((number, true)), false) = (seen.get(&Arc::as_ptr(node)), is_masked) {
                match values.get_mut(number).expect("it was numbered") {
                    Some(value) => node.keep(value.clone()),
                    none => **none = Some(node.value(true, settings)?),
                }
                continue;
            }
            let masks = is_masked
                || matches!(step.op, Op::Mask { .. } | Op::Pair { pairing: Pairing::Dropped, .. });
            let masks = masks && !matches!(step.op, Op::Product(..));
            for input in &step.inputs {
                *wanted.entry(Arc::as_ptr(&input.node)).or_insert(true) &=
                    masks && input.node.shape.0 > 1 && is_from_product(input);
            }
        }
        self.last = entries;
        Ok(())
    }
}

fn are_near(new: &Matrix, old: &Matrix, tolerance: f64, settings: &Settings) -> Result<bool> {
    let (scalar, count) = (new.scalar(), new.count(settings)?);
    if (new.shape(), scalar, count) != (old.shape(), old.scalar(), old.count(settings)?) {
        return Ok(false);
    }
    let is_near = Operator::new("near", move |_| {
        let test = match scalar.is_float() {
            true => code!(
                "(a == b) | (abs(a - b) <= most) | (isnan(a) & isnan(b))",
                most = Literal::float(scalar, tolerance)
            ),
            false => code!("a == b"),
        };
        Ok(TypedOperator {
            function: test.function("a, b"),
            result: Scalar::Bool,
            reads: vec![true; 2],
        })
    });
    Ok(new.intersection(old, &is_near)?.without_zeros().count(settings)? == count)
}

impl Carried for Matrix {
    type Kept = Invariants;

    fn settle(
        after: &mut [Matrix],
        before: &[Matrix],
        tolerance: Option<f64>,
        kept: &mut Invariants,
        settings: &Settings,
    ) -> Result<bool, Failure> {
        Ok(kept.settle(after, before, tolerance, settings)?)
    }
}

impl Carried for Vector {
    type Kept = Invariants;

    fn settle(
        after: &mut [Vector],
        before: &[Vector],
        tolerance: Option<f64>,
        kept: &mut Invariants,
        settings: &Settings,
    ) -> Result<bool, Failure> {
        let rows = |vectors: &[Vector]| vectors.iter().map(|it| it.0.clone()).collect::<Vec<_>>();
        Ok(kept.settle(&rows(after), &rows(before), tolerance, settings)?)
    }
}
