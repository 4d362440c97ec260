//! Types as they are written, which may have holes. A pattern is always within a type's limits.

use std::rc::Rc;
use std::{fmt, slice};

use crate::{BuilderType, MergeOp, Scalar, Type};

/// The outermost part of a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Head {
    Hole,
    Scalar(Scalar),
    Vector,
    Struct,
    Appender,
    Merger(MergeOp),
    VecMerger(MergeOp),
}

impl Head {
    /// The type with these parts, unless this is a hole.
    pub fn join(self, mut parts: Vec<Type>) -> Option<Type> {
        Some(match self {
            Head::Hole => return None,
            Head::Scalar(scalar) => scalar.into(),
            Head::Vector => Type::vector(parts.pop()?),
            Head::Struct => Type::structure(parts),
            Head::Appender => BuilderType::Appender(parts.pop()?).into(),
            Head::Merger(op) => BuilderType::Merger(parts.pop()?, op.into()).into(),
            Head::VecMerger(op) => BuilderType::VecMerger(parts.pop()?, op.into()).into(),
        })
    }

    fn split(ty: &Type) -> (Head, &[Type]) {
        match ty {
            Type::Scalar(scalar) => (Head::Scalar(*scalar), &[]),
            Type::Vector(element) => (Head::Vector, slice::from_ref(element)),
            Type::Struct(fields) => (Head::Struct, fields),
            Type::Dict(_) | Type::I128 => todo!(),
            Type::Builder(builder) => {
                let head = match **builder {
                    BuilderType::Appender(_) => Head::Appender,
                    BuilderType::Merger(_, crate::Monoid::Basic(op)) => Head::Merger(op),
                    BuilderType::VecMerger(_, crate::Monoid::Basic(op)) => Head::VecMerger(op),
                    _ => todo!(),
                };
                (head, slice::from_ref(builder.element()))
            }
        }
    }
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

    const fn leaf(head: Head) -> Pattern {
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
        self.head.join(self.parts().iter().map(Pattern::closed).collect::<Option<_>>()?)
    }

    pub fn matches(&self, ty: &Type) -> bool {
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
            Head::Struct => write!(out, "{{{parts}}}"),
            Head::Appender => write!(out, "appender[{parts}]"),
            Head::Merger(op) => write!(out, "merger[{parts}, {op}]"),
            Head::VecMerger(op) => write!(out, "vecmerger[{parts}, {op}]"),
        }
    }
}
