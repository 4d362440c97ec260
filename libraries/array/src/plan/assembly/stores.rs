//! The stores of each job, and the copies and fills that prepare its memory.

use spelter::MergeOp;

use super::{Assembly, Stage};
use crate::Fold;
use crate::node::Op;
use crate::plan::domain::Domain;
use crate::plan::facts::Kind;
use crate::plan::jobs::{Job, Task};
use crate::plan::kernel::{Binding, Target};
use crate::plan::places::Place;
use crate::plan::space::{Level, Manner, TOP, origin, through};
use crate::plan::{ItemId, Slot, SlotId};

impl Assembly<'_> {
    /// Gives where the item is, unless it is a selection.
    pub(super) fn store(&mut self, id: ItemId, job: &Job) -> Option<Place> {
        let (item, level) = (&self.demands.graph.items[id], job.level);
        let (node, scalar) = (&item.node, item.node.dtype.scalar());
        let values = |assembly: &Self, at: usize| {
            job.points[at].values.iter().map(|&it| assembly.exprs[it].0).collect::<Vec<_>>()
        };
        if let Task::Append = job.task {
            self.stage(level).appends.push(id);
            for (at, point) in job.points.iter().enumerate() {
                let values = values(self, at);
                self.kernel(level, |kernel, space| {
                    kernel.append(space, point.scope, id, scalar, [values[0], values[1]])
                });
            }
            return None;
        }
        let place = self.places.choose(&self.demands, id, job);
        self.places.touch(place.slot, level);
        let mut target =
            Target { slot: place.slot, scalar, length: node.size(), combine: None, item: id };
        // What the points' indices are indices of, and its strides.
        let (mut shape, mut strides, mut written) = (&node.shape[..], place.strides.clone(), level);
        match (&job.task, &self.demands.facts[id].kind, &node.op) {
            (&Task::Fill(value), ..) => {
                self.stage(level).fills.push((place.slot, Binding::Number(value)))
            }
            (Task::Restack(own), ..) => {
                (shape, strides) = (&self.demands.graph.items[item.arg(0)].node.shape, own.clone())
            }
            (Task::Accumulate, Kind::Fold(folding), _) => {
                let Fold::Merge(op) = folding.fold else {
                    unreachable!("only a merge accumulates")
                };
                target.combine = Some(op);
                self.prepare(level + 1, place.slot)
                    .fills
                    .push((place.slot, Binding::Word(op.identity(scalar).bits())));
                strides = folding
                    .kept
                    .iter()
                    .map(|kept| kept.map_or(0, |axis| place.strides[axis]))
                    .collect();
                shape = &folding.domain.shape;
            }
            (Task::Patch(_) | Task::Scatter, _, op) => {
                if !self.places.is_in(item.arg(0), &place) {
                    let base = self.places.of(item.arg(0)).clone();
                    self.copy(level + 1, id, &node.shape, &base, (&place, 0));
                }
                target.combine =
                    if let Op::Scatter { combine, .. } = op { *combine } else { None::<MergeOp> };
                if let (Task::Patch(Some(staging)), Op::Assign(view)) = (&job.task, op) {
                    let staged = self.places.fresh(node.dtype, view.shape(), staging.clone());
                    let (offset, viewed) = view.strides(&place.strides);
                    self.copy(
                        level,
                        id,
                        view.shape(),
                        &staged,
                        (&Place { slot: place.slot, strides: viewed }, offset),
                    );
                    (target.slot, shape, strides, written) =
                        (staged.slot, view.shape(), staged.strides, level + 2);
                }
            }
            _ => {}
        }
        let mut has_written = !matches!(job.task, Task::Write);
        for (at, point) in job.points.iter().enumerate() {
            let (values, mut index) =
                (values(self, at), self.demands.space.index(point.index).clone());
            self.prepare(written, target.slot);
            if let (Task::Scatter, &Op::Scatter { is_checked, .. }) = (&job.task, &node.op) {
                self.kernel(level, |kernel, space| {
                    kernel.scatter(space, point.scope, target, &values, is_checked)
                });
                continue;
            }
            if let (Task::Patch(None), Op::Assign(view)) = (&job.task, &node.op) {
                index = through(view, &index);
            }
            let address = self.address(shape, &strides, &index);
            let source = self.exprs[point.values[0]].1.and_then(|(stored, load)| {
                self.places.address_in(
                    target.slot,
                    stored,
                    self.demands.space.index(self.demands.all[load].index),
                )
            });
            if target.combine.is_some() || source.as_ref() != Some(&address) {
                has_written = true;
                self.kernel(written, |kernel, space| {
                    kernel.write(space, point.scope, target, &address, values[0])
                });
            }
        }
        self.places.settle(id, place.clone(), has_written);
        Some(place)
    }

    /// Notes that a level writes a slot.
    fn prepare(&mut self, level: Level, slot: SlotId) -> &mut Stage {
        self.places.touch(slot, level);
        let is_given = matches!(self.places.slots[slot as usize], Slot::Given(_));
        let stage = self.stage(level);
        stage.overwrites |= is_given;
        stage
    }

    /// Copies elements of `id`'s type to a place, from some elements past its slot's address on.
    pub(super) fn copy(
        &mut self,
        level: Level,
        id: ItemId,
        shape: &[usize],
        from: &Place,
        (to, offset): (&Place, isize),
    ) {
        let scalar = self.demands.graph.items[id].node.dtype.scalar();
        let target = Target { slot: to.slot, scalar, length: 0, combine: None, item: id };
        self.prepare(level, to.slot);
        if shape.contains(&0) {
            return;
        }
        let mut domain = Domain::of_strides(shape, &to.strides);
        domain.suit(&from.strides);
        let mut runs = domain.runs(|_| true);
        self.demands.unroll(&mut runs, 20.0, false);
        for (index, scope) in
            self.demands.space.cover(&runs, origin(shape.len()), (level, TOP), Manner::Any)
        {
            let [source, address] =
                [from, to].map(|place| self.address(shape, &place.strides, &index));
            let value = self.read(level, from.slot, scalar, &source, scope != TOP);
            self.work += self.demands.space.repeats(scope);
            self.kernel(level, |kernel, space| {
                kernel.write(space, scope, target, &address.plus(offset), value)
            });
        }
    }
}
