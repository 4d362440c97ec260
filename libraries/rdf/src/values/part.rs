//! One column's worth of a [datum](super::Datum), and what can be read from it.

use std::sync::Arc;

use spelter::ir::BinaryOp::{Add, Ge, Lt, Shr, Sub};
use spelter_table::native::Cell;
use spelter_table::storage::Vector;
use spelter_table::term::{Op, Term};
use spelter_table::{DataType, Value};

use super::formula::{
    all, any, arithmetic, cell, choose, compare, convert, id, native, present, text, when,
};
use super::{columns, numbers};
use crate::terms::{Dictionary, Kind, Kinds, Spelt, lexical};

#[derive(Clone)]
pub struct Part {
    pub carrier: Carrier,
    /// Null in the rows that this part does not stand for.
    pub term: Term,
    /// Those that it may have.
    pub kinds: Kinds,
}

#[derive(Clone)]
pub enum Carrier {
    Id(Arc<Dictionary>),
    /// Any term, as its [spelling](Spelt).
    Spelling,
    /// The value of a term of one kind that is in its canonical form, or the text of an IRI or a
    /// plain string.
    Plain,
    /// A column of a plain table, as it is. It has one kind.
    Column,
}

impl Part {
    pub fn plain(kind: Kind, term: Term) -> Part {
        Part { carrier: Carrier::Plain, term, kinds: kind.into() }
    }

    /// A term of a kind, from its text and its tag.
    pub fn spelt(kind: Kind, text: &Term, tag: &Term) -> Part {
        let term = spell(&id(kind as i32), text, tag);
        Part { carrier: Carrier::Spelling, term, kinds: kind.into() }
    }

    pub fn with(&self, term: Term) -> Part {
        Part { term, ..self.clone() }
    }

    pub fn dictionary(&self) -> Option<&Arc<Dictionary>> {
        if let Carrier::Id(dictionary) = &self.carrier { Some(dictionary) } else { None }
    }

    /// Whether one column could hold both.
    pub fn fits_with(&self, other: &Part) -> bool {
        match (&self.carrier, &other.carrier) {
            (Carrier::Id(own), Carrier::Id(other)) => Arc::ptr_eq(own, other),
            (Carrier::Spelling, Carrier::Spelling) => true,
            (Carrier::Plain, Carrier::Plain) => self.kinds == other.kinds,
            (Carrier::Column, Carrier::Column) => {
                (self.kinds, self.term.ty()) == (other.kinds, other.term.ty())
            }
            _ => false,
        }
    }

    /// Its [`Kind`] as a number.
    pub fn kind(&self) -> Term {
        let mut kinds = self.kinds.iter().rev();
        let last = when(&present(&self.term), id(kinds.next().unwrap_or(Kind::Other) as i32));
        match &self.carrier {
            Carrier::Id(dictionary) => kinds.fold(last, |later, kind| {
                let is_it = compare(&self.term, Lt, &id(dictionary.ids(kind).end));
                choose(&is_it, id(kind as i32), later)
            }),
            _ if self.kinds.only().is_some() => last,
            _ => native("kind", [&self.term], DataType::I32, |row, _| {
                Ok(Cell::Integer((row.bytes(0)[0] - b'a').into()))
            }),
        }
    }

    pub fn is(&self, kinds: Kinds) -> Term {
        if self.kinds.is_within(kinds) || !self.kinds.meets(kinds) {
            return when(&present(&self.term), Term::truth(self.kinds.meets(kinds)));
        }
        let Carrier::Id(dictionary) = &self.carrier else {
            let bits = arithmetic(&id(kinds.0.into()), Shr, &self.kind(), DataType::I32);
            let bit = arithmetic(&bits, spelter::ir::BinaryOp::And, &id(1), DataType::I32);
            return convert(&bit, DataType::Bool);
        };
        let own: Vec<Kind> = self.kinds.iter().collect();
        let runs = own.chunk_by(|a, b| kinds.has(*a) == kinds.has(*b));
        any(runs.filter(|run| kinds.has(run[0])).map(|run| {
            let (first, last) = (run[0], run[run.len() - 1]);
            let from = (first != own[0]).then(|| (Ge, dictionary.ids(first).start));
            let to = (last != own[own.len() - 1]).then(|| (Lt, dictionary.ids(last).end));
            all(from.into_iter().chain(to).map(|(op, end)| compare(&self.term, op, &id(end))))
        }))
    }

    /// Null where it has another kind.
    pub fn only(&self, kinds: Kinds) -> Option<Part> {
        if self.kinds.is_within(kinds) {
            return Some(self.clone());
        }
        let term = self.kinds.meets(kinds).then(|| when(&self.is(kinds), self.term.clone()))?;
        Some(Part { kinds: self.kinds & kinds, ..self.with(term) })
    }

    /// As [`lexical::value`], but a decimal has the scale of its type.
    pub fn value(&self, kind: Kind) -> Option<Term> {
        self.kinds.has(kind).then_some(())?;
        match &self.carrier {
            Carrier::Id(dictionary) => Some(self.in_kind(dictionary.values(kind)?, kind, "value")),
            Carrier::Spelling => Some(parsed(kind, &self.only(kind.into())?.text())),
            Carrier::Plain => Some(self.term.clone()),
            Carrier::Column => Some(columns::plain(self).term),
        }
    }

    /// For a date or a time: the microseconds that the clocks of its own zone show.
    pub fn clock(&self, kind: Kind) -> Option<Term> {
        let instant = self.value(kind)?;
        Some(match &self.carrier {
            Carrier::Id(dictionary) => self.in_kind(dictionary.clocks(kind)?, kind, "clock"),
            Carrier::Spelling if lexical::is_zoned(kind) => {
                let offset = native("offset", [&self.text()], DataType::I64, |row, _| {
                    Ok(Cell::Integer(lexical::offset(row.text(0)?).into()))
                });
                Term::new(Op::Bare(Add), [instant, offset], DataType::I64)
            }
            _ => instant,
        })
    }

    /// From a vector that starts with the first term of a kind.
    fn in_kind(&self, vector: &Arc<Vector>, kind: Kind, name: &str) -> Term {
        let start = self.dictionary().map_or(0, |it| it.ids(kind).start);
        vector.lookup(name, arithmetic(&self.term, Sub, &id(start), DataType::I64))
    }

    /// As [`Spelt::text`].
    pub fn text(&self) -> Term {
        match (&self.carrier, self.kinds.only()) {
            (Carrier::Id(dictionary), _) => dictionary.texts.lookup("text", self.term.clone()),
            (Carrier::Column, _) => columns::plain(self).text(),
            (Carrier::Plain, Some(kind)) if Kinds::VALUED.has(kind) => written(kind, &self.term),
            (Carrier::Plain, _) => self.term.clone(),
            (Carrier::Spelling, _) => native("text", [&self.term], DataType::String, |row, _| {
                Ok(Cell::Part(Spelt::read(row.text(0)?).text.as_bytes()))
            }),
        }
    }

    /// As [`Spelt::tag`].
    pub fn tag(&self) -> Term {
        let none = || when(&present(&self.term), text(""));
        match &self.carrier {
            _ if self.kinds.is_within(Kinds::RESOURCES | Kind::String) => none(),
            Carrier::Id(dictionary) => {
                let code = self.in_kind(&dictionary.tag_codes, Kind::Integer, "tag_code");
                let tag = dictionary.tags.lookup("tag", code);
                match self.kinds.meets(Kinds::RESOURCES) {
                    true => choose(&self.is(Kinds::RESOURCES), text(""), tag),
                    false => tag,
                }
            }
            Carrier::Spelling => native("tag", [&self.term], DataType::String, |row, _| {
                Ok(Cell::Part(Spelt::read(row.text(0)?).tag.as_bytes()))
            }),
            Carrier::Column => columns::plain(self).tag(),
            Carrier::Plain => none(),
        }
    }

    pub fn spelling(&self) -> Term {
        match &self.carrier {
            Carrier::Spelling => self.term.clone(),
            Carrier::Column => columns::checked(self).spelling(),
            Carrier::Plain => spell(&self.kind(), &self.text(), &text("")),
            Carrier::Id(dictionary) => {
                let (name, dictionary) = (name_in("spelling", dictionary), dictionary.clone());
                native(&name, [&self.term], DataType::String, move |row, out| {
                    dictionary.term(row.integer(0) as i32).write(out);
                    Ok(Cell::Written)
                })
            }
        }
    }

    /// It is -1 for a term that the dictionary lacks.
    pub fn id_in(&self, dictionary: &Arc<Dictionary>) -> Term {
        if self.dictionary().is_some_and(|own| Arc::ptr_eq(own, dictionary)) {
            return self.term.clone();
        }
        let (name, dictionary) = (name_in("id", dictionary), dictionary.clone());
        native(&name, [&self.spelling()], DataType::I32, move |row, _| {
            Ok(Cell::Integer(dictionary.find(Spelt::read(row.text(0)?)).unwrap_or(-1).into()))
        })
    }
}

fn name_in(name: &str, dictionary: &Arc<Dictionary>) -> String {
    format!("{name} in {:p}", Arc::as_ptr(dictionary))
}

fn spell(kind: &Term, text: &Term, tag: &Term) -> Term {
    native("term", [kind, text, tag], DataType::String, |row, out| {
        let kind = Kind::ALL[row.integer(0) as usize];
        Spelt { kind, text: row.text(1)?, tag: row.text(2)? }.write(out);
        Ok(Cell::Written)
    })
}

/// The value of a lexical form, or null if it is not of this kind.
pub fn parsed(kind: Kind, text: &Term) -> Term {
    if let Some(constant) = text.as_literal() {
        let value = constant.as_text().and_then(|text| lexical::value(kind, text));
        let mut values = [value.unwrap_or(Value::Null)];
        let ty = Dictionary::narrowed(kind, &mut values);
        return Term::literal(values[0].clone(), ty);
    }
    let ty = match kind {
        Kind::Decimal => numbers::DECIMAL,
        Kind::Integer => DataType::I64,
        _ => Dictionary::narrowed(kind, &mut []),
    };
    native(&format!("parse_{kind:?}"), [text], ty, move |row, _| {
        Ok(cell(lexical::value(kind, row.text(0)?)))
    })
}

/// The canonical form of a value.
fn written(kind: Kind, value: &Term) -> Term {
    let scale = numbers::scale(value.ty());
    native(&format!("write_{kind:?}_{scale}"), [value], DataType::String, move |row, out| {
        match kind {
            Kind::Integer => lexical::write_decimal(row.wide(0), 0, 0, out),
            Kind::Decimal => lexical::write_decimal(row.wide(0), scale, 1, out),
            Kind::Float | Kind::Double => lexical::write_float(kind, row.float(0), out),
            Kind::Boolean => out.extend(if row.integer(0) != 0 { "true" } else { "false" }.bytes()),
            _ => lexical::write_moment(kind, row.integer(0), out),
        }
        Ok(Cell::Written)
    })
}
