//! Distinct values in order, as the keys of an index: made from any vector, searched, and cut.
//!
//! Strings are in the order of their bytes. The zeros are one value, and null and NaN are in no set.
//! `set_search` relates two sets.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use spelter::{Column, Scalar, Settings};

use super::copy::{flatten, validity};
use super::job::Job;
use super::{Facts, Item, Layout, Vector};
use crate::series::Series;
use crate::{Class, DataType, Error, Result};

/// Integers whose range is below this many times their count are ranked with no sort.
const DENSE_SPREAD: i128 = 4;

/// It has at most `i32::MAX` values, not coded; strings have offsets. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct SortedSet(Arc<Vector>);

/// The rows of a vector as positions in a set.
#[derive(Clone)]
pub struct Ranked {
    /// It may have values that are in no row.
    pub set: SortedSet,
    /// Stored integers. Where a row is not present there may be anything.
    pub places: Series,
    /// Whether each row is neither null nor NaN, unless all are so.
    pub present: Option<Series>,
}

impl SortedSet {
    pub fn empty(ty: DataType) -> SortedSet {
        SortedSet::vouched(Vector::from_values(ty, &[]))
    }

    /// The vector is as a set's has to be.
    pub(super) fn vouched(vector: Vector) -> SortedSet {
        let facts = Facts { is_sorted: true, is_unique: true, ..Facts::default() };
        SortedSet(Arc::new(Vector { valid: None, facts, ..vector }))
    }

    /// A copy of values that rise.
    pub(super) fn copied(rising: Vector, job: &Job) -> Result<SortedSet> {
        flatten(&[Arc::new(rising)], job).map(SortedSet::vouched)
    }

    pub fn can_hold(ty: &DataType) -> bool {
        matches!(ty, DataType::String | DataType::Binary)
            || ty.own_scalar().is_some_and(Scalar::is_number)
    }

    /// The set of a vector's values, which shares no memory that a host could write.
    pub fn rank(vector: &Arc<Vector>, settings: &Settings) -> Result<Ranked> {
        if !SortedSet::can_hold(&vector.ty) {
            return Err(Error::query(format!("values of type {} cannot be keys", vector.ty)));
        }
        SortedSet::expect_few(vector.len)?;
        let (job, rows) = (Job::new(settings), vector.len);
        if rows <= 1 {
            let is_absent = |row| match vector.item(row) {
                Item::Float(float) => float.is_nan(),
                item => matches!(item, Item::Null),
            };
            let present = (0..rows).any(is_absent).then(|| Column::from(vec![false]).into());
            let set = match present {
                None if rows == 1 => SortedSet::copied(Vector::clone(vector), &job)?,
                _ => SortedSet::empty(vector.ty.clone()),
            };
            return Ok(Ranked { set, places: Column::from(vec![0; rows]).into(), present });
        }
        let present = vector.presence(settings)?;
        if vector.ty.class() != Class::Bytes {
            return of_numbers(vector, present, settings);
        }
        let encoded = vector.encoded(settings)?;
        let Layout::Coded { scalar, codes, values, .. } = &encoded.layout else {
            unreachable!("encoded strings are coded")
        };
        SortedSet::expect_few(values.len)?;
        let set = match values.layout {
            Layout::Offsets { .. } => SortedSet(values.clone()),
            _ => SortedSet::copied(Vector::clone(values), &job)?,
        };
        let codes = Bytes::from(codes.slice_with_length(0, rows * scalar.bytes()));
        Ok(Ranked { set, places: Column::shared(*scalar, Arc::new(codes)).into(), present })
    }

    pub(super) fn expect_few(len: usize) -> Result<()> {
        let refusal = || Error::query(format!("{len} keys are over the limit of {}", i32::MAX));
        i32::try_from(len).map(drop).map_err(|_| refusal())
    }

    pub fn vector(&self) -> &Arc<Vector> {
        &self.0
    }

    pub fn ty(&self) -> &DataType {
        &self.0.ty
    }

    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Whether one is a clone of the other.
    pub fn is(&self, other: &SortedSet) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// # Panics
    /// If the range is not within the set.
    pub fn slice(&self, range: Range<usize>) -> SortedSet {
        if range == (0..self.len()) {
            return self.clone();
        }
        SortedSet::vouched(self.0.slice(range.start, range.len()))
    }

    /// The values at some stored positions, which are checked to rise.
    pub fn subset(&self, positions: &Series, settings: &Settings) -> Result<SortedSet> {
        let rises = series!("positions(i) < positions(i + 1L)", positions);
        if !rises.holds(positions.len().saturating_sub(1), settings)? {
            return Err(Error::query("the positions of a subset have to rise"));
        }
        SortedSet::copied(self.0.at(positions, settings)?, &Job::new(settings))
    }
}

impl Vector {
    /// Whether each row is neither null nor NaN, as stored bools, unless all are so.
    pub fn presence(self: &Arc<Self>, settings: &Settings) -> Result<Option<Series>> {
        let flags = validity(std::slice::from_ref(self), &Job::new(settings))?;
        let valid = flags.map(|it| Column::shared(Scalar::Bool, Arc::new(Bytes::from(it))).into());
        if !matches!(self.ty, DataType::Float(_)) {
            return Ok(valid);
        }
        let is_number =
            series!("!isnan(floats(i))", floats = Series::from(self.to_column(settings)?));
        if is_number.holds(self.len, settings)? {
            return Ok(valid);
        }
        series!("valid(i) & is_number(i)", valid, is_number).stored(self.len, settings).map(Some)
    }

    /// The rows at some stored positions, with null for any that is negative. None is gathered yet.
    pub fn at(self: &Arc<Self>, positions: &Series, settings: &Settings) -> Result<Vector> {
        let (least, greatest) = positions.extremes(&None, positions.len(), settings)?.unzip();
        if let Some(odd) = greatest.filter(|&it| it >= self.len as i64) {
            return Err(Error::query(format!("there is no row {odd} among {}", self.len)));
        }
        let mut places = Vector::from_column(DataType::I64, positions.column().clone());
        if least.is_some_and(|least| least < 0) {
            let valid = series!("positions(i) >= 0L", positions).stored(places.len, settings)?;
            let valid = Vector::from_column(DataType::Bool, valid.column().clone());
            let Layout::Bools(flags) = valid.layout else { unreachable!("they are bools") };
            places.valid = Some(flags);
        }
        Ok(self.take(&places))
    }
}

fn of_numbers(
    vector: &Arc<Vector>,
    present: Option<Series>,
    settings: &Settings,
) -> Result<Ranked> {
    let (rows, mut numbers) = (vector.len, Series::from(vector.to_column(settings)?));
    let scalar = numbers.column().scalar();
    // A row that is absent is ranked as the first that is not.
    let mut source = series!("i");
    if let Some(flags) = &present {
        let Some((first, _)) = source.extremes(&present, rows, settings)? else {
            let places = series!("0").stored(rows, settings)?;
            return Ok(Ranked { set: SortedSet::empty(vector.ty.clone()), places, present });
        };
        source = series!("select(flags(i), i, first)", flags, first);
        numbers = series!("numbers(source(i))", numbers, source).stored(rows, settings)?;
    }
    let is_signed = !scalar.is_float() && scalar != Scalar::U64;
    let extremes = if is_signed { numbers.extremes(&None, rows, settings)? } else { None };
    let is_dense = |&(least, most): &(i64, i64)| {
        i128::from(most) - i128::from(least) < DENSE_SPREAD * rows as i128
    };
    let (holders, places) = match extremes.filter(is_dense) {
        Some(extremes) => by_slots(&numbers, extremes, settings)?,
        None => by_sorting(&numbers, settings)?,
    };
    let distinct = vector.at(&source.gathered(&holders, settings)?, settings)?;
    Ok(Ranked { set: SortedSet::copied(distinct, &Job::new(settings))?, places, present })
}

/// A row that holds each distinct number, and the rank of every row. So too for the next.
fn by_slots(
    numbers: &Series,
    (least, most): (i64, i64),
    settings: &Settings,
) -> Result<(Series, Series)> {
    let text = "let unheld = vecmerger[i32, last](map(rangeiter(0L, slots, 1L), |i| -1));
        result(for(rangeiter(0L, rows, 1L), unheld, |b, n, i| merge(b, {numbers(i) - least, i32(i)})))";
    let (rows, slots) = (numbers.len(), most - least + 1);
    let holders = code!(text, rows, slots, numbers, least).vector(settings)?;
    let ranks =
        series!("holders(i) >= 0L", holders).totals(Scalar::I32, holders.len(), settings)?;
    let places = series!("i32(ranks(numbers(i) - least))", ranks, numbers, least);
    let held = code!("filter(holders, |row| row >= 0)", holders = holders.whole());
    Ok((held.vector(settings)?, places.stored(rows, settings)?))
}

fn by_sorting(numbers: &Series, settings: &Settings) -> Result<(Series, Series)> {
    let rows = numbers.len();
    let order = code!("order(numbers)", numbers = numbers.whole()).vector(settings)?;
    let sorted = numbers.at(&order, settings)?;
    let is_first = series!("i == 0L | sorted(i) != sorted(max(i - 1L, 0L))", sorted);
    let counts = is_first.totals(Scalar::I32, rows, settings)?;
    let ranks = series!("counts(i + 1L) - 1L", counts);
    // SAFETY: an order is a permutation.
    let places = unsafe { ranks.scattered(Scalar::I32, &order, settings) }?;
    Ok((order.gathered(&is_first.selection(rows, settings)?, settings)?, places))
}
