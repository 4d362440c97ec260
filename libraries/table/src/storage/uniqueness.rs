//! Finds out whether integers all differ. Those that do not mostly show it in their first rows.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::FixedState;
use spelter::Scalar;

use super::blocks::{typed, with_integer};
use super::{Facts, Layout, Vector};
use crate::Class;

/// The slots for more would not stay in cache.
const MOST_ROWS: usize = 1 << 18;
/// So many are tried by themselves, before slots are cleared for all.
const FIRST_ROWS: usize = 2048;

impl Vector {
    /// The same rows with facts that say so, if they are integers that are known to all differ.
    pub(crate) fn proved_unique(self: &Arc<Self>) -> Option<Arc<Vector>> {
        let Layout::Numbers { scalar, buffer, .. } = &self.layout else { return None };
        let is_unique = self.ty.class() == Class::Integer
            && self.valid.is_none()
            && with_integer!(scalar, S => are_known_to_differ(&typed::<S>(buffer)[..self.len]));
        let facts = Facts { is_unique, ..self.facts.clone() };
        is_unique.then(|| Arc::new(Vector { facts, ..Vector::clone(self) }))
    }
}

/// It gives up if they are many, or were crafted to collide.
pub(super) fn are_known_to_differ<S: Eq + Hash>(items: &[S]) -> bool {
    items.len() <= MOST_ROWS
        && (items.len() <= FIRST_ROWS || each_finds_a_slot(&items[..FIRST_ROWS]))
        && each_finds_a_slot(items)
}

/// A slot holds a row's number from 1 in its low bits, and some of its hash above them. Most slots
/// stay empty, so that the branch on that is well predicted.
fn each_finds_a_slot<S: Eq + Hash>(items: &[S]) -> bool {
    const ROW_MASK: u32 = 2 * MOST_ROWS as u32 - 1;
    let mut slots = vec![0u32; (4 * items.len()).next_power_of_two()];
    let (last, mut probes_left) = (slots.len() - 1, items.len() + 64);
    items.iter().zip(1..).all(|(item, number)| {
        let hash = FixedState::default().hash_one(item);
        let (mut at, tag) = ((hash >> 32) as usize & last, hash as u32 & !ROW_MASK);
        while slots[at] != 0 {
            let (found, row) = (slots[at] & !ROW_MASK, (slots[at] & ROW_MASK) as usize - 1);
            if probes_left == 0 || found == tag && items[row] == *item {
                return false;
            }
            (at, probes_left) = ((at + 1) & last, probes_left - 1);
        }
        slots[at] = tag | number;
        true
    })
}
