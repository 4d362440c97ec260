//! Operations on vectors and masks. A result may share its register with any operand, so each
//! sequence reads all of its operands before it writes that.

use iced_x86::{Code, Register};

use super::allocation::Class;
use super::assembler::Operand::{self, Byte};
use super::assembler::{Assembler, WriteMask};
use super::opcodes::FmaForm;
use super::{X86, renamed};
use crate::Isa;
use crate::lir::{Bin, Cmp, Inst, Kind, Op, Reg};

impl X86<'_> {
    pub(super) fn lane_operation(&mut self, inst: &Inst, to: Register) {
        let (codes, kind, args) = (self.codes, inst.ty.kind, &inst.args[..]);
        let in_mask = Class::of(inst.ty, self.isa) == Class::Mask;
        match inst.op {
            Op::Cmp(test) => self.compare(test, to, args[0], args[1]),
            Op::Bin(bin) if in_mask => {
                self.mask_operation(codes.mask_logic(bin), to, args[0], args[1])
            }
            Op::Narrow if in_mask => {
                self.mask_operation(Code::VEX_Kunpckbw_kr_kr_kr, to, args[1], args[0])
            }
            Op::Widen { high, .. } if in_mask => {
                let mask = self.in_register(args[0], 0).into();
                match high {
                    true => {
                        self.asm.emit(Code::VEX_Kshiftrw_kr_kr_imm8, &[to.into(), mask, Byte(8)])
                    }
                    false => self.asm.emit(Code::VEX_Kmovb_kr_km8, &[to.into(), mask]),
                }
            }
            Op::Bin(bin) => {
                let in_order = matches!(
                    bin,
                    Bin::Sub | Bin::Div | Bin::AndNot | Bin::Min | Bin::Max | Bin::ShiftBy(_)
                );
                let swap = !in_order && !self.source(args[0]).is_register();
                self.binary(
                    codes.binary(bin, kind),
                    to,
                    args[usize::from(swap)],
                    args[usize::from(!swap)],
                    &[],
                );
            }
            Op::Shift(shift, count) => {
                let value = self.in_register(args[0], 0);
                self.asm.emit(codes.shift(shift, kind), &[to.into(), value.into(), Byte(count)]);
            }
            Op::Sqrt => self.unary(codes.sqrt(kind), to, args[0], &[]),
            // The high bit says to raise no exception.
            Op::Round(rounding) => {
                self.unary(codes.round(kind), to, args[0], &[Byte(0b1000 | rounding as u8)])
            }
            Op::ToFloat => self.unary(codes.integer_to_float(kind), to, args[0], &[]),
            Op::ToInteger => self.unary(codes.float_to_integer(kind), to, args[0], &[]),
            Op::Fma { negate_product, negate_addend } => {
                self.fma(inst, to, negate_product, negate_addend)
            }
            Op::Select => self.select(kind, to, args[0], args[1], args[2]),
            Op::Widen { high, signed } => self.widen(kind, to, args[0], high, signed),
            Op::Narrow => self.narrow(kind, to, args[0], args[1]),
            Op::Concatenate => {
                let (low, high) = (self.in_register(args[0], 0), self.in_register(args[1], 1));
                self.concatenate(to, low, high);
            }
            Op::Splat => self.splat(kind, to, args[0]),
            Op::Swap(8) => {
                self.unary(codes.permute_within_quarters(), to, args[0], &[Byte(0b01_00_11_10)])
            }
            Op::Swap(4) => {
                self.unary(codes.permute_within_quarters(), to, args[0], &[Byte(0b10_11_00_01)])
            }
            Op::Swap(_) if self.isa == Isa::Avx2 => {
                self.unary(Code::VEX_Vpermpd_ymm_ymmm256_imm8, to, args[0], &[Byte(0b01_00_11_10)])
            }
            Op::Swap(distance) => {
                let order = Byte(if distance == 32 { 0b01_00_11_10 } else { 0b10_11_00_01 });
                self.binary(
                    Code::EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8,
                    to,
                    args[0],
                    args[0],
                    &[order],
                );
            }
            Op::Compress => {
                let (value, mask) = (self.in_register(args[0], 0), self.in_register(args[1], 0));
                // Merging into the source avoids a false dependency on the result's old contents.
                self.copy(Class::Vector, to.into(), value.into());
                self.asm.emit_masked(
                    codes.compress(kind),
                    &[to.into(), to.into()],
                    WriteMask::Merging(mask),
                );
            }
            Op::Shuffle => self.binary(Code::VEX_Vpermd_ymm_ymm_ymmm256, to, args[1], args[0], &[]),
            Op::Permute(order) => self.permute(to, [args[0], args[1]], &order),
            Op::Logic(table) => {
                self.overwrite(to, args[0], [args[1], args[2]], |asm, [to, b, c]| {
                    let code = Code::EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8;
                    asm.emit(code, &[to, b, c, Byte(table)]);
                })
            }
            Op::Masked(bin) => {
                let mask = WriteMask::Merging(self.in_register(args[2], 0));
                self.overwrite(to, args[3], [args[0], args[1]], |asm, operands| {
                    asm.emit_masked(codes.binary(bin, kind), &operands, mask)
                });
            }
            op => unreachable!("{op:?} is not an operation on lanes"),
        }
    }

    /// Lets `emit` change a copy of `old`. It gets that, `a` in a register, and `b`.
    fn overwrite(
        &mut self,
        to: Register,
        old: Reg,
        [a, b]: [Reg; 2],
        emit: impl FnOnce(&mut Assembler, [Operand; 3]),
    ) {
        let [old, a, b] = [self.source(old), self.in_register(a, 1).into(), self.source(b)];
        let is_free = old == to.into() || ![a, b].contains(&to.into());
        let result = if is_free { to } else { self.spare(Class::Vector, 0) }.into();
        self.copy(Class::Vector, result, old);
        emit(&mut self.asm, [result, a, b]);
        self.copy(Class::Vector, to.into(), result);
    }

    fn unary(&mut self, code: Code, to: Register, value: Reg, rest: &[Operand]) {
        let operands = [to.into(), self.source(value), rest.first().copied().unwrap_or(Byte(0))];
        self.asm.emit(code, &operands[..2 + rest.len()]);
    }

    pub(super) fn binary(&mut self, code: Code, to: Register, a: Reg, b: Reg, rest: &[Operand]) {
        let operands = [
            to.into(),
            self.in_register(a, 0).into(),
            self.source(b),
            rest.first().copied().unwrap_or(Byte(0)),
        ];
        self.asm.emit(code, &operands[..3 + rest.len()]);
    }

    fn mask_operation(&mut self, code: Code, to: Register, a: Reg, b: Reg) {
        let operands = [to, self.in_register(a, 0), self.in_register(b, 1)].map(Operand::from);
        self.asm.emit(code, &operands);
    }

    fn compare(&mut self, test: Cmp, to: Register, a: Reg, b: Reg) {
        let kind = self.f.inst(a).ty.kind;
        if self.isa == Isa::Avx2 && !kind.is_float() {
            // It has only `==` and `>`.
            return self.binary(self.codes.compare(test, kind), to, b, a, &[]);
        }
        // The predicate, and the one for swapped operands.
        let (predicate, mirrored) = match (test, kind.is_float()) {
            (Cmp::Eq, _) => (0, 0),
            (Cmp::Ne, _) => (4, 4),
            (Cmp::Lt | Cmp::UnsignedLt, false) => (1, 6),
            (Cmp::Le | Cmp::UnsignedLe, false) => (2, 5),
            (Cmp::Lt | Cmp::UnsignedLt, true) => (0x11, 0x1e),
            (Cmp::Le | Cmp::UnsignedLe, true) => (0x12, 0x1d),
        };
        let (a, b, predicate) =
            if self.source(a).is_register() { (a, b, predicate) } else { (b, a, mirrored) };
        self.binary(self.codes.compare(test, kind), to, a, b, &[Byte(predicate)]);
    }

    /// The instruction overwrites one operand, and only its last may be in memory.
    fn fma(&mut self, inst: &Inst, to: Register, negate_product: bool, negate_addend: bool) {
        let [mut a, mut b, addend] = [0, 1, 2].map(|arg| inst.args[arg]);
        let mut is_result = |reg| self.source(reg) == to.into();
        let (in_factor, in_addend) = (is_result(a) || is_result(b), is_result(addend));
        if is_result(b) || !in_factor && !self.source(a).is_register() {
            std::mem::swap(&mut a, &mut b);
        }
        let (form, overwritten, second, third) =
            match in_factor || !in_addend && self.source(addend).is_register() {
                false => (FmaForm::IntoAddend, addend, a, b),
                true if self.source(b).is_register() => (FmaForm::AddendLast, a, b, addend),
                true => (FmaForm::FactorLast, a, addend, b),
            };
        let (second, third, overwritten) =
            (self.in_register(second, 1), self.source(third), self.source(overwritten));
        self.copy(Class::Vector, to.into(), overwritten);
        self.asm.emit(
            self.codes.fma(form, negate_product, negate_addend, inst.ty.kind),
            &[to.into(), second.into(), third],
        );
    }

    fn select(&mut self, kind: Kind, to: Register, mask: Reg, yes: Reg, no: Reg) {
        let code = self.codes.blend(kind);
        if self.isa == Isa::Avx2 {
            let mask = self.in_register(mask, 1);
            return self.binary(code, to, no, yes, &[mask.into()]);
        }
        let (mask, yes) = (self.in_register(mask, 0), self.source(yes));
        if self.f.constant(no) == Some(0) {
            return self.asm.emit_masked(
                self.codes.load(kind.storage()),
                &[to.into(), yes],
                WriteMask::Zeroing(mask),
            );
        }
        let no = self.in_register(no, 0);
        self.asm.emit_masked(code, &[to.into(), no.into(), yes], WriteMask::Merging(mask));
    }

    /// The low half of a vector register.
    pub(super) fn half(&self, register: Register) -> Register {
        renamed(register, if self.isa == Isa::Avx512 { Register::YMM0 } else { Register::XMM0 })
    }

    fn widen(&mut self, kind: Kind, to: Register, value: Reg, high: bool, signed: bool) {
        let mut whole = self.in_register(value, 0);
        if high {
            self.asm
                .emit(self.codes.extract_half(), &[self.half(to).into(), whole.into(), Byte(1)]);
            whole = to;
        }
        self.asm.emit(self.codes.widen(kind, signed), &[to.into(), self.half(whole).into()]);
    }

    fn narrow(&mut self, kind: Kind, to: Register, low: Reg, high: Reg) {
        let [first, second] = [0, 1].map(|number| self.spare(Class::Vector, number));
        if kind.is_float() {
            self.unary(self.codes.narrow_floats(), self.half(first), low, &[]);
            self.unary(self.codes.narrow_floats(), self.half(second), high, &[]);
            self.concatenate(to, first, second);
        } else if self.isa == Isa::Avx2 {
            self.binary(
                Code::VEX_Vshufps_ymm_ymm_ymmm256_imm8,
                to,
                low,
                high,
                &[Byte(0b10_00_10_00)],
            );
            self.asm.emit(
                Code::VEX_Vpermpd_ymm_ymmm256_imm8,
                &[to.into(), to.into(), Byte(0b11_01_10_00)],
            );
        } else {
            let even_lanes = self.asm.constant(4, 64, |lane| 2 * lane);
            self.copy(Class::Vector, second.into(), even_lanes);
            self.binary(Code::EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, second, low, high, &[]);
            self.copy(Class::Vector, to.into(), second.into());
        }
    }

    fn concatenate(&mut self, to: Register, low: Register, high: Register) {
        self.asm.emit(
            self.codes.insert_half(),
            &[to.into(), low.into(), self.half(high).into(), Byte(1)],
        );
    }

    fn splat(&mut self, kind: Kind, to: Register, word: Reg) {
        let mut source = self.source(word);
        if source.is_register() {
            let low = renamed(to, Register::XMM0).into();
            self.asm.emit(self.codes.word_to_first(), &[low, source]);
            source = low;
        }
        self.asm.emit(self.codes.broadcast(kind), &[to.into(), source]);
    }
}
