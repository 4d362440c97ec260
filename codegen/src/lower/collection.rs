//! Frees vectors that nothing will read again: in loops that make them, and between stages.

use rustc_hash::FxHashMap;
use spelter_ir::{BuilderType, Function, Leaf, Op, Type, Value};
use spelter_runtime::{Context, Shape, calls};

use super::vectors::advance;
use super::{Lower, Words, frame, get};
use crate::emit::{Slot, Val};
use crate::layout::{leaf_words, shapes};

/// Frees what a loop allocated and its state does not reach.
pub(super) struct Collector<'e> {
    owner: Value,
    initial: Words<'e>,
    mark: Val<'e>,
    /// The size of the heap at which to collect.
    due: Slot<'e>,
}

/// Vectors that are still needed.
#[derive(Default)]
struct Roots<'e> {
    shapes: Vec<Shape>,
    words: Words<'e>,
}

impl<'e> Roots<'e> {
    fn add_vector(&mut self, element: &Type, length: Val<'e>, columns: &[Val<'e>]) {
        self.shapes.push(Shape::Vector(shapes(element)));
        self.words.push(length);
        self.words.extend(columns);
    }

    /// `old_rows` of an appender were there before the mark. They hold nothing newer, and may be
    /// another thread's to write.
    fn add(&mut self, leaf: &Type, words: &[Val<'e>], old_rows: Val<'e>) {
        match (leaf.element(), leaf.as_builder()) {
            (Some(element), _) | (_, Some(BuilderType::VecMerger(element, _))) => {
                self.add_vector(element, words[0], &words[1..])
            }
            (_, Some(BuilderType::Appender(element))) => {
                self.add_vector(element, old_rows.with_bits(0), &words[2..]);
                self.add_vector(
                    element,
                    words[1] - old_rows,
                    &advance(element, &words[2..], old_rows),
                );
            }
            (_, Some(BuilderType::Merger(element, _))) if holds_vector(element) => {
                leaf_words(element).for_each(|(leaf, own)| self.add(leaf, &words[own], old_rows));
            }
            _ => {}
        }
    }
}

/// Whether a leaf's words may point into the heap.
fn holds_memory(leaf: &Type) -> bool {
    match leaf.as_builder() {
        Some(BuilderType::Merger(element, _)) => holds_vector(element),
        _ => leaf.as_scalar().is_none(),
    }
}

fn holds_vector(ty: &Type) -> bool {
    ty.any_leaf(&|leaf| leaf.element().is_some())
}

/// A table's slots are not traced, so nothing is freed while one holds vectors.
fn hides_vectors(leaf: &Type) -> bool {
    matches!(leaf.as_builder(), Some(BuilderType::Table(entry, ..)) if holds_vector(entry))
}

/// Whether a node puts in a table a vector that may be in the heap. Part of an argument is not.
fn hides_own_vector(f: &Function, value: Value) -> bool {
    let is_argument = |vector: Value| {
        *f.op(vector) == Op::Slice && f.params(f.body()).contains(&f.args(vector)[0])
    };
    *f.op(value) == Op::Merge && hides_vectors(f.ty(value)) && {
        let item = f.args(value)[1];
        let mut leaves = f.ty(item).leaves().into_iter().enumerate();
        leaves.any(|(index, leaf)| holds_vector(leaf) && !is_argument(f.leaf(item, index).value))
    }
}

/// For each leaf that is read, the position in the program's body of the last node that does so.
pub(super) fn last_uses(f: &Function) -> FxHashMap<Leaf, usize> {
    let mut last_uses = FxHashMap::default();
    let mut used = |value: Value, position: usize| {
        let value = if *f.op(value) == Op::Strided { f.args(value)[0] } else { value };
        last_uses
            .extend((0..f.ty(value).leaf_count()).map(|index| (f.leaf(value, index), position)));
    };
    for (position, &top) in f.nodes(f.body()).iter().enumerate() {
        let mut visit = |value: Value| {
            // A struct only names its fields. One of them may be a builder that is long used up.
            if !matches!(f.op(value), Op::Struct | Op::Field(_)) {
                let results = f.op(value).regions().iter().map(|&region| f.result(region));
                f.args(value).iter().copied().chain(results).for_each(|arg| used(arg, position));
            }
        };
        visit(top);
        f.op(top).regions().iter().for_each(|&region| f.walk(region, &mut visit));
    }
    used(f.result(f.body()), usize::MAX);
    last_uses
}

/// The code of a collection lists all that survives it, so it waits for one death in this many.
const SURVIVORS_PER_DEATH: usize = 16;

/// The vectors and builders that the program's body has made.
#[derive(Default)]
pub(super) struct Made {
    /// Those that may be read again, with their last uses.
    alive: Vec<(Leaf, usize)>,
    /// How many vectors have been read for the last time, and not yet freed.
    deaths: usize,
}

impl<'e> Lower<'e, '_, '_> {
    /// Starts to watch a loop, if its body makes vectors.
    pub(super) fn collector(&self, owner: Value, initial: &[Val<'e>]) -> Option<Collector<'e>> {
        let allocates = |value| {
            use Op::*;
            matches!(self.f.op(value), New(_) | Vector(_) | Index | Order { .. } | Sorted { .. })
                && self.f.ty(value).any_leaf(&holds_memory)
                || super::foreign::allocates(self.f, value)
        };
        let hides = self.f.ty(owner).any_leaf(&hides_vectors)
            && self.f.any_within(owner, &|value| hides_own_vector(self.f, value));
        let is_traceable = !self.e.has_lanes() && !hides;
        (is_traceable && self.f.any_within(owner, &allocates)).then(|| Collector {
            owner,
            initial: initial.to_vec(),
            mark: self.context(Context::HEAP_MARK).load_word(),
            due: self.e.variable(
                self.context(Context::HEAP_BYTES).load_word() + Context::COLLECTION_STEP as i64,
            ),
        })
    }

    pub(super) fn collect_if_due(&mut self, collector: &Collector<'e>, state: &[Slot<'e>]) {
        let is_due = self.context(Context::HEAP_BYTES).load_word().gt(collector.due.get());
        self.e.rarely(is_due, || self.collect(collector, state));
    }

    pub(super) fn collect(&mut self, collector: &Collector<'e>, state: &[Slot<'e>]) {
        let (f, state, mut roots) = (self.f, get(state), Roots::default());
        let body = f.op(collector.owner).regions()[0];
        for (index, (leaf, words)) in leaf_words(f.ty(collector.owner)).enumerate() {
            let grows = matches!(leaf.as_builder(), Some(BuilderType::Appender(_)))
                && self.module.lineage.hands_back(f, body, index);
            let old_rows = if grows { collector.initial[words.start + 1] } else { self.e.word(0) };
            roots.add(leaf, &state[words], old_rows);
        }
        collector.due.set(self.free_all_but(roots, collector.mark));
    }

    /// Before `next` in the program's body allocates, frees what has been read for the last time.
    pub(super) fn free_dead_vectors(&mut self, made: &mut Made, position: usize, next: Value) {
        let f = self.f;
        let leaves = f.ty(next).leaves();
        if matches!(f.op(next), Op::Struct | Op::Field(_) | Op::Range | Op::Strided)
            || !leaves.iter().copied().any(holds_memory)
        {
            return;
        }
        let may_collect = !f.op(next).regions().is_empty();
        if may_collect {
            let is_vector = |(leaf, _): &(Leaf, usize)| {
                f.ty(leaf.value).leaves()[leaf.index].element().is_some()
            };
            let dead = made.alive.extract_if(.., |&mut (_, last_use)| last_use < position);
            made.deaths += dead.filter(is_vector).count();
        }
        let is_hidden =
            |(leaf, _): &(Leaf, usize)| hides_vectors(f.ty(leaf.value).leaves()[leaf.index]);
        if may_collect
            && made.deaths > made.alive.len() / SURVIVORS_PER_DEATH
            && !made.alive.iter().any(is_hidden)
        {
            made.deaths = 0;
            let mut roots = Roots::default();
            for (leaf, _) in &made.alive {
                let (ty, words) =
                    leaf_words(f.ty(leaf.value)).nth(leaf.index).expect("it is a leaf");
                roots.add(ty, &self.values[&leaf.value][words], self.e.word(0));
            }
            self.free_all_but(roots, self.e.word(0));
        }
        for index in (0..leaves.len()).filter(|&index| holds_memory(leaves[index])) {
            let leaf = Leaf { value: next, index };
            made.alive.push((leaf, self.module.last_uses.get(&leaf).copied().unwrap_or(0)));
        }
    }

    fn free_all_but(&mut self, roots: Roots<'e>, mark: Val<'e>) -> Val<'e> {
        let (e, place) = (self.e, self.e.scratch(8 * roots.words.len()));
        frame::store(place, &roots.words);
        e.call(
            e.address(calls::collect as *const ()),
            &[e.param(0), self.pin(roots.shapes), place.address(), mark],
        )
    }
}
