//! Making, merging into and finishing builders, one row at a time.

use spelter_ir::{Access, BuilderType, Scalar, Span, Type, Value};
use spelter_runtime::calls;

use super::mergers::Merger;
use super::{Lower, Words, frame, get, set};
use crate::emit::{Place, Val};
use crate::layout::{column_widths, word_count, word_types};
use crate::lir::Kind;

impl<'e, 'a> Lower<'e, '_, 'a> {
    fn builder_type(&self, builder: Value) -> &'a BuilderType {
        self.f.ty(builder).as_builder().expect("the verifier checked the type")
    }

    pub(super) fn new_builder(&mut self, builder: &'a BuilderType, args: &[Value]) -> Words<'e> {
        match builder {
            BuilderType::Merger(..) => self.empty_merger(&Merger::of(builder)),
            BuilderType::Appender(element) => {
                self.zeros(&vec![Scalar::I64; 2 + word_count(element)])
            }
            BuilderType::VecMerger(..) if self.f.access(args[0]) == Access::InPlace => {
                self.words(args[0])
            }
            BuilderType::VecMerger(element, _) => {
                self.update(calls::copy as *const (), element, &self.words(args[0]), &[])
            }
            BuilderType::Table(..) => vec![self.new_table(builder)],
            BuilderType::DictMerger(..) | BuilderType::GroupMerger(_) => {
                unreachable!("the function is legal")
            }
        }
    }

    pub(super) fn result(&mut self, builder: Value) -> Words<'e> {
        let words = &self.values[&builder];
        match self.builder_type(builder) {
            merger @ BuilderType::Merger(..) => Merger::of(merger).result(words),
            BuilderType::Appender(_) => words[1..].to_vec(),
            BuilderType::Table(entry, ..) => self.finish_table(entry, words[0]),
            _ => words.clone(),
        }
    }

    /// A merger's result so far, or an element of a vecmerger.
    pub(super) fn peek(&mut self, peek: Value) -> Words<'e> {
        let args = self.f.args(peek);
        let &[vecmerger, index] = args else { return self.result(args[0]) };
        let (words, index) = (self.words(vecmerger), self.scalar(index));
        self.blame(peek).into_iter().for_each(|span| self.check_index(index, words[0], span));
        let columns =
            word_types(self.builder_type(vecmerger).element()).into_iter().zip(&words[1..]);
        columns.map(|(scalar, column)| column.at(index).load(scalar)).collect()
    }

    pub(super) fn merge(&mut self, merge: Value) -> Words<'e> {
        if self.totals.takes(merge) {
            return self.merge_into_total(merge);
        }
        let args = self.f.args(merge);
        let (words, item) = (self.words(args[0]), self.words(args[1]));
        let guard = args.get(2).map(|&guard| self.scalar(guard));
        match self.builder_type(merge) {
            _ if let Some(words) = self.merge_on_gpu(merge, &item, guard) => words,
            _ if self.sinks.as_ref().is_some_and(|sinks| sinks.takes(merge)) => {
                self.merge_into_sink(merge, &item, guard);
                words
            }
            _ if self.merge_in_nest(merge, &item, guard) => words,
            BuilderType::Appender(element) => self.append(element, words, &item, guard),
            builder => self.merge_row(builder, &words, &item, guard, self.blame(merge)),
        }
    }

    /// The place of a merge or a peek, unless the host vouches for its index.
    pub(super) fn blame(&self, merge: Value) -> Option<Span> {
        let in_place = self.module.lineage.in_place_origin(self.f, self.f.leaf(merge, 0));
        in_place.is_none().then(|| self.f.span(merge))
    }

    /// Merges one row's item, into an appender only if that has room. A vecmerger's index is checked
    /// unless there is no place to blame.
    pub(super) fn merge_row(
        &mut self,
        builder: &'a BuilderType,
        words: &[Val<'e>],
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
        blame: Option<Span>,
    ) -> Words<'e> {
        match builder {
            BuilderType::Merger(..) => self.accumulate(&Merger::of(builder), words, item, guard),
            BuilderType::Appender(element) => {
                self.append_reserved(element, words.to_vec(), item, guard)
            }
            _ => {
                self.e.when(guard.unwrap_or(self.e.truth(true)), || match builder {
                    BuilderType::Table(..) => self.merge_into_table(builder, words[0], item),
                    _ => {
                        blame
                            .into_iter()
                            .for_each(|span| self.check_index(item[0], words[0], span));
                        self.merge_at(
                            &Merger::of(builder),
                            words[1..].iter().map(|column| column.at(item[0])),
                            &item[1..],
                        );
                    }
                });
                words.to_vec()
            }
        }
    }

    /// Combines `item` into the value whose words are at `places`.
    pub(super) fn merge_at(
        &mut self,
        merger: &Merger<'a>,
        places: impl Iterator<Item = Place<'e>>,
        item: &[Val<'e>],
    ) {
        let mut fields = places.zip(item);
        // Field by field where it can be, so that each may become one instruction.
        for (part, _) in merger.parts() {
            let (places, item): (Vec<_>, Words) = fields.by_ref().take(part.fields.len()).unzip();
            let typed = || places.iter().zip(&part.fields);
            let earlier: Words = typed().map(|(place, &scalar)| place.load(scalar)).collect();
            let total = self.combine(&part, &earlier, &item);
            typed().zip(total).for_each(|((place, &scalar), word)| place.store(scalar, word));
        }
    }

    pub(super) fn append(
        &mut self,
        element: &Type,
        appender: Words<'e>,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> Words<'e> {
        let appender =
            if self.has_room { appender } else { self.reserve(element, appender, self.e.word(1)) };
        self.append_reserved(element, appender, item, guard)
    }

    /// Stores the item whatever the guard, and then keeps it or not, so that nothing branches.
    fn append_reserved(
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
