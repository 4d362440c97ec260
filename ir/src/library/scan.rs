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
        self.scan_loop(inputs, carrier, output, |b, carrier, element| {
            let (carrier, state) = b.peek(carrier)?;
            let stepped = step(b, state, element)?;
            let (next, y) = b.scan_step(state, stepped)?;
            Ok((b.push(Op::Merge, &[carrier, next])?, y))
        })
    }

    /// The inclusive scan: the result of `merger` after each row's element is merged into it.
    pub fn running(&mut self, inputs: &[Value], merger: Value) -> Built {
        let Some(BuilderType::Merger(total, _)) = self.ty(merger).as_builder() else {
            return Err(self.error(format!("`scan` needs a merger, not {}", self.ty(merger))));
        };
        self.scan_loop(inputs, merger, total.clone(), |b, merger, element| {
            let merger = b.push(Op::Merge, &[merger, element])?;
            b.peek(merger)
        })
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

    /// `row` gets the merger and the element, and returns the next merger and the row's output.
    fn scan_loop(
        &mut self,
        inputs: &[Value],
        merger: Value,
        output: Type,
        row: impl FnOnce(&mut Builder, Value, Value) -> Built<(Value, Value)>,
    ) -> Built {
        let outputs = self.appender(output)?;
        let both = self.push(Op::Struct, &[merger, outputs])?;
        let both = self.for_each(both, inputs, |b, params| {
            let (merger, outputs) = (b.field(params[0], 0)?, b.field(params[0], 1)?);
            let element = b.zipped(&params[2..])?;
            let (merger, y) = row(b, merger, element)?;
            let outputs = b.push(Op::Merge, &[outputs, y])?;
            b.push(Op::Struct, &[merger, outputs])
        })?;
        let outputs = self.field(both, 1)?;
        self.push(Op::Result, &[outputs])
    }
}
