//! Parquet's encoding of levels and dictionary codes: runs that repeat one number, between runs
//! that pack numbers into bits, eight at a time.

use bytes::Bytes;

use crate::problem::Problem;

/// Numbers are handed over in blocks that stay in the first cache.
const BLOCK: usize = 1024;

pub struct Runs {
    data: Bytes,
    at: usize,
    width: usize,
    run: Run,
    /// What is decoded and not yet handed over is `block[next..filled]`.
    block: Vec<u32>,
    next: usize,
    filled: usize,
}

enum Run {
    Repeated { value: u32, left: usize },
    Packed { left: usize },
}

impl Runs {
    pub fn new(data: Bytes, width: u8) -> Result<Runs, Problem> {
        if width > 32 {
            return Err(format!("a code has {width} bits").into());
        }
        let (width, run) = (width.into(), Run::Packed { left: 0 });
        Ok(Runs { data, at: 0, width, run, block: Vec::new(), next: 0, filled: 0 })
    }

    /// Skips `count` numbers, if one run says that they are all `wanted`.
    pub fn skip_if_all(&mut self, wanted: u32, count: usize) -> bool {
        if self.next < self.filled || !self.find_run() {
            return false;
        }
        match &mut self.run {
            Run::Repeated { value, left } if *value == wanted && *left >= count => {
                *left -= count;
                true
            }
            _ => false,
        }
    }

    /// Has `convert` fill `out` from the next numbers, a block at a time.
    pub fn read<T>(
        &mut self,
        mut out: &mut [T],
        mut convert: impl FnMut(&[u32], &mut [T]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        while !out.is_empty() {
            if self.next == self.filled {
                self.refill()?;
            }
            let (now, later) = out.split_at_mut(out.len().min(self.filled - self.next));
            convert(&self.block[self.next..][..now.len()], now)?;
            self.next += now.len();
            out = later;
        }
        Ok(())
    }

    fn refill(&mut self) -> Result<(), Problem> {
        self.block.resize(BLOCK + 8, 0);
        (self.next, self.filled) = (0, 0);
        while self.filled < BLOCK && self.find_run() {
            let room = BLOCK - self.filled;
            let out = &mut self.block[self.filled..];
            let (count, left) = match &mut self.run {
                Run::Repeated { value, left } => {
                    let count = room.min(*left);
                    out[..count.next_multiple_of(8)].as_chunks_mut().0.fill([*value; 8]);
                    (count, left)
                }
                Run::Packed { left } => {
                    let groups = room.min(*left).div_ceil(8);
                    unpack(&self.data[self.at..], self.width, &mut out.as_chunks_mut().0[..groups]);
                    self.at = self.data.len().min(self.at + groups * self.width);
                    ((groups * 8).min(*left), left)
                }
            };
            *left -= count;
            self.filled += count;
        }
        if self.filled == 0 { Err("a page has too few values".into()) } else { Ok(()) }
    }

    /// Whether there is a run that is not used up, which is then the current one.
    fn find_run(&mut self) -> bool {
        while let Run::Repeated { left: 0, .. } | Run::Packed { left: 0 } = self.run {
            match self.parse_run() {
                Some(run) => self.run = run,
                None => return false,
            }
        }
        true
    }

    fn parse_run(&mut self) -> Option<Run> {
        let mut rest = &self.data[self.at..];
        let mut header = 0;
        for shift in (0..35).step_by(7) {
            let byte = *rest.split_off_first()?;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let count = header >> 1;
        let run = if header & 1 == 0 {
            let bytes = rest.split_off(..self.width.div_ceil(8))?;
            let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
            Run::Repeated { value, left: count }
        } else if count * self.width <= rest.len() {
            Run::Packed { left: count * 8 }
        } else {
            // Some writers leave out the padding of the last run.
            Run::Packed { left: rest.len() * 8 / self.width }
        };
        self.at = self.data.len() - rest.len();
        Some(run)
    }
}

/// Bits beyond the end of `packed` are zeros.
fn unpack(packed: &[u8], width: usize, groups: &mut [[u32; 8]]) {
    #[allow(unused_mut)]
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if width <= avx2::MOST_BITS && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        done = unsafe { avx2::unpack(packed, width, groups) };
    }
    unpack_plainly(packed.get(done * width..).unwrap_or_default(), width, &mut groups[done..]);
}

fn unpack_plainly(packed: &[u8], width: usize, groups: &mut [[u32; 8]]) {
    for (index, out) in groups.as_flattened_mut().iter_mut().enumerate() {
        let rest = packed.get(index * width / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        *out = (word >> (index * width % 8) & ((1 << width) - 1)) as u32;
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    /// With more, a number may span five bytes.
    pub const MOST_BITS: usize = 25;

    /// Unpacks the groups that are not too near the end of `packed`, and gives their number.
    #[target_feature(enable = "avx2")]
    pub fn unpack(packed: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
        // Each half of a register is loaded from the byte in which its first number starts.
        let second_half = width / 2;
        let splat = |number: usize| _mm256_set1_epi32(number as i32);
        let bits = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), splat(width));
        let skipped = _mm256_blend_epi32::<0xf0>(splat(0), splat(second_half));
        let first_bytes = _mm256_sub_epi32(_mm256_srli_epi32::<3>(bits), skipped);
        let picks = _mm256_mullo_epi32(first_bytes, splat(0x0101_0101));
        let picks = _mm256_add_epi32(picks, splat(0x0302_0100));
        let (shifts, mask) = (_mm256_and_si256(bits, splat(7)), splat((1 << width) - 1));
        for (index, out) in groups.iter_mut().enumerate() {
            let Some(bytes) = packed.get(index * width..index * width + 32) else { return index };
            let half = |from: usize| pod_read_unaligned(&bytes[from & 15..][..16]);
            let words = _mm256_shuffle_epi8(_mm256_set_m128i(half(second_half), half(0)), picks);
            *out = cast(_mm256_and_si256(_mm256_srlv_epi32(words, shifts), mask));
        }
        groups.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_unpacks_to_its_bits() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 0..=32 {
            let packed: Vec<u8> = (0..width * 40).map(|_| random.u8(..)).collect();
            let bit = |at: usize| u32::from(packed[at / 8] >> (at % 8) & 1);
            let number = |index: usize| (0..width).map(|at| bit(index * width + at) << at).sum();
            let expected: Vec<u32> = (0..320).map(number).collect();
            for unpack in [unpack, unpack_plainly] {
                let mut groups = [[0; 8]; 40];
                unpack(&packed, width, &mut groups);
                assert_eq!(groups.as_flattened(), expected, "{width} bits");
            }
        }
    }
}
