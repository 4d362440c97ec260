//! Lets variables whose lives do not overlap share one of Cranelift's.
//!
//! Its SSA builder keeps a table of all blocks for each variable, so one for each of ours would take
//! memory that grows with the square of a function's length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::FxHashMap;

use super::clif_type;
use crate::lir::{Function, Op, Var};

/// Cranelift's variable for each one that the function uses. Each is set before it is read.
pub(super) fn declare(f: &Function, b: &mut FunctionBuilder) -> Vec<Option<Variable>> {
    let mut declared = vec![None; f.vars.len()];
    // For each type, the latest holder of each of Cranelift's variables, by the end of its life.
    let mut taken: FxHashMap<_, BinaryHeap<Reverse<(usize, usize)>>> = FxHashMap::default();
    let ends = ends_of_lives(f);
    for (position, &reg) in f.order.iter().enumerate() {
        let Some(var) = accessed(f.inst(reg).op).filter(|&var| declared[var].is_none()) else {
            continue;
        };
        let ty = clif_type(f.vars[var]);
        let taken = taken.entry(ty).or_default();
        let is_free = taken.peek().is_some_and(|&Reverse((end, _))| end < position);
        let free = if is_free { taken.pop() } else { None };
        let shared = free.and_then(|Reverse((_, holder))| declared[holder]);
        declared[var] = Some(shared.unwrap_or_else(|| b.declare_var(ty)));
        taken.push(Reverse((ends[var], var)));
    }
    declared
}

fn accessed(op: Op) -> Option<usize> {
    if let Op::Get(Var(var)) | Op::Set(Var(var)) = op { Some(var as usize) } else { None }
}

/// The last position at which each variable's contents matter.
fn ends_of_lives(f: &Function) -> Vec<usize> {
    let (mut starts, mut ends) = (vec![usize::MAX; f.vars.len()], vec![0; f.vars.len()]);
    // Where each open loop began, and the older variables that must last for its next round.
    let mut loops: Vec<(usize, Vec<usize>)> = Vec::new();
    for (position, &reg) in f.order.iter().enumerate() {
        match f.inst(reg).op {
            Op::Loop => loops.push((position, Vec::new())),
            Op::EndLoop => {
                let (_, carried) = loops.pop().expect("a loop is open");
                carried.into_iter().for_each(|var| ends[var] = position);
            }
            op => {
                let Some(var) = accessed(op) else { continue };
                (starts[var], ends[var]) = (starts[var].min(position), position);
                let outermost = loops.partition_point(|&(start, _)| start < starts[var]);
                loops.get_mut(outermost).into_iter().for_each(|(_, carried)| carried.push(var));
            }
        }
    }
    ends
}
