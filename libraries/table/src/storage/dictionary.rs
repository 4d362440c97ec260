//! Strings as codes into their distinct values, which are in order.
//!
//! Each thread numbers the strings of its share as it meets them. All that they met are then ranked
//! together, which also removes repeats, and each row's number is replaced by its rank. The hash has
//! a secret seed, on which the result does not depend.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use super::copy::{Strings, code_scalar, recode, scalars, validity};
use super::job::{Job, Piece, pieces, take_front, total_rows};
use super::string_order::rank;
use super::{Facts, Flags, Layout, Vector};
use crate::{Class, DataType, Error, Result};

/// Two words tell strings of up to this length apart.
const SHORT_BYTES: usize = 16;
/// A table of more strings is out of cache. If few rows repeat, sorting finds those more cheaply.
const CACHED_STRINGS: usize = 1 << 16;
const UNKNOWN: u32 = u32::MAX;

impl Vector {
    /// Strings as one level of codes with base 0, whose values are sorted, unique and not null. Some
    /// of the values may be in no row.
    pub fn encoded(self: &Arc<Self>, settings: &Settings) -> Result<Arc<Vector>> {
        if self.ty.class() != Class::Bytes {
            return Err(Error::query(format!("a {} has no dictionary", self.ty)));
        }
        let (parts, leaf, job) =
            (std::slice::from_ref(self), self.shared_leaf(), Job::new(settings));
        if leaf.facts.is_sorted && leaf.facts.is_unique && leaf.valid.is_none() {
            return match &self.layout {
                Layout::Coded { base: 0, values, .. } if !values.is_coded() => Ok(self.clone()),
                _ => recode(parts, &[0], leaf.clone(), &job).map(Arc::new),
            };
        }
        let layout = encode(&self.ty, parts, usize::MAX, &job)?.ok_or_else(|| {
            Error::data(format!("there are over {} strings to put in order", u32::MAX - 1))
        })?;
        let valid = validity(parts, &job)?.map(Flags::Bytes);
        let facts = self.facts.clone();
        Ok(Arc::new(Vector { ty: self.ty.clone(), len: self.len, layout, valid, facts }))
    }
}

/// Gives up once it has met more than `most` distinct strings. Each of the values is in some row.
pub(super) fn encode(
    ty: &DataType,
    parts: &[Arc<Vector>],
    most: usize,
    job: &Job,
) -> Result<Option<Layout>> {
    let rows = total_rows(parts);
    let mut numbers = job.allocate::<u32>(rows)?;
    let (pieces, gave_up) = (pieces(parts), AtomicBool::new(false));
    let mut rest = &mut numbers[..];
    let shares = pieces.chunks(pieces.len().div_ceil(job.threads(rows)).max(1)).map(|share| {
        (share, take_front(&mut rest, share.iter().map(|piece| piece.rows.len()).sum()))
    });
    let met = job.map(rows, shares.collect(), |(share, out)| {
        let mut numbering = Numbering::new(out.len(), most == usize::MAX);
        numbering.number_share(share, out, &|met| {
            if met > most.min(u32::MAX as usize / 2) {
                gave_up.store(true, Relaxed);
            }
            gave_up.load(Relaxed) || job.is_cancelled()
        });
        (out.len(), numbering.texts)
    })?;
    let is_few = !gave_up.into_inner()
        && met.iter().map(|(_, texts)| texts.len()).sum::<usize>() < u32::MAX as usize;
    let layout = if is_few { ranked(ty, numbers.finish(), &met, most, job)? } else { None };
    job.release(4 * rows);
    Ok(layout)
}

/// `met` has each share's count of rows, and the strings that its `numbers` stand for.
fn ranked(
    ty: &DataType,
    numbers: Buffer,
    met: &[(usize, Vec<&[u8]>)],
    most: usize,
    job: &Job,
) -> Result<Option<Layout>> {
    let texts: Vec<&[u8]> = met.iter().flat_map(|(_, texts)| texts).copied().collect();
    let mut ranking = rank(&texts, job)?;
    if ranking.distinct.len() > most {
        return Ok(None);
    }
    // A null is numbered 0, even in a last share that met no string.
    ranking.ranks.push(0);
    let ranks = Layout::Numbers { scalar: Scalar::U32, buffer: ranking.ranks.into(), base: 0 };
    let ranks = Arc::new(Vector::plain(DataType::I64, texts.len() + 1, ranks));
    let (mut row, mut base) = (0, 0);
    let shares = met.iter().map(|(rows, texts)| {
        let codes = numbers.slice(4 * row);
        let layout = Layout::Coded { scalar: Scalar::U32, codes, base, values: ranks.clone() };
        (row, base) = (row + rows, base + texts.len() as i64);
        Arc::new(Vector::plain(DataType::I64, *rows, layout))
    });
    let scalar = code_scalar(ranking.distinct.len());
    let codes = scalars(&shares.collect::<Vec<_>>(), scalar, 0, job)?;
    let values = Arc::new(sorted_values(ty, &ranking.distinct, job)?);
    Ok(Some(Layout::Coded { scalar, codes, base: 0, values }))
}

fn sorted_values(ty: &DataType, distinct: &[&[u8]], job: &Job) -> Result<Vector> {
    let lengths = || distinct.iter().map(|text| text.len() as i64);
    // It needs no owners, as it is dropped while `distinct` is still borrowed.
    let spans = Layout::Spans {
        addresses: distinct.iter().map(|text| text.as_ptr().expose_provenance() as i64).collect(),
        lengths: lengths().collect(),
        owners: Arc::new([]),
    };
    let borrowed = [Arc::new(Vector::plain(ty.clone(), distinct.len(), spans))];
    let layout = Strings::measure(&borrowed, job)?.copy(job)?;
    let bounds = (lengths().min().unwrap_or(0).into(), lengths().max().unwrap_or(0).into());
    let facts = Facts { bounds: Some(bounds), is_sorted: true, is_unique: true, zones: None };
    Ok(Vector { facts, ..Vector::plain(ty.clone(), distinct.len(), layout) })
}

/// Gives strings numbers, in the order in which they are first met.
struct Numbering<'a> {
    texts: Vec<&'a [u8]>,
    /// At most a quarter full, while it is in cache, so that the first slot is nearly always right.
    slots: Vec<Slot>,
    seed: [u64; 2],
    /// Whether equal strings may be given different numbers, if that is quicker.
    may_repeat: bool,
    looked_up: usize,
}

#[derive(Clone, Copy)]
struct Slot {
    words: [u64; 2],
    /// The low bits of the length.
    len: u32,
    number: u32,
}

const EMPTY: Slot = Slot { words: [0; 2], len: 0, number: UNKNOWN };

impl<'a> Numbering<'a> {
    fn new(rows: usize, may_repeat: bool) -> Numbering<'a> {
        let slots = vec![EMPTY; (4 * rows).clamp(4, 1024).next_power_of_two()];
        let secret = RandomState::new();
        let seed = [0, 1].map(|word| secret.hash_one(word));
        Numbering { texts: Vec::new(), slots, seed, may_repeat, looked_up: 0 }
    }

    /// `is_over` is told how many strings there are so far, before each piece and at the end.
    fn number_share(
        &mut self,
        share: &[Piece<'a>],
        mut out: &mut [u32],
        is_over: &dyn Fn(usize) -> bool,
    ) {
        for group in share.chunk_by(|a, b| std::ptr::eq(a.vector.leaf(), b.vector.leaf())) {
            let rows: usize = group.iter().map(|piece| piece.rows.len()).sum();
            let leaf = group[0].vector.leaf();
            let is_dictionary = group[0].vector.is_coded() && leaf.len <= 2 * rows;
            let mut known = vec![UNKNOWN; if is_dictionary { leaf.len } else { 0 }];
            for piece in group {
                if is_over(self.texts.len()) {
                    return;
                }
                let out = take_front(&mut out, piece.rows.len());
                if known.is_empty() {
                    self.number_strings(piece, out);
                } else {
                    self.number_codes(piece, &mut known, out);
                }
            }
        }
        is_over(self.texts.len());
    }

    fn number_strings(&mut self, piece: &Piece<'a>, out: &mut [u32]) {
        let mut texts = Vec::new();
        piece.vector.blocks(piece.rows.clone(), &mut |mut block| {
            block.strings(&mut texts);
            let out = &mut out[block.span.clone()];
            let mut flags = block.valid().unwrap_or_default().iter();
            let met = self.texts.len();
            if self.may_repeat && met > CACHED_STRINGS && met > self.looked_up / 8 * 7 {
                for (to, text) in out.iter_mut().zip(&texts) {
                    *to = if flags.next() == Some(&0) { 0 } else { self.add(text) };
                }
                return;
            }
            self.looked_up += texts.len();
            for (to, text) in out.iter_mut().zip(&texts) {
                *to = if flags.next() == Some(&0) { 0 } else { self.number(text) };
            }
        });
    }

    /// `known` has the number of each of the leaf's strings that has been met.
    fn number_codes(&mut self, piece: &Piece<'a>, known: &mut [u32], out: &mut [u32]) {
        let mut valid = Vec::new();
        piece.vector.blocks(piece.rows.clone(), &mut |mut block| {
            valid.clear();
            valid.extend_from_slice(block.valid().unwrap_or_default());
            let mut flags = valid.iter();
            block.rows.each(&mut out[block.span], |to, row| {
                let is_null = flags.next() == Some(&0);
                if known[row] == UNKNOWN && !is_null {
                    known[row] = self.number(block.leaf.string(row));
                }
                *to = if is_null { 0 } else { known[row] };
            });
        });
    }

    fn add(&mut self, text: &'a [u8]) -> u32 {
        self.texts.push(text);
        self.texts.len() as u32 - 1
    }

    #[inline]
    fn number(&mut self, text: &'a [u8]) -> u32 {
        let (words, mask) = (self.words(text), self.slots.len() - 1);
        let mut place = self.hash(words) & mask;
        loop {
            let slot = &self.slots[place];
            if slot.number == UNKNOWN {
                return self.insert(place, words, text);
            }
            if (slot.words == words) & (slot.len == text.len() as u32)
                && (text.len() <= SHORT_BYTES || self.texts[slot.number as usize] == text)
            {
                return slot.number;
            }
            place = (place + 1) & mask;
        }
    }

    #[inline(never)]
    fn insert(&mut self, place: usize, words: [u64; 2], text: &'a [u8]) -> u32 {
        let number = self.add(text);
        self.slots[place] = Slot { words, len: text.len() as u32, number };
        let (met, room) = (self.texts.len(), self.slots.len());
        if met * if room < CACHED_STRINGS { 4 } else { 2 } > room {
            let old = std::mem::replace(&mut self.slots, vec![EMPTY; 2 * room]);
            for slot in old.into_iter().filter(|slot| slot.number != UNKNOWN) {
                let mut place = self.hash(slot.words) & (2 * room - 1);
                while self.slots[place].number != UNKNOWN {
                    place = (place + 1) & (2 * room - 1);
                }
                self.slots[place] = slot;
            }
        }
        number
    }

    /// Every byte of a short string, in few branches, or else a hash of a long one.
    #[inline]
    fn words(&self, text: &[u8]) -> [u64; 2] {
        let len = text.len();
        let four = |at: usize| u64::from(bytemuck::pod_read_unaligned::<u32>(&text[at..at + 4]));
        let sixteen = |at: usize| bytemuck::pod_read_unaligned::<[u64; 2]>(&text[at..at + 16]);
        match len {
            0 => [0, 0],
            1..4 => [u32::from_le_bytes([text[0], text[len / 2], text[len - 1], 0]).into(), 0],
            4..=SHORT_BYTES => {
                let inner = len / 8 * 4;
                [four(0) << 32 | four(inner), four(len - 4) << 32 | four(len - 4 - inner)]
            }
            _ => {
                let mix = |state: u64, at: usize| {
                    let [a, b] = sixteen(at);
                    fold(a ^ self.seed[0], b ^ state)
                };
                let state = (0..len - 16).step_by(16).fold(self.seed[1] ^ len as u64, mix);
                [mix(state, len - 16), 0]
            }
        }
    }

    #[inline]
    fn hash(&self, words: [u64; 2]) -> usize {
        let mixed = fold(words[0] ^ self.seed[0], words[1] ^ self.seed[1]);
        fold(mixed, 0x9e37_79b9_7f4a_7c15) as usize
    }
}

#[inline]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}
