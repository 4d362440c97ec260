//! Snappy pages, decompressed into pooled memory.

use bytes::Bytes;

use crate::problem::Problem;
use crate::scratch::Scratch;

/// Three bytes give 64 at most.
const GREATEST_RATIO: usize = 22;

pub fn decompress(packed: &[u8]) -> Result<Bytes, Problem> {
    let len = snap::raw::decompress_len(packed)?;
    if len / GREATEST_RATIO > packed.len() {
        return Err("a page is longer than its bytes can make it".into());
    }
    let mut out = Scratch::new(len)?;
    snap::raw::Decoder::new().decompress(packed, out.items_mut())?;
    Ok(out.into_bytes())
}
