//! The host's side of a program that has stages on a GPU: it *touches* a vector before it uses its
//! elements, which copies back whatever the device has changed.

use spelter_ir::{Access, BuilderType, Op, Type, Value};
use spelter_runtime::device::stage::{stay_on_cpu, touch};

use super::super::{Lower, Words};
use crate::layout::leaf_words;

impl<'e> Lower<'e, '_, '_> {
    /// A node of the program's own control flow.
    pub(in crate::lower) fn node_beside_gpu(&mut self, value: Value) -> Words<'e> {
        let (f, schedules) = (self.f, self.module.schedules);
        let decision = |value| schedules.get(&value).and_then(|schedule| schedule.device.as_ref());
        let is_bulk =
            |value| matches!(f.op(value), Op::For(_) | Op::Order { .. } | Op::Sorted { .. });
        if is_bulk(value) {
            self.module.tables.stages.push((value.index(), f.span(value)));
        }
        match (f.op(value), decision(value)) {
            (_, Some(Ok(offload))) => {
                let rows = self.row_count(value);
                self.offload((value, offload), rows, |lower| lower.on_host(value))
            }
            (_, Some(Err(why))) => {
                self.stay(value, why.to_string());
                self.on_host(value)
            }
            (Op::Order { .. } | Op::Sorted { .. }, _) if self.module.wants_gpu => {
                self.stay(value, "it sorts".into());
                self.on_host(value)
            }
            (Op::For(_), _) if f.any_within(value, &|inner| decision(inner).is_some()) => {
                // Its appenders are given room before it begins. Vecmergers may stay on the device.
                let is_read =
                    |leaf: &Type| !matches!(leaf.as_builder(), Some(BuilderType::VecMerger(..)));
                f.args(value).iter().for_each(|&arg| self.touch(arg, is_read));
                self.node(value)
            }
            (Op::If { .. } | Op::Iterate(_), _) if f.any_within(value, &is_bulk) => {
                self.node(value)
            }
            (Op::Struct | Op::Field(_) | Op::Select | Op::Require(_) | Op::Result, _)
            | (Op::Len | Op::Slice | Op::Strided, _) => self.node(value),
            (Op::New(_), _) if f.args(value).iter().all(|&it| f.access(it) == Access::InPlace) => {
                self.node(value)
            }
            _ => self.on_host(value),
        }
    }

    /// A node in which nothing runs on the GPU.
    fn on_host(&mut self, value: Value) -> Words<'e> {
        self.f.dependencies(value).for_each(|needed| self.touch(needed, |_| true));
        self.is_beside_gpu = false;
        let words = self.node(value);
        self.is_beside_gpu = true;
        words
    }

    fn stay(&mut self, value: Value, why: String) {
        let reason = self.pin((value.index(), why));
        self.call(self.e.address(stay_on_cpu as *const ()), &[reason]);
    }

    fn touch(&mut self, value: Value, is_wanted: impl Fn(&Type) -> bool) {
        let (e, f, words) = (self.e, self.f, self.words(value));
        for (index, (leaf, own)) in leaf_words(f.ty(value)).enumerate() {
            let columns = match (f.op(value), leaf.as_builder()) {
                _ if !is_wanted(leaf) => &[],
                (Op::Range, _) => &[][..],
                (Op::Strided, _) => &words[3..],
                (_, Some(BuilderType::Appender(_))) => &words[own][2..],
                (_, Some(BuilderType::VecMerger(..))) => &words[own][1..],
                _ if leaf.element().is_some() => &words[own][1..],
                _ => &[],
            };
            // A vecmerger may be made of it within the node.
            let is_written =
                leaf.holds_builder() || f.access(f.leaf(value, index).value) == Access::InPlace;
            for &column in columns {
                self.call(e.address(touch as *const ()), &[column, e.word(is_written.into())]);
            }
        }
    }
}
