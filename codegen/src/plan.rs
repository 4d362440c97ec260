//! A compiled function: its machine code, and everything that the code points to.

use std::sync::atomic::{AtomicUsize, Ordering};

use spelter_ir::schedule::Schedules;
use spelter_ir::{Fault, FaultKind, Function, Span};
use spelter_runtime::device::{DeviceError, DeviceUse};
use spelter_runtime::{Budget, Cancel, Context, Run, Seed, StageRecord, Status};

use crate::executable::Executable;
use crate::layout::word_count;
use crate::lower::{Tables, Target, lower};
use crate::{Isa, clif, x86};

/// Code is made for each word of each value, so a few operations on wide structs can need much of it.
const MAX_WORDS: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
pub enum CodegenError {
    #[error("this processor cannot run {0}")]
    Unsupported(String),
    #[error("a program's values may have at most {MAX_WORDS} fields in all")]
    TooLarge,
    #[error("cannot map memory for machine code: {0}")]
    Mapping(#[from] std::io::Error),
    #[error("internal error in code generation: {0}")]
    Bug(String),
}

/// Why a run gave no result.
#[derive(Debug)]
pub enum Failure {
    Fault(Fault),
    /// With the place of the stage, if one is to blame.
    Device(DeviceError, Span),
}

pub struct Plan {
    /// The entry point is the last function.
    code: Executable,
    stack_bytes: usize,
    tables: Tables,
}

/// What a run really used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// The most threads that shared one loop.
    pub threads: usize,
    /// The most rows that one round of a loop handled; 1 if no loop used lanes.
    pub lanes: usize,
    /// The most memory that results and intermediate vectors held at once.
    pub peak_bytes: u64,
}

/// What one run may use.
pub struct Resources<'a> {
    pub threads: usize,
    pub memory_limit: u64,
    pub cancel: &'a Cancel,
    pub device: DeviceUse<'a>,
    /// Told of each stage that has run. A stage is known by the index of its `For` node.
    pub observer: Option<&'a (dyn Fn(StageRecord) + Sync)>,
}

impl Plan {
    /// Refuses a function whose code would be too large. It is quick, so it can precede optimization.
    pub fn check_size(f: &Function) -> Result<(), CodegenError> {
        let mut words = 0;
        f.walk(f.body(), &mut |value| {
            if words <= MAX_WORDS {
                words += word_count(f.ty(value));
            }
        });
        if words <= MAX_WORDS { Ok(()) } else { Err(CodegenError::TooLarge) }
    }

    /// Compiles a verified function with the schedules that the optimizer chose for it. Its C
    /// functions must have passed [`check_symbols`](crate::check_symbols). If it
    /// `wants_gpu`, any work that stays on the CPU is reported when it runs.
    pub fn compile(
        f: &Function,
        schedules: &Schedules,
        isa: Isa,
        wants_gpu: bool,
    ) -> Result<Plan, CodegenError> {
        if !isa.is_supported() {
            return Err(CodegenError::Unsupported(format!("the instruction set `{isa}`")));
        }
        let (functions, tables) = lower(f, schedules, (isa, wants_gpu));
        let mut cranelift = clif::Compiler::default();
        let compile = |(function, target): &(_, Target)| match *target {
            Target::Lanes if isa.is_wide() => x86::compile(function, isa),
            target => cranelift.compile(function, target),
        };
        let functions = functions.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
        let for_c = if tables.calls_c { spelter_runtime::foreign::STACK_BYTES } else { 0 };
        let stack_bytes = for_c + functions.iter().map(|code| code.stack_bytes).sum::<usize>();
        Ok(Plan { code: Executable::new(&functions)?, stack_bytes, tables })
    }

    /// The text of each kernel that it may launch on a GPU.
    pub fn gpu_kernels(&self) -> impl Iterator<Item = &str> {
        self.tables.kernels.iter().map(|text| &**text)
    }

    /// Runs the code, and lets `read` take the result's words, and buffers from the heap that they
    /// point into, before that is freed. It has to [touch](Context::touch) a column to read it.
    ///
    /// # Safety
    /// `args` are the [words](crate::word_types) of the function's parameters, and the columns that
    /// they point to stay valid and unchanged during the call. `result_words` is the number of words
    /// of its result.
    pub unsafe fn run<R>(
        &self,
        args: &[u64],
        result_words: usize,
        resources: &Resources,
        read: impl FnOnce(&[u64], &mut Context) -> R,
    ) -> Result<(R, Stats), Failure> {
        type Entry = unsafe extern "C" fn(&mut Context, *const u64, *mut u64) -> Status;
        let address = *self.code.functions.last().expect("there is an entry point") as *const ();
        // SAFETY: the entry point has this signature, and `self` keeps it mapped.
        let entry = unsafe { std::mem::transmute::<*const (), Entry>(address) };
        let mut seed = Seed::USUAL;
        loop {
            let run = Run {
                budget: Budget::new(resources.memory_limit),
                threads: resources.threads,
                cancel: resources.cancel,
                functions: &self.code.functions,
                stack_bytes: self.stack_bytes,
                threads_used: AtomicUsize::new(1),
                seed,
                device: resources.device,
                observer: resources.observer,
            };
            let mut context = Context::new(&run);
            let mut result = smallvec::SmallVec::<[u64; 16]>::from_elem(0, result_words);
            // SAFETY: the arguments and the room for the result match the function, by the contract.
            let call = || unsafe { entry(&mut context, args.as_ptr(), result.as_mut_ptr()) };
            match run.with_stack(call) {
                Status::RESEED => seed = Seed::secret(),
                Status::OK => {
                    let stats = Stats {
                        threads: run.threads_used.load(Ordering::Relaxed),
                        lanes: 1 << context.lanes_used.max(1).ilog2(),
                        peak_bytes: run.budget.peak(),
                    };
                    return Ok((read(&result, &mut context), stats));
                }
                _ if let Some(error) = context.device_error.take() => return Err(self.blame(error)),
                status => {
                    let fault = self.fault(status, context.fault.first_failure(), resources);
                    return Err(Failure::Fault(fault));
                }
            }
        }
    }

    fn blame(&self, error: DeviceError) -> Failure {
        let is_it = |(id, _): &&(usize, Span)| matches!(error, DeviceError::Refused(stage, _) if stage == *id);
        let span = self.tables.stages.iter().find(is_it).map_or(Span::Unknown, |it| it.1);
        Failure::Device(error, span)
    }

    fn fault(&self, status: Status, operands: [i64; 2], resources: &Resources) -> Fault {
        let kind = match status {
            Status::CANCELLED => FaultKind::Cancelled,
            Status::OUT_OF_MEMORY => {
                FaultKind::OutOfMemory { wanted: operands[0] as u64, limit: resources.memory_limit }
            }
            _ => {
                let &(ref describe, span) =
                    &self.tables.checks[(status.0 - Status::FIRST_CHECK.0) as usize];
                return Fault { kind: describe(operands), span };
            }
        };
        Fault { kind, span: Span::Unknown }
    }
}
