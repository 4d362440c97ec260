//! Fills the holes in the types of new builders and empty vectors, by unification.
//!
//! It reports no type errors. Where types clash it notes the fact and goes on, and the builder
//! then says what is wrong in its own words.

use smallvec::SmallVec;

use super::draft::{Action, Draft, Step};
use super::pattern::{Head, Pattern};
use crate::typing::too_large;
use crate::{Op, Scalar, Type};

/// A clash is not remembered, so a program full of them could compare wide types over and over.
const MAX_CLASHES: usize = 100;

/// A type being inferred. Types share their parts, so one that is huge when spelled out is not.
#[derive(Clone, Copy, PartialEq)]
struct Guess(u32);

type Guesses = SmallVec<[Guess; 4]>;

struct Shape {
    head: Head,
    parts: Guesses,
    /// Leads to the guess that stands for all that are known to equal this one.
    same_as: Guess,
}

/// A field that was taken before the type of its struct was known.
struct LateField {
    whole: Guess,
    index: u32,
    field: Guess,
}

#[derive(Default)]
pub struct Inference {
    shapes: Vec<Shape>,
    /// The type of each value of the draft.
    locals: Vec<Guess>,
    late_fields: Vec<LateField>,
    /// Type errors, any of which may be why a hole is open.
    pub clashes: usize,
}

impl Inference {
    pub fn of(draft: &Draft) -> Inference {
        let mut inference = Inference::default();
        for step in &draft.steps {
            inference.step(step);
        }
        // A round settles one more level of nesting, and a valid type has only so many.
        for _ in 0..Type::MAX_DEPTH {
            for LateField { whole, index, field } in std::mem::take(&mut inference.late_fields) {
                inference.field(whole, index, field);
            }
        }
        inference
    }

    /// The type of the draft's value number `local`, with `filler` in any hole that is still open.
    /// Without a filler, such a hole gives `Ok(None)`.
    pub fn type_of(&mut self, local: usize, filler: Option<&Type>) -> Result<Option<Type>, String> {
        self.spell(self.locals[local], filler, Type::MAX_DEPTH, &mut { Type::MAX_PARTS })
    }

    fn spell(
        &mut self,
        guess: Guess,
        filler: Option<&Type>,
        depth: usize,
        budget: &mut usize,
    ) -> Result<Option<Type>, String> {
        if depth == 0 || *budget == 0 {
            return Err(format!("{}, and cannot contain itself", too_large()));
        }
        *budget -= 1;
        let (head, parts) = self.shape(guess);
        let parts = parts.iter().map(|&part| self.spell(part, filler, depth - 1, budget));
        let parts: Option<Vec<Type>> = parts.collect::<Result<_, _>>()?;
        Ok(parts.and_then(|parts| head.join(parts)).or_else(|| filler.cloned()))
    }

    fn step(&mut self, step: &Step) {
        let args: Guesses = step.args.iter().map(|arg| self.locals[arg.index()]).collect();
        let yielded = match &step.action {
            Action::Then | Action::Else | Action::Return => return,
            Action::Param(_, pattern) => self.instance(pattern),
            Action::Node(op) => self.node(op, &args),
            Action::Text(_) => {
                let byte = self.scalar(Scalar::I8);
                self.guess(Head::Vector, &[byte])
            }
            Action::Vector => {
                let element = self.all_alike(&args);
                self.guess(Head::Vector, &[element])
            }
            Action::New(pattern) => {
                let new = self.instance(pattern);
                if let [initial] = args[..] {
                    let result = self.builder(new).1;
                    self.unify(result, initial);
                }
                new
            }
            Action::Expect(pattern, _) => {
                let expected = self.instance(pattern);
                return self.unify(expected, args[0]);
            }
            Action::EndIf(_) => self.all_alike(&args[1..]),
            Action::For => {
                let index = self.scalar(Scalar::I64);
                self.locals.extend([args[0], index]);
                for &input in &args[1..] {
                    let element = self.element(input);
                    self.locals.push(element);
                }
                return;
            }
            Action::EndFor => self.all_alike(&[args[1], args[0]]),
            Action::Iterate => args[0],
            Action::EndIterate => {
                let go_on = self.scalar(Scalar::Bool);
                let step = self.guess(Head::Struct, &[args[1], go_on]);
                self.unify(step, args[0]);
                args[1]
            }
        };
        self.locals.push(yielded);
    }

    fn node(&mut self, op: &Op, args: &[Guess]) -> Guess {
        match *op {
            Op::Literal(literal) => self.scalar(literal.scalar()),
            Op::Cast(to) => self.scalar(to),
            Op::Binary(op) if op.is_comparison() => {
                self.all_alike(args);
                self.scalar(Scalar::Bool)
            }
            Op::Unary(_) | Op::Binary(_) => self.all_alike(args),
            Op::Assert => self.all_are(Scalar::Bool, args),
            Op::Select => {
                self.all_are(Scalar::Bool, &args[..1]);
                self.all_alike(&args[1..])
            }
            Op::Struct => self.guess(Head::Struct, args),
            Op::Field(index) => {
                let field = self.guess(Head::Hole, &[]);
                self.field(args[0], index, field);
                field
            }
            Op::Len => self.scalar(Scalar::I64),
            Op::Lookup => {
                self.all_are(Scalar::I64, &args[1..]);
                self.element(args[0])
            }
            Op::Slice | Op::Strided => {
                self.all_are(Scalar::I64, &args[1..]);
                args[0]
            }
            Op::Range => {
                let index = self.all_are(Scalar::I64, args);
                self.guess(Head::Vector, &[index])
            }
            Op::Merge => {
                let item = self.builder(args[0]).0;
                self.unify(item, args[1]);
                args[0]
            }
            Op::Result => self.builder(args[0]).1,
            _ => unreachable!("{op:?} has an action of its own"),
        }
    }

    /// What a builder takes, and what it gives. No hole can hide one, as no vector holds one.
    fn builder(&mut self, builder: Guess) -> (Guess, Guess) {
        let builder = self.find(builder);
        let Shape { head, parts, .. } = &self.shapes[builder.0 as usize];
        match (*head, parts.first().copied()) {
            (Head::Appender, Some(item)) => (item, self.guess(Head::Vector, &[item])),
            (Head::Merger(_), Some(item)) => (item, item),
            (Head::VecMerger(_), Some(item)) => {
                let index = self.scalar(Scalar::I64);
                (self.guess(Head::Struct, &[index, item]), self.guess(Head::Vector, &[item]))
            }
            _ => {
                self.clashes += 1;
                (self.guess(Head::Hole, &[]), self.guess(Head::Hole, &[]))
            }
        }
    }

    fn element(&mut self, vector: Guess) -> Guess {
        let element = self.guess(Head::Hole, &[]);
        let expected = self.guess(Head::Vector, &[element]);
        self.unify(expected, vector);
        element
    }

    fn field(&mut self, whole: Guess, index: u32, field: Guess) {
        let whole = self.find(whole);
        let Shape { head, parts, .. } = &self.shapes[whole.0 as usize];
        match (head, parts.get(index as usize)) {
            (Head::Hole, _) => self.late_fields.push(LateField { whole, index, field }),
            (Head::Struct, Some(&known)) => self.unify(field, known),
            _ => self.clashes += 1,
        }
    }

    fn all_are(&mut self, scalar: Scalar, guesses: &[Guess]) -> Guess {
        let expected = self.scalar(scalar);
        guesses.iter().for_each(|&guess| self.unify(expected, guess));
        expected
    }

    fn all_alike(&mut self, guesses: &[Guess]) -> Guess {
        guesses[1..].iter().for_each(|&other| self.unify(guesses[0], other));
        guesses[0]
    }

    fn unify(&mut self, a: Guess, b: Guess) {
        if self.clashes < MAX_CLASHES && !self.agree(a, b, Type::MAX_DEPTH) {
            self.clashes += 1;
        }
    }

    /// Joins two types only once their parts agree, so that a clash changes neither.
    fn agree(&mut self, a: Guess, b: Guess, depth: usize) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        if a == b {
            return true;
        }
        let (from, to) = match (self.shapes[a.0 as usize].head, self.shapes[b.0 as usize].head) {
            (Head::Hole, _) => (a, b),
            (_, Head::Hole) => (b, a),
            (left, right) if left == right && depth > 0 => {
                let (left, right) = (self.shape(a).1, self.shape(b).1);
                let mut pairs = left.iter().zip(&right);
                if left.len() != right.len() || !pairs.all(|(&a, &b)| self.agree(a, b, depth - 1)) {
                    return false;
                }
                (self.find(b), self.find(a))
            }
            _ => return false,
        };
        self.shapes[from.0 as usize].same_as = to;
        true
    }

    fn find(&mut self, mut guess: Guess) -> Guess {
        loop {
            let parent = self.shapes[guess.0 as usize].same_as;
            if parent == guess {
                return guess;
            }
            // Halving the path keeps long chains of `let`s from taking quadratic time.
            let grandparent = self.shapes[parent.0 as usize].same_as;
            self.shapes[guess.0 as usize].same_as = grandparent;
            guess = grandparent;
        }
    }

    fn shape(&mut self, guess: Guess) -> (Head, Guesses) {
        let root = self.find(guess);
        let shape = &self.shapes[root.0 as usize];
        (shape.head, shape.parts.clone())
    }

    fn instance(&mut self, pattern: &Pattern) -> Guess {
        let parts: Guesses = pattern.parts().iter().map(|part| self.instance(part)).collect();
        self.guess(pattern.head, &parts)
    }

    fn scalar(&mut self, scalar: Scalar) -> Guess {
        self.guess(Head::Scalar(scalar), &[])
    }

    fn guess(&mut self, head: Head, parts: &[Guess]) -> Guess {
        let guess = Guess(self.shapes.len() as u32);
        self.shapes.push(Shape { head, parts: Guesses::from_slice(parts), same_as: guess });
        guess
    }
}
