//! `if`: a jump without lanes, and with lanes both sides under masks.

use spelter_ir::{Op, Region, Value};

use super::{Lower, Words, get, select, set};
use crate::emit::Val;

/// A side that costs more than this is skipped when no row takes it.
const SKIP_COST: u32 = 24;

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn branch(&mut self, condition: Val<'e>, [yes, no]: [Region; 2]) -> Words<'e> {
        let e = self.e;
        if self.has_rows() {
            let (yes, no) = (self.masked_side(condition, yes), self.masked_side(!condition, no));
            return select(condition, &yes, &no);
        }
        e.begin_if(condition.any());
        let taken = self.region(yes, []);
        let results = self.variables(&taken);
        e.begin_else();
        set(&results, &self.region(no, []));
        e.end();
        get(&results)
    }

    fn masked_side(&mut self, condition: Val<'e>, side: Region) -> Words<'e> {
        let (e, mask) = (self.e, self.e.running(condition));
        if !self.must_skip_when_empty(side) {
            return self.masked(Some(mask), |lower| lower.region(side, []));
        }
        e.begin_if(mask.any());
        // If all rows agree, then those that were running still are.
        let inner = if condition.form.varies() { Some(mask) } else { self.e.mask() };
        let taken = self.masked(inner, |lower| lower.region(side, []));
        let results: Vec<_> = taken.iter().map(|&word| e.variable(word)).collect();
        e.begin_else();
        results.iter().zip(&taken).for_each(|(result, word)| result.set(e.constant(word.kind, 0)));
        e.end();
        get(&results)
    }

    /// A side that reads memory or loops relies on a row being running; a costly one gains by it.
    fn must_skip_when_empty(&self, side: Region) -> bool {
        let (f, mut cost) = (self.f, 0u32);
        let own_cost = |value: Value| match f.op(value) {
            Op::Lookup | Op::For(_) | Op::Iterate(_) => u32::MAX,
            Op::Unary(op) => op.cost(),
            Op::Binary(op) => op.cost(),
            _ => 0,
        };
        f.walk(side, &mut |value| cost = cost.saturating_add(own_cost(value)));
        cost > SKIP_COST
    }
}
