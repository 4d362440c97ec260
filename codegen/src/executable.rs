//! Machine code in memory that is executable and not writable, and is unmapped when dropped.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, MmapMut};

/// Functions start on a cache line, which also aligns their constants.
const ALIGNMENT: usize = 64;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The bytes of machine code that this process holds.
pub fn mapped_code_bytes() -> usize {
    MAPPED.load(Ordering::Relaxed)
}

/// A function that runs at any address.
pub(crate) struct MachineCode {
    pub bytes: Vec<u8>,
    pub stack_bytes: usize,
}

pub(crate) struct Executable {
    pages: Mmap,
    /// The address of each function.
    pub functions: Vec<u64>,
}

impl Executable {
    pub fn new(functions: &[MachineCode]) -> io::Result<Executable> {
        let size = |code: &MachineCode| code.bytes.len().next_multiple_of(ALIGNMENT);
        let mut pages = MmapMut::map_anon(functions.iter().map(size).sum())?;
        let (mut offset, mut addresses) = (0, Vec::new());
        for code in functions {
            pages[offset..][..code.bytes.len()].copy_from_slice(&code.bytes);
            addresses.push((pages.as_ptr().expose_provenance() + offset) as u64);
            offset += size(code);
        }
        let pages = pages.make_exec()?;
        #[cfg(not(target_arch = "x86_64"))]
        flush_instruction_cache(&pages);
        MAPPED.fetch_add(pages.len(), Ordering::Relaxed);
        Ok(Executable { pages, functions: addresses })
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        MAPPED.fetch_sub(self.pages.len(), Ordering::Relaxed);
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range is mapped, and the compiler's runtime provides this function.
    unsafe { __clear_cache(code.as_ptr(), code.as_ptr_range().end) };
}
