//! Some of a matrix's entries, in their order.

use spelter::Settings;
use spelter_table::series::Series;

use crate::{Compressed, Pattern, Result};

impl Compressed {
    /// The entries at whose positions `keep` is true.
    pub(crate) fn filtered(&self, keep: &Series, settings: &Settings) -> Result<Compressed> {
        let pattern = self.pattern();
        let kept = code!("filter(rangeiter(0L, count, 1L), keep)", count = pattern.entries(), keep)
            .vector(settings)?;
        if kept.len() == pattern.entries() {
            return Ok(self.clone());
        }
        let text = "let start = starts(i);
            iterate({0L, count}, |s| let middle = (s.$0 + s.$1) >> 1L;
                if(s.$0 < s.$1, {if(kept(middle) < start, {middle + 1L, s.$1}, {s.$0, middle}), true}, {s, false})).$0";
        let starts = series!(text, starts = pattern.starts(), kept, count = kept.len());
        let (starts, indices) = (
            starts.stored(pattern.rows() + 1, settings)?,
            pattern.indices().gathered(&kept, settings)?,
        );
        // SAFETY: each row starts after the kept entries of those before it, and has some of its own.
        let pattern =
            unsafe { Pattern::new(pattern.columns(), starts, indices, pattern.is_sorted()) };
        Ok(Compressed::new(pattern, self.values().gathered(&kept).kept(kept.len(), settings)?))
    }
}
