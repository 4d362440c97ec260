//! Fills the holes in the types of new builders and empty vectors, and finds which values are `simd`.
//!
//! It reports no type errors. Where types clash it goes on, and the builder then says what is wrong
//! in its own words.

use super::draft::{Action, Draft, Step};
use super::pattern::{Combine, Head};
use super::routines::Sketch;
use super::unify::{Guess, Guesses, Unifier};
use crate::{Monoid, Op, Scalar, Type};

#[derive(Clone, Copy)]
enum Access {
    Field(u32),
    Lookup(Guess),
}

/// A part that was taken before the type of the whole was known.
struct LatePart {
    whole: Guess,
    access: Access,
    part: Guess,
}

#[derive(Default)]
pub struct Inference {
    types: Unifier,
    /// The type of each value of the draft.
    locals: Vec<Guess>,
    late_parts: Vec<LatePart>,
}

impl Inference {
    pub fn of(draft: &Draft) -> Inference {
        let mut inference = Inference::default();
        for step in &draft.steps {
            inference.step(step);
        }
        // A round settles one more level of nesting, and a valid type has only so many.
        for _ in 0..Type::MAX_DEPTH {
            for LatePart { whole, access, part } in std::mem::take(&mut inference.late_parts) {
                inference.access(whole, access, part);
            }
        }
        inference
    }

    /// Whether there were type errors, any of which may be why a hole is open.
    pub fn clashed(&self) -> bool {
        self.types.clashes > 0
    }

    /// [`Unifier::type_of`] the draft's value number `local`.
    pub fn type_of(
        &mut self,
        local: usize,
        filler: Option<&Type>,
        custom: Option<&Monoid>,
    ) -> Result<Option<Type>, String> {
        self.types.type_of(self.locals[local], filler, custom)
    }

    pub fn is_simd(&mut self, local: usize) -> bool {
        self.types.head(self.locals[local]) == Head::Simd
    }

    fn step(&mut self, step: &Step) {
        let args: Guesses = step.args.iter().map(|arg| self.locals[arg.index()]).collect();
        let types = &mut self.types;
        let yielded = match &step.action {
            Action::Then | Action::Else | Action::Return | Action::Annotate(_) => return,
            Action::Param(_, pattern) | Action::Typed(_, pattern) => types.instance(pattern),
            Action::Node(op) => self.node(op, &args),
            Action::Routine(routine) => {
                let variables = [types.hole(), types.hole()];
                for (param, &arg) in routine.params.iter().zip(&args) {
                    let expected = self.sketch(param, variables);
                    self.types.unify(expected, arg);
                }
                self.sketch(&routine.result, variables)
            }
            Action::Text(_) => {
                let byte = types.scalar(Scalar::I8);
                types.guess(Head::Vector, &[byte])
            }
            Action::Vector => {
                let element = types.all_alike(&args);
                types.guess(Head::Vector, &[element])
            }
            Action::New(pattern) => {
                let new = types.instance(pattern);
                self.starting_from(new, &args)
            }
            Action::Combine => return self.locals.extend([args[0]; 2]),
            Action::EndCombine { builder, .. } => {
                let new = types.instance(builder);
                let item = types.part(new, builder.parts().len() - 1).expect("it has parts");
                types.all_alike(&[item, args[1], args[0]]);
                self.starting_from(new, &args[2..])
            }
            Action::Expect(pattern, _) => {
                let expected = types.instance(pattern);
                return types.unify(expected, args[0]);
            }
            Action::EndIf(_) => types.all_alike(&args[1..]),
            Action::For => {
                self.locals.extend([args[0], types.scalar(Scalar::I64)]);
                let elements = self.elements(&args[1..]);
                return self.locals.extend(elements);
            }
            Action::EndFor => types.all_alike(&[args[1], args[0]]),
            Action::Iterate => args[0],
            Action::EndIterate => {
                let go_on = types.scalar(Scalar::Bool);
                let step = types.guess(Head::Struct, &[args[1], go_on]);
                types.unify(step, args[0]);
                args[1]
            }
            Action::Sort => {
                let element = self.element(args[0]);
                return self.locals.extend([element; 2]);
            }
            Action::EndSort => {
                types.all_are(Scalar::I32, &args[..1]);
                args[1]
            }
            Action::Carrier => types.guess(Head::Merger(Combine::Last), &args),
            Action::ScanStep => {
                let halves = [args[0], types.hole()];
                let expected = types.guess(Head::Struct, &halves);
                types.unify(expected, args[1]);
                return self.locals.extend(halves);
            }
            Action::Zip => {
                let element = self.zipped(&args);
                self.types.guess(Head::Vector, &[element])
            }
            Action::Running => {
                let (item, total) = self.builder(args[0]);
                let element = self.zipped(&args[1..]);
                self.types.unify(item, element);
                self.types.guess(Head::Vector, &[total])
            }
        };
        self.locals.push(yielded);
    }

    fn node(&mut self, op: &Op, args: &[Guess]) -> Guess {
        let types = &mut self.types;
        let is_simd = args.last().is_some_and(|&arg| types.head(arg) == Head::Simd);
        match *op {
            Op::Literal(literal) => types.scalar(literal.scalar()),
            Op::Cast(to) => types.scalar(to),
            Op::Widen => types.guess(Head::I128, &[]),
            Op::Binary(op) if op.is_comparison() => {
                types.all_alike(args);
                let truth = types.scalar(Scalar::Bool);
                if is_simd { types.guess(Head::Simd, &[truth]) } else { truth }
            }
            Op::Unary(_) | Op::Binary(_) | Op::Fma => {
                // A scalar beside a vector says nothing, as a literal may take the elements' type.
                let is_vector = |arg: &Guess| types.head(*arg) == Head::Vector;
                let vectors: Guesses = args.iter().copied().filter(is_vector).collect();
                types.all_alike(if vectors.is_empty() { args } else { &vectors })
            }
            Op::Assert => types.all_are(Scalar::Bool, args),
            Op::Select => {
                if types.head(args[0]) != Head::Simd {
                    types.all_are(Scalar::Bool, &args[..1]);
                }
                types.all_alike(&args[1..])
            }
            Op::Struct => types.guess(Head::Struct, args),
            Op::Field(index) => self.part(args[0], Access::Field(index)),
            Op::Lookup => self.part(args[0], Access::Lookup(args[1])),
            Op::Len => types.scalar(Scalar::I64),
            Op::Slice | Op::Strided => {
                types.all_are(Scalar::I64, &args[1..]);
                args[0]
            }
            Op::Range => {
                let index = types.all_are(Scalar::I64, args);
                types.guess(Head::Vector, &[index])
            }
            Op::Merge => {
                let lane = types.part(args[1], 0).filter(|_| is_simd);
                let item = self.builder(args[0]).0;
                let lane = lane.filter(|_| self.types.head(item) != Head::Simd);
                self.types.unify(item, lane.unwrap_or(args[1]));
                args[0]
            }
            Op::Result => self.builder(args[0]).1,
            Op::Peek if args.len() == 2 => {
                types.all_are(Scalar::I64, &args[1..]);
                let vector = self.builder(args[0]).1;
                let element = self.part(vector, Access::Lookup(args[1]));
                self.types.guess(Head::Struct, &[args[0], element])
            }
            Op::Peek => {
                let total = self.builder(args[0]).1;
                self.types.guess(Head::Struct, &[args[0], total])
            }
            _ => unreachable!("{op:?} has an action of its own"),
        }
    }

    /// A new builder, whose result is of the type of any `initial` vector.
    fn starting_from(&mut self, new: Guess, initial: &[Guess]) -> Guess {
        if let [initial] = *initial {
            let result = self.builder(new).1;
            self.types.unify(result, initial);
        }
        new
    }

    /// What a builder takes, and what it gives. No hole can hide one, as no vector holds one.
    fn builder(&mut self, builder: Guess) -> (Guess, Guess) {
        let types = &mut self.types;
        let parts = [0, 1].map(|index| types.part(builder, index));
        match (types.head(builder), parts) {
            (Head::Appender, [Some(item), _]) => (item, types.guess(Head::Vector, &[item])),
            (Head::Merger(_), [Some(item), _]) => (item, item),
            (Head::VecMerger(_), [Some(item), _]) => {
                let index = types.scalar(Scalar::I64);
                (types.guess(Head::Struct, &[index, item]), types.guess(Head::Vector, &[item]))
            }
            (head @ (Head::DictMerger(_) | Head::GroupMerger), [Some(key), Some(item)]) => {
                let groups = head == Head::GroupMerger;
                let value = if groups { types.guess(Head::Vector, &[item]) } else { item };
                (types.guess(Head::Struct, &[key, item]), types.guess(Head::Dict, &[key, value]))
            }
            _ => {
                types.clashes += 1;
                (types.hole(), types.hole())
            }
        }
    }

    fn zipped(&mut self, vectors: &[Guess]) -> Guess {
        match self.elements(vectors)[..] {
            [only] => only,
            ref several => self.types.guess(Head::Struct, several),
        }
    }

    fn elements(&mut self, vectors: &[Guess]) -> Guesses {
        vectors.iter().map(|&vector| self.element(vector)).collect()
    }

    fn element(&mut self, vector: Guess) -> Guess {
        let element = self.types.hole();
        let expected = self.types.guess(Head::Vector, &[element]);
        self.types.unify(expected, vector);
        element
    }

    fn part(&mut self, whole: Guess, access: Access) -> Guess {
        let part = self.types.hole();
        self.access(whole, access, part);
        part
    }

    fn access(&mut self, whole: Guess, access: Access, part: Guess) {
        let types = &mut self.types;
        let known = match (types.head(whole), access) {
            (Head::Hole, _) => return self.late_parts.push(LatePart { whole, access, part }),
            (Head::Struct, Access::Field(index)) => types.part(whole, index as usize),
            (Head::Vector, Access::Field(_)) => {
                let (row, column) = (self.element(whole), self.element(part));
                // Only one level is projected, and a type that contains itself has no last level.
                if self.types.head(row) != Head::Vector {
                    return self.access(row, access, column);
                }
                None
            }
            (Head::Vector, Access::Lookup(index)) => {
                types.all_are(Scalar::I64, &[index]);
                types.part(whole, 0)
            }
            (Head::Dict, Access::Lookup(sought)) => {
                let key = types.part(whole, 0).expect("a dictionary has keys");
                types.unify(key, sought);
                types.part(whole, 1)
            }
            _ => None,
        };
        match known {
            Some(known) => self.types.unify(part, known),
            None => self.types.clashes += 1,
        }
    }

    fn sketch(&mut self, sketch: &Sketch, variables: [Guess; 2]) -> Guess {
        let (head, parts) = match *sketch {
            Sketch::A => return variables[0],
            Sketch::B => return variables[1],
            Sketch::Of(scalar) => (Head::Scalar(scalar), &[][..]),
            Sketch::Vector(element) => (Head::Vector, std::slice::from_ref(element)),
            Sketch::Simd(lane) => (Head::Simd, std::slice::from_ref(lane)),
            Sketch::Dict(entry) => (Head::Dict, &entry[..]),
            Sketch::Struct(fields) => (Head::Struct, fields),
        };
        let parts: Guesses = parts.iter().map(|part| self.sketch(part, variables)).collect();
        self.types.guess(head, &parts)
    }
}
