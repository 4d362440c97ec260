//! What a name in an expression means: a column of the innermost query that has one, or else an
//! alias of one of that query's items.

use std::sync::Arc;

use spelter_table::term::Term;
use spelter_table::{Error, Result};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use super::tables::is_own_schema;
use super::{Binder, Clause, unknown};

/// The table, if there is one, and the column.
pub(super) fn split<'a>(parts: &[&'a Ident]) -> Result<(Option<&'a str>, &'a str)> {
    match parts {
        [name] => Ok((None, &name.value)),
        [schema @ .., table, name] if is_own_schema(schema.iter().copied()) => {
            Ok((Some(&table.value), &name.value))
        }
        _ => Err(Error::query("there is no such column; the fields of a struct cannot be read")),
    }
}

impl Binder<'_> {
    /// Also gives the name as its table or alias spells it.
    pub(super) fn column(&mut self, parts: &[&Ident]) -> Result<(Term, Option<Arc<str>>)> {
        let (table, name) = split(parts)?;
        for depth in (0..self.levels.len()).rev() {
            let level = &self.levels[depth];
            let found = level.scope.find(table, name)?.map(|index| &level.scope.entries()[index]);
            let found = found.and_then(|entry| {
                let term = if table.is_some() { &entry.term } else { entry.bare.as_ref()? };
                Some((term.clone(), entry.name.clone()))
            });
            // `HAVING total > 1` means the item `sum(total) AS total`, unless `total` is a key.
            let is_hidden =
                |term: &Term| level.clause == Clause::Having && level.grouping.key(term).is_none();
            if table.is_none()
                && found.as_ref().is_none_or(|(term, _)| is_hidden(term))
                && let Some(item) = self.alias(depth, name)
            {
                self.levels[depth].reads += 1;
                let term = self.at_level(depth, |this| this.item(item))?;
                if term.is_volatile() {
                    let why = "as it would be computed again; put it in a subquery";
                    return Err(Error::query(format!("`{name}` cannot be used here, {why}")));
                }
                return Ok((term, None));
            }
            if let Some((term, spelling)) = found {
                let span = parts[0].span.union(&parts[parts.len() - 1].span);
                return Ok((self.read(depth, term, span), Some(spelling)));
            }
        }
        if let [word] = parts
            && word.quote_style.is_none()
            && let Some(function) = bare_function(name)
        {
            return Ok((spelter_table::functions::call(function, Vec::new())?, None));
        }
        Err(self.unknown_column(table, parts[parts.len() - 1]))
    }

    /// The last item that has this alias and can be seen from here.
    pub(super) fn alias(&self, depth: usize, name: &str) -> Option<usize> {
        let level = &self.levels[depth];
        let items =
            Some(&level.aliases).filter(|it| !it.is_empty())?.get(&name.to_ascii_lowercase())?;
        let visible = items.partition_point(|index| level.item.is_none_or(|item| *index < item));
        items[..visible].last().copied()
    }

    /// A column as the present clause of its query sees it.
    pub(super) fn read(&mut self, depth: usize, term: Term, span: Span) -> Term {
        let level = &mut self.levels[depth];
        level.reads += 1;
        if level.clause.sees_groups() { level.grouping.column(term, span) } else { term }
    }

    fn unknown_column(&self, table: Option<&str>, name: &Ident) -> Error {
        let entries = || self.levels.iter().rev().flat_map(|level| level.scope.entries());
        let Some(table) = table else {
            let items = self.levels.iter().flat_map(|level| &level.items);
            let aliases = items.filter_map(|item| Some(&*item.alias?.value));
            if aliases.clone().any(|alias| alias.eq_ignore_ascii_case(&name.value)) {
                return Error::query(format!("`{}` is used before it is defined", name.value));
            }
            let mut error =
                unknown("column", &name.value, entries().map(|it| &*it.name).chain(aliases));
            if name.quote_style == Some('"') && !error.message.ends_with('?') {
                error.message += "; a string goes in single quotes";
            }
            return error;
        };
        if !entries().any(|entry| entry.is_of(table)) {
            return self.unknown_qualifier(table);
        }
        let known = entries().filter(|entry| entry.is_of(table)).map(|entry| &*entry.name);
        unknown(&format!("column of `{table}` named"), &name.value, known)
    }

    pub(super) fn unknown_qualifier(&self, table: &str) -> Error {
        let entries = self.levels.iter().rev().flat_map(|level| level.scope.entries());
        if entries.clone().any(|entry| entry.name.eq_ignore_ascii_case(table)) {
            return Error::query(format!("`{table}` is a column, and its fields cannot be read"));
        }
        unknown("table in FROM named", table, entries.filter_map(|entry| entry.table.as_deref()))
    }
}

/// The functions that the standard writes without parentheses.
fn bare_function(name: &str) -> Option<&'static str> {
    let names =
        ["current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"];
    names.into_iter().find(|known| known.eq_ignore_ascii_case(name))
}
