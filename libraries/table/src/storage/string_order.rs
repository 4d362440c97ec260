//! Ranks strings by their bytes. It sorts seven bytes at a time as integers, and looks further only
//! into those that tie, so a string is read once for each seven bytes that it shares with another.

use super::job::Job;
use crate::Result;

const KEY_BYTES: usize = 7;

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    index: u32,
    /// Whether it equals the one before it, once they are sorted.
    is_repeat: bool,
}

/// The first bytes, and then how many there are, up to one more than fit.
#[inline]
fn key(text: &[u8]) -> u64 {
    match text.first_chunk::<8>() {
        Some(eight) => u64::from_be_bytes(*eight) & !0xff | 8,
        None => (text.iter().zip((1..8).rev()))
            .fold(text.len() as u64, |key, (byte, place)| key | u64::from(*byte) << (8 * place)),
    }
}

pub(super) struct Ranking<'a> {
    /// In order.
    pub distinct: Vec<&'a [u8]>,
    /// Where each of the strings is in `distinct`.
    pub ranks: Vec<u32>,
}

/// There are at most `u32::MAX` strings.
pub(super) fn rank<'a>(texts: &[&'a [u8]], job: &Job) -> Result<Ranking<'a>> {
    let entry = |(text, index): (&&[u8], u32)| Entry { key: key(text), index, is_repeat: false };
    let mut entries: Vec<Entry> = texts.iter().zip(0..).map(entry).collect();
    let text = |entry: &Entry| texts[entry.index as usize];

    let mut shares = vec![&mut entries[..]];
    while shares.len() < job.threads(texts.len()) {
        let halves = job.map(texts.len(), shares, |share| {
            let middle = share.len() / 2;
            share.select_nth_unstable_by(middle, |a, b| {
                a.key.cmp(&b.key).then_with(|| text(a).cmp(text(b)))
            });
            <[_; 2]>::from(share.split_at_mut(middle))
        })?;
        shares = halves.into_iter().flatten().collect();
    }
    let shares = job.map(texts.len(), shares, |share| {
        sort(share, texts, job);
        &*share
    })?;

    let mut ranking = Ranking { distinct: Vec::new(), ranks: vec![0; texts.len()] };
    for share in shares {
        for (place, entry) in share.iter().enumerate() {
            let spans_shares = place == 0 && ranking.distinct.last() == Some(&text(entry));
            if !entry.is_repeat && !spans_shares {
                ranking.distinct.push(text(entry));
            }
            ranking.ranks[entry.index as usize] = ranking.distinct.len() as u32 - 1;
        }
    }
    Ok(ranking)
}

fn sort(entries: &mut [Entry], texts: &[&[u8]], job: &Job) {
    let mut waiting = vec![(entries, 0)];
    while let Some((entries, depth)) = waiting.pop().filter(|_| !job.is_cancelled()) {
        entries.sort_unstable_by_key(|entry| entry.key);
        let depth = depth + KEY_BYTES;
        for tied in entries.chunk_by_mut(|a, b| a.key == b.key).filter(|tied| tied.len() > 1) {
            if usize::from(tied[0].key as u8) <= KEY_BYTES {
                tied[1..].iter_mut().for_each(|entry| entry.is_repeat = true);
            } else {
                tied.iter_mut().for_each(|it| it.key = key(&texts[it.index as usize][depth..]));
                waiting.push((tied, depth));
            }
        }
    }
}
