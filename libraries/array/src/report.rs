//! What an evaluation did or would do: which calls became which loops.

use std::fmt;
use std::time::Duration;

use spelter::DeviceEvent;

/// One evaluation.
#[derive(Clone, Debug)]
pub struct Report {
    pub cause: Cause,
    /// The thread's label when it began.
    pub label: u32,
    /// The time that went on planning and compiling.
    pub compile_time: Duration,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A value, or the length of a selection, was needed.
    Needed,
    /// The graph had grown to its budget.
    Budget,
}

/// One pass over the data: a nest of loops, or work on single numbers if it has no loop.
#[derive(Clone, Debug)]
pub struct Step {
    /// Each once, in the order in which their work is done.
    pub calls: Vec<Call>,
    /// Outermost first.
    pub loops: Vec<Loop>,
    /// The bytes that it stores.
    pub written: u64,
    /// Absent if it did not run.
    pub time: Option<Duration>,
    /// Its launches and transfers.
    pub on_gpu: Vec<DeviceEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub label: u32,
    /// The primitive, or for work outside our loops what did it.
    pub name: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// How many loops are around it.
    pub depth: usize,
    pub rows: u64,
    /// The rows of a round, or why it runs one at a time.
    pub lanes: Result<usize, String>,
    pub threads: usize,
    /// Present if its nest is meant for a GPU: then perhaps why it cannot go there.
    pub device: Option<Result<(), String>>,
}

impl Report {
    /// Adds to this thread's recording, if it has one, some work that was done outside the planner.
    pub fn record_call(name: &'static str, written: u64, time: Duration) {
        Report::record_step(name, written, time, Vec::new())
    }

    pub(crate) fn record_transfer(events: Vec<DeviceEvent>, time: Duration) {
        Report::record_step("transfer", 0, time, events)
    }

    pub(crate) fn record_step(
        name: &'static str,
        written: u64,
        time: Duration,
        on_gpu: Vec<DeviceEvent>,
    ) {
        if crate::context::is_recording() {
            let label = crate::current_label();
            let calls = vec![Call { label, name }];
            let steps = vec![Step { calls, loops: Vec::new(), written, time: Some(time), on_gpu }];
            let compile_time = Duration::ZERO;
            crate::context::record(Report { cause: Cause::Needed, label, compile_time, steps });
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (number, step) in (1..).zip(&self.steps) {
            let names: Vec<_> = step.calls.iter().map(|call| call.name).collect();
            write!(out, "step {number}: {}; stores {} bytes", names.join(" "), step.written)?;
            step.time.iter().try_for_each(|time| write!(out, "; {time:.2?}"))?;
            writeln!(out)?;
            for Loop { depth, rows, lanes, threads, device } in &step.loops {
                write!(out, "{:indent$}loop of {rows} rows, ", "", indent = 2 * depth + 2)?;
                if let Some(Err(why)) = device.as_ref().filter(|_| *depth == 0) {
                    write!(out, "on the CPU, as {why}, ")?;
                }
                match lanes {
                    _ if *device == Some(Ok(())) => writeln!(out, "on the GPU")?,
                    Ok(lanes) => writeln!(out, "threads: {threads}, lanes: {lanes}")?,
                    Err(why) => writeln!(out, "threads: {threads}, lanes: none, as {why}")?,
                }
            }
            step.on_gpu.iter().try_for_each(|event| writeln!(out, "  {event}"))?;
        }
        Ok(())
    }
}
