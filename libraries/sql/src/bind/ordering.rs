//! What happens to a query's columns last: `DISTINCT`, `ORDER BY` and `LIMIT`.

use rustc_hash::FxHashMap;
use spelter::ir::BinaryOp;
use spelter_table::functions::cast;
use spelter_table::plan::{Operation, Plan, SortKey, WindowFunction};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Result};
use sqlparser::ast::{
    Expr, LimitClause, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, OrderBySort, Query, Value,
};

use super::expressions::unnested;
use super::queries::count;
use super::{Binder, named};
use crate::syntax::column_name;

pub(super) struct Output {
    /// Those of the result, and then those that are only there to sort or tell apart by.
    columns: Vec<(Column, Term)>,
    shown: usize,
    positions: FxHashMap<Term, usize>,
    /// The rows come from other queries, whose items may be named as they were written there.
    pub is_combined: bool,
    pub is_distinct: bool,
    distinct_on: Vec<usize>,
    order: Vec<(usize, OrderByOptions)>,
}

fn sort_key(term: Term, options: &OrderByOptions) -> SortKey {
    let descending = options.sort == Some(OrderBySort::Desc);
    SortKey { term, descending, nulls_first: options.nulls_first.unwrap_or(false) }
}

impl Output {
    pub fn new(columns: Vec<(Column, Term)>) -> Output {
        Output {
            shown: columns.len(),
            columns,
            positions: FxHashMap::default(),
            is_combined: false,
            is_distinct: false,
            distinct_on: Vec::new(),
            order: Vec::new(),
        }
    }

    fn position(&mut self, term: Term) -> usize {
        if self.positions.is_empty() {
            self.positions.extend(self.columns.iter().map(|(_, term)| term.clone()).zip(0..));
        }
        *self.positions.entry(term).or_insert_with_key(|term| {
            self.columns.push(named("key", term.clone()));
            self.columns.len() - 1
        })
    }

    /// The column of this name, unless there are several that differ.
    fn named(&self, name: &str) -> Option<usize> {
        let columns = self.columns[..self.shown].iter().enumerate();
        let mut found = columns.filter(|(_, (column, _))| column.name.eq_ignore_ascii_case(name));
        let (index, (_, first)) = found.next()?;
        found.all(|(_, (_, term))| term == first).then_some(index)
    }

    pub fn plan(self, input: Plan) -> Plan {
        let has_hidden = self.columns.len() > self.shown;
        let mut plan = input.project(self.columns);
        let mut distinct_on = self.distinct_on;
        match (self.is_distinct, has_hidden) {
            (true, true) => distinct_on = (0..self.shown).collect(),
            (true, false) => plan = plan.distinct(),
            (false, _) => {}
        }
        let columns = plan.columns().to_vec();
        let keys =
            self.order.iter().map(|(index, options)| sort_key(columns[*index].term(), options));
        let keys: Vec<SortKey> = keys.collect();
        if !distinct_on.is_empty() {
            let partition = distinct_on.iter().map(|index| columns[*index].term()).collect();
            let number = Column::new("row_number", DataType::I64);
            let is_first = number.term().compare(BinaryOp::Eq, Term::integer(1));
            let functions = vec![(number, WindowFunction::RowNumber)];
            let window = Operation::Window { partition, order: keys.clone(), functions };
            plan = Plan::new(window, [plan]).filter(is_first);
        }
        if !keys.is_empty() {
            plan = Plan::new(Operation::Sort { keys, limit: None }, [plan]);
        }
        if plan.columns().len() > self.shown { plan.select(&columns[..self.shown]) } else { plan }
    }
}

impl<'a> Binder<'a> {
    /// For a window or an aggregate, where a number is no ordinal.
    pub(super) fn sort_keys(&mut self, keys: &'a [OrderByExpr]) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| Ok(sort_key(self.expr(&key.expr)?, &key.options))).collect()
    }

    /// The column that an integer stands for, from 0.
    pub(super) fn ordinal(
        &self,
        expr: &Expr,
        columns: usize,
        clause: &str,
    ) -> Result<Option<usize>> {
        let Expr::Value(value) = unnested(expr) else { return Ok(None) };
        let Value::Number(digits, _) = &value.value else { return Ok(None) };
        match digits.parse::<i128>() {
            Ok(number) if (1..=columns as i128).contains(&number) => Ok(Some(number as usize - 1)),
            Ok(_) => self.wrong(
                expr,
                format!("{clause} {digits}, but the query has {}", count(columns, "column")),
            ),
            Err(_) => Ok(None),
        }
    }

    /// Here a name means a column of the result before one of the tables.
    fn output_position(
        &mut self,
        expr: &'a Expr,
        output: &mut Output,
        clause: &str,
    ) -> Result<usize> {
        let position = match unnested(expr) {
            Expr::Identifier(name) => {
                self.alias(self.levels.len() - 1, &name.value).or_else(|| output.named(&name.value))
            }
            Expr::Value(value) => match self.ordinal(expr, output.shown, clause)? {
                None if matches!(
                    value.value,
                    Value::SingleQuotedString(_) | Value::Placeholder(_)
                ) =>
                {
                    return self.wrong(
                        expr,
                        format!("{clause} a constant has no effect; a name goes in double quotes"),
                    );
                }
                position => position,
            },
            Expr::CompoundIdentifier(parts) if output.is_combined => {
                output.named(&parts[parts.len() - 1].value)
            }
            _ if output.is_combined => output.named(&column_name(expr, self.text)),
            _ => None,
        };
        position.map_or_else(|| Ok(output.position(self.expr(expr)?)), Ok)
    }

    pub(super) fn distinct_on(&mut self, exprs: &'a [Expr], output: &mut Output) -> Result<()> {
        for expr in exprs {
            let position = self.output_position(expr, output, "DISTINCT ON")?;
            output.distinct_on.push(position);
        }
        Ok(())
    }

    pub(super) fn order_by(
        &mut self,
        order_by: Option<&'a OrderBy>,
        output: &mut Output,
    ) -> Result<()> {
        match order_by.map(|order_by| &order_by.kind) {
            Some(OrderByKind::All(options)) => {
                output.order = (0..output.shown).map(|index| (index, options.clone())).collect();
            }
            Some(OrderByKind::Expressions(keys)) => {
                for key in keys {
                    let position = self.output_position(&key.expr, output, "ORDER BY")?;
                    output.order.push((position, key.options.clone()));
                }
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn limit(&mut self, query: &'a Query, plan: Plan) -> Result<Plan> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let mut count = self.row_count(limit, "LIMIT")?;
        if let Some(fetch) = &query.fetch {
            let features = [
                (fetch.percent, "FETCH with PERCENT"),
                (fetch.with_ties, "FETCH WITH TIES"),
                (limit.is_some(), "FETCH beside LIMIT"),
            ];
            self.refuse(query, &features)?;
            count = if fetch.quantity.is_some() {
                self.row_count(fetch.quantity.as_ref(), "FETCH")?
            } else {
                Some(1)
            };
        }
        Ok(match (self.row_count(offset, "OFFSET")?.unwrap_or(0), count) {
            (0, None) => plan,
            (offset, count) => Plan::new(Operation::Limit { offset, count }, [plan]),
        })
    }

    /// A null is as if there were no clause.
    fn row_count(&mut self, expr: Option<&'a Expr>, clause: &'static str) -> Result<Option<u64>> {
        let Some(expr) = expr else { return Ok(None) };
        let term = cast(self.constant(expr, clause)?, &DataType::I64);
        let term = self.at(expr, term.and_then(|term| self.evaluated(term)))?;
        match term.as_literal().and_then(spelter_table::Value::as_integer) {
            Some(..0) => self.wrong(expr, format!("{clause} cannot be negative")),
            count => Ok(count.map(|count| count as u64)),
        }
    }
}
