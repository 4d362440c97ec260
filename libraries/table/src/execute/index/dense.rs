//! An index of words from a small range: a bit for each, and counts of the bits before.
//!
//! If the rows come in the order of their keys, a key's rank is its row, and nothing more is built.

use arrow_buffer::Buffer;

use super::words::Words;
use super::{Index, Ordinals, Rows, Slots, numbers, runs_of};

/// A table with an ordinal for each slot stays in cache up to this size, and saves counting bits.
const TABLE_SLOTS: u64 = 1 << 18;

#[inline]
pub(super) fn rank(bits: &[u32], ranks: &[u32], slot: u64) -> u32 {
    let at = slot as usize / 32;
    ranks[at] + (bits[at] & ((1 << (slot % 32)) - 1)).count_ones()
}

pub(super) fn build(words: Words, span: u64, wants_rows: bool) -> Index {
    let mut bits = vec![0u32; span.div_ceil(32) as usize];
    let (mut count, mut last, mut is_sorted) = (0, 0, true);
    words.each(|_, words| {
        let rises = words.first().is_none_or(|&first| last <= first) && words.is_sorted();
        if rises {
            set_rising(&mut bits, words);
        } else {
            words.iter().for_each(|&word| bits[word as usize / 32] |= 1 << (word % 32));
        }
        (count, last, is_sorted) =
            (count + words.len(), *words.last().unwrap_or(&last), is_sorted && rises);
    });
    let (mut distinct, mut ranks) = (0, vec![0; if wants_rows { bits.len() } else { 0 }]);
    for (rank, word) in ranks.iter_mut().zip(&bits) {
        (*rank, distinct) = (distinct, distinct + word.count_ones());
    }
    distinct += bits[ranks.len()..].iter().map(|word| word.count_ones()).sum::<u32>();
    let is_full = u64::from(distinct) == span;
    let built = Built {
        words: &words,
        bits: &bits,
        span,
        is_full,
        is_sorted: is_sorted && count == words.rows,
    };
    let rows = wants_rows.then(|| match distinct as usize == count {
        true => built.unique(ranks, count),
        false => built.repeated(ranks, distinct as usize),
    });
    let slots = if is_full { Slots::Full { span } } else { Slots::Bitmap { span, bits } };
    Index { packing: words.packing, slots, rows, distinct: distinct as usize }
}

/// Neighbours share a word of bits, and would each wait for the last one's store.
fn set_rising(bits: &mut [u32], words: &[u64]) {
    let (Some(&first), Some(&last)) = (words.first(), words.last()) else { return };
    let touched = first as usize / 32..=last as usize / 32;
    if touched.clone().count() > 2 * words.len()
        || bits[touched.clone()][1..].iter().any(|&it| it != 0)
    {
        return words.iter().for_each(|&word| bits[word as usize / 32] |= 1 << (word % 32));
    }
    let (mut at, mut current) = (*touched.start(), bits[*touched.start()]);
    for &word in words {
        let own = word as usize / 32;
        current = (current & u32::from(own == at).wrapping_neg()) | 1 << (word % 32);
        (bits[own], at) = (current, own);
    }
}

struct Built<'a> {
    words: &'a Words<'a>,
    bits: &'a [u32],
    span: u64,
    is_full: bool,
    is_sorted: bool,
}

impl Built<'_> {
    fn unique(&self, ranks: Vec<u32>, count: usize) -> Rows {
        let has_table = self.span <= TABLE_SLOTS.min(64 * count as u64)
            || !self.is_sorted && self.span <= 4 * count as u64;
        let greatest = self.words.rows.max(1) - 1;
        if has_table && !(self.is_full && self.is_sorted) {
            let mut table = vec![0; self.span as usize];
            self.words.each(|rows, words| {
                rows.iter().zip(words).for_each(|(&row, &word)| table[word as usize] = row)
            });
            return Rows {
                ordinals: Ordinals::Table(numbers(Buffer::from_vec(table), greatest)),
                runs: None,
                order: None,
            };
        }
        let order = (!self.is_sorted).then(|| {
            let mut order = vec![0; count];
            self.words.each(|rows, words| {
                rows.iter()
                    .zip(words)
                    .for_each(|(&row, &word)| order[rank(self.bits, &ranks, word) as usize] = row)
            });
            numbers(Buffer::from_vec(order), greatest)
        });
        Rows {
            ordinals: if self.is_full { Ordinals::Slots } else { Ordinals::Ranks(ranks) },
            runs: None,
            order,
        }
    }

    fn repeated(&self, ranks: Vec<u32>, distinct: usize) -> Rows {
        let by_slot = self.span <= 2 * self.words.rows as u64;
        let (runs, order) =
            runs_of(if by_slot { self.span as usize } else { distinct }, self.is_sorted, |visit| {
                let mut ordinals = Vec::new();
                self.words.each(|rows, words| {
                    ordinals.clear();
                    ordinals.extend(
                        words.iter().map(|&it| {
                            if by_slot { it as u32 } else { rank(self.bits, &ranks, it) }
                        }),
                    );
                    visit(rows, &ordinals);
                })
            });
        Rows {
            ordinals: if by_slot { Ordinals::Slots } else { Ordinals::Ranks(ranks) },
            runs: Some(runs),
            order,
        }
    }
}
