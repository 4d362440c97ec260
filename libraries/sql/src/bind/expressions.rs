//! Expressions: each form of the syntax is a call of some function by its name.

use spelter::ir::deeper;
use spelter_table::functions::{self, call};
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Result, Value};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator as Op, CastKind, DateTimeField, Expr, InTarget, Subscript,
    TrimWhereField, UnaryOperator,
};

use super::Binder;
use super::calls::{SPLITS, plain_arguments};
use super::subqueries::row_items;
use super::tensors::as_written;
use super::types::data_type;
use crate::Parameter;
use crate::syntax::{interval_unit, unsupported};

/// The operands of `a op b op c ..`, however long it is.
pub(crate) fn chain<'a>(expr: &'a Expr, link: &Op) -> Vec<&'a Expr> {
    let (mut operands, mut waiting) = (Vec::new(), vec![expr]);
    while let Some(expr) = waiting.pop() {
        match unnested(expr) {
            Expr::BinaryOp { left, op, right } if op == link => waiting.extend([&**right, &**left]),
            _ => operands.push(expr),
        }
    }
    operands
}

pub(super) fn unnested(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

pub(super) fn text(text: &str) -> Term {
    Term::literal(Value::text(text), DataType::String)
}

pub(super) fn negated_if(is_negated: bool, term: Term) -> Result<Term> {
    if is_negated { call("not", vec![term]) } else { Ok(term) }
}

fn too_deep() -> Error {
    Error::query(format!("the expression is more than {} operations deep", Term::MAX_DEPTH))
}

impl<'a> Binder<'a> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Result<Term> {
        self.part(expr, |this| this.form(expr))
    }

    /// Binds `expr` in the given way. Its errors and faults are shown there, and if it is a key of
    /// the groups, it becomes that.
    pub(super) fn part(
        &mut self,
        expr: &'a Expr,
        bind: impl FnOnce(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let ungrouped = self.level().grouping.ungrouped.len();
        self.depth += 1;
        let bound =
            if self.depth > Term::MAX_DEPTH { Err(too_deep()) } else { deeper(|| bind(self)) };
        self.depth -= 1;
        let bound = bound
            .and_then(|it| if it.depth() > Term::MAX_DEPTH { Err(too_deep()) } else { Ok(it) });
        let term = self.at(expr, bound)?;
        let level = self.level();
        if level.clause.sees_groups()
            && let Some(key) = level.grouping.key(&term)
        {
            level.grouping.ungrouped.truncate(ungrouped);
            return Ok(key);
        }
        Ok(self.placed(term, expr))
    }

    pub(super) fn placed(&self, term: Term, expr: &Expr) -> Term {
        let needs_place = term.may_fault() && term.place().is_none();
        match needs_place.then(|| self.text.place(expr)).flatten() {
            Some(place) => term.at(&place),
            None => term,
        }
    }

    pub(super) fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn call(&mut self, name: &str, args: impl IntoIterator<Item = &'a Expr>) -> Result<Term> {
        call(name, self.exprs(args)?)
    }

    pub(super) fn condition(&mut self, expr: &'a Expr) -> Result<Term> {
        let term = self.expr(expr)?;
        Ok(self.placed(self.at(expr, functions::condition(term))?, expr))
    }

    fn form(&mut self, expr: &'a Expr) -> Result<Term> {
        match expr {
            Expr::Identifier(name) => Ok(self.column(&[name])?.0),
            Expr::CompoundIdentifier(parts) => Ok(self.column(&Vec::from_iter(parts))?.0),
            Expr::Value(value) => self.value(&value.value),
            Expr::Nested(inner) => self.expr(inner),
            Expr::Function(function) => self.function(function, None),
            Expr::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
                let terms = chain(expr, op).into_iter().map(|operand| self.condition(operand));
                call(if *op == Op::And { "and" } else { "or" }, terms.collect::<Result<_>>()?)
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                call("not", vec![self.condition(expr)?])
            }
            Expr::UnaryOp { op: UnaryOperator::PGAbs, expr } => self.call("abs", [&**expr]),
            Expr::UnaryOp { op, expr } => self.call(&op.to_string(), [&**expr]),
            Expr::IsNull(it) | Expr::IsUnknown(it) => self.call("is_null", [&**it]),
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => self.call("is_not_null", [&**it]),
            Expr::IsTrue(it) | Expr::IsNotTrue(it) => {
                let test = call("is_true", vec![self.condition(it)?])?;
                negated_if(matches!(expr, Expr::IsNotTrue(_)), test)
            }
            Expr::IsFalse(it) | Expr::IsNotFalse(it) => {
                let test = call("is_false", vec![self.condition(it)?])?;
                negated_if(matches!(expr, Expr::IsNotFalse(_)), test)
            }
            Expr::IsDistinctFrom(a, b) | Expr::IsNotDistinctFrom(a, b) => {
                let is_same = match row_items(a) {
                    Some(_) => self.compare_rows(a, &Op::Eq, b)?,
                    None => self.call("is_not_distinct_from", [&**a, b])?,
                };
                negated_if(matches!(expr, Expr::IsDistinctFrom(..)), is_same)
            }
            Expr::Between { expr, negated, low, high } => {
                negated_if(*negated, self.call("between", [&**expr, low, high])?)
            }
            Expr::In { expr, target, negated, global: _ } => match target {
                InTarget::List(items) => negated_if(*negated, self.in_list(expr, items)?),
                InTarget::Subquery(query) => negated_if(*negated, self.any(expr, &Op::Eq, query)?),
                InTarget::Unnest(_) | InTarget::Table { .. } => Err(unsupported("IN UNNEST")),
            },
            Expr::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, right, false)
            }
            Expr::AllOp { left, compare_op, right } => {
                self.quantified(left, compare_op, right, true)
            }
            Expr::Exists { subquery, negated } => negated_if(*negated, self.exists(subquery)?),
            Expr::Subquery(query) => self.scalar(query),
            Expr::Like { any: true, .. } | Expr::ILike { any: true, .. } => {
                Err(unsupported("LIKE ANY"))
            }
            Expr::Like { negated, expr: string, pattern, escape_char, any: false }
            | Expr::ILike { negated, expr: string, pattern, escape_char, any: false } => {
                let name = if matches!(expr, Expr::Like { .. }) { "like" } else { "ilike" };
                let args = [&**string, pattern].into_iter().chain(escape_char.as_deref());
                negated_if(*negated, self.call(name, args)?)
            }
            Expr::SimilarTo { escape_char: Some(_), .. } => {
                Err(unsupported("SIMILAR TO with ESCAPE"))
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                negated_if(*negated, self.call("similar_to", [&**expr, pattern])?)
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_ref().map(|operand| self.expr(operand)).transpose()?;
                let mut args = Vec::with_capacity(2 * conditions.len() + 1);
                for ast::CaseWhen { condition, result } in conditions {
                    args.push(match &operand {
                        Some(operand) => {
                            let test = call("=", vec![operand.clone(), self.expr(condition)?]);
                            self.at(condition, test)?
                        }
                        None => self.condition(condition)?,
                    });
                    args.push(self.expr(result)?);
                }
                args.extend(self.exprs(else_result.as_deref())?);
                call("case", args)
            }
            Expr::Cast { format: Some(_), .. } => Err(unsupported("FORMAT in a cast")),
            Expr::Cast { kind, expr, data_type: ty, format: None } => {
                let cast =
                    if *kind == CastKind::TryCast { functions::try_cast } else { functions::cast };
                cast(self.expr(expr)?, &data_type(ty)?)
            }
            Expr::TypedString(typed) => {
                functions::cast(self.value(&typed.value.value)?, &data_type(&typed.data_type)?)
            }
            Expr::Interval(interval) => self.interval(interval),
            Expr::AtTimeZone { timestamp, time_zone } => {
                self.call("timezone", [&**time_zone, timestamp])
            }
            Expr::Extract { field, expr, syntax: _ } => {
                let part = match field {
                    DateTimeField::Custom(name) => name.value.clone(),
                    field => field.to_string(),
                };
                call("date_part", vec![text(&part.to_lowercase()), self.expr(expr)?])
            }
            Expr::Position { expr, r#in } => self.call("position", [&**r#in, expr]),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let mut args = vec![self.expr(expr)?];
                args.push(
                    substring_from.as_ref().map_or(Ok(Term::integer(1)), |it| self.expr(it))?,
                );
                args.extend(self.exprs(substring_for.as_deref())?);
                call("substring", args)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_characters.iter().flatten().chain(trim_what.as_deref());
                self.call(name, [&**expr].into_iter().chain(characters))
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let args = [&**expr, overlay_what, overlay_from];
                self.call("overlay", args.into_iter().chain(overlay_for.as_deref()))
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.accessed(root, access_chain),
            Expr::Tuple(_) => {
                Err(Error::query("a row of values can only be compared with another"))
            }
            Expr::Array(array) => self.call("list_value", &array.elem),
            Expr::Dictionary(_) => Err(unsupported("a struct as a value")),
            Expr::Collate { .. } => Err(unsupported("COLLATE")),
            Expr::OuterJoin(_) => Err(unsupported("`(+)`")),
            Expr::IsJson { .. } => Err(unsupported("IS JSON")),
            Expr::IsNormalized { .. } => Err(unsupported("IS NORMALIZED")),
            Expr::Named { .. } => Err(Error::query("`name: value` can only be an item of SELECT")),
            _ => Err(unsupported("this kind of expression")),
        }
    }

    fn value(&self, value: &ast::Value) -> Result<Term> {
        match value {
            ast::Value::Number(digits, false) => functions::number(digits),
            ast::Value::SingleQuotedString(string) => Ok(text(string)),
            ast::Value::Boolean(truth) => Ok(Term::truth(*truth)),
            ast::Value::Null => Ok(Term::null(DataType::Null)),
            ast::Value::Placeholder(name) => parameter_term(self.parameter(name)?),
            _ => Err(unsupported("this kind of literal")),
        }
    }

    fn parameter(&self, placeholder: &str) -> Result<&'a Parameter> {
        self.parameters
            .ok_or_else(|| Error::query("a view or a default cannot have parameters"))?
            .get(placeholder)
    }

    /// The items of a list that is spelled out or is a parameter, if this is one.
    pub(super) fn list(&mut self, expr: &'a Expr) -> Result<Option<Vec<Term>>> {
        match unnested(expr) {
            Expr::Array(array) => self.exprs(&array.elem).map(Some),
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => {
                let items = self.parameter(name).and_then(|parameter| match parameter {
                    Parameter::List(items) => {
                        items.iter().map(parameter_term).collect::<Result<_>>().map(Some)
                    }
                    Parameter::Value(Value::Bytes(bytes), DataType::Tensor(tensor)) => {
                        functions::items_of(*tensor, bytes).map(Some)
                    }
                    Parameter::Value(..) => Ok(None),
                });
                self.at(expr, items)
            }
            _ => Ok(None),
        }
    }

    fn binary(&mut self, left: &'a Expr, op: &Op, right: &'a Expr) -> Result<Term> {
        if row_items(left).is_some() {
            return self.compare_rows(left, op, right);
        }
        let mut args = vec![self.expr(left)?, self.expr(right)?];
        if matches!(op, Op::PGRegexIMatch | Op::PGRegexNotIMatch) {
            args.push(text("i"));
        }
        let (name, is_negated) = operator(op)?;
        negated_if(is_negated, call(name, args)?)
    }

    fn interval(&mut self, interval: &'a ast::Interval) -> Result<Term> {
        let ast::Interval { value, leading_field, leading_precision, last_field, .. } = interval;
        if leading_precision.is_some() || last_field.is_some() {
            return Err(unsupported("an interval with a precision or two units"));
        }
        let mut amount = self.expr(value)?;
        let Some(unit) = leading_field.as_ref().map(interval_unit) else {
            return functions::cast(amount, &DataType::Interval);
        };
        if !matches!(amount.ty(), DataType::Integer(_)) {
            amount = functions::cast(amount, &DataType::F64)?;
            if !matches!(unit.as_str(), "seconds" | "milliseconds") {
                amount = functions::cast(call("trunc", vec![amount])?, &DataType::I64)?;
            }
        }
        call(&format!("to_{unit}"), vec![amount])
    }

    /// `name.upper()`, `name[1]` and `name[2:4]`.
    fn accessed(&mut self, root: &'a Expr, accesses: &'a [AccessExpr]) -> Result<Term> {
        let (mut term, accesses) = match (root, accesses) {
            (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(name)), rest @ ..]) => {
                (self.column(&[table, name])?.0, rest)
            }
            (
                Expr::Function(split),
                [AccessExpr::Subscript(Subscript::Index { index }), rest @ ..],
            ) if let Some(args) = SPLITS.iter().find_map(|it| plain_arguments(split, it)) => {
                (self.call("split_item", args.into_iter().chain([index]))?, rest)
            }
            (Expr::Array(_), [AccessExpr::Subscript(Subscript::Index { index }), rest @ ..]) => {
                let (list, integers) = self.vector(root)?;
                (as_written(call("array_extract", vec![list, self.expr(index)?])?, integers)?, rest)
            }
            _ => (self.expr(root)?, accesses),
        };
        for access in accesses {
            term = match access {
                AccessExpr::Dot(Expr::Function(function)) => self.function(function, Some(term))?,
                AccessExpr::Dot(_) => return Err(unsupported("reading a field of a struct")),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    call("array_extract", vec![term, self.expr(index)?])?
                }
                AccessExpr::Subscript(Subscript::Slice { stride: Some(_), .. }) => {
                    return Err(unsupported("a slice with a step"));
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, .. }) => {
                    let mut bound = |bound: &'a Option<Expr>, default| {
                        bound.as_ref().map_or(Ok(Term::integer(default)), |it| self.expr(it))
                    };
                    call(
                        "array_slice",
                        vec![term, bound(lower_bound, 1)?, bound(upper_bound, -1)?],
                    )?
                }
            };
            if term.depth() > Term::MAX_DEPTH {
                return Err(too_deep());
            }
        }
        Ok(term)
    }
}

fn parameter_term(parameter: &Parameter) -> Result<Term> {
    match parameter {
        Parameter::Value(value, ty) => Ok(Term::literal(value.clone(), ty.clone())),
        Parameter::List(items) => {
            let items = items.iter().map(|item| deeper(|| parameter_term(item)));
            call("list_value", items.collect::<Result<_>>()?)
        }
    }
}

/// The function that an operator calls, and whether the result is negated.
pub(super) fn operator(op: &Op) -> Result<(&'static str, bool)> {
    let name = match op {
        Op::Plus => "+",
        Op::Minus => "-",
        Op::Multiply => "*",
        Op::Divide => "/",
        Op::DuckIntegerDivide => "//",
        Op::Modulo => "%",
        // The parser has `^` down as another dialect's.
        Op::BitwiseXor => "^",
        Op::StringConcat => "||",
        Op::Eq => "=",
        Op::NotEq => "<>",
        Op::Lt => "<",
        Op::LtEq => "<=",
        Op::Gt => ">",
        Op::GtEq => ">=",
        Op::BitwiseAnd => "&",
        Op::BitwiseOr => "|",
        Op::PGBitwiseShiftLeft => "<<",
        Op::PGBitwiseShiftRight => ">>",
        Op::PGLikeMatch | Op::PGNotLikeMatch => "like",
        Op::PGILikeMatch | Op::PGNotILikeMatch => "ilike",
        Op::PGRegexMatch | Op::PGRegexIMatch => "regexp_matches",
        Op::PGRegexNotMatch | Op::PGRegexNotIMatch => "regexp_matches",
        Op::Spaceship => "<=>",
        Op::Custom(op) if op == "<->" => "<->",
        Op::Custom(op) if op == "@" => "matmul",
        Op::Custom(op) if op == "**" => "^",
        Op::Custom(op) if op == "^@" => "starts_with",
        Op::Custom(op) if op == "~~~" => "glob",
        op => return Err(unsupported(format!("the operator `{op}`"))),
    };
    use Op::{PGNotILikeMatch, PGNotLikeMatch, PGRegexNotIMatch, PGRegexNotMatch};
    Ok((name, matches!(op, PGNotLikeMatch | PGNotILikeMatch | PGRegexNotMatch | PGRegexNotIMatch)))
}
