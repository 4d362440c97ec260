//! What makes a table of several: joins, concatenation and set operations.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::BinaryOp;

use super::bind::{Binder, Context};
use super::verbs::{listed, outputs};
use super::{Expr, IntoColumn, Table, meanings};
use crate::plan::{JoinKind, Operation, Plan, SetOperation};
use crate::term::{Column, Term};
use crate::{DataType, Error, Result, functions};

/// A table that is used twice is copied, so a short program could write a huge query.
const MAX_OPERATIONS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Inner,
    Left,
    Right,
    Full,
    /// The rows of the left that have a match.
    Semi,
    /// Those that have none.
    Anti,
    Cross,
}

/// How [`Table::join`] matches rows and names columns.
#[derive(Clone)]
pub struct JoinOn {
    pub how: How,
    pub left: Vec<Expr>,
    pub right: Vec<Expr>,
    /// Added to a name on the right that the left has too. By default, `_right`.
    pub suffix: String,
    pub nulls_equal: bool,
    /// Whether each pair of keys that are plain columns becomes one. By default, unless it is full.
    pub coalesce: bool,
}

impl How {
    /// Keys that both tables have.
    pub fn on(self, keys: impl IntoIterator<Item = impl IntoColumn>) -> JoinOn {
        let keys = listed(keys);
        self.on_pairs(&keys, &keys)
    }

    pub fn on_pairs(
        self,
        left: impl IntoIterator<Item = impl IntoColumn>,
        right: impl IntoIterator<Item = impl IntoColumn>,
    ) -> JoinOn {
        let (left, right, suffix) = (listed(left), listed(right), "_right".into());
        JoinOn { how: self, left, right, suffix, nulls_equal: false, coalesce: self != How::Full }
    }
}

/// The columns of the plans that have been put into one query.
#[derive(Default)]
struct Used {
    ids: FxHashSet<u64>,
    operations: usize,
}

impl Used {
    /// `plan`, or a copy of it if it has any column of an earlier one.
    fn add(&mut self, plan: Plan) -> Result<Plan> {
        let (mut waiting, mut ids, mut shared) = (vec![&plan], Vec::new(), FxHashSet::default());
        while let Some(part) = waiting.pop() {
            self.operations += 1;
            if self.operations > MAX_OPERATIONS {
                let why = format!(
                    "a query may have at most {MAX_OPERATIONS} operations; `load` a part of it"
                );
                return Err(Error::query(why));
            }
            if !matches!(part.operation(), Operation::Filter(_) | Operation::Join(_)) {
                ids.extend(part.columns().iter().map(|column| column.id));
            }
            let is_shared = matches!(part.operation(), Operation::Shared(_));
            waiting
                .extend(part.inputs().iter().filter(|input| !is_shared || shared.insert(*input)));
        }
        if ids.iter().any(|id| self.ids.contains(id)) {
            return Ok(plan.fresh_copy());
        }
        self.ids.extend(ids);
        Ok(plan)
    }
}

impl Table {
    pub fn join(&self, other: &Table, on: JoinOn) -> Result<Table> {
        let (mut left, mut right) = (Binder::new(self), Binder::new(other));
        let left_keys = left.terms(&on.left, &mut Context::default())?;
        let right_keys = right.terms(&on.right, &mut Context::default())?;
        if left_keys.len() != right_keys.len() || left_keys.is_empty() != (on.how == How::Cross) {
            return Err(Error::query(match on.how {
                How::Cross => "a cross join has no keys",
                _ => "a join needs a key or more, and as many on the left as on the right",
            }));
        }
        let (mut used, written) = (Used::default(), right.rows());
        let (left, right) = (used.add(left.rows())?, used.add(written.clone())?);
        let copies: FxHashMap<&Column, &Column> =
            written.columns().iter().zip(right.columns()).collect();
        let copied =
            |term: &Term| term.replace(&mut |it| Some(copies.get(it.as_column()?)?.term()));
        let keys: Vec<(Term, Term)> =
            left_keys.into_iter().zip(right_keys.iter().map(copied)).collect();

        let mut equalities = Vec::new();
        for (a, b) in &keys {
            let (a, b) = functions::comparable(meanings::key(a.clone())?, b.clone())?;
            equalities.push(if on.nulls_equal { a.same(b) } else { a.compare(BinaryOp::Eq, b) });
        }
        let named = |column: &Column| (column.name.clone(), column.term());
        let mut lefts: Vec<_> = self.plan().columns().iter().map(named).collect();
        let mut rights: Vec<_> =
            other.plan().columns().iter().map(|it| named(copies[it])).collect();
        let is_plain = |(a, b): &(Term, Term)| a.as_column().and(b.as_column()).is_some();
        for (a, b) in keys.iter().filter(|_| on.coalesce && keys.iter().all(is_plain)) {
            match on.how {
                How::Right => lefts.retain(|(_, term)| term != a),
                _ => rights.retain(|(_, term)| term != b),
            }
            if let (How::Full, Some((_, term))) = (on.how, lefts.iter_mut().find(|it| it.1 == *a)) {
                *term = meanings::sql("coalesce", [a, b])?;
            }
        }
        let condition = (!keys.is_empty()).then(|| Term::all(equalities));
        let plan = match on.how {
            How::Inner | How::Cross => left.join(JoinKind::Inner, right.clone(), condition),
            How::Left => left.join(JoinKind::Left, right.clone(), condition),
            How::Right => right.clone().join(JoinKind::Left, left, condition),
            How::Full => left.join(JoinKind::Full, right.clone(), condition),
            How::Semi | How::Anti => {
                rights.clear();
                let kind = if on.how == How::Semi { JoinKind::Semi } else { JoinKind::Anti };
                left.join(kind, right.clone(), condition)
            }
        };
        Table::checked(plan.project(outputs(side_by_side(lefts, rights, &on.suffix))?))
    }

    /// The pairs of rows for which the condition is true. In it, as in the result, a name that both
    /// tables have is the left's, and with `suffix` the right's.
    pub fn join_where(&self, other: &Table, condition: Expr, suffix: &str) -> Result<Table> {
        let mut used = Used::default();
        let (left, right) = (used.add(self.plan().clone())?, used.add(other.plan().clone())?);
        let named =
            |plan: &Plan| plan.columns().iter().map(|it| (it.name.clone(), it.term())).collect();
        let named = side_by_side(named(&left), named(&right), suffix);
        let pairs = Table::from_plan(left.join(JoinKind::Inner, right, None));
        let renamed = |(column, (name, _)): (&Column, &(Arc<str>, Term))| Column {
            name: name.clone(),
            ..column.clone()
        };
        let mut binder = Binder::with_scope(
            &pairs,
            pairs.plan().columns().iter().zip(&named).map(renamed).collect(),
        );
        let predicate = binder.predicate(&condition)?;
        Table::checked(binder.rows().filter(predicate).project(outputs(named)?))
    }

    /// The rows that are in either table, each once. Columns are matched by name.
    pub fn union(&self, other: &Table) -> Result<Table> {
        self.set_operation(other, SetOperation::Union, false)
    }

    /// With `all`, a row comes as often as both have it.
    pub fn intersect(&self, other: &Table, all: bool) -> Result<Table> {
        self.set_operation(other, SetOperation::Intersect, all)
    }

    /// With `all`, each row of `other` takes away only one.
    pub fn except(&self, other: &Table, all: bool) -> Result<Table> {
        self.set_operation(other, SetOperation::Except, all)
    }

    fn set_operation(&self, other: &Table, operation: SetOperation, all: bool) -> Result<Table> {
        let [left, right] =
            <[Plan; 2]>::try_from(aligned(&[self.clone(), other.clone()], false)?).expect("two");
        left.columns().iter().try_for_each(|column| meanings::key(column.term()).map(drop))?;
        Table::checked(left.set_operation(right, operation, all))
    }
}

/// The rows of each table in turn. Columns are matched by name, and widened to a common type.
pub fn concat(tables: &[Table]) -> Result<Table> {
    stacked(aligned(tables, false)?)
}

/// As [`concat`], but a column that some table lacks is null in its rows.
pub fn concat_diagonal(tables: &[Table]) -> Result<Table> {
    stacked(aligned(tables, true)?)
}

fn stacked(plans: Vec<Plan>) -> Result<Table> {
    let first = plans.first().ok_or_else(|| Error::query("there is no table to concatenate"))?;
    let columns = first.columns().iter().map(Column::fresh).collect();
    // Tables that are appended one by one make one union, and not a deep plan.
    let parts = plans.iter().flat_map(|plan| match plan.operation() {
        Operation::Union(_) => plan.inputs(),
        _ => std::slice::from_ref(plan),
    });
    Table::checked(Plan::new(Operation::Union(columns), parts.cloned()))
}

/// The tables' plans, with the same names and types in the same order.
fn aligned(tables: &[Table], may_lack: bool) -> Result<Vec<Plan>> {
    let mut used = Used::default();
    let plans = tables.iter().map(|it| used.add(it.plan().clone())).collect::<Result<Vec<_>>>()?;
    let (mut names, mut found) = (Vec::new(), FxHashMap::<Arc<str>, Vec<Option<Term>>>::default());
    for (at, plan) in plans.iter().enumerate() {
        for column in plan.columns() {
            let terms = found.entry(column.name.clone()).or_insert_with(|| {
                names.push(column.name.clone());
                vec![None; plans.len()]
            });
            if terms[at].replace(column.term()).is_some() {
                return Err(Error::query(format!(
                    "more than one column is named `{}`",
                    column.name
                )));
            }
        }
    }
    let mut projections = vec![Vec::new(); plans.len()];
    for name in names {
        let terms = &found[&name];
        if let Some(at) = terms.iter().position(Option::is_none).filter(|_| !may_lack) {
            return Err(Error::query(format!(
                "table {} of {} has no column `{name}`",
                at + 1,
                plans.len()
            )));
        }
        let ty = functions::common_type(&terms.iter().flatten().collect::<Vec<_>>())
            .map_err(|why| Error::query(format!("in column `{name}`: {}", why.message)))?;
        for (projection, term) in projections.iter_mut().zip(terms) {
            let term = term.clone().unwrap_or_else(|| Term::null(DataType::Null));
            projection.push((name.clone(), functions::cast(term, &ty)?));
        }
    }
    let project = |(plan, named): (Plan, _)| {
        let terms = outputs(named)?;
        let is_same = terms.iter().map(|(column, _)| column).eq(plan.columns());
        Ok(if is_same { plan } else { plan.project(terms) })
    };
    plans.into_iter().zip(projections).map(project).collect()
}

type Named = Vec<(Arc<str>, Term)>;

fn side_by_side(mut left: Named, right: Named, suffix: &str) -> Named {
    let taken: FxHashSet<Arc<str>> = left.iter().map(|(name, _)| name.clone()).collect();
    let free = |name: Arc<str>| {
        if taken.contains(&name) { format!("{name}{suffix}").into() } else { name }
    };
    left.extend(right.into_iter().map(|(name, term)| (free(name), term)));
    left
}
