//! Cuts rows into pieces, and hands the pieces to threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_PIECES: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Pieces {
    rows: u64,
    rows_each: u64,
    count: usize,
}

impl Pieces {
    /// Pieces grow with the root of the rows, which keeps both their overhead and their share of the
    /// whole small. Those that must `stay_small` soon stop, unless there would be too many.
    pub fn new(rows: u64, grain: u64, stay_small: bool) -> Pieces {
        if rows <= grain {
            return Pieces { rows, rows_each: grain, count: usize::from(rows > 0) };
        }
        let grains = rows.div_ceil(grain);
        let each = grains.isqrt().div_ceil(8).min(if stay_small { 4 } else { u64::MAX });
        let rows_each = grain * each.max(grains.div_ceil(MAX_PIECES));
        Pieces { rows, rows_each, count: rows.div_ceil(rows_each) as usize }
    }

    pub fn rows(self) -> u64 {
        self.rows
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub fn rows_of(self, piece: usize) -> Range<u64> {
        let start = piece as u64 * self.rows_each;
        start..self.rows.min(start + self.rows_each)
    }
}

/// Contiguous runs of pieces, each taken from its front.
pub(super) struct Shares(Vec<Share>);

/// On a cache line of its own, as one thread mostly takes from it.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Shares {
    pub fn new(pieces: usize, shares: usize) -> Shares {
        let edge = |share| pieces * share / shares;
        Shares(
            (0..shares)
                .map(|share| Share { next: edge(share).into(), end: edge(share + 1) })
                .collect(),
        )
    }

    /// The next piece of the seat's own share, which its cache may still hold, or else of another's.
    pub fn take_piece(&self, seat: usize) -> Option<usize> {
        self.from(seat).find_map(|(_, share)| {
            let left = share.next.load(Ordering::Relaxed) < share.end;
            left.then(|| share.next.fetch_add(1, Ordering::Relaxed))
                .filter(|&piece| piece < share.end)
        })
    }

    /// The number and the pieces of a share that no thread has begun.
    pub fn take_share(&self, seat: usize) -> Option<(usize, Range<usize>)> {
        let mut shares = self.from(seat).map(|(index, share)| {
            (index, share.next.swap(share.end, Ordering::Relaxed)..share.end)
        });
        shares.find(|(_, pieces)| !pieces.is_empty())
    }

    fn from(&self, seat: usize) -> impl Iterator<Item = (usize, &Share)> {
        self.0.iter().enumerate().cycle().skip(seat).take(self.0.len())
    }
}
