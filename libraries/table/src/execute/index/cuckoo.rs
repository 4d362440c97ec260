//! An index of scattered words. Each is in one of two slots, so lanes probe with two gathers and no
//! loop. Both lie in one part of the table, and threads fill different parts, each in its cache.
//!
//! The seeds are secret and new for each table, and no result depends on them.

use std::hash::{BuildHasher, RandomState};
use std::hint::select_unpredictable;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrow_buffer::Buffer;
use spelter::Settings;

use super::words::Words;
use super::{Index, Ordinals, Rows, Slots, numbers, runs_of};

/// With a third of the slots in use, about one table in ten has to be built again.
const SLOTS_PER_ROW: usize = 3;
const MAX_MOVES: usize = 500;

pub(in crate::execute) struct Cuckoo {
    pub hasher: Hasher,
    /// What the slots with no word hold. No row has it.
    pub vacant: u64,
    pub words: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(in crate::execute) struct Hasher {
    pub multipliers: [u64; 2],
    /// At most 2^32.
    pub slots: u64,
    /// One less than the slots of a part, which are a power of two.
    pub part_mask: u64,
}

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

impl Hasher {
    fn for_slots(wanted: usize) -> Hasher {
        let bits = wanted.max(16).next_power_of_two().ilog2();
        let part = 1usize << (bits / 2 + 2).max(13).min(bits);
        let slots = wanted.max(1).next_multiple_of(part).min(1 << 32) as u64;
        Hasher { multipliers: [random() | 1, random() | 1], slots, part_mask: part as u64 - 1 }
    }

    #[inline]
    fn choices(&self, word: u64) -> [usize; 2] {
        let once = word.wrapping_mul(self.multipliers[0]);
        let hash = (once ^ once >> 32).wrapping_mul(self.multipliers[1]);
        let first = ((hash >> 32) * self.slots) >> 32;
        [first as usize, (first ^ (hash >> 12 & self.part_mask)) as usize]
    }
}

impl Cuckoo {
    #[inline]
    pub(super) fn slot(&self, word: u64) -> Option<usize> {
        let [first, second] = self.hasher.choices(word);
        let slot = if self.words[first] == word { first } else { second };
        (self.words[slot] == word && word != self.vacant).then_some(slot)
    }
}

/// The rows of one part of the table, each with its word until it is in the table, and then with the
/// first row that has that word.
type Dealt = Vec<(u64, u32)>;

struct Filled {
    table: Cuckoo,
    /// The first row with each slot's word, which is the word's ordinal.
    firsts: Vec<u32>,
    dealt: Vec<Dealt>,
    distinct: usize,
}

pub(super) fn build(words: Words, wants_rows: bool, settings: &Settings) -> Index {
    let mut wanted = SLOTS_PER_ROW * words.rows;
    let Filled { table, firsts, dealt, distinct } = loop {
        if let Some(filled) = fill(&words, Hasher::for_slots(wanted), settings) {
            break filled;
        }
        wanted += wanted / 8 + 1;
    };
    let rows = wants_rows.then(|| {
        let runs = (distinct < dealt.iter().map(Vec::len).sum()).then(|| {
            runs_of(words.rows, false, |visit| {
                for some in dealt.iter().flat_map(|part| part.chunks(1024)) {
                    let (ordinals, rows): (Vec<_>, Vec<_>) =
                        some.iter().map(|&(first, row)| (first as u32, row)).unzip();
                    visit(&rows, &ordinals);
                }
            })
        });
        let (runs, order) = runs.map_or((None, None), |(runs, order)| (Some(runs), order));
        Rows {
            ordinals: Ordinals::Table(numbers(Buffer::from_vec(firsts), words.rows.max(1) - 1)),
            runs,
            order,
        }
    });
    Index { packing: words.packing, slots: Slots::Hashed(table), rows, distinct }
}

fn fill(words: &Words, hasher: Hasher, settings: &Settings) -> Option<Filled> {
    let (part_slots, vacant) = (hasher.part_mask as usize + 1, random());
    let parts = hasher.slots as usize / part_slots;
    let mut dealt: Vec<Dealt> =
        (0..parts).map(|_| Vec::with_capacity(words.rows / parts * 9 / 8)).collect();
    words.each(|rows, words| {
        for (&row, &word) in rows.iter().zip(words) {
            dealt[hasher.choices(word)[0] >> part_slots.ilog2()].push((word, row));
        }
    });
    let (mut slots, mut firsts) = (vec![0; hasher.slots as usize], vec![0; hasher.slots as usize]);
    let waiting =
        Mutex::new(slots.chunks_mut(part_slots).zip(firsts.chunks_mut(part_slots)).zip(&mut dealt));
    let (distinct, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    spelter_runtime::share(settings.threads.min(parts), &|_| {
        while let Some(((slots, firsts), rows)) =
            waiting.lock().ok().and_then(|mut parts| parts.next())
        {
            match (Part { hasher, vacant, slots, firsts }).fill(rows) {
                Some(added) => _ = distinct.fetch_add(added, Relaxed),
                None => has_failed.store(true, Relaxed),
            }
        }
    });
    let table = Cuckoo { hasher, vacant, words: slots };
    (!has_failed.into_inner()).then_some(Filled {
        table,
        firsts,
        dealt,
        distinct: distinct.into_inner(),
    })
}

struct Part<'a> {
    hasher: Hasher,
    vacant: u64,
    slots: &'a mut [u64],
    firsts: &'a mut [u32],
}

impl Part<'_> {
    /// Gives the number of different words.
    fn fill(mut self, rows: &mut Dealt) -> Option<usize> {
        self.slots.fill(self.vacant);
        let mut added = 0;
        for (word, row) in rows {
            (*word != self.vacant).then_some(())?;
            let [first, second] = self.choices(*word);
            let own = select_unpredictable(self.slots[first] == *word, first, second);
            if self.slots[own] == *word {
                *word = self.firsts[own].into();
            } else {
                let free = select_unpredictable(self.slots[first] == self.vacant, first, second);
                self.insert(free, *word, *row)?;
                (*word, added) = ((*row).into(), added + 1);
            }
        }
        Some(added)
    }

    #[inline]
    fn choices(&self, word: u64) -> [usize; 2] {
        self.hasher.choices(word).map(|slot| slot & self.hasher.part_mask as usize)
    }

    /// A word that is pushed out moves to its other slot.
    #[inline]
    fn insert(&mut self, mut slot: usize, mut word: u64, mut row: u32) -> Option<()> {
        for _ in 0..MAX_MOVES {
            word = std::mem::replace(&mut self.slots[slot], word);
            row = std::mem::replace(&mut self.firsts[slot], row);
            if word == self.vacant {
                return Some(());
            }
            let [first, second] = self.choices(word);
            slot ^= first ^ second;
        }
        None
    }
}
