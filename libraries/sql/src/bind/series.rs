//! `range`, `generate_series` and `unnest` as tables.

use std::sync::Arc;

use spelter_table::functions::{call, cast, common_type};
use spelter_table::plan::Plan;
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Field, Interval, Result, TimeUnit, Value};
use sqlparser::ast::{Expr, Function, Select, SelectItem, TableAlias};

use super::Binder;
use super::calls::plain_arguments;
use super::joins::Relation;
use super::tensors::is_list_or_series;
use crate::rows::{Range, listed};

/// Steps on the calendar differ in length, so they are taken one by one.
const MAX_CALENDAR_STEPS: usize = 100_000;

impl<'a> Binder<'a> {
    /// As in DuckDB, an alias without a list names the one column too.
    pub(super) fn generated(
        &mut self,
        name: &str,
        args: &[&'a Expr],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let plan = match (name, args) {
            ("range" | "generate_series", _) => self.series(name, args)?,
            ("unnest", [list]) if is_list_or_series(list) && !self.reads_columns(list)? => {
                self.unnest(args)?
            }
            _ => self.tensor_rows(name, args, false)?,
        };
        let Some(alias) = alias.filter(|it| it.columns.is_empty() && plan.columns().len() == 1)
        else {
            return self.relation(plan, name, alias);
        };
        let column = vec![(name.into(), plan.columns()[0].term())];
        let mut scope = self.aliased(Some(&alias.name.value), column, [&alias.name])?;
        if !alias.name.value.eq_ignore_ascii_case(name) {
            let mut synonym = scope.entries()[0].clone();
            (synonym.name, synonym.is_synonym) = (name.into(), true);
            scope.push(synonym);
        }
        Ok((plan, scope))
    }

    /// `SELECT unnest(..)`, with no `FROM`, is the table of that name.
    pub(super) fn unnested_item(
        &mut self,
        select: &'a Select,
    ) -> Result<Option<(&'a Function, Plan)>> {
        let mut calls = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(Expr::Function(function))
            | SelectItem::ExprWithAlias { expr: Expr::Function(function), .. } => {
                Some((function, plain_arguments(function, "unnest")?))
            }
            _ => None,
        });
        // Several go side by side, as vectors.
        let found = calls.next().filter(|_| calls.next().is_none());
        let is_list = |args: &[&Expr]| !matches!(args, [only] if !is_list_or_series(only));
        let Some((function, args)) = found.filter(|it| select.from.is_empty() && is_list(&it.1))
        else {
            return Ok(None);
        };
        let plan = self.unnest(&args);
        Ok(Some((function, self.at(&function.name, plan)?)))
    }

    fn unnest(&mut self, args: &[&'a Expr]) -> Result<Plan> {
        for name in ["range", "generate_series"] {
            if let [Expr::Function(function)] = args
                && let Some(args) = plain_arguments(function, name)
            {
                let series = self.series(name, &args)?;
                let column = super::named("unnest", series.columns()[0].term());
                return Ok(series.project(vec![column]));
            }
        }
        let [list @ (Expr::Array(_) | Expr::Value(_))] = args else {
            return Err(Error::query("`unnest` takes a series, or one list, vector or matrix"));
        };
        let items = self.constants(list, "unnest")?;
        let ty = common_type(&items.iter().collect::<Vec<_>>())?;
        let values =
            items.into_iter().map(|item| self.value_as(item, &ty)).collect::<Result<_>>()?;
        Ok(listed("unnest", vec![(Field { name: "unnest".into(), ty }, values)]))
    }

    pub(super) fn value_as(&self, term: Term, ty: &DataType) -> Result<Value> {
        let term = if term.ty() == ty { term } else { cast(term, ty)? };
        Ok(self.evaluated(term)?.as_literal().cloned().unwrap_or(Value::Null))
    }

    fn series(&mut self, name: &str, args: &[&'a Expr]) -> Result<Plan> {
        let terms =
            args.iter().map(|arg| self.constant(arg, "a series")).collect::<Result<Vec<_>>>()?;
        let (zero, one) = (Term::integer(0), Term::integer(1));
        let [start, end, step] = match &terms[..] {
            [end] => [&zero, end, &one],
            [start, end] => [start, end, &one],
            [start, end, step] => [start, end, step],
            _ => {
                return Err(Error::query(format!(
                    "`{name}` takes 1 to 3 arguments, not {}",
                    args.len()
                )));
            }
        };
        let is_whole = |it: &Term| {
            matches!(it.ty(), DataType::Integer(_) | DataType::HugeInt | DataType::Null)
        };
        let zone = [start, end].into_iter().find_map(|term| match term.ty() {
            DataType::Timestamp { zone, .. } => zone.clone(),
            _ => None,
        });
        let (ty, step_type) = match step.ty() {
            _ if terms.iter().all(is_whole) => (DataType::I64, DataType::I64),
            DataType::Interval | DataType::Duration(_) | DataType::String => (
                DataType::Timestamp { unit: TimeUnit::Microsecond, zone: zone.clone() },
                DataType::Interval,
            ),
            _ => {
                return Err(Error::query(format!(
                    "`{name}` takes integers, or two timestamps and an interval"
                )));
            }
        };
        let integer =
            |term: &Term, ty| self.value_as(term.clone(), ty).map(|value| value.as_integer());
        let field = Field { name: name.into(), ty: ty.clone() };
        let (Some(start), Some(end), Some(step)) =
            (integer(start, &ty)?, integer(end, &ty)?, integer(step, &step_type)?)
        else {
            return Ok(listed(name, vec![(field, Vec::new())]));
        };
        let (length, is_even) = match Interval::unpacked(step) {
            _ if ty == DataType::I64 => (step as i64, true),
            Interval { months, days, micros } => {
                let parts = [months.into(), days.into(), micros];
                if parts.iter().any(|part| *part < 0) && parts.iter().any(|part| *part > 0) {
                    return Err(Error::query("the parts of the step have to be of one sign"));
                }
                let has_even_days = days == 0 || zone.is_none_or(|zone| &*zone == "UTC");
                ((step >> 64) as i64, months == 0 && has_even_days)
            }
        };
        if length == 0 {
            return Err(Error::query("the step cannot be zero"));
        }
        let has_end = name == "generate_series";
        if is_even {
            return Ok(Plan::scan(Arc::new(Range::new(
                field,
                [start as i64, end as i64, length],
                has_end,
            )?)));
        }
        let (mut values, mut next) = (Vec::new(), start);
        while (end - next) * i128::from(length.signum()) + i128::from(has_end) > 0 {
            if values.len() == MAX_CALENDAR_STEPS {
                return Err(Error::query(format!(
                    "the series has over {MAX_CALENDAR_STEPS} steps on the calendar"
                )));
            }
            values.push(Value::Integer(next));
            let sum = [(next, &ty), (step, &step_type)]
                .map(|(it, ty)| Term::literal(Value::Integer(it), ty.clone()));
            next = integer(&call("+", sum.into())?, &ty)?.expect("neither is null");
        }
        Ok(listed(name, vec![(field, values)]))
    }
}
