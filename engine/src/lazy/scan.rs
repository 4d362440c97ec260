//! Scans: loops in which each row sees what the rows before it left. They fuse as maps do.

use super::graph::{Action, Body};
use super::{IntoLazy, Lazy, Monoid, Row, Rows, Value, merger};

impl<'a, R: Row<'a>> Rows<'a, R> {
    /// The output of each row, where `step(state, row)` gives `(next state, output)`. Rows run in
    /// order, on one thread.
    #[track_caller]
    pub fn scan<S, Y: Value, N: IntoLazy<'a, Value = (S, Y)>>(
        &self,
        initial: impl IntoLazy<'a, Value = S>,
        step: impl FnOnce(Lazy<'a, S>, R) -> N,
    ) -> Lazy<'a, Vec<Y>> {
        let mut args = vec![initial.into_lazy().node];
        args.extend_from_slice(&self.inputs);
        let body = Body::trace(1 + self.inputs.len(), &mut args, |params| {
            let mut params = params.iter();
            step(Row::take(&mut params), R::take(&mut params)).into_lazy().node
        });
        Lazy::new(Action::Scan(body, Y::ty(), self.hints), args)
    }

    /// The inclusive scan: each row combined with all before it. Threads may share it.
    #[track_caller]
    pub fn running(&self, op: impl Into<Monoid<R::Value>>) -> Lazy<'a, Vec<R::Value>>
    where
        R::Value: Value,
    {
        // The rows of nested zips are nested tuples, which only a map makes.
        let inputs = if R::IS_NESTED { vec![self.collect().node] } else { self.inputs.clone() };
        Lazy::new(Action::Running(self.hints), [merger(op).node].into_iter().chain(inputs))
    }
}

impl<'a, T: Value> Lazy<'a, Vec<T>> {
    /// [`Rows::scan`] over the elements.
    #[track_caller]
    pub fn scan<S, Y: Value, N: IntoLazy<'a, Value = (S, Y)>>(
        &self,
        initial: impl IntoLazy<'a, Value = S>,
        step: impl FnOnce(Lazy<'a, S>, Lazy<'a, T>) -> N,
    ) -> Lazy<'a, Vec<Y>> {
        self.rows().scan(initial, step)
    }

    /// [`Rows::running`] over the elements.
    #[track_caller]
    pub fn running(&self, op: impl Into<Monoid<T>>) -> Self {
        self.rows().running(op)
    }
}
