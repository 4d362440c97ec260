//! The kernels that combine a stage's listed items into a vecmerger or a table.
//!
//! They use no atomics, so any monoid works and a run repeats bit for bit. In each round a workgroup
//! takes one item for each thread. The first thread with a given slot combines all that slot's items.

use std::ops::Range;

use spelter_ir::{BuilderType, MergeOp, Scalar};
use spelter_runtime::device::stage::{List, Target};

use super::super::mergers::Merger;
use super::super::tables::tag_of;
use super::super::{Lower, Module, Words, frame, get, set};
use super::folds::Folds;
use super::{header, own_words, results, share};
use crate::emit::{Place, Val};
use crate::layout::word_types;
use crate::operators;

/// A vecmerger's index or a table's tag and key, and then the value.
pub(super) fn item_types(ty: &BuilderType) -> Vec<Scalar> {
    word_types(&ty.item())
}

/// An item as it is listed.
pub(super) fn listed<'e>(ty: &BuilderType, item: &[Val<'e>]) -> Words<'e> {
    let is_table = matches!(ty, BuilderType::Table(..));
    [&[if is_table { tag_of(item[0]) } else { item[0] }], &item[1..]].concat()
}

/// Where the value begins among an item's words.
fn value_start(ty: &BuilderType) -> usize {
    item_types(ty).len() - Merger::of(ty).fields.len()
}

fn row<'e>(ty: &BuilderType, rows: Val<'e>, number: Val<'e>) -> Place<'e> {
    (rows + number * (8 * item_types(ty).len()) as i64).place()
}

/// The words of a table's key, each as an `i64`.
fn key<'e>(ty: &BuilderType, item: &[Val<'e>]) -> Words<'e> {
    let typed = item_types(ty).into_iter().zip(item).take(value_start(ty)).skip(1);
    typed.map(|(scalar, &word)| operators::cast(scalar, Scalar::I64, word)).collect()
}

impl<'a> Module<'a> {
    /// `columns` are those of the stage that are a vecmerger's.
    pub(super) fn list(&mut self, ty: &'a BuilderType, columns: Range<usize>) -> List {
        List {
            item_words: item_types(ty).len() as u64,
            apply: self.kernel(3, |lower| lower.apply_items(ty)),
            fold: self.kernel(2 + columns.len(), |lower| lower.fold_slots(ty)),
            target: match ty {
                BuilderType::VecMerger(..) => Target::Vector(columns),
                _ => Target::Table {
                    key_words: value_start(ty) - 1,
                    ranges: self.kernel(2, |lower| lower.key_ranges(ty)),
                },
            },
        }
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// `item` with the value of `earlier` combined into it, unless that is an empty slot.
    fn after(&mut self, ty: &'a BuilderType, earlier: &[Val<'e>], item: &[Val<'e>]) -> Words<'e> {
        let start = value_start(ty);
        self.guarded(Some(earlier[0].ne(0)), item, |lower| {
            [&earlier[..start], &lower.combine(&Merger::of(ty), &earlier[start..], &item[start..])]
                .concat()
        })
    }

    pub(super) fn add_to_slot(
        &mut self,
        ty: &'a BuilderType,
        slots: Val<'e>,
        slot: Val<'e>,
        item: &[Val<'e>],
    ) {
        let (place, mut item) = (row(ty, slots, slot), item.to_vec());
        if let BuilderType::VecMerger(..) = ty {
            item[0] = self.e.word(1);
        }
        frame::store(place, &self.after(ty, &frame::load(place, &item_types(ty)), &item));
    }

    /// Its words are the number of slots, and the least value and the stride of each word of a key.
    fn apply_items(&mut self, ty: &'a BuilderType) {
        let (e, thread, start) = (self.e, self.e.thread(), value_start(ty));
        let ([first, end], own) = (share(e), |at: usize| own_words(e).word(at).load_word());
        let slots = row(ty, e.param(2), e.group() * own(0)).address();
        let load = |number| frame::load(row(ty, e.param(1), number), &item_types(ty));
        e.stride([first, end, e.threads()], |round, _| {
            let count = (end - round).lesser(e.threads());
            let item = load(round + thread.lesser(count - 1));
            let offsets = key(ty, &item)
                .into_iter()
                .enumerate()
                .map(|(at, word)| (word - own(1 + 2 * at)) * own(2 + 2 * at));
            let slot = offsets.reduce(|a, b| a + b).unwrap_or(if let BuilderType::Table(..) = ty {
                e.word(0)
            } else {
                item[0]
            });
            e.share(&[slot]);
            e.barrier();
            let is_alike = |other| e.shared(&[slot], other)[0].eq(slot);
            let earliest = e.variable(e.word(0));
            e.repeat(|| {
                e.break_if(is_alike(earliest.get()));
                earliest.set(earliest.get() + 1);
            });
            self.attempt(|lower| {
                e.when(earliest.get().eq(thread) & thread.lt(count), || {
                    let value = lower.variables(&item[start..]);
                    e.count(thread + 1, count, 1, |other| {
                        e.when(is_alike(other), || {
                            set(
                                &value,
                                &lower.combine(
                                    &Merger::of(ty),
                                    &get(&value),
                                    &load(round + other)[start..],
                                ),
                            )
                        })
                    });
                    lower.add_to_slot(ty, slots, slot, &[&item[..start], &get(&value)].concat());
                });
                Words::new()
            });
            e.barrier();
        });
    }

    /// Its rows are the slots, and its words the number of copies and each column's offset.
    fn fold_slots(&mut self, ty: &'a BuilderType) {
        let (e, types, merger) = (self.e, item_types(ty), Merger::of(ty));
        let ([first, end], own) = (share(e), |at: usize| own_words(e).word(at).load_word());
        let slots = header(e, spelter_runtime::device::stage::frame::END);
        self.attempt(|lower| {
            e.stride([first + e.thread(), end, e.threads()], |slot, _| {
                let load =
                    |copy: Val<'e>| frame::load(row(ty, e.param(1), copy * slots + slot), &types);
                let total = lower.variables(&load(e.word(0)));
                e.count(e.word(1), own(0), 1, |copy| {
                    let later = load(copy);
                    e.when(later[0].ne(0), || set(&total, &lower.after(ty, &get(&total), &later)));
                });
                let total = get(&total);
                match ty {
                    BuilderType::VecMerger(..) => e.when(total[0].ne(0), || {
                        let columns: Words = (0..merger.fields.len())
                            .map(|at| e.param(2 + at as u8) + own(1 + at))
                            .collect();
                        lower.merge_at(
                            &merger,
                            columns.iter().map(|column| column.at(slot)),
                            &total[1..],
                        );
                    }),
                    _ => frame::store(row(ty, e.param(1), slot), &total),
                }
            });
            Words::new()
        });
    }

    fn key_ranges(&mut self, ty: &'a BuilderType) {
        let (e, words) = (self.e, 2 * (value_start(ty) - 1));
        let folds =
            Folds::of_integers([MergeOp::Min, MergeOp::Max].into_iter().cycle().take(words));
        let (empty, [first, end]) = (self.empty_folds(&folds), share(e));
        let ends = self.variables(&empty);
        e.stride([first + e.thread(), end, e.threads()], |number, _| {
            let key = key(ty, &frame::load(row(ty, e.param(1), number), &item_types(ty)));
            set(
                &ends,
                &self.join(
                    &folds,
                    &get(&ends),
                    &Vec::from_iter(key.into_iter().flat_map(|word| [word; 2])),
                ),
            );
        });
        let [_, all] = self.scan_threads(&folds, &get(&ends));
        e.when(e.thread().eq(0), || folds.store(results(e, 0, words), &all));
    }
}
