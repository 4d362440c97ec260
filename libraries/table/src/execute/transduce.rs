//! A transducer's rows as a stream, whose parts are stretches of its partitions. So what comes after
//! it gets each stretch's rows while they are in cache, and a limit stops it.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use spelter::Settings;

use super::comprehension::{Comprehension, Rows};
use super::kernel::Form;
use super::spill::Spilling;
use super::{Execution, Progress, Stage};
use crate::order::{self, Partitions, Roles, Stretch};
use crate::plan::Plan;
use crate::source::{Consumer, Limit, Part, Scan, Source, Statistics};
use crate::storage::{Batch, Job, Vector};
use crate::term::Term;
use crate::transducer::{self, Batches, Body, Feed, Kernel, Output, Strings, Transduce};
use crate::{DataType, Error, Field, Result};

/// A call of a kernel costs about as much as this many rows do.
const LEAST_KERNEL_ROWS: usize = 4096;
/// Small batches are handed on together, once they have this many rows at most.
const MOST_PENDING_ROWS: usize = 1 << 16;
const READER_STACK_BYTES: usize = 8 << 20;

/// What the parts of one run share.
struct Run {
    plan: Plan,
    call: Transduce,
    fields: Vec<Field>,
    /// Present for kernels.
    strings: Option<Strings>,
    unread: Mutex<Option<Input>>,
    /// The first error of any part, which stops the others.
    failure: OnceLock<Error>,
    tally: Mutex<Tally>,
    /// A profile's stages, and where among them this run's go.
    stages: Option<(Arc<Mutex<Vec<Stage>>>, usize)>,
    progress: Progress,
}

enum Input {
    Stretches(Vec<Stretch>),
    /// The one partition of a body that is not compiled, which is made as that asks for it.
    Flowing(Box<Comprehension>, Vec<(Term, Form)>),
}

#[derive(Default)]
struct Tally {
    partitions: usize,
    rows_in: usize,
    rows_out: usize,
    time: Duration,
    /// What a bulk-synchronous run says in place of the number of partitions.
    account: Option<String>,
    /// Those of a flowing input.
    stages: Vec<Stage>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Execution<'_> {
    pub(super) fn transduce(&self, plan: &Plan, call: &Transduce) -> Result<Rows> {
        let (input, settings) = (&plan.inputs()[0], self.settings);
        let rows = self.open(input, Vec::new())?;
        let (mut tally, mut strings) = (Tally::default(), None);
        let late = |term: &Term| (rows.body.own(term), Form::Late);
        let mut terms: Vec<_> = call.args.iter().map(late).collect();
        let is_kernel = matches!(call.body, Body::Kernels(_));
        let pulls = matches!(call.body, Body::Batches(..));
        let unread = if pulls && call.partition.is_empty() && call.order.is_empty() {
            Input::Flowing(Box::new(rows), terms)
        } else {
            // A kernel's strings become their ranks, so they can be no keys.
            let can_share = |it: &(Term, Form)| !is_kernel || *it.0.ty() != DataType::String;
            let mut position = |term: &Term| {
                let key = late(term);
                terms.iter().position(|it| *it == key && can_share(it)).unwrap_or_else(|| {
                    terms.push(key);
                    terms.len() - 1
                })
            };
            let roles = Roles {
                keys: call.partition.iter().map(|(_, key)| position(key)).collect(),
                order: call.order.iter().map(|key| (position(&key.term), key.clone())).collect(),
                args: (0..call.args.len()).collect(),
            };
            let (mut batch, began) = (self.gather(input, rows, terms)?, Instant::now());
            if let Body::Kernels(kernels) = &call.body {
                let (args, keys) = batch.columns.split_at_mut(call.args.len());
                strings = Some(Strings::rank(kernels, args, keys, settings)?);
            }
            tally.rows_in = if call.args.is_empty() { 0 } else { batch.len };
            let least_rows = if pulls { 1 } else { LEAST_KERNEL_ROWS };
            let stretches = order::stretches(batch, roles, least_rows, settings)?;
            tally.time = began.elapsed();
            Input::Stretches(stretches)
        };
        let fields =
            plan.columns().iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() });
        let run = Run {
            plan: plan.clone(),
            call: call.clone(),
            fields: fields.collect(),
            strings,
            unread: Mutex::new(Some(unread)),
            failure: OnceLock::new(),
            tally: Mutex::new(tally),
            stages: self.stages.as_ref().map(|stages| (stages.clone(), lock(stages).len())),
            progress: self.progress.clone(),
        };
        Ok(Rows::Scan(Arc::new(Results(Arc::new(run))), (0..plan.columns().len()).collect()))
    }
}

/// It is scanned once, for all its fields.
struct Results(Arc<Run>);

impl Source for Results {
    fn name(&self) -> String {
        self.0.call.transducer.name().into()
    }

    fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    fn rows(&self) -> u64 {
        lock(&self.0.tally).rows_in as u64
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, _: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        let mut settings = settings.clone();
        let stretches = match lock(&self.0.unread).take().expect("it is scanned once") {
            Input::Stretches(stretches) if self.0.call.transducer.is_exchanging() => {
                return Ok(Scan::Stream(vec![self.part(settings, |it| it.exchange(stretches))]));
            }
            Input::Stretches(stretches) => stretches,
            Input::Flowing(rows, terms) => {
                return Ok(Scan::Stream(vec![
                    self.part(settings, move |it| it.flow(*rows, &terms)),
                ]));
            }
        };
        settings.threads = (settings.threads / stretches.len().max(1)).max(1);
        let part = |stretch| self.part(settings.clone(), move |worker| worker.stretch(stretch));
        Ok(Scan::Stream(stretches.into_iter().map(part).collect()))
    }
}

impl Results {
    fn part(
        &self,
        settings: Settings,
        work: impl FnOnce(&mut Worker) -> Result<()> + Send + 'static,
    ) -> Part {
        let run = self.0.clone();
        Box::new(move |consume| {
            let (began, keys) = (Instant::now(), Batch::new(1, Vec::new()));
            let mut worker = Worker::new(&run, &settings, keys, consume);
            let outcome = worker.check().and_then(|()| work(&mut worker));
            let mut tally = lock(&run.tally);
            tally.time += began.elapsed().saturating_sub(worker.downstream);
            tally.rows_out += worker.handed_rows;
            match outcome {
                Err(error) if !worker.has_enough => Err(run.failure.get_or_init(|| error).clone()),
                _ => Ok(()),
            }
        })
    }
}

impl fmt::Debug for Results {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.call.transducer.fmt(out)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let Some((stages, at)) = &self.stages else { return };
        let Tally { partitions, rows_in, rows_out, time, account, stages: mut own } =
            std::mem::take(&mut *lock(&self.tally));
        let (name, plural) = (self.call.transducer.name(), if partitions == 1 { "" } else { "s" });
        let account = account.unwrap_or_else(|| format!("{partitions} partition{plural}"));
        let steps = vec![format!("run {name} on {account}")];
        let (plan, rows_in, rows_out) = (self.plan.clone(), rows_in as u64, rows_out as u64);
        own.push(Stage { plan, steps, rows_in, rows_out, time });
        lock(stages).splice(at..at, own);
    }
}

/// Runs one part, and hands its rows on.
struct Worker<'a, 'c> {
    run: &'a Run,
    settings: &'a Settings,
    /// A row for each of the part's partitions.
    keys: Batch,
    consume: &'a mut Consumer<'c>,
    /// Rows that wait, and the partition of each.
    pending: Vec<Batch>,
    numbers: Vec<i32>,
    held: Job,
    handed_rows: usize,
    downstream: Duration,
    has_enough: bool,
}

impl<'a, 'c> Worker<'a, 'c> {
    fn new(
        run: &'a Run,
        settings: &'a Settings,
        keys: Batch,
        consume: &'a mut Consumer<'c>,
    ) -> Self {
        let (pending, numbers, held) = (Vec::new(), Vec::new(), Job::new(settings));
        let (handed_rows, downstream, has_enough) = (0, Duration::ZERO, false);
        Worker {
            run,
            settings,
            keys,
            consume,
            pending,
            numbers,
            held,
            handed_rows,
            downstream,
            has_enough,
        }
    }

    /// Fails if there is no point in going on.
    fn check(&self) -> Result<()> {
        self.held.check_cancel()?;
        if self.has_enough {
            return Err(Error::fault("the query needs no more rows"));
        }
        self.run.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn stretch(&mut self, stretch: Stretch) -> Result<()> {
        let (run, settings) = (self.run, self.settings);
        let partitions = stretch.partitions(settings)?;
        self.keys = partitions.keys.clone();
        lock(&run.tally).partitions += self.keys.len;
        if let (Body::Kernels(kernels), Some(strings)) = (&run.call.body, &run.strings) {
            let (numbers, rows) =
                Kernel::run(kernels, &run.call.transducer, &partitions, strings, settings)?;
            return self.hand_on(numbers, rows);
        }
        let Partitions { rows, bounds, .. } = partitions;
        let bounds: &[i32] = bounds.as_slice().expect("bounds are i32");
        for (ends, number) in bounds.windows(2).zip(0..) {
            let own = rows.slice(ends[0] as usize, (ends[1] - ends[0]) as usize);
            match &run.call.body {
                Body::Whole(code) => self.keep(number, code(own, settings)?, false)?,
                _ => self.partition(number, Box::new([Ok(own)].into_iter()))?,
            }
        }
        self.flush()
    }

    /// Instances that send one another messages all run together.
    fn exchange(&mut self, stretches: Vec<Stretch>) -> Result<()> {
        let (Transduce { transducer, body, .. }, settings) = (&self.run.call, self.settings);
        let Some(partitions) = Partitions::of_all(stretches, settings)? else { return Ok(()) };
        self.keys = partitions.keys.clone();
        let exchanged = transducer::exchange(transducer, body, partitions, settings)?;
        lock(&self.run.tally).account = Some(exchanged.account);
        self.hand_on(exchanged.numbers.into(), exchanged.rows)
    }

    /// The input is pushed and the body pulls, so the input's query gets a thread of its own.
    fn flow(&mut self, rows: Comprehension, terms: &[(Term, Form)]) -> Result<()> {
        let (run, settings) = (self.run, self.settings);
        lock(&run.tally).partitions += 1;
        if terms.is_empty() {
            self.partition(0, Box::new(std::iter::empty()))?;
            return self.flush();
        }
        let (sender, receiver) = sync_channel(0);
        let read = move || {
            let (input, first_rows) = (&run.plan.inputs()[0], run.call.transducer.batch_rows);
            let (stages, progress) =
                (run.stages.as_ref().map(|_| Arc::default()), run.progress.clone());
            let execution =
                Execution { stages, progress, ..Execution::within(settings, Spilling::never()) };
            let outcome =
                execution.each_batch(input, rows, terms, Some(first_rows), &mut |batch| {
                    let rows = batch.len;
                    if sender.send(Ok(batch)).is_err() {
                        return Ok(ControlFlow::Break(()));
                    }
                    lock(&run.tally).rows_in += rows;
                    Ok(ControlFlow::Continue(()))
                });
            lock(&run.tally).stages = execution.into_stages();
            _ = outcome.map_err(|error| sender.send(Err(error)));
        };
        let pipe =
            Arc::new(Pipe { receiver: Mutex::new(Some(receiver)), failure: OnceLock::new() });
        std::thread::scope(|scope| {
            let reader = std::thread::Builder::new().stack_size(READER_STACK_BYTES);
            let refusal = |why| Error::fault(format!("cannot start a thread: {why}"));
            reader.spawn_scoped(scope, read).map_err(refusal)?;
            let own = pipe.clone();
            let outcome = self.partition(0, Box::new(std::iter::from_fn(move || own.next())));
            // The body may have kept its batches, which must not keep the reader waiting.
            lock(&pipe.receiver).take();
            // It may also have ignored an error among them.
            pipe.failure.get().cloned().map_or(outcome, Err)
        })?;
        self.flush()
    }

    fn partition(&mut self, number: i32, feed: Feed) -> Result<()> {
        let (Transduce { transducer, body, .. }, settings) = (&self.run.call, self.settings);
        let Body::Batches(code, _) = body else { unreachable!("kernels take whole stretches") };
        // A sort may have been dropped on its word, so no row goes on until its partition is checked.
        let is_held = !transducer.sorted_by.is_empty();
        let mut refusal = None;
        let mut take = |batch: Batch| {
            let outcome = self.keep(number, batch, is_held);
            outcome.inspect_err(|error| _ = refusal.get_or_insert_with(|| error.clone()))
        };
        let (batches, take) = (Batches::new(transducer, feed, settings), &mut take);
        let outcome = transducer::guarded(transducer.name(), || {
            code(batches, &mut Output { transducer, settings, take })
        });
        refusal.map_or(outcome, Err)?;
        if self.numbers.len() >= MOST_PENDING_ROWS { self.flush() } else { self.check() }
    }

    /// Rows wait until they are as many as went before, so a limit is met soon however slow they come.
    fn keep(&mut self, number: i32, batch: Batch, is_held: bool) -> Result<()> {
        self.check()?;
        if batch.is_empty() {
            return Ok(());
        }
        self.held.hold(batch.bytes())?;
        self.numbers.resize(self.numbers.len() + batch.len, number);
        self.pending.push(batch);
        let is_due = self.numbers.len() >= self.handed_rows.min(MOST_PENDING_ROWS);
        if is_due && !is_held { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return self.check();
        }
        let rows = Batch::concatenate(&std::mem::take(&mut self.pending), self.settings)?;
        self.held = Job::new(self.settings);
        let numbers = std::mem::take(&mut self.numbers);
        self.hand_on(numbers.into(), rows)
    }

    fn hand_on(&mut self, numbers: spelter::Column<'static>, rows: Batch) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let numbers = Arc::new(Vector::from_column(DataType::I32, numbers));
        self.check_order(&numbers, &rows)?;
        let (mut all, began) = (self.keys.take(&numbers), Instant::now());
        all.columns.extend(rows.columns);
        self.handed_rows += all.len;
        self.has_enough = (self.consume)(all)?.is_break();
        self.downstream += began.elapsed();
        self.check()
    }

    fn check_order(&self, numbers: &Arc<Vector>, rows: &Batch) -> Result<()> {
        let transducer = &self.run.call.transducer;
        let (mut keys, mut names) = (vec![(numbers.clone(), false)], Vec::new());
        let mut has_nulls = false;
        for &(at, descending) in &transducer.sorted_by {
            has_nulls |= rows.columns[at].validity(self.settings)?.is_some();
            keys.push((rows.columns[at].clone(), descending));
            let direction = if descending { " descending" } else { "" };
            names.push(format!("`{}`{direction}", transducer.outputs()[at].name));
        }
        if names.is_empty() || !has_nulls && order::is_in_order(keys, self.settings)? {
            return Ok(());
        }
        let what = if has_nulls { "a null there" } else { "them in another order" };
        let (name, names) = (transducer.name(), names.join(", "));
        Err(Error::fault(format!("`{name}` declares its rows sorted by {names}, but gave {what}")))
    }
}

/// The body's end of a flowing input.
struct Pipe {
    receiver: Mutex<Option<Receiver<Result<Batch>>>>,
    failure: OnceLock<Error>,
}

impl Pipe {
    fn next(&self) -> Option<Result<Batch>> {
        let batch = lock(&self.receiver).as_ref()?.recv().ok()?;
        Some(batch.inspect_err(|error| _ = self.failure.set(error.clone())))
    }
}
