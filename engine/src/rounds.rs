//! A loop over the lazy values of any libraries, which calls its step in each round.
//!
//! It knows when to end. The libraries know how to work out a value, what of that to keep for later
//! rounds, and how far it has moved.

use spelter_ir::{Fault, FaultKind, Span};

use crate::Settings;
use crate::error::Source;

/// The error of a step, of any library, or [`Unsettled`].
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A loop without a bound has come to its limit.
#[derive(Debug, thiserror::Error)]
#[error("the loop has not ended after {0} rounds; a higher `limit` allows more")]
pub struct Unsettled(pub u64);

/// A library's lazy value, as a loop carries it from round to round.
pub trait Carried: Sized {
    /// What has been worked out that later rounds may need again.
    type Kept: Default;

    /// Works them out, so that they hold nothing of `before`, the values that they were made from.
    /// There are none before the first. Given a tolerance, it says whether none has moved by more.
    fn settle(
        after: &mut [Self],
        before: &[Self],
        tolerance: Option<f64>,
        kept: &mut Self::Kept,
        settings: &Settings,
    ) -> Result<bool, Failure>;
}

/// All that a loop carries: a [`Carried`] value, an array or `Vec` of them, or a tuple of states.
/// The values of one array or `Vec` are worked out together.
pub trait State {
    type Kept: Default;

    /// As [`Carried::settle`].
    fn settle(
        &mut self,
        before: Option<&Self>,
        tolerance: Option<f64>,
        kept: &mut Self::Kept,
        settings: &Settings,
    ) -> Result<bool, Failure>;
}

macro_rules! states {
    ($([$($generics:tt)*] $ty:ty, $as_mut:expr, $as_ref:expr;)*) => {$(
        impl<T: Carried, $($generics)*> State for $ty {
            type Kept = T::Kept;

            fn settle(
                &mut self,
                before: Option<&Self>,
                tolerance: Option<f64>,
                kept: &mut T::Kept,
                settings: &Settings,
            ) -> Result<bool, Failure> {
                let (after, before) = ($as_mut(self), before.map_or(&[][..], $as_ref));
                let tolerance = tolerance.filter(|_| after.len() == before.len());
                Carried::settle(after, before, tolerance, kept, settings)
            }
        }
    )*};
}

states! {
    [] T, std::slice::from_mut, std::slice::from_ref;
    [] Vec<T>, Vec::as_mut_slice, Vec::as_slice;
    [const N: usize] [T; N], <[T; N]>::as_mut_slice, <[T; N]>::as_slice;
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: State),*> State for ($($part,)*) {
            type Kept = ($($part::Kept,)*);

            fn settle(
                &mut self,
                before: Option<&Self>,
                mut tolerance: Option<f64>,
                kept: &mut Self::Kept,
                settings: &Settings,
            ) -> Result<bool, Failure> {
                $(if !self.$at.settle(before.map(|it| &it.$at), tolerance, &mut kept.$at, settings)? {
                    tolerance = None;
                })*
                Ok(tolerance.is_some())
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl Carried for f64 {
    type Kept = ();

    fn settle(
        after: &mut [f64],
        before: &[f64],
        tolerance: Option<f64>,
        (): &mut (),
        _: &Settings,
    ) -> Result<bool, Failure> {
        let is_near = |(a, b): (&f64, &f64), most| {
            a == b || (a - b).abs() <= most || a.is_nan() && b.is_nan()
        };
        Ok(tolerance.is_some_and(|most| after.iter().zip(before).all(|it| is_near(it, most))))
    }
}

/// When a loop ends. With no bound, test or tolerance, that is after a round that changes nothing.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    bound: Option<u64>,
    limit: u64,
    tolerance: Option<f64>,
}

impl Default for Loop {
    fn default() -> Loop {
        Loop { bound: None, limit: Loop::USUAL_LIMIT, tolerance: None }
    }
}

impl Loop {
    pub const USUAL_LIMIT: u64 = 100_000;

    /// It ends after this many rounds, if not before.
    pub fn at_most(self, rounds: u64) -> Loop {
        Loop { bound: Some(rounds), ..self }
    }

    /// Without a bound, it fails after this many rounds.
    pub fn limit(self, rounds: u64) -> Loop {
        Loop { limit: rounds, ..self }
    }

    /// It ends after a round that moves no float by more than this, and changes nothing else.
    pub fn tolerance(self, tolerance: f64) -> Loop {
        Loop { tolerance: Some(tolerance), ..self }
    }

    /// Gives the last state, worked out.
    pub fn run<S: State>(
        self,
        initial: S,
        step: impl FnMut(&S) -> Result<S, Failure>,
        settings: &Settings,
    ) -> Result<S, Failure> {
        let tolerance = self.tolerance.or(self.bound.is_none().then_some(0.0));
        Loop { tolerance, ..self }.run_until(initial, step, |_, _| Ok(false), settings)
    }

    /// It also ends after a round for which `test(before, after)` is true.
    pub fn run_until<S: State>(
        self,
        mut state: S,
        mut step: impl FnMut(&S) -> Result<S, Failure>,
        mut test: impl FnMut(&S, &S) -> Result<bool, Failure>,
        settings: &Settings,
    ) -> Result<S, Failure> {
        if self.tolerance.is_some_and(|it| it.is_nan() || it < 0.0) {
            return Err("a tolerance is a number that is not negative".into());
        }
        let mut kept = S::Kept::default();
        state.settle(None, None, &mut kept, settings)?;
        for _ in 0..self.bound.unwrap_or(self.limit) {
            if settings.cancel.is_cancelled() {
                let fault = Fault { kind: FaultKind::Cancelled, span: Span::Unknown };
                return Err(Source::default().fault(fault).into());
            }
            let mut next = step(&state)?;
            if next.settle(Some(&state), self.tolerance, &mut kept, settings)?
                || test(&state, &next)?
            {
                return Ok(next);
            }
            state = next;
        }
        self.bound.map(|_| state).ok_or_else(|| Unsettled(self.limit).into())
    }
}
