//! Shows a compile error or a fault beside the text that caused it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::lexer::BYTE_ORDER_MARK;
use crate::Span;

/// `message`, then `name:line:column`, then the lines of `source` with `span` underlined.
///
/// A span that is not within `source` is left out. The text has no colour and no final newline.
pub fn report(
    name: &str,
    source: &str,
    message: &str,
    span: Span,
    related: Option<(Span, &str)>,
) -> String {
    let visible = source.strip_prefix(BYTE_ORDER_MARK).unwrap_or(source);
    let bytes = |span| -> Option<Range<usize>> {
        let Span::Text { start, end } = span else { return None };
        let [start, end] =
            [start, end].map(|at| (at as usize).checked_sub(source.len() - visible.len()));
        Some(start?..end?).filter(|range| visible.get(range.clone()).is_some())
    };
    let mut group = Group::with_title(Level::ERROR.primary_title(message));
    if let Some(range) = bytes(span) {
        let second = related.and_then(|(span, label)| {
            Some(AnnotationKind::Context.span(bytes(span)?).label(label))
        });
        let snippet = Snippet::source(visible).path(name);
        group = group
            .element(snippet.annotation(AnnotationKind::Primary.span(range)).annotations(second));
    } else if let Span::Call(call) = span {
        let origin = Origin::path(call.file()).line(call.line() as usize);
        group = group.element(origin.char_column(call.column() as usize));
    }
    Renderer::plain().render(&[group])
}
