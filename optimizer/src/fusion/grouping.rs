//! Decides which loops of one region run as one.
//!
//! Each loop gets a *level*: the number of passes that must end before it can start. Reading a
//! stream adds none, and any other use of a loop's result adds one. Loops of one level that are
//! linked by a stream or a common input form a group, and no group depends on another of its level.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use spelter_ir::{Function, Lineage, Region, Value};

use crate::facts::Liveness;
use crate::manner::Manner;
use crate::streams::{Stream, body, inputs, is_for};

/// The most nodes in a fused loop's body. Beyond it, code outgrows the caches and compiles slowly.
const MAX_GROUP_SIZE: usize = 3000;
/// One loop counts as no more than this, so that even the largest can join the sum that reads it.
const MAX_LOOP_SIZE: usize = MAX_GROUP_SIZE * 2 / 3;
/// An inner loop counts as this many nodes: the whole group's state is alive in each of its blocks.
const INNER_LOOP_SIZE: usize = 40;

/// The rows that pass a filter: its loop and its guard.
pub(super) type Domain = (Value, Value);

pub(super) struct Output {
    pub vector: Value,
    pub stream: Stream,
    /// The loops of this region that have it as an input.
    pub readers: Vec<usize>,
    /// Whether anything else uses it.
    pub escapes: bool,
    /// Whether it has to be in memory.
    pub is_made: bool,
}

pub(super) struct Loop {
    pub value: Value,
    pub outputs: Vec<Output>,
    pub level: u32,
    /// The rows of its group that it runs for, if not all.
    pub domain: Option<Domain>,
    /// An earlier loop of its group, or itself.
    leader: usize,
    /// Of its body, or of its group if it is the leader.
    size: usize,
    /// Likewise.
    pub manner: Manner,
}

impl Loop {
    /// Whether the builder at `position` is still needed.
    pub fn keeps(&self, position: usize) -> bool {
        self.outputs.iter().all(|output| output.is_made || output.stream.position != position)
    }

    pub fn kept(&self, f: &Function) -> usize {
        f.ty(self.value).leaf_count() - self.outputs.iter().filter(|output| !output.is_made).count()
    }

    /// Whether it does nothing but feed other loops.
    pub fn only_feeds(&self, f: &Function) -> bool {
        self.outputs.len() == f.ty(self.value).leaf_count()
            && self.outputs.iter().all(|output| !output.escapes)
    }

    pub fn readers(&self) -> impl Iterator<Item = usize> {
        self.outputs.iter().flat_map(|output| output.readers.iter().copied())
    }
}

/// What to write next.
pub(super) enum Step {
    Node(Value),
    /// Loops, in order.
    Group(Vec<usize>),
}

pub(super) struct Graph<'f> {
    f: &'f Function,
    live: &'f Liveness,
    lineage: &'f Lineage,
    /// Each live node, and what it needs other than a loop's inputs.
    nodes: Vec<(Value, Vec<Value>)>,
    pub loops: Vec<Loop>,
    /// The loop and the output number of each stream.
    pub streams: FxHashMap<Value, (usize, usize)>,
    /// The first level that can use each value.
    ready: FxHashMap<Value, u32>,
}

/// The regions that have two loops or more.
pub(super) fn regions_with_loops(f: &Function, live: &Liveness) -> Vec<Region> {
    let regions = live
        .all(f)
        .into_iter()
        .flat_map(|value| f.op(value).regions().iter().copied())
        .chain([f.body()]);
    regions
        .filter(|&region| live.nodes(f, region).filter(|&value| is_for(f, value)).nth(1).is_some())
        .collect()
}

impl<'f> Graph<'f> {
    /// Every loop starts at the earliest level that it can.
    pub fn new(
        f: &'f Function,
        live: &'f Liveness,
        lineage: &'f Lineage,
        region: Region,
    ) -> Graph<'f> {
        let mut graph = Graph {
            f,
            live,
            lineage,
            nodes: Vec::new(),
            loops: Vec::new(),
            streams: FxHashMap::default(),
            ready: FxHashMap::default(),
        };
        let mut numbers = FxHashMap::default();
        for value in live.nodes(f, region) {
            let direct = if is_for(f, value) { &f.args(value)[..1] } else { f.args(value) };
            let needs: Vec<_> = direct.iter().copied().chain(f.captures(value)).collect();
            needs.iter().for_each(|needed| {
                graph.output_mut(*needed).into_iter().for_each(|output| output.escapes = true)
            });
            graph.nodes.push((value, needs));
            if is_for(f, value) {
                let number = graph.loops.len();
                inputs(f, value).iter().for_each(|&input| {
                    graph
                        .output_mut(input)
                        .into_iter()
                        .for_each(|output| output.readers.push(number))
                });
                numbers.insert(value, number);
                graph.loops.push(Loop {
                    value,
                    outputs: Vec::new(),
                    level: 0,
                    domain: None,
                    leader: number,
                    size: 0,
                    manner: Manner::default(),
                });
            } else if let Some(stream) = Stream::of(f, value)
                && let Some(&number) = numbers.get(&stream.producer)
            {
                let outputs = &mut graph.loops[number].outputs;
                graph.streams.insert(value, (number, outputs.len()));
                outputs.push(Output {
                    vector: value,
                    stream,
                    readers: Vec::new(),
                    escapes: false,
                    is_made: true,
                });
            }
        }
        graph.output_mut(f.result(region)).into_iter().for_each(|output| output.escapes = true);
        graph.place_loops();
        graph
    }

    fn output_mut(&mut self, vector: Value) -> Option<&mut Output> {
        self.streams
            .get(&vector)
            .map(|&(producer, output)| &mut self.loops[producer].outputs[output])
    }

    /// The order in which to write the region.
    pub fn steps(&mut self) -> Vec<Step> {
        // A loop that only feeds others waits for the first of them, so that they can fuse.
        for number in (0..self.loops.len()).rev() {
            let first_read =
                self.loops[number].readers().map(|reader| self.loops[reader].level).min();
            if let Some(level) = first_read.filter(|_| self.loops[number].only_feeds(self.f)) {
                self.loops[number].level = level;
            }
        }
        self.place_loops();
        self.join_common_inputs();
        let mut groups: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for number in 0..self.loops.len() {
            groups.entry(self.leader(number)).or_default().push(number);
            for at in 0..self.loops[number].outputs.len() {
                let (level, output) = (self.loops[number].level, &self.loops[number].outputs[at]);
                let is_made = output.escapes
                    || output.readers.iter().any(|&reader| self.loops[reader].level != level);
                self.loops[number].outputs[at].is_made =
                    is_made || self.loops[number].outputs[at].readers.is_empty();
            }
        }
        let nodes = self.nodes.iter().enumerate().filter(|(_, (value, _))| !is_for(self.f, *value));
        let mut steps: Vec<_> = nodes
            .map(|(at, &(value, _))| ((self.ready[&value], false, at), Step::Node(value)))
            .collect();
        steps.extend(groups.into_iter().map(|(leader, members)| {
            ((self.loops[leader].level, true, leader), Step::Group(members))
        }));
        steps.sort_unstable_by_key(|&(key, _)| key);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    /// Raises each loop's level as far as it must go, and groups it with the streams that it reads.
    fn place_loops(&mut self) {
        let mut number = 0;
        for at in 0..self.nodes.len() {
            let (value, needs) = &self.nodes[at];
            let (value, mut level) =
                (*value, needs.iter().map(|needed| self.ready_at(*needed)).max().unwrap_or(0));
            if is_for(self.f, value) {
                level = self.place(number, level) + 1;
                number += 1;
            }
            self.ready.insert(value, level);
        }
    }

    fn ready_at(&self, value: Value) -> u32 {
        self.ready.get(&value).copied().unwrap_or(0)
    }

    fn place(&mut self, number: usize, earliest: u32) -> u32 {
        let (f, value) = (self.f, self.loops[number].value);
        let producer = |input: &Value| {
            self.streams
                .get(input)
                .map(|&(producer, output)| (producer, &self.loops[producer], output))
        };
        let readable_at = |input: &Value| {
            producer(input).map_or_else(|| self.ready_at(*input), |(_, producer, _)| producer.level)
        };
        let level = inputs(f, value)
            .iter()
            .map(readable_at)
            .fold(earliest.max(self.loops[number].level), u32::max);
        let fused = |input| producer(input).filter(|(_, producer, _)| producer.level == level);
        let domain_of = |input| {
            let (_, producer, output) = fused(input)?;
            producer.outputs[output]
                .stream
                .guard
                .map(|guard| (producer.value, guard))
                .or(producer.domain)
        };
        let domain = domain_of(&inputs(f, value)[0]);
        // After a filter, the index counts the rows that passed, which a fused loop does not know.
        let in_step = inputs(f, value).iter().all(|input| domain_of(input) == domain)
            && (domain.is_none() || !self.live.is_live(f.params(body(f, value))[1]));
        let leaders: BTreeSet<_> = inputs(f, value)
            .iter()
            .filter_map(fused)
            .map(|(producer, ..)| self.leader(producer))
            .collect();
        let mut size = 0;
        f.walk(body(f, value), &mut |node| {
            size += if is_for(f, node) { INNER_LOOP_SIZE } else { 1 }
        });
        let size = size.min(MAX_LOOP_SIZE);
        let manner = Manner::of(f, self.lineage, value);
        let agree =
            leaders.iter().try_fold(manner, |all, &leader| all.with(self.loops[leader].manner));
        let joins = in_step
            && agree.is_some()
            && (leaders.is_empty()
                || leaders.iter().map(|&leader| self.loops[leader].size).sum::<usize>() + size
                    <= MAX_GROUP_SIZE);
        let own = &mut self.loops[number];
        own.manner = manner;
        (own.leader, own.size, own.level, own.domain) =
            (number, size, level + u32::from(!joins), domain.filter(|_| joins));
        if let Some(manner) = agree.filter(|_| joins) {
            leaders.into_iter().for_each(|leader| self.join(leader, number, manner));
        }
        self.loops[number].level
    }

    /// All inputs of a loop are of one length, so loops that share one have the same rows. A loop
    /// that threads can share is not worth joining to one that they cannot.
    fn join_common_inputs(&mut self) {
        let mut last_readers = FxHashMap::default();
        for number in 0..self.loops.len() {
            for &input in inputs(self.f, self.loops[number].value) {
                let is_sequential = self.loops[self.leader(number)].manner.is_sequential;
                let key = (input, self.loops[number].level, is_sequential);
                if let Some(other) = last_readers.insert(key, number) {
                    let [a, b] = [other, number].map(|member| &self.loops[self.leader(member)]);
                    if a.size + b.size <= MAX_GROUP_SIZE
                        && let Some(manner) = a.manner.with(b.manner)
                    {
                        self.join(other, number, manner);
                    }
                }
            }
        }
    }

    fn leader(&self, mut number: usize) -> usize {
        while self.loops[number].leader != number {
            number = self.loops[number].leader;
        }
        number
    }

    fn join(&mut self, a: usize, b: usize, manner: Manner) {
        let (a, b) = (self.leader(a), self.leader(b));
        if a != b {
            self.loops[a.min(b)].size += self.loops[a.max(b)].size;
            self.loops[a.min(b)].manner = manner;
            self.loops[a.max(b)].leader = a.min(b);
        }
    }
}
