//! The columns of `CREATE TABLE`, and the rows of `INSERT` as those columns.

use spelter_table::functions::cast;
use spelter_table::plan::{Operation, Plan};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Field, Result};
use sqlparser::ast::{Ident, Query, SetExpr};

use super::queries::count;
use super::scope::Scope;
use super::types::data_type;
use super::{Binder, unknown};
use crate::stored::{Rule, Stored};
use crate::syntax::{ColumnDefinition, Text, unsupported};

/// No column may be named twice.
pub(crate) fn column_positions(
    names: &[Ident],
    columns: &[Column],
    text: &Text,
) -> Result<Vec<usize>> {
    let scope = Scope::of_columns(None, columns);
    let mut is_taken = vec![false; columns.len()];
    let mut position = |name: &str| {
        let missing = || unknown("column", name, columns.iter().map(|column| &*column.name));
        let position = scope.find(None, name)?.ok_or_else(missing)?;
        match std::mem::replace(&mut is_taken[position], true) {
            true => Err(Error::query(format!("the column `{name}` is named twice"))),
            false => Ok(position),
        }
    };
    names
        .iter()
        .map(|name| position(&name.value).map_err(|error| text.locate(error, name)))
        .collect()
}

impl<'a> Binder<'a> {
    pub fn column_definitions(
        &self,
        columns: &[ColumnDefinition],
    ) -> Result<(Vec<Field>, Vec<Rule>)> {
        let (mut fields, mut rules) = (Vec::new(), Vec::new());
        let mut names = rustc_hash::FxHashSet::default();
        for ColumnDefinition { name, ty, default, is_required } in columns {
            if !names.insert(name.value.to_ascii_lowercase()) {
                return self.wrong(name, format!("there are two columns named `{}`", name.value));
            }
            let ty = self.at(name, data_type(ty))?;
            let default = default.as_ref().map(|span| self.text.of(span).to_string());
            let rule = Rule { is_required: *is_required, default };
            self.at(name, self.default(&rule, &ty))?;
            fields.push(Field { name: name.value.as_str().into(), ty });
            rules.push(rule);
        }
        if fields.is_empty() {
            return Err(Error::query("a table needs a column"));
        }
        Ok((fields, rules))
    }

    /// It is bound by each insert, as it may read the clock.
    fn default(&self, rule: &Rule, ty: &DataType) -> Result<Term> {
        let Some(written) = &rule.default else { return Ok(Term::null(ty.clone())) };
        self.stored_query(&format!("SELECT {written} AS \"default\""), |binder, query| {
            let plan = binder.query(query)?;
            let Operation::Project(terms) = plan.operation() else {
                unreachable!("it has one item")
            };
            let term = terms[0].1.clone();
            if term.has_subquery() || !term.columns().is_empty() {
                return Err(unsupported("a subquery or an aggregate in DEFAULT"));
            }
            cast(term, ty)
        })
    }

    pub fn inserted(
        &mut self,
        table: &Stored,
        names: &[Ident],
        by_name: bool,
        query: &'a Query,
    ) -> Result<Plan> {
        let defaults =
            table.columns().iter().zip(&table.rules).map(|(it, rule)| self.default(rule, &it.ty));
        let mut terms = defaults.collect::<Result<Vec<Term>>>()?;
        let mut positions = column_positions(names, table.columns(), self.text)?;
        if names.is_empty() {
            positions = (0..terms.len()).collect();
        }
        let is_plain = query.with.is_none()
            && query.order_by.is_none()
            && query.limit_clause.is_none()
            && query.fetch.is_none()
            && query.for_clause.is_none()
            && query.locks.is_empty();
        let plan = match &*query.body {
            SetExpr::Values(values) if is_plain && !by_name => {
                let defaults: Vec<Term> = positions.iter().map(|at| terms[*at].clone()).collect();
                self.values(values, Some(&defaults))?
            }
            _ => self.query(query)?,
        };
        if by_name {
            let names: Vec<Ident> = plan.columns().iter().map(|it| Ident::new(&*it.name)).collect();
            positions = self.at(query, column_positions(&names, table.columns(), self.text))?;
        }
        if plan.columns().len() != positions.len() {
            let (found, wanted) = (count(plan.columns().len(), "column"), positions.len());
            return self.wrong(query, format!("the query has {found}, but needs {wanted}"));
        }
        let place = self.text.place(query);
        for (position, column) in positions.into_iter().zip(plan.columns()) {
            let term = self.at(query, cast(column.term(), terms[position].ty()))?;
            terms[position] = place.iter().fold(term, Term::at);
        }
        Ok(plan.project(table.columns().iter().map(Column::fresh).zip(terms).collect()))
    }
}
