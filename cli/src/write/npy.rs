//! NumPy's `.npy`: n nested vectors become an array of n dimensions, in C order.

use std::io::Write;

use npyz::{DType, WriteOptions, WriterBuilder};
use spelter::{Array, Data, Scalar, Type};

use super::table::alone;
use crate::error::Problem;
use crate::format::npy_kind;

pub fn check(ty: &Type) -> Result<(), &'static str> {
    match ty {
        Type::Scalar(_) => Ok(()),
        Type::Vector(element) => check(element),
        Type::I128 => Err("NumPy has no such integers; use .parquet, .arrow or .csv"),
        _ => Err(".npy takes one array of one type; use .parquet, .arrow or .csv"),
    }
}

pub fn write(out: &mut impl Write, result: &Data) -> Result<(), Problem> {
    let mut array = match result {
        Data::Scalar(value) => return write_array(out, value.scalar(), &[], alone(*value).bytes()),
        Data::Vector(array) => array,
        Data::Struct(_) => unreachable!("`check` passed"),
    };
    let (mut shape, mut rows) = (vec![array.len() as u64], 0..array.len());
    while let Array::Vectors { offsets, items } = array {
        let mut lengths = rows.clone().map(|row| offsets[row + 1] - offsets[row]);
        let length = lengths.next().unwrap_or(0);
        if let Some(other) = lengths.find(|&other| other != length) {
            return Err(
                format!("cannot hold vectors of unequal lengths, {length} and {other}").into()
            );
        }
        shape.push(length as u64);
        (array, rows) = (items, offsets[rows.start]..offsets[rows.end]);
    }
    let Array::Scalars(column) = array else { unreachable!("`check` passed") };
    let size = column.scalar().bytes();
    write_array(out, column.scalar(), &shape, &column.bytes()[rows.start * size..rows.end * size])
}

fn write_array(
    out: &mut impl Write,
    scalar: Scalar,
    shape: &[u64],
    bytes: &[u8],
) -> Result<(), Problem> {
    let order = if scalar.bytes() == 1 { '|' } else { '<' };
    let dtype = DType::Plain(format!("{order}{}{}", npy_kind(scalar), scalar.bytes()).parse()?);
    let options = WriteOptions::new_header_only().dtype(dtype).shape(shape);
    Ok(options.writer(out).write_header_only()?.write_all(bytes)?)
}
