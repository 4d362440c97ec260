//! Arrays on a GPU. What a plan computes there stays there, until the host needs its elements.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use spelter::{Column, Device, DeviceError, Settings, record_device_events};
use spelter_runtime::device::Mirror;

use crate::context::{run_with, with_current_settings};
use crate::{Array, Memory, Report, Result, Shape, evaluate, independent, with_settings};

static HAS_PLACED: AtomicBool = AtomicBool::new(false);

/// Whether any array has been sent to a GPU. Until then there is no need to search for one.
#[inline]
pub fn has_placed_arrays() -> bool {
    HAS_PLACED.load(Ordering::Relaxed)
}

/// A mirror of all or part of one [`Memory`], which outlives it.
pub(crate) enum Held {
    Own(Mirror),
    OfColumn(Column<'static>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tenure {
    /// A GPU made the elements, and may be the only one that has them.
    Made,
    /// Likewise, and all that is computed from them runs on this device, whatever the settings say.
    Placed(Device),
    /// The host has the elements. The copy is good until the [epoch](crate::ranges::epoch) ends.
    Copied(u64),
}

type Tenancy = Option<(Arc<Held>, Tenure)>;

/// It takes next to no room or time unless a GPU is used.
#[derive(Default)]
pub(crate) struct Residence(OnceLock<Box<Mutex<Tenancy>>>);

impl Held {
    pub fn mirror(&self) -> &Mirror {
        match self {
            Held::Own(mirror) => mirror,
            Held::OfColumn(column) => column.mirror().expect("the column is resident"),
        }
    }
}

impl Residence {
    fn lock(&self) -> MutexGuard<'_, Tenancy> {
        self.0.get_or_init(Box::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn get(&self) -> Tenancy {
        self.0.get().and_then(|_| self.lock().clone())
    }

    pub fn set(&self, held: Arc<Held>, tenure: Tenure) {
        *self.lock() = Some((held, tenure));
    }

    /// Drops the device's copy, without fetching it.
    pub fn forget(&self) {
        self.0.get().inspect(|_| *self.lock() = None);
    }

    #[inline]
    pub fn placed(&self) -> Option<Device> {
        if let Some((_, Tenure::Placed(device))) = self.get() { Some(device) } else { None }
    }

    #[inline]
    pub fn is_host_stale(&self) -> bool {
        self.get().is_some_and(|(held, _)| held.mirror().is_host_stale())
    }

    /// Brings the host's memory up to date: these addresses, or else all of it.
    #[inline]
    pub fn fetch(&self, addresses: Option<Range<u64>>) -> Result<()> {
        let Some((held, _)) = self.get().filter(|(held, _)| held.mirror().is_host_stale()) else {
            return Ok(());
        };
        let (mirror, began) = (held.mirror(), Instant::now());
        let (outcome, events) = record_device_events(|| {
            addresses.map_or_else(|| mirror.fetch(), |it| mirror.fetch_part(it))
        });
        Report::record_transfer(events, began.elapsed());
        Ok(outcome.map_err(spelter::Error::from)?)
    }

    /// Fetches it and leaves the device, so that the host may write it.
    #[inline]
    pub fn leave(&self) -> Result<()> {
        self.fetch(None).map(|()| self.forget())
    }
}

/// Whether work on these arrays is meant for a GPU.
pub(crate) fn is_for_gpu(arrays: &[&Array]) -> Result<bool> {
    Ok(with_current_settings(|settings| settings.device.is_gpu())?
        || arrays.iter().any(|it| it.is_placed()))
}

/// Fails in strict mode, if work that is meant for a GPU is about to run on the CPU.
pub(crate) fn allow_cpu(settings: &Settings, why: &str) -> Result<()> {
    let is_refused = settings.strict && settings.device.is_gpu();
    if is_refused {
        Err(spelter::Error::from(DeviceError::Refused(0, why.into())).into())
    } else {
        Ok(())
    }
}

/// Evaluates the arrays on a GPU, in one plan, and gives them in its memory. All that is computed
/// from those runs there too. They stay while it has room, and are copied to the host only when that
/// reads them. A few numbers always come back.
pub fn to_device<'a>(arrays: &[&Array<'a>], device: Device) -> Result<Vec<Array<'a>>> {
    let mut settings = with_current_settings(Settings::clone)?;
    // Any GPU will do, so it may as well be the one that is in use.
    let device = [device, settings.device]
        .into_iter()
        .find(|it| matches!(it, Device::Cuda | Device::OpenCl))
        .unwrap_or(Device::Gpu);
    settings.device = device;
    device.open().map_err(spelter::Error::from)?;
    HAS_PLACED.store(true, Ordering::Relaxed);
    let is_made = |array: &Array| {
        array
            .raw()
            .and_then(|raw| raw.memory.residence.get())
            .filter(|(_, it)| !matches!(it, Tenure::Copied(_)))
    };
    with_settings(&settings, || {
        evaluate(arrays)?;
        let own = |array: &&Array<'a>| match is_made(array) {
            Some(_) => Ok((*array).clone()),
            None => array.lazy_copy(&(0..array.ndim()).collect::<Shape>()),
        };
        let owned: Vec<Array> = arrays.iter().map(own).collect::<Result<_>>()?;
        evaluate(&owned.iter().collect::<Vec<_>>())?;
        for (array, (held, _)) in owned.iter().filter_map(|array| Some((array, is_made(array)?))) {
            if !held.mirror().is_on_device() {
                let sent = run_with(&settings, u64::MAX, |_| {
                    held.mirror().send(device, settings.device_memory)
                });
                sent.map_err(spelter::Error::from)?;
            }
            array.raw().inspect(|raw| raw.memory.residence.set(held, Tenure::Placed(device)));
        }
        Ok(owned)
    })
}

impl<'a> Array<'a> {
    /// See [`to_device`]. For [`Device::Cpu`], it gives a copy in the host's memory.
    pub fn to_device(&self, device: Device) -> Result<Array<'a>> {
        if device.is_gpu() {
            return Ok(to_device(&[self], device)?.remove(0));
        }
        let copy = self.lazy_copy(&(0..self.ndim()).collect::<Shape>())?;
        copy.stored()?.memory.residence.leave()?;
        Ok(copy)
    }

    /// Whether it was [sent to a GPU](to_device), or is computed from an array that was.
    pub fn is_placed(&self) -> bool {
        has_placed_arrays()
            && independent::reads(std::slice::from_ref(self), |memory: &Memory| {
                memory.residence.placed().is_some()
            })
    }

    /// Has the host alone hold its elements, if it is evaluated. A host calls this before it uses
    /// the [address](Self::raw) of an array that [is exclusive](Self::is_exclusive).
    #[inline]
    pub fn leave_device(&self) -> Result<()> {
        self.raw().map_or(Ok(()), |raw| raw.memory.residence.leave())
    }
}
