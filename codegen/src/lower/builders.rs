//! Making, merging into and finishing builders, one row at a time.

use spelter_ir::{BuilderType, Scalar, Type, Value};
use spelter_runtime::calls;

use super::mergers::Merger;
use super::{Lower, Words, frame, get, select, set};
use crate::emit::Val;
use crate::layout::{column_widths, word_count, word_types};
use crate::lir::Kind;

impl<'e, 'a> Lower<'e, '_, 'a> {
    fn builder_type(&self, builder: Value) -> &'a BuilderType {
        self.f.ty(builder).as_builder().expect("the verifier checked the type")
    }

    pub(super) fn new_builder(&mut self, builder: &BuilderType, args: &[Value]) -> Words<'e> {
        match builder {
            BuilderType::DictMerger(..)
            | BuilderType::GroupMerger(_)
            | BuilderType::Table(..)
            | BuilderType::Merger(
                _,
                spelter_ir::Monoid::Last | spelter_ir::Monoid::Custom { .. },
            ) => todo!(),
            BuilderType::Merger(element, spelter_ir::Monoid::Basic(op)) => {
                Merger::new(element, *op).empty(self.e)
            }
            BuilderType::Appender(element) => {
                self.zeros(&vec![Scalar::I64; 2 + word_count(element)])
            }
            BuilderType::VecMerger(element, _) => {
                self.update(calls::copy as *const (), element, &self.words(args[0]), &[])
            }
        }
    }

    pub(super) fn result(&mut self, builder: Value) -> Words<'e> {
        let words = &self.values[&builder];
        match self.builder_type(builder) {
            BuilderType::Merger(element, spelter_ir::Monoid::Basic(op)) => {
                Merger::new(element, *op).result(words)
            }
            BuilderType::Appender(_) => words[1..].to_vec(),
            BuilderType::VecMerger(..) => words.clone(),
            _ => todo!(),
        }
    }

    pub(super) fn merge(&mut self, merge: Value) -> Words<'e> {
        let args = self.f.args(merge);
        let (mut words, item) = (self.words(args[0]), self.words(args[1]));
        let guard = args.get(2).map(|&guard| self.scalar(guard));
        match self.builder_type(args[0]) {
            BuilderType::Merger(element, spelter_ir::Monoid::Basic(op)) => {
                let merger = Merger::new(element, *op);
                // Choosing the item, not the total, keeps the choice off the accumulator's chain.
                let item = guard.map_or_else(
                    || item.clone(),
                    |guard| select(guard, &item, &merger.neutral(self.e)),
                );
                merger.merge(&mut words, &item);
            }
            _ if self.e.has_lanes() => self.merge_into_sink(merge, &item, guard),
            BuilderType::Appender(element) => return self.append(element, words, &item, guard),
            BuilderType::VecMerger(element, spelter_ir::Monoid::Basic(op)) => {
                let e = self.e;
                e.when(guard.unwrap_or(e.truth(true)), || {
                    self.check_index(item[0], words[0], self.f.span(merge));
                    self.merge_at(&Merger::new(element, *op), &words, &item);
                });
            }
            _ => todo!(),
        }
        words
    }

    /// Merges `{index, fields..}` into a vecmerger. The index is in range.
    pub(super) fn merge_at(&self, merger: &Merger, vecmerger: &[Val<'e>], item: &[Val<'e>]) {
        for ((&scalar, column), &word) in merger.fields.iter().zip(&vecmerger[1..]).zip(&item[1..])
        {
            let place = column.at(item[0]);
            place.store(scalar, merger.combine(scalar, place.load(scalar), word));
        }
    }

    pub(super) fn append(
        &mut self,
        element: &Type,
        appender: Words<'e>,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> Words<'e> {
        let appender = self.reserve(element, appender, self.e.word(1));
        self.append_reserved(element, appender, item, guard)
    }

    /// Stores the item whatever the guard, and then keeps it or not, so that nothing branches.
    pub(super) fn append_reserved(
        &self,
        element: &Type,
        mut appender: Words<'e>,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> Words<'e> {
        self.store_row(&word_types(element), &appender[2..], appender[1], item);
        appender[1] =
            appender[1] + guard.map_or(self.e.word(1), |guard| guard.zero_or_one(Kind::I64));
        appender
    }

    /// The appender, with room for `rows` more.
    pub(super) fn reserve(
        &mut self,
        element: &Type,
        appender: Words<'e>,
        rows: Val<'e>,
    ) -> Words<'e> {
        let (e, slots) = (self.e, self.variables(&appender));
        e.rarely((appender[0] - appender[1]).below(rows), || {
            set(&slots, &self.update(calls::reserve as *const (), element, &appender, &[rows]));
        });
        get(&slots)
    }

    /// Calls `function(context, column widths, words, args..)`, and gives the words as it left them.
    fn update(
        &mut self,
        function: *const (),
        element: &Type,
        words: &[Val<'e>],
        args: &[Val<'e>],
    ) -> Words<'e> {
        let (widths, place) = (self.pin(column_widths(element)), self.e.scratch(8 * words.len()));
        frame::store(place, words);
        self.call(self.e.address(function), &[&[widths, place.address()], args].concat());
        frame::load(place, &vec![Scalar::I64; words.len()])
    }
}
