//! Small programs in the IR's text form, put together from functions of a row's number.
//!
//! A [`Series`] is such a function: a stored vector, or a formula in `i` over other series. Nothing
//! runs until one is stored, so formulas fuse. Numbers and vectors are parameters, so a program is
//! compiled once, whatever it is later given.

use std::borrow::Cow;
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use spelter::{Access, Array, Column, Data, Isa, Literal, Routine, Scalar, Settings, Sources, ir};
use spelter_runtime::PerProcess;

use crate::Result;
use crate::storage::Job;

const MAX_ROUTINES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// `code!(text, a, b = value)` is a [`Code`] whose text may use the names `a` and `b`.
macro_rules! code {
    ($text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::order::series::Code::new($text)
            $(.with(stringify!($name), &code!(@ $name $(, $value)?)))*
    };
    (@ $name:ident) => { $name };
    (@ $name:ident, $value:expr) => { $value };
}

/// As [`code`], for a formula in `i`.
macro_rules! series {
    ($($code:tt)*) => { code!($($code)*).formula() };
}

/// Stored integers other than `u64` are read as `i64`.
#[derive(Clone)]
pub struct Series(Arc<Node>);

enum Node {
    Stored(Array<'static>),
    Formula(Code),
    /// Code names these three as they are, with no row.
    Whole(Array<'static>),
    Number(Literal),
    Definition(Cow<'static, str>),
}

/// An expression, and what its free names stand for.
pub struct Code {
    text: Cow<'static, str>,
    operands: Vec<(Cow<'static, str>, Series)>,
}

pub trait Operand {
    fn operand(&self) -> Series;
}

impl Operand for Series {
    fn operand(&self) -> Series {
        self.clone()
    }
}

/// A test that is absent holds for all rows.
impl Operand for Option<Series> {
    fn operand(&self) -> Series {
        self.clone().unwrap_or_else(|| series!("true"))
    }
}

impl<T: Operand> Operand for &T {
    fn operand(&self) -> Series {
        T::operand(self)
    }
}

macro_rules! numbers {
    ($($rust:ty as $passed:ty),*) => {$(
        impl Operand for $rust {
            fn operand(&self) -> Series {
                Series(Arc::new(Node::Number((*self as $passed).into())))
            }
        }
    )*};
}

numbers!(bool as bool, i64 as i64, usize as i64, u64 as u64, u32 as u64);

impl From<Column<'static>> for Series {
    fn from(column: Column<'static>) -> Series {
        Series(Arc::new(Node::Stored(Array::Scalars(column))))
    }
}

impl Series {
    /// Any expression or function that reads nothing from outside.
    pub fn definition(text: impl Into<Cow<'static, str>>) -> Series {
        Series(Arc::new(Node::Definition(text.into())))
    }

    /// Stored scalars as a vector.
    pub fn whole(&self) -> Series {
        Series(Arc::new(Node::Whole(Array::Scalars(self.column().clone()))))
    }

    pub fn is_stored(&self) -> bool {
        matches!(*self.0, Node::Stored(_))
    }

    /// # Panics
    /// If it is not stored scalars. So do the next two.
    pub fn column(&self) -> &Column<'static> {
        match &*self.0 {
            Node::Stored(Array::Scalars(column)) => column,
            _ => panic!("the series is not stored"),
        }
    }

    pub fn len(&self) -> usize {
        self.column().len()
    }

    pub fn count_at(&self, row: usize) -> usize {
        self.column().get(row).as_integer() as usize
    }

    /// # Panics
    /// If it is not a number that a program gave.
    pub fn number(&self) -> i64 {
        match &*self.0 {
            Node::Number(number) => number.as_integer() as i64,
            _ => panic!("the series is not a number"),
        }
    }

    fn of(data: Data<'static>) -> Series {
        Series(Arc::new(match data {
            Data::Scalar(number) => Node::Number(number),
            Data::Vector(array) => Node::Stored(array),
            Data::Struct(_) => unreachable!("results are taken apart first"),
        }))
    }
}

impl Code {
    pub fn new(text: impl Into<Cow<'static, str>>) -> Code {
        Code { text: text.into(), operands: Vec::new() }
    }

    pub fn with(mut self, name: impl Into<Cow<'static, str>>, operand: &impl Operand) -> Code {
        self.operands.push((name.into(), operand.operand()));
        self
    }

    pub fn formula(self) -> Series {
        Series(Arc::new(Node::Formula(self)))
    }

    /// Runs it, for a vector.
    pub fn vector(&self, settings: &Settings) -> Result<Series> {
        self.run(settings).map(Series::of)
    }

    /// Runs it, for a struct of vectors and numbers.
    pub fn fields<const N: usize>(&self, settings: &Settings) -> Result<[Series; N]> {
        let Data::Struct(fields) = self.run(settings)? else { panic!("it gave no struct") };
        let mut fields = fields.into_iter().map(Series::of);
        Ok(std::array::from_fn(|_| fields.next().expect("the struct has that many fields")))
    }

    /// Runs it on `out`, a vecmerger that all threads overwrite, whose last state it gives.
    ///
    /// # Safety
    /// It writes all `rows` and no others, and no loop writes one twice.
    pub unsafe fn written(
        &self,
        scalar: Scalar,
        rows: usize,
        settings: &Settings,
    ) -> Result<Series> {
        let mut out = Job::new(settings).allocate::<u8>(rows * scalar.bytes())?;
        let mut program = Program {
            params: format!("room: vec[{scalar}], "),
            body: format!("let out = vecmerger[{scalar}, last](room); len(result("),
            words: vec![rows as u64, out.as_mut_ptr().expose_provenance() as u64],
            access: vec![Access::InPlace],
            passed: Vec::new(),
        };
        program.code(self);
        program.body += "))";
        // SAFETY: by this function's contract. The room is new, and `self` keeps the rest alive.
        unsafe { program.run(settings) }?;
        Ok(Column::shared(scalar, Arc::new(Bytes::from(out.finish()))).into())
    }

    fn run(&self, settings: &Settings) -> Result<Data<'static>> {
        let mut program = Program::default();
        program.code(self);
        // SAFETY: nothing is in place, and `self` keeps the vectors alive.
        unsafe { program.run(settings) }
    }
}

/// A whole function, and its arguments.
#[derive(Default)]
struct Program {
    params: String,
    body: String,
    words: Vec<u64>,
    access: Vec<Access>,
    /// What each parameter stands for. One that is named twice is passed once, and so read once.
    passed: Vec<*const Node>,
}

impl Program {
    fn code(&mut self, code: &Code) {
        for (name, Series(node)) in &code.operands {
            self.body.extend(["let ", name, " = "]);
            match &**node {
                Node::Definition(text) => self.body += text,
                Node::Formula(formula) => {
                    self.body += "|i| (";
                    self.code(formula);
                    self.body += ")";
                }
                Node::Whole(_) | Node::Number(_) => {
                    let param = self.param(node);
                    _ = write!(self.body, "p{param}");
                }
                Node::Stored(array) => {
                    let is_narrow = |it: Scalar| it.is_integer() && it.bytes() < 8;
                    let widens = matches!(array, Array::Scalars(it) if is_narrow(it.scalar()));
                    let (param, cast) = (self.param(node), if widens { "i64" } else { "" });
                    _ = write!(self.body, "|i| {cast}(lookup(p{param}, i))");
                }
            }
            self.body += "; ";
        }
        self.body += &code.text;
    }

    fn param(&mut self, node: &Node) -> usize {
        if let Some(param) = self.passed.iter().position(|&passed| std::ptr::eq(passed, node)) {
            return param;
        }
        let param = self.passed.len();
        match node {
            Node::Number(number) => {
                _ = write!(self.params, "p{param}: {}, ", number.scalar());
                self.words.push(number.bits());
            }
            Node::Stored(array) | Node::Whole(array) => {
                _ = write!(self.params, "p{param}: vec[{}], ", array.element_type());
                self.words.push(array.len() as u64);
                self.addresses(array);
            }
            _ => unreachable!("only numbers and vectors are passed"),
        }
        self.access.push(Access::Checked);
        self.passed.push(node);
        param
    }

    fn addresses(&mut self, array: &Array) {
        match array {
            Array::Scalars(column) => {
                self.words.push(column.bytes().as_ptr().expose_provenance() as u64)
            }
            Array::Structs(fields) => fields.iter().for_each(|field| self.addresses(field)),
            Array::Vectors { .. } => unreachable!("no series holds vectors"),
        }
    }

    /// # Safety
    /// The vectors are still alive, and one that is in place is as [`Routine::run`] needs it.
    unsafe fn run(self, settings: &Settings) -> Result<Data<'static>> {
        let text = ["|", self.params.trim_end_matches(", "), "| ", &self.body].concat();
        let key = (text, settings.isa, settings.optimize, settings.grain);
        let found = routines().get(&key).cloned();
        let routine = match found {
            Some(routine) => routine,
            None => {
                // Only a user's monoid has checks, and a fault is shown in its line.
                let shown = key.0.contains("assert(").then(|| Sources::of_text("monoid", &key.0));
                let (function, sources) = (ir::text::parse(&key.0)?, shown.unwrap_or_default());
                let routine = Routine::compile_with(function, &self.access, sources, settings)?;
                routines().get_or_insert(key, || Arc::new(routine)).clone()
            }
        };
        // SAFETY: the words are those of the parameters, with true lengths.
        Ok(unsafe { routine.run(&self.words, settings) }?)
    }
}

type Routines = LruCache<(String, Isa, bool, Option<u64>), Arc<Routine>, FxBuildHasher>;

fn routines() -> MutexGuard<'static, Routines> {
    static ROUTINES: PerProcess<Mutex<Routines>> =
        PerProcess::new(|| Mutex::new(LruCache::with_hasher(MAX_ROUTINES, FxBuildHasher)));
    ROUTINES.get().lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn forget_routines() {
    routines().clear();
}
