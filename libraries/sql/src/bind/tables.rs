//! What the name of a table means: a part of `WITH`, a host's table, one of the session's, or a file.

use std::cell::{Cell, OnceCell, RefCell};

use rustc_hash::FxHashMap;
use spelter_table::plan::Plan;
use spelter_table::{Error, Result, Table};
use sqlparser::ast::{Ident, ObjectName, Query, TableFactor};

use super::files::{Opened, stem};
use super::{Binder, MAX_RELATIONS, unknown};
use crate::catalog::Relation;
use crate::rows::labelled;
use crate::stored::Stored;
use crate::syntax::{MAX_NESTING, Script, Statement, Subject, Text, with_statement};
use crate::{Callable, Session, Tables};

/// A host's tables. Each is asked for once in a script.
pub(crate) struct Guests<'a> {
    host: &'a dyn Tables,
    tables: Vec<(String, OnceCell<Table>)>,
}

impl<'a> Guests<'a> {
    pub fn new(host: &'a dyn Tables) -> Guests<'a> {
        Guests {
            host,
            tables: host.names().into_iter().map(|name| (name, OnceCell::new())).collect(),
        }
    }

    fn get(&self, name: &str) -> Result<Option<&Table>> {
        let exact = self.tables.iter().find(|it| it.0 == name);
        let Some((name, table)) =
            exact.or_else(|| self.tables.iter().find(|it| it.0.eq_ignore_ascii_case(name)))
        else {
            return Ok(None);
        };
        if table.get().is_none() {
            _ = table.set(labelled(name, self.host.table(name)?));
        }
        Ok(table.get())
    }
}

/// What the binders of one statement and of its views share.
pub(crate) struct Context<'a> {
    pub(super) session: &'a Session,
    guests: &'a Guests<'a>,
    relations: Cell<usize>,
    /// The views that are being bound, outermost first.
    open_views: RefCell<Vec<String>>,
    /// Those that have been, with their relations.
    views: RefCell<FxHashMap<String, (Plan, usize)>>,
    pub(super) files: RefCell<Opened>,
}

impl<'a> Context<'a> {
    pub fn new(session: &'a Session, guests: &'a Guests<'a>) -> Context<'a> {
        let (relations, open_views, views, files) = Default::default();
        Context { session, guests, relations, open_views, views, files }
    }

    pub(super) fn callable(&self, name: &str) -> Option<&'a Callable> {
        let (guests, own) = (self.guests.host.callables(), &self.session.callables);
        let guest = guests.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| &it.1);
        guest.or_else(|| (!own.is_empty()).then(|| own.get(&name.to_ascii_lowercase()))?)
    }

    /// The names of the transducers, or else of the other functions.
    pub(super) fn callable_names(
        &self,
        are_tables: bool,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let guests = self.guests.host.callables().iter().map(|(name, it)| (name, it));
        let all = guests.chain(&self.session.callables);
        all.filter(move |(_, it)| matches!(it, Callable::Transducer(_)) == are_tables)
            .map(|(name, _)| name.as_str())
    }

    pub(super) fn relations(&self) -> usize {
        self.relations.get()
    }

    pub(super) fn count(&self, relations: usize) -> Result<()> {
        self.relations.set(self.relations() + relations);
        if self.relations() > MAX_RELATIONS {
            return Err(Error::query(format!(
                "the statement has over {MAX_RELATIONS} queries and tables"
            )));
        }
        Ok(())
    }

    fn within_view<T>(&self, name: &str, bind: impl FnOnce() -> Result<T>) -> Result<T> {
        let open = &self.open_views;
        if open.borrow().iter().any(|it| it.eq_ignore_ascii_case(name)) {
            return Err(Error::query(format!("the view `{name}` depends on itself")));
        }
        if open.borrow().len() >= MAX_NESTING {
            return Err(Error::query(format!("views are nested more than {MAX_NESTING} deep")));
        }
        open.borrow_mut().push(name.into());
        let bound = bind();
        open.borrow_mut().pop();
        bound
    }
}

/// There is one schema, which goes by the names that DuckDB and PostgreSQL give theirs.
pub(super) fn is_own_schema<'a>(mut parts: impl Iterator<Item = &'a Ident>) -> bool {
    let names = ["main", "public", "memory", "temp", "pg_catalog"];
    parts.all(|part| names.iter().any(|name| name.eq_ignore_ascii_case(&part.value)))
}

fn unqualified<'a>(parts: &[&'a Ident]) -> Result<&'a Ident> {
    match parts {
        [schema @ .., name] if is_own_schema(schema.iter().copied()) => Ok(name),
        _ => Err(Error::query(format!(
            "there is no schema `{}`; the name of a file goes in single quotes",
            parts.first().map_or("", |schema| &schema.value)
        ))),
    }
}

pub(crate) fn table_name<'a>(name: &'a ObjectName, text: &Text) -> Result<&'a str> {
    let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    Ok(&unqualified(&parts).map_err(|error| text.locate(error, name))?.value)
}

impl<'a> Binder<'a> {
    /// In new columns, as tables may share theirs. Also gives the name that the query knows it by.
    pub(super) fn named_table(&mut self, parts: &[&'a Ident]) -> Result<(Plan, &'a str)> {
        let written = unqualified(parts)?;
        self.table_called(&written.value, parts.len() == 1, written.quote_style == Some('\''))
    }

    /// It `is_bare` if it has no schema, and `is_quoted` in single quotes.
    pub(super) fn table_called(
        &mut self,
        name: &'a str,
        is_bare: bool,
        is_quoted: bool,
    ) -> Result<(Plan, &'a str)> {
        let Context { session, guests, .. } = self.context;
        if is_bare && let Some(plan) = self.cte(name)? {
            return Ok((plan, name));
        }
        if let Some(table) = guests.get(name)? {
            return Ok((table.plan().fresh_copy(), name));
        }
        let plan = match session.catalog.get(name) {
            Some(Relation::Table(stored)) => {
                stored.table(name, &session.settings)?.plan().fresh_copy()
            }
            Some(Relation::View { query, columns }) => self.view(name, query, columns)?,
            None if is_quoted || name.contains(['.', '/']) => {
                return Ok((self.open(None, vec![name.into()], Vec::new())?, stem(name)));
            }
            None if self.context.callable(name).is_some() => {
                return Err(Error::query(format!("`{name}` is a function, not a table")));
            }
            None => {
                let names = self.table_names();
                let ctes = self.ctes.iter().map(|cte| cte.name);
                return Err(unknown("table", name, ctes.chain(names.iter().map(String::as_str))));
            }
        };
        Ok((plan, name))
    }

    fn view(&self, name: &str, query: &str, columns: &[String]) -> Result<Plan> {
        let (context, key) = (self.context, name.to_ascii_lowercase());
        if let Some((plan, relations)) = context.views.borrow().get(&key) {
            context.count(*relations)?;
            return Ok(plan.fresh_copy());
        }
        let before = context.relations();
        let columns: Vec<Ident> = columns.iter().map(Ident::new).collect();
        let plan = context.within_view(name, || {
            self.stored_query(query, |binder, query| {
                let plan = binder.query(query)?;
                binder.renamed(plan, &columns)
            })
        })?;
        context.views.borrow_mut().insert(key, (plan.clone(), context.relations() - before));
        Ok(plan)
    }

    /// Parses a query that the session has kept as text, and gives it a binder of its own.
    pub(super) fn stored_query<T>(
        &self,
        query: &str,
        bind: impl for<'q> FnOnce(&mut Binder<'q>, &'q Query) -> Result<T>,
    ) -> Result<T> {
        let Script { text, mut statements, .. } = Script::new(query)?;
        with_statement(&text, statements.remove(0), |statement| {
            let Statement::Query(query) = statement else { unreachable!("it was parsed as one") };
            let (context, depth, (levels, ctes)) = (self.context, self.depth, Default::default());
            bind(&mut Binder { context, text: &text, parameters: None, levels, ctes, depth }, query)
        })
    }

    pub fn check_view(&mut self, name: &str, query: &'a Query, columns: &[Ident]) -> Result<()> {
        self.parameters = None;
        let plan = self.context.within_view(name, || self.query(query))?;
        self.renamed(plan, columns).map(drop)
    }

    /// The host's and the session's, in order.
    pub fn table_names(&self) -> Vec<String> {
        let guests = self.context.guests.tables.iter().map(|(name, _)| name.clone());
        let mut names: Vec<String> = guests.chain(self.context.session.names()).collect();
        names.sort_by_key(|name| name.to_ascii_lowercase());
        names.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        names
    }

    pub fn subject(&mut self, subject: &'a Subject) -> Result<Plan> {
        match subject {
            Subject::Query(query) => self.query(query),
            Subject::Table(factor) => {
                let (plan, scope) = self.factor(factor)?;
                let columns = scope
                    .starred()
                    .map(|(entry, term)| super::named(entry.name.clone(), term.clone()));
                Ok(plan.project(columns.collect()))
            }
        }
    }

    /// The session's table, if that is what this names.
    pub fn stored(&self, subject: &Subject) -> Option<&'a Stored> {
        let Subject::Table(factor) = subject else { return None };
        let TableFactor::Table { name, args: None, .. } = &**factor else { return None };
        let name = table_name(name, self.text).ok()?;
        match (self.context.guests.get(name), self.context.session.catalog.get(name)) {
            (Ok(None), Some(Relation::Table(stored))) => Some(stored),
            _ => None,
        }
    }
}
