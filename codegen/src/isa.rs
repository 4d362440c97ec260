//! The instruction sets that lane steps can use, and what this processor has.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// One row at a time, through Cranelift.
    Scalar,
    /// 128-bit lanes, through Cranelift.
    V128,
    Avx2,
    Avx512,
}

impl Isa {
    pub const ALL: [Isa; 4] = [Isa::Scalar, Isa::V128, Isa::Avx2, Isa::Avx512];

    pub fn name(self) -> &'static str {
        match self {
            Isa::Scalar => "scalar",
            Isa::V128 => "128",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    /// The levels that this processor can run, narrowest first.
    pub fn supported() -> impl Iterator<Item = Isa> {
        Isa::ALL.into_iter().filter(|isa| isa.is_supported())
    }

    pub fn best() -> Isa {
        Isa::supported().last().unwrap_or(Isa::Scalar)
    }

    pub fn is_supported(self) -> bool {
        match self {
            Isa::Scalar | Isa::V128 => true,
            Isa::Avx2 => x86_has!("avx2", "fma", "popcnt"),
            Isa::Avx512 => x86_has!("avx512f", "avx512dq", "avx512bw", "avx512vl", "popcnt"),
        }
    }

    /// The size of a vector register, if lanes are used at all.
    pub fn vector_bytes(self) -> Option<usize> {
        match self {
            Isa::Scalar => None,
            Isa::V128 => Some(16),
            Isa::Avx2 => Some(32),
            Isa::Avx512 => Some(64),
        }
    }

    pub fn vector_registers(self) -> usize {
        if self == Isa::Avx512 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
    }

    /// Whether lane steps go through our own x86 emitter.
    pub(crate) fn is_wide(self) -> bool {
        self >= Isa::Avx2
    }
}

/// Whether the processor multiplies and adds with one rounding.
pub(crate) fn has_fma() -> bool {
    cfg!(target_arch = "aarch64") || x86_has!("fma")
}

macro_rules! x86_has {
    ($($feature:tt),*) => {{
        #[cfg(target_arch = "x86_64")]
        let present = $(std::arch::is_x86_feature_detected!($feature))&&*;
        #[cfg(not(target_arch = "x86_64"))]
        let present = false;
        present
    }};
}
use x86_has;

impl fmt::Display for Isa {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}
