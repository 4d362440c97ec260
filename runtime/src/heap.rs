//! The vectors that one thread makes during a run.
//!
//! Small ones share bump arenas; a large one is a block of its own. Values are immutable, so an
//! older one never points to a newer block. A loop can therefore free all that it allocated and
//! its carried state does not reach, while knowing nothing of the values around it.

use std::alloc::Layout;

use bumpalo::Bump;

use crate::budget::Charge;
use crate::{Budget, Buffer, OutOfMemory, Shape};

/// The largest allocation that goes in an arena.
const SMALL: u64 = 2 << 10;
const ARENA_BYTES: usize = (32 << 10) - 128;
/// How much garbage a loop may leave before it is worth looking for.
pub(crate) const COLLECTION_STEP: u64 = 128 << 10;

#[repr(C)]
pub struct Heap<'run> {
    /// The bytes held. Generated code reads this and `next_serial`.
    pub(crate) bytes: u64,
    pub(crate) next_serial: u64,
    budget: &'run Budget,
    /// In order of serial.
    blocks: Vec<Block<'run>>,
    /// Where the arena that is being filled was last seen. Any arena with room will do.
    arena: usize,
}

struct Block<'run> {
    serial: u64,
    addresses: std::ops::Range<u64>,
    memory: Memory,
    charge: Charge<'run>,
}

enum Memory {
    Arena(Bump),
    Single(Buffer),
}

impl<'run> Heap<'run> {
    pub(crate) fn new(budget: &'run Budget) -> Heap<'run> {
        Heap { bytes: 0, next_serial: 0, budget, blocks: Vec::new(), arena: 0 }
    }

    /// The address of `bytes` uninitialised bytes, aligned for any scalar.
    pub(crate) fn allocate(&mut self, bytes: u64) -> Result<u64, OutOfMemory> {
        if bytes > SMALL {
            let charge = self.budget.charge(bytes)?;
            let buffer = Buffer::new(bytes)?;
            let start = buffer.addresses().start;
            self.add(buffer.addresses(), Memory::Single(buffer), charge);
            return Ok(start);
        }
        // A register that is stored across two cache lines is slow to load again.
        let alignment = if bytes >= 512 { 64 } else { 8 };
        let layout = Layout::from_size_align(bytes as usize, alignment).expect("the size is small");
        loop {
            if let Some(Block { memory: Memory::Arena(arena), .. }) = self.blocks.get(self.arena)
                && let Ok(start) = arena.try_alloc_layout(layout)
            {
                return Ok(start.as_ptr().expose_provenance() as u64);
            }
            self.add_arena()?;
        }
    }

    fn add_arena(&mut self) -> Result<(), OutOfMemory> {
        let charge = self.budget.charge(ARENA_BYTES as u64)?;
        let refused = OutOfMemory { wanted: charge.bytes() };
        let mut arena = Bump::try_with_capacity(ARENA_BYTES).map_err(|_| refused)?;
        // Held to one chunk, the arena is one range of addresses, which filling it once reveals.
        arena.set_allocation_limit(Some(arena.allocated_bytes()));
        let whole = Layout::array::<u8>(arena.chunk_capacity()).expect("the size is small");
        let start = arena.try_alloc_layout(whole).map_err(|_| refused)?.as_ptr().addr() as u64;
        arena.reset();
        self.arena = self.blocks.len();
        self.add(start..start + whole.size() as u64, Memory::Arena(arena), charge);
        Ok(())
    }

    fn add(&mut self, addresses: std::ops::Range<u64>, memory: Memory, charge: Charge<'run>) {
        self.bytes += charge.bytes();
        self.blocks.push(Block { serial: self.next_serial, addresses, memory, charge });
        self.next_serial += 1;
    }

    fn first_since(&self, serial: u64) -> usize {
        self.blocks.partition_point(|block| block.serial < serial)
    }

    /// The block that is just the allocation at `address`, if it is a recent one.
    fn recent_single(&self, address: u64, columns: usize) -> Option<usize> {
        let is_it = |block: &Block| {
            block.addresses.start == address && matches!(block.memory, Memory::Single(_))
        };
        let from = self.blocks.len().saturating_sub(64 + 4 * columns);
        self.blocks[from..].iter().rposition(is_it).map(|index| from + index)
    }

    /// Points a vector at a fresh copy of its columns.
    ///
    /// # Safety
    /// `vector` is a live vector with these column `widths`.
    pub(crate) unsafe fn copy(
        &mut self,
        vector: &mut [u64],
        widths: &[u64],
    ) -> Result<(), OutOfMemory> {
        let rows = vector[0];
        for (column, &width) in vector[1..].iter_mut().zip(widths) {
            let old = std::mem::replace(column, self.allocate(rows * width)?);
            // SAFETY: the old column holds `rows` rows, and the new one has room for them.
            unsafe { copy_rows(old, *column, rows, width) };
        }
        Ok(())
    }

    /// Moves an appender's rows to columns of `capacity` rows.
    ///
    /// # Safety
    /// `appender` is a live appender with these column `widths`, and holds at most `capacity` rows.
    pub(crate) unsafe fn resize(
        &mut self,
        appender: &mut [u64],
        widths: &[u64],
        capacity: u64,
    ) -> Result<(), OutOfMemory> {
        let rows = appender[1];
        for (column, &width) in appender[2..].iter_mut().zip(widths) {
            let old = std::mem::replace(column, self.allocate(capacity.saturating_mul(width))?);
            // SAFETY: the old column holds `rows` rows, and the new one has room for them.
            unsafe { copy_rows(old, *column, rows, width) };
            // An appender is linear, so nothing else points to its old column.
            if let Some(index) = self.recent_single(old, widths.len()) {
                self.remove(index);
            }
        }
        appender[0] = capacity;
        Ok(())
    }

    /// Makes room in an appender for `more` rows.
    ///
    /// # Safety
    /// `appender` is a live appender with these column `widths`.
    pub(crate) unsafe fn reserve(
        &mut self,
        appender: &mut [u64],
        widths: &[u64],
        more: u64,
    ) -> Result<(), OutOfMemory> {
        let (capacity, needed) = (appender[0], appender[1].saturating_add(more));
        if needed <= capacity {
            return Ok(());
        }
        // From here on the spare room is pages that are never touched, so it costs less than a copy.
        const QUICK_GROWTH_BYTES: std::ops::Range<u64> = 64 << 10..2 << 20;
        let bytes = capacity * widths.iter().sum::<u64>();
        let factor = if QUICK_GROWTH_BYTES.contains(&bytes) { 4 } else { 2 };
        // SAFETY: the appender is live, and the capacity exceeds its length.
        unsafe { self.resize(appender, widths, needed.max(capacity * factor).max(4)) }
    }

    /// Stops counting an appender's spare room, which was never touched and now never will be.
    pub(crate) fn trim(&mut self, appender: &mut [u64], widths: &[u64]) {
        appender[0] = appender[1];
        for (&column, width) in appender[2..].iter().zip(widths) {
            if let Some(index) = self.recent_single(column, widths.len()) {
                let charge = &mut self.blocks[index].charge;
                self.bytes -= charge.bytes();
                charge.reduce_to(appender[1] * width);
                self.bytes += charge.bytes();
            }
        }
    }

    /// Frees the blocks made since `serial` that `roots` do not reach. Gives the number of bytes
    /// held at which to do so again, which spreads the cost of tracing over new allocations.
    ///
    /// # Safety
    /// `roots` is a live value of these `shapes`, and no other live value reaches such a block.
    pub(crate) unsafe fn collect(&mut self, serial: u64, shapes: &[Shape], roots: &[u64]) -> u64 {
        let first = self.first_since(serial);
        if first == self.blocks.len() {
            return self.bytes + COLLECTION_STEP;
        }
        let mut young = self.blocks.split_off(first);
        young.sort_unstable_by_key(|block| block.addresses.start);
        let (mut reached, mut work) = (vec![false; young.len()], young.len() as u64);
        let mut last = 0..0;
        let mut reach = |address: u64| {
            work += 1;
            if !last.contains(&address)
                && let Some(index) = block_at(&young, address)
            {
                (reached[index], last) = (true, young[index].addresses.clone());
            }
        };
        // SAFETY: the roots are live.
        unsafe { Shape::trace(shapes, roots, &mut Default::default(), &mut reach) };
        for (block, reached) in young.into_iter().zip(reached) {
            if reached {
                self.blocks.push(block);
            } else {
                self.bytes -= block.charge.bytes();
            }
        }
        self.blocks[first..].sort_unstable_by_key(|block| block.serial);
        let survivors: u64 = self.blocks[first..].iter().map(|block| block.charge.bytes()).sum();
        self.bytes + COLLECTION_STEP.max(survivors / 2 + work * 64)
    }

    /// Takes over what another thread made.
    pub(crate) fn adopt(&mut self, other: Heap<'run>) {
        for block in other.blocks {
            self.add(block.addresses, block.memory, block.charge);
        }
    }

    pub(crate) fn holds(&self, address: u64) -> bool {
        self.blocks.iter().any(|block| block.addresses.contains(&address))
    }

    /// The buffer that holds `address`, if that is in a large vector.
    pub(crate) fn buffer_at(&self, address: u64) -> Option<&Buffer> {
        let block = self.blocks.iter().rfind(|block| block.addresses.contains(&address))?;
        if let Memory::Single(buffer) = &block.memory { Some(buffer) } else { None }
    }

    /// Takes out the buffer that holds `bytes` bytes at `address`, unless they are a small part of it.
    pub fn detach(&mut self, address: u64, bytes: u64) -> Option<Buffer> {
        let holds = |block: &Block| {
            block.addresses.contains(&address)
                && matches!(block.memory, Memory::Single(_))
                && bytes >= (block.addresses.end - block.addresses.start) / 8
        };
        let block = self.remove(self.blocks.iter().rposition(holds)?);
        if let Memory::Single(buffer) = block.memory { Some(buffer) } else { None }
    }

    fn remove(&mut self, index: usize) -> Block<'run> {
        self.arena -= usize::from(index < self.arena);
        self.bytes -= self.blocks[index].charge.bytes();
        self.blocks.remove(index)
    }
}

/// `blocks` are in order of address.
fn block_at(blocks: &[Block], address: u64) -> Option<usize> {
    let index = blocks.partition_point(|block| block.addresses.start <= address).checked_sub(1)?;
    blocks[index].addresses.contains(&address).then_some(index)
}

/// # Safety
/// Unless `rows` is zero, both addresses are valid for `rows` rows of `width` bytes, and disjoint.
pub(crate) unsafe fn copy_rows(from: u64, to: u64, rows: u64, width: u64) {
    if rows > 0 {
        // SAFETY: by this function's contract.
        unsafe {
            std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, (rows * width) as usize)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collecting_keeps_what_is_older_or_reached() {
        let budget = Budget::new(u64::MAX);
        let mut heap = Heap::new(&budget);
        heap.allocate(5000).unwrap();
        let mark = heap.next_serial;
        let small: Vec<u64> = (0..1000).map(|_| heap.allocate(100).unwrap()).collect();
        assert!(
            small
                .iter()
                .all(|address| heap.blocks.iter().any(|block| block.addresses.contains(address)))
        );
        let [kept, _] = [7000, 9000].map(|bytes| heap.allocate(bytes).unwrap());
        let shapes = [Shape::Vector(vec![Shape::Scalar]), Shape::Vector(vec![Shape::Scalar])];
        // SAFETY: these are two live vectors of bytes, whose elements tracing does not read.
        unsafe { heap.collect(mark, &shapes, &[10, kept + 500, 100, small[0]]) };
        assert_eq!(heap.bytes, 5000 + 7000 + ARENA_BYTES as u64);
        assert_eq!(u64::MAX - budget.available(), heap.bytes);
    }
}
