//! A workgroup's share of a stage's rows, when each thread has rows of its own.
//!
//! If order does not matter, neighbouring threads take neighbouring rows. Otherwise each takes a few
//! rows in a round, and runs them up to three times: for its part of the running totals, for its
//! count of items, and at last from where the threads before it leave off.

use spelter_ir::{MergeOp, Op, Region, deeper};
use spelter_runtime::device::stage::frame::START;

use super::super::{Lower, Words, get, set};
use super::folds::Folds;
use super::merges::InKernel;
use super::{Offloaded, header, results, share};
use crate::emit::{Slot, Val};

/// A body of up to this many nodes is repeated in a round, so that its loads overlap.
const UNROLLED_UP_TO: usize = 48;

/// See [`Passes`](spelter_runtime::device::stage::Passes).
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    Sums,
    Counts,
    Main,
}

/// What a workgroup carries from round to round.
pub(super) struct Progress<'e, 's, 'a> {
    pub stage: &'s Offloaded<'a>,
    pub pass: Pass,
    /// The builder's words, with this thread's own mergers.
    pub state: Vec<Slot<'e>>,
    running: Vec<Slot<'e>>,
    /// The builders whose items are counted, and how many each has had.
    pub counted: Vec<usize>,
    pub counts: Vec<Slot<'e>>,
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn workgroup(&mut self, stage: &Offloaded<'a>, pass: Pass, in_teams: bool) {
        let (e, mut state) = (self.e, stage.inputs.load(self));
        self.kernel = Some(InKernel::new(self, stage, &state, (pass, in_teams)));
        let builders = stage.builders.len();
        let own = results(e, stage.inputs.words() + builders, stage.state_words + builders);
        stage.totals.put(&mut state, &self.empty_folds(&stage.totals));
        let running = if pass == Pass::Sums {
            self.empty_folds(&stage.running)
        } else {
            stage.running.load(own)
        };
        let counted: Vec<usize> = stage.counted(in_teams).collect();
        let count = |at: usize| own.word(stage.state_words + at);
        let before = |&at: &usize| {
            e.variable(if pass == Pass::Main { count(at).load_word() } else { e.word(0) })
        };
        let counts = counted.iter().map(before).collect();
        let (state, running) = (self.variables(&state), self.variables(&running));
        let progress = Progress { stage, pass, state, running, counted, counts };
        match (in_teams, stage.is_ordered()) {
            (true, _) => self.rows_in_teams(&progress),
            (false, true) => self.rows_in_order(&progress),
            (false, false) => self.rows_in_any_order(&progress),
        }
        let mut totals = stage.totals.pick(&get(&progress.state));
        if pass == Pass::Main && (in_teams || stage.totals.commutes()) {
            [_, totals] = self.scan_threads(&stage.totals, &totals);
        }
        e.when(e.thread().eq(0), || match pass {
            Pass::Sums => stage.running.store(own, &get(&progress.running)),
            Pass::Counts => {
                (0..builders).for_each(|at| count(at).store(spelter_ir::Scalar::I64, e.word(0)));
                let counts = progress.counted.iter().zip(get(&progress.counts));
                counts.for_each(|(&at, total)| count(at).store(spelter_ir::Scalar::I64, total));
            }
            Pass::Main => stage.totals.store(own, &totals),
        });
    }

    /// Points each builder that has as many items for every row at those of `row`.
    pub(super) fn seek(&mut self, stage: &Offloaded, row: Val<'e>) {
        let before = row - header(self.e, START);
        for (at, builder) in stage.builders.iter().enumerate() {
            if let Some((next, each)) = self.in_kernel().next(at).zip(builder.each) {
                next.set(before * each as i64);
            }
        }
    }

    fn own_row(&mut self, stage: &Offloaded, state: &[Slot<'e>], row: Val<'e>) {
        self.seek(stage, row);
        set(state, &self.round(stage.for_loop, get(state), row));
    }

    fn rows_in_any_order(&mut self, progress: &Progress<'e, '_, 'a>) {
        let (e, f, Progress { stage, state, .. }) = (self.e, self.f, progress);
        let ([first, end], mut size) = (share(e), 0);
        f.walk(f.op(stage.for_loop).regions()[0], &mut |value| {
            size += if f.op(value).regions().is_empty() { 1 } else { UNROLLED_UP_TO }
        });
        let copies = if size <= UNROLLED_UP_TO { stage.rows_each() as i64 } else { 1 };
        self.in_kernel().writes = true;
        self.attempt(|lower| {
            let (next, step) = (e.variable(first + e.thread()), e.threads() * copies);
            let whole_end = (end - (step - e.threads())).greater(0);
            e.stride([next.get(), whole_end, step], |row, round| {
                (0..copies).for_each(|copy| lower.own_row(stage, state, row + e.threads() * copy));
                lower.checkpoint(stage.for_loop, state, round, 1);
                next.set(row + step);
            });
            if copies > 1 {
                e.stride([next.get(), end, e.threads()], |row, _| lower.own_row(stage, state, row));
            }
            Words::new()
        });
    }

    fn rows_in_order(&mut self, progress: &Progress<'e, '_, 'a>) {
        let (e, &Progress { stage, pass, .. }) = (self.e, progress);
        let ([first, end], each) = (share(e), stage.rows_each() as i64);
        e.stride([first, end, e.threads() * each], |round, _| {
            let start = round + e.thread() * each;
            let (rows, mut state) = ([start, (start + each).lesser(end)], get(&progress.state));
            if !stage.running.is_empty() {
                let own = self.sum_rows(stage, &state, rows);
                let before = self.follow(&stage.running, &progress.running, &own);
                stage.running.put(&mut state, &before);
            }
            if pass != Pass::Sums && !progress.counted.is_empty() {
                let next: Vec<_> =
                    progress.counted.iter().filter_map(|&at| self.in_kernel().next(at)).collect();
                next.iter().for_each(|next| next.set(e.word(0)));
                self.run_rows(stage, &state, rows, false);
                let adding = Folds::of_integers(next.iter().map(|_| MergeOp::Add));
                set(&next, &self.follow(&adding, &progress.counts, &get(&next)));
            }
            if pass == Pass::Main {
                let totals = stage.totals.pick(&progress.state);
                if stage.totals.commutes() {
                    return set(
                        &totals,
                        &stage.totals.pick(&self.run_rows(stage, &state, rows, true)),
                    );
                }
                stage.totals.put(&mut state, &self.empty_folds(&stage.totals));
                let own = stage.totals.pick(&self.run_rows(stage, &state, rows, true));
                self.follow(&stage.totals, &totals, &own);
            }
        });
    }

    /// Adds every thread's `own` to `so_far`, and gives what that was just before this thread's.
    fn follow(&mut self, folds: &Folds<'a>, so_far: &[Slot<'e>], own: &[Val<'e>]) -> Words<'e> {
        let (earlier, [before, all]) = (get(so_far), self.scan_threads(folds, own));
        set(so_far, &self.join(folds, &earlier, &all));
        self.join(folds, &earlier, &before)
    }

    /// Gives the state after them.
    fn run_rows(
        &mut self,
        stage: &Offloaded,
        state: &[Val<'e>],
        [start, end]: [Val<'e>; 2],
        writes: bool,
    ) -> Words<'e> {
        let (e, state) = (self.e, self.variables(state));
        self.in_kernel().writes = writes;
        self.attempt(|lower| {
            e.count(start, end, 1, |row| lower.own_row(stage, &state, row));
            lower.settle(lower.f.ty(stage.for_loop), &state);
            lower.poll_cancellation();
            Words::new()
        });
        get(&state)
    }

    /// What these rows add to the running totals.
    fn sum_rows(
        &mut self,
        stage: &Offloaded<'a>,
        state: &[Val<'e>],
        [start, end]: [Val<'e>; 2],
    ) -> Words<'e> {
        let (e, empty) = (self.e, self.empty_folds(&stage.running));
        let sums = self.variables(&empty);
        self.attempt(|lower| {
            e.count(start, end, 1, |row| {
                lower.bind_row(stage.for_loop, state.to_vec(), row);
                lower.sum_region(stage, lower.f.op(stage.for_loop).regions()[0], &sums);
            });
            Words::new()
        });
        get(&sums)
    }

    /// Emits just as much of a region as gives items to the running totals.
    fn sum_region(&mut self, stage: &Offloaded<'a>, region: Region, sums: &[Slot<'e>]) {
        let (e, f, known) = (self.e, self.f, &stage.offload.sums);
        for &value in f.nodes(region) {
            if known.needed.contains(&value) {
                self.define(value);
            } else if let Op::If { branches, .. } = *f.op(value)
                && known.branches.contains(&value)
            {
                let condition = self.scalar(f.args(value)[0]);
                e.either(condition, |taken| {
                    deeper(|| self.sum_region(stage, branches[usize::from(!taken)], sums))
                });
            } else if let Some((_, items)) = known.merges.get(&value) {
                let words = &stage.builders
                    [self.stage_position(value, 0).expect("it is the stage's")]
                .words;
                let item: Words = items.iter().flat_map(|&item| self.words(item)).collect();
                let (guard, mut item) =
                    (f.args(value).get(2).map(|&it| self.scalar(it)), &item[..]);
                let parts = stage.running.split(sums).zip(&stage.running.0);
                for ((part, own), _) in parts.filter(|(_, (_, at))| words.contains(at)) {
                    let fields = item.split_off(..part.fields.len()).expect("the item has them");
                    set(own, &self.accumulate(part, &get(own), fields, guard));
                }
            }
        }
    }
}
