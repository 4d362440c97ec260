//! Vectors and matrices cast to rows: by a function in `FROM`, or by `unnest` among the items.

use spelter_table::functions::{Unnesting, call, cast, common_type};
use spelter_table::plan::{Operation, Plan};
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Result};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, TableAlias};

use super::calls::{Call, plain_arguments};
use super::expressions::unnested;
use super::joins::Relation;
use super::scope::Scope;
use super::{Binder, Clause, named, unit};

/// Whether `unnest` takes this item by item, so that its items may be of any type.
pub(super) fn is_list_or_series(expr: &Expr) -> bool {
    match expr {
        Expr::Function(function) => {
            ["range", "generate_series"].iter().any(|it| plain_arguments(function, it).is_some())
        }
        _ => matches!(expr, Expr::Array(_) | Expr::Value(_)),
    }
}

/// An item of a [list](Binder::vector), in the type that it was written in.
pub(super) fn as_written(item: Term, integers: Option<DataType>) -> Result<Term> {
    integers.iter().try_fold(item, cast)
}

/// The items make their rows last, from those that the windows and `QUALIFY` give.
pub(super) fn with_unnested_rows(rows: Unnesting, input: Plan) -> Result<Plan> {
    let mut plan = &input;
    while let operation @ (Operation::Window { .. } | Operation::Filter(_)) = plan.operation() {
        if operation.any_term(|term| rows.is_read_by(term)) {
            return Err(Error::query(
                "a window or a filter can read `unnest` only from a subquery",
            ));
        }
        plan = &plan.inputs()[0];
    }
    Ok(rows.plan(input))
}

impl<'a> Binder<'a> {
    /// Whether a list that is spelled out is one for each row of the tables to its left.
    pub(super) fn reads_columns(&mut self, list: &'a Expr) -> Result<bool> {
        let Expr::Array(array) = list else { return Ok(false) };
        let clause = Clause::Rows("unnest");
        let bind =
            |this: &mut Self| this.within(Scope::default(), clause, |it| it.exprs(&array.elem));
        Ok(self.watching(bind)?.1.is_some())
    }

    /// A list is of floats. If it is written out as integers, this gives their type too, which
    /// whatever is [taken from it](as_written) has again.
    pub(super) fn vector(&mut self, list: &'a Expr) -> Result<(Term, Option<DataType>)> {
        let Expr::Array(array) = unnested(list) else { return Ok((self.expr(list)?, None)) };
        let is_integer = |it: &Term| matches!(it.ty(), DataType::Integer(_) | DataType::HugeInt);
        let mut integers = None;
        let term = self.part(list, |this| {
            let items = this.exprs(&array.elem)?;
            if !items.is_empty() && items.iter().all(is_integer) {
                integers = Some(common_type(&Vec::from_iter(&items))?);
            }
            call("list_value", items)
        })?;
        Ok((term, integers))
    }

    /// `unnest(..) WITH ORDINALITY`
    pub(super) fn numbered_items(
        &mut self,
        args: &'a [FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))] = args else {
            return Err(Error::query("`unnest` takes one vector or matrix"));
        };
        let plan = self.tensor_rows("unnest", &[arg], true)?;
        self.relation(plan, "unnest", alias)
    }

    /// The argument may read the tables to its left.
    pub(super) fn tensor_rows(
        &mut self,
        name: &str,
        args: &[&'a Expr],
        is_numbered: bool,
    ) -> Result<Plan> {
        let [arg] = args else {
            return Err(Error::query(format!("`{name}` takes one vector or matrix")));
        };
        let clause = Clause::Rows("the argument of a table function");
        let (value, integers) = self.within(Scope::default(), clause, |it| it.vector(arg))?.0;
        let value = named("value", value);
        let (term, mut rows) = (value.0.term(), Unnesting::default());
        let columns = match name {
            "unnest" => {
                let items = (name, as_written(rows.items(name, &term)?, integers)?);
                [items]
                    .into_iter()
                    .chain(is_numbered.then(|| ("ordinality", rows.ordinal())))
                    .collect()
            }
            "matrix_rows" => vec![("i", rows.ordinal()), ("vector", rows.items(name, &term)?)],
            _ => match &rows.entries(name, &term)?[..] {
                [i, value] => vec![("i", i.clone()), ("value", value.clone())],
                all => ["i", "j", "value"].into_iter().zip(all.iter().cloned()).collect(),
            },
        };
        let is_of_matrix =
            columns.len() == 3 || columns[columns.len() - 1].1.ty().as_tensor().is_some();
        if name != "unnest" && name.starts_with("matrix") != is_of_matrix {
            let (wanted, ty) = (&name[.."matrix".len()], term.ty());
            return self.wrong(*arg, format!("`{name}` takes a {wanted}, not a {ty}"));
        }
        let columns = columns.into_iter().map(|(name, term)| named(name, term)).collect();
        Ok(rows.plan(unit().project(vec![value])).project(columns))
    }

    /// `unnest(v)` or `generate_subscripts(v, 1)` in an item, if this is one. Those of one query go
    /// side by side.
    pub(super) fn unnested_tensor(&mut self, function: &Call<'a>) -> Result<Option<Term>> {
        let name = function.name.as_str();
        let arg = match (name, &function.args[..]) {
            ("unnest", [arg]) => arg,
            ("generate_subscripts", [arg, axis]) if axis.to_string() == "1" => arg,
            _ => return Ok(None),
        };
        if self.level().clause != Clause::Output || self.level().item.is_none() {
            return Err(Error::query(format!(
                "`{name}` can only be in FROM, or in an item of SELECT"
            )));
        }
        if let Some(modifier) = function.modifier() {
            return Err(function.refusal(modifier));
        }
        if self.level().unnested.is_some() {
            return Err(Error::query(format!(
                "`{name}` has to be a whole item, as the `unnest` beside it is"
            )));
        }
        let (term, integers) = self.vector(arg)?;
        let rows = &mut self.level().unnesting;
        if rows.is_read_by(&term) {
            return Err(Error::query("one `unnest` cannot be within another; use a subquery"));
        }
        let items = rows.items(name, &term)?;
        if name == "unnest" {
            return as_written(items, integers).map(Some);
        }
        let is_there = call("<=", vec![rows.ordinal(), call("array_length", vec![term])?])?;
        call("case", vec![is_there, rows.ordinal()]).map(Some)
    }
}
