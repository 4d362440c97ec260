//! Columns of vectors and matrices, to and from Arrow's lists and plain numbers.
//!
//! Lists of floats are shared both ways, unless they have nulls within, which become [gaps](Gap).

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Float32Array, Float64Array, ListArray, OffsetSizeTrait,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType as Arrow, Field};
use spelter::{Scalar, Settings};

use super::blocks::typed;
use super::copy::flatten;
use super::job::{Job, PIECE_ROWS, pieces, take_front, total_rows};
use super::{Facts, Flags, Item, Layout, Vector};
use crate::{DataType, Error, Gap, Real, Result, Shape, Tensor};

/// The type of a list's items, and their number if that is fixed.
fn list_parts(arrow: &Arrow) -> Option<(&Arrow, Option<u32>)> {
    match arrow {
        Arrow::List(item) | Arrow::LargeList(item) => Some((item.data_type(), None)),
        Arrow::FixedSizeList(item, len @ 1..) => Some((item.data_type(), Some(*len as u32))),
        _ => None,
    }
}

impl Tensor {
    /// What Arrow's lists of numbers, or lists of those, can be cast to.
    pub(crate) fn for_lists(arrow: &Arrow) -> Option<Tensor> {
        let (item, len) = list_parts(arrow)?;
        let (leaf, shape) = match list_parts(item) {
            Some((leaf, columns)) => (leaf, Shape::Matrix(len, columns)),
            None => (item, Shape::Vector(len)),
        };
        let element = match DataType::from_arrow(leaf.is_numeric().then_some(leaf)?) {
            DataType::Other(_) => return None,
            DataType::Float(element) => element,
            _ => Scalar::F64,
        };
        let fits = shape.count().is_none_or(|count| count <= Shape::MAX_ELEMENTS);
        fits.then_some(Tensor { element, shape })
    }

    /// The type of the items of Arrow's lists, if those are integers.
    pub(crate) fn integer_item(lists: &DataType) -> Option<DataType> {
        let DataType::Other(arrow) = lists else { return None };
        list_parts(arrow).map(|it| it.0).filter(|it| it.is_integer()).map(DataType::from_arrow)
    }

    /// The type of Arrow's lists, if it holds all that they can.
    pub(super) fn from_arrow(arrow: &Arrow) -> Option<Tensor> {
        let leaf = match list_parts(arrow)?.0 {
            Arrow::FixedSizeList(leaf, _) => leaf.data_type(),
            leaf => leaf,
        };
        Tensor::for_lists(arrow).filter(|_| leaf.is_floating())
    }

    pub(super) fn to_arrow(self) -> Arrow {
        let list = |item: Arrow, len: Option<u32>| {
            let item = Arc::new(Field::new_list_field(item, true));
            len.map_or(Arrow::List(item.clone()), |len| Arrow::FixedSizeList(item, len as i32))
        };
        let element = DataType::Float(self.element).to_arrow();
        match self.shape {
            Shape::Vector(len) => list(element, len),
            Shape::Matrix(rows, columns) => list(list(element, columns), rows),
        }
    }
}

/// The items of some lists, and where each list ends among them unless all are of one size.
struct Lists {
    items: ArrayRef,
    size: usize,
    ends: Option<Vec<i64>>,
}

impl Lists {
    fn of(array: &dyn Array) -> Lists {
        fn varying<O: OffsetSizeTrait>(array: &dyn Array) -> Lists {
            let (lists, offsets) = (array.as_list::<O>(), array.as_list::<O>().offsets());
            let (first, last) = (offsets[0].as_usize(), offsets[array.len()].as_usize());
            let ends = offsets.iter().map(|end| (end.as_usize() - first) as i64).collect();
            Lists { items: lists.values().slice(first, last - first), size: 0, ends: Some(ends) }
        }
        match array.data_type() {
            Arrow::List(_) => varying::<i32>(array),
            Arrow::LargeList(_) => varying::<i64>(array),
            _ => {
                let lists = array.as_fixed_size_list();
                let size = lists.value_length() as usize;
                Lists { items: lists.values().slice(0, size * lists.len()), size, ends: None }
            }
        }
    }

    fn range(&self, list: usize) -> Range<usize> {
        match &self.ends {
            Some(ends) => ends[list] as usize..ends[list + 1] as usize,
            None => list * self.size..(list + 1) * self.size,
        }
    }
}

/// For an array whose type [is](Tensor::from_arrow) this one.
pub(super) fn import(array: &dyn Array, tensor: Tensor) -> Result<Layout> {
    fn marked<T: Real>(floats: &Buffer, gaps: [(Option<NullBuffer>, usize, Gap); 2]) -> Buffer {
        let mut items = typed::<T>(floats).to_vec();
        for (nulls, size, gap) in gaps {
            let rows = items.chunks_mut(size).zip(nulls.iter().flatten());
            rows.filter(|(_, is_valid)| !is_valid).for_each(|(row, _)| row.fill(gap.mark()));
        }
        items.into()
    }
    let lists = Lists::of(array);
    let rows = tensor.shape.is_matrix().then(|| Lists::of(&lists.items));
    let (leaf, columns) = rows.as_ref().map_or((&lists.items, 1), |it| (&it.items, it.size));
    let mut bytes = Vector::from_arrow(leaf)?.scalars(tensor.element, &Job::alone())?;
    if leaf.null_count() + lists.items.null_count() > 0 {
        let null_rows = lists.items.logical_nulls().filter(|_| rows.is_some());
        let gaps = [(leaf.logical_nulls(), 1, Gap::Element), (null_rows, columns, Gap::Row)];
        let mark = if tensor.element == Scalar::F32 { marked::<f32> } else { marked::<f64> };
        bytes = mark(&bytes, gaps);
    }
    let step = columns * tensor.element.bytes();
    Ok(match lists.ends {
        None => Layout::Even { bytes, width: lists.size * step },
        Some(mut ends) => {
            ends.iter_mut().for_each(|end| *end *= step as i64);
            Layout::Offsets { scalar: Scalar::I64, offsets: ends.into(), bytes }
        }
    })
}

/// Copies values of one width end to end, with zeros under a null.
pub(super) fn copy_evenly(parts: &[Arc<Vector>], width: usize, job: &Job) -> Result<Layout> {
    let rows = total_rows(parts);
    let mut bytes = job.allocate::<u8>(rows.saturating_mul(width))?;
    let mut rest = &mut bytes[..];
    let tasks =
        pieces(parts).into_iter().map(|it| (take_front(&mut rest, it.rows.len() * width), it));
    job.map(rows, tasks.collect(), |(out, piece)| {
        let (mut values, mut places) = (Vec::new(), out.chunks_exact_mut(width));
        piece.vector.blocks(piece.rows, &mut |mut block| {
            block.strings(&mut values);
            for (value, place) in values.iter().zip(&mut places) {
                if value.len() == width { place.copy_from_slice(value) } else { place.fill(0) }
            }
        });
    })?;
    Ok(Layout::Even { bytes: bytes.finish(), width })
}

/// The elements of all the values of a column, one after another.
pub(crate) struct Packed {
    pub bytes: Buffer,
    /// That of each value, unless its type has one. A null has no elements.
    pub shapes: Option<Vec<Shape>>,
}

impl Vector {
    pub(crate) fn packed(self: &Arc<Self>, tensor: Tensor, job: &Job) -> Result<Packed> {
        if let Some(width) = tensor.width() {
            let is_even = matches!(self.layout, Layout::Even { .. });
            let flat = if is_even {
                Vector::clone(self)
            } else {
                flatten(std::slice::from_ref(self), job)?
            };
            let Layout::Even { bytes, .. } = flat.layout else { unreachable!("it has a width") };
            return Ok(Packed {
                bytes: bytes.slice_with_length(0, self.len * width),
                shapes: None,
            });
        }
        let none = match tensor.shape {
            Shape::Vector(_) => Shape::Vector(Some(0)),
            Shape::Matrix(None, columns) => Shape::Matrix(Some(0), columns.or(Some(0))),
            Shape::Matrix(rows, _) => Shape::Matrix(rows, Some(0)),
        };
        let value = |row| match self.item(row) {
            Item::Bytes(bytes) => tensor.split(bytes),
            _ => Ok((none, &[][..])),
        };
        let (shapes, values): (Vec<Shape>, Vec<&[u8]>) =
            (0..self.len).map(value).collect::<Result<_>>()?;
        let total = values.iter().map(|value| value.len()).sum();
        if let Layout::Offsets { bytes, .. } = &self.layout
            && let Some(first) = values.iter().find(|value| !value.is_empty())
            && let start = first.as_ptr().addr() - bytes.as_ptr().addr()
            && let Some(last) = values.iter().rfind(|value| !value.is_empty())
            && last.as_ptr_range().end.addr() - first.as_ptr().addr() == total
            && first.as_ptr().addr().is_multiple_of(tensor.element.bytes())
        {
            return Ok(Packed {
                bytes: bytes.slice_with_length(start, total),
                shapes: Some(shapes),
            });
        }
        let mut bytes = job.allocate::<u8>(total)?;
        let mut rest = &mut bytes[..];
        values.iter().for_each(|it| take_front(&mut rest, it.len()).copy_from_slice(it));
        Ok(Packed { bytes: bytes.finish(), shapes: Some(shapes) })
    }

    /// A column of values of this shape, from `FLOAT`s or `DOUBLE`s that it shares.
    pub fn tensors(shape: Shape, numbers: &Vector) -> Result<Vector> {
        let (DataType::Float(element), false) = (&numbers.ty, numbers.may_be_null()) else {
            return Err(Error::query("vectors and matrices are made of floats that are not null"));
        };
        let count = shape.count().filter(|count| *count > 0 && numbers.len.is_multiple_of(*count));
        let count = count.ok_or_else(|| {
            Error::query(format!("{} numbers cannot be cut into rows of {shape}", numbers.len))
        })?;
        let bytes = numbers.scalars(*element, &Job::alone())?;
        let layout = Layout::Even { bytes, width: count * element.bytes() };
        Ok(Vector::plain(
            DataType::Tensor(Tensor::new(*element, shape)),
            numbers.len / count,
            layout,
        ))
    }

    /// A column of values of one shape as an array: its sides, the first of which is the rows, and its
    /// numbers. They are shared if they lie end to end. A null is all NaNs.
    pub fn elements(self: &Arc<Self>, settings: &Settings) -> Result<(Vec<usize>, Vector)> {
        let refusal = || Error::query(format!("a {} is no vector or matrix", self.ty));
        let (tensor, job) = (self.ty.as_tensor().ok_or_else(refusal)?, Job::new(settings));
        let (Packed { mut bytes, shapes }, nulls) = (self.packed(tensor, &job)?, self.nulls(&job)?);
        let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let mut present = shapes.iter().flatten().enumerate().filter(|(row, _)| is_valid(*row));
        let shape = present.next().map_or(tensor.shape, |(_, shape)| *shape);
        if let Some((row, other)) = present.find(|(_, other)| **other != shape) {
            let why = format!("the column has {shape}, but in row {row} it has {other}");
            return Err(Error::fault(format!("{why}, so it is not one array")));
        }
        let sides = shape.sides().unwrap_or(vec![0; 1 + usize::from(shape.is_matrix())]);
        let count: usize = sides.iter().product();
        let width = count * tensor.element.bytes();
        if nulls.is_some() && width > 0 {
            let (mut filled, mut nans) = (job.allocate::<u8>(self.len * width)?, Vec::new());
            tensor.write(shape, &vec![f64::NAN; count], &mut nans);
            let mut values = bytes.chunks(width);
            for (row, place) in filled.chunks_mut(width).enumerate() {
                let value = (is_valid(row) || shapes.is_none()).then(|| values.next()).flatten();
                place.copy_from_slice(value.filter(|_| is_valid(row)).unwrap_or(&nans[..width]));
            }
            bytes = filled.finish();
        }
        let layout = Layout::Numbers { scalar: tensor.element, buffer: bytes, base: 0 };
        let numbers = Vector::plain(DataType::Float(tensor.element), self.len * count, layout);
        Ok(([self.len].into_iter().chain(sides).collect(), numbers))
    }

    /// A copy of lists that are opaque, as the type that they [can be cast to](Tensor::for_lists).
    pub(crate) fn converted(&self, tensor: Tensor) -> Result<Vector> {
        let (ty, facts) = (DataType::Tensor(tensor), Facts::default());
        let array = match &self.layout {
            Layout::Coded { scalar, codes, base, values } => {
                let (codes, values) = (codes.clone(), Arc::new(values.converted(tensor)?));
                let layout = Layout::Coded { scalar: *scalar, codes, base: *base, values };
                return Ok(Vector { ty, len: self.len, layout, valid: self.valid.clone(), facts });
            }
            Layout::Opaque(array) => array,
            _ => unreachable!("a {} is opaque", self.ty),
        };
        let lists = Lists::of(array);
        let rows = tensor.shape.is_matrix().then(|| Lists::of(&lists.items));
        let leaf = Vector::from_arrow(rows.as_ref().map_or(&lists.items, |it| &it.items))?;
        let scale = if let DataType::Decimal { scale, .. } = leaf.ty { scale } else { 0 };
        let is_inexact = |at| matches!(leaf.item(at), Item::Integer(it) if it as f64 as i128 != it);
        if let Some(at) = (0..leaf.len).find(|&at| scale == 0 && is_inexact(at)) {
            let integer = leaf.get(at).as_integer().unwrap_or_default();
            return Err(Error::fault(format!(
                "a list has the integer {integer}, which no vector of DOUBLEs can hold"
            )));
        }
        let number = |at: usize| match leaf.item(at) {
            Item::Integer(integer) => integer as f64 / 10f64.powi(scale.into()),
            Item::Float(float) => float,
            _ => Gap::Element.mark(),
        };
        let (mut ends, mut bytes, mut items) = (vec![0i64], Vec::new(), Vec::new());
        for list in 0..self.len {
            if self.valid.as_ref().is_none_or(|valid: &Flags| valid.get(list)) {
                let own = lists.range(list);
                items.clear();
                let mut sides = vec![own.len()];
                match &rows {
                    None => items.extend(own.map(number)),
                    Some(rows) => {
                        sides.push(own.clone().next().map_or(0, |row| rows.range(row).len()));
                        for row in own {
                            if rows.range(row).len() != sides[1] || lists.items.is_null(row) {
                                return Err(Error::fault(
                                    "the rows of a matrix have to be of one length, and not NULL",
                                ));
                            }
                            items.extend(rows.range(row).map(number));
                        }
                    }
                }
                tensor.write(Shape::of(&sides)?, &items, &mut bytes);
            }
            ends.push(bytes.len() as i64);
        }
        let layout =
            Layout::Offsets { scalar: Scalar::I64, offsets: ends.into(), bytes: bytes.into() };
        Ok(Vector { ty, len: self.len, layout, valid: self.valid.clone(), facts })
    }
}

/// The floats as Arrow's, with a null for each gap; and the places of the gaps that are rows.
fn floats<T: Real>(bytes: &Buffer, job: &Job) -> Result<(Option<NullBuffer>, Vec<usize>)> {
    let items = typed::<T>(bytes);
    let has_nan = |part: &[T]| part.iter().fold(false, |any, it| any | it.wide().is_nan());
    let found = job.map(items.len() / 16, items.chunks(16 * PIECE_ROWS).collect(), has_nan)?;
    if !found.contains(&true) {
        return Ok((None, Vec::new()));
    }
    let nulls: NullBuffer = items.iter().map(|it| Gap::of(it.wide()).is_none()).collect();
    let rows = (0..items.len()).filter(|at| Gap::of(items[*at].wide()) == Some(Gap::Row));
    Ok((Some(nulls).filter(|nulls| nulls.null_count() > 0), rows.collect()))
}

/// `lengths` are needed only if there is no `size`.
fn listed(
    items: ArrayRef,
    size: Option<u32>,
    lengths: impl Iterator<Item = usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    if let Some(size) = size {
        return Ok(Arc::new(FixedSizeListArray::try_new(field, size as i32, items, nulls)?));
    }
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls)?))
}

/// Gives none if there are too many elements for the offsets of one array.
pub(super) fn export(vector: &Arc<Vector>, tensor: Tensor, job: &Job) -> Result<Option<ArrayRef>> {
    let Packed { bytes, shapes } = vector.packed(tensor, job)?;
    let count = bytes.len() / tensor.element.bytes();
    let grids = || shapes.iter().flatten().map(|shape| shape.grid().unwrap_or_default());
    if shapes.is_some() && count.max(grids().map(|(rows, _)| rows).sum()) > Shape::MAX_ELEMENTS {
        return Ok(None);
    }
    let is_single = tensor.element == Scalar::F32;
    let (gaps, in_rows) = if is_single { floats::<f32> } else { floats::<f64> }(&bytes, job)?;
    let mut items: ArrayRef = match is_single {
        true => Arc::new(Float32Array::new(ScalarBuffer::new(bytes, 0, count), gaps)),
        false => Arc::new(Float64Array::new(ScalarBuffer::new(bytes, 0, count), gaps)),
    };
    if let Shape::Matrix(_, columns) = tensor.shape {
        let nulls = columns.filter(|_| !in_rows.is_empty()).map(|columns| {
            let is_whole = |run: &&[usize]| run.len() == columns as usize;
            let mut valid = vec![true; count / columns as usize];
            let runs = in_rows.chunk_by(|a, b| a / columns as usize == b / columns as usize);
            runs.filter(is_whole).for_each(|run| valid[run[0] / columns as usize] = false);
            NullBuffer::from(valid)
        });
        let lengths = grids().flat_map(|(rows, columns)| std::iter::repeat_n(columns, rows));
        items = listed(items, columns, lengths, nulls)?;
    }
    let lengths = grids().map(|(rows, _)| rows);
    listed(items, tensor.shape.first_side(), lengths, vector.nulls(job)?).map(Some)
}
