//! From a verified function to a result: what programs and lazy handles both go through.

use std::borrow::Cow;

use spelter_codegen::{Plan, Resources, Stats, word_types};
use spelter_ir::schedule::Schedules;
use spelter_ir::{CompileError, Fault, Function, Span, Type};
use spelter_optimizer::{Machine, legalize, optimize, parallelize, schedule};

use spelter_runtime::StageRecord;

use crate::arguments::Arguments;
use crate::error::Source;
use crate::{Data, Error, Isa, Settings, results};

/// The settings that decide what code is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    isa: Isa,
    optimize: bool,
    grain: Option<u64>,
}

impl Options {
    pub fn of(settings: &Settings) -> Options {
        Options { isa: settings.isa, optimize: settings.optimize, grain: settings.grain }
    }

    /// The rows of a round of lanes that fills this many registers with 32-bit values.
    pub fn round_rows(self, interleave: usize) -> usize {
        self.isa.vector_bytes().map_or(1, |bytes| interleave * bytes / 4)
    }

    pub fn prepare(self, f: &Function) -> Result<(Cow<'_, Function>, Schedules), CompileError> {
        let machine = Machine {
            vector_bytes: self.isa.vector_bytes(),
            vector_registers: self.isa.vector_registers(),
            grain: self.grain,
        };
        let f = legalize(f)?;
        let f = if self.optimize { Cow::Owned(parallelize(optimize(&f), machine)) } else { f };
        let schedules = schedule(&f, machine);
        Ok((f, schedules))
    }
}

pub(crate) struct Compiled {
    pub plan: Plan,
    pub params: Vec<(String, Type)>,
    pub result: Type,
    result_words: usize,
}

impl Compiled {
    pub fn new(f: &Function, options: Options, source: &Source) -> Result<Compiled, Error> {
        Plan::check_size(f)?;
        let plan = spelter_ir::deeper(|| {
            spelter_codegen::check_symbols(f).map_err(|why| source.compile_error(why))?;
            let (prepared, schedules) =
                options.prepare(f).map_err(|why| source.compile_error(why))?;
            Ok::<_, Error>(Plan::compile(&prepared, &schedules, options.isa)?)
        })?;
        let params = f.signature().map(|(name, ty)| (name.to_owned(), ty.hosted())).collect();
        let result = f.result_type().hosted();
        Ok(Compiled { plan, params, result_words: word_types(&result).len(), result })
    }

    pub fn run<'d>(
        &self,
        args: impl ExactSizeIterator<Item = &'d Data<'d>>,
        settings: &Settings,
        source: &Source,
    ) -> Result<(Data<'static>, Stats), Error> {
        self.run_observed(args, settings, source, None)
    }

    pub fn run_observed<'d>(
        &self,
        args: impl ExactSizeIterator<Item = &'d Data<'d>>,
        settings: &Settings,
        source: &Source,
        observer: Option<&(dyn Fn(StageRecord) + Sync)>,
    ) -> Result<(Data<'static>, Stats), Error> {
        if args.len() != self.params.len() {
            return Err(Error::Usage(format!(
                "the program takes {} arguments, not {}",
                self.params.len(),
                args.len()
            )));
        }
        let mut arguments = Arguments::default();
        self.params
            .iter()
            .zip(args)
            .try_for_each(|((name, ty), data)| arguments.push(name, ty, data))?;
        // SAFETY: `Arguments` checked each argument against its parameter, and they stay borrowed.
        unsafe { self.run_words(&arguments.words, settings, source, observer) }
    }

    /// # Safety
    /// As for [`Plan::run`].
    pub unsafe fn run_words(
        &self,
        words: &[u64],
        settings: &Settings,
        source: &Source,
        observer: Option<&(dyn Fn(StageRecord) + Sync)>,
    ) -> Result<(Data<'static>, Stats), Error> {
        let resources = Resources {
            threads: settings.usable_threads(),
            memory_limit: settings.memory_limit,
            cancel: &settings.cancel,
            observer,
        };
        // SAFETY: the plan gives the words of a result of this type. They point into the heap, the
        // plan or the arguments, which are all alive.
        let read = |words: &[u64], heap: &mut spelter_runtime::Heap| unsafe {
            results::read(&self.result, words, heap, settings.memory_limit)
        };
        // SAFETY: by this function's contract.
        let outcome = unsafe { self.plan.run(words, self.result_words, &resources, read) };
        let outcome = outcome.and_then(|(data, stats)| {
            Ok((data.map_err(|kind| Fault { kind, span: Span::Unknown })?, stats))
        });
        outcome.map_err(|fault| source.fault(fault))
    }
}
