//! Runs a stage's rows on the device: all at once, or in the largest chunks that it has room for.
//!
//! Workgroups hand in their mergers and their counts of items, and the host combines them in order.

use std::ops::Range;

use super::super::DeviceError;
use super::super::events::{DeviceEvent, note};
use super::super::gpu::{Gpu, Turn};
use super::super::memory::{Block, Window};
use super::binding::{Home, Needs};
use super::frame::{Frame, Grid};
use super::{DeviceStage, Filling, Passes, Stop, THREADS, Target, lists};
use crate::{Context, Status};

/// The host looks for cancellation after at most this many rows.
const MOST_ROWS: u64 = 1 << 30;
/// About twice the workgroups that a large GPU runs at once. It does not depend on the device, so
/// that the order of a sum does not.
const GROUPS: u64 = 2048;
/// The same, if they hand nothing in or the user has chosen their size.
const MANY_GROUPS: u64 = 1 << 16;
/// The fewest threads of a team, and the fewest rows that are worth giving one.
const SMALL_TEAM: u64 = 32;
/// Fewer rows than this would leave most of a GPU idle, were each given one thread.
const FEW_ROWS: u64 = 1 << 14;

struct Call<'c, 'run> {
    context: &'c mut Context<'run>,
    turn: Turn,
    stage: &'c DeviceStage,
    homes: Vec<Home>,
    rows: u64,
    /// The threads of a team, if workgroups take whole rows.
    team: Option<u64>,
    /// Whether the current chunk has begun to change anything.
    is_committed: bool,
}

/// # Safety
/// As for [`super::run_on_device`].
pub(super) unsafe fn run(
    context: &mut Context,
    stage: &DeviceStage,
    words: &mut [u64],
    rows: u64,
) -> Result<(), Stop> {
    if rows == 0 {
        return Ok(());
    }
    let homes = stage.columns.iter().map(|column| Home::of(context, column, words));
    let homes = homes.collect::<Result<_, _>>()?;
    let turn = Gpu::get(context.run.device.device)?.turn(context.run.device.memory_limit);
    let team = team_size(stage, words, rows);
    let mut call = Call { context, turn, stage, homes, rows, team, is_committed: false };
    let (mut start, mut chunk, mut is_streamed) = (0, rows.min(MOST_ROWS), false);
    while start < rows {
        let end = start + chunk.min(rows - start);
        call.is_committed = false;
        // SAFETY: by this function's contract.
        match unsafe { call.chunk(words, start..end, is_streamed) } {
            Ok(()) => start = end,
            Err(Stop::Device(DeviceError::Full(_)))
                if !call.is_committed && (chunk > 1 || !is_streamed) =>
            {
                chunk = if is_streamed { (end - start).div_ceil(2) } else { chunk };
                is_streamed = true;
            }
            Err(Stop::Device(DeviceError::Full(_))) if !call.is_committed && start == 0 => {
                return Err(Stop::Declined("a single row needs more memory than the GPU has"));
            }
            Err(stop) => return Err(stop),
        }
    }
    Ok(())
}

fn team_size(stage: &DeviceStage, words: &[u64], rows: u64) -> Option<u64> {
    let teamwork = stage.by_teams.as_ref()?;
    let Some(lengths) = (teamwork.length)(words, 0..rows) else {
        return (rows < FEW_ROWS).then_some(THREADS);
    };
    let length = (lengths.end - 1).max(0) as u64;
    let suits = teamwork.is_contiguous || rows < FEW_ROWS.min(length);
    // A thread of a team should have a few rows, to make up for its share in combining them.
    (suits && length >= SMALL_TEAM)
        .then(|| (length / 8).clamp(SMALL_TEAM, THREADS).next_power_of_two())
}

impl<'c> Call<'c, '_> {
    fn passes(&self) -> &'c Passes {
        let stage = self.stage;
        stage
            .by_teams
            .as_ref()
            .filter(|_| self.team.is_some())
            .map_or(&stage.by_threads, |it| &it.passes)
    }

    /// Each workgroup's results are the builders' words, and then a count for each builder.
    fn state_words(&self) -> usize {
        self.stage.builders.last().map_or(0, |(_, words)| words.end)
    }

    fn result_words(&self) -> usize {
        let combines = self.stage.combine_running.or(self.stage.combine_totals).is_some();
        usize::from(combines || self.passes().counts.is_some())
            * (self.state_words() + self.stage.builders.len())
    }

    fn grid(&self, words: &[u64], rows: Range<u64>) -> Grid {
        let unit = if self.team.is_some() { 1 } else { THREADS * self.passes().rows_each };
        let is_free = self.result_words() == 0 || self.stage.grain.is_some();
        let mut most = if is_free { MANY_GROUPS } else { GROUPS };
        most = most.min(self.turn.limit / 64 / (8 * self.result_words() as u64).max(1)).max(1);
        for (filling, own) in &self.stage.builders {
            if let Filling::Listed { list, has_team_copies: true, .. } = filling
                && self.team.is_some()
            {
                let slots = words[own.start];
                most = most.min(lists::copies(
                    &self.turn,
                    list,
                    slots,
                    (rows.end - rows.start).saturating_mul(slots),
                ));
            }
        }
        Grid::new(rows, self.stage.grain.unwrap_or(unit), most, self.team.unwrap_or(THREADS))
    }

    /// The blocks that a builder fills, by their sizes. `items` is how many it lists.
    fn outputs(&self, filling: &Filling, slots: u64, items: u64, groups: u64) -> Vec<u64> {
        match filling {
            Filling::Itself => Vec::new(),
            Filling::Appender { widths, .. } => {
                widths.iter().map(|it| it.saturating_mul(items)).collect()
            }
            Filling::Listed { list, has_team_copies, .. } => {
                let bytes = |rows: u64| rows.saturating_mul(8 * list.item_words);
                match list.target {
                    _ if *has_team_copies && self.team.is_some() => vec![bytes(groups * slots)],
                    Target::Table { .. } => vec![bytes(items)],
                    Target::Vector(_) => vec![
                        bytes(items),
                        bytes(slots * lists::copies(&self.turn, list, slots, items)),
                    ],
                }
            }
        }
    }

    /// The sizes of all builders' blocks, if there is room for them beside `taken` bytes.
    fn make_room(
        &self,
        words: &[u64],
        items: &[u64],
        groups: u64,
        taken: &[u64],
    ) -> Result<Vec<Vec<u64>>, Stop> {
        let builders = self.stage.builders.iter().zip(items);
        let outputs: Vec<_> = builders
            .map(|((it, own), &items)| self.outputs(it, words[own.start], items, groups))
            .collect();
        let blocks = outputs
            .iter()
            .flatten()
            .map(|&it| super::super::memory::block_bytes(it))
            .chain(taken.iter().copied());
        let (largest, all) =
            blocks.fold((0, 0u64), |(largest, all), it| (it.max(largest), all.saturating_add(it)));
        let fits = largest <= self.turn.gpu.pool.largest_block
            && all <= self.turn.limit - self.turn.limit / 16;
        fits.then_some(outputs).ok_or(DeviceError::Full(all).into())
    }

    /// # Safety
    /// `words` are the stage's live values.
    unsafe fn chunk(
        &mut self,
        words: &mut [u64],
        rows: Range<u64>,
        is_streamed: bool,
    ) -> Result<(), Stop> {
        let (stage, passes, state_words) = (self.stage, self.passes(), self.state_words());
        let (count, grid) = (rows.end - rows.start, self.grid(words, rows.clone()));
        let each = |filling: &Filling| match *filling {
            Filling::Itself => Some(0),
            Filling::Appender { each, .. } | Filling::Listed { each, .. } => each,
        };
        let mut items: Vec<u64> =
            stage.builders.iter().map(|(it, _)| each(it).unwrap_or(0) * count).collect();
        // SAFETY: by this function's contract.
        let needs =
            unsafe { Needs::of((&self.turn, stage), (words, &self.homes), rows, is_streamed) }?;
        let taken: Vec<u64> = needs.blocks().collect();
        self.make_room(words, &items, grid.groups(), &taken)?;
        // SAFETY: as above.
        let binding = unsafe { needs.bind(&self.turn, stage, words) }?;
        let own = [&binding.words[..], &items].concat();
        let mut frame = Frame::new(&self.turn, grid, &own, self.result_words())?;

        let mut state = words[..state_words].to_vec();
        if let Some(sums) = &passes.sums {
            // SAFETY: it takes the columns alone, whose windows hold all that its rows reach.
            unsafe { frame.launch((&mut self.turn, self.context), sums, &binding.handles) }?;
            for result in frame.results() {
                let before = state.clone();
                self.combine(stage.combine_running, &mut state, result)?;
                result[..state_words].copy_from_slice(&before);
            }
        }
        if let Some(counts) = &passes.counts {
            // SAFETY: as above.
            unsafe { frame.launch((&mut self.turn, self.context), counts, &binding.handles) }?;
            for result in frame.results() {
                for (index, own) in result[state_words..].iter_mut().enumerate() {
                    if each(&stage.builders[index].0).is_none() {
                        (*own, items[index]) = (items[index], items[index].saturating_add(*own));
                    }
                }
            }
            frame.own()[stage.words..].copy_from_slice(&items);
        }
        let sizes = self.make_room(words, &items, frame.grid.groups(), &taken)?;
        let blocks =
            sizes.iter().map(|own| own.iter().map(|&bytes| self.turn.block(bytes)).collect());
        let blocks: Vec<Vec<Block>> = blocks.collect::<Result<_, _>>()?;
        let mut handles = binding.handles.clone();
        for (((filling, _), own), sizes) in stage.builders.iter().zip(&blocks).zip(&sizes) {
            let is_listed = matches!(filling, Filling::Listed { .. });
            if matches!(filling, Filling::Listed { has_team_copies: true, .. })
                && self.team.is_some()
            {
                own[0].zero(sizes[0])?;
            }
            handles
                .extend(own.iter().take(if is_listed { 1 } else { usize::MAX }).map(Block::handle));
        }
        self.is_committed = true;
        // SAFETY: as above, and each output has room for the items that its kernel is allowed.
        unsafe { frame.launch((&mut self.turn, self.context), &passes.main, &handles) }?;
        let (groups, threads) = (frame.grid.groups(), frame.grid.threads);
        note(|| DeviceEvent::Ran {
            stage: stage.id,
            rows: count,
            groups,
            threads,
            in_teams: self.team.is_some(),
        });
        frame
            .results()
            .try_for_each(|result| self.combine(stage.combine_totals, &mut state, result))?;
        words[..state_words].copy_from_slice(&state);
        drop(frame);

        for (((filling, own), blocks), items) in stage.builders.iter().zip(blocks).zip(items) {
            match filling {
                Filling::Itself => {}
                Filling::Appender { widths, each } => {
                    let later = each.map_or(0, |each| each.saturating_mul(self.rows - count));
                    // SAFETY: these are the words of a live appender.
                    unsafe { self.append(&mut words[own.clone()], widths, blocks, [items, later]) }?
                }
                Filling::Listed { list, has_team_copies, .. } => {
                    let copies = (*has_team_copies && self.team.is_some()).then_some(groups);
                    let listed = lists::Listed { stage, list, blocks, items, copies };
                    // SAFETY: the word is a live builder's, and the blocks are those of `outputs`.
                    unsafe {
                        listed.combine((&mut self.turn, self.context), words[own.start], &binding)
                    }?
                }
            }
        }
        // SAFETY: the builders are this stage's.
        Ok(unsafe { binding.finish() }?)
    }

    fn combine(
        &mut self,
        function: Option<usize>,
        state: &mut [u64],
        later: &[u64],
    ) -> Result<(), Status> {
        // SAFETY: the stage names a function that combines two sets of its builders' words.
        function.map_or(Ok(()), |function| unsafe {
            crate::stage::combine(self.context, function, state, later)
        })
    }

    /// Adds `items` rows to an appender. One that is new gets room for `later` rows too, and
    /// leaves its first rows on the device.
    ///
    /// # Safety
    /// `appender` is live, and each block holds that many rows of one of its columns.
    unsafe fn append(
        &mut self,
        appender: &mut [u64],
        widths: &[u64],
        blocks: Vec<Block>,
        [items, later]: [u64; 2],
    ) -> Result<(), Stop> {
        let length = appender[1];
        if appender[0] > 0 {
            appender[2..].iter().try_for_each(|&column| self.context.touch(column, true))?;
        }
        let more = items.saturating_add(if length == 0 { later } else { 0 });
        // SAFETY: the appender is live, and the host has its rows.
        let reserved = unsafe { self.context.heap.reserve(appender, widths, more) };
        self.context.record(reserved)?;
        for ((&column, width), block) in appender[2..].iter().zip(widths).zip(blocks) {
            let addresses = column + length * width..column + (length + items) * width;
            match self.context.heap.buffer_at(column).filter(|_| length == 0 && items > 0) {
                Some(buffer) => buffer.mirror(false).0.adopt(Window { block, addresses }),
                // SAFETY: there is room for these rows.
                None => unsafe { block.download(0, addresses) }?,
            }
        }
        appender[1] += items;
        Ok(())
    }
}
