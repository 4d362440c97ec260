//! One `SELECT`, which grows by an operation at a time.
//!
//! A column may hold values of any class. Where one is worked on in SQLite, the query checks that
//! each value is of the declared class, so a stray one is the same error as it is when it is read.

use std::sync::Arc;

use spelter::ir::BinaryOp::{Add, Gt, Mul};
use spelter_table::plan::{Fold, Join, JoinKind, Monoid, SortKey};
use spelter_table::term::{Column, Term};
use spelter_table::{Class, DataType, Field, Value};

use super::catalog::Described;
use super::link::{MISFIT, quoted_name};
use super::terms::{MOST_VALUES, Piece, Refusal, Sql, translated};

/// SQLite joins no more.
const MOST_TABLES: usize = 64;
const MOST_FILTERS: usize = 300;

#[derive(Clone, Debug)]
pub struct Select {
    /// Each but the first has the words and the condition that join it.
    tables: Vec<(Arc<Described>, &'static str, Sql)>,
    pub outputs: Vec<Output>,
    filters: Vec<Sql>,
    /// Once it has these, it takes no more filters.
    keys: Option<Vec<Sql>>,
    order: Vec<Sql>,
    limit: Option<Sql>,
    /// Expressions whose columns have to be checked.
    worked_on: Vec<Sql>,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub field: Field,
    sql: Sql,
    /// Whether SQLite sees the value that we do. If not, it can only be read.
    is_exact: bool,
}

/// The output that each column of a plan is.
pub type Columns<'a> = &'a [(Column, usize)];

fn output(column: &Column, sql: Sql) -> Output {
    Output {
        field: Field { name: column.name.clone(), ty: column.ty.clone() },
        sql,
        is_exact: true,
    }
}

impl Select {
    pub fn of(table: Described) -> Select {
        let output = |(field, (own, class)): (usize, (&Field, &Option<_>))| Output {
            field: own.clone(),
            sql: Sql(vec![Piece::Column { table: 0, field }]),
            is_exact: class.is_some(),
        };
        let outputs = table.fields.iter().zip(&table.classes).enumerate().map(output).collect();
        let (filters, keys, order, limit, worked_on) = Default::default();
        let tables = vec![(Arc::new(table), "", Sql::default())];
        Select { tables, outputs, filters, keys, order, limit, worked_on }
    }

    pub fn table_names(&self) -> Vec<&str> {
        self.tables.iter().map(|it| &*it.0.name).collect()
    }

    /// The table and the field that an output only passes on.
    pub fn origin(&self, output: usize) -> Option<(&Arc<Described>, usize)> {
        match self.outputs[output].sql.0[..] {
            [Piece::Column { table, field }] => Some((&self.tables[table].0, field)),
            _ => None,
        }
    }

    fn output_of(&self, columns: Columns, column: &Column) -> &Output {
        &self.outputs[columns.iter().find(|it| it.0 == *column).expect("it is scanned").1]
    }

    fn exact(output: &Output) -> Result<Sql, Refusal> {
        let Output { field: Field { name, ty }, sql, is_exact } = output;
        let refusal = || format!("SQLite does not know `{name}` as {ty}");
        is_exact.then(|| sql.clone()).ok_or_else(refusal)
    }

    fn term(&mut self, columns: Columns, term: &Term) -> Result<Sql, Refusal> {
        let sql = translated(term, &|column| Select::exact(self.output_of(columns, column)))?;
        self.worked_on.push(sql.clone());
        Ok(sql)
    }

    fn expect_open(&self) -> Result<(), Refusal> {
        match self.keys.is_some() || self.limit.is_some() || !self.order.is_empty() {
            true => Err("the rows are grouped, sorted or limited already".into()),
            false if self.filters.len() >= MOST_FILTERS => Err("it is too long for SQLite".into()),
            false => Ok(()),
        }
    }

    pub fn filter(&mut self, columns: Columns, test: &Term) -> Result<(), Refusal> {
        self.expect_open()?;
        let test = self.term(columns, test)?;
        self.filters.push(test);
        Ok(())
    }

    pub fn keep_among(&mut self, output: usize, values: &[Value]) -> Result<(), Refusal> {
        self.expect_open()?;
        let sql = Select::exact(&self.outputs[output])?;
        self.filters.push(sql.among(&self.outputs[output].field.ty, values)?);
        self.worked_on.push(sql);
        Ok(())
    }

    pub fn project(&mut self, columns: Columns, terms: &[(Column, Term)]) -> Result<(), Refusal> {
        let mut outputs = Vec::new();
        for (column, term) in terms {
            outputs.push(match term.as_column() {
                Some(own) => self.output_of(columns, own).clone(),
                None => output(column, self.term(columns, term)?),
            });
        }
        self.outputs = outputs;
        Ok(())
    }

    /// Gives a column for each output, and each key and fold as a term of those.
    pub fn group(
        &mut self,
        columns: Columns,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Result<(Vec<Column>, Vec<(Column, Term)>), Refusal> {
        self.expect_open()?;
        let (mut parts, mut terms, mut grouping) = (Vec::new(), Vec::new(), Vec::new());
        for (column, key) in keys {
            let sql = self.term(columns, key)?;
            grouping.push(sql.ordered(key.ty()));
            parts.push((column.clone(), sql));
            terms.push((column.clone(), column.term()));
        }
        for (column, fold) in folds {
            terms.push((column.clone(), self.fold(columns, column, fold, &mut parts)?));
        }
        if parts.is_empty() {
            return Err("it gives no columns".into());
        }
        self.keys = Some(grouping);
        self.outputs = parts.iter().map(|(column, sql)| output(column, sql.clone())).collect();
        Ok((parts.into_iter().map(|it| it.0).collect(), terms))
    }

    fn fold(
        &mut self,
        columns: Columns,
        column: &Column,
        fold: &Fold,
        parts: &mut Vec<(Column, Sql)>,
    ) -> Result<Term, Refusal> {
        let filter = fold.filter.as_ref().map(|it| self.term(columns, it)).transpose()?;
        let arg = match &fold.args[..] {
            [] => None,
            [only] if !fold.distinct => Some(self.term(columns, only)?.ordered(only.ty())),
            _ => return Err("SQLite has no such aggregate".into()),
        };
        let mut part = |column: Column, template| {
            let call = Sql::of(template, &arg);
            let filtered = filter.as_ref().map(|it| Sql::of("$ FILTER (WHERE $)", [&call, it]));
            parts.push((column.clone(), filtered.unwrap_or(call)));
            column.term()
        };
        let (own, number) = (column.clone(), || Column::new(column.name.clone(), DataType::I64));
        Ok(match (&fold.monoid, column.ty.class()) {
            (Monoid::Count, _) => part(own, if arg.is_some() { "count($)" } else { "count(*)" }),
            (Monoid::Min, _) => part(own, "min($)"),
            (Monoid::Max, _) => part(own, "max($)"),
            // Its sums have 64 bits, so the halves are summed apart.
            (Monoid::Sum, Class::Integer) => {
                let high = part(number(), "sum($ >> 32)");
                let high = high.arithmetic(Mul, Term::integer(1 << 32), DataType::HugeInt);
                high.arithmetic(Add, part(number(), "sum($ & 4294967295)"), column.ty.clone())
            }
            // The sum of both infinities is null there.
            (Monoid::Sum, _) => {
                let (sum, count) = (part(own.fresh(), "sum($)"), part(number(), "count($)"));
                let is_nan =
                    Term::all([sum.clone().is_null(), count.compare(Gt, Term::integer(0))]);
                is_nan.choose(Term::literal(f64::NAN.into(), column.ty.clone()), sum)
            }
            _ => return Err("SQLite has no such aggregate".into()),
        })
    }

    pub fn sort(&mut self, columns: Columns, keys: &[SortKey]) -> Result<(), Refusal> {
        if self.limit.is_some() || !self.order.is_empty() {
            return Err("the rows are sorted or limited already".into());
        }
        for SortKey { term, descending, nulls_first } in keys {
            let template = match (descending, nulls_first) {
                (false, true) => "$",
                (false, false) => "$ NULLS LAST",
                (true, true) => "$ DESC NULLS FIRST",
                (true, false) => "$ DESC",
            };
            let key = self.term(columns, term)?.ordered(term.ty());
            self.order.push(Sql::of(template, [&key]));
        }
        Ok(())
    }

    pub fn limit(&mut self, offset: u64, count: Option<u64>) -> Result<(), Refusal> {
        let number = |it: u64| Sql(vec![Piece::Value(it.min(i64::MAX as u64).into())]);
        let limit = Sql::of(" LIMIT $ OFFSET $", &[count.unwrap_or(u64::MAX), offset].map(number));
        self.limit.replace(limit).map_or(Ok(()), |_| Err("the rows are limited already".into()))
    }

    /// The right side's outputs follow its own, and `columns` counts them so.
    pub fn join(
        &mut self,
        mut right: Select,
        columns: Columns,
        join: &Join,
    ) -> Result<(), Refusal> {
        self.expect_open().and(right.expect_open())?;
        let is_plain = (0..right.outputs.len()).all(|at| right.origin(at).is_some());
        let words = match join.kind {
            _ if self.tables.len() + right.tables.len() > MOST_TABLES => None,
            JoinKind::Inner => Some(" JOIN "),
            JoinKind::Left if right.tables.len() == 1 && is_plain => Some(" LEFT JOIN "),
            _ => None,
        };
        let words = words.ok_or("SQLite is not sent one of this kind")?;
        let conditions = right.tables.iter_mut().map(|it| &mut it.2);
        let outputs = right.outputs.iter_mut().map(|it| &mut it.sql);
        let all = conditions.chain(outputs).chain(&mut right.filters).chain(&mut right.worked_on);
        for piece in all.flat_map(|sql| &mut sql.0) {
            if let Piece::Column { table, .. } = piece {
                *table += self.tables.len();
            }
        }
        self.outputs.extend(right.outputs);
        self.worked_on.extend(right.worked_on);
        let mut tests = right.filters;
        for test in join.conjuncts() {
            tests.push(self.term(columns, &test)?);
        }
        right.tables[0].1 = words;
        if join.kind == JoinKind::Left {
            right.tables[0].2 = Sql::joined(tests, " AND ");
        } else {
            self.filters.extend(tests);
        }
        self.tables.extend(right.tables);
        Ok(())
    }

    pub fn check_size(&self) -> Result<(), Refusal> {
        let all: Vec<usize> = (0..self.outputs.len()).collect();
        (self.text(&all).1.len() <= MOST_VALUES)
            .then_some(())
            .ok_or("it has too many values".into())
    }

    fn checks(&self) -> Vec<Sql> {
        let pieces = self.worked_on.iter().flat_map(|sql| &sql.0);
        let columns = pieces.filter_map(|piece| match *piece {
            Piece::Column { table, field } => Some((table, field)),
            _ => None,
        });
        let check = |(table, field): (usize, usize)| {
            let (own, column) = (&self.tables[table].0, Sql(vec![Piece::Column { table, field }]));
            let class = Sql(vec![Piece::Text(own.classes[field].expect("it is exact"))]);
            let [name, ty] = [&*own.fields[field].name, &own.fields[field].ty.to_string()]
                .map(|text| Sql(vec![Piece::Value(text.into())]));
            let misfit = Sql(vec![Piece::Text(MISFIT)]);
            let parts = [&column, &class, &column, &misfit, &name, &ty, &column];
            Sql::of("(typeof($) = '$' OR $ IS NULL OR $($, $, $))", parts)
        };
        columns.collect::<std::collections::BTreeSet<_>>().into_iter().map(check).collect()
    }

    /// The query for these outputs, and its parameters.
    pub fn text(&self, outputs: &[usize]) -> (String, Vec<Value>) {
        let (mut text, mut values) = (String::new(), Vec::new());
        let alias = |at: usize| match self.tables.len() {
            1 => quoted_name(&self.tables[0].0.name),
            _ => format!("t{at}"),
        };
        let mut write = |text: &mut String, words: &str, sql: Sql| {
            text.push_str(if sql.0.is_empty() { "" } else { words });
            for piece in sql.0 {
                match piece {
                    Piece::Text(own) => text.push_str(own),
                    Piece::Value(value) => {
                        text.push('?');
                        values.push(value);
                    }
                    // A bare name that no column has any more would be taken for a string.
                    Piece::Column { table, field } => {
                        let name = quoted_name(&self.tables[table].0.fields[field].name);
                        text.extend([&alias(table), ".", &name]);
                    }
                }
            }
        };
        // A query that has no `GROUP BY` is only one row if it selects some aggregate.
        let filler = if self.keys.is_some() { "count(*)" } else { "1" };
        let count = outputs.is_empty().then(|| Sql::of(filler, []));
        let selected = outputs.iter().map(|at| self.outputs[*at].sql.clone()).chain(count);
        write(&mut text, "SELECT ", Sql::joined(selected, ", "));
        text.push_str(" FROM ");
        for (at, (table, words, condition)) in self.tables.iter().enumerate() {
            text.extend([*words, &quoted_name(&table.name)]);
            text.extend((self.tables.len() > 1).then(|| format!(" AS t{at}")));
            write(&mut text, " ON ", condition.clone());
        }
        let filters = self.filters.iter().cloned().chain(self.checks());
        write(&mut text, " WHERE ", Sql::joined(filters, " AND "));
        write(&mut text, " GROUP BY ", Sql::joined(self.keys.iter().flatten().cloned(), ", "));
        write(&mut text, " ORDER BY ", Sql::joined(self.order.iter().cloned(), ", "));
        write(&mut text, "", self.limit.clone().unwrap_or_default());
        (text, values)
    }
}
