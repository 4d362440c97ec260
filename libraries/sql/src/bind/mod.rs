//! From a syntax tree to a typed plan, as it was written. Nothing is optimized here.
//!
//! Each part of the tree is bound once, and each error is placed at the smallest part that has it.
//! Types and functions are `functions`' business. A clause that is not acted on is refused by name.

mod asof;
mod calls;
mod columns;
mod expressions;
mod files;
mod graphs;
mod grouping;
mod inserts;
mod joins;
mod ordering;
mod pivots;
mod queries;
mod recursion;
mod scope;
mod select;
mod series;
mod subqueries;
mod tables;
mod tensors;
mod transducers;
mod types;
mod values;
mod windows;

pub(crate) use expressions::chain;
pub(crate) use inserts::column_positions;
pub(crate) use tables::{Context, Guests, table_name};

use rustc_hash::FxHashMap;
use spelter_table::functions::Unnesting;
use spelter_table::plan::{Operation, Plan};
use spelter_table::term::{Column, Op, Term};
use spelter_table::{Error, Result, Table, Value, execute, nearest_name};
use sqlparser::ast::{Expr, Function, NamedWindowDefinition};

use crate::Parameters;
use crate::syntax::{Spanned, Text, unsupported};
use grouping::Grouping;
use queries::Cte;
use scope::Scope;
use select::Item;
use windows::Window;

/// How many queries and tables a statement may have, once its views are spelled out.
pub const MAX_RELATIONS: usize = 50_000;

pub(crate) struct Binder<'a> {
    context: &'a Context<'a>,
    text: &'a Text,
    /// A view has none.
    parameters: Option<&'a Parameters>,
    /// The queries around the expression that is being bound, innermost last.
    levels: Vec<Level<'a>>,
    ctes: Vec<Cte<'a>>,
    /// How many expressions this one lies within.
    depth: u32,
}

/// What one query's expressions can see, and what they have asked of it.
#[derive(Default)]
struct Level<'a> {
    scope: Scope,
    clause: Clause,
    /// Grows whenever one of its columns is read, which tells who depends on it.
    reads: usize,
    items: Vec<Item<'a>>,
    /// The items that have each alias, in lower case.
    aliases: FxHashMap<String, Vec<usize>>,
    /// The item that is being bound. It can only use the aliases before it.
    item: Option<usize>,
    grouping: Grouping,
    named_windows: &'a [NamedWindowDefinition],
    windows: Vec<Window>,
    /// Grows whenever the result of one is used.
    windows_read: usize,
    /// The item `unnest(..)` of a query with no `FROM`, and its column.
    unnested: Option<(&'a Function, Term)>,
    /// The vectors and matrices that its items make rows of.
    unnesting: Unnesting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Clause {
    /// One that sees the rows before they are grouped, and so has no aggregates.
    Rows(&'static str),
    Having,
    /// The items, `QUALIFY` or `ORDER BY`.
    Output,
}

impl Default for Clause {
    fn default() -> Clause {
        Clause::Rows("FROM")
    }
}

impl Clause {
    fn sees_groups(self) -> bool {
        !matches!(self, Clause::Rows(_))
    }
}

pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    Error::query(match nearest_name(name, known) {
        Some(nearest) => format!("there is no {kind} `{name}`; did you mean `{nearest}`?"),
        None => format!("there is no {kind} `{name}`"),
    })
}

fn unit() -> Plan {
    Plan::new(Operation::Unit, [])
}

/// Compiled code can stop one, and shows its faults in its own text.
fn has_kernel(term: &Term) -> bool {
    let mut is_found = false;
    term.visit(&mut |part| {
        is_found |= matches!(part.op(), Op::Kernel(_));
        part.may_fault()
    });
    is_found && term.may_fault()
}

/// A column for `term`.
fn named(name: impl Into<std::sync::Arc<str>>, term: Term) -> (Column, Term) {
    (Column::new(name, term.ty().clone()), term)
}

impl<'a> Binder<'a> {
    pub fn new(context: &'a Context<'a>, text: &'a Text, parameters: &'a Parameters) -> Binder<'a> {
        let parameters = Some(parameters);
        Binder { context, text, parameters, levels: Vec::new(), ctes: Vec::new(), depth: 0 }
    }

    fn wrong<T>(&self, part: &(impl Spanned + ?Sized), message: impl Into<String>) -> Result<T> {
        self.at(part, Err(Error::query(message)))
    }

    fn at<T>(&self, part: &(impl Spanned + ?Sized), outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.text.locate(error, part))
    }

    /// Refuses the first feature that is present.
    fn refuse(&self, part: &(impl Spanned + ?Sized), features: &[(bool, &str)]) -> Result<()> {
        let present = features.iter().find(|(is_present, _)| *is_present);
        self.at(part, present.map_or(Ok(()), |(_, name)| Err(unsupported(name))))
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("expressions are bound within a level")
    }

    /// Binds something that can read the columns of `scope`, and gives the level back.
    fn within<T>(
        &mut self,
        scope: Scope,
        clause: Clause,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Level<'a>)> {
        self.levels.push(Level { scope, clause, ..Level::default() });
        let bound = bind(self);
        let level = self.levels.pop().expect("it was just pushed");
        Ok((bound?, level))
    }

    fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.level().clause, clause);
        let bound = bind(self);
        self.level().clause = outer;
        bound
    }

    /// Binds something as if it stood in one of the queries around this one.
    fn at_level<T>(&mut self, level: usize, bind: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.split_off(level + 1);
        let bound = bind(self);
        self.levels.extend(inner);
        bound
    }

    /// Also gives the innermost of the present levels whose columns were read.
    fn watching<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Option<usize>)> {
        let before: Vec<usize> = self.levels.iter().map(|level| level.reads).collect();
        let bound = bind(self)?;
        Ok((bound, self.levels.iter().zip(before).rposition(|(level, reads)| level.reads != reads)))
    }

    /// An expression that needs no row, as a literal. A subquery in it runs now.
    fn constant(&mut self, expr: &'a Expr, clause: &'static str) -> Result<Term> {
        let bind = |this: &mut Self| {
            this.within(Scope::default(), Clause::Rows(clause), |it| it.expr(expr))
        };
        let ((term, _), read) = self.watching(bind)?;
        if read.is_some() {
            return self.wrong(expr, format!("{clause} needs a constant, not a column"));
        }
        self.at(expr, self.evaluated(term))
    }

    /// The literal that a term without columns comes to.
    fn evaluated(&self, term: Term) -> Result<Term> {
        let ty = term.ty().clone();
        let value: Value = if term.as_literal().is_some() {
            return Ok(term);
        } else if term.has_subquery() || has_kernel(&term) {
            let table = Table::from_plan(unit().project(vec![named("constant", term)]));
            let batches = table.run(&self.context.session.settings)?;
            let batch = batches.iter().find(|batch| !batch.is_empty());
            batch.map_or(Value::Null, |batch| batch.columns()[0].get(0))
        } else {
            execute::constant(&term)?
        };
        Ok(Term::literal(value, ty))
    }

    fn checked(&self, plan: Plan, part: &(impl Spanned + ?Sized)) -> Result<Plan> {
        if plan.depth() > Plan::MAX_DEPTH {
            let limit = Plan::MAX_DEPTH;
            return self.wrong(part, format!("the query has more than {limit} steps in a row"));
        }
        Ok(plan)
    }
}
