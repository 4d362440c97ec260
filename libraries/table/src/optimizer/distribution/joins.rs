//! How the sides of a join meet, by the least cost.
//!
//! | Way | When it can be |
//! |---|---|
//! | Each task makes all of one side from its files | That side is small, and only reads files |
//! | The driver gives each task all of one side | That side is small |
//! | Both sides are shuffled by their keys | There are keys |
//! | The driver fetches both sides | Always |

use spelter::ir::deeper;

use super::{Distributor, MOST_HELD_BYTES, MOVE, Placed, STAGE, Spread};
use crate::cluster::{Sited, refusal};
use crate::execute::is_word;
use crate::plan::{Join, JoinKey, JoinKind, Operation, Plan};
use crate::source::Placement;

#[derive(Clone, Copy)]
enum Way {
    Remade(usize),
    Given(usize),
    Shuffled,
    Fetched,
}

impl Distributor {
    pub(super) fn join(
        &mut self,
        plan: &Plan,
        join: &Join,
        sides: Vec<Placed>,
        is_seen: bool,
    ) -> Placed {
        let is_seen = is_seen && !matches!(join.kind, JoinKind::Inner | JoinKind::Full);
        let (inputs, way) = (plan.inputs(), self.cheapest(plan, join, &sides));
        let (whole, all) = match way {
            Way::Remade(side) => (side, inputs[side].clone()),
            Way::Given(side) => (side, self.given(&inputs[side], sides[side].clone(), false)),
            Way::Fetched => return self.here(plan, sides, Some("that moves the least")),
            Way::Shuffled => {
                let [left, right] = [0, 1].map(|side| {
                    let key = |JoinKey { left, right, .. }: &JoinKey| {
                        ([left, right][side].clone(), is_word(left) && is_word(right))
                    };
                    let rows = self.spread(&inputs[side], sides[side].clone());
                    let keys = join.keys.iter().map(key).collect();
                    self.exchanged(&inputs[side], rows, keys, (false, is_seen && side == 0))
                });
                let plan = plan.with_inputs([left.plan, right.plan]);
                return Placed::Spread(Spread { plan, ..left });
            }
        };
        let mut rows = self.spread(&inputs[1 - whole], sides[1 - whole].clone());
        rows.order.retain(|_| is_seen);
        let mut join = join.clone();
        // The side that each task has all of is the one to index.
        if whole == 0 {
            join.keys.iter_mut().for_each(|key| std::mem::swap(&mut key.left, &mut key.right));
            join.runs_left_first = false;
        }
        Placed::Spread(Spread { plan: Plan::new(Operation::Join(join), [rows.plan, all]), ..rows })
    }

    fn cheapest(&mut self, plan: &Plan, join: &Join, sides: &[Placed]) -> Way {
        let (inputs, cores) = (plan.inputs(), self.cores());
        let bytes = [0, 1].map(|side| self.bytes(&inputs[side]));
        let is_spread = [0, 1].map(|side| matches!(sides[side], Placed::Spread(_)));
        let fetching = |side: usize| if is_spread[side] { STAGE + bytes[side] * MOVE } else { 0.0 };
        let mut ways = Vec::new();
        if !join.keys.is_empty() {
            let given = |side: usize| if is_spread[side] { 0.0 } else { bytes[side] * MOVE };
            let moved = (bytes[0] + bytes[1]) * MOVE / cores;
            ways.push((Way::Shuffled, STAGE + moved + given(0) + given(1)));
        }
        for side in [1, 0].into_iter().filter(|side| is_spread[1 - side]) {
            let is_right = join.kind == JoinKind::Inner || side == 1 && join.kind != JoinKind::Full;
            if is_right && (bytes[side] <= MOST_HELD_BYTES || join.keys.is_empty()) {
                ways.push((Way::Given(side), fetching(side) + bytes[side] * MOVE));
                // The other ways read it too, but on all the cores.
                let read = self.file_bytes(&inputs[side]).map(|it| it * (1.0 - 1.0 / cores));
                ways.extend(read.map(|read| (Way::Remade(side), read + bytes[side])));
            }
        }
        let is_small = (0..2).all(|side| !is_spread[side] || bytes[side] <= MOST_HELD_BYTES);
        if is_small && self.site.placement == Placement::Auto {
            ways.push((Way::Fetched, fetching(0) + fetching(1) - STAGE));
        }
        ways.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(Way::Fetched, |it| it.0)
    }

    /// What a task would read to run all of a plan by itself, if it can.
    fn file_bytes(&mut self, plan: &Plan) -> Option<f64> {
        match (plan.operation(), Sited::scanned_by(plan)) {
            // Another use of it might round its sums in another way.
            (Operation::Shared(_), _) => None,
            _ if refusal(plan).is_some() => None,
            (_, Some(sited)) => (sited.site.placement != Placement::Here).then(|| self.bytes(plan)),
            _ => plan.inputs().iter().map(|it| deeper(|| self.file_bytes(it))).sum(),
        }
    }
}
