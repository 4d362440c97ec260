//! Where each part of a tree lies in the text.
//!
//! Only names and literals have spans. The ends of anything larger are found from its first and
//! last leaves and the parentheses around them, so a place costs no walk over the whole part.

use std::ops::Range;
use std::sync::Arc;

use spelter::ir::deeper;
use spelter_table::{Error, Place};
use sqlparser::ast::{
    AccessExpr, CastKind, Expr, Function, Ident, ObjectName, Query, SetExpr, Subscript, TableFactor,
};
use sqlparser::tokenizer::Span;

pub(crate) struct Text {
    pub source: Arc<str>,
    pub(super) marks: Vec<Mark>,
}

/// One token.
pub(super) struct Mark {
    pub bytes: Range<u32>,
    /// The innermost opening parenthesis or bracket that it lies within.
    pub opener: Option<u32>,
    /// The one that closes it, if it opens any. Otherwise itself.
    pub closer: u32,
}

/// Something with a place. Tokens are numbered from 0.
pub(crate) trait Spanned {
    fn first(&self, text: &Text) -> Option<u32>;

    fn last(&self, text: &Text) -> Option<u32> {
        self.first(text)
    }
}

impl Text {
    pub fn place(&self, part: &(impl Spanned + ?Sized)) -> Option<Place> {
        let first = self.marks.get(part.first(self)? as usize)?;
        let last = part.last(self).and_then(|last| self.marks.get(last as usize)).unwrap_or(first);
        let bytes = first.bytes.start..last.bytes.end.max(first.bytes.end);
        Some(Place { text: self.source.clone(), bytes })
    }

    /// The part as it was written.
    pub fn of(&self, part: &(impl Spanned + ?Sized)) -> &str {
        let bytes = self.place(part).map_or(0..0, |place| place.bytes);
        &self.source[bytes.start as usize..bytes.end as usize]
    }

    pub fn locate(&self, error: Error, part: &(impl Spanned + ?Sized)) -> Error {
        if error.place.is_some() { error } else { error.at(self.place(part).as_ref()) }
    }

    pub fn follows_word(&self, part: &impl Spanned, word: &str) -> bool {
        let before =
            part.first(self).and_then(|first| self.marks.get(first.checked_sub(1)? as usize));
        before.is_some_and(|Mark { bytes, .. }| {
            self.source[bytes.start as usize..bytes.end as usize].eq_ignore_ascii_case(word)
        })
    }

    pub(super) fn opener(&self, token: u32) -> Option<u32> {
        self.marks.get(token as usize)?.opener
    }

    pub(super) fn closer(&self, token: u32) -> Option<u32> {
        Some(self.marks.get(token as usize)?.closer)
    }

    fn opens(&self, token: u32) -> bool {
        self.closer(token).is_some_and(|closer| closer != token)
    }

    /// `token`, or the end of the parentheses that follow it.
    fn with_arguments(&self, token: u32) -> Option<u32> {
        if self.opens(token + 1) { self.closer(token + 1) } else { Some(token) }
    }
}

impl Spanned for Span {
    fn first(&self, _: &Text) -> Option<u32> {
        (self.start.column as u32).checked_sub(1)
    }

    fn last(&self, _: &Text) -> Option<u32> {
        (self.end.column as u32).checked_sub(1)
    }
}

impl Spanned for Ident {
    /// The parser keeps no span for a name in single quotes.
    fn first(&self, text: &Text) -> Option<u32> {
        self.span.first(text).or_else(|| {
            let quoted = format!("'{}'", self.value);
            let spelling = |it: &Mark| &text.source[it.bytes.start as usize..it.bytes.end as usize];
            Some(text.marks.iter().position(|mark| spelling(mark) == quoted)? as u32)
        })
    }
}

impl<T: Spanned> Spanned for [T] {
    fn first(&self, text: &Text) -> Option<u32> {
        Spanned::first(self.iter().next()?, text)
    }

    fn last(&self, text: &Text) -> Option<u32> {
        Spanned::last(self.iter().next_back()?, text)
    }
}

impl Spanned for ObjectName {
    fn first(&self, text: &Text) -> Option<u32> {
        self.0.first()?.as_ident()?.first(text)
    }

    fn last(&self, text: &Text) -> Option<u32> {
        self.0.last()?.as_ident()?.last(text)
    }
}

impl Spanned for Function {
    fn first(&self, text: &Text) -> Option<u32> {
        self.name.first(text)
    }

    fn last(&self, text: &Text) -> Option<u32> {
        text.with_arguments(self.name.last(text)?)
    }
}

/// A query's place is its first word.
impl Spanned for Query {
    fn first(&self, text: &Text) -> Option<u32> {
        match &self.with {
            Some(with) => with.with_token.0.span.first(text),
            None => self.body.first(text),
        }
    }
}

impl Spanned for SetExpr {
    fn first(&self, text: &Text) -> Option<u32> {
        let mut body = self;
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        match body {
            SetExpr::Select(select) => select.select_token.0.span.first(text),
            SetExpr::Query(query) => text.opener(deeper(|| query.first(text))?),
            SetExpr::Values(values) => {
                values.rows.first()?.opening_token.0.span.first(text)?.checked_sub(1)
            }
            SetExpr::Table(table) => table.table_name.as_ref()?.first(text),
            _ => None,
        }
    }
}

impl Spanned for TableFactor {
    fn first(&self, text: &Text) -> Option<u32> {
        deeper(|| match self {
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                name.first(text)
            }
            TableFactor::Derived { subquery, .. } => subquery.first(text),
            TableFactor::TableFunction { expr, .. } => expr.first(text),
            TableFactor::NestedJoin { table_with_joins, .. } => {
                table_with_joins.relation.first(text)
            }
            TableFactor::Pivot { table, .. } | TableFactor::Unpivot { table, .. } => {
                table.first(text)
            }
            _ => None,
        })
    }
}

impl Spanned for Expr {
    fn first(&self, text: &Text) -> Option<u32> {
        let mut expr = self;
        while let Some(left) = left_operand(expr) {
            expr = left;
        }
        let before = |inner: &Expr| inner.first(text)?.checked_sub(1);
        deeper(|| match expr {
            Expr::Identifier(name) | Expr::Named { name, .. } => name.first(text),
            Expr::CompoundIdentifier(parts) => Spanned::first(&parts[..], text),
            Expr::Value(value) => value.span.first(text),
            Expr::TypedString(typed) => typed.value.span.first(text)?.checked_sub(1),
            Expr::Function(function) => function.first(text),
            Expr::Case { case_token, .. } => case_token.0.span.first(text),
            Expr::Wildcard(token) => token.0.span.first(text),
            Expr::UnaryOp { expr, .. } => before(expr),
            Expr::Interval(interval) => before(&interval.value),
            Expr::Nested(_) | Expr::Tuple(_) | Expr::Subquery(_) | Expr::Array(_) => {
                parenthesis(expr, text)
            }
            _ => parenthesis(expr, text)?.checked_sub(1),
        })
    }

    fn last(&self, text: &Text) -> Option<u32> {
        deeper(|| match self {
            Expr::Identifier(name) => name.last(text),
            Expr::CompoundIdentifier(parts) => Spanned::last(&parts[..], text),
            Expr::Value(value) => value.span.last(text),
            Expr::TypedString(typed) => typed.value.span.last(text),
            Expr::Function(function) => function.last(text),
            Expr::Case { end_token, .. } => end_token.0.span.last(text),
            Expr::BinaryOp { right: last, .. }
            | Expr::AnyOp { right: last, .. }
            | Expr::AllOp { right: last, .. }
            | Expr::IsDistinctFrom(_, last)
            | Expr::IsNotDistinctFrom(_, last)
            | Expr::Between { high: last, .. }
            | Expr::Like { pattern: last, .. }
            | Expr::ILike { pattern: last, .. }
            | Expr::SimilarTo { pattern: last, .. }
            | Expr::AtTimeZone { time_zone: last, .. }
            | Expr::UnaryOp { expr: last, .. }
            | Expr::Named { expr: last, .. } => last.last(text),
            Expr::Interval(interval) => {
                Some(interval.value.last(text)? + u32::from(interval.leading_field.is_some()))
            }
            Expr::Cast { kind: CastKind::DoubleColon, expr, .. } => {
                text.with_arguments(expr.last(text)? + 2)
            }
            Expr::In { expr, negated, .. } => {
                text.closer(expr.last(text)? + 2 + u32::from(*negated))
            }
            Expr::CompoundFieldAccess { root, access_chain } => match access_chain.last()? {
                AccessExpr::Dot(last) => last.last(text),
                AccessExpr::Subscript(Subscript::Index { index }) => Some(index.last(text)? + 1),
                AccessExpr::Subscript(_) => text.with_arguments(root.last(text)?),
            },
            _ => match left_operand(self) {
                Some(operand) => Some(operand.last(text)? + 2 + u32::from(has_not(self))),
                None => text.closer(parenthesis(self, text)?),
            },
        })
    }
}

/// The operand that an expression begins with.
fn left_operand(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::BinaryOp { left, .. }
        | Expr::AnyOp { left, .. }
        | Expr::AllOp { left, .. }
        | Expr::IsNull(left)
        | Expr::IsNotNull(left)
        | Expr::IsTrue(left)
        | Expr::IsNotTrue(left)
        | Expr::IsFalse(left)
        | Expr::IsNotFalse(left)
        | Expr::IsUnknown(left)
        | Expr::IsNotUnknown(left)
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _)
        | Expr::IsJson { expr: left, .. }
        | Expr::IsNormalized { expr: left, .. }
        | Expr::In { expr: left, .. }
        | Expr::Between { expr: left, .. }
        | Expr::Like { expr: left, .. }
        | Expr::ILike { expr: left, .. }
        | Expr::SimilarTo { expr: left, .. }
        | Expr::Collate { expr: left, .. }
        | Expr::AtTimeZone { timestamp: left, .. }
        | Expr::CompoundFieldAccess { root: left, .. }
        | Expr::Cast { kind: CastKind::DoubleColon, expr: left, .. } => Some(left),
        _ => None,
    }
}

fn has_not(test: &Expr) -> bool {
    use Expr::{IsNotFalse, IsNotNull, IsNotTrue, IsNotUnknown};
    matches!(test, IsNotNull(_) | IsNotTrue(_) | IsNotFalse(_) | IsNotUnknown(_))
}

/// The opening parenthesis of an expression whose parts are all within a pair.
fn parenthesis(expr: &Expr, text: &Text) -> Option<u32> {
    let inside = match expr {
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Extract { expr: inner, .. }
        | Expr::Substring { expr: inner, .. }
        | Expr::Trim { expr: inner, .. }
        | Expr::Position { expr: inner, .. }
        | Expr::Overlay { expr: inner, .. } => inner.first(text),
        Expr::Tuple(items) => Spanned::first(&items[..], text),
        Expr::Array(array) => Spanned::first(&array.elem[..], text),
        Expr::Dictionary(fields) => fields.first()?.value.first(text),
        Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => query.first(text),
        _ => None,
    };
    text.opener(inside?)
}

/// A query with the parentheses around it.
pub(super) struct Enclosed<'a>(pub &'a Query);

impl Spanned for Enclosed<'_> {
    fn first(&self, text: &Text) -> Option<u32> {
        text.opener(self.0.first(text)?)
    }

    fn last(&self, text: &Text) -> Option<u32> {
        text.closer(self.first(text)?)
    }
}
