//! A row of the table of functions: its names, what it takes, and what expands it.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use super::casts::coerce;
use super::coercion::{is_number, is_text_literal, is_whole};
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

/// What an argument has to be. A bare `NULL` and a literal string become whatever is asked for.
#[derive(Clone, Copy)]
pub(super) enum Takes {
    Any,
    /// Numbers and strings are cast to it.
    Bool,
    Text,
    /// A string or a blob, which keeps its type.
    Bytes,
    /// Any integer, as a `BIGINT`.
    BigInt,
    /// Any integer, which keeps its type.
    Whole,
    /// Any number, as a `DOUBLE`.
    Double,
    /// Any number, which keeps its type.
    Number,
    /// A date or a timestamp, which keeps its type.
    Moment,
    /// As `Moment`, or a time or an interval.
    Temporal,
    Span,
}

impl Takes {
    /// The type that `arg` is to have, if it will do.
    fn target(self, arg: &Term) -> Option<DataType> {
        use DataType as T;
        let ty = arg.ty();
        let is_moment = matches!(ty, T::Date | T::Timestamp { .. });
        let (is_kept, is_cast, usual) = match self {
            Takes::Any => (true, false, T::Null),
            Takes::Bool => (false, is_number(ty) || matches!(ty, T::Bool | T::String), T::Bool),
            Takes::Text => (*ty == T::String, false, T::String),
            Takes::Bytes => (matches!(ty, T::String | T::Binary), false, T::String),
            Takes::BigInt => (false, is_whole(ty), T::I64),
            Takes::Whole => (is_whole(ty), false, T::I64),
            Takes::Double => (false, is_number(ty), T::F64),
            Takes::Number => (is_number(ty), false, if *ty == T::Null { T::I64 } else { T::F64 }),
            Takes::Moment => (is_moment, false, T::TIMESTAMP),
            Takes::Temporal if matches!(ty, T::Duration(_)) => (false, true, T::Interval),
            Takes::Temporal => {
                (is_moment || matches!(ty, T::Time | T::Interval), false, T::TIMESTAMP)
            }
            Takes::Span => (*ty == T::Interval, matches!(ty, T::Duration(_)), T::Interval),
        };
        match is_kept {
            true => Some(ty.clone()),
            false => (is_cast || *ty == T::Null || is_text_literal(arg)).then_some(usual),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Takes::Any => "value",
            Takes::Bool => "boolean",
            Takes::Text => "string",
            Takes::Bytes => "string or blob",
            Takes::BigInt | Takes::Whole => "integer",
            Takes::Double | Takes::Number => "number",
            Takes::Moment => "date or timestamp",
            Takes::Temporal => "date, time, timestamp or interval",
            Takes::Span => "interval",
        }
    }
}

pub(super) struct Entry<Build> {
    /// Apart by spaces.
    names: &'static str,
    takes: &'static [Takes],
    required: usize,
    repeats_last: bool,
    pub build: Build,
}

pub(super) type Function = Entry<fn(&Call) -> Result<Term>>;

pub(super) type Catalogue<E> = FxHashMap<&'static str, &'static E>;

pub(super) fn catalogue<B>(topics: &[&'static [Entry<B>]]) -> Catalogue<Entry<B>> {
    let mut all = Catalogue::default();
    for entry in topics.iter().copied().flatten() {
        for name in entry.names.split(' ') {
            assert!(all.insert(name, entry).is_none(), "`{name}` is defined twice");
        }
    }
    all
}

pub(super) const fn function(
    names: &'static str,
    takes: &'static [Takes],
    build: fn(&Call) -> Result<Term>,
) -> Function {
    Entry::new(names, takes, build)
}

impl<Build> Entry<Build> {
    pub const fn new(names: &'static str, takes: &'static [Takes], build: Build) -> Self {
        Entry { names, takes, required: takes.len(), repeats_last: false, build }
    }

    /// Lets this many last arguments be left out.
    pub const fn optional(mut self, count: usize) -> Self {
        self.required -= count;
        self
    }

    /// Lets the last argument be given many times.
    pub const fn repeating(mut self) -> Self {
        self.repeats_last = true;
        self
    }

    /// Checks the arguments and converts them.
    pub fn bind<'a>(&self, name: &'a str, mut args: Vec<Term>) -> Result<Call<'a>> {
        let most = if self.repeats_last { usize::MAX } else { self.takes.len() };
        let target = |at: usize, arg: &Term| self.takes[at.min(self.takes.len() - 1)].target(arg);
        let fits = (self.required..=most).contains(&args.len())
            && args.iter().enumerate().all(|(at, arg)| target(at, arg).is_some());
        if !fits {
            let (usage, given) = (self.usage(), types_of(&args));
            return Err(Error::query(format!("`{name}` takes ({usage}), but is given ({given})")));
        }
        for (at, arg) in args.iter_mut().enumerate() {
            if let Some(ty) = target(at, arg).filter(|ty| ty != arg.ty()) {
                *arg = coerce(arg, &ty)?;
            }
        }
        Ok(Call { name, args })
    }

    fn usage(&self) -> String {
        let parts = self.takes.iter().enumerate().map(|(at, takes)| match at < self.required {
            true => takes.name().to_owned(),
            false => format!("[{}]", takes.name()),
        });
        parts.chain(self.repeats_last.then(|| "...".to_owned())).collect::<Vec<_>>().join(", ")
    }
}

/// Arguments that fit their entry.
pub(super) struct Call<'a> {
    /// As it was called.
    pub name: &'a str,
    pub args: Vec<Term>,
}

impl Deref for Call<'_> {
    type Target = [Term];

    fn deref(&self) -> &[Term] {
        &self.args
    }
}

impl Call<'_> {
    /// For arguments that do not go together.
    pub fn mismatch(&self) -> Error {
        let (name, given) = (self.name, types_of(self));
        Error::query(format!("`{name}` cannot take ({given}); a cast may be needed"))
    }

    /// An argument that has to be known now. `role` names it in the error.
    pub fn constant(&self, at: usize, role: &str) -> Result<&Value> {
        let refusal =
            || Error::query(format!("the {role} of `{}` has to be a constant", self.name));
        self[at].as_literal().ok_or_else(refusal)
    }

    /// As [`Self::constant`], for a string that is not null. One that is left out is empty.
    pub fn constant_text(&self, at: usize, role: &str) -> Result<&str> {
        if at >= self.len() {
            return Ok("");
        }
        let refusal = || Error::query(format!("the {role} of `{}` cannot be NULL", self.name));
        self.constant(at, role)?.as_text().ok_or_else(refusal)
    }
}

fn types_of(args: &[Term]) -> String {
    args.iter().map(|arg| arg.ty().to_string()).collect::<Vec<_>>().join(", ")
}
