//! Removes the instructions that no effect depends on, and the branches that this leaves empty.

use super::{Function, Op, Reg};

pub(super) fn prune(f: &mut Function) {
    let mut sets = vec![Vec::new(); f.vars.len()];
    // A branch is needed only if something in it is, so each instruction names the one around it.
    let mut guards: Vec<Option<Reg>> = vec![None; f.insts.len()];
    let (mut open, mut pending) = (Vec::new(), Vec::new());
    for &reg in &f.order {
        guards[reg.index()] = open.last().copied();
        match f.inst(reg).op {
            Op::Set(var) => sets[var.0 as usize].push(reg),
            Op::If { .. } => open.push(reg),
            Op::EndIf => _ = open.pop(),
            Op::Else => {}
            op if op.has_effect() => pending.push(reg),
            _ => {}
        }
    }
    let mut live = vec![false; f.insts.len()];
    while let Some(reg) = pending.pop() {
        if !std::mem::replace(&mut live[reg.index()], true) {
            pending.extend(f.inst(reg).args.iter().copied().chain(guards[reg.index()]));
            if let Op::Get(var) = f.inst(reg).op {
                pending.append(&mut sets[var.0 as usize]);
            }
        }
    }
    f.order.retain(|&reg| match (f.insts[reg.index()].op, guards[reg.index()]) {
        (Op::Else | Op::EndIf, Some(branch)) => live[branch.index()],
        _ => live[reg.index()],
    });
}
