//! Sums and other reductions, of a whole array or along an axis. They read its entries alone.

use spelter::{Literal, Scalar, Settings};
use spelter_table::storage::Vector;

use super::build::{chooses, whole_keys};
use super::{Assoc, Items, Keyed};
use crate::{Error, Matrix, Monoid, Operator, Result};

#[derive(Clone, Debug)]
pub enum Reduction {
    /// Of values that are no numbers, `MIN` and `MAX` give one; to any other monoid each is 1.
    By(Monoid),
    Count,
    Mean,
}

impl Keyed {
    /// The matrix to reduce and the monoid, and whether they give labels.
    fn summands<'a>(&self, reduction: &'a Reduction) -> Result<(Matrix, &'a Monoid, bool)> {
        const PLUS: &Monoid = &Monoid::PLUS;
        Ok(match reduction {
            Reduction::By(monoid) if self.labels.is_some() && chooses(monoid.operator()) => {
                (self.matrix.clone(), monoid, true)
            }
            Reduction::By(monoid) => (self.numbers()?, monoid, false),
            Reduction::Count => (self.ones()?, PLUS, false),
            Reduction::Mean => (self.numbers()?.cast(Scalar::F64), PLUS, false),
        })
    }
}

impl Assoc {
    /// One value. An empty array has no least, greatest or mean.
    pub fn reduce(&self, reduction: &Reduction, settings: &Settings) -> Result<Option<Vector>> {
        let own = self.keyed(settings)?;
        let (matrix, monoid, gives_label) = own.summands(reduction)?;
        let (sum, count) = (matrix.reduce(monoid, settings)?, matrix.count(settings)?);
        let is_mean = matches!(reduction, Reduction::Mean);
        if count == 0 && (is_mean || chooses(monoid.operator())) {
            return Ok(None);
        }
        let column = |sum: Literal| match sum.scalar().is_float() {
            true => vec![sum.as_float() / if is_mean { count as f64 } else { 1.0 }].into(),
            false => vec![sum.cast(Scalar::I64).as_integer() as i64].into(),
        };
        if gives_label {
            return own.values(column(sum), settings).map(Some);
        }
        let ty = if sum.scalar().is_float() {
            spelter_table::DataType::F64
        } else {
            spelter_table::DataType::I64
        };
        Ok(Some(Vector::from_column(ty, column(sum))))
    }

    /// One row, with this key, that has the reduction of each column.
    pub fn reduce_columns(
        &self,
        reduction: &Reduction,
        key: impl Into<Items>,
        settings: &Settings,
    ) -> Result<Assoc> {
        let (own, key): (_, Items) = (self.keyed(settings)?, key.into());
        key.only().map_err(|_| Error::query("the result of a reduction has one key"))?;
        let (matrix, monoid, gives_labels) = own.summands(reduction)?;
        let mut sums = matrix.reduce_columns(monoid)?;
        if let Reduction::Mean = reduction {
            sums = sums.intersection(&own.ones()?.reduce_columns(monoid)?, &Operator::DIVIDE)?;
        }
        let keys = [whole_keys(&key.vector, 0, settings)?.set, own.keys[1].clone()];
        let (own, row) = (Keyed { keys, ..own }, sums.as_row());
        Ok(if gives_labels { own.with_entries(row.clone()) } else { own.with_numbers(row) }.into())
    }

    /// One column, with this key, that has the reduction of each row.
    pub fn reduce_rows(
        &self,
        reduction: &Reduction,
        key: impl Into<Items>,
        settings: &Settings,
    ) -> Result<Assoc> {
        let own = Assoc::from(self.keyed(settings)?.transposed());
        Ok(own.reduce_columns(reduction, key, settings)?.transpose())
    }
}
