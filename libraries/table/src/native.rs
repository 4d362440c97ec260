//! Functions that are compiled ahead of time, such as those on strings. A kernel calls one for a
//! whole block of rows, never for each.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use spelter::Settings;

use crate::algebra::Algebra;
use crate::functions::settled;
use crate::storage::Vector;
use crate::term::{Op, Term};
use crate::wire::Origin;
use crate::{Class, DataType, Result, Value};

type Body = dyn Fn(&Arguments, &mut Results) -> Result<()> + Send + Sync;

/// It is not called on a row that has a null argument, which gives null. Natives of one name are
/// equal, so a name has to spell out whatever the body captures, as `like '%a%'` does.
#[derive(Clone)]
pub struct Native {
    pub(crate) name: Arc<str>,
    pub(crate) origin: Option<Arc<Origin>>,
    body: Arc<Body>,
    may_fault: bool,
    is_volatile: bool,
    algebra: Option<Algebra>,
    /// What a [lookup](Vector::lookup) reads. Kernels fetch from it, and make no call.
    looked_in: Option<Arc<Vector>>,
}

/// What a native gives for one row, of the class of its term.
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// Some part of an argument.
    Part(&'a [u8]),
    /// The bytes that were added to the text during this row.
    Written,
}

impl Native {
    /// `body` sets the result of each live row that is not to be null.
    pub fn of_blocks(
        name: impl Into<Arc<str>>,
        body: impl Fn(&Arguments, &mut Results) -> Result<()> + Send + Sync + 'static,
    ) -> Native {
        let (name, origin, body) = (name.into(), Origin::current(), Arc::new(body));
        Native {
            name,
            origin,
            body,
            may_fault: false,
            is_volatile: false,
            algebra: None,
            looked_in: None,
        }
    }

    /// `body` gets each live row, and a text that it may add to but not otherwise change.
    pub fn of_rows(
        name: impl Into<Arc<str>>,
        body: impl for<'a> Fn(Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
    ) -> Native {
        Native::of_blocks(name, move |arguments, results| {
            for row in arguments.live_rows() {
                let cell = body(row, &mut results.text)?;
                results.set(row.index, cell);
            }
            Ok(())
        })
    }

    /// Says that the body can give an error.
    pub fn faulting(self) -> Native {
        Native { may_fault: true, ..self }
    }

    /// Says that the body can give another result each time. Two calls then need two names.
    pub fn volatile(self) -> Native {
        Native { is_volatile: true, ..self }
    }

    /// Says which operation on vectors and matrices the body does.
    pub(crate) fn being(self, op: Algebra) -> Native {
        Native { algebra: Some(op), ..self }
    }

    pub(crate) fn algebra(&self) -> Option<Algebra> {
        self.algebra
    }

    pub(crate) fn looked_in(&self) -> Option<&Arc<Vector>> {
        self.looked_in.as_ref()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn may_fault(&self) -> bool {
        self.may_fault
    }

    pub fn is_volatile(&self) -> bool {
        self.is_volatile
    }

    pub(crate) fn call(&self, arguments: &Arguments, results: &mut Results) -> Result<()> {
        (self.body)(arguments, results)
    }

    /// The result, of type `ty`, for one row.
    pub fn apply(&self, args: &[&Value], ty: &DataType) -> Result<Value> {
        if let Some(vector) = &self.looked_in {
            let row = args[0].as_integer().filter(|row| (0..vector.len() as i128).contains(row));
            return Ok(row.map_or(Value::Null, |row| vector.get(row as usize)));
        }
        let words = |arg: &&Value| match arg {
            Value::Null => [0, 0],
            Value::Bool(truth) => [(*truth).into(), 0],
            Value::Integer(integer) => [*integer as i64, (integer >> 64) as i64],
            Value::Float(float) => [float.to_bits() as i64, 0],
            Value::Bytes(bytes) => [bytes.as_ptr().expose_provenance() as i64, bytes.len() as i64],
        };
        let words: Vec<[i64; 2]> = args.iter().map(words).collect();
        let columns: Vec<Words> = (words.iter().zip(args))
            .map(|(words, arg)| Words {
                first: &words[..1],
                second: &words[1..],
                is_bytes: matches!(arg, Value::Bytes(_)),
            })
            .collect();
        let live = [!args.iter().any(|arg| arg.is_null())];
        let mut results = Results::default();
        results.begin(1);
        self.call(&Arguments { columns: &columns, live: &live, settings: None }, &mut results)?;
        let (first, second) = (results.first[0], results.second[0]);
        Ok(match ty.class() {
            _ if !results.valid[0] => Value::Null,
            Class::Bool => Value::Bool(first != 0),
            Class::Float(_) => Value::Float(f64::from_bits(first as u64)),
            Class::Bytes if results.written.is_empty() => {
                // SAFETY: it is part of an argument, or static.
                Value::Bytes(unsafe { bytes_at(first, second) }.into())
            }
            Class::Bytes => Value::Bytes(results.text[first as usize..][..second as usize].into()),
            _ => Value::Integer(joined(first, second)),
        })
    }
}

impl Vector {
    /// Its value at an integer, or null if there is no such row. It costs what a join on a row's
    /// number does, but stays a term.
    pub fn lookup(self: &Arc<Self>, name: &str, row: Term) -> Term {
        let refusal = |_: &Arguments, _: &mut Results| unreachable!("a lookup is never called");
        let native = Native { looked_in: Some(self.clone()), ..Native::of_blocks(name, refusal) };
        settled(Term::new(Op::Native(native), [row], self.ty().clone()))
    }
}

/// One argument, for each row: a bool, the bits of an `f64`, the halves of an integer, or the
/// address and length of some bytes. `second` is empty if `first` says it all.
#[derive(Clone, Copy)]
pub(crate) struct Words<'a> {
    pub first: &'a [i64],
    pub second: &'a [i64],
    /// Promises that each live row's bytes can be read for `'a`.
    pub is_bytes: bool,
}

/// A block of rows.
pub struct Arguments<'a> {
    pub(crate) columns: &'a [Words<'a>],
    pub(crate) live: &'a [bool],
    /// Those of the run, unless this is for a constant or a sample.
    pub(crate) settings: Option<&'a Settings>,
}

impl<'a> Arguments<'a> {
    #[inline]
    pub fn live_rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let columns = self.columns;
        let live = self.live.iter().enumerate().filter(|(_, is_live)| **is_live);
        live.map(move |(index, _)| Row { columns, index })
    }
}

/// A row with no null argument. Each method takes the position of an argument of its class.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    columns: &'a [Words<'a>],
    index: usize,
}

impl<'a> Row<'a> {
    /// Its number within the block.
    pub fn index(self) -> usize {
        self.index
    }

    pub fn arity(self) -> usize {
        self.columns.len()
    }

    /// Whether another row of the block has the same number, or the very same bytes.
    #[inline]
    pub(crate) fn has_same(self, other: Row, arg: usize) -> bool {
        let Words { first, second, .. } = self.columns[arg];
        first[self.index] == first[other.index] && second.get(self.index) == second.get(other.index)
    }

    /// A bool, or an integer whose type fits.
    #[inline]
    pub fn integer(self, arg: usize) -> i64 {
        self.columns[arg].first[self.index]
    }

    #[inline]
    pub fn wide(self, arg: usize) -> i128 {
        let low = self.integer(arg);
        joined(low, self.columns[arg].second.get(self.index).map_or(low >> 63, |high| *high))
    }

    #[inline]
    pub fn float(self, arg: usize) -> f64 {
        f64::from_bits(self.integer(arg) as u64)
    }

    #[inline]
    pub fn bytes(self, arg: usize) -> &'a [u8] {
        let words = &self.columns[arg];
        assert!(words.is_bytes, "argument {arg} is not a string");
        // SAFETY: the row is live, so `is_bytes` promises it.
        unsafe { bytes_at(words.first[self.index], words.second[self.index]) }
    }

    /// For a `VARCHAR`. It checks the bytes, so [`Self::bytes`] is quicker where that will do.
    #[inline]
    pub fn text(self, arg: usize) -> Result<&'a str> {
        str::from_utf8(self.bytes(arg)).map_err(|_| crate::Error::data("a string is not UTF-8"))
    }
}

/// The results of a block, as [`Words`]. They begin as nulls.
#[derive(Default)]
pub struct Results {
    pub(crate) first: Vec<i64>,
    pub(crate) second: Vec<i64>,
    pub(crate) valid: Vec<bool>,
    /// What [`Cell::Written`] takes its bytes from.
    pub text: Vec<u8>,
    /// The rows whose first word is an offset in the text, and not yet an address.
    pub(crate) written: Vec<u32>,
    taken: usize,
}

impl Results {
    pub(crate) fn begin(&mut self, rows: usize) {
        for words in [&mut self.first, &mut self.second] {
            words.clear();
            words.resize(rows, 0);
        }
        self.valid.clear();
        self.valid.resize(rows, false);
        self.text.clear();
        self.written.clear();
        self.taken = 0;
    }

    /// A [part](Cell::Part) has to be of an argument.
    #[inline]
    pub(crate) fn set(&mut self, row: usize, cell: Cell) {
        let start = std::mem::replace(&mut self.taken, self.text.len());
        (self.first[row], self.second[row]) = match cell {
            Cell::Null => return,
            Cell::Bool(truth) => (truth.into(), 0),
            Cell::Integer(integer) => (integer as i64, (integer >> 64) as i64),
            Cell::Float(float) => (float.to_bits() as i64, 0),
            Cell::Part(bytes) => (bytes.as_ptr().expose_provenance() as i64, bytes.len() as i64),
            Cell::Written => {
                self.written.push(row as u32);
                (start as i64, (self.text.len() - start) as i64)
            }
        };
        self.valid[row] = true;
    }

    /// Gives a row the result of the live row before it.
    pub(crate) fn repeat(&mut self, before: usize, row: usize) {
        (self.first[row], self.second[row]) = (self.first[before], self.second[before]);
        self.valid[row] = self.valid[before];
        if self.written.last() == Some(&(before as u32)) {
            self.written.push(row as u32);
        }
    }
}

fn joined(low: i64, high: i64) -> i128 {
    i128::from(high) << 64 | i128::from(low as u64)
}

/// # Safety
/// Unless there are none, these bytes are initialised and unchanged for `'a`.
#[inline]
pub(crate) unsafe fn bytes_at<'a>(address: i64, length: i64) -> &'a [u8] {
    if length == 0 {
        return &[];
    }
    let start = std::ptr::with_exposed_provenance(address as usize);
    // SAFETY: by this function's contract.
    unsafe { std::slice::from_raw_parts(start, length as usize) }
}

impl PartialEq for Native {
    fn eq(&self, other: &Native) -> bool {
        self.name == other.name
            && self.looked_in().map(Arc::as_ptr) == other.looked_in().map(Arc::as_ptr)
    }
}

impl Eq for Native {}

impl Hash for Native {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Native {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}
