//! A private rayon pool whose threads help whoever posts a job.
//!
//! The caller always works itself and never waits for a helper to arrive, so a late or busy pool
//! costs it nothing. A helper watches for the next job briefly before it sleeps, as waking one takes
//! longer than a small stage does.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::PerProcess;

const WATCH: Duration = Duration::from_micros(500);

type Work<'a> = dyn Fn(usize) + Sync + 'a;

struct Job {
    /// Valid only while the job is on the board or `working` is above zero.
    work: &'static Work<'static>,
    seats: usize,
    taken: usize,
    working: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    /// Counts postings, so that helpers can watch without taking the lock.
    posted: AtomicU64,
}

#[derive(Default)]
struct State {
    pool: Option<ThreadPool>,
    jobs: Vec<Job>,
    awake: usize,
}

static BOARD: PerProcess<Board> = PerProcess::new(Board::default);

/// Calls `work(0)` here, and `work(seat)` for seats below `threads` on the helpers that come in time.
pub fn share(threads: usize, work: &Work) {
    share_beside(threads, work, || work(0));
}

/// As [`share`], but the caller's part is `own`, which may use what other threads must not.
pub fn share_beside(threads: usize, work: &Work, own: impl FnOnce()) {
    if threads <= 1 {
        return own();
    }
    let posting = Posting { board: BOARD.get(), working: Arc::default() };
    // SAFETY: dropping `posting`, even in a panic, takes the job off the board and waits until no
    // helper is running it, so `work` is not used after this function returns.
    let erased = unsafe { std::mem::transmute::<&Work, &'static Work<'static>>(work) };
    posting.board.post(Job {
        work: erased,
        seats: threads,
        taken: 1,
        working: posting.working.clone(),
    });
    own();
}

/// Spins until `done`, and lets other threads run if that takes long.
pub(crate) fn wait_until(mut done: impl FnMut() -> bool) {
    let mut rounds = 0u32;
    while !done() {
        rounds = rounds.saturating_add(1);
        match rounds {
            ..2_000 => std::hint::spin_loop(),
            2_000..6_000 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
}

struct Posting {
    board: &'static Board,
    working: Arc<AtomicUsize>,
}

impl Drop for Posting {
    fn drop(&mut self) {
        self.board.lock().jobs.retain(|job| !Arc::ptr_eq(&job.working, &self.working));
        wait_until(|| self.working.load(Ordering::Acquire) == 0);
    }
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&'static self, job: Job) {
        let helpers = job.seats - 1;
        let mut guard = self.lock();
        let state = &mut *guard;
        state.jobs.push(job);
        if state.pool.as_ref().is_none_or(|pool| pool.current_num_threads() < helpers) {
            // If the system refuses the threads, the caller does more of the work itself.
            let builder = ThreadPoolBuilder::new()
                .num_threads(helpers)
                .thread_name(|n| format!("spelter-{n}"));
            state.pool = builder.build().ok().or(state.pool.take());
        }
        if let Some(pool) = &state.pool {
            while state.awake < helpers.min(pool.current_num_threads()) {
                state.awake += 1;
                pool.spawn(|| self.help());
            }
        }
        drop(guard);
        self.posted.fetch_add(1, Ordering::Release);
    }

    fn help(&self) {
        let mut timed_out = false;
        loop {
            let seen = self.posted.load(Ordering::Acquire);
            let mut state = self.lock();
            if let Some(job) = state.jobs.iter_mut().find(|job| job.taken < job.seats) {
                let (work, seat, working) = (job.work, job.taken, job.working.clone());
                job.taken += 1;
                working.fetch_add(1, Ordering::Relaxed);
                drop(state);
                work(seat);
                working.fetch_sub(1, Ordering::Release);
            } else if timed_out {
                state.awake -= 1;
                return;
            } else {
                drop(state);
            }
            // A job that was posted before `seen` was read is either taken above or has no seat left,
            // unless another one was taken instead; its caller then simply finishes alone.
            let deadline = Instant::now() + WATCH;
            wait_until(|| {
                timed_out = Instant::now() >= deadline;
                timed_out || self.posted.load(Ordering::Acquire) != seen
            });
        }
    }
}
