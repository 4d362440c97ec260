//! A hash table that numbers strings as they are met. Its seed is secret, so no keys make it slow.

use std::hash::{BuildHasher, RandomState};
use std::hint::{black_box, select_unpredictable};

use super::Layout;
use super::blocks::typed;
use super::borrowed::{Borrowed, scratch};
use super::job::{Fresh, Piece, take_front};

/// Two words tell strings of up to this length apart.
const SHORT_BYTES: usize = 16;
/// A table of more strings is out of cache. If few rows repeat, sorting finds those more cheaply.
const CACHED_STRINGS: usize = 1 << 16;
/// A table of more strings is out of the nearest cache.
const NEAR_STRINGS: usize = 1 << 9;
/// A table of more is worth fetching from ahead, in a loop that does nothing else.
const FAR_STRINGS: usize = 1 << 13;
const UNKNOWN: u32 = u32::MAX;
/// While there are no more strings than this, their views are remembered.
const REMEMBERED_STRINGS: usize = 64;
const REMEMBERED_BITS: u32 = 10;

pub(super) struct Numbering<'a> {
    /// The string that each number stands for.
    pub texts: Borrowed<'a>,
    /// At most a quarter full, while it is in cache, so that the first slot is nearly always right.
    slots: Fresh<Slot>,
    seed: [u64; 2],
    /// Whether equal strings may be given different numbers, if that is quicker.
    may_repeat: bool,
    looked_up: usize,
    /// How many it will be given.
    rows: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Slot {
    words: [u64; 2],
    /// The low bits of the length.
    len: u32,
    number: u32,
}

// SAFETY: it is integers with no padding, so any bits are one.
unsafe impl bytemuck::Zeroable for Slot {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Slot {}

/// A string's words, and their hash.
type Sought = ([u64; 2], usize);

fn empty_slots(count: usize) -> Fresh<Slot> {
    let mut slots = scratch(count);
    slots.fill(Slot { words: [0; 2], len: 0, number: UNKNOWN });
    slots
}

impl<'a> Numbering<'a> {
    pub fn new(rows: usize, may_repeat: bool) -> Numbering<'a> {
        let slots = empty_slots((4 * rows).clamp(4, 1024).next_power_of_two());
        let secret = RandomState::new();
        let seed = [0, 1].map(|word| secret.hash_one(word));
        Numbering { texts: Borrowed::new(), slots, seed, may_repeat, looked_up: 0, rows }
    }

    /// `is_over` is told how many strings there are so far, before each piece and at the end.
    pub fn number_share(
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
                let are_few = (1..=REMEMBERED_STRINGS).contains(&self.texts.len());
                match &piece.vector.layout {
                    _ if !known.is_empty() => self.number_codes(piece, &mut known, out),
                    Layout::Views { views, .. } if are_few && out.len() >> REMEMBERED_BITS > 1 => {
                        self.number_views(piece, typed(views), out);
                    }
                    _ => self.number_strings(piece, out),
                }
            }
        }
        is_over(self.texts.len());
    }

    fn number_strings(&mut self, piece: &Piece<'a>, out: &mut [u32]) {
        let (mut texts, mut sought) = (Vec::new(), Vec::new());
        piece.vector.blocks(piece.rows.clone(), &mut |mut block| {
            block.strings(&mut texts);
            let out = &mut out[block.span.clone()];
            let mut flags = block.valid().unwrap_or_default().iter();
            let met = self.texts.len();
            if self.may_repeat && met > CACHED_STRINGS && met > self.looked_up / 8 * 7 {
                self.texts.reserve(self.rows);
                for (to, text) in out.iter_mut().zip(&texts) {
                    *to = if flags.next() == Some(&0) { 0 } else { self.add(text) };
                }
                return;
            }
            self.looked_up += texts.len();
            if met > NEAR_STRINGS && flags.len() == 0 {
                return self.number_together(&texts, &mut sought, out);
            }
            for (to, text) in out.iter_mut().zip(&texts) {
                *to = if flags.next() == Some(&0) { 0 } else { self.number(text) };
            }
        });
    }

    /// In passes that do not branch on what they fetch, so that their cache misses overlap.
    fn number_together(&mut self, texts: &[&'a [u8]], sought: &mut Vec<Sought>, out: &mut [u32]) {
        sought.clear();
        sought.extend(texts.iter().map(|text| self.sought(text)));
        let (slots, known, mut longest) = (&self.slots[..], &self.texts[..], 0);
        let slot = |place: usize| &slots[place & (slots.len() - 1)];
        let is_far = known.len() > FAR_STRINGS;
        if is_far {
            let ends = |hash: usize| slot(hash).words[0] ^ slot(hash.wrapping_add(1)).words[1];
            black_box(sought.iter().fold(0, |any, (_, hash)| any | ends(*hash)));
        }
        for ((to, (words, hash)), text) in out.iter_mut().zip(&*sought).zip(texts) {
            let number = |slot: &Slot| {
                let differs = (slot.words[0] ^ words[0]) | (slot.words[1] ^ words[1]);
                let is_same = differs | u64::from(slot.len ^ text.len() as u32) == 0;
                select_unpredictable(is_same, slot.number, UNKNOWN)
            };
            *to = number(slot(*hash)).min(number(slot(hash.wrapping_add(1))));
            longest = longest.max(text.len());
        }
        if longest > SHORT_BYTES {
            let candidate = |number: &u32| known[(*number as usize).min(known.len() - 1)];
            let candidates: Vec<&[u8]> = out.iter().map(candidate).collect();
            if is_far {
                let ends = |text: &[u8]| text.first().unwrap_or(&0) | text.last().unwrap_or(&0);
                black_box(candidates.iter().fold(0, |any, text| any | ends(text)));
            }
            for ((to, text), candidate) in out.iter_mut().zip(texts).zip(candidates) {
                *to = if *text == candidate { *to } else { UNKNOWN };
            }
        }
        for ((to, sought), text) in out.iter_mut().zip(&*sought).zip(texts) {
            if *to == UNKNOWN {
                *to = self.find(text, *sought);
            }
        }
    }

    /// Equal views are of equal strings, so a row whose view was seen lately is not looked into.
    /// That holds for all short strings, and for long ones that were decoded from a dictionary.
    fn number_views(&mut self, piece: &Piece<'a>, views: &[[u64; 2]], out: &mut [u32]) {
        let (vector, seed) = (piece.vector, self.seed);
        let mut seen = [([0; 2], UNKNOWN); 1 << REMEMBERED_BITS];
        for ((to, view), row) in
            out.iter_mut().zip(&views[piece.rows.clone()]).zip(piece.rows.start..)
        {
            if vector.valid.as_ref().is_some_and(|valid| !valid.get(row)) {
                *to = 0;
                continue;
            }
            let hash = fold(view[0] ^ seed[0], view[1] ^ seed[1]);
            let entry = &mut seen[(hash >> (64 - REMEMBERED_BITS)) as usize];
            if entry.0 != *view || entry.1 == UNKNOWN {
                *entry = (*view, self.number(vector.string(row)));
            }
            *to = entry.1;
        }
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
        self.find(text, self.sought(text))
    }

    #[inline]
    fn sought(&self, text: &[u8]) -> Sought {
        let words = self.words(text);
        (words, self.hash(words))
    }

    #[inline]
    fn find(&mut self, text: &'a [u8], (words, hash): Sought) -> u32 {
        let mask = self.slots.len() - 1;
        let mut place = hash & mask;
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
            let room = room * if room <= CACHED_STRINGS { 4 } else { 2 };
            let old = std::mem::replace(&mut self.slots, empty_slots(room));
            for slot in old.iter().filter(|slot| slot.number != UNKNOWN) {
                let mut place = self.hash(slot.words) & (room - 1);
                while self.slots[place].number != UNKNOWN {
                    place = (place + 1) & (room - 1);
                }
                self.slots[place] = *slot;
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
