//! Branches and open-ended loops. Each closure is called once, to describe its part.

use spelter_ir::Op;

use super::graph::{Action, Body};
use super::{IntoLazy, Lazy};

/// Computes only the side that the condition chooses. What was made outside the closures is
/// computed either way.
#[track_caller]
pub fn if_else<'a, T, Y: IntoLazy<'a, Value = T>, N: IntoLazy<'a, Value = T>>(
    condition: impl IntoLazy<'a, Value = bool>,
    yes: impl FnOnce() -> Y,
    no: impl FnOnce() -> N,
) -> Lazy<'a, T> {
    let mut args = vec![condition.into_lazy().node];
    let yes = Body::trace(0, &mut args, |_| yes().into_lazy().node);
    let no = Body::trace(0, &mut args, |_| no().into_lazy().node);
    Lazy::new(Action::If([yes, no]), args)
}

/// Applies `step` to the state at least once, and again while the bool that it gives is true.
#[track_caller]
pub fn iterate<'a, T, S: IntoLazy<'a, Value = (T, bool)>>(
    initial: impl IntoLazy<'a, Value = T>,
    step: impl FnOnce(Lazy<'a, T>) -> S,
) -> Lazy<'a, T> {
    let mut args = vec![initial.into_lazy().node];
    let body =
        Body::trace(1, &mut args, |params| step(Lazy::of(params[0].clone())).into_lazy().node);
    Lazy::new(Action::Iterate(body), args)
}

impl<'a> Lazy<'a, bool> {
    /// Gives `true`, or faults. It is checked if its value is used.
    #[track_caller]
    pub fn assert(&self) -> Lazy<'a, bool> {
        self.apply(Op::Assert, [])
    }
}
