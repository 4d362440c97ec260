//! How programs are compiled and run, and how that is read from text and the environment.

use spelter_codegen::Isa;
use spelter_runtime::device::{Device, DeviceUse, Mirror};
use spelter_runtime::{Cancel, PerProcess, machine_memory};

use crate::Error;

const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The most threads that share a loop, the caller's included. By default, one per core.
    pub threads: usize,
    /// By default, the best that the processor has.
    pub isa: Isa,
    /// The most bytes that one run may hold in results and intermediate vectors. By default, three
    /// quarters of the machine's or the container's memory.
    pub memory_limit: u64,
    /// A recursive query fails if it still gives rows after this many rounds. By default, a million.
    pub max_rounds: u64,
    /// Where loops run, unless they are annotated otherwise. By default, on the CPU.
    pub device: Device,
    /// The most bytes to hold on a GPU. By default, seven eighths of its memory.
    pub device_memory: Option<u64>,
    /// Whether work that was meant for a GPU, and would fall to the CPU, is an error.
    pub strict: bool,
    /// Whether results that a GPU has made stay there, until they are first read.
    pub keep_on_device: bool,
    pub optimize: bool,
    /// The rows in each piece of a loop that threads share. By default, that follows from its cost.
    pub grain: Option<u64>,
    /// Stops the runs that have these settings, or a clone of them.
    pub cancel: Cancel,
}

impl Default for Settings {
    /// Ignores the environment.
    fn default() -> Settings {
        static CORES: PerProcess<usize> =
            PerProcess::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        Settings {
            threads: *CORES.get(),
            isa: Isa::best(),
            memory_limit: machine_memory() / 4 * 3,
            max_rounds: 1_000_000,
            device: Device::Cpu,
            device_memory: None,
            strict: false,
            keep_on_device: false,
            optimize: true,
            grain: None,
            cancel: Cancel::default(),
        }
    }
}

impl Settings {
    /// The defaults, changed by `SPELTER_THREADS`, `SPELTER_ISA`, `SPELTER_MEMORY_LIMIT`,
    /// `SPELTER_MAX_ROUNDS`, `SPELTER_DEVICE` and `SPELTER_DEVICE_MEMORY`.
    pub fn from_env() -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for name in ["threads", "isa", "memory_limit", "max_rounds", "device", "device_memory"] {
            let variable = format!("SPELTER_{}", name.to_uppercase());
            if let Some(text) = std::env::var_os(&variable).filter(|text| !text.is_empty()) {
                settings
                    .parse(name, &text.to_string_lossy())
                    .map_err(|why| Error::Usage(format!("{variable}: {why}")))?;
            }
        }
        Ok(settings)
    }

    /// Sets `threads`, `isa`, `memory_limit`, `max_rounds`, `device`, `device_memory`, `strict` or
    /// `keep_on_device` from text such as `4`, `avx2`, `1.5GiB`, `gpu` or `true`.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), Error> {
        self.parse(name, text).map_err(Error::Usage)
    }

    /// The environment's settings, as they were when first asked for.
    pub fn ambient() -> Result<&'static Settings, Error> {
        static AMBIENT: PerProcess<Option<Settings>> =
            PerProcess::new(|| Settings::from_env().ok());
        let why = || {
            Settings::from_env().err().unwrap_or_else(|| {
                Error::Usage("a SPELTER_ variable was wrong at first use".into())
            })
        };
        AMBIENT.get().as_ref().ok_or_else(why)
    }

    pub(crate) fn usable_threads(&self) -> usize {
        self.threads.clamp(1, MAX_THREADS)
    }

    pub(crate) fn device_use<'a>(&self, mirrors: &'a [&'a Mirror]) -> DeviceUse<'a> {
        DeviceUse {
            device: self.device,
            memory_limit: self.device_memory,
            is_strict: self.strict,
            mirrors,
        }
    }

    fn parse(&mut self, name: &str, text: &str) -> Result<(), String> {
        let text = text.trim();
        let bytes = || {
            parse_bytes(text)
                .ok_or(format!("`{text}` is not a size such as 500000, 800MB or 1.5GiB"))
        };
        let flag = || {
            text.to_ascii_lowercase()
                .parse()
                .map_err(|_| format!("`{text}` is not `true` or `false`"))
        };
        match name {
            "threads" => {
                let threads =
                    text.parse().ok().filter(|threads| (1..=MAX_THREADS).contains(threads));
                self.threads = threads.ok_or(format!(
                    "`{text}` is not a number of threads from 1 to {MAX_THREADS}"
                ))?;
            }
            "isa" => {
                let known: Vec<_> = Isa::supported().map(Isa::name).collect();
                let isa = Isa::supported().find(|isa| isa.name().eq_ignore_ascii_case(text));
                self.isa = isa.ok_or(format!(
                    "`{text}` is not an instruction set of this processor, which has {}",
                    known.join(", ")
                ))?;
            }
            "memory_limit" => self.memory_limit = bytes()?,
            "device" => {
                let device: Device = text.parse()?;
                device
                    .is_gpu()
                    .then(|| device.open())
                    .transpose()
                    .map_err(|why| why.to_string())?;
                self.device = device;
            }
            "device_memory" => self.device_memory = Some(bytes()?),
            "strict" => self.strict = flag()?,
            "keep_on_device" => self.keep_on_device = flag()?,
            "max_rounds" => {
                self.max_rounds =
                    text.parse().map_err(|_| format!("`{text}` is not a number of rounds"))?;
            }
            _ => return Err(format!("there is no setting `{name}`")),
        }
        Ok(())
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = text[number.len()..].to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix)?;
    let bytes = number.trim().parse::<f64>().ok()? * base.powi(power as i32);
    (bytes >= 1.0).then_some(bytes as u64)
}
