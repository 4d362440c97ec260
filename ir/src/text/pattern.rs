//! Types as they are written, which may have holes. A pattern is always within a type's limits.

use std::rc::Rc;
use std::{fmt, slice};

use crate::{BuilderType, MergeOp, Monoid, Scalar, Type};

/// The outermost part of a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Head {
    Hole,
    Scalar(Scalar),
    I128,
    Vector,
    /// To the IR it is a struct with a field for each lane. Only inference tells the two apart.
    Simd,
    Struct,
    Dict,
    Appender,
    Merger(Combine),
    VecMerger(Combine),
    DictMerger(Combine),
    GroupMerger,
}

/// The width of Weld's `simd` types.
pub const SIMD_LANES: usize = 4;

/// A [`Monoid`] without the code of its functions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combine {
    Basic(MergeOp),
    Last,
    Function,
}

impl Head {
    /// The type with these parts, unless this is a hole. A builder that has a function needs its
    /// monoid as `custom`.
    pub fn join(self, mut parts: Vec<Type>, custom: Option<&Monoid>) -> Option<Type> {
        let monoid = |combine| match combine {
            Combine::Basic(op) => Some(Monoid::Basic(op)),
            Combine::Last => Some(Monoid::Last),
            Combine::Function => custom.cloned(),
        };
        Some(match self {
            Head::Hole => return None,
            Head::Scalar(scalar) => scalar.into(),
            Head::I128 => Type::I128,
            Head::Vector => Type::vector(parts.pop()?),
            Head::Simd => Type::structure(vec![parts.pop()?; SIMD_LANES]),
            Head::Struct => Type::structure(parts),
            Head::Dict => Type::Dict(Type::structure(parts).into()),
            Head::Appender => BuilderType::Appender(parts.pop()?).into(),
            Head::Merger(op) => BuilderType::Merger(parts.pop()?, monoid(op)?).into(),
            Head::VecMerger(op) => BuilderType::VecMerger(parts.pop()?, monoid(op)?).into(),
            Head::DictMerger(op) => {
                BuilderType::DictMerger(Type::structure(parts), monoid(op)?).into()
            }
            Head::GroupMerger => BuilderType::GroupMerger(Type::structure(parts)).into(),
        })
    }

    pub fn combine(self) -> Option<Combine> {
        match self {
            Head::Merger(op) | Head::VecMerger(op) | Head::DictMerger(op) => Some(op),
            _ => None,
        }
    }

    fn split(ty: &Type) -> (Head, &[Type]) {
        let combine = |monoid: &Monoid| match monoid {
            Monoid::Basic(op) => Combine::Basic(*op),
            Monoid::Last => Combine::Last,
            Monoid::Custom { .. } => Combine::Function,
        };
        match ty {
            Type::Scalar(scalar) => (Head::Scalar(*scalar), &[]),
            Type::I128 => (Head::I128, &[]),
            Type::Vector(element) => (Head::Vector, slice::from_ref(element)),
            Type::Struct(fields) => (Head::Struct, fields),
            Type::Dict(entry) => (Head::Dict, entry.fields()),
            Type::Builder(builder) => match &**builder {
                BuilderType::Appender(item) => (Head::Appender, slice::from_ref(item)),
                BuilderType::Merger(item, op) => (Head::Merger(combine(op)), slice::from_ref(item)),
                BuilderType::VecMerger(item, op) => {
                    (Head::VecMerger(combine(op)), slice::from_ref(item))
                }
                BuilderType::DictMerger(entry, op) | BuilderType::Table(entry, op, _) => {
                    (Head::DictMerger(combine(op)), entry.fields())
                }
                BuilderType::GroupMerger(entry) => (Head::GroupMerger, entry.fields()),
            },
        }
    }
}

/// The type of a lane, if `ty` is what a `simd` would be.
pub fn lane_type(ty: &Type) -> Option<&Type> {
    let [first, rest @ ..] = ty.fields().as_array::<SIMD_LANES>()?;
    (first.as_scalar().is_some() && rest.iter().all(|lane| lane == first)).then_some(first)
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub head: Head,
    /// Shared, so that an alias costs nothing to use.
    parts: Option<Rc<[Pattern]>>,
    size: u32,
    depth: u32,
}

impl Pattern {
    pub const HOLE: Pattern = Pattern::leaf(Head::Hole);

    pub const fn scalar(scalar: Scalar) -> Pattern {
        Pattern::leaf(Head::Scalar(scalar))
    }

    pub const fn leaf(head: Head) -> Pattern {
        Pattern { head, parts: None, size: 1, depth: 1 }
    }

    /// A vector or builder of anything.
    pub fn of_hole(head: Head) -> Pattern {
        Pattern::new(head, vec![Pattern::HOLE]).expect("it is small")
    }

    /// `None` if the type would be past the limits.
    pub fn new(head: Head, parts: Vec<Pattern>) -> Option<Pattern> {
        let size = parts.iter().fold(1, |size, part| part.size.saturating_add(size));
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        let fits = size as usize <= Type::MAX_PARTS && depth as usize <= Type::MAX_DEPTH;
        fits.then(|| Pattern { head, parts: Some(parts.into()), size, depth })
    }

    pub fn parts(&self) -> &[Pattern] {
        self.parts.as_deref().unwrap_or_default()
    }

    /// How many parts it spells out, at every depth.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// The type, if there are no holes.
    pub fn closed(&self) -> Option<Type> {
        self.closed_with(None)
    }

    /// The same, for a builder whose function is `custom`.
    pub fn closed_with(&self, custom: Option<&Monoid>) -> Option<Type> {
        self.head.join(self.parts().iter().map(Pattern::closed).collect::<Option<_>>()?, custom)
    }

    pub fn matches(&self, ty: &Type) -> bool {
        if self.head == Head::Simd {
            return lane_type(ty).is_some_and(|lane| self.parts()[0].matches(lane));
        }
        let (head, parts) = Head::split(ty);
        self.head == Head::Hole
            || self.head == head
                && self.parts().len() == parts.len()
                && self.parts().iter().zip(parts).all(|(pattern, ty)| pattern.matches(ty))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.parts().iter().map(Pattern::to_string).collect::<Vec<_>>().join(", ");
        match self.head {
            Head::Hole => out.write_str("?"),
            Head::Scalar(scalar) => scalar.fmt(out),
            Head::Vector => write!(out, "vec[{parts}]"),
            Head::I128 => out.write_str("i128"),
            Head::Simd => write!(out, "simd[{parts}]"),
            Head::Dict => write!(out, "dict[{parts}]"),
            Head::DictMerger(op) => write!(out, "dictmerger[{parts}, {op}]"),
            Head::GroupMerger => write!(out, "groupmerger[{parts}]"),
            Head::Struct => write!(out, "{{{parts}}}"),
            Head::Appender => write!(out, "appender[{parts}]"),
            Head::Merger(op) => write!(out, "merger[{parts}, {op}]"),
            Head::VecMerger(op) => write!(out, "vecmerger[{parts}, {op}]"),
        }
    }
}

impl fmt::Display for Combine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Combine::Basic(op) => op.fmt(out),
            Combine::Last => out.write_str("last"),
            Combine::Function => out.write_str("function"),
        }
    }
}
