//! Types with holes, and the unification that fills them. Knows nothing of programs.
//!
//! Where types clash it notes the fact and goes on.

use smallvec::SmallVec;

use super::pattern::{Head, Pattern};
use crate::typing::too_large;
use crate::{Monoid, Scalar, Type};

/// A clash is not remembered, so a program full of them could compare wide types over and over.
const MAX_CLASHES: usize = 100;

/// A type being inferred. Types share their parts, so one that is huge when spelled out is not.
#[derive(Clone, Copy, PartialEq)]
pub struct Guess(u32);

pub type Guesses = SmallVec<[Guess; 4]>;

struct Shape {
    head: Head,
    parts: Guesses,
    /// Leads to the guess that stands for all that are known to equal this one.
    same_as: Guess,
}

#[derive(Default)]
pub struct Unifier {
    shapes: Vec<Shape>,
    /// Type errors, any of which may be why a hole is open.
    pub clashes: usize,
}

impl Unifier {
    /// The type of `guess`, with `filler` in any hole that is still open. Without a filler, such a
    /// hole gives `Ok(None)`.
    pub fn type_of(
        &mut self,
        guess: Guess,
        filler: Option<&Type>,
        custom: Option<&Monoid>,
    ) -> Result<Option<Type>, String> {
        self.spell(guess, (filler, custom), Type::MAX_DEPTH, &mut { Type::MAX_PARTS })
    }

    fn spell(
        &mut self,
        guess: Guess,
        given @ (filler, custom): (Option<&Type>, Option<&Monoid>),
        depth: usize,
        budget: &mut usize,
    ) -> Result<Option<Type>, String> {
        if depth == 0 || *budget == 0 {
            return Err(format!("{}, and cannot contain itself", too_large()));
        }
        *budget -= 1;
        let (head, parts) = self.shape(guess);
        let parts = parts.iter().map(|&part| self.spell(part, given, depth - 1, budget));
        let parts: Option<Vec<Type>> = parts.collect::<Result<_, _>>()?;
        Ok(parts.and_then(|parts| head.join(parts, custom)).or_else(|| filler.cloned()))
    }

    pub fn all_are(&mut self, scalar: Scalar, guesses: &[Guess]) -> Guess {
        let expected = self.scalar(scalar);
        guesses.iter().for_each(|&guess| self.unify(expected, guess));
        expected
    }

    pub fn all_alike(&mut self, guesses: &[Guess]) -> Guess {
        guesses[1..].iter().for_each(|&other| self.unify(guesses[0], other));
        guesses[0]
    }

    pub fn unify(&mut self, a: Guess, b: Guess) {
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

    pub fn shape(&mut self, guess: Guess) -> (Head, Guesses) {
        let root = self.find(guess);
        let shape = &self.shapes[root.0 as usize];
        (shape.head, shape.parts.clone())
    }

    pub fn head(&mut self, guess: Guess) -> Head {
        let root = self.find(guess);
        self.shapes[root.0 as usize].head
    }

    pub fn part(&mut self, guess: Guess, index: usize) -> Option<Guess> {
        let root = self.find(guess);
        self.shapes[root.0 as usize].parts.get(index).copied()
    }

    pub fn hole(&mut self) -> Guess {
        self.guess(Head::Hole, &[])
    }

    pub fn instance(&mut self, pattern: &Pattern) -> Guess {
        let parts: Guesses = pattern.parts().iter().map(|part| self.instance(part)).collect();
        self.guess(pattern.head, &parts)
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Guess {
        self.guess(Head::Scalar(scalar), &[])
    }

    pub fn guess(&mut self, head: Head, parts: &[Guess]) -> Guess {
        let guess = Guess(self.shapes.len() as u32);
        self.shapes.push(Shape { head, parts: Guesses::from_slice(parts), same_as: guess });
        guess
    }
}
