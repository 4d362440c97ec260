//! What a call means: a lambda applied on the spot, a user's macro, or a built-in one.
//!
//! No syntax is copied. Each use of a macro gets a frame for its variables, and an argument stays
//! tied to the frame it was written in, which makes macros hygienic. Built-in macros write their
//! steps directly, at the place of the call, so there is no prelude to parse or to blame.

use smallvec::SmallVec;

use super::draft::{Action, Drafting, Local, Place};
use super::expand::{Expander, Locals};
use super::pattern::{Head, Pattern};
use super::syntax::{Definition, Form, Slot, Term};
use super::{MAX_MACRO_DEPTH, Parsed, counted, start_of};
use crate::{BinaryOp, MergeOp, Op, Span, UnaryOp};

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
    /// A macro's argument, which is evaluated afresh at each use.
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

    pub fn set(&mut self, site: Site, slot: Slot, value: Local) {
        let index = self.of(site).first_slot + slot as usize;
        self.slots[index] = Some(Operand::Value(value));
    }

    fn of(&self, site: Site) -> &Frame {
        &self.frames[site.frame as usize]
    }
}

/// Whether `name` is one of Weld's own macros, which a program cannot redefine.
pub fn is_standard(name: &str) -> bool {
    name != "abs" && builtin_arity(name).is_some()
}

fn builtin_arity(name: &str) -> Option<usize> {
    match name {
        "abs" | "flatten" | "sum" => Some(1),
        "compare" | "filter" | "map" => Some(2),
        _ => None,
    }
}

fn check_arity(name: &str, params: usize, args: &[Operand], place: Place) -> Parsed<()> {
    if args.len() == params {
        return Ok(());
    }
    Err(place.error(format!("`{name}` takes {}, not {}", counted(params, "argument"), args.len())))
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
                // Only a macro has unevaluated variables.
                Form::Name(name) if place.call.is_some() => match self.variable(site, name) {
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
        check_arity(name, definition.params, args, place)?;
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
            Form::Name(name) => match builtin_arity(name) {
                Some(params) => {
                    check_arity(name, params, args, place)?;
                    return self.nested(callee, |this| this.builtin_macro(name, args, place));
                }
                None if self.variable(callee, name).is_some() => {
                    format!("`{name}` is a value, not a function")
                }
                None => format!("there is no function or macro named `{name}`"),
            },
            _ => "expected a function, such as `|x| x`".into(),
        };
        Err(self.place(callee).error(why))
    }

    fn call_with(&mut self, function: Operand, argument: Local, place: Place) -> Parsed<Local> {
        match function {
            Operand::Unevaluated(site) => self.call(site, &[Operand::Value(argument)], place),
            Operand::Value(_) => Err(place.error("the second argument must be a function")),
        }
    }

    fn builtin_macro(&mut self, name: &str, args: &[Operand], place: Place) -> Parsed<Local> {
        let merge = |this: &mut Self, builder, item| {
            Ok(this.draft.node(Op::Merge, &[builder, item], place))
        };
        match name {
            "abs" => {
                let operand = self.operand(args[0])?;
                Ok(self.draft.node(Op::Unary(UnaryOp::Abs), &[operand], place))
            }
            "compare" => {
                let operands = [self.operand(args[0])?, self.operand(args[1])?];
                self.sign(&[(BinaryOp::Gt, 1), (BinaryOp::Lt, -1)], operands, place)
            }
            "sum" => self.collect(args[0], Head::Merger(MergeOp::Add), place, merge),
            "map" => self.collect(args[0], Head::Appender, place, |this, builder, element| {
                let item = this.call_with(args[1], element, place)?;
                merge(this, builder, item)
            }),
            "filter" => self.collect(args[0], Head::Appender, place, |this, builder, element| {
                let keep = this.call_with(args[1], element, place)?;
                this.draft.expect_bool(keep, "the result of the function of `filter`", place);
                this.branch(keep, None, place, |this, kept| {
                    if kept { merge(this, builder, element) } else { Ok(builder) }
                })
            }),
            "flatten" => self.collect(args[0], Head::Appender, place, |this, builder, row| {
                let what = "each element of the argument of `flatten`";
                this.draft.push(
                    Action::Expect(Pattern::of_hole(Head::Vector), what),
                    &[row],
                    place,
                );
                this.for_each(builder, &[row], place, |this, [inner, _, item]| {
                    merge(this, inner, item)
                })
            }),
            _ => unreachable!("`{name}` has an arity, so it is listed above"),
        }
    }

    /// `result(for(source, head[?], |builder, _, element| body))`
    fn collect(
        &mut self,
        source: Operand,
        head: Head,
        place: Place,
        body: impl FnOnce(&mut Self, Local, Local) -> Parsed<Local>,
    ) -> Parsed<Local> {
        let inputs = self.inputs(source)?;
        let empty = self.draft.push(Action::New(Pattern::of_hole(head)), &[], place);
        let full = self.for_each(empty, &inputs, place, |this, [builder, _, element]| {
            body(this, builder, element)
        })?;
        Ok(self.draft.node(Op::Result, &[full], place))
    }

    /// The number beside the first comparison that holds, or else 0.
    fn sign(&mut self, cases: &[(BinaryOp, i32)], pair: [Local; 2], place: Place) -> Parsed<Local> {
        let number =
            |this: &mut Self, n: i32| Ok(this.draft.node(Op::Literal(n.into()), &[], place));
        let [(op, sign), others @ ..] = cases else { return number(self, 0) };
        let holds = self.draft.node(Op::Binary(*op), &pair, place);
        self.branch(holds, None, place, |this, holds| {
            if holds { number(this, *sign) } else { this.sign(others, pair, place) }
        })
    }
}
