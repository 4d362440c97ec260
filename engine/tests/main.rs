//! The engine's integration tests, in one binary so that it is linked once.

/// Leaves the rest of a test out if there is no device.
macro_rules! needs_gpu {
    () => {
        if !crate::gpu::is_there() {
            return;
        }
    };
}

mod answers;
mod edges;
mod files;
mod foreign;
mod gpu;
mod lanes;
mod lazy;
mod lazy_fragments;
mod lazy_language;
mod maths;
mod nests;
mod operators;
mod random;
mod resources;
mod routines;
mod scale;
mod schedules;
mod soak;
mod sorting;
mod tables;
mod ways;
mod wide;
