//! `spelter run`: compile, read, run, write. Whatever can be refused is refused before the run.

use std::time::{Duration, Instant};

use spelter::Program;

use crate::error::Error;
use crate::options::RunOptions;
use crate::write::OutputFile;
use crate::{bind, read, setup, tell, write};

pub fn run(options: &RunOptions) -> Result<(), Error> {
    if options.results != Default::default() {
        let flags = "--format, --max-rows and --option";
        return Err(Error::Argument(format!("{flags} are for a SCRIPT.sql")));
    }
    let settings = setup::engine(&options.common)?;
    let source = read::text(&options.program)?;
    let name = options.program.display().to_string();
    let (program, jit_time) = timed(|| Program::compile(&name, &source, &settings))?;
    if options.timing.explain && !options.timing.stats {
        tell(program.explain().trim_end());
    }
    let output = options.output.as_deref();
    let output = output.map(|path| OutputFile::plan(path, program.result_type())).transpose()?;
    let parameters: Vec<_> = program.signature().collect();
    let (arguments, read_time) = timed(|| bind::arguments(&parameters, options, settings.threads))?;

    let ((result, stats), first_time) = timed(|| program.run_measured(&arguments))?;
    if let Some(output) = output {
        output.write(&result, &settings)?;
    }
    if options.json || options.output.is_none() {
        write::print(program.result_type(), &result, options.json).map_err(Error::Stdout)?;
    }
    drop(result);

    let repeats = options.timing.repeat.map_or(u32::from(options.timing.stats), u32::from);
    let warm_run = |_| timed(|| program.run(&arguments).map(drop)).map(|((), time)| time);
    let mut warm_times = (0..repeats).map(warm_run).collect::<Result<Vec<_>, _>>()?;
    if options.timing.explain && options.timing.stats {
        tell(program.profile(&arguments)?.1.trim_end());
    }
    if options.timing.stats {
        tell(serde_json::json!({
            "compile_ms": milliseconds(jit_time + first_time),
            "run_ms": milliseconds(median(&mut warm_times)),
            "jit_ms": milliseconds(jit_time),
            "read_ms": milliseconds(read_time),
            "repeat": repeats,
            "threads": stats.threads,
            "lanes": stats.lanes,
            "isa": settings.isa.to_string(),
            "peak_bytes": stats.peak_bytes,
        }));
    }
    Ok(())
}

pub fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

pub fn median(times: &mut [Duration]) -> Duration {
    times.sort_unstable();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}
