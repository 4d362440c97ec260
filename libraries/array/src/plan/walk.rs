//! Lists the nodes that some roots wait for, each after its arguments. It runs on every evaluation.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::graph::{Item, ItemId, Role};
use crate::node::{Node, Op, State};
use crate::{DType, Error, Result, per_axis};

/// In a graph this long, equal numbers are one parameter, so that unrolled steps are seen to be alike.
/// A short one keeps them apart, or two coefficients that happened to be equal would compile anew.
const SHARED_NUMBERS_FROM: usize = 48;
/// Tables that have grown past this are not kept, as clearing them would slow short walks.
const MAX_KEPT: usize = 4096;

enum Task {
    Visit(Arc<Node>),
    Listed(u32),
    /// Its arguments, of which it has this many, are the last that were finished.
    Finish(Arc<Node>, u32, Sharing),
}

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    /// Nothing but its one parent holds it, so it is met once and need not be looked up.
    Sole,
    Shared,
}

#[derive(Default)]
pub(super) struct Walk {
    items: Vec<Item>,
    tasks: Vec<Task>,
    finished: Vec<u32>,
    seen: FxHashMap<usize, u32>,
    numbers: FxHashMap<(DType, u64), u32>,
}

thread_local! {
    /// Kept for its room.
    static SPARE: Cell<Option<Box<Walk>>> = const { Cell::new(None) };
}

impl Walk {
    pub fn begin(expected: usize) -> Box<Walk> {
        let mut walk = SPARE.take().unwrap_or_default();
        walk.items.reserve(expected);
        walk
    }

    pub fn end(mut self: Box<Walk>) -> Vec<Item> {
        let items = std::mem::take(&mut self.items);
        if self.seen.capacity() <= MAX_KEPT {
            self.seen.clear();
            self.numbers.clear();
            SPARE.set(Some(self));
        }
        items
    }

    /// Gives `None` if another thread is overwriting what the root reads. The walk is then spoiled.
    pub fn add(&mut self, root: &Arc<Node>) -> Result<Option<ItemId>> {
        self.tasks.push(Task::Visit(root.clone()));
        while let Some(task) = self.tasks.pop() {
            let id = match task {
                Task::Listed(id) => id,
                Task::Finish(node, count, sharing) => {
                    let first = self.finished.len() - count as usize;
                    let args = per_axis(&self.finished[first..]);
                    self.finished[first..]
                        .iter()
                        .for_each(|&arg| self.items[arg as usize].uses += 1);
                    self.finished.truncate(first);
                    self.list(node, args, false, sharing)
                }
                Task::Visit(node) => {
                    let is_root = self.tasks.is_empty();
                    let is_sole = !is_root && Arc::strong_count(&node) <= 2;
                    let sharing = if is_sole { Sharing::Sole } else { Sharing::Shared };
                    match node.op {
                        _ if !is_sole && let Some(id) = self.find(&node) => id,
                        _ if node.value.get().is_some() => {
                            self.list(node, SmallVec::new(), true, sharing)
                        }
                        Op::Scalar(bits) if self.items.len() >= SHARED_NUMBERS_FROM && !is_root => {
                            let next = self.items.len() as u32;
                            let id = *self.numbers.entry((node.dtype, bits)).or_insert(next);
                            if id == next {
                                self.list(node, SmallVec::new(), false, sharing)
                            } else {
                                id
                            }
                        }
                        Op::Scalar(_) | Op::Constant(_) => {
                            self.list(node, SmallVec::new(), false, sharing)
                        }
                        _ => match self.open(node, sharing)? {
                            true => continue,
                            false => return Ok(None),
                        },
                    }
                }
            };
            self.finished.push(id);
        }
        Ok(self.finished.pop().map(|id| id as ItemId))
    }

    /// Has a node's arguments visited and then the node finished, if it still has them.
    fn open(&mut self, node: Arc<Node>, sharing: Sharing) -> Result<bool> {
        let at = self.tasks.len();
        self.tasks.push(Task::Listed(0));
        match &*node.state() {
            State::Lazy(args) => {
                for arg in args.iter().rev() {
                    let listed = (Arc::strong_count(arg) > 2).then(|| self.find(arg)).flatten();
                    self.tasks.push(listed.map_or_else(|| Task::Visit(arg.clone()), Task::Listed));
                }
            }
            State::Busy | State::Evaluated => return Ok(false),
            State::Lost => {
                let why = "this array was lost when a run that updated it in place failed";
                return Err(Error::Value(why.into()));
            }
        }
        self.tasks[at] = Task::Finish(node, (self.tasks.len() - at - 1) as u32, sharing);
        Ok(true)
    }

    #[inline]
    fn find(&self, node: &Arc<Node>) -> Option<u32> {
        self.seen.get(&Arc::as_ptr(node).addr()).copied()
    }

    #[inline]
    fn list(
        &mut self,
        node: Arc<Node>,
        args: SmallVec<[u32; 4]>,
        is_leaf: bool,
        sharing: Sharing,
    ) -> u32 {
        let id = self.items.len() as u32;
        if sharing == Sharing::Shared {
            self.seen.insert(Arc::as_ptr(&node).addr(), id);
        }
        self.items.push(Item { node, args, is_leaf, role: Role::Inner, uses: 0, holders: 0 });
        id
    }
}
