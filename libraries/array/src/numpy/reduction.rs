//! Reductions and accumulations by a ufunc, and the functions that are named for them.
//!
//! None asks for the length of a selection that it could fold without.

use spelter::MergeOp;
use spelter::ir::BinaryOp;

use super::conversion::{computed_as, converted, numeric};
use super::plain::{binary, constant, invalid, normalize_axes, part, placed, select, unsupported};
use super::ufunc::Reduction;
use super::*;
use crate::{Array, DType, Fold, Result, Shape, evaluate};

/// The arguments that NumPy's reductions share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reduce<'r, 'a> {
    /// `None` is all of them.
    pub axes: Option<&'r [isize]>,
    pub keepdims: bool,
    pub dtype: Option<DType>,
    pub initial: Option<Operand<'r, 'a>>,
    /// NumPy's `where`: only elements where this is true count.
    pub mask: Option<&'r Array<'a>>,
}

impl<'r> Reduce<'r, '_> {
    pub fn along(axes: &'r [isize]) -> Self {
        Reduce { axes: Some(axes), ..Reduce::default() }
    }
}

/// NumPy lets an array with no axes be reduced along axis 0 or -1.
fn reduced_axes(axes: Option<&[isize]>, ndim: usize) -> Result<Shape> {
    normalize_axes(axes.filter(|axes| ndim > 0 || !matches!(axes, [0 | -1])), ndim)
}

impl Ufunc {
    pub fn reduce<'a>(&self, a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
        let axes = reduced_axes(how.axes, a.ndim())?;
        let dtype = self.reduced_type(a, how.dtype)?;
        let needs_element = how.initial.is_none() && self.lacks_identity();
        let mut items = astype(a, dtype)?;
        if let Some(mask) = how.mask {
            if needs_element {
                let why = "has no identity, so to use a where mask one has to specify 'initial'";
                return invalid(format!("reduction operation '{}' {why}", self.name));
            }
            items = select(&checked_mask(mask, a)?, &items, &self.neutral(dtype)?)?;
        }
        let result = match self.reduction {
            Reduction::Pairwise(_) if axes.is_empty() => self.of(&self.neutral(dtype)?, &items)?,
            Reduction::Pairwise(_) => self.by_halves(items, &axes, how.keepdims)?,
            _ if axes.is_empty() => items,
            _ => self.merged(&items, &|items, op| items.fold(op, &axes, how.keepdims))?,
        };
        if needs_element && is_empty_along(a, &axes, &result)? {
            let name = self.name;
            return invalid(format!(
                "zero-size array to reduction operation {name} which has no identity"
            ));
        }
        match how.initial {
            Some(initial) => self.of(&converted(initial, dtype)?, &result),
            None if needs_element => a.unless_empty(&axes, result),
            None => Ok(result),
        }
    }

    pub fn accumulate<'a>(
        &self,
        a: &Array<'a>,
        axis: isize,
        dtype: Option<DType>,
    ) -> Result<Array<'a>> {
        let axis = normalize_axis(axis, a.ndim())?;
        let items = astype(a, self.reduced_type(a, dtype)?)?;
        self.merged(&items, &|items, op| items.running(op, axis))
    }

    fn reduced_type(&self, a: &Array, dtype: Option<DType>) -> Result<DType> {
        if self.arity != 2 {
            return invalid("reduce only supported for binary functions");
        } else if self.reduction == Reduction::Ordered {
            return unsupported(format!("reducing by {}", self.name));
        }
        Ok(match self.loop_for(&[a.into(), a.into()], dtype)? {
            own if dtype.is_some()
                || own.is_float()
                || !matches!(self.name, "add" | "multiply") =>
            {
                own
            }
            own if own.is_signed() || own == DType::Bool => DType::I64,
            _ => DType::U64,
        })
    }

    fn lacks_identity(&self) -> bool {
        use Reduction::*;
        matches!(self.reduction, SkippingNan(_) | Merging(MergeOp::Min | MergeOp::Max))
    }

    /// An element that changes no result.
    fn neutral<'a>(&self, dtype: DType) -> Result<Array<'a>> {
        match self.reduction {
            Reduction::SkippingNan(_) if dtype.is_float() => constant(dtype, f64::NAN),
            Reduction::Merging(op) | Reduction::SkippingNan(op) => {
                let identity = op.identity(DType::F64.scalar()).as_float();
                constant(dtype, if dtype == DType::Bool { identity.max(0.0) } else { identity })
            }
            Reduction::Pairwise(identity) if dtype.is_float() => constant(dtype, identity),
            Reduction::Pairwise(identity) => astype(&Array::constant(identity as i64), dtype),
            _ => constant(dtype, 0.0),
        }
    }

    /// Expresses this ufunc's reduction by `merge`, which folds or accumulates plain numbers.
    fn merged<'a>(
        &self,
        items: &Array<'a>,
        merge: &dyn Fn(&Array<'a>, MergeOp) -> Result<Array<'a>>,
    ) -> Result<Array<'a>> {
        let (dtype, numbers) = (items.dtype(), numeric(items)?);
        let result = match self.reduction {
            Reduction::SkippingNan(op) if dtype.is_float() => {
                let is_number = binary(BinaryOp::Eq, &numbers, &numbers)?;
                let identity = Array::constant(op.identity(numbers.dtype().scalar()));
                let extreme = merge(&select(&is_number, &numbers, &identity)?, op)?;
                let has_number = LOGICAL_OR.merged(&is_number, merge)?;
                select(&has_number, &extreme, &constant(computed_as(dtype), f64::NAN)?)?
            }
            Reduction::Merging(op) | Reduction::SkippingNan(op) => {
                merge(&numbers, for_numbers(op, dtype))?
            }
            Reduction::Parity => {
                binary(BinaryOp::And, &merge(&numbers, MergeOp::Add)?, &Array::constant(1u8))?
            }
            _ => return unsupported(format!("{}.accumulate", self.name)),
        };
        astype(&result, dtype)
    }

    /// Combines one half of each axis with the other, again and again.
    fn by_halves<'a>(
        &self,
        mut items: Array<'a>,
        axes: &[usize],
        keepdims: bool,
    ) -> Result<Array<'a>> {
        for &axis in axes {
            let mut shape = Shape::from_slice(items.shape()?);
            let mut length = std::mem::replace(&mut shape[axis], 1);
            let mut total = broadcast_to(&self.neutral(items.dtype())?, &shape)?;
            while length > 0 {
                if length % 2 == 1 {
                    total = self.of(&total, &part(&items, axis, length - 1, 1)?)?;
                }
                length /= 2;
                items =
                    self.of(&part(&items, axis, 0, length)?, &part(&items, axis, length, length)?)?;
                // Left lazy, the halves would unroll into one term for each element.
                evaluate(&[&items, &total])?;
            }
            items = total;
        }
        let axes: Vec<isize> = axes.iter().map(|&axis| axis as isize).collect();
        if keepdims { Ok(items) } else { squeeze(&items, Some(&axes)) }
    }
}

/// Bools are merged as 0 and 1, whose sum must not grow.
fn for_numbers(op: MergeOp, dtype: DType) -> MergeOp {
    match (op, dtype) {
        (MergeOp::Add, DType::Bool) => MergeOp::Max,
        (MergeOp::Mul, DType::Bool) => MergeOp::Min,
        _ => op,
    }
}

/// The mask, broadcast to the array.
pub(super) fn checked_mask<'a>(mask: &Array<'a>, a: &Array) -> Result<Array<'a>> {
    Casting::Safe.check(mask.dtype(), DType::Bool)?;
    broadcast_to(mask, a.shape()?)
}

/// Whether one of the axes is empty. A selection is counted in the pass that gives `result`.
fn is_empty_along(a: &Array, axes: &[usize], result: &Array) -> Result<bool> {
    if a.known_shape().is_none() && axes.len() == a.ndim() {
        let count = a.count()?;
        evaluate(&[result, &count])?;
        return Ok(count.item()?.as_integer() == 0);
    }
    let shape = a.shape()?;
    Ok(axes.iter().any(|&axis| shape[axis] == 0))
}

macro_rules! reductions {
    ($($name:ident $ufunc:ident),*) => {$(
        pub fn $name<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
            $ufunc.reduce(a, how)
        }
    )*};
}

reductions!(sum ADD, prod MULTIPLY, min MINIMUM, max MAXIMUM, nanmin FMIN, nanmax FMAX);
reductions!(any LOGICAL_OR, all LOGICAL_AND);

pub fn nansum<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    sum(&without_nan(a, 0.0)?, how)
}

pub fn nanprod<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    prod(&without_nan(a, 1.0)?, how)
}

pub fn ptp<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    SUBTRACT.of(&max(a, how)?, &min(a, how)?)
}

pub fn count_nonzero<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    sum(&astype(a, DType::Bool)?, how)
}

fn without_nan<'a>(a: &Array<'a>, instead: f64) -> Result<Array<'a>> {
    match a.dtype().is_float() {
        true => select(&ISNAN.on(a)?, &constant(a.dtype(), instead)?, a),
        false => Ok(a.clone()),
    }
}

pub fn argmin<'a>(a: &Array<'a>, axis: Option<isize>, keepdims: bool) -> Result<Array<'a>> {
    position(Fold::ArgMin, a, axis, keepdims)
}

pub fn argmax<'a>(a: &Array<'a>, axis: Option<isize>, keepdims: bool) -> Result<Array<'a>> {
    position(Fold::ArgMax, a, axis, keepdims)
}

pub fn nanargmin<'a>(a: &Array<'a>, axis: Option<isize>, keepdims: bool) -> Result<Array<'a>> {
    beside_nan(argmin(&without_nan(a, f64::INFINITY)?, axis, keepdims)?, a, axis)
}

pub fn nanargmax<'a>(a: &Array<'a>, axis: Option<isize>, keepdims: bool) -> Result<Array<'a>> {
    beside_nan(argmax(&without_nan(a, f64::NEG_INFINITY)?, axis, keepdims)?, a, axis)
}

fn position<'a>(
    fold: Fold,
    a: &Array<'a>,
    axis: Option<isize>,
    keepdims: bool,
) -> Result<Array<'a>> {
    let axes = reduced_axes(axis.as_ref().map(std::slice::from_ref), a.ndim())?;
    match axes[..] {
        [] => Ok(Array::constant(0i64)),
        [axis] if suits_two_passes(a, axis) => position_of_extreme(fold, a, axis, keepdims),
        _ => numeric(a)?.fold(fold, &axes, keepdims),
    }
}

/// Whether these are long lines in memory. A fold that carried a 64-bit position
/// beside each would take longer than reading them twice.
fn suits_two_passes(a: &Array, axis: usize) -> bool {
    let is_line = a.raw().is_some_and(|raw| raw.strides[axis] == 1);
    let longest = match a.dtype() {
        DType::Bool | DType::F16 | DType::F64 => 0,
        // These gain only if the second pass finds the line in cache.
        DType::I64 | DType::U64 => 1 << 14,
        _ => 1 << 31,
    };
    is_line && a.known_shape().is_some_and(|shape| (256..longest).contains(&shape[axis]))
}

fn position_of_extreme<'a>(
    fold: Fold,
    a: &Array<'a>,
    axis: usize,
    keepdims: bool,
) -> Result<Array<'a>> {
    let op = if fold == Fold::ArgMax { MergeOp::Max } else { MergeOp::Min };
    let mut is_it = binary(BinaryOp::Eq, a, &a.fold(op, &[axis], true)?)?;
    if a.dtype().is_float() {
        // The extreme is a NaN if there is one.
        is_it = binary(BinaryOp::Or, &is_it, &binary(BinaryOp::Ne, a, a)?)?;
    }
    let length = a.shape()?[axis];
    let positions = placed(&astype(&Array::iota(length)?, DType::I32)?, axis, a.ndim())?;
    // The last stands in for the others, so even a line that changes meanwhile gives one of its own.
    let found = select(&is_it, &positions, &Array::scalar(length as i32 - 1))?;
    astype(&found.fold(MergeOp::Min, &[axis], keepdims)?, DType::I64)
}

/// Gives `positions`, unless `a` has a line of nothing but NaN.
fn beside_nan<'a>(positions: Array<'a>, a: &Array<'a>, axis: Option<isize>) -> Result<Array<'a>> {
    if !a.dtype().is_float() {
        return Ok(positions);
    }
    let how = Reduce { axes: axis.as_ref().map(std::slice::from_ref), ..Reduce::default() };
    let fails = any(&all(&ISNAN.on(a)?, &how)?, &Reduce::default())?;
    evaluate(&[&positions, &fails])?;
    if fails.item()?.is_true() { invalid("All-NaN slice encountered") } else { Ok(positions) }
}

pub fn cumsum<'a>(a: &Array<'a>, axis: Option<isize>, dtype: Option<DType>) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    ADD.accumulate(&a, axis as isize, dtype)
}

pub fn cumprod<'a>(a: &Array<'a>, axis: Option<isize>, dtype: Option<DType>) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    MULTIPLY.accumulate(&a, axis as isize, dtype)
}
