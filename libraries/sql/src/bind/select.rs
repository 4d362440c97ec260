//! One `SELECT`: its items and their aliases, and the order in which its clauses apply.

use std::sync::Arc;

use spelter_table::plan::Plan;
use spelter_table::term::{Column, Term};
use spelter_table::{Error, Result};
use sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, Ident, ObjectName, OrderBy, RenameSelectItem, Select,
    SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Span;

use super::columns::split;
use super::expressions::unnested;
use super::ordering::Output;
use super::scope::{Entry, Scope};
use super::tensors::with_unnested_rows;
use super::{Binder, Clause, named, unknown, windows};
use crate::syntax::{column_name, unsupported};

/// One column of the result. A `*` has been made into several.
pub(super) struct Item<'a> {
    source: Source<'a>,
    pub alias: Option<&'a Ident>,
    /// The name of the column that it merely passes on.
    name: Option<Arc<str>>,
    /// Its term before the rows are grouped, and after, once they are known.
    on_rows: Option<Term>,
    pub on_groups: Option<Term>,
    has_window: bool,
}

#[derive(Clone)]
enum Source<'a> {
    Expr(&'a Expr),
    Starred(Term, Span),
}

impl<'a> Item<'a> {
    fn new(source: Source<'a>, alias: Option<&'a Ident>, name: Option<Arc<str>>) -> Item<'a> {
        Item { source, alias, name, on_rows: None, on_groups: None, has_window: false }
    }
}

/// The clauses that follow `FROM`.
struct Clauses {
    filter: Option<Term>,
    having: Option<Term>,
    qualify: Option<Term>,
    output: Output,
}

impl<'a> Binder<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a Select,
        order_by: Option<&'a OrderBy>,
    ) -> Result<Plan> {
        self.refuse(
            &select.select_token.0.span,
            &[
                (select.top.is_some(), "TOP, in place of LIMIT,"),
                (select.into.is_some(), "SELECT INTO"),
                (!select.lateral_views.is_empty(), "LATERAL VIEW"),
                (!select.cluster_by.is_empty(), "CLUSTER BY"),
                (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
                (!select.sort_by.is_empty(), "SORT BY"),
                (select.prewhere.is_some(), "PREWHERE"),
                (!select.connect_by.is_empty(), "CONNECT BY"),
            ],
        )?;
        let (((mut plan, clauses), level), outer) = self.watching(|this| {
            let ((plan, scope), unnested) = match this.unnested_item(select)? {
                Some((function, plan)) => {
                    let term = plan.columns()[0].term();
                    ((plan, Scope::default()), Some((function, term)))
                }
                None => (this.from(&select.from)?, None),
            };
            this.within(scope, Clause::Output, |this| {
                this.level().unnested = unnested;
                Ok((plan, this.clauses(select, order_by)?))
            })
        })?;
        let Clauses { filter, having, qualify, output } = clauses;
        plan = filter.into_iter().fold(plan, Plan::filter);
        if level.grouping.is_needed {
            self.check_grouped(&level.grouping)?;
            plan = level.grouping.plan(plan, outer.is_some());
        }
        plan = having.into_iter().fold(plan, Plan::filter);
        plan = level.windows.into_iter().fold(plan, |plan, window| window.plan(plan));
        plan = qualify.into_iter().fold(plan, Plan::filter);
        Ok(output.plan(with_unnested_rows(level.unnesting, plan)?))
    }

    fn clauses(&mut self, select: &'a Select, order_by: Option<&'a OrderBy>) -> Result<Clauses> {
        self.level().named_windows = &select.named_window;
        self.list_items(&select.projection)?;
        let clause = |this: &mut Self, clause, expr: &'a Option<Expr>| {
            expr.as_ref().map(|it| this.in_clause(clause, |this| this.predicate(it))).transpose()
        };
        let filter = clause(self, Clause::Rows("WHERE"), &select.selection)?;
        self.group_by(&select.group_by)?;
        let columns = (0..self.level().items.len()).map(|index| self.output_column(index));
        let mut output = Output::new(columns.collect::<Result<_>>()?);

        let before = self.level().windows_read;
        let having = clause(self, Clause::Having, &select.having)?;
        if let Some(having) = &select.having {
            self.level().grouping.is_needed = true;
            if self.level().windows_read != before {
                return self.at(having, Err(windows::in_having()));
            }
        }
        let qualify = clause(self, Clause::Output, &select.qualify)?;
        if let Some(qualify) = &select.qualify
            && self.level().windows.is_empty()
        {
            return self
                .wrong(qualify, "QUALIFY needs a window function, in it or among the items");
        }
        match &select.distinct {
            Some(Distinct::Distinct) => output.is_distinct = true,
            Some(Distinct::On(exprs)) => self.distinct_on(exprs, &mut output)?,
            Some(Distinct::All) | None => {}
        }
        self.order_by(order_by, &mut output)?;
        Ok(Clauses { filter, having, qualify, output })
    }

    fn output_column(&mut self, index: usize) -> Result<(Column, Term)> {
        let term = self.item(index)?;
        let text = self.text;
        let item = &self.level().items[index];
        let name = match (item.alias, &item.name, &item.source) {
            (Some(alias), ..) => alias.value.as_str().into(),
            (None, Some(name), _) => name.clone(),
            (None, None, Source::Expr(expr)) => match unnested(expr) {
                Expr::Identifier(name) => name.value.as_str().into(),
                _ => column_name(expr, text).into(),
            },
            (None, None, Source::Starred(..)) => unreachable!("a column of `*` has its name"),
        };
        Ok(named(name, term))
    }

    /// An item as the present clause sees it. It is bound once for rows and once for groups.
    pub(super) fn item(&mut self, index: usize) -> Result<Term> {
        let depth = self.levels.len() - 1;
        let level = self.level();
        let sees_groups = level.clause.sees_groups();
        let item = &level.items[index];
        // A plan may be in one place only, so a subquery is bound for each use.
        if let Some(term) = if sees_groups { &item.on_groups } else { &item.on_rows }
            && !term.has_subquery()
        {
            level.windows_read += usize::from(sees_groups && item.has_window);
            return Ok(term.clone());
        }
        let (source, windows) = (item.source.clone(), level.windows_read);
        let outer = level.item.replace(index);
        let clause = if sees_groups { Clause::Output } else { level.clause };
        let mut name = None;
        let term = self.in_clause(clause, |this| match source {
            Source::Starred(term, span) => Ok(this.read(depth, term, span)),
            Source::Expr(expr) => {
                let parts = match unnested(expr) {
                    Expr::Identifier(name) => vec![name],
                    Expr::CompoundIdentifier(parts) => parts.iter().collect(),
                    _ => return this.expr(expr),
                };
                this.part(expr, |this| {
                    let (term, spelling) = this.column(&parts)?;
                    name = spelling;
                    Ok(term)
                })
            }
        });
        let level = self.level();
        level.item = outer;
        let item = &mut level.items[index];
        item.name = item.name.take().or(name);
        item.has_window |= level.windows_read != windows;
        let kept = if sees_groups { &mut item.on_groups } else { &mut item.on_rows };
        Ok(kept.insert(term?).clone())
    }

    fn list_items(&mut self, projection: &'a [SelectItem]) -> Result<()> {
        let mut items = Vec::with_capacity(projection.len());
        for item in projection {
            match item {
                SelectItem::UnnamedExpr(Expr::Named { expr, name }) => {
                    items.push(Item::new(Source::Expr(expr), Some(name), None));
                }
                SelectItem::UnnamedExpr(expr) => {
                    items.push(Item::new(Source::Expr(expr), None, None))
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(Item::new(Source::Expr(expr), Some(alias), None));
                }
                SelectItem::Wildcard(options) => items.extend(self.star(None, options)?),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    items.extend(self.star(Some(table), options)?);
                }
                _ => return Err(unsupported("this kind of item")),
            }
        }
        if items.is_empty() {
            return Err(Error::query("the query has no columns left"));
        }
        let level = self.level();
        for (index, item) in items.iter().enumerate() {
            if let Some(alias) = item.alias {
                level.aliases.entry(alias.value.to_ascii_lowercase()).or_default().push(index);
            }
        }
        level.items = items;
        Ok(())
    }

    fn star(
        &self,
        table: Option<&ObjectName>,
        options: &'a WildcardAdditionalOptions,
    ) -> Result<Vec<Item<'a>>> {
        let (scope, span) =
            (&self.levels[self.levels.len() - 1].scope, options.wildcard_token.0.span);
        let columns: Vec<(&Entry, &Term)> = match table {
            None => scope.starred().collect(),
            Some(written) => {
                let table = super::table_name(written, self.text)?;
                let entries = scope.entries().iter().filter(|it| it.is_of(table) && !it.is_synonym);
                let columns: Vec<_> = entries.map(|entry| (entry, &entry.term)).collect();
                if columns.is_empty() {
                    return self.at(written, Err(self.unknown_qualifier(table)));
                }
                columns
            }
        };
        if columns.is_empty() {
            return self.wrong(&span, "`*` needs a FROM clause with some columns");
        }
        let item = |(entry, term): &(&Entry, &Term)| {
            Some(Item::new(Source::Starred((*term).clone(), span), None, Some(entry.name.clone())))
        };
        let mut items: Vec<Option<Item>> = columns.iter().map(item).collect();
        let mut change = |parts: &[&Ident], change: &dyn Fn(&mut Option<Item<'a>>)| {
            let last = parts[parts.len() - 1];
            let (table, name) = self.at(last, split(parts))?;
            let fits = |entry: &Entry| {
                entry.name.eq_ignore_ascii_case(name) && table.is_none_or(|it| entry.is_of(it))
            };
            let found = items.iter_mut().zip(&columns).filter(|(_, (entry, _))| fits(entry));
            match found.map(|(item, _)| change(item)).count() {
                0 => self
                    .at(last, Err(unknown("column", name, columns.iter().map(|it| &*it.0.name)))),
                _ => Ok(()),
            }
        };
        for replaced in options.opt_replace.iter().flat_map(|it| &it.items) {
            let source = Source::Expr(&replaced.expr);
            change(&[&replaced.column_name], &|item| {
                item.iter_mut().for_each(|it| it.source = source.clone())
            })?;
        }
        for renamed in match &options.opt_rename {
            Some(RenameSelectItem::Single(only)) => std::slice::from_ref(only),
            Some(RenameSelectItem::Multiple(all)) => all,
            None => &[],
        } {
            change(&[&renamed.ident], &|item| {
                item.iter_mut().for_each(|it| it.alias = Some(&renamed.alias))
            })?;
        }
        for excluded in match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(only)) => std::slice::from_ref(only),
            Some(ExcludeSelectItem::Multiple(all)) => all,
            None => &[],
        } {
            let parts: Vec<&Ident> = excluded.0.iter().filter_map(|part| part.as_ident()).collect();
            change(&parts, &|item| *item = None)?;
        }
        Ok(items.into_iter().flatten().collect())
    }
}
