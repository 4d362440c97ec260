//! Random programs as text, with arguments, shaped to provoke fusion, predication and SIMD bugs.
//!
//! Each is well typed and linear, ends soon, and has one exact answer however its merges are
//! associated. Only a case that is chosen to be risky can fault. This file keeps the scope and the
//! budgets; its siblings write scalars, vectors, collections, builders, monoids and data.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use fastrand::Rng;
use spelter::{Datum, Scalar, Type};

use super::generator_data::{datum, length};

pub struct Case {
    pub source: String,
    pub args: Vec<Datum>,
}

/// The longest vector that another vector or a struct may hold.
pub const SHORT: usize = 20;
/// How often any one term may run. It also keeps sums of small floats exact in an f32.
const MAX_ROWS: usize = 4_000;
/// After so many terms run, or written, no more loops are begun.
const MAX_WORK: usize = 60_000;
const MAX_TERMS: usize = 400;

/// What is known of a vector's length.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Vectors of one class are equally long, so they can be zipped.
    pub class: usize,
    pub most: usize,
}

/// An expression. If it is in scope, it is a name or a field and so is free to repeat.
#[derive(Clone)]
pub struct Term {
    pub text: String,
    pub ty: Type,
    /// For a vector, its length; for a loop's index, the length of the loop.
    pub extent: Option<Extent>,
}

impl Term {
    pub fn new(text: String, ty: Type) -> Term {
        Term { text, ty, extent: None }
    }

    pub fn vector(text: String, element: Type, extent: Extent) -> Term {
        Term { text, ty: Type::vector(element), extent: Some(extent) }
    }

    pub fn element(&self) -> Type {
        self.ty.element().expect("it is a vector").clone()
    }

    pub fn extent(&self) -> Extent {
        self.extent.expect("it is a vector")
    }
}

pub struct Generator {
    pub rng: RefCell<Rng>,
    /// The few types that this case mostly uses, so that its terms fit together without casts.
    palette: Vec<Scalar>,
    scope: Vec<Term>,
    /// For fresh names and classes.
    counter: usize,
    /// How often the term being written may run.
    rows: usize,
    work: usize,
    terms: usize,
    risky: bool,
    pub last_leaf: String,
}

pub fn generate(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let mut generator = Generator {
        palette: (0..rng.usize(1..=4)).map(|_| *rng.choice(Scalar::ALL).unwrap()).collect(),
        risky: rng.u8(..100) < 10,
        rng: RefCell::new(rng),
        scope: Vec::new(),
        counter: 0,
        rows: 1,
        work: 0,
        terms: 0,
        last_leaf: String::new(),
    };
    let (params, args) = generator.parameters();
    let source = format!("|{}|\n{}", params.join(", "), generator.body());
    Case { source, args }
}

impl Generator {
    fn parameters(&mut self) -> (Vec<String>, Vec<Datum>) {
        let (mut params, mut args) = (Vec::new(), Vec::new());
        let mut extent = self.any_extent();
        let scalars = self.between(0..=3);
        for position in 0..scalars + self.between(1..=4) {
            let name = self.name("p");
            let param = if position < scalars {
                Term::new(name, self.any_type(1))
            } else {
                if self.chance(25) {
                    extent = self.any_extent();
                }
                Term::vector(name, self.any_type(2), extent)
            };
            params.push(format!("{}: {}", param.text, param.ty));
            args.push(datum(self.rng.get_mut(), &param.ty, param.extent.map(|it| it.most)));
            self.declare(param);
        }
        (params, args)
    }

    fn any_extent(&mut self) -> Extent {
        let length = length(self.rng.get_mut());
        self.extent(length)
    }

    /// Gives every value that nothing else reads, and few others, which leaves room for fusion.
    fn body(&mut self) -> String {
        let (mut text, mut made) = (String::new(), Vec::new());
        for _ in 0..self.between(1..=7) {
            for (name, line) in self.statement(3) {
                text += &format!("  {line}\n");
                made.push(name);
            }
        }
        let is_read = |name: &str| {
            text.split(|letter: char| !letter.is_alphanumeric()).filter(|it| *it == name).count()
                > 1
        };
        // Names that begin with `b` hold builders or dictionaries.
        made.retain(|name| !name.starts_with('b') && (!is_read(name) || self.chance(15)));
        format!("{text}  {{{}}}", made.join(", "))
    }

    /// Brings new names into scope, and gives each with its `let`.
    pub fn statement(&mut self, depth: usize) -> Vec<(String, String)> {
        let inner = self.rows > 1;
        let term = match self.between(0..=9) {
            _ if depth == 0 || !self.may_loop() || inner && self.chance(70) => {
                self.any_value(depth)
            }
            0..=2 => return self.build(depth),
            3 => return self.twin_filters(depth),
            4 => {
                let ty = self.number_type();
                Term::new(self.reduction(ty, depth), ty.into())
            }
            5 if self.chance(40) => self.any_value(depth),
            _ => self.new_vector(depth),
        };
        vec![self.define(term)]
    }

    fn any_value(&mut self, depth: usize) -> Term {
        let ty = self.any_type(1);
        Term::new(self.value(&ty, depth), ty)
    }

    /// Names a term, and gives the name and the `let`.
    pub fn define(&mut self, term: Term) -> (String, String) {
        let name = self.name("t");
        let line = format!("let {name} = {};", term.text);
        self.declare(Term { text: name.clone(), ..term });
        (name, line)
    }

    /// Puts a name in scope, along with each of its fields.
    pub fn declare(&mut self, mut term: Term) {
        if term.ty.element().is_some() && term.extent.is_none() {
            term.extent = Some(self.extent(SHORT));
        }
        self.scope.push(term.clone());
        for (index, field) in term.ty.fields().iter().enumerate() {
            self.declare(Term::new(format!("{}.${index}", term.text), field.clone()));
        }
    }

    /// Writes something that runs up to `times` times, and then forgets the names it declared.
    pub fn scoped<T>(&mut self, times: usize, write: impl FnOnce(&mut Generator) -> T) -> T {
        let (names, rows) = (self.scope.len(), self.rows);
        self.rows *= times.max(1);
        let written = write(self);
        self.scope.truncate(names);
        self.rows = rows;
        written
    }

    /// A term in scope that passes `test`. The latest are the likeliest, which makes chains.
    pub fn find(&self, test: impl Fn(&Term) -> bool) -> Option<Term> {
        let found: Vec<&Term> = self.scope.iter().rev().filter(|term| test(term)).collect();
        let reach = found.len().min(self.pick(&[1, 2, 3, 4, 8, usize::MAX]));
        (reach > 0).then(|| self.pick(&found[..reach]).clone())
    }

    pub fn any_vector(&self) -> Term {
        self.find(|term| term.ty.element().is_some()).expect("a parameter is a vector")
    }

    /// The name or field that came into scope last, which in a loop's body varies by row.
    pub fn latest(&self) -> &Term {
        self.scope.last().expect("there is a parameter")
    }

    /// Counts one more term, and gives the depth left for its operands, if any.
    pub fn descend(&mut self, depth: usize) -> Option<usize> {
        self.work += self.rows;
        self.terms += 1;
        depth.checked_sub(1).filter(|_| self.work < 2 * MAX_WORK && self.terms < 2 * MAX_TERMS)
    }

    /// The most rows that a loop begun here may have.
    pub fn room(&self) -> usize {
        (MAX_ROWS / self.rows).max(1)
    }

    pub fn may_loop(&self) -> bool {
        self.room() >= 8 && self.work < MAX_WORK && self.terms < MAX_TERMS
    }

    /// Whether to leave out the guard that keeps a term from faulting.
    pub fn dares(&self) -> bool {
        self.risky && self.chance(30)
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }

    /// A length that is not known to equal any other.
    pub fn extent(&mut self, most: usize) -> Extent {
        self.counter += 1;
        Extent { class: self.counter, most }
    }

    pub fn scalar_type(&self) -> Scalar {
        match self.between(0..=9) {
            0 => self.pick(Scalar::ALL),
            1 => Scalar::I64,
            _ => self.pick(&self.palette),
        }
    }

    pub fn number_type(&self) -> Scalar {
        std::iter::repeat_with(|| self.scalar_type()).find(|ty| ty.is_number()).unwrap()
    }

    pub fn any_type(&self, depth: usize) -> Type {
        match self.between(0..=19) {
            0..=2 if depth > 0 => {
                Type::structure((0..self.between(1..=3)).map(|_| self.any_type(depth - 1)))
            }
            3..=4 if depth > 0 => Type::vector(self.any_type(depth - 1)),
            _ => self.scalar_type().into(),
        }
    }

    pub fn chance(&self, percent: usize) -> bool {
        self.between(0..=99) < percent
    }

    pub fn between(&self, range: RangeInclusive<usize>) -> usize {
        self.rng.borrow_mut().usize(range)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.between(0..=choices.len() - 1)]
    }
}
