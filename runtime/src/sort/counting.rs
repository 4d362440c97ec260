//! Sorts words that fit a cache, almost without a branch that depends on them.
//!
//! One counting pass spreads the words over as many cells as there are of them. That leaves nearly
//! every word within three places of its own, and an insertion sort in registers does the rest.
//! Cells that turn out crowded are sorted again, on their own range.

use std::ops::Range;

use smallvec::SmallVec;

use super::crew::{Crew, Scratch, Stop};

/// Up to this many words are quicker to sort by comparing.
pub(super) const FEW: usize = 32;
/// After this many passes, what is still crowded is sorted by comparing.
const MAX_PASSES: u32 = 3;

pub(super) fn sort<'run>(
    crew: Crew<'run>,
    words: &mut [u64],
    scratch: &mut Scratch<'run>,
) -> Result<(), Stop> {
    if words.len() <= FEW || u32::try_from(words.len()).is_err() {
        words.sort_unstable();
    } else if !words.is_sorted() {
        // In steps, so that most buckets can use the room of the last.
        let room = words.len().next_power_of_two();
        let (spare, counts) = scratch.words(crew, room + room / 2)?.split_at_mut(room);
        spread(words, spare, bytemuck::cast_slice_mut(counts), 1);
    }
    Ok(())
}

/// The least and the greatest word of some items.
pub(super) fn bounds<T: Copy>(items: &[T], word: impl Fn(T) -> u64) -> (u64, u64) {
    let words = items.iter().map(|&item| word(item));
    words.fold((u64::MAX, 0), |(least, greatest), word| (least.min(word), greatest.max(word)))
}

/// `spare` and `counts` are at least as long as `words`.
fn spread(words: &mut [u64], spare: &mut [u64], counts: &mut [u32], pass: u32) {
    let (least, greatest) = bounds(words, |word| word);
    if least == greatest {
        return;
    }
    let factor = (((words.len() as u128) << 64) - 1) / u128::from(greatest - least);
    // A narrow range has a cell for each value. The greatest factor takes one off every offset.
    let (factor, base) =
        u64::try_from(factor).map_or((u64::MAX, least.wrapping_sub(1)), |factor| (factor, least));
    let cell =
        |word: u64| ((u128::from(word.wrapping_sub(base)) * u128::from(factor)) >> 64) as usize;
    let (spare, cells) = (&mut spare[..words.len()], &mut counts[..=cell(greatest)]);
    cells.fill(0);
    words.iter().for_each(|&word| cells[cell(word)] += 1);

    let (mut crowded, mut end) = (SmallVec::<[Range<usize>; 8]>::new(), 0);
    for count in &mut *cells {
        let start = end;
        end += std::mem::replace(count, start);
        if end - start > FEW as u32 {
            crowded.push(start as usize..end as usize);
        }
    }
    for &word in &*words {
        let next = &mut cells[cell(word)];
        spare[*next as usize] = word;
        *next += 1;
    }

    let mut done = 0;
    for cell in crowded {
        insert(&spare[done..cell.start], &mut words[done..cell.start]);
        done = cell.end;
        let (words, spare) = (&mut words[cell.clone()], &mut spare[cell]);
        words.copy_from_slice(spare);
        if pass == MAX_PASSES {
            words.sort_unstable();
        } else if !words.is_sorted() {
            spread(words, spare, counts, pass + 1);
        }
    }
    insert(&spare[done..], &mut words[done..]);
}

/// Sorts `from` into `to`. It is quick if few words come after more than three greater ones.
fn insert(from: &[u64], to: &mut [u64]) {
    let Some((&[a, b, c], rest)) = from.split_first_chunk() else {
        to.copy_from_slice(from);
        return to.sort_unstable();
    };
    let ordered = |a: u64, b: u64| (a.min(b), a.max(b));
    // The three greatest words so far, and the greatest of those that have been written.
    let (a, b) = ordered(a, b);
    let (b, mut high) = ordered(b, c);
    let (mut low, mut middle) = ordered(a, b);
    let mut written = 0;
    for (at, mut word) in rest.iter().copied().enumerate() {
        (word, high) = ordered(word, high);
        (word, middle) = ordered(word, middle);
        (word, low) = ordered(word, low);
        if word >= written {
            (to[at], written) = (word, word);
            continue;
        }
        let mut place = at;
        while place > 0 && to[place - 1] > word {
            to[place] = to[place - 1];
            place -= 1;
        }
        to[place] = word;
    }
    to[rest.len()..].copy_from_slice(&[low, middle, high]);
}
