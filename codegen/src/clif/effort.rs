//! How hard Cranelift works on a function. The time that its better methods take grows faster than
//! the function does, so outsized ones go without.

use std::sync::OnceLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};

use crate::CodegenError;
use crate::lir::{Function, Op};
use crate::lower::Target;

const MAX_SIZE: usize = 20_000;
/// The usual register allocator works out what is alive in every block once per level of loops.
const MAX_LOOP_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// Values stay in memory between blocks. It takes half the time, so code that only calls gets it too.
    SinglePass,
    /// Each constant is made where it is used. Made once, it would be alive in every block.
    Outsized,
    Plain,
    /// This orders instructions by their uses, which would undo the interleaving of a lane step; it
    /// is for scalar loops alone.
    Optimized,
}

impl Effort {
    pub fn of(f: &Function, target: Target) -> Effort {
        let (mut depth, mut deepest) = (0, 0);
        for &reg in &f.order {
            match f.inst(reg).op {
                Op::Loop => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
                Op::EndLoop => depth -= 1,
                _ => {}
            }
        }
        if deepest > MAX_LOOP_DEPTH {
            Effort::SinglePass
        } else if f.order.len() > MAX_SIZE {
            Effort::Outsized
        } else if target == Target::HotScalar {
            Effort::Optimized
        } else if target == Target::Glue && every_loop_calls(f) {
            Effort::SinglePass
        } else {
            Effort::Plain
        }
    }

    pub fn target(self) -> Result<&'static OwnedTargetIsa, CodegenError> {
        static TARGETS: [OnceLock<Result<OwnedTargetIsa, String>>; 4] =
            [const { OnceLock::new() }; 4];
        let target = TARGETS[self as usize].get_or_init(|| {
            #[cfg(target_arch = "x86_64")]
            if !std::arch::is_x86_feature_detected!("sse4.2") {
                return Err("Spelter, which needs SSE4.2".into());
            }
            let mut flags = settings::builder();
            for (name, value) in [
                ("opt_level", if self == Effort::Optimized { "speed" } else { "none" }),
                (
                    "regalloc_algorithm",
                    if self == Effort::SinglePass { "single_pass" } else { "backtracking" },
                ),
                ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
                ("enable_probestack", "true"),
                ("probestack_strategy", "inline"),
                ("unwind_info", "false"),
            ] {
                flags.set(name, value).expect("Cranelift has this setting");
            }
            let isa = cranelift_native::builder().map_err(|why| format!("Cranelift: {why}"))?;
            isa.finish(settings::Flags::new(flags)).map_err(|why| format!("Cranelift: {why}"))
        });
        target.as_ref().map_err(|why| CodegenError::Unsupported(why.clone()))
    }
}

/// Whether no loop does rows' work itself: each makes a call that is in no cold branch.
fn every_loop_calls(f: &Function) -> bool {
    let (mut has_called, mut branches) = (false, Vec::new());
    f.order.iter().all(|&reg| {
        match f.inst(reg).op {
            Op::If { cold, .. } => branches.push(cold),
            Op::EndIf => _ = branches.pop(),
            Op::Loop => has_called = false,
            Op::Call => has_called |= !branches.contains(&true),
            Op::EndLoop => return has_called,
            _ => {}
        }
        true
    })
}
