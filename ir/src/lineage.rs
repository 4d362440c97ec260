//! Follows builders through structs, merges, branches and loops, back to where each began.

use rustc_hash::FxHashMap;

use crate::{Function, Op, Region, Type, Value, deeper};

/// One of the [leaves](Type::leaves) of a value that is not itself a `Struct` or a `Field`, so two
/// ways of reaching the same part of a struct give equal leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Leaf {
    pub value: Value,
    pub index: usize,
}

impl Function {
    /// Leaf number `index` of `value`.
    pub fn leaf(&self, mut value: Value, mut index: usize) -> Leaf {
        loop {
            match (self.op(value), self.args(value)) {
                // A loop may have hundreds of builders, each of which is followed many times.
                (Op::Field(field), &[whole]) if self.is_flat[whole.index()] => {
                    (value, index) = (whole, *field as usize)
                }
                (Op::Struct, fields) if self.is_flat[value.index()] => {
                    (value, index) = (fields[index], 0)
                }
                (Op::Field(field), &[whole]) => {
                    let before = &self.ty(whole).fields()[..*field as usize];
                    index += before.iter().map(Type::leaf_count).sum::<usize>();
                    value = whole;
                }
                (Op::Struct, fields) => {
                    for &field in fields {
                        value = field;
                        let Some(rest) = index.checked_sub(self.ty(field).leaf_count()) else {
                            break;
                        };
                        index = rest;
                    }
                }
                _ => return Leaf { value, index },
            }
        }
    }

    /// The positions of the builders among the leaves of `value`.
    pub fn builder_positions(&self, value: Value) -> Vec<usize> {
        if !self.ty(value).holds_builder() {
            return Vec::new();
        }
        let leaves = self.ty(value).leaves();
        (0..leaves.len()).filter(|&index| leaves[index].as_builder().is_some()).collect()
    }
}

/// Which builder each builder value is a later state of.
#[derive(Default)]
pub struct Lineage {
    origins: FxHashMap<Leaf, Leaf>,
    /// For a loop's parameter that the body hands back, the origin of what the loop was given.
    entries: FxHashMap<Leaf, Leaf>,
}

impl Lineage {
    pub fn of(f: &Function) -> Lineage {
        let mut lineage = Lineage::default();
        lineage.trace(f, f.body());
        lineage
    }

    /// The earliest state of a builder within the loop body that holds it: a `New` node, a loop's
    /// parameter, or a branch or loop that picks between builders at run time.
    pub fn origin(&self, leaf: Leaf) -> Leaf {
        self.origins.get(&leaf).copied().unwrap_or(leaf)
    }

    /// The builder's origin in the current loop body, then in each enclosing one that passed it in.
    pub fn origins(&self, leaf: Leaf) -> impl Iterator<Item = Leaf> + '_ {
        std::iter::successors(Some(self.origin(leaf)), |origin| self.entries.get(origin).copied())
    }

    /// Which leaf of a loop's builder parameter `own` this is a later state of, at any depth.
    pub fn position_in(&self, own: Value, leaf: Leaf) -> Option<usize> {
        self.origins(leaf).find(|origin| origin.value == own).map(|origin| origin.index)
    }

    /// Whether a loop's body gives back a later state of the builder it took at `position`.
    pub fn hands_back(&self, f: &Function, body: Region, position: usize) -> bool {
        self.origin(f.leaf(f.result(body), position)) == f.leaf(f.params(body)[0], position)
    }

    fn trace(&mut self, f: &Function, region: Region) {
        for &value in f.nodes(region) {
            for &inner in f.op(value).regions() {
                deeper(|| self.trace(f, inner));
            }
            if matches!(f.op(value), Op::Struct | Op::Field(_) | Op::New(_)) {
                continue;
            }
            for index in f.builder_positions(value) {
                let given = self.origins_through(f, value, index);
                self.origins.extend(given.map(|origin| (Leaf { value, index }, origin)));
            }
        }
    }

    fn origins_through(&mut self, f: &Function, value: Value, index: usize) -> Option<Leaf> {
        let origin = |source: Value| self.origin(f.leaf(source, index));
        match *f.op(value) {
            Op::If { branches, .. } => {
                let [yes, no] = branches.map(|branch| origin(f.result(branch)));
                (yes == no).then_some(yes)
            }
            Op::For(body) | Op::Iterate(body) => {
                let given = self.hands_back(f, body, index).then(|| origin(f.args(value)[0]))?;
                self.entries.insert(f.leaf(f.params(body)[0], index), given);
                Some(given)
            }
            _ => Some(origin(f.args(value)[0])),
        }
    }
}
