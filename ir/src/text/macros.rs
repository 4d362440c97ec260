//! What a call means: a lambda, a function that a `let` names, or a user's macro.
//!
//! No syntax is copied. Each use of a macro gets a frame for its variables, and an argument stays
//! tied to the frame it was written in, which makes macros hygienic. A function that a `let` names is
//! expanded afresh at each call; it cannot reach itself, so its variables need no frame.

use smallvec::SmallVec;

use super::draft::{Local, Place};
use super::expand::{Expander, Locals};
use super::syntax::{Definition, Form, Slot, Term};
use super::{MAX_MACRO_DEPTH, Parsed, counted, standard, start_of, wrong_count};
use crate::Span;

/// A term, within one use of the macro or program that holds it.
#[derive(Clone, Copy)]
pub struct Site {
    pub term: Term,
    frame: u32,
}

impl Site {
    pub fn in_program(term: Term) -> Site {
        Site { term, frame: 0 }
    }

    /// Another term of the same frame.
    pub fn at(self, term: Term) -> Site {
        Site { term, ..self }
    }

    pub fn operands(self, terms: &[Term]) -> SmallVec<[Operand; 4]> {
        terms.iter().map(|&term| Operand::Unevaluated(self.at(term))).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Operand {
    Value(Local),
    /// A macro's argument or a named function, which is evaluated afresh at each use.
    Unevaluated(Site),
}

struct Frame {
    first_slot: usize,
    depth: usize,
    /// The call in the program that led here.
    call: Option<Span>,
}

pub struct Frames {
    frames: Vec<Frame>,
    slots: Vec<Option<Operand>>,
}

impl Frames {
    pub fn new(main: Definition) -> Frames {
        let program = Frame { first_slot: 0, depth: 0, call: None };
        Frames { frames: vec![program], slots: vec![None; main.slots] }
    }

    pub fn call(&self, site: Site) -> Option<Span> {
        self.of(site).call
    }

    pub fn set(&mut self, site: Site, slot: Slot, meaning: Operand) {
        let index = self.of(site).first_slot + slot as usize;
        self.slots[index] = Some(meaning);
    }

    fn of(&self, site: Site) -> &Frame {
        &self.frames[site.frame as usize]
    }
}

impl Expander<'_> {
    /// What `name` means at `site`. A macro's free names mean what they do where it was called.
    pub fn variable(&self, site: Site, name: &str) -> Option<Operand> {
        let (syntax, frame) = (&self.program.syntax, self.frames.of(site));
        let slot = match syntax.variable_at(name, start_of(syntax.span(site.term))) {
            Some(slot) => frame.first_slot + slot as usize,
            None => syntax.variable_at(name, start_of(frame.call?))? as usize,
        };
        self.frames.slots[slot]
    }

    /// Follows the parameters and calls of users' macros, to the term that `site` stands for.
    pub fn unfold(&mut self, mut site: Site) -> Parsed<Site> {
        loop {
            let place = self.place(site);
            self.spend(1, place)?;
            site = match self.form(site) {
                Form::Name(name) => match self.variable(site, name) {
                    Some(Operand::Unevaluated(argument)) => argument,
                    _ => return Ok(site),
                },
                Form::Call(callee, args) if !self.program.macros.is_empty() => {
                    let callee = self.nested(site, |this| this.unfold(site.at(*callee)))?;
                    match self.enter_macro(callee, site, &site.operands(args), place)? {
                        Some(body) => body,
                        None => return Ok(site),
                    }
                }
                _ => return Ok(site),
            };
        }
    }

    /// If `callee` names a user's macro, its body in a new frame within that of `caller`.
    fn enter_macro(
        &mut self,
        callee: Site,
        caller: Site,
        args: &[Operand],
        place: Place,
    ) -> Parsed<Option<Site>> {
        let Form::Name(name) = self.form(callee) else { return Ok(None) };
        let Some(definition) = self.program.macros.get(name) else { return Ok(None) };
        if args.len() != definition.params {
            return Err(place.error(wrong_count(name, &[definition.params], args.len())));
        }
        let outer = self.frames.of(caller);
        if outer.depth == MAX_MACRO_DEPTH {
            let why = format!("macros may nest at most {MAX_MACRO_DEPTH} deep, and cannot recurse");
            return Err(place.error(why));
        }
        let frame = Frame {
            first_slot: self.frames.slots.len(),
            depth: outer.depth + 1,
            call: outer.call.or(Some(self.place(caller).span)),
        };
        self.spend(definition.slots, place)?;
        let Frames { frames, slots } = &mut self.frames;
        slots.extend((0..definition.slots).map(|slot| args.get(slot).copied()));
        frames.push(frame);
        Ok(Some(Site { term: definition.body, frame: frames.len() as u32 - 1 }))
    }

    pub fn call(&mut self, callee: Site, args: &[Operand], place: Place) -> Parsed<Local> {
        let callee = self.unfold(callee)?;
        if let Some(body) = self.enter_macro(callee, callee, args, place)? {
            return self.value(body);
        }
        let why = match self.form(callee) {
            Form::Lambda(params, body) if params.len() == args.len() => {
                // All arguments come first: one of them may apply this same lambda.
                let values: Locals =
                    args.iter().map(|&arg| self.operand(arg)).collect::<Parsed<_>>()?;
                for (param, value) in params.iter().zip(values) {
                    self.bind(callee, param, value)?;
                }
                return self.value(callee.at(*body));
            }
            Form::Lambda(params, _) => format!(
                "this function has {}, but is given {}",
                counted(params.len(), "parameter"),
                counted(args.len(), "argument"),
            ),
            Form::Name(name) if !standard::arities(name).is_empty() => {
                return self.nested(callee, |this| this.standard_call(name, args, place));
            }
            Form::Name(name) if self.variable(callee, name).is_some() => {
                format!("`{name}` is a value, not a function")
            }
            Form::Name(name) => format!("there is no function or macro named `{name}`"),
            _ => "expected a function, such as `|x| x`".into(),
        };
        Err(self.place(callee).error(why))
    }
}
