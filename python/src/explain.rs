//! Records what a call evaluates, as plain tuples for `spelter._explain` to present.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use spelter_array::{Cause, Loop, Report, Step, replace_recording};

use crate::trace::{self, Place};

type Object<'py> = Bound<'py, PyAny>;

fn step_as_tuple(py: Python<'_>, step: Step) -> PyResult<Object<'_>> {
    let calls: Vec<_> = step.calls.iter().map(|call| (call.label, call.name)).collect();
    let loops = step.loops.into_iter().map(|Loop { depth, rows, lanes, threads, device }| {
        let lanes = lanes.map_or_else(|why| why.into_py_any(py), |count| count.into_py_any(py))?;
        let device = device.map(|it| {
            it.map_or_else(|why| format!("on the CPU, as {why}"), |()| "on the GPU".into())
        });
        Ok((depth, rows, lanes, threads, device.unwrap_or_default()))
    });
    let seconds = step.time.map(|time| time.as_secs_f64());
    let on_gpu: Vec<String> = step.on_gpu.iter().map(ToString::to_string).collect();
    (calls, loops.collect::<PyResult<Vec<_>>>()?, step.written, seconds, on_gpu)
        .into_bound_py_any(py)
}

fn report_as_tuple(py: Python<'_>, report: Report) -> PyResult<Object<'_>> {
    let steps = report.steps.into_iter().map(|step| step_as_tuple(py, step));
    let (is_cut, seconds) = (report.cause == Cause::Budget, report.compile_time.as_secs_f64());
    (is_cut, report.label, seconds, steps.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
}

/// Calls `run`. Gives the reports of its evaluations, the calls that their labels stand for, the
/// hand-overs, each with the number of reports before it, and the queries.
#[pyfunction]
pub fn record<'py>(run: &Object<'py>) -> PyResult<Object<'py>> {
    let py = run.py();
    if trace::is_on() {
        return Err(PyRuntimeError::new_err(
            "`explain` cannot be used within a call that it explains",
        ));
    }
    trace::start();
    replace_recording(Some(Vec::new()));
    let outcome = run.call0();
    let (reports, trace) = (replace_recording(None).unwrap_or_default(), trace::finish());
    outcome?;
    let place = |Place { call, file, line }| (call, file, line);
    let reports = reports.into_iter().map(|report| report_as_tuple(py, report));
    let labels: Vec<_> = trace.labels.into_iter().map(place).collect();
    let hand_overs = trace.handed_over.into_iter();
    let hand_overs: Vec<_> =
        hand_overs.map(|it| (it.reports, place(it.place), it.reason)).collect();
    let query =
        |it: trace::Query| (it.after, place(it.place), it.plan, it.rows, it.bytes, it.seconds);
    let queries: Vec<_> = trace.queries.into_iter().map(query).collect();
    (reports.collect::<PyResult<Vec<_>>>()?, labels, hand_overs, queries).into_bound_py_any(py)
}
