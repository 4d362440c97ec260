//! In a lane step, the mergers of an operator that only the loop's body itself merges into.
//!
//! Each has one register for a word, however long a round is, so that many fit. A scan's merger has
//! such a total too, and beside it a prefix of the items that is worked out within registers. The
//! total is thus the same whether or not the rest of the body runs, which lets threads share a scan.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{MergeOp, Op, Scalar, Type, Value};
use spelter_runtime::Context;

use super::mergers::Merger;
use super::{Lower, Words, frame, get, select, set};
use crate::emit::{Form, Slot, Val};
use crate::layout::{leaf_words, word_types};
use crate::operators;

#[derive(Default)]
pub(super) struct Totals<'e, 'a> {
    /// By the position of their first word in the loop's state.
    pub all: FxHashMap<usize, Total<'e, 'a>>,
    /// That position, for each node that merges into one.
    sites: FxHashMap<Value, usize>,
    /// Where the scans' totals may be wanted alone: a scalar mask that is true if they are not.
    runs_in_full: Option<Val<'e>>,
}

pub(super) struct Total<'e, 'a> {
    merger: Merger<'a>,
    op: MergeOp,
    pub slots: Vec<Slot<'e>>,
    /// For each field of a scan's merger.
    prefixes: Vec<Prefix<'e>>,
}

struct Prefix<'e> {
    /// The result at the end of the last round.
    carry: Slot<'e>,
    /// A float sum keeps apart what came before the step, so that small items still count.
    settled: Option<Val<'e>>,
}

impl<'e> Prefix<'e> {
    /// The words of the merger's field, with `recent` for the carry.
    fn words(&self, recent: Val<'e>) -> impl Iterator<Item = Val<'e>> + use<'e> {
        std::iter::once(recent).chain(self.settled)
    }
}

impl<'e> Total<'e, '_> {
    fn begin_scan(&mut self, so_far: Words<'e>) {
        let prefix = |word: Val<'e>| match self.op == MergeOp::Add && word.kind.is_float() {
            true => Prefix { carry: word.e.variable(word.with_bits(0)), settled: Some(word) },
            false => Prefix { carry: word.e.variable(word), settled: None },
        };
        self.prefixes = so_far.into_iter().map(prefix).collect();
    }
}

impl Totals<'_, '_> {
    pub fn takes(&self, merge: Value) -> bool {
        self.sites.contains_key(&merge)
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// `given` is the loop's state as the step was given it.
    pub(super) fn begin_totals(&mut self, for_loop: Value, given: &[Val<'e>]) {
        let (e, f, schedule) = (self.e, self.f, self.schedule(for_loop));
        let (body, leaves) =
            (f.op(for_loop).regions()[0], Vec::from_iter(leaf_words(f.ty(for_loop))));
        let own_leaf = |merge| self.module.lineage.position_in(f.params(body)[0], f.leaf(merge, 0));
        let (mut sites, mut nested) = (Vec::new(), FxHashSet::default());
        for &value in f.nodes(body) {
            if *f.op(value) == Op::Merge {
                sites.extend(own_leaf(value).map(|leaf| (value, leaf)));
            }
            for &inner in f.op(value).regions() {
                f.walk(inner, &mut |node| {
                    nested.extend((*f.op(node) == Op::Merge).then(|| own_leaf(node)).flatten())
                });
            }
        }
        let is_shared = schedule.threads.is_some()
            && schedule.scan.as_ref().is_some_and(|scan| scan.for_totals.is_some());
        self.totals.runs_in_full =
            is_shared.then(|| self.context(Context::SCAN_START).load_word().ne(0));
        for (merge, leaf) in sites.into_iter().filter(|(_, leaf)| !nested.contains(leaf)) {
            let (ty, words) = leaves[leaf].clone();
            let Some((merger, _)) = Merger::within(ty).next() else { continue };
            let Some(op) = merger.basic() else { continue };
            self.totals.sites.insert(merge, words.start);
            if self.totals.all.contains_key(&words.start) {
                continue;
            }
            let slots =
                self.empty_merger(&merger).into_iter().map(|word| e.variable(word.single()));
            let mut total = Total { slots: slots.collect(), merger, op, prefixes: Vec::new() };
            if schedule.scan.as_ref().is_some_and(|scan| scan.merges.contains(&merge)) {
                let mut so_far = total.merger.result(&given[words.clone()]);
                if schedule.threads.is_some() {
                    so_far = self.after_earlier_pieces(&total.merger, ty, words.start, so_far);
                }
                total.begin_scan(so_far);
            }
            self.totals.all.insert(words.start, total);
        }
    }

    /// In a stage, a merger's result with that of the pieces before. It starts at `word` of the state.
    fn after_earlier_pieces(
        &mut self,
        merger: &Merger<'a>,
        ty: &Type,
        word: usize,
        own: Words<'e>,
    ) -> Words<'e> {
        let (e, start) = (self.e, self.context(Context::SCAN_START).load_word());
        let result: Vec<_> = own.iter().map(|&word| e.variable(word)).collect();
        e.when(start.ne(0), || {
            let earlier = merger.result(&frame::load(start.place().word(word), &word_types(ty)));
            set(&result, &self.combine(merger, &earlier, &own));
        });
        get(&result)
    }

    /// For a loop within a nest, which is given `builder`. Its scans need no totals beside them.
    pub(super) fn begin_nested_scans(&mut self, for_loop: Value, builder: &[Val<'e>]) {
        let (f, scan) = (self.f, self.schedule(for_loop).scan.as_ref());
        for &merge in scan.iter().flat_map(|scan| &scan.merges) {
            let param = f.params(f.op(for_loop).regions()[0])[0];
            let leaf = self.module.lineage.position_in(param, f.leaf(merge, 0));
            let (_, words) =
                leaf.and_then(|at| leaf_words(f.ty(param)).nth(at)).expect("it is the loop's");
            let merger = Merger::of(f.ty(merge).as_builder().expect("it is a merger"));
            let (op, so_far) = (
                merger.basic().expect("it has an operator"),
                merger.result(&builder[words.clone()]),
            );
            let mut total = Total { merger, op, slots: Vec::new(), prefixes: Vec::new() };
            total.begin_scan(so_far);
            self.totals.sites.insert(merge, words.start);
            self.totals.all.insert(words.start, total);
        }
    }

    /// Brings the mergers of those scans up to date.
    pub(super) fn end_nested_scans(&mut self, builder: &mut [Val<'e>]) {
        for (start, total) in std::mem::take(&mut self.totals).all {
            let words = total.prefixes.iter().flat_map(|prefix| prefix.words(prefix.carry.get()));
            builder[start..].iter_mut().zip(words).for_each(|(word, value)| *word = value);
        }
    }

    /// The loop's body, whose parameters are bound. `finish` gets its result, if it runs in full.
    pub(super) fn body_with_totals(
        &mut self,
        for_loop: Value,
        finish: impl FnOnce(&Self, Words<'e>),
    ) {
        let (f, body) = (self.f, self.f.op(for_loop).regions()[0]);
        let scan = self.schedule(for_loop).scan.as_ref();
        let first = scan.and_then(|scan| scan.for_totals.as_deref()).unwrap_or_default();
        first.iter().for_each(|&value| self.define(value));
        let merges = scan.map_or(&[][..], |scan| &scan.merges);
        let in_full = self.totals.runs_in_full;
        in_full.iter().flat_map(|_| merges).for_each(|&merge| self.add_to_total(merge));
        self.e.when(in_full.unwrap_or(self.e.truth(true)), || {
            let mut first = first.iter().peekable();
            for &value in f.nodes(body) {
                if first.next_if_eq(&&value).is_none() {
                    self.define(value);
                }
            }
            finish(self, self.words(f.result(body)));
        });
    }

    /// Gives the merger's words, which mean something only in a scan.
    pub(super) fn merge_into_total(&mut self, merge: Value) -> Words<'e> {
        let is_scan = !self.total(merge).prefixes.is_empty();
        if self.nest.is_none() && (!is_scan || self.totals.runs_in_full.is_none()) {
            self.add_to_total(merge);
        }
        if !is_scan {
            return self.words(self.f.args(merge)[0]);
        }
        let (total, items) = (self.total(merge), self.running_items(merge));
        let fields = total.prefixes.iter().zip(items).zip(&total.merger.fields);
        let words = |((prefix, item), &scalar): ((&Prefix<'e>, _), _)| {
            prefix.words(running_total(total.op, scalar, item, prefix.carry))
        };
        fields.flat_map(words).collect()
    }

    fn total(&self, merge: Value) -> &Total<'e, 'a> {
        &self.totals.all[&self.totals.sites[&merge]]
    }

    /// The item of each row that merges, and the identity for the others.
    fn running_items(&self, merge: Value) -> Words<'e> {
        let (e, args, total) = (self.e, self.f.args(merge), self.total(merge));
        let identity = |&scalar| operators::literal(e, total.op.identity(scalar));
        let identities: Words = total.merger.fields.iter().map(identity).collect();
        let guard = args.get(2).map_or(e.truth(true), |&guard| self.scalar(guard));
        select(e.running(guard), &self.values[&args[1]], &identities)
    }

    fn add_to_total(&self, merge: Value) {
        let Total { merger, op, slots, .. } = self.total(merge);
        let fields = self.running_items(merge).into_iter().zip(&merger.fields);
        for ((item, &scalar), (word, _)) in fields.zip(merger.positions()) {
            let combine = |a, b| operators::binary(op.binary(), scalar, a, b);
            let item = item.fold_parts(1, combine).single();
            slots[word].set(combine(slots[word].get(), item));
        }
    }
}

/// What a merger holds after each row's item, if it held `carry` before. That is brought up to date.
fn running_total<'e>(op: MergeOp, scalar: Scalar, item: Val<'e>, carry: Slot<'e>) -> Val<'e> {
    let (e, before) = (item.e, carry.get());
    let scan = || {
        let identity = operators::literal(e, op.identity(scalar));
        let combine = |a, b| operators::binary(op.binary(), scalar, a, b);
        let (totals, last) = item.running_total(before, identity, combine);
        carry.set(last);
        totals
    };
    // The extremes of floats take several instructions each, and most rounds set no record.
    let is_beaten = match op {
        MergeOp::Min if scalar.is_float() => before.lt(item),
        MergeOp::Max if scalar.is_float() => item.lt(before),
        _ => return scan(),
    };
    let totals = e.slot(item.kind, Form::Varying);
    e.either(is_beaten.all(), |all_are| totals.set(if all_are { before } else { scan() }));
    totals.get()
}
