//! The wide x86 emitter: lane steps at 256 bits (AVX2) and 512 bits (AVX-512).
//!
//! Cranelift's x86 back end stops at 128 bits and has no masks, gather, compress or prefetch. This
//! one takes only what lane steps contain: vector instructions, and words for addresses and counts.
//! It keeps their order, and `iced-x86` does the encoding.

mod allocation;
mod assembler;
mod control;
mod lanes;
mod lifetimes;
mod memory;
mod opcodes;
mod permute;
mod words;

use iced_x86::{Code, Register};

use crate::executable::MachineCode;
use crate::lir::{self, Op, Reg};
use crate::{CodegenError, Isa};
use allocation::{Allocation, Class, Home};
use assembler::{Assembler, Operand};
use opcodes::Opcodes;

pub(crate) fn compile(f: &lir::Function, isa: Isa) -> Result<MachineCode, CodegenError> {
    let allocation = Allocation::new(f, isa);
    let mut x86 = X86 {
        f,
        isa,
        codes: Opcodes { isa },
        asm: Assembler::default(),
        allocation: &allocation,
        shared: None,
    };
    x86.function();
    let bytes = x86.asm.finish().map_err(|error| CodegenError::Bug(error.to_string()))?;
    Ok(MachineCode { bytes, stack_bytes: allocation.frame_bytes as usize + 256 })
}

/// Emits one function. An operand that has no register is brought into one of a few that the
/// allocator keeps free, numbered from 0 in each class; a result that has none goes by way of 0.
struct X86<'a> {
    f: &'a lir::Function,
    isa: Isa,
    codes: Opcodes,
    asm: Assembler,
    allocation: &'a Allocation,
    /// A value from memory that spare vector 1 holds for a run of instructions.
    shared: Option<Home>,
}

impl X86<'_> {
    fn class(&self, reg: Reg) -> Class {
        Class::of(self.f.inst(reg).ty, self.isa)
    }

    fn spare(&self, class: Class, number: usize) -> Register {
        class.spare(self.isa, number)
    }

    /// Where a value is: a register or memory.
    fn source(&mut self, reg: Reg) -> Operand {
        self.operand(self.allocation.home(reg), reg)
    }

    fn operand(&mut self, home: Home, reg: Reg) -> Operand {
        match home {
            _ if self.shared == Some(home) => self.spare(Class::Vector, 1).into(),
            Home::Register(register) => register.into(),
            Home::Stack(offset) => Operand::stack(offset),
            Home::Constant(constant) => self.constant(constant),
            Home::Nowhere => unreachable!("{reg:?} is not computed"),
        }
    }

    /// A `Const` or `Iota` in the constant pool.
    fn constant(&mut self, reg: Reg) -> Operand {
        let (inst, class) = (self.f.inst(reg), self.class(reg));
        let (width, bytes) = (inst.ty.kind.bytes(), self.vector_bytes());
        match (inst.op, class) {
            (Op::Iota(first), _) => self.asm.constant(width, bytes, |lane| u64::from(first) + lane),
            // The bits above a mask's lanes are always zero.
            (Op::Const(bits), Class::Mask) => {
                self.asm.constant(8, 8, |_| bits & ((1 << (bytes / width)) - 1))
            }
            (Op::Const(bits), Class::Word) => self.asm.constant(8, 8, |_| bits),
            (Op::Const(bits), Class::Vector) => self.asm.constant(width, bytes, |_| bits),
            (op, _) => unreachable!("{op:?} is not a constant"),
        }
    }

    fn vector_bytes(&self) -> usize {
        self.isa.vector_bytes().expect("it has lanes")
    }

    /// A value in a register: its own, or else spare number `spare`.
    fn in_register(&mut self, reg: Reg, spare: usize) -> Register {
        match self.source(reg) {
            Operand::Register(register) => register,
            memory => {
                let register = self.spare(self.class(reg), spare);
                self.shared = self.shared.filter(|_| spare != 1);
                self.copy(self.class(reg), register.into(), memory);
                register
            }
        }
    }

    /// Lets `compute` fill a register, and puts that where `reg` lives.
    fn define(&mut self, reg: Reg, compute: impl FnOnce(&mut Self, Register)) {
        let (class, home) = (self.class(reg), self.source(reg));
        let register =
            if let Operand::Register(register) = home { register } else { self.spare(class, 0) };
        compute(self, register);
        self.copy(class, home, register.into());
    }

    fn copy(&mut self, class: Class, to: Operand, from: Operand) {
        let (load, store) = match class {
            Class::Word => (Code::Mov_r64_rm64, Code::Mov_rm64_r64),
            Class::Vector => (self.codes.load_whole(), self.codes.store_whole(false)),
            Class::Mask => (Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr),
        };
        match (to, from) {
            _ if to == from => {}
            (Operand::Register(_), _) => self.asm.emit(load, &[to, from]),
            (_, Operand::Register(_)) => self.asm.emit(store, &[to, from]),
            _ => {
                let spare = self.spare(class, 0).into();
                self.asm.emit(load, &[spare, from]);
                self.asm.emit(store, &[to, spare]);
            }
        }
    }

    /// Interleaved copies read the same constant one after another. Loading it once for them all
    /// leaves the load ports free for spills.
    fn share_operand(&mut self, position: usize) {
        let (f, allocation, isa) = (self.f, self.allocation, self.isa);
        let reads = |position: usize| {
            let inst = f.inst(f.order[position]);
            let is_plain = matches!(inst.op, Op::Bin(_) | Op::Fma { .. } | Op::Cmp(_));
            inst.args
                .iter()
                .filter(move |&&arg| is_plain && Class::of(f.inst(arg).ty, isa) == Class::Vector)
                .map(move |&arg| (allocation.home(arg), arg))
        };
        let is_result = |home| home == allocation.home(f.order[position]);
        if reads(position).any(|(home, _)| self.shared == Some(home) && !is_result(home)) {
            return;
        }
        let is_read_at = |home, later: usize| {
            later < f.order.len() && reads(later).any(|(other, _)| other == home)
        };
        let worthwhile = |&(home, _): &(Home, Reg)| {
            !matches!(home, Home::Register(_)) && !is_result(home) && is_read_at(home, position + 1)
        };
        let chosen = reads(position).find(worthwhile);
        self.shared = None;
        if let Some((home, arg)) = chosen {
            let source = self.source(arg);
            self.copy(Class::Vector, self.spare(Class::Vector, 1).into(), source);
            self.shared = Some(home);
        }
    }

    /// Any instruction that is not control flow.
    fn instruction(&mut self, position: usize) {
        let reg = self.f.order[position];
        let (inst, class) = (self.f.inst(reg), self.class(reg));
        self.share_operand(position);
        match inst.op {
            Op::Bitcast => {}
            Op::Const(_) | Op::Iota(_) => {
                if let Home::Register(register) = self.allocation.home(reg) {
                    let constant = self.constant(reg);
                    self.copy(class, register.into(), constant);
                }
            }
            Op::Get(var) => {
                let (to, from) =
                    (self.source(reg), self.operand(self.allocation.variable(var), reg));
                self.copy(class, to, from);
            }
            Op::Set(var) => {
                let (to, from) =
                    (self.operand(self.allocation.variable(var), reg), self.source(inst.args[0]));
                self.copy(class, to, from);
            }
            Op::Call => self.call(position, &inst.args),
            Op::Store { access, streaming } => self.store(access, streaming, &inst.args),
            Op::StoreMasked(access) => self.store_masked(access, &inst.args),
            Op::StoreFirst(access) => self.store_first(access, &inst.args),
            Op::Prefetch(access) => self.prefetch(access, &inst.args),
            Op::Load(_) | Op::LoadSplat(_) | Op::LoadMasked(_) | Op::Gather { .. } | Op::Poll => {
                self.define(reg, |x86, to| x86.load(inst, to));
            }
            _ if class == Class::Word => self.define(reg, |x86, to| x86.word_operation(inst, to)),
            _ => self.define(reg, |x86, to| x86.lane_operation(inst, to)),
        }
    }
}

/// The register of the same number in another size or class, given that one's register 0.
fn renamed(register: Register, first: Register) -> Register {
    let families = [Register::ZMM0, Register::YMM0, Register::XMM0, Register::RAX];
    let own =
        families.into_iter().find(|&own| own <= register).expect("it is a whole word or a vector");
    first + (register as u32 - own as u32)
}
