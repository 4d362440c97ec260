//! A stage on several threads: what each piece's builders are, and how they are joined afterwards.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::deal::{Pieces, Shares};
use super::ordered::{Output, Writer};
use super::relay::Relay;
use super::vecmerger::filled;
use super::{BuilderPlan, Call, Combiner, Combining, Growth, Words};
use crate::context::OwnedTable;
use crate::heap::copy_rows;
use crate::table::{Table, TableType};
use crate::workers::{share, wait_until};
use crate::{Context, FaultRecord, Heap, OutOfMemory, Status};

/// Copying or combining fewer rows than this is not worth a thread.
const JOIN_GRAIN: u64 = 1 << 16;

/// How the pieces share one builder.
enum Sharing<'a> {
    /// Each piece merges from the identity.
    Merger,
    /// Each piece writes its own window of the output, this many rows for each of its own.
    Window(u64),
    Ordered(Output<'a>),
    /// Each thread fills one appender again and again, and sets each piece's rows aside until they
    /// can be concatenated.
    Gathered(&'a [u64]),
    /// Each share merges into its own copy, except the first, which has the original.
    Copied(&'a [u64], &'a Combining),
    /// All pieces write the one vector.
    Shared,
    /// Each share has its own table, except the first.
    Table,
}

struct Job<'a> {
    call: &'a Call<'a>,
    initial: &'a [u64],
    sharings: Vec<Sharing<'a>>,
    shares: Shares,
    /// Whether a thread takes a share whole, so that its copies always get the same rows.
    whole_shares: bool,
    relay: Option<Relay>,
    failed: AtomicBool,
}

/// What one thread did.
struct Report<'run> {
    /// Each piece, with its final state in `states`.
    pieces: Vec<usize>,
    states: Vec<u64>,
    /// The number of each share that has copies, and a state that holds them.
    copies: Vec<(usize, Words)>,
    heap: Heap<'run>,
    /// Holds what is not needed once the builders are joined.
    scratch: Heap<'run>,
    tables: Vec<OwnedTable<'run>>,
    lanes_used: u64,
    fault: Option<Box<(Status, FaultRecord)>>,
}

/// Gives the number of threads that worked.
pub(super) fn run(
    call: &Call,
    context: &mut Context,
    state: &mut [u64],
    reserved: &[bool],
    threads: usize,
) -> Result<usize, Status> {
    let initial = Words::from_slice(state);
    let job = Job::new(call, &initial, reserved, threads);
    let (run, streams, reports) =
        (context.run, context.streams, Mutex::new(Vec::with_capacity(threads)));
    share(threads, &|seat| {
        let mut context = Context::new(run);
        context.streams = streams;
        let report = run.with_stack(|| job.work(seat, context));
        reports.lock().unwrap_or_else(PoisonError::into_inner).push(report);
    });
    let mut reports: Vec<Report> = reports.into_inner().unwrap_or_else(PoisonError::into_inner);
    let workers = reports.iter().filter(|report| !report.pieces.is_empty()).count();
    run.threads_used.fetch_max(workers, Ordering::Relaxed);
    if let Some(fault) = reports.iter().find_map(|report| report.fault.as_deref()) {
        context.fault = fault.1;
        return Err(fault.0);
    }
    context.tables.extend(reports.iter_mut().flat_map(|report| report.tables.drain(..)));
    job.join(context, state, &reports, threads)?;
    for report in reports {
        context.lanes_used |= report.lanes_used;
        context.heap.adopt(report.heap);
    }
    Ok(workers)
}

impl<'a> Job<'a> {
    fn new(call: &'a Call, initial: &'a [u64], reserved: &[bool], threads: usize) -> Job<'a> {
        let whole_shares = call.needs_whole_shares();
        let (pieces, piece_rows) = (call.pieces.count(), call.pieces.rows_of(0).end);
        let sharings = call.builders().zip(reserved).map(|((plan, words), &reserved)| match plan {
            BuilderPlan::Merger { .. } => Sharing::Merger,
            BuilderPlan::Appender { growth: Growth::Exactly(each), .. } => Sharing::Window(*each),
            BuilderPlan::Appender { widths, growth: Growth::AtMost(each) }
                if reserved && !whole_shares =>
            {
                Sharing::Ordered(Output::new(&initial[words], widths, pieces, piece_rows * each))
            }
            BuilderPlan::Appender { widths, .. } => Sharing::Gathered(widths),
            BuilderPlan::VecMerger { widths, combining } => Sharing::Copied(widths, combining),
            BuilderPlan::Shared { .. } => Sharing::Shared,
            BuilderPlan::Table => Sharing::Table,
        });
        let sharings: Vec<_> = sharings.collect();
        let in_order = sharings.iter().any(|sharing| matches!(sharing, Sharing::Ordered(_)));
        let relay = call.stage.is_scan.then(|| Relay::new(initial));
        let shares = Shares::new(pieces, if in_order || relay.is_some() { 1 } else { threads });
        Job { call, initial, sharings, shares, whole_shares, relay, failed: AtomicBool::new(false) }
    }

    fn builders(&self) -> impl Iterator<Item = (&Sharing<'a>, std::ops::Range<usize>)> {
        self.sharings.iter().zip(self.call.builders().map(|(_, words)| words))
    }

    fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    fn work<'run>(&self, seat: usize, mut context: Context<'run>) -> Report<'run> {
        let heap = || Heap::new(&context.run.budget);
        let mut report = Report {
            pieces: Vec::new(),
            states: Vec::new(),
            copies: Vec::new(),
            heap: heap(),
            scratch: heap(),
            tables: Vec::new(),
            lanes_used: 0,
            fault: None,
        };
        if let Err(status) = self.take_pieces(seat, &mut context, &mut report) {
            self.failed.store(true, Ordering::Relaxed);
            report.fault = Some(Box::new((status, context.fault)));
        }
        // Another thread will read what this one's tables have set aside.
        crate::cache::end_streaming();
        Report {
            heap: context.heap,
            tables: context.tables,
            lanes_used: context.lanes_used,
            ..report
        }
    }

    fn take_pieces(
        &self,
        seat: usize,
        context: &mut Context,
        report: &mut Report,
    ) -> Result<(), Status> {
        let ordered = self.builders().filter_map(|(sharing, words)| match sharing {
            Sharing::Ordered(output) => Some((Writer::new(output, context.streams != 0), words)),
            _ => None,
        });
        let mut writers: Vec<_> = ordered.collect();
        let (mut state, mut current_share) = (Words::new(), None);
        loop {
            wait_until(|| {
                self.has_failed() || writers.iter_mut().all(|(writer, _)| writer.has_room())
            });
            let taken = match self.whole_shares {
                true => self.shares.take_share(seat),
                false => self.shares.take_piece(seat).map(|piece| (seat, piece..piece + 1)),
            };
            let Some((share, pieces)) = taken.filter(|_| !self.has_failed()) else { break };
            if current_share.replace(share) != Some(share) {
                state = self.begin_share(share, context, report)?;
            }
            for piece in pieces.take_while(|_| !self.has_failed()) {
                self.begin_piece(piece, &mut state);
                for (writer, words) in &mut writers {
                    context.record(writer.begin(
                        piece,
                        &mut state[words.clone()],
                        &mut report.scratch,
                    ))?;
                }
                let before;
                if let Some(relay) = &self.relay {
                    before =
                        relay.pass(self.call, context, &mut state, piece, || self.has_failed())?;
                    let Some(before) = &before else { return Ok(()) };
                    context.scan_start = before.as_ptr().expose_provenance();
                }
                let given = state.clone();
                self.call.kernel(context, &mut state, self.call.pieces.rows_of(piece))?;
                for (sharing, words) in self.builders() {
                    let has_room = matches!(sharing, Sharing::Window(_) | Sharing::Ordered(_));
                    assert!(
                        !has_room || state[words.start] == given[words.start],
                        "a piece outgrew its bound"
                    );
                }
                writers
                    .iter_mut()
                    .for_each(|(writer, words)| writer.end(piece, &state[words.clone()]));
                report.pieces.push(piece);
                context.record(self.set_aside(&state, report))?;
            }
        }
        wait_until(|| {
            self.has_failed() || writers.iter_mut().all(|(writer, _)| writer.is_flushed())
        });
        Ok(())
    }

    fn begin_share(
        &self,
        share: usize,
        context: &mut Context,
        report: &mut Report,
    ) -> Result<Words, Status> {
        let mut state = Words::from_slice(self.initial);
        for (sharing, words) in self.builders() {
            let (own, identities) = (&mut state[words.clone()], &self.call.identities[words]);
            match sharing {
                Sharing::Gathered(_) => own.fill(0),
                Sharing::Copied(widths, _) if share > 0 => {
                    for (column, &width) in (1..).zip(*widths) {
                        own[column] = context.record(filled(
                            &mut report.scratch,
                            own[0],
                            width,
                            identities[column],
                        ))?;
                    }
                }
                Sharing::Table if share > 0 => {
                    // SAFETY: a table's identity is the address of its type, which the plan keeps.
                    let mut table =
                        Table::new(context, unsafe { &*(identities[0] as *const TableType) })?;
                    table.expected_rows = self.call.expected_rows();
                    context.tables.push(OwnedTable::new(table));
                    own[0] = context.tables[context.tables.len() - 1].address();
                }
                _ => {}
            }
        }
        if share > 0 {
            report.copies.push((share, state.clone()));
        }
        Ok(state)
    }

    fn begin_piece(&self, piece: usize, state: &mut [u64]) {
        self.call.clear_mergers(state);
        for (sharing, words) in self.builders() {
            let length = words.start + 1;
            match sharing {
                Sharing::Window(each) => {
                    state[length] =
                        self.initial[length] + self.call.pieces.rows_of(piece).start * each
                }
                Sharing::Gathered(_) => state[length] = 0,
                _ => {}
            }
        }
    }

    fn set_aside(&self, state: &[u64], report: &mut Report) -> Result<(), OutOfMemory> {
        let mut kept = Words::from_slice(state);
        for (sharing, words) in self.builders() {
            if let Sharing::Gathered(widths) = sharing {
                // SAFETY: an appender's words, less the first, are those of a live vector.
                unsafe { report.scratch.copy(&mut kept[words][1..], widths) }?;
            }
        }
        report.states.extend(kept);
        Ok(())
    }

    fn join(
        &self,
        context: &mut Context,
        state: &mut [u64],
        reports: &[Report],
        threads: usize,
    ) -> Result<(), Status> {
        let mut states: Vec<&[u64]> = vec![&[]; self.call.pieces.count()];
        for report in reports {
            for (&piece, words) in report.pieces.iter().zip(report.states.chunks(state.len())) {
                states[piece] = words;
            }
        }
        states.iter().try_for_each(|piece| self.call.combine_mergers(context, state, piece))?;
        let mut copies: Vec<_> = reports.iter().flat_map(|report| &report.copies).collect();
        copies.sort_unstable_by_key(|(share, _)| share);
        for (sharing, words) in self.builders() {
            let own = &mut state[words.clone()];
            let mut later = copies.iter().map(|(_, copy)| &copy[words.clone()]);
            match sharing {
                Sharing::Merger | Sharing::Shared => {}
                Sharing::Window(each) => own[1] += self.call.pieces.rows() * each,
                Sharing::Ordered(output) => own[1] += output.added(),
                Sharing::Gathered(widths) => {
                    let parts: Vec<_> = states.iter().map(|piece| &piece[words.clone()]).collect();
                    let outcome = concatenate(&mut context.heap, own, widths, &parts, threads);
                    context.record(outcome)?;
                }
                Sharing::Copied(_, Combining::Precompiled(combiners)) => {
                    combine_copies(own, combiners, &later.collect::<Vec<_>>(), threads);
                }
                Sharing::Copied(_, Combining::Generated(function)) => {
                    later.try_for_each(|copy| self.call.combine(context, *function, own, copy))?;
                }
                Sharing::Table => later.try_for_each(|table| {
                    let later = context.take_table(table[0]);
                    // SAFETY: this is the word of a live table, which no other thread has any more.
                    unsafe { &mut *(own[0] as *mut Table) }.absorb(context, later)
                })?,
            }
        }
        Ok(())
    }
}

fn concatenate(
    heap: &mut Heap,
    appender: &mut [u64],
    widths: &[u64],
    parts: &[&[u64]],
    threads: usize,
) -> Result<(), OutOfMemory> {
    let mut starts = vec![appender[1]];
    parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part[1]));
    let added = starts[parts.len()] - starts[0];
    // SAFETY: these are the words of a live appender.
    unsafe { heap.reserve(appender, widths, added) }?;
    for_each_index(parts.len(), threads.min((added / JOIN_GRAIN) as usize), |index| {
        for ((&from, &to), &width) in parts[index][2..].iter().zip(&appender[2..]).zip(widths) {
            // SAFETY: there is room for all parts, and each has its own rows.
            unsafe { copy_rows(from, to + starts[index] * width, parts[index][1], width) };
        }
    });
    appender[1] += added;
    Ok(())
}

fn combine_copies(original: &[u64], combiners: &[Combiner], copies: &[&[u64]], threads: usize) {
    let stretches = Pieces::new(original[0], JOIN_GRAIN, false);
    for_each_index(stretches.count(), threads.min(stretches.count()), |stretch| {
        for copy in copies {
            for ((&into, &from), combiner) in original[1..].iter().zip(&copy[1..]).zip(combiners) {
                // SAFETY: a copy is as long as the original, and each stretch goes to one thread.
                unsafe { combiner.combine(into, from, stretches.rows_of(stretch)) };
            }
        }
    });
}

fn for_each_index(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let shares = Shares::new(count, threads.max(1));
    share(threads, &|seat| std::iter::from_fn(|| shares.take_piece(seat)).for_each(&work));
}
