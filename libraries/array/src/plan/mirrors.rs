//! The mirrors through which a plan's kernels on a GPU reach its memory.

use std::ops::Range;
use std::sync::Arc;

use spelter::Device;
use spelter_runtime::device::Mirror;

use super::{Graph, SlotId};
use crate::residence::{Held, Tenure};
use crate::{Memory, Result};

/// A result of up to this many bytes comes back to the host at once.
const FEW_BYTES: u64 = 128;

/// It has to be dropped before the memory of the plan's slots.
pub(super) struct Mirrors<'g> {
    /// Those of whole allocations come first, as a host's array may be a part of one.
    made: Vec<(Option<SlotId>, Arc<Held>)>,
    copied: Vec<(Arc<Held>, &'g Memory)>,
    /// Those of the results, and of the copies.
    tenure: Tenure,
    now: Tenure,
    has_finished: bool,
}

impl Graph {
    fn memories(&self) -> impl Iterator<Item = &Memory> {
        self.leaves().map(|(_, item)| &*item.raw().memory)
    }

    /// The device that some of its data was sent to.
    #[inline]
    pub fn placed(&self) -> Option<Device> {
        self.memories().find_map(|memory| memory.residence.placed())
    }

    /// Makes its data ready for kernels on the CPU.
    pub(super) fn bring_to_host(&self) -> Result<()> {
        self.memories().try_for_each(|memory| memory.residence.fetch(None))?;
        self.targets.iter().try_for_each(|it| self.items[it.leaf].raw().memory.residence.leave())
    }
}

impl<'g> Mirrors<'g> {
    pub fn new(graph: &'g Graph) -> Mirrors<'g> {
        let (mut made, mut spans) = (Vec::new(), Vec::<(Range<u64>, &Memory)>::new());
        for (_, item) in graph.leaves() {
            let (span, memory) = (item.span(), &*item.raw().memory);
            match memory.residence.get() {
                Some((held, Tenure::Made | Tenure::Placed(_))) => made.push((None, held)),
                _ => spans.push((span.start as u64..span.end as u64, memory)),
            }
        }
        spans.retain(|(span, _)| !span.is_empty());
        spans.sort_by_key(|(span, _)| span.start);
        // Arrays that overlap share one copy, so that each sees what is written to the others.
        spans.dedup_by(|(next, other), (span, first)| {
            let overlaps = next.start < span.end;
            if overlaps {
                span.end = span.end.max(next.end);
                (!std::ptr::addr_eq(*other, *first)).then(|| other.residence.forget());
            }
            overlaps
        });
        let now = Tenure::Copied(crate::ranges::epoch());
        let copy = |(span, memory): (Range<u64>, &'g Memory)| {
            let kept = memory
                .residence
                .get()
                .filter(|(held, tenure)| *tenure == now && *held.mirror().addresses() == span);
            // SAFETY: the graph keeps the memory alive, and then its residence goes first. `finish`
            // fetches it, and the host ends the epoch before it writes.
            (
                kept.map_or_else(
                    || Arc::new(Held::Own(unsafe { Mirror::new(span, true) })),
                    |it| it.0,
                ),
                memory,
            )
        };
        let tenure = graph.placed().map_or(Tenure::Made, Tenure::Placed);
        Mirrors {
            made,
            copied: spans.into_iter().map(copy).collect(),
            tenure,
            now,
            has_finished: false,
        }
    }

    pub fn all(&self) -> Vec<&Mirror> {
        let copied = self.copied.iter().map(|(held, _)| held);
        self.made.iter().map(|(_, held)| held).chain(copied).map(|held| held.mirror()).collect()
    }

    /// The one that holds an address.
    pub fn at(&self, address: usize) -> Option<&Mirror> {
        self.all().into_iter().find(|mirror| mirror.addresses().contains(&(address as u64)))
    }

    /// # Safety
    /// These are the slot's addresses, which stay valid until it is removed or kept.
    pub unsafe fn add(&mut self, slot: SlotId, addresses: Range<u64>) {
        // SAFETY: by this function's contract.
        self.made.push((Some(slot), Arc::new(Held::Own(unsafe { Mirror::new(addresses, false) }))));
    }

    pub fn remove(&mut self, slot: SlotId) -> Option<Arc<Held>> {
        let position = self.made.iter().position(|(own, _)| *own == Some(slot))?;
        Some(self.made.remove(position).1)
    }

    /// Leaves a result on the device.
    pub fn keep(
        &self,
        held: Arc<Held>,
        memory: &Memory,
    ) -> std::result::Result<(), spelter::DeviceError> {
        let addresses = held.mirror().addresses();
        if addresses.end - addresses.start <= FEW_BYTES {
            return held.mirror().release();
        }
        memory.residence.set(held, self.tenure);
        Ok(())
    }

    /// Brings the host's own arrays up to date, and has the next plan find their copies.
    pub fn finish(&mut self) -> std::result::Result<(), spelter::DeviceError> {
        self.copied.iter().try_for_each(|(held, _)| held.mirror().fetch())?;
        for (held, memory) in &self.copied {
            memory.residence.set(held.clone(), self.now);
        }
        self.has_finished = true;
        Ok(())
    }
}

impl Drop for Mirrors<'_> {
    fn drop(&mut self) {
        if !self.has_finished {
            self.copied.iter().for_each(|(_, memory)| memory.residence.forget());
        }
    }
}
