//! A stable bottom-up merge sort, in loops.
//!
//! Each pass merges pairs of runs. Its output is cut into blocks, and a binary search finds what
//! each block takes from either run, so that threads share even the last pass. Blocks take
//! consecutive stretches whatever the comparisons say, so the result is always a permutation.

use spelter_ir::BinaryOp::{Add, And, Eq, Gt, Lt, Max, Min, Shr, Sub};
use spelter_ir::{BuilderType, MergeOp, Monoid, Op, Type, Value};

use super::{element_type, fields, lookup, repeat};
use crate::Built;
use crate::rewriter::Rewriter;

/// The most rows in a block. Like the length of a run, it is a power of two.
const BLOCK_ROWS: i64 = 1 << 10;

/// Whether the first item belongs after the second, which it now comes before.
type Follows<'a> = dyn Fn(&mut Rewriter, Value, Value) -> Built + 'a;

pub(super) fn merge_sort(r: &mut Rewriter, items: Value, follows: &Follows) -> Built {
    let (length, one) = (r.emit(Op::Len, &[items])?, r.literal(1i64)?);
    let is_unsorted = has_descent(r, items, follows)?;
    r.branch(is_unsorted, Some(false), |r, is_unsorted| {
        if !is_unsorted {
            return Ok(items);
        }
        let [sorted, _] = repeat(r, [items, one], |r, [items, run]| {
            let (pair, most) = (r.binary(Add, run, run)?, r.literal(BLOCK_ROWS)?);
            let pass =
                Pass { items, length, run, pair, block: r.binary(Min, pair, most)?, follows };
            Ok(([pass.merge_runs(r)?, pair], r.binary(Lt, pair, length)?))
        })?;
        Ok(sorted)
    })
}

/// Whether any item belongs after the next.
fn has_descent(r: &mut Rewriter, items: Value, follows: &Follows) -> Built {
    let (length, zero, one) = (r.emit(Op::Len, &[items])?, r.literal(0i64)?, r.literal(1i64)?);
    let seconds = r.emit(Op::Range, &[one, length, one])?;
    let none = r.emit(Op::New(BuilderType::Merger(Type::I64, Monoid::Basic(MergeOp::Add))), &[])?;
    let counted = r.for_each(none, &[seconds], |r, params| {
        let first = r.binary(Sub, params[2], one)?;
        let descends = follows_at(r, items, [first, params[2]], follows)?;
        r.emit(Op::Merge, &[params[0], one, descends])
    })?;
    let descents = r.emit(Op::Result, &[counted])?;
    r.binary(Gt, descents, zero)
}

fn follows_at(r: &mut Rewriter, items: Value, [a, b]: [Value; 2], follows: &Follows) -> Built {
    let (a, b) = (lookup(r, items, a)?, lookup(r, items, b)?);
    follows(r, a, b)
}

struct Pass<'a> {
    items: Value,
    length: Value,
    /// The rows in a sorted run, in a pair of runs, and in a block.
    run: Value,
    pair: Value,
    block: Value,
    follows: &'a Follows<'a>,
}

/// Where a block of the output ends, and where its two runs are.
struct Block {
    end: Value,
    left: Value,
    right: Value,
    right_end: Value,
}

impl Block {
    /// How far the right run is used once the output is at `row` and the left run is at `left`.
    fn right_at(&self, r: &mut Rewriter, row: Value, left: Value) -> Built {
        let taken = r.binary(Sub, row, left)?;
        r.binary(Add, self.right, taken)
    }
}

impl Pass<'_> {
    fn merge_runs(&self, r: &mut Rewriter) -> Built {
        let zero = r.literal(0i64)?;
        let starts = r.emit(Op::Range, &[zero, self.length, self.block])?;
        let splits = r.map(&[starts], Type::I64, |r, start| self.split(r, start[0]))?;
        let stretches = self.stretches(r, splits)?;
        let empty = r.emit(Op::New(BuilderType::Appender(element_type(r, self.items))), &[])?;
        let filled = r.for_each(empty, &[stretches], |r, params| {
            let stretches = fields(r, params[2])?;
            self.merge(r, params[0], stretches)
        })?;
        r.emit(Op::Result, &[filled])
    }

    fn block_at(&self, r: &mut Rewriter, start: Value) -> Built<Block> {
        let zero = r.literal(0i64)?;
        let mask = r.binary(Sub, zero, self.pair)?;
        let left = r.binary(And, start, mask)?;
        let mut after = |row, rows| {
            let end = r.binary(Add, row, rows)?;
            r.binary(Min, end, self.length)
        };
        let (right, right_end) = (after(left, self.run)?, after(left, self.pair)?);
        Ok(Block { end: after(start, self.block)?, left, right, right_end })
    }

    /// How far the left run is used by the end of the block at `start`.
    fn split(&self, r: &mut Rewriter, start: Value) -> Built {
        let (block, one) = (self.block_at(r, start)?, r.literal(1i64)?);
        let right_rows = r.binary(Sub, block.right_end, block.right)?;
        let low = r.binary(Sub, block.end, right_rows)?;
        let (low, high) = (r.binary(Max, low, block.left)?, r.binary(Min, block.end, block.right)?);
        let is_open = r.binary(Lt, low, high)?;
        r.branch(is_open, Some(false), |r, is_open| {
            if !is_open {
                return Ok(low);
            }
            let [split, _] = repeat(r, [low, high], |r, [low, high]| {
                let sum = r.binary(Add, low, high)?;
                let middle = r.binary(Shr, sum, one)?;
                let next = r.binary(Add, middle, one)?;
                let rival = block.right_at(r, block.end, next)?;
                let is_late = follows_at(r, self.items, [middle, rival], self.follows)?;
                let low = r.emit(Op::Select, &[is_late, low, next])?;
                let high = r.emit(Op::Select, &[is_late, middle, high])?;
                Ok(([low, high], r.binary(Lt, low, high)?))
            })?;
            Ok(split)
        })
    }

    /// For each block, the start and the end of what it takes from the left run, and then from the
    /// right. If the function is no order, splits may cross, so each is held in reach of the last.
    fn stretches(&self, r: &mut Rewriter, splits: Value) -> Built {
        let (zero, one) = (r.literal(0i64)?, r.literal(1i64)?);
        let stretch = Type::structure([Type::I64; 4]);
        let empty = r.emit(Op::New(BuilderType::Appender(stretch)), &[])?;
        let [filled, ..] =
            repeat(r, [empty, zero, zero, zero], |r, [filled, index, start, last]| {
                let block = self.block_at(r, start)?;
                let is_first = r.binary(Eq, start, block.left)?;
                let left = r.emit(Op::Select, &[is_first, start, last])?;
                let (split, rows) = (lookup(r, splits, index)?, r.binary(Sub, block.end, start)?);
                let (split, reach) = (r.binary(Max, split, left)?, r.binary(Add, left, rows)?);
                let split = r.binary(Min, split, reach)?;
                let right = [block.right_at(r, start, left)?, block.right_at(r, block.end, split)?];
                let stretches = r.emit(Op::Struct, &[left, split, right[0], right[1]])?;
                let (filled, next) =
                    (r.emit(Op::Merge, &[filled, stretches])?, r.binary(Add, index, one)?);
                Ok(([filled, next, block.end, split], r.binary(Lt, block.end, self.length)?))
            })?;
        r.emit(Op::Result, &[filled])
    }

    /// Appends two stretches in order. They are not both empty.
    fn merge(&self, r: &mut Rewriter, out: Value, stretches: [Value; 4]) -> Built {
        let [left, left_end, right, right_end] = stretches;
        let (one, end) = (r.literal(1i64)?, r.binary(Add, left_end, right_end)?);
        let [out, ..] = repeat(r, [out, left, right], |r, [out, left, right]| {
            let (has_left, has_right) =
                (r.binary(Lt, left, left_end)?, r.binary(Lt, right, right_end)?);
            let has_both = r.and(has_left, has_right)?;
            let takes_right = r.branch(has_both, Some(false), |r, has_both| {
                if has_both {
                    follows_at(r, self.items, [left, right], self.follows)
                } else {
                    Ok(has_right)
                }
            })?;
            let taken = r.emit(Op::Select, &[takes_right, right, left])?;
            let (item, next) = (lookup(r, self.items, taken)?, r.binary(Add, taken, one)?);
            let left = r.emit(Op::Select, &[takes_right, left, next])?;
            let right = r.emit(Op::Select, &[takes_right, next, right])?;
            let (out, done) = (r.emit(Op::Merge, &[out, item])?, r.binary(Add, left, right)?);
            Ok(([out, left, right], r.binary(Lt, done, end)?))
        })?;
        Ok(out)
    }
}
