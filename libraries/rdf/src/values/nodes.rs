//! Functions that take terms apart and put them together.

use std::io::Write;

use oxilangtag::LanguageTag;
use oxiri::Iri;
use oxrdf::vocab::rdf;
use spelter::ir::BinaryOp::Eq;
use spelter_table::DataType;
use spelter_table::native::Cell;
use spelter_table::term::Term;

use super::formula::{choose, compare, first, fresh, native, next_number, text, when};
use super::strings::simple;
use super::{Carrier, Datum, Part};
use crate::terms::lexical::XSD;
use crate::terms::{Kind, Kinds, Spelt};

pub fn string(datum: &Datum) -> Datum {
    let named = datum.only(Kinds::ALL - Kind::Blank);
    if named.kinds() == Kind::String.into() {
        return named;
    }
    Datum::plain(Kind::String, named.text()).certain(named.is_certain)
}

pub fn language(datum: &Datum) -> Datum {
    let untagged = Kinds::LITERALS - Kind::LangString;
    let language = match datum.kinds().is_within(Kinds::STRINGS) {
        true => datum.tag(),
        false => first(
            datum
                .only(Kind::LangString)
                .tag()
                .into_iter()
                .chain([when(&datum.is(untagged), text(""))]),
        ),
    };
    Datum::plain(Kind::String, language)
}

pub fn datatype(datum: &Datum) -> Datum {
    let usual = first(
        (datum.kinds() & Kinds::LITERALS)
            .iter()
            .map(|it| when(&datum.is(it), text(it.usual_datatype()))),
    );
    let own = datum.only(Kinds::VALUED | Kind::Other).tag();
    let own =
        own.map(|tag| choose(&compare(&tag, Eq, &text("")), Term::null(DataType::String), tag));
    Datum::plain(Kind::Iri, first(own.into_iter().chain(usual)))
}

pub fn iri(datum: &Datum, base: Option<&Iri<String>>) -> Datum {
    let (name, base) = (format!("iri from {}", base.map_or("", |it| it.as_str())), base.cloned());
    let resolved = simple(datum).map(|text| {
        native(&name, [&text], DataType::String, move |row, out| {
            let text = row.text(0)?;
            if Iri::parse(text).is_ok() {
                return Ok(Cell::Part(text.as_bytes()));
            }
            Ok(base.as_ref().and_then(|base| base.resolve(text).ok()).map_or(Cell::Null, |iri| {
                out.extend(iri.as_str().bytes());
                Cell::Written
            }))
        })
    });
    let resolved = resolved.map(|it| Part::plain(Kind::Iri, it));
    Datum::of(datum.only(Kind::Iri).parts().iter().cloned().chain(resolved))
}

/// The label of a blank node that no other row has.
pub fn new_label() -> Term {
    fresh("bnode", |out| _ = write!(out, "_:n{}", next_number()))
}

/// One node for each name, among those of one label.
pub fn blank(label: &Term, name: Option<&Datum>) -> Datum {
    let label = name.map_or(Some(label.clone()), |name| {
        Some(native("bnode", [label, &simple(name)?], DataType::String, |row, out| {
            out.extend(row.bytes(0).iter().chain(b"_"));
            row.bytes(1).iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
            Ok(Cell::Written)
        }))
    });
    Datum::plain(Kind::Blank, label).certain(name.is_none())
}

/// Of version 4.
pub fn uuid(kind: Kind) -> Datum {
    let prefix = if kind == Kind::Iri { "urn:uuid:" } else { "" };
    let uuid = fresh("uuid", move |out| {
        // The generator's state has only 64 bits, so each half has a seed of its own from the system.
        let half =
            || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), fastrand::u64(..));
        let (high, low) = (half() & !0xf000 | 0x4000, half() >> 2 | 1 << 63);
        let parts = [high >> 32, high >> 16 & 0xffff, high & 0xffff, low >> 48, low << 16 >> 16];
        let [a, b, c, d, e] = parts;
        _ = write!(out, "{prefix}{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}");
    });
    Datum::plain(kind, uuid).certain(true)
}

pub fn with_language(text: &Datum, language: &Datum) -> Datum {
    Datum::of(simple(text).zip(simple(language)).map(|(text, language)| {
        let language = native("language_tag", [&language], DataType::String, |row, out| {
            let is_valid = LanguageTag::parse(row.text(0)?).is_ok();
            out.extend(row.bytes(0).iter().filter(|_| is_valid).map(u8::to_ascii_lowercase));
            Ok(if is_valid { Cell::Written } else { Cell::Null })
        });
        Part::spelt(Kind::LangString, &text, &language)
    }))
}

pub fn with_datatype(text: &Datum, datatype: &Datum) -> Datum {
    Datum::of(simple(text).zip(datatype.only(Kind::Iri).text()).map(|(text, datatype)| {
        let kinds = match datatype.as_literal().and_then(|it| it.as_text()) {
            Some(iri) if !iri.starts_with(XSD) => Kind::Other.into(),
            _ => Kinds::LITERALS - Kind::LangString,
        };
        let term = native("strdt", [&text, &datatype], DataType::String, |row, out| {
            let datatype = row.text(1)?;
            if datatype == rdf::LANG_STRING.as_str() || datatype.contains('\0') {
                return Ok(Cell::Null);
            }
            Spelt::typed(row.text(0)?, datatype).write(out);
            Ok(Cell::Written)
        });
        let known = term.as_literal().and_then(|it| it.as_text()).map(|it| Spelt::read(it).kind);
        Part { carrier: Carrier::Spelling, term, kinds: known.map_or(kinds, Kinds::from) }
    }))
}
