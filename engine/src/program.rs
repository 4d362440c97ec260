//! A program in the text form, compiled once and run any number of times from any thread.

use spelter_ir::{Function, Type, text};

use crate::compiled::{Compiled, Options};
use crate::error::Source;
use crate::{Data, Error, Settings, Stats, explain};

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
}

impl Program {
    /// `name` stands for the source in messages.
    pub fn compile(name: &str, source: &str, settings: &Settings) -> Result<Program, Error> {
        let source = Source::new(name, source);
        let function = text::parse(&source.text).map_err(|error| source.compile_error(error))?;
        let compiled = Compiled::new(&function, Options::of(settings), &source)?;
        Ok(Program { source, function, compiled, settings: settings.clone() })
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

    /// Runs the program, and gives [`Self::explain`] with the rows and the time of each stage.
    pub fn profile(&self, args: &[Data]) -> Result<(Data<'static>, String), Error> {
        let profile = std::sync::Mutex::new(explain::Profile::default());
        let observer = |record: spelter_runtime::StageRecord| {
            let mut profile = profile.lock().expect("nothing panics with it");
            let (runs, rows, time) = profile.entry(record.stage).or_default();
            (*runs, *rows, *time) =
                (*runs + 1, rows.saturating_add(record.rows), *time + record.time);
        };
        let (result, _) = self.compiled.run_observed(
            args.iter(),
            &self.settings,
            &self.source,
            Some(&observer),
        )?;
        let profile = profile.into_inner().expect("nothing panics with it");
        Ok((
            result,
            explain::explain_run(&self.function, &self.settings, &self.source, Some(&profile)),
        ))
    }

    /// The loops before and after fusion, and their schedules.
    pub fn explain(&self) -> String {
        explain::explain(&self.function, &self.settings, &self.source)
    }
}
