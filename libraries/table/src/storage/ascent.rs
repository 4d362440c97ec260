//! Finds out whether integers are in order. Those that are not mostly show it in their first rows.

use std::sync::Arc;

use spelter::Scalar;

use super::blocks::{typed, with_integer};
use super::{Facts, Layout, Vector};
use crate::Class;

/// So many are compared with no branch.
const STRETCH: usize = 512;

impl Vector {
    /// The same rows with facts that say so, if they are integers that never fall.
    pub(crate) fn proved_sorted(self: &Arc<Self>) -> Option<Arc<Vector>> {
        let Layout::Numbers { scalar, buffer, .. } = &self.layout else { return None };
        if self.ty.class() != Class::Integer || self.valid.is_some() || self.len == 0 {
            return None;
        }
        let all_rise = with_integer!(scalar, S => ascent(&typed::<S>(buffer)[..self.len]))?;
        let bounds = self.get(0).as_integer().zip(self.get(self.len - 1).as_integer());
        let facts = Facts { bounds, is_sorted: true, is_unique: all_rise, ..self.facts.clone() };
        Some(Arc::new(Vector { facts, ..Vector::clone(self) }))
    }
}

/// Whether each is above the one before, unless some are below it.
pub(super) fn ascent<S: Ord>(items: &[S]) -> Option<bool> {
    let mut stretches = items.chunks(STRETCH).zip(items.get(1..)?.chunks(STRETCH));
    stretches.try_fold(true, |all_rise, (earlier, later)| {
        let step = |(falls, stays), (a, b): (&S, &S)| (falls | (a > b), stays | (a == b));
        let (falls, stays) = earlier.iter().zip(later).fold((false, false), step);
        (!falls).then_some(all_rise && !stays)
    })
}
