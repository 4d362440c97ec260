//! Makes joins of subqueries and lateral joins, from the outside in, and simplifies each term.
//!
//! Each is first a *dependent join*, whose right side reads its left's columns. `correlation` then
//! moves those reads into the join's condition.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::{BinaryOp, deeper};

use super::correlation::{Closed, OuterColumns};
use super::facts::{is_never_null, is_unique};
use super::one_row::is_one_row;
use super::safety::Parted;
use super::sharing::shared_as_is;
use super::simplify::{simplified, simplified_test};
use super::terms::{ColumnSet, Definitions, all_of, column_for};
use crate::plan::{Join, JoinKind, Operation, Plan};
use crate::term::{Column, Op, Subquery, Term};
use crate::{DataType, Result};

#[derive(Default)]
pub(super) struct Decorrelator {
    pub outer: OuterColumns,
    /// The inputs of shared plans, and what they became.
    pub shared: FxHashMap<Plan, Plan>,
    /// A subquery that is met again is copied, so that its columns are made only once.
    seen: FxHashSet<Plan>,
}

/// Rows that gain a column for each subquery of some terms.
struct Host {
    plan: Plan,
    expanded: FxHashMap<Term, Term>,
}

impl Host {
    fn new(plan: Plan) -> Host {
        Host { plan, expanded: FxHashMap::default() }
    }
}

/// The joins from which `x op ANY (rows)` follows. Each is a right side and a condition.
struct Quantifier {
    left: Plan,
    item: Term,
    /// A match makes it true.
    witnesses: (Plan, Vec<Term>),
    /// Else a match makes it null. It is absent if the subquery gives no nulls.
    nulls: Option<(Plan, Vec<Term>)>,
    /// So does a match with these, if `x` is null. It is absent if `x` never is.
    rows: Option<(Plan, Vec<Term>)>,
}

impl Decorrelator {
    /// For a plan that reads no outer columns. The result has the same columns.
    pub fn rewrite(&mut self, plan: &Plan) -> Result<Plan> {
        deeper(|| self.rewrite_node(plan)).map(|it| it.select(plan.columns()))
    }

    fn rewrite_node(&mut self, plan: &Plan) -> Result<Plan> {
        let inputs = plan.inputs();
        match plan.operation() {
            Operation::Scan(..) | Operation::Unit => Ok(plan.clone()),
            Operation::Shared(_) => {
                if !self.shared.contains_key(&inputs[0]) {
                    let input = self.rewrite(&inputs[0])?;
                    self.shared.insert(inputs[0].clone(), input);
                }
                Ok(plan.with_inputs([self.shared[&inputs[0]].clone()]))
            }
            Operation::Union(_) | Operation::Iterate(_) => {
                let inputs: Result<Vec<Plan>> = inputs.iter().map(|it| self.rewrite(it)).collect();
                Ok(plan.with_inputs(inputs?))
            }
            Operation::Filter(predicate) => {
                let input = self.rewrite(&inputs[0])?;
                self.filter(input, &simplified_test(predicate))
            }
            Operation::Join(join) => self.join(plan, join),
            operation => {
                let input = self.rewrite(&inputs[0])?;
                self.apply(operation.clone(), input)
            }
        }
    }

    /// An operation as it was written, on an input that has been rewritten.
    pub fn apply(&mut self, mut operation: Operation, input: Plan) -> Result<Plan> {
        let (mut host, mut outcome) = (Host::new(input), Ok(()));
        operation.for_each_term_mut(&mut |term| match self.expand(&mut host, &simplified(term)) {
            Ok(expanded) => *term = expanded,
            Err(error) => outcome = Err(error),
        });
        outcome.map(|()| Plan::new(operation, [host.plan]))
    }

    /// - Before: `filter(xs, exists(ys) and p and x not in (zs))`
    /// - After: `anti(semi(filter(xs, p), ys), zs, x = z)`
    fn filter(&mut self, input: Plan, predicate: &Term) -> Result<Plan> {
        if !predicate.has_subquery() {
            return Ok(input.filter(predicate.clone()));
        }
        let plain = |it: &Term| (!it.has_subquery()).then(|| it.clone());
        let Parted { moved, kept } = Parted::new(predicate.conjuncts().to_vec(), plain);
        let mut host = Host::new(input.filter(Term::all(moved)));
        for conjunct in &kept {
            let is_negated = *conjunct.op() == Op::Not;
            let test = if is_negated { &conjunct.args()[0] } else { conjunct };
            host.plan = match (test.op(), is_negated) {
                (Op::Subquery(Subquery::Any(_), _), true) => self.none_match(&mut host, test)?,
                (Op::Subquery(Subquery::Exists, _), true) => {
                    self.matching(&mut host, JoinKind::Anti, test)?
                }
                (Op::Subquery(Subquery::Exists | Subquery::Any(_), _), false) => {
                    self.matching(&mut host, JoinKind::Semi, test)?
                }
                _ => {
                    let conjunct = self.expand_test(&mut host, conjunct, 0)?;
                    host.plan.clone().filter(conjunct)
                }
            };
        }
        Ok(host.plan)
    }

    /// As [`Self::expand`], where null is as good as false.
    fn expand_test(&mut self, host: &mut Host, test: &Term, depth: u32) -> Result<Term> {
        match test.op() {
            Op::And | Op::Or if test.has_subquery() && depth < 4 => {
                let args = test.args().iter().map(|it| self.expand_test(host, it, depth + 1));
                Ok(test.with_args(args.collect::<Result<Vec<_>>>()?))
            }
            Op::Subquery(Subquery::Any(_), _) => self.marked(host, test),
            _ => self.expand(host, test),
        }
    }

    /// Joins each subquery of `term` to the host, and reads the columns that this gives instead.
    fn expand(&mut self, host: &mut Host, term: &Term) -> Result<Term> {
        if !term.has_subquery() {
            return Ok(term.clone());
        }
        if let Some(expanded) = host.expanded.get(term) {
            return Ok(expanded.clone());
        }
        let expanded = deeper(|| match term.op() {
            Op::Subquery(Subquery::Scalar, rows) => {
                let rows = self.own(rows);
                host.plan =
                    self.dependent(host.plan.clone(), JoinKind::Single, &rows, Vec::new())?;
                Ok(rows.columns()[0].term())
            }
            Op::Subquery(Subquery::Exists, _) => self.marked(host, term),
            Op::Subquery(Subquery::Any(_), _) => self.any_match(host, term),
            _ => {
                let args = term.args().iter().map(|arg| self.expand(host, arg));
                Ok(term.with_args(args.collect::<Result<Vec<_>>>()?))
            }
        })?;
        host.expanded.insert(term.clone(), expanded.clone());
        Ok(expanded)
    }

    fn own(&mut self, rows: &Plan) -> Plan {
        if self.seen.insert(rows.clone()) { rows.clone() } else { rows.fresh_copy() }
    }

    /// The `x` of `x op ANY (..)`, as a term that may be repeated.
    fn item(&mut self, host: &mut Host, test: &Term) -> Result<Term> {
        let item = self.expand(host, &test.args()[0])?;
        if !item.is_volatile() {
            return Ok(item);
        }
        let column = column_for(&item, "item");
        host.plan = host.plan.clone().extend([(column.clone(), item)]);
        Ok(column.term())
    }

    /// A join in which a row has a match if `test`, an `EXISTS` or an `ANY`, is true of it.
    fn matching(&mut self, host: &mut Host, kind: JoinKind, test: &Term) -> Result<Plan> {
        let Op::Subquery(subquery, rows) = test.op() else { unreachable!("{test} is no subquery") };
        let rows = self.own(rows);
        let Subquery::Any(op) = subquery else {
            return self.dependent(host.plan.clone(), kind, for_existence(&rows), Vec::new());
        };
        let condition = self.item(host, test)?.compare(*op, rows.columns()[0].term());
        self.dependent(host.plan.clone(), kind, &rows, vec![simplified(&condition)])
    }

    fn marked(&mut self, host: &mut Host, test: &Term) -> Result<Term> {
        let mark = Column::new("found", DataType::Bool);
        host.plan = self.matching(host, JoinKind::Mark(mark.clone()), test)?;
        Ok(mark.term())
    }

    /// - Before: `x in (ys)`
    /// - After: `case when exists(y = x) then true when exists(y is null) or (x is null and
    ///   exists(ys)) then null else false end`
    fn any_match(&mut self, host: &mut Host, test: &Term) -> Result<Term> {
        let Quantifier { mut left, item, witnesses, nulls, rows } = self.quantifier(host, test)?;
        let found = mark(&mut left, "found", witnesses);
        let nulls = nulls.map(|it| mark(&mut left, "has_null", it));
        let rows = rows.map(|it| Term::all([item.is_null(), mark(&mut left, "has_row", it)]));
        host.plan = left;
        if nulls.is_none() && rows.is_none() {
            return Ok(found);
        }
        let is_unknown = Term::any(nulls.into_iter().chain(rows));
        let otherwise = is_unknown.choose(Term::null(DataType::Bool), Term::truth(false));
        Ok(found.choose(Term::truth(true), otherwise))
    }

    /// The rows for which `x op ANY (..)` is false. Each join has keys or needs only one row, so
    /// that `NOT IN` takes linear time.
    fn none_match(&mut self, host: &mut Host, test: &Term) -> Result<Plan> {
        let Quantifier { mut left, item, witnesses, nulls, rows } = self.quantifier(host, test)?;
        for (right, condition) in [witnesses].into_iter().chain(nulls) {
            left = joined(left, JoinKind::Anti, right, condition);
        }
        let Some(rows) = rows else { return Ok(left) };
        let has_row = mark(&mut left, "has_row", rows);
        Ok(left.filter(Term::any([item.is_null().negated(), has_row.negated()])))
    }

    fn quantifier(&mut self, host: &mut Host, test: &Term) -> Result<Quantifier> {
        let Op::Subquery(Subquery::Any(op), written) = test.op() else {
            unreachable!("{test} is no `ANY`")
        };
        let (item, written) = (self.item(host, test)?, self.own(written));
        let value = written.columns()[0].term();
        let Closed { left, right, link } = self.closed(host.plan.clone(), &written)?;
        let (has_null_item, has_null) =
            (!is_never_null(&left, &item), !is_never_null(&right, &value));
        self.shared.insert(right.clone(), right.clone());
        let one_use = |test: &dyn Fn(Term) -> Option<Term>| {
            let rows = if has_null_item || has_null { right.shared() } else { right.clone() };
            let terms: Vec<Term> = rows.columns().iter().map(Column::term).collect();
            let renamed = Definitions::new(right.columns().iter().zip(&terms));
            let test = test(renamed.put_into(&value));
            (rows, link.iter().map(|it| renamed.put_into(it)).chain(test).collect())
        };
        let compared = |op: BinaryOp, value| Some(simplified(&item.clone().compare(op, value)));
        Ok(Quantifier {
            witnesses: one_use(&|value| compared(*op, value)),
            nulls: has_null.then(|| one_use(&|value| Some(value.is_null()))),
            rows: has_null_item.then(|| one_use(&|_| None)),
            left,
            item,
        })
    }

    /// `left` has been rewritten, and `right` may read its columns. The condition has no subquery.
    pub fn dependent(
        &mut self,
        left: Plan,
        mut kind: JoinKind,
        right: &Plan,
        condition: Vec<Term>,
    ) -> Result<Plan> {
        if kind == JoinKind::Inner && repeats_one_row(right) && !self.outer.of(right).is_empty() {
            return Ok(self.beside(left, right)?.filter(Term::all(condition)));
        }
        if kind == JoinKind::Single && is_unique(right, []) {
            kind = JoinKind::Left;
        }
        if !self.outer.of(right).is_empty() && is_one_row(right) {
            return self.join_one_row(left, kind, &right.clone().filter(Term::all(condition)));
        }
        let Closed { left, right, mut link } = self.closed(left, right)?;
        link.extend(condition);
        Ok(joined(left, kind, right, link))
    }

    /// - Before: `dependent(xs, repeat(one row, length(x.v)))`
    /// - After: `repeat(xs, length(x.v))`
    fn beside(&mut self, left: Plan, right: &Plan) -> Result<Plan> {
        let [input] = right.inputs() else { return Ok(left) };
        let (mut operation, kept) = (right.operation().clone(), Column::passed(left.columns()));
        if let Operation::Project(terms) = &mut operation {
            terms.extend(kept);
        }
        let rows = deeper(|| self.beside(left, input))?;
        self.apply(operation, rows)
    }

    fn join(&mut self, plan: &Plan, join: &Join) -> Result<Plan> {
        let [left, right] = plan.inputs() else { unreachable!("a join has two inputs") };
        let condition = simplified_test(&Term::all(join.conjuncts()));
        if join.kind == JoinKind::Inner && (condition.has_subquery() || condition.is_volatile()) {
            return self.rewrite(
                &left.clone().join(JoinKind::Inner, right.clone(), None).filter(condition),
            );
        }
        if condition.has_subquery() {
            let plain = self.without_subqueries_in_condition(plan, &join.kind, &condition);
            return self.rewrite(&plain);
        }
        let left = self.rewrite(left)?;
        self.dependent(left, join.kind.clone(), right, condition.conjuncts().to_vec())
    }

    /// A subquery that reads one side becomes a column of that side. If one reads both, the
    /// condition becomes a filter of the right side, which is then lateral.
    fn without_subqueries_in_condition(
        &mut self,
        plan: &Plan,
        kind: &JoinKind,
        test: &Term,
    ) -> Plan {
        let sides = [&plan.inputs()[0], &plan.inputs()[1]];
        let (columns, mut added) = (sides.map(ColumnSet::of), [Vec::new(), Vec::new()]);
        let condition = test.replace(&mut |part| {
            let Op::Subquery(..) = part.op() else { return None };
            let read = self.outer.of_term(part);
            let side = columns.iter().position(|side| read.iter().all(|it| side.contains(it)))?;
            let column = column_for(part, "subquery");
            added[side].push((column.clone(), part.clone()));
            Some(column.term())
        });
        let [left, right] = [0, 1].map(|side| sides[side].clone().extend(added[side].drain(..)));
        if !condition.has_subquery() {
            return left.join(kind.clone(), right, Some(condition));
        }
        if *kind != JoinKind::Full {
            return left.join(kind.clone(), right.filter(condition), None);
        }
        let (left, right) = (shared_as_is(&left), shared_as_is(&right));
        let matched = left.clone().join(JoinKind::Left, right.clone(), Some(condition.clone()));
        let nulls = sides[0].columns().iter().map(|it| (it.fresh(), Term::null(it.ty.clone())));
        let unmatched = right.join(JoinKind::Anti, left, Some(condition));
        let unmatched =
            unmatched.project(nulls.chain(Column::passed(sides[1].columns())).collect());
        let parts = [matched.select(plan.columns()).fresh_copy(), unmatched.fresh_copy()];
        Plan::new(Operation::Union(plan.columns().to_vec()), parts)
    }
}

/// - Before: `x is not distinct from y`, where `x` is never null
/// - After: `x = y`
fn joined(left: Plan, kind: JoinKind, right: Plan, mut condition: Vec<Term>) -> Plan {
    for test in condition.iter_mut().filter(|it| *it.op() == Op::Same) {
        if test.args().iter().any(|it| is_never_null(&left, it) || is_never_null(&right, it)) {
            *test = test.args()[0].clone().compare(BinaryOp::Eq, test.args()[1].clone());
        }
    }
    left.join(kind, right, all_of(condition))
}

/// Whether it only projects and repeats the one row that has no columns, as `unnest(v)` does.
fn repeats_one_row(mut plan: &Plan) -> bool {
    let mut repeats = false;
    while let operation @ (Operation::Project(_) | Operation::Repeat { .. }) = plan.operation()
        && !operation.any_term(Term::is_volatile)
    {
        repeats |= matches!(operation, Operation::Repeat { .. });
        plan = &plan.inputs()[0];
    }
    repeats && matches!(plan.operation(), Operation::Unit)
}

fn mark(left: &mut Plan, name: &str, (right, condition): (Plan, Vec<Term>)) -> Term {
    let mark = Column::new(name, DataType::Bool);
    *left = joined(left.clone(), JoinKind::Mark(mark.clone()), right, condition);
    mark.term()
}

/// A part of `rows` that is empty just when it is.
fn for_existence(mut rows: &Plan) -> &Plan {
    loop {
        match rows.operation() {
            Operation::Project(_) | Operation::Window { .. } => {}
            Operation::Sort { limit: count, .. } | Operation::Limit { offset: 0, count }
                if *count != Some(0) => {}
            Operation::Group { keys, .. } if !keys.is_empty() => {}
            _ => return rows,
        }
        rows = &rows.inputs()[0];
    }
}
