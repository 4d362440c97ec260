//! Eager aggregation: folds rows before a join, where that leaves the join far fewer. The grouping
//! above then combines the partial results, or is dropped if each group has one.

use super::condition::Condition;
use super::distribution::site_of;
use super::facts::becomes_null;
use super::graph::Owners;
use super::groups::{Folds, Keys, is_plain};
use super::pushdown::Planner;
use super::region::{Region, Relations, Step, as_written};
use super::safety::{is_movable, widened};
use super::terms::{ColumnSet, Definitions, as_equality, or_else, turned, zero};
use crate::plan::{Fold, JoinKey, JoinKind, Monoid, Operation, Plan};
use crate::source::Placement;
use crate::term::{Column, Term};
use crate::{DataType, Value};

/// It pays if a partial result stands for at least this many rows.
const LEAST_FOLDED: f64 = 1.5;

/// A region and its grouping, with the relations that each part reads.
struct Grouping<'a> {
    steps: &'a [Step],
    /// For each step. A relation reads itself.
    reads: Vec<Relations>,
    relations: Vec<&'a Plan>,
    owners: Owners,
    keys: Keys,
    folds: Folds,
    folds_read: Relations,
}

impl Planner {
    /// Another input, keys and folds that give the same groups.
    pub(super) fn fold_early(
        &mut self,
        region: &Region,
        keys: &Keys,
        folds: &Folds,
    ) -> Option<(Plan, Keys, Folds)> {
        if keys.is_empty() || !folds.iter().all(|it| is_plain(&it.1)) {
            return None;
        }
        let grouping = Grouping::new(region, keys, folds)?;
        grouping.steps.iter().enumerate().find_map(|(position, step)| match step {
            Step::Attached(JoinKind::Left, right, condition) => {
                self.before_left_join(&grouping, position, right, condition)
            }
            Step::Test(test) => {
                let key = as_equality(test).filter(|key| !key.nulls_match)?;
                [turned(key.clone()), key]
                    .iter()
                    .find_map(|key| self.before_lookup(&grouping, position, key))
            }
            _ => None,
        })
    }

    /// - Before: `group(left(customers, orders, c.id = o.customer), [c.id], count(o.id))`
    /// - After: `group(left(customers, group(orders, [o.customer], n = count(o.id))), [c.id], sum(n))`
    fn before_left_join(
        &mut self,
        grouping: &Grouping,
        position: usize,
        right: &Plan,
        condition: &[Term],
    ) -> Option<(Plan, Keys, Folds)> {
        let Grouping { steps, reads, keys, folds, .. } = grouping;
        let (own, columns) = (1 << reads[position].ilog2(), ColumnSet::of(right));
        let is_read_elsewhere = reads[position + 1..].iter().any(|it| it & own != 0)
            || keys.iter().any(|it| columns.meets(&it.1));
        let counts_rows = |fold: &Fold| fold.args.is_empty() && fold.filter.is_none();
        let skips_unmatched = |fold: &Fold| fold.args.iter().any(|it| becomes_null(it, &columns));
        if is_read_elsewhere
            || grouping.folds_read & !own != 0
            || !folds.iter().all(|it| counts_rows(&it.1) || skips_unmatched(&it.1))
        {
            return None;
        }
        let mut condition = Condition::new(&JoinKind::Left, condition.to_vec(), &columns);
        if condition.keys.is_empty() || !condition.residual.is_empty() {
            return None;
        }
        let groups =
            condition.keys.iter().map(|key| self.estimator.profile(right, &key.right).distinct);
        if groups.product::<f64>() * LEAST_FOLDED > self.estimator.rows(right) {
            return None;
        }
        let (partial, mut combined) = in_two_stages(folds)?;
        for ((column, total), (_, fold)) in combined.iter_mut().zip(folds) {
            if fold.monoid == Monoid::Count {
                let one = Term::literal(Value::Integer(1), column.ty.clone());
                let unmatched = if counts_rows(fold) { one } else { zero(&column.ty) };
                total.args[0] = or_else(total.args[0].clone(), unmatched);
            }
        }
        let right = right.clone().filter(Term::all(condition.right.clone()));
        let groups = condition.grouped(&right, partial);
        let mut steps = steps.to_vec();
        steps[position] = Step::Attached(
            JoinKind::Left,
            groups,
            condition.keys.iter().map(JoinKey::test).collect(),
        );
        Some((as_written(steps)?, keys.clone(), combined))
    }

    /// Leaves keys that are looked up by another key until there are only groups to look up.
    ///
    /// - Before: `group(join(orders, customers, o.customer = c.id), [c.id, c.name], sum(o.price))`
    /// - After: `join(group(orders, [o.customer], sum(o.price)), customers, o.customer = c.id)`
    ///
    /// If the right side drops rows, the executor passes its keys down through the grouping. It cannot
    /// on a cluster, where the grouping would be a shuffle.
    fn before_lookup(
        &mut self,
        grouping: &Grouping,
        position: usize,
        key: &JoinKey,
    ) -> Option<(Plan, Keys, Folds)> {
        let Grouping { steps, reads, relations, owners, keys, folds, .. } = grouping;
        let is_link = |term: &Term| *term == key.left || *term == key.right;
        let column = key.left.as_column().filter(|_| keys.iter().any(|it| is_link(&it.1)))?;
        let (many, one) = (owners.of(&key.left), owners.of(&key.right.as_column()?.term()));
        let mut late = one;
        while let Some((_, more)) = reads
            .iter()
            .enumerate()
            .find(|(at, it)| *at != position && *it & late != 0 && *it & !late != 0)
        {
            late |= more;
        }
        let is_late = |term: &Term| owners.of(term) & !late == 0;
        if late & (many | grouping.folds_read) != 0
            || !keys
                .iter()
                .all(|it| is_late(&it.1) || owners.of(&it.1) & late == 0 && is_movable(&it.1))
            || !keys.iter().any(|it| owners.of(&it.1) & late != 0 && !is_link(&it.1))
        {
            return None;
        }
        let [many, one] = [many, one].map(|it| relations[it.ilog2() as usize]);
        if site_of(many).is_some_and(|it| it.placement != Placement::Here) {
            return None;
        }
        let (many, one) =
            (self.estimator.profile(many, &key.left), self.estimator.profile(one, &key.right));
        let (many_rows, one_rows) = (many.table?.1, one.table?.1);
        if one.statistics?.distinct.is_some_and(|it| it < 0.9 * one_rows)
            || many_rows < LEAST_FOLDED * one_rows
        {
            return None;
        }
        let (partial, combined) = in_two_stages(folds)?;
        let link = column.fresh();
        let (mut early_keys, mut keys) = (vec![(link.clone(), key.left.clone())], keys.clone());
        for (column, term) in keys.iter_mut().filter(|it| !is_late(&it.1)) {
            if *term == key.left {
                *term = link.term();
            } else {
                let made = column.fresh();
                early_keys.push((made.clone(), std::mem::replace(term, made.term())));
            }
        }
        let part = |is_late: bool| {
            let steps = steps.iter().zip(reads).enumerate();
            let steps =
                steps.filter(move |(at, it)| *at != position && (it.1 & late != 0) == is_late);
            steps.map(|(_, (step, _))| step.clone())
        };
        let groups = as_written(part(false).collect())?.group(early_keys, partial);
        let link = Step::Test(JoinKey { left: link.term(), ..key.clone() }.test());
        let steps = [Step::Relation(groups)].into_iter().chain(part(true)).chain([link]);
        Some((as_written(steps.collect())?, keys, combined))
    }
}

impl<'a> Grouping<'a> {
    /// There is none if some step may fault, as it could come to meet more rows.
    fn new(region: &'a Region, keys: &Keys, folds: &Folds) -> Option<Grouping<'a>> {
        let (mut owners, mut reads, mut relations) = (Owners::default(), Vec::new(), Vec::new());
        for step in &region.steps {
            let (plan, kind, terms) = match step {
                Step::Relation(plan) => (Some(plan), None, &[][..]),
                Step::Attached(JoinKind::Single, ..) => return None,
                Step::Attached(kind, plan, condition) => (Some(plan), Some(kind), &condition[..]),
                Step::Test(test) => (None, None, std::slice::from_ref(test)),
            };
            if !terms.iter().all(is_movable) {
                return None;
            }
            let own = plan.map_or(0, |plan| {
                owners.add(relations.len(), plan, kind);
                relations.push(plan);
                1 << (relations.len() - 1)
            });
            reads.push(terms.iter().fold(own, |read, it| read | owners.of(it)));
        }
        let made = Definitions::of(&region.made);
        let written = Operation::Group { keys: keys.clone(), folds: folds.clone() };
        let Operation::Group { keys, folds } = written.map_terms(|it| made.put_into(it)) else {
            unreachable!("it is still a grouping")
        };
        let terms = folds.iter().flat_map(|(_, fold)| fold.args.iter().chain(&fold.filter));
        let folds_read = terms.fold(0, |read, it| read | owners.of(it));
        Some(Grouping { steps: &region.steps, reads, relations, owners, keys, folds, folds_read })
    }
}

/// The folds of the partial results, and those that combine them. The first also meet rows that
/// the join would have dropped, so they must not fault.
fn in_two_stages(folds: &Folds) -> Option<(Folds, Folds)> {
    let stages = folds.iter().map(|(column, fold)| {
        let safe = |term: &Term| widened(term).filter(|it| !it.is_volatile());
        let args: Vec<Term> = fold.args.iter().map(safe).collect::<Option<_>>()?;
        let filter = if let Some(filter) = &fold.filter { Some(safe(filter)?) } else { None };
        let (monoid, ty) = match (&fold.monoid, &column.ty) {
            (Monoid::Sum, DataType::Integer(_)) => (Monoid::Sum, DataType::HugeInt),
            (Monoid::Sum | Monoid::Count, ty) => (Monoid::Sum, ty.clone()),
            (extreme, ty) => (args == fold.args).then(|| (extreme.clone(), ty.clone()))?,
        };
        let partial = Column::new(column.name.clone(), ty);
        let combined = Fold { monoid, args: vec![partial.term()], filter: None, distinct: false };
        let fold = Fold { monoid: fold.monoid.clone(), args, filter, distinct: false };
        Some(((partial, fold), (column.clone(), combined)))
    });
    stages.collect()
}
