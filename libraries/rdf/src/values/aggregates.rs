//! Set functions. All but `COUNT` and `SAMPLE` give an error if any of their values is one.

use spelter::ir::BinaryOp::{Add, Div, Eq, Gt};
use spelter_table::functions::{Modifiers, aggregate};
use spelter_table::plan::{Fold, Monoid, SortKey};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Result, Value};

use super::formula::{self, all, compare, convert, first, not, present, when};
use super::{Datum, Part, numbers};
use crate::terms::{Kind, Kinds};

/// Gathers the folds of one grouping.
pub struct Folder {
    pub folds: Vec<(Column, Fold)>,
    /// The rows that the next aggregate takes.
    pub filter: Option<Term>,
    pub may_be_empty: bool,
}

fn fold_in(folds: &mut Vec<(Column, Fold)>, fold: Fold, ty: DataType) -> Term {
    if let Some((column, _)) = folds.iter().find(|(_, known)| *known == fold) {
        return column.term();
    }
    folds.push((Column::new(format!("{:?}", fold.monoid).to_lowercase(), ty), fold));
    folds[folds.len() - 1].0.term()
}

impl Folder {
    fn fold(&mut self, monoid: Monoid, args: Vec<Term>, distinct: bool, ty: DataType) -> Term {
        fold_in(&mut self.folds, Fold { monoid, args, filter: self.filter.clone(), distinct }, ty)
    }

    /// One of the table library's aggregates, on the rows that pass a test as well.
    fn named(
        &mut self,
        name: &str,
        args: Vec<Term>,
        test: Term,
        order: Vec<SortKey>,
    ) -> Result<Term> {
        let filter = Some(all(self.filter.clone().into_iter().chain([test])));
        let modifiers = Modifiers { distinct: false, filter, order };
        aggregate(name, args, modifiers, &mut |fold, ty| fold_in(&mut self.folds, fold, ty))
    }

    pub fn rows(&mut self) -> Term {
        self.fold(Monoid::Count, Vec::new(), false, DataType::I64)
    }

    fn count_of(&mut self, datum: &Datum) -> Term {
        match datum.sole() {
            _ if datum.is_certain => self.rows(),
            Some(part) => self.fold(Monoid::Count, vec![part.term.clone()], false, DataType::I64),
            None => self.fold(
                Monoid::Count,
                vec![when(&datum.is_bound(), Term::truth(true))],
                false,
                DataType::I64,
            ),
        }
    }

    fn is_always_bound(&mut self, datum: &Datum) -> Term {
        match datum.is_certain {
            true => Term::truth(true),
            false => compare(&self.count_of(datum), Eq, &self.rows()),
        }
    }

    pub fn count(&mut self, datum: &Datum, distinct: bool) -> Datum {
        let key = if datum.sole().is_some() { datum.clone() } else { datum.as_spelling() };
        let count = match key.sole().filter(|_| distinct) {
            Some(part) => self.fold(Monoid::Count, vec![part.term.clone()], true, DataType::I64),
            None => self.count_of(datum),
        };
        Datum::plain(Kind::Integer, count).certain(true)
    }

    /// A total has the last kind that any of its numbers has.
    pub fn sum(&mut self, datum: &Datum) -> Datum {
        let numbers = datum.only(Kinds::NUMBERS);
        let is_valid = self.is_always_bound(&numbers);
        let sums: Vec<(Kind, Term)> = numbers
            .kinds()
            .iter()
            .filter_map(|kind| Some((kind, self.total(kind, datum.value(kind)?))))
            .collect();
        let mut total = Datum::default();
        for (at, (kind, own)) in sums.iter().enumerate().rev() {
            let zero = |ty: &DataType| {
                Term::literal(
                    if Kinds::FLOATS.has(*kind) { 0.0.into() } else { Value::from(0) },
                    ty.clone(),
                )
            };
            let added = sums[..at].iter().fold(own.clone(), |sum, (earlier, more)| {
                let more = numbers::promoted(more, *earlier, *kind);
                let more = first([more.clone(), zero(more.ty())]).expect("one is not null");
                numbers::on_values(*kind, &sum, Add, &more).term
            });
            let later = numbers.only(Kinds::NUMBERS - Kinds::span(Kind::Integer, *kind));
            let is_last = match later.parts() {
                [] => Term::truth(true),
                _ => compare(&self.count_of(&later), Eq, &Term::integer(0)),
            };
            total = Datum::of(
                total.parts().iter().cloned().chain([Part::plain(*kind, when(&is_last, added))]),
            );
        }
        self.or_if_empty(total.when(&is_valid), Part::plain(Kind::Integer, formula::id(0)))
    }

    fn total(&mut self, kind: Kind, value: Term) -> Term {
        if Kinds::FLOATS.has(kind) {
            let sum =
                self.fold(Monoid::Sum, vec![convert(&value, DataType::F64)], false, DataType::F64);
            return convert(&sum, value.ty().clone());
        }
        let scale = numbers::scale(value.ty());
        numbers::fitted(kind, self.fold(Monoid::Sum, vec![value], false, DataType::HugeInt), scale)
    }

    fn or_if_empty(&mut self, result: Datum, otherwise: Part) -> Datum {
        if !self.may_be_empty {
            return result;
        }
        let has_rows = compare(&self.rows(), Gt, &Term::integer(0));
        let otherwise = otherwise.with(when(&not(has_rows), otherwise.term.clone()));
        Datum::of(result.parts().iter().cloned().chain([otherwise]))
    }

    pub fn average(&mut self, datum: &Datum) -> Datum {
        let count = Datum::plain(Kind::Integer, self.rows());
        let mean = numbers::arithmetic(&self.sum(datum), Div, &count);
        // Integers have a decimal mean, but a sum of floats is an integer only if it is empty.
        let mean = if datum.kinds().meets(Kinds::EXACT) { mean } else { mean.only(Kinds::FLOATS) };
        self.or_if_empty(mean, Part::plain(Kind::Integer, formula::id(0)))
    }

    /// The first in the order of `ORDER BY`, or the last.
    pub fn extreme(&mut self, datum: &Datum, is_last: bool) -> Result<Datum> {
        let is_valid = self.is_always_bound(datum);
        Ok(self.at_end(datum, is_last)?.when(&is_valid))
    }

    pub fn sample(&mut self, datum: &Datum) -> Result<Datum> {
        let one = if datum.sole().is_some() { datum.clone() } else { datum.as_spelling() };
        let least = one.map(|it| {
            it.with(self.fold(Monoid::Min, vec![it.term.clone()], false, it.term.ty().clone()))
        });
        Ok(least.certain(datum.is_certain && !self.may_be_empty))
    }

    fn at_end(&mut self, datum: &Datum, is_last: bool) -> Result<Datum> {
        let keys = super::compare::sort_keys(datum, false);
        let mut parts = Vec::new();
        for part in datum.parts() {
            let (args, ty) = (vec![part.term.clone()], part.term.ty().clone());
            parts.push(part.with(if keys == args {
                self.fold(if is_last { Monoid::Max } else { Monoid::Min }, args, false, ty)
            } else {
                let key = |term: &Term| SortKey {
                    term: term.clone(),
                    descending: is_last,
                    nulls_first: !is_last,
                };
                self.named("first", args, Term::truth(true), keys.iter().map(key).collect())?
            }));
        }
        Ok(Datum::of(parts).certain(datum.is_certain && !self.may_be_empty))
    }

    /// It takes IRIs and literals of any type, as `STR` does.
    pub fn concat(&mut self, datum: &Datum, separator: &str) -> Result<Datum> {
        let named = datum.only(Kinds::ALL - Kind::Blank);
        let joined = named.text().map(|text| {
            self.named(
                "string_agg",
                vec![text.clone(), formula::text(separator)],
                present(&text),
                Vec::new(),
            )
        });
        let joined =
            Datum::plain(Kind::String, joined.transpose()?).when(&self.is_always_bound(&named));
        Ok(self.or_if_empty(joined, Part::plain(Kind::String, formula::text(""))))
    }
}
