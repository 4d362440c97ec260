//! The tables among the state of `spelter.iterate`.

use pyo3::prelude::*;
use spelter_table::{Error, Result, Rounds, Table, Together};

use super::frame::Frame;
use super::{Object, Raise, run};

fn frames(tables: &[Table]) -> Vec<Frame> {
    tables.iter().cloned().map(Frame).collect()
}

fn tables(frames: &[PyRef<Frame>]) -> Vec<Table> {
    frames.iter().map(|frame| frame.0.clone()).collect()
}

fn tables_in(answer: PyResult<Object<'_>>) -> Result<Vec<Table>> {
    let frames = answer.and_then(|it| it.extract::<Vec<PyRef<Frame>>>());
    frames.map(|it| tables(&it)).map_err(Error::caused_by)
}

/// The step and the test take and give lists of frames. A loop over one table is lazy.
#[pyfunction]
pub fn iterate_frames(
    firsts: Vec<PyRef<Frame>>,
    step: &Object<'_>,
    keep: &str,
    bounds: (Option<u64>, Option<u64>),
    tolerance: Option<f64>,
    until: Option<&Object<'_>>,
) -> PyResult<Vec<Frame>> {
    let (bound, limit) = bounds;
    let mut rounds = match keep {
        "all" => Rounds::all(),
        "distinct" => Rounds::distinct(),
        _ => Rounds::last(),
    };
    rounds = bound.into_iter().fold(rounds, Rounds::at_most);
    rounds = limit.into_iter().fold(rounds, Rounds::limit);
    rounds = tolerance.into_iter().fold(rounds, Rounds::tolerance);
    if let Some(until) = until {
        rounds = rounds.until(|before, after| {
            Ok(tables_in(until.call1((frames(before), frames(after))))?.remove(0))
        });
    }
    let mut step = |states: &[Table]| tables_in(step.call1((frames(states),)));
    let lasts = match &tables(&firsts)[..] {
        [only] => {
            let step = |state: &Table| Ok(step(std::slice::from_ref(state))?.remove(0));
            vec![only.iterate(rounds, step).raise()?]
        }
        several => {
            let together = Together::new(several, rounds, &mut step).raise()?;
            run(|settings| together.run(settings))?
        }
    };
    Ok(frames(&lasts))
}

/// Runs it. Given a tolerance, it also says whether its rows are within that of those before.
#[pyfunction]
pub fn settle_frame(after: &Frame, before: Option<(PyRef<Frame>, f64)>) -> PyResult<(Frame, bool)> {
    let before = before.map(|(frame, tolerance)| (frame.0.clone(), tolerance));
    run(|settings| {
        let after = after.0.settled(settings)?;
        let is_near = before.map(|(before, most)| after.is_near(&before, most, settings));
        Ok((Frame(after), is_near.transpose()? == Some(true)))
    })
}
