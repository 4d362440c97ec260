//! Where the values of one sorted set lie in another, and so what two share and what they unite to.
//!
//! Threads take pieces of the smaller set and walk the larger beside it, leaping where it is far
//! larger. So no value is hashed, and finding a few costs little.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use spelter::{Column, Scalar, Settings};

use super::blocks::typed;
use super::dictionary::sorted_values;
use super::job::{Job, PIECE_ROWS};
use super::string_order::{goes_on, key};
use super::{Batch, Item, Layout, SortedSet, Vector};
use crate::series::Series;
use crate::{Class, DataType, Error, Result};

/// A search takes this many single steps before it leaps.
const STEPS: usize = 4;
/// Leaping pays where there are this many values for each that is sought.
const DENSER: usize = 8;

/// The strings of a set.
#[derive(Clone, Copy)]
struct Texts<'a> {
    narrow: &'a [i32],
    wide: &'a [i64],
    bytes: &'a [u8],
}

impl<'a> Texts<'a> {
    fn of(set: &'a SortedSet) -> Option<Texts<'a>> {
        let Layout::Offsets { scalar, offsets, bytes } = &set.vector().layout else { return None };
        Some(match scalar {
            Scalar::I32 => Texts { narrow: typed(offsets), wide: &[], bytes },
            _ => Texts { narrow: &[], wide: typed(offsets), bytes },
        })
    }

    #[inline]
    fn get(&self, at: usize) -> &'a [u8] {
        match self.wide {
            [] => &self.bytes[self.narrow[at] as usize..self.narrow[at + 1] as usize],
            wide => &self.bytes[wide[at] as usize..wide[at + 1] as usize],
        }
    }
}

/// It is exact, also between an integer and a float.
fn compare_numbers(a: Item, b: Item) -> Ordering {
    let floats = |a: f64, b: f64| a.partial_cmp(&b).expect("no set has a NaN");
    match (a, b) {
        (Item::Integer(a), Item::Integer(b)) => a.cmp(&b),
        (Item::Float(a), Item::Float(b)) => floats(a, b),
        (Item::Integer(a), Item::Float(b)) => floats(a as f64, b).then_with(|| a.cmp(&(b as i128))),
        (Item::Float(_), Item::Integer(_)) => compare_numbers(b, a).reverse(),
        _ => unreachable!("both are numbers"),
    }
}

/// The first place from `low` up to `len` that is not below what is sought, and whether it is equal.
#[inline]
fn seek(mut low: usize, len: usize, compare: impl Fn(usize) -> Ordering) -> (usize, bool) {
    let (start, mut high) = (low, len);
    while low < high {
        let leap = (low - start).saturating_sub(STEPS);
        let at = if high == len { (low + leap).min(len - 1) } else { low.midpoint(high) };
        match compare(at) {
            Ordering::Less => low = at + 1,
            Ordering::Equal => return (at, true),
            Ordering::Greater => high = at,
        }
    }
    (low, false)
}

/// Finds as many values as `out` has, among those at some places.
fn walk(mut places: Range<usize>, out: &mut [i32], compare: impl Fn(usize, usize) -> Ordering) {
    for (sought, to) in out.iter_mut().enumerate() {
        let (place, is_found) = seek(places.start, places.end, |at| compare(at, sought));
        *to = if is_found { place as i32 } else { !(place as i32) };
        places.start = place + usize::from(is_found);
    }
}

/// Finds those of `theirs` from `first` on. Where both are as dense, it compares the bytes that follow
/// what all of them share, as integers and with no branch.
fn find_texts((own, len): (Texts, usize), (theirs, first): (Texts, usize), out: &mut [i32]) {
    let (least, greatest) = (theirs.get(first), theirs.get(first + out.len() - 1));
    let start = seek(0, len, |at| own.get(at).cmp(least)).0;
    let end = seek(start, len, |at| own.get(at).cmp(greatest).then(Ordering::Less)).0;
    let compare = |at: usize, other: usize| own.get(at).cmp(theirs.get(first + other));
    if end - start > DENSER * out.len() {
        return walk(start..end, out, compare);
    }
    let depth = least.iter().zip(greatest).take_while(|(a, b)| a == b).count();
    let keys = |texts: Texts, places: Range<usize>| -> Vec<u64> {
        places.map(|at| key(&texts.get(at)[depth..])).collect()
    };
    let (own_keys, their_keys) = (keys(own, start..end), keys(theirs, first..first + out.len()));
    let (mut at, mut other) = (0, 0);
    while let (Some(&a), Some(&b)) = (own_keys.get(at), their_keys.get(other)) {
        let (mut is_below, mut is_above) = (a < b, a > b);
        if std::hint::select_unpredictable(a == b, goes_on(a), false) {
            let order = compare(start + at, other);
            (is_below, is_above) = (order.is_lt(), order.is_gt());
        }
        out[other] = (start + at) as i32 ^ -i32::from(is_above);
        (at, other) = (at + usize::from(!is_above), other + usize::from(!is_below));
    }
    out[other..].fill(!(end as i32));
}

impl SortedSet {
    /// Whether its values can be sought among the other's with no cast.
    pub fn is_like(&self, other: &SortedSet) -> bool {
        let is_plain = |ty: &_| matches!(ty, DataType::Integer(_) | DataType::Float(_));
        self.ty() == other.ty() || is_plain(self.ty()) && is_plain(other.ty())
    }

    /// For each of `sought`, its position here, or else the complement (`!`) of how many are below it.
    pub fn search(&self, sought: &SortedSet, settings: &Settings) -> Result<Vec<i32>> {
        if self.is_empty() || sought.is_empty() {
            return Ok(vec![!0; sought.len()]);
        }
        if !self.is_like(sought) {
            let (own, other) = (self.ty(), sought.ty());
            return Err(Error::query(format!("cannot look for a {other} among values of {own}")));
        }
        let (job, len) = (Job::new(settings), self.len());
        job.hold(4 * sought.len() as u64)?;
        let mut found = vec![0; sought.len()];
        let pieces = found.chunks_mut(PIECE_ROWS).zip((0..).step_by(PIECE_ROWS)).collect();
        job.map(sought.len(), pieces, |(out, first): (&mut [i32], usize)| {
            if let (Some(own), Some(theirs)) = (Texts::of(self), Texts::of(sought)) {
                return find_texts((own, len), (theirs, first), out);
            }
            let (own, theirs) = (self.vector(), sought.vector());
            walk(0..len, out, |at, other| {
                compare_numbers(own.item(at), theirs.item(first + other))
            });
        })?;
        Ok(found)
    }

    /// The positions of the strings that start so. A set of anything else has none.
    pub fn starting_with(&self, prefix: &[u8]) -> Range<usize> {
        let Some(texts) = Texts::of(self) else { return 0..0 };
        let head = |at: usize| &texts.get(at)[..prefix.len().min(texts.get(at).len())];
        let bound = |tie| seek(0, self.len(), |at| head(at).cmp(prefix).then(tie)).0;
        bound(Ordering::Greater)..bound(Ordering::Less)
    }

    /// The positions in each of the values that both have, as stored `i32`.
    pub fn shared(&self, other: &SortedSet, settings: &Settings) -> Result<[Series; 2]> {
        if self.len() < other.len() {
            return other.shared(self, settings).map(|[theirs, own]| [own, theirs]);
        }
        let found = Series::from(Column::from(self.search(other, settings)?));
        let theirs = series!("found(i) >= 0L", found).selection(other.len(), settings)?;
        let own =
            if theirs.len() == found.len() { found } else { found.gathered(&theirs, settings)? };
        Ok([own, theirs])
    }

    /// The values of both, which have one type, and where those of each are among them, as stored
    /// `i32`. There are no such places for a set that has all the values.
    pub fn union(
        &self,
        other: &SortedSet,
        settings: &Settings,
    ) -> Result<(SortedSet, [Option<Series>; 2])> {
        if self.ty() != other.ty() {
            return Err(Error::query(format!("cannot mix {} and {}", self.ty(), other.ty())));
        }
        if self.is(other) {
            return Ok((self.clone(), [None, None]));
        }
        if self.len() < other.len() {
            return other.union(self, settings).map(|(all, [theirs, own])| (all, [own, theirs]));
        }
        let stored = |places: Vec<i32>| Some(Series::from(Column::from(places)));
        let mut theirs = self.search(other, settings)?;
        let len = self.len() + theirs.iter().filter(|found| **found < 0).count();
        if len == self.len() {
            return Ok((self.clone(), [None, stored(theirs).filter(|_| other.len() < len)]));
        }
        SortedSet::expect_few(len)?;
        let job = Job::new(settings);
        // One of ours moves up by the number of new ones that are below it.
        job.hold(4 * self.len() as u64)?;
        let (mut own, mut added) = (vec![0; self.len() + 1], 0);
        let mut sources = job.allocate::<u32>(len)?;
        for (place, source) in theirs.iter_mut().zip(self.len() as u32..) {
            let (is_new, below) = (i32::from(*place < 0), *place ^ *place >> 31);
            own[below as usize] += is_new;
            (*place, added) = (below + added, added + is_new);
            sources[*place as usize] = source;
        }
        own.pop();
        let mut moved = 0;
        for (place, source) in own.iter_mut().zip(0..) {
            moved += *place;
            *place = source + moved;
            sources[*place as usize] = source as u32;
        }
        let all = match (Texts::of(self), Texts::of(other)) {
            (Some(first), Some(second)) => {
                let (sources, split) = (&sources[..], self.len());
                let text = |at: usize| {
                    let source = sources[at] as usize;
                    if source < split { first.get(source) } else { second.get(source - split) }
                };
                SortedSet::vouched(sorted_values(self.ty(), len, &text, &job)?)
            }
            _ => {
                debug_assert_ne!(self.ty().class(), Class::Bytes);
                let batches =
                    [self, other].map(|it| Batch::new(it.len(), vec![it.vector().clone()]));
                let both: Arc<Vector> = Batch::concatenate(&batches, settings)?.columns.remove(0);
                let layout =
                    Layout::Numbers { scalar: Scalar::U32, buffer: sources.finish(), base: 0 };
                SortedSet::copied(both.take(&Vector::plain(DataType::I64, len, layout)), &job)?
            }
        };
        Ok((all, [stored(own), stored(theirs)]))
    }
}
