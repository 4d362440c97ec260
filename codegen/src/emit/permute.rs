//! Moves values between lanes, by networks of permutations that are fixed when code is made.
//!
//! Rows a constant stride apart are read with contiguous loads and a transposition. Its rounds take
//! the even and the odd columns of two registers, first within each 128 bits and then across them,
//! which every instruction set does in one instruction.

use smallvec::SmallVec;
use spelter_ir::Scalar;

use super::memory::from_memory;
use super::{Form, MAX_PARTS, Place, Val};
use crate::lir::{ANY_UNIT, Kind, Op};

/// The lanes of the widest register.
const MAX_LANES: usize = 16;

/// One register, and which element of memory each of its lanes holds, if that matters.
#[derive(Clone, Copy)]
struct Tile<'e> {
    value: Val<'e>,
    elements: [Option<i64>; MAX_LANES],
}

impl<'e> Tile<'e> {
    /// A register of the `wanted` elements, each of which is in one of two others.
    fn pick(sources: [&Tile<'e>; 2], wanted: impl Fn(usize) -> Option<i64>) -> Tile<'e> {
        let lanes = sources[0].value.lanes();
        let elements = std::array::from_fn(|lane| (lane < lanes).then(|| wanted(lane)).flatten());
        let find = |lane: usize| {
            let held = sources.iter().flat_map(|source| &source.elements[..lanes]);
            elements[lane].and_then(|element| held.into_iter().position(|&it| it == Some(element)))
        };
        Tile { value: sources[0].value.permute(sources[1].value, find), elements }
    }
}

/// Neighbouring columns of a matrix whose rows are `stride` elements apart, and at most that many.
struct Window<'c> {
    stride: i64,
    columns: &'c [i64],
}

impl Window<'_> {
    /// Gives `found` the register of each column. The `tiles` have `rows` rows each, from `row` on, of
    /// every `step`th column from `column` on.
    fn transpose<'e>(
        &self,
        tiles: &[Tile<'e>],
        (row, rows): (usize, usize),
        (column, step): (i64, i64),
        found: &mut impl FnMut(i64, Val<'e>),
    ) {
        let element = |row: usize, column| self.stride * row as i64 + column;
        if let [tile] = tiles {
            return found(
                column,
                Tile::pick([tile; 2], |at| Some(element(row + at, column))).value,
            );
        }
        let (rows, step) = (2 * rows, 2 * step);
        for column in [column, column + step / 2] {
            if !self.columns.iter().any(|wanted| (wanted - column) % step == 0) {
                continue;
            }
            let join = |(number, pair): (usize, &[Tile<'e>])| {
                Tile::pick([&pair[0], &pair[1]], |lane| {
                    let (own_row, slot) = layout(pair[0].value, rows, lane);
                    let column = column + step * slot as i64;
                    let is_wanted = self.columns.contains(&column);
                    is_wanted.then(|| element(row + number * rows + own_row, column))
                })
            };
            let joined: Vec<Tile> = tiles.chunks(2).enumerate().map(join).collect();
            self.transpose(&joined, (row, rows), (column, step), found);
        }
    }
}

/// The row and the column that a lane holds, in a register like `value` that has `rows` rows.
fn layout(value: Val, rows: usize, lane: usize) -> (usize, usize) {
    let block_lanes = 16 / value.kind.bytes();
    let (block, within) = (lane / block_lanes, lane % block_lanes);
    if rows < block_lanes {
        let columns = block_lanes / rows;
        (within / columns, block * columns + within % columns)
    } else {
        let columns = value.lanes() / rows;
        (block / columns * block_lanes + within, block % columns)
    }
}

impl<'e> Place<'e> {
    /// For each of `columns`, which rise, element `stride * row + column` for each row. It reads only
    /// from the first to the last of those.
    pub fn load_strided(self, element: Scalar, stride: i64, columns: &[i64]) -> Vec<Val<'e>> {
        let (e, kind) = (self.base.e, Kind::of(element));
        let (lanes, size) = (e.lanes(kind), element.bytes() as i64);
        let stored = if element == Scalar::Bool { Scalar::U8 } else { element };
        let reach = stride * (e.rows() as i64 - 1);
        let last_start = columns[columns.len() - 1] + reach.max(0) - (lanes as i64 - 1);
        let mut registers = vec![SmallVec::<[Val; MAX_PARTS]>::new(); columns.len()];
        let mut rest = columns;
        while let Some(&first) = rest.first() {
            let fits = |column: &i64| column - first < stride.abs().min(lanes as i64);
            let window = Window { stride, columns: &rest[..rest.partition_point(fits)] };
            rest = &rest[window.columns.len()..];
            let width = window.columns[window.columns.len() - 1] - first + 1;
            let rows = 1 << ((lanes as i64 - width) / stride.abs() + 1).ilog2();
            let load = |row: usize| {
                let start = first + (stride * row as i64).min(stride * (row + rows - 1) as i64);
                // A whole register might take in a cache line that nothing needs.
                if width == 1 && rows == 1 && size >= 4 {
                    let value = self.moved(start * size).load_splat(element);
                    return Tile {
                        value,
                        elements: std::array::from_fn(|at| (at == 0).then_some(start)),
                    };
                }
                let start = start.min(last_start);
                let value = self.moved(start * size).load_as(stored, Form::Single);
                Tile { value, elements: std::array::from_fn(|lane| Some(start + lane as i64)) }
            };
            for row in (0..e.rows()).step_by(lanes) {
                let tiles: Vec<Tile> = (row..row + lanes).step_by(rows).map(load).collect();
                window.transpose(&tiles, (row, rows), (first, 1), &mut |column, register| {
                    registers[columns.partition_point(|&other| other < column)].push(register);
                });
            }
        }
        registers.iter().map(|parts| from_memory(element, Val::of_registers(parts))).collect()
    }
}

impl<'e> Val<'e> {
    fn lanes(self) -> usize {
        self.e.lanes(self.kind)
    }

    /// The reverse of [`Self::registers`].
    fn of_registers(registers: &[Val<'e>]) -> Val<'e> {
        registers[0].e.build(registers[0].kind, Form::Varying, |_, _, part| registers[part].reg())
    }

    /// A register with lane `source(lane)` of this and `other`, end to end, in each lane that matters.
    fn permute(self, other: Val<'e>, source: impl Fn(usize) -> Option<usize>) -> Val<'e> {
        let (each, units) = (self.kind.bytes() / 4, self.e.lanes(Kind::I32) as u8);
        let mut order = [ANY_UNIT; MAX_LANES];
        for lane in 0..self.lanes() {
            let Some(from) = source(lane) else { continue };
            (0..each).for_each(|unit| order[lane * each + unit] = (from * each + unit) as u8);
        }
        let reads = |side| order.iter().any(|&unit| unit != ANY_UNIT && unit / units == side);
        let sources = [if reads(0) { self } else { other }, if reads(1) { other } else { self }];
        if sources[0].reg() == sources[1].reg() {
            order.iter_mut().filter(|unit| **unit != ANY_UNIT).for_each(|unit| *unit %= units);
        }
        if (0..).zip(order).all(|(unit, from)| from == unit || from == ANY_UNIT) {
            return sources[0].single();
        }
        self.e.pure(Op::Permute(order), self.kind, Form::Single, &sources)
    }

    /// For each row, `carry` combined with all rows up to it; and that of the last row, for all rows.
    pub fn running_total(
        self,
        carry: Val<'e>,
        identity: Val<'e>,
        combine: impl Fn(Val<'e>, Val<'e>) -> Val<'e>,
    ) -> (Val<'e>, Val<'e>) {
        let lanes = self.lanes();
        let (mut parts, mut carry): (Vec<Val>, _) = (self.spread().registers().collect(), carry);
        for distance in (0..lanes.ilog2()).map(|step| 1 << step) {
            for part in &mut parts {
                let earlier = identity.permute(*part, |lane| Some(lanes + lane - distance));
                *part = combine(earlier, *part);
            }
        }
        for part in &mut parts {
            let total = Val { form: Form::Uniform, ..part.permute(*part, |_| Some(lanes - 1)) };
            (*part, carry) = (combine(carry, *part), combine(carry, total));
        }
        (Val::of_registers(&parts), carry)
    }
}
