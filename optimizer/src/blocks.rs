//! Runs the body of a loop over a stretch of its rows.

use spelter_ir::{BinaryOp, Op, Value};

use crate::Built;
use crate::rewriter::Rewriter;
use crate::streams::{body, inputs};

/// Consecutive rows of an old loop.
pub(crate) struct Block {
    for_loop: Value,
    first: Value,
    /// What a new loop over these rows reads.
    pub inputs: Vec<Value>,
}

impl Block {
    /// The `count` rows from `first` on. That is `most` rows, unless the old loop ends sooner: a
    /// literal there shows the schedule how many there can be.
    pub fn new(
        r: &mut Rewriter,
        for_loop: Value,
        first: Value,
        count: Value,
        most: Value,
    ) -> Built<Block> {
        let bounds = [r.literal(0i64)?, count, r.literal(1i64)?];
        let mut block = vec![r.emit(Op::Range, &bounds)?];
        for &input in inputs(r.old, for_loop) {
            block.push(match r.old.op(input).is_iterator() {
                true => block[0],
                false => r.emit(Op::Slice, &[r.get(input), first, most])?,
            });
        }
        Ok(Block { for_loop, first, inputs: block })
    }

    /// Gives the old body its index and elements, from the parameters of a loop over the block.
    pub fn bind_row(&self, r: &mut Rewriter, params: &[Value]) -> Built<()> {
        let (f, old_params) = (r.old, r.old.params(body(r.old, self.for_loop)));
        let row = r.binary(BinaryOp::Add, self.first, params[1])?;
        r.bind(old_params[1], row);
        for ((&input, &old), &element) in
            inputs(f, self.for_loop).iter().zip(&old_params[2..]).zip(&params[3..])
        {
            let element =
                if f.op(input).is_iterator() { iterator_element(r, input, row)? } else { element };
            r.bind(old, element);
        }
        Ok(())
    }
}

/// Element number `row` of a `rangeiter` or an `iter`.
fn iterator_element(r: &mut Rewriter, iterator: Value, row: Value) -> Built {
    let args = r.get_all(r.old.args(iterator));
    let (vector, bounds) = args.split_at(args.len() - 3);
    let offset = r.binary(BinaryOp::Mul, row, bounds[2])?;
    let position = r.binary(BinaryOp::Add, bounds[0], offset)?;
    vector.first().map_or(Ok(position), |&vector| r.emit(Op::Lookup, &[vector, position]))
}
