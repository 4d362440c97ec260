//! A module for each type of another crate, for `#[serde(with)]`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Column, Data, Fragment, Literal, Scalar};

use crate::TimeUnit;

/// `$from` may fail with any error that has a text.
macro_rules! by_way_of {
    ($name:ident: $own:ty as $plain:ty, $to:expr, $from:expr) => {
        pub mod $name {
            use super::*;

            pub fn serialize<S: Serializer>(own: &$own, out: S) -> Result<S::Ok, S::Error> {
                let to: fn(&$own) -> $plain = $to;
                to(own).serialize(out)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<$own, D::Error> {
                let from: fn($plain) -> Result<$own, _> = $from;
                from(<$plain>::deserialize(input)?).map_err(de::Error::custom)
            }
        }
    };
}

macro_rules! by_position {
    ($($name:ident: $own:ty, $all:expr;)*) => {$(
        by_way_of!(
            $name: $own as usize,
            |own| $all.iter().position(|it| it == own).expect("all are listed"),
            |at| $all.get(at).copied().ok_or("a position is out of range")
        );
    )*};
}

const UNITS: [TimeUnit; 4] =
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

by_position! {
    unary: UnaryOp, UnaryOp::ALL;
    binary: BinaryOp, BinaryOp::ALL;
    scalar: Scalar, Scalar::ALL;
    unit: TimeUnit, UNITS;
}

by_way_of!(bits: f64 as u64, |own| own.to_bits(), |bits| Ok::<_, &str>(f64::from_bits(bits)));
by_way_of!(arrow: arrow_schema::DataType as String, ToString::to_string, |text| text.parse());
by_way_of!(
    fragment: Fragment as [String; 2],
    |own| [own.name().into(), own.text().map_or_else(|| own.function().to_string(), Into::into)],
    |[name, text]| Fragment::parse(&name, &text)
);

#[derive(Serialize, Deserialize)]
enum Numbers {
    One(#[serde(with = "scalar")] Scalar, u64),
    Many(#[serde(with = "scalar")] Scalar, Vec<u8>),
}

/// A number, or a vector of them.
pub mod data {
    use super::*;

    pub fn serialize<S: Serializer>(own: &Data<'static>, out: S) -> Result<S::Ok, S::Error> {
        match own {
            Data::Scalar(one) => Numbers::One(one.scalar(), one.bits()).serialize(out),
            Data::Vector(spelter::Array::Scalars(all)) => {
                Numbers::Many(all.scalar(), all.bytes().into()).serialize(out)
            }
            _ => Err(serde::ser::Error::custom("a nested constant cannot be sent")),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Data<'static>, D::Error> {
        Ok(match Numbers::deserialize(input)? {
            Numbers::One(scalar, bits) => Data::Scalar(Literal::from_bits(scalar, bits)),
            Numbers::Many(scalar, all) => Column::shared(scalar, std::sync::Arc::new(all)).into(),
        })
    }
}
