//! Arithmetic on words: the addresses, counters and cursors of a lane step.

use iced_x86::{Code, Register};

use super::allocation::Class;
use super::assembler::Operand;
use super::{X86, renamed};
use crate::lir::{Bin, Function, Inst, Op, Reg, Shift};

/// A constant word, if an instruction can hold it.
pub(super) fn immediate(f: &Function, reg: Reg) -> Option<i32> {
    i32::try_from(f.constant(reg)? as i64).ok()
}

impl X86<'_> {
    pub(super) fn load_word(&mut self, to: Register, word: Reg) {
        let source = self.source(word);
        self.copy(Class::Word, to.into(), source);
    }

    pub(super) fn word_operation(&mut self, inst: &Inst, to: Register) {
        let args = &inst.args;
        match inst.op {
            Op::Param(index) => self.copy(Class::Word, to.into(), self.param(index)),
            Op::Scratch => self.copy(Class::Word, to.into(), Register::RSP.into()),
            Op::Bin(bin) => self.word_binary(bin, to, args[0], args[1]),
            Op::Shift(shift, count) => {
                let code = match shift {
                    Shift::Left => Code::Shl_rm64_imm8,
                    Shift::Right => Code::Shr_rm64_imm8,
                    Shift::SignedRight => Code::Sar_rm64_imm8,
                };
                self.load_word(to, args[0]);
                self.asm.emit(code, &[to.into(), Operand::Byte(count)]);
            }
            Op::CountOnes => {
                let source = self.source(args[0]);
                self.asm.emit(Code::Popcnt_r64_rm64, &[to.into(), source]);
            }
            Op::First => {
                let vector = renamed(self.in_register(args[0], 0), Register::XMM0);
                self.asm.emit(self.codes.first_to_word(), &[to.into(), vector.into()]);
            }
            Op::Bits => {
                let mask = self.in_register(args[0], 0);
                self.asm.emit(
                    self.codes.mask_bits(self.f.inst(args[0]).ty.kind),
                    &[renamed(to, Register::EAX).into(), mask.into()],
                );
            }
            op => unreachable!("a lane step does not apply {op:?} to words"),
        }
    }

    fn word_binary(&mut self, bin: Bin, to: Register, a: Reg, b: Reg) {
        let (general, with_immediate) = match bin {
            Bin::Add => (Code::Add_r64_rm64, Code::Add_rm64_imm32),
            Bin::Sub => (Code::Sub_r64_rm64, Code::Sub_rm64_imm32),
            Bin::And => (Code::And_r64_rm64, Code::And_rm64_imm32),
            Bin::Or => (Code::Or_r64_rm64, Code::Or_rm64_imm32),
            Bin::Xor => (Code::Xor_r64_rm64, Code::Xor_rm64_imm32),
            Bin::Mul => (Code::Imul_r64_rm64, Code::INVALID),
            _ => unreachable!("a lane step does not apply {bin:?} to words"),
        };
        if let Some(value) = immediate(self.f, b).filter(|_| bin != Bin::Mul) {
            self.load_word(to, a);
            return self.asm.emit(with_immediate, &[to.into(), Operand::Immediate(value)]);
        }
        let mut right = self.source(b);
        if right == to.into() {
            right = self.spare(Class::Word, 1).into();
            self.copy(Class::Word, right, to.into());
        }
        self.load_word(to, a);
        self.asm.emit(general, &[to.into(), right]);
    }
}
