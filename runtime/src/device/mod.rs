//! Runs stages on a GPU, through a driver that is loaded when one is first asked for.
//!
//! Every vector keeps its address in the host's memory. A [`Mirror`] stands beside it, and knows
//! whether the device has a copy and which of the two is newer.

mod cuda;
mod driver;
mod events;
mod gpu;
mod memory;
mod mirror;
mod opencl;
pub mod stage;

use std::fmt;

pub use cuda::compile_for_cuda;
pub use events::{DeviceEvent, record_device_events};
pub use gpu::release_device_memory;
pub use mirror::Mirror;
pub(crate) use mirror::Reflection;

/// Where loops run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Device {
    #[default]
    Cpu,
    /// CUDA's first device if there is one, and otherwise OpenCL's.
    Gpu,
    Cuda,
    /// The first GPU that has IEEE doubles, or else any such device.
    OpenCl,
}

impl Device {
    pub const ALL: [Device; 4] = [Device::Cpu, Device::Gpu, Device::Cuda, Device::OpenCl];

    pub fn name(self) -> &'static str {
        match self {
            Device::Cpu => "cpu",
            Device::Gpu => "gpu",
            Device::Cuda => "cuda",
            Device::OpenCl => "opencl",
        }
    }

    pub fn is_gpu(self) -> bool {
        self != Device::Cpu
    }

    /// Opens the GPU that loops would be sent to, and gives its driver's name for it.
    pub fn open(self) -> Result<&'static str, DeviceError> {
        gpu::Gpu::get(self).map(|gpu| gpu.name.as_str())
    }

    /// Whether [`Self::open`] has found that GPU.
    pub fn is_open(self) -> bool {
        gpu::Gpu::opened(self).is_some()
    }
}

impl std::str::FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Device, String> {
        let known = Device::ALL.map(Device::name).join(", ");
        let device = Device::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        device.ok_or(format!("`{text}` is not one of the devices {known}"))
    }
}

/// What a run may do with a GPU.
#[derive(Clone, Copy, Default)]
pub struct DeviceUse<'a> {
    pub device: Device,
    /// The most bytes to hold there, if less than it has.
    pub memory_limit: Option<u64>,
    /// Whether work that was meant for it, and would fall to the CPU, is an error.
    pub is_strict: bool,
    /// Those of the arguments. The first that holds a vector counts. One that a function may index
    /// beyond its length must be in one of them.
    pub mirrors: &'a [&'a Mirror],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceError {
    /// No driver has a device. It says why, for each.
    Missing(String),
    Driver(String),
    /// It has no room for this many more bytes.
    Full(u64),
    /// In strict mode: the stage, and why it would run on the CPU.
    Refused(usize, String),
}

impl fmt::Display for DeviceError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(why) => write!(out, "there is no GPU to run on: {why}"),
            Self::Driver(why) => write!(out, "the GPU's driver failed: {why}"),
            Self::Full(bytes) => write!(out, "the GPU has no room for {bytes} more bytes"),
            Self::Refused(_, why) => {
                write!(
                    out,
                    "strict mode does not let this run on the CPU instead of the GPU: {why}"
                )
            }
        }
    }
}

impl std::error::Error for DeviceError {}

type Outcome<T = ()> = Result<T, DeviceError>;
