//! Copies the *parts* of a column, which have one type and any layouts, into one vector.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, new_null_array};
use arrow_buffer::{Buffer, ScalarBuffer};
use rustc_hash::FxHashMap;
use spelter::{Scalar, Settings};

use super::blocks::{Word, with_word};
use super::job::{Job, total_rows};
use super::strings::Strings;
use super::tensors::copy_evenly;
use super::{Batch, Facts, Flags, Layout, Vector};
use crate::{Class, DataType, Error, Result, Tensor};

impl Vector {
    /// The same rows, not coded.
    pub fn flat(self: &Arc<Self>, settings: &Settings) -> Result<Arc<Vector>> {
        if !self.is_coded() {
            return Ok(self.clone());
        }
        Ok(Arc::new(flatten(std::slice::from_ref(self), &Job::new(settings))?))
    }
}

impl Batch {
    /// A copy that keeps no larger buffer alive.
    pub fn owned(&self, settings: &Settings) -> Result<Batch> {
        let job = Job::new(settings);
        let copy = |column: &Arc<Vector>| {
            let (parts, leaf) = (std::slice::from_ref(column), column.shared_leaf());
            if column.ty.class() != Class::Bytes || leaf.len >= column.len {
                return flatten(parts, &job).map(Arc::new);
            }
            let values = flatten(std::slice::from_ref(leaf), &job)?;
            recode(parts, &[0], Arc::new(values), &job).map(Arc::new)
        };
        Ok(Batch { len: self.len, columns: self.columns.iter().map(copy).collect::<Result<_>>()? })
    }

    /// The rows of one batch or more, whose columns agree in type.
    pub fn concatenate(batches: &[Batch], settings: &Settings) -> Result<Batch> {
        let first = batches.first().ok_or_else(|| Error::data("there is no batch to join up"))?;
        let filled: Vec<&Batch> = batches.iter().filter(|batch| !batch.is_empty()).collect();
        if filled.len() < 2 {
            return Ok(filled.first().copied().unwrap_or(first).clone());
        }
        let job = Job::new(settings);
        let column = |index: usize| {
            let parts: Vec<_> = filled.iter().map(|batch| batch.columns[index].clone()).collect();
            concatenate(&parts, &job).map(Arc::new)
        };
        let columns = (0..first.columns.len()).map(column).collect::<Result<_>>()?;
        Ok(Batch { len: filled.iter().map(|batch| batch.len).sum(), columns })
    }
}

/// Strings and opaque values stay coded where that copies less.
pub(super) fn concatenate(parts: &[Arc<Vector>], job: &Job) -> Result<Vector> {
    let is_costly = matches!(parts[0].ty.class(), Class::Bytes | Class::Opaque);
    if is_costly && parts.iter().all(|part| part.is_coded()) {
        let (leaves, starts) = distinct_vectors(parts.iter().map(Vector::shared_leaf));
        if leaves.len() == 1 || total_rows(&leaves) <= total_rows(parts) / 2 {
            return recode(parts, &starts, united(&leaves, job)?, job);
        }
    }
    flatten(parts, job)
}

/// Each of the vectors once, and where each of those given starts if they are put end to end.
pub(super) fn distinct_vectors<'a>(
    vectors: impl Iterator<Item = &'a Arc<Vector>>,
) -> (Vec<Arc<Vector>>, Vec<usize>) {
    let (mut distinct, mut seen, mut rows) = (Vec::new(), FxHashMap::default(), 0);
    let starts = vectors.map(|vector| {
        *seen.entry(identity(vector)).or_insert_with(|| {
            distinct.push(vector.clone());
            rows += vector.len;
            rows - vector.len
        })
    });
    let starts = starts.collect();
    (distinct, starts)
}

/// The same for two vectors only if they read the same memory in the same way. Each chunk that
/// comes through Arrow's C interface has a handle of its own to a dictionary that all share.
fn identity(vector: &Arc<Vector>) -> Vec<usize> {
    let address = |buffer: &Buffer| buffer.as_ptr().addr();
    let mut words = vec![vector.len];
    words.extend(match &vector.valid {
        None => [0, 0],
        Some(Flags::Bits(bits)) => [address(bits.inner()), bits.offset()],
        Some(Flags::Bytes(bytes)) => [address(bytes), usize::MAX],
    });
    match &vector.layout {
        Layout::Numbers { scalar, buffer, base } => {
            words.extend([0, *scalar as usize, address(buffer), *base as usize]);
        }
        Layout::Offsets { scalar, offsets, bytes } => {
            words.extend([1, *scalar as usize, address(offsets), address(bytes)]);
        }
        Layout::Views { views, buffers } => {
            words.extend([2, address(views)].into_iter().chain(buffers.iter().map(address)));
        }
        _ => words.extend([3, Arc::as_ptr(vector).addr()]),
    }
    words
}

pub(super) fn united(parts: &[Arc<Vector>], job: &Job) -> Result<Arc<Vector>> {
    match parts {
        [only] => Ok(only.clone()),
        _ => flatten(parts, job).map(Arc::new),
    }
}

/// One level of codes into `values`, where the leaf of each part lies at its start.
pub(super) fn recode(
    parts: &[Arc<Vector>],
    starts: &[usize],
    values: Arc<Vector>,
    job: &Job,
) -> Result<Vector> {
    let scalar = code_scalar(values.len);
    let codes = with_word!(scalar, T => positions::<T>(parts, starts, job)?);
    assemble(parts, Layout::Coded { scalar, codes, base: 0, values }, job)
}

pub(super) fn code_scalar(values: usize) -> Scalar {
    narrowest((0, values.saturating_sub(1) as i128)).map_or(Scalar::I64, |(scalar, _)| scalar)
}

fn positions<T: Word>(parts: &[Arc<Vector>], starts: &[usize], job: &Job) -> Result<Buffer> {
    let positions = job.fill(parts, &|piece, out: &mut [T]| {
        let start = starts[piece.part];
        piece.vector.blocks(piece.rows.clone(), &mut |block| {
            block.rows.each(&mut out[block.span], |to, row| *to = T::wrap((start + row) as i128));
        });
    });
    Ok(positions?.finish())
}

/// A copy of one part or more, which is not coded.
pub(super) fn flatten(parts: &[Arc<Vector>], job: &Job) -> Result<Vector> {
    let ty = &parts[0].ty;
    let form = if ty.class() == Class::Integer { shared_form(parts) } else { None };
    assemble(parts, flat_layout(ty, parts, form, job)?, job)
}

fn assemble(parts: &[Arc<Vector>], layout: Layout, job: &Job) -> Result<Vector> {
    let facts = match parts {
        [only] => only.facts.clone(),
        _ => Facts { bounds: hull(parts.iter().map(|it| it.facts.bounds)), ..Facts::default() },
    };
    let valid = validity(parts, job)?.map(Flags::Bytes);
    Ok(Vector { ty: parts[0].ty.clone(), len: total_rows(parts), layout, valid, facts })
}

/// The scalar and base with which integers are stored. There is none if they take 128 bits.
pub(super) type Form = Option<(Scalar, i64)>;

/// `form` is for integers.
pub(super) fn flat_layout(
    ty: &DataType,
    parts: &[Arc<Vector>],
    form: Form,
    job: &Job,
) -> Result<Layout> {
    let stored = |scalar, base| {
        Ok(Layout::Numbers { scalar, buffer: scalars(parts, scalar, base, job)?, base })
    };
    match (ty.class(), form) {
        (Class::Bool, _) => Ok(Layout::Bools(Flags::Bytes(numbers::<i8>(parts, 0, job)?))),
        (Class::Float(scalar), _) => stored(scalar, 0),
        (Class::Integer, Some((scalar, base))) => stored(scalar, base),
        (Class::Integer, None) => Ok(halves(numbers::<i128>(parts, 0, job)?)),
        _ if let Some(width) = ty.as_tensor().and_then(Tensor::width) => {
            copy_evenly(parts, width, job)
        }
        (Class::Bytes, _) => Strings::measure(parts, job)?.copy(job),
        (Class::Opaque, _) => opaque(ty, parts, job).map(Layout::Opaque),
    }
}

/// The layout of a buffer of `i128`.
pub(super) fn halves(low: Buffer) -> Layout {
    Layout::Halves { high: low.slice(low.len().min(8)), low, stride: 2 }
}

/// The form that all the leaves have, or else one that is known to hold them all.
fn shared_form(parts: &[Arc<Vector>]) -> Form {
    let form = |part: &Arc<Vector>| match part.leaf().layout {
        Layout::Numbers { scalar, base, .. } => Some((scalar, base)),
        _ => None,
    };
    let first = form(&parts[0]);
    if first.is_some() && parts.iter().all(|part| form(part) == first) {
        return first;
    }
    let bounds = |part: &Arc<Vector>| {
        let of_type = part.ty.bounds();
        let of_form = form(part).map_or(of_type, |(scalar, base)| {
            let (least, greatest) = scalar.integer_range();
            (of_type.0.max(least + i128::from(base)), of_type.1.min(greatest + i128::from(base)))
        });
        Some(part.facts.bounds.unwrap_or(of_form))
    };
    narrowest(hull(parts.iter().map(bounds))?)
}

/// Bounds on them all, if each has some.
pub(super) fn hull(bounds: impl Iterator<Item = Option<(i128, i128)>>) -> Option<(i128, i128)> {
    bounds.reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))))?
}

/// At each width it prefers what kernels read most quickly: no base, and lanes of `i32`.
pub(super) fn narrowest((least, greatest): (i128, i128)) -> Form {
    use Scalar::{I8, I16, I32, I64, U8, U16, U32, U64};
    let low = i64::try_from(least).ok().filter(|_| greatest <= i64::MAX.into()).unwrap_or(0);
    let narrow = [(I8, 0), (U8, 0), (U8, low), (I16, 0), (U16, 0), (U16, low)];
    let wide = [(I32, 0), (I32, low), (U32, 0), (U32, low), (I64, 0), (U64, 0)];
    narrow.into_iter().chain(wide).find(|&(scalar, base)| {
        let (first, last) = scalar.integer_range();
        first + i128::from(base) <= least && greatest <= last + i128::from(base)
    })
}

pub(super) fn scalars(
    parts: &[Arc<Vector>],
    scalar: Scalar,
    base: i64,
    job: &Job,
) -> Result<Buffer> {
    with_word!(scalar, T => numbers::<T>(parts, base, job))
}

pub(super) fn numbers<T: Word>(parts: &[Arc<Vector>], base: i64, job: &Job) -> Result<Buffer> {
    let numbers = job.fill(parts, &|piece, out: &mut [T]| {
        piece.vector.blocks(piece.rows.clone(), &mut |block| {
            block.numbers(base, &mut out[block.span.clone()]);
        });
    });
    Ok(numbers?.finish())
}

/// A byte for each row, unless none is null.
pub(super) fn validity(parts: &[Arc<Vector>], job: &Job) -> Result<Option<Buffer>> {
    if !parts.iter().any(|part| part.may_be_null()) {
        return Ok(None);
    }
    let flags = job.fill(parts, &|piece, out: &mut [u8]| {
        piece.vector.blocks(piece.rows.clone(), &mut |mut block| {
            let out = &mut out[block.span.clone()];
            match block.valid() {
                Some(valid) => out.copy_from_slice(valid),
                None => out.fill(1),
            }
        });
    })?;
    if memchr::memchr(0, &flags).is_none() {
        job.release(flags.len());
        return Ok(None);
    }
    Ok(Some(flags.finish()))
}

/// Only Arrow knows what is inside these values.
pub(super) fn opaque(ty: &DataType, parts: &[Arc<Vector>], job: &Job) -> Result<ArrayRef> {
    let pick = |part: &Arc<Vector>| match &part.leaf().layout {
        Layout::Opaque(array) if !array.is_empty() => {
            let rows = positions::<i64>(std::slice::from_ref(part), &[0], job)?;
            let rows = Int64Array::new(ScalarBuffer::new(rows, 0, part.len), part.nulls(job)?);
            Ok(arrow_select::take::take(array, &rows, None)?)
        }
        _ => Ok(new_null_array(&ty.to_arrow(), part.len)),
    };
    let picked: Vec<ArrayRef> = parts.iter().map(pick).collect::<Result<_>>()?;
    let arrays: Vec<&dyn Array> = picked.iter().map(AsRef::as_ref).collect();
    Ok(arrow_select::concat::concat(&arrays)?)
}
