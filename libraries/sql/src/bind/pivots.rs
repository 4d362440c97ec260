//! `PIVOT`, as aggregates that each take the rows of one value, and `UNPIVOT`, as a cross join.

use spelter_table::functions::{call, display};
use spelter_table::plan::{JoinKind, Operation, Plan, SortKey};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Field, Result, Table, Value};
use sqlparser::ast::{Expr, ExprWithAlias, Ident, PivotValueSource, TableFactor};

use super::calls::Call;
use super::expressions::text;
use super::{Binder, Clause, named};
use crate::rows::listed;
use crate::syntax::{column_name, unsupported};

const MAX_COLUMNS: usize = 1000;

impl<'a> Binder<'a> {
    /// Binds something that reads the columns of `table`. It is given the plan and those.
    fn over_table<T>(
        &mut self,
        table: &'a TableFactor,
        bind: impl FnOnce(&mut Self, Plan, Vec<(Column, Term)>) -> Result<T>,
    ) -> Result<T> {
        let ((plan, scope), outer) = self.watching(|this| this.factor(table))?;
        if outer.is_some() {
            return Err(unsupported("a pivot of rows that depend on the query around it"));
        }
        let columns = scope.starred().map(|(entry, term)| named(entry.name.clone(), term.clone()));
        let columns = columns.collect();
        Ok(self.within(scope, Clause::Rows("a pivot"), |this| bind(this, plan, columns))?.0)
    }

    pub(super) fn pivot(
        &mut self,
        table: &'a TableFactor,
        aggregates: &'a [ExprWithAlias],
        (on, source): (&'a [Expr], &'a PivotValueSource),
        keys: Option<&'a Expr>,
    ) -> Result<Plan> {
        let [on] = on else { return Err(unsupported("PIVOT on several columns")) };
        self.over_table(table, |this, plan, mut columns| {
            let on = this.expr(on)?;
            let mut read = vec![on.clone()];
            let (mut folds, mut cells) = (Vec::new(), Vec::new());
            for (label, value) in this.pivot_values(&plan, &on, source)? {
                let test = call("is_not_distinct_from", vec![on.clone(), value])?;
                for ExprWithAlias { expr, alias } in aggregates {
                    let Expr::Function(function) = expr else {
                        unreachable!("it was parsed as one")
                    };
                    let call = Call::new(function)?;
                    let aggregate = this.bind_aggregate(&call)?.only_where(test.clone());
                    let cell = aggregate.value(&mut |fold, ty| {
                        read.extend(fold.args.iter().chain(&fold.filter).cloned());
                        folds.push((Column::new("cell", ty), fold));
                        folds[folds.len() - 1].0.term()
                    });
                    let name = match alias {
                        Some(alias) => format!("{label}_{}", alias.value),
                        None if aggregates.len() == 1 => label.clone(),
                        None => format!("{label}_{}", column_name(expr, this.text)),
                    };
                    cells.push(named(name, this.at(expr, cell)?));
                }
            }
            match keys {
                None => columns.retain(|(_, term)| !is_read(term, &read)),
                Some(Expr::Array(keys)) => {
                    columns =
                        keys.elem.iter().map(|it| this.named_column(it)).collect::<Result<_>>()?;
                }
                Some(_) => return Err(unsupported("DEFAULT ON NULL")),
            }
            let outputs = Column::passed(columns.iter().map(|it| &it.0)).into_iter().chain(cells);
            let outputs = outputs.collect();
            Ok(plan.group(columns, folds).project(outputs))
        })
    }

    fn named_column(&mut self, expr: &'a Expr) -> Result<(Column, Term)> {
        match expr {
            Expr::Identifier(name) => Ok(named(name.value.as_str(), self.expr(expr)?)),
            _ => self.wrong(expr, "a pivot takes the name of a column here"),
        }
    }

    /// Each value with the name of its column. Unless they are listed, a query finds them now.
    fn pivot_values(
        &mut self,
        plan: &Plan,
        on: &Term,
        source: &'a PivotValueSource,
    ) -> Result<Vec<(String, Term)>> {
        let label = |value: &Term| match value.as_literal() {
            Some(literal) if !literal.is_null() => display(literal, value.ty()),
            _ => "NULL".into(),
        };
        let values = match source {
            PivotValueSource::List(items) => {
                let value = |ExprWithAlias { expr, alias }: &'a ExprWithAlias| {
                    let value = match expr {
                        Expr::Identifier(word) => text(&word.value),
                        _ => self.constant(expr, "PIVOT")?,
                    };
                    Ok((alias.as_ref().map_or_else(|| label(&value), |it| it.value.clone()), value))
                };
                return items.iter().map(value).collect();
            }
            PivotValueSource::Any(order) if order.is_empty() => {
                let present = plan.clone().filter(on.clone().is_null().negated());
                present.project(vec![named("value", on.clone())]).distinct()
            }
            _ => return Err(unsupported("this kind of list in PIVOT")),
        };
        let key =
            SortKey { term: values.columns()[0].term(), descending: false, nulls_first: false };
        let first = Operation::Sort { keys: vec![key], limit: Some(MAX_COLUMNS as u64 + 1) };
        let found = Table::from_plan(Plan::new(first, [values]));
        let found = found.whole(&self.context.session.settings)?;
        if found.len() > MAX_COLUMNS {
            return Err(Error::query(format!("PIVOT finds over {MAX_COLUMNS} values")));
        }
        let values =
            (0..found.len()).map(|row| Term::literal(found.columns()[0].get(row), on.ty().clone()));
        Ok(values.map(|value| (label(&value), value)).collect())
    }

    pub(super) fn unpivot(
        &mut self,
        table: &'a TableFactor,
        (name, value): (&Ident, &Expr),
        items: &'a [ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Plan> {
        let Expr::Identifier(value) = value else {
            return Err(unsupported("UNPIVOT into several columns"));
        };
        self.over_table(table, |this, plan, mut columns| {
            let (mut labels, mut read) = (Vec::new(), Vec::new());
            for ExprWithAlias { expr, alias } in items {
                let (column, term) = this.named_column(expr)?;
                labels.push(Value::text(alias.as_ref().map_or(&*column.name, |it| &it.value)));
                read.push(term);
            }
            let field = |ty| Field { name: "item".into(), ty };
            let numbers = (0..items.len() as i128).map(Value::Integer).collect();
            let fields = vec![(field(DataType::I64), numbers), (field(DataType::String), labels)];
            let items = listed("unpivot", fields);
            let [number, label] = [0, 1].map(|at| items.columns()[at].term());
            let mut arms = Vec::new();
            for (term, at) in read.iter().zip(0..) {
                arms.extend([call("=", vec![number.clone(), Term::integer(at)])?, term.clone()]);
            }
            let value = named(value.value.as_str(), call("case", arms)?);
            let is_kept = (!keeps_nulls).then(|| value.0.term().is_null().negated());
            columns.retain(|(_, term)| !is_read(term, &read));
            columns.extend([named(name.value.as_str(), label), value]);
            let rows = plan.join(JoinKind::Inner, items, None).project(columns);
            Ok(is_kept.into_iter().fold(rows, Plan::filter))
        })
    }
}

fn is_read(column: &Term, readers: &[Term]) -> bool {
    let own = column.columns();
    readers.iter().any(|term| term.columns().iter().any(|it| own.contains(it)))
}
