//! How often one row of a loop merges into each of its builders.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Merges;
use spelter_ir::{Leaf, Op, Region, Value, deeper};

use super::Scheduler;
use crate::facts::{exact_rows, most_rows};
use crate::streams::body;

/// A looser bound on a row's merges would only reserve room that is never used.
const MAX_BOUND: u32 = 1 << 14;

/// The fewest and the most merges into each builder; no most if there is no bound.
type Counts = FxHashMap<Leaf, (u32, Option<u32>)>;

impl Scheduler<'_> {
    /// The loops within it must have their schedules.
    pub(super) fn merges(&self, for_loop: Value) -> Vec<Merges> {
        let (f, body) = (self.f, body(self.f, for_loop));
        let counts = self.count(body);
        let of = |index| match counts
            .get(&Leaf { value: f.params(body)[0], index })
            .copied()
            .unwrap_or((0, Some(0)))
        {
            (fewest, Some(most)) if fewest == most => Merges::Exactly(most),
            (_, Some(most)) => Merges::AtMost(most),
            (_, None) => Merges::Unbounded,
        };
        (0..f.ty(for_loop).leaf_count()).map(of).collect()
    }

    /// Whether an inner loop always makes its most merges, and stores nothing else as lanes would.
    fn is_exact(&self, inner: Value, position: usize) -> bool {
        let schedule = &self.schedules[&inner];
        matches!(schedule.merges[position], Merges::Exactly(_))
            && schedule.lanes.is_err()
            && exact_rows(self.f, inner) == most_rows(self.f, inner)
    }

    fn count(&self, region: Region) -> Counts {
        let (f, mut counts) = (self.f, Counts::default());
        let mut add = |leaf: Leaf, (fewest, most): (u32, Option<u32>)| {
            let total = counts.entry(self.lineage.origin(leaf)).or_insert((0, Some(0)));
            *total = (
                total.0.saturating_add(fewest),
                total.1.zip(most).and_then(|(a, b)| a.checked_add(b)),
            );
        };
        for &value in f.nodes(region) {
            match *f.op(value) {
                Op::Merge => add(f.leaf(value, 0), (u32::from(f.args(value).len() == 2), Some(1))),
                Op::If { branches, .. } => {
                    let [yes, no] = branches.map(|side| deeper(|| self.count(side)));
                    for &leaf in yes.keys().chain(no.keys().filter(|leaf| !yes.contains_key(leaf)))
                    {
                        let [a, b] = [&yes, &no]
                            .map(|side| side.get(&leaf).copied().unwrap_or((0, Some(0))));
                        add(leaf, (0, a.1.zip(b.1).map(|(a, b)| a.max(b))));
                    }
                }
                Op::For(_) => {
                    let rows = most_rows(f, value);
                    for index in f.builder_positions(value) {
                        let most = match self.schedules[&value].merges[index] {
                            Merges::Exactly(0) => Some(0),
                            Merges::Exactly(each) | Merges::AtMost(each) => rows
                                .and_then(|rows| each.checked_mul(rows))
                                .filter(|&most| most <= MAX_BOUND),
                            Merges::Unbounded => None,
                        };
                        let fewest = most.filter(|_| self.is_exact(value, index)).unwrap_or(0);
                        add(f.leaf(value, index), (fewest, most));
                    }
                }
                Op::Iterate(step) => {
                    let within = deeper(|| self.count(step));
                    for index in f.builder_positions(value) {
                        let own = within.get(&Leaf { value: f.params(step)[0], index });
                        let is_untouched = own.is_none_or(|&(_, most)| most == Some(0))
                            && self.lineage.hands_back(f, step, index);
                        add(f.leaf(value, index), (0, is_untouched.then_some(0)));
                    }
                }
                _ => {}
            }
        }
        counts
    }
}
