//! The two forms of a value, and the way from each to the other. No result depends on which it has,
//! but for the order in which a product sums floats.

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Operand, Series};

use crate::products::Dense;
use crate::{Compressed, Pattern, Result, Values};

#[derive(Clone)]
pub(crate) enum Form {
    Rows(Compressed),
    /// One row of this length. A formula of its values is called only where they are present.
    Dense(usize, Dense),
}

pub(crate) fn zero(scalar: Scalar) -> Literal {
    Literal::from_bits(scalar, 0)
}

impl Form {
    pub fn values(&self) -> &Values {
        match self {
            Form::Rows(matrix) => matrix.values(),
            Form::Dense(_, dense) => &dense.values,
        }
    }

    pub fn with_values(&self, values: Values) -> Form {
        match self {
            Form::Rows(matrix) => Form::Rows(matrix.with_values(values)),
            Form::Dense(len, dense) => {
                Form::Dense(*len, Dense { values, present: dense.present.clone(), filler: None })
            }
        }
    }

    /// The number of entries, if that takes no loop.
    pub fn known_count(&self) -> Option<usize> {
        match self {
            Form::Rows(matrix) => Some(matrix.pattern().entries()),
            Form::Dense(len, dense) => dense.present.is_none().then_some(*len),
        }
    }

    pub fn count(&self, settings: &Settings) -> Result<usize> {
        let Form::Dense(len, Dense { present: Some(present), .. }) = self else {
            return Ok(self.known_count().expect("no element is in doubt"));
        };
        let code =
            code!("sum(map(rangeiter(0L, count, 1L), |i| i64(present(i))))", count = len, present);
        Ok(code.vector(settings)?.number() as usize)
    }

    pub fn has_formula(&self) -> bool {
        matches!(self.values(), Values::Formula(..))
            || matches!(self, Form::Dense(_, Dense { present: Some(it), .. }) if !it.is_stored())
    }

    /// The same with no formula.
    pub fn settled(&self, settings: &Settings) -> Result<Form> {
        let (len, dense) = match self {
            _ if !self.has_formula() => return Ok(self.clone()),
            Form::Dense(len, dense) => (*len, dense),
            Form::Rows(matrix) => {
                let values = matrix.values().kept(matrix.pattern().entries(), settings)?;
                return Ok(self.with_values(values));
            }
        };
        let flags = dense.present.as_ref().map(|it| it.stored(len, settings)).transpose()?;
        let present = flags.filter(|flags| flags.column().bytes().contains(&0));
        let mut dense = Dense { values: dense.values.clone(), present, filler: None };
        if let Values::Formula(_, scalar) = dense.values {
            dense.values = dense.filled(zero(scalar)).kept(len, settings)?;
        }
        Ok(Form::Dense(len, dense))
    }

    /// # Panics
    /// If it has a formula, or the place is outside it.
    pub fn get(&self, row: usize, column: usize) -> Option<Literal> {
        let position = match self {
            Form::Dense(_, Dense { present, .. }) => present
                .as_ref()
                .is_none_or(|it| it.column().get(column).is_true())
                .then_some(column),
            Form::Rows(matrix) => {
                let (pattern, column) = (matrix.pattern(), column as i32);
                let [start, end] = [row, row + 1].map(|it| pattern.starts().count_at(it));
                let own: &[i32] =
                    &pattern.indices().column().as_slice().expect("they are i32")[start..end];
                let found = match pattern.is_sorted() {
                    true => own.binary_search(&column).ok(),
                    false => own.iter().position(|&it| it == column),
                };
                found.map(|at| start + at)
            }
        }?;
        match self.values() {
            Values::Same(value) => Some(*value),
            Values::Stored(values) => Some(values.column().get(position)),
            Values::Formula(..) => panic!("it is settled"),
        }
    }

    pub fn rows(&self, settings: &Settings) -> Result<Compressed> {
        let (len, dense) = match self {
            Form::Rows(matrix) => return Ok(matrix.clone()),
            Form::Dense(len, dense) => (*len, dense),
        };
        let indices = dense.present.operand().selection(len, settings)?;
        let values = match dense.present {
            Some(_) => dense.values.gathered(&indices),
            None => dense.values.clone(),
        };
        let starts = spelter::Column::from(vec![0, indices.len() as i64]).into();
        // SAFETY: a selection rises, and is below the length.
        Ok(Compressed::new(unsafe { Pattern::new(len, starts, indices, true) }, values))
    }

    /// # Panics
    /// Unless it has one row.
    pub fn dense(&self, settings: &Settings) -> Result<Dense> {
        let matrix = match self {
            Form::Dense(_, dense) => return Ok(dense.clone()),
            Form::Rows(matrix) => matrix,
        };
        let ((rows, len), indices) = (matrix.shape(), matrix.pattern().indices());
        assert_eq!(rows, 1, "it is a vector");
        let scattered = |own: &Series, scalar| {
            let zeros = Values::Same(zero(scalar)).at();
            // SAFETY: a row's columns all differ, and are below its length.
            unsafe { zeros.patched(scalar, len, (indices, own), settings) }
        };
        let values = match matrix.values() {
            same @ Values::Same(_) => same.clone(),
            own => Values::Stored(scattered(&own.at(), own.scalar())?),
        };
        let has_gaps = indices.len() < len;
        let present = has_gaps.then(|| scattered(&series!("true"), Scalar::Bool)).transpose()?;
        Ok(Dense { values, present, filler: None })
    }
}

impl Dense {
    /// A value for every element. `fill` has their type.
    pub(crate) fn filled(&self, fill: Literal) -> Values {
        let present = self.present.as_ref().filter(|_| self.filler != Some(fill));
        let Some(present) = present else { return self.values.clone() };
        let value = self.values.at();
        Values::Formula(
            series!("if(present(i), value(i), fill)", present, value, fill),
            fill.scalar(),
        )
    }
}
