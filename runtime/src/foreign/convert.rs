//! Columns to arrays of C structs, and back.
//!
//! A value's words are treated as columns of one row, which a little-endian machine allows. C's
//! side may be unaligned.

use std::ops::Range;

use smallvec::SmallVec;

use super::{CLayout, Held};
use crate::OutOfMemory;
use crate::heap::copy_rows;

/// Structs are filled a field at a time, over as many rows as stay in cache.
const BLOCK_ROWS: u64 = 512;
/// What an empty vector points to. Some hosts cannot make a slice of a null pointer.
const NOWHERE: u64 = CLayout::MAX_ALIGNMENT;

type Words = SmallVec<[u64; 8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Memory(OutOfMemory),
    /// C gave a negative length, or a null pointer to something.
    Malformed,
}

impl From<OutOfMemory> for Refusal {
    fn from(refused: OutOfMemory) -> Refusal {
        Refusal::Memory(refused)
    }
}

/// Where a converted value lives.
pub(super) trait Memory {
    /// The address of uninitialised bytes, aligned for any C type.
    fn allocate(&mut self, bytes: u64) -> Result<u64, OutOfMemory>;

    /// Whether these bytes of the source will now last as long, and so need no copy.
    fn keep(&mut self, address: u64, bytes: u64) -> Result<bool, OutOfMemory>;
}

/// # Safety
/// `words` is a live value of `layout`, and `to` has room for one.
pub(super) unsafe fn export(
    layout: &CLayout,
    words: &[u64],
    to: u64,
    memory: &mut dyn Memory,
) -> Result<(), Refusal> {
    let columns = one_row(words.as_ptr(), words.len());
    Converter { memory }.export_rows(layout, 0..1, &columns, to)
}

/// # Safety
/// `from` is the address of a C value of `layout`, whose vectors are valid or plainly malformed.
/// `words` is as long as the layout says.
pub(super) unsafe fn import(
    layout: &CLayout,
    from: u64,
    words: &mut [u64],
    memory: &mut dyn Memory,
) -> Result<(), Refusal> {
    let columns = one_row(words.as_mut_ptr(), words.len());
    Converter { memory }.import_rows(layout, 0..1, &columns, from)
}

fn one_row(words: *const u64, count: usize) -> Words {
    (0..count).map(|index| words.wrapping_add(index).expose_provenance() as u64).collect()
}

fn blocks(rows: u64) -> impl Iterator<Item = Range<u64>> {
    (0..rows).step_by(BLOCK_ROWS as usize).map(move |start| start..rows.min(start + BLOCK_ROWS))
}

/// The first of some scalars, and the bytes from each to the next.
type Strided = (u64, u64);

/// Only [`export`] and [`import`] make one, so each address that it is given or finds is valid for
/// what the layout puts there.
struct Converter<'a> {
    memory: &'a mut dyn Memory,
}

impl Converter<'_> {
    fn read<T>(&self, address: u64) -> T {
        // SAFETY: see the type.
        unsafe { (address as *const T).read_unaligned() }
    }

    fn write<T>(&self, address: u64, value: T) {
        // SAFETY: see the type.
        unsafe { (address as *mut T).write_unaligned(value) }
    }

    fn copy_scalars(&self, bytes: u64, rows: Range<u64>, from: Strided, to: Strided) {
        match bytes {
            1 => self.copy_each::<u8>(rows, from, to),
            2 => self.copy_each::<u16>(rows, from, to),
            4 => self.copy_each::<u32>(rows, from, to),
            _ => self.copy_each::<u64>(rows, from, to),
        }
    }

    fn copy_each<T>(&self, rows: Range<u64>, from: Strided, to: Strided) {
        rows.for_each(|row| self.write(to.0 + row * to.1, self.read::<T>(from.0 + row * from.1)));
    }

    /// A column and a C array of scalars are alike: this gives the same one, or a copy.
    fn scalars(&mut self, address: u64, rows: u64, width: u64) -> Result<u64, Refusal> {
        let bytes = rows.saturating_mul(width);
        if address.is_multiple_of(width) && self.memory.keep(address, bytes)? {
            return Ok(address);
        }
        let copy = self.memory.allocate(bytes)?;
        // SAFETY: the source holds these rows, and the copy is new.
        unsafe { copy_rows(address, copy, rows, width) };
        Ok(copy)
    }

    fn export_rows(
        &mut self,
        layout: &CLayout,
        rows: Range<u64>,
        mut columns: &[u64],
        array: u64,
    ) -> Result<(), Refusal> {
        let mut take = |count| columns.split_off(..count).expect("the columns match the layout");
        for field in layout.fields() {
            let (first, stride) = (array + field.offset, layout.size());
            let element = match &field.held {
                &Held::Scalar(bytes) => {
                    self.copy_scalars(bytes, rows.clone(), (take(1)[0], bytes), (first, stride));
                    continue;
                }
                Held::Vector(element) | Held::Opaque(element) => element,
            };
            let own = take(1 + element.words());
            for row in rows.clone() {
                let vector: Words = own.iter().map(|column| self.read(column + 8 * row)).collect();
                let mut place = first + row * stride;
                if let Held::Opaque(_) = field.held {
                    let pointee = self.memory.allocate(16)?;
                    self.write(std::mem::replace(&mut place, pointee), pointee);
                }
                let data = self.export_vector(element, vector[0], &vector[1..])?;
                self.write(place, [data, vector[0]]);
            }
        }
        Ok(())
    }

    fn export_vector(
        &mut self,
        element: &CLayout,
        rows: u64,
        columns: &[u64],
    ) -> Result<u64, Refusal> {
        if rows == 0 {
            return Ok(NOWHERE);
        }
        if element.is_scalar() {
            return self.scalars(columns[0], rows, element.size());
        }
        let array = self.memory.allocate(rows.saturating_mul(element.size()))?;
        blocks(rows).try_for_each(|block| self.export_rows(element, block, columns, array))?;
        Ok(array)
    }

    fn import_rows(
        &mut self,
        layout: &CLayout,
        rows: Range<u64>,
        mut columns: &[u64],
        array: u64,
    ) -> Result<(), Refusal> {
        let mut take = |count| columns.split_off(..count).expect("the columns match the layout");
        for field in layout.fields() {
            let (first, stride) = (array + field.offset, layout.size());
            let element = match &field.held {
                &Held::Scalar(bytes) => {
                    self.copy_scalars(bytes, rows.clone(), (first, stride), (take(1)[0], bytes));
                    continue;
                }
                Held::Vector(element) | Held::Opaque(element) => element,
            };
            let own = take(1 + element.words());
            for row in rows.clone() {
                let mut place = first + row * stride;
                if let Held::Opaque(_) = field.held {
                    place =
                        Some(self.read(place)).filter(|&to| to != 0).ok_or(Refusal::Malformed)?;
                }
                let [data, length]: [u64; 2] = self.read(place);
                let inner = self.import_vector(element, length, data)?;
                for (column, word) in own.iter().zip(std::iter::once(length).chain(inner)) {
                    self.write(column + 8 * row, word);
                }
            }
        }
        Ok(())
    }

    /// Gives the columns.
    fn import_vector(
        &mut self,
        element: &CLayout,
        rows: u64,
        array: u64,
    ) -> Result<Words, Refusal> {
        if rows == 0 {
            return Ok(Words::from_elem(0, element.words()));
        }
        if array == 0 || rows.saturating_mul(element.size()) > i64::MAX as u64 {
            return Err(Refusal::Malformed);
        }
        if element.is_scalar() {
            return Ok(Words::from_elem(self.scalars(array, rows, element.size())?, 1));
        }
        let allocate = |width| self.memory.allocate(rows.saturating_mul(width));
        let columns = element.column_widths().map(allocate).collect::<Result<Words, _>>()?;
        blocks(rows).try_for_each(|block| self.import_rows(element, block, &columns, array))?;
        Ok(columns)
    }
}
