//! A *region* is a tree of joins, with the filters and projections among them, laid flat.
//!
//! Each join that is not inner is *attached* to what comes before it. Full joins end a region.

use spelter::ir::deeper;

use super::facts::{has_order, is_unique, rejects_nulls};
use super::loops::as_inner;
use super::pushdown::Order;
use super::safety::is_movable;
use super::simplify::{null_safe_equality, simplified};
use super::terms::{ColumnSet, Definitions, all_of};
use crate::plan::{Join, JoinKind, Operation, Plan};
use crate::term::{Column, Op, Term};

/// A projection of deeper terms ends a region.
const MOST_INLINED_DEPTH: u32 = 64;

/// A set of a region's relations has a bit for each.
pub(super) type Relations = u64;

pub(super) struct Region {
    /// In their order of evaluation as written. The first is a relation.
    pub steps: Vec<Step>,
    /// What its projections made, in terms of its relations' columns.
    pub made: Vec<(Column, Term)>,
    /// If its order is seen, it has one relation and some attachments.
    pub order: Order,
}

#[derive(Clone)]
pub(super) enum Step {
    Relation(Plan),
    Attached(JoinKind, Plan, Vec<Term>),
    Test(Term),
}

/// Whether it is the top of a region.
pub(super) fn leads_to_join(mut plan: &Plan) -> bool {
    // A longer chain is looked at again further down.
    for _ in 0..16 {
        let is_barrier = |term: &Term| term.is_volatile() || term.depth() > MOST_INLINED_DEPTH;
        match plan.operation() {
            Operation::Join(join) => return join.kind != JoinKind::Full,
            Operation::Filter(predicate) if !predicate.is_volatile() => {}
            Operation::Project(terms) if !terms.iter().any(|it| is_barrier(&it.1)) => {}
            _ => break,
        }
        plan = &plan.inputs()[0];
    }
    false
}

impl Region {
    pub fn gather(plan: &Plan, filters: Vec<Term>, order: Order) -> Region {
        let order = if order == Order::Seen && has_order(plan) { order } else { Order::Unseen };
        let region = Region { steps: Vec::new(), made: Vec::new(), order };
        let mut gatherer = Gatherer { region, joins: 0 };
        gatherer.tests(&filters);
        gatherer.add(plan);
        gatherer.region.steps.reverse();
        gatherer.region
    }
}

/// The plan that takes these steps in turn.
pub(super) fn as_written(steps: Vec<Step>) -> Option<Plan> {
    let mut steps = steps.into_iter();
    let Step::Relation(first) = steps.next()? else { return None };
    Some(steps.fold(first, |rows, step| match step {
        Step::Relation(right) => rows.join(JoinKind::Inner, right, None),
        Step::Attached(kind, right, condition) => rows.join(kind, right, all_of(condition)),
        Step::Test(test) => match rows.operation() {
            Operation::Filter(earlier) => {
                rows.inputs()[0].clone().filter(Term::all([earlier.clone(), test]))
            }
            _ => rows.filter(test),
        },
    }))
}

/// Goes down from the top, so it lists the steps backwards.
struct Gatherer {
    region: Region,
    joins: u32,
}

impl Gatherer {
    fn tests(&mut self, conjuncts: &[Term]) {
        self.region.steps.extend(conjuncts.iter().rev().map(|it| Step::Test(as_test(it))));
    }

    fn add(&mut self, plan: &Plan) {
        let is_volatile = || plan.operation().any_term(Term::is_volatile);
        if !leads_to_join(plan)
            || self.joins > 0 && (self.joins + 1 == Relations::BITS || is_volatile())
        {
            return self.region.steps.push(Step::Relation(plan.clone()));
        }
        match plan.operation() {
            Operation::Filter(predicate) => self.tests(predicate.conjuncts()),
            Operation::Project(_) if self.joins > 0 && self.is_too_deep() => {
                return self.region.steps.push(Step::Relation(plan.clone()));
            }
            Operation::Project(terms) => self.define(terms),
            Operation::Join(join) => self.join(plan, join),
            _ => unreachable!("it leads to a join"),
        }
        deeper(|| self.add(&plan.inputs()[0]));
    }

    fn is_too_deep(&self) -> bool {
        self.region.made.iter().any(|(_, term)| term.depth() > MOST_INLINED_DEPTH)
    }

    /// Moves a projection to the top of the region, where it meets no row that it did not.
    fn define(&mut self, terms: &[(Column, Term)]) {
        let definitions = Definitions::of(terms);
        if definitions.is_empty() {
            return;
        }
        let only_renames = terms.iter().all(|(_, term)| term.as_column().is_some());
        let put = |term: &mut Term| {
            let new = definitions.put_into(term);
            *term = if only_renames || new == *term { new } else { simplified(&new) };
        };
        let mut steps = Vec::with_capacity(self.region.steps.len());
        for mut step in self.region.steps.drain(..) {
            match &mut step {
                Step::Relation(_) => {}
                Step::Attached(_, _, condition) => condition.iter_mut().for_each(put),
                Step::Test(test) => {
                    put(test);
                    steps.extend(test.conjuncts().iter().rev().cloned().map(Step::Test));
                    continue;
                }
            }
            steps.push(step);
        }
        self.region.steps = steps;
        self.region.made.iter_mut().for_each(|(_, term)| *term = definitions.put_into(term));
        let made = terms.iter().filter(|(column, term)| term.as_column() != Some(column));
        self.region.made.extend(made.cloned());
    }

    fn join(&mut self, plan: &Plan, join: &Join) {
        self.joins += 1;
        let right = &plan.inputs()[1];
        let mut condition: Vec<Term> = join.conjuncts().iter().map(as_test).collect();
        let mut kind = join.kind.clone();
        if kind == JoinKind::Single
            && is_unique(&right.clone().filter(Term::all(condition.clone())), [])
        {
            kind = JoinKind::Left;
        }
        if kind == JoinKind::Left && !condition.iter().any(Term::is_volatile) {
            kind = self.strengthened(right, &mut condition);
        }
        if kind == JoinKind::Semi
            && self.region.order == Order::Unseen
            && let Some((keys, condition)) = as_inner(&plan.inputs()[0], right, &condition)
        {
            self.tests(&condition);
            self.region.steps.push(Step::Relation(keys));
        } else if kind == JoinKind::Inner {
            self.tests(&condition);
            deeper(|| self.add(right));
        } else {
            self.region.steps.push(Step::Attached(kind, right.clone(), condition));
        }
    }

    /// What a left join comes to, under the tests above it.
    ///
    /// - Before: `filter(left(xs, ys, x.k = y.k), y.v > 0)`, or `.., y.k is null)`
    /// - After: `filter(inner(xs, ys, x.k = y.k), y.v > 0)`, or `anti(xs, ys, x.k = y.k)`
    ///
    /// An inner join promises no order. If that is seen, the right side only gains the tests.
    fn strengthened(&mut self, right: &Plan, condition: &mut Vec<Term>) -> JoinKind {
        let own = ColumnSet::of(right);
        let above = self.region.steps.iter().flat_map(|step| match step {
            Step::Test(test) => std::slice::from_ref(test),
            Step::Attached(JoinKind::Semi, _, condition) => condition,
            _ => &[],
        });
        let above: Vec<&Term> = above.filter(|it| own.meets(it)).collect();
        if above.iter().any(|it| rejects_nulls(it, &own)) {
            if self.region.order == Order::Unseen {
                return JoinKind::Inner;
            }
            condition
                .extend(above.into_iter().filter(|it| own.covers(it) && is_movable(it)).cloned());
            return JoinKind::Left;
        }
        let is_never_null_in_a_match = |column: &Column| {
            let column: ColumnSet = [column].into_iter().collect();
            condition.iter().any(|it| rejects_nulls(it, &column))
        };
        let wants_no_match = |test: &&Term| {
            *test.op() == Op::IsNull
                && test.args()[0].as_column().is_some_and(is_never_null_in_a_match)
        };
        if !above.iter().any(wants_no_match) {
            return JoinKind::Left;
        }
        let nulls = right.columns().iter().map(|it| (it.clone(), Term::null(it.ty.clone())));
        self.define(&nulls.collect::<Vec<_>>());
        JoinKind::Anti
    }
}

fn as_test(conjunct: &Term) -> Term {
    null_safe_equality(conjunct).unwrap_or_else(|| conjunct.clone())
}
