//! The keys of a grouping, as fewer or smaller ones that make the same groups.
//!
//! | Key | Becomes |
//! |---|---|
//! | Unique in some vector | The row of that, which also stands for all other keys from that row |
//! | A string from a vector that is short beside the rows | Its code in a dictionary of that vector |
//! | A string that is never long | A few integers that hold its bytes |

use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::comprehension::{Body, Definition};
use super::hoist::{Hoister, Level};
use crate::native::{Cell, Native};
use crate::storage::{Layout, Vector};
use crate::term::{Op, Term};
use crate::{Class, DataType, Result};

/// Each integer holds this many of a string's bytes. The first has the length too, in its low bits.
pub(super) const PART_BYTES: usize = 7;
pub(super) const LENGTH_BITS: u32 = 5;
const MAX_PACKED_BYTES: usize = 3 * PART_BYTES;
/// Making a dictionary costs about this many rows' work for each of its strings.
const ENCODING_COST: usize = 16;
/// Fewer rows would not repay looking for the longest string.
const PACKED_ROWS: usize = 4096;

/// How a key follows from the small keys at these positions.
pub(super) enum Reading {
    Itself(usize),
    RowOf(usize, Arc<Vector>),
    Packed(Vec<usize>, DataType),
}

impl Reading {
    pub fn term(self, small: &[Term], body: &mut Body) -> Term {
        match self {
            Reading::Itself(at) => small[at].clone(),
            Reading::RowOf(at, vector) => body.fetch("key", &small[at], &vector),
            Reading::Packed(parts, ty) => {
                let unpack = Native::of_rows("unpack", |row, text| {
                    let end = text.len() + (row.integer(0) & ((1 << LENGTH_BITS) - 1)) as usize;
                    for part in 0..row.arity() {
                        let bytes = row.integer(part) >> if part == 0 { LENGTH_BITS } else { 0 };
                        text.extend(&bytes.to_le_bytes()[..PART_BYTES]);
                    }
                    text.truncate(end);
                    Ok(Cell::Written)
                });
                Term::new(Op::Native(unpack), parts.into_iter().map(|at| small[at].clone()), ty)
            }
        }
    }
}

pub(super) fn small_keys(
    hoister: &mut Hoister,
    keys: &[Term],
    settings: &Settings,
) -> Result<(Vec<Term>, Vec<Reading>)> {
    let keys = keys.iter().map(|key| hoister.term(key)).collect::<Result<Vec<_>>>()?;
    let levels: Vec<Vec<Level>> = keys.iter().map(|key| hoister.levels(key)).collect();
    // The outermost rows come first, as the most keys follow from them.
    let mut rows: Vec<(usize, &Level)> = levels
        .iter()
        .filter_map(|levels| levels.iter().enumerate().find(|(_, it)| it.vector.facts.is_unique))
        .collect();
    rows.sort_by_key(|(depth, _)| *depth);
    let (mut small, mut readings) = (Vec::<Term>::new(), Vec::new());
    let mut place = |term: &Term| {
        small.iter().position(|known| known == term).unwrap_or_else(|| {
            small.push(term.clone());
            small.len() - 1
        })
    };
    for (key, levels) in keys.iter().zip(&levels) {
        let mut level = rows
            .iter()
            .find_map(|(_, unique)| levels.iter().find(|it| it.row == unique.row))
            .cloned();
        let is_string = key.ty().class() == Class::Bytes;
        if let (None, true, Some(few)) = (&level, is_string, hoister.dictionary(key))
            && few.vector.len * ENCODING_COST <= hoister.rows()
        {
            let encoded = hoister.body.fetch("key", &few.row, &few.vector.encoded(settings)?);
            level = hoister.levels(&encoded).pop();
        }
        readings.push(match (level, || longest(hoister, key, levels)) {
            (Some(level), _) => Reading::RowOf(place(&level.row), level.vector),
            (None, longest) => match is_string.then(longest).flatten() {
                None => Reading::Itself(place(key)),
                Some(longest) => {
                    let part = |offset| {
                        let part = Definition::Part {
                            of: key.clone(),
                            offset,
                            bytes: PART_BYTES.min(longest - offset),
                        };
                        place(&hoister.body.define("key", DataType::I64, part))
                    };
                    Reading::Packed(
                        (0..longest.max(1)).step_by(PART_BYTES).map(part).collect(),
                        key.ty().clone(),
                    )
                }
            },
        });
    }
    Ok((small, readings))
}

/// The most bytes that a column's strings have, if those can be packed.
fn longest(hoister: &Hoister, column: &Term, levels: &[Level]) -> Option<usize> {
    let vectors: Vec<&Arc<Vector>> =
        match (levels.last(), hoister.body.definitions.get(column.as_column()?)?) {
            _ if hoister.rows() < PACKED_ROWS => return None,
            (Some(leaf), _) => vec![&leaf.vector],
            (None, &Definition::Field(field)) => {
                hoister.batches.iter().map(|it| &it.columns[field]).collect()
            }
            _ => return None,
        };
    vectors.into_iter().try_fold(0, |most, vector| longest_in(vector).map(|own| own.max(most)))
}

fn longest_in(vector: &Vector) -> Option<usize> {
    fn widest<T: Copy + Ord + std::ops::Sub<Output = T> + Into<i64>>(offsets: &[T]) -> i64 {
        offsets
            .iter()
            .zip(&offsets[1..])
            .map(|(&start, &end)| end - start)
            .max()
            .map_or(0, Into::into)
    }
    let within = |length: i64| usize::try_from(length).ok().filter(|&it| it <= MAX_PACKED_BYTES);
    if let Some(known) = vector.facts.bounds.and_then(|(_, most)| within(most.try_into().ok()?)) {
        return Some(known);
    }
    (0..vector.len).step_by(PACKED_ROWS).try_fold(0, |most, start| {
        let end = vector.len.min(start + PACKED_ROWS);
        let own = match &vector.layout {
            Layout::Offsets { scalar: Scalar::I32, offsets, .. } => {
                widest(&offsets.typed_data::<i32>()[start..=end])
            }
            Layout::Offsets { offsets, .. } => widest(&offsets.typed_data::<i64>()[start..=end]),
            Layout::Views { views, .. } => {
                (*views.typed_data::<u32>()[4 * start..4 * end].iter().step_by(4).max()?).into()
            }
            Layout::Spans { lengths, .. } => {
                *lengths.typed_data::<i64>()[start..end].iter().max()?
            }
            _ => return None,
        };
        within(own).map(|own| own.max(most))
    })
}
