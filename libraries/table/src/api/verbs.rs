//! What makes a table of one other. Names are bound and types are checked by each call.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::Settings;

use super::bind::{Binder, Context};
use super::expr::Kind;
use super::{Expr, IntoColumn, SortBy, Table, all, all_horizontal, col, len, lit, meanings};
use crate::plan::{Operation, Plan};
use crate::term::{Column, Term};
use crate::{Error, Result, Value};

/// Which of the rows that have equal keys [`Table::unique`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// Only with this may the rows come in another order.
    Any,
    First,
    Last,
    None,
}

/// A table and the keys that [`GroupBy::agg`] will group it by.
#[derive(Clone)]
pub struct GroupBy {
    table: Table,
    keys: Vec<Expr>,
    is_in_order: bool,
}

pub(super) fn listed(exprs: impl IntoIterator<Item = impl IntoColumn>) -> Vec<Expr> {
    exprs.into_iter().map(IntoColumn::into_column).collect()
}

/// A column for each term. One that is passed on under its own name stays itself.
pub(super) fn outputs(named: Vec<(Arc<str>, Term)>) -> Result<Vec<(Column, Term)>> {
    let (mut names, mut ids) = (FxHashSet::default(), FxHashSet::default());
    let output = |(name, term): (Arc<str>, Term)| {
        if !names.insert(name.clone()) {
            return Err(Error::query(format!(
                "two columns would be named `{name}`; give one an alias"
            )));
        }
        let kept = term.as_column().filter(|column| column.name == name && ids.insert(column.id));
        Ok((kept.cloned().unwrap_or_else(|| Column::new(name, term.ty().clone())), term))
    };
    named.into_iter().map(output).collect()
}

impl Table {
    pub(super) fn checked(plan: Plan) -> Result<Table> {
        if plan.depth() > Plan::MAX_DEPTH {
            let most = Plan::MAX_DEPTH;
            return Err(Error::query(format!(
                "a query may have at most {most} steps; `load` a part of it"
            )));
        }
        Ok(Table::from_plan(plan))
    }

    /// One row, with no columns.
    pub(super) fn unit() -> Table {
        Table::from_plan(Plan::new(Operation::Unit, []))
    }

    /// `plan`, without the columns that only its conditions needed.
    fn with_own_columns(&self, plan: Plan) -> Result<Table> {
        let own = self.plan().columns();
        Table::checked(if plan.columns() == own { plan } else { plan.project(Column::passed(own)) })
    }

    /// That column of this table. It can be evaluated by itself, and used with any table that is
    /// derived from this one and still has it. An aggregate of it is of this whole table, unless it
    /// is within `agg` or `over` in an expression that has no [`col`](super::col).
    pub fn column(&self, name: &str) -> Result<Expr> {
        let column = &self.plan().columns()[Binder::new(self).position(name)?];
        Ok(Expr::new(Kind::Column(column.clone(), Some(self.clone())), []))
    }

    /// Runs a query for the number of its rows, unless that is [known](Self::known_height).
    pub fn height(&self, settings: &Settings) -> Result<u64> {
        if let Some(known) = self.known_height(settings)? {
            return Ok(known as u64);
        }
        let rows = self.select([len()])?.item(settings)?.as_integer().unwrap_or(0) as usize;
        if self.is_repeatable() {
            self.note_height(rows);
        }
        Ok(rows as u64)
    }

    /// Runs it, and gives its one value.
    pub fn item(&self, settings: &Settings) -> Result<Value> {
        let batches = self.head(2)?.run(settings)?;
        match batches.iter().filter(|batch| !batch.is_empty()).collect::<Vec<_>>()[..] {
            [batch] if batch.len() == 1 && batch.columns().len() == 1 => {
                Ok(batch.columns()[0].get(0))
            }
            _ => Err(Error::query("`item` needs one row of one column")),
        }
    }

    /// The rows for which the condition is true.
    pub fn filter(&self, condition: impl IntoColumn) -> Result<Table> {
        let mut binder = Binder::new(self);
        let predicate = binder.predicate(&condition.into_column())?;
        self.with_own_columns(binder.rows().filter(predicate))
    }

    /// Only these columns. Aggregates are repeated for each row, unless there is nothing else.
    pub fn select(&self, exprs: impl IntoIterator<Item = impl IntoColumn>) -> Result<Table> {
        let exprs = listed(exprs);
        if let [only] = &exprs[..]
            && let Some(table) = self.rearranged(only)?
        {
            return Ok(table);
        }
        if !exprs.is_empty() && !exprs.iter().any(Expr::is_per_row) {
            return Table::checked(aggregated(&mut Binder::new(self), &[], &exprs)?);
        }
        let mut binder = Binder::new(self);
        let terms = outputs(binder.named(&exprs, &mut Context::default())?)?;
        self.derived(binder.rows().project(terms))
    }

    /// The table of `expr` alone, if that ends by filtering, sorting or taking its unique values.
    fn rearranged(&self, expr: &Expr) -> Result<Option<Table>> {
        let mut inner = if let Kind::Alias(_) = expr.0.kind { &expr.0.args[0] } else { expr };
        let mut steps = Vec::new();
        while let Kind::Filtered | Kind::Sorted(_) | Kind::Unique = inner.0.kind {
            steps.push(inner);
            inner = &inner.0.args[0];
        }
        if steps.is_empty() || expr.0.selection.is_some() {
            return Ok(None);
        }
        expr.check_depth()?;
        // All is computed first, as an aggregate or a window within it is of the rows as they were.
        let operands = steps.iter().rev().flat_map(|step| &step.0.args[1..]);
        let parts = [inner].into_iter().chain(operands).enumerate();
        let mut table = self.select(parts.map(|(at, part)| part.alias(at.to_string())))?;
        let mut operands = (1..).map(|at: usize| col(at.to_string()));
        for step in steps.into_iter().rev() {
            table = match &step.0.kind {
                Kind::Sorted(directions) => table.sort(
                    (directions.iter().zip(&mut operands))
                        .map(|(&direction, key)| SortBy { key, direction }),
                )?,
                Kind::Filtered => table.filter(operands.next().expect("they have no end"))?,
                _ => table.unique(["0"], Keep::First)?,
            };
        }
        table.select([col("0").alias(expr.name(None))]).map(Some)
    }

    /// Adds columns, each in the place of any that has its name. They do not see each other.
    pub fn with_columns(&self, exprs: impl IntoIterator<Item = impl IntoColumn>) -> Result<Table> {
        let mut binder = Binder::new(self);
        let mut terms = Column::passed(self.plan().columns());
        let names: FxHashSet<&str> = self.columns().into_iter().collect();
        for (column, term) in outputs(binder.named(&listed(exprs), &mut Context::default())?)? {
            match names.contains(&*column.name) {
                true => {
                    let at = binder.position(&column.name)?;
                    terms[at] = (column, term);
                }
                false => terms.push((column, term)),
            }
        }
        self.derived(binder.rows().project(terms))
    }

    pub fn drop(&self, names: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Result<Table> {
        self.select([super::all_except(names)])
    }

    /// Takes pairs of an old name and a new one.
    pub fn rename<'a>(&self, names: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Table> {
        let binder = Binder::new(self);
        let new = names.into_iter().map(|(old, new)| Ok((binder.position(old)?, new)));
        let new = new.collect::<Result<FxHashMap<_, _>>>()?;
        let named = self.plan().columns().iter().enumerate().map(|(at, column)| {
            (new.get(&at).map_or(column.name.clone(), |&name| name.into()), column.term())
        });
        self.derived(self.plan().clone().project(outputs(named.collect())?))
    }

    /// Adds a first column that counts the rows from `offset`.
    pub fn with_row_index(&self, name: &str, offset: i64) -> Result<Table> {
        self.select([(lit(0).position() + offset).alias(name), all()])
    }

    /// The rows with no null in any of these, which may be [`all`].
    pub fn drop_nulls(&self, among: impl IntoIterator<Item = impl IntoColumn>) -> Result<Table> {
        self.filter(all_horizontal(listed(among).iter().map(Expr::is_not_null)))
    }

    /// One row for each value of the keys, which may be [`all`].
    pub fn unique(
        &self,
        keys: impl IntoIterator<Item = impl IntoColumn>,
        keep: Keep,
    ) -> Result<Table> {
        let keys = listed(keys);
        let terms = Binder::new(self).terms(&keys, &mut Context::default())?;
        let terms = terms.into_iter().map(meanings::key).collect::<Result<Vec<_>>>()?;
        if keep == Keep::Any
            && terms.iter().map(Term::as_column).eq(self.plan().columns().iter().map(Some))
        {
            return Table::checked(self.plan().clone().distinct());
        }
        let position = lit(0).position();
        let is_kept = match keep {
            Keep::Any | Keep::First => position.eq(0),
            Keep::Last => (len() - position).eq(1),
            Keep::None => len().eq(1),
        };
        self.filter(is_kept.over(keys))
    }

    /// Rows with equal keys keep their order.
    pub fn sort(&self, by: impl IntoIterator<Item = impl Into<SortBy>>) -> Result<Table> {
        self.sorted(by.into_iter().map(Into::into), None)
    }

    /// The `k` rows with the greatest keys, greatest first. A key that is [`Expr::desc`] is
    /// reversed. Nulls come last.
    pub fn top_k(&self, k: u64, by: impl IntoIterator<Item = impl Into<SortBy>>) -> Result<Table> {
        let reversed =
            |it: SortBy| if it.direction.descending { it.key.asc() } else { it.key.desc() };
        self.sorted(by.into_iter().map(|it| reversed(it.into()).nulls_last()), Some(k))
    }

    fn sorted(&self, by: impl Iterator<Item = SortBy>, limit: Option<u64>) -> Result<Table> {
        let (keys, directions): (Vec<_>, Vec<_>) = by.map(|it| (it.key, it.direction)).unzip();
        if keys.is_empty() {
            return Err(Error::query("there is no key to sort by"));
        }
        let mut binder = Binder::new(self);
        let keys = binder.sort_keys(&keys, &directions, &mut Context::default())?;
        self.with_own_columns(Plan::new(Operation::Sort { keys, limit }, [binder.rows()]))
    }

    /// The first `n` rows, or all but the last `-n`.
    pub fn head(&self, n: i64) -> Result<Table> {
        match u64::try_from(n) {
            Ok(n) => self.slice(0, Some(n)),
            Err(_) => self.filter(lit(0).position().lt(len() + n)),
        }
    }

    /// The last `n` rows, or all but the first `-n`.
    pub fn tail(&self, n: i64) -> Result<Table> {
        self.slice(n.saturating_neg(), (n == 0).then_some(0))
    }

    /// A negative offset is from the end.
    pub fn slice(&self, offset: i64, count: Option<u64>) -> Result<Table> {
        let Ok(offset) = u64::try_from(offset) else {
            let from_end = lit(0).position() - len();
            let end = count.map_or(0, |count| offset.saturating_add_unsigned(count));
            return self.filter(from_end.ge(offset) & from_end.lt(end));
        };
        Table::checked(Plan::new(Operation::Limit { offset, count }, [self.plan().clone()]))
    }

    pub fn group_by(&self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Result<GroupBy> {
        let keys = listed(keys);
        Binder::new(self).terms(&keys, &mut Context::default())?;
        Ok(GroupBy { table: self.clone(), keys, is_in_order: false })
    }
}

impl GroupBy {
    /// Has the groups come in the order of their first rows.
    pub fn in_order(self) -> GroupBy {
        GroupBy { is_in_order: true, ..self }
    }

    /// A row for each group: its keys, and then these. What is no aggregate becomes a list.
    pub fn agg(&self, exprs: impl IntoIterator<Item = impl IntoColumn>) -> Result<Table> {
        let whole = |expr: &Expr| match &expr.0.kind {
            _ if !expr.is_per_row() => expr.clone(),
            Kind::Alias(name) => expr.0.args[0].implode().alias(name.clone()),
            _ => expr.implode(),
        };
        let mut exprs: Vec<Expr> = listed(exprs).iter().map(whole).collect();
        let mut binder = Binder::new(&self.table);
        if !self.is_in_order {
            return Table::checked(aggregated(&mut binder, &self.keys, &exprs)?);
        }
        const FIRST: &str = "first row of the group";
        let position = binder.windows(&Context::default()).row_number();
        exprs.push(Expr::new(Kind::Bound(position), []).min().alias(FIRST));
        Table::checked(aggregated(&mut binder, &self.keys, &exprs)?)?.sort([FIRST])?.drop([FIRST])
    }
}

/// The keys, and then `exprs`, none of which has a value for each row.
pub(super) fn aggregated(binder: &mut Binder, keys: &[Expr], exprs: &[Expr]) -> Result<Plan> {
    let mut groups = Vec::new();
    for (name, term) in binder.named(keys, &mut Context::default())? {
        groups.push((Column::new(name, term.ty().clone()), meanings::key(term)?));
    }
    let mut named: Vec<_> = groups.iter().map(|(key, _)| (key.name.clone(), key.term())).collect();
    for expr in exprs {
        let mut context = Context::grouped(groups.iter().map(|(_, term)| term.clone()).collect());
        // It would otherwise be the same for every group, which nobody means.
        context.regroups = !expr.0.has_names && (!groups.is_empty() || binder.outer.is_some());
        named.extend(binder.named(std::slice::from_ref(expr), &mut context)?);
    }
    let plan = match (groups.is_empty(), std::mem::take(&mut binder.folds)) {
        (true, folds) if folds.is_empty() => Plan::new(Operation::Unit, []),
        (_, folds) => binder.rows().group(groups, folds),
    };
    Ok(plan.project(outputs(named)?))
}
