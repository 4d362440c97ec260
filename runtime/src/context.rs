//! What generated code sees of the runtime: one context per thread, and the calls it may make.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::budget::Charge;
use crate::device::{DeviceError, DeviceUse, Mirror};
use crate::table::Table;
use crate::{Budget, Buffer, Heap, OutOfMemory};

/// The most rows that one round of a lane step handles.
pub const MAX_LANES: usize = 64;

/// What every generated function returns. Kernels neither trap nor unwind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u64);

impl Status {
    pub const OK: Status = Status(0);
    pub const OUT_OF_MEMORY: Status = Status(1);
    pub const CANCELLED: Status = Status(2);
    /// Keys collide as only crafted ones do. The run has to start again with another [`Seed`].
    pub const RESEED: Status = Status(3);
    /// See [`Context::device_error`].
    pub const DEVICE: Status = Status(4);
    /// This and greater codes are the plan's own checks.
    pub const FIRST_CHECK: Status = Status(5);

    pub(crate) fn of(outcome: Result<(), Status>) -> Status {
        outcome.err().unwrap_or(Status::OK)
    }

    pub(crate) fn result(self) -> Result<(), Status> {
        if self == Status::OK { Ok(()) } else { Err(self) }
    }
}

/// Stops the runs that were given a clone of it, from any thread.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicU64>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(1, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed) != 0
    }
}

/// The two odd multipliers by which generated code hashes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Seed(pub(crate) [u64; 2]);

impl Seed {
    /// Runs start with this one, so that they repeat.
    pub const USUAL: Seed = Seed([0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93]);

    pub fn secret() -> Seed {
        let keyed = std::hash::RandomState::new();
        Seed([0, 1].map(|part| std::hash::BuildHasher::hash_one(&keyed, part) | 1))
    }
}

/// One run of one stage.
#[derive(Clone, Copy, Debug)]
pub struct StageRecord {
    pub stage: usize,
    pub rows: u64,
    /// How many did some of the work.
    pub threads: usize,
    pub time: std::time::Duration,
}

/// A table that generated code also has the address of, so it is not kept in a `Box`.
pub(crate) struct OwnedTable<'run>(NonNull<Table<'run>>);

// SAFETY: it owns the table, which may be sent.
unsafe impl Send for OwnedTable<'_> {}

impl<'run> OwnedTable<'run> {
    pub fn new(table: Box<Table<'run>>) -> OwnedTable<'run> {
        OwnedTable(Box::leak(table).into())
    }

    pub fn address(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    pub fn into_inner(self) -> Table<'run> {
        // SAFETY: this came from a box, and is not dropped again.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl Drop for OwnedTable<'_> {
    fn drop(&mut self) {
        // SAFETY: this came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// What all threads of one evaluation share.
pub struct Run<'a> {
    pub budget: Budget,
    pub threads: usize,
    pub cancel: &'a Cancel,
    /// The addresses of the plan's functions.
    pub functions: &'a [u64],
    /// At least as much stack as the plan's functions use together.
    pub stack_bytes: usize,
    /// The most threads that shared one stage.
    pub threads_used: AtomicUsize,
    pub seed: Seed,
    pub device: DeviceUse<'a>,
    /// Told of each stage that has run.
    pub observer: Option<&'a (dyn Fn(StageRecord) + Sync)>,
}

impl Run<'_> {
    /// Runs generated code, on a fresh stack if the thread's own is too small.
    pub fn with_stack<R>(&self, code: impl FnOnce() -> R) -> R {
        let needed = self.stack_bytes + (64 << 10);
        stacker::maybe_grow(needed, 2 * needed, code)
    }
}

/// The operands of the check that failed, lane by lane.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FaultRecord {
    /// A bit for each lane that failed.
    pub lanes: u64,
    pub operands: [[i64; MAX_LANES]; 2],
}

impl FaultRecord {
    pub fn first_failure(&self) -> [i64; 2] {
        self.operands.map(|operand| operand[self.lanes.trailing_zeros() as usize % MAX_LANES])
    }
}

#[repr(C)]
pub struct Context<'run> {
    cancelled: &'run AtomicU64,
    functions: *const u64,
    /// The union of the round sizes, each a power of two, of the lane steps that ran.
    pub lanes_used: u64,
    /// Not zero if the running stage may write its maps past the cache; see `stage::streaming`.
    pub(crate) streams: u64,
    /// The address of a state whose mergers come before those that a scan's kernel is given, or zero
    /// if only its totals are wanted; see `stage::relay`.
    pub(crate) scan_start: usize,
    seed: Seed,
    pub(crate) tables: Vec<OwnedTable<'run>>,
    /// See [`calls::scratch`].
    scratch: Option<(Buffer, Charge<'run>)>,
    /// Those of the arguments that came without one.
    pub(crate) mirrors: Vec<Mirror>,
    pub device_error: Option<DeviceError>,
    pub heap: Heap<'run>,
    pub fault: FaultRecord,
    pub(crate) run: &'run Run<'run>,
}

impl<'run> Context<'run> {
    /// The offset of the address of a word that is not zero once the run is cancelled.
    pub const CANCELLED: usize = offset_of!(Context, cancelled);
    /// The offset of the address of [`Run::functions`].
    pub const FUNCTIONS: usize = offset_of!(Context, functions);
    /// The offset of the number of bytes that the heap holds.
    pub const HEAP_BYTES: usize = offset_of!(Context, heap.bytes);
    /// The offset of the mark to give [`calls::collect`] to free what is allocated from now on.
    pub const HEAP_MARK: usize = offset_of!(Context, heap.next_serial);
    pub const LANES_USED: usize = offset_of!(Context, lanes_used);
    pub const STREAMS: usize = offset_of!(Context, streams);
    pub const SCAN_START: usize = offset_of!(Context, scan_start);
    pub const SEED: usize = offset_of!(Context, seed);
    pub const FAULT_LANES: usize = offset_of!(Context, fault.lanes);
    pub const FAULT_OPERANDS: usize = offset_of!(Context, fault.operands);
    /// How many bytes a loop may allocate before it first collects.
    pub const COLLECTION_STEP: u64 = crate::heap::COLLECTION_STEP;

    pub fn new(run: &'run Run<'run>) -> Context<'run> {
        Context {
            cancelled: &run.cancel.0,
            functions: run.functions.as_ptr(),
            seed: run.seed,
            tables: Vec::new(),
            scratch: None,
            mirrors: Vec::new(),
            device_error: None,
            lanes_used: 0,
            streams: 0,
            scan_start: 0,
            heap: Heap::new(&run.budget),
            fault: FaultRecord { lanes: 0, operands: [[0; MAX_LANES]; 2] },
            run,
        }
    }

    pub(crate) fn take_table(&mut self, address: u64) -> Table<'run> {
        let position = self.tables.iter().rposition(|table| table.address() == address);
        self.tables.remove(position.expect("a table is finished where it is owned")).into_inner()
    }

    /// Turns a refusal into a status, and leaves its size as the first operand of the fault.
    pub(crate) fn record<T>(&mut self, outcome: Result<T, OutOfMemory>) -> Result<T, Status> {
        outcome.map_err(|refusal| {
            self.fault.lanes = 1;
            self.fault.operands[0][0] = refusal.wanted as i64;
            Status::OUT_OF_MEMORY
        })
    }
}

/// The functions that generated code calls, none of them once per row. Descriptions such as
/// `widths` are owned by the plan and passed by a thin pointer.
pub mod calls {
    use std::slice;

    use super::{Context, Status};
    use crate::{Buffer, Shape};

    /// Gives the `address` of `bytes` bytes that start on a cache line, and are this thread's until it
    /// calls again.
    pub extern "C" fn scratch(context: &mut Context, bytes: u64, address: &mut u64) -> Status {
        let mut kept = context.scratch.take().filter(|(_, charge)| charge.bytes() >= bytes);
        if kept.is_none() {
            let charge = context.run.budget.charge(bytes);
            match context.record(charge.and_then(|charge| Ok((Buffer::new(bytes)?, charge)))) {
                Ok(new) => kept = Some(new),
                Err(status) => return status,
            }
        }
        *address = kept.as_ref().map_or(0, |(buffer, _)| buffer.addresses().start);
        context.scratch = kept;
        Status::OK
    }

    /// Makes room in an appender for `more` rows.
    ///
    /// # Safety
    /// `appender` points to the words of a live appender with these column `widths`.
    pub unsafe extern "C" fn reserve(
        context: &mut Context,
        widths: &Vec<u64>,
        appender: *mut u64,
        more: u64,
    ) -> Status {
        // SAFETY: an appender has two words and then one per column.
        let appender = unsafe { slice::from_raw_parts_mut(appender, 2 + widths.len()) };
        // SAFETY: the appender is live.
        let outcome = unsafe { context.heap.reserve(appender, widths, more) };
        Status::of(context.record(outcome))
    }

    /// Points a vector at a fresh copy of its columns.
    ///
    /// # Safety
    /// `vector` points to the words of a live vector with these column `widths`.
    pub unsafe extern "C" fn copy(
        context: &mut Context,
        widths: &Vec<u64>,
        vector: *mut u64,
    ) -> Status {
        // SAFETY: a vector has its length and then one word per column.
        let vector = unsafe { slice::from_raw_parts_mut(vector, 1 + widths.len()) };
        // SAFETY: the vector is live.
        let outcome = unsafe { context.heap.copy(vector, widths) };
        Status::of(context.record(outcome))
    }

    /// Frees what was allocated since `mark` and is not reached from `roots`. Gives the size of
    /// the heap at which to call again.
    ///
    /// # Safety
    /// `roots` points to a live value of these `shapes`, and no other live value reaches anything
    /// that was allocated since `mark`.
    pub unsafe extern "C" fn collect(
        context: &mut Context,
        shapes: &Vec<Shape>,
        roots: *const u64,
        mark: u64,
    ) -> u64 {
        // SAFETY: the shapes say how many words there are.
        let roots = unsafe { slice::from_raw_parts(roots, shapes.iter().map(Shape::words).sum()) };
        // SAFETY: by this function's contract.
        unsafe { context.heap.collect(mark, shapes, roots) }
    }
}
