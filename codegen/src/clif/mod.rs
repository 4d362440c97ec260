//! The Cranelift back end: all scalar code, and lane steps at 128 bits.
//!
//! Code has no relocations, as every call goes through a pointer, and no instruction that can trap.

mod arithmetic;
mod calls;
mod effort;
mod memory;
mod variables;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I32, I64};
use cranelift_codegen::ir::{
    Block, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, Value,
};
use cranelift_codegen::ir::{InstructionData, Opcode};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::CodegenError;
use crate::executable::MachineCode;
use crate::lir::{self, Cmp, Inst, Kind, Op, Rounding, Shift, Ty};
use crate::lower::Target;
use effort::Effort;

const X86: bool = cfg!(target_arch = "x86_64");

/// Keeps its allocations from one function to the next.
pub(crate) struct Compiler {
    context: cranelift_codegen::Context,
    frontend: FunctionBuilderContext,
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler {
            context: cranelift_codegen::Context::new(),
            frontend: FunctionBuilderContext::new(),
        }
    }
}

impl Compiler {
    pub fn compile(
        &mut self,
        f: &lir::Function,
        kind: Target,
    ) -> Result<MachineCode, CodegenError> {
        let has_calls = f.order.iter().any(|&reg| f.inst(reg).op == Op::Call);
        let trampoline = (has_calls && kind != Target::Glue).then(calls::trampoline).transpose()?;
        self.compile_as(f, Effort::of(f, kind), None, trampoline)
    }

    fn compile_as(
        &mut self,
        f: &lir::Function,
        effort: Effort,
        call_conv: Option<CallConv>,
        trampoline: Option<u64>,
    ) -> Result<MachineCode, CodegenError> {
        let isa = effort.target()?;
        self.context.clear();
        self.context.func.signature =
            calls::signature(f.params.into(), call_conv.unwrap_or(isa.default_call_conv()));
        let mut b = FunctionBuilder::new(&mut self.context.func, &mut self.frontend);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        // Gathers read the start of the scratch memory for lanes that are off, so there is always some.
        let slot = b.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            f.scratch_bytes.max(16),
            4,
        ));
        let scratch = b.ins().stack_addr(I64, slot, 0);
        let vars = variables::declare(f, &mut b);
        let params = b.block_params(entry).to_vec();
        let values = vec![scratch; f.insts.len()];
        let mut translator = Translator {
            f,
            effort,
            b,
            params,
            scratch,
            vars,
            values,
            open: Vec::new(),
            reachable: true,
            c_convention: isa.default_call_conv(),
            trampoline,
            last_address: None,
        };
        f.order.iter().for_each(|&reg| translator.translate(reg));
        translator.b.finalize(isa.frontend_config());
        let compiled = self.context.compile(&**isa, &mut ControlPlane::default());
        let code = compiled.map_err(|error| CodegenError::Bug(format!("{:?}", error.inner)))?;
        if let Some(relocation) = code.buffer.relocs().first() {
            return Err(CodegenError::Bug(format!(
                "Cranelift wants to call {:?}",
                relocation.target
            )));
        }
        let stack_bytes =
            code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize) + 256;
        Ok(MachineCode { bytes: code.code_buffer().to_vec(), stack_bytes })
    }
}

fn clif_type(ty: Ty) -> Type {
    let lane = match ty.kind {
        Kind::M32 | Kind::M64 if !ty.vector => I8,
        Kind::I32 | Kind::M32 => I32,
        Kind::I64 | Kind::M64 => I64,
        Kind::F32 => F32,
        Kind::F64 => F64,
    };
    if ty.vector { vector_of(lane) } else { lane }
}

fn vector_of(lane: Type) -> Type {
    lane.by(16 / lane.bytes()).expect("there is such a vector")
}

fn integer_of(bytes: usize) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("there is such an integer")
}

fn integer_test(test: Cmp) -> IntCC {
    match test {
        Cmp::Eq => IntCC::Equal,
        Cmp::Ne => IntCC::NotEqual,
        Cmp::Lt => IntCC::SignedLessThan,
        Cmp::Le => IntCC::SignedLessThanOrEqual,
        Cmp::UnsignedLt => IntCC::UnsignedLessThan,
        Cmp::UnsignedLe => IntCC::UnsignedLessThanOrEqual,
    }
}

/// A branch or loop that has begun: the block that ends it, and its `else` or its head.
struct Open {
    end: Block,
    other: Option<Block>,
    cold: bool,
    is_loop: bool,
}

/// A block, a base, an index and an element's size.
type AddressKey = (Option<Block>, Value, Value, usize);

struct Translator<'a> {
    f: &'a lir::Function,
    effort: Effort,
    b: FunctionBuilder<'a>,
    params: Vec<Value>,
    scratch: Value,
    vars: Vec<Option<Variable>>,
    values: Vec<Value>,
    open: Vec<Open>,
    /// False just after a `Return`.
    reachable: bool,
    c_convention: CallConv,
    /// What cold calls go through, if this function's loops matter.
    trampoline: Option<u64>,
    last_address: Option<(AddressKey, Value)>,
}

impl Translator<'_> {
    fn translate(&mut self, reg: lir::Reg) {
        let inst = self.f.inst(reg);
        let args: smallvec::SmallVec<[Value; 6]> =
            inst.args.iter().map(|&arg| self.operand(arg)).collect();
        if inst.op.has_result() {
            self.values[reg.index()] = self.value(inst, &args);
        } else {
            self.effect(inst, &args);
        }
    }

    fn operand(&mut self, reg: lir::Reg) -> Value {
        match self.f.inst(reg) {
            inst @ Inst { op: Op::Const(_), .. } if self.effort == Effort::Outsized => {
                self.value(inst, &[])
            }
            _ => self.values[reg.index()],
        }
    }

    fn variable(&self, var: lir::Var) -> Variable {
        self.vars[var.0 as usize].expect("each that is used is declared")
    }

    fn block(&mut self, cold: bool) -> Block {
        let block = self.b.create_block();
        if cold || self.open.last().is_some_and(|open| open.cold) {
            self.b.set_cold_block(block);
        }
        block
    }

    /// Leaves the current block for `next`, and goes on in `then`, whose predecessors are all known.
    fn jump(&mut self, next: Block, then: Block) {
        if std::mem::replace(&mut self.reachable, true) {
            self.b.ins().jump(next, &[]);
        }
        self.enter(then);
    }

    fn enter(&mut self, block: Block) {
        self.b.seal_block(block);
        self.b.switch_to_block(block);
    }

    fn condition(&mut self, test: Cmp, args: &[Value]) -> Value {
        let is_mask = self.type_of(args[0]) == I8;
        if is_mask { args[0] } else { self.b.ins().icmp(integer_test(test), args[0], args[1]) }
    }

    fn branch(&mut self, test: Cmp, args: &[Value], yes: Block, no: Block) {
        let condition = self.condition(test, args);
        match self.negated(condition) {
            Some(opposite) => self.b.ins().brif(opposite, no, &[], yes, &[]),
            None => self.b.ins().brif(condition, yes, &[], no, &[]),
        };
    }

    /// Cranelift lays out a branch's first target last. Were that `next`, the loop would seem to
    /// last to the end of the function, and hold its registers so long.
    fn leave_loop(&mut self, test: Cmp, args: &[Value], end: Block, next: Block) {
        let mut leaves = self.condition(test, args);
        if let Some(stays) = self.negated(leaves) {
            let dfg = &self.b.func.dfg;
            leaves = match dfg.value_def(stays).inst().map(|inst| dfg.insts[inst]) {
                Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => {
                    self.b.ins().icmp(cond.complement(), a, b)
                }
                _ => {
                    let zero = self.b.ins().iconst(I8, 0);
                    self.b.ins().icmp(IntCC::Equal, stays, zero)
                }
            };
        }
        self.b.ins().brif(leaves, end, &[], next, &[]);
    }

    /// The `x` of a mask `!x`. Cranelift joins a comparison to a branch only if nothing is between.
    fn negated(&self, mask: Value) -> Option<Value> {
        let dfg = &self.b.func.dfg;
        let maker = |value| dfg.value_def(value).inst().map(|inst| dfg.insts[inst]);
        let InstructionData::Binary { opcode: Opcode::Bxor, args } = maker(mask)? else {
            return None;
        };
        matches!(maker(args[1])?, InstructionData::UnaryImm { imm, .. } if imm.bits() == 1)
            .then_some(args[0])
    }

    fn effect(&mut self, inst: &Inst, args: &[Value]) {
        let in_cold = self.open.last().is_some_and(|open| open.cold);
        match inst.op {
            Op::Set(var) => self.b.def_var(self.variable(var), args[0]),
            Op::Store { access, .. } => self.store(inst, access, args),
            Op::StoreFirst(access) => {
                let first = self.b.ins().extractlane(args[2], 0);
                self.store(inst, access, &[args[0], args[1], first]);
            }
            Op::Prefetch(_) => {}
            Op::If { test, cold } => {
                let (yes, no, end) = (self.block(cold), self.block(false), self.block(false));
                self.branch(test, args, yes, no);
                self.open.push(Open {
                    end,
                    other: Some(no),
                    cold: cold || in_cold,
                    is_loop: false,
                });
                self.enter(yes);
            }
            Op::Else => {
                let open = self.open.last_mut().expect("a branch is open");
                let (end, no) = (open.end, open.other.take().expect("there is one else"));
                self.jump(end, no);
            }
            Op::EndIf => {
                let open = self.open.pop().expect("a branch is open");
                open.other.iter().for_each(|&no| self.jump(open.end, no));
                self.jump(open.end, open.end);
            }
            Op::Loop => {
                let (head, end) = (self.block(false), self.block(false));
                self.b.ins().jump(head, &[]);
                self.b.switch_to_block(head);
                self.open.push(Open { end, other: Some(head), cold: in_cold, is_loop: true });
            }
            Op::BreakIf(test) => {
                let (end, next) = (
                    self.open.iter().rfind(|open| open.is_loop).expect("a loop is open").end,
                    self.block(false),
                );
                self.leave_loop(test, args, end, next);
                self.enter(next);
            }
            Op::EndLoop => {
                let open = self.open.pop().expect("a loop is open");
                let head = open.other.expect("a loop has a head");
                self.jump(head, open.end);
                self.b.seal_block(head);
            }
            Op::Return => {
                let results = self.b.func.signature.returns.len();
                self.b.ins().return_(&args[..results]);
                self.reachable = false;
            }
            op => unreachable!("{op:?} has a result"),
        }
    }

    fn value(&mut self, inst: &Inst, args: &[Value]) -> Value {
        let (ty, vector) = (clif_type(inst.ty), inst.ty.vector);
        match inst.op {
            Op::Param(index) => self.params[usize::from(index)],
            Op::Scratch => self.scratch,
            Op::Get(var) => self.b.use_var(self.variable(var)),
            Op::Const(bits) if vector => self.vector_constant(ty, |_| bits),
            Op::Const(bits) => match ty {
                F32 => self.b.ins().f32const(f32::from_bits(bits as u32)),
                F64 => self.b.ins().f64const(f64::from_bits(bits)),
                I8 => self.b.ins().iconst(I8, bits as i64 & 1),
                _ => self.b.ins().iconst(ty, bits as i64),
            },
            Op::Iota(first) => self.vector_constant(ty, |lane| u64::from(first) + lane),
            Op::Bin(bin) => self.binary(bin, ty, args[0], args[1]),
            Op::Shift(Shift::Left, count) => self.b.ins().ishl_imm_u(args[0], i64::from(count)),
            Op::Shift(Shift::Right, count) => self.b.ins().ushr_imm_u(args[0], i64::from(count)),
            Op::Shift(Shift::SignedRight, count) => {
                self.b.ins().sshr_imm_u(args[0], i64::from(count))
            }
            Op::Cmp(test) if self.type_of(args[0]).lane_type().is_float() => {
                let test = match test {
                    Cmp::Eq => FloatCC::Equal,
                    Cmp::Ne => FloatCC::NotEqual,
                    Cmp::Lt | Cmp::UnsignedLt => FloatCC::LessThan,
                    Cmp::Le | Cmp::UnsignedLe => FloatCC::LessThanOrEqual,
                };
                self.b.ins().fcmp(test, args[0], args[1])
            }
            Op::Cmp(test) => self.b.ins().icmp(integer_test(test), args[0], args[1]),
            Op::Sqrt => self.b.ins().sqrt(args[0]),
            Op::Round(Rounding::Even) => self.b.ins().nearest(args[0]),
            Op::Round(Rounding::Down) => self.b.ins().floor(args[0]),
            Op::Round(Rounding::Up) => self.b.ins().ceil(args[0]),
            Op::Round(Rounding::TowardsZero) => self.b.ins().trunc(args[0]),
            Op::Fma { negate_product, negate_addend } => {
                let a = if negate_product { self.b.ins().fneg(args[0]) } else { args[0] };
                let c = if negate_addend { self.b.ins().fneg(args[2]) } else { args[2] };
                self.b.ins().fma(a, args[1], c)
            }
            Op::Select => self.select(args[0], args[1], args[2]),
            Op::Bitcast => self.bitcast(ty, args[0]),
            Op::ToFloat => self.b.ins().fcvt_from_sint(ty, args[0]),
            Op::ToInteger if vector && X86 => self.b.ins().x86_cvtt2dq(ty, args[0]),
            Op::ToInteger => self.b.ins().fcvt_to_sint_sat(ty, args[0]),
            Op::Widen { high, signed } => {
                self.widen(inst.ty, args[0], high, signed || inst.ty.kind.is_mask())
            }
            Op::Narrow => self.narrow(inst.ty, args),
            Op::Concatenate => self.concatenate(ty, [args[0], args[1]]),
            Op::Splat => self.b.ins().splat(ty, args[0]),
            Op::First => self.b.ins().extractlane(args[0], 0),
            Op::Bits => self.b.ins().vhigh_bits(I64, args[0]),
            Op::CountOnes => self.b.ins().popcnt(args[0]),
            Op::Swap(distance) => self.shuffle(ty, [args[0]; 2], |byte| byte ^ distance),
            Op::Permute(order) => self.shuffle(ty, [args[0], args[1]], |byte| {
                order[usize::from(byte / 4)] % 8 * 4 + byte % 4
            }),
            Op::Shuffle => {
                let [bytes, order] = [0, 1].map(|arg| self.bitcast(I8X16, args[arg]));
                let picked = if X86 {
                    self.b.ins().x86_pshufb(bytes, order)
                } else {
                    self.b.ins().swizzle(bytes, order)
                };
                self.bitcast(ty, picked)
            }
            Op::Load(access) => {
                let address = self.address(inst, access, args);
                self.load(ty, access.element, address, access.offset)
            }
            Op::LoadSplat(access) => {
                let address = self.address(inst, access, args);
                let element = self.load(ty.lane_type(), access.element, address, access.offset);
                self.b.ins().splat(ty, element)
            }
            Op::Gather { element, scale } => self.gather(ty, element, scale, args),
            Op::Poll => self.b.ins().atomic_load(I64, MemFlagsData::trusted(), args[0]),
            Op::Call => self.call(args),
            op => unreachable!("{op:?} is for wide x86 alone, or has no result"),
        }
    }
}
