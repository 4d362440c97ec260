//! The one place that decides how values of each type are held: as a list of scalar *words*.
//!
//! A vector has one column per word of its element, so a vector of structs is a struct of columns
//! and every field loads at unit stride. `spelter_runtime` describes the words of each type.

use std::ops::Range;

use spelter_ir::{BuilderType, MergeOp, Monoid, Scalar, Type};
use spelter_runtime::Shape;

/// The type of each word of a value. Lengths and addresses are `I64`.
pub fn word_types(ty: &Type) -> Vec<Scalar> {
    let mut words = Vec::new();
    for leaf in ty.leaves() {
        match (leaf, leaf.as_builder()) {
            (Type::Scalar(scalar), _) => words.push(*scalar),
            (_, Some(BuilderType::Merger(element, monoid))) => {
                for scalar in word_types(element) {
                    words.extend(std::iter::repeat_n(scalar, accumulator_words(scalar, monoid)));
                }
            }
            _ => words.extend(std::iter::repeat_n(Scalar::I64, word_count(leaf))),
        }
    }
    words
}

/// For a type that is not yet legal, this is an estimate.
pub(crate) fn word_count(ty: &Type) -> usize {
    match ty {
        Type::Scalar(_) => 1,
        Type::I128 => 2,
        Type::Vector(element) | Type::Dict(element) => 1 + word_count(element),
        Type::Struct(fields) => fields.iter().map(word_count).sum(),
        Type::Builder(builder) => match &**builder {
            BuilderType::Appender(element) | BuilderType::GroupMerger(element) => {
                2 + word_count(element)
            }
            BuilderType::VecMerger(element, _) => 1 + word_count(element),
            BuilderType::Merger(Type::Scalar(scalar), monoid) => accumulator_words(*scalar, monoid),
            BuilderType::Merger(..) => word_types(ty).len(),
            BuilderType::DictMerger(..) | BuilderType::Table(..) => 1,
        },
    }
}

/// A float sum is held as what was added lately and what has been settled; see `lower::mergers`.
pub(crate) fn accumulator_words(scalar: Scalar, monoid: &Monoid) -> usize {
    if scalar.is_float() && *monoid == Monoid::Basic(MergeOp::Add) { 2 } else { 1 }
}

/// Each leaf of a type, and where its words are.
pub(crate) fn leaf_words(ty: &Type) -> impl Iterator<Item = (&Type, Range<usize>)> {
    ty.leaves().into_iter().scan(0, |end, leaf| {
        let start = std::mem::replace(end, *end + word_count(leaf));
        Some((leaf, start..*end))
    })
}

/// The shapes of a type that holds no builder.
pub(crate) fn shapes(ty: &Type) -> Vec<Shape> {
    let shape = |leaf: &Type| {
        leaf.element().map_or(Shape::Scalar, |element| Shape::Vector(shapes(element)))
    };
    ty.leaves().into_iter().map(shape).collect()
}

/// The bytes per row of each column of a vector of `element`.
pub(crate) fn column_widths(element: &Type) -> Vec<u64> {
    word_types(element).iter().map(|scalar| scalar.bytes() as u64).collect()
}
