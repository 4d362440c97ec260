//! One `SELECT`, which grows by an operation at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::{Fold, Join, JoinKind, Monoid, SortKey};
use spelter_table::source::{Part, Placement, Source};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Field, Result, Value};

use super::terms::{among, translated};
use super::{Described, Dialect, Piece, Sql, Stored, quoted_name};
use crate::database::query::{Columns, Grouped, Query, Refusal, Request, TWO_STORES, position};
use crate::problem::quoted;

/// Within the limits of the smaller database.
const MOST_TABLES: usize = 64;
const MOST_FILTERS: usize = 300;
const MOST_PARAMETERS: usize = 30_000;
const MOST_COMPUTED: usize = 1000;
/// A term that is used twice is written twice, so a short plan could make a huge text.
const MOST_PIECES: usize = 200_000;
const MOST_SHOWN_VALUES: usize = 20;

#[derive(Debug)]
pub struct Select<D> {
    pub database: Arc<D>,
    clauses: Clauses,
}

impl<D> Clone for Select<D> {
    fn clone(&self) -> Select<D> {
        Select { database: self.database.clone(), clauses: self.clauses.clone() }
    }
}

#[derive(Clone, Debug, Default)]
struct Clauses {
    /// Each but the first has the words and the condition that join it.
    tables: Vec<(Arc<Described>, &'static str, Sql)>,
    outputs: Vec<Output>,
    filters: Vec<Sql>,
    /// Once it has these, it takes no more filters.
    keys: Option<Vec<Sql>>,
    order: Vec<Sql>,
    limit: Option<Sql>,
    /// The tables and fields of the columns that have to be checked.
    worked_on: BTreeSet<(usize, usize)>,
}

#[derive(Clone, Debug)]
struct Output {
    field: Field,
    sql: Sql,
    is_exact: bool,
}

fn output(column: &Column, sql: Sql) -> Output {
    let field = Field { name: column.name.clone(), ty: column.ty.clone() };
    Output { field, sql, is_exact: true }
}

impl Sql {
    fn as_column(&self) -> Option<(usize, usize)> {
        if let [Piece::Column { table, field }] = self.0[..] { Some((table, field)) } else { None }
    }
}

impl Clauses {
    fn is_open(&self) -> bool {
        self.keys.is_none() && self.limit.is_none() && self.order.is_empty()
    }

    fn expect_open(&self) -> Result<(), Refusal> {
        match self.is_open() {
            true if self.filters.len() >= MOST_FILTERS => Err("it is too long".into()),
            true => Ok(()),
            false => Err("the rows are grouped, sorted or limited already".into()),
        }
    }

    fn stored(&self, (table, field): (usize, usize)) -> &Stored {
        &self.tables[table].0.columns[field]
    }

    fn work_on(&mut self, sql: &Sql) {
        self.worked_on.extend(sql.0.iter().filter_map(|it| Sql::from(it.clone()).as_column()));
    }
}

impl<D: Dialect> Select<D> {
    pub fn source(database: Arc<D>, table: Described, placement: Placement) -> Arc<dyn Source> {
        let rows = table.rows;
        Arc::new(Query::new(Select::of(database, Arc::new(table)), rows, placement))
    }

    fn of(database: Arc<D>, table: Arc<Described>) -> Select<D> {
        let output = |(field, stored): (usize, &Stored)| Output {
            field: stored.field.clone(),
            sql: Piece::Column { table: 0, field }.into(),
            is_exact: stored.is_exact,
        };
        let outputs = table.columns.iter().enumerate().map(output).collect();
        let tables = vec![(table, "", Sql::default())];
        Select { database, clauses: Clauses { tables, outputs, ..Clauses::default() } }
    }

    pub fn fields_of(&self, outputs: &[usize]) -> Vec<Field> {
        outputs.iter().map(|at| self.clauses.outputs[*at].field.clone()).collect()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Described> {
        self.clauses.tables.iter().map(|it| &*it.0)
    }

    /// Its table, if each row comes of one row of that, in any order.
    pub fn sole_table(&self) -> Option<&Described> {
        let [(table, ..)] = &self.clauses.tables[..] else { return None };
        self.clauses.is_open().then_some(table)
    }

    pub fn with_condition(&self, condition: Sql) -> Select<D> {
        let mut narrower = self.clone();
        narrower.clauses.filters.push(condition);
        narrower
    }

    fn exact(&self, output: usize) -> Result<Sql, Refusal> {
        let Output { field: Field { name, ty }, sql, is_exact } = &self.clauses.outputs[output];
        let refusal = || format!("{} does not know `{name}` as {ty}", D::NAME);
        is_exact.then(|| sql.clone()).ok_or_else(refusal)
    }

    fn term(&mut self, columns: Columns, term: &Term) -> Result<Sql, Refusal> {
        let sql = translated::<D>(term, &|column| self.exact(position(columns, column)))?;
        self.clauses.work_on(&sql);
        (sql.0.len() <= MOST_PIECES).then_some(sql).ok_or_else(|| "it is too long".into())
    }

    fn fold(
        &mut self,
        columns: Columns,
        column: &Column,
        fold: &Fold,
        parts: &mut Vec<(Column, Sql)>,
    ) -> Result<Term, Refusal> {
        let refusal = || format!("{} has no such aggregate", D::NAME);
        let filter = fold.filter.as_ref().map(|it| self.term(columns, it)).transpose()?;
        let arg = match &fold.args[..] {
            [] => None,
            [only] if !fold.distinct => Some(D::ordered(&self.term(columns, only)?, only.ty())),
            _ => return Err(refusal()),
        };
        let mut aggregate = |column: Column, template| {
            let call = Sql::of(template, arg.iter().cycle());
            let filtered = filter.as_ref().map(|it| Sql::of("$ FILTER (WHERE $)", [&call, it]));
            parts.push((column.clone(), filtered.unwrap_or(call)));
            column.term()
        };
        match (&fold.monoid, fold.args.first()) {
            (Monoid::Count, None) => Ok(aggregate(column.clone(), "count(*)")),
            (Monoid::Count, _) => Ok(aggregate(column.clone(), "count($)")),
            (monoid, Some(arg)) => {
                D::folded(monoid, arg.ty(), column, &mut aggregate).ok_or_else(refusal)
            }
            _ => Err(refusal()),
        }
    }

    /// The query for these outputs, and its parameters.
    pub fn text(&self, outputs: &[usize]) -> (String, Vec<Value>) {
        let (own, mut text, mut values) = (&self.clauses, String::new(), Vec::new());
        let alias = |at: usize| match own.tables.len() {
            1 => quoted_name(&own.tables[0].0.name),
            _ => format!("t{at}"),
        };
        let mut write = |text: &mut String, words: &str, sql: Sql| {
            text.push_str(if sql.0.is_empty() { "" } else { words });
            for piece in sql.0 {
                match piece {
                    Piece::Text(own) => text.push_str(own),
                    Piece::Escaped(own) => text.push_str(&own),
                    Piece::Parameter(value) => {
                        text.push('?');
                        values.push(value);
                    }
                    // SQLite would take a bare name that no column has any more for a string.
                    Piece::Column { table, field } => {
                        let Stored { field, suffix, .. } = own.stored((table, field));
                        text.extend([&alias(table), ".", &quoted_name(&field.name), suffix]);
                    }
                }
            }
        };
        let selected = outputs.iter().map(|at| match &own.outputs[*at] {
            Output { sql, .. } if sql.as_column().is_some() => sql.clone(),
            Output { sql, field, .. } => D::selected(sql, &field.ty),
        });
        // A query that has no `GROUP BY` is only one row if it selects some aggregate.
        let filler = if own.keys.is_some() { "count(*)" } else { "1" };
        let selected = selected.chain(outputs.is_empty().then(|| Sql::of(filler, [])));
        write(&mut text, "SELECT ", Sql::joined(selected, ", "));
        text.push_str(" FROM ");
        for (at, (table, words, condition)) in own.tables.iter().enumerate() {
            text.extend([*words, &table.reference]);
            text.extend((own.tables.len() > 1).then(|| format!(" AS t{at}")));
            write(&mut text, " ON ", condition.clone());
        }
        let checks = own.worked_on.iter().filter_map(|&(table, field)| {
            D::check(own.stored((table, field)), &Piece::Column { table, field }.into())
        });
        let filters = own.filters.iter().cloned().chain(checks);
        write(&mut text, " WHERE ", Sql::joined(filters, " AND "));
        write(&mut text, " GROUP BY ", Sql::joined(own.keys.iter().flatten().cloned(), ", "));
        write(&mut text, " ORDER BY ", Sql::joined(own.order.iter().cloned(), ", "));
        write(&mut text, "", own.limit.clone().unwrap_or_default());
        (text, values)
    }
}

impl<D: Dialect> Request for Select<D> {
    fn name(&self) -> String {
        let names: Vec<&str> = self.tables().map(|it| &*it.name).collect();
        format!("{} in {}", names.join(" and "), self.database.place())
    }

    fn fields(&self) -> Vec<Field> {
        self.clauses.outputs.iter().map(|it| it.field.clone()).collect()
    }

    fn filter(&mut self, columns: Columns, test: &Term) -> Result<(), Refusal> {
        self.clauses.expect_open()?;
        self.term(columns, test).map(|test| self.clauses.filters.push(test))
    }

    fn keep_among(&mut self, output: usize, values: &[Value]) -> Result<(), Refusal> {
        self.clauses.expect_open()?;
        let test =
            among::<D>(&self.exact(output)?, &self.clauses.outputs[output].field.ty, values)?;
        self.clauses.work_on(&test);
        self.clauses.filters.push(test);
        Ok(())
    }

    fn project(&mut self, columns: Columns, terms: &[(Column, Term)]) -> Result<(), Refusal> {
        let mut outputs = Vec::new();
        for (column, term) in terms {
            outputs.push(match term.as_column() {
                Some(own) => self.clauses.outputs[position(columns, own)].clone(),
                None if self.clauses.keys.is_some() => return Err("the rows are grouped".into()),
                None if terms.len() > MOST_COMPUTED => return Err("it is too wide".into()),
                None => output(column, self.term(columns, term)?),
            });
        }
        self.clauses.outputs = outputs;
        Ok(())
    }

    fn group(
        &mut self,
        columns: Columns,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Result<Grouped, Refusal> {
        self.clauses.expect_open()?;
        let (mut parts, mut terms, mut grouping) = (Vec::new(), Vec::new(), Vec::new());
        for (column, key) in keys {
            let sql = self.term(columns, key)?;
            grouping.push(D::equated(&sql, key.ty()));
            parts.push((column.clone(), sql));
            terms.push((column.clone(), column.term()));
        }
        for (column, fold) in folds {
            terms.push((column.clone(), self.fold(columns, column, fold, &mut parts)?));
        }
        if parts.len() > MOST_COMPUTED {
            return Err("it is too wide".into());
        }
        self.clauses.keys = Some(grouping);
        self.clauses.outputs = parts.iter().map(|(it, sql)| output(it, sql.clone())).collect();
        Ok((parts.into_iter().map(|it| it.0).collect(), terms))
    }

    fn sort(&mut self, columns: Columns, keys: &[SortKey]) -> Result<(), Refusal> {
        if self.clauses.limit.is_some() || !self.clauses.order.is_empty() {
            return Err("the rows are sorted or limited already".into());
        }
        for SortKey { term, descending, nulls_first } in keys {
            let (key, own) = (self.term(columns, term)?, &mut self.clauses);
            // An index gives its order only if nulls are left where it has them.
            let is_present = key.as_column().is_some_and(|it| own.stored(it).is_never_null);
            let template = match (descending, nulls_first) {
                (false, _) if is_present && own.tables.len() == 1 => "$",
                (true, _) if is_present && own.tables.len() == 1 => "$ DESC",
                (false, true) => "$ NULLS FIRST",
                (false, false) => "$ NULLS LAST",
                (true, true) => "$ DESC NULLS FIRST",
                (true, false) => "$ DESC NULLS LAST",
            };
            own.order.push(Sql::of(template, [&D::ordered(&key, term.ty())]));
        }
        Ok(())
    }

    fn limit(&mut self, offset: u64, count: Option<u64>) -> Result<(), Refusal> {
        let number = |it: u64| D::constant(&it.min(1 << 61).into(), &DataType::I64);
        let numbers = [number(count.unwrap_or(u64::MAX))?, number(offset)?];
        let before = self.clauses.limit.replace(Sql::of(" LIMIT $ OFFSET $", &numbers));
        before.map_or(Ok(()), |_| Err("the rows are limited already".into()))
    }

    fn join(&mut self, right: Select<D>, columns: Columns, join: &Join) -> Result<(), Refusal> {
        let mut right =
            (self.database == right.database).then_some(right.clauses).ok_or(TWO_STORES)?;
        self.clauses.expect_open().and(right.expect_open())?;
        let is_plain = right.outputs.iter().all(|it| it.sql.as_column().is_some());
        let before = self.clauses.tables.len();
        let words = match join.kind {
            _ if before + right.tables.len() > MOST_TABLES => None,
            JoinKind::Inner => Some(" JOIN "),
            JoinKind::Left if right.tables.len() == 1 && is_plain => Some(" LEFT JOIN "),
            _ => None,
        };
        let words = words.ok_or_else(|| format!("{} is not sent one of this kind", D::NAME))?;
        let conditions = right.tables.iter_mut().map(|it| &mut it.2);
        let outputs = right.outputs.iter_mut().map(|it| &mut it.sql);
        for piece in conditions.chain(outputs).chain(&mut right.filters).flat_map(|it| &mut it.0) {
            if let Piece::Column { table, .. } = piece {
                *table += before;
            }
        }
        self.clauses.outputs.extend(right.outputs);
        self.clauses.worked_on.extend(right.worked_on.iter().map(|it| (before + it.0, it.1)));
        let mut tests = right.filters;
        for test in join.conjuncts() {
            tests.push(self.term(columns, &test)?);
        }
        // The tests of an inner join may read tables of the right side that come later.
        if join.kind == JoinKind::Inner {
            self.clauses.filters.append(&mut tests);
        }
        tests.extend(tests.is_empty().then(|| Sql::of("TRUE", [])));
        (right.tables[0].1, right.tables[0].2) = (words, Sql::joined(tests, " AND "));
        self.clauses.tables.extend(right.tables);
        Ok(())
    }

    fn check_size(&self) -> Result<(), Refusal> {
        let all: Vec<usize> = (0..self.clauses.outputs.len()).collect();
        let fits = self.text(&all).1.len() <= MOST_PARAMETERS;
        fits.then_some(()).ok_or("it has too many values".into())
    }

    fn origin(&self, output: usize) -> Option<(Select<D>, usize, u64)> {
        let (table, field) = self.clauses.outputs[output].sql.as_column()?;
        let table = &self.clauses.tables[table].0;
        Some((Select::of(self.database.clone(), table.clone()), field, table.rows))
    }

    fn parts(&self, outputs: &[usize], rows: u64, settings: &Settings) -> Result<Vec<Part>> {
        D::parts(self, outputs, rows, settings)
    }

    fn shown(&self, outputs: &[usize]) -> Vec<String> {
        let (text, values) = self.text(outputs);
        let shown = |value: &Value| match value {
            Value::Null => "null".into(),
            Value::Bool(truth) => truth.to_string(),
            Value::Integer(integer) => integer.to_string(),
            Value::Float(float) => format!("{float:?}"),
            Value::Bytes(bytes) => quoted(&String::from_utf8_lossy(bytes)),
        };
        let mut listed: Vec<String> = values.iter().take(MOST_SHOWN_VALUES).map(shown).collect();
        listed.extend((values.len() > MOST_SHOWN_VALUES).then(|| "..".to_owned()));
        let with = (!listed.is_empty()).then(|| format!("with: {}", listed.join(", ")));
        [format!("sent: {text}")].into_iter().chain(with).collect()
    }
}
