//! Evaluation: when a graph is run, and how its handles get their values.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use spelter::{Device, Settings};

use crate::context::{is_recording, record, run_with, with_current_settings};
use crate::memory::{c_strides, is_distinct, same_layout};
use crate::node::{Node, Op, State};
use crate::numpy::direct;
use crate::plan::{Graph, Item, Outcome, Plan, plan};
use crate::rows::supply;
use crate::{Array, Cause, Error, Report, Result, Shape, current_label, residence, with_settings};

/// The weight at which a graph is cut: about its number of operations.
const BUDGET: u32 = 1200;
/// A graph that was never cut is evaluated in parts if it has more items than this.
const MAX_ITEMS: usize = 5 * BUDGET as usize;

/// The most arrays that one plan is asked for.
const MAX_RESULTS: usize = 128;

type Write<'w> = (&'w Arc<Node>, &'w Arc<Node>);

/// Computes the arrays in one plan. Each then remembers its value.
pub fn evaluate(arrays: &[&Array]) -> Result<()> {
    evaluate_for(Cause::Needed, arrays, &[])
}

/// As [`evaluate`], and then each `(value, destination)` has the value written over the elements of
/// the destination, an evaluated array of the same shape and type. All values are those from before
/// any write, and a later write wins. An output or a value may be left in a destination's memory
/// only if it is that destination's value; check [`Array::raw`].
///
/// # Safety
/// The destinations are writable, and nothing else uses them during the call. No handle that reads
/// their memory, other than `outputs` and the values, is used afterwards as if it had not changed.
pub unsafe fn evaluate_into(outputs: &[&Array], writes: &[(&Array, &Array)]) -> Result<()> {
    crate::elements_may_change();
    let mut pending: Vec<(Array, &Array)> = Vec::new();
    for &(value, destination) in writes {
        let (raw, shape) = (destination.stored()?, destination.shape()?);
        if value.shape()? != shape || value.dtype() != destination.dtype() {
            return Err(Error::Value(format!("cannot write an {value:?} over an {destination:?}")));
        }
        if !is_distinct(shape, &raw.strides) {
            return Err(Error::Unsupported("writing to an array that overlaps itself".into()));
        }
        // Only an item that is still to be computed can be computed into place.
        let is_taken = value.raw().is_some() || pending.iter().any(|(other, _)| other.is(value));
        pending.push((
            if is_taken { copy_for(value, destination)? } else { value.clone() },
            destination,
        ));
    }
    let overlap = |a: &Array, b: &Array| {
        let (a, b) = (a.bytes().as_ptr_range(), b.bytes().as_ptr_range());
        a.start < b.end && b.start < a.end
    };
    let are_apart =
        (0..writes.len()).all(|at| writes[..at].iter().all(|it| !overlap(it.1, writes[at].1)));
    let mut unchanged =
        writes.iter().map(|&(value, destination)| are_apart && is_in(value, destination));
    pending.retain(|(_, destination)| {
        !unchanged.next().unwrap_or(false) && !destination.bytes().is_empty()
    });
    let wanted: Vec<&Array> =
        outputs.iter().copied().chain(pending.iter().map(|it| &it.0)).collect();
    // A GPU copies back all from an array's first element to its last, and the gaps are not ours.
    let is_for_gpu = residence::is_for_gpu(&wanted)?;
    let is_kept_from_gpu = |destination: &Array| is_for_gpu && !is_dense(destination);
    let direct: Vec<Write> = pending
        .iter()
        .filter(|it| are_apart && !is_kept_from_gpu(it.1))
        .map(|it| (&it.0.node, it.1.known().expect("it is stored")))
        .collect();
    evaluate_for(Cause::Needed, &wanted, &direct)?;
    for (value, destination) in
        pending.iter().filter(|(value, destination)| !is_in(value, destination))
    {
        let mut settings = with_current_settings(Settings::clone)?;
        let mut source = value.clone();
        if is_kept_from_gpu(destination) {
            (source, settings.device) = (value.to_device(Device::Cpu)?, Device::Cpu);
        }
        let copy = copy_for(&source, destination)?;
        with_settings(&settings, || {
            evaluate_for(Cause::Needed, &[&copy], &[(&copy.node, destination.sized()?)])
        })?;
        assert!(is_in(&copy, destination), "a copy of other memory can always be made in place");
    }
    // A GPU's copies that were made meanwhile may be from before a write.
    crate::elements_may_change();
    Ok(())
}

/// Whether an evaluated array fills its memory, upwards from its first element.
fn is_dense(array: &Array) -> bool {
    let starts_first = array.raw().is_some_and(|raw| raw.address == array.bytes().as_ptr().addr());
    starts_first && array.bytes().len() == array.node.size() * array.dtype().bytes()
}

fn is_in(value: &Array, destination: &Array) -> bool {
    let shape = destination.known_shape().unwrap_or_default();
    (value.raw().zip(destination.raw()))
        .is_some_and(|(a, b)| a.address == b.address && same_layout(shape, &a.strides, &b.strides))
}

fn copy_for<'a>(value: &Array<'a>, destination: &Array) -> Result<Array<'a>> {
    let (strides, mut order) =
        (&destination.stored()?.strides, (0..value.ndim()).collect::<Shape>());
    order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs()));
    value.lazy_copy(&order)
}

/// What [`evaluate`] would do. It compiles, but runs nothing other than dense matrix products
/// and what suppliers are asked for.
pub fn explain(arrays: &[&Array]) -> Result<Report> {
    supply(arrays)?;
    let wanted: Vec<_> =
        arrays.iter().filter(|array| array.raw().is_none()).map(|array| &array.node).collect();
    with_current_settings(|settings| {
        let (began, graph) = (Instant::now(), listed(&wanted, &[], true, settings)?);
        let settings = &*settings_for(&graph, settings);
        let plan = plan(&graph, settings)?;
        let (compile_time, steps) = (began.elapsed(), plan.describe(&graph, settings));
        Ok(Report { cause: Cause::Needed, label: current_label(), compile_time, steps })
    })?
}

impl Array<'_> {
    /// Evaluates it if its graph has reached the budget. A long loop should call this on each new
    /// array: cuts then fall at the same place in its body, so kernels are reused.
    #[inline]
    pub fn cut_if_large(&self) -> Result<()> {
        if self.node.growth.weight < BUDGET { Ok(()) } else { self.cut() }
    }

    fn cut(&self) -> Result<()> {
        thread_local! {
            static LAST_OUTLINE: Cell<Option<u32>> = const { Cell::new(None) };
        }
        let growth = self.node.growth;
        // Neither is worth storing as it is, and what is made from it will be cut.
        let is_poor_place =
            matches!(self.node.op, Op::View(_) | Op::Selected) || self.node.is_of_supplied_rows();
        let is_usual_place = LAST_OUTLINE.get().is_none_or(|last| last == growth.outline);
        if (is_usual_place && !is_poor_place)
            || growth.weight >= BUDGET * (3 + u32::from(is_poor_place)) / 2
        {
            LAST_OUTLINE.set(Some(growth.outline));
            evaluate_for(Cause::Budget, &[self], &[])?;
        }
        Ok(())
    }
}

fn evaluate_for(cause: Cause, arrays: &[&Array], writes: &[Write]) -> Result<()> {
    if arrays.iter().any(|array| array.node.may_wait()) {
        supply(arrays)?;
    }
    let (first, arrays) =
        arrays.split_at(arrays.len().saturating_sub(MAX_RESULTS.max(writes.len())));
    first.chunks(MAX_RESULTS).try_for_each(|some| evaluate_for(cause, some, &[]))?;
    let mut wanted: SmallVec<[&Arc<Node>; 4]> = SmallVec::new();
    for array in arrays.iter().filter(|array| array.raw().is_none()) {
        if !array.resolve_if_empty()? {
            wanted.push(&array.node);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    with_current_settings(|settings| {
        let mut may_overwrite = true;
        loop {
            let graph =
                listed(&wanted, if may_overwrite { writes } else { &[] }, may_overwrite, settings)?;
            if let Some(mut cuts) = cuts_of(&graph) {
                // What is beneath each cut is let go of as soon as that has its value.
                drop(graph);
                std::iter::from_fn(|| cuts.pop())
                    .try_for_each(|cut| evaluate_for(Cause::Budget, &[&cut], &[]))?;
            } else if run(cause, &graph, &settings_for(&graph, settings))? {
                return Ok(());
            } else {
                may_overwrite = !writes.is_empty();
            }
        }
    })?
}

fn listed(
    wanted: &[&Arc<Node>],
    writes: &[Write],
    may_reuse_memory: bool,
    settings: &Settings,
) -> Result<Graph> {
    loop {
        let unfinished: SmallVec<[_; 4]> =
            wanted.iter().copied().filter(|node| node.resolved.get().is_none()).collect();
        let Some(graph) = Graph::new(&unfinished, writes, may_reuse_memory)? else {
            run_with(settings, u64::MAX, |_| std::thread::sleep(Duration::from_micros(50)));
            continue;
        };
        let is_due = |item: &&Item| matches!(item.node.op, Op::Product) && !item.is_leaf;
        let products: Vec<_> =
            graph.items.iter().filter(is_due).map(|it| it.node.clone()).collect();
        if products.is_empty() {
            return Ok(graph);
        }
        // Each is let go of as soon as those that read it have their values.
        drop(graph);
        products.into_iter().try_for_each(|product| direct::compute(&product))?;
    }
}

/// Work follows data that was sent to a GPU, and what it makes there stays there.
#[inline]
fn settings_for<'s>(graph: &Graph, settings: &'s Settings) -> Cow<'s, Settings> {
    let Some(device) = Some(settings.device).filter(|it| it.is_gpu()).or_else(|| graph.placed())
    else {
        return Cow::Borrowed(settings);
    };
    let mut settings = settings.clone();
    (settings.device, settings.keep_on_device) = (device, true);
    Cow::Owned(settings)
}

/// If a graph is too long, an item for each budget of it, the last first.
fn cuts_of(graph: &Graph) -> Option<Vec<Array<'static>>> {
    let is_storable = |item: &&Item| {
        let op = &item.node.op;
        !(item.args.is_empty() || op.gives_struct() || matches!(op, Op::View(_) | Op::Selected))
    };
    let parts =
        (graph.items.len() > MAX_ITEMS).then(|| graph.items.chunks_exact(BUDGET as usize))?;
    let cuts = parts.rev().filter_map(|part| part.iter().rfind(is_storable));
    Some(Vec::from_iter(cuts.map(|item| Array::of(item.node.clone())))).filter(|it| !it.is_empty())
}

/// Gives `false`, having done nothing, if another thread has begun to read what it would overwrite.
fn run(cause: Cause, graph: &Graph, settings: &Settings) -> Result<bool> {
    let began = is_recording().then(Instant::now);
    let plan = plan(graph, settings)?;
    let compile_time = began.map(|began| began.elapsed());
    let claim = match plan.first_overwrite {
        Some(_) => match Claim::new(graph, &plan) {
            None => return Ok(false),
            claim => claim,
        },
        None => None,
    };
    let mut outcome = Outcome { report: began.map(|_| Vec::new()), ..Outcome::default() };
    // A GPU's first launch of a kernel compiles it.
    let work = if settings.device.is_gpu() { u64::MAX } else { plan.work };
    // SAFETY: it is this graph's plan. It overwrites destinations, which the caller vouches for, and
    // memory that only the claimed items lead to.
    let ran =
        run_with(settings, work, |settings| unsafe { plan.run(graph, settings, &mut outcome) });
    if let Some(claim) =
        claim.filter(|_| ran.is_ok() || plan.first_overwrite < Some(outcome.steps_begun))
    {
        claim.spend(ran.is_ok());
    }
    ran?;
    for (item, raw) in outcome.stored {
        _ = graph.items[item].node.value.set(raw);
        graph.items[item].node.forget_args();
    }
    for (item, mut raw, count) in outcome.selected {
        let node = &graph.items[item].node;
        let mut shape = node.shape.clone();
        shape[0] = count / shape[1..].iter().product::<usize>();
        raw.strides = c_strides(&shape);
        _ = node.resolved.set(node.part(shape, raw));
        node.forget_args();
    }
    if let Some((compile_time, steps)) = compile_time.zip(outcome.report) {
        record(Report { cause, label: current_label(), compile_time, steps });
    }
    Ok(true)
}

/// Keeps other threads from walking into a graph while its inputs are overwritten. Unless it is
/// spent, its items become lazy again when it is dropped.
struct Claim<'g> {
    taken: Vec<(&'g Node, State)>,
}

impl<'g> Claim<'g> {
    fn new(graph: &'g Graph, plan: &Plan) -> Option<Claim<'g>> {
        let mut claim = Claim { taken: Vec::new() };
        for node in plan.remembered().map(|item| &*graph.items[item].node) {
            let mut state = node.state();
            if !matches!(*state, State::Lazy(_)) {
                return None;
            }
            claim.taken.push((node, std::mem::replace(&mut *state, State::Busy)));
        }
        // A thread that got past one of those first holds what is beneath it.
        graph.has_same_holders().then_some(claim)
    }

    fn spend(mut self, has_succeeded: bool) {
        for (node, _) in self.taken.drain(..).filter(|_| !has_succeeded) {
            *node.state() = State::Lost;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.taken.drain(..).for_each(|(node, state)| *node.state() = state);
    }
}
