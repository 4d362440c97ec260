//! From a verified function to a result: what programs and lazy handles both go through.

use std::borrow::Cow;

use spelter_codegen::{Plan, Resources, Stats, word_types};
use spelter_ir::schedule::Schedules;
use spelter_ir::{CompileError, Function, Type};
use spelter_optimizer::{Machine, legalize, prepare, schedule};
use spelter_runtime::device::Mirror;
use spelter_runtime::{Context, StageRecord};

use crate::arguments::Arguments;
use crate::error::Source;
use crate::{Data, Error, Isa, Settings, results};

/// The settings that decide what code is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    isa: Isa,
    optimize: bool,
    grain: Option<u64>,
    pub gpu: bool,
}

impl Options {
    pub fn of(settings: &Settings) -> Options {
        let gpu = settings.device.is_gpu();
        Options { isa: settings.isa, optimize: settings.optimize, grain: settings.grain, gpu }
    }

    pub fn for_cpu(self) -> Options {
        Options { gpu: false, ..self }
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
            gpu: self.gpu,
        };
        let f = legalize(f)?;
        let f = if self.optimize { Cow::Owned(prepare(&f, machine)) } else { f };
        let schedules = schedule(&f, machine);
        Ok((f, schedules))
    }
}

pub(crate) struct Compiled {
    pub plan: Plan,
    pub params: Vec<(String, Type)>,
    pub result: Type,
    result_words: usize,
    pub uses_gpu: bool,
}

impl Compiled {
    pub fn new(f: &Function, options: Options, source: &Source) -> Result<Compiled, Error> {
        Plan::check_size(f)?;
        let plan = spelter_ir::deeper(|| {
            spelter_codegen::check_symbols(f).map_err(|why| source.compile_error(why))?;
            let (prepared, schedules) =
                options.prepare(f).map_err(|why| source.compile_error(why))?;
            Ok::<_, Error>(Plan::compile(&prepared, &schedules, options.isa, options.gpu)?)
        })?;
        let params = f.signature().map(|(name, ty)| (name.to_owned(), ty.hosted())).collect();
        let result = f.result_type().hosted();
        let uses_gpu = options.gpu || f.asks_for_gpu();
        Ok(Compiled { plan, params, result_words: word_types(&result).len(), result, uses_gpu })
    }

    /// What a run may use. Fails if it needs a GPU and there is none.
    pub fn resources<'a>(
        &self,
        settings: &'a Settings,
        mirrors: &'a [&'a Mirror],
    ) -> Result<Resources<'a>, Error> {
        if self.uses_gpu {
            settings.device.open()?;
        }
        Ok(Resources {
            threads: settings.usable_threads(),
            memory_limit: settings.memory_limit,
            cancel: &settings.cancel,
            device: settings.device_use(mirrors),
            observer: None,
        })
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
        let mut arguments = Arguments::new(self.uses_gpu);
        self.params
            .iter()
            .zip(args)
            .try_for_each(|((name, ty), data)| arguments.push(name, ty, data))?;
        // SAFETY: `Arguments` checked each argument against its parameter, and they stay borrowed.
        unsafe {
            self.run_words((&arguments.words, &arguments.mirrors), settings, source, observer)
        }
    }

    /// # Safety
    /// As for [`Plan::run`].
    pub unsafe fn run_words(
        &self,
        (words, mirrors): (&[u64], &[&Mirror]),
        settings: &Settings,
        source: &Source,
        observer: Option<&(dyn Fn(StageRecord) + Sync)>,
    ) -> Result<(Data<'static>, Stats), Error> {
        let resources = Resources { observer, ..self.resources(settings, mirrors)? };
        // SAFETY: the plan gives the words of a result of this type. They point into the heap, the
        // plan or the arguments, which are all alive.
        let read = |words: &[u64], context: &mut Context| unsafe {
            results::read(&self.result, words, context, settings)
        };
        // SAFETY: by this function's contract.
        let outcome = unsafe { self.plan.run(words, self.result_words, &resources, read) };
        outcome.and_then(|(data, stats)| Ok((data?, stats))).map_err(|why| source.failure(why))
    }
}
