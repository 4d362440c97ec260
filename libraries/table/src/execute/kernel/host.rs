//! The two calls that a kernel makes between the loops of a block: a native on all its rows, and
//! the pairs that some runs of matches come to. The kernel copies each reply at once.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use spelter::Settings;

use crate::native::{Arguments, Native, Results, Words};
use crate::storage::Owner;
use crate::{Class, Error, ErrorKind, Place, Result};

/// The most pairs in one reply.
pub(super) const WINDOW: usize = 4096;

/// A thread does not keep room for a longer text than this.
const KEPT_TEXT_BYTES: usize = 4 << 20;

/// What the natives of one run share.
#[derive(Clone)]
pub(super) struct Host(pub Arc<Shared>);

pub(super) struct Shared {
    /// Whether a string may outlive its block.
    pub keeps_texts: AtomicBool,
    settings: Settings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    error: Option<Error>,
    /// The strings that natives wrote, with the thread and the address of the site.
    texts: Vec<((ThreadId, usize), Vec<u8>)>,
    bytes: u64,
}

impl Host {
    pub fn new(settings: &Settings) -> Host {
        let settings = settings.clone();
        Host(Arc::new(Shared { keeps_texts: false.into(), settings, state: Mutex::default() }))
    }

    /// Why a native stopped the run.
    pub fn error(&self) -> Option<Error> {
        self.state().error.take()
    }

    /// Hands over the strings that natives have written, so that the next run starts with none.
    pub fn take_texts(&self) -> Owner {
        let mut state = self.state();
        state.bytes = 0;
        Arc::new(std::mem::take(&mut state.texts))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One call of a native in a kernel.
pub(super) struct Site {
    pub host: Host,
    pub native: Native,
    pub place: Option<Place>,
    /// For each argument: whether it has a second word, and whether it is a string.
    pub args: Vec<(bool, bool)>,
    pub result: Class,
}

/// A vector, as the IR passes it to C.
#[repr(C)]
pub(super) struct Slice<T> {
    start: *const T,
    len: usize,
}

impl<T> Slice<T> {
    fn of(items: &[T]) -> Slice<T> {
        Slice { start: items.as_ptr(), len: items.len() }
    }

    /// # Safety
    /// It is a vector that lives for `'a`.
    unsafe fn items<'a>(&self) -> &'a [T] {
        // An empty vector may have any address.
        if self.len == 0 {
            return &[];
        }
        // SAFETY: by this function's contract.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

/// After it comes a `Slice<i64>` for each word of the arguments.
#[repr(C)]
pub(super) struct Request {
    site: *const Site,
    live: Slice<bool>,
}

#[repr(C)]
pub(super) struct Reply {
    first: Slice<i64>,
    second: Slice<i64>,
    valid: Slice<bool>,
    is_done: bool,
}

thread_local! {
    static RESULTS: RefCell<Results> = RefCell::default();
    static PAIRS: RefCell<[Vec<i32>; 2]> = RefCell::default();
}

/// # Safety
/// The request is for a live site, with a vector for each of its words, all as long as `live`. The
/// strings of live rows can be read.
pub(super) unsafe extern "C" fn call_native(
    _: *const i64,
    request: *const Request,
    reply: &mut Reply,
) {
    // SAFETY: by this function's contract.
    let (site, live) = unsafe { (&*(*request).site, (*request).live.items()) };
    let mut words = (0..).map(|index| {
        // SAFETY: by this function's contract, as only the site's words are taken.
        unsafe { (*request.add(1).cast::<Slice<i64>>().add(index)).items() }
    });
    let mut next = |is_there: bool| is_there.then(|| words.next()).flatten().unwrap_or_default();
    let columns: Vec<Words> = (site.args.iter())
        .map(|&(has_second, is_bytes)| Words {
            first: next(true),
            second: next(has_second),
            is_bytes,
        })
        .collect();
    // The native may run a query of its own.
    let mut results = RESULTS.take();
    results.begin(live.len());
    let settings = Some(&site.host.0.settings);
    let run = || site.run(&Arguments { columns: &columns, live, settings }, &mut results);
    let panicked = |_| Err(Error::fault(format!("internal error in `{}`", site.native.name())));
    let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(panicked);
    let has_second = matches!(site.result, Class::Integer | Class::Bytes);
    *reply = Reply {
        first: Slice::of(&results.first),
        second: Slice::of(if has_second { &results.second } else { &[] }),
        valid: Slice::of(&results.valid),
        is_done: outcome.is_ok(),
    };
    RESULTS.set(results);
    if let Err(error) = outcome {
        site.host.state().error.get_or_insert(error.at(site.place.as_ref()));
    }
}

impl Site {
    fn run(&self, arguments: &Arguments, results: &mut Results) -> Result<()> {
        self.native.call(arguments, results)?;
        if results.written.is_empty() {
            return Ok(());
        }
        let is_long = results.text.len() > KEPT_TEXT_BYTES;
        let text = if is_long { std::mem::take(&mut results.text) } else { results.text.clone() };
        for &row in &results.written {
            let (start, length) = (&mut results.first[row as usize], results.second[row as usize]);
            *start = text[*start as usize..][..length as usize].as_ptr().expose_provenance() as i64;
        }
        let (shared, mut state) = (&self.host.0, self.host.state());
        let writer = (std::thread::current().id(), std::ptr::from_ref(self).addr());
        // Unless strings are kept, nothing reads those of this thread's last block again.
        let is_spent = |(earlier, _): &(_, _)| *earlier == writer;
        if let Some(spent) = (!shared.keeps_texts.load(Relaxed))
            .then(|| state.texts.iter().position(is_spent))
            .flatten()
        {
            state.bytes -= state.texts.swap_remove(spent).1.len() as u64;
        }
        state.bytes += text.len() as u64;
        state.texts.push((writer, text));
        if state.bytes > shared.settings.memory_limit {
            let why = format!(
                "out of memory: new strings take more than the limit of {} bytes",
                shared.settings.memory_limit
            );
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        Ok(())
    }
}

#[repr(C)]
pub(super) struct Runs {
    /// How many pairs earlier replies gave.
    skipped: i64,
    starts: Slice<i32>,
    lengths: Slice<i32>,
}

/// Gives the number of a run and a position in it, for each of the next [`WINDOW`] pairs.
///
/// # Safety
/// The runs' vectors are live.
pub(super) unsafe extern "C" fn list_pairs(
    _: *const i64,
    runs: &Runs,
    reply: &mut [Slice<i32>; 2],
) {
    /// Most runs are short, and are written in one go with no branch on their length.
    const BURST: usize = 8;
    // SAFETY: by this function's contract.
    let (starts, lengths) = unsafe { (runs.starts.items(), runs.lengths.items()) };
    let (mut first, mut skipped) = (0, runs.skipped);
    while first < lengths.len() && i64::from(lengths[first]) <= skipped {
        (first, skipped) = (first + 1, skipped - i64::from(lengths[first]));
    }
    PAIRS.with_borrow_mut(|[owners, positions]| {
        owners.resize(WINDOW + BURST, 0);
        positions.resize(WINDOW + BURST, 0);
        let (mut filled, mut skipped) = (0, skipped as i32);
        for (owner, (&start, &length)) in starts.iter().zip(lengths).enumerate().skip(first) {
            let (end, mut position) =
                (WINDOW.min(filled + (length - skipped) as usize), start + skipped);
            loop {
                owners[filled..][..BURST].fill(owner as i32);
                let burst: [i32; BURST] =
                    std::array::from_fn(|step| position.wrapping_add(step as i32));
                positions[filled..][..BURST].copy_from_slice(&burst);
                (filled, position) = (filled + BURST, position.wrapping_add(BURST as i32));
                if filled >= end {
                    break;
                }
            }
            (filled, skipped) = (end, 0);
            if filled == WINDOW {
                break;
            }
        }
        *reply = [Slice::of(&owners[..filled]), Slice::of(&positions[..filled])];
    });
}
