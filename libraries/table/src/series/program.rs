//! Code as one function with parameters, compiled once for each text.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;
use spelter::{Access, Array, Data, Isa, Routine, Scalar, Settings, Sources, ir};
use spelter_runtime::PerProcess;

use super::{Code, Node, Series};
use crate::Result;

const MAX_ROUTINES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A whole function, and its arguments, which the code that it borrows keeps alive.
#[derive(Default)]
pub(super) struct Program<'a> {
    params: String,
    body: String,
    pub words: Vec<u64>,
    access: Vec<Access>,
    /// What each parameter stands for. One that is named twice is passed once, and so read once.
    passed: Vec<&'a Node>,
}

impl<'a> Program<'a> {
    pub fn of(code: &'a Code) -> Program<'a> {
        let mut program = Program::default();
        program.code(code);
        program
    }

    pub fn text(&self) -> String {
        ["|", self.params.trim_end_matches(", "), "| ", &self.body].concat()
    }

    fn code(&mut self, code: &'a Code) {
        for (name, Series(node)) in &code.operands {
            self.body.extend(["let ", name, " = "]);
            match &**node {
                Node::Definition(text) => self.body += text,
                Node::Formula(params, formula) => {
                    self.body.extend(["|", params, "| ("]);
                    self.code(formula);
                    self.body += ")";
                }
                Node::Whole(..) | Node::Room(..) | Node::Number(_) => {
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

    fn param(&mut self, node: &'a Node) -> usize {
        if let Some(param) = self.passed.iter().position(|&passed| std::ptr::eq(passed, node)) {
            return param;
        }
        let param = self.passed.len();
        match node {
            Node::Number(number) => {
                _ = write!(self.params, "p{param}: {}, ", number.scalar());
                self.words.push(number.bits());
            }
            Node::Room(room, _) => {
                _ = write!(self.params, "p{param}: vec[{}], ", room.scalar());
                self.words.extend([room.len() as u64, room.address()]);
            }
            Node::Stored(array) | Node::Whole(array, _) => {
                _ = write!(self.params, "p{param}: vec[{}], ", array.element_type());
                self.words.push(array.len() as u64);
                self.addresses(array);
            }
            _ => unreachable!("only numbers and vectors are passed"),
        }
        self.access.push(match node {
            Node::Whole(_, access) | Node::Room(_, access) => *access,
            _ => Access::Checked,
        });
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

    pub fn run(self, settings: &Settings) -> Result<Data<'static>> {
        let routine = routine(self.text(), self.access, settings)?;
        // SAFETY: the words are those of the parameters, with true lengths. Whoever made one that is
        // trusted or in place has vouched for its use.
        Ok(unsafe { routine.run(&self.words, settings) }?)
    }
}

/// Code that is ready to run again and again, with `N` numbers given each time.
pub struct Prepared<const N: usize> {
    routine: Arc<Routine>,
    /// Those after the numbers.
    words: Vec<u64>,
    _owner: Code,
}

impl Code {
    /// Each of `names` is an `i64` in the code's text.
    pub fn prepared<const N: usize>(
        self,
        names: [&str; N],
        settings: &Settings,
    ) -> Result<Prepared<N>> {
        let mut program = Program::of(&self);
        program.params.insert_str(0, &names.map(|name| format!("{name}: i64, ")).concat());
        let (text, Program { words, access, .. }) = (program.text(), program);
        let routine = routine(text, [&[Access::Checked; N], &access[..]].concat(), settings)?;
        Ok(Prepared { routine, words, _owner: self })
    }
}

impl<const N: usize> Prepared<N> {
    /// Runs it, for a vector or a number.
    pub fn run(&self, numbers: [usize; N], settings: &Settings) -> Result<Series> {
        let words = [&numbers.map(|it| it as u64), &self.words[..]].concat();
        // SAFETY: as in `Program::run`; the code that it owns keeps the vectors alive.
        Ok(Series::of(unsafe { self.routine.run(&words, settings) }?))
    }
}

/// A whole function, compiled once for each text. It suits a caller that runs it very often.
pub(crate) fn routine(
    text: String,
    access: Vec<Access>,
    settings: &Settings,
) -> Result<Arc<Routine>> {
    let key = (text, access, settings.isa, settings.optimize, settings.grain);
    if let Some(routine) = routines().get(&key) {
        return Ok(routine.clone());
    }
    // Only a user's function has asserts or comments, and a fault is shown in its line.
    let is_shown = key.0.contains("assert(") || key.0.contains('#');
    let shown = is_shown.then(|| Sources::of_text("function", &key.0));
    let (function, sources) = (ir::text::parse(&key.0)?, shown.unwrap_or_default());
    let routine = Routine::compile_with(function, &key.1, sources, settings)?;
    Ok(routines().get_or_insert(key, || Arc::new(routine)).clone())
}

type Routines =
    LruCache<(String, Vec<Access>, Isa, bool, Option<u64>), Arc<Routine>, FxBuildHasher>;

fn routines() -> MutexGuard<'static, Routines> {
    static ROUTINES: PerProcess<Mutex<Routines>> =
        PerProcess::new(|| Mutex::new(LruCache::with_hasher(MAX_ROUTINES, FxBuildHasher)));
    ROUTINES.get().lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn forget_routines() {
    routines().clear();
}
