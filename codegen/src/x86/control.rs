//! The frame, branches, loops and calls, by the System V convention. Cold branches go last.

use iced_x86::Code;
use iced_x86::Register::{self, R8, R9, RAX, RBP, RCX, RDI, RDX, RSI, RSP};

use super::X86;
use super::allocation::{Class, PRESERVED};
use super::assembler::{Label, Operand};
use super::words::immediate;
use crate::lir::{Cmp, Op, Reg};

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
const PAGE: u32 = 4096;

/// A cold branch that is still to be emitted: its first position, its label, and where it goes on.
type Deferred = (usize, Label, Label);

impl X86<'_> {
    pub(super) fn function(&mut self) {
        self.prologue();
        let (exit, mut deferred) = (self.asm.label(), Vec::new());
        self.stretch(0, exit, &mut deferred);
        while let Some((position, label, resume)) = deferred.pop() {
            self.asm.bind(label);
            self.stretch(position, exit, &mut deferred);
            self.asm.jump(Code::Jmp_rel32_64, resume);
        }
        self.asm.bind(exit);
        self.epilogue();
    }

    fn prologue(&mut self) {
        self.asm.emit(Code::Push_r64, &[RBP.into()]);
        self.copy(Class::Word, RBP.into(), RSP.into());
        PRESERVED.iter().for_each(|&register| self.asm.emit(Code::Push_r64, &[register.into()]));
        self.asm.emit(Code::And_rm64_imm32, &[RSP.into(), Operand::Immediate(-64)]);
        // Each page is touched in turn, so that the frame cannot step over the stack's guard page.
        for taken in (0..self.allocation.frame_bytes).step_by(PAGE as usize / 2) {
            let step = (self.allocation.frame_bytes - taken).min(PAGE / 2);
            self.asm.emit(Code::Sub_rm64_imm32, &[RSP.into(), Operand::Immediate(step as i32)]);
            self.copy(Class::Word, Operand::stack(0), RAX.into());
        }
        for index in 0..self.f.params {
            self.copy(Class::Word, self.param(index), ARGUMENTS[usize::from(index)].into());
        }
    }

    pub(super) fn param(&self, index: u8) -> Operand {
        Operand::stack(self.allocation.params + 8 * u32::from(index))
    }

    fn epilogue(&mut self) {
        if self
            .f
            .order
            .iter()
            .any(|&reg| matches!(self.f.inst(reg).op, Op::Store { streaming: true, .. }))
        {
            // Streaming stores are not ordered with later ones, such as those that publish them.
            self.asm.emit(Code::Sfence, &[]);
        }
        self.asm.emit(Code::VEX_Vzeroupper, &[]);
        self.asm
            .emit(Code::Lea_r64_m, &[RSP.into(), Operand::at(RBP, -8 * PRESERVED.len() as i32)]);
        PRESERVED
            .iter()
            .rev()
            .chain(&[RBP])
            .for_each(|&register| self.asm.emit(Code::Pop_r64, &[register.into()]));
        self.asm.emit(Code::Retnq, &[]);
    }

    /// Emits from `position` to the end of the branch or function that it is in.
    fn stretch(&mut self, mut position: usize, exit: Label, deferred: &mut Vec<Deferred>) {
        self.shared = None;
        let f = self.f;
        let op_at = |position: usize| f.order.get(position).map(|&reg| f.inst(reg).op);
        // For each open branch or loop, the label after it, and a loop's head.
        let mut open: Vec<(Label, Option<Label>)> = Vec::new();
        while let Some(op) = op_at(position) {
            let args = &f.inst(f.order[position]).args;
            match op {
                Op::If { test, cold: true } => {
                    let (label, resume) = (self.asm.label(), self.asm.label());
                    self.jump_if(test, true, args, label);
                    self.asm.bind(resume);
                    deferred.push((position + 1, label, resume));
                    position = self.end_of_branch(position);
                }
                Op::If { test, .. } => {
                    let skip = self.asm.label();
                    self.jump_if(test, false, args, skip);
                    open.push((skip, None));
                }
                Op::Else => {
                    let ((otherwise, _), end) =
                        (open.pop().expect("a branch is open"), self.asm.label());
                    self.asm.jump(Code::Jmp_rel32_64, end);
                    self.asm.bind(otherwise);
                    open.push((end, None));
                }
                Op::Loop => {
                    let head = self.asm.label();
                    self.asm.bind(head);
                    open.push((self.asm.label(), Some(head)));
                }
                Op::BreakIf(test) if op_at(position + 1) == Some(Op::EndLoop) => {
                    let head =
                        open.last_mut().and_then(|(_, head)| head.take()).expect("a loop is open");
                    self.jump_if(test, false, args, head);
                }
                Op::BreakIf(test) => self.jump_if(test, true, args, open[open.len() - 1].0),
                Op::EndIf | Op::EndLoop => {
                    let Some((end, head)) = open.pop() else { return };
                    head.iter().for_each(|&head| self.asm.jump(Code::Jmp_rel32_64, head));
                    self.asm.bind(end);
                }
                Op::Return => {
                    self.load_word(RAX, args[0]);
                    self.asm.jump(Code::Jmp_rel32_64, exit);
                }
                _ => {
                    self.instruction(position);
                    position += 1;
                    continue;
                }
            }
            self.shared = None;
            position += 1;
        }
    }

    fn end_of_branch(&self, start: usize) -> usize {
        let mut depth = 0;
        let closes = |&reg: &Reg| {
            let op = self.f.inst(reg).op;
            depth += i32::from(matches!(op, Op::If { .. })) - i32::from(op == Op::EndIf);
            depth == 0
        };
        start + self.f.order[start..].iter().position(closes).expect("the branch ends")
    }

    /// Jumps if the test of two words has the outcome `holds`.
    fn jump_if(&mut self, test: Cmp, holds: bool, args: &[Reg], target: Label) {
        let left = self.in_register(args[0], 0).into();
        match immediate(self.f, args[1]) {
            Some(value) => self.asm.emit(Code::Cmp_rm64_imm32, &[left, Operand::Immediate(value)]),
            None => {
                let right = self.source(args[1]);
                self.asm.emit(Code::Cmp_r64_rm64, &[left, right]);
            }
        }
        let (if_true, if_false) = match test {
            Cmp::Eq => (Code::Je_rel32_64, Code::Jne_rel32_64),
            Cmp::Ne => (Code::Jne_rel32_64, Code::Je_rel32_64),
            Cmp::Lt => (Code::Jl_rel32_64, Code::Jge_rel32_64),
            Cmp::Le => (Code::Jle_rel32_64, Code::Jg_rel32_64),
            Cmp::UnsignedLt => (Code::Jb_rel32_64, Code::Jae_rel32_64),
            Cmp::UnsignedLe => (Code::Jbe_rel32_64, Code::Ja_rel32_64),
        };
        self.asm.jump(if holds { if_true } else { if_false }, target);
    }

    /// Calls are on slow paths only, so each saves what is in registers and the rest pay nothing.
    pub(super) fn call(&mut self, position: usize, args: &[Reg]) {
        let (allocation, time) = (self.allocation, 2 * position as u32);
        let saved = || {
            allocation
                .timelines
                .iter()
                .filter(|line| !line.is_free(time, time) && !PRESERVED.contains(&line.register))
        };
        saved().for_each(|line| {
            self.copy(line.class, Operand::stack(line.save_slot), line.register.into())
        });
        for (&arg, &register) in args.iter().zip([RAX].iter().chain(&ARGUMENTS)) {
            let source = self.source(arg);
            let kept = saved().find(|line| source == line.register.into());
            self.copy(
                Class::Word,
                register.into(),
                kept.map_or(source, |line| Operand::stack(line.save_slot)),
            );
        }
        self.asm.emit(Code::VEX_Vzeroupper, &[]);
        self.asm.emit(Code::Call_rm64, &[RAX.into()]);
        saved().for_each(|line| {
            self.copy(line.class, line.register.into(), Operand::stack(line.save_slot))
        });
        let result = self.source(self.f.order[position]);
        self.copy(Class::Word, result, RAX.into());
    }
}
