//! Loads, stores, gathers and prefetches.

use iced_x86::{Code, Register};
use spelter_ir::Scalar;

use super::allocation::Class;
use super::assembler::{Operand, WriteMask};
use super::words::immediate;
use super::{X86, renamed};
use crate::Isa;
use crate::lir::{Access, Inst, Kind, Op, Reg};

impl X86<'_> {
    /// It may use both spare words.
    fn address(&mut self, access: Access, args: &[Reg]) -> Operand {
        let (base, scale) = (self.in_register(args[0], 0), access.element.bytes() as u32);
        let fixed = immediate(self.f, args[1])
            .and_then(|index| index.checked_mul(scale as i32)?.checked_add(access.offset));
        match fixed {
            Some(offset) => Operand::at(base, offset),
            None => Operand::Memory {
                base,
                index: self.in_register(args[1], 1),
                scale,
                offset: access.offset,
            },
        }
    }

    pub(super) fn load(&mut self, inst: &Inst, to: Register) {
        let (codes, kind, args) = (self.codes, inst.ty.kind, &inst.args[..]);
        let (code, access) = match inst.op {
            Op::Gather { element, scale } => {
                return self.gather(Kind::of(element), to, scale.into(), args);
            }
            Op::Poll => {
                let address = Operand::at(self.in_register(args[0], 0), 0);
                return self.copy(Class::Word, to.into(), address);
            }
            Op::LoadMasked(access) => {
                let (address, mask) = (self.address(access, args), self.in_register(args[2], 0));
                return match self.isa {
                    Isa::Avx512 => self.asm.emit_masked(
                        codes.load(access.element),
                        &[to.into(), address],
                        WriteMask::Zeroing(mask),
                    ),
                    _ => self.asm.emit(codes.load_masked(kind), &[to.into(), mask.into(), address]),
                };
            }
            Op::LoadSplat(access) => (codes.broadcast(kind), access),
            Op::Load(access) if inst.ty.vector => (codes.load(access.element), access),
            Op::Load(access) => (load_word(access.element), access),
            op => unreachable!("{op:?} is not a load"),
        };
        let address = self.address(access, args);
        self.asm.emit(code, &[to.into(), address]);
    }

    /// The instruction clears its mask, and its result may not share a register with an operand.
    fn gather(&mut self, kind: Kind, to: Register, scale: u32, args: &[Reg]) {
        let base = if immediate(self.f, args[0]) == Some(0) {
            Register::None
        } else {
            self.in_register(args[0], 0)
        };
        let address =
            Operand::Memory { base, index: self.in_register(args[1], 1), scale, offset: 0 };
        let (result, mask_class) = (self.spare(Class::Vector, 0), self.class(args[2]));
        let (mask, source) = (
            self.spare(mask_class, if mask_class == Class::Mask { 0 } else { 2 }),
            self.source(args[2]),
        );
        self.copy(mask_class, mask.into(), source);
        self.asm.emit(self.codes.binary(crate::lir::Bin::Xor, Kind::I64), &[result.into(); 3]);
        let sized = |register| if kind.is_long() { register } else { self.half(register) }.into();
        match self.isa {
            Isa::Avx512 => self.asm.emit_masked(
                self.codes.gather(kind),
                &[sized(result), address],
                WriteMask::Merging(mask),
            ),
            _ => self.asm.emit(self.codes.gather(kind), &[sized(result), address, sized(mask)]),
        }
        self.copy(Class::Vector, to.into(), result.into());
    }

    pub(super) fn store(&mut self, access: Access, streaming: bool, args: &[Reg]) {
        let (address, size) = (self.address(access, args), access.element.bytes());
        if self.class(args[2]) == Class::Word {
            let place = self.spare(Class::Word, 0);
            self.asm.emit(Code::Lea_r64_m, &[place.into(), address]);
            let word = self.in_register(args[2], 1);
            let (code, low) = store_word(size, word);
            return self.asm.emit(code, &[Operand::at(place, 0), low.into()]);
        }
        let value = self.in_register(args[2], 0);
        let (code, value) = match (size, self.isa) {
            (4.., _) => (self.codes.store_whole(streaming), value),
            (1, Isa::Avx512) => (Code::EVEX_Vpmovdb_xmmm128_k1z_zmm, value),
            (_, Isa::Avx512) => (Code::EVEX_Vpmovdw_ymmm256_k1z_zmm, value),
            (1, _) => (Code::VEX_Vmovq_xmmm64_xmm, self.pack(value, 1)),
            _ => (Code::VEX_Vmovdqu_xmmm128_xmm, self.pack(value, 2)),
        };
        self.asm.emit(code, &[address, value.into()]);
    }

    pub(super) fn store_masked(&mut self, access: Access, args: &[Reg]) {
        let (address, value) = (self.address(access, args), self.in_register(args[2], 0).into());
        let code = self.codes.store_masked(access.element);
        if self.isa == Isa::Avx512 {
            let mask = WriteMask::Merging(self.in_register(args[3], 0));
            self.asm.emit_masked(code, &[address, value], mask);
        } else {
            let mask = self.in_register(args[3], 1);
            self.asm.emit(code, &[address, mask.into(), value]);
        }
    }

    pub(super) fn store_first(&mut self, access: Access, args: &[Reg]) {
        let (address, value) = (self.address(access, args), self.in_register(args[2], 0));
        let operands = [address, renamed(value, Register::XMM0).into(), Operand::Byte(0)];
        let count = if access.element.bytes() < 4 { 3 } else { 2 };
        self.asm.emit(self.codes.store_first(access.element), &operands[..count]);
    }

    /// With AVX2, the low `size` bytes of each 32-bit lane, end to end.
    fn pack(&mut self, value: Register, size: u64) -> Register {
        let [packed, order] = [0, 1].map(|number| self.spare(Class::Vector, number));
        // Bytes move only within each half, and then the halves' first lanes are brought together.
        let bytes = self.asm.constant(1, 32, |byte| (byte % 16 / size * 4 + byte % size) % 16);
        let lanes = self.asm.constant(4, 32, |lane| (lane / size * 4 + lane % size) % 8);
        self.asm.emit(Code::VEX_Vpshufb_ymm_ymm_ymmm256, &[packed.into(), value.into(), bytes]);
        self.copy(Class::Vector, order.into(), lanes);
        self.asm
            .emit(Code::VEX_Vpermd_ymm_ymm_ymmm256, &[packed.into(), order.into(), packed.into()]);
        renamed(packed, Register::XMM0)
    }

    pub(super) fn prefetch(&mut self, access: Access, args: &[Reg]) {
        let address = self.address(access, args);
        self.asm.emit(Code::Prefetcht0_m8, &[address]);
    }
}

/// Only the low 32 bits of a narrower integer's word are ever read.
fn load_word(element: Scalar) -> Code {
    match (element.bytes(), element.is_signed()) {
        (1, true) => Code::Movsx_r64_rm8,
        (1, false) => Code::Movzx_r64_rm8,
        (2, true) => Code::Movsx_r64_rm16,
        (2, false) => Code::Movzx_r64_rm16,
        (4, _) => Code::Movsxd_r64_rm32,
        _ => Code::Mov_r64_rm64,
    }
}

/// The instruction that stores the low `size` bytes of a word, and their register.
fn store_word(size: usize, word: Register) -> (Code, Register) {
    match size {
        // `AH` to `BH` stand after the first four.
        1 if word > Register::RBX => (Code::Mov_rm8_r8, renamed(word, Register::AH)),
        1 => (Code::Mov_rm8_r8, renamed(word, Register::AL)),
        2 => (Code::Mov_rm16_r16, renamed(word, Register::AX)),
        4 => (Code::Mov_rm32_r32, renamed(word, Register::EAX)),
        _ => (Code::Mov_rm64_r64, word),
    }
}
