//! Recognises a loop whose carried state is a running total, and sums a block of its rows.
//!
//! That holds if no merge into a carried merger depends on what was peeked: neither its item, nor
//! whether it happens. A merger of the last item counts if each item is `op(state, x)` for an
//! associative `op`, and then it is the `x` that are summed.

use spelter_ir::offload::Sums;
use spelter_ir::{
    BinaryOp, BuilderType, Function, Leaf, Lineage, MergeOp, Monoid, Op, Region, Type, Value,
    deeper,
};

use super::needed_for;
use crate::Built;
use crate::manner::{carried, merger_monoid, own_position};
use crate::rewriter::{Rewriter, Unchanged};
use crate::streams::body;

/// A merger that a loop hands from row to row.
pub(crate) struct Carried {
    /// Its number among the leaves of the loop's builder.
    pub position: usize,
    pub ty: BuilderType,
    /// If it keeps the last item: the operator that updates each leaf of that.
    pub updates: Vec<MergeOp>,
}

impl Carried {
    /// The mergers that sum a block.
    fn totals(&self) -> Vec<BuilderType> {
        if self.updates.is_empty() {
            return vec![self.ty.clone()];
        }
        let leaves = self.ty.element().leaves().into_iter().zip(&self.updates);
        leaves.map(|(leaf, &op)| BuilderType::Merger(leaf.clone(), op.into())).collect()
    }

    /// The item that moves the merger from `state` past a block that had these `totals`.
    pub fn item(&self, r: &mut Rewriter, state: Value, totals: Value) -> Built {
        if self.updates.is_empty() {
            return r.field(totals, 0);
        }
        let pairs = r.leaves(state)?.into_iter().zip(r.leaves(totals)?).zip(&self.updates);
        let leaves = pairs.map(|((state, total), op)| r.binary(op.binary(), state, total));
        let leaves = leaves.collect::<Built<Vec<_>>>()?;
        r.assemble(self.ty.element(), &mut leaves.into_iter())
    }
}

pub(crate) struct Prefix {
    pub carried: Vec<Carried>,
    pub sums: Sums,
}

impl Prefix {
    pub fn of(f: &Function, lineage: &Lineage, for_loop: Value) -> Option<Prefix> {
        let leaves = f.ty(for_loop).leaves();
        let carry = |position: usize| {
            let ty = leaves[position].as_builder().expect("it is a merger").clone();
            Carried { position, ty, updates: Vec::new() }
        };
        let mut prefix = Prefix {
            carried: carried(f, lineage, for_loop).into_iter().map(carry).collect(),
            sums: Sums::default(),
        };
        if prefix.carried.is_empty() {
            return None;
        }
        let (region, mut wanted) = (body(f, for_loop), Vec::new());
        prefix.survey(
            f,
            &|merge| own_position(f, lineage, for_loop, merge),
            region,
            &mut wanted,
        )?;
        prefix.sums.needed = needed_for(f, region, wanted)?;
        let is_summed = |own: &Carried| {
            merger_monoid(leaves[own.position])
                .is_some_and(|it| *it != Monoid::Last || !own.updates.is_empty())
        };
        prefix.carried.iter().all(is_summed).then_some(prefix)
    }

    /// Records the region's merges, adds what they read to `wanted`, and says whether it has any.
    fn survey(
        &mut self,
        f: &Function,
        position: &impl Fn(Value) -> Option<usize>,
        region: Region,
        wanted: &mut Vec<Value>,
    ) -> Option<bool> {
        let before = self.sums.merges.len();
        for &value in f.nodes(region) {
            for &inner in f.op(value).regions() {
                if deeper(|| self.survey(f, position, inner, wanted))? {
                    matches!(f.op(value), Op::If { .. }).then_some(())?;
                    self.sums.branches.insert(value);
                    wanted.push(f.args(value)[0]);
                }
            }
            let into = (*f.op(value) == Op::Merge).then(|| position(value)).flatten();
            let Some(number) = self.carried.iter().position(|own| Some(own.position) == into)
            else {
                continue;
            };
            let mut items = vec![f.args(value)[1]];
            if merger_monoid(f.ty(value)) == Some(&Monoid::Last) {
                let updates: Vec<_>;
                (updates, items) = updates_of(f, value)?.into_iter().unzip();
                let own = &mut self.carried[number].updates;
                (own.is_empty() || *own == updates).then(|| *own = updates)?;
            }
            wanted.extend(items.iter().chain(f.args(value).get(2)));
            self.sums.merges.insert(value, (number, items));
        }
        Some(self.sums.merges.len() > before)
    }

    /// For each carried merger, a struct of its totals' results.
    pub fn totals_type(&self) -> Type {
        let results = |own: &Carried| Type::structure(own.totals().iter().map(BuilderType::result));
        Type::structure(self.carried.iter().map(results))
    }

    /// Empty mergers for the totals, in that shape.
    pub fn empty_totals(&self, r: &mut Rewriter) -> Built {
        let mut all = Vec::new();
        for own in &self.carried {
            let empty = own.totals().into_iter().map(|ty| r.emit(Op::New(ty), &[]));
            let empty = empty.collect::<Built<Vec<_>>>()?;
            all.push(r.emit(Op::Struct, &empty)?);
        }
        r.emit(Op::Struct, &all)
    }

    /// Emits just as much of a region of the loop as merges into `totals`, and gives them back.
    pub fn add_row(&self, r: &mut Rewriter, region: Region, mut totals: Value) -> Built {
        let f = r.old;
        for &value in f.nodes(region) {
            if self.sums.needed.contains(&value) {
                r.rewrite(&mut Unchanged, value)?;
            } else if let Op::If { branches, predicate } = *f.op(value)
                && self.sums.branches.contains(&value)
            {
                totals = r.branch(r.get(f.args(value)[0]), predicate, |r, taken| {
                    deeper(|| self.add_row(r, branches[usize::from(!taken)], totals))
                })?;
            } else if let Some((number, items)) = self.sums.merges.get(&value) {
                r.blame(value);
                let (shape, mut leaves) = (r.ty(totals).clone(), r.leaves(totals)?);
                let first: usize = shape.fields()[..*number].iter().map(Type::leaf_count).sum();
                for (total, &item) in leaves[first..].iter_mut().zip(items) {
                    let rest = r.get_all(&[&[item], &f.args(value)[2..]].concat());
                    *total = r.emit(Op::Merge, &[&[*total], &rest[..]].concat())?;
                }
                totals = r.assemble(&shape, &mut leaves.into_iter())?;
            }
        }
        Ok(totals)
    }
}

/// `op` and `x` for each leaf, if a merge directly follows a peek and its item is `op(state, x)`.
fn updates_of(f: &Function, merge: Value) -> Option<Vec<(MergeOp, Value)>> {
    let (peek, item) = (f.leaf(f.args(merge)[0], 0).value, f.args(merge)[1]);
    let update = |index| {
        let next = f.leaf(item, index).value;
        let (&Op::Binary(binary), &[a, b]) = (f.op(next), f.args(next)) else { return None };
        let op = MergeOp::ALL.iter().copied().find(|op| op.binary() == binary)?;
        // Written this way, a sum of floats has asked for its order.
        let is_associative =
            matches!(binary, BinaryOp::Min | BinaryOp::Max) || f.ty(next).as_scalar()?.is_integer();
        let is_state = |value| f.leaf(value, 0) == Leaf { value: peek, index: index + 1 };
        let (_, other) = [(a, b), (b, a)].into_iter().find(|&(state, _)| is_state(state))?;
        is_associative.then_some((op, other))
    };
    (*f.op(peek) == Op::Peek).then(|| (0..f.ty(item).leaf_count()).map(update).collect())?
}
