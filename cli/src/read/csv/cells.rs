//! One wanted column of a CSV file: its fields as numbers, bools or strings.

use spelter::{Array, Literal, Scalar};
use spelter_stores::parts::{Notation, is_null_word, without_apostrophe};
use spelter_table::functions::parse;

use crate::error::{Problem, quoted};
use crate::number;
use crate::read::Request;
use crate::read::collector::Collector;

pub struct Heading<'a> {
    pub position: usize,
    pub name: &'a str,
    /// Spaces are part of a string, unless the column's name has them too.
    pub padded: bool,
}

pub struct Cells<'a> {
    heading: Heading<'a>,
    notation: Notation,
    collector: Collector,
}

impl<'a> Cells<'a> {
    pub fn new(
        heading: Heading<'a>,
        request: &Request,
        notation: Notation,
    ) -> Result<Self, Problem> {
        let cells = Cells { heading, notation, collector: Collector::new(request.row_type()) };
        if !matches!(cells.collector, Collector::Scalars(_) | Collector::Wide(_))
            && !cells.holds_strings()
        {
            let (name, ty) = (quoted(cells.name()), request.ty);
            return Err(format!("column {name} is flat text, but the parameter is {ty}").into());
        }
        Ok(cells)
    }

    pub fn name(&self) -> &str {
        self.heading.name
    }

    pub fn holds_strings(&self) -> bool {
        matches!(&self.collector, Collector::Vectors(vectors) if vectors.takes_strings())
    }

    pub fn position(&self) -> usize {
        self.heading.position
    }

    /// The error is in words that follow the number of the line.
    pub fn take(&mut self, field: &[u8]) -> Result<(), String> {
        self.push(without_apostrophe(field)).map_err(|why| {
            let (number, name) = (self.collector.len() + 1, quoted(self.name()));
            format!(" (row {number}), column {name}: {why}")
        })
    }

    fn push(&mut self, field: &[u8]) -> Result<(), String> {
        let text = str::from_utf8(field).map_err(|_| "the text is not UTF-8; save it as UTF-8")?;
        match &mut self.collector {
            Collector::Vectors(strings) if self.heading.padded => {
                strings.push_string(text.trim().as_bytes());
            }
            Collector::Vectors(strings) => strings.push_string(field),
            Collector::Scalars(scalars) => {
                let text = text.trim();
                let value = match scalars.scalar() {
                    Scalar::Bool => parse_bool(text),
                    to => self.notation.parse(text, |text| number::parse(text, to)),
                };
                scalars.push(value.map_err(|why| null_or(why, text))?);
            }
            Collector::Wide(wide) => {
                let text = text.trim();
                let value = self.notation.parse(text, number::parse_wide);
                wide.push(value.map_err(|why| null_or(why, text))?);
            }
            Collector::Structs(_) => unreachable!("`new` refused it"),
        }
        Ok(())
    }

    pub fn finish(self) -> Array<'static> {
        self.collector.finish()
    }
}

fn parse_bool(text: &str) -> Result<Literal, String> {
    let truth = parse::boolean(text.as_bytes()).map(Literal::from);
    truth.ok_or_else(|| format!("expected true or false, found {}", quoted(text)))
}

fn null_or(why: String, text: &str) -> String {
    match text {
        "" => "the field is empty (a null)".to_owned(),
        _ if is_null_word(text) => format!("{} is a null", quoted(text)),
        _ => why,
    }
}
