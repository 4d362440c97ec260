//! Takes out of terms what lanes should not do for each row.
//!
//! | Before | After |
//! |---|---|
//! | `mode = 'MAIL'`, where `mode` is coded | Its value for each of the few strings, fetched by code |
//! | A lookup in a vector | A fetch, whose row is null if it is out of range |
//! | `x IN (..)`, with many values | A probe of an index of them |
//! | `CASE WHEN c THEN native(x) END` | A call between phases, on `CASE WHEN c THEN x END` |

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::Settings;
use spelter::ir::{BinaryOp, deeper};

use super::comprehension::{Body, Definition, Probe, Step};
use super::index::{Index, has_words};
use super::ranges::without_checks;
use super::row::evaluate;
use crate::native::{Cell, Native};
use crate::storage::{Batch, Facts, Flags, Layout, Vector};
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, ErrorKind, Result, Value};

/// A dictionary of up to this many values is not worth a kernel.
const FEW_VALUES: usize = 160;
/// So many numbers or strings are compared one by one.
const FEW_NUMBERS: usize = 24;
const FEW_STRINGS: usize = 8;

/// A vector, and the row of it that holds a column's value.
#[derive(Clone)]
pub(super) struct Level {
    pub row: Term,
    pub vector: Arc<Vector>,
}

pub(super) struct Hoister<'a> {
    pub body: Body,
    pub batches: Vec<Batch>,
    settings: &'a Settings,
    done: FxHashMap<(Term, Option<Term>), Term>,
    redefined: FxHashSet<Column>,
    /// The codes of a level, by its row and the addresses of its codes and its nulls.
    codes: FxHashMap<(Term, usize, usize), Term>,
    /// Whether a call can be made here.
    may_call: bool,
}

impl<'a> Hoister<'a> {
    pub fn new(mut body: Body, batches: Vec<Batch>, settings: &'a Settings) -> Result<Hoister<'a>> {
        let mut steps = std::mem::take(&mut body.steps);
        let (done, redefined, codes) = Default::default();
        let mut hoister =
            Hoister { body, batches, settings, done, redefined, codes, may_call: true };
        for step in &mut steps {
            match step {
                Step::Filter { term, .. } => *term = hoister.term(term)?,
                Step::Expand { run, .. } => {
                    (run.start, run.end) = (hoister.term(&run.start)?, hoister.term(&run.end)?)
                }
            }
        }
        hoister.body.steps = steps;
        Ok(hoister)
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    pub fn term(&mut self, term: &Term) -> Result<Term> {
        self.guarded(term, None)
    }

    /// The term is reached only where the guard is true.
    fn guarded(&mut self, term: &Term, guard: Option<&Term>) -> Result<Term> {
        if let Op::Column(column) = term.op() {
            return deeper(|| self.redefine(column)).map(|()| term.clone());
        }
        let key = (term.clone(), guard.filter(|_| term.may_fault()).cloned());
        if let Some(done) = self.done.get(&key).or(term.as_literal().map(|_| term)) {
            return Ok(done.clone());
        }
        let done = deeper(|| self.rewrite(term, key.1.as_ref()))?;
        self.done.insert(key, done.clone());
        Ok(done)
    }

    fn redefine(&mut self, column: &Column) -> Result<()> {
        let Some(mut definition) = self
            .redefined
            .insert(column.clone())
            .then(|| self.body.definitions.get(column).cloned())
            .flatten()
        else {
            return Ok(());
        };
        let could_call = std::mem::replace(&mut self.may_call, true);
        match &mut definition {
            Definition::Fetched { row: term, .. }
            | Definition::Probe(Probe::Rank { slot: term, .. }) => *term = self.term(term)?,
            Definition::Probe(Probe::Slot { keys, .. }) => {
                keys.iter_mut().try_for_each(|key| self.term(key).map(|it| *key = it))?
            }
            Definition::Probe(Probe::Search { run, condition }) => {
                _ = (self.term(&run.start)?, self.term(&run.end)?);
                self.may_call = false;
                *condition = self.term(condition)?;
            }
            _ => {}
        }
        self.may_call = could_call;
        self.body.definitions.insert(column.clone(), definition);
        Ok(())
    }

    fn rewrite(&mut self, term: &Term, guard: Option<&Term>) -> Result<Term> {
        if let Op::Native(native) = term.op()
            && let Some(vector) = native.looked_in()
        {
            let row = self.guarded(&term.args()[0], guard)?;
            let ends = [(BinaryOp::Ge, 0), (BinaryOp::Lt, vector.len() as i64)];
            let fits = Term::all(ends.map(|(op, end)| row.clone().compare(op, Term::integer(end))));
            let row = fits.choose(row.clone(), Term::null(row.ty().clone()));
            return Ok(self.body.fetch(native.name(), &row, vector));
        }
        if let Some(fetched) = self.on_dictionary(term)? {
            return Ok(fetched);
        }
        if let Some(plain) = without_checks(term, &self.body, &self.batches) {
            return self.guarded(&plain, guard);
        }
        let (mut args, mut reached) = (Vec::new(), guard.cloned());
        let also = |guard: &Option<Term>, test: Term| {
            Some(Term::new(Op::And, guard.clone().into_iter().chain([test]), DataType::Bool))
        };
        let is = |term: &Term, truth| term.clone().same(Term::truth(truth));
        for (at, arg) in term.args().iter().enumerate() {
            let is_then = *term.op() == Op::Case && at % 2 == 1;
            let own = if is_then && arg.may_fault() {
                also(&reached, is(&args[at - 1], true))
            } else {
                reached.clone()
            };
            args.push(self.guarded(arg, own.as_ref())?);
            reached = match term.op() {
                _ if !term.may_fault() => None,
                Op::And | Op::Or => also(&reached, is(&args[at], *term.op() == Op::Or).negated()),
                Op::Case if is_then => also(&reached, is(&args[at - 1], true).negated()),
                _ => reached,
            };
        }
        // These stop the run by themselves, so the rows that do not reach them get a null.
        let stops = matches!(term.op(), Op::Kernel(it) if !it.is_total())
            || matches!(term.op(), Op::Native(it) if it.may_fault());
        if let (true, Some(guard), Some(first)) = (stops, guard, args.first_mut()) {
            *first = guard.clone().choose(first.clone(), Term::null(first.ty().clone()));
        }
        let native = match term.op() {
            Op::Native(native) => native.clone(),
            Op::In(values) => match self.among(&args[0], values)? {
                Ok(term) => return Ok(term),
                Err(native) => native,
            },
            _ => return Ok(term.with_args(args)),
        };
        let name = native.name().to_owned();
        Ok(self.body.define(
            &name,
            term.ty().clone(),
            Definition::Call { native, args, place: term.place().cloned() },
        ))
    }

    /// A term that says whether `x` is one of the values, or else a native that does.
    fn among(&mut self, x: &Term, values: &Arc<[Value]>) -> Result<Result<Term, Native>> {
        let class = x.ty().class();
        let is_few = values.len() <= if class == Class::Bytes { FEW_STRINGS } else { FEW_NUMBERS };
        if class == Class::Integer && !is_few {
            let keys = [Arc::new(Vector::from_values(x.ty().clone(), values))];
            if has_words(&keys[0]) {
                let index =
                    Index::build(&keys, values.len(), false, self.rows() as u64, self.settings)?;
                let is_there =
                    self.body.slot(&Arc::new(index), vec![x.clone()]).is_null().negated();
                return Ok(Ok(x.clone().is_null().choose(Term::null(DataType::Bool), is_there)));
            }
        }
        if is_few || !self.may_call {
            return Ok(Ok(Term::new(Op::In(values.clone()), [x.clone()], DataType::Bool)));
        }
        let bytes = |value: &Value| match value {
            Value::Bytes(bytes) => bytes.to_vec(),
            &Value::Float(float) => canonical(float).to_le_bytes().into(),
            whole => super::row::integer(whole).to_le_bytes().into(),
        };
        let set: FxHashSet<Vec<u8>> = values.iter().map(bytes).collect();
        Ok(Err(Native::of_rows(format!("in {} values", values.len()), move |row, _| {
            Ok(Cell::Bool(with_key_bytes(row, class, |key| set.contains(key))))
        })))
    }

    /// The vectors that a column is coded into, outermost first.
    pub fn levels(&mut self, column: &Term) -> Vec<Level> {
        let (mut levels, definition) =
            (Vec::new(), column.as_column().and_then(|it| self.body.definitions.get(it)));
        let mut level = match definition {
            Some(Definition::Fetched { row, vector }) => {
                Level { row: row.clone(), vector: vector.clone() }
            }
            Some(&Definition::Field(field)) => {
                let first = Level {
                    row: self.body.position.clone(),
                    vector: self.batches[0].columns[field].clone(),
                };
                levels.extend((self.batches.len() == 1).then(|| first.clone()));
                let Some(next) = self.below(&first, Some(field)) else { return levels };
                next
            }
            _ => return levels,
        };
        loop {
            let next = self.below(&level, None);
            levels.push(level);
            let Some(next) = next else { return levels };
            level = next;
        }
    }

    /// Columns that share their codes get one term for them.
    fn below(&mut self, level: &Level, field: Option<usize>) -> Option<Level> {
        let Layout::Coded { codes, values, .. } = &level.vector.layout else { return None };
        let nulls = level.vector.valid.as_ref().map_or(0, |flags| match flags {
            Flags::Bits(bits) => bits.inner().as_ptr().addr() * 8 + bits.offset(),
            Flags::Bytes(bytes) => bytes.as_ptr().addr(),
        });
        // Of several batches, one cannot speak for the rest.
        let own = field.filter(|_| self.batches.len() > 1).unwrap_or(codes.as_ptr().addr());
        let key = (level.row.clone(), own, nulls);
        if !self.codes.contains_key(&key) {
            let code = match field {
                Some(field) => {
                    self.batches
                        .iter_mut()
                        .for_each(|batch| batch.columns.push(codes_of(&batch.columns[field])));
                    self.body.define(
                        "code",
                        DataType::I64,
                        Definition::Field(self.batches[0].columns.len() - 1),
                    )
                }
                None => self.body.fetch("code", &level.row, &codes_of(&level.vector)),
            };
            self.codes.insert(key.clone(), code);
        }
        Some(Level { row: self.codes[&key].clone(), vector: values.clone() })
    }

    /// The level that has the fewest values, if those are much fewer than the rows.
    pub fn dictionary(&mut self, column: &Term) -> Option<Level> {
        let rows = self.rows();
        self.levels(column)
            .into_iter()
            .min_by_key(|level| level.vector.len)
            .filter(|it| 2 * it.vector.len <= rows)
    }

    fn on_dictionary(&mut self, term: &Term) -> Result<Option<Term>> {
        let reads_string = *term.ty() == DataType::Bool
            || term.args().iter().any(|arg| arg.ty().class() == Class::Bytes);
        let columns =
            if reads_string && !term.is_volatile() { term.columns() } else { Default::default() };
        let &[column] = &columns[..] else { return Ok(None) };
        self.redefine(column)?;
        // A kernel may loop for ever on a value that no row brings it.
        let is_suited = column.ty.class() == Class::Bytes && !term.needs_compiling();
        let Some(level) = is_suited.then(|| self.dictionary(&column.term())).flatten() else {
            return Ok(None);
        };
        let values = match level.vector.len {
            ..=FEW_VALUES => {
                let value = |row| evaluate(term, &mut |_| Ok(level.vector.get(row)));
                let values = (0..level.vector.len).map(value).collect::<Result<Vec<_>>>();
                values.map(|values| Arc::new(Vector::from_values(term.ty().clone(), &values)))
            }
            rows => {
                let batch = Batch::new(rows, vec![level.vector]);
                super::compute(
                    &batch,
                    std::slice::from_ref(column),
                    std::slice::from_ref(term),
                    self.settings,
                )
                .map(|mut batch| batch.columns.remove(0))
            }
        };
        match values.and_then(|values| Ok((values, evaluate(term, &mut |_| Ok(Value::Null))?))) {
            // No row may have the value that it failed on.
            Err(error) if error.kind == ErrorKind::Fault => Ok(None),
            Err(error) => Err(error),
            Ok((values, of_null)) => {
                let fetched =
                    self.body.fetch(&format!("{}'s dictionary", column.name), &level.row, &values);
                let of_null =
                    (!of_null.is_null()).then(|| Term::literal(of_null, term.ty().clone()));
                Ok(Some(
                    of_null.map_or(fetched.clone(), |it| level.row.is_null().choose(it, fetched)),
                ))
            }
        }
    }
}

/// The codes of a coded vector, as integers.
pub(super) fn codes_of(vector: &Vector) -> Arc<Vector> {
    let Layout::Coded { scalar, codes, base, values } = &vector.layout else {
        unreachable!("it is coded")
    };
    Arc::new(Vector {
        ty: DataType::I64,
        len: vector.len,
        layout: Layout::Numbers { scalar: *scalar, buffer: codes.clone(), base: *base },
        valid: vector.valid.clone(),
        facts: Facts { bounds: Some((0, values.len.max(1) as i128 - 1)), ..Facts::default() },
    })
}

/// The zeros have the same bits, and so do all NaNs.
fn canonical(float: f64) -> u64 {
    if float.is_nan() { f64::NAN } else { float + 0.0 }.to_bits()
}

/// Gives `read` bytes that are equal just if the row's one argument is.
#[inline]
fn with_key_bytes<R>(row: crate::native::Row, class: Class, read: impl FnOnce(&[u8]) -> R) -> R {
    match class {
        Class::Bytes => read(row.bytes(0)),
        Class::Float(_) => read(&canonical(row.float(0)).to_le_bytes()),
        _ => read(&row.wide(0).to_le_bytes()),
    }
}

/// A `BIGINT` that is equal for equal keys, and that no one can foretell.
pub(super) fn hash_of(key: Term) -> Term {
    static SEED: std::sync::LazyLock<u64> =
        std::sync::LazyLock::new(|| RandomState::new().hash_one(0));
    hash_named("hash", key, *SEED)
}

/// The same in each run, so that the order of rows repeats.
pub(super) fn seeded_hash(key: Term, seed: u64) -> Term {
    hash_named(&format!("hash_{seed}"), key, seed)
}

fn hash_named(name: &str, key: Term, seed: u64) -> Term {
    let (class, hasher) = (key.ty().class(), foldhash::fast::FixedState::with_seed(seed));
    let hash = Native::of_rows(name, move |row, _| {
        Ok(Cell::Integer((with_key_bytes(row, class, |key| hasher.hash_one(key)) as i64).into()))
    });
    Term::new(Op::Native(hash), [key], DataType::I64)
}
