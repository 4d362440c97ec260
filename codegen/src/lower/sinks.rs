//! Where a lane step's merges go, unless each lane can have its own accumulator.
//!
//! An appender that one node merges into is written directly, compressed if need be, and so are some
//! vecmergers. Other merges have to happen one row at a time, so the step leaves their items in
//! buffers in its frame, and a scalar step replays them.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Merges;
use spelter_ir::{BuilderType, Monoid, Op, Scalar, Value};
use spelter_runtime::SLACK_ROWS;

use super::frame::{self, Passed};
use super::{Lower, Target, Words, get, set};
use crate::emit::{Place, Slot, Val};
use crate::layout::{leaf_words, word_types};

/// The rows that a step handles before they are replayed. Their buffers stay in L1.
pub(super) const REPLAY_ROWS: usize = 256;

/// The layout of a step's frame, which grows as the step is lowered.
#[derive(Default)]
pub(super) struct StepFrame {
    pub bytes: usize,
    /// The offset of a copy of the loop's state.
    pub state: usize,
    /// In the order of their nodes.
    sites: Vec<Site>,
}

/// A `Merge` node of the loop's body.
struct Site {
    merge: Value,
    /// The position of the builder's first word in the state.
    word: usize,
    route: Route,
    /// Whether it appends to the loop's output once for each row.
    is_map: bool,
    /// Where the words of the buffered items are, once the node has been lowered.
    item: Vec<Passed>,
}

impl Site {
    /// In the caller: the item that the step left at `row`.
    fn load<'e>(&self, frame: Place<'e>, row: Val<'e>) -> Words<'e> {
        self.item.iter().map(|word| word.load(row.e, frame.at(row))).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    /// See `lower::stores`.
    Stored,
    /// The items are packed, and their number is at this offset.
    Packed(usize),
    /// There is an item for each row, and a column of bools at this offset says which count.
    Flagged(usize),
}

impl StepFrame {
    /// A frame for `for_loop` that starts with `reserved` bytes.
    pub fn new(lower: &Lower, for_loop: Value, reserved: usize) -> StepFrame {
        let (f, body) = (lower.f, lower.f.op(for_loop).regions()[0]);
        let leaves: Vec<_> = leaf_words(f.ty(for_loop)).collect();
        let mut frame = StepFrame { bytes: reserved, ..StepFrame::default() };
        frame.state = frame.allocate(8 * leaves.last().map_or(0, |(_, words)| words.end));
        let (mut merges, mut counts) = (Vec::new(), vec![0; leaves.len()]);
        f.walk(body, &mut |value| {
            let Some(builder) = f.ty(value).as_builder().filter(|_| *f.op(value) == Op::Merge)
            else {
                return;
            };
            let own = lower.module.lineage.position_in(f.params(body)[0], f.leaf(value, 0));
            let in_lanes = matches!(builder, BuilderType::Merger(_, monoid) if monoid.commutes());
            if let Some(leaf) = own.filter(|_| !in_lanes) {
                counts[leaf] += 1;
                merges.push((value, leaf));
            }
        });
        for (merge, leaf) in merges {
            let route = match (f.ty(merge).as_builder(), counts[leaf]) {
                _ if lower.schedule(for_loop).direct[leaf] => Route::Stored,
                (Some(BuilderType::Appender(_)), 1) => Route::Direct,
                (_, 1) => Route::Packed(frame.allocate(8)),
                _ => Route::Flagged(frame.allocate_column(Scalar::Bool)),
            };
            let each_row = lower.schedule(for_loop).merges[leaf];
            assert!(
                route != Route::Direct || each_row != Merges::Unbounded,
                "a step cannot grow an appender, so its room has to be known before"
            );
            let is_map = route == Route::Direct && each_row == Merges::Exactly(1);
            frame.sites.push(Site {
                merge,
                is_map,
                word: leaves[leaf].1.start,
                route,
                item: Vec::new(),
            });
        }
        frame
    }

    pub fn allocate(&mut self, bytes: usize) -> usize {
        let offset = self.bytes.next_multiple_of(if bytes >= 64 { 64 } else { 8 });
        self.bytes = offset + bytes;
        offset
    }

    fn allocate_column(&mut self, scalar: Scalar) -> usize {
        self.allocate((REPLAY_ROWS + SLACK_ROWS as usize) * scalar.bytes())
    }

    pub fn needs_replay(&self) -> bool {
        self.sites.iter().any(|site| !matches!(site.route, Route::Direct | Route::Stored))
    }

    /// Where the count of what a site wrote is kept: an appender's own length, if it is direct.
    fn cursor<'e>(&self, site: &Site, frame: Place<'e>) -> Option<Place<'e>> {
        match site.route {
            Route::Direct => Some(frame.offset(self.state).word(site.word + 1)),
            Route::Packed(count) => Some(frame.offset(count)),
            Route::Stored | Route::Flagged(_) => None,
        }
    }
}

/// The step's side of the frame.
pub(super) struct Sinks<'e> {
    layout: StepFrame,
    frame: Place<'e>,
    /// The words of the loop's state, as the step was given them.
    pub state: Words<'e>,
    sites: FxHashMap<Value, (usize, Slot<'e>)>,
    /// The number of the round's first row within the step.
    offset: Val<'e>,
    /// The mask of the last round, whose running rows are its first ones.
    tail: Option<Val<'e>>,
    /// A word that is not zero if maps are to be written past the cache, where that is possible.
    streams: Option<Val<'e>>,
}

impl<'e> Sinks<'e> {
    pub fn new(
        lower: &Lower<'e, '_, '_>,
        for_loop: Value,
        layout: StepFrame,
        frame: Place<'e>,
    ) -> Sinks<'e> {
        let e = lower.e;
        let state = frame::load(frame.offset(layout.state), &word_types(lower.f.ty(for_loop)));
        let cursor = |site: &Site| {
            if site.route == Route::Direct { state[site.word + 1].first() } else { e.word(0) }
        };
        let sites = layout
            .sites
            .iter()
            .enumerate()
            .map(|(index, site)| (site.merge, (index, e.variable(cursor(site)))))
            .collect();
        let can_stream = e.isa.is_wide() && lower.schedule(for_loop).threads.is_some();
        let streams = can_stream.then_some(lower.streams);
        Sinks { layout, frame, state, sites, offset: e.word(0), tail: None, streams }
    }

    pub fn takes(&self, merge: Value) -> bool {
        self.sites.contains_key(&merge)
    }

    pub fn begin_round(&mut self, offset: Val<'e>, tail: Option<Val<'e>>) {
        (self.offset, self.tail) = (offset, tail);
        // A site in a branch that is skipped sets no flags.
        for site in &self.layout.sites {
            if let Route::Flagged(flags) = site.route {
                self.frame
                    .offset(flags)
                    .at(offset)
                    .store(Scalar::Bool, offset.e.truth(false).spread());
            }
        }
    }

    pub fn finish(self) -> StepFrame {
        for site in &self.layout.sites {
            if let Some(place) = self.layout.cursor(site, self.frame) {
                place.store(Scalar::I64, self.sites[&site.merge].1.get());
            }
        }
        self.layout
    }
}

impl<'e> Lower<'e, '_, '_> {
    /// In a lane step: the running rows for which `guard` is true merge `item`.
    pub(super) fn merge_into_sink(
        &mut self,
        merge: Value,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) {
        let (e, mask) = (self.e, guard.map(|guard| self.e.running(guard)).or(self.e.mask()));
        let mut sinks = self.sinks.take().expect("this is a lane step");
        let (index, cursor) = sinks.sites[&merge];
        let Site { word, route, is_map, .. } = sinks.layout.sites[index];
        let builder = self.f.ty(merge).as_builder().expect("the verifier checked the type");
        if route == Route::Stored {
            let words = &sinks.state[word..][..word_types(self.f.ty(merge)).len()];
            self.masked(mask, |lower| lower.store_item(merge, words, item));
            self.sinks = Some(sinks);
            return;
        }
        if let (BuilderType::VecMerger(..), Some(span)) = (builder, self.blame(merge)) {
            let (position, length) = (item[0].spread(), sinks.state[word]);
            self.masked(mask, |lower| lower.check_index(position, length, span));
        }
        let is_located = matches!((builder, route), (BuilderType::Table(..), Route::Packed(_)));
        let item =
            if is_located { &self.locate(builder, sinks.state[word].first(), item) } else { item };
        let mut columns = Vec::new();
        if route == Route::Direct {
            let places = sinks.state[word + 2..].iter().map(|column| column.first().place());
            columns.extend(places.zip(word_types(builder.element())).zip(item.iter().copied()));
        } else {
            if sinks.layout.sites[index].item.is_empty() {
                let buffers = item
                    .iter()
                    .map(|&word| Passed::new(word, |scalar| sinks.layout.allocate_column(scalar)))
                    .collect();
                sinks.layout.sites[index].item = buffers;
            }
            for (passed, &word) in sinks.layout.sites[index].item.iter().zip(item) {
                if let Passed::Stored(scalar, offset) = *passed {
                    columns.push(((sinks.frame.offset(offset), scalar), word));
                }
            }
        }
        let start = cursor.get();
        match (route, mask) {
            (Route::Flagged(flags), _) => {
                columns.push((
                    (sinks.frame.offset(flags), Scalar::Bool),
                    mask.unwrap_or(e.truth(true)),
                ));
                columns.iter().for_each(|&((place, scalar), word)| {
                    place.at(sinks.offset).store(scalar, word.spread())
                });
            }
            (_, Some(mask)) if !sinks.tail.is_some_and(|tail| tail.is(mask)) => {
                columns.iter().for_each(|&((place, scalar), word)| {
                    place.at(start).store_compressed(scalar, word, mask)
                });
                cursor.set(start + mask.spread().count_rows());
            }
            _ => {
                let store = |streaming| {
                    for &((place, scalar), word) in &columns {
                        place.at(start).store_as(scalar, word.spread(), streaming);
                    }
                };
                match sinks.streams.filter(|_| is_map && mask.is_none()) {
                    Some(streams) => e.either(streams.ne(0), store),
                    None => store(false),
                }
                cursor.set(start + mask.map_or(e.word(e.rows() as i64), Val::count_rows));
            }
        }
        self.sinks = Some(sinks);
    }

    /// In the caller, after the step has run `rows` rows: brings `state` up to date with its merges.
    pub(super) fn replay(
        &mut self,
        layout: &StepFrame,
        frame: Place<'e>,
        state: &[Slot<'e>],
        rows: Val<'e>,
    ) {
        let e = self.e;
        for site in &layout.sites {
            match (site.route, layout.cursor(site, frame).map(Place::load_word)) {
                (Route::Direct, Some(length)) => state[site.word + 1].set(length),
                (_, Some(count)) => match self.f.ty(site.merge).as_builder() {
                    Some(table @ BuilderType::Table(..)) => {
                        self.merge_located(table, state[site.word].get(), count, |row| {
                            site.load(frame, row)
                        });
                    }
                    Some(BuilderType::VecMerger(_, Monoid::Basic(_))) => e
                        .count_unrolled(count, |row| {
                            self.replay_site(site, frame, state, row, None)
                        }),
                    _ => e.count(e.word(0), count, 1, |row| {
                        self.replay_site(site, frame, state, row, None)
                    }),
                },
                (_, None) => {}
            }
        }
        let flags = |site: &Site| {
            if let Route::Flagged(flags) = site.route { Some(frame.offset(flags)) } else { None }
        };
        let flagged: Vec<_> =
            layout.sites.iter().filter_map(|site| Some((site, flags(site)?))).collect();
        if !flagged.is_empty() {
            e.count(e.word(0), rows, 1, |row| {
                for (site, flags) in flagged {
                    self.replay_site(
                        site,
                        frame,
                        state,
                        row,
                        Some(flags.at(row).load(Scalar::Bool)),
                    );
                }
            });
        }
    }

    fn replay_site(
        &mut self,
        site: &Site,
        frame: Place<'e>,
        state: &[Slot<'e>],
        row: Val<'e>,
        flag: Option<Val<'e>>,
    ) {
        let ty = self.f.ty(site.merge);
        let builder = ty.as_builder().expect("the verifier checked the type");
        if !matches!(
            builder,
            BuilderType::Appender(_) | BuilderType::VecMerger(_, Monoid::Basic(_))
        ) {
            self.target = Target::HotScalar;
        }
        let item = site.load(frame, row);
        let slots = &state[site.word..][..word_types(ty).len()];
        set(slots, &self.merge_row(builder, &get(slots), &item, flag, None));
    }
}
