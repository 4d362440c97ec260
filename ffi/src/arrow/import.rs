//! Reads Arrow arrays as columns. Offsets, bools and string views are converted; the rest is shared.
//!
//! The interface does not give the sizes of buffers, so those are trusted. All else is checked, and
//! only the rows that a parent uses are looked at.

use std::ops::Range;
use std::sync::Arc;

use engine::{Array, Column, Scalar, Type};

use super::{ArrowArray, ArrowSchema, format_of};
use crate::data::Lent;
use crate::pointers::{handles, items, string};
use crate::status::{Failure, Status};

type Read<T> = Result<T, Failure>;

/// # Safety
/// `root` is an array of the type that `schema` gives, and both are as the interface says.
pub(super) unsafe fn import(schema: &ArrowSchema, root: &Arc<ArrowArray>) -> Read<Array<'static>> {
    let whole = Part { schema, array: root, root, place: "the Arrow array".into(), depth: 0 };
    whole.read(0..whole.count(root.length)?)
}

/// An array within `root`. Only [`import`] starts one, so all that it points to is valid.
struct Part<'a> {
    schema: &'a ArrowSchema,
    array: &'a ArrowArray,
    root: &'a Arc<ArrowArray>,
    place: String,
    depth: usize,
}

impl<'a> Part<'a> {
    fn read(&self, wanted: Range<usize>) -> Read<Array<'static>> {
        if self.depth >= Type::MAX_DEPTH {
            return Err(self.wrong(format_args!("is nested over {} deep", Type::MAX_DEPTH)));
        }
        let (length, offset) = (self.count(self.array.length)?, self.count(self.array.offset)?);
        if wanted.end > length {
            return Err(
                self.wrong(format_args!("has {length} rows, but {} are needed", wanted.end))
            );
        }
        // SAFETY: a schema's format is a string.
        let format = unsafe { string(self.schema.format, "format") }?;
        if !self.schema.dictionary.is_null() {
            return Err(self.unsupported("is dictionary-encoded"));
        }
        let layout = Layout::of(format)
            .ok_or_else(|| self.unsupported(format_args!("has the format `{format}`")))?;
        let rows = offset + wanted.start..offset + wanted.end;
        if let Some(row) = self.first_null(&rows)? {
            let row = row - offset;
            return Err(
                self.wrong(format_args!("has a null in row {row}; fill or drop nulls first"))
            );
        }
        let (offsets, items) = match layout {
            Layout::Scalars(Scalar::Bool) => {
                return Ok(Array::Scalars(self.bits(1, rows)?.collect::<Vec<_>>().into()));
            }
            Layout::Scalars(scalar) => return self.column(1, scalar, rows),
            Layout::Struct => {
                let children = self.children()?;
                let fields = children.iter().map(|child| child.read(rows.clone()));
                return Ok(Array::Structs(fields.collect::<Read<_>>()?));
            }
            Layout::Strings(ends) => {
                let (offsets, bytes) = self.offsets(ends, &rows)?;
                let buffer = if let Ends::Fixed(_) = ends { 1 } else { 2 };
                (offsets, self.column(buffer, Scalar::I8, bytes)?)
            }
            Layout::Lists(ends) => {
                let (offsets, elements) = self.offsets(ends, &rows)?;
                let [child] = &self.children()?[..] else {
                    return Err(self.wrong("must have one child"));
                };
                (offsets, child.read(elements)?)
            }
            Layout::Views => self.views(&rows)?,
        };
        Ok(Array::Vectors { offsets, items: Box::new(items) })
    }

    fn wrong(&self, why: impl std::fmt::Display) -> Failure {
        Failure::invalid(format!("{} {why}", self.place))
    }

    fn unsupported(&self, what: impl std::fmt::Display) -> Failure {
        Failure::new(Status::WrongType, format!("{} {what}, which is not supported", self.place))
    }

    fn count(&self, number: impl Into<i64>) -> Read<usize> {
        usize::try_from(number.into()).map_err(|_| self.wrong("has a negative length or offset"))
    }

    fn children(&self) -> Read<Vec<Part<'a>>> {
        let count = self.count(self.schema.n_children)?;
        if self.array.n_children != self.schema.n_children {
            return Err(self.wrong(format_args!("must have the {count} children of its schema")));
        }
        // SAFETY: each has this many children.
        let schemas =
            unsafe { handles::<ArrowSchema>(self.schema.children.cast(), count, "children") }?;
        // SAFETY: as above.
        let arrays = unsafe { handles(self.array.children.cast(), count, "children") }?;
        let part = |(at, (schema, array)): (usize, (&'a ArrowSchema, _))| {
            // SAFETY: a schema's name is null or a string.
            let name = unsafe { string(schema.name, "name") }.ok().filter(|name| !name.is_empty());
            let name = name.map_or(at.to_string(), |name| format!("`{name}`"));
            let place = format!("child {name} of {}", self.place);
            Part { schema, array, root: self.root, place, depth: self.depth + 1 }
        };
        Ok(schemas.into_iter().zip(arrays).enumerate().map(part).collect())
    }

    fn buffers(&self) -> Read<&'a [*const u8]> {
        // SAFETY: the array has this many buffers.
        unsafe { items(self.array.buffers.cast(), self.count(self.array.n_buffers)?, "buffers") }
    }

    /// The bytes of `entries` of a buffer whose entries are `width` bytes each.
    fn bytes(&self, buffer: usize, entries: Range<usize>, width: usize) -> Read<&'a [u8]> {
        if entries.is_empty() {
            return Ok(&[]);
        }
        let start = self.buffers()?.get(buffer).filter(|start| !start.is_null());
        let start = *start.ok_or_else(|| self.wrong(format_args!("lacks buffer {buffer}")))?;
        // SAFETY: a buffer has the entries that its array's rows use.
        let bytes = unsafe { items(start, entries.end.saturating_mul(width), "a buffer") }?;
        Ok(&bytes[entries.start * width..])
    }

    fn bits(&self, buffer: usize, rows: Range<usize>) -> Read<impl Iterator<Item = bool>> {
        let used = if rows.is_empty() { 0 } else { rows.end.div_ceil(8) };
        let bytes = self.bytes(buffer, 0..used, 1)?;
        Ok(rows.map(move |row| bytes[row / 8] >> (row % 8) & 1 == 1))
    }

    fn first_null(&self, rows: &Range<usize>) -> Read<Option<usize>> {
        if self.array.null_count == 0 || self.buffers()?.first().is_none_or(|bits| bits.is_null()) {
            return Ok(None);
        }
        Ok(self.bits(0, rows.clone())?.position(|is_valid| !is_valid).map(|at| rows.start + at))
    }

    fn column(&self, buffer: usize, scalar: Scalar, rows: Range<usize>) -> Read<Array<'static>> {
        let bytes = self.bytes(buffer, rows, scalar.bytes())?;
        Ok(Array::Scalars(Column::shared(
            scalar,
            Arc::new(Lent { bytes, _owner: self.root.clone() }),
        )))
    }

    /// The ends of the rows, counted from the start of the first, and the items that they cover.
    fn offsets(&self, ends: Ends, rows: &Range<usize>) -> Read<(Vec<usize>, Range<usize>)> {
        let entries = rows.start..rows.end + 1;
        let mut offsets: Vec<usize> = match ends {
            _ if rows.is_empty() => vec![0],
            Ends::Fixed(size) => entries.map(|row| row.saturating_mul(size)).collect(),
            Ends::Narrow => self.counts(self.bytes(1, entries, 4)?, i32::from_ne_bytes)?,
            Ends::Wide => self.counts(self.bytes(1, entries, 8)?, i64::from_ne_bytes)?,
        };
        if !offsets.is_sorted() {
            return Err(self.wrong("has offsets that are out of order"));
        }
        let items = offsets[0]..offsets[rows.len()];
        offsets.iter_mut().for_each(|offset| *offset -= items.start);
        Ok((offsets, items))
    }

    fn counts<const N: usize, T: Into<i64>>(
        &self,
        bytes: &[u8],
        decode: impl Fn([u8; N]) -> T,
    ) -> Read<Vec<usize>> {
        bytes.as_chunks().0.iter().map(|&entry| self.count(decode(entry))).collect()
    }

    /// A view is a length, then up to 12 bytes, or else a prefix, a buffer's number and an offset.
    fn views(&self, rows: &Range<usize>) -> Read<(Vec<usize>, Array<'static>)> {
        let (mut offsets, mut text) = (vec![0], Vec::<i8>::new());
        for view in self.bytes(1, rows.clone(), 16)?.chunks(16) {
            let word = |at: usize| self.count(i32::from_ne_bytes(view.as_chunks().0[at]));
            let bytes = match word(0)? {
                length @ ..=12 => &view[4..][..length],
                length => self.bytes(2 + word(2)?, word(3)?..word(3)? + length, 1)?,
            };
            text.extend(bytes.iter().map(|byte| byte.cast_signed()));
            offsets.push(text.len());
        }
        Ok((offsets, Array::Scalars(text.into())))
    }
}

enum Layout {
    Scalars(Scalar),
    Struct,
    Strings(Ends),
    Lists(Ends),
    Views,
}

/// Where the rows of strings or lists end.
#[derive(Clone, Copy)]
enum Ends {
    Narrow,
    Wide,
    Fixed(usize),
}

impl Layout {
    fn of(format: &str) -> Option<Layout> {
        Some(match format.split_once(':').unwrap_or((format, "")) {
            ("+s", _) => Layout::Struct,
            ("u" | "z", _) => Layout::Strings(Ends::Narrow),
            ("U" | "Z", _) => Layout::Strings(Ends::Wide),
            ("w", size) => Layout::Strings(Ends::Fixed(size.parse().ok()?)),
            ("vu" | "vz", _) => Layout::Views,
            ("+l" | "+m", _) => Layout::Lists(Ends::Narrow),
            ("+L", _) => Layout::Lists(Ends::Wide),
            ("+w", size) => Layout::Lists(Ends::Fixed(size.parse().ok()?)),
            // Dates, times, timestamps and durations are their counts of units.
            ("tdD" | "tts" | "ttm", _) => Layout::Scalars(Scalar::I32),
            ("tdm" | "ttu" | "ttn" | "tss" | "tsm" | "tsu" | "tsn", _) => {
                Layout::Scalars(Scalar::I64)
            }
            ("tDs" | "tDm" | "tDu" | "tDn", _) => Layout::Scalars(Scalar::I64),
            _ => Layout::Scalars(*Scalar::ALL.iter().find(|&&known| format_of(known) == format)?),
        })
    }
}
