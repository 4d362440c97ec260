//! Arrays as the state of a loop. What a round computes from the same operands as the round before
//! is not computed again.
//!
//! Each round's graph is numbered by its structure, down to the memory that it reads. So a step may
//! do anything, and differ from round to round.

use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use spelter::{Carried, Failure, Settings};

use crate::context::with_current_settings;
use crate::independent::operands_first;
use crate::node::{Args, Node, Op};
use crate::numpy::{self as np, EQUAL, Reduce};
use crate::{Array, DType, Memory, Raw, Result, Shape, Strides, evaluate, ranges, with_settings};

/// A larger share of the memory limit is not spent on one array that need not be stored.
const KEPT_SHARE: u64 = 8;

#[derive(PartialEq, Eq, Hash)]
enum Origin {
    /// The address of its memory's owner, and of its first element.
    Stored(usize, usize, Strides),
    Computed(Op, SmallVec<[u64; 3]>),
}

type Key = (Origin, DType, Shape);

struct Entry {
    number: u64,
    /// No other memory can have the address of this while it is known.
    _owner: Option<Weak<Memory>>,
    /// Its elements, and the memory that they follow from, which is not written while it is held.
    value: Option<(Raw, Arc<[Arc<Memory>]>)>,
}

/// What the last round of a loop computed, and the values of those parts that all rounds share.
#[derive(Default)]
pub struct Invariants {
    last: FxHashMap<Key, Entry>,
    /// The numbers of its lazy nodes, by address. One that outlives it keeps that when it is stored.
    lazy: FxHashMap<usize, (u64, Weak<Node>)>,
    numbers: u64,
    rounds: u64,
    epoch: u64,
}

/// What is known of a node of this round.
#[derive(Clone, Copy)]
struct Seen {
    number: u64,
    is_invariant: bool,
    /// Whether reading it would take less than computing it.
    is_worth: bool,
}

impl Invariants {
    /// Evaluates the arrays that a round made of those `before`, which were. Given a tolerance, it says
    /// whether no float has moved by more and nothing else has changed.
    pub fn settle(
        &mut self,
        after: &[Array],
        before: &[Array],
        tolerance: Option<f64>,
    ) -> Result<bool> {
        if !before.is_empty() {
            self.share(after, before)?;
        }
        let (mut tests, mut is_near) = (Vec::new(), tolerance.is_some());
        if after.iter().any(|array| array.known_shape().is_none()) {
            evaluate(&after.iter().collect::<Vec<_>>())?;
        }
        for (new, old) in after.iter().zip(before) {
            is_near = is_near && new.dtype() == old.dtype() && new.shape()? == old.shape()?;
            if let Some(tolerance) = tolerance.filter(|_| is_near) {
                let each = match new.dtype().is_float() {
                    true => np::isclose(new, old, 0.0, tolerance, true)?,
                    false => EQUAL.call(&[new.into(), old.into()])?,
                };
                tests.push(np::all(&each, &Reduce::default())?);
            }
        }
        evaluate(&after.iter().chain(&tests).collect::<Vec<_>>())?;
        tests.iter().try_fold(is_near, |is_near, test| Ok(is_near && test.item()?.is_true()))
    }

    /// Gives their values to the largest parts of the graph that are invariant. In the first round,
    /// all that does not read the state is taken to be.
    fn share(&mut self, after: &[Array], before: &[Array]) -> Result<()> {
        if std::mem::replace(&mut self.epoch, ranges::epoch()) != self.epoch {
            (self.last, self.lazy) = Default::default();
        }
        let most_bytes = with_current_settings(|settings| settings.memory_limit)? / KEPT_SHARE;
        let state: FxHashSet<_> = before
            .iter()
            .filter_map(Array::raw)
            .map(|raw| Arc::as_ptr(&raw.memory).addr())
            .collect();
        let (nodes, mut entries) = (operands_first(after), FxHashMap::<Key, Entry>::default());
        let mut seen = FxHashMap::<*const Node, Seen>::default();
        for (node, args) in &nodes {
            let args: SmallVec<[Seen; 3]> =
                operands(args).map(|it| seen[&Arc::as_ptr(it)]).collect();
            let (origin, owner) = match node.value.get() {
                Some(Raw { address, strides, memory }) => (
                    Origin::Stored(Arc::as_ptr(memory).addr(), *address, strides.clone()),
                    Some(memory),
                ),
                None => (
                    Origin::Computed(node.op.clone(), args.iter().map(|it| it.number).collect()),
                    None,
                ),
            };
            let is_state = matches!(origin, Origin::Stored(owner, ..) if state.contains(&owner));
            let key = (origin, node.dtype, node.shape.clone());
            let stored = || {
                let (&(number, _), raw) =
                    self.lazy.get(&Arc::as_ptr(node).addr()).zip(node.value.get())?;
                Some(Entry { number, _owner: None, value: Some((raw.clone(), Arc::default())) })
            };
            let known = self.last.remove(&key).or_else(stored);
            let entry = entries.entry(key).or_insert_with(|| {
                known.unwrap_or_else(|| {
                    let number = self.numbers + nodes.len() as u64 - seen.len() as u64;
                    Entry { number, _owner: owner.map(Arc::downgrade), value: None }
                })
            });
            let is_invariant = (self.rounds == 0 || entry.number <= self.numbers)
                && !(is_state || node.may_wait())
                && args.iter().all(|it| it.is_invariant);
            let only_moves = matches!(node.op, Op::View(_) | Op::Reshape | Op::Copy(_));
            let is_worth = args.iter().any(|it| it.is_worth) || !args.is_empty() && !only_moves;
            seen.insert(Arc::as_ptr(node), Seen { number: entry.number, is_invariant, is_worth });
        }
        (self.numbers, self.rounds) = (self.numbers + nodes.len() as u64, self.rounds + 1);

        let lazy = nodes.iter().map(|(node, _)| node).filter(|node| node.value.get().is_none());
        let numbered = |it: &Arc<Node>| {
            (Arc::as_ptr(it).addr(), (seen[&Arc::as_ptr(it)].number, Arc::downgrade(it)))
        };
        self.lazy = lazy.map(numbered).collect();

        let mut wanted: FxHashSet<_> = after.iter().map(|it| Arc::as_ptr(&it.node)).collect();
        let computed = entries.iter_mut().filter(|(key, _)| matches!(key.0, Origin::Computed(..)));
        let mut values: FxHashMap<u64, &mut Entry> =
            computed.map(|(_, it)| (it.number, it)).collect();
        let mut fresh = Vec::new();
        for (node, args) in nodes.iter().rev() {
            let Seen { number, is_invariant, is_worth } = seen[&Arc::as_ptr(node)];
            let is_storable = !node.op.gives_struct()
                && !matches!(node.op, Op::View(_) | Op::Selected)
                && (node.size() as u64).saturating_mul(node.dtype.bytes() as u64) <= most_bytes;
            if !wanted.contains(&Arc::as_ptr(node)) {
                continue;
            } else if !(is_invariant && is_worth && is_storable) {
                wanted.extend(operands(args).map(Arc::as_ptr));
            } else if let Some((raw, _)) = &values[&number].value {
                _ = node.value.set(raw.clone());
                node.forget_args();
            } else {
                fresh.push((number, Array::of(node.clone())));
            }
        }
        let read = |array: &Array| {
            let nodes = operands_first(std::slice::from_ref(array));
            nodes.iter().filter_map(|(node, _)| Some(node.value.get()?.memory.clone())).collect()
        };
        let read: Vec<Arc<[Arc<Memory>]>> = fresh.iter().map(|(_, array)| read(array)).collect();
        // What is held is stored as it is computed.
        drop(nodes);
        evaluate(&fresh.iter().map(|(_, array)| array).collect::<Vec<_>>())?;
        for ((number, array), read) in fresh.iter().zip(read) {
            values.get_mut(number).expect("it was numbered").value =
                array.raw().map(|it| (it.clone(), read));
        }
        self.last = entries;
        Ok(())
    }
}

fn operands(args: &Option<Args>) -> impl Iterator<Item = &Arc<Node>> {
    args.iter().flatten().map(|arg| arg.resolved.get().unwrap_or(arg))
}

/// ```
/// use spelter::{Loop, Settings};
/// use spelter_array::Array;
///
/// let squares = Array::from_slice(&[4.0, 9.0], &[2])?;
/// let newton = |x: &Array<'static>| Ok(((x + &squares / x) * 0.5).array()?);
/// let roots = Loop::default().tolerance(1e-12).run(squares.clone(), newton, &Settings::default())?;
/// assert_eq!(roots.to_vec::<f64>()?, [2.0, 3.0]);
/// # Ok::<(), spelter::Failure>(())
/// ```
impl Carried for Array<'_> {
    type Kept = Invariants;

    fn settle(
        after: &mut [Self],
        before: &[Self],
        tolerance: Option<f64>,
        kept: &mut Invariants,
        settings: &Settings,
    ) -> std::result::Result<bool, Failure> {
        Ok(with_settings(settings, || kept.settle(after, before, tolerance))?)
    }
}
