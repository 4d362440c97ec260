//! Vectors and matrices as keys. Their own bytes would tell the zeros apart, and are in no order.

use spelter::Scalar;

use crate::native::{Cell, Native};
use crate::term::{Op, Term};
use crate::{DataType, Gap, Tensor};

/// One NaN stands for all but the gaps, and one zero for both.
fn plain(element: f64) -> f64 {
    if element.is_nan() { Gap::of(element).map_or(f64::NAN, Gap::mark) } else { element + 0.0 }
}

/// An equal value, whose bytes are the same as those of all that are equal to it.
pub(crate) fn canonical(term: &Term) -> Term {
    let Some(tensor) = term.ty().as_tensor() else { return term.clone() };
    let native = Native::of_rows("canonical", move |row, text| {
        let (shape, elements) = tensor.split(row.bytes(0))?;
        let items = tensor.read::<f64>(elements);
        if items.iter().all(|it| plain(*it).to_bits() == it.to_bits()) {
            return Ok(Cell::Part(row.bytes(0)));
        }
        tensor.write(shape, &items.iter().copied().map(plain).collect::<Vec<_>>(), text);
        Ok(Cell::Written)
    });
    Term::new(Op::Native(native), [term.clone()], term.ty().clone())
}

/// A blob that compares as the value does, element by element and row by row.
pub(crate) fn sortable(term: &Term) -> Term {
    let Some(tensor) = term.ty().as_tensor() else { return term.clone() };
    let native = Native::of_rows("sortable", move |row, text| {
        let (shape, elements) = tensor.split(row.bytes(0))?;
        let width = shape.grid().filter(|_| shape.is_matrix()).map_or(0, |(_, columns)| columns);
        for (at, element) in tensor.read::<f64>(elements).iter().enumerate() {
            write_element(tensor, plain(*element), text);
            // No element begins with two zeros, so a row that ends comes before one that goes on.
            text.extend((width > 0 && (at + 1) % width == 0).then_some([0; 2]).iter().flatten());
        }
        Ok(Cell::Written)
    });
    Term::new(Op::Native(native), [term.clone()], DataType::Binary)
}

fn write_element(tensor: Tensor, element: f64, text: &mut Vec<u8>) {
    let bits = match tensor.element {
        Scalar::F32 => u64::from((element as f32).to_bits()) << 32,
        _ => element.to_bits(),
    };
    let rising = if element < 0.0 { !bits } else { bits | 1 << 63 };
    text.extend(&rising.to_be_bytes()[..tensor.element.bytes()]);
}
