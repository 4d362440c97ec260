//! A recurrence that forgets its start, such as a filter, runs several blocks of rows at once, and
//! gives exactly what it would in order.
//!
//! The first block starts from the true state, and the others take that as a guess. Each of those is
//! then *mended*: its rows run again from the true state, beside a repeat of the guess, until the two
//! states have the same bits. From there on the guess was right. If they never do, the whole block
//! has run again, and no more guesses are made.

use spelter_ir::schedule::Merges;
use spelter_ir::{BuilderType, Value};

use super::{Lower, Words, frame, get, set};
use crate::emit::{Slot, Val};
use crate::layout::leaf_words;

/// A shorter block would be mended for much of its length.
const MIN_ROWS: i64 = 1024;
/// The run looks for cancellation after each set of blocks.
const MAX_ROWS: i64 = 1 << 17;
/// The first blocks are this power of two shorter than the loop, which bounds what is lost.
const FIRST_SHARE: u32 = 6;
/// Blocks a multiple of 4 KiB apart would share cache sets, and loads would wait for stores.
const STAGGER: i64 = 72;

/// A loop's state before its first row.
struct Start<'e> {
    for_loop: Value,
    row: Val<'e>,
    words: Words<'e>,
    /// Where each appender's length is, and how much a row adds to it.
    lengths: Vec<(usize, i64)>,
    /// The words that rows hand on.
    carried: Vec<usize>,
}

impl<'e> Start<'e> {
    /// The loop's state before `row`.
    fn at(&self, row: Val<'e>, carried: &[Val<'e>]) -> Words<'e> {
        let mut words = self.words.clone();
        for &(word, each) in &self.lengths {
            words[word] = row * each + (words[word] - self.row * each);
        }
        self.carried.iter().zip(carried).for_each(|(&word, &value)| words[word] = value);
        words
    }

    fn carried(&self, words: &[Val<'e>]) -> Words<'e> {
        self.carried.iter().map(|&word| words[word]).collect()
    }
}

impl<'e> Lower<'e, '_, '_> {
    /// Runs some of the rows from `first` on, and gives the first that is left. The appenders must
    /// have room for all.
    pub(super) fn in_chains(
        &mut self,
        for_loop: Value,
        chains: usize,
        state: &[Slot<'e>],
        first: Val<'e>,
        end: Val<'e>,
    ) -> Val<'e> {
        let (e, words) = (self.e, get(state));
        let mut start = Start { for_loop, row: first, words, lengths: vec![], carried: vec![] };
        for ((leaf, words), merges) in
            leaf_words(self.f.ty(for_loop)).zip(&self.schedule(for_loop).merges)
        {
            match (leaf.as_builder(), merges) {
                (Some(BuilderType::Appender(_)), &Merges::Exactly(each)) => {
                    start.lengths.push((words.start + 1, each.into()))
                }
                (Some(BuilderType::Merger(..)), _) => start.carried.extend(words),
                _ => {}
            }
        }
        let (truth, done) = (self.variables(&start.carried(&start.words)), e.variable(first));
        let wanted = e.variable(((end - first) >> FIRST_SHARE).greater(2 * MIN_ROWS));
        e.repeat(|| {
            let most = ((end - done.get()) / chains as i64).lesser(wanted.get().lesser(MAX_ROWS));
            let rows = ((most - STAGGER) & -128) + STAGGER;
            e.break_if(rows.lt(MIN_ROWS));
            let has_failed = self.blocks(&start, &truth, done.get(), rows, chains);
            done.set(done.get() + rows * chains as i64);
            wanted.set(most * 4);
            self.poll_cancellation();
            e.break_if(has_failed);
        });
        set(state, &start.at(done.get(), &get(&truth)));
        done.get()
    }

    /// Takes `truth` past `chains` blocks of `rows` rows. Gives whether some guess never came right.
    fn blocks(
        &mut self,
        start: &Start<'e>,
        truth: &[Slot<'e>],
        first: Val<'e>,
        rows: Val<'e>,
        chains: usize,
    ) -> Val<'e> {
        let (e, guess) = (self.e, get(truth));
        let guessed: Vec<_> = (1..chains).map(|_| self.variables(&guess)).collect();
        e.count(first, first + rows, 1, |row| {
            self.advance(start, truth, row);
            for (block, state) in (1i64..).zip(&guessed) {
                self.advance(start, state, row + rows * block);
            }
        });
        let (ends, bytes) = (e.scratch(8 * guess.len() * guessed.len()), 8 * guess.len());
        for (block, state) in guessed.iter().enumerate() {
            frame::store(ends.offset(block * bytes), &get(state));
        }
        let has_failed = e.variable(e.truth(false));
        e.count(e.word(0), e.word(guessed.len() as i64), 1, |block| {
            let (row, repeat) = (e.variable(first + rows * (block + 1)), self.variables(&guess));
            let end = row.get() + rows;
            e.repeat(|| {
                e.break_if(same_bits(truth, &repeat) | row.get().eq(end));
                // The true row goes second, so that its output stays.
                [&repeat[..], truth].iter().for_each(|state| self.advance(start, state, row.get()));
                row.set(row.get() + 1);
            });
            let types: Vec<_> = guess.iter().map(|&word| frame::stored_type(word)).collect();
            let last = (ends.address() + block * bytes as i64).place();
            e.either(same_bits(truth, &repeat), |came_right| match came_right {
                true => set(truth, &frame::load(last, &types)),
                false => has_failed.set(e.truth(true)),
            });
        });
        has_failed.get()
    }

    fn advance(&mut self, start: &Start<'e>, carried: &[Slot<'e>], row: Val<'e>) {
        self.has_room = true;
        let after = self.round(start.for_loop, start.at(row, &get(carried)), row);
        self.has_room = false;
        set(carried, &start.carried(&after));
    }
}

fn same_bits<'e>(a: &[Slot<'e>], b: &[Slot<'e>]) -> Val<'e> {
    let same = |(a, b): (Val<'e>, Val<'e>)| match a.kind.is_mask() {
        true => !(a ^ b),
        false => a.bits().eq(b.bits()),
    };
    get(a).into_iter().zip(get(b)).map(same).reduce(|a, b| a & b).expect("there is a state")
}
