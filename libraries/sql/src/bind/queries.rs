//! Whole queries: `WITH`, and the set operations between their parts.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::ir::deeper;
use spelter_table::functions::{cast, common_type};
use spelter_table::plan::{Operation, Plan, SetOperation};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Result};
use sqlparser::ast::{Ident, OrderBy, Query, SetExpr, SetOperator, SetQuantifier, With};

use super::ordering::Output;
use super::scope::Scope;
use super::{Binder, Clause};
use crate::syntax::unsupported;

pub(super) struct Cte<'a> {
    pub name: &'a str,
    /// None while its own query is bound, if that may be recursive.
    pub plan: Option<Plan>,
    /// Its own query has asked for it.
    reads_itself: bool,
    /// The innermost query around it whose columns it reads. Then each use needs its own copy.
    outer: Option<usize>,
    relations: usize,
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl<'a> Binder<'a> {
    pub fn query(&mut self, query: &'a Query) -> Result<Plan> {
        self.refuse(
            query,
            &[
                (!query.locks.is_empty(), "locking rows with FOR"),
                (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
                (query.settings.is_some(), "SETTINGS"),
                (query.format_clause.is_some(), "FORMAT"),
                (!query.pipe_operators.is_empty(), "`|>`"),
            ],
        )?;
        let ctes = self.ctes.len();
        let plan = deeper(|| {
            query.with.iter().try_for_each(|with| self.with(with))?;
            let plan = self.body(&query.body, query.order_by.as_ref())?;
            self.limit(query, plan)
        });
        self.ctes.truncate(ctes);
        self.checked(self.at(query, plan)?, query)
    }

    /// Whether it is materialized is the optimizer's choice; the rows are the same.
    pub(super) fn with(&mut self, with: &'a With) -> Result<()> {
        let start = self.ctes.len();
        for cte in &with.cte_tables {
            let name = cte.alias.name.value.as_str();
            if self.ctes[start..].iter().any(|it| it.name.eq_ignore_ascii_case(name)) {
                return self.wrong(&cte.alias.name, format!("WITH defines `{name}` twice"));
            }
            let (index, before) = (self.ctes.len(), self.context.relations());
            if with.recursive {
                self.ctes.push(Cte {
                    name,
                    plan: None,
                    reads_itself: false,
                    outer: None,
                    relations: 0,
                });
            }
            let mut bound = self.watching(|this| this.query(&cte.query));
            if self.ctes.get(index).is_some_and(|it| it.reads_itself) {
                bound = self.watching(|this| this.recursive(cte, index));
                bound = self.at(&cte.alias.name, bound);
            }
            let (plan, outer) = bound?;
            let plan = Some(self.renamed(plan, self.column_aliases(&cte.alias)?)?);
            self.ctes.truncate(index);
            let relations = self.context.relations() - before;
            self.ctes.push(Cte { name, plan, reads_itself: false, outer, relations });
        }
        Ok(())
    }

    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Plan>> {
        let Some(cte) = self.ctes.iter_mut().rfind(|cte| cte.name.eq_ignore_ascii_case(name))
        else {
            return Ok(None);
        };
        cte.reads_itself = cte.plan.is_none();
        let plan = cte.plan.as_ref().ok_or_else(|| super::recursion::misplaced(name))?;
        let Some(outer) = cte.outer else { return Ok(Some(plan.shared())) };
        self.context.count(cte.relations)?;
        self.levels.iter_mut().take(outer + 1).for_each(|level| level.reads += 1);
        Ok(Some(plan.fresh_copy()))
    }

    /// Its first columns get these names, and any name that repeats gets a number.
    pub fn renamed<'i>(
        &self,
        plan: Plan,
        names: impl IntoIterator<Item = &'i Ident>,
    ) -> Result<Plan> {
        let columns = plan.columns().iter().map(|column| (column.name.clone(), column.term()));
        let scope = self.aliased(None, columns.collect(), names)?;
        if scope
            .entries()
            .iter()
            .zip(plan.columns())
            .all(|(entry, column)| entry.name == column.name)
        {
            return Ok(plan);
        }
        Ok(plan.project(
            scope
                .entries()
                .iter()
                .map(|it| super::named(it.name.clone(), it.term.clone()))
                .collect(),
        ))
    }

    pub(super) fn body(
        &mut self,
        body: &'a SetExpr,
        order_by: Option<&'a OrderBy>,
    ) -> Result<Plan> {
        self.context.count(1)?;
        let plan = match body {
            SetExpr::Select(select) => return self.select(select, order_by),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { .. } => self.set_operations(body)?,
            SetExpr::Values(values) => self.values(values, None)?,
            SetExpr::Table(table) => {
                let parts: Vec<&Ident> =
                    table.schema_name.iter().chain(&table.table_name).collect();
                let plan = self.named_table(&parts);
                self.at(body, plan)?.0
            }
            _ => return Err(unsupported("changing a table within a query")),
        };
        if order_by.is_none() {
            return Ok(plan);
        }
        let mut output =
            Output::new(plan.columns().iter().map(|it| (it.fresh(), it.term())).collect());
        output.is_combined = true;
        let scope = Scope::of_columns(None, plan.columns());
        self.within(scope, Clause::Rows("this ORDER BY"), |this| {
            this.order_by(order_by, &mut output)
        })?;
        Ok(output.plan(plan))
    }

    /// A run of unions of one kind becomes a single step, however long it is.
    fn set_operations(&mut self, mut body: &'a SetExpr) -> Result<Plan> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier: quantifier, right } = body {
            let operation = match op {
                SetOperator::Union => SetOperation::Union,
                SetOperator::Intersect => SetOperation::Intersect,
                SetOperator::Except | SetOperator::Minus => SetOperation::Except,
            };
            let by_name = matches!(quantifier, ByName | AllByName | DistinctByName);
            steps.push(((operation, matches!(quantifier, All | AllByName), by_name), &**right));
            body = left;
        }
        steps.reverse();
        let mut plan = self.body(body, None)?;
        for run in steps.chunk_by(|a, b| a.0 == b.0 && a.0.0 == SetOperation::Union) {
            let ((operation, all, by_name), first) = run[0];
            let mut plans = vec![plan];
            for (_, part) in run {
                plans.push(self.body(part, None)?);
                let [wanted, found] =
                    [0, plans.len() - 1].map(|index| plans[index].columns().len());
                if !by_name && wanted != found {
                    let (found, wanted) = (count(found, "column"), wanted);
                    return self.wrong(
                        *part,
                        format!("this query has {found}, but the one before has {wanted}"),
                    );
                }
            }
            let mut plans = self.aligned(plans, by_name, first)?;
            plan = if operation == SetOperation::Union {
                let columns = plans[0].columns().iter().map(Column::fresh).collect();
                let union = Plan::new(Operation::Union(columns), plans);
                if all { union } else { union.distinct() }
            } else {
                plans.remove(0).set_operation(plans.remove(0), operation, all)
            };
            plan = self.checked(plan, first)?;
        }
        Ok(plan)
    }

    /// The plans, with the same types in the same positions.
    fn aligned(&self, plans: Vec<Plan>, by_name: bool, at: &SetExpr) -> Result<Vec<Plan>> {
        let mut names: Vec<Arc<str>> = Vec::new();
        let mut positions: FxHashMap<String, usize> = FxHashMap::default();
        let mut rows: Vec<Vec<Option<Term>>> = Vec::new();
        for plan in &plans {
            let mut row = Vec::new();
            for (index, column) in plan.columns().iter().enumerate() {
                let position = match by_name {
                    true => {
                        *positions.entry(column.name.to_ascii_lowercase()).or_insert(names.len())
                    }
                    false => index,
                };
                names.extend((position == names.len()).then(|| column.name.clone()));
                row.resize(names.len(), None);
                if row[position].replace(column.term()).is_some() {
                    return self
                        .wrong(at, format!("BY NAME finds two columns named `{}`", column.name));
                }
            }
            rows.push(row);
        }
        let mut columns = Vec::new();
        for (position, name) in names.into_iter().enumerate() {
            let terms: Vec<&Term> =
                rows.iter().filter_map(|row| row.get(position)?.as_ref()).collect();
            let has_text = terms.iter().any(|term| *term.ty() == DataType::String);
            let ty = common_type(&terms).or_else(|error| match has_text {
                true => Ok(DataType::String),
                false => Err(Error::query(format!("in the column `{name}`: {}", error.message))),
            });
            columns.push(Column::new(name, self.at(at, ty)?));
        }
        let place = self.text.place(at);
        let align = |(plan, mut row): (Plan, Vec<Option<Term>>)| {
            row.resize(columns.len(), None);
            let terms = row.into_iter().zip(&columns).map(|(term, column)| {
                let term = cast(term.unwrap_or(Term::null(DataType::Null)), &column.ty)?;
                Ok((column.fresh(), place.iter().fold(term, Term::at)))
            });
            Ok(plan.project(self.at(at, terms.collect())?))
        };
        plans.into_iter().zip(rows).map(align).collect()
    }
}
