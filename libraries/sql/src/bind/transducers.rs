//! Transducers in `FROM`: on a table that is their argument, on the tables to their left, or on none.

use spelter_table::plan::{Plan, SortKey};
use spelter_table::term::{Column, Term};
use spelter_table::transducer::Constant;
use spelter_table::{Error, Result, Transducer};
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    OrderByExpr, TableAlias, TableFactor, WindowType,
};

use super::joins::Relation;
use super::queries::count;
use super::scope::{Entry, Scope};
use super::{Binder, Clause, named, table_name, unknown};
use crate::Callable;
use crate::syntax::{Input, Rows, unsupported};

/// Each has its name, if it is given one.
type Written<'a> = Vec<(Option<&'a Ident>, &'a Expr)>;

/// What a transducer is run on.
#[derive(Default)]
pub(super) struct Feed {
    pub rows: Option<Plan>,
    pub args: Vec<Term>,
    pub partition: Vec<(Column, Term)>,
    pub order: Vec<SortKey>,
}

pub(super) fn written(args: &[FunctionArg]) -> Result<Written<'_>> {
    let one = |arg| match arg {
        &FunctionArg::Named { ref name, arg: FunctionArgExpr::Expr(ref value), .. } => {
            Ok((Some(name), value))
        }
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                if let Expr::Identifier(name) = &**left =>
            {
                (Some(name), &**right)
            }
            _ => (None, expr),
        }),
        _ => Err(Error::query("a transducer cannot take `*`")),
    };
    args.iter().map(one).collect()
}

impl<'a> Binder<'a> {
    /// `runs(TABLE stock PARTITION BY symbol ORDER BY day, 2)`, or `source(10)`.
    pub(super) fn transduced(
        &mut self,
        name: &str,
        transducer: &Transducer,
        args: &'a [FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let mut args = written(args)?;
        let table = self.table_among(name, &mut args, !transducer.inputs().is_empty())?;
        let feed = match table.and_then(|table| Some((table, Input::of(table)?))) {
            Some((table, input)) => {
                let feed = self.fed(input).and_then(|(feed, scope)| {
                    Ok(Feed { args: matched(name, transducer, &scope, &feed)?, ..feed })
                });
                self.at(table, feed)?
            }
            None if transducer.inputs().is_empty() => Feed::default(),
            None => {
                let form = format!("{name}(TABLE t PARTITION BY .. ORDER BY ..)");
                return Err(Error::query(format!("`{name}` needs a table, as in {form}")));
            }
        };
        let plan = self.applied(transducer, feed, args)?;
        self.relation(plan, name, alias)
    }

    /// Takes out the argument that is marked as a table, or else the first if one `is_needed`.
    pub(super) fn table_among(
        &self,
        name: &str,
        args: &mut Written<'a>,
        is_needed: bool,
    ) -> Result<Option<&'a Expr>> {
        let is_marked = |(_, arg): &(_, &Expr)| matches!(arg, Expr::Function(function) if Input::marked(function).is_some());
        let at = args.iter().position(is_marked).or((is_needed && !args.is_empty()).then_some(0));
        let table = at.map(|at| args.remove(at).1);
        match args.iter().find(|arg| is_marked(arg)) {
            Some((_, second)) => self.wrong(*second, format!("`{name}` takes only one table")),
            None => Ok(table),
        }
    }

    /// It has no arguments yet. The scope has the table's columns.
    pub(super) fn fed(&mut self, input: Input<'a>) -> Result<(Feed, Scope)> {
        let (feed, outer) = self.watching(|this| {
            let (rows, table) = match &input.rows {
                Rows::Named(parts) => this.named_table(parts)?,
                Rows::Quoted(name) => this.table_called(name, true, true)?,
                Rows::Query(query) => (this.query(query)?, "unnamed_subquery"),
            };
            let scope = Scope::of_columns(Some(table), rows.columns());
            this.arranged((rows, scope), input.partition, input.order)
        })?;
        outer.map_or(Ok(feed), |_| Err(correlated()))
    }

    fn arranged(
        &mut self,
        (rows, scope): Relation,
        partition: &'a [Expr],
        order: &'a [OrderByExpr],
    ) -> Result<(Feed, Scope)> {
        let mut keys = partition.iter().chain(order.iter().map(|key| &key.expr));
        if let Some(key) = keys.find(|key| matches!(key, Expr::Value(_))) {
            return self.wrong(key, "a transducer's key cannot be a constant; name a column");
        }
        let ((partition, order), level) =
            self.within(scope, Clause::Rows("a transducer's keys"), |this| {
                let key = |expr: &'a Expr| {
                    let term = this.expr(expr)?;
                    let own = term.as_column().map(|column| column.name.clone());
                    let spelled = || crate::syntax::column_name(expr, this.text).into();
                    Ok(named(own.unwrap_or_else(spelled), term))
                };
                let partition = partition.iter().map(key).collect::<Result<_>>()?;
                Ok((partition, this.sort_keys(order)?))
            })?;
        Ok((Feed { rows: Some(rows), args: Vec::new(), partition, order }, level.scope))
    }

    pub(super) fn passed_constant(
        &mut self,
        name: Option<&Ident>,
        expr: &'a Expr,
    ) -> Result<Constant> {
        let term = self.constant(expr, "a transducer's argument")?;
        let value = term.as_literal().expect("it is a constant").clone();
        Ok((name.map(|it| it.value.clone()), value, term.ty().clone()))
    }

    /// Its columns are the partition's keys that no output is named after, and then the outputs.
    pub(super) fn applied(
        &mut self,
        transducer: &Transducer,
        feed: Feed,
        args: Written<'a>,
    ) -> Result<Plan> {
        let constants = args.into_iter().map(|(name, expr)| self.passed_constant(name, expr));
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let Feed { rows, args, partition, order } = feed;
        let keys = partition.len();
        let plan = transducer.apply(rows, args, partition, order, &constants)?;
        let (keys, outputs) = plan.columns().split_at(keys);
        let is_shown =
            |key: &&Column| !outputs.iter().any(|it| it.name.eq_ignore_ascii_case(&key.name));
        let shown = keys.iter().filter(is_shown).chain(outputs);
        Ok(plan.clone().project(shown.map(|it| (it.clone(), it.term())).collect()))
    }

    /// `TABLE(call)`, with nothing to its left that it reads.
    pub(super) fn wrapped_call(
        &mut self,
        expr: &'a Expr,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        match expr {
            Expr::Function(Function {
                name, args: FunctionArguments::List(list), over, ..
            }) => match over {
                None => self.table_function(name, &list.args, alias),
                Some(_) => self.wrong(
                    expr,
                    "with OVER, TABLE(..) calls a transducer on the tables before it and a comma",
                ),
            },
            _ => self.wrong(expr, "in FROM, TABLE(..) holds a call"),
        }
    }

    /// The parts of `TABLE(runs(day, price) OVER (..))`, if this is a transducer that takes columns.
    pub(super) fn lateral_call(&self, factor: &'a TableFactor) -> Option<LateralCall<'a>> {
        let TableFactor::TableFunction { expr: Expr::Function(function), alias } = factor else {
            return None;
        };
        let name = table_name(&function.name, self.text).ok()?;
        let (Callable::Transducer(transducer), FunctionArguments::List(list)) =
            (self.context.callable(name)?, &function.args)
        else {
            return None;
        };
        let args = written(&list.args).ok()?;
        let is_table = |(_, arg): &(_, &Expr)| match arg {
            Expr::Function(function) => Input::marked(function).is_some(),
            _ => matches!(arg, Expr::Subquery(_)),
        };
        let has_table = args.first().is_some_and(is_table);
        let takes_columns =
            function.over.is_some() || !has_table && !transducer.inputs().is_empty();
        takes_columns.then_some(LateralCall { name, transducer, function, args, alias })
    }

    /// Snowflake's form. Of the tables to its left only the partition's keys remain.
    pub(super) fn transduced_left(
        &mut self,
        left: Relation,
        call: LateralCall<'a>,
    ) -> Result<Relation> {
        let LateralCall { name, transducer, function, mut args, alias } = call;
        let (partition, order) = match &function.over {
            None => (&[][..], &[][..]),
            Some(WindowType::WindowSpec(spec))
                if spec.window_name.is_none() && spec.window_frame.is_none() =>
            {
                (&spec.partition_by[..], &spec.order_by[..])
            }
            Some(_) => return Err(unsupported("a frame or a named window for a transducer")),
        };
        let wanted = transducer.inputs().len();
        let given = args.iter().take(wanted).take_while(|arg| arg.0.is_none()).count();
        if given < wanted {
            return Err(Error::query(format!("`{name}` takes {}", inputs_of(transducer))));
        }
        let columns: Vec<&Expr> = args.drain(..wanted).map(|arg| arg.1).collect();
        let ((feed, scope), outer) = self.watching(|this| {
            let (feed, scope) = this.arranged(left, partition, order)?;
            let clause = Clause::Rows("a transducer's arguments");
            let (args, level) = this.within(scope, clause, |this| this.exprs(columns))?;
            Ok((Feed { args, ..feed }, level.scope))
        })?;
        if outer.is_some() {
            return Err(correlated());
        }
        let keys = feed.partition.clone();
        let (plan, mut result) = {
            let plan = self.applied(transducer, feed, args)?;
            self.relation(plan, name, alias.as_ref())?
        };
        for (key, term) in keys {
            let old = scope.entries().iter().find(|entry| entry.term == term);
            let new = plan.columns().iter().find(|it| it.name.eq_ignore_ascii_case(&key.name));
            if let (Some(old), Some(new)) = (old, new) {
                let mut synonym: Entry = old.clone();
                (synonym.term, synonym.bare, synonym.is_synonym) = (new.term(), None, true);
                result.push(synonym);
            }
        }
        Ok((plan, result))
    }
}

pub(super) struct LateralCall<'a> {
    name: &'a str,
    transducer: &'a Transducer,
    function: &'a Function,
    args: Written<'a>,
    alias: &'a Option<TableAlias>,
}

fn correlated() -> Error {
    unsupported("a transducer on rows that depend on the query around it")
}

fn inputs_of(transducer: &Transducer) -> String {
    let names: Vec<&str> = transducer.inputs().iter().map(|input| &*input.name).collect();
    format!("{} ({})", count(names.len(), "column"), names.join(", "))
}

/// A column for each input: the one of its name, or else the next of those that are left over.
/// That has to leave no choice, once the keys of the partition and then of the order are set aside.
fn matched(name: &str, transducer: &Transducer, scope: &Scope, feed: &Feed) -> Result<Vec<Term>> {
    let by_name = transducer
        .inputs()
        .iter()
        .map(|input| Ok(scope.find(None, &input.name)?.map(|at| scope.entries()[at].term.clone())));
    let by_name = by_name.collect::<Result<Vec<Option<Term>>>>()?;
    let missing = by_name.iter().filter(|it| it.is_none()).count();
    let columns = scope.starred().map(|(_, term)| term);
    let mut rest: Vec<&Term> =
        columns.filter(|it| !by_name.iter().flatten().any(|own| own == *it)).collect();
    if rest.len() > missing {
        rest.retain(|term| !feed.partition.iter().any(|key| key.1 == **term));
    }
    if rest.len() > missing {
        rest.retain(|term| !feed.order.iter().any(|key| key.term == **term));
    }
    if let Some(at) = by_name.iter().position(Option::is_none).filter(|_| rest.len() != missing) {
        let known = scope.starred().map(|(entry, _)| &*entry.name);
        let mut error = unknown("column", &transducer.inputs()[at].name, known);
        error.message += &format!(" (`{name}` takes {})", inputs_of(transducer));
        return Err(error);
    }
    let mut rest = rest.into_iter().cloned();
    Ok(by_name.into_iter().filter_map(|own| own.or_else(|| rest.next())).collect())
}
