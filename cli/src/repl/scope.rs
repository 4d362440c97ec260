//! What a session has defined, and the program that a statement becomes among those definitions.
//!
//! A value is passed as an argument. A macro, a type, a function or a builder is kept as its text,
//! which goes before the statement. A function keeps the values that it named when it was defined.

use std::collections::HashSet;
use std::ops::Range;

use spelter::ir::{Span, text};
use spelter::{Data, Type};

use super::statements::{on_one_line, words};

#[derive(Clone)]
pub enum Meaning {
    Value(Type, Data<'static>),
    /// A whole `let`, without its semicolon.
    Text(String),
}

#[derive(Clone, Default)]
pub struct Scope {
    /// Whole `macro` and `type` statements.
    definitions: Vec<String>,
    /// In order of definition. A name may come again, which hides the earlier one.
    bindings: Vec<(String, Meaning)>,
}

/// A whole program.
pub struct Unit {
    pub source: String,
    pub arguments: Vec<Data<'static>>,
    /// The texts that the user wrote, each with where it starts in `source`. The statement is last.
    pieces: Vec<(usize, String)>,
}

impl Scope {
    /// Adds a `macro` or a `type`, in the place of any of the same name.
    pub fn define(&mut self, statement: &str) {
        let same = |old: &&mut String| words(old).take(2).eq(words(statement).take(2));
        match self.definitions.iter_mut().find(same) {
            Some(old) => *old = statement.to_owned(),
            None => self.definitions.push(statement.to_owned()),
        }
    }

    /// Frees whatever can no longer be named.
    pub fn bind(&mut self, name: &str, meaning: Meaning) {
        self.bindings.push((name.to_owned(), meaning));
        let reached = self.reached(self.bindings.iter().map(|(name, _)| name.as_str()));
        self.bindings = reached.into_iter().cloned().collect();
    }

    /// The bindings that these words mean, and those that their texts mean in turn, in order.
    fn reached<'a>(&'a self, named: impl Iterator<Item = &'a str>) -> Vec<&'a (String, Meaning)> {
        // A macro's free names mean what they do where it is called.
        let in_macros = || self.definitions.iter().flat_map(|definition| words(definition));
        let mut wanted: HashSet<&str> = named.chain(in_macros()).collect();
        let mut reached = Vec::new();
        for binding in self.bindings.iter().rev() {
            if wanted.remove(binding.0.as_str()) {
                reached.push(binding);
                if let Meaning::Text(statement) = &binding.1 {
                    wanted.extend(words(statement).skip(2).chain(in_macros()));
                }
            }
        }
        reached.reverse();
        reached
    }

    /// One line for each thing that can be named.
    pub fn list(&self) -> impl Iterator<Item = String> {
        let visible = self.bindings.iter().enumerate().filter(|&(index, (name, _))| {
            self.bindings[index + 1..].iter().all(|(later, _)| later != name)
        });
        self.definitions.iter().cloned().chain(visible.map(|(_, (name, meaning))| match meaning {
            Meaning::Value(ty, _) => format!("{name}: {ty}"),
            Meaning::Text(statement) => statement.clone(),
        }))
    }

    fn preamble(&self) -> Unit {
        let mut unit = Unit { source: String::new(), arguments: Vec::new(), pieces: Vec::new() };
        self.definitions.iter().for_each(|definition| unit.push(definition, "; "));
        unit
    }

    /// A program whose parameter is declared by `NAME: TYPE`.
    pub fn declaration(&self, parameter: &str) -> Unit {
        let mut unit = self.preamble();
        unit.source += "|";
        unit.push(parameter, "| true");
        unit
    }

    /// A program whose body is `statement` and then `ending`.
    pub fn unit(&self, statement: &str, ending: &str) -> Unit {
        let (mut unit, reached) = (self.preamble(), self.reached(words(statement)));
        let is_alone = |name: &str| reached.iter().filter(|other| other.0 == name).count() == 1;
        let parameter = |index: usize, name: &str| match is_alone(name) {
            true => name.to_owned(),
            false => format!("{name}${index}"),
        };
        unit.source += "| ";
        for (index, (name, meaning)) in reached.iter().enumerate() {
            if let Meaning::Value(ty, data) = meaning {
                unit.source += &format!("{}: {ty}, ", parameter(index, name));
                unit.arguments.push(data.clone());
            }
        }
        unit.source += "| ";
        for (index, (name, meaning)) in reached.iter().enumerate() {
            match meaning {
                Meaning::Text(statement) => unit.push(statement, "; "),
                Meaning::Value(..) if is_alone(name) => {}
                Meaning::Value(..) => {
                    unit.source += &format!("let {name} = {}; ", parameter(index, name));
                }
            }
        }
        unit.pieces.push((unit.source.len(), statement.to_owned()));
        unit.source += statement;
        unit.source += ending;
        unit
    }
}

impl Unit {
    /// Keeps to one line, so that the statement's lines have their own numbers.
    fn push(&mut self, piece: &str, ending: &str) {
        self.pieces.push((self.source.len(), piece.to_owned()));
        self.source += &on_one_line(piece);
        self.source += ending;
    }

    /// Shows an error in the text that the user wrote, not in `source`.
    pub fn explain(&self, mut error: spelter::Error) -> spelter::Error {
        match &mut error {
            spelter::Error::Compile { error, report } => {
                *report = self.report(&error.message, error.span, error.related);
            }
            spelter::Error::Fault { fault, report } => {
                *report = self.report(&fault.to_string(), fault.span, None);
            }
            _ => {}
        }
        error
    }

    pub fn report(&self, message: &str, span: Span, related: Option<(Span, &str)>) -> String {
        let bytes = |span| match span {
            Span::Text { start, end } => Some(start as usize..end as usize),
            _ => None,
        };
        let piece_of = |range: Range<usize>| {
            self.pieces.iter().rev().find(|(offset, _)| *offset <= range.start)
        };
        let Some((offset, piece)) = bytes(span).and_then(piece_of) else {
            return text::report(NAME, "", message, Span::Unknown, None);
        };
        let moved = |range: Range<usize>| {
            let within = |at: usize| Some(at.checked_sub(*offset)?.min(piece.len()) as u32);
            Some(Span::Text { start: within(range.start)?, end: within(range.end)? })
        };
        let related = related.and_then(|(span, label)| {
            let range = bytes(span).filter(|range| range.start < offset + piece.len())?;
            Some((moved(range)?, label))
        });
        text::report(NAME, piece, message, bytes(span).and_then(moved).unwrap_or_default(), related)
    }
}

/// What messages call a statement.
pub const NAME: &str = "input";
