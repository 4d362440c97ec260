//! Keys, hashing and sorting, in the plainest way.

use std::cmp::Ordering;

use super::Datum;

/// A form that equal keys share: the zeros are one key, and so are all NaNs.
pub(super) fn canonical(key: &Datum) -> Vec<u64> {
    match key {
        Datum::Scalar(x) if x.scalar().is_float() && x.as_float().is_nan() => vec![u64::MAX],
        Datum::Scalar(x) if x.scalar().is_float() => vec![(x.as_float() + 0.0).to_bits()],
        Datum::Scalar(x) => vec![x.bits()],
        _ => std::iter::once(key.parts().len() as u64)
            .chain(key.parts().iter().flat_map(canonical))
            .collect(),
    }
}

pub(super) fn find<'a>(entries: &'a Datum, key: &Datum) -> Option<&'a Datum> {
    let key = canonical(key);
    entries
        .parts()
        .iter()
        .rfind(|entry| canonical(&entry.parts()[0]) == key)
        .map(|entry| &entry.parts()[1])
}

pub(super) fn word(vector: &Datum, offset: i64) -> Datum {
    let bytes = vector
        .parts()
        .iter()
        .map(Datum::literal)
        .flat_map(|x| x.bits().to_le_bytes().into_iter().take(x.scalar().bytes()));
    let word = bytes
        .skip(offset as usize)
        .take(8)
        .zip(0..)
        .map(|(byte, at)| u64::from(byte) << (8 * at))
        .sum::<u64>();
    Datum::Scalar(word.into())
}

pub(super) fn index(hashes: &Datum) -> Datum {
    let mut slots = vec![-1; (2 * hashes.parts().len()).next_power_of_two()];
    for (position, hash) in (0..).zip(hashes.parts()) {
        let probes =
            (hash.literal().bits() as usize % slots.len()..).map(|slot| slot % slots.len());
        let free =
            probes.into_iter().find(|&slot| slots[slot] < 0).expect("half of the slots are free");
        slots[free] = position;
    }
    Datum::Vector(slots.into_iter().map(Datum::of_index).collect())
}

pub(super) fn order(keys: &Datum, descending: bool) -> impl Iterator<Item = usize> {
    let compare = |&a: &usize, &b: &usize| {
        let [a, b] = [a, b].map(|at| keys.parts()[at].literal());
        let rising = if a.scalar().is_float() {
            a.as_float().partial_cmp(&b.as_float())
        } else {
            Some(a.as_integer().cmp(&b.as_integer()))
        };
        let nans_last = || a.as_float().is_nan().cmp(&b.as_float().is_nan());
        rising
            .map(|order| if descending { Ordering::reverse(order) } else { order })
            .unwrap_or_else(nans_last)
    };
    let mut positions: Vec<usize> = (0..keys.parts().len()).collect();
    positions.sort_by(compare);
    positions.into_iter()
}

/// The library's sorts may panic if `follows` is not an order, and cannot stop at a fault.
pub(super) fn merge_sort<E>(
    items: &[Datum],
    follows: &mut impl FnMut(&Datum, &Datum) -> Result<bool, E>,
) -> Result<Vec<Datum>, E> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let (left, right) = (merge_sort(left, follows)?, merge_sort(right, follows)?);
    let (mut left, mut right, mut merged) = (&left[..], &right[..], Vec::new());
    while let (Some(a), Some(b)) = (left.first(), right.first()) {
        merged
            .extend(if follows(a, b)? { &mut right } else { &mut left }.split_off_first().cloned());
    }
    Ok([&merged, left, right].concat())
}
