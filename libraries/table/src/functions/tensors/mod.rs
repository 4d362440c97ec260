//! Functions on vectors and matrices, composed from the few operations of [`algebra`].
//!
//! Where DuckDB has one for its arrays or lists, it has that name and meaning.

mod aggregates;
mod rows;
mod text;

use std::sync::LazyLock;

use spelter::Scalar;
use spelter::ir::BinaryOp::{self, Add, Div, Ge, Lt, Max, Min, Mul, Pow, Sub};
use spelter::ir::UnaryOp;

pub(crate) use self::aggregates::stacked_rows;
pub(super) use self::aggregates::{AGGREGATES, overloaded_aggregate};
pub use self::rows::{Unnesting, items_of};
pub(crate) use self::text::summary;
pub(super) use self::text::{from_text, write};
use super::casts::{Misfit, coerce};
use super::coercion::{is_number, is_text_literal};
use super::formula::{Num, evaluated, num, settled};
use super::signature::Takes::{Any, BigInt, Double};
use super::signature::{self, Call, Catalogue, Function, function};
use crate::algebra::{self, Algebra, Chain, Measure};
use crate::term::{Op, Term};
use crate::{DataType, Error, Result, Shape, Tensor, Value, bounds};

const ANY_VECTOR: Shape = Shape::Vector(None);
const ANY_MATRIX: Shape = Shape::Matrix(None, None);

pub(super) const FUNCTIONS: &[Function] = &[
    function("array_value list_value list_pack vector matrix", &[Any], build)
        .optional(1)
        .repeating(),
    function("array_concat array_cat list_concat list_cat", &[Any], |x| join(x, x)).repeating(),
    function("array_append list_append", &[Any, Any], |x| join(x, &[x[0].clone(), alone(x, 1)?])),
    function("array_prepend list_prepend", &[Any, Any], |x| join(x, &[alone(x, 0)?, x[1].clone()])),
    function("zeros", &[BigInt, BigInt], |x| Algebra::Zeros.apply(x.name, x.to_vec())).optional(1),
    function("ones", &[BigInt, BigInt], ones).optional(1),
    function("identity eye", &[BigInt], |x| Algebra::Diagonal.apply(x.name, vec![ones(x)?])),
    function("reshape", &[Any, BigInt, BigInt], |x| with_sizes(Algebra::Reshape, x)).optional(1),
    function("flatten", &[Any], |x| flat(x, operand(x, 0)?)),
    function("array_length", &[Any, BigInt], length).optional(1),
    function("list_extract list_element", &[Any, BigInt], extract),
    function("list_slice", &[Any, BigInt, BigInt], |x| with_sizes(Algebra::Slice, x)),
    function("transpose", &[Any], |x| match matrix(x, 0)? {
        vector if !shape(&vector).is_matrix() => Ok(vector),
        matrix => Algebra::Transpose.apply(x.name, vec![matrix]),
    }),
    function("diagonal diag", &[Any], |x| Algebra::Diagonal.apply(x.name, vec![operand(x, 0)?])),
    function("trace", &[Any], |x| match matrix(x, 0)? {
        vector if !shape(&vector).is_matrix() => Err(x.mismatch()),
        matrix => reduce(x, Add, Algebra::Diagonal.apply(x.name, vec![matrix])?),
    }),
    function("array_sum list_sum", &[Any], |x| reduce(x, Add, operand(x, 0)?)),
    function("array_min list_min", &[Any], |x| reduce(x, Min, operand(x, 0)?)),
    function("array_max list_max", &[Any], |x| reduce(x, Max, operand(x, 0)?)),
    function("array_avg list_avg", &[Any], |x| {
        let tensor = operand(x, 0)?;
        Ok((Num(reduce(x, Add, tensor.clone())?) / count(&tensor)?.double()).0)
    }),
    function("dot", &[Any, Any], |x| match [operand(x, 0)?, operand(x, 1)?] {
        both if both.iter().any(|it| shape(it).is_matrix()) => matmul(x),
        _ => measure(Measure::Dot, x),
    }),
    function(
        "array_inner_product array_dot_product list_inner_product list_dot_product inner_product",
        &[Any, Any],
        |x| measure(Measure::Dot, x),
    ),
    function(
        "array_negative_inner_product array_negative_dot_product list_negative_inner_product \
         list_negative_dot_product",
        &[Any, Any],
        |x| Ok(Num(measure(Measure::Dot, x)?).unary(UnaryOp::Neg).0),
    ),
    function("<-> array_distance list_distance distance", &[Any, Any], |x| {
        Ok(Num(measure(Measure::SquaredDistance, x)?).unary(UnaryOp::Sqrt).0)
    }),
    function(
        "array_cosine_similarity list_cosine_similarity cosine_similarity",
        &[Any, Any],
        |x| measure(Measure::Cosine, x),
    ),
    function("<=> array_cosine_distance list_cosine_distance cosine_distance", &[Any, Any], |x| {
        let similarity = measure(Measure::Cosine, x)?;
        Ok((Num(num(1.0).to(similarity.ty())) - &similarity).0)
    }),
    function("array_cross_product cross_product", &[Any, Any], cross_product),
    function("norm", &[Any, Double], norm).optional(1),
    function("normalize", &[Any], |x| zip(x.name, Div, operand(x, 0)?, norm(x)?)),
    function("outer_product", &[Any, Any], |x| Algebra::Outer.apply(x.name, operands(x)?)),
    function("matmul", &[Any, Any], matmul).repeating(),
    function("solve", &[Any, Any], |x| {
        Algebra::Solve.apply(x.name, vec![matrix(x, 0)?, operand(x, 1)?])
    }),
    function("lstsq", &[Any, Any], |x| {
        Algebra::LeastSquares.apply(x.name, vec![matrix(x, 0)?, operand(x, 1)?])
    }),
    function("inverse inv", &[Any], |x| Algebra::Inverse.apply(x.name, vec![matrix(x, 0)?])),
    function("determinant det", &[Any], |x| {
        Algebra::Determinant.apply_as(x.name, vec![matrix(x, 0)?], Scalar::F64)
    }),
];

/// What other functions mean if an argument is a vector or a matrix.
static OVERLOADS: LazyLock<Catalogue<Function>> = LazyLock::new(|| {
    const ALL: &[Function] =
        &[
            function("+ add", &[Any, Any], |x| {
                if x.len() == 1 { operand(x, 0) } else { binary(Add, x) }
            })
            .optional(1),
            function("- subtract", &[Any, Any], |x| {
                if x.len() == 1 { unary(UnaryOp::Neg, x) } else { binary(Sub, x) }
            })
            .optional(1),
            function("* multiply", &[Any, Any], |x| binary(Mul, x)),
            function("/", &[Any, Any], |x| binary(Div, x)),
            function("^ pow power", &[Any, Any], |x| binary(Pow, x)),
            function("abs @", &[Any], |x| unary(UnaryOp::Abs, x)),
            function("sqrt", &[Any], |x| unary(UnaryOp::Sqrt, x)),
            function("exp", &[Any], |x| unary(UnaryOp::Exp, x)),
            function("ln", &[Any], |x| unary(UnaryOp::Log, x)),
            function("tanh", &[Any], |x| unary(UnaryOp::Tanh, x)),
            function("||", &[Any, Any], |x| join(x, x)),
            function("length len", &[Any], length),
            function("array_extract", &[Any, BigInt], extract),
            function("array_slice", &[Any, BigInt, BigInt], |x| with_sizes(Algebra::Slice, x)),
        ];
    signature::catalogue(&[ALL])
});

pub(super) fn overloaded(name: &str, args: &[Term]) -> Option<&'static Function> {
    let joins_text = name == "||" && args.iter().any(|arg| *arg.ty() == DataType::String);
    (args.iter().any(is_tensor) && !joins_text).then(|| OVERLOADS.get(name).copied())?
}

/// Whether it is a vector or a matrix, or a list of numbers that is taken as one.
pub fn is_tensor(term: &Term) -> bool {
    tensor_type(term.ty()).is_some()
}

fn tensor_type(ty: &DataType) -> Option<Tensor> {
    if let DataType::Other(arrow) = ty { Tensor::for_lists(arrow) } else { ty.as_tensor() }
}

/// The term as a vector or a matrix, if it can be one. A bare `NULL` gets the `usual` shape.
fn as_tensor(term: &Term, usual: Shape) -> Result<Option<Term>> {
    let doubles = |shape| DataType::Tensor(Tensor { element: Scalar::F64, shape });
    if is_text_literal(term) {
        let text = term.as_literal().and_then(Value::as_text).unwrap_or_default();
        let shape = if text.matches('[').count() > 1 { ANY_MATRIX } else { ANY_VECTOR };
        return coerce(term, &doubles(shape)).map(Some);
    }
    Ok(match term.ty() {
        DataType::Null => Some(coerce(term, &doubles(usual))?),
        ty => tensor_type(ty).map(|it| term.clone().convert(DataType::Tensor(it))),
    })
}

fn operand_or(x: &Call, term: &Term, usual: Shape) -> Result<Term> {
    as_tensor(term, usual)?.ok_or_else(|| {
        let (name, ty) = (x.name, term.ty());
        Error::query(format!("`{name}` takes a vector or a matrix here, not a value of type {ty}"))
    })
}

fn operand(x: &Call, at: usize) -> Result<Term> {
    operand_or(x, &x[at], ANY_VECTOR)
}

fn matrix(x: &Call, at: usize) -> Result<Term> {
    operand_or(x, &x[at], ANY_MATRIX)
}

fn operands(x: &Call) -> Result<Vec<Term>> {
    (0..x.len()).map(|at| operand(x, at)).collect()
}

fn shape(tensor: &Term) -> Shape {
    tensor.ty().as_tensor().map_or(ANY_VECTOR, |it| it.shape)
}

fn element_of(tensor: &Term) -> Scalar {
    tensor_type(tensor.ty()).map_or(Scalar::F64, |it| it.element)
}

/// For a cast from or to a vector or a matrix. It gives nothing if there is no such cast.
pub(super) fn cast(term: &Term, to: Tensor, misfit: Misfit) -> Result<Option<Term>> {
    let Some(from) = tensor_type(term.ty()) else { return Ok(None) };
    let (term, is_lenient) = (term.clone().convert(DataType::Tensor(from)), misfit == Misfit::Null);
    if from == to {
        return Ok(Some(term));
    }
    match (Algebra::Cast { to: to.shape, is_lenient }).apply_as("cast", vec![term], to.element) {
        Err(_) if is_lenient => Ok(Some(Term::null(DataType::Tensor(to)))),
        cast => cast.map(Some),
    }
}

/// Numbers become `FLOAT`s if one is that and none is a `DOUBLE`, and else `DOUBLE`s.
fn build(x: &Call) -> Result<Term> {
    if x.is_empty() {
        return Tensor::value::<f64>(&[0], &[]).map(|(value, ty)| Term::literal(value, ty));
    }
    if x.iter().any(|it| *it.ty() == DataType::Null) {
        return Err(Error::query("an element of a vector or a row of a matrix cannot be NULL"));
    }
    if x.iter().all(is_tensor) {
        return Algebra::Build.apply(x.name, operands(x)?);
    }
    if let Some(other) = x.iter().find(|it| !is_number(it.ty()) && *it.ty() != DataType::Bool) {
        let rule = "a list has to be of numbers, or of vectors";
        return Err(Error::query(format!("a list of {} is not supported: {rule}", other.ty())));
    }
    let has = |scalar| x.iter().any(|it| *it.ty() == DataType::Float(scalar));
    let element = if has(Scalar::F32) && !has(Scalar::F64) { Scalar::F32 } else { Scalar::F64 };
    let numbers = x.iter().map(|it| as_element(it, element));
    Algebra::Build.apply(x.name, numbers.collect::<Result<_>>()?)
}

/// An integer that even a `DOUBLE` may round is an error, as it is more likely an id than a measure.
fn as_element(number: &Term, element: Scalar) -> Result<Term> {
    let is_integer = matches!(number.ty(), DataType::Integer(_) | DataType::HugeInt);
    if !is_integer || bounds::contains(Tensor::DENSE, number.bounds()) {
        return coerce(number, &DataType::Float(element));
    }
    let dense = Term::new(Op::Dense, [number.clone()], DataType::I64);
    let dense = if number.as_literal().is_some() { evaluated(&dense)? } else { dense };
    coerce(&dense, &DataType::Float(element))
}

/// One argument as a vector of one number, or as a matrix of one row.
fn alone(x: &Call, at: usize) -> Result<Term> {
    let item = match x[at].ty() {
        _ if is_tensor(&x[at]) => x[at].clone(),
        DataType::Integer(_) | DataType::HugeInt => as_element(&x[at], element_of(&x[1 - at]))?,
        _ => beside(&x[at], &x[1 - at])?,
    };
    build(&Call { name: x.name, args: vec![item] })
}

fn join(x: &Call, parts: &[Term]) -> Result<Term> {
    let parts = parts.iter().map(|part| operand_or(x, part, ANY_VECTOR));
    Algebra::Join.apply(x.name, parts.collect::<Result<_>>()?)
}

fn ones(x: &Call) -> Result<Term> {
    zip(x.name, Add, Algebra::Zeros.apply(x.name, x.to_vec())?, num(1.0).0)
}

fn with_sizes(op: Algebra, x: &Call) -> Result<Term> {
    op.apply(x.name, [operand(x, 0)?].into_iter().chain(x[1..].iter().cloned()).collect())
}

fn flat(x: &Call, tensor: Term) -> Result<Term> {
    match shape(&tensor) {
        Shape::Vector(_) => Ok(tensor),
        _ => Algebra::Reshape.apply(x.name, vec![tensor, Term::integer(-1)]),
    }
}

/// The first side or the second. If its type has that, it is a literal even for a null.
fn side(tensor: &Term, is_second: bool) -> Result<Num> {
    let size = tensor.ty().as_tensor().map_or(8, |it| it.element.bytes() as i64);
    let bytes = || Num(Term::new(Op::Length, [tensor.clone()], DataType::I64));
    let sides = match shape(tensor) {
        Shape::Vector(len) if !is_second => (len, Some(1)),
        Shape::Vector(_) => (None, None),
        Shape::Matrix(rows, columns) => {
            if is_second {
                (columns, rows)
            } else {
                (rows, columns)
            }
        }
    };
    Ok(match sides {
        (Some(own), _) => num(i64::from(own)),
        (None, Some(other)) => bytes() / (i64::from(other) * size),
        _ => Num(Algebra::Side { is_second }.apply("array_length", vec![tensor.clone()])?),
    })
}

fn count(tensor: &Term) -> Result<Num> {
    let rows = side(tensor, false)?;
    Ok(if shape(tensor).is_matrix() { rows * side(tensor, true)? } else { rows })
}

fn unless_null(tensor: &Term, value: Term) -> Term {
    tensor.clone().is_null().choose(Term::null(value.ty().clone()), value)
}

fn length(x: &Call) -> Result<Term> {
    let is_second = match x.get(1).map(|_| x.constant(1, "axis")).transpose()? {
        None | Some(Value::Integer(1)) => false,
        Some(Value::Integer(2)) => true,
        _ => return Err(Error::query(format!("the axis of `{}` is 1 or 2", x.name))),
    };
    let tensor = operand(x, 0)?;
    Ok(unless_null(&tensor, side(&tensor, is_second)?.0))
}

/// An element of a vector or a row of a matrix, at a place from 0 that is in range.
fn item(tensor: &Term, place: Term) -> Result<Term> {
    match shape(tensor) {
        Shape::Vector(_) => Ok(algebra::element(tensor, place, true)),
        _ => Algebra::Row.apply("array_extract", vec![tensor.clone(), place]),
    }
}

/// From 1, or back from the end if it is negative. Out of range it is null.
fn extract(x: &Call) -> Result<Term> {
    const FARTHEST: i64 = 1 << 32;
    let tensor = operand(x, 0)?;
    let (len, index) =
        (side(&tensor, false)?, num(&x[1]).binary(Max, -FARTHEST).binary(Min, FARTHEST));
    let place = Num(settled(Num::choose(index.is(Lt, 0), &index + &len, &index - 1).0));
    let (is_there, item) =
        (Term::all([place.is(Ge, 0), place.is(Lt, len)]), item(&tensor, place.0)?);
    Ok(as_listed(is_there.choose(item.clone(), Term::null(item.ty().clone())), &x[0]))
}

/// An item of a list of integers is one again.
fn as_listed(item: Term, list: &Term) -> Term {
    Tensor::integer_item(list.ty()).into_iter().fold(item, Term::convert)
}

/// A number as the float that it is beside a tensor. Only a column of `DOUBLE`s widens `FLOAT`s.
fn beside(number: &Term, tensor: &Term) -> Result<Term> {
    match number.ty() {
        DataType::Float(_) if number.as_literal().is_none() => Ok(number.clone()),
        ty if is_number(ty) || matches!(ty, DataType::Bool | DataType::Null) => {
            coerce(number, &DataType::Float(element_of(tensor)))
        }
        ty => Err(Error::query(format!("a {ty} cannot be combined with a {}", tensor.ty()))),
    }
}

fn zip(name: &str, op: BinaryOp, a: Term, b: Term) -> Result<Term> {
    Algebra::Zip(op).apply(name, vec![a, b])
}

fn unary(op: UnaryOp, x: &Call) -> Result<Term> {
    Algebra::Map(op).apply(x.name, operands(x)?)
}

fn binary(op: BinaryOp, x: &Call) -> Result<Term> {
    let is_whole = |at: usize| is_tensor(&x[at]) || is_text_literal(&x[at]);
    let own = |at: usize| if is_whole(at) { operand(x, at) } else { beside(&x[at], &x[1 - at]) };
    match (op, own(0)?, own(1)?) {
        (Pow, a, b) if b.as_literal() == Some(&Value::Float(2.0)) => zip(x.name, Mul, a.clone(), a),
        (_, a, b) => zip(x.name, op, a, b),
    }
}

/// A sum is a `DOUBLE`, as that of a column is.
fn reduce(x: &Call, op: BinaryOp, tensor: Term) -> Result<Term> {
    match op {
        Add => Algebra::Reduce(op).apply_as(x.name, vec![tensor], Scalar::F64),
        _ => Algebra::Reduce(op).apply(x.name, vec![tensor]),
    }
}

fn measure(measure: Measure, x: &Call) -> Result<Term> {
    Algebra::Measure(measure).apply(x.name, operands(x)?)
}

fn norm(x: &Call) -> Result<Term> {
    let tensor = operand(x, 0)?;
    let order = match x.get(1).map(|_| x.constant(1, "order")).transpose()? {
        None => 2.0,
        Some(&Value::Float(order)) if order > 0.0 && !shape(&tensor).is_matrix() => order,
        _ => return Err(Error::query("only the norm of a vector has an order, which is positive")),
    };
    let vector = flat(x, tensor)?;
    if order == 2.0 {
        let squares = match (Algebra::of(&vector), vector.args()) {
            (Some(Algebra::Zip(Sub)), [a, b]) if is_tensor(a) && is_tensor(b) => {
                Algebra::Measure(Measure::SquaredDistance).apply(x.name, vec![a.clone(), b.clone()])
            }
            _ => Algebra::Measure(Measure::Dot).apply(x.name, vec![vector.clone(), vector]),
        };
        return Ok(Num(squares?).unary(UnaryOp::Sqrt).0);
    }
    let sizes = Algebra::Map(UnaryOp::Abs).apply(x.name, vec![vector])?;
    Ok(match order {
        1.0 => reduce(x, Add, sizes)?,
        f64::INFINITY => reduce(x, Max, sizes)?,
        _ => {
            Num(reduce(x, Add, zip(x.name, Pow, sizes, num(order).0)?)?).binary(Pow, 1.0 / order).0
        }
    })
}

fn cross_product(x: &Call) -> Result<Term> {
    let vectors = operands(x)?;
    let is_single = |it: &Term| it.ty().as_tensor().is_some_and(|it| it.element == Scalar::F32);
    let element = if vectors.iter().all(is_single) { Scalar::F32 } else { Scalar::F64 };
    let ty = DataType::Tensor(Tensor { element, shape: Shape::Vector(Some(3)) });
    let (a, b) = (coerce(&vectors[0], &ty)?, coerce(&vectors[1], &ty)?);
    let at = |vector: &Term, at: i64| Num(algebra::element(vector, Term::integer(at % 3), false));
    let part = |own: i64| (at(&a, own + 1) * at(&b, own + 2) - at(&a, own + 2) * at(&b, own + 1)).0;
    Algebra::Build.apply(x.name, (0..3).map(part).collect())
}

fn matmul(x: &Call) -> Result<Term> {
    (1..x.len()).try_fold(matrix(x, 0)?, |so_far, at| {
        let (a, b) = (operand_or(x, &so_far, ANY_MATRIX)?, matrix(x, at)?);
        // This checks the two as they were written.
        let plain = Algebra::Product(0).apply(x.name, vec![a.clone(), b.clone()])?;
        let mut all = [factors(&a, true), factors(&b, false)].concat();
        if all.len() > Chain::LONGEST {
            all = vec![(a, false), (b, false)];
        }
        if all.iter().all(|(factor, _)| !shape(factor).is_matrix()) {
            return Algebra::Measure(Measure::Dot).apply(x.name, plain.args().to_vec());
        }
        product(x.name, &all)
    })
}

/// A term, and whether it is transposed.
pub(crate) type Factor = (Term, bool);

/// The operand of a product as factors of that product. A vector stays at its end.
fn factors(term: &Term, is_first: bool) -> Vec<Factor> {
    match Algebra::of(term) {
        Some(Algebra::Transpose) => {
            let own = factors(&term.args()[0], is_first).into_iter().rev();
            own.map(|(factor, is_flipped)| (factor, !is_flipped)).collect()
        }
        Some(Algebra::Product(flips)) => {
            let own = term.args().iter().enumerate();
            let own: Vec<Factor> = own.map(|(at, it)| (it.clone(), flips >> at & 1 == 1)).collect();
            let inner = &own[if is_first { own.len() - 1 } else { 0 }].0;
            // A vector may be turned round, as it is a row or a column as needed.
            let turned =
                |(it, is_flipped): Factor| (it.clone(), shape(&it).is_matrix() && !is_flipped);
            if shape(inner).is_matrix() { own } else { own.into_iter().rev().map(turned).collect() }
        }
        _ => vec![(term.clone(), false)],
    }
}

/// Of two factors or more.
pub(crate) fn product(name: &str, factors: &[Factor]) -> Result<Term> {
    let flips =
        factors.iter().rev().fold(0, |bits, (_, is_flipped)| bits << 1 | u32::from(*is_flipped));
    Algebra::Product(flips).apply(name, factors.iter().map(|(it, _)| it.clone()).collect())
}
