//! The name of a column that has no alias: its expression, spelled as DuckDB spells it.
//!
//! A subquery that joins or groups is left as it was written.

use std::fmt::{Display, Write};
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use spelter::ir::deeper;
use sqlparser::ast::{
    BinaryOperator as Op, CastKind, DataType, DateTimeField, Distinct, DuplicateTreatment, Expr,
    Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, GroupByExpr,
    InTarget, Interval, LimitClause, NullTreatment, OrderByExpr, OrderByKind, OrderBySort, Query,
    Select, SelectItem, SetExpr, TableFactor, TrimWhereField, UnaryOperator, Value,
    WindowFrameBound, WindowSpec, WindowType,
};

use super::Text;
use super::text::Enclosed;

static KEYWORDS: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("keywords.txt").split_whitespace().collect());

pub(crate) fn column_name(expr: &Expr, text: &Text) -> String {
    let mut speller = Speller { text, out: String::new() };
    speller.expr(expr);
    spelter_table::without_passwords(&speller.out).into_owned()
}

/// The plural of a unit, in lower case.
pub(crate) fn interval_unit(field: &DateTimeField) -> String {
    match field.to_string().to_lowercase().as_str() {
        "century" => "centuries".into(),
        "millennium" | "millenium" | "millennia" => "millennia".into(),
        unit => format!("{}s", unit.trim_end_matches('s')),
    }
}

/// One that only filters, orders and limits a table.
fn simple_select(query: &Query) -> Option<&Select> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let has_one_table = match &select.from[..] {
        [only] => {
            only.joins.is_empty() && matches!(only.relation, TableFactor::Table { args: None, .. })
        }
        tables => tables.is_empty(),
    };
    let has_groups =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let has_more = query.with.is_some()
        || query.fetch.is_some()
        || select.having.is_some()
        || select.qualify.is_some()
        || !matches!(select.distinct, None | Some(Distinct::Distinct));
    (has_one_table && !has_groups && !has_more).then_some(select)
}

struct Speller<'a> {
    text: &'a Text,
    out: String,
}

impl Speller<'_> {
    fn put(&mut self, part: impl Display) -> &mut Self {
        write!(self.out, "{part}").expect("a string takes any text");
        self
    }

    /// Spells the operands in the places of the `#`s.
    fn form(&mut self, form: &str, operands: &[&Expr]) -> &mut Self {
        let mut operands = operands.iter();
        for piece in form.split('#') {
            self.put(piece);
            operands.next().map(|operand| self.expr(operand));
        }
        self
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        spell: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            spell(self.put(if index > 0 { separator } else { "" }), item);
        }
        self
    }

    fn call<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e Expr>) -> &mut Self {
        self.name(name).put("(").list(args, ", ", Self::expr).put(")")
    }

    fn name(&mut self, name: &str) -> &mut Self {
        let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            && !name.starts_with(|first: char| first.is_ascii_digit())
            && !KEYWORDS.contains(name.to_ascii_lowercase().as_str());
        if is_plain { self.put(name) } else { self.quoted(name, "\"") }
    }

    fn quoted(&mut self, text: &str, quote: &str) -> &mut Self {
        self.put(quote).put(text.replace(quote, &quote.repeat(2))).put(quote)
    }

    fn negated(&mut self, negated: bool, spell: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if negated { spell(self.put("(NOT ")).put(")") } else { spell(self) }
    }

    fn query(&mut self, query: &Query) -> &mut Self {
        let Some(select) = simple_select(query) else {
            return self.put(self.text.of(&Enclosed(query)));
        };
        self.put(if select.distinct.is_some() { "(SELECT DISTINCT " } else { "(SELECT " });
        self.list(&select.projection, ", ", |out, item| match item {
            SelectItem::UnnamedExpr(expr) => out.expr(expr),
            SelectItem::ExprWithAlias { expr, alias } => {
                out.form("# AS ", &[expr]).name(&alias.value)
            }
            _ => out.put("*"),
        });
        if let Some(TableFactor::Table { name, alias, .. }) =
            select.from.first().map(|it| &it.relation)
        {
            self.put(" FROM ").put(name);
            alias.as_ref().map(|alias| self.put(" AS ").name(&alias.name.value));
        }
        select.selection.as_ref().map(|filter| self.form(" WHERE #", &[filter]));
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|it| &it.kind) {
            self.order(" ", keys);
        }
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            limit.as_ref().map(|limit| self.form(" LIMIT #", &[limit]));
            offset.as_ref().map(|offset| self.form(" OFFSET #", &[&offset.value]));
        }
        self.put(")")
    }

    fn expr(&mut self, expr: &Expr) -> &mut Self {
        deeper(|| self.spell(expr));
        self
    }

    fn spell(&mut self, expr: &Expr) {
        match expr {
            Expr::Identifier(name) => self.name(&name.value),
            Expr::CompoundIdentifier(parts) => self.list(parts, ".", |out, it| out.name(&it.value)),
            Expr::Nested(inner) => self.expr(inner),
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(string) => self.quoted(string, "'"),
                value => self.put(value),
            },
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.form("(NOT #)", &[expr]),
            Expr::UnaryOp { op, expr } => self.form(&format!("({op}(#))"), &[expr]),
            Expr::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
                let operands = crate::bind::chain(expr, op);
                self.put("(").list(operands, &format!(" {op} "), Self::expr).put(")")
            }
            Expr::BinaryOp { left, op, right } => match op {
                Op::NotEq => self.form("(# != #)", &[left, right]),
                Op::PGRegexMatch => self.form("regexp_matches(#, #)", &[left, right]),
                Op::PGRegexNotMatch => self.form("(NOT regexp_matches(#, #))", &[left, right]),
                op => self.form(&format!("(# {op} #)"), &[left, right]),
            },
            Expr::IsNull(it) | Expr::IsUnknown(it) => self.form("(# IS NULL)", &[it]),
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => self.form("(# IS NOT NULL)", &[it]),
            Expr::IsTrue(it) => self.form("(CAST(# AS BOOLEAN) IS NOT DISTINCT FROM true)", &[it]),
            Expr::IsFalse(it) => {
                self.form("(CAST(# AS BOOLEAN) IS NOT DISTINCT FROM false)", &[it])
            }
            Expr::IsNotTrue(it) => self.form("(CAST(# AS BOOLEAN) IS DISTINCT FROM true)", &[it]),
            Expr::IsNotFalse(it) => self.form("(CAST(# AS BOOLEAN) IS DISTINCT FROM false)", &[it]),
            Expr::IsDistinctFrom(a, b) => self.form("(# IS DISTINCT FROM #)", &[a, b]),
            Expr::IsNotDistinctFrom(a, b) => self.form("(# IS NOT DISTINCT FROM #)", &[a, b]),
            Expr::In { expr, target: InTarget::List(items), negated, .. } => self
                .negated(*negated, |out| {
                    out.form("(# IN (", &[expr]).list(items, ", ", Self::expr).put("))")
                }),
            Expr::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                self.negated(*negated, |out| out.form("(# = ANY", &[expr]).query(query).put(")"))
            }
            Expr::AnyOp { left, compare_op, right, .. } if let Expr::Subquery(query) = &**right => {
                self.form(&format!("(# {compare_op} ANY"), &[left]).query(query).put(")")
            }
            Expr::Between { expr, negated, low, high } => {
                self.negated(*negated, |out| out.form("(# BETWEEN # AND #)", &[expr, low, high]))
            }
            Expr::Like { negated, expr, pattern, escape_char: None, .. } => {
                self.form(if *negated { "(# !~~ #)" } else { "(# ~~ #)" }, &[expr, pattern])
            }
            Expr::ILike { negated, expr, pattern, escape_char: None, .. } => {
                self.form(if *negated { "(# !~~* #)" } else { "(# ~~* #)" }, &[expr, pattern])
            }
            Expr::SimilarTo { negated, expr, pattern, .. } => {
                self.negated(*negated, |out| out.form("regexp_full_match(#, #)", &[expr, pattern]))
            }
            Expr::Cast { kind, expr, data_type, .. } => {
                let form = if *kind == CastKind::TryCast { "TRY_CAST(# AS " } else { "CAST(# AS " };
                self.form(form, &[expr]).data_type(data_type).put(")")
            }
            Expr::TypedString(typed) => {
                self.put("CAST(").put(&typed.value).put(" AS ").data_type(&typed.data_type).put(")")
            }
            Expr::Interval(interval) => self.interval(interval),
            Expr::AtTimeZone { timestamp, time_zone } => {
                self.form("timezone(#, #)", &[time_zone, timestamp])
            }
            Expr::Extract { field, expr, .. } => {
                let lower = field.to_string().to_lowercase();
                let is_keyword = KEYWORDS.contains(lower.as_str());
                let field = if is_keyword { lower.to_uppercase() } else { lower };
                self.put("date_part(").quoted(field.trim_matches('\''), "'").form(", #)", &[expr])
            }
            Expr::Position { expr, r#in } => self.call("position", [&**r#in, expr]),
            Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let args = [Some(&**expr), substring_from.as_deref(), substring_for.as_deref()];
                self.call(
                    if *shorthand { "substr" } else { "substring" },
                    args.into_iter().flatten(),
                )
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_characters.iter().flatten().chain(trim_what.as_deref());
                self.call(name, [&**expr].into_iter().chain(characters))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.put("CASE ");
                for arm in conditions {
                    match operand {
                        Some(operand) => self.form(" WHEN ((# = #))", &[operand, &arm.condition]),
                        None => self.form(" WHEN (#)", &[&arm.condition]),
                    };
                    self.form(" THEN (#)", &[&arm.result]);
                    // Operands that nest would be repeated without end.
                    if self.out.len() > 1 << 16 {
                        break;
                    }
                }
                match else_result {
                    Some(otherwise) => self.form(" ELSE # END", &[otherwise]),
                    None => self.put(" ELSE NULL END"),
                }
            }
            Expr::Tuple(items) => self.call("row", items),
            Expr::Array(array) if !array.named => self.call("list_value", &array.elem),
            Expr::Subquery(query) => self.query(query),
            Expr::Exists { subquery, negated } => {
                self.negated(*negated, |out| out.put("EXISTS").query(subquery))
            }
            Expr::Function(function) => self.function(function),
            _ => self.put(self.text.of(expr)),
        };
    }

    /// The types of the standard are in capitals, and by their main names.
    fn data_type(&mut self, ty: &DataType) -> &mut Self {
        use DataType::*;
        match ty {
            Int(_) => self.put("INTEGER"),
            Real => self.put("FLOAT"),
            DoublePrecision => self.put("DOUBLE"),
            Numeric(digits) | Decimal(digits) | Dec(digits) => {
                self.put("DECIMAL").put(digits.to_string().replace(',', ", "))
            }
            Integer(_) | BigInt(_) | SmallInt(_) | Float(_) | Boolean | Varchar(_) | Time(..) => {
                self.put(ty)
            }
            Timestamp(_, zone) if *zone != sqlparser::ast::TimezoneInfo::Tz => self.put(ty),
            Interval { .. } => self.put(ty),
            _ => self.put(ty.to_string().to_lowercase()),
        }
    }

    fn interval(&mut self, interval: &Interval) -> &mut Self {
        let Some(unit) = interval.leading_field.as_ref().map(interval_unit) else {
            return self.form("CAST(# AS INTERVAL)", &[&interval.value]);
        };
        let form = match unit.as_str() {
            "seconds" | "milliseconds" => "(CAST(# AS DOUBLE))",
            "hours" | "minutes" | "microseconds" => "(CAST(trunc(CAST(# AS DOUBLE)) AS BIGINT))",
            _ => "(CAST(trunc(CAST(# AS DOUBLE)) AS INTEGER))",
        };
        self.put("to_").put(unit).form(form, &[&interval.value])
    }

    fn function(&mut self, function: &Function) -> &mut Self {
        let FunctionArguments::List(list) = &function.args else {
            return self.put(self.text.of(function));
        };
        let written = function.name.to_string().to_lowercase();
        let is_star = |arg: &FunctionArg| *arg == FunctionArg::Unnamed(FunctionArgExpr::Wildcard);
        let counts_rows = written == "count" && list.args.iter().all(is_star);
        match (written.as_str(), function.over.is_some()) {
            ("count", false) if counts_rows => self.put("count_star"),
            ("coalesce" | "ifnull", _) => self.put("COALESCE"),
            ("grouping" | "grouping_id", _) => self.put("GROUPING"),
            ("percentile_cont", _) => self.put("quantile_cont"),
            ("percentile_disc", _) => self.put("quantile_disc"),
            (name @ ("first" | "last"), true) => self.put(name).put("_value"),
            (name, _) => self.list(name.split('.'), ".", Self::name),
        };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        self.put(if is_distinct { "(DISTINCT " } else { "(" });
        self.list(list.args.iter().filter(|_| !counts_rows), ", ", |out, arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => out.expr(expr),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                out.name(&name.value).put(" := ").expr(expr)
            }
            _ => out.put("*"),
        });
        let mut nulls = function.null_treatment;
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => _ = self.order(" ", keys),
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                _ => {}
            }
        }
        self.order(" ", &function.within_group);
        self.put(if nulls == Some(NullTreatment::IgnoreNulls) { " IGNORE NULLS)" } else { ")" });
        if let Some(filter) = &function.filter {
            self.form(" FILTER (WHERE #)", &[filter]);
        }
        match &function.over {
            Some(WindowType::WindowSpec(window)) => self.put(" OVER (").window(window).put(")"),
            Some(WindowType::NamedWindow(name)) => self.put(" OVER ").name(&name.value),
            None => self,
        }
    }

    fn order(&mut self, before: &str, keys: &[OrderByExpr]) -> &mut Self {
        if !keys.is_empty() {
            self.put(before).put("ORDER BY ");
        }
        self.list(keys, ", ", |out, key| {
            out.expr(&key.expr).put(match key.options.sort {
                Some(OrderBySort::Asc) => " ASC",
                Some(OrderBySort::Desc) => " DESC",
                _ => "",
            });
            out.put(match key.options.nulls_first {
                Some(true) => " NULLS FIRST",
                Some(false) => " NULLS LAST",
                None => "",
            })
        })
    }

    fn window(&mut self, window: &WindowSpec) -> &mut Self {
        let start = self.out.len();
        let space = |out: &Self| if out.out.len() > start { " " } else { "" };
        if let Some(base) = &window.window_name {
            self.name(&base.value);
        }
        if !window.partition_by.is_empty() {
            self.put(space(self)).put("PARTITION BY ").list(&window.partition_by, ", ", Self::expr);
        }
        self.order(space(self), &window.order_by);
        let Some(frame) = &window.window_frame else { return self };
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        self.put(space(self)).put(frame.units).put(" BETWEEN ");
        self.list([&frame.start_bound, end], " AND ", |out, bound| match bound {
            WindowFrameBound::Preceding(Some(offset)) => out.form("# PRECEDING", &[offset]),
            WindowFrameBound::Following(Some(offset)) => out.form("# FOLLOWING", &[offset]),
            bound => out.put(bound),
        })
    }
}
