//! Which loops that read a running total can have lanes and threads all the same.
//!
//! Each merger that the loop peeks must have an operator and one merge, which is directly in the body
//! and comes before the peeks. A round's items are then all known before any total is needed.

use spelter_ir::schedule::{Scan, Sharing};
use spelter_ir::{Monoid, Op, Value};

use super::Scheduler;
use crate::manner::{carried, merger_monoid, own_position};
use crate::parallel::needed_for;
use crate::streams::body;

/// Threads run each piece twice and wait for each other, so it takes this many times the rows to pay.
const RELAY_FACTOR: u64 = 8;

impl Scheduler<'_> {
    /// Amends how a loop would be shared if it were no scan.
    pub(super) fn share_scan(&self, for_loop: Value, scan: &Scan, sharing: &mut Sharing) {
        if scan.for_totals.is_none() {
            sharing.max_threads = Some(1);
        } else if self.f.hints(for_loop).grain.or(self.machine.grain).is_none() {
            sharing.min_rows *= RELAY_FACTOR;
        }
    }

    pub(super) fn scan(&self, for_loop: Value) -> Option<Scan> {
        let (f, body) = (self.f, body(self.f, for_loop));
        let carried = carried(f, &self.lineage, for_loop);
        if carried.is_empty() {
            return None;
        }
        let mut merges = vec![None; carried.len()];
        for &value in f.nodes(body) {
            let number = |node| {
                let position = own_position(f, &self.lineage, for_loop, node)?;
                carried.binary_search(&position).ok()
            };
            let interferes = |node| match f.op(node) {
                Op::Merge => number(node).is_some(),
                op => *op == Op::Peek,
            };
            match f.op(value) {
                Op::Peek => _ = merges[number(value)?]?,
                Op::Merge if let Some(number) = number(value) => {
                    let is_basic = matches!(merger_monoid(f.ty(value)), Some(Monoid::Basic(_)));
                    (is_basic && merges[number].replace(value).is_none()).then_some(())?;
                }
                _ => (!f.any_within(value, &interferes)).then_some(())?,
            }
        }
        let merges: Vec<Value> = merges.into_iter().collect::<Option<_>>()?;
        let items = merges.iter().flat_map(|&merge| &f.args(merge)[1..]).copied();
        let for_totals = needed_for(f, body, items).map(|needed| {
            f.nodes(body).iter().copied().filter(|value| needed.contains(value)).collect()
        });
        Some(Scan { merges, for_totals })
    }
}
