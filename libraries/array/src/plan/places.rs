//! Which memory each stored item gets: a destination's, that of the array it updates, or new.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::demands::{Answer, Demands};
use super::facts::Kind;
use super::jobs::{Job, Point, Task};
use super::space::{Affine, IndexId, Level};
use super::{ItemId, Slot, SlotId};
use crate::memory::{c_strides, is_distinct, same_layout};
use crate::{DType, Strides};

#[derive(Clone)]
pub(super) struct Place {
    pub slot: SlotId,
    pub strides: Strides,
}

/// An item, and how many elements on from a slot's address its own is, if they line up.
type Tenant = (ItemId, Option<isize>);

pub(super) struct Places {
    pub slots: Vec<Slot>,
    /// The first and the last level that use each slot.
    pub lives: Vec<Option<(Level, Level)>>,
    of: Vec<Option<Place>>,
    /// For each slot that may be written, the items whose bytes that could change.
    tenants: Vec<SmallVec<[Tenant; 1]>>,
    /// For an item whose updates lead to a value with a destination, that leaf.
    heads_for: Vec<Option<ItemId>>,
}

impl Places {
    pub fn new(demands: &Demands) -> Places {
        let (graph, count) = (demands.graph, demands.graph.items.len());
        let (slots, lives, tenants) = Default::default();
        let mut places =
            Places { slots, lives, of: vec![None; count], tenants, heads_for: vec![None; count] };
        for (id, item) in graph.items.iter().enumerate().filter(|(_, item)| item.is_leaf) {
            let slot = places.add(Slot::Given(id));
            places.of[id] = Some(Place { slot, strides: item.raw().strides.clone() });
        }
        for target in graph.targets.iter().filter(|it| it.is_owned || it.leaf == it.region) {
            let (slot, dtype) = (places.of(target.leaf).slot, graph.items[target.leaf].node.dtype);
            let sharing = graph.targets.iter().filter(|other| other.region == target.region);
            places.tenants[slot as usize] = sharing
                .map(|other| {
                    let (gap, bytes) = (other.offset - target.offset, dtype.bytes() as isize);
                    let lines_up = graph.items[other.leaf].node.dtype == dtype && gap % bytes == 0;
                    (other.leaf, lines_up.then_some(gap / bytes))
                })
                .collect();
        }
        for &(mut id, leaf) in &graph.destinations {
            places.heads_for[id] = Some(leaf);
            while let Some(base) =
                base_of(demands, id).filter(|&it| !demands.facts[it].is_reachable)
            {
                (places.heads_for[base], id) = (Some(leaf), base);
            }
        }
        places
    }

    pub fn of(&self, id: ItemId) -> &Place {
        self.of[id].as_ref().expect("it is stored before it is read")
    }

    pub fn fresh(&mut self, dtype: DType, shape: &[usize], strides: Strides) -> Place {
        Place { slot: self.add(Slot::Fresh(dtype, shape.iter().product())), strides }
    }

    fn add(&mut self, slot: Slot) -> SlotId {
        self.slots.push(slot);
        self.lives.push(None);
        self.tenants.push(SmallVec::new());
        self.slots.len() as SlotId - 1
    }

    pub fn touch(&mut self, slot: SlotId, level: Level) {
        let (first, last) = self.lives[slot as usize].unwrap_or((level, level));
        self.lives[slot as usize] = Some((first.max(level), last.min(level)));
    }

    /// Where an index of a stored item is, in elements from the address of `slot`, if it is in that.
    pub fn address_in(&self, slot: SlotId, id: ItemId, index: &[Affine]) -> Option<Affine> {
        let &(_, offset) = self.tenants[slot as usize].iter().find(|tenant| tenant.0 == id)?;
        Some(Affine::weighed(index, self.of(id).strides.iter().copied()).plus(offset?))
    }

    /// Chooses the memory for a job. The slot's former tenants stay until [`Self::settle`].
    pub fn choose(&mut self, demands: &Demands, id: ItemId, job: &Job) -> Place {
        let (node, facts) = (&demands.graph.items[id].node, &demands.facts[id]);
        let mut base = base_of(demands, id);
        while let Some(inlined) = base.filter(|&it| self.of[it].is_none()) {
            base = base_of(demands, inlined);
        }
        let is_final = demands.graph.destinations.iter().any(|&(value, _)| value == id);
        let destination = self.heads_for[id]
            .filter(|&leaf| is_final || base.is_some_and(|it| self.is_at(it, leaf)));
        let is_disposable = |&base: &ItemId| {
            let tenants = &self.tenants[self.of(base).slot as usize];
            let is_lent = |id| demands.graph.targets.iter().any(|it| it.leaf == id && !it.is_owned);
            let is_borrowed = matches!(self.slots[self.of(base).slot as usize], Slot::Given(leaf) if is_lent(leaf));
            !is_borrowed
                && tenants.iter().any(|tenant| tenant.0 == base)
                && tenants.iter().all(|tenant| !demands.facts[tenant.0].is_reachable)
        };
        let needs_c_order = matches!(job.task, Task::Restack(_) | Task::Scatter);
        let is_dense =
            |place: &Place| same_layout(&node.shape, &place.strides, &facts.domain.dense());
        let fits = |place: &&Place| match job.task {
            Task::Fill(_) => false,
            Task::Accumulate => is_dense(place),
            _ if needs_c_order => same_layout(&node.shape, &place.strides, &c_strides(&node.shape)),
            _ => is_distinct(&node.shape, &place.strides),
        };
        let is_copy = matches!(facts.kind, Kind::Copy);
        let base = base.filter(is_disposable).filter(|&base| !is_copy || is_dense(self.of(base)));
        // A copy of what is stored writes nothing there, so it does not matter what else reads it.
        if let Some(base) =
            base.filter(|&base| is_copy && !is_final && base == demands.graph.items[id].arg(0))
        {
            let is_loaded = |point: &Point| matches!(demands.all[point.values[0]].answer, Answer::Same(it) if matches!(demands.all[it].answer, Answer::Load));
            if matches!(job.task, Task::Write) && job.points.iter().all(is_loaded) {
                return self.of(base).clone();
            }
        }
        let candidates = destination.into_iter().chain(base);
        let reused = candidates
            .map(|it| self.of(it))
            .filter(fits)
            .find(|it| self.is_free(demands, id, job, it));
        reused.cloned().unwrap_or_else(|| self.fresh(node.dtype, &node.shape, facts.domain.dense()))
    }

    /// If it `has_written` nothing, the slot's former tenants are still there.
    pub fn settle(&mut self, id: ItemId, place: Place, has_written: bool) {
        let tenants = &mut self.tenants[place.slot as usize];
        tenants.retain(|_| !has_written);
        tenants.push((id, Some(0)));
        self.of[id] = Some(place);
    }

    /// Whether each element of one stored item is where that of the other is.
    fn is_at(&self, id: ItemId, other: ItemId) -> bool {
        self.is_in(id, self.of(other))
    }

    pub fn is_in(&self, id: ItemId, place: &Place) -> bool {
        self.tenants[place.slot as usize].contains(&(id, Some(0)))
            && self.of(id).strides == place.strides
    }

    /// Whether all that reads this memory does so before the job writes it.
    fn is_free(&self, demands: &Demands, id: ItemId, job: &Job, place: &Place) -> bool {
        let address = |index: IndexId| {
            Affine::weighed(demands.space.index(index), place.strides.iter().copied())
        };
        let written: FxHashSet<Affine> = match job.task {
            Task::Write => job.points.iter().map(|point| address(point.index)).collect(),
            _ => FxHashSet::default(),
        };
        // Unless it is there already, the base of an update is copied in a level sooner.
        let base = base_of(demands, id).filter(|_| !matches!(job.task, Task::Write));
        let is_prepared =
            matches!(job.task, Task::Accumulate) || base.is_some_and(|it| !self.is_in(it, place));
        let level = job.level + u32::from(is_prepared);
        self.tenants[place.slot as usize].iter().all(|&(tenant, _)| {
            let is_own_base = |reader| reader == id && base == Some(tenant) && !is_prepared;
            let mut loads = demands.of[tenant]
                .iter()
                .map(|&it| &demands.all[it])
                .filter(|it| matches!(it.answer, Answer::Load));
            demands.jobs[tenant].as_ref().is_none_or(|earlier| earlier.level > level)
                && demands.whole_reads[tenant]
                    .iter()
                    .all(|&(reader, at)| at > level || is_own_base(reader))
                && loads.all(|load| {
                    let at =
                        || self.address_in(place.slot, tenant, demands.space.index(load.index));
                    let is_read_first = demands.facts[tenant].size() == 1 && !is_prepared;
                    load.level > level
                        || load.level == level
                            && (is_read_first || at().is_some_and(|at| written.contains(&at)))
                })
        })
    }
}

/// The array that an item is an update of.
fn base_of(demands: &Demands, id: ItemId) -> Option<ItemId> {
    demands.facts[id].kind.is_update().then(|| demands.graph.items[id].arg(0))
}
