//! Loads, stores and gathers in Cranelift. Elements narrower than their lanes are converted here.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use spelter_ir::Scalar;

use super::{Translator, integer_of, vector_of};
use crate::lir::{Access, Inst};

const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

impl Translator<'_> {
    /// `base + index * size`, without the access's offset. A store to the address that was just
    /// loaded gets the same value, which lets Cranelift update memory with one instruction.
    pub(super) fn address(&mut self, inst: &Inst, access: Access, args: &[Value]) -> Value {
        if self.f.constant(inst.args[1]) == Some(0) {
            return args[0];
        }
        let key = (self.b.current_block(), args[0], args[1], access.element.bytes());
        let known = self.last_address.filter(|&(last, _)| last == key).map(|(_, address)| address);
        let address = known.unwrap_or_else(|| self.indexed(key.1, key.2, key.3));
        self.last_address = Some((key, address));
        address
    }

    fn indexed(&mut self, base: Value, index: Value, scale: usize) -> Value {
        let bytes = if scale == 1 {
            index
        } else {
            self.b.ins().ishl_imm_u(index, i64::from(scale.ilog2()))
        };
        self.b.ins().iadd(base, bytes)
    }

    pub(super) fn load(&mut self, ty: Type, element: Scalar, address: Value, offset: i32) -> Value {
        let (size, signed) = (element.bytes(), element.is_signed());
        if size >= 4 {
            return self.b.ins().load(ty, MEMORY, address, offset);
        }
        let packed =
            self.b.ins().load(integer_of(size * ty.lane_count() as usize), MEMORY, address, offset);
        if !ty.is_vector() {
            return if signed {
                self.b.ins().sextend(I32, packed)
            } else {
                self.b.ins().uextend(I32, packed)
            };
        }
        let packed_type = vector_of(self.type_of(packed));
        let packed = self.b.ins().scalar_to_vector(packed_type, packed);
        let mut lanes = self.bitcast(vector_of(integer_of(size)), packed);
        while self.type_of(lanes) != ty {
            lanes = if signed {
                self.b.ins().swiden_low(lanes)
            } else {
                self.b.ins().uwiden_low(lanes)
            };
        }
        lanes
    }

    pub(super) fn store(&mut self, inst: &Inst, access: Access, args: &[Value]) {
        let (address, size) = (self.address(inst, access, args), access.element.bytes());
        let value = match size {
            4.. => args[2],
            _ if self.type_of(args[2]).is_vector() => {
                let source = |byte: u8| (byte / size as u8 * 4 + byte % size as u8) % 16;
                let packed = self.shuffle(vector_of(integer_of(4 * size)), [args[2]; 2], source);
                self.b.ins().extractlane(packed, 0)
            }
            _ => self.b.ins().ireduce(integer_of(size), args[2]),
        };
        self.b.ins().store(MEMORY, value, address, access.offset);
    }

    /// One load for each lane. A lane that is off reads the function's scratch memory instead.
    pub(super) fn gather(&mut self, ty: Type, element: Scalar, scale: u8, args: &[Value]) -> Value {
        let [base, unused] =
            [args[0], self.scratch].map(|word| self.b.ins().splat(vector_of(I64), word));
        let mut result = self.vector_constant(ty, |_| 0);
        let addresses = self.indexed(base, args[1], scale.into());
        let addresses = self.select(args[2], addresses, unused);
        for lane in 0..2 {
            let address = self.b.ins().extractlane(addresses, lane);
            let loaded = self.load(ty.lane_type(), element, address, 0);
            result = self.b.ins().insertlane(result, loaded, lane);
        }
        result
    }
}
