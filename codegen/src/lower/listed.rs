//! Gathers whose indices are listed one after another in memory, as a sparse matrix's columns are.
//!
//! Each index is then loaded as a word, and each element by itself. On Zen that is over twice as
//! fast as the gather instruction. It reads the list a second time, so both vectors must be trusted.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{Access, BinaryOp, Function, Op, Region, Scalar, Value, deeper};

use super::steps::PREFETCH_BYTES;
use super::{Lower, Words};
use crate::emit::Form;

#[derive(Default)]
pub(super) struct Listed {
    /// For each such gather, the lookup of its index and what is added to that.
    gathers: FxHashMap<Value, (Value, Option<Value>)>,
    /// The lookups beside one. It fills the processor's window, which then reads too little ahead.
    neighbours: FxHashSet<Value>,
}

impl Listed {
    pub fn of(f: &Function) -> Listed {
        let mut listed = Listed::default();
        listed.survey(f, f.body());
        listed
    }

    fn survey(&mut self, f: &Function, region: Region) {
        // The trusted lookups since the last node that might write memory.
        let (mut fresh, mut has_gather) = (FxHashSet::default(), false);
        for &value in f.nodes(region) {
            let op = f.op(value);
            op.regions().iter().for_each(|&inner| deeper(|| self.survey(f, inner)));
            if *op == Op::Lookup && f.access(f.args(value)[0]) == Access::InRange {
                let found = sources(f, f.args(value)[1]).find(|(list, _)| fresh.contains(list));
                has_gather |= found.is_some();
                self.gathers.extend(found.map(|found| (value, found)));
                fresh.insert(value);
            } else if matches!(op, Op::Merge | Op::Foreign(_)) || !op.regions().is_empty() {
                fresh.clear();
            }
        }
        if has_gather {
            self.neighbours.extend(f.nodes(region).iter().filter(|&&it| *f.op(it) == Op::Lookup));
        }
    }
}

/// The ways to see an index as a widened value, and perhaps an addend.
fn sources(f: &Function, index: Value) -> impl Iterator<Item = (Value, Option<Value>)> {
    let narrow = |value| if matches!(f.op(value), Op::Cast(_)) { f.args(value)[0] } else { value };
    let sums = match (f.op(index), f.args(index)) {
        (Op::Binary(BinaryOp::Add), &[a, b]) => vec![(narrow(a), Some(b)), (narrow(b), Some(a))],
        _ => vec![(narrow(index), None)],
    };
    sums.into_iter()
}

impl<'e> Lower<'e, '_, '_> {
    /// A lookup's words, if it is such a gather here.
    pub(super) fn listed_gather(&mut self, lookup: Value) -> Option<Words<'e>> {
        let (f, listed) = (self.f, &self.module.listed);
        if !self.e.isa.is_wide() || self.e.mask().is_some() || !std::ptr::eq(f, self.module.f) {
            return None;
        }
        let element = f.ty(lookup).as_scalar()?;
        let column =
            |lookup: Value| Some(self.values[&f.args(lookup)[0]][1]).filter(|it| !it.form.varies());
        let position = |lookup: Value| {
            Some(self.scalar(f.args(lookup)[1])).filter(|it| matches!(it.form, Form::Ramp(_)))
        };
        // An outermost loop's lookups are prefetched with their group.
        if listed.neighbours.contains(&lookup)
            && self.e.loop_depth() > 1
            && let Some(at) = position(lookup)
        {
            column(lookup)?.first().at(at.first()).prefetch(element, PREFETCH_BYTES);
        }
        let &(list, addend) = listed.gathers.get(&lookup).filter(|_| element.bytes() >= 4)?;
        let index = f
            .ty(list)
            .as_scalar()
            .filter(|it| it.is_signed() || matches!(it, Scalar::U8 | Scalar::U16))?;
        let (indices, mut base) =
            (column(list)?.first().at(position(list)?.first()), column(lookup)?.first());
        if let Some(addend) = addend.map(|it| self.scalar(it)) {
            base = base
                + Some(addend).filter(|it| it.form == Form::Uniform)?.first()
                    * element.bytes() as i64;
        }
        Some(vec![base.gather_listed(element, indices, index)])
    }
}
