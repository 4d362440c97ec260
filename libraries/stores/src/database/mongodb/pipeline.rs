//! An aggregation's stages, which grow by an operation at a time.

use std::sync::Arc;

use mongodb::bson::{Bson, Document, bson, doc};
use spelter::Settings;
use spelter::ir::BinaryOp::Gt;
use spelter_table::plan::{Fold, Join, JoinKind, Monoid, SortKey};
use spelter_table::source::Part;
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Field, Result, Value};

use super::catalog::{Described, Kind, Stored};
use super::terms::{self, is_plain};
use super::{Mongo, read};
use crate::database::numbers::{are_alike, scale};
use crate::database::query::{Columns, Grouped, Refusal, Request, TWO_STORES, position};

const MOST_STAGES: usize = 200;
/// Well within the server's limit on one document.
const MOST_BYTES: usize = 4 << 20;
/// The server takes 200 levels.
const MOST_NESTING: usize = 150;

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub database: Arc<Mongo>,
    pub table: Arc<Described>,
    /// The server joins these to the first stage, and looks for an index that answers them.
    sieves: Vec<Document>,
    stages: Vec<Document>,
    outputs: Vec<Output>,
    /// Whether each document is still one that is stored, and no limit has been set.
    is_open: bool,
    /// The server gives no row for a group with no keys and no rows, so it takes no more steps.
    pub is_total: bool,
}

#[derive(Clone, Debug)]
struct Output {
    /// What its values are, and whether they can be worked on.
    stored: Stored,
    /// The expression that gives it, unless it is a field of the stored documents.
    made: Option<Bson>,
    /// Whether the expression's values are known to be of its type.
    is_checked: bool,
}

fn output(column: &Column, expression: Bson) -> Output {
    let stored =
        Stored { field: Field { name: column.name.clone(), ty: column.ty.clone() }, kind: None };
    Output { stored, made: Some(expression), is_checked: true }
}

impl Output {
    fn exact(&self) -> Result<Bson, Refusal> {
        let Stored { field, kind } = &self.stored;
        match (&self.made, kind) {
            (Some(made), _) if self.is_checked => Ok(made.clone()),
            (None, Some(kind)) => Ok(terms::checked(field, *kind)),
            _ => Err(format!("MongoDB does not know `{}` as {}", field.name, field.ty)),
        }
    }

    fn read(&self) -> Bson {
        self.made.clone().unwrap_or_else(|| terms::field_named(&self.stored.field.name))
    }

    /// The same, once a stage has put it at this path.
    fn moved(&self, path: String) -> (Bson, Output) {
        let (exact, stored) = (self.exact(), self.stored.clone());
        let moved = Output {
            stored,
            made: Some(bson!({"$ifNull": [path, null]})),
            is_checked: exact.is_ok(),
        };
        (exact.unwrap_or_else(|_| self.read()), moved)
    }
}

fn nesting(value: &Bson) -> usize {
    match value {
        Bson::Document(all) => 1 + all.values().map(nesting).max().unwrap_or(0),
        Bson::Array(all) => 1 + all.iter().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

impl Pipeline {
    pub fn of(database: Arc<Mongo>, table: Arc<Described>) -> Pipeline {
        let own = |it: &Stored| Output { stored: it.clone(), made: None, is_checked: false };
        let (outputs, sieves, stages) = (table.columns.iter().map(own).collect(), vec![], vec![]);
        Pipeline { database, table, sieves, stages, outputs, is_open: true, is_total: false }
    }

    fn term(&self, columns: Columns, term: &Term) -> Result<Bson, Refusal> {
        terms::translated(term, &|column| self.outputs[position(columns, column)].exact())
    }

    fn add(&mut self, stage: Document) -> Result<(), Refusal> {
        self.stages.push(stage);
        if self.is_total { Err("the rows are grouped already".into()) } else { Ok(()) }
    }

    /// What an output is of, if an index could find its values.
    fn sievable(&self, output: usize) -> Option<&Stored> {
        let own = &self.outputs[output];
        (self.is_open && own.made.is_none()).then_some(&own.stored)
    }

    fn all_stages(&self) -> Vec<Document> {
        let sieves = self.sieves.iter().map(|it| doc! {"$match": it});
        sieves.chain(self.stages.iter().cloned()).collect()
    }

    /// The stages for these outputs, and the field that each comes in, with what it holds.
    pub fn sent(&self, outputs: &[usize]) -> (Vec<Document>, Vec<(String, Stored)>) {
        let outputs: Vec<&Output> = outputs.iter().map(|at| &self.outputs[*at]).collect();
        let name = |it: &Output| it.stored.field.name.to_string();
        // It keeps a field more quickly than it makes one.
        let are_kept = outputs.iter().all(|it| it.made.is_none() && is_plain(&name(it)));
        let (mut shape, mut keys) = (doc! {"_id": 0}, Vec::new());
        for (at, output) in outputs.iter().enumerate() {
            let (key, value) =
                if are_kept { (name(output), 1.into()) } else { (format!("c{at}"), output.read()) };
            shape.insert(&key, value);
            keys.push((key, output.stored.clone()));
        }
        if outputs.is_empty() {
            shape.insert("c", doc! {"$literal": 1});
        }
        ([self.all_stages(), vec![doc! {"$project": shape}]].concat(), keys)
    }

    /// Adds to the stage each accumulator that the fold needs, and to `parts` what it gives.
    fn fold(
        &self,
        columns: Columns,
        (column, fold): &(Column, Fold),
        stage: &mut Document,
        parts: &mut Vec<(Column, Bson)>,
    ) -> Result<Term, Refusal> {
        let refusal = || "MongoDB has no such aggregate".to_owned();
        let (mut arg, ty) = match &fold.args[..] {
            [] => (bson!({"$literal": 1}), &column.ty),
            [only] if !fold.distinct => (self.term(columns, only)?, only.ty()),
            _ => return Err(refusal()),
        };
        if let Some(filter) = &fold.filter {
            arg = bson!({"$cond": [self.term(columns, filter)?, arg, null]});
        }
        let mut part = |column: Column, accumulator: Bson| {
            let key = format!("f{}", parts.len());
            stage.insert(&key, accumulator);
            parts.push((column.clone(), terms::restored(format!("${key}").into(), &column.ty)));
            column.term()
        };
        let count = bson!({"$sum": {"$cond": [{"$eq": [&arg, null]}, 0, 1]}});
        let is_alike = are_alike(ty, &column.ty);
        Ok(match fold.monoid {
            Monoid::Count => {
                let count = part(column.fresh(), count);
                count.clone().is_null().choose(Term::integer(0), count)
            }
            Monoid::Min if is_alike => {
                part(column.clone(), bson!({"$min": terms::ordered(arg, ty)}))
            }
            Monoid::Max if is_alike => {
                part(column.clone(), bson!({"$max": terms::ordered(arg, ty)}))
            }
            // The sum of nothing is zero there. One that it rounds to 34 digits is an error here.
            Monoid::Sum if is_alike => {
                let wide = if *ty == DataType::F64 { arg } else { bson!({"$toDecimal": arg}) };
                let exact = scale(ty).map(|scale| DataType::Decimal { precision: 33, scale });
                let exact = Column::new(column.name.clone(), exact.unwrap_or(DataType::F64));
                let sum = part(exact, bson!({"$sum": wide})).convert(column.ty.clone());
                let count = part(Column::new(column.name.clone(), DataType::I64), count);
                count.compare(Gt, Term::integer(0)).choose(sum, Term::null(column.ty.clone()))
            }
            _ => return Err(refusal()),
        })
    }

    /// Makes each output a field, named by its place after `prefix`, beside any `more`.
    fn flatten(&mut self, prefix: &str, mut more: Document) -> Result<(), Refusal> {
        for (at, output) in self.outputs.iter_mut().enumerate() {
            let (value, moved) = output.moved(format!("${prefix}c{at}"));
            more.insert(format!("c{at}"), value);
            *output = moved;
        }
        self.is_open = false;
        self.add(doc! {"$replaceWith": more})
    }
}

impl Request for Pipeline {
    const SLOW_JOINS: Option<&str> = Some("MongoDB would look up one row at a time");

    fn name(&self) -> String {
        format!("{} in {}", self.table.name, self.database.url.place)
    }

    fn fields(&self) -> Vec<Field> {
        self.outputs.iter().map(|it| it.stored.field.clone()).collect()
    }

    fn filter(&mut self, columns: Columns, test: &Term) -> Result<(), Refusal> {
        let sieve = terms::sieve(test, &|column| self.sievable(position(columns, column)));
        self.sieves.extend(sieve);
        self.add(doc! {"$match": {"$expr": self.term(columns, test)?}})
    }

    fn keep_among(&mut self, output: usize, values: &[Value]) -> Result<(), Refusal> {
        if let Some(sieve) = self.sievable(output).and_then(|it| terms::sieve_among(it, values)) {
            self.sieves.push(sieve);
            return Ok(());
        }
        Err("no index could find them".into())
    }

    fn project(&mut self, columns: Columns, terms: &[(Column, Term)]) -> Result<(), Refusal> {
        let each = |(column, term): &(Column, Term)| match term.as_column() {
            Some(own) => Ok(self.outputs[position(columns, own)].clone()),
            None if self.is_total => Err("the rows are grouped already".into()),
            None => self.term(columns, term).map(|it| output(column, it)),
        };
        self.outputs = terms.iter().map(each).collect::<Result<_, Refusal>>()?;
        Ok(())
    }

    fn group(
        &mut self,
        columns: Columns,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Result<Grouped, Refusal> {
        let (mut parts, mut terms, mut id) = (Vec::new(), Vec::new(), Document::new());
        for (at, (column, key)) in keys.iter().enumerate() {
            id.insert(format!("k{at}"), self.term(columns, key)?);
            parts.push((column.clone(), format!("$_id.k{at}").into()));
            terms.push((column.clone(), column.term()));
        }
        let mut stage = doc! {"_id": if keys.is_empty() { Bson::Null } else { id.into() }};
        for fold in folds {
            terms.push((fold.0.clone(), self.fold(columns, fold, &mut stage, &mut parts)?));
        }
        self.add(doc! {"$group": stage})?;
        (self.is_open, self.is_total) = (false, keys.is_empty());
        self.outputs = parts.iter().map(|(column, it)| output(column, it.clone())).collect();
        Ok((parts.into_iter().map(|it| it.0).collect(), terms))
    }

    fn sort(&mut self, columns: Columns, keys: &[SortKey]) -> Result<(), Refusal> {
        let (mut made, mut order) = (Document::new(), Document::new());
        for (at, SortKey { term, descending, nulls_first }) in keys.iter().enumerate() {
            let key = terms::ordered(self.term(columns, term)?, term.ty());
            let is_null = bson!({"$eq": [&key, null]});
            for (name, value, is_down) in [("n", is_null, nulls_first), ("k", key, descending)] {
                made.insert(format!("{name}{at}"), value);
                order.insert(format!("{name}{at}"), if *is_down { -1 } else { 1 });
            }
        }
        if !(1..=32).contains(&order.len()) {
            return Err("it has too many keys".into());
        }
        self.flatten("", made)?;
        self.add(doc! {"$sort": order})
    }

    fn limit(&mut self, offset: u64, count: Option<u64>) -> Result<(), Refusal> {
        let number = |it: u64| it.min(1 << 61) as i64;
        self.is_open = false;
        if offset > 0 {
            self.add(doc! {"$skip": number(offset)})?;
        }
        count.into_iter().try_for_each(|count| match count {
            0 => self.add(doc! {"$match": {"$expr": false}}),
            _ => self.add(doc! {"$limit": number(count)}),
        })
    }

    fn join(&mut self, mut right: Pipeline, columns: Columns, join: &Join) -> Result<(), Refusal> {
        if self.database.url != right.database.url {
            return Err(TWO_STORES.into());
        } else if !matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
            return Err("MongoDB is not sent one of this kind".into());
        }
        self.flatten("", Document::new())?;
        // In the right side's stages, the left's outputs are variables.
        let (mut both, mut variables) = (right.clone(), Document::new());
        both.outputs.clear();
        for (at, output) in self.outputs.iter().enumerate() {
            variables.insert(format!("c{at}"), output.read());
            both.outputs.push(output.moved(format!("$$c{at}")).1);
        }
        both.outputs.extend(right.outputs.iter().cloned());
        for test in join.conjuncts() {
            right.add(doc! {"$match": {"$expr": both.term(columns, &test)?}})?;
        }
        let mut lookup = doc! {"from": &right.table.name, "let": variables, "as": "right"};
        // With these it can use an index.
        let indexed = join.keys.iter().find_map(|key| {
            let [left, own] =
                [&key.left, &key.right].map(|it| Some(position(columns, it.as_column()?)));
            let own = right.sievable(own? - self.outputs.len())?;
            let is_as_stored = own.field.ty == DataType::I64 || own.kind == Some(Kind::String);
            (is_as_stored && is_plain(&own.field.name)).then_some((left?, own.field.name.clone()))
        });
        if let Some((left, own)) = indexed {
            lookup.extend(doc! {"localField": format!("c{left}"), "foreignField": &*own});
        }
        right.flatten("right.", Document::new())?;
        lookup.insert("pipeline", right.all_stages());
        self.outputs.extend(right.outputs);
        self.add(doc! {"$lookup": lookup})?;
        let keeps_all = join.kind == JoinKind::Left;
        self.add(doc! {"$unwind": {"path": "$right", "preserveNullAndEmptyArrays": keeps_all}})
    }

    fn check_size(&self) -> Result<(), Refusal> {
        let stages = self.sent(&Vec::from_iter(0..self.outputs.len())).0;
        let (count, all) = (stages.len(), doc! {"all": stages});
        let is_small = all.to_vec().is_ok_and(|it| it.len() <= MOST_BYTES);
        let fits = is_small && count <= MOST_STAGES && nesting(&all.into()) <= MOST_NESTING;
        fits.then_some(()).ok_or("it is too long".into())
    }

    fn origin(&self, output: usize) -> Option<(Pipeline, usize, u64)> {
        let own = Some(&self.outputs[output]).filter(|it| it.made.is_none())?;
        let field = self.table.columns.iter().position(|it| it.field == own.stored.field)?;
        Some((Pipeline::of(self.database.clone(), self.table.clone()), field, self.table.rows))
    }

    fn parts(&self, outputs: &[usize], _: u64, settings: &Settings) -> Result<Vec<Part>> {
        let (own, outputs, cancel) = (self.clone(), outputs.to_vec(), settings.cancel.clone());
        Ok(vec![Box::new(move |consume| {
            own.database.with_link(&cancel, |link| read::read(link, &own, &outputs, consume))
        })])
    }

    fn shown(&self, outputs: &[usize]) -> Vec<String> {
        let line = |stage: Document| format!("sent: {}", Bson::from(stage).into_relaxed_extjson());
        self.sent(outputs).0.into_iter().map(line).collect()
    }
}
