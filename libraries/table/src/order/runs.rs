//! Consecutive places that belong together: partitions, peers, groups.

use spelter::{Column, Scalar, Settings};

use crate::Result;
use crate::series::Series;

#[derive(Clone)]
pub struct Runs {
    pub count: usize,
    /// Stored. Run `k` is `bounds(k)..bounds(k + 1)`.
    pub bounds: Series,
    /// For each place: the number of its run, its run's first place, and the place after its last.
    pub id: Series,
    pub start: Series,
    pub end: Series,
}

impl Runs {
    /// `starts` is true at the first place of each.
    pub fn new(starts: &Series, rows: usize, settings: &Settings) -> Result<Runs> {
        let bounds =
            series!("i == rows || starts(i)", rows, starts).selection(rows + 1, settings)?;
        let count = bounds.len() - 1;
        if count == 1 {
            return Ok(Runs::one(rows));
        }
        if count == rows {
            let (id, end) = (series!("i"), series!("i + 1L"));
            return Ok(Runs { count, bounds, start: id.clone(), id, end });
        }
        let begun = starts.totals(Scalar::I32, rows, settings)?;
        Ok(Runs::numbered(series!("begun(i + 1L) - 1L", begun), bounds))
    }

    pub fn one(rows: usize) -> Runs {
        let (zero, bounds) = (series!("0L"), Column::from(vec![0, rows as i32]).into());
        Runs { count: 1, bounds, id: zero.clone(), start: zero, end: series!("rows", rows) }
    }

    /// Some of these may be empty.
    pub fn numbered(id: Series, bounds: Series) -> Runs {
        let start = series!("bounds(id(i))", bounds, id);
        let end = series!("bounds(id(i) + 1L)", bounds, id);
        Runs { count: bounds.len() - 1, bounds, id, start, end }
    }

    /// The end of a stretch of runs from `first` that has about `rows` places, and one run or more.
    pub fn stretch(bounds: &Series, first: usize, rows: usize) -> usize {
        let (mut low, mut high) = (first + 1, bounds.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            if bounds.count_at(middle) - bounds.count_at(first) < rows {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}
