//! Some of a matrix's entries, in their order.

use spelter::{Scalar, Settings};
use spelter_table::series::Series;

use crate::{Compressed, Pattern, Result, Values};

/// What the stored `starts` become when only the positions at which `keeps` is true remain.
pub(crate) fn kept_starts(starts: &Series, keeps: &Series, settings: &Settings) -> Result<Series> {
    let text = "sum(map(rangeiter(starts(i), starts(i + 1L), 1L), |p| i64(keeps(p))))";
    let rows = starts.len() - 1;
    series!(text, starts, keeps).stored(rows, settings)?.totals(Scalar::I64, rows, settings)
}

impl Compressed {
    /// The entries at whose positions `keeps` is true. Only their values are worked out.
    pub(crate) fn filtered(&self, keeps: &Series, settings: &Settings) -> Result<Compressed> {
        let (pattern, count) = (self.pattern(), self.pattern().entries());
        let keeps = keeps.stored(count, settings)?;
        let starts = kept_starts(pattern.starts(), &keeps, settings)?;
        if starts.count_at(pattern.rows()) == count {
            return Ok(self.clone());
        }
        let kept = |own: Series| {
            code!("map(filter(rangeiter(0L, count, 1L), keeps), own)", count, keeps, own)
                .vector(settings)
        };
        let indices = kept(series!("i32(column(i))", column = pattern.indices()))?;
        let values = match self.values() {
            same @ Values::Same(_) => same.clone(),
            own => Values::Stored(kept(own.at())?),
        };
        // SAFETY: each row has some of its columns, in their order, and the starts count the same ones.
        let pattern =
            unsafe { Pattern::new(pattern.columns(), starts, indices, pattern.is_sorted()) };
        Ok(Compressed::new(pattern, values))
    }
}
