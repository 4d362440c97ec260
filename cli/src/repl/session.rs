//! Carries out entries. A statement that fails changes nothing, and ends its entry.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use spelter::ir::{Function, text};
use spelter::{Cancel, Data, Program, Settings, Type};

use super::scope::{Meaning, NAME, Scope, Unit};
use super::statements::{split, tokens, words};
use crate::error::{Error, quoted};
use crate::options::ReplOptions;
use crate::{bind, setup, sql, tell, write};

const HELP: &str = "\
EXPRESSION                 evaluate it and print the result
SELECT ... ;               run SQL; so do WITH, FROM, VALUES, CREATE, COPY, DESCRIBE and EXPLAIN
let NAME = EXPRESSION      keep a value or a function
macro NAME(A, B) = BODY    define a macro
type NAME = TYPE           define a type
:load NAME: TYPE = VALUE   VALUE is JSON, x.npy, t.parquet:column, t.csv:column or t.arrow:column
:library FILE              let `cudf` call the functions of a shared library
:type EXPRESSION           show its type
:explain EXPRESSION        show its loops before and after fusion, and their schedules
:names                     list what is defined
:help                      show this
:quit                      end the session, as Ctrl-D does
An entry goes on while a bracket is open or a line ends in an operator, and SQL until a semicolon.
Ctrl-C stops a run.";

pub struct Session<'a> {
    options: &'a ReplOptions,
    settings: Settings,
    scope: Scope,
    sql: sql::Runner,
}

/// The name and the rest of an entry such as `:type x`.
fn command(entry: &str) -> Option<(&str, &str)> {
    let (start, _) = tokens(entry).next().filter(|&(_, first)| first == ":")?;
    let text = entry[start + 1..].trim_end();
    let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    Some((name, rest.trim_start()))
}

/// Whether an entry plainly needs another line.
pub fn goes_on(entry: &str) -> bool {
    match command(entry) {
        Some(("type" | "explain", expression)) => split(expression).goes_on,
        Some(_) => false,
        None if sql::is_sql(entry) => sql::goes_on(entry),
        None => split(entry).goes_on,
    }
}

fn print(text: impl std::fmt::Display) -> Result<(), Error> {
    writeln!(io::stdout(), "{text}").map_err(Error::Stdout)
}

fn parse(unit: &Unit) -> Result<Function, spelter::Error> {
    text::parse(&unit.source).map_err(|error| spelter::Error::Compile {
        report: unit.report(&error.message, error.span, error.related),
        error: Box::new(error),
    })
}

impl<'a> Session<'a> {
    pub fn new(options: &'a ReplOptions) -> Result<Session<'a>, Error> {
        let settings = setup::engine(&options.common)?;
        let sql = sql::Runner::new(&settings, &options.common, &options.results, options.json)?;
        Ok(Session { options, settings, scope: Scope::default(), sql })
    }

    pub fn enter(&mut self, entry: &str, cancel: Cancel) -> Result<ControlFlow<()>, Error> {
        self.settings.cancel = cancel;
        let expression = |text: &str| self.scope.unit(text.trim_end_matches(';'), "");
        match command(entry) {
            None if sql::is_sql(entry) => {
                self.sql.run(entry, &Default::default(), self.settings.cancel.clone())?;
            }
            None => {
                let mut statements = split(entry).ranges.into_iter();
                statements.try_for_each(|range| self.statement(&entry[range]))?;
            }
            Some(("quit" | "q", _)) => return Ok(ControlFlow::Break(())),
            Some(("help" | "h" | "?", _)) => print(HELP)?,
            Some(("names", _)) => {
                let tables = self.sql.names().into_iter().map(|name| format!("{name}: table"));
                self.scope.list().chain(tables).try_for_each(print)?;
            }
            Some(("type", text)) => print(parse(&expression(text))?.result_type())?,
            Some(("explain", text)) => {
                print(self.compile(&expression(text))?.explain().trim_end())?
            }
            Some(("library", path)) => setup::load_library(Path::new(path))?,
            Some(("load", binding)) => self.load(binding)?,
            Some((other, _)) => {
                let name = quoted(&format!(":{other}"));
                return Err(Error::Argument(format!("there is no command {name}; try `:help`")));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn statement(&mut self, statement: &str) -> Result<(), Error> {
        match tokens(statement).next() {
            Some((_, "let")) => self.bind(statement),
            Some((_, "macro" | "type")) => {
                let mut scope = self.scope.clone();
                scope.define(statement);
                parse(&scope.declaration(""))?;
                self.scope = scope;
                Ok(())
            }
            _ => {
                let (ty, result) = self.evaluate(&self.scope.unit(statement, ""))?;
                write::print(&ty, &result, self.options.json).map_err(Error::Stdout)
            }
        }
    }

    fn bind(&mut self, statement: &str) -> Result<(), Error> {
        let name = words(statement).nth(1).unwrap_or_default();
        let unit = self.scope.unit(statement, &format!("; {name}"));
        if parse(&unit).is_ok() {
            let (ty, value) = self.evaluate(&unit)?;
            self.keep(name, ty, value);
        } else {
            // It is wrong, or else it is a function or a builder, which no program can give.
            parse(&self.scope.unit(statement, "; true"))?;
            self.scope.bind(name, Meaning::Text(statement.to_owned()));
        }
        Ok(())
    }

    fn load(&mut self, binding: &str) -> Result<(), Error> {
        let usage = || {
            let example = ":load fare: vec[f64] = trips.csv:fare";
            Error::Argument(format!("expected a name, a type and a value, as in `{example}`"))
        };
        let (declared, text) =
            binding.split_once('=').filter(|(left, _)| left.contains(':')).ok_or_else(usage)?;
        let function = parse(&self.scope.declaration(declared))?;
        let [(name, ty)] = function.signature().collect::<Vec<_>>()[..] else {
            return Err(usage());
        };
        let value = bind::argument((name, ty), text.trim(), self.options.common.decimal)?;
        self.keep(name, ty.clone(), value);
        Ok(())
    }

    fn keep(&mut self, name: &str, ty: Type, value: Data<'static>) {
        tell(format_args!("{name}: {ty}"));
        self.scope.bind(name, Meaning::Value(ty, value));
    }

    fn compile(&self, unit: &Unit) -> Result<Program, spelter::Error> {
        Program::compile(NAME, &unit.source, &self.settings).map_err(|error| unit.explain(error))
    }

    fn evaluate(&self, unit: &Unit) -> Result<(Type, Data<'static>), spelter::Error> {
        let program = self.compile(unit)?;
        let result = program.run(&unit.arguments).map_err(|error| unit.explain(error))?;
        Ok((program.result_type().clone(), result))
    }
}
