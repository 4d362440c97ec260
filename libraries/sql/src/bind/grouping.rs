//! `GROUP BY`: its keys and sets, and what the clauses after it may read.
//!
//! Those clauses are bound from the leaves up. A column that is no key is noted, and the note is
//! taken back if a larger expression around it turns out to be one.

use rustc_hash::FxHashMap;
use spelter_table::plan::{Fold, Monoid, Operation, Plan, SortKey};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Result};
use sqlparser::ast::{Expr, GroupByExpr};
use sqlparser::tokenizer::Span;

use super::calls::plain_arguments;
use super::expressions::unnested;
use super::subqueries::row_items;
use super::{Binder, Clause, named};

const MAX_SETS: usize = 4096;

#[derive(Default)]
pub(super) struct Grouping {
    /// The query has `GROUP BY`, `HAVING` or an aggregate.
    pub is_needed: bool,
    /// An aggregate or a window was met where there may be none.
    pub was_refused: bool,
    pub ungrouped: Vec<(Term, Span)>,
    keys: Vec<(Column, Term)>,
    /// Each key as it is, and as the later clauses come to it, with the smaller keys in it replaced.
    spellings: FxHashMap<Term, usize>,
    /// The keys of each set, unless there is one set with all of them.
    sets: Vec<Vec<usize>>,
    folds: Vec<(Column, Fold)>,
    fold_columns: FxHashMap<(Fold, DataType), Term>,
    /// The calls of `grouping()`, with their keys.
    flags: Vec<(Column, Vec<usize>)>,
}

impl Grouping {
    /// A literal stays one, as some functions need that.
    pub fn key(&self, term: &Term) -> Option<Term> {
        let index = Some(&self.spellings).filter(|it| !it.is_empty())?.get(term)?;
        term.as_literal().is_none().then(|| self.keys[*index].0.term())
    }

    /// `term` is a column, or the two that a full join merged.
    pub fn column(&mut self, term: Term, span: Span) -> Term {
        if let Some(key) = self.key(&term) {
            return key;
        }
        if term.columns().iter().all(|column| self.spellings.contains_key(&column.term())) {
            return self.spelled(&term);
        }
        self.ungrouped.push((term.clone(), span));
        term
    }

    /// With the keys within it replaced.
    fn spelled(&self, term: &Term) -> Term {
        term.with_args(term.args().iter().map(|arg| arg.replace(&mut |part| self.key(part))))
    }

    pub fn fold(&mut self, name: &str, fold: Fold, ty: DataType) -> Term {
        let column = self.fold_columns.entry((fold, ty)).or_insert_with_key(|(fold, ty)| {
            let column = Column::new(name, ty.clone());
            self.folds.push((column.clone(), fold.clone()));
            column.term()
        });
        column.clone()
    }

    /// `input` reads outer columns if it `is_correlated`.
    pub fn plan(self, input: Plan, is_correlated: bool) -> Plan {
        if self.sets.is_empty() {
            return input.group(self.keys, self.folds);
        }
        let mut keys: Vec<_> =
            self.keys.iter().map(|(it, term)| (it.fresh(), term.clone())).collect();
        let combines = |fold: &Fold| {
            !fold.distinct
                && matches!(fold.monoid, Monoid::Count | Monoid::Sum | Monoid::Min | Monoid::Max)
        };
        // The sets are made from the finest groups if their folds can be combined, or else from the
        // rows. Either way the input runs once.
        let is_combined = self.folds.iter().all(|(_, fold)| combines(fold));
        let mut folds: Vec<Fold> = self.folds.iter().map(|(_, fold)| fold.clone()).collect();
        let base = if is_combined {
            let partials: Vec<_> =
                self.folds.iter().map(|(it, fold)| (it.fresh(), fold.clone())).collect();
            for (fold, (partial, _)) in folds.iter_mut().zip(&partials) {
                let monoid =
                    if fold.monoid == Monoid::Count { Monoid::Sum } else { fold.monoid.clone() };
                *fold = Fold { monoid, args: vec![partial.term()], filter: None, distinct: false };
            }
            input.group(keys, partials)
        } else {
            for term in folds.iter_mut().flat_map(terms_of) {
                keys.push(named("argument", term.clone()));
                *term = keys[keys.len() - 1].0.term();
            }
            input.project(keys)
        };
        let sets = self.sets.iter().map(|set| {
            let rows = if is_correlated { base.fresh_copy() } else { base.shared() };
            self.one_set(set, &folds, base.columns(), rows)
        });
        let sets: Vec<Plan> = sets.collect();
        let firsts =
            self.keys.into_iter().map(|it| it.0).chain(self.folds.into_iter().map(|it| it.0));
        Plan::new(
            Operation::Union(firsts.chain(self.flags.into_iter().map(|it| it.0)).collect()),
            sets,
        )
    }

    /// `rows` is a copy of the plan that has the columns `base`, which `folds` read.
    fn one_set(&self, set: &[usize], folds: &[Fold], base: &[Column], rows: Plan) -> Plan {
        let copies: FxHashMap<&Column, &Column> = base.iter().zip(rows.columns()).collect();
        let (mut keys, mut results, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (key, _)) in self.keys.iter().enumerate() {
            let mut value = Term::null(key.ty.clone());
            if set.contains(&index) {
                keys.push((key.fresh(), rows.columns()[index].term()));
                value = keys[keys.len() - 1].0.term();
            }
            outputs.push((key.fresh(), value));
        }
        for ((column, written), fold) in self.folds.iter().zip(folds) {
            let (result, mut fold) = (column.fresh(), fold.clone());
            for term in terms_of(&mut fold) {
                *term = term.as_column().map_or(term.clone(), |column| copies[column].term());
            }
            let mut value = result.term();
            if written.monoid == Monoid::Count && fold.monoid == Monoid::Sum && set.is_empty() {
                value = value.clone().is_null().choose(Term::integer(0), value);
            }
            results.push((result, fold));
            outputs.push((column.fresh(), value));
        }
        for (column, keys) in &self.flags {
            let bits = keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)));
            outputs.push((column.fresh(), Term::integer(bits)));
        }
        rows.group(keys, results).project(outputs)
    }
}

fn terms_of(fold: &mut Fold) -> impl Iterator<Item = &mut Term> {
    let order: &mut [SortKey] = match &mut fold.monoid {
        Monoid::Ordered(_, order) => order,
        _ => &mut [],
    };
    fold.args.iter_mut().chain(&mut fold.filter).chain(order.iter_mut().map(|key| &mut key.term))
}

impl<'a> Binder<'a> {
    pub(super) fn group_by(&mut self, group_by: &'a GroupByExpr) -> Result<()> {
        // The dialect has no `WITH ROLLUP` or the like.
        match group_by {
            GroupByExpr::Expressions(exprs, _) if exprs.is_empty() => return Ok(()),
            GroupByExpr::Expressions(exprs, _) => {
                let mut sets = vec![Vec::new()];
                for expr in exprs {
                    let choices = self.grouping_sets(expr)?;
                    if sets.len() * choices.len() > MAX_SETS {
                        return Err(too_many_sets());
                    }
                    let product = |set: &Vec<usize>| {
                        choices.iter().map(|it| [&set[..], it].concat()).collect::<Vec<_>>()
                    };
                    match &choices[..] {
                        [only] => sets.iter_mut().for_each(|set| set.extend(only)),
                        _ => sets = sets.iter().flat_map(product).collect(),
                    }
                }
                self.level().grouping.sets = if sets.len() > 1 { sets } else { Vec::new() };
            }
            GroupByExpr::All(_) => {
                for index in 0..self.level().items.len() {
                    self.level().grouping.was_refused = false;
                    match self.in_clause(Clause::Rows("GROUP BY"), |this| this.item(index)) {
                        Ok(term) if term.as_literal().is_none() => _ = self.item_key(index, term),
                        Err(error) if !self.level().grouping.was_refused => return Err(error),
                        _ => {}
                    }
                }
            }
        }
        let grouping = &mut self.level().grouping;
        grouping.is_needed = true;
        let spellings = grouping.keys.iter().map(|(_, key)| grouping.spelled(key)).zip(0..);
        grouping.spellings.extend(spellings.collect::<Vec<_>>());
        Ok(())
    }

    /// The sets that one element of `GROUP BY` stands for.
    fn grouping_sets(&mut self, expr: &'a Expr) -> Result<Vec<Vec<usize>>> {
        let listed = |lists: &'a [Vec<Expr>]| lists.iter().map(Vec::from_iter).collect();
        // Within `GROUPING SETS`, the parser takes these for calls.
        let called = |name: &str| {
            let Expr::Function(function) = expr else { return None };
            let args = plain_arguments(function, name)?.into_iter();
            Some(args.map(|arg| row_items(arg).unwrap_or(vec![arg])).collect())
        };
        let (is_cube, lists): (bool, Vec<Vec<&Expr>>) = match expr {
            Expr::Rollup(lists) => (false, listed(lists)),
            Expr::Cube(lists) => (true, listed(lists)),
            _ if let Some(lists) = called("rollup") => (false, lists),
            _ if let Some(lists) = called("cube") => (true, lists),
            Expr::GroupingSets(lists) => {
                let mut sets = Vec::new();
                for list in lists {
                    match &list[..] {
                        [only] => sets.extend(self.grouping_sets(only)?),
                        _ => sets.push(self.group_keys(list)?),
                    }
                    if sets.len() > MAX_SETS {
                        return Err(too_many_sets());
                    }
                }
                return Ok(sets);
            }
            Expr::Tuple(exprs) => return Ok(vec![self.group_keys(exprs)?]),
            _ => return Ok(vec![self.group_keys([expr])?]),
        };
        let count = lists.len();
        if count > if is_cube { MAX_SETS.ilog2() as usize } else { MAX_SETS - 1 } {
            return Err(too_many_sets());
        }
        let lists = lists.into_iter().map(|list| self.group_keys(list));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        if !is_cube {
            return Ok((0..=count).rev().map(|end| lists[..end].concat()).collect());
        }
        let set = |dropped: usize| {
            let kept = (0..count).filter(|at| dropped >> (count - 1 - at) & 1 == 0);
            kept.flat_map(|at| lists[at].clone()).collect()
        };
        Ok((0..1 << count).map(set).collect())
    }

    fn group_keys(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<usize>> {
        exprs.into_iter().map(|expr| self.group_key(expr)).collect()
    }

    fn group_key(&mut self, expr: &'a Expr) -> Result<usize> {
        let item = match unnested(expr) {
            Expr::Identifier(name) => {
                let found = self.level().scope.find(None, &name.value);
                let is_column = self.at(expr, found)?.is_some();
                self.alias(self.levels.len() - 1, &name.value).filter(|_| !is_column)
            }
            _ => {
                let items = self.level().items.len();
                self.ordinal(expr, items, "GROUP BY")?
            }
        };
        self.in_clause(Clause::Rows("GROUP BY"), |this| match item {
            Some(item) => this.item(item).map(|term| this.item_key(item, term)),
            None => this.expr(expr).map(|term| this.key(term)),
        })
    }

    fn key(&mut self, term: Term) -> usize {
        let Grouping { keys, spellings, .. } = &mut self.level().grouping;
        *spellings.entry(term).or_insert_with_key(|term| {
            let name = term.as_column().map_or("key".into(), |column| column.name.clone());
            keys.push(named(name, term.clone()));
            keys.len() - 1
        })
    }

    /// An item that is a key is not bound again, so it may be volatile or have a subquery.
    fn item_key(&mut self, item: usize, term: Term) -> usize {
        let key = self.key(term);
        let level = self.level();
        level.items[item].on_groups = Some(level.grouping.keys[key].0.term());
        key
    }

    /// `grouping(a, b)` has a bit for each key that the row's set leaves out.
    pub(super) fn grouping(&mut self, args: &[&'a Expr]) -> Result<Term> {
        self.needs_groups("grouping()")?;
        if !(1..64).contains(&args.len()) {
            return Err(Error::query("grouping() takes 1 to 63 keys"));
        }
        let mut keys = Vec::new();
        for arg in args {
            let term = self.expr(arg)?;
            match self.level().grouping.keys.iter().position(|key| term.as_column() == Some(&key.0))
            {
                Some(key) => keys.push(key),
                None => return self.wrong(*arg, "grouping() takes only keys of GROUP BY"),
            }
        }
        let Grouping { sets, flags, .. } = &mut self.level().grouping;
        if sets.is_empty() {
            return Ok(Term::integer(0).typed());
        }
        let known = flags.iter().position(|flag| flag.1 == keys).unwrap_or_else(|| {
            flags.push((Column::new("grouping", DataType::I64), keys));
            flags.len() - 1
        });
        Ok(flags[known].0.term())
    }

    /// Fails if a column was read that has no one value in a group.
    pub(super) fn check_grouped(&self, grouping: &Grouping) -> Result<()> {
        let Some((term, span)) = grouping.ungrouped.first() else { return Ok(()) };
        let name = term.columns().first().map_or("".into(), |column| column.name.clone());
        let name = Some(self.text.of(span)).filter(|it| *it != "*").unwrap_or(&name);
        self.wrong(
            span,
            format!("`{name}` has to be in GROUP BY, or within an aggregate such as any_value"),
        )
    }
}

fn too_many_sets() -> Error {
    Error::query(format!("there are more than {MAX_SETS} grouping sets"))
}
