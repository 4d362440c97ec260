//! Small programs in the IR's text form, put together from functions of a row's number.
//!
//! A [`Series`] is such a function: a stored vector, or a formula in `i` over other series. Nothing
//! runs until one is stored, so formulas fuse. Numbers and vectors are parameters, so a program is
//! compiled once, whatever it is later given.

mod loops;
mod program;
mod room;

use std::borrow::Cow;
use std::sync::Arc;

use spelter::{Access, Array, Column, Data, Literal, Scalar, Settings};

use crate::Result;
use crate::storage::Job;
pub use loops::FEW_ROWS;
pub use program::Prepared;
use program::Program;
pub(crate) use program::{forget_routines, routine};
pub use room::Room;

/// `code!(text, a, b = value)` is a [`Code`] whose text may use the names `a` and `b`.
#[macro_export]
macro_rules! code {
    ($text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::series::Code::new($text)
            $(.with(stringify!($name), &$crate::code!(@ $name $(, $value)?)))*
    };
    (@ $name:ident) => { $name };
    (@ $name:ident, $value:expr) => { $value };
}

/// As [`code`], for a formula in `i`.
#[macro_export]
macro_rules! series {
    ($($code:tt)*) => { $crate::code!($($code)*).formula() };
}

/// Stored integers other than `u64` are read as `i64`.
#[derive(Clone)]
pub struct Series(Arc<Node>);

enum Node {
    Stored(Array<'static>),
    /// Its parameters, and its body.
    Formula(&'static str, Code),
    /// Code names the rest as they are, with no row.
    Whole(Array<'static>, Access),
    Room(Room, Access),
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

numbers!(bool as bool, i64 as i64, usize as i64, u64 as u64, u32 as u64, f64 as f64);

impl Operand for Literal {
    fn operand(&self) -> Series {
        Series(Arc::new(Node::Number(*self)))
    }
}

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
        Series(Arc::new(Node::Whole(Array::Scalars(self.column().clone()), Access::Checked)))
    }

    /// As [`Self::whole`], but no index is checked.
    ///
    /// # Safety
    /// Every `lookup` in it that runs, in any code that is given it, is in range.
    pub unsafe fn trusted(&self) -> Series {
        Series(Arc::new(Node::Whole(Array::Scalars(self.column().clone()), Access::InRange)))
    }

    /// Whether it has a clone, or code holds it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn is_stored(&self) -> bool {
        matches!(*self.0, Node::Stored(_))
    }

    /// # Panics
    /// If it is not stored scalars. So do the next three.
    pub fn column(&self) -> &Column<'static> {
        match &*self.0 {
            Node::Stored(Array::Scalars(column)) => column,
            _ => panic!("the series is not stored"),
        }
    }

    pub fn len(&self) -> usize {
        self.column().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn count_at(&self, row: usize) -> usize {
        self.column().get(row).as_integer() as usize
    }

    /// # Panics
    /// If it is not a number that a program gave. So does the next.
    pub fn literal(&self) -> Literal {
        match &*self.0 {
            Node::Number(number) => *number,
            _ => panic!("the series is not a number"),
        }
    }

    pub fn number(&self) -> i64 {
        self.literal().as_integer() as i64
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
        self.function("i")
    }

    /// A function of `params`, such as `"a, b"`, for other code to call.
    pub fn function(self, params: &'static str) -> Series {
        Series(Arc::new(Node::Formula(params, self)))
    }

    /// The program that would run, in the text form.
    pub fn text(&self) -> String {
        Program::of(self).text()
    }

    /// Its text and its arguments. Two that agree in them do the same, while both are alive.
    pub fn identity(&self) -> (String, Vec<u64>) {
        let program = Program::of(self);
        (program.text(), program.words)
    }

    /// Runs it, for a vector or a number.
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
        self,
        scalar: Scalar,
        rows: usize,
        settings: &Settings,
    ) -> Result<Series> {
        let room = Room::new(scalar, rows, &Job::new(settings))?;
        let text = format!("let out = vecmerger[{scalar}, last](room); len(result({}))", self.text);
        // SAFETY: by this function's contract, and nothing else has the room.
        let in_place = unsafe { room.in_place() };
        Code { text: text.into(), ..self }.with("room", &in_place).run(settings)?;
        // SAFETY: the one code that writes it has run.
        Ok(unsafe { room.finish() })
    }

    fn run(&self, settings: &Settings) -> Result<Data<'static>> {
        Program::of(self).run(settings)
    }
}
