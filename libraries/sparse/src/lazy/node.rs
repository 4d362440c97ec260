//! The graph of steps. No walk of it recurses, and no lock is held while a step runs.
//!
//! A node that has run keeps its value and lets its inputs go. The value may be a formula, which is
//! stored only once it has a second reader or has grown large.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spelter::ir::deeper;
use spelter::{Scalar, Settings};
use spelter_table::storage::Job;

use super::rewrite::planned;
use super::step::Step;
use crate::Result;
use crate::steps::Form;

/// The most steps in one formula, which bounds the time to compile it.
const MOST_FUSED: usize = 32;

pub(super) struct Node {
    pub shape: (usize, usize),
    pub scalar: Scalar,
    /// How many steps have been made that read it.
    readers: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Clone)]
pub(super) enum State {
    Waiting(Step),
    Ready(Value),
}

#[derive(Clone)]
pub(super) struct Value {
    pub form: Form,
    /// About how many steps its formulas hold.
    pub weight: usize,
}

impl Node {
    pub fn new(shape: (usize, usize), scalar: Scalar, state: State) -> Arc<Node> {
        Arc::new(Node { shape, scalar, readers: AtomicUsize::new(0), state: Mutex::new(state) })
    }

    pub fn add_reader(&self) {
        self.readers.fetch_add(1, Relaxed);
    }

    pub fn readers(&self) -> usize {
        self.readers.load(Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn state(&self) -> State {
        self.lock().clone()
    }

    /// Its step, unless that has run.
    pub fn step(&self) -> Option<Step> {
        if let State::Waiting(step) = &*self.lock() { Some(step.clone()) } else { None }
    }

    pub fn keep(&self, value: Value) {
        let replaced = std::mem::replace(&mut *self.lock(), State::Ready(value));
        deeper(|| drop(replaced));
    }

    /// Runs the steps that it waits for. After an error, those that have run stay done.
    pub fn evaluate(self: &Arc<Node>, settings: &Settings) -> Result<()> {
        let (mut pending, job) = (vec![(self.clone(), None)], Job::new(settings));
        while let Some((node, expanded)) = pending.pop() {
            let Some(written) = node.step() else { continue };
            let Some(step): Option<Step> = expanded else {
                let step = planned(written);
                let inputs: Vec<_> = step.inputs.iter().map(|it| (it.node.clone(), None)).collect();
                pending.push((node, Some(step)));
                pending.extend(inputs.into_iter().rev());
                continue;
            };
            job.check_cancel()?;
            let value = step.run(node.shape, settings)?;
            debug_assert_eq!(value.form.values().scalar(), node.scalar);
            node.keep(value);
        }
        Ok(())
    }

    /// It has no formula if it is to be `stored`.
    pub fn value(self: &Arc<Node>, stored: bool, settings: &Settings) -> Result<Value> {
        let value = loop {
            if let State::Ready(value) = &*self.lock() {
                break value.clone();
            }
            self.evaluate(settings)?;
        };
        if !value.form.has_formula() || !stored && self.readers() < 2 && value.weight < MOST_FUSED {
            return Ok(value);
        }
        let settled = Value { form: value.form.settled(settings)?, weight: 0 };
        self.keep(settled.clone());
        Ok(settled)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let take_inputs =
            |node: &mut Node| match node.state.get_mut().unwrap_or_else(PoisonError::into_inner) {
                State::Waiting(step) => step.take_apart(),
                State::Ready(_) => Vec::new(),
            };
        let mut inputs = take_inputs(self);
        while let Some(input) = inputs.pop() {
            if let Some(mut node) = Arc::into_inner(input.node) {
                inputs.append(&mut take_inputs(&mut node));
            }
        }
    }
}
