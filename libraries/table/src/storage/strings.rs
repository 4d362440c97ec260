//! Copies strings of any layout end to end, in two parallel passes: one counts and one writes.

use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::Scalar;

use super::blocks::{BLOCK_ROWS, Block, Rows, Word};
use super::job::{Job, Piece, pieces, take_front, total_rows};
use super::{Layout, Vector};
use crate::Result;

/// A string of up to this many bytes is moved as that many, which takes no call and no branch on
/// its length. A copy has as many to spare at its end, so that its last strings can be moved so too.
const MOVED_BYTES: usize = 32;
/// Strings that a piece has this many times each, on average, are worth padding first.
const LEAST_REPEATS: usize = 8;

/// Strings whose bytes have been counted, so that each thread knows where its own go.
pub(super) struct Strings<'a> {
    rows: usize,
    pieces: Vec<(Piece<'a>, usize)>,
    bytes: usize,
}

impl<'a> Strings<'a> {
    pub fn measure(parts: &'a [Arc<Vector>], job: &Job) -> Result<Strings<'a>> {
        let rows = total_rows(parts);
        let pieces = job.map(rows, pieces(parts), |piece| {
            let (few, mut texts, mut bytes) = (Padded::all_of(&piece), Vec::new(), 0);
            piece.vector.blocks(piece.rows.clone(), &mut |mut block| {
                if let Some(found) = Padded::of_rows(&few, &mut block) {
                    return bytes += found.map(|it| it.len).sum::<usize>();
                }
                block.strings(&mut texts);
                bytes += texts.iter().map(|text| text.len()).sum::<usize>();
            });
            (piece, bytes)
        })?;
        Ok(Strings { rows, bytes: pieces.iter().map(|(_, bytes)| bytes).sum(), pieces })
    }

    /// Whether offsets of 32 bits will do.
    pub fn are_few(&self) -> bool {
        self.bytes <= i32::MAX as usize
    }

    pub fn copy(self, job: &Job) -> Result<Layout> {
        let scalar = if self.are_few() { Scalar::I32 } else { Scalar::I64 };
        let (offsets, bytes) =
            if self.are_few() { self.copy_as::<i32>(job)? } else { self.copy_as::<i64>(job)? };
        Ok(Layout::Offsets { scalar, offsets, bytes })
    }

    /// The offsets and the bytes.
    pub fn copy_as<T: Word>(self, job: &Job) -> Result<(Buffer, Buffer)> {
        let mut offsets = job.allocate(self.rows + 1)?;
        let mut bytes = job.allocate(self.bytes + MOVED_BYTES)?;
        offsets[0] = T::default();
        bytes[self.bytes..].fill(0);
        let (mut ends, mut text, mut start) = (&mut offsets[1..], &mut bytes[..], 0);
        let tasks = self.pieces.into_iter().map(|(piece, bytes)| {
            start += bytes;
            let ends = take_front(&mut ends, piece.rows.len());
            (piece, start - bytes, ends, take_front(&mut text, bytes))
        });
        job.map(self.rows, tasks.collect(), |(piece, start, ends, out)| {
            let (few, mut texts, mut written) = (Padded::all_of(&piece), Vec::new(), 0);
            piece.vector.blocks(piece.rows, &mut |mut block| {
                let ends = &mut ends[block.span.clone()];
                if let Some(found) = Padded::of_rows(&few, &mut block) {
                    return written = Padded::write(found, (out, written), ends, start);
                }
                block.strings(&mut texts);
                write(&block, &texts, &mut out[written..]);
                let mut at = written;
                for (text, end) in texts.iter().zip(ends) {
                    at += text.len();
                    *end = T::wrap((start + at) as i128);
                }
                written = at;
            });
        })?;
        Ok((offsets.finish(), bytes.finish()))
    }
}

/// A short string, ready to be moved.
struct Padded {
    bytes: [u8; MOVED_BYTES],
    len: usize,
}

impl Padded {
    /// An empty string for the nulls, and then each of the piece's leaf. There are none unless its
    /// rows are codes for a few short strings.
    fn all_of(piece: &Piece) -> Vec<Padded> {
        let (leaf, mut texts, mut all) = (piece.vector.leaf(), Vec::new(), vec![&[][..]]);
        if leaf.len * LEAST_REPEATS > piece.rows.len() {
            return Vec::new();
        }
        leaf.blocks(0..leaf.len, &mut |mut block| {
            block.strings(&mut texts);
            all.extend(&texts);
        });
        let padded = |text: &[u8]| {
            let mut bytes = [0; MOVED_BYTES];
            bytes.get_mut(..text.len())?.copy_from_slice(text);
            Some(Padded { bytes, len: text.len() })
        };
        all.into_iter().map(padded).collect::<Option<_>>().unwrap_or_default()
    }

    #[inline]
    fn of_rows<'a>(
        all: &'a [Padded],
        block: &'a mut Block,
    ) -> Option<impl Iterator<Item = &'a Padded>> {
        const ALL_VALID: &[u8] = &[1; BLOCK_ROWS];
        let (&Rows::At(rows), false) = (&block.rows, all.is_empty()) else { return None };
        let flagged = rows.iter().zip(block.valid().unwrap_or(ALL_VALID));
        Some(flagged.map(|(&row, &flag)| &all[(row as usize + 1) * usize::from(flag)]))
    }

    /// Writes from `at` on, and gives the place after them. `out` is at `start` of all the bytes.
    #[inline]
    fn write<'a, T: Word>(
        texts: impl Iterator<Item = &'a Padded>,
        (out, mut at): (&mut [u8], usize),
        ends: &mut [T],
        start: usize,
    ) -> usize {
        for (Padded { bytes, len }, end) in texts.zip(ends) {
            match out.get_mut(at..at + MOVED_BYTES) {
                Some(room) => room.copy_from_slice(bytes),
                None => out[at..at + len].copy_from_slice(&bytes[..*len]),
            }
            at += len;
            *end = T::wrap((start + at) as i128);
        }
        at
    }
}

/// Puts a block's `texts` at the start of `out`, and perhaps anything after them.
fn write(block: &Block, texts: &[&[u8]], mut out: &mut [u8]) {
    let Layout::Offsets { bytes, .. } = &block.leaf.layout else {
        return write_each(texts, out);
    };
    let bytes = bytes.as_slice();
    let onwards =
        |text: &[u8]| bytes.get(text.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr())..);
    if let (Rows::From(_), false) = (&block.rows, block.may_be_null()) {
        let total = texts.iter().map(|text| text.len()).sum();
        let adjacent = onwards(texts[0]).expect("the strings lie in the bytes");
        return out[..total].copy_from_slice(&adjacent[..total]);
    }
    if texts.iter().any(|text| text.len() > MOVED_BYTES) {
        return write_each(texts, out);
    }
    for text in texts {
        match (onwards(text).and_then(<[u8]>::first_chunk), out.first_chunk_mut::<MOVED_BYTES>()) {
            (Some(from), Some(to)) => *to = *from,
            _ => out[..text.len()].copy_from_slice(text),
        }
        out = &mut out[text.len()..];
    }
}

fn write_each(texts: &[&[u8]], mut out: &mut [u8]) {
    texts.iter().for_each(|text| take_front(&mut out, text.len()).copy_from_slice(text));
}
