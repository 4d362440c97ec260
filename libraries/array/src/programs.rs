//! Whole-vector programs on arrays, for what is not a loop nest: sorts, and scans with any state.

use std::time::Instant;

use crate::context::is_recording;
use smallvec::smallvec;
use spelter::{AnyLazy, Column, Data, Fragment, record_device_events};

use crate::{Array, Error, Report, Result, evaluate, run_hosted};

/// The work that one element is taken to be. A program may loop for long on a few.
const WORK_PER_ELEMENT: u64 = 100;

impl<'a> Array<'a> {
    /// Evaluates the arguments, and runs a whole-vector program on them at once. An array with no
    /// axes is a scalar if the parameter is one, and any other is a vector in C order. The result is
    /// flattened: each scalar gives an array with no axes, and each column of a vector one with one.
    pub fn run(fragment: &Fragment, args: &[&Array<'a>]) -> Result<Vec<Array<'a>>> {
        let is_number = |arg: &Array| arg.get(&[]).is_some();
        evaluate(&args.iter().copied().filter(|arg| !is_number(arg)).collect::<Vec<_>>())?;
        let is_scalar = |position| {
            fragment.signature().nth(position).is_some_and(|(_, ty)| ty.as_scalar().is_some())
        };
        let stored = |(position, arg): (usize, &&Array<'a>)| {
            if is_scalar(position) && arg.ndim() == 0 {
                Ok((*arg).clone())
            } else {
                arg.contiguous()
            }
        };
        let stored: Vec<Array> = args.iter().enumerate().map(stored).collect::<Result<_>>()?;
        let (mut inputs, mut elements) = (Vec::new(), 0);
        for (position, arg) in stored.iter().enumerate() {
            let data = match arg.get(&[]).filter(|_| is_scalar(position)) {
                Some(value) => Data::Scalar(value),
                None => Column::borrowed(arg.dtype().scalar(), arg.bytes()).into(),
            };
            elements += (arg.bytes().len() / arg.dtype().bytes()) as u64;
            inputs.push(AnyLazy::from_data(data)?);
        }
        let (applied, began) =
            (AnyLazy::apply(fragment, &inputs.iter().collect::<Vec<_>>())?, Instant::now());
        let work = if fragment.may_loop_for_long() {
            u64::MAX
        } else {
            elements.saturating_mul(WORK_PER_ELEMENT)
        };
        let (result, events) = run_hosted(work, |settings| {
            let evaluate = || settings.evaluate_any(&[&applied]);
            if is_recording() { record_device_events(evaluate) } else { (evaluate(), Vec::new()) }
        })?;
        let result: Vec<AnyLazy<'static>> = result?;
        let mut arrays = Vec::new();
        flatten(result[0].data().expect("it is evaluated").clone(), &mut arrays)?;
        Report::record_step(
            "program",
            arrays.iter().map(|it| it.bytes().len() as u64).sum(),
            began.elapsed(),
            events,
        );
        Ok(arrays)
    }
}

fn flatten(data: Data<'static>, arrays: &mut Vec<Array>) -> Result<()> {
    match data {
        Data::Scalar(value) => arrays.push(Array::scalar(value)),
        Data::Struct(fields) => fields.into_iter().try_for_each(|field| flatten(field, arrays))?,
        Data::Vector(spelter::Array::Scalars(column)) => {
            // Two results may be one vector, or parts of one.
            let range = column.bytes().as_ptr_range();
            let overlaps = |other: &&Array| {
                other.bytes().as_ptr() < range.end && range.start < other.bytes().as_ptr_range().end
            };
            let (shape, sharer) = (
                smallvec![column.len()],
                arrays.iter().find(overlaps).and_then(Array::raw).cloned(),
            );
            arrays.push(Array::from_column(column, shape, sharer));
        }
        Data::Vector(spelter::Array::Structs(fields)) => {
            fields.into_iter().try_for_each(|field| flatten(Data::Vector(field), arrays))?;
        }
        Data::Vector(_) => return Err(Error::Type("a vector of vectors is not an array".into())),
    }
    Ok(())
}
