//! An RDF term that differs from row to row, such as a variable or an expression.

use std::sync::Arc;

use spelter_table::term::Term;
use spelter_table::{DataType, Value};

use super::formula::{self, any, first, is_nothing, present, truth, when};
use super::part::parsed;
use super::{Carrier, Part};
use crate::terms::{Dictionary, Kind, Kinds, Spelt};

/// In each row, at most one of its parts is not null. With none it is unbound, or an error.
#[derive(Clone, Default)]
pub struct Datum {
    parts: Vec<Part>,
    /// It is bound in all rows.
    pub is_certain: bool,
}

impl Datum {
    /// Where two of the parts fit in one column, they share one.
    pub fn of(given: impl IntoIterator<Item = Part>) -> Datum {
        let mut parts: Vec<Part> = Vec::new();
        for part in given.into_iter().filter(|it| !is_nothing(&it.term) && it.kinds != Kinds::NONE)
        {
            match parts.iter_mut().find(|own| own.fits_with(&part)) {
                Some(own) => {
                    own.term = first([own.term.clone(), part.term]).expect("neither is null");
                    own.kinds = own.kinds | part.kinds;
                }
                None => parts.push(part),
            }
        }
        Datum { parts, is_certain: false }
    }

    pub fn plain(kind: Kind, term: impl Into<Option<Term>>) -> Datum {
        Datum::of(term.into().map(|term| Part::plain(kind, term)))
    }

    pub fn stored(dictionary: &Arc<Dictionary>, ids: Term, kinds: Kinds) -> Datum {
        Datum::of([Part { carrier: Carrier::Id(dictionary.clone()), term: ids, kinds }])
            .certain(true)
    }

    pub fn constant(term: Spelt) -> Datum {
        let spelling = Term::literal(Value::Bytes(term.spelling().into()), DataType::String);
        let part = Part { carrier: Carrier::Spelling, term: spelling, kinds: term.kind.into() };
        Datum::of([part]).certain(true)
    }

    /// A constant in the form that is best as a column, and else the same.
    pub fn settled_in(self, dictionary: &Arc<Dictionary>) -> Datum {
        let Some(spelling) = self.as_constant() else { return self };
        let term = Spelt::read(&spelling);
        if let Some(id) = dictionary.find(term) {
            return Datum::stored(dictionary, formula::id(id), term.kind.into());
        }
        let text = formula::text(term.text);
        let plain = match term.kind {
            Kind::Iri | Kind::String => Part::plain(term.kind, text.clone()),
            kind if Kinds::VALUED.has(kind) => Part::plain(kind, parsed(kind, &text)),
            _ => return self.certain(true),
        };
        if term.tag.is_empty() && plain.text() == text { Datum::of([plain]) } else { self }
            .certain(true)
    }

    /// Its spelling, if it is the same term in all rows.
    pub fn as_constant(&self) -> Option<String> {
        let part = self.sole().filter(|part| part.term.as_literal().is_some())?;
        Some(part.spelling().as_literal()?.as_text()?.to_owned())
    }

    pub fn certain(self, is_certain: bool) -> Datum {
        Datum { is_certain: is_certain && !self.parts.is_empty(), ..self }
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn sole(&self) -> Option<&Part> {
        if let [only] = &self.parts[..] { Some(only) } else { None }
    }

    pub fn is_stored_in(&self, dictionary: &Arc<Dictionary>) -> bool {
        self.sole().and_then(Part::dictionary).is_some_and(|own| Arc::ptr_eq(own, dictionary))
    }

    pub fn kinds(&self) -> Kinds {
        self.parts.iter().map(|part| part.kinds).collect()
    }

    pub fn map(&self, change: impl FnMut(&Part) -> Part) -> Datum {
        Datum::of(self.parts.iter().map(change)).certain(self.is_certain)
    }

    pub fn is_bound(&self) -> Term {
        match self.is_certain {
            true => Term::truth(true),
            false => any(self.parts.iter().map(|part| present(&part.term))),
        }
    }

    /// Unbound unless the test is true.
    pub fn when(&self, test: &Term) -> Datum {
        let is_certain = self.is_certain && test.as_literal() == Some(&true.into());
        self.map(|part| part.with(when(test, part.term.clone()))).certain(is_certain)
    }

    /// This where it is bound, and else the other.
    pub fn or(&self, other: &Datum) -> Datum {
        if self.is_certain || other.parts.is_empty() {
            return self.clone();
        } else if self.parts.is_empty() {
            return other.clone();
        }
        let rest = other.when(&formula::not(self.is_bound()));
        Datum::of(self.parts.iter().cloned().chain(rest.parts)).certain(other.is_certain)
    }

    /// Unbound where it has another kind.
    pub fn only(&self, kinds: impl Into<Kinds>) -> Datum {
        let kinds = kinds.into();
        Datum::of(self.parts.iter().filter_map(|part| part.only(kinds)))
            .certain(self.is_certain && self.kinds().is_within(kinds))
    }

    /// Null where it is unbound, as are all of those below.
    pub fn is(&self, kinds: impl Into<Kinds>) -> Term {
        let kinds = kinds.into();
        match (self.kinds().is_within(kinds), self.kinds().meets(kinds)) {
            (true, _) | (_, false) => {
                when(&self.is_bound(), Term::truth(self.kinds().meets(kinds)))
            }
            _ => truth(self.read(|part| Some(part.is(kinds)))),
        }
    }

    /// There is none if no row can have one.
    pub fn read(&self, facet: impl FnMut(&Part) -> Option<Term>) -> Option<Term> {
        first(self.parts.iter().filter_map(facet))
    }

    pub fn value(&self, kind: Kind) -> Option<Term> {
        self.read(|part| part.value(kind))
    }

    pub fn text(&self) -> Option<Term> {
        self.read(|part| Some(part.text()))
    }

    pub fn tag(&self) -> Option<Term> {
        self.read(|part| Some(part.tag()))
    }

    pub fn spelling(&self) -> Option<Term> {
        self.read(|part| Some(part.spelling()))
    }

    pub fn id_in(&self, dictionary: &Arc<Dictionary>) -> Option<Term> {
        self.read(|part| Some(part.id_in(dictionary)))
    }

    /// The same terms, in parts that are equal in two rows just if the terms are.
    pub fn as_key(&self) -> Datum {
        let each: u32 = self.parts.iter().map(|part| part.kinds.0.count_ones()).sum();
        if each == self.kinds().0.count_ones() { self.clone() } else { self.as_spelling() }
    }

    pub fn as_spelling(&self) -> Datum {
        let part = |term| Part { carrier: Carrier::Spelling, term, kinds: self.kinds() };
        Datum::of(self.spelling().map(part)).certain(self.is_certain)
    }
}
