//! The unevaluated part of a graph as a list, and the key that its plan is cached under.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter::Fragment;

use super::SMALL_EXTENT;
use super::walk::Walk;
use crate::node::{Map, Node, Op};
use crate::{Raw, Result};

pub(crate) type ItemId = usize;

/// Items come after their arguments.
pub(crate) struct Graph {
    pub items: Vec<Item>,
    /// Each value that is to end up in a leaf's memory, and that leaf.
    pub destinations: Vec<(ItemId, ItemId)>,
    /// The leaves whose memory a plan may write.
    pub targets: Vec<Target>,
    /// Leaves that are read through an earlier leaf's address, so that loads are shared.
    pub neighbours: SmallVec<[Neighbour; 4]>,
}

pub(crate) struct Item {
    pub node: Arc<Node>,
    pub args: SmallVec<[u32; 4]>,
    /// Whether it had its value when the list was made.
    pub is_leaf: bool,
    pub role: Role,
    /// How many arguments name it.
    pub uses: u32,
    /// Its count of references when the list was made.
    pub(super) holders: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// Only this graph reads it.
    Inner,
    /// So may a handle or another graph.
    Held,
    Wanted,
}

#[derive(Clone, Copy, Hash)]
pub(crate) struct Target {
    pub leaf: ItemId,
    /// The leaf that stands for all that may share bytes with this one.
    pub region: ItemId,
    /// The bytes from that leaf's address to this one's.
    pub offset: isize,
    /// Whether this graph has all handles to the memory. Otherwise a destination is in it.
    pub is_owned: bool,
}

/// A leaf whose first element is that of `base`, or lies between two of its elements.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Neighbour {
    pub leaf: ItemId,
    pub base: ItemId,
    pub offset: isize,
}

/// All that a plan depends on.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Key {
    words: Vec<u64>,
    fragments: Vec<Fragment>,
}

impl Item {
    pub fn arg(&self, position: usize) -> ItemId {
        self.args[position] as ItemId
    }

    pub fn arg_ids(&self) -> impl ExactSizeIterator<Item = ItemId> + Clone + '_ {
        self.args.iter().map(|&arg| arg as ItemId)
    }

    pub fn raw(&self) -> &Raw {
        self.node.value.get().expect("it is a leaf")
    }

    pub fn span(&self) -> std::ops::Range<usize> {
        self.raw().span(self.node.dtype, &self.node.shape)
    }
}

impl Graph {
    /// `writes` are values, which are among `wanted`, with leaves that do not overlap each other.
    /// Gives `None` if it has to be tried again once another thread has finished.
    pub fn new(
        wanted: &[&Arc<Node>],
        writes: &[(&Arc<Node>, &Arc<Node>)],
        may_reuse_memory: bool,
    ) -> Result<Option<Graph>> {
        let expected = wanted.iter().map(|node| node.growth.weight as usize).max().unwrap_or(0);
        let (mut walk, mut roots) =
            (Walk::begin(2 * expected.min(4096) + 8), SmallVec::<[_; 8]>::new());
        for root in wanted {
            let Some(id) = walk.add(root)? else { return Ok(None) };
            roots.push(id);
        }
        let mut destinations = Vec::new();
        for (value, leaf) in writes {
            let Some(value) = walk.add(value)? else { return Ok(None) };
            destinations.push((value, walk.add(leaf)?.expect("a leaf waits for nothing")));
        }
        let (mut items, mut updates) = (walk.end(), false);
        for item in &mut items {
            item.holders = Arc::strong_count(&item.node);
            item.role =
                if item.holders > item.uses as usize + 1 { Role::Held } else { Role::Inner };
            updates |= matches!(item.node.op, Op::Assign(_) | Op::Scatter { .. });
        }
        roots.into_iter().for_each(|root| items[root].role = Role::Wanted);
        let mut graph =
            Graph { items, destinations, targets: Vec::new(), neighbours: SmallVec::new() };
        graph.find_neighbours();
        graph.find_destinations();
        if updates && may_reuse_memory {
            graph.find_owned_memory();
        }
        Ok(Some(graph))
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (ItemId, &Item)> {
        self.items.iter().enumerate().filter(|(_, item)| item.is_leaf)
    }

    fn find_neighbours(&mut self) {
        /// How many of the latest leaves are looked at.
        const RECENT: usize = 8;
        let mut bases = SmallVec::<[ItemId; 16]>::new();
        for (leaf, item) in self.items.iter().enumerate().filter(|(_, item)| item.is_leaf) {
            let (raw, dtype) = (item.raw(), item.node.dtype);
            // Only views of one array can be neighbours.
            if Arc::strong_count(&raw.memory) == 1 || item.node.size() <= SMALL_EXTENT {
                continue;
            }
            let near = |&base: &ItemId| {
                let (other, bytes) = (&self.items[base], dtype.bytes() as isize);
                let gap = raw.address.wrapping_sub(other.raw().address) as isize;
                let steps =
                    raw.strides.iter().map(|stride| stride.unsigned_abs()).filter(|&it| it > 0);
                let is_near = Arc::ptr_eq(&raw.memory, &other.raw().memory)
                    && other.node.dtype == dtype
                    && gap.unsigned_abs()
                        < steps.min().unwrap_or(1).min(SMALL_EXTENT) * dtype.bytes();
                is_near.then(|| Neighbour { leaf, base, offset: gap / bytes })
            };
            match bases.iter().rev().take(RECENT).find_map(near) {
                Some(neighbour) => self.neighbours.push(neighbour),
                None => bases.push(leaf),
            }
        }
    }

    fn find_destinations(&mut self) {
        let mut targets = Vec::new();
        for &(_, region) in &self.destinations {
            let (own, address) = (self.items[region].span(), self.items[region].raw().address);
            for (leaf, item) in self.leaves() {
                if item.span().start < own.end && own.start < item.span().end {
                    let offset = item.raw().address.wrapping_sub(address) as isize;
                    targets.push(Target { leaf, region, offset, is_owned: false });
                }
            }
        }
        self.targets = targets;
    }

    fn find_owned_memory(&mut self) {
        let mut readers: FxHashMap<*const (), SmallVec<[ItemId; 2]>> = FxHashMap::default();
        for (leaf, item) in self.leaves().filter(|(_, item)| item.raw().memory.is_writable) {
            readers.entry(Arc::as_ptr(&item.raw().memory).cast()).or_default().push(leaf);
        }
        let mut targets = Vec::new();
        for leaves in readers.into_values() {
            let (region, first) = (leaves[0], self.items[leaves[0]].raw());
            let is_free = |&leaf: &ItemId| {
                self.items[leaf].role == Role::Inner
                    && self.targets.iter().all(|it| it.leaf != leaf)
            };
            if Arc::strong_count(&first.memory) == leaves.len() && leaves.iter().all(is_free) {
                targets.extend(leaves.iter().map(|&leaf| {
                    let offset =
                        self.items[leaf].raw().address.wrapping_sub(first.address) as isize;
                    Target { leaf, region, offset, is_owned: true }
                }));
            }
        }
        targets.sort_unstable_by_key(|target| target.leaf);
        self.targets.extend(targets);
    }

    /// Whether no handle to any item has been made since the list was.
    pub fn has_same_holders(&self) -> bool {
        let is_same = |item: &Item| {
            item.role == Role::Wanted || Arc::strong_count(&item.node) <= item.holders
        };
        let is_still_owned = |target: &Target| {
            let sharing = self.targets.iter().filter(|other| other.region == target.region);
            Arc::strong_count(&self.items[target.leaf].raw().memory) == sharing.count()
        };
        self.items.iter().all(is_same)
            && self
                .targets
                .iter()
                .filter(|it| it.is_owned && it.leaf == it.region)
                .all(is_still_owned)
    }

    pub fn write_key(&self, key: &mut Key) {
        key.words.clear();
        key.fragments.clear();
        for Item { node, args, is_leaf, role, .. } in &self.items {
            let is_number = matches!(node.op, Op::Scalar(_) | Op::Constant(_));
            let role = if is_number && *role == Role::Held { Role::Inner } else { *role };
            let head = node.dtype as u64 | (role as u64) << 8 | u64::from(*is_leaf) << 16;
            let head = head | (node.shape.len() as u64) << 24 | (args.len() as u64) << 32;
            // The commonest items take no more than two words.
            let (operation, is_brief) = match node.op {
                _ if *is_leaf => (0, false),
                Op::Scalar(_) => (1, true),
                Op::Map(Map::Unary(op)) => (2 | (op as u64) << 8, true),
                Op::Map(Map::Binary(op)) => (3 | (op as u64) << 8, true),
                _ => (0, false),
            };
            key.words.push(head | operation << 48);
            for pair in args.chunks(2) {
                key.words.push(u64::from(pair[0]) << 32 | u64::from(pair[pair.len() - 1]));
            }
            if is_brief {
                continue;
            }
            if *is_leaf || matches!(node.op, Op::Iota | Op::Reshape) {
                node.shape.iter().for_each(|&extent| key.words.push(extent as u64));
            }
            match node.value.get().filter(|_| *is_leaf) {
                Some(raw) => raw.strides.iter().for_each(|&stride| key.words.push(stride as u64)),
                None => node.op.hash(key),
            }
            if let (false, Op::Call(fragment, _)) = (is_leaf, &node.op) {
                key.fragments.push(fragment.clone());
            }
        }
        key.words.push(u64::MAX);
        (&self.destinations, &self.targets, &self.neighbours).hash(key);
    }
}

impl Key {
    pub fn size(&self) -> usize {
        self.words.len()
    }
}

/// What a value hashes spells it out, so as a hasher a key records values in full.
impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.words.extend(bytes.chunks(8).map(|chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            u64::from_le_bytes(word)
        }));
    }

    fn write_usize(&mut self, word: usize) {
        self.words.push(word as u64);
    }

    fn write_isize(&mut self, word: isize) {
        self.words.push(word as u64);
    }

    fn write_u64(&mut self, word: u64) {
        self.words.push(word);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared, not finished")
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(bytemuck::cast_slice(&self.words));
    }
}
