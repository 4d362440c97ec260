//! The loops over a series that larger operations are made of. Threads share each of them.

use spelter::{Scalar, Settings};

use super::Series;
use crate::{Result, code, series};

/// Up to this many rows, compiling a fused program would take longer than running its parts.
pub const FEW_ROWS: usize = 1 << 16;

impl Series {
    /// Its first `rows`, worked out, unless it is stored already.
    pub fn stored(&self, rows: usize, settings: &Settings) -> Result<Series> {
        if self.is_stored() {
            return Ok(self.clone());
        }
        code!("map(rangeiter(0L, rows, 1L), values)", rows, values = self).vector(settings)
    }

    /// Stored if the rows are few, so that the programs that read it are the same in all queries.
    pub fn settled(self, rows: usize, settings: &Settings) -> Result<Series> {
        if rows <= FEW_ROWS { self.stored(rows, settings) } else { Ok(self) }
    }

    /// The values at some stored positions, stored.
    pub fn at(&self, positions: &Series, settings: &Settings) -> Result<Series> {
        series!("values(positions(i))", values = self, positions).stored(positions.len(), settings)
    }

    /// The same as `i32`.
    pub fn gathered(&self, positions: &Series, settings: &Settings) -> Result<Series> {
        series!("i32(values(positions(i)))", values = self, positions)
            .stored(positions.len(), settings)
    }

    /// For each `i` up to and with `rows`, the sum of the rows before it. It wraps.
    pub fn totals(&self, scalar: Scalar, rows: usize, settings: &Settings) -> Result<Series> {
        let text = format!(
            "scan(map(rangeiter(-1L, rows, 1L), |i| {scalar}(if(i < 0L, 0L, i64(values(i))))),
                merger[{scalar}, +])"
        );
        code!(text, rows, values = self).vector(settings)
    }

    /// For each of some `bins`, the sum of the `i64` amounts in the rows `{bin, amount}` that name it.
    pub fn tallied(&self, rows: usize, bins: usize, settings: &Settings) -> Result<Series> {
        let text = "let zeros = map(rangeiter(0L, bins, 1L), |i| 0L);
            result(for(rangeiter(0L, rows, 1L), vecmerger[i64, +](zeros), |b, n, i| merge(b, items(i))))";
        code!(text, rows, bins, items = self).vector(settings)
    }

    /// Whether it is true in each of the first `rows`.
    pub fn holds(&self, rows: usize, settings: &Settings) -> Result<bool> {
        let failures = series!("i64(!test(i))", test = self).extremes(&None, rows, settings)?;
        Ok(failures.is_none_or(|(_, greatest)| greatest == 0))
    }

    /// The numbers of the rows in which it is true, as `i32`.
    pub fn selection(&self, rows: usize, settings: &Settings) -> Result<Series> {
        code!("map(filter(rangeiter(0L, rows, 1L), holds), |i| i32(i))", rows, holds = self)
            .vector(settings)
    }

    /// The least and greatest `i64` of the rows that are `valid`, if any is.
    pub fn extremes(
        &self,
        valid: &Option<Series>,
        rows: usize,
        settings: &Settings,
    ) -> Result<Option<(i64, i64)>> {
        let text = "result(for(rangeiter(0L, rows, 1L), merger[{i64, i64}, max], |b, n, i|
            let value = values(i);
            if(valid(i), merge(b, {-1L - value, value}), b)))";
        let [inverted, greatest] = code!(text, rows, valid, values = self).fields(settings)?;
        Ok(Some((!inverted.number(), greatest.number())).filter(|(least, most)| least <= most))
    }

    /// Row `i` goes to `positions(i)`, as a `scalar`.
    ///
    /// # Safety
    /// The stored `positions` are a permutation.
    pub unsafe fn scattered(
        &self,
        scalar: Scalar,
        positions: &Series,
        settings: &Settings,
    ) -> Result<Series> {
        let text = format!(
            "for(rangeiter(0L, rows, 1L), out, |b, n, i| merge(b, {{positions(i), {scalar}(values(i))}}))"
        );
        let rows = positions.len();
        let code = code!(text, rows, positions, values = self);
        // SAFETY: by this function's contract, each row is written once.
        unsafe { code.written(scalar, rows, settings) }
    }

    /// Its first `rows` as `scalar`, but with `patch(i)` at each `places(i)`.
    ///
    /// # Safety
    /// The stored `places` all differ, and are below `rows`.
    pub unsafe fn patched(
        &self,
        scalar: Scalar,
        rows: usize,
        (places, patch): (&Series, &Series),
        settings: &Settings,
    ) -> Result<Series> {
        let text = format!(
            "let copy = for(rangeiter(0L, rows, 1L), out, |b, n, i| merge(b, {{i, {scalar}(old(i))}}));
            for(rangeiter(0L, count, 1L), copy, |b, n, i| merge(b, {{places(i), {scalar}(patch(i))}}))"
        );
        let code = code!(text, rows, count = places.len(), places, patch, old = self);
        // SAFETY: the first loop writes each row once, and by this function's contract the second
        // writes some of them once.
        unsafe { code.written(scalar, rows, settings) }
    }
}
