//! Gives each value one home for its whole life: a register, a stack slot or the constant pool.
//!
//! Values with the most traffic for their length choose first. Spilling is cheap here, as most
//! vector instructions take an operand from memory, and one home means that branches and loops
//! need no moves to reconcile them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use iced_x86::Register::{self, *};

use super::lifetimes::Lifetimes;
use crate::Isa;
use crate::lir::{Function, Op, Reg, Ty, Var};

/// Those that a called function must preserve come last.
pub(super) const WORDS: [Register; 12] = [RDI, RSI, RDX, RCX, R8, R9, R10, RBX, R12, R13, R14, R15];
pub(super) const PRESERVED: &[Register] = WORDS.split_at(7).1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Word,
    Vector,
    /// AVX-512's `k` registers. With AVX2 a mask is a vector.
    Mask,
}

impl Class {
    pub fn of(ty: Ty, isa: Isa) -> Class {
        match ty.vector {
            false => Class::Word,
            true if ty.kind.is_mask() && isa == Isa::Avx512 => Class::Mask,
            true => Class::Vector,
        }
    }

    /// A register that holds no value between instructions.
    pub fn spare(self, isa: Isa, number: usize) -> Register {
        match self {
            Class::Word => [RAX, R11][number],
            Class::Vector => vector(isa, isa.vector_registers() - 1 - number),
            // `k0` cannot choose the lanes to write, but holds a mask like any other.
            Class::Mask => [K7, K0][number],
        }
    }

    fn slot_bytes(self) -> u32 {
        if self == Class::Vector { 64 } else { 8 }
    }
}

fn vector(isa: Isa, number: usize) -> Register {
    (if isa == Isa::Avx512 { ZMM0 } else { YMM0 }) + number as u32
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    Nowhere,
    Register(Register),
    Stack(u32),
    Constant(Reg),
}

/// A register, the times at which it is taken, and where it is kept during a call.
pub(super) struct Timeline {
    pub register: Register,
    pub class: Class,
    pub save_slot: u32,
    taken: Vec<u64>,
}

impl Timeline {
    /// The bits of each word of `taken` that are in an interval.
    fn bits(start: u32, end: u32) -> impl Iterator<Item = (usize, u64)> {
        (start / 64..=end / 64).map(move |word| {
            let (low, high) = (start.max(word * 64) % 64, end.min(word * 64 + 63) % 64);
            (word as usize, u64::MAX << low & u64::MAX >> (63 - high))
        })
    }

    pub fn is_free(&self, start: u32, end: u32) -> bool {
        Timeline::bits(start, end).all(|(word, bits)| self.taken[word] & bits == 0)
    }
}

pub(super) struct Allocation {
    lifetimes: Lifetimes,
    homes: Vec<Home>,
    pub timelines: Vec<Timeline>,
    /// Where the function's parameters are kept.
    pub params: u32,
    /// The frame starts with the function's scratch memory.
    pub frame_bytes: u32,
}

impl Allocation {
    pub fn new(f: &Function, isa: Isa) -> Allocation {
        let lifetimes = Lifetimes::new(f);
        let homes = vec![Home::Nowhere; lifetimes.webs.len()];
        let mut allocation = Allocation {
            lifetimes,
            homes,
            timelines: Vec::new(),
            params: f.scratch_bytes,
            frame_bytes: f.scratch_bytes + 64,
        };
        let has = |test: fn(Op) -> bool| f.order.iter().any(|&reg| test(f.inst(reg).op));
        let spare_vectors =
            if isa == Isa::Avx2 && has(|op| matches!(op, Op::Gather { .. })) { 3 } else { 2 };
        let vectors = (0..isa.vector_registers() - spare_vectors)
            .map(|number| (vector(isa, number), Class::Vector));
        let masks = [K1, K2, K3, K4, K5, K6].map(|register| (register, Class::Mask));
        for (register, class) in
            vectors.chain(masks).chain(WORDS.map(|register| (register, Class::Word)))
        {
            let save_slot = allocation.slot(class);
            allocation.timelines.push(Timeline {
                register,
                class,
                save_slot,
                taken: vec![0; f.order.len() / 32 + 1],
            });
        }
        let class_of = |web: usize| {
            Class::of(
                f.insts.get(web).map_or_else(|| f.vars[web - f.insts.len()], |inst| inst.ty),
                isa,
            )
        };
        let spilled = allocation.assign_registers(f, class_of);
        allocation.assign_slots(spilled, class_of);
        allocation.frame_bytes = allocation.frame_bytes.next_multiple_of(64);
        allocation
    }

    pub fn home(&self, reg: Reg) -> Home {
        self.homes[self.lifetimes.of_value(reg)]
    }

    pub fn variable(&self, var: Var) -> Home {
        self.homes[self.lifetimes.of_variable(var)]
    }

    /// Gives the webs that need a stack slot instead.
    fn assign_registers(&mut self, f: &Function, class_of: impl Fn(usize) -> Class) -> Vec<usize> {
        let webs = &self.lifetimes.webs;
        let is_constant = |web: usize| {
            f.insts.get(web).is_some_and(|inst| matches!(inst.op, Op::Const(_) | Op::Iota(_)))
        };
        // A constant is never stored, and a variable's round trip through memory delays each round.
        let worth = |web: usize| {
            let factor = if is_constant(web) {
                0.25
            } else if web >= f.insts.len() {
                2.0
            } else {
                1.0
            };
            factor * webs[web].traffic / (webs[web].end - webs[web].start + 8) as f32
        };
        let mut order: Vec<_> = (0..webs.len())
            .filter(|&web| webs[web].is_used)
            .map(|web| (Reverse(worth(web).to_bits()), web))
            .collect();
        order.sort_unstable();
        let mut spilled = Vec::new();
        for (_, web) in order {
            let (class, start, end) = (class_of(web), webs[web].start, webs[web].end);
            let is_immediate = class == Class::Word
                && is_constant(web)
                && super::words::immediate(f, Reg(web as u32)).is_some();
            let free = self
                .timelines
                .iter_mut()
                .find(|line| !is_immediate && line.class == class && line.is_free(start, end));
            match free {
                Some(line) => {
                    Timeline::bits(start, end).for_each(|(word, bits)| line.taken[word] |= bits);
                    self.homes[web] = Home::Register(line.register);
                }
                Option::None if is_constant(web) => {
                    self.homes[web] = Home::Constant(Reg(web as u32))
                }
                Option::None => spilled.push(web),
            }
        }
        spilled
    }

    /// Reuses slots, which keeps the frame in L1.
    fn assign_slots(&mut self, mut spilled: Vec<usize>, class_of: impl Fn(usize) -> Class) {
        spilled.sort_unstable_by_key(|&web| self.lifetimes.webs[web].start);
        let mut in_use: [BinaryHeap<Reverse<(u32, u32)>>; 3] = Default::default();
        for web in spilled {
            let (class, interval) = (class_of(web), self.lifetimes.webs[web]);
            let slots = &mut in_use[class as usize];
            let slot = match slots.peek() {
                Some(&Reverse((end, slot))) if end < interval.start => {
                    slots.pop();
                    slot
                }
                _ => self.slot(class),
            };
            slots.push(Reverse((interval.end, slot)));
            self.homes[web] = Home::Stack(slot);
        }
    }

    fn slot(&mut self, class: Class) -> u32 {
        let slot = self.frame_bytes.next_multiple_of(class.slot_bytes());
        self.frame_bytes = slot + class.slot_bytes();
        slot
    }
}
