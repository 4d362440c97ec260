//! Storage against Arrow's own kernels, and against plain Rust on the values.

mod arrow;
mod load;
mod sets;
mod statistics;

use std::sync::Arc;

use arrow_array::types::{Int32Type, UInt32Type};
use arrow_array::*;
use arrow_buffer::NullBuffer;
use fastrand::Rng;
use spelter::Settings;
use spelter_table::source::{Scan, Source};
use spelter_table::storage::{Batch, Resident, Vector, fields_of};
use spelter_table::{Field, Value};

fn settings(threads: usize) -> Settings {
    let mut settings = Settings::default();
    settings.threads = threads;
    settings
}

fn record(array: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("x", array, true)]).unwrap()
}

fn batch(array: &ArrayRef) -> Batch {
    Batch::from_arrow(&record(array.clone())).unwrap()
}

fn fields(array: &ArrayRef) -> Vec<Field> {
    fields_of(&record(array.clone()).schema())
}

/// Its one column, which is checked to be valid Arrow.
fn exported(batch: &Batch) -> ArrayRef {
    let field = Field { name: "x".into(), ty: batch.columns()[0].ty().clone() };
    let array = batch.to_arrow(&[field], &settings(3)).unwrap().column(0).clone();
    array.to_data().validate_full().unwrap();
    array
}

fn values(vector: &Vector) -> Vec<Value> {
    (0..vector.len()).map(|row| vector.get(row)).collect()
}

fn resident(chunks: &[ArrayRef]) -> Resident {
    let records: Vec<_> = chunks.iter().cloned().map(record).collect();
    Resident::from_arrow(records[0].schema(), &records).unwrap()
}

fn scanned(source: &Resident) -> Vec<Batch> {
    match source.scan(&[0], &[], &settings(3)).unwrap() {
        Scan::Resident(batches) => batches,
        Scan::Stream(_) => panic!("a table in memory is no stream"),
    }
}

fn loaded(chunks: &[ArrayRef]) -> Resident {
    Resident::loaded(fields(&chunks[0]), chunks.iter().map(batch).collect(), &settings(3)).unwrap()
}

fn nulls(rng: &mut Rng, len: usize) -> Option<NullBuffer> {
    let in_ten = [0, 0, 1, 9, 10][rng.usize(..5)];
    (in_ten > 0).then(|| (0..len).map(|_| rng.usize(..10) >= in_ten).collect())
}

const KINDS: usize = 10;

/// A random array of a type that leaves as it came. There are values under its nulls.
fn column(rng: &mut Rng, kind: usize, len: usize) -> ArrayRef {
    let (bits, start) = (rng.u32(1..62), [0, -3, 1 << 40, i64::MIN][rng.usize(..4)]);
    let integers: Vec<i64> = (0..len).map(|_| start + rng.i64(0..1 << bits)).collect();
    let (each, nulls) = (integers.iter().copied(), nulls(rng, len));
    let decimals = |values: Vec<i128>, digits| {
        let array = Decimal128Array::new(values.into(), nulls.clone());
        Arc::new(array.with_precision_and_scale(digits, 2).unwrap())
    };
    let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    match kind {
        0 => Arc::new(Int64Array::new(each.collect(), nulls)),
        1 => Arc::new(UInt64Array::new(each.map(|it| it as u64).collect(), nulls)),
        2 => Arc::new(Int8Array::new(each.map(|it| it as i8).collect(), nulls)),
        3 => Arc::new(Date32Array::new(each.map(|it| it as i32).collect(), nulls)),
        4 => Arc::new(Float32Array::new(each.map(|it| it as f32 / 4.0).collect(), nulls)),
        5 => Arc::new(BooleanArray::new(each.map(|it| it % 2 == 0).collect(), nulls)),
        6 => decimals(each.map(|it| i128::from(it % 1_000_000_000_000)).collect(), 15),
        7 => decimals(each.map(|it| i128::from(it) << (bits / 2)).collect(), 38),
        8 => {
            let (offsets, bytes, _) = StringArray::from_iter_values(each.map(text)).into_parts();
            Arc::new(StringArray::new(offsets, bytes, nulls))
        }
        _ => {
            let list = |(row, it): (usize, i64)| is_valid(row).then_some([Some(it as i32), None]);
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(each.enumerate().map(list)))
        }
    }
}

/// Strings of every length around those that are held within a view or a word, which differ only
/// at one place.
fn text(number: i64) -> String {
    let number = number.unsigned_abs() as usize;
    let mut letters = vec!['a'; number % 41];
    if let Some(letter) = letters.get_mut(number / 41 % 41) {
        *letter = ['\0', 'b', 'é'][number / 1681 % 3];
    }
    letters.into_iter().collect()
}

/// Some rows of `plain` in another encoding, and the same rows plainly.
fn disguised(rng: &mut Rng, plain: &ArrayRef) -> (ArrayRef, ArrayRef) {
    let (mut disguised, mut plain) = (plain.clone(), plain.clone());
    if let Some(strings) = plain.as_any().downcast_ref::<StringArray>() {
        match rng.usize(..3) {
            0 => disguised = Arc::new(StringViewArray::from(strings)),
            1 => disguised = Arc::new(strings.iter().collect::<LargeStringArray>()),
            _ => {}
        }
    }
    for _ in 0..rng.usize(..3) {
        let len = plain.len() * rng.usize(1..3) + 1;
        let nulls =
            if plain.is_empty() { Some(NullBuffer::new_null(len)) } else { nulls(rng, len) };
        let key = |row: usize| match &nulls {
            Some(nulls) if nulls.is_null(row) => rng.u32(..),
            _ => rng.u32(..plain.len() as u32),
        };
        let keys = UInt32Array::new((0..len).map(key).collect(), nulls);
        plain = match plain.len() {
            0 => new_null_array(plain.data_type(), len),
            _ => arrow_select::take::take(&plain, &keys.iter().collect::<UInt32Array>(), None)
                .unwrap(),
        };
        disguised = Arc::new(DictionaryArray::<UInt32Type>::new(keys, disguised));
    }
    let offset = rng.usize(..=plain.len().min(11));
    let len = plain.len() - offset - rng.usize(..=(plain.len() - offset).min(3));
    (disguised.slice(offset, len), plain.slice(offset, len))
}

/// The chunks of a column in mixed encodings, and the whole of it plainly.
fn chunked(seed: u64) -> (Vec<ArrayRef>, ArrayRef) {
    let rng = &mut Rng::with_seed(seed);
    let most = if seed.is_multiple_of(23) { 30_000 } else { [2, 40, 1500][rng.usize(..3)] };
    let chunk = |_| {
        let len = rng.usize(..most);
        let plain = column(rng, seed as usize % KINDS, len);
        disguised(rng, &plain)
    };
    let (chunks, plain): (Vec<_>, Vec<_>) = (0..1 + seed / 10 % 3).map(chunk).unzip();
    (chunks, joined(&plain))
}

fn joined(arrays: &[ArrayRef]) -> ArrayRef {
    arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}
