//! The types of values and builders. A type says nothing of layout in memory.

use std::fmt;
use std::sync::Arc;

use crate::MergeOp;

macro_rules! scalars {
    ($($variant:ident $name:literal $bytes:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar { $($variant),* }

        impl Scalar {
            pub const ALL: &[Scalar] = &[$(Scalar::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Scalar::$variant => $name),* }
            }

            pub fn bytes(self) -> usize {
                match self { $(Scalar::$variant => $bytes),* }
            }
        }
    };
}

scalars! {
    Bool "bool" 1;
    I8 "i8" 1; I16 "i16" 2; I32 "i32" 4; I64 "i64" 8;
    U8 "u8" 1; U16 "u16" 2; U32 "u32" 4; U64 "u64" 8;
    F32 "f32" 4; F64 "f64" 8;
}

impl Scalar {
    pub fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F32 | Scalar::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
    }

    pub fn is_integer(self) -> bool {
        self.is_number() && !self.is_float()
    }

    pub fn is_number(self) -> bool {
        self != Scalar::Bool
    }

    /// The least and greatest values of an integer type.
    pub fn integer_range(self) -> (i128, i128) {
        let count = 1i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Scalar(Scalar),
    Vector(Arc<Type>),
    /// One field or more.
    Struct(Arc<[Type]>),
    Builder(Arc<BuilderType>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BuilderType {
    Appender(Type),
    Merger(Type, MergeOp),
    VecMerger(Type, MergeOp),
}

impl BuilderType {
    /// The type between the brackets.
    pub fn element(&self) -> &Type {
        match self {
            Self::Appender(element) | Self::Merger(element, _) | Self::VecMerger(element, _) => {
                element
            }
        }
    }

    /// What `merge` takes.
    pub fn item(&self) -> Type {
        match self {
            Self::Appender(element) | Self::Merger(element, _) => element.clone(),
            Self::VecMerger(element, _) => Type::structure([Type::I64, element.clone()]),
        }
    }

    /// What `result` gives.
    pub fn result(&self) -> Type {
        match self {
            Self::Merger(element, _) => element.clone(),
            Self::Appender(element) | Self::VecMerger(element, _) => Type::vector(element.clone()),
        }
    }
}

impl Type {
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const I64: Type = Type::Scalar(Scalar::I64);
    /// How many scalars, vectors, structs and builders one type may spell out.
    pub const MAX_PARTS: usize = 10_000;
    /// How deeply a type may nest.
    pub const MAX_DEPTH: usize = 64;

    pub fn vector(element: Type) -> Type {
        Type::Vector(Arc::new(element))
    }

    pub fn structure(fields: impl IntoIterator<Item = Type>) -> Type {
        Type::Struct(fields.into_iter().collect())
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The element type, if this is a vector.
    pub fn element(&self) -> Option<&Type> {
        if let Type::Vector(element) = self { Some(element) } else { None }
    }

    pub fn as_builder(&self) -> Option<&BuilderType> {
        if let Type::Builder(builder) = self { Some(builder) } else { None }
    }

    /// The fields of a struct; none for any other type.
    pub fn fields(&self) -> &[Type] {
        if let Type::Struct(fields) = self { fields } else { &[] }
    }

    /// The parts that remain when nested structs are flattened, in order.
    pub fn leaves(&self) -> Vec<&Type> {
        match self {
            Type::Struct(fields) => fields.iter().flat_map(Type::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    pub fn leaf_count(&self) -> usize {
        if let Type::Struct(fields) = self { fields.iter().map(Type::leaf_count).sum() } else { 1 }
    }

    pub fn any_leaf(&self, test: &impl Fn(&Type) -> bool) -> bool {
        match self {
            Type::Struct(fields) => fields.iter().any(|field| field.any_leaf(test)),
            leaf => test(leaf),
        }
    }

    pub fn holds_builder(&self) -> bool {
        self.any_leaf(&|leaf| matches!(leaf, Type::Builder(_)))
    }

    /// Whether the type is within [`Self::MAX_PARTS`] and [`Self::MAX_DEPTH`]. Quick either way.
    pub fn within_limits(&self) -> bool {
        self.fits(Self::MAX_DEPTH, &mut { Self::MAX_PARTS })
    }

    fn fits(&self, depth: usize, parts: &mut usize) -> bool {
        if depth == 0 || *parts == 0 {
            return false;
        }
        *parts -= 1;
        match self {
            Type::Scalar(_) => true,
            Type::Vector(element) => element.fits(depth - 1, parts),
            Type::Struct(fields) => fields.iter().all(|field| field.fits(depth - 1, parts)),
            Type::Builder(builder) => builder.element().fits(depth - 1, parts),
        }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

impl From<BuilderType> for Type {
    fn from(builder: BuilderType) -> Type {
        Type::Builder(Arc::new(builder))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Display for BuilderType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Appender(element) => write!(out, "appender[{element}]"),
            Self::Merger(element, op) => write!(out, "merger[{element}, {op}]"),
            Self::VecMerger(element, op) => write!(out, "vecmerger[{element}, {op}]"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(out),
            Type::Vector(element) => write!(out, "vec[{element}]"),
            Type::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Type::to_string).collect();
                write!(out, "{{{}}}", fields.join(", "))
            }
            Type::Builder(builder) => builder.fmt(out),
        }
    }
}
