//! The active vertices, and the one loop that pushes along their edges.
//!
//! That loop runs round after round with no return to the host, and touches only the frontier and its
//! edges. It stops when they are so many that all threads had better pull, which is up to the caller.

use spelter::{Column, Literal, Scalar, Settings};
use spelter_table::series::{Code, Room, Series};
use spelter_table::storage::Job;

use super::edges::{degrees, most_edges, with_edges};
use super::procedure::procedure;
use crate::{Pattern, Result};

/// So many edges are pushed in the time that a pull takes to start.
pub(super) const FEW_EDGES: usize = 1 << 12;

/// A script's line that makes the vertex `to` active in the next round.
pub(super) const ENQUEUE: &str = "queue[end] = i32(to) \n end += 1L";

/// The scripts of one round. The frontier is the `count` vertices of `queue` from `first` on, and
/// the next one lies from `next` up to `end`.
#[derive(Default)]
pub(super) struct Round<'a> {
    /// It may take vertices out of the frontier.
    pub before: &'a str,
    /// For each vertex `from` of the frontier.
    pub leaving: &'a str,
    /// For each of its edges, which is `at` a position and leads `to` a vertex.
    pub along: &'a str,
    pub after: &'a str,
    /// That pays only if `along` is very short.
    pub is_unrolled: bool,
}

/// When pushing stops, short of an empty frontier.
pub(super) struct Until {
    pub round: u64,
    /// See [`Frontier::spent`].
    pub spent: i64,
    /// When the frontier has more edges than this, less the `i64` `discount(spent)`.
    pub edges: usize,
    pub discount: Series,
}

impl Default for Until {
    fn default() -> Until {
        let edges = i64::MAX as usize;
        Until { round: u64::MAX, spent: i64::MAX, edges, discount: series!("0L") }
    }
}

pub(super) struct Frontier<'a> {
    pattern: &'a Pattern,
    /// Two halves, for this round and the next.
    queue: Room,
    first: i64,
    /// The edges from its vertices, or 0 if they were too few to count.
    pub edges: i64,
    pub count: usize,
    /// How many rounds have run.
    pub round: u64,
    /// The vertices of all rounds so far, the edges that were counted, and what scripts have added.
    pub spent: i64,
}

impl Round<'_> {
    /// The text for [`Frontier::push`].
    pub fn text(&self) -> String {
        let Round { before, leaving, along, after, is_unrolled } = self;
        let copies = if *is_unrolled { 4 } else { 1 };
        let script = format!(
            "while count > 0L & round < last_round & spent < budget & edges <= most - discount(spent) {{
                let next = vertices + 1L - first
                let end = next
                spent += count + edges
                {before}
                for k in first .. first + count {{
                    let from = i64(queue[k])
                    {leaving}
                    for at in start(from) .. start(from + 1L) unrolled {copies} {{
                        let to = target(at)
                        {along}
                    }}
                }}
                {after}
                first = next
                count = end - next
                round += 1L
                # Edges are counted only if they may be too many, which in a mesh they never are.
                edges = 0L
                if count * most_edges > most - discount(spent) {{
                    for k in first .. end {{
                        edges += degree(i64(queue[k]))
                    }}
                }}
            }}"
        );
        procedure(&script, &["first", "count", "edges", "round", "spent"])
    }
}

impl<'a> Frontier<'a> {
    /// # Safety
    /// As for [`Self::replace`]. The pattern is square.
    pub unsafe fn new(
        pattern: &'a Pattern,
        active: &Series,
        job: &Job,
        settings: &Settings,
    ) -> Result<Frontier<'a>> {
        let queue = Room::new(Scalar::I32, 2 * (pattern.rows() + 1), job)?;
        let mut frontier =
            Frontier { pattern, queue, first: 0, edges: 0, count: 0, round: 0, spent: 0 };
        // SAFETY: by this function's contract.
        unsafe { frontier.add(active, settings) }?;
        Ok(frontier)
    }

    /// # Safety
    /// `source` is a vertex, and the pattern is square.
    pub unsafe fn at(
        pattern: &'a Pattern,
        source: usize,
        job: &Job,
        settings: &Settings,
    ) -> Result<Frontier<'a>> {
        // SAFETY: by this function's contract.
        unsafe { Frontier::new(pattern, &Column::from(vec![source as i32]).into(), job, settings) }
    }

    /// From now on it pushes along the edges of another graph on the same vertices.
    pub fn move_to(&mut self, pattern: &'a Pattern) {
        assert_eq!([pattern.rows(), pattern.columns()], [self.pattern.rows(); 2]);
        self.pattern = pattern;
    }

    /// Runs the code of a [`Round`].
    ///
    /// # Safety
    /// Its scripts leave only vertices in the next frontier, none twice, and write the queue only
    /// there, just past its end, and in this frontier. They keep the contracts of all else that
    /// the code has, and that of [`with_edges`].
    pub unsafe fn push(&mut self, rounds: Code, until: &Until, settings: &Settings) -> Result<()> {
        // SAFETY: by this function's contract.
        let code =
            unsafe { with_edges(rounds, self.pattern).with("queue", &self.queue.in_place()) };
        let [first, count, edges, round, spent] = code
            .with("first", &self.first)
            .with("count", &self.count)
            .with("edges", &self.edges)
            .with("round", &(self.round as i64))
            .with("spent", &self.spent)
            .with("most_edges", &most_edges(self.pattern, settings)?)
            .with("last_round", &(until.round.min(i64::MAX as u64) as i64))
            .with("budget", &until.spent)
            .with("most", &until.edges)
            .with("discount", &until.discount)
            .fields(settings)?
            .map(|it| it.number());
        (self.first, self.edges, self.spent) = (first, edges, spent);
        (self.count, self.round) = (count as usize, round as u64);
        Ok(())
    }

    /// Ends a round that the caller ran by other means, after which the vertices of these lists are active.
    ///
    /// # Safety
    /// The lists are stored `i32` vertices, none twice among them.
    pub unsafe fn replace(&mut self, lists: &[Series], settings: &Settings) -> Result<()> {
        self.spent += self.edges + self.count as i64;
        (self.round, self.count, self.edges) = (self.round + 1, 0, 0);
        // SAFETY: by this function's contract.
        lists.iter().try_for_each(|list| unsafe { self.add(list, settings) })
    }

    /// # Safety
    /// The list is stored `i32` vertices, none twice and none in the frontier.
    unsafe fn add(&mut self, list: &Series, settings: &Settings) -> Result<()> {
        let text = "let out = for(list, {vecmerger[i32, last](queue), merger[i64, +]}, |b, i, own|
                {merge(b.$0, {end + i, own}), merge(b.$1, degree(i64(own)))});
            {result(out.$1), len(result(out.$0))}";
        // SAFETY: by this function's contract they fit in the frontier's half, and each has a place.
        let queue = unsafe { self.queue.in_place() };
        let (end, degree) = (self.first + self.count as i64, degrees(self.pattern));
        let [edges] = code!(text, list = list.whole(), queue, end, degree).fields(settings)?;
        (self.count, self.edges) = (self.count + list.len(), self.edges + edges.number());
        Ok(())
    }

    /// Stores `value` at each of its vertices.
    ///
    /// # Safety
    /// `array` has an element of the value's type for each vertex, and nothing else uses it meanwhile.
    pub unsafe fn mark(&self, array: &Room, value: Literal, settings: &Settings) -> Result<()> {
        let text = "len(result(for(rangeiter(first, first + count, 1L), vecmerger[?, last](array), |b, n, k|
            merge(b, {i64(lookup(queue, k)), value}))))";
        // SAFETY: by this function's contract, and the frontier has no vertex twice.
        let (array, queue) = unsafe { (array.in_place(), self.queue.trusted()) };
        code!(text, array, queue, value, first = self.first, count = self.count)
            .vector(settings)
            .map(drop)
    }
}
