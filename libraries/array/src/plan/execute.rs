//! Runs a plan's steps, and says what they do.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use spelter::{Column, Data, LoopReport, Settings, record_device_events};

use super::kernel::Binding;
use super::mirrors::Mirrors;
use super::{Graph, ItemId, Plan, Slot, SlotId, Step};
use crate::memory::out_of_memory;
use crate::node::Op;
use crate::residence::Held;
use crate::{Call, Loop, Memory, Raw, Result, Strides};

/// What a run made, as far as it got.
#[derive(Default)]
pub(crate) struct Outcome {
    pub stored: SmallVec<[(ItemId, Raw); 2]>,
    /// With the number of elements, and no strides yet.
    pub selected: Vec<(ItemId, Raw, usize)>,
    pub steps_begun: usize,
    /// Filled in if it is there.
    pub report: Option<Vec<crate::Step>>,
}

struct Run<'r> {
    plan: &'r Plan,
    graph: &'r Graph,
    /// Present if it runs on a GPU.
    mirrors: Option<Mirrors<'r>>,
    /// The address of each slot, and the memory of those that the plan made.
    slots: SmallVec<[(usize, Option<Arc<Memory>>); 8]>,
    held_bytes: u64,
}

impl Plan {
    /// The items that have their values once it has run.
    pub fn remembered(&self) -> impl Iterator<Item = ItemId> {
        let selections = self.steps.iter().flat_map(|step| &step.appends).copied();
        self.results.iter().map(|result| result.0).chain(selections)
    }

    /// # Safety
    /// It is the plan of this graph, and nothing else uses the memory that it overwrites.
    pub unsafe fn run(
        &self,
        graph: &Graph,
        settings: &Settings,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let given = |slot: &Slot| match *slot {
            Slot::Given(leaf) => (graph.items[leaf].raw().address, None),
            Slot::Fresh(..) => (0, None),
        };
        let mirrors = match settings.device.is_gpu() {
            true => Some(Mirrors::new(graph)),
            false => graph.bring_to_host().map(|()| None)?,
        };
        let slots = self.slots.iter().map(given).collect();
        let mut run = Run { plan: self, graph, mirrors, slots, held_bytes: 0 };
        for step in &self.steps {
            step.allocates
                .iter()
                .try_for_each(|&slot| run.allocate(slot, settings.memory_limit))?;
            outcome.steps_begun += 1;
            let told = outcome.report.as_ref().map(Vec::len);
            // SAFETY: by this function's contract.
            let mut work = || unsafe { run.step(step, settings, outcome) };
            let (done, events) =
                if told.is_some() { record_device_events(work) } else { (work(), Vec::new()) };
            done?;
            // What came before the kernel is told with its first loop.
            if let Some((steps, at)) =
                outcome.report.as_mut().zip(told).filter(|(all, at)| *at < all.len())
            {
                let earlier =
                    events.len() - steps[at..].iter().map(|it| it.on_gpu.len()).sum::<usize>();
                steps[at].on_gpu.splice(..0, events.into_iter().take(earlier));
            }
            for &slot in &step.frees {
                run.mirrors.as_mut().map(|mirrors| mirrors.remove(slot));
                run.slots[slot as usize].1 = None;
                run.held_bytes -= run.bytes(slot);
            }
        }
        for (item, slot, strides) in &self.results {
            let (address, memory) = match (self.slots[*slot as usize], &run.slots[*slot as usize]) {
                (Slot::Given(leaf), &(address, _)) => {
                    (address, graph.items[leaf].raw().memory.clone())
                }
                (_, (address, memory)) => {
                    (*address, memory.clone().expect("a result is not freed"))
                }
            };
            outcome
                .stored
                .push((*item, Raw { address, strides: Strides::from_slice(strides), memory }));
        }
        let Some(mirrors) = &mut run.mirrors else { return Ok(()) };
        let (done, events) = record_device_events(|| {
            for ((_, slot, _), (_, raw)) in self.results.iter().zip(&outcome.stored) {
                mirrors.remove(*slot).map_or(Ok(()), |held| mirrors.keep(held, &raw.memory))?;
            }
            mirrors.finish()
        });
        outcome
            .report
            .iter_mut()
            .filter_map(|steps| steps.last_mut())
            .for_each(|last| last.on_gpu.extend_from_slice(&events));
        Ok(done.map_err(spelter::Error::from)?)
    }

    /// What its steps would do.
    pub fn describe(&self, graph: &Graph, settings: &Settings) -> Vec<crate::Step> {
        let kernels = self.steps.iter().filter_map(|step| Some((step, &step.kernel.as_ref()?.0)));
        kernels
            .flat_map(|(step, kernel)| step.describe(graph, &kernel.routine.loops(settings), None))
            .collect()
    }
}

impl Run<'_> {
    /// # Safety
    /// As for [`Plan::run`].
    unsafe fn step(
        &mut self,
        step: &Step,
        settings: &Settings,
        outcome: &mut Outcome,
    ) -> Result<()> {
        step.fills.iter().try_for_each(|&(slot, value)| self.fill(slot, self.word(value)?))?;
        let Some((kernel, bindings)) = &step.kernel else { return Ok(()) };
        let mut words: SmallVec<[u64; 32]> = SmallVec::new();
        for &binding in bindings {
            words.push(self.word(binding)?);
        }
        let mirrors = self.mirrors.as_ref().map(Mirrors::all).unwrap_or_default();
        let result = if let Some(report) = &mut outcome.report {
            let began = Instant::now();
            // SAFETY: as below.
            let (result, loops) = unsafe { kernel.routine.profile(&words, &mirrors, settings) }?;
            report.extend(step.describe(self.graph, &loops, Some(began.elapsed())));
            result
        } else {
            // SAFETY: the planner checked each unchecked address against its array, whose slot is
            // alive and within a mirror. It lets a kernel write given memory only where each row reads
            // its own elements first, and gives one thread the loops whose positions repeat.
            unsafe { kernel.routine.run_mirrored(&words, &mirrors, settings) }?
        };
        let Data::Struct(fields) = result else { return Ok(()) };
        for (&item, field) in step.appends.iter().zip(fields) {
            let Data::Vector(spelter::Array::Scalars(column)) = field else {
                unreachable!("a kernel gives its appended vectors first")
            };
            let count = column.len();
            outcome.selected.push((item, self.selection(column)?, count));
        }
        Ok(())
    }

    fn selection(&self, column: Column<'static>) -> Result<Raw> {
        let held = column.mirror().is_some().then(|| Arc::new(Held::OfColumn(column.clone())));
        let raw = Raw::of_column(column, Strides::new());
        if let Some((mirrors, held)) = self.mirrors.as_ref().zip(held) {
            mirrors.keep(held, &raw.memory).map_err(spelter::Error::from)?;
        }
        Ok(raw)
    }

    /// The type and the count of the elements in a slot.
    fn elements(&self, slot: SlotId) -> (crate::DType, usize) {
        match self.plan.slots[slot as usize] {
            Slot::Fresh(dtype, count) => (dtype, count),
            Slot::Given(leaf) => {
                (self.graph.items[leaf].node.dtype, self.graph.items[leaf].node.size())
            }
        }
    }

    fn bytes(&self, slot: SlotId) -> u64 {
        let (dtype, count) = self.elements(slot);
        (dtype.bytes() * count) as u64
    }

    fn allocate(&mut self, slot: SlotId, limit: u64) -> Result<()> {
        let ((dtype, count), bytes) = (self.elements(slot), self.bytes(slot));
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        if self.held_bytes > limit {
            return Err(out_of_memory(bytes, limit).into());
        }
        let raw = Raw::allocate(dtype, count, Strides::new(), limit)?;
        self.slots[slot as usize] = (raw.address, Some(raw.memory));
        if let Some(mirrors) = &mut self.mirrors {
            // SAFETY: the slot's mirror is removed before its memory goes, or dropped before it.
            unsafe { mirrors.add(slot, raw.address as u64..raw.address as u64 + bytes) };
        }
        Ok(())
    }

    fn fill(&self, slot: SlotId, bits: u64) -> Result<()> {
        /// # Safety
        /// There is room for `count` of them at `address`, which nothing else is using.
        unsafe fn fill<T: Copy>(address: usize, count: usize, value: T) {
            let first = std::ptr::with_exposed_provenance_mut::<std::mem::MaybeUninit<T>>(address);
            // SAFETY: by this function's contract.
            unsafe { std::slice::from_raw_parts_mut(first, count) }
                .fill(std::mem::MaybeUninit::new(value));
        }
        let ((dtype, count), address) = (self.elements(slot), self.slots[slot as usize].0);
        if let Some(mirror) = self.mirrors.as_ref().and_then(|it| it.at(address)) {
            mirror.give_to_host().map_err(spelter::Error::from)?;
        }
        // SAFETY: the planner fills only slots with no gaps, that this step may write.
        unsafe {
            match dtype.bytes() {
                bytes if bits == 0 => fill(address, count * bytes, 0u8),
                1 => fill(address, count, bits as u8),
                2 => fill(address, count, bits as u16),
                4 => fill(address, count, bits as u32),
                _ => fill(address, count, bits),
            }
        }
        Ok(())
    }

    fn word(&self, binding: Binding) -> Result<u64> {
        let address = |slot: SlotId, offset: isize, bytes: usize| {
            self.slots[slot as usize].0.wrapping_add_signed(offset * bytes as isize)
        };
        let element = |slot, offset, scalar: spelter::Scalar| -> Result<u64> {
            let address = address(slot, offset, scalar.bytes());
            if let Some(mirror) = self.mirrors.as_ref().and_then(|it| it.at(address)) {
                let own = address as u64..(address + scalar.bytes()) as u64;
                mirror.fetch_part(own).map_err(spelter::Error::from)?;
            }
            // SAFETY: the planner checked the offset, and an earlier step has written the slot.
            Ok(unsafe { crate::memory::read(address, scalar) }.bits())
        };
        Ok(match binding {
            Binding::Word(word) => word,
            Binding::Number(item) => match self.graph.items[item].node.op {
                Op::Scalar(bits) | Op::Constant(bits) => bits,
                _ => unreachable!("it is a number"),
            },
            Binding::Element(slot, offset, scalar) => element(slot, offset, scalar)?,
            Binding::Address(slot, offset, scalar) => address(slot, offset, scalar.bytes()) as u64,
            Binding::Gated(slot, rows) => rows * element(slot, 0, spelter::Scalar::Bool)?,
        })
    }
}

impl Step {
    /// One step of a report for each outermost loop, or one for all if there is no loop.
    fn describe(
        &self,
        graph: &Graph,
        reports: &[LoopReport],
        time: Option<std::time::Duration>,
    ) -> Vec<crate::Step> {
        let emitted = &self.kernel.as_ref().expect("the step has a kernel").0.loops;
        let nests: Vec<_> = emitted.chunk_by(|_, next| next.1 > 0).collect();
        let mut reports = reports.chunk_by(|_, next| next.depth > 0);
        let step = |position: usize, outermost, loops, time| {
            // Work on single numbers is told with the first loop.
            let is_here = |own: Option<_>| own == outermost || own.is_none() && position == 0;
            let mut calls = Vec::new();
            for &(_, item) in self.outline.items.iter().filter(|it| is_here(it.0)) {
                let call = Call {
                    label: graph.items[item].node.label,
                    name: graph.items[item].node.op.name(),
                };
                calls.extend((!calls.contains(&call)).then_some(call));
            }
            let written =
                self.outline.written.iter().filter(|it| is_here(it.0)).map(|it| it.1).sum();
            crate::Step { calls, loops, written, time, on_gpu: Vec::new() }
        };
        if nests.is_empty() {
            return vec![step(0, None, Vec::new(), time)];
        }
        let nest = |(position, nest): (usize, &&[(u32, usize)])| {
            let reports = reports.next().unwrap_or_default();
            // The engine may have added loops of its own, such as those of a kernel's body.
            let mut unmatched = reports.iter();
            let described = |&(id, depth): &(u32, usize)| {
                let report = unmatched.find(|report| report.depth == depth).or(reports.last());
                let lanes =
                    report.map_or(Err("it has no rows".into()), |report| report.lanes.clone());
                Loop {
                    depth,
                    rows: self.outline.rows[id as usize],
                    lanes,
                    threads: report.map_or(1, |it| it.threads),
                    device: reports.first().and_then(|outermost| outermost.device.clone()),
                }
            };
            let own_time =
                reports.first().and_then(|report| report.time).filter(|_| nests.len() > 1);
            let time = own_time.or(time.map(|time| time / nests.len() as u32));
            let on_gpu = reports.iter().flat_map(|report| report.on_gpu.clone()).collect();
            crate::Step {
                on_gpu,
                ..step(position, Some(nest[0].0), nest.iter().map(described).collect(), time)
            }
        };
        nests.iter().enumerate().map(nest).collect()
    }
}
