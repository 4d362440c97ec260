//! Spreads a loop's prefetches evenly over the rest of its body.
//!
//! In one burst they would fill the queue of misses and stall the round, and then leave memory idle
//! while it computes.

use super::{Function, Op, Reg};

/// The processor takes this many in its stride.
const MAX_BURST: usize = 8;

pub(super) fn spread(f: &mut Function) {
    // For each open loop or branch, the positions of the instructions that are directly in it.
    let (mut scopes, mut moves) = (vec![Vec::new()], Vec::new());
    for (position, &reg) in f.order.iter().enumerate() {
        match f.inst(reg).op {
            Op::Loop | Op::If { .. } => scopes.push(Vec::new()),
            Op::EndIf => _ = scopes.pop(),
            Op::EndLoop => plan(f, &scopes.pop().expect("a loop is open"), &mut moves),
            Op::BreakIf(_) => {}
            _ => scopes.last_mut().expect("the body is open").push(position),
        }
    }
    if !moves.is_empty() {
        let mut order: Vec<(usize, Reg)> = f.order.iter().copied().enumerate().collect();
        moves.into_iter().for_each(|(from, to)| order[from].0 = to);
        order.sort_by_key(|&(position, _)| position);
        f.order = order.into_iter().map(|(_, reg)| reg).collect();
    }
}

/// Adds the position of each prefetch in `body`, and that of the instruction that it is to precede.
fn plan(f: &Function, body: &[usize], moves: &mut Vec<(usize, usize)>) {
    let is_prefetch = |&position: &usize| matches!(f.inst(f.order[position]).op, Op::Prefetch(_));
    let (prefetches, others): (Vec<usize>, Vec<usize>) =
        body.iter().copied().partition(is_prefetch);
    if prefetches.len() > MAX_BURST && !others.is_empty() {
        let place = |number: usize| others[number * others.len() / prefetches.len()];
        moves.extend(
            prefetches.iter().enumerate().map(|(number, &from)| (from, from.max(place(number)))),
        );
    }
}
