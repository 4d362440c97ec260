//! AVX-512 can write just some lanes of a result, so a choice of that result costs nothing.
//!
//! - Before: `select(mask, a + b, c)`, or for integers `a + select(mask, b, 0)`
//! - After: one [`Op::Masked`], if nothing else reads the inner operation and it runs as often

use super::{Bin, Function, Inst, Op, Reg};

pub(crate) fn fuse_selects(f: &mut Function) {
    // Two instructions of one stretch run equally often.
    let (mut readers, mut stretches) = (vec![0u32; f.insts.len()], vec![0u32; f.insts.len()]);
    let mut stretch = 0;
    for &reg in &f.order {
        let inst = f.inst(reg);
        inst.args.iter().for_each(|arg| readers[arg.index()] += 1);
        stretch += u32::from(matches!(inst.op, Op::Loop | Op::EndLoop));
        stretches[reg.index()] = stretch;
    }
    for &reg in &f.order {
        let is_own = |arg: Reg| {
            readers[arg.index()] == 1 && stretches[arg.index()] == stretches[reg.index()]
        };
        if let Some((inner, bin, args)) = fused(f, f.inst(reg), is_own) {
            readers[inner.index()] = u32::MAX;
            f.insts[reg.index()].op = Op::Masked(bin);
            f.insts[reg.index()].args = args[..].into();
        }
    }
    f.order.retain(|reg| readers[reg.index()] != u32::MAX);
}

/// The operand that is no longer needed, and the operation and arguments that replace both.
fn fused(f: &Function, inst: &Inst, is_own: impl Fn(Reg) -> bool) -> Option<(Reg, Bin, [Reg; 4])> {
    let inner = |reg| is_own(reg).then(|| (f.inst(reg).op, &f.inst(reg).args[..]));
    match (inst.op, &inst.args[..]) {
        _ if !inst.ty.vector || inst.ty.kind.is_mask() => None,
        (Op::Select, &[mask, yes, no]) => match inner(yes)? {
            // The bitwise operations are masked in 32-bit lanes whatever their kind.
            (Op::Bin(bin @ (Bin::Add | Bin::Sub | Bin::Mul | Bin::Min | Bin::Max)), &[a, b]) => {
                Some((yes, bin, [a, b, mask, no]))
            }
            _ => None,
        },
        (Op::Bin(Bin::Add), &[a, chosen]) if !inst.ty.kind.is_float() => match inner(chosen)? {
            (Op::Select, &[mask, b, zero]) if f.constant(zero) == Some(0) => {
                Some((chosen, Bin::Add, [a, b, mask, a]))
            }
            _ => None,
        },
        _ => None,
    }
}
