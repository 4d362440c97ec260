//! Gives each column of a stage its place on the device, for some of the stage's rows.
//!
//! That is its mirror's copy, which stays, or else a window on just what those rows touch.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use super::super::gpu::Turn;
use super::super::memory::{Block, Window, block_bytes, overlap};
use super::super::mirror::hull;
use super::super::{DeviceError, Mirror, Outcome, Reflection};
use super::packing::Packer;
use super::{Column, DeviceStage, Stop};
use crate::Context;

/// A loop on the host may send any number of slices of its arguments.
const MOST_OWN_MIRRORS: usize = 256;

/// The memory that a column is in.
pub(super) struct Home {
    /// The addresses that may be copied.
    bounds: Range<u64>,
    /// Absent for a small vector that the run made.
    mirror: Option<Arc<Reflection>>,
}

/// Columns that are in one block.
struct Cluster<'h> {
    home: &'h Home,
    addresses: Range<u64>,
    members: Vec<usize>,
    /// What each of them that is written may touch.
    written: Vec<Range<u64>>,
    is_whole: bool,
}

/// What some rows need, before any of it is on the device.
pub(super) struct Needs<'h> {
    clusters: Vec<Cluster<'h>>,
    /// For each column of addresses: its first row that is needed, and the offsets from there on.
    translated: Vec<(usize, i64, Vec<u64>)>,
    packed: Vec<u8>,
}

/// Some addresses of a window, and the mirror that they are in.
type Written = (Arc<Window>, Range<u64>, Option<Arc<Reflection>>);

pub(super) struct Binding {
    /// The stage's words, with an offset for each address.
    pub words: Vec<u64>,
    /// For each column, and then for the packed vectors.
    pub handles: Vec<u64>,
    /// What goes back to the host.
    written: Vec<Written>,
    _held: (Vec<Arc<Window>>, Vec<Block>),
}

fn addresses(column: &Column, words: &[u64], elements: Range<i64>) -> Range<u64> {
    let at = |index: i64| {
        words[column.word].saturating_add_signed(index.saturating_mul(column.width as i64))
    };
    at(elements.start)..at(elements.end)
}

fn size(addresses: &Range<u64>) -> u64 {
    addresses.end.saturating_sub(addresses.start)
}

impl Home {
    pub fn of(context: &mut Context, column: &Column, words: &[u64]) -> Result<Home, Stop> {
        let Some(extent) = &column.extent else {
            let mirror = context.mirrors_at(words[column.word]).next().cloned();
            let mirror = mirror.ok_or(Stop::Declined("it reads memory whose size is not known"))?;
            return Ok(Home { bounds: mirror.addresses.clone(), mirror: Some(mirror) });
        };
        let bounds = addresses(column, words, extent(words, 0..0).unwrap_or_default());
        if bounds.is_empty() || column.nested.is_some() {
            return Ok(Home { bounds, mirror: None });
        }
        context.heap.buffer_at(bounds.start).inspect(|buffer| _ = buffer.mirror(true));
        let mut mirror =
            context.mirrors_at(bounds.start).find(|it| bounds.end <= it.addresses.end).cloned();
        if mirror.is_none() && !column.is_written && !context.heap.holds(bounds.start) {
            if context.mirrors.len() >= MOST_OWN_MIRRORS {
                context.mirrors.remove(0);
            }
            // SAFETY: what the run did not make is an argument or a constant, which it outlives,
            // and the code touches a vector before it reads or writes it on the host.
            context.mirrors.push(unsafe { Mirror::new(bounds.clone(), true) });
            mirror = context.mirrors.last().map(|it| it.0.clone());
        }
        Ok(Home { bounds, mirror })
    }

    fn shares_mirror(&self, other: &Home) -> bool {
        self.mirror.as_ref().map(Arc::as_ptr) == other.mirror.as_ref().map(Arc::as_ptr)
    }
}

impl<'h> Needs<'h> {
    /// Unless the stage `is_streamed`, what it writes stays on the device.
    ///
    /// # Safety
    /// `words` are the stage's live values, and `homes` are those of its columns.
    pub unsafe fn of(
        (turn, stage): (&Turn, &DeviceStage),
        (words, homes): (&[u64], &'h [Home]),
        rows: Range<u64>,
        is_streamed: bool,
    ) -> Outcome<Needs<'h>> {
        let (mut packer, mut translated, mut wanted) = (Packer::default(), Vec::new(), Vec::new());
        for (index, (column, home)) in stage.columns.iter().zip(homes).enumerate() {
            let reach = (column.reach)(words, rows.clone()).unwrap_or(i64::MIN..i64::MAX);
            if let Some((nested, extent)) = column.nested.as_ref().zip(column.extent.as_ref()) {
                let reach = overlap(&reach, &extent(words, 0..0).unwrap_or_default());
                // SAFETY: a vector's words are neighbours, and these rows of it exist.
                let offsets = unsafe {
                    packer.pack(nested, &words[..=column.word], reach.clone(), turn.limit)
                };
                translated.push((
                    index,
                    reach.start,
                    offsets.ok_or(DeviceError::Full(turn.limit))?,
                ));
                continue;
            }
            let addresses = overlap(&addresses(column, words, reach), &home.bounds);
            let (members, written) =
                (vec![index], Vec::from_iter(column.is_written.then(|| addresses.clone())));
            wanted.push(Cluster { home, addresses, members, written, is_whole: false });
        }
        wanted.retain(|cluster| !cluster.addresses.is_empty());
        wanted.sort_by_key(|it| (it.home.mirror.as_ref().map(Arc::as_ptr), it.addresses.start));
        let mut clusters = Vec::<Cluster>::new();
        for same in wanted.chunk_by_mut(|a, b| a.home.shares_mirror(b.home)) {
            let whole = whole_extent(turn, same, is_streamed);
            let first = clusters.len();
            for own in same {
                let addresses = whole.clone().unwrap_or(own.addresses.clone());
                match clusters[first..]
                    .last_mut()
                    .filter(|last| addresses.start < last.addresses.end)
                {
                    Some(last) => {
                        last.addresses = hull(&last.addresses, &addresses);
                        last.members.append(&mut own.members);
                        last.written.append(&mut own.written);
                    }
                    None => {
                        let (members, written) = (take(&mut own.members), take(&mut own.written));
                        let (home, is_whole) = (own.home, whole.is_some());
                        clusters.push(Cluster { home, addresses, members, written, is_whole });
                    }
                }
            }
        }
        Ok(Needs { clusters, translated, packed: packer.bytes })
    }

    /// The size of each block.
    pub fn blocks(&self) -> impl Iterator<Item = u64> {
        let translated = self.translated.iter().map(|(.., offsets)| 8 * offsets.len() as u64);
        let clusters = self.clusters.iter().map(|cluster| size(&cluster.addresses));
        clusters.chain(translated).chain([self.packed.len() as u64]).map(block_bytes)
    }

    /// Copies to the device what it lacks.
    ///
    /// # Safety
    /// As for [`Self::of`].
    pub unsafe fn bind(self, turn: &Turn, stage: &DeviceStage, words: &[u64]) -> Outcome<Binding> {
        // What is there already is held first, or making room for the rest might evict it.
        let copy_of = |it: &Cluster| {
            it.home.mirror.as_ref()?.copy_of(turn, &it.addresses).filter(|_| it.is_whole)
        };
        let present: Vec<_> = self.clusters.iter().map(copy_of).collect();
        let packed = turn.block(self.packed.len() as u64)?;
        // SAFETY: the bytes are alive.
        unsafe { packed.upload(0, span_of(&self.packed)) }?;
        // A column that is not touched still needs a parameter.
        let mut handles = vec![packed.handle(); stage.columns.len() + 1];
        let (mut placed, mut written) = (words.to_vec(), Vec::new());
        let (mut windows, mut blocks) = (Vec::new(), vec![packed]);
        for (cluster, present) in self.clusters.iter().zip(present) {
            let window = match (&cluster.home.mirror, present) {
                (_, Some(copy)) => copy,
                (Some(mirror), _) if cluster.is_whole => mirror.copy_on(turn)?,
                (mirror, _) => {
                    mirror.iter().try_for_each(|it| {
                        if cluster.written.is_empty() { it.fetch() } else { it.release() }
                    })?;
                    let window = Arc::new(turn.window(cluster.addresses.clone())?);
                    // SAFETY: the addresses are within live vectors, which the host has whole.
                    unsafe { window.upload(&mirror.as_ref().map_or(0..u64::MAX, |it| it.set())) }?;
                    written.extend(
                        cluster
                            .written
                            .iter()
                            .map(|it| (window.clone(), it.clone(), mirror.clone())),
                    );
                    window
                }
            };
            if let Some(mirror) = cluster.home.mirror.as_ref().filter(|_| cluster.is_whole) {
                cluster.written.iter().for_each(|written| mirror.outdate_host(written));
            }
            for &index in &cluster.members {
                let word = stage.columns[index].word;
                (handles[index], placed[word]) =
                    (window.block.handle(), window.offset_of(words[word]));
            }
            windows.push(window);
        }
        for (index, first, offsets) in &self.translated {
            let block = turn.block(8 * offsets.len() as u64)?;
            // SAFETY: the bytes are alive.
            unsafe { block.upload(0, span_of(offsets)) }?;
            (handles[*index], placed[stage.columns[*index].word]) =
                (block.handle(), first.wrapping_mul(-8) as u64);
            blocks.push(block);
        }
        Ok(Binding { words: placed, handles, written, _held: (windows, blocks) })
    }
}

fn span_of<T>(items: &[T]) -> Range<u64> {
    let Range { start, end } = items.as_ptr_range();
    start.expose_provenance() as u64..end.expose_provenance() as u64
}

/// The addresses of the copy that the columns in one mirror should all use, if any.
fn whole_extent(turn: &Turn, same: &[Cluster], is_streamed: bool) -> Option<Range<u64>> {
    let mirror = same[0].home.mirror.as_ref()?;
    let all = same.iter().fold(0..0, |all, it| hull(&all, &it.addresses));
    let present = mirror.copy_of(turn, &all).map(|copy| copy.addresses.clone());
    let present = present.filter(|it| !is_streamed || size(it) <= turn.limit / 4);
    let most = same.iter().map(|it| size(&it.addresses)).max()?;
    let is_worthwhile = match is_streamed {
        true => most == size(&mirror.addresses),
        false => {
            same.iter().any(|it| !it.written.is_empty()) || most >= size(&mirror.addresses) / 4
        }
    };
    present.or_else(|| is_worthwhile.then(|| mirror.addresses.clone()))
}

impl Binding {
    /// Gives the host what kernels have written in windows.
    ///
    /// # Safety
    /// The stage's builders are still alive, and nothing else is using them.
    pub unsafe fn finish(self) -> Outcome {
        self.written.iter().try_for_each(|(window, addresses, mirror)| {
            mirror.iter().try_for_each(|mirror| mirror.give_to_host(addresses))?;
            // SAFETY: by this function's contract.
            unsafe { window.download(addresses) }
        })
    }
}
