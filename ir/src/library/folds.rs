//! Voodoo's controlled folds: over a whole vector, or over each run of equal ids beside it.

use super::Built;
use super::runs::Run;
use crate::{BinaryOp, Builder, BuilderType, MergeOp, Monoid, Op, Type, Value};

impl Builder {
    /// The values combined into one, or with `ids` into a vector with one for each run.
    pub fn fold(&mut self, monoid: impl Into<Monoid>, values: Value, ids: Option<Value>) -> Built {
        let total = self.element_type(values)?;
        self.fold_items(BuilderType::Merger(total, monoid.into()), values, ids, |_, row| Ok(row))
    }

    /// How many values there are, or with `ids` how many each run has.
    pub fn fold_count(&mut self, values: Value, ids: Option<Value>) -> Built {
        let counter = BuilderType::Merger(Type::I64, MergeOp::Add.into());
        self.fold_items(counter, values, ids, |b, _| b.literal(1i64))
    }

    /// The running total of the values, which with `ids` starts afresh at each run.
    pub fn fold_scan(&mut self, values: Value, ids: Option<Value>) -> Built {
        let total = self.element_type(values)?;
        let merger = Op::New(BuilderType::Merger(total.clone(), MergeOp::Add.into()));
        let Some(ids) = ids else {
            let merger = self.push(merger, &[])?;
            return self.running(&[values], merger);
        };
        let totals = self.appender(total)?;
        let totals = self.for_each_run(values, ids, totals, &|b, totals, run| {
            let merger = b.push(merger.clone(), &[])?;
            let both = b.push(Op::Struct, &[merger, totals])?;
            let both = b.for_each_row(run, both, &|b, both, element| {
                b.scan_row(both, |b, merger| b.merge_and_peek(merger, element))
            })?;
            b.field(both, 1)
        })?;
        self.push(Op::Result, &[totals])
    }

    /// The positions of the values that are true or not zero. Runs keep their order, so `ids`
    /// changes nothing, though it must be as long.
    pub fn fold_select(&mut self, values: Value, ids: Option<Value>) -> Built {
        let element = self.element_type(values)?;
        if element.as_scalar().is_none() && element != Type::I128 {
            return Err(self.error(format!("`fold_select` takes scalars, not {element}")));
        }
        let inputs: Vec<Value> = [values].into_iter().chain(ids).collect();
        let (start, rows) = (self.literal(0i64)?, self.push(Op::Len, &inputs)?);
        let values = self.push(Op::Slice, &[values, start, rows])?;
        let positions = self.positions_where(values, |b, value| {
            let zero = b.number(&element, 0)?;
            b.binary(BinaryOp::Ne, value, zero)
        })?;
        self.push(Op::Result, &[positions])
    }

    /// An appender of the positions of the elements that pass `test`.
    pub(super) fn positions_where(
        &mut self,
        input: Value,
        test: impl FnOnce(&mut Builder, Value) -> Built,
    ) -> Built {
        let positions = self.appender(Type::I64)?;
        self.for_each(positions, &[input], |b, params| {
            let passes = test(b, params[2])?;
            b.push(Op::Merge, &[params[0], params[1], passes])
        })
    }

    fn fold_items(
        &mut self,
        merger: BuilderType,
        values: Value,
        ids: Option<Value>,
        item: fn(&mut Builder, Value) -> Built,
    ) -> Built {
        let total = |b: &mut Builder, run| {
            let empty = b.push(Op::New(merger.clone()), &[])?;
            let full = b.for_each_row(run, empty, &|b, merger, element| {
                let item = item(b, element)?;
                b.push(Op::Merge, &[merger, item])
            })?;
            b.push(Op::Result, &[full])
        };
        let Some(ids) = ids else { return total(self, Run::Whole(values)) };
        let totals = self.appender(merger.result())?;
        let totals = self.for_each_run(values, ids, totals, &|b, totals, run| {
            let total = total(b, run)?;
            b.push(Op::Merge, &[totals, total])
        })?;
        self.push(Op::Result, &[totals])
    }
}
