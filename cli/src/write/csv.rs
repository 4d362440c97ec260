//! CSV with a header. Strings are always quoted, so that an empty one is not an empty line.

use std::io::Write;

use spelter::{Array, Scalar, Type};

use super::table::{Table, string};
use crate::error::Problem;
use crate::hosted::{element, wide_in_row};

pub fn check(columns: &[&Type]) -> Result<(), &'static str> {
    let fits = |ty: &&Type| element(ty).is_none_or(|item| item.as_scalar() == Some(Scalar::I8));
    columns.iter().all(fits).then_some(()).ok_or("CSV has no lists; use .parquet or .arrow")
}

pub fn write(out: &mut impl Write, table: &Table) -> Result<(), Problem> {
    writeln!(out, "{}", table.names().join(","))?;
    for row in 0..table.rows() {
        for (index, (_, column)) in table.columns.iter().enumerate() {
            match column.as_ref() {
                Array::Scalars(scalars) => write!(out, "{}", scalars.get(row))?,
                Array::Vectors { offsets, items } => {
                    let bytes =
                        string(items, offsets[row]..offsets[row + 1]).expect("`check` passed");
                    let text = str::from_utf8(bytes)
                        .map_err(|_| format!("cannot hold row {}: it is not UTF-8", row + 1))?;
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?;
                }
                halves @ Array::Structs(_) => write!(out, "{}", wide_in_row(halves, row))?,
            }
            out.write_all(if index + 1 == table.columns.len() { b"\n" } else { b"," })?;
        }
    }
    Ok(())
}
