//! An open GPU, and the kernels that have been compiled for it. It runs one stage at a time.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use lru::LruCache;

use super::cuda::Cuda;
use super::driver::{Driver, Kernel};
use super::memory::Pool;
use super::opencl::OpenCl;
use super::{Device, DeviceError, Outcome};

const MAX_KERNELS: NonZeroUsize = NonZeroUsize::new(512).unwrap();

type Opened = OnceLock<Result<Gpu, String>>;
static CUDA: Opened = OnceLock::new();
static OPENCL: Opened = OnceLock::new();

pub(super) struct Gpu {
    pub name: String,
    pub driver: Box<dyn Driver>,
    pub pool: Pool,
    /// By their text, which many plans may share.
    kernels: Mutex<LruCache<Arc<str>, Box<dyn Kernel>>>,
    process: u32,
}

/// The sole use of a GPU, but for copies from it.
pub(super) struct Turn {
    pub gpu: &'static Gpu,
    /// The most bytes that it may hold.
    pub limit: u64,
    kernels: MutexGuard<'static, LruCache<Arc<str>, Box<dyn Kernel>>>,
}

impl Gpu {
    /// The CPU stands for any GPU, as an annotation may ask for one under any settings.
    pub fn get(device: Device) -> Outcome<&'static Gpu> {
        if let Some(gpu) = Gpu::opened(device) {
            return gpu.usable();
        }
        let cuda = || open(&CUDA, "CUDA", Cuda::open);
        let opencl = || open(&OPENCL, "OpenCL", OpenCl::open);
        let gpu = match device {
            Device::Cuda => cuda(),
            Device::OpenCl => opencl(),
            _ => cuda().or_else(|first| opencl().map_err(|second| format!("{first}; {second}"))),
        };
        gpu.map_err(DeviceError::Missing)?.usable()
    }

    pub fn opened(device: Device) -> Option<&'static Gpu> {
        let found = |opened: &'static Opened| opened.get()?.as_ref().ok();
        match device {
            Device::Cuda => found(&CUDA),
            Device::OpenCl => found(&OPENCL),
            _ => found(&CUDA).or_else(|| CUDA.get().and(found(&OPENCL))),
        }
    }

    /// Neither kind of driver survives a `fork`.
    pub fn usable(&self) -> Outcome<&Gpu> {
        let why = "this process was forked from one that had used it; start workers by `spawn`";
        (self.process == std::process::id())
            .then_some(self)
            .ok_or_else(|| DeviceError::Missing(why.into()))
    }

    pub fn turn(&'static self, memory_limit: Option<u64>) -> Turn {
        let kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        Turn { gpu: self, limit: memory_limit.unwrap_or(u64::MAX).min(self.pool.capacity), kernels }
    }
}

fn open<D: Driver + 'static>(
    opened: &'static Opened,
    name: &str,
    driver: fn() -> Result<D, String>,
) -> Result<&'static Gpu, String> {
    let describe = |driver: D| {
        Ok(Gpu {
            name: driver.name()?,
            pool: Pool::new(driver.capacity()?),
            driver: Box::new(driver),
            kernels: Mutex::new(LruCache::new(MAX_KERNELS)),
            process: std::process::id(),
        })
    };
    let gpu =
        opened.get_or_init(|| describe(driver()?).map_err(|why: DeviceError| why.to_string()));
    gpu.as_ref().map_err(|why| format!("for {name}, {why}"))
}

impl Turn {
    pub fn kernel(&mut self, source: &Arc<str>) -> Outcome<&dyn Kernel> {
        let driver = &self.gpu.driver;
        self.kernels.try_get_or_insert(source.clone(), || driver.compile(source)).map(|it| &**it)
    }
}

/// Returns to the drivers the memory that is kept for reuse.
pub fn release_device_memory() {
    let opened = [Device::Cuda, Device::OpenCl].into_iter().filter_map(Gpu::opened);
    opened.filter_map(|gpu| gpu.usable().ok()).for_each(|gpu| _ = gpu.pool.release());
}
