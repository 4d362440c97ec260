//! The types of values and builders. A type says nothing of layout in memory.

use std::fmt;
use std::sync::Arc;

use crate::{Closed, Monoid};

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
    /// Holds `{key, value}`, the type of an entry.
    Dict(Arc<Type>),
    /// A signed integer of 128 bits. No machine has it in lanes, so it is not a [`Scalar`].
    I128,
    Builder(Arc<BuilderType>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BuilderType {
    Appender(Type),
    Merger(Type, Monoid),
    VecMerger(Type, Monoid),
    /// The type is `{key, value}`, as for the next two.
    DictMerger(Type, Monoid),
    GroupMerger(Type),
    /// What a `DictMerger` is compiled as. It merges `{hash, {key, value}}` and gives the entries as
    /// a vector. The function says whether two keys with one hash are the same.
    Table(Type, Monoid, Closed),
}

impl BuilderType {
    /// The type between the brackets.
    pub fn element(&self) -> &Type {
        match self {
            Self::Appender(element) | Self::GroupMerger(element) | Self::Table(element, ..) => {
                element
            }
            Self::Merger(element, _)
            | Self::VecMerger(element, _)
            | Self::DictMerger(element, _) => element,
        }
    }

    /// How items are combined, and their type.
    pub fn monoid(&self) -> Option<(&Monoid, &Type)> {
        match self {
            Self::Appender(_) | Self::GroupMerger(_) => None,
            Self::Merger(element, monoid) | Self::VecMerger(element, monoid) => {
                Some((monoid, element))
            }
            Self::DictMerger(entry, monoid) | Self::Table(entry, monoid, _) => {
                Some((monoid, entry.fields().get(1)?))
            }
        }
    }

    /// What `merge` takes.
    pub fn item(&self) -> Type {
        match self {
            Self::VecMerger(element, _) => Type::structure([Type::I64, element.clone()]),
            Self::Table(entry, ..) => Type::structure([Type::U64, entry.clone()]),
            _ => self.element().clone(),
        }
    }

    /// What `result` gives.
    pub fn result(&self) -> Type {
        match self {
            Self::Merger(element, _) => element.clone(),
            Self::DictMerger(entry, _) => Type::Dict(entry.clone().into()),
            Self::GroupMerger(entry) => {
                Type::dict(entry.fields()[0].clone(), Type::vector(entry.fields()[1].clone()))
            }
            _ => Type::vector(self.element().clone()),
        }
    }
}

impl Type {
    pub const BOOL: Type = Type::Scalar(Scalar::Bool);
    pub const I64: Type = Type::Scalar(Scalar::I64);
    pub const U64: Type = Type::Scalar(Scalar::U64);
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

    pub fn dict(key: Type, value: Type) -> Type {
        Type::Dict(Arc::new(Type::structure([key, value])))
    }

    /// The key and value types, if this is a dictionary.
    pub fn entry(&self) -> Option<(&Type, &Type)> {
        let Type::Dict(entry) = self else { return None };
        Some((&entry.fields()[0], &entry.fields()[1]))
    }

    /// The type that hosts and the interpreter hold a value of this one as. A dictionary is a vector
    /// of its entries, and an `i128` is `{u64, i64}`, low half first.
    pub fn hosted(&self) -> Type {
        match self {
            Type::Vector(element) | Type::Dict(element) => Type::vector(element.hosted()),
            Type::Struct(fields) => Type::structure(fields.iter().map(Type::hosted)),
            Type::I128 => Type::structure([Type::U64, Type::I64]),
            Type::Scalar(_) | Type::Builder(_) => self.clone(),
        }
    }

    /// Whether `test` holds for this type or for any that it is made of.
    pub fn any_part(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::Scalar(_) | Type::I128 => false,
                Type::Vector(element) | Type::Dict(element) => element.any_part(test),
                Type::Struct(fields) => fields.iter().any(|field| field.any_part(test)),
                Type::Builder(builder) => builder.element().any_part(test),
            }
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
            Type::Scalar(_) | Type::I128 => true,
            Type::Vector(element) | Type::Dict(element) => element.fits(depth - 1, parts),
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
            Self::DictMerger(entry, op) => {
                write!(out, "dictmerger[{}, {op}]", listed(entry.fields()))
            }
            Self::GroupMerger(entry) => write!(out, "groupmerger[{}]", listed(entry.fields())),
            Self::Table(entry, op, _) => write!(out, "table[{}, {op}]", listed(entry.fields())),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(out),
            Type::Vector(element) => write!(out, "vec[{element}]"),
            Type::Struct(fields) => write!(out, "{{{}}}", listed(fields)),
            Type::Dict(entry) => write!(out, "dict[{}]", listed(entry.fields())),
            Type::I128 => out.write_str("i128"),
            Type::Builder(builder) => builder.fmt(out),
        }
    }
}

fn listed(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}
