//! Passes values between functions through memory, one word in each eight bytes.

use spelter_ir::{Scalar, Value};

use super::{Lower, Words};
use crate::emit::{Emitter, Place, Val};
use crate::lir::Kind;

/// This many equal words are stored by a loop.
const LOOPED_FROM: usize = 16;

/// The type in memory that holds a word.
pub(super) fn stored_type(word: Val) -> Scalar {
    if word.kind.is_mask() { Scalar::Bool } else { word.kind.storage() }
}

/// Loads words that are the same for every row.
pub(super) fn load<'e>(place: Place<'e>, types: &[Scalar]) -> Words<'e> {
    types
        .iter()
        .enumerate()
        .map(|(index, &scalar)| place.word(index).load_uniform(scalar))
        .collect()
}

/// Stores scalar words.
pub(super) fn store<'e>(place: Place<'e>, words: &[Val<'e>]) {
    let mut start = 0;
    for run in words.chunk_by(|a, b| a.is(*b)) {
        let (e, word, first) = (run[0].e, run[0], place.word(start));
        // The state of many mergers is mostly one identity.
        match run.len() {
            ..LOOPED_FROM => {
                (0..run.len()).for_each(|at| first.word(at).store(stored_type(word), word))
            }
            count => e.count(e.word(0), e.word(8 * count as i64), 8, |offset| {
                (first.address() + offset).place().store(stored_type(word), word)
            }),
        }
        start += run.len();
    }
}

/// How one function finds a word that another has: constants need no memory.
#[derive(Clone, Copy)]
pub(super) enum Passed {
    Known(Kind, u64),
    /// At this offset in the frame.
    Stored(Scalar, usize),
}

impl Passed {
    /// Decides how to pass `word`, with `allocate` giving room in the frame.
    pub fn new(word: Val, allocate: impl FnOnce(Scalar) -> usize) -> Passed {
        match word.known() {
            Some(bits) => Passed::Known(word.kind, bits),
            None => Passed::Stored(stored_type(word), allocate(stored_type(word))),
        }
    }

    /// The word, for every row.
    pub fn load<'e>(self, e: &'e Emitter, frame: Place<'e>) -> Val<'e> {
        match self {
            Passed::Known(kind, bits) => e.constant(kind, bits),
            Passed::Stored(scalar, offset) => frame.offset(offset).load_uniform(scalar),
        }
    }
}

/// The values from outside that a loop reads, at the start of a frame.
pub(super) struct Captures {
    values: Vec<(Value, Vec<Passed>)>,
    pub bytes: usize,
}

impl Captures {
    pub fn of_loop(lower: &Lower, for_loop: Value) -> Captures {
        let mut needed = lower.f.captures(for_loop);
        needed.extend(&lower.f.args(for_loop)[1..]);
        needed.sort_unstable();
        needed.dedup();
        let mut bytes = 0;
        let mut pass = |&word| {
            Passed::new(word, |_| {
                bytes += 8;
                bytes - 8
            })
        };
        let values = needed
            .iter()
            .map(|value| (*value, lower.values[value].iter().map(&mut pass).collect()))
            .collect();
        Captures { values, bytes }
    }

    /// In the calling function.
    pub fn store<'e>(&self, lower: &Lower<'e, '_, '_>, frame: Place<'e>) {
        for (value, passed) in &self.values {
            for (passed, &word) in passed.iter().zip(&lower.values[value]) {
                if let Passed::Stored(scalar, offset) = *passed {
                    frame.offset(offset).store(scalar, word);
                }
            }
        }
    }

    /// In the called function.
    pub fn load<'e>(&self, lower: &mut Lower<'e, '_, '_>, frame: Place<'e>) {
        for (value, passed) in &self.values {
            lower
                .values
                .insert(*value, passed.iter().map(|word| word.load(lower.e, frame)).collect());
        }
    }
}
