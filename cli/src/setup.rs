//! Readies the engine as the options ask: its settings, and the libraries that programs may call.

use std::path::Path;

use spelter::{Error, Settings};

use crate::options::CommonOptions;

pub fn engine(options: &CommonOptions) -> Result<Settings, Error> {
    let mut settings = Settings::from_env()?;
    let flags = [
        ("threads", &options.threads),
        ("isa", &options.isa),
        ("memory_limit", &options.memory_limit),
        ("device", &options.device),
        ("device_memory", &options.device_memory),
    ];
    for (name, text) in flags {
        if let Some(text) = text {
            settings.set(name, text)?;
        }
    }
    settings.strict = options.strict;
    settings.optimize &= !options.no_optimize;
    options.library.iter().try_for_each(|path| load_library(path))?;
    Ok(settings)
}

/// Given a bare name, the system's loader would not look in the current folder.
#[allow(unsafe_code)]
pub fn load_library(path: &Path) -> Result<(), Error> {
    let path = if path.is_file() { Path::new(".").join(path) } else { path.to_owned() };
    // SAFETY: the user named this library in order to run its code.
    unsafe { spelter::load_library(path) }
}
