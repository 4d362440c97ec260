//! A function that a library has built in the IR, compiled once and run on raw words.
//!
//! It is for planners that keep their own cache and own their memory: nothing is looked up, checked
//! or copied on the way in, and results may be written in place.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spelter_codegen::word_types;
use spelter_ir::{Access, Function, Op, Region, Span, deeper, verify};
use spelter_runtime::device::{DeviceError, Mirror};

use crate::compiled::{Compiled, Options};
use crate::error::Source;
use crate::explain::{Profile, observe};
use crate::{Data, Error, Settings};

static COMPILED: AtomicU64 = AtomicU64::new(0);

/// How many routines this process has compiled.
pub fn compiled_routines() -> u64 {
    COMPILED.load(Relaxed)
}

/// The texts of the fragments that were [copied into](crate::Fragment::copy_into) a function.
#[derive(Clone, Debug, Default)]
pub struct Sources(pub(crate) Source);

impl Sources {
    /// For a function that was parsed from this text, and holds no fragments.
    pub fn of_text(name: &str, text: &str) -> Sources {
        Sources(Source::new(name, text))
    }

    /// The one text that the copies' spans are in, for a [translation](crate::Fragment::from_translation).
    pub fn text(&self) -> String {
        self.0.included_text()
    }
}

/// ```
/// use spelter::{Access, Routine, Settings, ir};
///
/// let f = ir::text::parse(
///     "|n: i64, x: vec[f64], y: vec[f64]| len(result(for(rangeiter(0L, n, 1L),
///          vecmerger[f64, last](y), |b, i, j| merge(b, {j, 2.0 * lookup(x, j)}))))",
/// )?;
/// let settings = Settings::default();
/// let double = Routine::compile(f, &[Access::Checked, Access::InRange, Access::InPlace], &settings)?;
/// let (x, mut y) = ([1.0, 2.5], [0.0; 2]);
/// // SAFETY: both vectors have the two elements that the loop touches.
/// unsafe { double.run(&[2, 2, x.as_ptr() as u64, 2, y.as_mut_ptr() as u64], &settings) }?;
/// assert_eq!(y, [2.0, 5.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Routine {
    function: Function,
    source: Source,
    options: Options,
    compiled: Compiled,
    param_words: usize,
}

/// How one loop of a routine runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopReport {
    pub span: Span,
    /// How many loops are around it.
    pub depth: usize,
    /// The rows of a round, or why it runs one row at a time.
    pub lanes: Result<usize, String>,
    /// Whether threads may share it. Only such a loop has rows and a time.
    pub is_stage: bool,
    /// The most threads that shared it; if it was not run, the most that may.
    pub threads: usize,
    pub rows: u64,
    pub time: Option<Duration>,
    /// Present if it is meant for a GPU: then perhaps why it cannot go there.
    pub device: Option<Result<(), String>>,
    /// Its launches, and the transfers for them.
    pub on_gpu: Vec<crate::DeviceEvent>,
}

impl Routine {
    /// `access` has one entry for each parameter. Loops that write in place run in the order
    /// written, and are not fused.
    pub fn compile(f: Function, access: &[Access], settings: &Settings) -> Result<Routine, Error> {
        Routine::compile_with(f, access, Sources::default(), settings)
    }

    /// As [`Self::compile`], for a function that holds fragments.
    pub fn compile_with(
        f: Function,
        access: &[Access],
        sources: Sources,
        settings: &Settings,
    ) -> Result<Routine, Error> {
        Routine::new(f, access, sources, Options::of(settings).for_cpu())
    }

    /// As [`Self::compile_with`], but for the device of the settings. The others are for the CPU.
    /// Such a routine is [run with mirrors](Self::run_mirrored).
    pub fn compile_for_device(
        f: Function,
        access: &[Access],
        sources: Sources,
        settings: &Settings,
    ) -> Result<Routine, Error> {
        Routine::new(f, access, sources, Options::of(settings))
    }

    fn new(
        mut function: Function,
        access: &[Access],
        Sources(source): Sources,
        options: Options,
    ) -> Result<Routine, Error> {
        verify(&function).map_err(|why| source.compile_error(why))?;
        check_access(&function, access)?;
        function.set_access(access.iter().copied());
        let compiled = Compiled::new(&function, options, &source)?;
        COMPILED.fetch_add(1, Relaxed);
        let param_words = compiled.params.iter().map(|(_, ty)| word_types(ty).len()).sum();
        Ok(Routine { function, source, options, compiled, param_words })
    }

    /// `settings` gives the threads, the memory limit and the means to cancel.
    ///
    /// # Safety
    /// `words` are those of the parameters: a scalar's bits, or a vector's length and then its
    /// address. During the call:
    ///
    /// - Each vector is valid and aligned for what its [`Access`] lets the function touch. One that
    ///   is checked, iterated over, returned or combined into has its true length.
    /// - Nothing else writes any of them, or reads one that is in place. That may share memory
    ///   with another parameter only if each element is read before it is written, by the same row,
    ///   of a loop that carries no `last` merger. Such a loop may run a row twice.
    /// - No element of a `last` vecmerger in place is merged into twice by one nest of loops, unless
    ///   the outermost has the hint `threads: 1`.
    /// - A callable parameter is a function that any thread may call as the routine calls it.
    pub unsafe fn run(&self, words: &[u64], settings: &Settings) -> Result<Data<'static>, Error> {
        // SAFETY: by this function's contract.
        unsafe { self.run_mirrored(words, &[], settings) }
    }

    /// [`Self::run`], for vectors that a GPU may read and write through these mirrors.
    ///
    /// # Safety
    /// As for [`Self::run`]. The first mirror that holds a vector's address holds all that the
    /// function touches of it, and a `last` vecmerger that is merged into twice has its true length.
    pub unsafe fn run_mirrored(
        &self,
        words: &[u64],
        mirrors: &[&Mirror],
        settings: &Settings,
    ) -> Result<Data<'static>, Error> {
        self.check(words, settings)?;
        // SAFETY: by this function's contract.
        unsafe { self.compiled.run_words((words, mirrors), settings, &self.source, None) }
            .map(|(it, _)| it)
    }

    /// [`Self::run_mirrored`], and what each loop did, in the order of the program.
    ///
    /// # Safety
    /// As for [`Self::run_mirrored`].
    pub unsafe fn profile(
        &self,
        words: &[u64],
        mirrors: &[&Mirror],
        settings: &Settings,
    ) -> Result<(Data<'static>, Vec<LoopReport>), Error> {
        self.check(words, settings)?;
        // SAFETY: by this function's contract.
        let (outcome, profile) = observe(|observer| unsafe {
            self.compiled.run_words((words, mirrors), settings, &self.source, Some(observer))
        });
        Ok((outcome?.0, self.reports(1, &profile)))
    }

    /// How each loop would run, in the order of the program.
    pub fn loops(&self, settings: &Settings) -> Vec<LoopReport> {
        self.reports(settings.usable_threads(), &Profile::default())
    }

    /// The function as it was compiled, in the text form.
    pub fn text(&self) -> String {
        deeper(|| self.options.prepare(&self.function).expect("it was compiled").0.to_string())
    }

    fn check(&self, words: &[u64], settings: &Settings) -> Result<(), Error> {
        if settings.strict && settings.device.is_gpu() && !self.options.gpu {
            let why = "tables, sparse matrices and graphs are not sent to a GPU";
            return Err(DeviceError::Refused(0, why.into()).into());
        }
        let (wanted, given) = (self.param_words, words.len());
        let wrong = || Error::Usage(format!("the routine takes {wanted} words, not {given}"));
        (wanted == given).then_some(()).ok_or_else(wrong)
    }

    /// A stage that is not in `profile` is said to have up to `threads`.
    fn reports(&self, threads: usize, profile: &Profile) -> Vec<LoopReport> {
        // The optimizer repeats itself, so what it made need not be kept.
        let prepared = deeper(|| self.options.prepare(&self.function));
        let (f, schedules) = prepared.expect("it was compiled");
        let mut reports = Vec::new();
        walk_loops(&f, f.body(), 0, &mut |for_loop, depth| {
            let (schedule, record) = (&schedules[&for_loop], profile.stages.get(&for_loop.index()));
            let most = schedule.threads.as_ref().map_or(Some(1), |sharing| sharing.max_threads);
            let most = most.map_or(threads, |most| threads.min(most as usize));
            let lanes = schedule.lanes.map(|lanes| self.options.round_rows(lanes.interleave));
            reports.push(LoopReport {
                span: f.span(for_loop),
                depth,
                lanes: lanes.map_err(|why| why.to_string()),
                is_stage: schedule.threads.is_some(),
                threads: record.map_or(most, |(_, record)| record.threads),
                rows: record.map_or(0, |(_, record)| record.rows),
                time: record.map(|(_, record)| record.time),
                on_gpu: profile.events_of(for_loop.index()),
                device: schedule
                    .device
                    .as_ref()
                    .map(|it| it.as_ref().map(drop).map_err(|why| why.to_string())),
            });
        });
        reports
    }
}

fn check_access(f: &Function, access: &[Access]) -> Result<(), Error> {
    let (wanted, given) = (f.signature().len(), access.len());
    if wanted != given {
        return Err(Error::Usage(format!("the routine has {wanted} parameters, not {given}")));
    }
    for ((name, ty), &access) in f.signature().zip(access) {
        let is_flat = ty.element().is_some_and(|element| element.as_scalar().is_some());
        let (suits, wanted) = match access {
            Access::Checked => continue,
            Access::Callable => (*ty == spelter_ir::Type::I64, "an i64"),
            Access::InRange | Access::InPlace => (is_flat, "a vector of scalars"),
        };
        if !suits {
            let why = format!("`{name}` is {ty}, but only {wanted} can be {access:?}");
            return Err(Error::Usage(why));
        }
    }
    Ok(())
}

fn walk_loops(
    f: &Function,
    region: Region,
    depth: usize,
    visit: &mut impl FnMut(spelter_ir::Value, usize),
) {
    for &value in f.nodes(region) {
        let is_for = matches!(f.op(value), Op::For(_));
        if is_for {
            visit(value, depth);
        }
        for &inner in f.op(value).regions() {
            deeper(|| walk_loops(f, inner, depth + usize::from(is_for), visit));
        }
    }
}
