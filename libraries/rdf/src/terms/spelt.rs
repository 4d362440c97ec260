//! One term in full. Its *spelling* is one string: a letter for its kind, its text, a NUL and its tag.

use oxrdf::{BlankNodeRef, LiteralRef, NamedNodeRef, TermRef};

use super::{Kind, lexical};

/// Two are equal just if they are the same term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spelt<'a> {
    pub kind: Kind,
    /// An IRI, a lexical form, or a blank node's label with its `_:`.
    pub text: &'a str,
    /// A language, or a datatype that is not the kind's usual one. It has no NUL.
    pub tag: &'a str,
}

impl<'a> Spelt<'a> {
    pub fn untagged(kind: Kind, text: &'a str) -> Spelt<'a> {
        Spelt { kind, text, tag: "" }
    }

    pub fn typed(text: &'a str, datatype: &'a str) -> Spelt<'a> {
        let kind = lexical::classify(text, datatype);
        Spelt { kind, text, tag: if datatype == kind.usual_datatype() { "" } else { datatype } }
    }

    pub fn iri(iri: impl Into<NamedNodeRef<'a>>) -> Spelt<'a> {
        Spelt::untagged(Kind::Iri, iri.into().as_str())
    }

    pub fn literal(literal: impl Into<LiteralRef<'a>>) -> Spelt<'a> {
        let literal = literal.into();
        match literal.language() {
            Some(tag) => Spelt { kind: Kind::LangString, text: literal.value(), tag },
            None => Spelt::typed(literal.value(), literal.datatype().as_str()),
        }
    }

    /// For what is no blank node.
    pub fn of(term: TermRef<'a>) -> Spelt<'a> {
        match term {
            TermRef::NamedNode(iri) => Spelt::iri(iri),
            TermRef::Literal(literal) => Spelt::literal(literal),
            TermRef::BlankNode(_) => unreachable!("a query's blank nodes are variables"),
        }
    }

    pub fn read(spelling: &'a str) -> Spelt<'a> {
        let (text, tag) = spelling[1..].rsplit_once('\0').expect("a spelling has a NUL");
        Spelt { kind: Kind::ALL[usize::from(spelling.as_bytes()[0] - b'a')], text, tag }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.push(b'a' + self.kind as u8);
        out.extend_from_slice(self.text.as_bytes());
        out.push(0);
        out.extend_from_slice(self.tag.as_bytes());
    }

    pub fn spelling(self) -> Vec<u8> {
        let mut out = Vec::with_capacity(2 + self.text.len() + self.tag.len());
        self.write(&mut out);
        out
    }

    /// For a literal.
    pub fn datatype(self) -> &'a str {
        let is_usual = self.tag.is_empty() || self.kind == Kind::LangString;
        if is_usual { self.kind.usual_datatype() } else { self.tag }
    }

    pub fn to_term(self) -> TermRef<'a> {
        let Spelt { kind, text, tag } = self;
        match kind {
            Kind::Blank => BlankNodeRef::new_unchecked(&text[2..]).into(),
            Kind::Iri => NamedNodeRef::new_unchecked(text).into(),
            Kind::LangString => LiteralRef::new_language_tagged_literal_unchecked(text, tag).into(),
            _ => LiteralRef::new_typed_literal(text, NamedNodeRef::new_unchecked(self.datatype()))
                .into(),
        }
    }
}
