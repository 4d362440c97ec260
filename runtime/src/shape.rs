//! As much of a type as the heap needs to know: which words are addresses.

use std::collections::HashSet;

/// The words of the vectors of vectors that have been traced. Many rows may hold the same one.
pub(crate) type Traced = HashSet<Vec<u64>>;

/// A scalar or a vector. A struct is a list of shapes.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Scalar,
    Vector(Vec<Shape>),
}

impl Shape {
    pub fn words(&self) -> usize {
        match self {
            Shape::Scalar => 1,
            Shape::Vector(element) => 1 + element.iter().map(Shape::words).sum::<usize>(),
        }
    }

    /// Reports the address of every column that a value reaches.
    ///
    /// # Safety
    /// `words` is a live value of these shapes.
    pub(crate) unsafe fn trace(
        shapes: &[Shape],
        mut words: &[u64],
        traced: &mut Traced,
        reach: &mut impl FnMut(u64),
    ) {
        for shape in shapes {
            let value = words.split_off(..shape.words()).expect("the words match the shapes");
            if let Shape::Vector(element) = shape {
                value[1..].iter().for_each(|&column| reach(column));
                // SAFETY: the vector is live, by this function's contract.
                unsafe { Shape::trace_rows(element, value[0], &value[1..], traced, reach) };
            }
        }
    }

    /// # Safety
    /// `columns` hold `rows` live values of shape `element`.
    unsafe fn trace_rows(
        element: &[Shape],
        rows: u64,
        mut columns: &[u64],
        traced: &mut Traced,
        reach: &mut impl FnMut(u64),
    ) {
        for shape in element {
            let own = columns.split_off(..shape.words()).expect("the columns match the shapes");
            // SAFETY: each column of a nested vector holds one word per row.
            let word = |column: u64, row: u64| unsafe { *((column + row * 8) as *const u64) };
            let Shape::Vector(items) = shape else { continue };
            if items.iter().all(|item| *item == Shape::Scalar) {
                own[1..]
                    .iter()
                    .for_each(|&column| (0..rows).for_each(|row| reach(word(column, row))));
            } else {
                let mut words = Vec::new();
                for row in 0..rows {
                    words.clear();
                    words.extend(own.iter().map(|&column| word(column, row)));
                    if words[0] > 1 && !traced.insert(words.clone()) {
                        // The caller measures its work in addresses.
                        reach(words[1]);
                        continue;
                    }
                    // SAFETY: what a live vector holds is live.
                    unsafe { Shape::trace(std::slice::from_ref(shape), &words, traced, reach) };
                }
            }
        }
    }
}
