//! The launcher for CUDA. It needs NVIDIA's driver, and NVRTC to compile.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::AtomicU32;

use cudarc::driver::result::{self as cu, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::nvrtc::{result as nvrtc, sys as nvrtc_sys};

use super::driver::{self, Allocation, Driver, KERNEL, Kernel};
use super::{DeviceError, Outcome};
use crate::Cancel;

const NO_NVRTC: &str =
    "NVRTC is not installed; it comes with the CUDA toolkit, and with `pip install spelter[cuda]`";

pub(super) struct Cuda {
    device: sys::CUdevice,
    /// The device's primary context, which other libraries share. It is never released.
    context: usize,
    /// Such as 90, for compute capability 9.0.
    architecture: u32,
    /// A word of the host's memory, and its address on the device.
    stop: (&'static AtomicU32, sys::CUdeviceptr),
}

impl From<DriverError> for DeviceError {
    fn from(error: DriverError) -> DeviceError {
        DeviceError::Driver(format!("CUDA gave {:?}", error.0))
    }
}

/// A kernel's machine code for the GPUs of one `architecture`, such as 90. This needs no GPU.
pub fn compile_for_cuda(source: &str, architecture: u32) -> Result<Vec<u8>, DeviceError> {
    // SAFETY: it only loads NVIDIA's library.
    if !unsafe { nvrtc_sys::is_culib_present() } {
        return Err(DeviceError::Missing(NO_NVRTC.into()));
    }
    let failed =
        |error: nvrtc::NvrtcError| DeviceError::Driver(format!("NVRTC gave {:?}", error.0));
    let source = CString::new(source).expect("generated text has no NUL");
    let program = nvrtc::create_program(&source, None).map_err(failed)?;
    let target = format!("--gpu-architecture=sm_{architecture}");
    let options = [&target, "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];
    // SAFETY: the program lives until the last call, and each buffer has the size that NVRTC gave.
    unsafe {
        let (mut size, mut code) = (0, Vec::new());
        let outcome = nvrtc::compile_program(program, &options).and_then(|()| {
            nvrtc_sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            code.resize(size, 0u8);
            nvrtc_sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()
        });
        let outcome = outcome.map_err(|error| {
            let log = nvrtc::get_program_log(program).unwrap_or_default();
            let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default();
            DeviceError::Driver(format!("NVRTC gave {:?}: {}", error.0, log.to_string_lossy()))
        });
        nvrtc_sys::nvrtcDestroyProgram(&mut { program }).result().map_err(failed)?;
        outcome.map(|()| code)
    }
}

impl Cuda {
    pub fn open() -> Result<Cuda, String> {
        // SAFETY: they only load NVIDIA's libraries. The crate panics on any use of a missing one.
        match unsafe { (sys::is_culib_present(), nvrtc_sys::is_culib_present()) } {
            (false, _) => Err("no driver is installed".into()),
            (_, false) => Err(NO_NVRTC.into()),
            _ => {
                let cuda =
                    Cuda::first().map_err(|error| format!("its driver gave {:?}", error.0))?;
                cuda.try_kernel().map_err(|why| format!("its NVRTC does not suit it: {why}"))?;
                Ok(cuda)
            }
        }
    }

    fn first() -> Result<Cuda, DriverError> {
        cu::init()?;
        let device = cu::device::get(0)?;
        // SAFETY: the device is the driver's own, and the word is never freed.
        unsafe {
            let context = cu::primary_ctx::retain(device)?;
            let _context = Entered::new(context)?;
            let major = Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
            let minor = Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR;
            let architecture = 10 * cu::device::get_attribute(device, major)?
                + cu::device::get_attribute(device, minor)?;
            let (word, mut mapped) = (cu::malloc_host(4, sys::CU_MEMHOSTALLOC_DEVICEMAP)?, 0);
            word.cast::<u32>().write(0);
            sys::cuMemHostGetDevicePointer_v2(&mut mapped, word, 0).result()?;
            Ok(Cuda {
                device,
                context: context.expose_provenance(),
                architecture: architecture as u32,
                stop: (AtomicU32::from_ptr(word.cast()), mapped),
            })
        }
    }

    fn enter(&self) -> Result<Entered, DriverError> {
        // SAFETY: the context is retained for good.
        unsafe { Entered::new(std::ptr::with_exposed_provenance_mut(self.context)) }
    }

    /// NVRTC may be too old for the device, or too new for the driver.
    fn try_kernel(&self) -> Outcome {
        let code = compile_for_cuda("extern \"C\" __global__ void stage() {}", self.architecture)?;
        let _context = self.enter()?;
        // SAFETY: the code is a whole image, and nothing of the module is used.
        Ok(unsafe { cu::module::unload(cu::module::load_data(code.as_ptr().cast())?) }?)
    }
}

/// Our context is the thread's current one while this lives. Other libraries then find their own again.
struct Entered;

impl Entered {
    /// # Safety
    /// The context is alive.
    unsafe fn new(context: sys::CUcontext) -> Result<Entered, DriverError> {
        // SAFETY: by this function's contract.
        unsafe { sys::cuCtxPushCurrent_v2(context) }.result().map(|()| Entered)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: it pops what `new` pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
    }
}

impl Driver for Cuda {
    fn name(&self) -> Outcome<String> {
        Ok(format!("{} (CUDA)", cu::device::get_name(self.device)?))
    }

    fn capacity(&self) -> Outcome<(u64, u64)> {
        // SAFETY: the device is the driver's own.
        let bytes = unsafe { cu::device::total_mem(self.device) }? as u64;
        Ok((bytes, bytes))
    }

    fn allocate(&'static self, bytes: u64) -> Outcome<Box<dyn Allocation>> {
        let _context = self.enter()?;
        // SAFETY: the memory is only reached through the driver and by kernels.
        match unsafe { cu::malloc_sync(bytes as usize) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Err(DeviceError::Full(bytes)),
            address => Ok(Box::new(Memory { driver: self, address: address? })),
        }
    }

    fn compile(&'static self, source: &str) -> Outcome<Box<dyn Kernel>> {
        let code = compile_for_cuda(source, self.architecture)?;
        let _context = self.enter()?;
        // SAFETY: the code is a whole image, and the function is used only while its module lives.
        unsafe {
            let module = cu::module::load_data(code.as_ptr().cast())?;
            let mut compiled =
                Compiled { driver: self, module, function: std::ptr::null_mut(), most_threads: 0 };
            compiled.function = cu::module::get_function(module, KERNEL.into())?;
            let most = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
            compiled.most_threads =
                cu::function::get_function_attribute(compiled.function, most)? as u64;
            Ok(Box::new(compiled))
        }
    }
}

struct Memory {
    driver: &'static Cuda,
    address: sys::CUdeviceptr,
}

impl Allocation for Memory {
    fn handle(&self) -> u64 {
        self.address
    }

    fn upload(&self, offset: u64, bytes: &[u8]) -> Outcome {
        let _context = self.driver.enter()?;
        // SAFETY: the caller keeps the range within the allocation, and the call blocks.
        Ok(unsafe { cu::memcpy_htod_sync(self.address + offset, bytes) }?)
    }

    fn download(&self, offset: u64, bytes: &mut [u8]) -> Outcome {
        let _context = self.driver.enter()?;
        // SAFETY: as for an upload.
        Ok(unsafe { cu::memcpy_dtoh_sync(bytes, self.address + offset) }?)
    }

    fn zero(&self, bytes: u64) -> Outcome {
        let _context = self.driver.enter()?;
        // SAFETY: the caller keeps the range within the allocation.
        Ok(unsafe { cu::memset_d8_sync(self.address, 0, bytes as usize) }?)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the address came from the driver, and no kernel is using it.
        _ = self.driver.enter().map(|_context| unsafe { cu::free_sync(self.address) });
    }
}

struct Compiled {
    driver: &'static Cuda,
    module: sys::CUmodule,
    function: sys::CUfunction,
    most_threads: u64,
}

// SAFETY: the driver's handles may be used from any thread that has entered their context.
unsafe impl Send for Compiled {}

impl Kernel for Compiled {
    fn most_threads(&self) -> u64 {
        self.most_threads
    }

    unsafe fn run(&self, groups: u64, threads: u64, handles: &[u64], cancel: &Cancel) -> Outcome {
        let _context = self.driver.enter()?;
        let (stop, mapped) = self.driver.stop;
        let mut values = [&[mapped], handles].concat();
        let mut params: Vec<*mut c_void> =
            values.iter_mut().map(|it| (&raw mut *it).cast()).collect();
        let (grid, block, stream) =
            ((groups as u32, 1, 1), (threads as u32, 1, 1), cu::stream::null());
        // SAFETY: by this function's contract. The driver copies the values before it returns.
        unsafe { cu::launch_kernel(self.function, grid, block, 0, stream, &mut params) }?;
        // SAFETY: the default stream always exists.
        driver::wait(stop, cancel, || match unsafe { sys::cuStreamQuery(stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            ended => Ok(ended.result().map(|()| true)?),
        })
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        // SAFETY: the module is this kernel's own, which is not running.
        _ = self.driver.enter().map(|_context| unsafe { cu::module::unload(self.module) });
    }
}
