//! Sorts numbers by sorting their words. Only a float's zeros and NaNs can be equal and yet be told
//! apart, so only they are put back in their first order afterwards.

use super::counting::FEW;
use super::crew::{Crew, Scratch, Stop};
use super::keys::Key;
use super::partition::Job;
use super::prefetch;

pub(super) fn sort<K: Key>(
    crew: Crew,
    keys: &[K],
    descending: bool,
    out: &mut [K],
) -> Result<(), Stop> {
    let read = |first: usize, words: &mut [u64]| {
        let keys = prefetch::block(keys, first, words.len());
        words.iter_mut().zip(keys).for_each(|(word, key)| *word = key.word(descending));
    };
    let write = |(words, out): (&[u64], &mut [K])| {
        out.iter_mut().zip(words).for_each(|(out, &word)| *out = K::from_word(word, descending));
    };
    if keys.len() <= FEW {
        let words = &mut [0; FEW][..keys.len()];
        read(0, words);
        words.sort_unstable();
        write((words, out));
    } else if size_of::<K>() == 8 {
        let finish = |words: &mut [u64]| {
            for word in words {
                *word = bytemuck::cast(K::from_word(*word, descending));
            }
        };
        Job { crew, tag_bits: 0, finish: &finish }.sort(&read, bytemuck::cast_slice_mut(out))?;
    } else {
        let mut scratch = Scratch::default();
        let words = scratch.words(crew, keys.len())?;
        Job { crew, tag_bits: 0, finish: &|_| {} }.sort(&read, words)?;
        let share = crew.share_of(keys.len());
        crew.each(words.chunks(share).zip(out.chunks_mut(share)), |(), share| {
            write(share);
            Ok(())
        })?;
    }
    if K::IS_FLOAT {
        restore_ties(keys, descending, out);
    }
    Ok(())
}

fn restore_ties<K: Key>(keys: &[K], descending: bool, out: &mut [K]) {
    let rank = |key: &K| key.canonical().word(descending);
    for tie in [rank(&K::zeroed()), K::LAST] {
        let start = out.partition_point(|key| rank(key) < tie);
        let count = out[start..].partition_point(|key| rank(key) == tie);
        let tied = &mut out[start..][..count];
        let ends = [tied.first(), tied.last()].map(|end| end.map(|key| key.word(descending)));
        if tie == K::LAST || ends[0] != ends[1] {
            let originals = keys.iter().filter(|key| rank(key) == tie);
            tied.iter_mut().zip(originals).for_each(|(out, key)| *out = *key);
        }
    }
}
