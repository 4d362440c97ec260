//! Reading a row of a vector, in each layout. A field of several batches has one vector in each, and
//! what differs between them is looked up once for a block.

use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::Scalar;
use spelter::ir::BinaryOp::{Add, And, Le, Mul, Ne, Or, Shl, Shr, Sub};
use spelter::ir::{Op, Value};

use super::Emitter;
use super::cell::{Cell, Held, Integer, width_for};
use crate::storage::{Flags, Layout, Vector};
use crate::{Class, DataType, Error};

/// A string view holds one of up to this many bytes in itself.
const INLINE_BYTES: i64 = 12;

/// Takes one part from the layout of each vector. They are all of one kind.
macro_rules! each {
    ($vectors:expr, $kind:pat => $part:expr) => {
        $vectors
            .iter()
            .map(|vector| match &vector.layout {
                $kind => $part,
                _ => unreachable!("a source gives a field one kind of layout"),
            })
            .collect::<Vec<_>>()
    };
}

impl Emitter<'_> {
    /// A cell that is not coded.
    pub(super) fn resolve(&mut self, mut cell: Cell) -> Cell {
        while let Held::Coded(..) = cell.held {
            cell = self.decode(&cell);
        }
        cell
    }

    /// Reads the row that a coded cell names, which may be coded in turn.
    pub(super) fn decode(&mut self, cell: &Cell) -> Cell {
        let Held::Coded(code, vector) = &cell.held else { return cell.clone() };
        let key = (Arc::as_ptr(vector).addr(), code.value);
        let loaded = match self.phase.loads.get(&key) {
            Some((_, known)) => known.clone(),
            None => self.load_coded(*code, vector),
        };
        self.phase.loads.insert(key, (vector.clone(), loaded.clone()));
        let valid = self.draft.join(And, [cell.valid, loaded.valid]);
        Cell { held: loaded.held, valid, fault: cell.fault }
    }

    fn load_coded(&mut self, code: Integer, vector: &Arc<Vector>) -> Cell {
        if vector.is_empty() {
            return self.null(vector.ty());
        }
        if *vector.ty() == DataType::Bool && vector.len() <= 64 && !vector.may_be_null() {
            let is_true = |row: &usize| vector.get(*row) == crate::Value::Bool(true);
            let bits = (0..vector.len()).filter(is_true).fold(0, |bits, row| bits | 1u64 << row);
            return Cell::of(Held::Bool(self.bit_of_word(bits, vector.len(), code.value)));
        }
        let position = self.phase.cells.get(&self.schedule.position).map(Cell::value);
        let index = match self.phase.contiguous {
            _ if vector.len() == 1 => self.draft.constant(0i64),
            Some((_, row)) if position == Some(code.value) => row,
            _ => self.draft.cast(code.value, Scalar::I64),
        };
        self.load(&[vector], index)
    }

    /// Bit `index` of a word that has `count` of them.
    pub(super) fn bit_of_word(&mut self, bits: u64, count: usize, index: Value) -> Value {
        let d = &mut self.draft;
        let word = if count <= 32 { d.argument(bits as u32) } else { d.argument(bits) };
        let index = d.cast_to(index, &d.ty(word));
        let shifted = d.binary(Shr, word, index);
        let bit = d.with(And, shifted, 1);
        d.with(Ne, bit, 0)
    }

    /// Row `index`, an `i64`, of this block's vector.
    pub(super) fn load(&mut self, vectors: &[&Arc<Vector>], index: Value) -> Cell {
        let (first, valid) = (vectors[0], self.validity(vectors, index));
        let known = vectors.iter().map(|vector| vector.facts.bounds);
        let known =
            known.reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))).flatten();
        let lengths = known.unwrap_or((0, u32::MAX.into()));
        let held = match &first.layout {
            Layout::Bools(_) => {
                Held::Bool(self.flag(&each!(vectors, Layout::Bools(it) => it), index))
            }
            &Layout::Numbers { scalar, .. } => {
                let buffers = each!(vectors, Layout::Numbers { buffer, .. } => buffer);
                let stored = self.element(&buffers, scalar, index);
                let bases = each!(vectors, Layout::Numbers { base, .. } => *base);
                match first.ty.class() {
                    Class::Float(_) => Held::Float(stored),
                    _ => {
                        let bounds = known.unwrap_or(first.ty.bounds());
                        Held::Integer(self.rebased(stored, scalar, bases, bounds))
                    }
                }
            }
            Layout::Halves { .. } => {
                Held::Integer(self.halves(vectors, index, known.unwrap_or(first.ty.bounds())))
            }
            &Layout::Offsets { scalar, .. } => {
                let offsets = each!(vectors, Layout::Offsets { offsets, .. } => offsets);
                let next = self.draft.with(Add, index, 1);
                let [start, end] = [index, next].map(|at| self.element(&offsets, scalar, at));
                let base = self.address(&each!(vectors, Layout::Offsets { bytes, .. } => bytes));
                let (length, start) =
                    (self.draft.binary(Sub, end, start), self.draft.cast(start, Scalar::I64));
                let lengths = known.unwrap_or((0, scalar.integer_range().1));
                Held::Bytes {
                    address: self.draft.binary(Add, base, start),
                    length: Integer::new(length, lengths),
                }
            }
            &Layout::Even { width, .. } => {
                let base = self.address(&each!(vectors, Layout::Even { bytes, .. } => bytes));
                let start = self.draft.with(Mul, index, width as i64);
                let address = self.draft.binary(Add, base, start);
                Held::Bytes { address, length: self.number(width as i128) }
            }
            Layout::Views { .. } => self.view(vectors, index, valid, lengths),
            Layout::Spans { .. } => {
                self.draft.owners.extend(vectors.iter().map(|&it| it.clone() as _));
                let addresses = each!(vectors, Layout::Spans { addresses, .. } => addresses);
                let length = self.element(
                    &each!(vectors, Layout::Spans { lengths, .. } => lengths),
                    Scalar::I64,
                    index,
                );
                let length = Integer::new(self.draft.or_zero(valid, length), lengths);
                let address = self.element(&addresses, Scalar::I64, index);
                Held::Bytes { address: self.draft.or_zero(valid, address), length }
            }
            &Layout::Coded { scalar, ref values, .. } => {
                let stored = self.element(
                    &each!(vectors, Layout::Coded { codes, .. } => codes),
                    scalar,
                    index,
                );
                let bases = each!(vectors, Layout::Coded { base, .. } => *base);
                let code =
                    self.rebased(stored, scalar, bases, (0, values.len().max(1) as i128 - 1));
                Held::Coded(
                    Integer { value: self.draft.or_zero(valid, code.value), ..code },
                    values.clone(),
                )
            }
            Layout::Opaque(_) => {
                let why = format!("a value of type {} can only be passed on as it is", first.ty);
                Held::Bool(self.draft.fail(Error::query(why)))
            }
        };
        Cell { held, valid, fault: None }
    }

    /// An `i64` for each batch, as it is for this block's.
    fn per_batch(&mut self, numbers: Vec<i64>) -> Value {
        match self.batch {
            Some(batch) if numbers.len() > 1 => {
                let table = self.draft.table(numbers);
                self.draft.push_at(1, Op::Lookup, &[table, batch])
            }
            _ => self.draft.argument(numbers[0]),
        }
    }

    fn address(&mut self, buffers: &[&Buffer]) -> Value {
        self.draft.owners.push(Arc::new(buffers.iter().copied().cloned().collect::<Vec<_>>()));
        self.per_batch(buffers.iter().map(|it| it.as_ptr().expose_provenance() as i64).collect())
    }

    pub(super) fn element(&mut self, buffers: &[&Buffer], scalar: Scalar, index: Value) -> Value {
        if let [only] = buffers {
            let vector = self.draft.buffer(only, scalar);
            return self.draft.lookup(vector, index);
        }
        let (memory, address) = (self.draft.memory(0, scalar), self.address(buffers));
        let first = self.draft.with(Shr, address, scalar.bytes().ilog2().into());
        let at = self.draft.binary(Add, first, index);
        self.draft.lookup(memory, at)
    }

    pub(super) fn validity(&mut self, vectors: &[&Arc<Vector>], index: Value) -> Option<Value> {
        let model = vectors.iter().find_map(|vector| vector.valid.as_ref())?;
        let longest = vectors.iter().filter(|it| it.valid.is_none()).map(|it| it.len).max();
        let all = longest.map(|rows| match model {
            Flags::Bits(_) => Flags::Bits(arrow_buffer::BooleanBuffer::new_set(rows)),
            Flags::Bytes(_) => Flags::Bytes(Buffer::from_vec(vec![1u8; rows])),
        });
        let flags: Vec<&Flags> =
            vectors.iter().filter_map(|it| it.valid.as_ref().or(all.as_ref())).collect();
        Some(self.flag(&flags, index))
    }

    fn flag(&mut self, flags: &[&Flags], index: Value) -> Value {
        let parts = flags.iter().map(|flags| match flags {
            Flags::Bits(bits) => (bits.inner(), bits.offset() as i64),
            Flags::Bytes(bytes) => (bytes, 0),
        });
        let (buffers, offsets): (Vec<_>, Vec<_>) = parts.unzip();
        if let Flags::Bytes(_) = flags[0] {
            return self.element(&buffers, Scalar::Bool, index);
        }
        let offset = self.per_batch(offsets);
        let bit = self.draft.binary(Add, offset, index);
        let at = self.draft.with(Shr, bit, 3);
        let byte = self.element(&buffers, Scalar::U8, at);
        let d = &mut self.draft;
        let (byte, bit) = (d.cast(byte, Scalar::U32), d.cast(bit, Scalar::U32));
        let within = d.with(And, bit, 7);
        let shifted = d.binary(Shr, byte, within);
        let lowest = d.with(And, shifted, 1);
        d.with(Ne, lowest, 0)
    }

    fn rebased(
        &mut self,
        stored: Value,
        scalar: Scalar,
        bases: Vec<i64>,
        known: (i128, i128),
    ) -> Integer {
        let (low, high) = scalar.integer_range();
        let extremes = (bases.iter().min(), bases.iter().max());
        let [least, greatest] =
            [extremes.0, extremes.1].map(|it| it.map_or(0, |&it| i128::from(it)));
        let bounds = ((low + least).max(known.0), (high + greatest).min(known.1));
        // Sums wrap, so a base and a stored number need not fit as long as their sum does.
        let value = self.draft.cast_to(stored, &width_for(bounds));
        if (least, greatest) == (0, 0) {
            return Integer::new(value, bounds);
        }
        let base = self.per_batch(bases);
        let base = self.draft.cast_to(base, &width_for(bounds));
        Integer::new(self.draft.binary(Add, value, base), bounds)
    }

    fn halves(&mut self, vectors: &[&Arc<Vector>], index: Value, bounds: (i128, i128)) -> Integer {
        let stride = each!(vectors[..1], Layout::Halves { stride, .. } => *stride)[0];
        let (at, width) = (self.draft.with(Mul, index, stride as i64), width_for(bounds));
        let low = self.element(&each!(vectors, Layout::Halves { low, .. } => low), Scalar::I64, at);
        if width.as_scalar().is_some() {
            return Integer::new(self.draft.cast_to(low, &width), bounds);
        }
        let high =
            self.element(&each!(vectors, Layout::Halves { high, .. } => high), Scalar::I64, at);
        Integer::new(self.joined(low, high), bounds)
    }

    /// The `i128` with these halves.
    pub(super) fn joined(&mut self, low: Value, high: Value) -> Value {
        let d = &mut self.draft;
        let low = d.cast(low, Scalar::U64);
        let (low, high) = (d.push(Op::Widen, &[low]), d.push(Op::Widen, &[high]));
        let top = d.with(Shl, high, 64);
        d.binary(Or, top, low)
    }

    /// The halves of an `i128`, as `i64`s.
    pub(super) fn halved(&mut self, wide: Value) -> [Value; 2] {
        let top = self.draft.with(Shr, wide, 64);
        [wide, top].map(|half| self.draft.cast(half, Scalar::I64))
    }

    fn view(
        &mut self,
        vectors: &[&Arc<Vector>],
        index: Value,
        valid: Option<Value>,
        lengths: (i128, i128),
    ) -> Held {
        let views = each!(vectors, Layout::Views { views, .. } => views);
        let (mut starts, mut firsts) = (vec![0], Vec::new());
        for buffers in each!(vectors, Layout::Views { buffers, .. } => buffers) {
            firsts.push(starts.len() as i64);
            starts.extend(buffers.iter().map(|it| it.as_ptr().expose_provenance() as i64));
            self.draft.owners.push(Arc::new(buffers.clone()));
        }
        let head_at = self.draft.with(Mul, index, 2);
        let tail_at = self.draft.with(Add, head_at, 1);
        let [head, tail] = [head_at, tail_at].map(|at| self.element(&views, Scalar::U64, at));
        let (own, first) = (self.address(&views), self.per_batch(firsts));
        let d = &mut self.draft;
        let [length, buffer] = [head, tail].map(|word| d.with(And, word, u32::MAX.into()));
        let offset = d.with(Shr, tail, 32);
        let [length, buffer, offset] =
            [length, buffer, offset].map(|word| d.cast(word, Scalar::I64));
        let length = d.or_zero(valid, length);
        let (is_inline, within) = (d.with(Le, length, INLINE_BYTES), d.with(Mul, index, 16));
        let (inline, starts) = (d.binary(Add, own, within), d.table(starts));
        let (inline, is_outside) = (d.with(Add, inline, 4), d.not(is_inline));
        let address = d.only_if(is_outside, inline, |d| {
            let at = d.binary(Add, first, buffer);
            let start = d.lookup(starts, at);
            d.binary(Add, start, offset)
        });
        Held::Bytes { address, length: Integer::new(length, lengths) }
    }
}
