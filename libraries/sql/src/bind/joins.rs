//! `FROM`: joins of tables, and the scope that they make.
//!
//! As in DuckDB, a subquery may read the tables to its left whether or not it says `LATERAL`.

use std::sync::Arc;

use spelter::ir::{BinaryOp, deeper};
use spelter_table::functions::call;
use spelter_table::plan::{JoinKind, Plan};
use spelter_table::term::Term;
use spelter_table::{Error, Result};
use sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, NullInclusion, TableAlias, TableFactor,
    TableWithJoins,
};

use super::queries::count;
use super::scope::Scope;
use super::{Binder, Clause, asof, unit, unknown};
use crate::syntax::unsupported;

pub(super) type Relation = (Plan, Scope);

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, tables: &'a [TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = tables.split_first() else {
            return Ok((unit(), Scope::default()));
        };
        let (mut plan, mut scope) = self.joined(first)?;
        for table in rest {
            if let Some(call) = self.lateral_call(&table.relation) {
                let transduced = self.transduced_left((plan, scope), call);
                let transduced = self.at(&table.relation, transduced)?;
                (plan, scope) = self.with_joins(transduced, &table.joins)?;
                plan = self.checked(plan, &table.relation)?;
                continue;
            }
            let ((right, right_scope), left) =
                self.within(scope, Clause::default(), |it| it.joined(table))?;
            plan = self.checked(plan.join(JoinKind::Inner, right, None), &table.relation)?;
            scope = left.scope;
            scope.append(right_scope);
        }
        Ok((plan, scope))
    }

    fn joined(&mut self, tables: &'a TableWithJoins) -> Result<Relation> {
        let first = self.factor(&tables.relation)?;
        self.with_joins(first, &tables.joins)
    }

    fn with_joins(&mut self, mut left: Relation, joins: &'a [Join]) -> Result<Relation> {
        for join in joins {
            let joined = self.join(left, join);
            let (plan, scope) = self.at(&join.relation, joined)?;
            left = (self.checked(plan, &join.relation)?, scope);
        }
        Ok(left)
    }

    fn join(&mut self, (left, scope): Relation, join: &'a Join) -> Result<Relation> {
        use JoinOperator as J;
        let (kind, constraint) = match &join.join_operator {
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinKind::Inner, on),
            J::Left(on) | J::LeftOuter(on) | J::Right(on) | J::RightOuter(on) => {
                (JoinKind::Left, on)
            }
            J::FullOuter(on) => (JoinKind::Full, on),
            J::Semi(on) | J::LeftSemi(on) | J::RightSemi(on) => (JoinKind::Semi, on),
            J::Anti(on) | J::LeftAnti(on) | J::RightAnti(on) => (JoinKind::Anti, on),
            J::CrossApply | J::OuterApply => {
                return Err(unsupported("APPLY, in place of LATERAL,"));
            }
            J::AsOf { .. } => return Err(unsupported("MATCH_CONDITION")),
            J::StraightJoin(_) => return Err(unsupported("STRAIGHT_JOIN")),
            J::ArrayJoin | J::LeftArrayJoin | J::InnerArrayJoin => {
                return Err(unsupported("ARRAY JOIN"));
            }
        };
        let is_swapped = matches!(
            join.join_operator,
            J::Right(_) | J::RightOuter(_) | J::RightSemi(_) | J::RightAnti(_)
        );
        let ((right, mut right_scope), level) =
            self.within(scope, Clause::default(), |this| this.factor(&join.relation))?;
        if level.reads > 0 && (is_swapped || kind == JoinKind::Full) {
            return Err(Error::query(
                "the right side of a RIGHT or FULL join cannot read its left",
            ));
        }
        let is_asof = join.global;
        if level.reads > 0 && is_asof {
            return Err(Error::query("the right side of an ASOF join cannot read its left"));
        }
        let mut scope = level.scope;
        let keeps_one_side = matches!(kind, JoinKind::Semi | JoinKind::Anti);
        let kept =
            keeps_one_side.then(|| if is_swapped { right_scope.clone() } else { scope.clone() });

        let pairs = self.paired(constraint, &scope, &right_scope)?;
        let mut compared = Vec::new();
        for [left, right] in pairs {
            let bare = |scope: &Scope, index: usize| scope.entries()[index].bare.clone();
            let (Some(a), Some(b)) = (bare(&scope, left), bare(&right_scope, right)) else {
                continue;
            };
            compared.push((a.clone(), BinaryOp::Eq, b.clone()));
            let merged = match kind {
                JoinKind::Full => call("coalesce", vec![a, b])?,
                _ if is_swapped => b,
                _ => a,
            };
            scope.set_bare(left, Some(merged));
            right_scope.set_bare(right, None);
        }
        scope.append(right_scope);
        if is_asof {
            if let JoinConstraint::On(on) = constraint {
                let (found, level) =
                    self.within(scope, Clause::Rows("ON"), |this| this.comparisons(on, &right))?;
                (compared, scope) = (found, level.scope);
            } else if let Some((_, op, _)) = compared.last_mut() {
                *op = BinaryOp::Ge;
            }
            let plan = left.join_nearest(kind, right, asof::nearest(compared)?);
            return Ok((plan, kept.unwrap_or(scope)));
        }
        let tests = compared.into_iter().map(|(a, _, b)| call("=", vec![a, b]));
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let mut condition = (!tests.is_empty()).then(|| Term::all(tests));
        if let JoinConstraint::On(expr) = constraint {
            let (term, level) =
                self.within(scope, Clause::Rows("ON"), |this| this.predicate(expr))?;
            (condition, scope) = (Some(term), level.scope);
        }
        if condition.is_none() && !matches!(join.join_operator, J::CrossJoin(_)) {
            return Err(Error::query(match constraint {
                JoinConstraint::Natural => {
                    "the two sides of the NATURAL join have no column in common"
                }
                _ => "this join needs ON or USING; for all pairs of rows, write CROSS JOIN",
            }));
        }
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        Ok((left.join(kind, right, condition), kept.unwrap_or(scope)))
    }

    /// The entries that `USING` or `NATURAL` sets equal.
    fn paired(
        &self,
        constraint: &JoinConstraint,
        left: &Scope,
        right: &Scope,
    ) -> Result<Vec<[usize; 2]>> {
        let pair = |name: &str| -> Result<[usize; 2]> {
            let find = |scope: &Scope, side: &str| {
                let known = scope.starred().map(|(entry, _)| &*entry.name);
                scope
                    .find(None, name)?
                    .ok_or_else(|| unknown(&format!("column on the {side} named"), name, known))
            };
            Ok([find(left, "left")?, find(right, "right")?])
        };
        match constraint {
            JoinConstraint::Using(names) => {
                let pair = |name: &sqlparser::ast::ObjectName| match &name.0[..] {
                    [only] => pair(only.as_ident().map_or("", |name| &name.value)),
                    _ => {
                        Err(Error::query("USING takes the names of columns, without their tables"))
                    }
                };
                names.iter().map(|name| self.at(name, pair(name))).collect()
            }
            JoinConstraint::Natural => {
                let names = left.starred().map(|(entry, _)| &*entry.name);
                names.filter(|name| !matches!(right.find(None, name), Ok(None))).map(pair).collect()
            }
            JoinConstraint::UsingAlias(..) => Err(unsupported("USING with an alias")),
            JoinConstraint::On(_) | JoinConstraint::None => Ok(Vec::new()),
        }
    }

    pub(super) fn factor(&mut self, factor: &'a TableFactor) -> Result<Relation> {
        let relation = self.context.count(1).and_then(|()| deeper(|| self.unplaced_factor(factor)));
        self.at(factor, relation)
    }

    fn unplaced_factor(&mut self, factor: &'a TableFactor) -> Result<Relation> {
        let (plan, name, alias) = match factor {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                return Err(unsupported("TABLESAMPLE"));
            }
            TableFactor::Table { with_ordinality: true, name, alias, args: Some(args), .. }
                if name.to_string().eq_ignore_ascii_case("unnest") =>
            {
                return self.numbered_items(&args.args, alias.as_ref());
            }
            TableFactor::Table { with_ordinality: true, .. }
            | TableFactor::Function { with_ordinality: true, .. } => {
                return Err(unsupported("WITH ORDINALITY"));
            }
            TableFactor::Table { with_hints, .. } if !with_hints.is_empty() => {
                return Err(unsupported("a table hint"));
            }
            TableFactor::Table { name, alias, args: Some(args), .. } => {
                return self.table_function(name, &args.args, alias.as_ref());
            }
            TableFactor::Function { name, args, alias, .. } => {
                return self.table_function(name, args, alias.as_ref());
            }
            TableFactor::TableFunction { expr, alias } => {
                return self.wrapped_call(expr, alias.as_ref());
            }
            TableFactor::Table { name, alias, args: None, .. } => {
                let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
                let (plan, name) = self.named_table(&parts)?;
                (plan, name, alias)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                (self.query(subquery)?, "unnamed_subquery", alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let (plan, scope) = self.joined(table_with_joins)?;
                let Some(alias) = alias else { return Ok((plan, scope)) };
                // A merged column has to be made before an outer join can set it to null.
                let columns = scope
                    .starred()
                    .map(|(entry, term)| super::named(entry.name.clone(), term.clone()));
                return self.relation(plan.project(columns.collect()), "", Some(alias));
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null: keys,
                alias,
            } => {
                let on = (&value_column[..], value_source);
                (self.pivot(table, aggregate_functions, on, keys.as_ref())?, "pivot", alias)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let keeps_nulls = *null_inclusion == Some(NullInclusion::IncludeNulls);
                (self.unpivot(table, (name, value), columns, keeps_nulls)?, "unpivot", alias)
            }
            TableFactor::JsonTable { .. } => return Err(unsupported("JSON_TABLE")),
            TableFactor::OpenJsonTable { .. } => return Err(unsupported("OPENJSON")),
            TableFactor::XmlTable { .. } => return Err(unsupported("XMLTABLE")),
            _ => return Err(unsupported("this kind of table")),
        };
        self.relation(plan, name, alias.as_ref())
    }

    /// `name` is the table's if it has no alias.
    pub(super) fn relation(
        &self,
        plan: Plan,
        name: &str,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let Some(alias) = alias else {
            let scope = Scope::of_columns(Some(name), plan.columns());
            return Ok((plan, scope));
        };
        let columns = plan.columns().iter().map(|column| (column.name.clone(), column.term()));
        let scope =
            self.aliased(Some(&alias.name.value), columns.collect(), self.column_aliases(alias)?)?;
        Ok((plan, scope))
    }

    pub(super) fn column_aliases<'t>(
        &self,
        alias: &'t TableAlias,
    ) -> Result<impl Iterator<Item = &'t Ident> + use<'t>> {
        let has_types = alias.columns.iter().any(|column| column.data_type.is_some());
        self.refuse(&alias.name, &[(has_types, "a type in a list of aliases")])?;
        Ok(alias.columns.iter().map(|column| &column.name))
    }

    pub(super) fn aliased<'i>(
        &self,
        table: Option<&str>,
        mut columns: Vec<(Arc<str>, Term)>,
        names: impl IntoIterator<Item = &'i Ident>,
    ) -> Result<Scope> {
        for (index, name) in names.into_iter().enumerate() {
            if index == columns.len() {
                return self.wrong(
                    name,
                    format!("there are more names than the {}", count(index, "column")),
                );
            }
            columns[index].0 = name.value.as_str().into();
        }
        Ok(Scope::new(table, columns))
    }
}
