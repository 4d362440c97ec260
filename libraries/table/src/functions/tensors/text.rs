//! Vectors and matrices as text: `[1.0, 2.0]`, and `[[1.0, 2.0], [3.0, 4.0]]`.

use crate::algebra::{Algebra, Form};
use crate::functions::casts::Misfit;
use crate::functions::writer::quoted;
use crate::functions::{Writer, parse};
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Gap, Shape, Tensor};

/// A summary has this many items of a list at most, and this many digits of each number.
const SHOWN_ITEMS: usize = 6;
const SHOWN_DIGITS: usize = 6;

pub(in crate::functions) fn write(tensor: Tensor, bytes: &[u8], out: &mut Vec<u8>) {
    write_some(tensor, bytes, usize::MAX, |element| element, out);
}

/// For people: the middle of a long list is left out, and the numbers are rounded.
pub(crate) fn summary(tensor: Tensor, bytes: &[u8]) -> String {
    let rounded = |it: f64| format!("{it:.*e}", SHOWN_DIGITS - 1).parse().unwrap_or(it);
    let mut out = Vec::new();
    write_some(tensor, bytes, SHOWN_ITEMS, rounded, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

fn write_some(
    tensor: Tensor,
    bytes: &[u8],
    most: usize,
    shown: impl Fn(f64) -> f64,
    out: &mut Vec<u8>,
) {
    let Ok((shape, _)) = tensor.split(bytes) else { return out.extend(b"?") };
    let (rows, columns) = shape.grid().unwrap_or_default();
    let writer = Writer::new(&DataType::Float(tensor.element));
    let element = |at: usize| tensor.element_at(bytes, at as i128);
    let number = |at: usize, out: &mut Vec<u8>| match Gap::of(element(at)) {
        Some(_) => out.extend(b"NULL"),
        None => writer.float(shown(element(at)), out),
    };
    write_list(rows, most, out, |row, out| match row * columns {
        _ if !shape.is_matrix() => number(row, out),
        first if columns > 0 && Gap::of(element(first)) == Some(Gap::Row) => out.extend(b"NULL"),
        first => write_list(columns, most, out, |column, out| number(first + column, out)),
    });
}

fn write_list(len: usize, most: usize, out: &mut Vec<u8>, item: impl Fn(usize, &mut Vec<u8>)) {
    let left_out = if len > most { most / 2..len - most / 2 } else { len..len };
    out.push(b'[');
    for at in (0..left_out.start).chain(left_out.end..len) {
        out.extend(
            if at == left_out.end {
                ", …, "
            } else if at > 0 {
                ", "
            } else {
                ""
            }
            .bytes(),
        );
        item(at, out);
    }
    out.push(b']');
}

pub(in crate::functions) fn from_text(term: &Term, to: Tensor, misfit: Misfit) -> Term {
    let cast = Algebra::Cast { to: to.shape, is_lenient: false };
    misfit.native(format!("VARCHAR to {to}"), term, DataType::Tensor(to), move |row, out| {
        let (text, mut items) = (row.bytes(0), Vec::new());
        match read(text, to.shape.is_matrix(), &mut items) {
            Some(shape) if cast.result(&[Form::Tensor(shape)]).is_ok() => {
                to.write(shape, &items, out);
                Ok(Cell::Written)
            }
            _ => misfit.cell(|| Error::fault(format!("cannot convert {} to {to}", quoted(text)))),
        }
    })
}

fn within_brackets(text: &[u8]) -> Option<&[u8]> {
    Some(text.trim_ascii().strip_prefix(b"[")?.strip_suffix(b"]")?.trim_ascii())
}

fn read(text: &[u8], is_matrix: bool, items: &mut Vec<f64>) -> Option<Shape> {
    let inner = within_brackets(text)?;
    if !is_matrix {
        let before = items.len();
        for item in inner.split(|byte| *byte == b',').filter(|_| !inner.is_empty()) {
            let is_null = item.trim_ascii().eq_ignore_ascii_case(b"null");
            items.push(if is_null { Gap::Element.mark() } else { parse::float(item)? });
        }
        return Shape::of(&[items.len() - before]).ok();
    }
    let (mut rows, mut first) = (0, None);
    for row in inner.split_inclusive(|byte| *byte == b']') {
        let row = if rows == 0 { row } else { row.trim_ascii().strip_prefix(b",")? };
        let shape = read(row, false, items)?;
        rows += (*first.get_or_insert(shape) == shape).then_some(1)?;
    }
    Shape::of(&[rows, items.len() / rows.max(1)]).ok()
}
