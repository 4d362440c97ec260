//! Lookups whose indices differ only by literals are a *group*, such as the columns of a matrix or
//! the points of a stencil. Where lanes are a constant stride apart, a group is checked, prefetched
//! and loaded as one. So are the merges that overwrite a vecmerger, when the last has its item.
//!
//! The members of a group are in one region, so a row that runs one of them runs them all.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Schedules;
use spelter_ir::{
    Access, BuilderType, Function, Lineage, Linear, Monoid, Op, Region, Value, deeper,
};

use super::mergers::Merger;
use super::steps::PREFETCH_BYTES;
use super::{Lower, Words};
use crate::emit::{Form, Val};
use crate::layout::word_types;
use crate::operators;

/// The members of a group are fewer than 2 to this power elements apart.
const SPREAD_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct Groups<'a> {
    /// The literal and the node of each member.
    members: Vec<Vec<(i64, Value)>>,
    /// For each group, how many its region has.
    neighbours: Vec<usize>,
    /// The group and the literal of each node.
    places: FxHashMap<Value, (usize, i64)>,
    /// See [`Schedule::stretches`](spelter_ir::schedule::Schedule::stretches), for each member.
    stretches: FxHashMap<Value, &'a [Value]>,
}

impl<'a> Groups<'a> {
    pub fn of(f: &Function, lineage: &Lineage, schedules: &'a Schedules) -> Groups<'a> {
        let mut groups = Groups::default();
        groups.survey(f, lineage, f.body());
        for stretch in schedules.values().flat_map(|schedule| &schedule.stretches) {
            groups.stretches.extend(stretch.iter().map(|&merge| (merge, &stretch[..])));
        }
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
            let area = literal.wrapping_add(1 << (SPREAD_BITS - 1)) >> SPREAD_BITS;
            let number = *numbers.entry((vector, terms, area)).or_insert_with(|| {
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

    /// Merges for each running row, if the merge is one of a stretch. `words` are the vecmerger's.
    pub(super) fn merge_in_stretch(
        &mut self,
        merge: Value,
        words: &[Val<'e>],
        item: &[Val<'e>],
    ) -> bool {
        let Some(&members) = self.module.groups.stretches.get(&merge) else { return false };
        let is_end = merge == members[0] || merge == members[members.len() - 1];
        if let Some(span) = self.blame(merge).filter(|_| is_end) {
            self.check_index(item[0], words[0], span);
        }
        self.waiting.insert(merge, item.to_vec());
        if members.iter().all(|&member| member <= merge) {
            let take = |member| self.waiting.remove(member).expect("it came before");
            let items: Vec<Words> = members.iter().map(take).collect();
            let merger = Merger::of(self.f.ty(merge).as_builder().expect("it is a vecmerger"));
            let op = merger.basic().expect("it has an operator").binary();
            for (word, &scalar) in (1..).zip(&merger.fields) {
                let values: Words = items.iter().map(|item| item[word]).collect();
                let combine = |a, b| operators::binary(op, scalar, a, b);
                words[word].first().combine_stretches(scalar, items[0][0], &values, combine);
            }
        }
        true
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
                items
                    .iter()
                    .for_each(|item| self.overwrite(merge, *column, scalar, item[0], item[word]));
            }
        }
    }
}
