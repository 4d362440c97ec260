//! What goes to stderr, which is nothing until the client asks.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

static LEVEL: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Error = 1,
    Warn = 2,
    Info = 3,
    Debug = 4,
}

pub fn log(level: Level, message: impl FnOnce() -> String) {
    if LEVEL.load(Ordering::Relaxed) >= level as u64 {
        _ = writeln!(std::io::stderr(), "[{level:?}] {}", message().trim_end());
    }
}

#[unsafe(no_mangle)]
extern "C" fn weld_set_log_level(level: u64) {
    LEVEL.store(level, Ordering::Relaxed);
}
