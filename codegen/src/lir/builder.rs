//! Builds a low-level function, and folds, shares and hoists pure instructions as they arrive.
//!
//! Doing this here lets every back end translate instructions one by one, in the order given,
//! which keeps interleaved copies interleaved.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Access, Bin, Cmp, Function, Inst, Kind, Op, Reg, Shift, Ty, Var};

/// The most terms that are moved out of one index.
const MAX_TERMS: usize = 4;

#[derive(Default)]
struct Scope {
    order: Vec<Reg>,
    is_loop: bool,
    cold: bool,
    /// Never reused, so that a closed scope is told from a later one at its depth.
    id: u32,
}

pub(crate) struct Builder {
    pub function: Function,
    scopes: Vec<Scope>,
    scopes_opened: u32,
    /// The depth and the id of the scope of each instruction.
    homes: Vec<(u32, u32)>,
    /// The latest pure instruction with each hash. Keeping the hash alone makes the table small.
    shared: FxHashMap<u64, Reg>,
}

impl Builder {
    pub fn new(params: u8) -> Builder {
        Builder {
            function: Function { params, ..Function::default() },
            scopes: vec![Scope::default()],
            scopes_opened: 0,
            homes: Vec::new(),
            shared: FxHashMap::with_capacity_and_hasher(400, Default::default()),
        }
    }

    pub fn finish(mut self) -> Function {
        self.function.order = self.scopes.pop().expect("the body is open").order;
        assert!(self.scopes.is_empty(), "a scope is still open");
        super::prune::prune(&mut self.function);
        super::prefetches::spread(&mut self.function);
        self.function
    }

    pub fn variable(&mut self, ty: Ty) -> Var {
        self.function.vars.push(ty);
        Var(self.function.vars.len() as u32 - 1)
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Reg {
        self.pure(Op::Const(bits & ty.kind.all_ones()), ty, &[])
    }

    /// An instruction that depends on its arguments alone, and is safe to run anywhere.
    pub fn pure(&mut self, op: Op, ty: Ty, args: &[Reg]) -> Reg {
        if let Some(simpler) = self.fold(op, ty, args) {
            return simpler;
        }
        let inst = Inst { op, ty, args: SmallVec::from_slice(args) };
        let hash = FxBuildHasher.hash_one(&inst);
        if let Some(&reg) = self.shared.get(&hash)
            && *self.function.inst(reg) == inst
            && let (depth, id) = self.homes[reg.index()]
            && self.scopes.get(depth as usize).is_some_and(|scope| scope.id == id)
        {
            return reg;
        }
        let reg = self.push(self.home_for(args), inst);
        self.shared.insert(hash, reg);
        reg
    }

    /// An instruction that stays where it is put.
    pub fn pinned(&mut self, op: Op, ty: Ty, args: &[Reg]) -> Reg {
        let mut inst = Inst { op, ty, args: SmallVec::from_slice(args) };
        if let Op::Load(access)
        | Op::LoadSplat(access)
        | Op::LoadMasked(access)
        | Op::Store { access, .. }
        | Op::StoreMasked(access) = &mut inst.op
        {
            // A store's type says nothing, so its value is asked.
            let in_lanes = args.get(2).map_or(ty, |&value| self.function.inst(value).ty).vector;
            self.simplify_address(access, &mut inst.args, in_lanes);
        }
        self.push(self.scopes.len() - 1, inst)
    }

    /// Moves terms out of an index: a small constant to the offset, and for a whole register's
    /// elements, what the innermost loop does not change to the base.
    fn simplify_address(&mut self, access: &mut Access, args: &mut [Reg], in_lanes: bool) {
        let (size, innermost) =
            (access.element.bytes(), self.scopes.iter().rposition(|scope| scope.is_loop));
        for _ in 0..MAX_TERMS {
            let Inst { op: Op::Bin(Bin::Add), args: terms, .. } = self.function.inst(args[1])
            else {
                return;
            };
            let is_fixed = |reg: Reg| Some(self.homes[reg.index()].0 as usize) < innermost;
            let [rest, term] = if is_fixed(terms[0]) && !is_fixed(terms[1]) {
                [terms[1], terms[0]]
            } else {
                [terms[0], terms[1]]
            };
            if let Some(Ok(rows)) = self.function.constant(term).map(|it| i16::try_from(it as i64))
            {
                access.offset += i32::from(rows) * size as i32;
            } else if in_lanes && is_fixed(args[0]) && is_fixed(term) && !is_fixed(rest) {
                let bytes =
                    self.pure(Op::Shift(Shift::Left, size.ilog2() as u8), Ty::WORD, &[term]);
                args[0] = self.pure(Op::Bin(Bin::Add), Ty::WORD, &[args[0], bytes]);
            } else {
                return;
            }
            args[1] = rest;
        }
    }

    pub fn begin_if(&mut self, condition: Reg, cold: bool) {
        let (test, args) = self.test(condition);
        self.open(Op::If { test, cold }, &args);
    }

    pub fn begin_else(&mut self) {
        self.pinned(Op::Else, Ty::WORD, &[]);
        self.scopes_opened += 1;
        let scope = self.scopes.last_mut().expect("a branch is open");
        (scope.id, scope.cold) = (self.scopes_opened, false);
    }

    pub fn begin_loop(&mut self) {
        self.open(Op::Loop, &[]);
    }

    pub fn loop_depth(&self) -> usize {
        self.scopes.iter().filter(|scope| scope.is_loop).count()
    }

    pub fn break_if(&mut self, condition: Reg) {
        let (test, args) = self.test(condition);
        self.pinned(Op::BreakIf(test), Ty::WORD, &args);
    }

    /// Ends the innermost branch or loop.
    pub fn end(&mut self) {
        let is_loop = self.scopes.last().is_some_and(|scope| scope.is_loop);
        self.pinned(if is_loop { Op::EndLoop } else { Op::EndIf }, Ty::WORD, &[]);
        let scope = self.scopes.pop().expect("a scope is open");
        self.scopes.last_mut().expect("the body is open").order.extend(scope.order);
    }

    fn open(&mut self, op: Op, args: &[Reg]) {
        self.scopes_opened += 1;
        let (is_loop, cold) = (op == Op::Loop, matches!(op, Op::If { cold: true, .. }));
        self.scopes.push(Scope { order: Vec::new(), is_loop, cold, id: self.scopes_opened });
        self.pinned(op, Ty::WORD, args);
    }

    /// A scalar mask as a comparison that a branch can make itself.
    fn test(&mut self, condition: Reg) -> (Cmp, [Reg; 2]) {
        let inst = self.function.inst(condition);
        match inst.op {
            Op::Cmp(test) if !self.function.inst(inst.args[0]).ty.kind.is_float() => {
                (test, [inst.args[0], inst.args[1]])
            }
            Op::Const(bits) => (Cmp::Ne, [bits & 1, 0].map(|bits| self.constant(Ty::WORD, bits))),
            _ => (Cmp::Ne, [condition, self.constant(inst.ty, 0)]),
        }
    }

    /// Just outside the outermost loop that does not change the arguments. Constants go to the top,
    /// and other work never leaves a cold branch.
    fn home_for(&self, args: &[Reg]) -> usize {
        let Some(earliest) = args.iter().map(|arg| self.homes[arg.index()].0 as usize).max() else {
            return 0;
        };
        let crossable =
            (earliest + 1..self.scopes.len()).rev().take_while(|&depth| !self.scopes[depth].cold);
        crossable.filter(|&depth| self.scopes[depth].is_loop).last().unwrap_or(self.scopes.len())
            - 1
    }

    fn push(&mut self, depth: usize, inst: Inst) -> Reg {
        let reg = Reg(self.function.insts.len() as u32);
        self.function.insts.push(inst);
        self.homes.push((depth as u32, self.scopes[depth].id));
        self.scopes[depth].order.push(reg);
        reg
    }

    fn fold(&mut self, op: Op, ty: Ty, args: &[Reg]) -> Option<Reg> {
        let first = self.function.inst(*args.first()?);
        let (inner, inner_ty) = (first.op, first.ty);
        let [x, y] = [0, 1].map(|index| first.args.get(index).copied().unwrap_or_default());
        match (op, inner) {
            (Op::Bin(bin), _) => self.fold_binary(bin, ty, args[0], args[1]),
            (Op::Select, Op::Const(bits)) => Some(args[if bits == 0 { 2 } else { 1 }]),
            (Op::Select, _) if args[1] == args[2] => Some(args[1]),
            // `Min` and `Max` of floats give their second operand unless the comparison holds.
            (Op::Select, Op::Cmp(Cmp::Lt)) if ty.kind.is_float() && args[1..] == [x, y] => {
                Some(self.pure(Op::Bin(Bin::Min), ty, &[x, y]))
            }
            (Op::Select, Op::Cmp(Cmp::Lt)) if ty.kind.is_float() && args[1..] == [y, x] => {
                Some(self.pure(Op::Bin(Bin::Max), ty, &[y, x]))
            }
            (Op::Select, _) => {
                self.negated(args[0]).map(|mask| self.pure(op, ty, &[mask, args[2], args[1]]))
            }
            (Op::Bitcast, _) if inner_ty == ty => Some(args[0]),
            (Op::Bitcast, Op::Bitcast) => Some(self.pure(op, ty, &[x])),
            (Op::Bitcast | Op::Splat | Op::First, Op::Const(bits)) => Some(self.constant(ty, bits)),
            (Op::Cmp(test), Op::Const(a)) if inner_ty.kind == inner_ty.kind.integer() => {
                let extend =
                    |bits: u64| if inner_ty.kind.is_long() { bits } else { bits as i32 as u64 };
                let (a, b) = (extend(a), extend(self.function.constant(args[1])?));
                let holds = match test {
                    Cmp::Eq => a == b,
                    Cmp::Ne => a != b,
                    Cmp::Lt => (a as i64) < b as i64,
                    Cmp::Le => a as i64 <= b as i64,
                    Cmp::UnsignedLt => a < b,
                    Cmp::UnsignedLe => a <= b,
                };
                Some(self.constant(ty, if holds { u64::MAX } else { 0 }))
            }
            (Op::First, Op::Splat) => Some(x),
            (Op::Shift(_, 0), _) => Some(args[0]),
            (Op::Widen { signed, .. }, Op::Const(bits)) if !ty.kind.is_float() => {
                let signed = signed || ty.kind.is_mask();
                Some(self.constant(ty, if signed { bits as i32 as u64 } else { bits }))
            }
            (Op::Widen { high, .. }, Op::Narrow) if ty.kind.is_mask() => {
                Some(if high { y } else { x })
            }
            (Op::Narrow, Op::Const(bits)) if !ty.kind.is_float() && args.last() == args.first() => {
                Some(self.constant(ty, bits))
            }
            (Op::Narrow, Op::Widen { high: false, signed }) if !ty.kind.is_float() => {
                let rest = Inst {
                    op: Op::Widen { high: ty.vector, signed },
                    ty: inner_ty,
                    args: [x][..].into(),
                };
                (*self.function.inst(*args.last()?) == rest).then_some(x)
            }
            _ => None,
        }
    }

    fn fold_binary(&mut self, bin: Bin, ty: Ty, a: Reg, b: Reg) -> Option<Reg> {
        if ty.kind.is_float() {
            return None;
        }
        let (known, ones) = ([a, b].map(|reg| self.function.constant(reg)), ty.kind.all_ones());
        let commutes = matches!(bin, Bin::Add | Bin::Mul | Bin::And | Bin::Or | Bin::Xor);
        Some(match (bin, known) {
            (Bin::Add, [Some(a), Some(b)]) => self.constant(ty, a.wrapping_add(b)),
            (Bin::Sub, [Some(a), Some(b)]) => self.constant(ty, a.wrapping_sub(b)),
            (Bin::Mul, [Some(a), Some(b)]) => self.constant(ty, a.wrapping_mul(b)),
            (Bin::Xor, [Some(a), Some(b)]) => self.constant(ty, a ^ b),
            (_, [Some(_), None]) if commutes => self.pure(Op::Bin(bin), ty, &[b, a]),
            (Bin::Add | Bin::Sub | Bin::Or | Bin::Xor, [_, Some(0)]) | (Bin::Mul, [_, Some(1)]) => {
                a
            }
            (Bin::Mul | Bin::And | Bin::AndNot, [_, Some(0)]) | (Bin::AndNot, [Some(0), _]) => b,
            (Bin::And, [_, Some(bits)]) if bits == ones => a,
            (Bin::Or, [_, Some(bits)]) if bits == ones => b,
            (Bin::AndNot, [Some(bits), _]) if bits == ones => self.constant(ty, 0),
            (Bin::AndNot, [_, Some(bits)]) if bits == ones => {
                self.pure(Op::Bin(Bin::Xor), ty, &[a, b])
            }
            (Bin::And | Bin::Or, _) if a == b => a,
            (Bin::Mul, [_, Some(bits)]) if bits.is_power_of_two() => {
                self.pure(Op::Shift(Shift::Left, bits.ilog2() as u8), ty, &[a])
            }
            (Bin::Xor, [_, Some(bits)]) if bits == ones => self.negated(a)?,
            (Bin::And, _) if ty.vector && ty.kind.is_mask() => {
                let (not, other) =
                    self.negated(a).map(|a| (a, b)).or(self.negated(b).map(|b| (b, a)))?;
                self.pure(Op::Bin(Bin::AndNot), ty, &[not, other])
            }
            // Index arithmetic on what is the same in all lanes is done once, on words.
            (Bin::Add | Bin::Sub | Bin::Mul, _)
                if ty.vector && self.is_word(a) && self.is_word(b) =>
            {
                let words = [a, b].map(|reg| self.pure(Op::First, Ty::WORD, &[reg]));
                let word = self.pure(Op::Bin(bin), Ty::WORD, &words);
                self.pure(Op::Splat, ty, &[word])
            }
            _ => return None,
        })
    }

    fn is_word(&self, reg: Reg) -> bool {
        let inst = self.function.inst(reg);
        inst.ty.kind == Kind::I64 && matches!(inst.op, Op::Splat | Op::Const(_))
    }

    /// `x`, if `reg` is `!x`.
    fn negated(&self, reg: Reg) -> Option<Reg> {
        let Inst { op: Op::Bin(Bin::Xor), ty, args } = self.function.inst(reg) else { return None };
        (self.function.constant(args[1]) == Some(ty.kind.all_ones())).then_some(args[0])
    }
}
