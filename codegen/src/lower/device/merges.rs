//! What a GPU's thread does with a merge into one of its stage's builders.

use spelter_ir::offload::Role;
use spelter_ir::{BuilderType, Scalar, Type, Value};

use super::super::{Lower, Words, frame};
use super::inputs::nesting;
use super::lists::{item_types, listed};
use super::rows::Pass;
use super::{Offloaded, own_words};
use crate::emit::{Slot, Val};
use crate::layout::word_types;

/// What lowering knows within a stage's kernel.
pub(in crate::lower) struct InKernel<'e> {
    /// The loop's builder, as its body's parameter.
    own: Value,
    pub(super) sinks: Vec<Sink<'e>>,
    /// Without it, rows only count their items.
    pub(super) writes: bool,
    /// Present where all threads of a team compute the same, and only this one may merge it.
    pub(super) leader: Option<Val<'e>>,
    packed: Val<'e>,
}

#[derive(Clone)]
pub(super) enum Sink<'e> {
    Merger,
    Direct,
    /// The position of the next item, the columns or the list, and how many items those can take.
    Items {
        next: Slot<'e>,
        outputs: Words<'e>,
        room: Option<Val<'e>>,
    },
    /// The address of the workgroup's own slots.
    Copy(Val<'e>),
}

impl<'e> InKernel<'e> {
    pub(super) fn new(
        lower: &Lower<'e, '_, '_>,
        stage: &Offloaded,
        state: &[Val<'e>],
        (pass, in_teams): (Pass, bool),
    ) -> InKernel<'e> {
        let (e, f, packed) = (lower.e, lower.f, 1 + stage.inputs.columns);
        let (mut sinks, mut next_param) = (Vec::new(), packed + 1);
        for (at, builder) in stage.builders.iter().enumerate() {
            let params = next_param..next_param + builder.params();
            let output =
                |param: usize| if pass == Pass::Main { e.param(param as u8) } else { e.word(0) };
            let outputs: Words = params.clone().map(output).collect();
            next_param = params.end;
            sinks.push(match builder.role {
                Role::Total | Role::Running(_) => Sink::Merger,
                Role::Direct => Sink::Direct,
                _ if stage.is_copied(at, in_teams) => {
                    let bytes =
                        state[builder.words.start] * (8 * item_types(builder.ty).len()) as i64;
                    Sink::Copy(outputs[0] + e.group() * bytes)
                }
                _ => {
                    let room = builder
                        .each
                        .is_none()
                        .then(|| own_words(e).word(stage.inputs.words() + at).load_word());
                    Sink::Items { next: e.variable(e.word(0)), outputs, room }
                }
            });
        }
        let own = f.params(f.op(stage.for_loop).regions()[0])[0];
        InKernel { own, sinks, writes: false, leader: None, packed: e.param(packed as u8) }
    }

    /// The variable that holds the position of a builder's next item.
    pub(super) fn next(&self, at: usize) -> Option<Slot<'e>> {
        if let Sink::Items { next, .. } = self.sinks[at] { Some(next) } else { None }
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn in_kernel(&mut self) -> &mut InKernel<'e> {
        self.kernel.as_mut().expect("this is a stage's kernel")
    }

    /// Which of the stage's builders a leaf of a value is a later state of.
    pub(super) fn stage_position(&self, value: Value, index: usize) -> Option<usize> {
        self.module.lineage.position_in(self.kernel.as_ref()?.own, self.f.leaf(value, index))
    }

    /// An element's words, in which inner vectors have addresses again. They come as offsets.
    pub(in crate::lower) fn unpacked(&self, element: &Type, mut words: Words<'e>) -> Words<'e> {
        let Some(kernel) = &self.kernel else { return words };
        for (word, _) in
            words.iter_mut().zip(nesting(element).iter()).filter(|(_, it)| it.1.is_some())
        {
            *word = *word + kernel.packed;
        }
        words
    }

    /// The builder's next words, if it is the stage's own.
    pub(in crate::lower) fn merge_on_gpu(
        &mut self,
        merge: Value,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> Option<Words<'e>> {
        let (e, at) = (self.e, self.stage_position(merge, 0)?);
        let (ty, words) = (self.f.ty(merge).as_builder()?, self.words(self.f.args(merge)[0]));
        let &mut InKernel { ref sinks, writes, leader, .. } = self.in_kernel();
        let (sink, always) = (sinks[at].clone(), e.truth(true));
        let own_guard = guard.into_iter().chain(leader).reduce(|a, b| a & b);
        let span = self.f.span(merge);
        match sink {
            Sink::Merger => return Some(self.merge_row(ty, &words, item, own_guard, None)),
            Sink::Direct if writes => {
                _ = self.merge_row(ty, &words, item, own_guard, self.blame(merge))
            }
            Sink::Copy(slots) if writes => e.when(own_guard.unwrap_or(always), || {
                self.check_index(item[0], words[0], span);
                self.add_to_slot(ty, slots, item[0], item);
            }),
            Sink::Items { next, outputs, room } => e.when(guard.unwrap_or(always), || {
                let position = next.get();
                next.set(position + 1);
                // After a fault in another thread, rows may give more than they were counted to.
                let fits = room.map(|room| position.below(room));
                let stores = fits.into_iter().chain(leader).fold(e.truth(writes), |a, b| a & b);
                e.when(stores, || match ty {
                    BuilderType::Appender(element) => {
                        self.store_row(&word_types(element), &outputs, position, item)
                    }
                    _ => {
                        if let BuilderType::VecMerger(..) = ty {
                            self.check_index(item[0], words[0], span);
                        }
                        frame::store(
                            (outputs[0] + position * (8 * item.len()) as i64).place(),
                            &listed(ty, item),
                        );
                    }
                });
            }),
            Sink::Direct | Sink::Copy(_) => {}
        }
        Some(words)
    }

    /// Up to eight bytes of memory, of which `count` exist. A GPU cannot load them unaligned.
    pub(in crate::lower) fn bytes_one_by_one(&self, start: Val<'e>, count: Val<'e>) -> Val<'e> {
        let (e, word) = (self.e, self.e.variable(self.e.word(0)));
        e.count(e.word(0), count, 1, |at| {
            let byte = start.at(at).load(Scalar::U8).widen(false);
            word.set(word.get() | byte.shift_by(crate::lir::Shift::Left, at << 3));
        });
        word.get()
    }
}
