//! Runs statements: a query gives a lazy table, and the others change the session or write a file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::Plan;
use spelter_table::source::Source;
use spelter_table::{Error, Field, Result, Table, Value, functions};
use sqlparser::ast::ObjectName;

use crate::bind::{Binder, Context, column_positions, table_name, unknown};
use crate::catalog::{Catalog, Relation};
use crate::stored::Stored;
use crate::syntax::{Definition, Script, Statement, Text, with_statement};
use crate::{Callable, Parameters, reports, rows};

/// Opens files, given their format if the query names it, their paths, and the options.
///
/// An option that is a list comes once for each item. One that is a struct comes as
/// `option.field` for each field.
pub type Opener = Arc<
    dyn Fn(Option<&str>, &[String], &[(String, Value)]) -> Result<Arc<dyn Source>> + Send + Sync,
>;

/// Writes a table for `COPY`, given the path, the format and the options. It gives the row count.
pub type Writer = Arc<
    dyn Fn(&Table, &Path, Option<&str>, &[(String, Value)], &Settings) -> Result<u64> + Send + Sync,
>;

/// Tables that a host has at hand, but makes only if a query names them.
pub trait Tables {
    fn names(&self) -> Vec<String>;

    /// `name` is one of those, spelled as it is there.
    fn table(&self, name: &str) -> Result<Table>;

    /// The functions that come with them, by name.
    fn callables(&self) -> &[(String, Callable)] {
        &[]
    }
}

impl Tables for () {
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn table(&self, name: &str) -> Result<Table> {
        Err(unknown("table", name, []))
    }
}

/// Named tables, views and functions, and the means to reach files. It reaches none by default.
#[derive(Clone)]
pub struct Session {
    /// For the statements that run at once, such as `CREATE TABLE`.
    pub settings: Settings,
    pub(crate) catalog: Catalog,
    /// By their names in lower case.
    pub(crate) callables: BTreeMap<String, Callable>,
    pub(crate) opener: Option<Opener>,
    writer: Option<Writer>,
}

/// What a statement comes to, once it has been checked.
enum Effect {
    Nothing,
    Result(Table),
    Define(String, Relation),
    Insert(String, Plan),
    Drop(Vec<String>),
}

impl Session {
    pub fn new(settings: Settings) -> Session {
        let (catalog, callables) = Default::default();
        Session { settings, catalog, callables, opener: None, writer: None }
    }

    pub fn with_files(self, opener: Opener) -> Session {
        Session { opener: Some(opener), ..self }
    }

    pub fn with_writer(self, writer: Writer) -> Session {
        Session { writer: Some(writer), ..self }
    }

    /// It takes the place of any table or view of that name, whatever its case.
    pub fn register(&mut self, name: &str, table: Table) {
        self.catalog.insert(name, Relation::Table(Stored::new(rows::labelled(name, table))));
    }

    /// Whether there was such a table or view.
    pub fn unregister(&mut self, name: &str) -> bool {
        self.catalog.remove(name)
    }

    /// Names a function, an aggregate or a transducer, in place of any other of that name. A view
    /// calls the one that has the name when the view is used.
    ///
    /// ```
    /// # use spelter_sql::{Parameters, Session};
    /// let mut session = Session::new(Default::default());
    /// session.define("squared", &spelter::Fragment::parse("squared", "|x: f64| x * x")?);
    /// let table = session.run("SELECT sum(squared(i)) FROM range(4) t(i)", &Parameters::default())?;
    /// let total = table.expect("it is a query").item(&session.settings)?;
    /// assert_eq!(total, spelter_table::Value::Float(14.0));
    /// # Ok::<(), spelter_table::Error>(())
    /// ```
    pub fn define(&mut self, name: &str, callable: impl Into<Callable>) {
        self.callables.insert(name.to_ascii_lowercase(), callable.into());
    }

    /// Whether there was such a function.
    pub fn undefine(&mut self, name: &str) -> bool {
        self.callables.remove(&name.to_ascii_lowercase()).is_some()
    }

    /// Of its tables and views, in order.
    pub fn names(&self) -> Vec<String> {
        self.catalog.names().map(String::from).collect()
    }

    /// Runs a script, and gives the result of its last statement, if that has one. A query is
    /// checked, but its rows are not made until they are asked for.
    pub fn run(&mut self, text: &str, parameters: &Parameters) -> Result<Option<Table>> {
        self.run_with(text, parameters, &())
    }

    /// As [`Session::run`], with more tables and functions, which hide the session's of the same names.
    pub fn run_with(
        &mut self,
        text: &str,
        parameters: &Parameters,
        tables: &dyn Tables,
    ) -> Result<Option<Table>> {
        let mut last = None;
        self.run_script(text, parameters, tables, &mut |result| {
            last = result;
            Ok(())
        })?;
        Ok(last)
    }

    /// Runs a script, and hands over each result before it goes on.
    pub fn run_each(
        &mut self,
        text: &str,
        parameters: &Parameters,
        take: &mut dyn FnMut(Table) -> Result<()>,
    ) -> Result<()> {
        self.run_script(text, parameters, &(), &mut |result| result.map_or(Ok(()), &mut *take))
    }

    /// The statements of a script, without their semicolons.
    pub fn statements(text: &str) -> Result<Vec<&str>> {
        let script = Script::new(text)?;
        let places = script.statements.iter().filter_map(|it| script.text.place(&it.span()));
        Ok(places.map(|it| &text[it.bytes.start as usize..it.bytes.end as usize]).collect())
    }

    /// Whether no statement, string or comment has been left open.
    pub fn is_complete(text: &str) -> bool {
        match Script::new(text) {
            Ok(script) => script.is_closed,
            Err(error) => !["unterminated", "EOF"].iter().any(|it| error.message.contains(it)),
        }
    }

    fn run_script(
        &mut self,
        text: &str,
        parameters: &Parameters,
        tables: &dyn Tables,
        take: &mut dyn FnMut(Option<Table>) -> Result<()>,
    ) -> Result<()> {
        let Script { text, statements, positional, .. } = Script::new(text)?;
        let given = parameters.positional.len();
        if given > positional {
            let message = format!("too many parameters: {given} given, {positional} in the query");
            return Err(Error::query(message));
        }
        let guests = crate::bind::Guests::new(tables);
        for tokens in statements {
            let span = tokens.span();
            let context = Context::new(self, &guests);
            let effect = with_statement(&text, tokens, |statement| {
                let mut binder = Binder::new(&context, &text, parameters);
                functions::at_one_time(|| self.check(statement, &mut binder, &text))
            });
            let result = effect.and_then(|effect| self.apply(effect));
            let start = sqlparser::tokenizer::Span::new(span.start, span.start);
            take(result.map_err(|error| text.locate(error, &start))?)?;
        }
        Ok(())
    }

    fn check<'a>(
        &self,
        statement: &'a Statement,
        binder: &mut Binder<'a>,
        text: &Text,
    ) -> Result<Effect> {
        Ok(match statement {
            Statement::Query(query) => Effect::Result(Table::from_plan(binder.query(query)?)),
            Statement::Explain { analyzes, query } => {
                let table = Table::from_plan(binder.query(query)?);
                let plan =
                    if *analyzes { table.explain_analyze(&self.settings) } else { table.explain() };
                Effect::Result(reports::explained(&plan?, *analyzes))
            }
            Statement::Describe(subject) => {
                let plan = binder.subject(subject)?;
                let stored = binder.stored(subject);
                let notes =
                    |column| stored.map_or([Some("YES"), None, None], |it| it.notes(column));
                Effect::Result(reports::description(plan.columns(), notes))
            }
            Statement::ShowTables => Effect::Result(reports::table_names(&binder.table_names())),
            Statement::Create { name: written, replaces, may_exist, definition } => {
                let name = table_name(written, text)?;
                let is_view = matches!(definition, Definition::View { .. });
                match self.catalog.get(name) {
                    Some(_) if *may_exist && !replaces => Effect::Nothing,
                    Some(old) if !replaces || old.is_view() != is_view => {
                        let kind = if old.is_view() { "view" } else { "table" };
                        let taken = Error::query(format!("there is a {kind} `{name}` already"));
                        return Err(text.locate(taken, written));
                    }
                    _ => {
                        Effect::Define(name.into(), self.relation(name, definition, binder, text)?)
                    }
                }
            }
            Statement::Insert { name: written, columns, by_name, query } => {
                let (name, relation) = self.existing(written, text)?;
                let Relation::Table(stored) = relation else {
                    let message = format!("`{name}` is a view, so it takes no rows");
                    return Err(text.locate(Error::query(message), written));
                };
                Effect::Insert(name.into(), binder.inserted(stored, columns, *by_name, query)?)
            }
            Statement::Drop { names, is_view, may_be_missing } => {
                let mut dropped = Vec::new();
                for written in names {
                    let (name, relation) = match self.existing(written, text) {
                        Err(_) if *may_be_missing => continue,
                        found => found?,
                    };
                    if relation.is_view() != *is_view {
                        let kind = if *is_view { "TABLE" } else { "VIEW" };
                        let message = format!("`{name}` needs DROP {kind}");
                        return Err(text.locate(Error::query(message), written));
                    }
                    dropped.push(name.into());
                }
                Effect::Drop(dropped)
            }
            Statement::Copy { subject, path, options } => {
                let writer = self.writer.as_ref();
                let write =
                    writer.ok_or_else(|| Error::query("this session cannot write files"))?;
                let plan = binder.subject(subject)?;
                let table = Table::from_plan(binder.renamed(plan, [])?);
                let (target, format, options) = binder.destination(path, options)?;
                write(&table, Path::new(&target), format.as_deref(), &options, &self.settings)
                    .map_err(|error| text.locate(error, &**path))?;
                Effect::Nothing
            }
        })
    }

    fn existing<'a>(&self, written: &'a ObjectName, text: &Text) -> Result<(&'a str, &Relation)> {
        let name = table_name(written, text)?;
        let missing = || text.locate(unknown("table", name, self.catalog.names()), written);
        Ok((name, self.catalog.get(name).ok_or_else(missing)?))
    }

    fn relation<'a>(
        &self,
        name: &str,
        definition: &'a Definition,
        binder: &mut Binder<'a>,
        text: &Text,
    ) -> Result<Relation> {
        Ok(match definition {
            Definition::View { columns, query, span } => {
                binder.check_view(name, query, columns)?;
                let columns = columns.iter().map(|column| column.value.clone()).collect();
                Relation::View { query: text.of(span).into(), columns }
            }
            Definition::Loaded { columns, query } => {
                let plan = binder.query(query)?;
                let table = Table::from_plan(binder.renamed(plan, columns)?);
                Relation::Table(Stored::new(rows::labelled(name, table.load(&self.settings)?)))
            }
            Definition::Empty { columns, unique } => {
                let (fields, rules): (Vec<Field>, _) = binder.column_definitions(columns)?;
                let empty = fields.into_iter().map(|field| (field, Vec::new())).collect();
                let mut stored = Stored::new(Table::from_plan(rows::listed(name, empty)));
                stored.rules = rules;
                for key in unique {
                    let columns = column_positions(&key.columns, stored.columns(), text)?;
                    stored.add_key(columns, key.is_primary);
                }
                Relation::Table(stored)
            }
        })
    }

    fn apply(&mut self, effect: Effect) -> Result<Option<Table>> {
        match effect {
            Effect::Nothing => {}
            Effect::Result(table) => return Ok(Some(table)),
            Effect::Define(name, relation) => self.catalog.insert(&name, relation),
            Effect::Drop(names) => names.iter().for_each(|name| _ = self.catalog.remove(name)),
            Effect::Insert(name, plan) => {
                // A copy, as a result may lie in memory that is far larger, or a caller's.
                let batches = Table::from_plan(plan).run(&self.settings)?;
                let owned = batches.iter().map(|batch| batch.owned(&self.settings));
                let owned = owned.collect::<Result<_>>()?;
                if let Some(Relation::Table(stored)) = self.catalog.get_mut(&name) {
                    stored.insert(owned)?;
                }
            }
        }
        Ok(None)
    }
}
