//! Loads and stores: contiguous, masked, gathered and compressed.
//!
//! A bool is a byte in memory and a mask in registers.

use spelter_ir::Scalar;
use spelter_runtime::MAX_LANES;

use super::{Emitter, Form, Val};
use crate::Isa;
use crate::lir::{Access, Kind, Op, Shift, Ty};

/// Elements in memory: those at `base` from number `index` on, moved by some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Place<'e> {
    pub(super) base: Val<'e>,
    pub(super) index: Val<'e>,
    offset: i32,
}

impl Emitter {
    /// Memory of the function's own.
    pub fn scratch(&self, bytes: usize) -> Place<'_> {
        let offset = {
            let used = &mut self.lir.borrow_mut().function.scratch_bytes;
            std::mem::replace(used, *used + bytes.next_multiple_of(16) as u32)
        };
        self.scratch_at(offset as i32)
    }

    /// Memory of the function's own that starts on a cache line.
    pub fn aligned_scratch(&self, bytes: usize) -> Place<'_> {
        ((self.scratch(bytes + 48).address() + 48) & !63).place()
    }

    fn scratch_at(&self, offset: i32) -> Place<'_> {
        Place { offset, ..self.pure(Op::Scratch, Kind::I64, Form::Scalar, &[]).place() }
    }

    /// Room for three values, shared by all who need it only for a moment.
    pub(super) fn spill_area(&self) -> Place<'_> {
        let offset =
            self.spill_area.get().unwrap_or_else(|| self.scratch(3 * MAX_LANES * 8).offset);
        self.spill_area.set(Some(offset));
        self.scratch_at(offset)
    }
}

pub(super) fn from_memory(element: Scalar, loaded: Val) -> Val {
    if element == Scalar::Bool { loaded.ne(0) } else { loaded }
}

pub(super) fn to_memory(value: Val) -> Val {
    if value.kind.is_mask() { value.zero_or_one(Kind::I32) } else { value }
}

impl<'e> Val<'e> {
    /// What this word points to.
    pub fn place(self) -> Place<'e> {
        self.at(self.e.word(0))
    }

    /// The elements from number `index` on, of the column that this word points to.
    pub fn at(self, index: Val<'e>) -> Place<'e> {
        Place { base: self, index, offset: 0 }
    }

    /// The word at this address, which another thread may write.
    pub fn poll(self) -> Val<'e> {
        self.e.pinned(Op::Poll, Kind::I64, Form::Scalar, &[self])
    }

    /// For each row where `mask` is true, element `index` of the column that this points to.
    /// No other memory is read, beyond the aligned four bytes around a narrower element.
    pub fn gather(self, element: Scalar, index: Val<'e>, mask: Val<'e>) -> Val<'e> {
        let (e, size) = (self.e, element.bytes() as i64);
        let loaded = if e.isa.is_wide() && size < 4 {
            let address = self + index * size;
            let four = e.word(0).gather_scaled(Scalar::I32, address & !3, 1, mask);
            let low = four.shift_by(Shift::Right, (address.narrow() & 3) << 3);
            low.wrap(if element == Scalar::Bool { Scalar::U8 } else { element })
        } else if self.form.varies() {
            e.word(0).gather_scaled(element, self + index * size, 1, mask)
        } else {
            self.first().gather_scaled(element, index, size as u8, mask)
        };
        from_memory(element, loaded)
    }

    /// For every row, the element of 32 or 64 bits that the row's `index` in `list` names in the
    /// column that this word points to. Wide x86 only, where a load widens an index to a whole word.
    pub fn gather_listed(self, element: Scalar, list: Place<'e>, index: Scalar) -> Val<'e> {
        let (e, kind) = (self.e, Kind::of(element));
        let (lanes, numbers) = (e.lanes(kind), if kind.is_long() { Kind::I64 } else { Kind::I32 });
        let level = |bit| (e.iota(numbers).single() & 1i64 << bit).ne(0).reg();
        let masks: Vec<_> = (0..lanes.ilog2()).map(level).collect();
        e.build(kind, Form::Varying, |lir, ty, part| {
            // Each lane is blended in as soon as it can be, so that few registers are taken.
            let mut pending = Vec::new();
            for lane in 0..lanes {
                let own = list.offset((part * lanes + lane) * index.bytes());
                let load = Op::Load(Access { element: index, offset: own.offset });
                let at = lir.pinned(load, Ty::WORD, &[list.base.reg(), list.index.reg()]);
                let splat = Op::LoadSplat(Access { element, offset: 0 });
                let mut blend = lir.pinned(splat, ty, &[self.reg(), at]);
                for &mask in &masks[..lane.trailing_ones() as usize] {
                    let earlier = pending.pop().expect("each bit of the lane left one");
                    blend = lir.pure(Op::Select, ty, &[mask, blend, earlier]);
                }
                pending.push(blend);
            }
            pending[0]
        })
    }

    fn gather_scaled(self, element: Scalar, index: Val<'e>, scale: u8, mask: Val<'e>) -> Val<'e> {
        let (kind, mask) = (Kind::of(element), mask.mask_for(Kind::I64));
        let narrows_mask = self.e.isa == Isa::Avx2 && !kind.is_long();
        self.e.build(kind, Form::Varying, |lir, ty, part| {
            let mut gather = |part| {
                let narrow = Ty { kind: Kind::M32, vector: true };
                let mask = if narrows_mask {
                    lir.pure(Op::Narrow, narrow, &[mask.part(part); 2])
                } else {
                    mask.part(part)
                };
                lir.pinned(Op::Gather { element, scale }, ty, &[self.reg(), index.part(part), mask])
            };
            if kind.is_long() {
                return gather(part);
            }
            let halves = [gather(2 * part), gather(2 * part + 1)];
            lir.pure(Op::Concatenate, ty, &halves)
        })
    }

    /// Asks for the cache line `distance` bytes past the address of every `step`th row.
    pub fn prefetch_each(self, step: usize, distance: usize) {
        let area = self.e.spill_area();
        area.store(Scalar::I64, self.spread());
        (0..self.e.rows()).step_by(step).for_each(|row| {
            area.word(row).load_word().place().offset(distance).prefetch_line(Scalar::U8)
        });
    }

    /// The low bits of these integers that `scalar` has, extended as that type is.
    pub fn wrap(self, scalar: Scalar) -> Val<'e> {
        match 32u32.saturating_sub(scalar.bits()) {
            0 => self,
            unused if scalar.is_signed() => (self << unused).signed_shr(unused),
            unused => self & i64::from(u32::MAX >> unused),
        }
    }
}

impl<'e> Place<'e> {
    pub fn offset(self, bytes: usize) -> Place<'e> {
        self.moved(bytes as i64)
    }

    pub(super) fn moved(self, bytes: i64) -> Place<'e> {
        Place { offset: self.offset + bytes as i32, ..self }
    }

    /// The place `index` words on.
    pub fn word(self, index: usize) -> Place<'e> {
        self.offset(8 * index)
    }

    /// The same column from element `index` on.
    pub fn at(self, index: Val<'e>) -> Place<'e> {
        Place { index, ..self }
    }

    /// The address of the column's first element.
    pub fn address(self) -> Val<'e> {
        self.base + i64::from(self.offset)
    }

    pub(super) fn access(self, element: Scalar, part: usize) -> Access {
        let rows_before = part * self.base.e.lanes(Kind::of(element));
        Access { element, offset: self.offset + (rows_before * element.bytes()) as i32 }
    }

    pub fn load_word(self) -> Val<'e> {
        self.load_as(Scalar::I64, Form::Scalar)
    }

    /// One element for each row.
    pub fn load(self, element: Scalar) -> Val<'e> {
        self.load_as(element, self.base.e.varying())
    }

    /// One register's worth of whole lanes.
    pub fn load_register(self, kind: Kind) -> Val<'e> {
        self.load_as(kind.storage(), Form::Single)
    }

    pub(super) fn load_as(self, element: Scalar, form: Form) -> Val<'e> {
        let args = [self.base.reg(), self.index.reg()];
        let loaded = self.base.e.build(Kind::of(element), form, |lir, ty, part| {
            lir.pinned(Op::Load(self.access(element, part)), ty, &args)
        });
        from_memory(element, loaded)
    }

    /// The first element, for every row.
    pub fn load_uniform(self, element: Scalar) -> Val<'e> {
        let (e, kind) = (self.base.e, Kind::of(element));
        // An `I64` goes by way of a word, as it is often wanted for an address.
        if e.has_lanes() && element.bytes() >= 4 && kind != Kind::I64 {
            return self.load_splat(element);
        }
        let stored = if element == Scalar::Bool { Scalar::U8 } else { element };
        from_memory(element, self.load_as(stored, Form::Scalar).splat())
    }

    pub(super) fn load_splat(self, element: Scalar) -> Val<'e> {
        let (op, args) = (Op::LoadSplat(self.access(element, 0)), [self.base, self.index]);
        self.base.e.pinned(op, Kind::of(element), Form::Uniform, &args)
    }

    /// Whether [`Self::load_masked`] exists for this type.
    pub fn masks_loads(self, element: Scalar) -> bool {
        let isa = self.base.e.isa;
        isa == Isa::Avx512 || isa == Isa::Avx2 && element.bytes() >= 4
    }

    /// One element for each row where `mask` is true. No other memory is read.
    pub fn load_masked(self, element: Scalar, mask: Val<'e>) -> Val<'e> {
        let kind = Kind::of(element);
        let mask = mask.mask_for(kind);
        let loaded = self.base.e.build(kind, Form::Varying, |lir, ty, part| {
            lir.pinned(
                Op::LoadMasked(self.access(element, part)),
                ty,
                &[self.base.reg(), self.index.reg(), mask.part(part)],
            )
        });
        from_memory(element, loaded)
    }

    /// Stores a scalar, or one register's worth of a uniform value, or an element for each row.
    pub fn store(self, element: Scalar, value: Val<'e>) {
        self.store_as(element, value, false);
    }

    /// With `streaming`, the place must be aligned to a whole register of elements.
    pub fn store_as(self, element: Scalar, value: Val<'e>, streaming: bool) {
        for (part, value) in to_memory(value).registers().enumerate() {
            let op = Op::Store { access: self.access(element, part), streaming };
            self.base.e.lir.borrow_mut().pinned(
                op,
                Ty::WORD,
                &[self.base.reg(), self.index.reg(), value.reg()],
            );
        }
    }

    /// Stores the rows where `mask` is true one after another. It may write a register's worth
    /// of elements past them.
    pub fn store_compressed(mut self, element: Scalar, value: Val<'e>, mask: Val<'e>) {
        let (e, value) = (self.base.e, to_memory(value).spread());
        for (value, mask) in value.registers().zip(mask.mask_for(value.kind).spread().registers()) {
            let rows = mask.row_bits();
            let packed = if e.isa == Isa::Avx512 {
                e.lanewise(Op::Compress, value.kind, &[value, mask])
            } else {
                let (table, element) = compress_table(e.isa, value.kind);
                let order = e
                    .address(table)
                    .at(rows << (2 + u32::from(e.isa == Isa::Avx2)))
                    .load_as(element, Form::Single);
                e.lanewise(Op::Shuffle, value.kind, &[value, order])
            };
            self.store(element, packed);
            self.index = self.index + rows.count_ones();
        }
    }

    /// Asks for the cache lines that the round `distance` bytes ahead will read.
    pub fn prefetch(self, element: Scalar, distance: usize) {
        let lines = (0..self.base.e.rows() * element.bytes()).step_by(64);
        lines.for_each(|line| self.offset(distance + line).prefetch_line(element));
    }

    /// Asks for the cache lines that [`Self::load_strided`] will read `distance` bytes ahead, or in
    /// the next round.
    pub fn prefetch_strided(self, element: Scalar, stride: i64, columns: &[i64], distance: usize) {
        let (rows, size) = (self.base.e.rows() as i64, element.bytes() as i64);
        let ahead = (distance as i64 / (stride.abs() * size)).max(2 * rows);
        let lines = (ahead..ahead + rows).flat_map(|row| {
            columns.iter().map(move |column| ((stride * row + column) * size).div_euclid(64))
        });
        let mut lines: Vec<i64> = lines.collect();
        lines.sort_unstable();
        lines.dedup();
        let period = stride * rows * size / 64;
        let is_new = |line: &&i64| period == 0 || lines.binary_search(&(*line + period)).is_err();
        lines.iter().filter(is_new).for_each(|line| self.moved(64 * line).prefetch_line(element));
    }

    fn prefetch_line(self, element: Scalar) {
        let args = [self.base.reg(), self.index.reg()];
        self.base.e.lir.borrow_mut().pinned(Op::Prefetch(self.access(element, 0)), Ty::WORD, &args);
    }
}

/// For each mask, the indices for [`Op::Shuffle`] that move its lanes to the front; and the type to
/// load them as.
fn compress_table(isa: Isa, kind: Kind) -> (*const u8, Scalar) {
    /// `UNITS` indices per mask, for lanes of `width` units.
    const fn table<const MASKS: usize, const UNITS: usize>(width: usize) -> [[u8; UNITS]; MASKS] {
        let mut table = [[0; UNITS]; MASKS];
        let mut mask = 0;
        while mask < MASKS {
            let (mut unit, mut filled) = (0, 0);
            while unit < UNITS {
                if mask >> (unit / width) & 1 == 1 {
                    table[mask][filled] = unit as u8;
                    filled += 1;
                }
                unit += 1;
            }
            mask += 1;
        }
        table
    }
    static BYTES_OF_32: [[u8; 16]; 16] = table(4);
    static BYTES_OF_64: [[u8; 16]; 4] = table(8);
    static LANES_OF_32: [[u8; 8]; 256] = table(1);
    static LANES_OF_64: [[u8; 8]; 16] = table(2);
    match (isa, kind.is_long()) {
        (Isa::Avx2, false) => (LANES_OF_32.as_ptr().cast(), Scalar::U8),
        (Isa::Avx2, true) => (LANES_OF_64.as_ptr().cast(), Scalar::U8),
        (_, false) => (BYTES_OF_32.as_ptr().cast(), Scalar::I32),
        (_, true) => (BYTES_OF_64.as_ptr().cast(), Scalar::I32),
    }
}
