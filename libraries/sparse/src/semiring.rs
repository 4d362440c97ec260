//! Monoids and semirings: operators, and what is promised of them.

use std::fmt;

use spelter::{Literal, MergeOp, Scalar};
use spelter_table::series::Series;

use crate::operator::{cast, promoted};
use crate::{Error, Operator, Result, TypedOperator};

/// An associative and commutative operator with an identity. Neither law is checked.
#[derive(Clone, Debug)]
pub struct Monoid {
    operator: Operator,
    law: Law,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Law {
    Basic(MergeOp),
    /// On truths, with this identity and whether the other truth absorbs.
    Logical(bool, bool),
    /// Any one of the items will do, and every item absorbs.
    Any,
    Identity(Literal),
}

/// A monoid at a known type.
#[derive(Clone)]
pub struct TypedMonoid {
    /// For code to call on two values of [`Self::scalar`].
    pub add: Series,
    /// What a sum of nothing is.
    pub identity: Literal,
    /// For code to call on a sum of one item or more: whether no further item can change it.
    pub is_final: Option<Series>,
}

/// A product's terms are made by an operator and summed by a monoid.
#[derive(Clone, Debug)]
pub struct Semiring {
    pub add: Monoid,
    pub multiply: Operator,
}

/// A semiring at known types.
#[derive(Clone)]
pub struct TypedSemiring {
    pub sum: TypedMonoid,
    /// It gives the sum's type.
    pub multiply: TypedOperator,
}

impl Monoid {
    pub const PLUS: Monoid = Monoid { operator: Operator::PLUS, law: Law::Basic(MergeOp::Add) };
    pub const TIMES: Monoid = Monoid { operator: Operator::TIMES, law: Law::Basic(MergeOp::Mul) };
    pub const MIN: Monoid = Monoid { operator: Operator::MIN, law: Law::Basic(MergeOp::Min) };
    pub const MAX: Monoid = Monoid { operator: Operator::MAX, law: Law::Basic(MergeOp::Max) };
    pub const OR: Monoid = Monoid { operator: Operator::OR, law: Law::Logical(false, true) };
    pub const AND: Monoid = Monoid { operator: Operator::AND, law: Law::Logical(true, true) };
    pub const XOR: Monoid = Monoid { operator: Operator::XOR, law: Law::Logical(false, false) };
    /// One of the items. A sum of none is zero, which is no identity: start from the first item.
    pub const ANY: Monoid = Monoid { operator: Operator::SECOND, law: Law::Any };

    pub const BUILT_IN: &[Monoid] = &[
        Monoid::PLUS,
        Monoid::TIMES,
        Monoid::MIN,
        Monoid::MAX,
        Monoid::OR,
        Monoid::AND,
        Monoid::XOR,
        Monoid::ANY,
    ];

    pub fn new(operator: Operator, identity: impl Into<Literal>) -> Monoid {
        Monoid { operator, law: Law::Identity(identity.into()) }
    }

    pub fn named(name: &str) -> Result<Monoid> {
        Monoid::BUILT_IN.iter().find(|it| it.name() == name).cloned().ok_or_else(|| {
            let known: Vec<_> = Monoid::BUILT_IN.iter().map(Monoid::name).collect();
            Error::query(format!("there is no monoid `{name}`; there are {}", known.join(", ")))
        })
    }

    pub fn name(&self) -> &str {
        if matches!(self.law, Law::Any) { "any" } else { self.operator.name() }
    }

    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    /// Whether both are known to be the same.
    pub(crate) fn is(&self, other: &Monoid) -> bool {
        self.operator.is(&other.operator) && self.law == other.law
    }

    /// The operation of the IR's builders that it is on numbers, if any.
    pub(crate) fn merger(&self) -> Option<MergeOp> {
        if let Law::Basic(op) = self.law { Some(op) } else { None }
    }

    /// For items of this type, which have to be cast to the type of its identity.
    pub fn at(&self, items: Scalar) -> Result<TypedMonoid> {
        let is_absorbed = |text: &'static str| Some(Series::definition(text));
        let (identity, is_final) = match (self.law, items) {
            (Law::Basic(MergeOp::Add | MergeOp::Max), Scalar::Bool)
            | (Law::Logical(false, true), _) => (false.into(), is_absorbed("|sum| sum")),
            (Law::Basic(_), Scalar::Bool) | (Law::Logical(true, true), _) => {
                (true.into(), is_absorbed("|sum| !sum"))
            }
            (Law::Logical(identity, _), _) => (identity.into(), None),
            (Law::Basic(op), _) => (op.identity(items), None),
            (Law::Any, _) => (Literal::from_bits(items, 0), is_absorbed("|sum| true")),
            (Law::Identity(identity), _) => (self.widened(identity, items)?, None),
        };
        let scalar = identity.scalar();
        let add = self.operator.at(&[scalar; 2])?.giving(scalar).function;
        Ok(TypedMonoid { add, identity, is_final })
    }

    /// The identity as the least type that holds it, the items, and what the operator makes of them.
    fn widened(&self, identity: Literal, items: Scalar) -> Result<Literal> {
        let fits = identity.cast(items).cast(identity.scalar()) == identity
            && identity.cast(items).cast(Scalar::F64) == identity.cast(Scalar::F64);
        let mut scalar = if fits { items } else { promoted(items, identity.scalar()) };
        loop {
            match promoted(scalar, self.operator.at(&[scalar; 2])?.result) {
                wider if wider == scalar => return Ok(identity.cast(scalar)),
                wider => scalar = wider,
            }
        }
    }
}

impl TypedMonoid {
    pub fn scalar(&self) -> Scalar {
        self.identity.scalar()
    }

    /// The monoid that is this one for items of its type.
    pub(crate) fn untyped(&self) -> Monoid {
        let add = TypedOperator {
            function: self.add.clone(),
            result: self.scalar(),
            reads: vec![true; 2],
        };
        Monoid::new(Operator::new("sum", move |_| Ok(add.clone())), self.identity)
    }
}

impl Semiring {
    pub const PLUS_TIMES: Semiring = Semiring::new(Monoid::PLUS, Operator::TIMES);
    pub const MIN_PLUS: Semiring = Semiring::new(Monoid::MIN, Operator::PLUS);
    pub const OR_AND: Semiring = Semiring::new(Monoid::OR, Operator::AND);

    pub const fn new(add: Monoid, multiply: Operator) -> Semiring {
        Semiring { add, multiply }
    }

    /// A monoid's name and an operator's, such as `max_min`.
    pub fn named(name: &str) -> Result<Semiring> {
        let why = || format!("a semiring's name is like `min_plus`, but this is `{name}`");
        let (add, multiply) = name.split_once('_').ok_or_else(|| Error::query(why()))?;
        Ok(Semiring::new(Monoid::named(add)?, Operator::named(multiply)?))
    }

    pub fn at(&self, left: Scalar, right: Scalar) -> Result<TypedSemiring> {
        let multiply = self.multiply.at(&[left, right])?;
        // Sums of `pair` are counts, which the operands' own type might not hold.
        let counts = self.multiply.is_built_in()
            && (self.add.name(), self.multiply.name()) == ("plus", "pair");
        let sum = self.add.at(if counts { Scalar::I64 } else { multiply.result })?;
        let (ty, end) = (sum.scalar(), sum.identity);
        // Integers have no infinity, and the extreme that stands for it would wrap round.
        let multiply = match self.add.law {
            Law::Basic(MergeOp::Min | MergeOp::Max)
                if self.multiply.is(&Operator::PLUS)
                    && ty.is_integer()
                    && end.as_integer() != 0 =>
            {
                let end = format!("{ty}({}L)", end.as_integer() as i64);
                let [a, b] = [("a", left), ("b", right)].map(|(name, own)| cast(name, own, ty));
                let text = format!("|a, b| select({a} == {end} | {b} == {end}, {end}, {a} + {b})");
                Operator::parse(&text).at(&[left, right])?
            }
            _ => multiply,
        };
        Ok(TypedSemiring { multiply: multiply.giving(ty), sum })
    }
}

impl TypedSemiring {
    pub fn scalar(&self) -> Scalar {
        self.sum.scalar()
    }

    /// For the product of the transposes, taken the other way round.
    pub fn flipped(&self) -> TypedSemiring {
        TypedSemiring { sum: self.sum.clone(), multiply: self.multiply.flipped() }
    }
}

impl fmt::Display for Semiring {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}_{}", self.add.name(), self.multiply)
    }
}
