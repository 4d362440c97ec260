//! Describes what the engine makes of a function, for people.

use std::fmt::Write;
use std::sync::Mutex;

use rustc_hash::FxHashMap;
use spelter_ir::schedule::{Merges, NotVectorized, Schedule, Sharing};
use spelter_ir::{BuilderType, Function, Monoid, Op, Span, Value};
use spelter_runtime::StageRecord;

use crate::compiled::Options;
use crate::error::Source;
use crate::{Isa, Settings};

pub(crate) fn explain(f: &Function, settings: &Settings, source: &Source) -> String {
    explain_run(f, settings, source, None)
}

/// With `records`, also what each stage did in one run.
pub(crate) fn explain_run(
    f: &Function,
    settings: &Settings,
    source: &Source,
    records: Option<&Profile>,
) -> String {
    // On a small stack, every region would otherwise map a fresh one for itself.
    spelter_ir::deeper(|| report(f, settings, source, records))
}

/// For each stage that ran, by the index of its loop: how often, and those runs taken together.
pub(crate) type Profile = FxHashMap<usize, (usize, StageRecord)>;

/// Gives `run` an observer, and gathers what that is told.
pub(crate) fn observe<R>(run: impl FnOnce(&(dyn Fn(StageRecord) + Sync)) -> R) -> (R, Profile) {
    let profile = Mutex::new(Profile::default());
    let result = run(&|record| {
        let mut profile = profile.lock().expect("nothing panics with it");
        let add = |(runs, all): &mut (usize, StageRecord)| {
            *runs += 1;
            all.rows = all.rows.saturating_add(record.rows);
            all.threads = all.threads.max(record.threads);
            all.time += record.time;
        };
        profile.entry(record.stage).and_modify(add).or_insert((1, record));
    });
    (result, profile.into_inner().expect("nothing panics with it"))
}

fn report(f: &Function, settings: &Settings, source: &Source, records: Option<&Profile>) -> String {
    let (prepared, schedules) = match Options::of(settings).prepare(f) {
        Ok(prepared) => prepared,
        Err(why) => return source.compile_error(why).to_string(),
    };
    let mut text = format!("# As written: {}\n{f}\n\n", count(loops(f).len(), "loop"));
    if settings.optimize {
        _ = write!(
            text,
            "# After fusion: {}\n{prepared}\n\n",
            count(loops(&prepared).len(), "loop")
        );
    }
    _ = writeln!(
        text,
        "# Schedule: {}, {}",
        settings.isa,
        count(settings.usable_threads(), "thread")
    );
    for for_loop in loops(&prepared) {
        _ = writeln!(
            text,
            "{}",
            describe(&prepared, for_loop, &schedules[&for_loop], settings, source)
        );
        _ = match records
            .filter(|_| schedules[&for_loop].threads.is_some())
            .map(|records| records.get(&for_loop.index()))
        {
            Some(Some(&(runs, StageRecord { rows, time, .. }))) => {
                writeln!(text, "  ran: {}, {rows} rows, {time:.2?}", count(runs, "time"))
            }
            Some(None) => writeln!(text, "  ran: not at all"),
            None => Ok(()),
        };
    }
    text
}

fn loops(f: &Function) -> Vec<Value> {
    let mut loops = Vec::new();
    f.walk(f.body(), &mut |value| loops.extend(matches!(f.op(value), Op::For(_)).then_some(value)));
    loops
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn describe(
    f: &Function,
    for_loop: Value,
    schedule: &Schedule,
    settings: &Settings,
    source: &Source,
) -> String {
    let builder = f.params(f.op(for_loop).regions()[0])[0];
    let mut text = format!("the loop into b{}{}", builder.index(), place(f.span(for_loop), source));
    let overwrites = f.ty(for_loop).any_leaf(&|leaf| {
        matches!(leaf.as_builder(), Some(BuilderType::VecMerger(_, Monoid::Last)))
    });
    _ = match &schedule.threads {
        Some(_) if schedule.chains.is_some() && settings.usable_threads() > 1 => {
            write!(
                text,
                "\n  threads: a share each, if the rows are many and the state is soon forgotten"
            )
        }
        Some(_) if settings.usable_threads() == 1 => write!(text, "\n  threads: one"),
        Some(Sharing { grain, min_rows, max_threads, work }) => {
            let most = max_threads.map(|most| format!("at most {most}, ")).unwrap_or_default();
            let when = match work {
                Some(_) => "by the lengths of its inner loops".into(),
                None => format!("from {min_rows} rows, in pieces of {grain} or more"),
            };
            write!(text, "\n  threads: {most}{when}")
        }
        None if f.hints(for_loop).threads == Some(1) => {
            write!(text, "\n  threads: one, which leaves the others to any loops within it")
        }
        None if schedule.lanes == Err(NotVectorized::CarriesState) || overwrites => {
            write!(text, "\n  threads: one, as its rows run in order")
        }
        None => write!(text, "\n  threads: that of the loop around it"),
    };
    _ = match (schedule.lanes, settings.isa.vector_bytes()) {
        (Ok(lanes), Some(bytes)) => {
            let (rows, bits) = (Options::of(settings).round_rows(lanes.interleave), bytes * 8);
            let emitter = if settings.isa == Isa::V128 { "Cranelift" } else { "the wide emitter" };
            let from = if lanes.min_rows > 0 {
                format!(", from {} rows", lanes.min_rows)
            } else {
                String::new()
            };
            write!(
                text,
                "\n  lanes: {rows} rows a round in {bits}-bit registers, by {emitter}{from}"
            )
        }
        (Ok(_), None) => Ok(()),
        (Err(_), _) if schedule.nest.is_some() => {
            write!(text, "\n  lanes: none, but it runs in one step with the loops that have them")
        }
        (Err(why), _) => write!(text, "\n  lanes: none, as {why}"),
    };
    if let Some(chains) = schedule.chains {
        _ = write!(
            text,
            "\n  chains: {chains} blocks at once, from guessed states that are checked"
        );
    }
    for (leaf, merges) in f.ty(for_loop).leaves().into_iter().zip(&schedule.merges) {
        _ = match *merges {
            Merges::Exactly(each) => {
                write!(text, "\n  {leaf}: {} a row", count(each as usize, "merge"))
            }
            Merges::AtMost(most) => {
                write!(text, "\n  {leaf}: at most {} a row", count(most as usize, "merge"))
            }
            Merges::Unbounded => write!(text, "\n  {leaf}: any number of merges a row"),
        };
    }
    text
}

fn place(span: Span, source: &Source) -> String {
    let (source, span) = source.locate(span);
    match span {
        Span::Unknown => String::new(),
        Span::Text { start, .. } => {
            let line =
                source.text.bytes().take(start as usize).filter(|&byte| byte == b'\n').count() + 1;
            format!(" ({}:{line})", source.name)
        }
        Span::Call(call) => format!(" ({}:{})", call.file(), call.line()),
    }
}
