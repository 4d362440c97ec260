//! Each task groups its own rows, and the groups are merged by their monoids: in the driver if they
//! are few, and else after a shuffle. Rows that no monoid can sum up are shuffled as they are.

use super::{Distributor, MOVE, Placed, STAGE, Spread, hashed};
use crate::plan::{Fold, Merging, Monoid, Plan};
use crate::term::{Column, Term};

impl Distributor {
    pub(super) fn group(
        &mut self,
        plan: &Plan,
        mut rows: Spread,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Placed {
        let (input, is_ordered) = (&plan.inputs()[0], plan.sees_order_of(0, false));
        rows.order.retain(|_| is_ordered);
        let is_whole = |fold: &Fold| fold.distinct || matches!(fold.monoid, Monoid::Ordered(..));
        if !rows.order.is_empty() || folds.iter().any(|it| is_whole(&it.1)) {
            if keys.is_empty() {
                let why = Some("an aggregate takes all its rows at once");
                return self.here(plan, vec![Placed::Spread(rows)], why);
            }
            let keys = hashed(keys.iter().map(|it| &it.1));
            return Placed::Spread(
                self.exchanged(input, rows, keys, (is_ordered, false)).then(plan),
            );
        }
        let typed: Vec<_> = folds.iter().map(|(it, fold)| (fold.clone(), it.ty.clone())).collect();
        let Merging { parts, last, .. } = Merging::of(&typed);
        let own_keys: Vec<_> = keys.iter().map(|(it, key)| (it.fresh(), key.clone())).collect();
        let again: Vec<_> =
            keys.iter().zip(&own_keys).map(|(it, own)| (it.0.clone(), own.0.term())).collect();
        let partial = input.clone().group(own_keys, parts);
        let rows = rows.then(&partial);
        let totals: Vec<Column> = folds.iter().map(|it| it.0.fresh()).collect();
        let merged = |parts: Plan| {
            let last = totals.iter().cloned().zip(last.iter().map(|it| it.0.clone()));
            let each = folds.iter().zip(&totals);
            let each =
                each.map(|((it, fold), own)| (it.clone(), Merging::finished(fold, own.term())));
            let terms = Column::passed(&plan.columns()[..keys.len()]).into_iter().chain(each);
            parts.group(again.clone(), last.collect()).project(terms.collect())
        };
        let most = self.estimator.rows(input) / self.estimator.rows(plan).max(1.0);
        let bytes = self.bytes(&partial) * self.cores().min(most);
        if keys.is_empty() || bytes * MOVE < STAGE {
            return Placed::Here(merged(self.fetched(&partial, Placed::Spread(rows), None)));
        }
        let keys = hashed(again.iter().map(|it| &it.1));
        let parts = self.exchanged(&partial, rows, keys, (false, false));
        Placed::Spread(Spread::new(merged(parts.plan)))
    }
}
