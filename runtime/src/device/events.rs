//! What a thread has had the GPU do, for `explain`.

use std::cell::RefCell;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceEvent {
    /// Bytes of vectors. The few words that describe each launch are not counted.
    Upload(u64),
    Download(u64),
    /// A stage, or one part of a stage that is streamed.
    Ran {
        stage: usize,
        rows: u64,
        groups: u64,
        threads: u64,
        in_teams: bool,
    },
    /// Work that was meant for the GPU ran on the CPU, for this reason.
    Stayed {
        stage: usize,
        why: String,
    },
}

thread_local! {
    static EVENTS: RefCell<Option<Vec<DeviceEvent>>> = const { RefCell::new(None) };
}

/// Calls `body`, and also gives what this thread had the GPU do meanwhile. Calls may be nested.
pub fn record_device_events<R>(body: impl FnOnce() -> R) -> (R, Vec<DeviceEvent>) {
    let outer = EVENTS.replace(Some(Vec::new()));
    let result = body();
    let events = EVENTS.take().unwrap_or_default();
    EVENTS.set(outer.map(|outer| [outer, events.clone()].concat()));
    (result, events)
}

pub(super) fn note(event: impl FnOnce() -> DeviceEvent) {
    EVENTS.with_borrow_mut(|events| {
        events.iter_mut().zip([event]).for_each(|(all, it)| all.push(it()))
    });
}

impl DeviceEvent {
    /// The index of the loop that it tells of, unless it is a transfer.
    pub fn stage(&self) -> Option<usize> {
        match self {
            Self::Ran { stage, .. } | Self::Stayed { stage, .. } => Some(*stage),
            Self::Upload(_) | Self::Download(_) => None,
        }
    }
}

impl fmt::Display for DeviceEvent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Upload(bytes) => write!(out, "copied {bytes} bytes to the GPU"),
            Self::Download(bytes) => write!(out, "copied {bytes} bytes from the GPU"),
            Self::Ran { rows, groups, threads, in_teams, .. } => {
                let each = if *in_teams { "workgroup" } else { "thread" };
                let shape = format!("{groups} x {threads} threads, a row to a {each}");
                write!(out, "ran {rows} rows on the GPU, in {shape}")
            }
            Self::Stayed { why, .. } => write!(out, "ran on the CPU, as {why}"),
        }
    }
}
