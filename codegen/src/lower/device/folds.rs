//! Combining the mergers of a workgroup's threads, and of workgroups, always in their order.

use spelter_ir::offload::{MAX_FIELDS, Role};
use spelter_ir::{MergeOp, Monoid, Scalar};

use super::super::mergers::Merger;
use super::super::{Lower, Words, frame, get, select, set};
use super::Builder;
use crate::emit::{Place, Val};
use crate::layout::word_types;

/// Some mergers, as the smallest parts that are combined by themselves. Their words are taken one
/// after another, and each part has the position of its first among those of the loop's builder.
#[derive(Default)]
pub(super) struct Folds<'a>(pub Vec<(Merger<'a>, usize)>);

fn basic(op: MergeOp, scalar: Scalar) -> Merger<'static> {
    static MONOIDS: [Monoid; 4] = [
        Monoid::Basic(MergeOp::Add),
        Monoid::Basic(MergeOp::Mul),
        Monoid::Basic(MergeOp::Min),
        Monoid::Basic(MergeOp::Max),
    ];
    let monoid = MONOIDS.iter().find(|&it| *it == Monoid::Basic(op)).expect("these are all");
    Merger { monoid, fields: vec![scalar] }
}

impl<'a> Folds<'a> {
    pub fn of(builders: &[Builder<'a>], is_wanted: impl Fn(&Builder) -> bool) -> Folds<'a> {
        let mut folds = Folds::default();
        for builder in builders.iter().filter(|it| is_wanted(it)) {
            match builder.role {
                // An update of the last item is a monoid on the same words.
                Role::Running(updates) if !updates.is_empty() => {
                    let parts = updates.iter().zip(word_types(builder.ty.element()));
                    folds.0.extend(
                        parts.map(|(&op, scalar)| basic(op, scalar)).zip(builder.words.clone()),
                    );
                }
                _ => folds.add(&Merger::of(builder.ty), builder.words.start),
            }
        }
        folds
    }

    /// Of words that are each an `i64`.
    pub fn of_integers(ops: impl Iterator<Item = MergeOp>) -> Folds<'a> {
        Folds(ops.map(|op| basic(op, Scalar::I64)).zip(0..).collect())
    }

    pub fn add(&mut self, merger: &Merger<'a>, start: usize) {
        self.0.extend(merger.parts().map(|(part, at)| (part, start + at)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn commutes(&self) -> bool {
        self.0.iter().all(|(part, _)| part.monoid.commutes())
    }

    /// Where each of their words is in a state.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|(part, at)| *at..at + part.words())
    }

    fn types(&self) -> impl Iterator<Item = Scalar> {
        self.0.iter().flat_map(|(part, _)| part.fields.iter().cycle().take(part.words())).copied()
    }

    pub fn pick<T: Copy>(&self, state: &[T]) -> Vec<T> {
        self.positions().map(|at| state[at]).collect()
    }

    pub fn put<'e>(&self, state: &mut [Val<'e>], words: &[Val<'e>]) {
        self.positions().zip(words).for_each(|(at, &word)| state[at] = word);
    }

    pub fn load<'e>(&self, state: Place<'e>) -> Words<'e> {
        self.positions()
            .zip(self.types())
            .map(|(at, scalar)| state.word(at).load_uniform(scalar))
            .collect()
    }

    pub fn store<'e>(&self, state: Place<'e>, words: &[Val<'e>]) {
        self.positions().zip(words).for_each(|(at, &word)| frame::store(state.word(at), &[word]));
    }

    /// Each part, with its own of `words`.
    pub fn split<'w, T>(&self, mut words: &'w [T]) -> impl Iterator<Item = (&Merger<'a>, &'w [T])> {
        self.0.iter().map(move |(part, _)| {
            (part, words.split_off(..part.words()).expect("they are its words"))
        })
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn attempt(&mut self, body: impl FnOnce(&mut Self) -> Words<'e>) -> Words<'e> {
        self.e.attempt(|| body(self))
    }

    /// An attempt, if any of the parts has a function of its own, which may fail.
    fn attempt_for<'p>(
        &mut self,
        mut parts: impl Iterator<Item = &'p Merger<'a>>,
        body: impl FnOnce(&mut Self) -> Words<'e>,
    ) -> Words<'e>
    where
        'a: 'p,
    {
        if self.e.is_gpu && parts.any(|part| part.basic().is_none()) {
            self.attempt(body)
        } else {
            body(self)
        }
    }

    pub(super) fn empty_folds(&mut self, folds: &Folds<'a>) -> Words<'e> {
        let parts = folds.0.iter().map(|(part, _)| part);
        self.attempt_for(parts.clone(), |lower| {
            parts.flat_map(|part| lower.empty_merger(part)).collect()
        })
    }

    pub(super) fn join(
        &mut self,
        folds: &Folds<'a>,
        earlier: &[Val<'e>],
        later: &[Val<'e>],
    ) -> Words<'e> {
        self.attempt_for(folds.0.iter().map(|(part, _)| part), |lower| {
            let pairs = folds.split(earlier).zip(folds.split(later));
            pairs
                .flat_map(|((part, earlier), (_, later))| {
                    lower.absorb(part, earlier, &part.result(later))
                })
                .collect()
        })
    }

    /// The host's `combine(context, state, later state)`.
    pub(super) fn combine_folds(&mut self, folds: &Folds<'a>) {
        let [own, later] = [1, 2].map(|param| self.e.param(param).place());
        folds.store(own, &self.join(folds, &folds.load(own), &folds.load(later)));
    }

    /// What the threads before this one in its workgroup have together, and what all of them have.
    pub(super) fn scan_threads(&mut self, folds: &Folds<'a>, words: &[Val<'e>]) -> [Words<'e>; 2] {
        let (mut scanned, mut parts) =
            ([Words::new(), Words::new()], folds.split(words).peekable());
        while parts.peek().is_some() {
            let (mut batch, mut items) = (Vec::new(), Words::new());
            while let Some((part, own)) =
                parts.next_if(|(it, _)| items.len() + it.fields.len() <= MAX_FIELDS)
            {
                batch.push(part);
                items.extend(part.result(own));
            }
            for (all, items) in scanned.iter_mut().zip(self.scan_items(&batch, &items)) {
                all.extend(by_part(&batch, &items).flat_map(|(part, own)| part.holding(own)));
            }
        }
        scanned
    }

    /// Each step doubles the number of threads that a thread's total covers.
    fn scan_items(&mut self, parts: &[&Merger<'a>], items: &[Val<'e>]) -> [Words<'e>; 2] {
        let (e, thread) = (self.e, self.e.thread());
        let (total, distance) = (self.variables(items), e.variable(e.word(1)));
        e.repeat(|| {
            e.share(&get(&total));
            e.barrier();
            e.break_if(distance.get().not_below(e.threads()));
            let earlier = e.shared(items, (thread - distance.get()).greater(0));
            e.barrier();
            self.attempt_for(parts.iter().copied(), |lower| {
                e.when(thread.ge(distance.get()), || {
                    let own = get(&total);
                    let pairs = by_part(parts, &earlier).zip(by_part(parts, &own));
                    set(
                        &total,
                        &Vec::from_iter(
                            pairs.flat_map(|((part, a), (_, b))| lower.combine(part, a, b)),
                        ),
                    );
                });
                Words::new()
            });
            distance.set(distance.get() << 1);
        });
        let [before, all] =
            [(thread - 1).greater(0), e.threads() - 1].map(|it| e.shared(items, it));
        e.barrier();
        let nothing = self.attempt_for(parts.iter().copied(), |lower| {
            parts.iter().flat_map(|part| lower.identity(part)).collect()
        });
        [select(thread.eq(0), &nothing, &before), all]
    }
}

/// Each part, with its own fields of `items`.
fn by_part<'w, 'p, 'a, T>(
    parts: &[&'p Merger<'a>],
    mut items: &'w [T],
) -> impl Iterator<Item = (&'p Merger<'a>, &'w [T])> {
    parts.iter().map(move |&part| {
        (part, items.split_off(..part.fields.len()).expect("they are its fields"))
    })
}
