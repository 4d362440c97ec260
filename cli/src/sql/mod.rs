//! SQL on files: `spelter sql`, `spelter run SCRIPT.sql`, and the REPL's statements.

mod parameters;
mod results;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use spelter::{Cancel, Settings};
use spelter_sql::{Parameters, Session};
use spelter_stores::Format;
use spelter_stores::parts::as_text;
use spelter_table::{Table, Value};

use crate::error::{Error, quoted};
use crate::options::{CommonOptions, ResultOptions, RunOptions, SqlOptions, TimingOptions};
use crate::run::{median, milliseconds, timed};
use crate::terminal::Screen;
use crate::{interrupt, read, setup};
pub use parameters::split;
pub use results::Results;

/// The words that a statement may start with.
const OPENERS: [&str; 14] = [
    "select",
    "with",
    "from",
    "values",
    "create",
    "drop",
    "insert",
    "copy",
    "describe",
    "explain",
    "show",
    "summarize",
    "update",
    "delete",
];

pub fn command(options: &SqlOptions) -> Result<(), Error> {
    let text = match options.query.as_str() {
        "-" => io::read_to_string(as_text(io::stdin(), None))
            .map_err(|it| Error::file(Path::new("stdin"), it))?,
        // Clap lets it through, as a query may start with a comment.
        text if text.starts_with('-') && !text.contains(char::is_whitespace) => {
            return Err(Error::Argument(format!("there is no option {}", quoted(text))));
        }
        text => text.to_owned(),
    };
    let mut runner =
        Runner::new(&setup::engine(&options.common)?, &options.common, &options.results, false)?;
    (runner.output, runner.timing) = (options.output.clone(), options.timing);
    runner.run_once(&text, &options.bindings)
}

pub fn script(options: &RunOptions) -> Result<(), Error> {
    options.refuse_weld_inputs("SQL names its files, and takes NAME=VALUE for $NAME")?;
    let settings = setup::engine(&options.common)?;
    let mut runner = Runner::new(&settings, &options.common, &options.results, options.json)?;
    (runner.output, runner.timing) = (options.output.clone(), options.timing);
    let outcome = runner.run_once(&read::text(&options.program)?, &options.bindings);
    outcome.map_err(|error| Error::in_script(&options.program, error))
}

/// Whether an entry of the REPL is SQL. Weld has a function `select(..)`, and no other such word.
pub fn is_sql(entry: &str) -> bool {
    let entry = entry.trim_start_matches(|it: char| it.is_whitespace() || it == '(');
    let (word, rest) =
        entry.split_at(entry.find(|it: char| !it.is_alphabetic()).unwrap_or(entry.len()));
    let is_set_apart = rest.starts_with(|it: char| it.is_whitespace() || "*'\";".contains(it))
        || rest.is_empty()
        || rest.starts_with('(') && word != "select";
    is_set_apart && OPENERS.iter().any(|it| word.eq_ignore_ascii_case(it))
        || entry.starts_with("-- ")
        || entry.starts_with("/*")
}

/// Whether it has yet to end in a semicolon.
pub fn goes_on(entry: &str) -> bool {
    let last_line = entry.trim_end().rsplit('\n').next().unwrap_or_default();
    let is_comment = || entry.lines().all(|line| line.trim_start().starts_with("--"));
    !(last_line.contains(';') && Session::is_complete(entry) || is_comment())
}

pub struct Runner {
    session: Session,
    /// What files are opened with. Each run has its own way to be cancelled.
    opening: Arc<Mutex<Settings>>,
    results: Results,
    output: Option<PathBuf>,
    timing: TimingOptions,
}

impl Runner {
    pub fn new(
        settings: &Settings,
        common: &CommonOptions,
        results: &ResultOptions,
        as_json: bool,
    ) -> Result<Runner, Error> {
        let (opening, mark) = (Arc::new(Mutex::new(settings.clone())), common.decimal);
        let shared = opening.clone();
        let open = move |format: Option<&str>, paths: &[String], options: &[(String, Value)]| {
            let known = format.map_or_else(|| Format::of(paths.first()?.as_ref()), Format::named);
            let is_open = matches!(known, Some(Format::Csv | Format::Tsv))
                && !options.iter().any(|(name, _)| name.starts_with("decimal"));
            let mut options = options.to_vec();
            if let Some(mark) = mark.filter(|_| is_open) {
                options.push(("decimal".to_owned(), Value::text(&mark.symbol().to_string())));
            }
            let settings = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
            spelter_stores::open_with(format, paths, &options, &settings)
        };
        let session = Session::new(settings.clone()).with_files(Arc::new(open));
        let session = session.with_writer(Arc::new(spelter_stores::write));
        let results = Results::new(results, as_json)?;
        Ok(Runner { session, opening, results, output: None, timing: TimingOptions::default() })
    }

    pub fn names(&self) -> Vec<String> {
        self.session.names()
    }

    fn run_once(mut self, text: &str, bindings: &[String]) -> Result<(), Error> {
        let parameters = parameters::parse(bindings)?;
        interrupt::catch(true)?;
        interrupt::cancellable(|cancel| self.run(text, &parameters, cancel))
    }

    /// Prints each result in turn, or else saves the last.
    pub fn run(
        &mut self,
        text: &str,
        parameters: &Parameters,
        cancel: Cancel,
    ) -> Result<(), Error> {
        let Runner { session, opening, results, output, timing } = self;
        opening.lock().unwrap_or_else(PoisonError::into_inner).cancel = cancel.clone();
        session.settings.cancel = cancel;
        let (settings, start) = (&session.settings.clone(), Instant::now());
        let (results, output, timing) = (&*results, &*output, &*timing);
        Screen::during(|screen| {
            let deliver = |table: &Table| {
                if timing.explain && !timing.stats {
                    screen.tell(table.explain()?.trim_end());
                }
                match output {
                    Some(path) => results.save(table, path, settings),
                    None => results.print(table, screen, settings),
                }
            };
            let last = if output.is_some() {
                let none = || Error::Argument("the last statement has no result for -o".to_owned());
                let table = session.run(text, parameters)?.ok_or_else(none)?;
                deliver(&table).map(|()| Some(table))?
            } else {
                let (mut last, mut failure) = (None, None);
                let outcome = session.run_each(text, parameters, &mut |table| {
                    failure = deliver(last.insert(table)).err();
                    failure.as_ref().map_or(Ok(()), |_| Err(spelter_table::Error::data("stopped")))
                });
                outcome.map_err(|error| failure.unwrap_or(error.into())).map(|()| last)?
            };
            last.map_or(Ok(()), |table| {
                measure(|| Ok(table.clone()), *timing, start, screen, settings)
            })
        })
    }
}

/// Runs the last query again, if that is asked for.
pub fn measure(
    query: impl Fn() -> spelter_table::Result<Table>,
    timing: TimingOptions,
    start: Instant,
    screen: &Screen,
    settings: &Settings,
) -> Result<(), Error> {
    let (first_time, repeats) =
        (start.elapsed(), timing.repeat.map_or(timing.stats.into(), u32::from));
    let warm_run = |_| timed(|| query()?.run(settings).map(drop)).map(|((), time)| time);
    let mut warm_times = (0..repeats).map(warm_run).collect::<Result<Vec<_>, _>>()?;
    if timing.explain && timing.stats {
        screen.tell(query()?.explain_analyze(settings)?.trim_end());
    }
    if timing.stats {
        let stats = serde_json::json!({
            "compile_ms": milliseconds(first_time),
            "run_ms": milliseconds(median(&mut warm_times)),
            "repeat": repeats,
            "threads": settings.threads,
            "isa": settings.isa.to_string(),
        });
        screen.tell(&stats.to_string());
    }
    Ok(())
}
