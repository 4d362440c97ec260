//! Matrices from and to Matrix Market files.

use std::path::Path;

use spelter::{Literal, Settings};
use spelter_stores::matrix_market::{self, Entries, Style, Symmetry};

use super::Matrix;
use crate::{Compressed, Error, Monoid, Operator, Result, Values};

/// How a Matrix Market file is written. The default is coordinates and values, with no symmetry.
#[derive(Clone, Copy, Debug, Default)]
pub struct MtxOptions {
    pub is_array: bool,
    /// Only the places of the entries are written.
    pub is_pattern: bool,
    /// The matrix is checked to have it.
    pub symmetry: Symmetry,
}

impl Matrix {
    /// Reads the file now. Entries at one place are summed, and those of a pattern are the `f64` 1.
    pub fn read_mtx(path: impl AsRef<Path>, settings: &Settings) -> Result<Matrix> {
        let Entries { shape, rows, columns, values } =
            matrix_market::read(path.as_ref(), settings)?;
        let values = values.map_or(Literal::from(1.0).into(), Values::from);
        Compressed::from_entries(shape, rows, columns, values, &Monoid::PLUS, settings)
            .map(Matrix::from)
    }

    /// The file appears whole or not at all.
    pub fn write_mtx(
        &self,
        path: impl AsRef<Path>,
        options: MtxOptions,
        settings: &Settings,
    ) -> Result<()> {
        let MtxOptions { is_array, is_pattern, symmetry } = options;
        let whole =
            if is_pattern { self.combine(&Operator::SECOND, true.into())? } else { self.clone() };
        let (part, is_flawed) = match symmetry {
            Symmetry::General => (whole.clone(), None),
            Symmetry::Symmetric => (whole.tril(0), Some(Operator::NE)),
            Symmetry::Skew => (whole.tril(-1), Some(Operator::PLUS)),
        };
        if let Some(is_flawed) = is_flawed {
            let flaws = || {
                whole
                    .union_with_zeros(&whole.transpose(), &is_flawed)?
                    .without_zeros()
                    .count(settings)
            };
            if whole.shape().0 != whole.shape().1 || flaws()? > 0 {
                return Err(Error::query(format!("the matrix is not {symmetry}")));
            }
        }
        let [mut rows, mut columns, values] =
            if is_array { part.transpose() } else { part }.to_entries(settings)?;
        if is_array {
            std::mem::swap(&mut rows, &mut columns);
        }
        let entries =
            Entries { shape: self.shape(), rows, columns, values: (!is_pattern).then_some(values) };
        matrix_market::write(path.as_ref(), &entries, Style { is_array, symmetry }, settings)
    }
}
