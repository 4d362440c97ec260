//! The order of a comprehension's steps, and where its rows are packed between them.
//!
//! The filter that drops most of a sample for its cost goes first. One that may fault waits for all
//! that were written before it, so it meets no row that it would not have met.

use rustc_hash::FxHashSet;
use spelter::ir;

use super::blocks::{Blocks, limits};
use super::comprehension::{Body, Definition, Definitions, Probe, Step, membership, parts, walk};
use super::index::Slots;
use super::sample::{Passes, Sample};
use crate::Class;
use crate::storage::{Batch, Facts, Layout, ZONE_ROWS};
use crate::term::{Column, Op, Term};

/// Fewer rows than this run as written.
const SAMPLED_ROWS: usize = 8192;
/// More filters than this are not worth comparing.
const MAX_ORDERED: usize = 64;
/// Costs are in loads of a column in order.
const GATHER: f64 = 6.0;
const PACKING: f64 = 2.5;
const CHEAP_FILTERS: f64 = 5.0;
/// If fewer of the rows than this need a field, it is gathered. That leaves most of it unread.
const GATHERED_SHARE: f64 = 0.08;
/// About how many rows a block should come to, once each has met its matches.
const EXPANDED_ROWS: usize = 1 << 16;
/// About how many bytes of vectors or matrices a call should write for a block.
const WRITTEN_BYTES: usize = 1 << 18;
/// No run could get through more rows.
const MAX_ROWS: u64 = 1 << 46;

pub(super) struct Schedule {
    pub batches: Vec<Batch>,
    pub definitions: Definitions,
    pub position: Term,
    pub steps: Vec<Planned>,
    pub outputs: Vec<Term>,
    last: Arrival,
    /// Absent if it is one loop over one batch.
    pub blocks: Option<Blocks>,
    /// A bound on the rows that reach the outputs.
    pub most_rows: u64,
    /// Whether the first output is sorted, and no two blocks have one value of it.
    pub keeps_runs_whole: bool,
    /// The most rows that a block should have.
    pub block_rows: usize,
    /// Whether its one batch only stands for those that the kernel will be given.
    pub is_repeated: bool,
}

pub(super) struct Planned {
    pub step: Step,
    arrival: Arrival,
}

/// How rows come to a step, or to the outputs.
#[derive(Clone, Copy)]
struct Arrival {
    /// The part of the stored rows that does.
    share: f64,
    is_packed: bool,
}

/// A step that has no place yet.
struct Waiting {
    step: Step,
    /// The slots and matches that it reads.
    reads: Vec<Column>,
    /// The one of them that it is there to test or to bind.
    gives: Option<Column>,
    may_fault: bool,
    passes: Option<Passes>,
    cost: f64,
}

fn kernel_cost(f: &ir::Function) -> f64 {
    let mut cost = 0.0;
    f.walk(f.body(), &mut |value| {
        cost += match f.op(value) {
            ir::Op::Unary(op) => f64::from(op.cost()) / 3.0,
            ir::Op::Binary(op) => f64::from(op.cost()) / 3.0,
            ir::Op::Literal(_) | ir::Op::Struct | ir::Op::Field(_) => 0.0,
            ir::Op::Lookup => GATHER,
            ir::Op::Iterate(_) | ir::Op::For(_) => 8.0 * GATHER,
            _ => 0.2,
        };
    });
    cost
}

impl Schedule {
    /// `monoid_cost` is what the outputs cost once they are computed.
    pub fn new(body: Body, batches: Vec<Batch>, outputs: Vec<Term>, monoid_cost: f64) -> Schedule {
        let Body { definitions, steps, position, .. } = body;
        let (last, rows) = (
            Arrival { share: 1.0, is_packed: false },
            batches.iter().map(Batch::len).sum::<usize>(),
        );
        let mut schedule = Schedule {
            batches,
            definitions,
            position,
            steps: Vec::new(),
            outputs,
            last,
            blocks: None,
            most_rows: rows as u64,
            keeps_runs_whole: false,
            block_rows: ZONE_ROWS,
            is_repeated: false,
        };
        let runs = || {
            steps.iter().filter_map(|step| {
                if let Step::Expand { run, .. } = step { Some(run) } else { None }
            })
        };
        schedule.most_rows = runs().fold(schedule.most_rows, |rows, run| {
            rows.saturating_mul(run.longest as u64).min(MAX_ROWS)
        });
        let growth = runs().fold(1usize, |growth, run| growth.saturating_mul(run.usual.max(1)));
        let widest = schedule.definitions.iter().filter_map(|(column, definition)| {
            column.ty.as_tensor()?.width().filter(|_| matches!(definition, Definition::Call { .. }))
        });
        let most_rows = (WRITTEN_BYTES / widest.max().unwrap_or(1)).clamp(1, ZONE_ROWS);
        let block_rows = (EXPANDED_ROWS / growth).clamp(1, most_rows).next_power_of_two();
        let blocks =
            Blocks::of(&schedule.batches, &limits(steps.iter(), &schedule.definitions), block_rows);
        schedule.block_rows = block_rows;
        (schedule.steps, schedule.last.share) = schedule.ordered(steps);
        let has_phases = schedule.place_cuts(monoid_cost);
        schedule.blocks =
            (has_phases || blocks.skips_some || schedule.batches.len() > 1).then_some(blocks);
        schedule
    }

    /// Ends the blocks between runs of the first output, if that is sorted and its runs are short.
    pub fn keep_runs_whole(&mut self) {
        let key = match (self.definition(&self.outputs[0]), &self.batches[..]) {
            (Some(&Definition::Field(field)), [only]) => &only.columns[field],
            _ => return,
        };
        let is_word = key.facts.bounds.is_some()
            && super::index::has_words(key)
            && key.ty.class() == Class::Integer;
        if key.facts.is_sorted && is_word && key.len >= SAMPLED_ROWS && !self.expands() {
            let all =
                self.blocks.clone().unwrap_or_else(|| Blocks::of(&self.batches, &[], ZONE_ROWS));
            if let Some(blocks) = all.between_runs(key) {
                (self.blocks, self.keeps_runs_whole) = (Some(blocks), true);
            }
        }
    }

    /// Whether the first output is the number of its row, so that it rises and never repeats.
    pub fn numbers_its_rows(&self) -> bool {
        let is_position = matches!(self.definition(&self.outputs[0]), Some(Definition::Position));
        is_position && self.batches.len() == 1 && !self.expands()
    }

    /// Whether the steps are only filters, which cost so little beside the outputs that they may
    /// run again for each few of those.
    pub fn filters_are_cheap(&self) -> bool {
        let (mut cost, mut is_plain) = (0.0, !self.expands() && !self.last.is_packed);
        let terms = self.steps.iter().flat_map(|it| it.step.terms());
        walk(terms, &self.definitions, &mut FxHashSet::default(), |term| {
            is_plain &= matches!(self.definition(term), None | Some(Definition::Field(_)));
            cost += self.own_cost(term);
            true
        });
        is_plain
            && cost <= CHEAP_FILTERS
            && self.rows() >= SAMPLED_ROWS
            && self.outputs_are_fields()
    }

    fn outputs_are_fields(&self) -> bool {
        self.outputs.iter().all(|term| matches!(self.definition(term), Some(Definition::Field(_))))
    }

    fn expands(&self) -> bool {
        self.steps.iter().any(|it| matches!(it.step, Step::Expand { .. }))
    }

    /// About how many rows of a block reach the outputs. It is part of the code, so it is coarse.
    pub fn yield_of_a_block(&self) -> u32 {
        let rows = (self.last.share * ZONE_ROWS as f64) as u32;
        1 << ((2 * rows).max(1).ilog2() / 3 * 3)
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    fn definition(&self, term: &Term) -> Option<&Definition> {
        self.definitions.get(term.as_column()?)
    }

    fn terms_at(&self, at: usize) -> Vec<&Term> {
        self.steps
            .get(at)
            .map_or_else(|| self.outputs.iter().collect(), |it| it.step.terms().into_vec())
    }

    fn arrival(&self, at: usize) -> Arrival {
        self.steps.get(at).map_or(self.last, |planned| planned.arrival)
    }

    fn waiting(&self, step: Step) -> Waiting {
        let (mut reads, mut may_fault, mut cost) = (Vec::new(), false, 0.5);
        walk(step.terms(), &self.definitions, &mut FxHashSet::default(), |term| {
            let definition = self.definition(term);
            let is_given = matches!(
                definition,
                Some(Definition::Match | Definition::Probe(Probe::Slot { .. }))
            );
            reads.extend(term.as_column().filter(|_| is_given).cloned());
            may_fault |= term.may_fault()
                || matches!(definition, Some(Definition::Call { native, .. }) if native.may_fault() || native.is_volatile());
            cost += self.own_cost(term);
            true
        });
        let gives = match &step {
            Step::Filter { term, .. } => {
                self.slot_tested_by(term).and_then(Term::as_column).cloned()
            }
            Step::Expand { run, .. } => Some(run.position.clone()),
        };
        Waiting { step, reads, gives, may_fault, passes: None, cost }
    }

    /// The steps, and the share of the rows that passes them all.
    fn ordered(&self, steps: Vec<Step>) -> (Vec<Planned>, f64) {
        let mut waiting: Vec<Waiting> = steps.into_iter().map(|step| self.waiting(step)).collect();
        let is_sampled = self.rows() >= SAMPLED_ROWS && (1..=MAX_ORDERED).contains(&waiting.len());
        let mut sample = is_sampled.then(|| Sample::new(&self.batches, &self.definitions));
        let (mut planned, mut alive, mut share) = (Vec::new(), Passes::MAX, 1.0);
        while !waiting.is_empty() {
            // With few rows left, what a step does to the whole sample says more.
            let among = if alive.count_ones() >= 12 { alive } else { Passes::MAX };
            let rate = |it: &Waiting| {
                it.passes.map_or(1.0, |passes| {
                    (f64::from((passes & among).count_ones()) + 0.5)
                        / (f64::from(among.count_ones()) + 0.5)
                })
            };
            let mut best = (0, f64::MIN);
            for at in 0..if is_sampled { waiting.len() } else { 0 } {
                let (it, earlier) = (&waiting[at], &waiting[..at]);
                let must_wait = |other: &Waiting| {
                    it.may_fault
                        || other.gives.as_ref().is_some_and(|given| it.reads.contains(given))
                };
                if let (Some(sample), Step::Filter { .. }, false) =
                    (&mut sample, &it.step, earlier.iter().any(must_wait))
                {
                    let it = &mut waiting[at];
                    it.passes.get_or_insert_with(|| sample.passes(&it.step, Passes::MAX));
                    let gain = (1.0 - rate(it) + 0.001) / it.cost;
                    best = if gain > best.1 { (at, gain) } else { best };
                }
            }
            let next = waiting.remove(best.0);
            if !matches!(next.step, Step::Filter { is_optional: true, .. }) || rate(&next) <= 0.6 {
                let arrival = Arrival { share, is_packed: false };
                (share, alive) = (share * rate(&next), alive & next.passes.unwrap_or(alive));
                planned.push(Planned { step: next.step, arrival });
            }
        }
        (planned, share)
    }

    /// Says whether there is more than one phase.
    fn place_cuts(&mut self, monoid_cost: f64) -> bool {
        let (mut seen, mut packed_share, mut has_phases, mut cuts) =
            (FxHashSet::default(), 1.0, false, Vec::new());
        for at in 0..=self.steps.len() {
            let (mut cost, mut calls) =
                (if at == self.steps.len() { monoid_cost } else { 0.0 }, false);
            walk(self.terms_at(at), &self.definitions, &mut seen, |term| {
                let is_call = matches!(self.definition(term), Some(Definition::Call { .. }));
                (cost, calls) =
                    (cost + if is_call { 0.0 } else { self.own_cost(term) }, calls || is_call);
                true
            });
            let share = self.arrival(at).share;
            let density = share / packed_share;
            // To pack fields that are only listed is to list them twice.
            let only_lists =
                at == self.steps.len() && monoid_cost == 0.0 && self.outputs_are_fields();
            let is_packed = (1.0 - density) * cost > PACKING + 2.0 * density
                && !(only_lists && density >= GATHERED_SHARE)
                || density < GATHERED_SHARE / 2.0 && cost >= 1.0;
            let expands =
                matches!(self.steps.get(at), Some(Planned { step: Step::Expand { .. }, .. }));
            if is_packed || calls || expands {
                (packed_share, has_phases) = (share, true);
            }
            cuts.push(is_packed);
        }
        let arrivals = self.steps.iter_mut().map(|it| &mut it.arrival).chain([&mut self.last]);
        arrivals.zip(cuts).for_each(|(arrival, is_packed)| arrival.is_packed = is_packed);
        has_phases
    }

    /// Without that of its parts.
    fn own_cost(&self, term: &Term) -> f64 {
        let reads_string = term.args().iter().any(|arg| arg.ty().class() == Class::Bytes);
        match (self.definition(term), term.op()) {
            (Some(Definition::Field(_)), _) => 1.0,
            (Some(Definition::Fetched { vector, .. }), _) => match vector.len {
                ..=1 => 0.0,
                ..=64 if vector.ty.class() == Class::Bool => 0.5,
                _ => GATHER,
            },
            (Some(Definition::Probe(Probe::Slot { index, .. })), _) => match index.slots {
                Slots::Full { .. } | Slots::Bitmap { span: ..=64, .. } => 1.0,
                Slots::Bitmap { .. } => GATHER,
                Slots::Hashed(_) => 4.0 * GATHER,
            },
            (Some(Definition::Probe(Probe::Rank { .. }) | Definition::Part { .. }), _) => {
                2.5 * GATHER
            }
            (Some(Definition::Probe(Probe::Search { .. }) | Definition::Call { .. }), _) => {
                8.0 * GATHER
            }
            (Some(_), _) => 0.0,
            (_, Op::In(values)) => values.len() as f64 * if reads_string { GATHER } else { 0.2 },
            (_, Op::Compare(_) | Op::Same) if reads_string => 2.5 * GATHER,
            (_, Op::Unary(op)) => f64::from(op.cost()) / 3.0,
            (_, Op::Arithmetic(op) | Op::Bare(op) | Op::Floored(op)) => f64::from(op.cost()) / 3.0,
            (_, Op::Kernel(fragment)) => kernel_cost(fragment.function()),
            _ => 0.2,
        }
    }

    pub fn cuts_before(&self, at: usize) -> bool {
        self.arrival(at).is_packed
    }

    /// The calls that are first needed at this step, each after those that it needs.
    pub fn calls_before(&self, at: usize) -> Vec<Column> {
        let mut calls = Vec::new();
        if self.definitions.values().any(|it| matches!(it, Definition::Call { .. })) {
            let seen = &mut FxHashSet::default();
            walk((0..at).flat_map(|at| self.terms_at(at)), &self.definitions, seen, |_| true);
            self.terms_at(at).into_iter().for_each(|term| self.list_calls(term, seen, &mut calls));
        }
        calls
    }

    fn list_calls<'a>(
        &'a self,
        term: &'a Term,
        seen: &mut FxHashSet<&'a Term>,
        calls: &mut Vec<Column>,
    ) {
        if seen.insert(term) {
            spelter::ir::deeper(|| {
                parts(term, &self.definitions)
                    .into_iter()
                    .for_each(|it| self.list_calls(it, seen, calls))
            });
            calls.extend(
                term.as_column()
                    .filter(|_| matches!(self.definition(term), Some(Definition::Call { .. })))
                    .cloned(),
            );
        }
    }

    /// What a phase has to hand on to the steps from `at` on: what they need of what it knows, and
    /// if it `reads_in_order`, the fields that many of their rows will need.
    pub fn needed_from(
        &self,
        at: usize,
        is_known: &dyn Fn(&Term) -> bool,
        reads_in_order: bool,
    ) -> Vec<Term> {
        let (mut needed, mut seen, mut gathers) = (Vec::new(), FxHashSet::default(), false);
        for at in at..=self.steps.len() {
            let is_read_now = reads_in_order && self.arrival(at).share >= GATHERED_SHARE;
            walk(self.terms_at(at), &self.definitions, &mut seen, |term| {
                let is_field = matches!(self.definition(term), Some(Definition::Field(_)));
                let is_carried = is_known(term) || is_field && is_read_now;
                needed.extend(is_carried.then(|| term.clone()));
                gathers |= is_field && !is_carried;
                !is_carried
            });
        }
        needed.extend((gathers && !seen.contains(&self.position)).then(|| self.position.clone()));
        needed
    }

    /// The largest parts of a search's condition that are the same at each position.
    pub fn inputs_of(&self, condition: &Term, position: &Column) -> Vec<Term> {
        let is_fixed = |column: &Term| {
            let mut is_fixed = true;
            walk([column], &self.definitions, &mut FxHashSet::default(), |term| {
                is_fixed &= term.as_column() != Some(position);
                is_fixed
            });
            is_fixed && column.ty().class() != Class::Opaque
        };
        let mut inputs = Vec::new();
        condition.visit(&mut |part| {
            let is_input = is_fixed(part);
            inputs.extend(is_input.then(|| part.clone()));
            !is_input
        });
        inputs
    }

    pub fn slot_tested_by<'a>(&'a self, filter: &'a Term) -> Option<&'a Term> {
        membership(filter, &self.definitions).map(|(slot, ..)| slot)
    }

    /// Whether a field stays where it is, so that only its row is carried.
    pub fn is_read_late(&self, field: usize) -> bool {
        let layout = &self.batches[0].columns[field].layout;
        matches!(
            layout,
            Layout::Offsets { .. }
                | Layout::Even { .. }
                | Layout::Views { .. }
                | Layout::Spans { .. }
                | Layout::Opaque(_)
        )
    }

    /// What still holds of a stored field's order, in the rows that reach the outputs.
    pub fn order_facts(&self, output: &Term) -> Facts {
        let (is_sorted, is_unique) = match (self.definition(output), &self.batches[..]) {
            (Some(&Definition::Field(field)), [only]) => {
                (only.columns[field].facts.is_sorted, only.columns[field].facts.is_unique)
            }
            _ => (false, false),
        };
        Facts { is_sorted, is_unique: is_unique && !self.expands(), ..Facts::default() }
    }

    /// A line for each step, for `explain`.
    pub fn describe(&self) -> Vec<String> {
        let pack = |at| {
            self.cuts_before(at)
                .then(|| format!("pack about {:.1}% of the rows", 100.0 * self.arrival(at).share))
        };
        let step = |step: &Step| match step {
            Step::Expand { run, .. } => format!("meet each match, about {}", run.usual),
            Step::Filter { term, is_optional } => match membership(term, &self.definitions) {
                Some((_, index, keys)) => {
                    let keys: Vec<_> = keys.iter().map(Term::to_string).collect();
                    let verb = if *is_optional { "sift by" } else { "find" };
                    format!(
                        "{verb} ({}) in {} of {} keys",
                        keys.join(", "),
                        index.describe(),
                        index.distinct
                    )
                }
                None => format!("filter {term}"),
            },
        };
        let skipped = self
            .blocks
            .iter()
            .filter(|it| it.skips_some)
            .map(|it| format!("read only {} rows", it.lengths.iter().sum::<i64>()));
        let steps = (0..=self.steps.len())
            .flat_map(|at| pack(at).into_iter().chain(self.steps.get(at).map(|it| step(&it.step))));
        skipped.chain(steps).collect()
    }
}
