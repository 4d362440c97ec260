//! Encodes instructions, and resolves jumps and references to the constants that follow the code.

use iced_x86::{Code, Encoder, IcedError, Instruction, OpKind, Register};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Register(Register),
    /// With `RIP` as its base, the offset is into the constant pool.
    Memory {
        base: Register,
        index: Register,
        scale: u32,
        offset: i32,
    },
    Byte(u8),
    /// Sign-extended to 64 bits.
    Immediate(i32),
}

impl Operand {
    pub fn at(base: Register, offset: i32) -> Operand {
        Operand::Memory { base, index: Register::None, scale: 1, offset }
    }

    pub fn stack(offset: u32) -> Operand {
        Operand::at(Register::RSP, offset as i32)
    }

    pub fn is_register(self) -> bool {
        matches!(self, Operand::Register(_))
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(register)
    }
}

/// The lanes that an AVX-512 instruction writes, and whether it zeroes the others.
#[derive(Clone, Copy)]
pub(super) enum WriteMask {
    All,
    Merging(Register),
    Zeroing(Register),
}

#[derive(Clone, Copy)]
pub(super) struct Label(usize);

pub(super) struct Assembler {
    encoder: Encoder,
    length: usize,
    labels: Vec<usize>,
    /// Where each jump ends, and its target.
    jumps: Vec<(usize, Label)>,
    pool: Vec<u8>,
    pooled: FxHashMap<Vec<u8>, i32>,
    /// Where each displacement into the pool is.
    pool_references: Vec<usize>,
    error: Option<String>,
}

impl Default for Assembler {
    fn default() -> Assembler {
        Assembler {
            encoder: Encoder::new(64),
            length: 0,
            labels: Vec::new(),
            jumps: Vec::new(),
            pool: Vec::new(),
            pooled: FxHashMap::default(),
            pool_references: Vec::new(),
            error: None,
        }
    }
}

impl Assembler {
    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        self.emit_masked(code, operands, WriteMask::All);
    }

    pub fn emit_masked(&mut self, code: Code, operands: &[Operand], mask: WriteMask) {
        // `Instruction::with` asserts that there are no operands.
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        for (number, &operand) in (0..).zip(operands) {
            let kind = match operand {
                Operand::Register(register) => {
                    instruction.set_op_register(number, register);
                    OpKind::Register
                }
                Operand::Memory { base, index, scale, offset } => {
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale);
                    instruction.set_memory_displacement64(i64::from(offset) as u64);
                    let needs_all = matches!(base, Register::None | Register::RIP);
                    instruction.set_memory_displ_size(if needs_all {
                        8
                    } else {
                        u32::from(offset != 0)
                    });
                    OpKind::Memory
                }
                Operand::Byte(byte) => {
                    instruction.set_immediate8(byte);
                    OpKind::Immediate8
                }
                Operand::Immediate(value) => {
                    instruction.set_immediate32to64(value.into());
                    OpKind::Immediate32to64
                }
            };
            instruction.set_op_kind(number, kind);
        }
        if let WriteMask::Merging(register) | WriteMask::Zeroing(register) = mask {
            instruction.set_op_mask(register);
            instruction.set_zeroing_masking(matches!(mask, WriteMask::Zeroing(_)));
        }
        let start = self.length;
        self.encode(Ok(instruction));
        if instruction.memory_base() == Register::RIP {
            self.pool_references
                .push(start + self.encoder.get_constant_offsets().displacement_offset());
        }
    }

    fn encode(&mut self, instruction: Result<Instruction, IcedError>) {
        let code = instruction.as_ref().map(Instruction::code).unwrap_or_default();
        match instruction
            .and_then(|instruction| self.encoder.encode(&instruction, self.length as u64))
        {
            Ok(length) => self.length += length,
            Err(error) => _ = self.error.get_or_insert(format!("cannot encode {code:?}: {error}")),
        }
    }

    /// `bytes` bytes in the pool, as lanes of `width` bytes.
    pub fn constant(&mut self, width: usize, bytes: usize, lane: impl Fn(u64) -> u64) -> Operand {
        let lanes = (0..(bytes / width) as u64)
            .flat_map(|index| lane(index).to_le_bytes().into_iter().take(width));
        let offset = self.pooled.entry(lanes.collect()).or_insert_with_key(|contents| {
            let offset = self.pool.len().next_multiple_of(bytes);
            self.pool.resize(offset, 0);
            self.pool.extend(contents);
            offset as i32
        });
        Operand::at(Register::RIP, *offset)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.length;
    }

    /// `code` has a 32-bit displacement.
    pub fn jump(&mut self, code: Code, target: Label) {
        self.encode(Instruction::with_branch(code, 0));
        self.jumps.push((self.length, target));
    }

    pub fn finish(mut self) -> Result<Vec<u8>, String> {
        let mut bytes = self.encoder.take_buffer();
        let pool_start = bytes.len().next_multiple_of(64);
        let mut add = |position: usize, distance: usize| {
            if let Some(field) = bytes[position..].first_chunk_mut() {
                *field = (i32::from_le_bytes(*field) + distance as i32).to_le_bytes();
            }
        };
        // Both were encoded as if their target were counted from address 0.
        self.jumps.iter().for_each(|&(end, target)| add(end - 4, self.labels[target.0]));
        self.pool_references.iter().for_each(|&position| add(position, pool_start));
        bytes.resize(pool_start, 0);
        bytes.extend(self.pool);
        self.error.map_or(Ok(bytes), Err)
    }
}
