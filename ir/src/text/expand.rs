//! Turns syntax into a draft, in the order that terms are evaluated.
//!
//! Variables become the values they name. What a call means is left to `macros`.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::draft::{Action, Draft, Drafting, Local, Place};
use super::macros::{Frames, Operand, Site};
use super::pattern::{Head, Pattern};
use super::syntax::{Binder, Custom, Form, Program, Term};
use super::words::{Builtin, Infix};
use super::{MAX_EXPANSION, MAX_NESTING, Parsed};
use crate::{MAX_NODES, Op, Scalar, deeper};

/// Macros stack their bodies and arguments, so expansion goes deeper than the text does.
const MAX_DEPTH: usize = 5 * MAX_NESTING;

pub type Locals = SmallVec<[Local; 4]>;

pub fn expand<'p>(program: &'p Program<'p>, source_bytes: usize) -> Parsed<Draft<'p>> {
    let mut expander = Expander {
        program,
        frames: Frames::new(program.main),
        draft: Draft::default(),
        allowance: source_bytes + MAX_EXPANSION,
        depth: 0,
    };
    expander.main()?;
    Ok(expander.draft)
}

pub struct Expander<'p> {
    pub program: &'p Program<'p>,
    pub frames: Frames,
    pub draft: Draft<'p>,
    /// How many more terms may be visited.
    allowance: usize,
    depth: usize,
}

impl<'p> Drafting<'p> for Expander<'p> {
    fn draft(&mut self) -> &mut Draft<'p> {
        &mut self.draft
    }
}

impl<'p> Expander<'p> {
    fn main(&mut self) -> Parsed<()> {
        let site = self.unfold(Site::in_program(self.program.main.body))?;
        let Form::Lambda(params, body) = self.form(site) else {
            return Err(self.place(site).error("a program must be a function, as in `|x: i32| x`"));
        };
        let mut names = FxHashSet::default();
        for param @ &Binder { name, span, .. } in params {
            let place = Place { span, ..self.place(site) };
            if !names.insert(name) {
                return Err(place.error(format!("there is already a parameter named `{name}`")));
            }
            let pattern = param.pattern.clone().unwrap_or(Pattern::HOLE);
            self.spend(pattern.size(), place)?;
            let value = self.draft.push(Action::Param(name, pattern), &[], place);
            self.frames.set(site, param.slot, Operand::Value(value));
        }
        let result = self.value(site.at(*body))?;
        let mut last = *body;
        while let Form::Let(_, after) = self.form(site.at(last)) {
            last = *after;
        }
        self.draft.push(Action::Return, &[result], self.place(site.at(last)));
        Ok(())
    }

    pub fn form(&self, site: Site) -> &'p Form<'p> {
        self.program.syntax.form(site.term)
    }

    pub fn place(&self, site: Site) -> Place {
        Place { span: self.program.syntax.span(site.term), call: self.frames.call(site) }
    }

    pub fn spend(&mut self, terms: usize, place: Place) -> Parsed<()> {
        if self.draft.steps.len() > 2 * MAX_NODES {
            return Err(place.error(format!("a program may have at most {MAX_NODES} operations")));
        }
        self.allowance = self.allowance.checked_sub(terms).ok_or_else(|| {
            place.error(format!(
                "functions, macros and type aliases may add at most {MAX_EXPANSION} terms"
            ))
        })?;
        Ok(())
    }

    pub fn nested<T>(
        &mut self,
        site: Site,
        walk: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            let why = format!("expressions may nest at most {MAX_DEPTH} deep once expanded");
            return Err(self.place(site).error(why));
        }
        self.depth += 1;
        let outcome = deeper(|| walk(self));
        self.depth -= 1;
        outcome
    }

    pub fn value(&mut self, site: Site) -> Parsed<Local> {
        let unfolded = self.unfold(site)?;
        if let (Form::Name(name), Form::Lambda(..)) = (self.form(site), self.form(unfolded)) {
            return Err(self.place(site).error(format!("`{name}` is a function, not a value")));
        }
        self.nested(unfolded, |expander| expander.unfolded_value(unfolded))
    }

    pub fn operand(&mut self, operand: Operand) -> Parsed<Local> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Unevaluated(site) => self.value(site),
        }
    }

    fn values(&mut self, site: Site, terms: &[Term]) -> Parsed<Locals> {
        terms.iter().map(|&term| self.value(site.at(term))).collect()
    }

    fn unfolded_value(&mut self, site: Site) -> Parsed<Local> {
        let place = self.place(site);
        match self.form(site) {
            Form::Literal(literal) => Ok(self.draft.node(Op::Literal(*literal), &[], place)),
            Form::Text(text) => {
                self.spend(text.len(), place)?;
                Ok(self.draft.push(Action::Text(text), &[], place))
            }
            Form::Name(name) => match self.variable(site, name) {
                Some(operand) => self.operand(operand),
                None => Err(place.error(format!("there is no variable named `{name}`"))),
            },
            Form::Let(bindings, body) => {
                for (binder, term) in bindings {
                    self.define(site, binder, *term)?;
                }
                self.value(site.at(*body))
            }
            Form::Lambda(..) => Err(place.error(
                "a function is not a value; apply it, name it with `let`, or pass it to a loop or a macro",
            )),
            Form::Chain(first, rest) => {
                let mut left = (self.value(site.at(*first))?, self.place(site.at(*first)));
                for &(infix, right, span) in rest {
                    let place = Place { span, ..place };
                    left = (self.infix(infix, left, site.at(right), place)?, place);
                }
                Ok(left.0)
            }
            Form::Ascribe(term, pattern) => {
                let value = self.value(site.at(*term))?;
                self.expect(value, pattern, "this value", place).map(|()| value)
            }
            Form::Call(callee, args) => self.call(site.at(*callee), &site.operands(args), place),
            Form::Builtin(builtin, args) => self.builtin(site, builtin, args),
            Form::Typed(typed, pattern, args) => {
                self.spend(pattern.size(), place)?;
                let args = self.values(site, args)?;
                Ok(self.draft.push(Action::Typed(*typed, pattern.clone()), &args, place))
            }
            Form::Builder(pattern, custom, argument) => {
                self.builder(site, pattern, *custom, *argument)
            }
            Form::Annotated(term, hints) => {
                let value = self.value(site.at(*term))?;
                self.draft.push(Action::Annotate(*hints), &[value], place);
                Ok(value)
            }
        }
    }

    /// One `let`. A function is kept as it is written, to be expanded at each call.
    fn define(&mut self, site: Site, binder: &Binder, term: Term) -> Parsed<()> {
        let meaning = self.unfold(site.at(term))?;
        if matches!(self.form(meaning), Form::Lambda(..)) && binder.pattern.is_none() {
            self.frames.set(site, binder.slot, Operand::Unevaluated(meaning));
            return Ok(());
        }
        let value = self.nested(meaning, |expander| expander.unfolded_value(meaning))?;
        self.bind(site, binder, value)
    }

    pub fn bind(&mut self, site: Site, binder: &Binder, value: Local) -> Parsed<()> {
        self.frames.set(site, binder.slot, Operand::Value(value));
        let Some(pattern) = &binder.pattern else { return Ok(()) };
        let place = Place { span: binder.span, ..self.place(site) };
        self.expect(value, pattern, "the value of this variable", place)
    }

    fn expect(
        &mut self,
        value: Local,
        ty: &Pattern,
        what: &'static str,
        place: Place,
    ) -> Parsed<()> {
        self.draft.push(Action::Expect(ty.clone(), what), &[value], place);
        self.spend(ty.size(), place)
    }

    fn infix(
        &mut self,
        infix: Infix,
        (left, left_place): (Local, Place),
        right: Site,
        place: Place,
    ) -> Parsed<Local> {
        let (goes_on_if, what) = match infix {
            Infix::Strict(op) => {
                let right = self.value(right)?;
                return Ok(self.draft.node(Op::Binary(op), &[left, right], place));
            }
            Infix::AndAlso => (true, "an operand of `&&`"),
            Infix::OrElse => (false, "an operand of `||`"),
        };
        self.draft.expect_bool(left, what, left_place);
        self.branch(left, None, place, |expander, taken| {
            if taken == goes_on_if {
                expander.condition(right, what)
            } else {
                Ok(expander.draft.node(Op::Literal(taken.into()), &[], place))
            }
        })
    }

    fn condition(&mut self, site: Site, what: &'static str) -> Parsed<Local> {
        let value = self.value(site)?;
        self.draft.expect_bool(value, what, self.place(site));
        Ok(value)
    }

    fn builtin(&mut self, site: Site, builtin: &Builtin, args: &[Term]) -> Parsed<Local> {
        let place = self.place(site);
        let arg = |index: usize| site.at(args[index]);
        let (action, args) = match builtin {
            Builtin::Node(op) => (Action::Node(op.clone()), self.values(site, args)?),
            Builtin::Vector if args.is_empty() => {
                (Action::New(Pattern::of_hole(Head::Vector)), Locals::new())
            }
            Builtin::Vector => (Action::Vector, self.values(site, args)?),
            Builtin::Len => (Action::Node(Op::Len), self.inputs(Operand::Unevaluated(arg(0)))?),
            Builtin::If { predicate } => {
                let condition = self.condition(arg(0), "the condition")?;
                return self.branch(condition, *predicate, place, |expander, taken| {
                    expander.value(arg(if taken { 1 } else { 2 }))
                });
            }
            Builtin::For => {
                let inputs = self.inputs(Operand::Unevaluated(arg(0)))?;
                let builder = self.value(arg(1))?;
                return self.for_each(builder, &inputs, place, |expander, params| {
                    expander.call(arg(2), &params.map(Operand::Value), place)
                });
            }
            Builtin::Iterate => {
                let initial = self.value(arg(0))?;
                let state = self.draft.push(Action::Iterate, &[initial], place);
                let step = self.call(arg(1), &[Operand::Value(state)], place)?;
                (Action::EndIterate, smallvec![step, initial])
            }
            Builtin::Sort => {
                let vector = self.value(arg(0))?;
                let first = self.draft.push(Action::Sort, &[vector], place);
                let order =
                    self.call(arg(1), &[first, first.after()].map(Operand::Value), place)?;
                (Action::EndSort, smallvec![order, vector])
            }
            Builtin::Zip => (Action::Zip, self.zipped(site, args)?),
            Builtin::Iter | Builtin::RangeIter => {
                return Err(place.error(crate::typing::ITERATOR_AS_VALUE));
            }
        };
        Ok(self.draft.push(action, &args, place))
    }

    /// The vectors and iterators that the source of a loop steps through together.
    pub fn inputs(&mut self, source: Operand) -> Parsed<Locals> {
        let Operand::Unevaluated(site) = source else {
            return Ok(smallvec![self.operand(source)?]);
        };
        let site = self.unfold(site)?;
        match self.form(site) {
            Form::Builtin(Builtin::Zip, args) => self.zipped(site, args),
            _ => Ok(smallvec![self.unfolded_input(site)?]),
        }
    }

    fn zipped(&mut self, site: Site, args: &[Term]) -> Parsed<Locals> {
        args.iter().map(|&arg| self.input(site.at(arg))).collect()
    }

    fn input(&mut self, site: Site) -> Parsed<Local> {
        let site = self.unfold(site)?;
        self.unfolded_input(site)
    }

    fn unfolded_input(&mut self, site: Site) -> Parsed<Local> {
        let (op, args) = match self.form(site) {
            Form::Builtin(Builtin::Iter, args) if args.len() == 1 => {
                return self.value(site.at(args[0]));
            }
            Form::Builtin(Builtin::Iter, args) => (Op::Strided, args),
            Form::Builtin(Builtin::RangeIter, args) => (Op::Range, args),
            _ => return self.nested(site, |expander| expander.unfolded_value(site)),
        };
        let args = self.values(site, args)?;
        Ok(self.draft.node(op, &args, self.place(site)))
    }

    fn builder(
        &mut self,
        site: Site,
        pattern: &Pattern,
        custom: Option<Custom>,
        argument: Option<Term>,
    ) -> Parsed<Local> {
        let place = self.place(site);
        self.spend(pattern.size(), place)?;
        let value = argument.map(|term| self.value(site.at(term))).transpose()?;
        let initial = value.filter(|_| matches!(pattern.head, Head::VecMerger(_)));
        let (action, mut args) = match custom {
            None => (Action::New(pattern.clone()), Locals::new()),
            Some(Custom { combine, identity, commutes }) => {
                let at_identity = self.place(site.at(identity));
                let identity = self.value(site.at(identity))?;
                let item = pattern.parts().last().expect("a builder has parts");
                self.expect(identity, item, "the identity", at_identity)?;
                let first = self.draft.push(Action::Combine, &[identity], at_identity);
                let pair = [first, first.after()].map(Operand::Value);
                let combined = self.call(site.at(combine), &pair, place)?;
                let end = Action::EndCombine { builder: pattern.clone(), commutes };
                (end, smallvec![combined, identity])
            }
        };
        args.extend(initial);
        let new = self.draft.push(action, &args, place);
        match (pattern.head, value.zip(argument)) {
            (_, None) | (Head::VecMerger(_), _) => Ok(new),
            (Head::Merger(_), Some((value, _))) => {
                Ok(self.draft.node(Op::Merge, &[new, value], place))
            }
            (_, Some((value, term))) => {
                let count = Pattern::scalar(Scalar::I64);
                self.expect(value, &count, "a capacity", self.place(site.at(term))).map(|()| new)
            }
        }
    }
}
