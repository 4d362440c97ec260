//! A workgroup's share of a stage's rows, when its threads take each row together.
//!
//! All of them compute the row's own work alike, and the first makes its merges. The rows of its
//! inner loops are dealt round, and their mergers combined so that every thread has the result.

use spelter_ir::offload::Role;
use spelter_ir::schedule::Merges;
use spelter_ir::{Op, Value};

use super::super::mergers::Merger;
use super::super::{Lower, Words, get, select, set};
use super::folds::Folds;
use super::rows::{Pass, Progress};
use super::{Offloaded, share};
use crate::emit::Val;
use crate::layout::leaf_words;

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn rows_in_teams(&mut self, progress: &Progress<'e, '_, 'a>) {
        let (e, f, Progress { stage, state, .. }) = (self.e, self.f, progress);
        let (body, [first, end]) = (f.op(stage.for_loop).regions()[0], share(e));
        let split = &stage.offload.team.as_ref().expect("it has teams").loops;
        let next: Vec<_> =
            progress.counted.iter().filter_map(|&at| self.in_kernel().next(at)).collect();
        set(&next, &get(&progress.counts));
        self.in_kernel().writes = progress.pass == Pass::Main;
        e.stride([first, end, e.word(1)], |row, _| {
            self.seek(stage, row);
            self.alike(f.params(body), |lower| lower.bind_row(stage.for_loop, get(state), row));
            for nodes in f.nodes(body).split_inclusive(|node| split.contains(node)) {
                let inner = nodes.last().filter(|node| split.contains(node));
                let own = &nodes[..nodes.len() - usize::from(inner.is_some())];
                // The leader may not overwrite what the others have still to read.
                let (reading, writing) = own.split_at(
                    own.iter().position(|&it| self.writes_directly(stage, it)).unwrap_or(own.len()),
                );
                self.alike(reading, |lower| reading.iter().for_each(|&value| lower.define(value)));
                if !writing.is_empty() {
                    e.barrier();
                    self.alike(writing, |lower| {
                        writing.iter().for_each(|&value| lower.define(value))
                    });
                }
                inner.into_iter().for_each(|&inner| self.split_loop(inner));
            }
            set(state, &self.words(f.result(body)));
            self.settle(f.ty(stage.for_loop), state);
        });
        set(&progress.counts, &get(&next));
    }

    fn writes_directly(&self, stage: &Offloaded, node: Value) -> bool {
        let is_direct = |at: usize| *stage.builders[at].role == Role::Direct;
        self.f.any_within(node, &|it| {
            *self.f.op(it) == Op::Merge && self.stage_position(it, 0).is_some_and(is_direct)
        })
    }

    /// Emits `work`, which every thread does alike and which defines these values.
    fn alike(&mut self, values: &[Value], work: impl FnOnce(&mut Self)) {
        self.in_kernel().leader = Some(self.e.thread().eq(0));
        let mut words = self.attempt(|lower| {
            work(lower);
            values.iter().flat_map(|&value| lower.words(value)).collect()
        });
        for value in values.iter().rev() {
            let own = self.values.get_mut(value).expect("it is defined");
            *own = words.split_off(words.len() - own.len());
        }
        self.in_kernel().leader = None;
    }

    fn split_loop(&mut self, inner: Value) {
        let (e, f, mut builder) = (self.e, self.f, self.words(self.f.args(inner)[0]));
        let (mut local, mut lists) = (Folds::default(), Vec::new());
        for ((index, (leaf, words)), merges) in
            leaf_words(f.ty(inner)).enumerate().zip(&self.schedule(inner).merges)
        {
            match self.stage_position(inner, index).map(|at| self.in_kernel().next(at)) {
                None => {
                    local.add(&Merger::of(leaf.as_builder().expect("it is a merger")), words.start)
                }
                Some(Some(next)) if let Merges::Exactly(each) = *merges => {
                    lists.push((next, next.get(), i64::from(each)))
                }
                Some(_) => {}
            }
        }
        let own = select(e.thread().eq(0), &local.pick(&builder), &self.empty_folds(&local));
        local.put(&mut builder, &own);
        let state = self.variables(&builder);
        let seek = |row: Val<'e>| {
            lists.iter().for_each(|&(next, first, each)| next.set(first + row * each))
        };
        // What one thread is about to write, another may still have to read, and the reverse.
        e.barrier();
        self.attempt(|lower| {
            let count = lower.row_count(inner);
            e.stride([e.thread(), count, e.threads()], |row, round| {
                seek(row);
                set(&state, &lower.round(inner, get(&state), row));
                lower.checkpoint(inner, &state, round, 1);
            });
            seek(count);
            Words::new()
        });
        e.barrier();
        let mut builder = get(&state);
        let [_, all] = self.scan_threads(&local, &local.pick(&builder));
        local.put(&mut builder, &all);
        self.values.insert(inner, builder);
    }
}
