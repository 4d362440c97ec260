//! Reading one element of a vector or a matrix, in lanes.

use std::sync::Arc;

use spelter::Scalar;
use spelter::ir::BinaryOp::{Add, And, Mul, Ne};
use spelter::ir::{Op, Value};

use super::Emitter;
use super::cell::{Cell, Held};
use crate::execute::comprehension::Definition;
use crate::storage::{Layout, Vector};
use crate::term::Term;
use crate::{Error, Gap, Tensor};

impl Emitter<'_> {
    /// `[tensor, place]`
    pub(super) fn tensor_element(&mut self, args: &[Term], shows_gaps: bool) -> Cell {
        let tensor = args[0].ty().as_tensor().expect("only a tensor has elements");
        let place = args[1].as_literal().and_then(crate::Value::as_integer);
        let place = place.filter(|at| (0..tensor.shape.count().unwrap_or(0) as i128).contains(at));
        let mut cell = match place.and_then(|at| self.strided(&args[0], tensor, at as i64)) {
            Some(cell) => cell,
            None => self.addressed(args, tensor.element),
        };
        if shows_gaps {
            let is_number = self.is_no_gap(cell.value(), tensor.element);
            cell.valid = self.draft.join(And, [cell.valid, Some(is_number)]);
        }
        cell
    }

    /// Where the values lie end to end, those of neighbouring rows are read with no gather.
    fn strided(&mut self, term: &Term, tensor: Tensor, place: i64) -> Option<Cell> {
        let schedule = self.schedule;
        let definition = term.as_column().and_then(|it| schedule.definitions.get(it));
        if let (Some(&Definition::Field(field)), Some((_, row))) =
            (definition, self.phase.contiguous)
        {
            let vectors: Vec<_> = schedule.batches.iter().map(|it| &it.columns[field]).collect();
            if let Some(cell) = self.within_row(&vectors, row, tensor, place) {
                return Some(cell);
            }
        }
        let mut cell = self.cell(term);
        while matches!(&cell.held, Held::Coded(_, it) if matches!(it.layout, Layout::Coded { .. }))
        {
            cell = self.decode(&cell);
        }
        let Held::Coded(code, vector) = &cell.held else { return None };
        let row = self.draft.cast(code.value, Scalar::I64);
        let loaded = self.within_row(&[vector], row, tensor, place)?;
        Some(self.strict(loaded.held.clone(), &[cell, loaded]))
    }

    fn within_row(
        &mut self,
        vectors: &[&Arc<Vector>],
        row: Value,
        tensor: Tensor,
        place: i64,
    ) -> Option<Cell> {
        let buffers = vectors.iter().map(|vector| match &vector.layout {
            Layout::Even { bytes, .. } if !vector.is_empty() => Some(bytes),
            _ => None,
        });
        let buffers = buffers.collect::<Option<Vec<_>>>()?;
        let first = self.draft.with(Mul, row, tensor.shape.count()? as i64);
        let at = self.draft.with(Add, first, place);
        let held = Held::Float(self.element(&buffers, tensor.element, at));
        Some(Cell { held, valid: self.validity(vectors, row), fault: None })
    }

    /// This is safe for any place, and for a value that is null.
    fn addressed(&mut self, args: &[Term], element: Scalar) -> Cell {
        let cells = [self.plain(&args[0]), self.plain(&args[1])];
        let (bytes, _) = self.bytes(&cells[0]);
        let d = &mut self.draft;
        let place = d.cast(cells[1].value(), Scalar::I64);
        let place = d.with(And, place, i32::MAX.into());
        let offset = d.with(Mul, place, element.bytes() as i64);
        let word = d.push(Op::Word, &[bytes, offset]);
        let bits = d.cast(word, if element == Scalar::F32 { Scalar::U32 } else { Scalar::U64 });
        let held = Held::Float(d.push(Op::Bitcast(element), &[bits]));
        self.strict(held, &cells)
    }

    fn is_no_gap(&mut self, float: Value, element: Scalar) -> Value {
        let d = &mut self.draft;
        let (scalar, mask, gap) = match element {
            Scalar::F32 => (Scalar::I32, i64::from(i32::MAX) - 1, Gap::BITS.into()),
            _ => {
                let gap = Gap::Element.mark::<f64>().to_bits() as i64;
                (Scalar::I64, i64::MAX - (1 << Gap::SHIFT), gap)
            }
        };
        let bits = d.push(Op::Bitcast(scalar), &[float]);
        let kept = d.with(And, bits, mask);
        d.with(Ne, kept, gap)
    }

    /// Lists that are opaque, as vectors or matrices.
    pub(super) fn converted_lists(&mut self, lists: &Term, tensor: Tensor) -> Cell {
        let cell = self.cell(lists);
        let converted = match &cell.held {
            Held::Coded(code, vector) => vector.converted(tensor).map(|it| (*code, Arc::new(it))),
            _ => Err(Error::query("internal error: a list is not coded")),
        };
        match converted {
            Ok((code, vector)) => Cell { held: Held::Coded(code, vector), ..cell },
            Err(error) => {
                self.draft.fail(error);
                self.null(&crate::DataType::Tensor(tensor))
            }
        }
    }
}
