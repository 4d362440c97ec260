//! Grouping by a key that is sorted, with no dictionary. No run of one key crosses the end of a block,
//! so each block's groups are final. A lane takes a run, and walks along it.

use spelter::Type;
use spelter::ir::BinaryOp::{Add, Gt, Lt, Min, Ne, Sub};
use spelter::ir::{BuilderType, Monoid, Op, Value};

use super::phases::Sink;
use super::{Emitter, Phase};

impl Emitter<'_> {
    /// Ends the phase, and opens one over its runs. Gives the sink of their `{key, total}`.
    pub(super) fn fold_runs(&mut self, key: Value, item: Value, monoid: Monoid) -> Sink {
        let item_type = self.draft.ty(item);
        let sinks = [key, item].map(|value| (BuilderType::Appender(self.draft.ty(value)), value));
        let packed = self.close_loops(1, sinks.into());
        let (keys, items, d) = (packed[0], packed[1], &mut self.draft);
        let (rows, zero, one) = (d.push(Op::Len, &[keys]), d.constant(0i64), d.constant(1i64));

        let later_rows = d.push(Op::Range, &[one, rows, one]);
        let (row, d) = (self.open_loop(vec![later_rows], self.phase_hints())[1], &mut self.draft);
        let before = d.with(Sub, row, 1);
        let [own, last] = [row, before].map(|at| d.lookup(keys, at));
        self.phase = Phase { alive: Some(d.binary(Ne, own, last)), ..Phase::default() };
        let edges = self.close_loops(1, vec![(BuilderType::Appender(Type::I64), row)])[0];

        let d = &mut self.draft;
        let (edge_count, first_run) = (d.push(Op::Len, &[edges]), d.binary(Min, rows, one));
        let count = d.binary(Add, edge_count, first_run);
        let all = self.range(count, 1);
        let (run, d) = (self.open_loop(vec![all], self.phase_hints())[0], &mut self.draft);
        let (follows, is_followed) = (d.with(Gt, run, 0), d.binary(Lt, run, edge_count));
        let start = d.only_if(follows, zero, |d| {
            let before = d.with(Sub, run, 1);
            d.lookup(edges, before)
        });
        let end = d.only_if(is_followed, rows, |d| d.lookup(edges, run));
        let own_rows = d.push(Op::Range, &[start, end, one]);
        let row = self.open_loop(vec![own_rows], Default::default())[1];
        self.phase = Phase::default();
        let item = self.draft.lookup(items, row);
        let total = self.close_loops(1, vec![(BuilderType::Merger(item_type, monoid), item)])[0];
        let key = self.draft.lookup(keys, start);
        let entry = self.draft.structure(&[key, total]);
        (BuilderType::Appender(self.draft.ty(entry)), entry)
    }
}
