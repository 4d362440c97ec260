//! Which type an operation works in, by the rules of NumPy 2 (NEP 50). Values never matter.

use DType::*;

use super::{Number, Operand};
use crate::{DType, Error, Result};

/// The order in which NumPy tries a ufunc's loops. A type casts safely only to later ones.
const ORDER: [DType; 12] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64];

/// Each is allowed by `same_kind` to become a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
}

impl Kind {
    pub fn of(dtype: DType) -> Kind {
        match dtype {
            Bool => Kind::Bool,
            U8 | U16 | U32 | U64 => Kind::Unsigned,
            I8 | I16 | I32 | I64 => Kind::Signed,
            F16 | F32 | F64 => Kind::Float,
        }
    }
}

/// A set of types, with a bit for each place in [`ORDER`].
#[derive(Clone, Copy)]
pub(super) struct Types(u16);

impl Types {
    const fn of(dtypes: &[DType]) -> Types {
        let [first, rest @ ..] = dtypes else { return Types(0) };
        let mut place = 0;
        while ORDER[place] as u8 != *first as u8 {
            place += 1;
        }
        Types(1 << place | Types::of(rest).0)
    }

    /// Those that `from` casts to safely. NumPy counts `float64` as safe for every integer.
    fn safe_for(from: DType) -> Types {
        match from {
            Bool => const { Types::of(&ORDER) },
            I8 => const { Types::of(&[I8, I16, I32, I64, F16, F32, F64]) },
            U8 => const { Types::of(&[U8, I16, U16, I32, U32, I64, U64, F16, F32, F64]) },
            I16 => const { Types::of(&[I16, I32, I64, F32, F64]) },
            U16 => const { Types::of(&[U16, I32, U32, I64, U64, F32, F64]) },
            I32 => const { Types::of(&[I32, I64, F64]) },
            U32 => const { Types::of(&[U32, I64, U64, F64]) },
            I64 => const { Types::of(&[I64, F64]) },
            U64 => const { Types::of(&[U64, F64]) },
            F16 => const { Types::of(&[F16, F32, F64]) },
            F32 => const { Types::of(&[F32, F64]) },
            F64 => const { Types::of(&[F64]) },
        }
    }

    /// Those that hold all of the operands.
    pub fn holding(operands: &[Operand]) -> Types {
        let mut types = Types::safe_for(Bool);
        for operand in operands {
            if let Operand::Array(array) = operand {
                types.0 &= Types::safe_for(array.dtype()).0;
            }
        }
        for operand in operands {
            if let &Operand::Weak(number) = operand
                && !is_of_kind(number, types.least())
            {
                types.0 &= Types::safe_for(number.dtype()).0;
            }
        }
        types
    }

    pub fn least(self) -> DType {
        ORDER[self.0.trailing_zeros() as usize]
    }

    pub fn iter(self) -> impl Iterator<Item = DType> {
        let rest = |&bits: &u16| Some(bits & (bits - 1)).filter(|&bits| bits != 0);
        std::iter::successors(Some(self.0), rest).map(|bits| Types(bits).least())
    }
}

/// Whether a weak number takes this type when it meets it.
pub(super) fn is_of_kind(number: Number, dtype: DType) -> bool {
    match number {
        Number::Bool(_) => true,
        Number::Int(_) => dtype != Bool,
        Number::Float(_) => dtype.is_float(),
    }
}

pub fn promote_types(a: DType, b: DType) -> DType {
    Types(Types::safe_for(a).0 & Types::safe_for(b).0).least()
}

pub fn result_type(operands: &[Operand]) -> DType {
    match *operands {
        [Operand::Weak(Number::Int(alone))] if alone > i64::MAX.into() => U64,
        _ => Types::holding(operands).least(),
    }
}

/// Which conversions are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Casting {
    No,
    Equiv,
    Safe,
    SameKind,
    Unsafe,
}

impl Casting {
    const NAMES: [(&str, Casting); 5] = [
        ("no", Casting::No),
        ("equiv", Casting::Equiv),
        ("safe", Casting::Safe),
        ("same_kind", Casting::SameKind),
        ("unsafe", Casting::Unsafe),
    ];

    pub fn from_name(name: &str) -> Result<Casting> {
        let why = "casting must be one of 'no', 'equiv', 'safe', 'same_kind', 'unsafe'";
        let found = Casting::NAMES.iter().find(|known| known.0 == name);
        found.map(|known| known.1).ok_or_else(|| Error::Value(format!("{why} (got '{name}')")))
    }

    pub(super) fn check(self, from: DType, to: DType) -> Result<()> {
        if can_cast(from, to, self) {
            return Ok(());
        }
        let rule = Casting::NAMES[self as usize].0;
        Err(Error::Type(format!(
            "Cannot cast array data from dtype('{from}') to dtype('{to}') according to the rule '{rule}'"
        )))
    }
}

pub fn can_cast(from: DType, to: DType, casting: Casting) -> bool {
    match casting {
        Casting::No | Casting::Equiv => from == to,
        Casting::Safe => promote_types(from, to) == to,
        Casting::SameKind => Kind::of(from) <= Kind::of(to),
        Casting::Unsafe => true,
    }
}
