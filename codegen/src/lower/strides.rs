//! Lookups whose indices differ only by literals are a *group*, such as the columns of a matrix or
//! the points of a stencil. Where lanes are a constant stride apart, a group is checked, prefetched
//! and loaded as one. So are the merges that overwrite a vecmerger, when the last has its item.
//!
//! The members of a group are in one region, so a row that runs one of them runs them all.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter_ir::{
    Access, BinaryOp, BuilderType, Function, Lineage, Monoid, Op, Region, Value, deeper,
};

use super::steps::PREFETCH_BYTES;
use super::{Lower, Words};
use crate::emit::{Form, Val};
use crate::layout::word_types;

/// How deep an index's arithmetic is looked into.
const MAX_DEPTH: u32 = 6;
/// The members of a group are fewer than 2 to this power elements apart.
const SPREAD_BITS: u32 = 16;

/// An index as a sum of multiples of values, and a literal. All arithmetic wraps.
#[derive(Default)]
struct Linear {
    terms: SmallVec<[(Value, i64); 4]>,
    literal: i64,
}

impl Linear {
    fn of(f: &Function, index: Value) -> Linear {
        let mut linear = Linear::default();
        linear.add(f, index, 1, MAX_DEPTH);
        linear.terms.sort_unstable();
        linear
    }

    fn add(&mut self, f: &Function, value: Value, factor: i64, depth: u32) {
        let number = |value| f.literal(value).map(|literal| literal.bits() as i64);
        if let Some(number) = number(value) {
            self.literal = self.literal.wrapping_add(factor.wrapping_mul(number));
            return;
        }
        let mut add = |term, by: i64| self.add(f, term, factor.wrapping_mul(by), depth - 1);
        match (f.op(value), f.args(value), depth) {
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), &[a, b], 1..) => {
                add(a, 1);
                add(b, if *op == BinaryOp::Add { 1 } else { -1 });
            }
            (Op::Binary(BinaryOp::Mul), &[a, b], 1..) if let Some(by) = number(b) => add(a, by),
            (Op::Binary(BinaryOp::Mul), &[a, b], 1..) if let Some(by) = number(a) => add(b, by),
            _ => self.terms.push((value, factor)),
        }
    }
}

#[derive(Default)]
pub(super) struct Groups {
    /// The literal and the node of each member.
    members: Vec<Vec<(i64, Value)>>,
    /// For each group, how many its region has.
    neighbours: Vec<usize>,
    /// The group and the literal of each node.
    places: FxHashMap<Value, (usize, i64)>,
}

impl Groups {
    pub fn of(f: &Function, lineage: &Lineage) -> Groups {
        let mut groups = Groups::default();
        groups.survey(f, lineage, f.body());
        groups
    }

    fn survey(&mut self, f: &Function, lineage: &Lineage, region: Region) {
        let mut numbers = FxHashMap::default();
        for &value in f.nodes(region) {
            f.op(value)
                .regions()
                .iter()
                .for_each(|&inner| deeper(|| self.survey(f, lineage, inner)));
            let overwrites =
                matches!(f.ty(value).as_builder(), Some(BuilderType::VecMerger(_, Monoid::Last)));
            let (vector, index) = match (f.op(value), f.args(value)) {
                (Op::Lookup, &[vector, index]) => (f.leaf(vector, 0), index),
                (Op::Merge, &[builder, item]) if overwrites && *f.op(item) == Op::Struct => {
                    (lineage.origin(f.leaf(builder, 0)), f.args(item)[0])
                }
                _ => continue,
            };
            let Linear { terms, literal } = Linear::of(f, index);
            let stretch = literal.wrapping_add(1 << (SPREAD_BITS - 1)) >> SPREAD_BITS;
            let number = *numbers.entry((vector, terms, stretch)).or_insert_with(|| {
                self.members.push(Vec::new());
                self.members.len() - 1
            });
            self.members[number].push((literal, value));
            self.places.insert(value, (number, literal));
        }
        self.neighbours.resize(self.members.len(), 0);
        numbers.values().for_each(|&number| self.neighbours[number] = numbers.len());
    }

    /// Whether a node is the first of its group to run.
    fn leads(&self, node: Value) -> bool {
        self.members[self.places[&node].0][0].1 == node
    }

    /// How many groups a node's region has.
    fn beside(&self, node: Value) -> usize {
        self.neighbours[self.places[&node].0]
    }

    /// The members of a node's group, with how far each is past it, in rising order.
    fn around(&self, node: Value) -> Vec<(i64, Value)> {
        let Some(&(number, own)) = self.places.get(&node) else { return vec![(0, node)] };
        let relative = |&(literal, member): &(i64, Value)| (literal.wrapping_sub(own), member);
        let mut members: Vec<_> = self.members[number].iter().map(relative).collect();
        members.sort_unstable();
        members
    }
}

impl<'e> Lower<'e, '_, '_> {
    /// A lookup's words, if its group is loaded as one.
    pub(super) fn lookup_in_group(&mut self, lookup: Value) -> Option<Words<'e>> {
        if let Some(words) = self.waiting.remove(&lookup) {
            return Some(words);
        }
        let (f, vector) = (self.f, self.f.args(lookup)[0]);
        let index = self.scalar(f.args(lookup)[1]);
        let stride = index.form.stride().filter(|&stride| stride != 0)?;
        let words = self.words(vector);
        if self.e.mask().is_some() || words.iter().any(|word| word.form.varies()) {
            return None;
        }
        // Neighbouring rows share no shuffles, so each member is loaded only when it is needed.
        if stride == 1 && !self.module.groups.leads(lookup) {
            return None;
        }
        let members = self.module.groups.around(lookup);
        let mut offsets: Vec<i64> = members.iter().map(|&(offset, _)| offset).collect();
        offsets.dedup();
        let place = |(scalar, column): (_, &Val<'e>)| (scalar, column.first().at(index.first()));
        let places: Vec<_> =
            word_types(self.element_type(vector)).into_iter().zip(&words[1..]).map(place).collect();
        // An inner loop leaves for other memory before it gets that far.
        if self.e.loop_depth() == 1 {
            let distance = PREFETCH_BYTES / self.module.groups.beside(lookup).clamp(2, 8);
            for &(scalar, place) in &places {
                place.prefetch_strided(scalar, stride, &offsets, distance);
            }
        }
        if stride == 1 {
            return None;
        }
        if f.access(vector) == Access::Checked {
            for (offset, member) in [members[0], members[members.len() - 1]] {
                self.check_index(index + offset, words[0], f.span(member));
            }
        }
        let columns: Vec<Vec<Val>> = places
            .iter()
            .map(|&(scalar, place)| place.load_strided(scalar, stride, &offsets))
            .collect();
        for (offset, member) in members {
            let position = offsets.partition_point(|&other| other < offset);
            self.waiting.insert(member, columns.iter().map(|all| all[position]).collect());
        }
        self.waiting.remove(&lookup)
    }

    /// Overwrites an element of `columns` for each running row. The item's first word is its index.
    pub(super) fn store_in_group(&mut self, merge: Value, columns: &[Val<'e>], item: &[Val<'e>]) {
        self.waiting.insert(merge, item.to_vec());
        let members = self.module.groups.around(merge);
        if members.iter().any(|&(_, member)| member > merge) {
            return;
        }
        let take =
            |(offset, member)| (offset, self.waiting.remove(&member).expect("it came before"));
        let (offsets, items): (Vec<i64>, Vec<Words>) = members.into_iter().map(take).unzip();
        let element = self.f.ty(merge).as_builder().expect("it is a vecmerger").element();
        for (word, (column, scalar)) in (1..).zip(columns.iter().zip(word_types(element))) {
            let place = column.first().at(item[0].first());
            if let (Form::Strided(_, stride), None) = (item[0].form, self.e.mask())
                && place.stores_strided(scalar, stride.into(), &offsets)
            {
                let values: Words = items.iter().map(|item| item[word]).collect();
                place.store_strided(scalar, stride.into(), &offsets, &values);
            } else {
                items.iter().for_each(|item| column.first().store_at(scalar, item[0], item[word]));
            }
        }
    }
}
