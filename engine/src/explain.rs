//! Describes what the engine makes of a function, for people.

use std::fmt::Write;
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::offload::{Offload, Role};
use spelter_ir::schedule::{Merges, NotVectorized, Schedule, Sharing};
use spelter_ir::{BuilderType, Function, Monoid, Op, Span, Value};
use spelter_runtime::StageRecord;
use spelter_runtime::device::{DeviceEvent, record_device_events};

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

#[derive(Default)]
pub(crate) struct Profile {
    /// For each stage that ran, by the index of its loop: how often, and those runs taken together.
    pub stages: FxHashMap<usize, (usize, StageRecord)>,
    events: Vec<DeviceEvent>,
}

impl Profile {
    /// The launches of a stage, with the uploads before each and the downloads after.
    pub fn events_of(&self, stage: usize) -> Vec<DeviceEvent> {
        let (mut own, mut latest) = (Vec::new(), self.events.iter().find_map(DeviceEvent::stage));
        for (at, event) in self.events.iter().enumerate() {
            let next = || self.events[at..].iter().find_map(DeviceEvent::stage);
            let owner = if let DeviceEvent::Upload(_) = event { next() } else { event.stage() };
            latest = owner.or(latest);
            own.extend((latest == Some(stage)).then(|| event.clone()));
        }
        own
    }
}

/// Gives `run` an observer, and gathers what that is told.
pub(crate) fn observe<R>(run: impl FnOnce(&(dyn Fn(StageRecord) + Sync)) -> R) -> (R, Profile) {
    let profile = Mutex::new(FxHashMap::default());
    let observer = |record: StageRecord| {
        let mut profile = profile.lock().expect("nothing panics with it");
        let add = |(runs, all): &mut (usize, StageRecord)| {
            *runs += 1;
            all.rows = all.rows.saturating_add(record.rows);
            all.threads = all.threads.max(record.threads);
            all.time += record.time;
        };
        profile.entry(record.stage).and_modify(add).or_insert((1, record));
    };
    let (result, events) = record_device_events(|| run(&observer));
    (result, Profile { stages: profile.into_inner().expect("nothing panics with it"), events })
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
    let mut on_gpu = FxHashSet::default();
    for for_loop in loops(&prepared) {
        let (schedule, region) = (&schedules[&for_loop], prepared.op(for_loop).regions()[0]);
        if on_gpu.contains(&for_loop) {
            continue;
        }
        if let Some(Ok(_)) = schedule.device {
            prepared.walk(region, &mut |inner| _ = on_gpu.insert(inner));
        }
        _ = writeln!(text, "{}", describe(&prepared, for_loop, schedule, settings, source));
        _ = match records
            .filter(|_| schedule.threads.is_some() || matches!(schedule.device, Some(Ok(_))))
            .map(|records| records.stages.get(&for_loop.index()))
        {
            Some(Some(&(runs, StageRecord { rows, time, .. }))) => {
                writeln!(text, "  ran: {}, {rows} rows, {time:.2?}", count(runs, "time"))
            }
            Some(None) => writeln!(text, "  ran: not at all"),
            None => Ok(()),
        };
    }
    if let Some(events) = records.map(|it| &it.events).filter(|events| !events.is_empty()) {
        text += "\n# Launches and transfers\n";
        for event in events {
            let own = loops(&prepared).into_iter().find(|it| Some(it.index()) == event.stage());
            let name =
                own.map(|own| format!("{}: ", name(&prepared, own, source))).unwrap_or_default();
            _ = writeln!(text, "{name}{event}");
        }
    }
    text
}

fn name(f: &Function, for_loop: Value, source: &Source) -> String {
    let builder = f.params(f.op(for_loop).regions()[0])[0];
    format!("the loop into b{}{}", builder.index(), place(f.span(for_loop), source))
}

fn describe_offload(
    f: &Function,
    for_loop: Value,
    offload: &Offload,
    settings: &Settings,
) -> String {
    let mut text =
        format!("\n  device: {}", settings.device.open().unwrap_or("a GPU, but there is none"));
    text += match &offload.team {
        Some(team) if team.is_contiguous => {
            "\n  rows: one to a workgroup, if its inner loops are long"
        }
        Some(_) => "\n  rows: one to a thread, unless they are few and their inner loops long",
        None => "\n  rows: one to a thread",
    };
    offload.grain.iter().for_each(|grain| _ = write!(text, "; {grain} or more to a workgroup"));
    let vectors = f
        .dependencies(for_loop)
        .filter(|&it| *f.op(it) != Op::Range && f.ty(it).element().is_some());
    let count = count(vectors.collect::<FxHashSet<_>>().len(), "vector");
    _ = write!(text, "\n  transfers: reads {count}, each copied there unless it is there already");
    for (leaf, role) in f.ty(for_loop).leaves().into_iter().zip(&offload.roles) {
        let how = match role {
            Role::Total => "each workgroup's total is copied back",
            Role::Running(_) => "a first pass finds each workgroup's total",
            Role::Listed if matches!(leaf.as_builder(), Some(BuilderType::Table(..))) => {
                "its groups are copied back"
            }
            Role::Appended | Role::Direct | Role::Listed => "stays there until the host reads it",
        };
        _ = write!(text, "\n  {leaf}: {how}");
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
    let mut text = name(f, for_loop, source);
    match &schedule.device {
        Some(Ok(offload)) => return text + &describe_offload(f, for_loop, offload, settings),
        Some(Err(why)) => {
            _ = write!(
                text,
                "\n  device: the CPU, as {why}; what a GPU has made for it is copied back"
            )
        }
        None => {}
    }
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
