//! Order, distinctness, slices and groups.

use spargebra::algebra::AggregateFunction;
use spelter::ir::BinaryOp::{Eq, Gt, Le};
use spelter_table::plan::SortKey;
use spelter_table::term::{Column, Term};
use spelter_table::{Error, Result};

use super::{Name, Relation, Rows, Variables};
use crate::terms::Kind;
use crate::values::aggregates::Folder;
use crate::values::formula::{all, compare};
use crate::values::{Datum, compare::sort_keys};

pub struct Aggregate<'a> {
    pub name: Name,
    /// There is none for a count of solutions.
    pub function: Option<&'a AggregateFunction>,
    /// Its argument, or the variables of the solutions that it counts.
    pub of: Vec<Datum>,
    pub is_distinct: bool,
}

fn key_terms<'a>(data: impl IntoIterator<Item = &'a Datum>) -> Vec<Term> {
    let terms =
        |datum: &Datum| datum.as_key().parts().iter().map(|it| it.term.clone()).collect::<Vec<_>>();
    data.into_iter().flat_map(terms).collect()
}

impl Relation {
    /// Each key says whether it descends.
    pub fn order(self, keys: &[(Datum, bool)]) -> Result<Relation> {
        let each = keys.iter().enumerate().flat_map(|(at, (datum, descending))| {
            let key =
                move |term| SortKey { term, descending: *descending, nulls_first: !descending };
            sort_keys(datum, at + 1 < keys.len()).into_iter().map(key)
        });
        Ok(Relation { rows: self.rows.sort(each.collect())?, ..self })
    }

    pub fn distinct(self, keeps_order: bool) -> Result<Relation> {
        let keys = key_terms(self.variables.0.iter().map(|(_, datum)| datum));
        if keys.is_empty() {
            return self.slice(0, Some(1), None);
        } else if keeps_order || self.known_len().is_some() {
            return Ok(Relation { rows: self.rows.firsts(keys)?, ..self });
        }
        let names: Vec<Name> = self.variables.names().cloned().collect();
        self.group(&names, Vec::new(), None)
    }

    /// With `within`, it is a slice of the rows of each value of that variable.
    pub fn slice(
        self,
        offset: usize,
        count: Option<usize>,
        within: Option<&Name>,
    ) -> Result<Relation> {
        let Some(name) = within else {
            return Ok(Relation { rows: self.rows.limit(offset, count), ..self });
        };
        let (rows, number) = self.rows.numbered(key_terms([&self.variables.get(name)]));
        let ends = [(Gt, offset), (Le, offset.saturating_add(count.unwrap_or(usize::MAX)))];
        let test =
            |(op, end): (_, usize)| compare(&number, op, &Term::integer(end.min(1 << 62) as i64));
        Relation { rows, ..self }.filter(all(ends.map(test)))
    }

    /// With a `filter`, only the rows that pass it count, and so a group may be empty.
    pub fn group(
        self,
        names: &[Name],
        aggregates: Vec<Aggregate>,
        filter: Option<Term>,
    ) -> Result<Relation> {
        let (mut rows, mut variables, mut keys) = (self.rows, Variables::default(), Vec::new());
        for name in names {
            let key = self.variables.get(name).as_key().map(|part| {
                keys.push((Column::new(name.clone(), part.term.ty().clone()), part.term.clone()));
                part.with(keys[keys.len() - 1].0.term())
            });
            variables.set(name, key);
        }
        if keys.is_empty() && !names.is_empty() {
            let constant = Term::integer(0);
            keys.push((Column::new("unbound", constant.ty().clone()), constant));
        }
        let may_be_empty = keys.is_empty() || filter.is_some();
        let mut folder = Folder { folds: Vec::new(), filter: None, may_be_empty };
        for Aggregate { name, function, of, is_distinct } in aggregates {
            use AggregateFunction::*;
            folder.filter = filter.clone();
            if is_distinct && !matches!(function, Some(Count | Min | Max | Sample)) {
                let number;
                (rows, number) = rows
                    .numbered(keys.iter().map(|it| it.1.clone()).chain(key_terms(&of)).collect());
                folder.filter = Some(all(filter.clone().into_iter().chain([compare(
                    &number,
                    Eq,
                    &Term::integer(1),
                )])));
            }
            let result = match function {
                None => Datum::plain(Kind::Integer, folder.rows()).certain(true),
                Some(Count) => folder.count(&of[0], is_distinct),
                Some(Sum) => folder.sum(&of[0]),
                Some(Avg) => folder.average(&of[0]),
                Some(Min) => folder.extreme(&of[0], false)?,
                Some(Max) => folder.extreme(&of[0], true)?,
                Some(Sample) => folder.sample(&of[0])?,
                Some(GroupConcat { separator }) => {
                    folder.concat(&of[0], separator.as_deref().unwrap_or(" "))?
                }
                Some(Custom(iri)) => {
                    return Err(Error::query(format!("there is no aggregate {iri}")));
                }
            };
            variables.set(&name, result);
        }
        if keys.is_empty() && folder.folds.is_empty() {
            return Relation::new(Relation::unit().rows, variables);
        }
        Relation::new(Rows::Planned(rows.plan().group(keys, folder.folds)), variables)
    }
}
