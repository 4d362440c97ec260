//! JSON arguments, read by their parameter's type straight into columns.
//!
//! Vectors and structs are arrays. Numbers are parsed from their own text, so they are exact.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use spelter::{Data, Literal, Scalar, Type};

use super::collector::Collector;
use super::only_row;
use crate::bind::Parameter;
use crate::error::{Problem, counted, quoted};
use crate::number;

/// The value of one parameter.
pub fn value(text: &str, (name, ty): Parameter) -> Result<Data<'static>, Problem> {
    // A lone number needs no JSON around it, which also lets `inf` and `.5` through.
    if let Some(scalar) = ty.as_scalar() {
        let literal = parse_scalar(text.trim(), scalar);
        return Ok(Data::Scalar(literal.map_err(|why| format!("parameter `{name}`: {why}"))?));
    }
    let (mut collector, mut place) = (Collector::new(ty), Vec::new());
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = Slot { ty, collector: &mut collector, place: &mut place }.deserialize(&mut parser);
    parsed.and_then(|()| parser.end()).map_err(|error| {
        let place: String = place.iter().rev().map(Step::to_string).collect();
        let at = if place.is_empty() { place } else { format!(" at {name}{place}") };
        // The line and column would be relative to this value, not to the file it came from.
        let position = format!(" at line {} column {}", error.line(), error.column());
        format!("parameter `{name}`{at}: {}", error.to_string().trim_end_matches(&position))
    })?;
    Ok(only_row(collector.finish()))
}

/// An array with one value per parameter.
pub fn arguments(text: &str, parameters: &[Parameter]) -> Result<Vec<Data<'static>>, Problem> {
    let values: Vec<&RawValue> = serde_json::from_str(text)
        .map_err(|error| format!("is not a JSON array with one value per parameter: {error}"))?;
    if values.len() != parameters.len() {
        let (has, takes) = (counted(values.len(), "value"), counted(parameters.len(), "parameter"));
        return Err(format!("has {has}, but the program has {takes}").into());
    }
    values.iter().zip(parameters).map(|(text, &parameter)| value(text.get(), parameter)).collect()
}

fn parse_scalar(text: &str, scalar: Scalar) -> Result<Literal, String> {
    match (scalar, text) {
        (Scalar::Bool, "true" | "false") => Ok((text == "true").into()),
        (Scalar::Bool, _) => Err(format!("expected true or false, found {}", quoted(text))),
        (Scalar::F32 | Scalar::F64, r#""NaN""# | r#""inf""# | r#""-inf""#) => {
            number::parse(text.trim_matches('"'), scalar)
        }
        _ => number::parse(text, scalar),
    }
}

enum Step {
    Element(usize),
    Field(usize),
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Step::Element(index) => write!(out, "[{index}]"),
            Step::Field(index) => write!(out, ".${index}"),
        }
    }
}

/// Where the next value goes.
struct Slot<'a> {
    ty: &'a Type,
    collector: &'a mut Collector,
    /// Filled, innermost step first, as an error travels outwards.
    place: &'a mut Vec<Step>,
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        let text = |parser| <&RawValue>::deserialize(parser).map(RawValue::get);
        let pushed = match self.collector {
            Collector::Scalars(scalars) => {
                parse_scalar(text(parser)?, scalars.scalar()).map(|value| scalars.push(value))
            }
            Collector::Wide(wide) => {
                number::parse_wide(text(parser)?).map(|value| wide.push(value))
            }
            _ => return parser.deserialize_any(self),
        };
        pushed.map_err(de::Error::custom)
    }
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "an array for {}", self.ty)
    }

    fn visit_str<E: de::Error>(self, string: &str) -> Result<(), E> {
        match self.collector {
            Collector::Vectors(vectors) if vectors.takes_strings() => {
                vectors.push_string(string.as_bytes());
                Ok(())
            }
            _ => Err(E::invalid_type(de::Unexpected::Str(string), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let Slot { ty: whole, collector, place } = self;
        let mut next = |ty, collector: &mut Collector, step| {
            let read = array.next_element_seed(Slot { ty, collector, place });
            read.map(|part| part.is_some()).inspect_err(|_| place.push(step))
        };
        match (whole, collector) {
            (Type::Vector(element) | Type::Dict(element), Collector::Vectors(vectors)) => {
                let mut index = 0;
                while next(element, &mut vectors.items, Step::Element(index))? {
                    index += 1;
                }
                vectors.close();
            }
            (Type::Struct(types), Collector::Structs(fields)) => {
                let mut count = 0;
                while count < types.len()
                    && next(&types[count], &mut fields[count], Step::Field(count))?
                {
                    count += 1;
                }
                while count >= types.len() && array.next_element::<IgnoredAny>()?.is_some() {
                    count += 1;
                }
                if count != types.len() {
                    let found = counted(count, "value");
                    return Err(de::Error::custom(format!("expected {whole}, found {found}")));
                }
            }
            _ => unreachable!("scalars are not visited, and a collector has its type's shape"),
        }
        Ok(())
    }
}
