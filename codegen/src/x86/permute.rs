//! [`Op::Permute`](crate::lir::Op::Permute), by an instruction that has the order in a byte if there
//! is one, and otherwise by indices from the constant pool.

use iced_x86::{Code, Register};

use super::X86;
use super::allocation::Class;
use super::assembler::Operand::{self, Byte};
use crate::Isa;
use crate::lir::{ANY_UNIT, Reg};

/// The byte that makes an instruction give `order`, if any does. For a unit of the result and its
/// source, `field` gives the position of the bits that choose it, and what they must be.
fn immediate(order: &[u8], field: impl Fn(u8, u8) -> Option<(u8, u8)>) -> Option<Operand> {
    let mut fields = [None; 8];
    for (unit, &source) in (0..).zip(order).filter(|&(_, &source)| source != ANY_UNIT) {
        let (position, bits) = field(unit, source)?;
        (*fields[usize::from(position)].get_or_insert(bits) == bits).then_some(())?;
    }
    Some(Byte((0..).zip(fields).fold(0, |byte, (at, bits)| byte | bits.unwrap_or(0) << at)))
}

impl X86<'_> {
    pub(super) fn permute(&mut self, to: Register, [a, b]: [Reg; 2], order: &[u8]) {
        let (units, is_avx512) = (self.vector_bytes() as u8 / 4, self.isa == Isa::Avx512);
        let order = &order[..usize::from(units)];
        let is_from = |source: u8, second: bool| a == b || (source >= units) == second;
        let within_blocks = immediate(order, |unit, source| {
            (source % units / 4 == unit / 4 && is_from(source, unit % 4 >= 2))
                .then_some((unit % 4 * 2, source % 4))
        });
        if let Some(byte) = within_blocks {
            return self.binary(self.codes.shuffle_within_blocks(), to, a, b, &[byte]);
        }
        let of_blocks = immediate(order, |unit, source| match is_avx512 {
            _ if source % 4 != unit % 4 => None,
            true => is_from(source, unit >= 8).then_some((unit / 4 * 2, source % units / 4)),
            false => Some((unit / 4 * 4, source / 4)),
        });
        if let Some(byte) = of_blocks {
            return self.binary(self.codes.shuffle_blocks(), to, a, b, &[byte]);
        }
        let shift = immediate(order, |unit, source| {
            source.checked_sub(unit).filter(|&shift| shift < units).map(|shift| (0, shift))
        });
        if let (Some(byte), true) = (shift, is_avx512) {
            return self.binary(Code::EVEX_Valignd_zmm_k1z_zmm_zmmm512b32_imm8, to, b, a, &[byte]);
        }
        let indices = self.asm.constant(4, 4 * order.len(), |unit| order[unit as usize].into());
        let [first, second] = [0, 1].map(|number| self.spare(Class::Vector, number));
        if a == b {
            return self.pick_units(to, first, indices, a);
        }
        if is_avx512 {
            // The result takes the place of the indices.
            let is_free = to != first && [a, b].iter().all(|&arg| self.source(arg) != to.into());
            let result = if is_free { to } else { second };
            self.copy(Class::Vector, result.into(), indices);
            self.binary(Code::EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, result, a, b, &[]);
            return self.copy(Class::Vector, to.into(), result.into());
        }
        let [low, high] = [(0, a, first), (1, b, second)].map(|(side, value, spare)| {
            let moves =
                |(unit, &source): (u8, &u8)| source / units == side && source % units != unit;
            if self.f.constant(value).is_some() || !(0..).zip(order).any(moves) {
                return self.in_register(value, side.into());
            }
            self.pick_units(spare, spare, indices, value);
            spare
        });
        let sides = immediate(order, |unit, source| Some((unit, source / units)));
        self.asm.emit(
            Code::VEX_Vblendps_ymm_ymm_ymmm256_imm8,
            &[to.into(), low.into(), high.into(), sides.expect("each unit has its own bit")],
        );
    }

    /// The instruction looks only at the low bits of each index.
    fn pick_units(&mut self, to: Register, spare: Register, indices: Operand, value: Reg) {
        self.copy(Class::Vector, spare.into(), indices);
        let value = self.source(value);
        self.asm.emit(self.codes.pick_units(), &[to.into(), spare.into(), value]);
    }
}
