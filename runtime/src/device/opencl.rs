//! The launcher for OpenCL 1.2 and later, of any vendor.

use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_DENORM,
    Device,
};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, ClError};
use opencl3::event::CL_COMPLETE;
use opencl3::memory::{Buffer, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::driver::{self, Allocation, Driver, KERNEL, Kernel};
use super::{DeviceError, Outcome};
use crate::Cancel;

/// Drivers share a host's memory without a copy only if it is whole pages.
#[repr(C, align(4096))]
struct Stop(AtomicU32);

pub(super) struct OpenCl {
    device: Device,
    context: Context,
    queue: CommandQueue,
    stop: (&'static Stop, Buffer<u8>),
}

impl From<ClError> for DeviceError {
    fn from(error: ClError) -> DeviceError {
        DeviceError::Driver(format!("OpenCL gave {error}"))
    }
}

/// Whether its arithmetic gives the CPU's bits.
fn is_exact(device: &Device) -> bool {
    device.single_fp_config().is_ok_and(|config| config & CL_FP_DENORM != 0)
        && device.double_fp_config().is_ok_and(|config| config != 0)
        && device.endian_little() == Ok(true)
}

impl OpenCl {
    pub fn open() -> Result<OpenCl, String> {
        let platforms = opencl3::platform::get_platforms().map_err(|_| "no driver is installed")?;
        let ids = platforms.iter().flat_map(|it| it.get_devices(CL_DEVICE_TYPE_ALL)).flatten();
        let devices: Vec<Device> = ids.map(Device::new).collect();
        let is_gpu =
            |device: &Device| device.dev_type().is_ok_and(|it| it & CL_DEVICE_TYPE_GPU != 0);
        let best = devices.iter().filter(|it| is_exact(it)).min_by_key(|it| !is_gpu(it));
        let device = *best.ok_or(match devices.is_empty() {
            true => "its drivers have no device",
            false => "no device has doubles and subnormals",
        })?;
        OpenCl::on(device).map_err(|error| error.to_string())
    }

    fn on(device: Device) -> Result<OpenCl, ClError> {
        let context = Context::from_device(&device)?;
        // What replaces it needs OpenCL 2.
        #[allow(deprecated)]
        let queue = CommandQueue::create_default(&context, 0)?;
        let stop: &Stop = Box::leak(Box::new(Stop(AtomicU32::new(0))));
        let flags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;
        // SAFETY: the page is never freed, and kernels only read it.
        let shared =
            unsafe { Buffer::create(&context, flags, size_of::<Stop>(), stop.0.as_ptr().cast()) }?;
        Ok(OpenCl { device, context, queue, stop: (stop, shared) })
    }
}

impl Driver for OpenCl {
    fn name(&self) -> Outcome<String> {
        Ok(format!("{} (OpenCL)", self.device.name()?.trim()))
    }

    fn capacity(&self) -> Outcome<(u64, u64)> {
        Ok((self.device.global_mem_size()?, self.device.max_mem_alloc_size()?))
    }

    fn allocate(&'static self, bytes: u64) -> Outcome<Box<dyn Allocation>> {
        // SAFETY: no memory of the host is given, and the byte is within the buffer.
        let buffer = unsafe {
            Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes as usize, null_mut()).and_then(
                |mut buffer| {
                    // A driver may look for room only when a buffer is first used.
                    self.queue
                        .enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &[0], &[])
                        .map(|_| buffer)
                },
            )
        };
        match buffer {
            Err(ClError(CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES)) => {
                Err(DeviceError::Full(bytes))
            }
            buffer => Ok(Box::new(Memory { queue: &self.queue, buffer: buffer? })),
        }
    }

    fn compile(&'static self, source: &str) -> Outcome<Box<dyn Kernel>> {
        let options = match self.device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT {
            0 => "-w -D DIVIDES_ROUGHLY",
            _ => "-w -cl-fp32-correctly-rounded-divide-sqrt",
        };
        let program = Program::create_and_build_from_source(&self.context, source, options)
            .map_err(DeviceError::Driver)?;
        let kernel = opencl3::kernel::Kernel::create(&program, &KERNEL.to_string_lossy())?;
        let most_threads = kernel.get_work_group_size(self.device.id())? as u64;
        Ok(Box::new(Compiled { driver: self, kernel, most_threads }))
    }
}

struct Memory {
    queue: &'static CommandQueue,
    buffer: Buffer<u8>,
}

/// The crate wants a buffer borrowed mutably for each write, though it is only a handle.
fn alias(buffer: &Buffer<u8>) -> std::mem::ManuallyDrop<Buffer<u8>> {
    std::mem::ManuallyDrop::new(Buffer::new(buffer.get()))
}

impl Allocation for Memory {
    fn handle(&self) -> u64 {
        self.buffer.get().expose_provenance() as u64
    }

    fn upload(&self, offset: u64, bytes: &[u8]) -> Outcome {
        let offset = offset as usize;
        // SAFETY: the call blocks until the bytes are read, and the driver checks the range.
        unsafe {
            self.queue.enqueue_write_buffer(
                &mut alias(&self.buffer),
                CL_BLOCKING,
                offset,
                bytes,
                &[],
            )
        }?;
        Ok(())
    }

    fn download(&self, offset: u64, bytes: &mut [u8]) -> Outcome {
        // SAFETY: the call blocks until the bytes are written, and the driver checks the range.
        unsafe {
            self.queue.enqueue_read_buffer(&self.buffer, CL_BLOCKING, offset as usize, bytes, &[])
        }?;
        Ok(())
    }

    fn zero(&self, bytes: u64) -> Outcome {
        // SAFETY: the driver copies the pattern, and checks the range.
        unsafe {
            self.queue.enqueue_fill_buffer(
                &mut alias(&self.buffer),
                &[0; 8],
                0,
                bytes as usize,
                &[],
            )
        }?;
        Ok(())
    }
}

struct Compiled {
    driver: &'static OpenCl,
    kernel: opencl3::kernel::Kernel,
    most_threads: u64,
}

impl Kernel for Compiled {
    fn most_threads(&self) -> u64 {
        self.most_threads
    }

    unsafe fn run(&self, groups: u64, threads: u64, handles: &[u64], cancel: &Cancel) -> Outcome {
        let OpenCl { queue, stop: (stop, shared), .. } = self.driver;
        let handles = handles.iter().map(|&it| std::ptr::with_exposed_provenance_mut(it as usize));
        for (index, handle) in (0..).zip(std::iter::once(shared.get()).chain(handles)) {
            // SAFETY: every parameter is a buffer, and the caller's are alive.
            unsafe { self.kernel.set_arg(index, &handle) }?;
        }
        let (all, each) = ((groups * threads) as usize, threads as usize);
        // SAFETY: by this function's contract.
        let event = unsafe {
            queue.enqueue_nd_range_kernel(self.kernel.get(), 1, null(), &all, &each, &[])
        }?;
        queue.flush()?;
        driver::wait(&stop.0, cancel, || match event.command_execution_status()?.0 {
            failed @ ..CL_COMPLETE => Err(ClError(failed).into()),
            status => Ok(status == CL_COMPLETE),
        })?;
        if cancel.is_cancelled() {
            // SAFETY: the word is within the buffer. The driver may have a copy of it, which was set.
            unsafe {
                queue.enqueue_write_buffer(&mut alias(shared), CL_BLOCKING, 0, &[0; 4], &[])
            }?;
        }
        Ok(())
    }
}
