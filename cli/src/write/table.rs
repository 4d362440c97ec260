//! A result as named columns of one length. Structs are flattened, and scalars make one row.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use spelter::{Array, Column, Data, Literal, Scalar, Type};

use crate::error::Problem;

/// The type of one cell in each column, or why a result of type `ty` is no table.
pub fn column_types(ty: &Type) -> Result<Vec<&Type>, &'static str> {
    let leaves = ty.leaves();
    let elements: Vec<&Type> = leaves.iter().filter_map(|leaf| leaf.element()).collect();
    match elements.len() {
        0 => Ok(leaves),
        count if count == leaves.len() => Ok(elements.into_iter().flat_map(Type::leaves).collect()),
        _ => Err("scalars beside vectors make no table; use --json"),
    }
}

pub struct Table<'a> {
    /// None is an `Array::Structs`.
    pub columns: Vec<Cow<'a, Array<'static>>>,
}

impl<'a> Table<'a> {
    /// Needs a result whose type has [`column_types`].
    pub fn of(result: &'a Data<'static>) -> Result<Table<'a>, Problem> {
        let mut table = Table { columns: Vec::new() };
        table.add(result);
        let rows = table.rows();
        match table.columns.iter().map(|column| column.len()).find(|&length| length != rows) {
            Some(other) => {
                Err(format!("cannot hold vectors of unequal lengths, {rows} and {other}"))?
            }
            None => Ok(table),
        }
    }

    fn add(&mut self, data: &'a Data<'static>) {
        match data {
            Data::Scalar(value) => self.columns.push(Cow::Owned(Array::Scalars(alone(*value)))),
            Data::Vector(array) => self.add_array(array),
            Data::Struct(fields) => fields.iter().for_each(|field| self.add(field)),
        }
    }

    fn add_array(&mut self, array: &'a Array<'static>) {
        match array {
            Array::Structs(fields) => fields.iter().for_each(|field| self.add_array(field)),
            column => self.columns.push(Cow::Borrowed(column)),
        }
    }

    pub fn rows(&self) -> usize {
        self.columns[0].len()
    }

    pub fn names(&self) -> Vec<String> {
        match self.columns.len() {
            1 => vec!["result".to_owned()],
            count => (0..count).map(field_name).collect(),
        }
    }
}

/// Structs have no names of their own. These can be parameters, for `--table`.
pub fn field_name(index: usize) -> String {
    format!("c{index}")
}

/// A column of one scalar.
pub fn alone(value: Literal) -> Column<'static> {
    let bytes = value.bits().to_le_bytes()[..value.scalar().bytes()].to_vec();
    Column::shared(value.scalar(), Arc::new(bytes))
}

/// The bytes of `items[rows]`, if they are `i8` and so may be text.
pub fn string<'a>(items: &'a Array, rows: Range<usize>) -> Option<&'a [u8]> {
    match items {
        Array::Scalars(column) if column.scalar() == Scalar::I8 => Some(&column.bytes()[rows]),
        _ => None,
    }
}
