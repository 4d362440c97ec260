//! The kinds of term that SPARQL's operators tell apart.

use std::ops::{BitAnd, BitOr, Sub};

use oxrdf::vocab::{rdf, xsd};

/// In the order of `ORDER BY`, and for numbers in that of promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Blank,
    Iri,
    Integer,
    Decimal,
    Float,
    Double,
    DateTime,
    /// With no time zone.
    LocalDateTime,
    Date,
    LocalDate,
    Boolean,
    String,
    LangString,
    /// A literal of any other datatype, or an ill-typed one.
    Other,
}

impl Kind {
    pub const ALL: [Kind; 14] = {
        use Kind::*;
        [
            Blank,
            Iri,
            Integer,
            Decimal,
            Float,
            Double,
            DateTime,
            LocalDateTime,
            Date,
            LocalDate,
            Boolean,
            String,
            LangString,
            Other,
        ]
    };

    /// The datatype that its literals have unless their tag says another.
    pub fn usual_datatype(self) -> &'static str {
        match self {
            Kind::Blank | Kind::Iri | Kind::Other => "",
            Kind::Integer => xsd::INTEGER.as_str(),
            Kind::Decimal => xsd::DECIMAL.as_str(),
            Kind::Float => xsd::FLOAT.as_str(),
            Kind::Double => xsd::DOUBLE.as_str(),
            Kind::DateTime | Kind::LocalDateTime => xsd::DATE_TIME.as_str(),
            Kind::Date | Kind::LocalDate => xsd::DATE.as_str(),
            Kind::Boolean => xsd::BOOLEAN.as_str(),
            Kind::String => xsd::STRING.as_str(),
            Kind::LangString => rdf::LANG_STRING.as_str(),
        }
    }

    /// The kinds whose values can be compared with its own.
    pub fn family(self) -> Kinds {
        let families = [Kinds::NUMBERS, Kinds::DATE_TIMES, Kinds::DATES];
        families.into_iter().find(|family| family.has(self)).unwrap_or(self.into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(pub u16);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const ALL: Kinds = Kinds::span(Kind::Blank, Kind::Other);
    pub const RESOURCES: Kinds = Kinds::span(Kind::Blank, Kind::Iri);
    pub const LITERALS: Kinds = Kinds::span(Kind::Integer, Kind::Other);
    /// Those that have a value apart from their text.
    pub const VALUED: Kinds = Kinds::span(Kind::Integer, Kind::Boolean);
    pub const NUMBERS: Kinds = Kinds::span(Kind::Integer, Kind::Double);
    pub const EXACT: Kinds = Kinds::span(Kind::Integer, Kind::Decimal);
    pub const FLOATS: Kinds = Kinds::span(Kind::Float, Kind::Double);
    pub const MOMENTS: Kinds = Kinds::span(Kind::DateTime, Kind::LocalDate);
    pub const DATE_TIMES: Kinds = Kinds::span(Kind::DateTime, Kind::LocalDateTime);
    pub const DATES: Kinds = Kinds::span(Kind::Date, Kind::LocalDate);
    pub const STRINGS: Kinds = Kinds::span(Kind::String, Kind::LangString);

    pub const fn span(first: Kind, last: Kind) -> Kinds {
        Kinds((2 << last as u16) - (1 << first as u16))
    }

    pub fn has(self, kind: Kind) -> bool {
        self.meets(kind)
    }

    pub fn meets(self, other: impl Into<Kinds>) -> bool {
        self & other != Kinds::NONE
    }

    pub fn is_within(self, other: impl Into<Kinds>) -> bool {
        self - other == Kinds::NONE
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Kind> + Clone {
        Kind::ALL.into_iter().filter(move |kind| self.has(*kind))
    }

    pub fn only(self) -> Option<Kind> {
        self.0.is_power_of_two().then(|| Kind::ALL[self.0.trailing_zeros() as usize])
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Kinds {
        Kinds(1 << kind as u16)
    }
}

impl<T: Into<Kinds>> FromIterator<T> for Kinds {
    fn from_iter<I: IntoIterator<Item = T>>(all: I) -> Kinds {
        all.into_iter().fold(Kinds::NONE, |kinds, more| kinds | more)
    }
}

impl<T: Into<Kinds>> BitOr<T> for Kinds {
    type Output = Kinds;

    fn bitor(self, other: T) -> Kinds {
        Kinds(self.0 | other.into().0)
    }
}

impl<T: Into<Kinds>> BitAnd<T> for Kinds {
    type Output = Kinds;

    fn bitand(self, other: T) -> Kinds {
        Kinds(self.0 & other.into().0)
    }
}

impl<T: Into<Kinds>> Sub<T> for Kinds {
    type Output = Kinds;

    fn sub(self, other: T) -> Kinds {
        Kinds(self.0 & !other.into().0)
    }
}
