//! Frees the right side of a dependent join from the columns of its left.
//!
//! Where it can, it *hoists* the tests that read them into the join's condition. Else it follows
//! Neumann and Kemper's "Unnesting Arbitrary Queries": the right side is computed once for each row
//! of the *domain*, the different values of those columns, and is joined back on them.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use spelter::ir::{BinaryOp, deeper};

use super::correlated_loops::for_all_values;
use super::facts::is_unique;
use super::safety::may_refuse;
use super::sharing::shared_as_is;
use super::simplify::simplified;
use super::subqueries::Decorrelator;
use super::terms::{ColumnSet, all_of, as_key, column_for, has_part, or_else};
use crate::plan::{JoinKey, JoinKind, Operation, Plan, SortKey, WindowFunction};
use crate::term::{Column, Op, Subquery, Term};
use crate::{Class, DataType, Error, Result};

/// Finds the columns that plans read and do not make.
#[derive(Default)]
pub(super) struct OuterColumns(FxHashMap<Plan, Rc<[Column]>>);

impl OuterColumns {
    pub fn of(&mut self, plan: &Plan) -> Rc<[Column]> {
        if let Some(columns) = self.0.get(plan) {
            return columns.clone();
        }
        let mut read = Vec::new();
        if !matches!(plan.operation(), Operation::Shared(_)) {
            plan.operation().for_each_term(&mut |term| self.add_read(term, &mut read));
            for input in plan.inputs() {
                read.extend_from_slice(&deeper(|| self.of(input)));
            }
        }
        if !read.is_empty() {
            let mut known: ColumnSet = plan.inputs().iter().flat_map(Plan::columns).collect();
            read.retain(|column| known.insert(column));
        }
        self.0.entry(plan.clone()).or_insert(read.into()).clone()
    }

    /// All that a term reads, also within its subqueries.
    pub fn of_term(&mut self, term: &Term) -> Vec<Column> {
        let mut read = Vec::new();
        self.add_read(term, &mut read);
        read
    }

    fn add_read(&mut self, term: &Term, read: &mut Vec<Column>) {
        term.visit(&mut |part| {
            match part.op() {
                Op::Column(column) => read.push(column.clone()),
                Op::Subquery(_, rows) => read.extend_from_slice(&deeper(|| self.of(rows))),
                _ => {}
            }
            true
        });
    }

    fn plan_reads(&mut self, plan: &Plan, columns: &ColumnSet) -> bool {
        self.of(plan).iter().any(|column| columns.contains(column))
    }

    /// The name of one within `plan` whose rows depend on `columns`.
    fn transducer_reading<'p>(&mut self, plan: &'p Plan, columns: &ColumnSet) -> Option<&'p str> {
        match plan.operation() {
            _ if !self.plan_reads(plan, columns) => None,
            Operation::Transduce(call) => Some(call.transducer.name()),
            _ => {
                plan.inputs().iter().find_map(|it| deeper(|| self.transducer_reading(it, columns)))
            }
        }
    }

    fn term_reads(&mut self, term: &Term, columns: &ColumnSet) -> bool {
        self.of_term(term).iter().any(|column| columns.contains(column))
    }
}

/// Two rewritten plans, and the condition that pairs each left row with its own right rows.
pub(super) struct Closed {
    pub left: Plan,
    pub right: Plan,
    pub link: Vec<Term>,
}

struct Domain {
    outer: Rc<[Column]>,
    outer_set: ColumnSet,
    values: Plan,
}

impl Decorrelator {
    /// Both sides keep their columns, and the right may gain some.
    pub(super) fn closed(&mut self, left: Plan, right: &Plan) -> Result<Closed> {
        let outer = self.outer.of(right);
        if outer.is_empty() {
            return Ok(Closed { left, right: self.rewrite(right)?, link: Vec::new() });
        }
        let own = ColumnSet::of(&left);
        if let Some(Column { name, .. }) = outer.iter().find(|it| !own.contains(it)) {
            return Err(Error::query(format!("the column `{name}` is not of this table")));
        }
        let outer_set: ColumnSet = outer.iter().collect();
        if let Some((right, link)) = self.hoist(right, &outer_set) {
            return Ok(Closed { left, right: self.rewrite(&right)?, link });
        }
        if let Some(Column { name, ty, .. }) =
            outer.iter().find(|it| it.ty.class() == Class::Opaque)
        {
            return Err(Error::query(format!("a subquery cannot read `{name}`, of type {ty}")));
        }
        if let Some(name) = self.outer.transducer_reading(right, &outer_set) {
            let why = format!("the input of `{name}` cannot read columns of the query around it");
            return Err(Error::query(why));
        }
        let left = shared_as_is(&left);
        let again = left.inputs()[0].shared();
        let pairs = left.columns().iter().zip(again.columns());
        let renamed: FxHashMap<&Column, &Column> = pairs.collect();
        let keys = outer.iter().map(|it| (it.fresh(), renamed[it].term())).collect();
        let values = again.clone().group(keys, Vec::new());
        for done in [&left.inputs()[0], &values] {
            self.shared.insert(done.clone(), done.clone());
        }
        let domain = Domain { outer, outer_set, values };
        let (right, own) = self.for_each_value(right, &domain);
        Ok(Closed { left, right: self.rewrite(&right)?, link: all_same(&domain.outer, &own) })
    }

    /// The plan without its tests of `outer`, and those tests. It passes on what they read.
    ///
    /// - Before: `group(filter(ys, k = outer and p), [g], sum(v))`
    /// - After: `group(filter(ys, p), [g, k], sum(v))`, and the test `k = outer`
    fn hoist(&mut self, plan: &Plan, outer: &ColumnSet) -> Option<(Plan, Vec<Term>)> {
        if !self.outer.plan_reads(plan, outer) {
            return Some((plan.clone(), Vec::new()));
        }
        let (input, mut link) = deeper(|| self.hoist(&plan.inputs()[0], outer))?;
        let mut operation = plan.operation().clone();
        match &operation {
            Operation::Filter(predicate) => {
                let kept = self.hoist_tests(&simplified(predicate), outer, &mut link)?;
                return Some((input.filter(Term::all(kept)), link));
            }
            Operation::Join(join) if join.kind == JoinKind::Inner => {
                let (right, more) = deeper(|| self.hoist(&plan.inputs()[1], outer))?;
                link.extend(more);
                let condition = simplified(&Term::all(join.conjuncts()));
                let kept = self.hoist_tests(&condition, outer, &mut link)?;
                return Some((input.join(JoinKind::Inner, right, all_of(kept)), link));
            }
            _ if operation.any_term(|it| self.outer.term_reads(it, outer) || is_touchy(it)) => {
                return None;
            }
            _ => {}
        }
        let own = ColumnSet::of(&input);
        match &mut operation {
            Operation::Join(join) => {
                let right = &plan.inputs()[1];
                let is_stuck = matches!(join.kind, JoinKind::Full | JoinKind::Single)
                    || self.outer.plan_reads(right, outer);
                return (!is_stuck).then(|| (Plan::new(operation, [input, right.clone()]), link));
            }
            Operation::Project(terms) => pass_on(terms, &link, &own),
            Operation::Group { keys, .. } if !keys.is_empty() => {
                for test in link.iter_mut().filter(|it| own.meets(it)) {
                    let key = as_key(test, &own)?;
                    let column = column_for(&key.right, "key");
                    *test = JoinKey { right: column.term(), ..key.clone() }.test();
                    keys.push((column, key.right));
                }
            }
            Operation::Window { partition, .. } => partition.extend(equated(&link, &own)?),
            Operation::Sort { limit: None, .. } => {}
            Operation::Sort { .. } | Operation::Limit { .. } => {
                return Some((limit_each(operation, input, equated(&link, &own)?), link));
            }
            _ => return None,
        }
        Some((Plan::new(operation, [input]), link))
    }

    /// Adds those that read `outer` to `link`, and gives the others.
    fn hoist_tests(
        &mut self,
        all: &Term,
        outer: &ColumnSet,
        link: &mut Vec<Term>,
    ) -> Option<Vec<Term>> {
        let mut kept = Vec::new();
        for test in all.conjuncts() {
            let is_hoisted = self.outer.term_reads(test, outer);
            if is_hoisted && (test.has_subquery() || test.is_volatile())
                || !link.is_empty() && is_touchy(test)
            {
                return None;
            }
            if is_hoisted { link.push(test.clone()) } else { kept.push(test.clone()) }
        }
        Some(kept)
    }

    /// The rows of `plan` for each value of the domain, and the columns that hold that value. It may
    /// leave subqueries and lateral joins, which then read those columns.
    fn for_each_value(&mut self, plan: &Plan, domain: &Domain) -> (Plan, Vec<Column>) {
        let is_total = matches!(plan.operation(), Operation::Group { keys, .. } if keys.is_empty());
        if is_total || !self.outer.plan_reads(plan, &domain.outer_set) {
            let values = domain.values.shared();
            let own = values.columns().to_vec();
            let plan = if is_total { plan.reading(&domain.outer, &own) } else { plan.clone() };
            return (values.join(JoinKind::Inner, plan, None), own);
        }
        match plan.operation() {
            Operation::Join(join) => return self.join_for_each_value(plan, &join.kind, domain),
            Operation::Iterate(it) => {
                let each = &mut |input: &Plan| deeper(|| self.for_each_value(input, domain));
                return for_all_values((plan, it), &domain.outer, each);
            }
            Operation::Union(columns) => {
                let own: Vec<Column> = domain.outer.iter().map(Column::fresh).collect();
                let inputs = plan.inputs().iter().map(|input| {
                    let (rows, own) = deeper(|| self.for_each_value(input, domain));
                    rows.select(&[input.columns(), &own].concat())
                });
                return (Plan::new(Operation::Union([columns, &own[..]].concat()), inputs), own);
            }
            _ => {}
        }
        let (input, mut own) = deeper(|| self.for_each_value(&plan.inputs()[0], domain));
        let mut operation = plan.operation().reading(&domain.outer, &own);
        let own_terms: Vec<Term> = own.iter().map(Column::term).collect();
        match &mut operation {
            Operation::Project(terms) => terms.extend(Column::passed(&own)),
            Operation::Group { keys, .. } => {
                own = own.iter().map(Column::fresh).collect();
                keys.extend(own.iter().cloned().zip(own_terms));
            }
            Operation::Window { partition, .. } => partition.extend(own_terms),
            Operation::Sort { limit: Some(_), .. } | Operation::Limit { .. } => {
                return (limit_each(operation, input, own_terms), own);
            }
            _ => {}
        }
        (Plan::new(operation, [input]), own)
    }

    fn join_for_each_value(
        &mut self,
        plan: &Plan,
        kind: &JoinKind,
        domain: &Domain,
    ) -> (Plan, Vec<Column>) {
        let (mut left, mut right) = (&plan.inputs()[0], &plan.inputs()[1]);
        if *kind == JoinKind::Inner
            && !self.outer.plan_reads(left, &domain.outer_set)
            && !self.outer.plan_reads(right, &ColumnSet::of(left))
        {
            (left, right) = (right, left);
        }
        let (left, own) = deeper(|| self.for_each_value(left, domain));
        let Operation::Join(join) = plan.operation().reading(&domain.outer, &own) else {
            unreachable!("it is still a join")
        };
        if *kind != JoinKind::Full {
            let right = right.reading(&domain.outer, &own);
            return (left.join(join.kind.clone(), right, all_of(join.conjuncts())), own);
        }
        let (right, rights) = deeper(|| self.for_each_value(right, domain));
        let condition = [all_same(&own, &rights), join.conjuncts()].concat();
        let either = own.iter().zip(&rights).map(|(a, b)| (a.fresh(), or_else(a.term(), b.term())));
        let either: Vec<(Column, Term)> = either.collect();
        let own = either.iter().map(|(column, _)| column.clone()).collect();
        (left.join(JoinKind::Full, right, all_of(condition)).extend(either), own)
    }
}

/// Whether it matters if it meets rows that no outer row selects.
fn is_touchy(term: &Term) -> bool {
    let may_have_two_rows =
        |it: &Term| matches!(it.op(), Op::Subquery(Subquery::Scalar, rows) if !is_unique(rows, []));
    term.is_volatile()
        || may_refuse(term)
        || term.has_subquery() && has_part(term, may_have_two_rows)
}

fn all_same(these: &[Column], those: &[Column]) -> Vec<Term> {
    these.iter().zip(those).map(|(a, b)| a.term().same(b.term())).collect()
}

/// Has a projection pass on those of its input's columns that `readers` read.
fn pass_on<'a>(
    terms: &mut Vec<(Column, Term)>,
    readers: impl IntoIterator<Item = &'a Term>,
    own: &ColumnSet,
) {
    let mut passed: ColumnSet = terms.iter().map(|(column, _)| column).collect();
    let read = readers.into_iter().flat_map(Term::columns);
    terms.extend(Column::passed(read.filter(|it| own.contains(it) && passed.insert(it))));
}

/// The terms that part the rows by which outer rows select them, if all the tests are equalities.
fn equated(link: &[Term], own: &ColumnSet) -> Option<Vec<Term>> {
    link.iter().filter(|it| own.meets(it)).map(|it| Some(as_key(it, own)?.right)).collect()
}

/// - Before: `limit(sort(ys, v), 3)`, for each part
/// - After: `filter(window(ys, partition, v, n = row_number()), n <= 3)`
fn limit_each(operation: Operation, input: Plan, partition: Vec<Term>) -> Plan {
    let (offset, count, input) = match operation {
        Operation::Limit { offset, count } => (offset, count, input),
        Operation::Sort { keys, limit } => {
            (0, limit, Plan::new(Operation::Sort { keys, limit: None }, [input]))
        }
        _ => unreachable!("it has no limit"),
    };
    let (input, order) = unsorted(&input);
    let position = Column::new("position", DataType::I64);
    let bound = |op, rows: u64| {
        position.term().compare(op, Term::integer(rows.min(i64::MAX as u64) as i64))
    };
    let tests = [
        (offset > 0).then(|| bound(BinaryOp::Gt, offset)),
        count.map(|count| bound(BinaryOp::Le, offset.saturating_add(count))),
    ];
    let functions = vec![(position, WindowFunction::RowNumber)];
    let numbered =
        Plan::new(Operation::Window { partition, order: order.clone(), functions }, [input]);
    let kept = numbered.filter(Term::all(tests.into_iter().flatten()));
    if order.is_empty() {
        kept
    } else {
        Plan::new(Operation::Sort { keys: order, limit: None }, [kept])
    }
}

/// The plan without its last sort, and the keys of that.
fn unsorted(plan: &Plan) -> (Plan, Vec<SortKey>) {
    match plan.operation() {
        Operation::Sort { keys, limit: None }
            if !plan.operation().any_term(|it| it.has_subquery() || it.is_volatile()) =>
        {
            (plan.inputs()[0].clone(), keys.clone())
        }
        Operation::Project(terms) => {
            let (input, keys) = deeper(|| unsorted(&plan.inputs()[0]));
            let mut terms = terms.clone();
            pass_on(&mut terms, keys.iter().map(|key| &key.term), &ColumnSet::of(&input));
            (input.project(terms), keys)
        }
        _ => (plan.clone(), Vec::new()),
    }
}
