//! Arrow's extension for tensors of one shape. It holds each as one list, and says in JSON what
//! its sides are and in which order its axes are meant.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray, UInt64Array};
use arrow_schema::{DataType as Arrow, Field};

use crate::Result;

/// The side of each axis as it is meant, and the step along it in the stored list.
pub(super) struct Axes(Vec<(usize, usize)>);

impl Axes {
    /// There are none unless it is such a field, and what it says fits its lists.
    pub fn of(field: &Field) -> Option<Axes> {
        let (&Arrow::FixedSizeList(_, size @ 1..), metadata) =
            (field.data_type(), field.metadata())
        else {
            return None;
        };
        metadata.get("ARROW:extension:name").filter(|it| *it == "arrow.fixed_shape_tensor")?;
        let json = metadata.get("ARROW:extension:metadata")?;
        let listed = |key: &str| -> Option<Vec<usize>> {
            let after = |(at, _)| json[at + key.len()..].trim_start().strip_prefix(':');
            let value = json.match_indices(key).find_map(after)?.trim_start();
            let list = value.strip_prefix('[')?.split_once(']')?.0;
            list.split(',').map(|it| it.trim().parse().ok()).collect()
        };
        let (mut stored, mut count) = (Vec::new(), 1usize);
        for side in listed("\"shape\"")?.into_iter().rev() {
            stored.push(Some((side, count)));
            count = count.checked_mul(side)?;
        }
        stored.reverse();
        let order = listed("\"permutation\"").unwrap_or_else(|| (0..stored.len()).collect());
        let axes = order.iter().map(|&axis| stored.get_mut(axis)?.take());
        let axes = axes.collect::<Option<Vec<_>>>()?;
        (count == size as usize && axes.len() == stored.len()).then_some(Axes(axes))
    }

    pub fn sides(&self) -> Vec<usize> {
        self.0.iter().map(|(side, _)| *side).collect()
    }

    /// The lists with their elements row after row, which takes a copy if the axes are permuted.
    pub fn arranged(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let long_axes = || self.0.iter().filter(|(side, _)| *side > 1);
        let is_permuted = !long_axes().is_sorted_by(|a, b| a.1 > b.1);
        let Some(lists) = array.as_fixed_size_list_opt().filter(|it| is_permuted && !it.is_empty())
        else {
            return Ok(array.clone());
        };
        let places = long_axes().fold(vec![0], |starts: Vec<usize>, &(side, step)| {
            starts.iter().flat_map(|start| (0..side).map(move |at| start + at * step)).collect()
        });
        let starts = (0..lists.len()).map(|list| list * places.len());
        let all = starts.flat_map(|start| places.iter().map(move |at| (start + at) as u64));
        let (item, size, values, nulls) = lists.clone().into_parts();
        let values = arrow_select::take::take(&values, &UInt64Array::from_iter_values(all), None)?;
        Ok(Arc::new(FixedSizeListArray::try_new(item, size, values, nulls)?))
    }
}
