//! The immutable graph behind handles, and how a part of it is recorded as a flat list of steps.
//!
//! A closure is called once, when it is passed in, and what it built is recorded at once. So the
//! graph has one node per library call, and evaluating it again walks only those. Every walk here,
//! `Drop` included, is iterative.

use std::hash::{BuildHasher, Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use spelter_ir::schedule::Hints;
use spelter_ir::{Op, Type};

use super::Fragment;
use super::library::Call;
use super::monoid::Recipe;
use crate::Data;

/// Orders all nodes by age, which tells what a closure made from what it captured.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Action {
    /// Data, or a closure's parameter. Data may have a type that its layout does not tell.
    Given(Option<Type>),
    Apply(Op),
    Fragment(Fragment),
    Library(Call),
    /// The order of two whole values.
    Compare,
    /// The inclusive scan, of a merger and inputs.
    Running(Hints),
    /// A builder that combines items, with the type between its brackets.
    New(Merging, Type, Recipe),
    /// On each element of the arguments that are vectors.
    Elementwise(Op),
    /// The arguments are the node's own, and then what each body captures.
    If([Arc<Body>; 2]),
    For(Arc<Body>, Hints),
    Iterate(Arc<Body>),
    /// Of a state and inputs, with the type of a row's output.
    Scan(Arc<Body>, Type, Hints),
    Sort(Arc<Body>),
    SortByKey(Arc<Body>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Merging {
    One,
    Vector,
    Dict,
}

impl Action {
    pub fn bodies(&self) -> &[Arc<Body>] {
        match self {
            Action::If(sides) => sides,
            Action::For(body, _)
            | Action::Iterate(body)
            | Action::Scan(body, ..)
            | Action::Sort(body)
            | Action::SortByKey(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// The number of operations.
    fn size(&self) -> usize {
        1 + match self {
            Action::Fragment(fragment) => fragment.size(),
            Action::New(_, _, Recipe::Custom { combine, identity, .. }) => {
                combine.body.size + identity.body.size
            }
            _ => self.bodies().iter().map(|body| body.size).sum(),
        }
    }
}

pub struct Node<'a> {
    serial: u64,
    action: Action,
    args: SmallVec<[Arc<Node<'a>>; 3]>,
    pub(super) data: Option<Data<'a>>,
    pub(super) location: &'static Location<'static>,
}

impl<'a> Node<'a> {
    #[track_caller]
    pub(super) fn new(
        action: Action,
        args: impl IntoIterator<Item = Arc<Node<'a>>>,
        data: Option<Data<'a>>,
    ) -> Arc<Node<'a>> {
        let args = args.into_iter().collect();
        Arc::new(Node {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            action,
            args,
            data,
            location: Location::caller(),
        })
    }

    #[track_caller]
    pub(super) fn input(data: Data<'a>) -> Arc<Node<'a>> {
        Node::new(Action::Given(None), [], Some(data))
    }

    #[track_caller]
    pub(super) fn parameter() -> Arc<Node<'a>> {
        Node::new(Action::Given(None), [], None)
    }

    /// The type of the data that this node holds.
    pub(super) fn type_of(&self, data: &Data) -> Type {
        if let Action::Given(Some(ty)) = &self.action { ty.clone() } else { data.ty() }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.args);
        while let Some(mut node) = orphans.pop() {
            if let Some(node) = Arc::get_mut(&mut node) {
                orphans.extend(node.args.drain(..));
            }
        }
    }
}

/// Where a step's argument comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Param(u32),
    Capture(u32),
    Step(u32),
}

#[derive(PartialEq, Eq)]
pub(super) struct Step {
    pub action: Action,
    pub args: SmallVec<[Source; 3]>,
    /// Part of the structure, so that a cached plan's faults name the right call.
    pub location: &'static Location<'static>,
}

impl Hash for Step {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.action, &self.args, self.location.line()).hash(state);
    }
}

/// A computation with no data in it.
#[derive(PartialEq, Eq)]
pub(super) struct Body {
    fingerprint: u64,
    pub captures: usize,
    pub steps: Vec<Step>,
    pub result: Source,
    /// The steps, with those of nested bodies.
    pub size: usize,
}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}

impl Body {
    /// Calls `closure` with `arity` parameters and records what it builds. What that reads from
    /// outside is added to `captures`.
    #[track_caller]
    pub fn trace<'a>(
        arity: usize,
        captures: &mut Vec<Arc<Node<'a>>>,
        closure: impl FnOnce(&[Arc<Node<'a>>]) -> Arc<Node<'a>>,
    ) -> Arc<Body> {
        let first_serial = NEXT_SERIAL.load(Ordering::Relaxed);
        let mut params = SmallVec::<[_; 6]>::new();
        for _ in 0..arity {
            params.push(Node::parameter());
        }
        let result = closure(&params);
        let (body, captured) = Body::record(&result, &params, first_serial);
        captures.extend(captured.into_iter().cloned());
        Arc::new(body)
    }

    /// The steps from `first_serial` on that `root` needs, and the nodes that they read.
    pub fn record<'n, 'a>(
        root: &'n Arc<Node<'a>>,
        params: &[Arc<Node<'a>>],
        first_serial: u64,
    ) -> (Body, Vec<&'n Arc<Node<'a>>>) {
        let mut sources = FxHashMap::with_capacity_and_hasher(28, FxBuildHasher);
        sources.extend((0..).zip(params).map(|(at, param)| (param.serial, Source::Param(at))));
        let (mut steps, mut captures, mut size) = (Vec::with_capacity(8), Vec::new(), 0);
        let mut pending = SmallVec::<[_; 32]>::from_elem((root, false), 1);
        while let Some((node, has_args)) = pending.pop() {
            let source = if has_args {
                let args = node.args.iter().map(|arg| sources[&arg.serial]).collect();
                size += node.action.size();
                steps.push(Step { action: node.action.clone(), args, location: node.location });
                Source::Step(steps.len() as u32 - 1)
            } else if sources.contains_key(&node.serial) {
                continue;
            } else if node.serial < first_serial || matches!(node.action, Action::Given(_)) {
                captures.push(node);
                Source::Capture(captures.len() as u32 - 1)
            } else {
                pending.push((node, true));
                pending.extend(node.args.iter().rev().map(|arg| (arg, false)));
                continue;
            };
            sources.insert(node.serial, source);
        }
        let (fingerprint, result) = (FxBuildHasher.hash_one(&steps), sources[&root.serial]);
        (Body { fingerprint, captures: captures.len(), steps, result, size }, captures)
    }
}
