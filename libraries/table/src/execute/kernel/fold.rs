//! The monoids that combine rows: into mergers, or by key into a dictionary.
//!
//! The result is left as the kernel made it, with packed keys and with sums in parts. Terms say how
//! to read it, so that this fuses with whatever comes next.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::Buffer;
use lru::LruCache;
use spelter::ir::BinaryOp::{Add, And, Gt, Mul, Shl, Shr, Sub};
use spelter::ir::{self, Builder, BuilderType, Closed, CompileError, Monoid, Value};
use spelter::{Array, Data, Fragment, Literal, MergeOp, Scalar, Settings, Sources, Type};
use spelter_runtime::PerProcess;

use super::cell::{Cell, Held, Integer};
use super::collect::buffer_of;
use super::{Draft, Emitter};
use crate::execute::schedule::Schedule;
use crate::plan::Custom;
use crate::storage::{Batch, Facts, Flags, Layout, Vector};
use crate::term::{Column, Term};
use crate::{Class, DataType, Result};

const MAX_MONOIDS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Each takes some of a schedule's outputs, after the keys, and skips the rows where one is null.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::execute) enum Accumulator {
    /// The rows in which a bool is true.
    Count,
    /// A sum, or the least or greatest of numbers. Floats follow the rules of the IR.
    Basic(MergeOp),
    Custom(Arc<Custom>),
}

pub(in crate::execute) struct Folded {
    pub batch: Batch,
    pub columns: Vec<Column>,
    pub keys: Vec<Term>,
    /// The fields of each accumulator. A sum of integers is a `HUGEINT`.
    pub totals: Vec<Vec<Term>>,
}

/// Some neighbouring fields of a group's state, and how they are combined.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Part {
    Basic(MergeOp, Scalar),
    /// The least or greatest of 128-bit integers, as two halves.
    Wide(MergeOp),
    Custom(Arc<Custom>),
}

/// A field of the result.
struct Slot {
    value: Value,
    column: Column,
    bounds: Option<(i128, i128)>,
}

struct Folder<'a> {
    emitter: Emitter<'a>,
    keys: Vec<Slot>,
    /// The key that takes the next few bits, and how many it has.
    packed: Option<(usize, u32)>,
    parts: Vec<(Part, Vec<Slot>)>,
    has_keys: bool,
}

/// The first `keys` outputs of the schedule are the keys.
pub(in crate::execute) fn fold(
    schedule: &Schedule,
    keys: usize,
    accumulators: &[Accumulator],
    settings: &Settings,
) -> Result<Folded> {
    let emitter = Emitter::begin(schedule, settings);
    let mut folder =
        Folder { emitter, keys: Vec::new(), packed: None, parts: Vec::new(), has_keys: keys > 0 };
    let mut cells = Vec::new();
    for term in &schedule.outputs {
        cells.push(folder.emitter.plain(term));
        folder.emitter.raise(cells[cells.len() - 1].fault);
    }
    let key = |(term, cell): (&Term, &Cell)| folder.key(term.ty(), cell, keys == 1);
    let key_terms = schedule.outputs.iter().zip(&cells).take(keys).map(key).collect();
    let (mut rest, mut totals) = (&cells[keys..], Vec::new());
    for accumulator in accumulators {
        let count = if let Accumulator::Custom(custom) = accumulator {
            scalars_of(custom).len()
        } else {
            1
        };
        totals.push(
            folder.accumulate(accumulator, rest.split_off(..count).expect("each has its outputs")),
        );
    }
    if folder.parts.is_empty() {
        folder.count(None);
    }
    let (batch, columns) = folder.run(keys == 1, settings)?;
    Ok(Folded { batch, columns, keys: key_terms, totals })
}

fn scalars_of(custom: &Custom) -> Vec<Scalar> {
    custom.identity.result_type().leaves().into_iter().filter_map(Type::as_scalar).collect()
}

fn huge(number: i128) -> Term {
    Term::literal(crate::Value::Integer(number), DataType::HugeInt)
}

/// The integer whose digits of `bits` bits these are, the highest first.
fn from_digits(digits: impl Iterator<Item = Term>, bits: u32) -> Term {
    let next = |high: Term, low| {
        high.arithmetic(Mul, huge(1 << bits), DataType::HugeInt).arithmetic(
            Add,
            low,
            DataType::HugeInt,
        )
    };
    digits.reduce(next).expect("there is a digit")
}

impl Folder<'_> {
    fn slot(&self, value: Value, bounds: Option<(i128, i128)>) -> Slot {
        let ty = match self.emitter.draft.ty(value).as_scalar() {
            Some(Scalar::Bool) => DataType::Bool,
            Some(scalar) if scalar.is_float() => DataType::Float(scalar),
            Some(scalar) => DataType::Integer(scalar),
            None => DataType::Binary,
        };
        Slot { value, column: Column::new("total", ty), bounds }
    }

    fn own_key(&mut self, value: Value, bounds: Option<(i128, i128)>) -> Term {
        let slot = self.slot(value, bounds);
        self.keys.push(Slot { column: Column::new("key", slot.column.ty.clone()), ..slot });
        self.keys[self.keys.len() - 1].column.term()
    }

    /// Puts an integer from 0 to `most` in some bits of a key that it shares.
    fn pack(&mut self, digit: Value, most: u64) -> Term {
        let (bits, d) = (most.checked_ilog2().map_or(0, |top| top + 1), &mut self.emitter.draft);
        let digit = d.cast(digit, Scalar::I64);
        let (key, shift) =
            self.packed.filter(|(_, used)| used + bits < 64).unwrap_or((self.keys.len(), 0));
        if key == self.keys.len() {
            self.own_key(digit, None);
        } else {
            let count = d.argument(i64::from(shift));
            let shifted = d.binary(Shl, digit, count);
            self.keys[key].value = d.or(self.keys[key].value, shifted);
        }
        (self.packed, self.keys[key].bounds) =
            (Some((key, shift + bits)), Some((0, (1 << (shift + bits)) - 1)));
        let shifted = self.keys[key].column.term().arithmetic(
            Shr,
            Term::integer(shift.into()),
            DataType::I64,
        );
        let masked =
            shifted.arithmetic(And, Term::integer(((1u64 << bits) - 1) as i64), DataType::I64);
        masked.arithmetic(ir::BinaryOp::Min, Term::integer(most as i64), DataType::I64)
    }

    fn key(&mut self, ty: &DataType, cell: &Cell, is_alone: bool) -> Term {
        let e = &mut self.emitter;
        let key = match cell.held {
            Held::Float(float) => {
                let float = e.draft.or_zero(cell.valid, float);
                self.own_key(float, None)
            }
            Held::Bytes { address, length } => {
                e.host.0.keeps_texts.store(true, Relaxed);
                let length = Integer { value: e.draft.or_zero(cell.valid, length.value), ..length };
                let (bytes, _) = e.bytes(&Cell { held: Held::Bytes { address, length }, ..*cell });
                self.own_key(bytes, Some(length.bounds()))
            }
            _ => {
                let integer = e.integer(cell);
                let (span, value) = (
                    integer.greatest.abs_diff(integer.least),
                    e.draft.or_zero(cell.valid, integer.value),
                );
                if span < 1 << 62
                    && !(is_alone && cell.valid.is_none() && e.draft.ty(value) != Type::I128)
                {
                    let least = e.number(integer.least);
                    let [value, least] =
                        [integer.value, least.value].map(|it| e.draft.cast(it, Scalar::I64));
                    let digit = e.draft.binary(Sub, value, least);
                    let digit = e.draft.or_zero(cell.valid, digit);
                    self.pack(digit, span as u64).arithmetic(
                        Add,
                        huge(integer.least),
                        DataType::HugeInt,
                    )
                } else if e.draft.ty(value) == Type::I128 {
                    let [low, high] = e.halved(value);
                    let low = e.draft.cast(low, Scalar::U64);
                    from_digits([self.own_key(high, None), self.own_key(low, None)].into_iter(), 64)
                } else {
                    let with_nulls = (integer.least.min(0), integer.greatest.max(0));
                    let bounds = cell.valid.map_or(integer.bounds(), |_| with_nulls);
                    // As it needs no conversion, what reads it next will see its facts.
                    let mut slot = self.slot(value, Some(bounds));
                    if cell.valid.is_none() && ty.class() == Class::Integer {
                        slot.column = Column::new("key", ty.clone());
                    }
                    self.keys.push(slot);
                    self.keys[self.keys.len() - 1].column.term()
                }
            }
        };
        let key = key.convert(ty.clone());
        let Some(valid) = cell.valid else { return key };
        self.pack(valid, 1).convert(DataType::Bool).choose(key, Term::null(ty.clone()))
    }

    /// Equal totals are kept once.
    fn add(&mut self, part: Part, items: &[Value], bounds: Option<(i128, i128)>) -> Vec<Term> {
        let is_same = |(known, slots): &(Part, Vec<Slot>)| {
            *known == part && slots.iter().map(|it| &it.value).eq(items)
        };
        let at = self.parts.iter().position(is_same).unwrap_or(self.parts.len());
        if at == self.parts.len() {
            self.parts.push((part, items.iter().map(|&item| self.slot(item, bounds)).collect()));
        }
        self.parts[at].1.iter().map(|slot| slot.column.term()).collect()
    }

    fn count(&mut self, counts: Option<Value>) -> Term {
        let d = &mut self.emitter.draft;
        let item = match counts {
            Some(truth) if d.known(truth) != Some(true) => d.cast(truth, Scalar::I64),
            _ => d.constant(1i64),
        };
        let most = self.emitter.schedule.most_rows.into();
        self.add(Part::Basic(MergeOp::Add, Scalar::I64), &[item], Some((0, most))).remove(0)
    }

    fn accumulate(&mut self, accumulator: &Accumulator, cells: &[Cell]) -> Vec<Term> {
        let e = &mut self.emitter;
        let valid = e.draft.join(And, cells.iter().map(|cell| cell.valid));
        let totals = match (accumulator, cells.first().map(|cell| &cell.held)) {
            (Accumulator::Count, _) => {
                let counts = e.is_true(&cells[0]);
                return vec![self.count(Some(counts))];
            }
            (Accumulator::Custom(custom), _) => {
                let identity = e.draft.inline(&custom.identity, &[]);
                let is_struct = custom.identity.result_type().as_scalar().is_none();
                let item = |((index, cell), scalar): ((usize, &Cell), Scalar)| {
                    let (d, own) = (&mut e.draft, cell.value());
                    let (own, neutral) = (
                        d.cast(own, scalar),
                        if is_struct { d.field(identity, index) } else { identity },
                    );
                    valid.map_or(own, |valid| d.select(valid, own, neutral))
                };
                let items: Vec<_> =
                    cells.iter().enumerate().zip(scalars_of(custom)).map(item).collect();
                self.add(Part::Custom(custom.clone()), &items, None)
            }
            (&Accumulator::Basic(op), Some(&Held::Float(float))) => {
                self.basic(op, float, valid, None)
            }
            (&Accumulator::Basic(op), _) => {
                let integer = e.integer(&cells[0]);
                vec![if op == MergeOp::Add {
                    self.sum(integer, valid)
                } else {
                    self.extreme(op, integer, valid)
                }]
            }
        };
        if self.has_keys && valid.is_none() {
            return totals;
        }
        let has_any = self.count(valid).compare(Gt, Term::integer(0));
        totals
            .into_iter()
            .map(|total| has_any.clone().choose(total.clone(), Term::null(total.ty().clone())))
            .collect()
    }

    fn basic(
        &mut self,
        op: MergeOp,
        item: Value,
        valid: Option<Value>,
        bounds: Option<(i128, i128)>,
    ) -> Vec<Term> {
        let d = &mut self.emitter.draft;
        let scalar = d.ty(item).as_scalar().unwrap_or(Scalar::I64);
        let item = valid.map_or(item, |valid| {
            let neutral = d.constant(op.identity(scalar));
            d.select(valid, item, neutral)
        });
        self.add(Part::Basic(op, scalar), &[item], bounds)
    }

    /// An integer is summed in as many digits as make sure that none of their totals overflows.
    fn sum(&mut self, integer: Integer, valid: Option<Value>) -> Term {
        let rows = self.emitter.schedule.most_rows;
        let bits = if rows < 1 << 30 { 32 } else { 16 };
        let total = |(least, greatest): (i128, i128)| {
            let total =
                (least.min(0).checked_mul(rows.into())?, greatest.max(0).checked_mul(rows.into())?);
            (total.0 >= i64::MIN.into() && total.1 <= i64::MAX.into()).then_some(total)
        };
        let (mut rest, mut digits) = (integer, Vec::new());
        loop {
            let (whole, d) = (total(rest.bounds()), &mut self.emitter.draft);
            let digit = d.cast(rest.value, Scalar::I64);
            if whole.is_some() {
                digits.extend(self.basic(MergeOp::Add, digit, valid, whole));
                return from_digits(digits.into_iter().rev(), bits).convert(DataType::HugeInt);
            }
            let (digit, higher) =
                (d.with(And, digit, (1 << bits) - 1), d.with(Shr, rest.value, bits.into()));
            rest = Integer::new(higher, (rest.least >> bits, rest.greatest >> bits));
            digits.extend(self.basic(MergeOp::Add, digit, valid, total((0, (1 << bits) - 1))));
        }
    }

    fn extreme(&mut self, op: MergeOp, integer: Integer, valid: Option<Value>) -> Term {
        let e = &mut self.emitter;
        if e.draft.ty(integer.value) != Type::I128 {
            // The identity is outside these bounds, but only where the result is null.
            return self.basic(op, integer.value, valid, Some(integer.bounds())).remove(0);
        }
        let neutral = e.number(op.wide_identity()).value;
        let item =
            valid.map_or(integer.value, |valid| e.draft.select(valid, integer.value, neutral));
        let [low, high] = e.halved(item);
        let low = e.draft.cast(low, Scalar::U64);
        from_digits(self.add(Part::Wide(op), &[high, low], None).into_iter(), 64)
    }

    fn run(self, has_one_key: bool, settings: &Settings) -> Result<(Batch, Vec<Column>)> {
        let Folder { mut emitter, keys, parts, has_keys, .. } = self;
        let are_lone_rows = has_one_key && emitter.schedule.numbers_its_rows();
        let (is_sorted, d) =
            (emitter.schedule.keeps_runs_whole || are_lone_rows, &mut emitter.draft);
        let mut state = |parts: &[(Part, Vec<Slot>)]| {
            let item = d.structure(
                &parts.iter().flat_map(|it| &it.1).map(|slot| slot.value).collect::<Vec<_>>(),
            );
            Ok::<_, crate::Error>((item, monoid(parts.iter().map(|it| it.0.clone()).collect(), d)?))
        };
        let (data, _) = if has_keys {
            let ((item, monoid), values) =
                (state(&parts)?, keys.iter().map(|slot| slot.value).collect::<Vec<_>>());
            let key = if let [only] = values[..] { only } else { d.structure(&values) };
            if are_lone_rows {
                let entry = d.structure(&[key, item]);
                let sink = (BuilderType::Appender(d.ty(entry)), entry);
                emitter.end(vec![sink], |_, results| results[0], settings)?
            } else if is_sorted {
                let sink = emitter.fold_runs(key, item, monoid);
                emitter.end(vec![sink], |_, results| results[0], settings)?
            } else {
                let entry = d.structure(&[key, item]);
                let sink = (BuilderType::DictMerger(d.ty(entry), monoid), entry);
                emitter.end(vec![sink], |d, results| d.push(ir::Op::ToVec, &results), settings)?
            }
        } else {
            let states = parts.chunks(1).map(state).collect::<Result<Vec<_>>>()?;
            let sinks = states
                .into_iter()
                .map(|(item, monoid)| (BuilderType::Merger(d.ty(item), monoid), item))
                .collect();
            emitter.end(sinks, |d: &mut Draft, results| d.structure(&results), settings)?
        };
        let (len, mut layouts) =
            (if let Data::Vector(entries) = &data { entries.len() } else { 1 }, Vec::new());
        flatten(data, &mut layouts);
        let is_unique = keys.len() == 1;
        let slots = keys.into_iter().chain(parts.into_iter().flat_map(|(_, slots)| slots));
        let vector = |(index, (slot, layout)): (usize, (Slot, Layout))| {
            let facts = Facts {
                bounds: slot.bounds,
                is_unique: is_unique && index == 0,
                is_sorted: is_sorted && index == 0,
                ..Facts::default()
            };
            (
                Arc::new(Vector { ty: slot.column.ty.clone(), len, layout, valid: None, facts }),
                slot.column,
            )
        };
        let (vectors, columns) = slots.zip(layouts).enumerate().map(vector).unzip();
        Ok((Batch::new(len, vectors), columns))
    }
}

fn flatten(data: Data<'static>, layouts: &mut Vec<Layout>) {
    let (scalar, buffer) = match data {
        Data::Struct(fields) => {
            return fields.into_iter().for_each(|field| flatten(field, layouts));
        }
        Data::Vector(Array::Structs(fields)) => {
            return fields.into_iter().for_each(|it| flatten(Data::Vector(it), layouts));
        }
        Data::Vector(Array::Vectors { offsets, items }) => {
            let offsets = Buffer::from_vec(offsets.into_iter().map(|it| it as i64).collect());
            return layouts.push(Layout::Offsets {
                scalar: Scalar::I64,
                offsets,
                bytes: buffer_of(*items).1,
            });
        }
        Data::Vector(column) => buffer_of(column),
        Data::Scalar(one) => (
            one.scalar(),
            Buffer::from_vec(vec![one.bits()]).slice_with_length(0, one.scalar().bytes()),
        ),
    };
    layouts.push(match scalar {
        Scalar::Bool => Layout::Bools(Flags::Bytes(buffer)),
        _ => Layout::Numbers { scalar, buffer, base: 0 },
    });
}

/// A monoid's functions are equal only to their clones, so they are kept for the sake of the cache.
fn monoid(parts: Vec<Part>, draft: &mut Draft) -> Result<Monoid> {
    type Key = (Vec<Part>, Vec<Fragment>);
    static MONOIDS: PerProcess<Mutex<LruCache<Key, Monoid>>> =
        PerProcess::new(|| Mutex::new(LruCache::new(MAX_MONOIDS)));
    if let Part::Basic(op, _) = parts[0]
        && parts.iter().all(|part| matches!(part, Part::Basic(other, _) if *other == op))
    {
        return Ok(op.into());
    }
    let mut monoids = MONOIDS.get().lock().unwrap_or_else(PoisonError::into_inner);
    let combine = |part: &Part| match part {
        Part::Custom(custom) => Some(custom.combine.clone()),
        _ => None,
    };
    if parts.iter().filter_map(combine).all(|it| it.is_total()) {
        let made = || product_of(&parts, &mut Sources::default());
        return Ok(monoids.try_get_or_insert((parts.clone(), Vec::new()), made)?.clone());
    }
    // Its faults are shown in its text, whose place in the draft's follows from the texts before it.
    let made = product_of(&parts, &mut draft.sources)?;
    draft.fragments.extend(parts.iter().filter_map(combine));
    Ok(monoids.get_or_insert((parts, draft.fragments.clone()), || made).clone())
}

fn product_of(parts: &[Part], sources: &mut Sources) -> Result<Monoid, CompileError> {
    let (mut b, mut fields) = (Builder::default(), Vec::new());
    let spread = |b: &mut Builder, whole: Value| match b.ty(whole).fields().len() {
        0 => Ok(vec![whole]),
        count => (0..count).map(|index| b.field(whole, index)).collect(),
    };
    for part in parts {
        fields.extend(match part {
            Part::Basic(op, scalar) => vec![b.literal(op.identity(*scalar))?],
            Part::Wide(op) => {
                let neutral = op.wide_identity();
                vec![
                    b.literal((neutral >> 64) as i64)?,
                    b.literal(Literal::integer(Scalar::U64, neutral))?,
                ]
            }
            Part::Custom(custom) => {
                custom.identity.copy_into(&mut b, &[], sources).and_then(|it| spread(&mut b, it))?
            }
        });
    }
    let identity = b.push(ir::Op::Struct, &fields)?;
    let (ty, identity) = (b.ty(identity).clone(), Closed::new(b.finish(identity)?)?);
    let (mut b, mut fields) = (Builder::default(), Vec::new());
    let states = [b.param("earlier", ty.clone())?, b.param("later", ty)?];
    let (earlier, later) = (spread(&mut b, states[0])?, spread(&mut b, states[1])?);
    for part in parts {
        let (x, y) = (&earlier[fields.len()..], &later[fields.len()..]);
        fields.extend(match part {
            Part::Basic(op, _) => vec![b.binary(op.binary(), x[0], y[0])?],
            Part::Wide(op) => {
                let [x, y] = [b.push(ir::Op::Struct, &x[..2])?, b.push(ir::Op::Struct, &y[..2])?];
                let is_greater = b.binary(Gt, x, y)?;
                let choices =
                    if *op == MergeOp::Max { [is_greater, x, y] } else { [is_greater, y, x] };
                b.push(ir::Op::Select, &choices).and_then(|it| spread(&mut b, it))?
            }
            Part::Custom(custom) => {
                let args = match custom.identity.result_type().fields().len() {
                    0 => [x[0], y[0]],
                    count => {
                        [b.push(ir::Op::Struct, &x[..count])?, b.push(ir::Op::Struct, &y[..count])?]
                    }
                };
                custom
                    .combine
                    .copy_into(&mut b, &args, sources)
                    .and_then(|it| spread(&mut b, it))?
            }
        });
    }
    let combined = b.push(ir::Op::Struct, &fields)?;
    let commutes =
        parts.iter().all(|part| !matches!(part, Part::Custom(custom) if !custom.commutes));
    Ok(Monoid::Custom { combine: Closed::new(b.finish(combined)?)?, identity, commutes })
}
