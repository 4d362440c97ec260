//! Histograms and counts: each element works out its bin, and is added to it.

use spelter::ir::BinaryOp::{self, Add, And, Div, Ge, Le, Lt, Min, Mul, Sub};

use spelter::{Literal, MergeOp, Scalar};

use super::conversion::numeric;
use super::creation::{progression, with_element};
use super::plain::{
    binary, bounds, extremes, invalid, measurable, part, select, size, unsupported,
};
use super::*;
use crate::{Array, DType, Result};

#[derive(Clone, Copy, Debug)]
pub enum Bins<'r, 'a> {
    /// With no range, from the least element to the greatest.
    Uniform {
        count: usize,
        range: Option<(f64, f64)>,
    },
    Edges(&'r Array<'a>),
}

/// The edges of bins, and the bin of each element that `is_inside` them.
struct Binned<'a> {
    edges: Array<'a>,
    bins: Array<'a>,
    is_inside: Array<'a>,
}

/// The count or the total weight in each bin, and the edges. The last bin includes its upper edge.
pub fn histogram<'a>(
    a: &Array<'a>,
    bins: Bins<'_, 'a>,
    weights: Option<&Array<'a>>,
    density: bool,
) -> Result<(Array<'a>, Array<'a>)> {
    if let Some(weights) = weights
        && weights.shape()? != a.shape()?
    {
        return invalid("weights should have the same shape as a.");
    }
    let Binned { edges, bins, is_inside } = match bins {
        Bins::Uniform { count, range } => uniform(a, count, range)?,
        Bins::Edges(edges) if edges.ndim() != 1 => {
            return invalid("`bins` must be 1d, when an array");
        }
        Bins::Edges(edges) if !is_ordered(edges, &LESS_EQUAL)? => {
            return invalid("`bins` must increase monotonically, when an array");
        }
        Bins::Edges(edges) => searched(a, edges.clone())?,
    };
    let count = edges.shape()?[0] - 1;
    // Bounded like this, they need no check.
    let last = Array::scalar(count as u64 - 1);
    let bins = astype(&binary(Min, &astype(&bins, DType::U64)?, &last)?, DType::I64)?;
    let items = match weights {
        None => Array::constant(1i64),
        Some(weights) if weights.dtype().is_float() => astype(weights, DType::F64)?,
        Some(weights) if weights.dtype().is_integer() => weights.clone(),
        Some(_) => return unsupported("a histogram with bools for weights"),
    };
    // A spare bin for what is outside costs less than leaving it out.
    let bins = select(&is_inside, &bins, &Array::scalar(count as i64))?;
    let totals =
        zeros(&[count + 1], items.dtype())?.scatter(&bins, &items, None, Some(MergeOp::Add))?;
    let totals = astype(&part(&totals, 0, 0, count)?, weights.map_or(DType::I64, Array::dtype))?;
    if !density {
        return Ok((totals, edges));
    }
    let widths = astype(&diff(&edges, 1, 0)?, DType::F64)?;
    Ok(((&totals / widths / totals.sum(..)).array()?, edges))
}

/// Whether `test` holds for each element and the next.
pub(super) fn is_ordered(a: &Array, test: &Ufunc) -> Result<bool> {
    let Some(steps) = size(a)?.checked_sub(1) else { return Ok(true) };
    let holds = test.of(&part(a, 0, 0, steps)?, &part(a, 0, 1, steps)?)?;
    Ok(all(&holds, &Reduce::default())?.item()?.is_true())
}

fn searched<'a>(a: &Array<'a>, edges: Array<'a>) -> Result<Binned<'a>> {
    if size(&edges)? < 2 {
        return unsupported("a histogram with no bins");
    }
    let bins = (searchsorted(&edges, a, true)? - 1).array()?;
    let is_inside = (a.ge(edges.at(crate::s![0])) & a.le(edges.at(crate::s![-1]))).array()?;
    Ok(Binned { edges, bins, is_inside })
}

/// Rounds each element to the nearest edge, works that edge out just as `linspace` does, and tests
/// which side of it the element is on. So it agrees with the edges exactly, and reads no table.
fn uniform<'a>(a: &Array<'a>, count: usize, range: Option<(f64, f64)>) -> Result<Binned<'a>> {
    if count == 0 {
        return invalid("`bins` must be positive, when an integer");
    } else if a.dtype() == DType::F16 {
        return unsupported("a histogram of float16 with equal bins");
    }
    let (first, last) = outer_edges(a, range)?;
    let dtype = if a.dtype().is_float() { a.dtype() } else { DType::F64 };
    let (a, precision) = (astype(a, dtype)?, DType::from(first.scalar()));
    let host = |op: BinaryOp, a, b| op.apply([a, b]).expect("floats do not fault");
    let bins = Literal::integer(first.scalar(), count as i128);
    let step = host(Div, host(Sub, last, first), bins);
    let edge_at = |counts: &Array<'a>| astype(&progression(counts, first, step)?, dtype);

    let positions = Array::iota(count.saturating_add(1))?;
    let [low, high] = [first, last].map(|end| end.cast(dtype.scalar()));
    let edges = with_element(&edge_at(&astype(&positions, precision)?)?, &positions, count, high)?;
    let (epsilon, least) = match dtype {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let blur = 8.0 * epsilon * low.as_float().abs().max(high.as_float().abs()) + least;
    if !step.as_float().is_finite() {
        return unsupported("a histogram whose range overflows");
    } else if step.as_float() <= blur && !is_ordered(&edges, &LESS)? {
        return invalid(format!(
            "Too many bins for data range. Cannot create {count} finite-sized bins."
        ));
    } else if step.as_float() <= blur {
        return searched(&a, edges);
    }

    let offsets = binary(Sub, &astype(&a, precision)?, &Array::scalar(first))?;
    let per_unit = Literal::float(first.scalar(), 1.0 / step.as_float());
    // Adding this rounds a count to a whole number, which is then in the low bits.
    let (lift, whole) = match precision {
        DType::F32 => (Literal::from(1.0 / f32::EPSILON), DType::I32),
        _ => (Literal::from(1.0 / f64::EPSILON), DType::I64),
    };
    let lifted =
        binary(Add, &binary(Mul, &offsets, &Array::scalar(per_unit))?, &Array::constant(lift))?;
    let is_below = binary(Lt, &a, &edge_at(&binary(Sub, &lifted, &Array::constant(lift))?)?)?;
    let [zero, one] =
        [0, 1].map(|more| Array::constant(Literal::from_bits(whole.scalar(), lift.bits() + more)));
    let bins = binary(Sub, &lifted.retag(whole)?, &select(&is_below, &one, &zero)?)?;
    let within = |op, end| binary(op, &a, &Array::scalar(end));
    Ok(Binned { edges, bins, is_inside: binary(And, &within(Ge, low)?, &within(Le, high)?)? })
}

/// The first and the last edge, in the precision in which NumPy works out those between.
fn outer_edges(a: &Array, range: Option<(f64, f64)>) -> Result<(Literal, Literal)> {
    let (first, last) = match range {
        Some((first, last)) => (first.into(), last.into()),
        None if size(a)? == 0 => (0.0.into(), 1.0.into()),
        None => extremes(&numeric(a)?)?,
    };
    let precision = if first.scalar() == Scalar::F32 { Scalar::F32 } else { Scalar::F64 };
    let (low, high) = (first.cast(precision).as_float(), last.cast(precision).as_float());
    if low > high {
        return invalid("max must be larger than min in range parameter.");
    } else if !(low.is_finite() && high.is_finite()) {
        let how = if range.is_some() { "supplied" } else { "autodetected" };
        return invalid(format!("{how} range of [{first}, {last}] is not finite"));
    }
    let margin = if low == high { 0.5 } else { 0.0 };
    Ok((Literal::float(precision, low - margin), Literal::float(precision, high + margin)))
}

/// Its length depends on the greatest element, so `a` is evaluated unless its range is known.
pub fn bincount<'a>(
    a: &Array<'a>,
    weights: Option<&Array<'a>>,
    minlength: usize,
) -> Result<Array<'a>> {
    if a.ndim() != 1 {
        return invalid("bincount takes an array with one axis");
    }
    Casting::SameKind.check(a.dtype(), DType::I64)?;
    let bins = measurable(a)?;
    let (least, greatest) = bounds(&bins, |low, high| low >= 0 && high < minlength as i128)?;
    let bins = astype(&bins, DType::I64)?;
    if size(&bins)? == 0 {
        return zeros(&[minlength], DType::I64);
    } else if least < 0 {
        return invalid("'list' argument must have no negative elements");
    }
    let items = match weights {
        Some(weights) if weights.shape()? != bins.shape()? => {
            return invalid("The weights and list don't have the same length.");
        }
        Some(weights) => astype(weights, DType::F64)?,
        None => Array::constant(1i64),
    };
    let empty = zeros(&[minlength.max(greatest as usize + 1)], items.dtype())?;
    empty.scatter(&bins, &items, None, Some(MergeOp::Add))
}
