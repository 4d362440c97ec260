//! A GPU's copy of some of the host's memory, and which of the two is newer.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::gpu::{Gpu, Turn};
use super::memory::Window;
use super::{Device, DeviceError, Outcome};

/// It takes no memory on a device until a stage uses it. Once it is dropped, nothing touches the
/// host's memory for it.
pub struct Mirror(pub(crate) Arc<Reflection>);

/// What a mirror shares with the runs that use it, and with the device that may evict it.
pub(crate) struct Reflection {
    pub addresses: Range<u64>,
    state: Mutex<State>,
}

struct State {
    copy: Option<Arc<Window>>,
    /// The addresses that only the copy has the values of.
    stale: Vec<Range<u64>>,
    /// No byte of the host's outside these has been given a value.
    set: Range<u64>,
    last_use: u64,
}

impl Mirror {
    /// Unless it `is_set`, the memory holds nothing yet that is worth copying.
    ///
    /// # Safety
    /// The addresses stay valid while it lives. The host reads them only after [`Self::fetch`], and
    /// writes them only after [`Self::give_to_host`], if a run has had the mirror since it last did so.
    pub unsafe fn new(addresses: Range<u64>, is_set: bool) -> Mirror {
        let set = if is_set { addresses.clone() } else { 0..0 };
        let state = State { copy: None, stale: Vec::new(), set, last_use: 0 };
        Mirror(Arc::new(Reflection { addresses, state: Mutex::new(state) }))
    }

    pub fn addresses(&self) -> &Range<u64> {
        &self.0.addresses
    }

    /// Brings the host's memory up to date.
    pub fn fetch(&self) -> Result<(), DeviceError> {
        self.0.fetch()
    }

    /// Brings just these addresses up to date, until a kernel writes them again.
    pub fn fetch_part(&self, addresses: Range<u64>) -> Result<(), DeviceError> {
        let state = self.0.state();
        let Some(copy) = state.copy.as_ref().filter(|_| !state.stale.is_empty()) else {
            return Ok(());
        };
        // SAFETY: they are among the mirror's, and get the values that any other reader has fetched.
        unsafe { copy.download(&addresses) }
    }

    /// Releases it, for the host to write any of it.
    pub fn give_to_host(&self) -> Result<(), DeviceError> {
        self.0.give_to_host(&self.0.addresses)
    }

    /// Fetches it, and gives up the device's copy.
    pub fn release(&self) -> Result<(), DeviceError> {
        self.0.release()
    }

    /// Has the device hold a copy now, rather than when a stage first needs one.
    pub fn send(&self, device: Device, memory_limit: Option<u64>) -> Result<(), DeviceError> {
        self.0.copy_on(&Gpu::get(device)?.turn(memory_limit)).map(drop)
    }

    pub fn is_on_device(&self) -> bool {
        self.0.state().copy.is_some()
    }

    pub fn is_host_stale(&self) -> bool {
        !self.0.state().stale.is_empty()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.copy, state.stale) = (None, Vec::new());
    }
}

impl State {
    fn fetch(&mut self) -> Outcome {
        while let Some((copy, part)) = self.copy.as_ref().zip(self.stale.last()) {
            // SAFETY: the mirror is alive, as it has a copy, and the host waits for this to read.
            unsafe { copy.download(part) }?;
            self.set = hull(&self.set, part);
            self.stale.pop();
        }
        Ok(())
    }
}

pub(super) fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

impl Reflection {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn fetch(&self) -> Outcome {
        self.state().fetch()
    }

    pub fn release(&self) -> Outcome {
        let mut state = self.state();
        state.fetch()?;
        state.copy = None;
        Ok(())
    }

    /// Releases it, for the host to write these addresses.
    pub fn give_to_host(&self, written: &Range<u64>) -> Outcome {
        self.release()?;
        let mut state = self.state();
        state.set = hull(&state.set, written);
        Ok(())
    }

    pub(super) fn set(&self) -> Range<u64> {
        self.state().set.clone()
    }

    /// When its copy was last used, if it has one that no stage is using.
    pub(super) fn idle_since(&self) -> Option<u64> {
        let state = self.state();
        (Arc::strong_count(state.copy.as_ref()?) == 1).then_some(state.last_use)
    }

    /// The copy that this GPU has, if it covers these addresses. It stays while it is held.
    pub(super) fn copy_of(&self, turn: &Turn, wanted: &Range<u64>) -> Option<Arc<Window>> {
        static USES: AtomicU64 = AtomicU64::new(0);
        let mut state = self.state();
        state.last_use = USES.fetch_add(1, Ordering::Relaxed);
        state.copy.clone().filter(|copy| {
            std::ptr::eq(copy.block.gpu, turn.gpu)
                && hull(&copy.addresses, wanted) == copy.addresses
        })
    }

    /// A copy of all of it, which is made if need be.
    pub(super) fn copy_on(self: &Arc<Self>, turn: &Turn) -> Outcome<Arc<Window>> {
        if let Some(copy) = self.copy_of(turn, &self.addresses) {
            return Ok(copy);
        }
        self.release()?;
        let copy = Arc::new(turn.window(self.addresses.clone())?);
        // SAFETY: the mirror is alive, as a run has it, and the host does not write meanwhile.
        unsafe { copy.upload(&self.set()) }?;
        self.state().copy = Some(copy.clone());
        turn.gpu.pool.admit(self);
        Ok(copy)
    }

    /// Says that a kernel may write these addresses of its copy. Others are never copied back, as
    /// another thread may be writing them on the host.
    pub(super) fn outdate_host(&self, written: &Range<u64>) {
        let stale = &mut self.state().stale;
        let meets =
            |other: &mut Range<u64>| other.start <= written.end && written.start <= other.end;
        let joined = stale.extract_if(.., meets).fold(written.clone(), |all, it| hull(&all, &it));
        stale.push(joined);
    }

    /// Takes as its copy what a kernel has written for its first addresses. The rest hold nothing.
    pub(super) fn adopt(self: &Arc<Self>, copy: Window) {
        copy.block.gpu.pool.admit(self);
        let mut state = self.state();
        (state.stale, state.copy) = (vec![copy.addresses.clone()], Some(Arc::new(copy)));
    }
}
