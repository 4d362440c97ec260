//! Calls. One in a cold branch goes through a trampoline that saves every register, as Cranelift
//! would otherwise keep the floats of the loop around it in memory.

use std::sync::OnceLock;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use spelter_ir::Scalar;

use super::{Compiler, Effort, Translator};
use crate::emit::Emitter;
use crate::executable::Executable;
use crate::{CodegenError, Isa};

/// The trampoline's frame: a function's address, which its result replaces, and six arguments.
const FRAME_WORDS: usize = 7;

/// A function of words that returns one, if its convention can.
pub(super) fn signature(params: usize, call_conv: CallConv) -> Signature {
    let results = usize::from(call_conv != CallConv::PreserveAll);
    Signature {
        params: vec![AbiParam::new(I64); params],
        returns: vec![AbiParam::new(I64); results],
        call_conv,
    }
}

/// The address of `trampoline(frame)`, which is compiled once and never unmapped.
pub(super) fn trampoline() -> Result<u64, CodegenError> {
    static CODE: OnceLock<Executable> = OnceLock::new();
    if let Some(code) = CODE.get() {
        return Ok(code.functions[0]);
    }
    let e = Emitter::new(Isa::Scalar, 1);
    let frame = e.param(0).place();
    let words: Vec<_> = (0..FRAME_WORDS).map(|index| frame.word(index).load_word()).collect();
    frame.store(Scalar::I64, e.call(words[0], &words[1..]));
    e.ret(e.word(0));
    let code = Executable::new(&[Compiler::default().compile_as(
        &e.finish(),
        Effort::Plain,
        Some(CallConv::PreserveAll),
        None,
    )?])?;
    Ok(CODE.get_or_init(|| code).functions[0])
}

impl Translator<'_> {
    /// `args` starts with the function's address.
    pub(super) fn call(&mut self, args: &[Value]) -> Value {
        let Some(trampoline) =
            self.trampoline.filter(|_| self.open.last().is_some_and(|open| open.cold))
        else {
            let signature = self.b.import_signature(signature(args.len() - 1, self.c_convention));
            let call = self.b.ins().call_indirect(signature, args[0], &args[1..]);
            return self.b.inst_results(call)[0];
        };
        let slot = self.b.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            8 * FRAME_WORDS as u32,
            3,
        ));
        let frame = self.b.ins().stack_addr(I64, slot, 0);
        for (offset, &word) in (0..).step_by(8).zip(args) {
            self.b.ins().store(MemFlagsData::trusted(), word, frame, offset);
        }
        let (signature, address) = (
            self.b.import_signature(signature(1, CallConv::PreserveAll)),
            self.b.ins().iconst(I64, trampoline as i64),
        );
        self.b.ins().call_indirect(signature, address, &[frame]);
        self.b.ins().load(I64, MemFlagsData::trusted(), frame, 0)
    }
}
