//! Moves values between lanes, by networks of permutations that are fixed when code is made.
//!
//! Rows a constant stride apart are read with contiguous loads and a transposition. Its rounds take
//! the even and the odd columns of two registers, first within each 128 bits and then across them,
//! which every instruction set does in one instruction. They are written by merging columns into
//! the order of memory.

use smallvec::SmallVec;
use spelter_ir::Scalar;

use super::memory::{from_memory, to_memory};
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
    fn new(value: Val<'e>, element: impl Fn(usize) -> Option<i64>) -> Tile<'e> {
        let held = |lane| (lane < value.lanes()).then(|| element(lane)).flatten();
        Tile { value, elements: std::array::from_fn(held) }
    }

    fn find(&self, element: i64) -> Option<usize> {
        self.elements.iter().position(|&held| held == Some(element))
    }

    /// A register of those `wanted` elements that are in either of two others.
    fn pick([a, b]: [&Tile<'e>; 2], wanted: impl Fn(usize) -> Option<i64>) -> Tile<'e> {
        let (lanes, mut sources) = (a.value.lanes(), [None; MAX_LANES]);
        let mut tile = Tile::new(a.value, wanted);
        for (element, source) in tile.elements.iter_mut().zip(&mut sources) {
            *source = element.and_then(|it| a.find(it).or_else(|| Some(lanes + b.find(it)?)));
            *element = source.and(*element);
        }
        Tile { value: a.value.permute(b.value, |lane| sources[lane]), ..tile }
    }

    /// The same from any number of others, of which some has one.
    fn collect(tiles: &[Tile<'e>], wanted: impl Fn(usize) -> Option<i64>) -> Tile<'e> {
        let wanted = Tile::new(tiles[0].value, wanted).elements;
        let helps = |tile: &&Tile| wanted.iter().flatten().any(|&it| tile.find(it).is_some());
        let mut sources = tiles.iter().filter(helps);
        let first = sources.next().expect("some tile has an element");
        let start = Tile::pick([first, sources.next().unwrap_or(first)], |lane| wanted[lane]);
        sources.fold(start, |so_far, next| Tile::pick([&so_far, next], |lane| wanted[lane]))
    }

    /// The elements of `tiles`, rising.
    fn sorted(tiles: &[Tile]) -> Vec<i64> {
        let mut elements: Vec<i64> =
            tiles.iter().flat_map(|tile| tile.elements).flatten().collect();
        elements.sort_unstable();
        elements
    }

    /// As many registers as `columns`, with the elements of each half of those in order.
    fn sort_halves(columns: &[Tile<'e>]) -> Vec<Tile<'e>> {
        let sort = |half: &[Tile<'e>]| {
            if half.len() <= 1 {
                return half.to_vec();
            }
            let (tiles, elements) = (Tile::sort_halves(half), Tile::sorted(half));
            let registers = elements.chunks(half[0].value.lanes());
            registers.map(|own| Tile::collect(&tiles, |lane| own.get(lane).copied())).collect()
        };
        let (low, high) = columns.split_at(columns.len().next_power_of_two() / 2);
        [sort(low), sort(high)].concat()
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
                    return Tile::new(value, |lane| (lane == 0).then_some(start));
                }
                let start = start.min(last_start);
                let value = self.moved(start * size).load_as(stored, Form::Single);
                Tile::new(value, |lane| Some(start + lane as i64))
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

    /// Whether [`Self::store_strided`] can write these `columns`, which rise, and is worth it.
    pub fn stores_strided(self, element: Scalar, stride: i64, columns: &[i64]) -> bool {
        let (count, period) = (columns.len() as i64, stride.abs());
        let lanes = self.base.e.lanes(Kind::of(element)) as i64;
        let is_dense = 2 * period <= count * lanes || count >= 4;
        columns.is_sorted_by(|a, b| a < b)
            && columns[columns.len() - 1] - columns[0] < period
            && (count == period || is_dense && self.masks_loads(element))
    }

    /// The reverse of [`Self::load_strided`]. It writes no other element.
    pub fn store_strided(self, element: Scalar, stride: i64, columns: &[i64], values: &[Val<'e>]) {
        let (e, kind) = (self.base.e, Kind::of(element));
        let (lanes, size) = (e.lanes(kind), element.bytes() as i64);
        let mut registers: Vec<_> =
            values.iter().map(|&it| to_memory(it).spread().registers()).collect();
        for row in (0..e.rows()).step_by(lanes) {
            let tile = |(parts, &column): (&mut _, &i64)| {
                let part = Iterator::next(parts).expect("there is a register for these rows");
                Tile::new(part, |lane| Some(stride * (row + lane) as i64 + column))
            };
            let tiles =
                Tile::sort_halves(&registers.iter_mut().zip(columns).map(tile).collect::<Vec<_>>());
            let mut left = &Tile::sorted(&tiles)[..];
            while let Some(&start) = left.first() {
                let tile = Tile::collect(&tiles, |lane| Some(start + lane as i64));
                let (place, count) =
                    (self.moved(start * size), tile.elements.iter().flatten().count());
                left = &left[count..];
                if count == lanes {
                    place.store(element, tile.value);
                    continue;
                }
                let [no, yes] = [0, 1].map(|bits| e.constant(kind.integer(), bits));
                let is_held = |lane: usize| usize::from(tile.elements[lane].is_some());
                let mask = no.permute(yes, |lane| Some(lane + lanes * is_held(lane))).ne(0);
                place.store_masked(element, 0, tile.value, mask);
            }
        }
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

    /// For each running row in order, combines its `values` into the elements from `index` on, of the
    /// column that this word points to. They fill whole registers, and are as wide as their lanes.
    pub fn combine_stretches(
        self,
        element: Scalar,
        index: Val<'e>,
        values: &[Val<'e>],
        combine: impl Fn(Val<'e>, Val<'e>) -> Val<'e>,
    ) {
        let (e, lanes, indices) = (self.e, values[0].lanes(), self.e.spill_area());
        let columns: Vec<i64> = (0..lanes as i64).collect();
        let window = Window { stride: lanes as i64, columns: &columns };
        let running = e.mask().map_or(e.word(-1), |mask| mask.spread().row_bits());
        indices.store(Scalar::I64, index.spread());
        for part in 0..e.rows() / lanes {
            let mut rows = vec![Vec::new(); lanes];
            for square in values.chunks(lanes) {
                let tile = |(column, value): (usize, &Val<'e>)| {
                    let register = value.spread().registers().nth(part).expect("it has this part");
                    Tile::new(register, |lane| Some((column * lanes + lane) as i64))
                };
                let tiles: Vec<Tile> = square.iter().enumerate().map(tile).collect();
                window
                    .transpose(&tiles, (0, 1), (0, 1), &mut |row, it| rows[row as usize].push(it));
            }
            for (row, registers) in (part * lanes..).zip(rows) {
                let update = || {
                    let mut place = self.at(indices.word(row).load_word());
                    for register in registers {
                        place.store(
                            element,
                            combine(place.load_as(element, Form::Single), register),
                        );
                        place = place.offset(lanes * element.bytes());
                    }
                };
                match e.mask() {
                    Some(_) => e.when(((running >> row as u32) & 1).ne(0), update),
                    None => update(),
                }
            }
        }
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
