//! The first line of a file, and the line of its size.

use std::fmt;

use spelter::Scalar;

use crate::problem::quoted;

const MOST_EXTENT: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Symmetry {
    #[default]
    General,
    /// The file has one triangle, and the diagonal.
    Symmetric,
    /// The file has one triangle, and the other is its negative.
    Skew,
}

/// How a matrix is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Every element, column by column, rather than the place and value of each entry.
    pub is_array: bool,
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub style: Style,
    /// `f64`, `i64` or `u64`; and none for a pattern.
    pub field: Option<Scalar>,
}

impl Symmetry {
    pub fn named(name: &str) -> Result<Symmetry, String> {
        match name {
            "general" => Ok(Symmetry::General),
            // They are the same for real numbers.
            "symmetric" | "hermitian" => Ok(Symmetry::Symmetric),
            "skew-symmetric" => Ok(Symmetry::Skew),
            _ => Err(format!(
                "the symmetry is general, symmetric or skew-symmetric, not {}",
                quoted(name)
            )),
        }
    }

    /// The first row that the file has of a column.
    pub(super) fn first_row(self, column: usize) -> usize {
        match self {
            Symmetry::General => 0,
            Symmetry::Symmetric => column,
            Symmetry::Skew => column + 1,
        }
    }
}

impl fmt::Display for Symmetry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["general", "symmetric", "skew-symmetric"][*self as usize])
    }
}

impl Banner {
    pub fn parse(line: &str) -> Result<Banner, String> {
        let lower = line.to_lowercase();
        let words: Vec<&str> = lower.split_whitespace().collect();
        let ["%%matrixmarket" | "%matrixmarket", "matrix", layout, field, symmetry] = words[..]
        else {
            let example = "`%%MatrixMarket matrix coordinate real general`";
            return Err(format!("expected a first line such as {example}, not {}", quoted(line)));
        };
        let is_array = match layout {
            "coordinate" | "array" => layout == "array",
            _ => return Err(format!("the format is coordinate or array, not {}", quoted(layout))),
        };
        let field = match field {
            "real" | "double" => Some(Scalar::F64),
            "integer" => Some(Scalar::I64),
            "unsigned-integer" => Some(Scalar::U64),
            "pattern" => None,
            "complex" => return Err("complex numbers are not supported".into()),
            _ => {
                return Err(format!(
                    "the field is real, integer or pattern, not {}",
                    quoted(field)
                ));
            }
        };
        Banner { style: Style { is_array, symmetry: Symmetry::named(symmetry)? }, field }.checked()
    }

    pub fn checked(self) -> Result<Banner, String> {
        match (self.field, self.style) {
            (None, Style { is_array: true, .. }) => Err("an array cannot be a pattern".into()),
            (None | Some(Scalar::U64), Style { symmetry: Symmetry::Skew, .. }) => {
                Err("a skew-symmetric matrix needs values that have a sign".into())
            }
            _ => Ok(self),
        }
    }

    /// The shape, and how many lines of entries follow.
    pub fn size(self, line: &str) -> Result<((usize, usize), u64), String> {
        let Style { is_array, symmetry } = self.style;
        let numbers: Option<Vec<u64>> = line.split_whitespace().map(|it| it.parse().ok()).collect();
        let (rows, columns, count) = match (numbers.as_deref(), is_array) {
            (Some(&[rows, columns, count]), false) => (rows, columns, Some(count)),
            (Some(&[rows, columns]), true) => (rows, columns, None),
            _ => {
                let wanted =
                    if is_array { "rows and columns" } else { "rows, columns and entries" };
                return Err(format!("expected the numbers of {wanted}, not {}", quoted(line)));
            }
        };
        if rows.max(columns) > MOST_EXTENT {
            return Err(format!("a matrix has at most {MOST_EXTENT} rows and columns"));
        } else if symmetry != Symmetry::General && rows != columns {
            return Err(format!("a {symmetry} matrix is square, but this is {rows} x {columns}"));
        }
        let elements = match symmetry {
            Symmetry::General => rows * columns,
            Symmetry::Symmetric => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        Ok(((rows as usize, columns as usize), count.unwrap_or(elements)))
    }
}

impl fmt::Display for Banner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let layout = if self.style.is_array { "array" } else { "coordinate" };
        let field = match self.field {
            None => "pattern",
            Some(Scalar::F64) => "real",
            Some(Scalar::U64) => "unsigned-integer",
            Some(_) => "integer",
        };
        write!(out, "%%MatrixMarket matrix {layout} {field} {}", self.style.symmetry)
    }
}
