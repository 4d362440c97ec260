//! Strings and blobs, left where their pages have them. Rows that repeat a small dictionary's
//! values stay codes.

use std::any::Any;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::{Buf, Bytes};
use spelter::Scalar;
use spelter_table::DataType;
use spelter_table::storage::{Facts, Flags, Layout, Vector};

use super::pages::{Pages, Values, look_up, stray_code};
use crate::problem::Problem;
use crate::scratch::Scratch;

type Owner = Arc<dyn Any + Send + Sync>;

pub struct Strings {
    ty: DataType,
    /// Its layout is spans.
    dictionary: Option<Arc<Vector>>,
}

/// Spans under construction.
struct Spans {
    addresses: Scratch,
    lengths: Scratch,
    owners: Vec<Owner>,
    shortest: usize,
    longest: usize,
}

impl Spans {
    fn new(rows: usize) -> Result<Spans, Problem> {
        let (addresses, lengths) = (Scratch::of::<u64>(rows)?, Scratch::of::<u64>(rows)?);
        Ok(Spans { addresses, lengths, owners: Vec::new(), shortest: usize::MAX, longest: 0 })
    }

    /// Takes from `page` the strings for `range`. Each follows its length.
    fn walk(
        &mut self,
        page: &mut Bytes,
        range: std::ops::Range<usize>,
        ty: &DataType,
    ) -> Result<(), Problem> {
        let addresses = &mut self.addresses.items_mut::<u64>()[range.clone()];
        let lengths = &mut self.lengths.items_mut::<u64>()[range];
        let (mut rest, mut shortest, mut longest) = (&page[..], usize::MAX, 0);
        for (address, length) in addresses.iter_mut().zip(&mut *lengths) {
            let string = rest
                .split_first_chunk()
                .and_then(|(len, after)| after.split_at_checked(u32::from_le_bytes(*len) as usize));
            let Some((string, after)) = string else { return Err("a page is cut short".into()) };
            (*address, *length) = (string.as_ptr().expose_provenance() as u64, string.len() as u64);
            (rest, shortest, longest) =
                (after, shortest.min(string.len()), longest.max(string.len()));
        }
        let walked = page.len() - rest.len();
        if *ty == DataType::String && !are_text(&page[..walked], lengths, longest) {
            return Err("its text is not UTF-8".into());
        }
        (self.shortest, self.longest) = (self.shortest.min(shortest), self.longest.max(longest));
        self.owners.push(Arc::new(page.clone()));
        page.advance(walked);
        Ok(())
    }

    /// # Safety
    /// Each row that is not null was walked, or copied from a vector that is among the owners and
    /// whose lengths are counted.
    unsafe fn finish(self, ty: &DataType, flags: Option<Scratch>) -> Vector {
        let rows = self.lengths.items::<u64>().len();
        let bounds = Some((self.shortest.min(self.longest) as i128, self.longest as i128));
        let layout = Layout::Spans {
            addresses: self.addresses.into_buffer(),
            lengths: self.lengths.into_buffer(),
            owners: self.owners.into(),
        };
        let valid = flags.map(|flags| Flags::Bytes(flags.into_buffer()));
        let facts = Facts { bounds, ..Facts::default() };
        // SAFETY: by this function's contract, each span lies in memory that an owner keeps.
        unsafe { Vector::from_raw_parts(ty.clone(), rows, layout, valid, facts) }
    }
}

fn are_text(mut walked: &[u8], lengths: &[u64], longest: usize) -> bool {
    // Lengths below 128 are ASCII themselves, so they can be checked with the rest.
    if longest < 128 {
        return simdutf8::basic::from_utf8(walked).is_ok();
    }
    lengths.iter().all(|&len| {
        let string = walked.split_off(..4 + len as usize).expect("it was walked");
        simdutf8::basic::from_utf8(&string[4..]).is_ok()
    })
}

impl Strings {
    pub fn new(ty: &DataType) -> Strings {
        Strings { ty: ty.clone(), dictionary: None }
    }

    pub fn read(&mut self, pages: &mut Pages, rows: usize) -> Result<Vector, Problem> {
        let is_coded = pages.load(rows)?;
        if let Some((mut bytes, len)) = pages.dictionary.take() {
            let mut entries = Spans::new(len.min(bytes.len() / 4 + 1))?;
            entries.walk(&mut bytes, 0..entries.lengths.items::<u64>().len(), &self.ty)?;
            // SAFETY: every row was walked.
            self.dictionary = Some(Arc::new(unsafe { entries.finish(&self.ty, None) }));
        }
        match self.dictionary.as_ref().filter(|_| is_coded).map(|it| (it, it.len())) {
            Some((entries, 1..=0x100)) => coded(pages, rows, entries, Scalar::U8, |it| it as u8),
            Some((entries, len @ 1..=0x1_0000)) if len <= rows / 2 => {
                coded(pages, rows, entries, Scalar::U16, |it| it as u16)
            }
            _ => self.spans(pages, rows),
        }
    }

    fn spans(&self, pages: &mut Pages, rows: usize) -> Result<Vector, Problem> {
        let mut spans = Spans::new(rows)?;
        let presence = pages.read(rows, |values, range| {
            let runs = match values {
                Values::Plain(page) => return spans.walk(page, range, &self.ty),
                Values::Codes(_) if range.is_empty() => return Ok(()),
                Values::Codes(runs) => runs,
            };
            let entries = self.dictionary.as_ref().ok_or_else(stray_code)?;
            let (Layout::Spans { addresses, lengths, .. }, Some((shortest, longest))) =
                (entries.layout(), entries.facts().bounds)
            else {
                unreachable!("`finish` made it")
            };
            spans.shortest = spans.shortest.min(shortest as usize);
            spans.longest = spans.longest.max(longest as usize);
            spans.owners.push(entries.clone());
            let mut later = &mut spans.lengths.items_mut::<u64>()[range.clone()];
            runs.read(&mut spans.addresses.items_mut::<u64>()[range], |codes, out| {
                let now = later.split_off_mut(..codes.len()).expect("the two are as long");
                look_up(lengths.typed_data(), codes, now)?;
                look_up(addresses.typed_data(), codes, out)
            })
        })?;
        presence.spread::<u64>(spans.addresses.items_mut());
        presence.spread::<u64>(spans.lengths.items_mut());
        // SAFETY: each value was walked or looked up, and then moved to its row.
        Ok(unsafe { spans.finish(&self.ty, presence.flags) })
    }
}

fn coded<T: Pod>(
    pages: &mut Pages,
    rows: usize,
    entries: &Arc<Vector>,
    scalar: Scalar,
    cut: impl Fn(u32) -> T,
) -> Result<Vector, Problem> {
    let (mut codes, last) = (Scratch::of::<T>(rows)?, entries.len() as u32 - 1);
    let presence = pages.read(rows, |values, range| {
        let Values::Codes(runs) = values else { unreachable!("`load` said so") };
        runs.read(&mut codes.items_mut()[range], |codes, out| {
            let mut strays = 0;
            for (out, &code) in out.iter_mut().zip(codes) {
                strays |= code | last.wrapping_sub(code);
                *out = cut(code);
            }
            if strays >> 31 == 0 { Ok(()) } else { Err(stray_code()) }
        })
    })?;
    presence.spread::<T>(codes.items_mut());
    let (codes, values) = (codes.into_buffer(), entries.clone());
    let layout = Layout::Coded { scalar, codes, base: 0, values };
    let valid = presence.flags.map(|flags| Flags::Bytes(flags.into_buffer()));
    let facts = Facts { bounds: entries.facts().bounds, ..Facts::default() };
    // SAFETY: there is a code for each row, and each was checked to name an entry.
    Ok(unsafe { Vector::from_raw_parts(entries.ty().clone(), rows, layout, valid, facts) })
}
