//! The places of a few bytes in a text. Where they are close together, as separators are, one
//! SIMD comparison finds several, which a call of `memchr` for each would throw away.

use wide::u8x16;

const STRIDE: usize = 64;

pub struct Marks<'a, const N: usize> {
    text: &'a [u8],
    needles: [u8x16; N],
    /// Where the next stride starts.
    ahead: usize,
    /// A bit for each mark in the stride before that, if it is not yet given out.
    found: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    /// No needle is NUL.
    pub fn new(text: &'a [u8], needles: [u8; N]) -> Self {
        Marks { text, needles: needles.map(u8x16::splat), ahead: 0, found: 0 }
    }

    fn search(&self, rest: &[u8]) -> u64 {
        let stride = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; STRIDE];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        stride.as_chunks().0.iter().rfold(0, |found, bytes| {
            let (bytes, none) = (u8x16::from_array(*bytes), u8x16::splat(0));
            let equal = self.needles.iter().fold(none, |equal, it| equal | bytes.simd_eq(*it));
            found << 16 | u64::from(equal.to_bitmask())
        })
    }
}

impl<const N: usize> Iterator for Marks<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            self.found = self.search(self.text.get(self.ahead..)?);
            self.ahead += STRIDE;
        }
        let place = self.ahead - STRIDE + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(place)
    }
}
