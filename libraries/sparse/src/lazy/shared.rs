//! The methods that work entry by entry, and so are the same for matrices and vectors.

use std::fmt::Display;

use spelter::{Literal, Scalar, Settings};

use super::node::State;
use super::step::Op;
use super::{Matrix, Vector, rewrite};
use crate::operator::{cast, promoted};
use crate::steps::{self, Pairing, zero};
use crate::{Error, Monoid, Operator, Result, TypedOperator};

/// Which places a mask lets through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// Those where it has an entry.
    Structure,
    /// Those where it has an entry that is not zero.
    Values,
    NotStructure,
    NotValues,
}

/// A function of an entry's value, row and column that reads only the first, as `a`.
fn of_value(code: spelter_table::series::Code, result: Scalar, is_read: bool) -> TypedOperator {
    TypedOperator { function: code.function("a, b, c"), result, reads: vec![is_read, false, false] }
}

impl Matrix {
    pub fn scalar(&self) -> Scalar {
        self.node.scalar
    }

    /// The number of its entries, if they are all in memory.
    pub fn known_count(&self) -> Option<usize> {
        let State::Ready(value) = self.node.state() else { return None };
        value.form.known_count().filter(|_| !value.form.has_formula())
    }

    /// Evaluates where its entries are, and counts them.
    pub fn count(&self, settings: &Settings) -> Result<usize> {
        self.node.value(false, settings)?.form.count(settings)
    }

    /// `operator(value)` for each entry.
    pub fn apply(&self, operator: &Operator) -> Result<Matrix> {
        let f = operator.at(&[self.scalar()])?;
        Ok(self.applied(operator, of_value(code!("f(a)", f = f.function), f.result, f.reads[0])))
    }

    /// `operator(value, number)` for each entry.
    pub fn combine(&self, operator: &Operator, number: Literal) -> Result<Matrix> {
        Ok(self.applied(format_args!("{operator} {number}"), self.with_number(operator, number)?))
    }

    pub fn cast(&self, to: Scalar) -> Matrix {
        match self.scalar() {
            from if from == to => self.clone(),
            from => self.applied(to, of_value(code!(cast("a", from, to)), to, true)),
        }
    }

    /// The entries for which `test(value)` is true.
    pub fn select(&self, test: &Operator) -> Result<Matrix> {
        let f = test.at(&[self.scalar()])?;
        Ok(self.selected(test, of_value(code!("f(a)", f = f.function), f.result, f.reads[0])))
    }

    /// The entries for which `test(value, number)` is true.
    pub fn select_by(&self, test: &Operator, number: Literal) -> Result<Matrix> {
        Ok(self.selected(format_args!("{test} {number}"), self.with_number(test, number)?))
    }

    pub fn without_zeros(&self) -> Matrix {
        self.select_by(&Operator::NE, zero(self.scalar())).expect("every type has `ne`")
    }

    fn with_number(&self, operator: &Operator, number: Literal) -> Result<TypedOperator> {
        let f = operator.at(&[self.scalar(), number.scalar()])?;
        Ok(of_value(code!("f(a, number)", f = f.function, number), f.result, f.reads[0]))
    }

    pub(super) fn applied(&self, name: impl Display, f: TypedOperator) -> Matrix {
        let result = (self.shape(), f.result);
        Matrix::made(format!("apply {name}"), Op::Apply(f), &[self], result)
    }

    pub(super) fn selected(&self, name: impl Display, test: TypedOperator) -> Matrix {
        let op = Op::Select(test.giving(Scalar::Bool));
        Matrix::made(format!("select {name}"), op, &[self], (self.shape(), self.scalar()))
    }

    /// An entry wherever either has one: `operator` of the two, or else the one as it is.
    pub fn union(&self, other: &Matrix, operator: &Operator) -> Result<Matrix> {
        self.paired("union", other, operator, Pairing::Passed)
    }

    /// As [`Self::union`], but `operator` is always called, with a zero for an entry that is missing.
    pub fn union_with_zeros(&self, other: &Matrix, operator: &Operator) -> Result<Matrix> {
        self.paired("union with zeros", other, operator, Pairing::WithZero)
    }

    /// `operator` of the entries at each place where both have one.
    pub fn intersection(&self, other: &Matrix, operator: &Operator) -> Result<Matrix> {
        self.paired("intersection", other, operator, Pairing::Dropped)
    }

    fn paired(
        &self,
        name: &str,
        other: &Matrix,
        operator: &Operator,
        pairing: Pairing,
    ) -> Result<Matrix> {
        let mut f = operator.at(&[self.scalar(), other.scalar()])?;
        // An entry that passes must not lose digits; but the union by a test is one of truths.
        if pairing == Pairing::Passed && f.result != Scalar::Bool {
            let wide = promoted(f.result, promoted(self.scalar(), other.scalar()));
            f = f.giving(wide);
        }
        let (scalar, is_times) = (f.result, operator.is(&Operator::TIMES));
        self.beside(other, format!("{name} {operator}"), Op::Pair { f, pairing, is_times }, scalar)
    }

    /// The entries at the places that `mask` lets through. A product then works out no others.
    pub fn mask(&self, mask: &Matrix, masking: Masking) -> Result<Matrix> {
        let by_value = matches!(masking, Masking::Values | Masking::NotValues);
        let is_complement = matches!(masking, Masking::NotStructure | Masking::NotValues);
        let places = if by_value { mask.without_zeros() } else { mask.clone() };
        let label = if is_complement { "complemented mask" } else { "mask" };
        self.beside(&places, label.into(), Op::Mask { is_complement }, self.scalar())
    }

    fn beside(&self, other: &Matrix, label: String, op: Op, scalar: Scalar) -> Result<Matrix> {
        if self.shape() != other.shape() {
            let [a, b] = [self, other].map(|it| format!("{} x {}", it.shape().0, it.shape().1));
            return Err(Error::query(format!(
                "the {label} needs one shape, but these are {a} and {b}"
            )));
        }
        if self.is_transposed && other.is_transposed {
            return Ok(self.transpose().beside(&other.transpose(), label, op, scalar)?.transpose());
        }
        Ok(Matrix::made(label, op, &[self, other], (self.shape(), scalar)))
    }

    /// Evaluates the sum of all entries. That of none is the identity.
    pub fn reduce(&self, monoid: &Monoid, settings: &Settings) -> Result<Literal> {
        let sum = monoid.at(self.scalar())?;
        if let Some(total) = rewrite::total(self, (monoid, &sum), settings)? {
            return Ok(total);
        }
        steps::sum(&self.node.value(false, settings)?.form, &sum, monoid.merger(), settings)
    }
}

/// Each is the matrix's method of the same name, on one row.
macro_rules! on_the_row {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("As [`Matrix::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $ty),*) -> Result<Vector> {
            self.0.$name($($argument),*).map(Vector)
        }
    )*};
}

macro_rules! on_both_rows {
    ($($name:ident($argument:ident: $ty:ty);)*) => {$(
        #[doc = concat!("As [`Matrix::", stringify!($name), "`].")]
        pub fn $name(&self, other: &Vector, $argument: $ty) -> Result<Vector> {
            self.expect_length_of(other)?;
            self.0.$name(&other.0, $argument).map(Vector)
        }
    )*};
}

impl Vector {
    on_the_row! {
        apply(operator: &Operator);
        combine(operator: &Operator, number: Literal);
        select(test: &Operator);
        select_by(test: &Operator, number: Literal);
    }

    on_both_rows! {
        union(operator: &Operator);
        union_with_zeros(operator: &Operator);
        intersection(operator: &Operator);
        mask(masking: Masking);
    }

    pub fn scalar(&self) -> Scalar {
        self.0.scalar()
    }

    pub fn cast(&self, to: Scalar) -> Vector {
        Vector(self.0.cast(to))
    }

    pub fn without_zeros(&self) -> Vector {
        Vector(self.0.without_zeros())
    }

    /// Evaluates which elements it has, and counts them.
    pub fn count(&self, settings: &Settings) -> Result<usize> {
        self.0.count(settings)
    }

    /// As [`Matrix::reduce`].
    pub fn reduce(&self, monoid: &Monoid, settings: &Settings) -> Result<Literal> {
        self.0.reduce(monoid, settings)
    }

    fn expect_length_of(&self, other: &Vector) -> Result<()> {
        let (own, given) = (self.len(), other.len());
        let refusal =
            || Error::query(format!("cannot combine vectors of {own} and {given} elements"));
        (own == given).then_some(()).ok_or_else(refusal)
    }
}
