//! Vectors and matrices cast to rows.

use spelter::ir::BinaryOp::{Lt, Max};

use super::{ANY_VECTOR, as_listed, as_tensor, count, item, shape, side, unless_null};
use crate::algebra;
use crate::functions::formula::{Num, first_present, num};
use crate::plan::{Operation, Plan};
use crate::term::{Column, Term};
use crate::{DataType, Error, Gap, Result, Shape, Tensor, Value};

/// A guess at how many rows a value comes to, if its type does not say.
const USUAL_ROWS: u32 = 16;

/// Makes several rows of each: one for each item of some values, which are taken side by side.
pub struct Unnesting {
    /// From 0.
    place: Column,
    counts: Vec<Term>,
    usual: u32,
}

impl Default for Unnesting {
    fn default() -> Unnesting {
        Unnesting { place: Column::new("place", DataType::I32), counts: Vec::new(), usual: 1 }
    }
}

impl Unnesting {
    /// The place of each row's item, from 1.
    pub fn ordinal(&self) -> Term {
        (num(&self.place.term()) + 1).0
    }

    /// The elements of a vector or the rows of a matrix, and then nulls if another value is longer.
    pub fn items(&mut self, name: &str, value: &Term) -> Result<Term> {
        let tensor = operand(name, value)?;
        let len = side(&tensor, false)?;
        self.add(&tensor, &len);
        let (place, item) = (num(&self.place.term()), item(&tensor, self.place.term())?);
        Ok(as_listed(place.is(Lt, len).choose(item.clone(), Term::null(item.ty().clone())), value))
    }

    /// The place of each element, on one axis or two and from 1, and then its value.
    pub fn entries(&mut self, name: &str, value: &Term) -> Result<Vec<Term>> {
        let (tensor, place) = (operand(name, value)?, num(&self.place.term()));
        self.add(&tensor, &count(&tensor)?);
        let element = algebra::element(&tensor, place.0.clone(), true);
        if !shape(&tensor).is_matrix() {
            return Ok(vec![self.ordinal(), element]);
        }
        let columns = side(&tensor, true)?;
        Ok(vec![(&place / &columns + 1).0, (place % columns + 1).0, element])
    }

    /// Whether a term reads one that it gave.
    pub fn is_read_by(&self, term: &Term) -> bool {
        !self.counts.is_empty() && term.columns().contains(&&self.place)
    }

    fn add(&mut self, tensor: &Term, count: &Num) {
        let known = count.0.as_literal().and_then(Value::as_integer);
        self.usual = self.usual.max(known.map_or(USUAL_ROWS, |count| count as u32));
        self.counts.push(first_present(&[unless_null(tensor, count.0.clone()), Term::integer(0)]));
    }

    /// The rows that its terms are of, given those that its values are of.
    pub fn plan(self, input: Plan) -> Plan {
        let longest = self.counts.into_iter().map(Num).reduce(|a, b| a.binary(Max, b));
        let Some(Num(count)) = longest else { return input };
        Plan::new(Operation::Repeat { count, usual: self.usual, place: self.place }, [input])
    }
}

fn operand(name: &str, value: &Term) -> Result<Term> {
    as_tensor(value, ANY_VECTOR)?.ok_or_else(|| {
        let ty = value.ty();
        Error::query(format!("`{name}` takes a vector or a matrix here, not a value of type {ty}"))
    })
}

/// The elements of a constant vector or the rows of a constant matrix, as literals.
pub fn items_of(tensor: Tensor, bytes: &[u8]) -> Result<Vec<Term>> {
    let (shape, elements) = tensor.split(bytes)?;
    let (rows, columns) = shape.grid().unwrap_or_default();
    let (row, width) = (Shape::Vector(Some(columns as u32)), columns * tensor.element.bytes());
    let item = |at: usize| match tensor.element_at(elements, at as i128) {
        _ if shape.is_matrix() => {
            let ty = DataType::Tensor(Tensor::new(tensor.element, row));
            Term::literal(Value::Bytes(elements[at * width..][..width].into()), ty)
        }
        gap if Gap::of(gap).is_some() => Term::null(DataType::Float(tensor.element)),
        number => Term::literal(Value::Float(number), DataType::Float(tensor.element)),
    };
    Ok((0..rows).map(item).collect())
}
