//! Scans: loops into `{merger, appender}` that read the merger as they go.

use super::Built;
use crate::{Builder, BuilderType, Monoid, Op, Type, Value};

impl Builder {
    /// The `y` of each row, which is of type `output`. `step` gets the state and the row's element
    /// (a struct, if there are several inputs), and returns `{next state, y}`. Rows run in order.
    pub fn scan(
        &mut self,
        inputs: &[Value],
        initial: Value,
        output: Type,
        step: impl FnOnce(&mut Builder, Value, Value) -> Built,
    ) -> Built {
        let carrier = self.carrier(initial)?;
        let scanned = self.scan_loop(inputs, carrier, output, |b, carrier, element| {
            let (carrier, state) = b.peek(carrier)?;
            let stepped = step(b, state, element)?;
            let (next, y) = b.scan_step(state, stepped)?;
            Ok((b.push(Op::Merge, &[carrier, next])?, y))
        });
        Ok(scanned?.1)
    }

    /// The inclusive scan: the result of `merger` after each row's element is merged into it.
    pub fn running(&mut self, inputs: &[Value], merger: Value) -> Built {
        let Some(BuilderType::Merger(total, _)) = self.ty(merger).as_builder() else {
            return Err(self.error(format!("`scan` needs a merger, not {}", self.ty(merger))));
        };
        Ok(self.scan_loop(inputs, merger, total.clone(), Builder::merge_and_peek)?.1)
    }

    /// The merger's next state, and its result so far.
    pub fn peek(&mut self, merger: Value) -> Built<(Value, Value)> {
        let peeked = self.push(Op::Peek, &[merger])?;
        Ok((self.field(peeked, 0)?, self.field(peeked, 1)?))
    }

    /// A merger that holds `initial` until the next merge.
    pub(crate) fn carrier(&mut self, initial: Value) -> Built {
        let ty = BuilderType::Merger(self.ty(initial).clone(), Monoid::Last);
        let empty = self.push(Op::New(ty), &[])?;
        self.push(Op::Merge, &[empty, initial])
    }

    /// Checks and takes apart what the function of a scan gave.
    pub(crate) fn scan_step(&mut self, state: Value, stepped: Value) -> Built<(Value, Value)> {
        let (state, found) = (self.ty(state), self.ty(stepped));
        if !matches!(found.fields(), [next, _] if next == state) {
            let why = format!("the function of `scan` must give {{{state}, ?}}, not {found}");
            return Err(self.error(why));
        }
        Ok((self.field(stepped, 0)?, self.field(stepped, 1)?))
    }

    pub(super) fn merge_and_peek(&mut self, merger: Value, item: Value) -> Built<(Value, Value)> {
        let merger = self.push(Op::Merge, &[merger, item])?;
        self.peek(merger)
    }

    /// Gives the last merger and the outputs. `row` gets the merger and the element, and returns the
    /// next merger and the row's output.
    pub(super) fn scan_loop(
        &mut self,
        inputs: &[Value],
        merger: Value,
        output: Type,
        row: impl FnOnce(&mut Builder, Value, Value) -> Built<(Value, Value)>,
    ) -> Built<(Value, Value)> {
        let outputs = self.appender(output)?;
        let both = self.push(Op::Struct, &[merger, outputs])?;
        let both = self.for_each(both, inputs, |b, params| {
            let element = b.zipped(&params[2..])?;
            b.scan_row(params[0], |b, merger| row(b, merger, element))
        })?;
        let (merger, outputs) = (self.field(both, 0)?, self.field(both, 1)?);
        Ok((merger, self.push(Op::Result, &[outputs])?))
    }

    /// The next `{merger, appender}`. `row` returns the next merger and the output.
    pub(super) fn scan_row(
        &mut self,
        both: Value,
        row: impl FnOnce(&mut Builder, Value) -> Built<(Value, Value)>,
    ) -> Built {
        let (merger, outputs) = (self.field(both, 0)?, self.field(both, 1)?);
        let (merger, y) = row(self, merger)?;
        let outputs = self.push(Op::Merge, &[outputs, y])?;
        self.push(Op::Struct, &[merger, outputs])
    }
}
