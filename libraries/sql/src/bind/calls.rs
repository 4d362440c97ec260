//! Calls of functions and aggregates, with all that may be written around their arguments.

use std::sync::Arc;

use spelter_table::functions::{self, Modifiers};
use spelter_table::plan::{Fold, Monoid};
use spelter_table::term::Term;
use spelter_table::{Arguments, DataType, Error, Result, UserAggregate};
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, NullTreatment, OrderByExpr,
};
use sqlparser::tokenizer::Span;

use super::subqueries::row_items;
use super::tables::is_own_schema;
use super::{Binder, Clause, windows};
use crate::Callable;
use crate::syntax::{Input, unsupported};

pub(super) struct Call<'a> {
    /// In lower case.
    pub name: String,
    /// `count(*)` has none.
    pub args: Vec<&'a Expr>,
    /// The names of the last few.
    pub keywords: Vec<Arc<str>>,
    pub is_distinct: bool,
    pub filter: Option<&'a Expr>,
    pub order: &'a [OrderByExpr],
    pub is_within_group: bool,
    pub ignores_nulls: bool,
}

/// The arguments, if this is a call of `name` with nothing else.
pub(super) fn plain_arguments<'a>(function: &'a Function, name: &str) -> Option<Vec<&'a Expr>> {
    let [part] = &function.name.0[..] else { return None };
    let is_named = part.as_ident()?.value.eq_ignore_ascii_case(name) && function.over.is_none();
    let call = is_named.then(|| Call::new(function).ok())??;
    (call.modifier().is_none() && call.keywords.is_empty()).then_some(call.args)
}

impl<'a> Call<'a> {
    pub fn new(function: &'a Function) -> Result<Call<'a>> {
        let name = function.name.0.last().and_then(|part| part.as_ident());
        let name = name.map_or(String::new(), |name| name.value.to_ascii_lowercase());
        if Input::marked(function).is_some() {
            return Err(Error::query("only a transducer in FROM takes a TABLE"));
        }
        let FunctionArguments::List(list) = &function.args else {
            return Err(unsupported(format!("{} of a subquery", name.to_uppercase())));
        };
        let mut call = Call {
            args: Vec::with_capacity(list.args.len()),
            keywords: Vec::new(),
            is_distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            filter: function.filter.as_deref(),
            order: &function.within_group,
            is_within_group: !function.within_group.is_empty(),
            ignores_nulls: function.null_treatment == Some(NullTreatment::IgnoreNulls),
            name,
        };
        if call.name == "columns" {
            return Err(unsupported("COLUMNS(..) in an expression"));
        }
        for arg in &list.args {
            match arg {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                    if call.keywords.iter().any(|it| **it == name.value) {
                        return Err(Error::query(format!("`{}` is given twice", name.value)));
                    }
                    call.keywords.push(name.value.as_str().into());
                    call.args.push(expr);
                }
                FunctionArg::Unnamed(_) if !call.keywords.is_empty() => {
                    return Err(Error::query("named arguments have to come last"));
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => call.args.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if call.name == "count" && list.args.len() == 1 && !call.is_distinct => {}
                FunctionArg::Unnamed(_) => {
                    return Err(Error::query("`*` is an argument only in count(*); name a column"));
                }
                _ => return Err(unsupported("a named argument")),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) if !call.is_within_group => call.order = keys,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    call.ignores_nulls = *nulls == NullTreatment::IgnoreNulls;
                }
                FunctionArgumentClause::OrderBy(_) => {
                    return Err(Error::query("a call cannot have both ORDER BY and WITHIN GROUP"));
                }
                FunctionArgumentClause::Where(_) => return Err(unsupported("WHERE in a call")),
                FunctionArgumentClause::Limit(_) => return Err(unsupported("LIMIT in a call")),
                FunctionArgumentClause::OnOverflow(_) => return Err(unsupported("ON OVERFLOW")),
                _ => return Err(unsupported("this clause of a call")),
            }
        }
        Ok(call)
    }

    /// One of the clauses that it has beside its arguments.
    pub fn modifier(&self) -> Option<&'static str> {
        let clauses = [
            (self.is_distinct, "DISTINCT"),
            (self.filter.is_some(), "FILTER"),
            (self.is_within_group, "WITHIN GROUP"),
            (!self.order.is_empty(), "ORDER BY"),
            (self.ignores_nulls, "IGNORE NULLS"),
        ];
        Some(clauses.into_iter().find(|(is_present, _)| *is_present)?.1)
    }

    /// Only users' functions take them.
    pub fn refuse_keywords(&self) -> Result<()> {
        if self.keywords.is_empty() { Ok(()) } else { Err(unsupported("a named argument")) }
    }

    pub fn refusal(&self, modifier: &str) -> Error {
        Error::query(format!("`{}` does not take {modifier}", self.name))
    }
}

/// An aggregate whose arguments are bound.
pub(super) struct Aggregate<'c> {
    name: &'c str,
    args: Vec<Term>,
    modifiers: Modifiers,
    counts_rows: bool,
    /// With the names of its last arguments.
    users: Option<(&'c UserAggregate, &'c [Arc<str>])>,
}

impl Aggregate<'_> {
    pub fn only_where(mut self, test: Term) -> Self {
        let filter = &mut self.modifiers.filter;
        *filter = Some(Term::all([test].into_iter().chain(filter.take())));
        self
    }

    /// Its value, in terms of the columns that `fold` gives.
    pub fn value(self, fold: &mut dyn FnMut(Fold, DataType) -> Term) -> Result<Term> {
        let Aggregate { name, args, modifiers, counts_rows, users } = self;
        if let Some((aggregate, keywords)) = users {
            return aggregate.bind(Arguments { name, terms: &args, keywords }, modifiers, fold);
        }
        if !counts_rows {
            return functions::aggregate(name, args, modifiers, fold);
        }
        // A fold skips a row that has a null, so each value becomes two that are never null.
        let mut parts = Vec::new();
        for arg in args {
            let refusal = || unsupported(format!("DISTINCT on {}", arg.ty()));
            parts.extend(functions::never_null(&arg).ok_or_else(refusal)?);
        }
        let Modifiers { distinct, filter, .. } = modifiers;
        Ok(fold(Fold { monoid: Monoid::Count, args: parts, filter, distinct }, DataType::I64))
    }
}

impl<'a> Binder<'a> {
    /// `receiver` is the `x` of `x.f(..)`, which is `f(x, ..)`.
    pub(super) fn function(
        &mut self,
        function: &'a Function,
        receiver: Option<Term>,
    ) -> Result<Term> {
        if let Some((item, term)) = self.level().unnested.clone()
            && std::ptr::eq(item, function)
        {
            return Ok(self.read(self.levels.len() - 1, term, Span::empty()));
        }
        let call = Call::new(function)?;
        if let Some(term) = self.unnested_tensor(&call)? {
            return Ok(term);
        }
        let parts = function.name.0.iter().filter_map(|part| part.as_ident());
        let prefix: Vec<&Ident> = parts.take(function.name.0.len() - 1).collect();
        let is_method = receiver.is_some() || !is_own_schema(prefix.iter().copied());
        let users = self.context.callable(&call.name);
        let is_aggregate = match users {
            None => call.refuse_keywords().map(|()| functions::is_aggregate(&call.name))?,
            Some(Callable::Transducer(_)) => {
                let name = &call.name;
                let why = format!("`{name}` is a transducer, so it is called in FROM {name}(..)");
                return Err(Error::query(why));
            }
            Some(users) => matches!(users, Callable::Aggregate(_)),
        };
        match &function.over {
            _ if is_method && (is_aggregate || function.over.is_some()) => {
                return Err(unsupported("an aggregate or a window function after a dot"));
            }
            Some(over) => return self.window(&call, over, is_aggregate),
            None if is_aggregate => return self.aggregate(&call),
            None if users.is_none() && windows::NAMES.contains(&call.name.as_str()) => {
                return Err(Error::query(format!("`{}` needs OVER (..)", call.name)));
            }
            None => {}
        }
        let is_grouping = users.is_none() && matches!(&*call.name, "grouping" | "grouping_id");
        if users.is_none() && !is_grouping && !functions::exists(&call.name) {
            return self.at(&function.name, Err(self.unknown_function(&call.name)));
        }
        if let Some(modifier) = call.modifier() {
            return Err(call.refusal(modifier));
        }
        if is_grouping {
            return self.grouping(&call.args);
        }
        let mut args = Vec::from_iter(receiver);
        if is_method && !prefix.is_empty() {
            args.push(self.column(&prefix)?.0);
        }
        args.extend(self.exprs(call.args)?);
        match users {
            Some(Callable::Function(function)) => function.bind(Arguments {
                name: &call.name,
                terms: &args,
                keywords: &call.keywords,
            }),
            _ => functions::call(&call.name, args),
        }
    }

    pub(super) fn unknown_function(&self, name: &str) -> Error {
        if let Some(replacement) = replacement(name) {
            return Error::query(format!("`{name}` is not supported here; use {replacement}"));
        }
        let mut known: Vec<&str> = self.context.callable_names(false).collect();
        known.extend(functions::names().into_iter().chain(["grouping"]).chain(windows::NAMES));
        super::unknown("function", name, known)
    }

    /// An aggregate belongs to the innermost query whose columns it reads.
    fn aggregate(&mut self, call: &Call<'a>) -> Result<Term> {
        let ungrouped: Vec<usize> =
            self.levels.iter().map(|it| it.grouping.ungrouped.len()).collect();
        let clause = Clause::Rows("the arguments of an aggregate");
        let (aggregate, owner) =
            self.watching(|this| this.in_clause(clause, |it| it.bind_aggregate(call)))?;
        if let Some(owner) = owner.filter(|owner| owner + 1 < self.levels.len()) {
            for (level, length) in self.levels.iter_mut().zip(ungrouped) {
                level.grouping.ungrouped.truncate(length);
            }
            return self.at_level(owner, |this| this.aggregate(call));
        }
        self.needs_groups("an aggregate")?;
        let grouping = &mut self.level().grouping;
        grouping.is_needed = true;
        aggregate.value(&mut |fold, ty| grouping.fold(call.name.as_str(), fold, ty))
    }

    pub(super) fn needs_groups(&mut self, what: &str) -> Result<()> {
        let level = self.level();
        let Clause::Rows(clause) = level.clause else { return Ok(()) };
        level.grouping.was_refused = true;
        let hint = if clause == "WHERE" { "; filter on it with HAVING or QUALIFY" } else { "" };
        Err(Error::query(format!("{what} cannot be used in {clause}{hint}")))
    }

    pub(super) fn bind_aggregate<'c>(&mut self, call: &'c Call<'a>) -> Result<Aggregate<'c>> {
        if call.ignores_nulls {
            return Err(call.refusal("IGNORE NULLS"));
        }
        let users = match self.context.callable(&call.name) {
            Some(Callable::Aggregate(aggregate)) => Some((aggregate, &call.keywords[..])),
            _ => call.refuse_keywords().map(|()| None)?,
        };
        let row = match call.args[..] {
            [only] if call.name == "count" && users.is_none() => row_items(only),
            _ => None,
        };
        let counts_rows = row.is_some();
        let args = self.exprs(row.unwrap_or_else(|| call.args.clone()))?;
        let filter = call.filter.map(|filter| self.condition(filter)).transpose()?;
        let (name, order) = (call.name.as_str(), self.sort_keys(call.order)?);
        let modifiers = Modifiers { distinct: call.is_distinct, filter, order };
        Ok(Aggregate { name, args, modifiers, counts_rows, users })
    }
}

/// The functions that cut a string into a list, of which one item can be taken.
pub(super) const SPLITS: [&str; 4] = ["string_split", "str_split", "string_to_array", "split"];

/// What serves in place of a function that users know from elsewhere.
fn replacement(name: &str) -> Option<&'static str> {
    Some(match name {
        "unnest" | "range" | "generate_series" => "it as a table in FROM",
        "to_char" | "date_format" | "format_date" => "strftime(x, '%Y-%m-%d')",
        "to_date" | "str_to_date" | "parse_date" => "strptime(x, '%Y-%m-%d')",
        "dateadd" | "timestampadd" => "x + INTERVAL (n) DAY",
        "nvl" | "isnull" => "coalesce",
        "iif" | "iff" => "if",
        "array_to_string" => "string_agg",
        _ if SPLITS.contains(&name) => "split_part, or take one item at once with [n]",
        _ => return None,
    })
}
