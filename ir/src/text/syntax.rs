//! A parsed program. Terms live in one arena, so dropping a deep one does not recurse.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pattern::Pattern;
use super::words::{Builtin, Infix};
use crate::schedule::Hints;
use crate::{Literal, Span};

#[derive(Clone, Copy, Debug)]
pub struct Term(u32);

pub type Terms = SmallVec<[Term; 4]>;

/// Numbers the variables of one macro, its parameters first, or those of the program.
pub type Slot = u32;

pub enum Form<'s> {
    Literal(Literal),
    Text(&'s str),
    Name(&'s str),
    /// A whole run of `let`s, and the term after them.
    Let(Vec<(Binder<'s>, Term)>, Term),
    Lambda(Vec<Binder<'s>>, Term),
    /// Operators that apply from left to right, each with the span of all the chain up to it.
    Chain(Term, Vec<(Infix, Term, Span)>),
    Ascribe(Term, Pattern),
    /// A call of a lambda or a macro.
    Call(Term, Terms),
    Builtin(Builtin, Terms),
    /// `name[T](arguments)`
    Typed(Typed<'s>, Pattern, Terms),
    /// With its function, if it has one, and its argument.
    Builder(Pattern, Option<Custom>, Option<Term>),
    /// A term that may be a loop, or the result of one.
    Annotated(Term, Hints),
}

#[derive(Clone, Copy)]
pub enum Typed<'s> {
    Bitcast,
    Deserialize,
    Foreign(&'s str),
}

/// A builder's own monoid.
#[derive(Clone, Copy)]
pub struct Custom {
    pub combine: Term,
    pub identity: Term,
    pub commutes: bool,
}

pub struct Binder<'s> {
    pub name: &'s str,
    pub slot: Slot,
    pub pattern: Option<Pattern>,
    pub span: Span,
}

/// A macro, or the program itself.
#[derive(Clone, Copy)]
pub struct Definition {
    pub params: usize,
    pub slots: usize,
    pub body: Term,
}

pub struct Program<'s> {
    pub syntax: Syntax<'s>,
    pub macros: FxHashMap<&'s str, Definition>,
    pub main: Definition,
}

/// From which byte on a name means which variable.
type History = SmallVec<[(u32, Option<Slot>); 2]>;

#[derive(Default)]
pub struct Syntax<'s> {
    terms: Vec<(Form<'s>, Span)>,
    /// Kept for every position, since a macro's free names are looked up where it is called.
    scopes: FxHashMap<&'s str, History>,
}

impl<'s> Syntax<'s> {
    pub fn add(&mut self, form: Form<'s>, span: Span) -> Term {
        self.terms.push((form, span));
        Term(self.terms.len() as u32 - 1)
    }

    pub fn form(&self, term: Term) -> &Form<'s> {
        &self.terms[term.0 as usize].0
    }

    pub fn form_mut(&mut self, term: Term) -> &mut Form<'s> {
        &mut self.terms[term.0 as usize].0
    }

    pub fn span(&self, term: Term) -> Span {
        self.terms[term.0 as usize].1
    }

    /// Makes `name` mean `slot` from `position` on, and gives what it meant until then.
    pub fn rebind(&mut self, name: &'s str, position: u32, slot: Option<Slot>) -> Option<Slot> {
        let history = self.scopes.entry(name).or_default();
        let shadowed = history.last().and_then(|&(_, slot)| slot);
        history.push((position, slot));
        shadowed
    }

    pub fn variable_at(&self, name: &str, position: u32) -> Option<Slot> {
        let history = self.scopes.get(name)?;
        history[..history.partition_point(|&(from, _)| from <= position)].last()?.1
    }
}
