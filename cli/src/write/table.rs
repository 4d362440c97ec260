//! A result as named columns of one length. Structs are flattened, and scalars make one row.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use spelter::{Array, Column, Data, Literal, Scalar, Type};

use crate::error::Problem;
use crate::hosted::element;

/// The type of one cell in each column, or why a result of type `ty` is no table.
pub fn column_types(ty: &Type) -> Result<Vec<&Type>, &'static str> {
    let leaves = ty.leaves();
    let elements: Vec<&Type> = leaves.iter().filter_map(|leaf| element(leaf)).collect();
    match elements.len() {
        0 => Ok(leaves),
        count if count == leaves.len() => Ok(elements.into_iter().flat_map(Type::leaves).collect()),
        _ => Err("scalars beside vectors make no table; use --json"),
    }
}

pub struct Table<'a> {
    /// Each with the type of its cells, which is not a struct.
    pub columns: Vec<(&'a Type, Cow<'a, Array<'static>>)>,
}

impl<'a> Table<'a> {
    /// Needs a result whose type has [`column_types`].
    pub fn of(ty: &'a Type, result: &'a Data<'static>) -> Result<Table<'a>, Problem> {
        let mut table = Table { columns: Vec::new() };
        table.add(ty, result);
        let rows = table.rows();
        match table.columns.iter().map(|(_, column)| column.len()).find(|&length| length != rows) {
            Some(other) => {
                Err(format!("cannot hold vectors of unequal lengths, {rows} and {other}"))?
            }
            None => Ok(table),
        }
    }

    fn add(&mut self, ty: &'a Type, data: &'a Data<'static>) {
        match (ty, data) {
            (Type::Struct(types), Data::Struct(fields)) => {
                types.iter().zip(fields).for_each(|(ty, field)| self.add(ty, field));
            }
            (Type::Vector(element) | Type::Dict(element), Data::Vector(array)) => {
                self.add_array(element, array);
            }
            _ => self.columns.push((ty, Cow::Owned(one_row(data)))),
        }
    }

    fn add_array(&mut self, element: &'a Type, array: &'a Array<'static>) {
        match (element, array) {
            (Type::Struct(types), Array::Structs(fields)) => {
                types.iter().zip(fields).for_each(|(ty, field)| self.add_array(ty, field));
            }
            _ => self.columns.push((element, Cow::Borrowed(array))),
        }
    }

    pub fn rows(&self) -> usize {
        self.columns[0].1.len()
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

fn one_row(number: &Data) -> Array<'static> {
    match number {
        Data::Scalar(value) => Array::Scalars(alone(*value)),
        Data::Struct(halves) => Array::Structs(halves.iter().map(one_row).collect()),
        Data::Vector(_) => unreachable!("a vector is a column"),
    }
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
