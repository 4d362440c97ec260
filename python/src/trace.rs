//! What `explain` needs from the host: the call behind each array, the calls that NumPy made, and
//! the queries that ran.

use std::cell::{Cell, RefCell};

use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use spelter_array::{current_label, replace_label, replace_recording};
use spelter_table::execute::{Ran, replace_observer};

/// A call in the user's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub call: String,
    pub file: String,
    pub line: u32,
}

pub struct HandedOver {
    pub place: Place,
    pub reason: String,
    /// How many evaluations came before it.
    pub reports: usize,
}

pub struct Query {
    pub place: Place,
    pub plan: String,
    pub rows: u64,
    pub bytes: u64,
    pub seconds: f64,
    /// How many evaluations came before it, and how many hand-overs.
    pub after: (usize, usize),
}

#[derive(Default)]
pub struct Trace {
    /// Label `n` is `labels[n - 1]`.
    pub labels: Vec<Place>,
    pub handed_over: Vec<HandedOver>,
    pub queries: Vec<Query>,
    numbers: FxHashMap<Place, u32>,
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static TRACE: RefCell<Trace> = RefCell::default();
}

/// Has this thread's calls noted, until [`finish`].
pub fn start() {
    IS_ON.set(true);
    replace_observer(Some(note_query));
    TRACE.take();
}

pub fn finish() -> Trace {
    IS_ON.set(false);
    replace_observer(None);
    TRACE.take()
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.get()
}

/// While this lives, new arrays carry the label of one call.
pub struct Operation(());

impl Drop for Operation {
    fn drop(&mut self) {
        replace_label(0);
    }
}

/// Labels what is built next, unless that is part of a call that has a label already.
#[inline]
pub fn operation(py: Python<'_>, call: &str) -> Option<Operation> {
    (is_on() && current_label() == 0).then(|| labelled(py, call))
}

#[cold]
fn labelled(py: Python<'_>, call: &str) -> Operation {
    let place = place(py, call);
    replace_label(TRACE.with_borrow_mut(|Trace { labels, numbers, .. }| {
        *numbers.entry(place).or_insert_with_key(|place| {
            labels.push(place.clone());
            labels.len() as u32
        })
    }));
    Operation(())
}

fn reports_so_far() -> usize {
    let recording = replace_recording(None);
    let reports = recording.as_ref().map_or(0, Vec::len);
    replace_recording(recording);
    reports
}

fn note_query(&Ran { plan, rows, bytes, time }: &Ran) {
    let (place, plan) =
        (Python::attach(|py| place(py, "")), spelter_table::optimizer::explain(plan, &[]));
    TRACE.with_borrow_mut(|trace| {
        let after = (reports_so_far(), trace.handed_over.len());
        trace.queries.push(Query { place, plan, rows, bytes, seconds: time.as_secs_f64(), after });
    });
}

pub fn handed_over(place: Place, reason: String) {
    let reports = reports_so_far();
    TRACE.with_borrow_mut(|trace| trace.handed_over.push(HandedOver { place, reason, reports }));
}

/// The innermost line that is not Spelter's own.
pub fn place(py: Python<'_>, call: &str) -> Place {
    let find = || py.import("spelter._fuse.callers")?.call_method0("place")?.extract();
    let (file, line) = find().unwrap_or_default();
    Place { call: call.to_owned(), file, line }
}
