//! Costly work after a filter runs on the rows that passed, packed together, so that it wastes no
//! lanes on those that did not.
//!
//! - Before: `for(v, b, |b, i, x| if(p(x), merge(b, costly(x)), b))`
//! - After: for each block of `v`, a loop that filters it, then a loop over what that kept
//!
//! A block's survivors stay in L1, so the data is still read once. Fusion would undo this, so it
//! comes last.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{BinaryOp, BuilderType, Function, Lineage, Op, Type, Value};

use crate::Built;
use crate::blocks::Block;
use crate::facts::{Liveness, cost};
use crate::manner::Manner;
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{body, inputs, outer_loops};

const BLOCK_ROWS: i64 = 2048;
/// Packing a value and reading it back costs about this much.
const PACKING_COST: u32 = 8;
/// A block's reading does not overlap with computing. This much work repays that if half the rows pass.
const MIN_COST: u32 = 56;

pub(crate) fn compact(f: &Function) -> Built<Option<Function>> {
    // The loops that are inside no other `for` are the long ones.
    let lineage = Lineage::of(f);
    let cuts: FxHashMap<_, _> = outer_loops(f, f.body())
        .into_iter()
        .filter(|&value| Manner::of(f, &lineage, value) == Manner::default())
        .filter_map(|value| Some((value, Cut::of(f, &lineage, value)?)))
        .collect();
    if cuts.is_empty() {
        Ok(None)
    } else {
        Rewriter::run(f, &Liveness::of(f), &mut Compaction { cuts })
    }
}

/// How a loop's body is cut in two.
struct Cut {
    guard: Value,
    /// The nodes that run after the filter.
    after: FxHashSet<Value>,
    /// The nodes that only take the loop's builder apart or put it together, for both halves.
    plumbing: FxHashSet<Value>,
    /// The merges into the loop's builder.
    merges: FxHashSet<Value>,
    /// For each leaf of the builder, whether it is merged into after the filter.
    is_late: Vec<bool>,
    /// What the second half needs from the first.
    packed: Vec<Value>,
}

impl Cut {
    fn of(f: &Function, lineage: &Lineage, for_loop: Value) -> Option<Cut> {
        let (region, nodes) = (body(f, for_loop), f.nodes(body(f, for_loop)));
        let condition =
            |value| matches!(f.op(value), Op::If { predicate: None, .. }).then(|| f.args(value)[0]);
        let guard = nodes
            .iter()
            .find_map(|&value| condition(value).filter(|_| cost(f, value) > PACKING_COST))?;
        let own_leaf = |value, index| {
            Some(lineage.origin(f.leaf(value, index)))
                .filter(|origin| origin.value == f.params(region)[0])
        };
        let mut cut = Cut {
            guard,
            after: FxHashSet::default(),
            plumbing: FxHashSet::default(),
            merges: FxHashSet::default(),
            is_late: vec![false; f.ty(for_loop).leaf_count()],
            packed: Vec::new(),
        };
        for &value in nodes {
            let own = f
                .builder_positions(value)
                .into_iter()
                .filter(|&index| own_leaf(value, index).is_some())
                .count();
            let is_late = condition(value).is_some_and(|test| implies(f, test, guard))
                || f.dependencies(value).any(|needed| cut.after.contains(&needed));
            match f.op(value) {
                _ if own == 0 => cut.after.extend(is_late.then_some(value)),
                Op::Struct | Op::Field(_) if own == f.ty(value).leaf_count() => {
                    _ = cut.plumbing.insert(value)
                }
                Op::Merge => {
                    let leaf = own_leaf(value, 0)?.index;
                    cut.is_late[leaf] |= is_late;
                    cut.merges.insert(value);
                }
                _ => return None,
            }
        }
        for &merge in cut
            .merges
            .iter()
            .filter(|&&merge| own_leaf(merge, 0).is_some_and(|leaf| cut.is_late[leaf.index]))
        {
            f.args(merge).get(2).filter(|&&test| implies(f, test, guard))?;
            cut.after.insert(merge);
        }
        let late = || nodes.iter().copied().filter(|value| cut.after.contains(value));
        let mut early: FxHashSet<_> = f.params(region)[1..].iter().chain(nodes).copied().collect();
        early.retain(|value| !cut.after.contains(value) && !cut.plumbing.contains(value));
        if !early.remove(&guard) {
            return None;
        }
        let packed: Vec<_> = late()
            .flat_map(|value| f.dependencies(value))
            .filter(|needed| early.remove(needed))
            .collect();
        let can_pack = |&value: &Value| !f.ty(value).holds_builder() && !f.op(value).is_iterator();
        let (work, columns) = (
            late().map(|value| cost(f, value)).fold(0, u32::saturating_add),
            packed.iter().map(|&value| f.ty(value).leaf_count() as u32).sum::<u32>(),
        );
        let asserts = late().any(|value| f.any_within(value, &|inner| *f.op(inner) == Op::Assert));
        let applies = cut.is_late.contains(&true)
            && columns > 0
            && work >= MIN_COST + PACKING_COST * columns
            && packed.iter().all(can_pack)
            && !asserts;
        applies.then_some(Cut { packed, ..cut })
    }
}

/// Whether `test` is true only where `guard` is.
fn implies(f: &Function, mut test: Value, guard: Value) -> bool {
    while test != guard {
        let (Op::Binary(BinaryOp::And), &[left, right]) = (f.op(test), f.args(test)) else {
            return false;
        };
        test = if right == guard { right } else { left };
    }
    true
}

struct Compaction {
    cuts: FxHashMap<Value, Cut>,
}

impl Rewrite for Compaction {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let Some(cut) = self.cuts.remove(&value) else { return r.copy(self, value) };
        let (f, sources) = (r.old, r.get_all(inputs(r.old, value)));
        let [zero, block_rows] = [r.literal(0i64)?, r.literal(BLOCK_ROWS)?];
        let rows = r.emit(Op::Len, &sources)?;
        let blocks = r.emit(Op::Range, &[zero, rows, block_rows])?;
        r.for_each(r.get(f.args(value)[0]), &[blocks], |r, params| {
            let (builders, first) = (r.leaves(params[0])?, params[2]);
            let left = r.emit(Op::Binary(BinaryOp::Sub), &[rows, first])?;
            let count = r.emit(Op::Binary(BinaryOp::Min), &[left, block_rows])?;
            let block = Block::new(r, value, first, count, block_rows)?;
            let (builders, survivors) = self.first_half(r, value, &cut, builders, &block)?;
            let builders =
                self.half(r, value, &cut, true, builders, None, &[survivors], |r, params| {
                    let passed = r.literal(true)?;
                    r.bind(cut.guard, passed);
                    (0..).zip(&cut.packed).try_for_each(|(field, &old)| {
                        r.emit(Op::Field(field), &[params[2]]).map(|new| r.bind(old, new))
                    })
                })?;
            r.assemble(f.ty(value), &mut builders.into_iter())
        })
    }
}

impl Compaction {
    /// Gives the builders after it, and the packed values of the rows that passed.
    fn first_half(
        &mut self,
        r: &mut Rewriter,
        for_loop: Value,
        cut: &Cut,
        builders: Vec<Value>,
        block: &Block,
    ) -> Built<(Vec<Value>, Value)> {
        let f = r.old;
        let packed = Type::structure(cut.packed.iter().map(|&value| f.ty(value).clone()));
        let survivors = r.emit(Op::New(BuilderType::Appender(packed)), &[])?;
        let mut builders = self.half(
            r,
            for_loop,
            cut,
            false,
            builders,
            Some(survivors),
            &block.inputs,
            |r, params| block.bind_row(r, params),
        )?;
        let survivors = builders.pop().expect("it comes last");
        Ok((builders, r.emit(Op::Result, &[survivors])?))
    }

    /// One half of the body as a loop over `rows`, whose parameters `bind` gives to the old values.
    /// Gives `builders` as it leaves them, and then `survivors`.
    #[expect(clippy::too_many_arguments, reason = "the halves differ in each of them")]
    fn half(
        &mut self,
        r: &mut Rewriter,
        for_loop: Value,
        cut: &Cut,
        is_late: bool,
        mut builders: Vec<Value>,
        survivors: Option<Value>,
        rows: &[Value],
        bind: impl FnOnce(&mut Rewriter, &[Value]) -> Built<()>,
    ) -> Built<Vec<Value>> {
        let (f, region) = (r.old, body(r.old, for_loop));
        let own: Vec<_> =
            (0..builders.len()).filter(|&leaf| cut.is_late[leaf] == is_late).collect();
        let state = r.emit(
            Op::Struct,
            &own.iter().map(|&leaf| builders[leaf]).chain(survivors).collect::<Vec<_>>(),
        )?;
        let state = r.for_each(state, rows, |r, params| {
            // The other half's builders only pass through structs, which fold away.
            let (mut all, mut state) = (builders.clone(), r.leaves(params[0])?);
            own.iter().zip(&state).for_each(|(&leaf, &current)| all[leaf] = current);
            let whole = r.assemble(f.ty(for_loop), &mut all.into_iter())?;
            r.bind(f.params(region)[0], whole);
            bind(r, params)?;
            for &value in f.nodes(region) {
                if cut.after.contains(&value) == is_late || cut.plumbing.contains(&value) {
                    r.rewrite(self, value)?;
                } else if cut.merges.contains(&value) {
                    r.bind(value, r.get(f.args(value)[0]));
                }
            }
            let all = r.leaves(r.get(f.result(region)))?;
            own.iter().zip(&mut state).for_each(|(&leaf, current)| *current = all[leaf]);
            if let Some(survivors) = state.get_mut(own.len()) {
                let item = r.emit(Op::Struct, &r.get_all(&cut.packed))?;
                *survivors = r.emit(Op::Merge, &[*survivors, item, r.get(cut.guard)])?;
            }
            r.emit(Op::Struct, &state)
        })?;
        let mut state = r.leaves(state)?.into_iter();
        own.iter().zip(&mut state).for_each(|(&leaf, after)| builders[leaf] = after);
        builders.extend(state);
        Ok(builders)
    }
}
