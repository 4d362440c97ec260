//! A program in the text form, compiled once and run any number of times from any thread.

use std::ffi::c_void;
use std::path::Path;

use spelter_codegen::c_layout;
use spelter_ir::{Fault, FaultKind, Function, Span, Type, text};
use spelter_runtime::Context;
use spelter_runtime::device::DeviceError;
use spelter_runtime::foreign::{self, CLayout, CValue, Refusal, words_from_c};

use crate::compiled::{Compiled, Options};
use crate::error::Source;
use crate::{Data, Error, Settings, Stats, explain};

/// Lets the programs that are compiled from now on call a shared library's functions with `cudf`.
/// A name with no `/` is looked for where the system keeps libraries.
///
/// # Safety
/// The library's initialisers run, and programs may call its functions and those of the libraries
/// that it needs.
pub unsafe fn load_library(path: impl AsRef<Path>) -> Result<(), Error> {
    // SAFETY: by this function's contract.
    unsafe { foreign::load_library(Some(path.as_ref())) }.map_err(cannot_load)
}

/// As [`load_library`], for all that the process exports.
///
/// # Safety
/// Programs may call any of those functions.
pub unsafe fn trust_process() -> Result<(), Error> {
    // SAFETY: by this function's contract.
    unsafe { foreign::load_library(None) }.map_err(cannot_load)
}

fn cannot_load(why: String) -> Error {
    Error::Usage(format!("cannot load the library: {why}"))
}

/// ```
/// use spelter::{Data, Program, Settings};
///
/// let program = Program::compile("example", "|v: vec[i64]| sum(map(v, |x| x * x))", &Settings::default())?;
/// let result = program.run(&[Data::from(&[1i64, 2, 3][..])])?;
/// assert!(matches!(result, Data::Scalar(total) if total == 14i64.into()));
/// # Ok::<(), spelter::Error>(())
/// ```
pub struct Program {
    source: Source,
    function: Function,
    compiled: Compiled,
    settings: Settings,
    /// Those of the struct of all parameters, and of the result.
    c_layouts: [CLayout; 2],
}

impl Program {
    /// `name` stands for the source in messages.
    pub fn compile(name: &str, source: &str, settings: &Settings) -> Result<Program, Error> {
        let source = Source::new(name, source);
        let function = text::parse(&source.text).map_err(|error| source.compile_error(error))?;
        let compiled = Compiled::new(&function, Options::of(settings), &source)?;
        compiled.resources(settings, &[])?;
        let params = CLayout::structure(function.signature().map(|(_, ty)| c_layout(ty)));
        let c_layouts = [params, c_layout(function.result_type())];
        Ok(Program { source, function, compiled, settings: settings.clone(), c_layouts })
    }

    pub fn signature(&self) -> impl ExactSizeIterator<Item = (&str, &Type)> {
        self.function.signature()
    }

    pub fn result_type(&self) -> &Type {
        self.function.result_type()
    }

    /// The code does not depend on the number of threads.
    pub fn set_threads(&mut self, threads: usize) {
        self.settings.threads = threads;
    }

    pub fn run(&self, args: &[Data]) -> Result<Data<'static>, Error> {
        self.run_measured(args).map(|(result, _)| result)
    }

    pub fn run_measured(&self, args: &[Data]) -> Result<(Data<'static>, Stats), Error> {
        self.compiled.run(args.iter(), &self.settings, &self.source)
    }

    /// Runs the program, and gives [`Self::explain`] with the rows and the time of each stage, and
    /// each transfer to or from a GPU.
    pub fn profile(&self, args: &[Data]) -> Result<(Data<'static>, String), Error> {
        let (outcome, profile) = explain::observe(|observer| {
            self.compiled.run_observed(args.iter(), &self.settings, &self.source, Some(observer))
        });
        let (result, _) = outcome?;
        Ok((
            result,
            explain::explain_run(&self.function, &self.settings, &self.source, Some(&profile)),
        ))
    }

    /// Runs on values in Weld's C layouts. Vectors of scalars are not copied on the way in, nor
    /// large ones that the run made on the way out. `settings` gives the threads, the memory limit
    /// and the means to cancel.
    ///
    /// # Safety
    /// `args` is null, or points to a C struct of the parameters. All that it reaches stays valid
    /// and unchanged during the call.
    pub unsafe fn run_c(&self, args: *const c_void, settings: &Settings) -> Result<CValue, Error> {
        let ([params, result], limit) = (&self.c_layouts, settings.memory_limit);
        let refused = |refusal| match refusal {
            Refusal::Memory(refused) => self.source.fault(Fault {
                kind: FaultKind::OutOfMemory { wanted: refused.wanted, limit },
                span: Span::Unknown,
            }),
            Refusal::Malformed => {
                Error::Usage("an argument has a null pointer or an impossible length".into())
            }
        };
        if args.is_null() && params.size() > 0 {
            return Err(refused(Refusal::Malformed));
        }
        // SAFETY: by this function's contract.
        let converted = unsafe { words_from_c(params, args.expose_provenance() as u64, limit) };
        let (words, _columns) = converted.map_err(refused)?;
        let resources = self.compiled.resources(settings, &[])?;
        let read = |words: &[u64], context: &mut Context| {
            // A word that is no address at worst fetches a vector that was not wanted.
            words.iter().try_for_each(|&word| context.touch(word, true))?;
            // SAFETY: the run has ended, and gave the words of its result.
            Ok::<_, DeviceError>(unsafe {
                CValue::from_words(result, words, &mut context.heap, limit)
            })
        };
        // SAFETY: these are the parameters' words, and what they point to outlives the call.
        let outcome = unsafe { self.compiled.plan.run(&words, result.words(), &resources, read) };
        outcome.map_err(|why| self.source.failure(why))?.0?.map_err(refused)
    }

    /// The text of each kernel that it may launch on a GPU, in the C that OpenCL and CUDA share.
    pub fn gpu_kernels(&self) -> impl Iterator<Item = &str> {
        self.compiled.plan.gpu_kernels()
    }

    /// The loops before and after fusion, and their schedules.
    pub fn explain(&self) -> String {
        explain::explain(&self.function, &self.settings, &self.source)
    }
}
