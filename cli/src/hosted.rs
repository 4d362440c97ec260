//! Data seen through its real type. The engine holds a dictionary as a vector of its entries, and
//! an `i128` as a struct of its halves, so the data alone does not say what it is.

use std::ops::Range;

use spelter::{Array, Data, Literal, Type};

/// A vector's element, or a dictionary's entry.
pub fn element(ty: &Type) -> Option<&Type> {
    if let Type::Vector(element) | Type::Dict(element) = ty { Some(element) } else { None }
}

fn wide(low: Literal, high: Literal) -> i128 {
    high.as_integer() << 64 | low.as_integer()
}

/// `halves` holds `i128`s.
pub fn wide_in_row(halves: &Array, row: usize) -> i128 {
    match halves {
        Array::Structs(halves) if let [Array::Scalars(low), Array::Scalars(high)] = &halves[..] => {
            wide(low.get(row), high.get(row))
        }
        _ => unreachable!("an i128 has two halves"),
    }
}

/// One value anywhere inside an argument or a result.
pub enum Value<'a> {
    Scalar(Literal),
    Wide(i128),
    /// Or a dictionary, as its type says.
    Vector(&'a Type, &'a Array<'a>, Range<usize>),
    Struct(&'a [Type], &'a [Data<'a>]),
    StructInRow(&'a [Type], &'a [Array<'a>], usize),
}

impl<'a> Value<'a> {
    pub fn of(ty: &'a Type, data: &'a Data<'a>) -> Value<'a> {
        match data {
            Data::Scalar(literal) => Value::Scalar(*literal),
            Data::Vector(array) => Value::Vector(ty, array, 0..array.len()),
            Data::Struct(fields) => match (ty, &fields[..]) {
                (Type::I128, &[Data::Scalar(low), Data::Scalar(high)]) => {
                    Value::Wide(wide(low, high))
                }
                _ => Value::Struct(ty.fields(), fields),
            },
        }
    }

    fn in_row(ty: &'a Type, array: &'a Array<'a>, row: usize) -> Value<'a> {
        match array {
            Array::Scalars(column) => Value::Scalar(column.get(row)),
            Array::Structs(_) if *ty == Type::I128 => Value::Wide(wide_in_row(array, row)),
            Array::Structs(fields) => Value::StructInRow(ty.fields(), fields, row),
            Array::Vectors { offsets, items } => {
                Value::Vector(ty, items, offsets[row]..offsets[row + 1])
            }
        }
    }

    pub fn part_count(&self) -> usize {
        match self {
            Value::Scalar(_) | Value::Wide(_) => 0,
            Value::Vector(.., rows) => rows.len(),
            Value::Struct(types, _) | Value::StructInRow(types, ..) => types.len(),
        }
    }

    /// An element, an entry or a field.
    pub fn part(&self, index: usize) -> Value<'a> {
        match self {
            Value::Scalar(_) | Value::Wide(_) => unreachable!("a number has no parts"),
            Value::Vector(ty, array, rows) => {
                let element = element(ty).expect("the data is of this type");
                Value::in_row(element, array, rows.start + index)
            }
            Value::Struct(types, fields) => Value::of(&types[index], &fields[index]),
            Value::StructInRow(types, fields, row) => {
                Value::in_row(&types[index], &fields[index], *row)
            }
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = Value<'a>> {
        (0..self.part_count()).map(|index| self.part(index))
    }
}
