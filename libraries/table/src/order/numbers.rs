//! From vectors of numbers and bools to series, and back. Large buffers are not copied.

use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use spelter::{Column, Scalar, Settings};

use crate::series::FEW_ROWS;
use crate::series::Series;
use crate::storage::{Flags, Layout, Vector};
use crate::{DataType, Result};

/// Under a null there may be anything.
#[derive(Clone)]
pub struct Numbers {
    pub rows: usize,
    /// Floats, or else `i64`. If there is a high half, this is the low one.
    pub values: Series,
    pub float: Option<Scalar>,
    /// Absent if all fit in an `i64`.
    pub high: Option<Series>,
    pub valid: Option<Series>,
    /// They hold all integers that are not null, but may be loose.
    pub bounds: Option<(i64, i64)>,
}

fn narrowed((least, greatest): (i128, i128)) -> Option<(i64, i64)> {
    Some((least.try_into().ok()?, greatest.try_into().ok()?))
}

impl Numbers {
    pub fn integers(values: Series, valid: Option<Series>, rows: usize) -> Numbers {
        Numbers { rows, values, float: None, high: None, valid, bounds: None }
    }

    pub fn read(vector: &Arc<Vector>, settings: &Settings) -> Result<Numbers> {
        let (flat, rows) = (vector.flat(settings)?, vector.len);
        let valid = validity(&flat, settings)?;
        let bounds = flat.facts.bounds.and_then(narrowed);
        let is_narrow = bounds.is_some() || narrowed(flat.ty.bounds()).is_some();
        let (values, high) = match &flat.layout {
            Layout::Bools(flags) => {
                (series!("i64(truths(i))", truths = truths(flags, rows, settings)?), None)
            }
            Layout::Numbers { scalar, buffer, .. } if scalar.is_float() => {
                let values = shared(*scalar, buffer, rows);
                return Ok(Numbers {
                    float: Some(*scalar),
                    ..Numbers::integers(values, valid, rows)
                });
            }
            &Layout::Numbers { scalar, ref buffer, base } => {
                let (offsets, (least, greatest)) =
                    (shared(scalar, buffer, rows), scalar.integer_range());
                let reach = (least + i128::from(base), greatest + i128::from(base));
                if !is_narrow && narrowed(reach).is_none() {
                    halves(&series!("i128(offsets(i)) + i128(base)", offsets, base))
                } else if (scalar, base) == (Scalar::I64, 0) {
                    (offsets, None)
                } else if rows <= FEW_ROWS {
                    (
                        Vector::plain(DataType::I64, rows, flat.layout.clone())
                            .to_column(settings)?
                            .into(),
                        None,
                    )
                } else {
                    (series!("i64(offsets(i)) + base", offsets, base), None)
                }
            }
            &Layout::Halves { ref low, ref high, stride } => {
                let half = |buffer: &Buffer| {
                    let words =
                        shared(Scalar::I64, buffer, (rows * stride + 1).saturating_sub(stride));
                    if stride == 1 {
                        words
                    } else {
                        series!(format!("words(i * {stride}L)"), words)
                    }
                };
                (half(low), Some(half(high)))
            }
            _ => unreachable!("a flat vector of {} has no numbers", flat.ty),
        };
        let (values, mut high) = (values.settled(rows, settings)?, high.filter(|_| !is_narrow));
        if let Some(stored) = high.take() {
            let stored = stored.settled(rows, settings)?;
            let excess = series!("high(i) ^ (values(i) >> 63L)", high = stored, values);
            let extremes = excess.extremes(&valid, rows, settings)?;
            high = extremes.is_some_and(|it| it != (0, 0)).then_some(stored);
        }
        Ok(Numbers { high, bounds, ..Numbers::integers(values, valid, rows) })
    }

    /// The least and greatest integer, if any is not null. It has no high half.
    pub fn extremes(&self, settings: &Settings) -> Result<Option<(i64, i64)>> {
        self.values.extremes(&self.valid, self.rows, settings)
    }

    /// Integers in the same order. As in SQL, the zeros are equal and NaN is above all numbers.
    pub fn ordinals(self, settings: &Settings) -> Result<Numbers> {
        let text = match self.float {
            None => return Ok(self),
            Some(Scalar::F32) => {
                "let bits = bitcast[i32](values(i) + 0f);
                i64(select(isnan(values(i)), 0x7f800001, bits ^ (bits >> 31 & 0x7fffffff)))"
            }
            Some(_) => {
                "let bits = bitcast[i64](values(i) + 0.0);
                select(isnan(values(i)), 0x7ff0000000000001L,
                    bits ^ (bits >> 63L & 0x7fffffffffffffffL))"
            }
        };
        let values = series!(text, values = self.values).settled(self.rows, settings)?;
        Ok(Numbers::integers(values, self.valid, self.rows))
    }

    /// Where a bool is true.
    pub fn truth(&self) -> Series {
        series!("valid(i) & values(i) != 0L", valid = self.valid, values = self.values)
    }

    /// The integers as `i128`.
    pub fn wide(&self) -> Series {
        match &self.high {
            Some(high) => {
                series!("i128(high(i)) << i128(64) | i128(u64(low(i)))", high, low = self.values)
            }
            None => series!("i128(values(i))", values = self.values),
        }
    }
}

fn truths(flags: &Flags, rows: usize, settings: &Settings) -> Result<Series> {
    let bools = Vector::plain(DataType::Bool, rows, Layout::Bools(flags.clone()));
    Ok(bools.to_column(settings)?.into())
}

/// Where a flat vector is not null, unless it never is.
pub fn validity(flat: &Vector, settings: &Settings) -> Result<Option<Series>> {
    flat.valid.as_ref().map(|flags| truths(flags, flat.len, settings)).transpose()
}

fn halves(wide: &Series) -> (Series, Option<Series>) {
    (series!("i64(wide(i))", wide), Some(series!("i64(wide(i) >> i128(64))", wide)))
}

/// The vector of a stored series, whose scalar may be narrower than the type's own.
pub fn vector(ty: DataType, values: &Series) -> Vector {
    Vector::from_column(ty, values.column().clone())
}

/// Stored positions, for `take`.
pub fn positions(stored: &Series) -> Vector {
    vector(DataType::I64, stored)
}

pub fn take(values: &Arc<Vector>, stored: &Series) -> Arc<Vector> {
    Arc::new(values.take(&positions(stored)))
}

pub fn flags(stored: &Series) -> Flags {
    let Layout::Bools(flags) = vector(DataType::Bool, stored).layout else { unreachable!() };
    flags
}

pub fn buffer(stored: &Series) -> Buffer {
    let Layout::Numbers { buffer, .. } = positions(stored).layout else { unreachable!() };
    buffer
}

pub fn shared(scalar: Scalar, buffer: &Buffer, rows: usize) -> Series {
    let bytes = Bytes::from(buffer.slice_with_length(0, rows * scalar.bytes()));
    Column::shared(scalar, Arc::new(bytes)).into()
}
