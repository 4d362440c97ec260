//! Sums of vectors and matrices, and rows cast to one.
//!
//! A sum of small values is a plain sum for each element. All else needs a whole group at once.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use spelter::Scalar;
use spelter::ir::BinaryOp::Mul;

use super::{operand, shape};
use crate::algebra::{self, Algebra, View, Workspace, accumulate, add_to, prefetch_bytes};
use crate::functions::aggregates::{Aggregate, Folder, at_extreme, entry};
use crate::functions::casts::coerce;
use crate::functions::coercion::is_whole;
use crate::functions::formula::{Num, num};
use crate::functions::signature::Takes::{Any, Number};
use crate::functions::signature::{self, Call, Catalogue};
use crate::plan::{Fold, Monoid, Ordered};
use crate::storage::{Flags, Item, Layout, Packed, Vector};
use crate::term::Term;
use crate::{DataType, Error, Result, Shape, Tensor, Value};

/// The rows whose outer products are summed as one product of matrices.
const SLAB: usize = 256;
/// The rows of a group lie anywhere, so each is asked for this many rows early.
const AHEAD: usize = 6;

pub(in crate::functions) const AGGREGATES: &[Aggregate] = &[
    entry("vector_agg to_vector", &[Number, Number], |x, folder| match &x[..] {
        [single] if *single.ty() == DataType::Float(Scalar::F32) => {
            Ok(stack(single.clone(), folder))
        }
        [number] => Ok(stack(super::as_element(number, spelter::Scalar::F64)?, folder)),
        _ => scatter(x, folder),
    })
    .optional(1),
    entry("matrix_agg to_matrix", &[Any, Number, Number], |x, folder| match x.len() {
        1 if !shape(&operand(x, 0)?).is_matrix() => Ok(stack(operand(x, 0)?, folder)),
        3 => scatter(x, folder),
        _ => Err(Error::query(format!("`{}` takes a vector, or (row, column, value)", x.name))),
    })
    .optional(2),
];

/// What other aggregates mean of a vector or a matrix.
static OVERLOADS: LazyLock<Catalogue<Aggregate>> = LazyLock::new(|| {
    const ALL: &[Aggregate] = &[
        entry("sum fsum kahan_sum", &[Any], |x, folder| total(false, x, folder)),
        entry("avg mean favg", &[Any], |x, folder| total(true, x, folder)),
        entry("min", &[Any], |x, folder| extreme(false, x, folder)),
        entry("max", &[Any], |x, folder| extreme(true, x, folder)),
    ];
    signature::catalogue(&[ALL])
});

pub(in crate::functions) fn overloaded_aggregate(
    name: &str,
    args: &[Term],
) -> Option<&'static Aggregate> {
    args.iter().any(super::is_tensor).then(|| OVERLOADS.get(name).copied())?
}

fn extreme(is_greatest: bool, x: &Call, folder: &mut Folder) -> Result<Term> {
    let tensor = operand(x, 0)?;
    at_extreme(is_greatest, &Call { name: x.name, args: vec![tensor.clone(), tensor] }, folder)
}

/// A fold of each group's rows at once, which gives values of this type.
fn whole(
    name: &str,
    (args, ty): (&[Term], Tensor),
    folder: &mut Folder,
    body: impl Fn(&[Arc<Vector>], &[usize], &Workspace) -> Result<Vector> + Send + Sync + 'static,
) -> Term {
    let ordered = Ordered::with_settings(name, move |args, bounds, settings| {
        let args: Vec<_> = args.iter().cloned().map(Arc::new).collect();
        body(&args, bounds, &Workspace::new(settings))
    });
    let monoid = Monoid::Ordered(ordered, folder.modifiers.order.clone());
    folder.fold(monoid, args, DataType::Tensor(ty))
}

/// The doubles of a value, with its shape.
type Made = Option<(Shape, Vec<f64>)>;

fn each_group(
    ty: Tensor,
    bounds: &[usize],
    space: &Workspace,
    value: impl Fn(Range<usize>) -> Result<Made>,
) -> Result<Vector> {
    let value = |ends: &[usize]| {
        let Some((shape, items)) = value(ends[0]..ends[1])? else { return Ok(Value::Null) };
        space.job.hold(2 * size_of_val(&items[..]) as u64)?;
        let mut bytes = Vec::new();
        ty.write(shape, &items, &mut bytes);
        Ok(Value::Bytes(bytes.into()))
    };
    let values = bounds.windows(2).map(value).collect::<Result<Vec<_>>>()?;
    Ok(Vector::from_values(DataType::Tensor(ty), &values))
}

/// A sum or a mean, of `DOUBLE`s. A product within it is not made for each row.
fn total(is_mean: bool, x: &Call, folder: &mut Folder) -> Result<Term> {
    let term = operand(x, 0)?;
    let ty = Tensor { element: Scalar::F64, shape: shape(&term) };
    folder.modifiers.order.clear();
    if let Some(count) =
        ty.shape.count().filter(|_| ty.shape.is_small() && !folder.modifiers.distinct)
    {
        let own = |at: usize| {
            let element = num(&algebra::element(&term, Term::integer(at as i64), false)).double();
            let sum = Num(folder.fold(Monoid::Sum, &[element.0], DataType::F64));
            if is_mean { sum / folder.count(std::slice::from_ref(&term)).double() } else { sum }.0
        };
        return Ok(algebra::packed(ty, (0..count).map(own).collect()));
    }
    let is_number = |it: &Term| matches!(it.ty(), DataType::Float(_));
    let (what, args) =
        match (Algebra::of(&term).filter(|_| !folder.modifiers.distinct), term.args()) {
            (Some(Algebra::Outer), [a, b]) if a == b => (" of outer squares", vec![a.clone()]),
            (Some(Algebra::Outer), both) => (" of outer products", both.to_vec()),
            (Some(Algebra::Zip(Mul)), [number, tensor] | [tensor, number]) if is_number(number) => {
                (" of multiples", vec![tensor.clone(), number.clone()])
            }
            _ => ("", vec![term.clone()]),
        };
    let name = format!("{}{what}", if is_mean { "avg" } else { "sum" });
    Ok(whole(&name, (&args, ty), folder, move |args, bounds, space| {
        let is_outer = what.contains("outer");
        let sum = Sum { first: &args[0], second: &args[args.len() - 1], is_outer, space };
        each_group(ty, bounds, space, |rows| sum.of_group(rows, is_mean))
    }))
}

/// A sum of the first values: each by itself, times a number, or times a vector as an outer product.
struct Sum<'a> {
    first: &'a Vector,
    second: &'a Vector,
    is_outer: bool,
    space: &'a Workspace,
}

/// What one row adds to a sum.
struct Summand<'a> {
    shape: Shape,
    first: &'a [u8],
    second: &'a [u8],
    weight: f64,
}

impl<'a> Sum<'a> {
    fn tensor(vector: &Vector) -> Tensor {
        vector.ty().as_tensor().expect("it was bound as one")
    }

    fn summand(&self, row: usize) -> Result<Option<Summand<'a>>> {
        let Item::Bytes(bytes) = self.first.item(row) else { return Ok(None) };
        let (shape, first) = Sum::tensor(self.first).split(bytes)?;
        let plain = Summand { shape, first, second: first, weight: 1.0 };
        Ok(match self.second.item(row) {
            Item::Float(weight) => Some(Summand { weight, ..plain }),
            Item::Bytes(bytes) if self.is_outer => {
                let (other, second) = Sum::tensor(self.second).split(bytes)?;
                let shape = Shape::Matrix(shape.first_side(), other.first_side());
                Some(Summand { shape, second, ..plain })
            }
            Item::Null => None,
            _ => Some(plain),
        })
    }

    fn of_group(&self, rows: Range<usize>, is_mean: bool) -> Result<Made> {
        let first = rows.clone().find_map(|row| self.summand(row).transpose()).transpose()?;
        let Some(Summand { shape, .. }) = first else { return Ok(None) };
        let width = Shape::of(&shape.sides().unwrap_or_default())?.count().unwrap_or(0);
        let stretches = Workspace::stretches(rows.len(), width);
        self.space.has_room(width * stretches.len())?;
        let own = |part: Range<usize>| {
            self.of_rows(rows.start + part.start..rows.start + part.end, shape)
        };
        let mut totals =
            self.space.share(rows.len().saturating_mul(width), stretches, own)?.into_iter();
        let (mut total, mut count) = totals.next().expect("there is a stretch")?;
        for part in totals {
            let (part, more) = part?;
            add_to(&mut total, 1.0, &part, self.space.isa);
            count += more;
        }
        total.iter_mut().filter(|_| is_mean).for_each(|sum| *sum /= count as f64);
        Ok(Some((shape, total)))
    }

    /// The total, and the rows that are not null.
    fn of_rows(&self, rows: Range<usize>, shape: Shape) -> Result<(Vec<f64>, usize)> {
        let ((high, wide), own) = (shape.grid().unwrap_or_default(), Sum::tensor(self.first));
        let (mut total, mut count, isa) = (vec![0.0; high * wide], 0, self.space.isa);
        let (mut left, mut right) = (Vec::<f64>::new(), Vec::<f64>::new());
        let mut slab: Vec<Summand> = Vec::new();
        for start in rows.clone().step_by(SLAB) {
            self.space.job.check_cancel()?;
            slab.clear();
            for row in start..rows.end.min(start + SLAB) {
                slab.extend(self.summand(row)?);
            }
            count += slab.len();
            for (at, next) in slab.iter().enumerate() {
                if next.shape != shape {
                    return Err(Error::fault(format!("cannot add {} to {shape}", next.shape)));
                }
                slab.get(at + AHEAD).into_iter().for_each(|later| prefetch_bytes(later.first));
                if self.is_outer {
                    own.append(next.first, &mut left);
                    Sum::tensor(self.second).append(next.second, &mut right);
                } else if own.element == Scalar::F32 {
                    add_to(&mut total, next.weight, &own.read::<f32>(next.first), isa);
                } else {
                    add_to(&mut total, next.weight, &own.read::<f64>(next.first), isa);
                }
            }
            if self.is_outer {
                let (a, b) =
                    (View::new(&left, slab.len(), high), View::new(&right, slab.len(), wide));
                accumulate((&mut total, wide), 1.0, (a.transposed(), b), self.space)?;
                left.clear();
                right.clear();
            }
        }
        Ok((total, count))
    }
}

/// To pass over a null would move all the rows after it, and so part them from their neighbours in
/// another vector.
const MET_NULL: &str = "a NULL cannot be cast into a vector or a matrix; filter out its row";

/// The name of the fold that makes a vector of numbers, or a matrix of vectors.
const STACK: &str = "stack";

/// What each row gives to a fold that stacks them.
pub(crate) fn stacked_rows(fold: &Fold) -> Option<(&Term, &'static str)> {
    let is_stack = matches!(&fold.monoid, Monoid::Ordered(ordered, _) if &*ordered.name == STACK);
    (is_stack && !fold.distinct).then(|| (&fold.args[0], MET_NULL))
}

fn stack(row: Term, folder: &mut Folder) -> Term {
    let ty = Tensor::list_of(row.ty(), None).expect("it is a float or a vector");
    whole(STACK, (&[row], ty), folder, move |args, bounds, space| {
        let (rows, job) = (&args[0], &space.job);
        if rows.nulls(job)?.is_some() {
            return Err(Error::fault(MET_NULL));
        }
        let Packed { bytes, shapes } = match rows.ty().as_tensor() {
            Some(tensor) => rows.packed(tensor, job)?,
            None => Packed { bytes: rows.scalars(ty.element, job)?, shapes: None },
        };
        if let Some(shapes) = shapes {
            return stack_lists(ty, &bytes, &shapes, bounds, space);
        }
        let width = bytes.len() / rows.len().max(1);
        for ends in bounds.windows(2) {
            Shape::of(&[ends[1] - ends[0], width / ty.element.bytes()])?;
        }
        let offsets = bounds.iter().map(|end| (end * width) as i64).collect();
        let valid = bounds.windows(2).map(|ends| u8::from(ends[0] < ends[1])).collect();
        let layout = Layout::Offsets { scalar: Scalar::I64, offsets, bytes };
        let values = Vector::plain(DataType::Tensor(ty), bounds.len() - 1, layout);
        Ok(Vector { valid: Some(Flags::Bytes(valid)), ..values })
    })
}

/// For vectors whose type has no length.
fn stack_lists(
    ty: Tensor,
    bytes: &[u8],
    shapes: &[Shape],
    bounds: &[usize],
    space: &Workspace,
) -> Result<Vector> {
    let start = std::cell::Cell::new(0);
    each_group(ty, bounds, space, |rows| {
        let Some(first) = shapes[rows.clone()].first() else { return Ok(None) };
        if let Some(other) = shapes[rows.clone()].iter().find(|other| *other != first) {
            return Err(Error::fault(format!("{first} and {other} cannot be rows of one matrix")));
        }
        let columns = first.count().unwrap_or(0);
        let (shape, len) =
            (Shape::of(&[rows.len(), columns])?, rows.len() * columns * ty.element.bytes());
        space.has_room(rows.len() * columns)?;
        let own = &bytes[start.replace(start.get() + len)..][..len];
        Ok(Some((shape, ty.read::<f64>(own).into_owned())))
    })
}

/// `[places.., value]`. Places are from 1. One that no row has is zero, and those that repeat add up.
fn scatter(x: &Call, folder: &mut Folder) -> Result<Term> {
    let (value, places) = x.split_last().expect("there is a value");
    if !places.iter().all(|place| is_whole(place.ty())) {
        return Err(Error::query(format!("the places of `{}` have to be integers", x.name)));
    }
    let places = places.iter().map(|place| coerce(place, &DataType::I64));
    let args = places.chain([coerce(value, &DataType::F64)]).collect::<Result<Vec<_>>>()?;
    let shape = if args.len() == 2 { super::ANY_VECTOR } else { super::ANY_MATRIX };
    let ty = Tensor { element: Scalar::F64, shape };
    Ok(whole("scatter", (&args, ty), folder, move |args, bounds, space| {
        let (values, axes) = args.split_last().expect("there is a value");
        let place = |axis: &Vector, row: usize| match axis.item(row) {
            Item::Integer(place @ 1..) => Ok(place as usize),
            Item::Integer(place) => Err(Error::fault(format!(
                "the places in a vector or a matrix are counted from 1, but one is {place}"
            ))),
            _ => Err(Error::fault(MET_NULL)),
        };
        each_group(ty, bounds, space, |rows| {
            let side = |axis: &Arc<Vector>| {
                rows.clone().try_fold(0, |most, row| place(axis, row).map(|it| it.max(most)))
            };
            let sides = axes.iter().map(side).collect::<Result<Vec<_>>>()?;
            let shape = Shape::of(&sides).map_err(|why| Error::fault(why.message))?;
            let mut items = space.zeros(sides.iter().product())?;
            for row in rows.clone() {
                let Item::Float(value) = values.item(row) else {
                    return Err(Error::fault(MET_NULL));
                };
                let next = |at, (axis, side): (&Arc<Vector>, &usize)| {
                    place(axis, row).map(|place| at * side + place - 1)
                };
                items[axes.iter().zip(&sides).try_fold(0, next)?] += value;
            }
            Ok((!rows.is_empty()).then_some((shape, items)))
        })
    }))
}
