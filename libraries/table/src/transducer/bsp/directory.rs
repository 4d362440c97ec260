//! Finds the instance that has an address.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use spelter::Scalar;

use crate::storage::{Item, Job, Vector};
use crate::{Class, Result};

/// The number of an address that no instance has.
pub(super) const NO_ONE: i32 = -1;
/// Integers get a table with a slot for each if that has at most this many for an instance.
const MOST_SLOTS: u64 = 8;
/// About what an entry of a hash table takes.
const ENTRY_BYTES: u64 = 32;

pub(super) enum Directory {
    /// The addresses count up from the first.
    Run {
        first: i64,
        count: u64,
    },
    Slots {
        first: i64,
        numbers: Vec<i32>,
    },
    Words(HashMap<i64, i32, RandomState>),
    Strings(HashMap<Box<[u8]>, i32, RandomState>),
}

impl Directory {
    /// The addresses are strings or integers, rise, and are not null.
    pub fn new(addresses: &Arc<Vector>, job: &Job) -> Result<Directory> {
        let count = addresses.len as u64;
        if addresses.ty.class() == Class::Bytes {
            job.hold(2 * ENTRY_BYTES * count)?;
            let entry = |row| Some((text(addresses, row)?.into(), row as i32));
            return Ok(Directory::Strings((0..addresses.len).filter_map(entry).collect()));
        }
        let words = addresses.scalars(Scalar::I64, job)?;
        let words: &[i64] = if count == 0 { &[] } else { words.typed_data() };
        let first = words.first().copied().unwrap_or(0);
        let offset = |word: i64| word.wrapping_sub(first) as u64;
        let span = words.last().map_or(0, |&last| offset(last).saturating_add(1));
        Ok(if span == count {
            Directory::Run { first, count }
        } else if span <= MOST_SLOTS * count {
            job.hold(4 * span)?;
            let mut numbers = vec![NO_ONE; span as usize];
            words.iter().zip(0..).for_each(|(&word, at)| numbers[offset(word) as usize] = at);
            Directory::Slots { first, numbers }
        } else {
            job.hold(ENTRY_BYTES * count)?;
            Directory::Words(words.iter().copied().zip(0..).collect())
        })
    }

    /// The number of each. There is one address or more, and what a null gives means nothing.
    pub fn find(&self, addresses: &Vector, job: &Job) -> Result<Vec<i32>> {
        if let Directory::Strings(numbers) = self {
            let find = |row| text(addresses, row).and_then(|it| numbers.get(it).copied());
            return Ok((0..addresses.len).map(|row| find(row).unwrap_or(NO_ONE)).collect());
        }
        let words = addresses.scalars(Scalar::I64, job)?;
        let words = words.typed_data::<i64>().iter();
        Ok(match self {
            &Directory::Run { first, count } => {
                let offsets = words.map(|word| word.wrapping_sub(first) as u64);
                offsets.map(|it| if it < count { it as i32 } else { NO_ONE }).collect()
            }
            Directory::Slots { first, numbers } => {
                let slots = words.map(|word| numbers.get(word.wrapping_sub(*first) as usize));
                slots.map(|slot| slot.copied().unwrap_or(NO_ONE)).collect()
            }
            Directory::Words(numbers) => {
                words.map(|word| numbers.get(word).copied().unwrap_or(NO_ONE)).collect()
            }
            Directory::Strings(_) => unreachable!("they were found above"),
        })
    }
}

fn text(strings: &Vector, row: usize) -> Option<&[u8]> {
    if let Item::Bytes(bytes) = strings.item(row) { Some(bytes) } else { None }
}
