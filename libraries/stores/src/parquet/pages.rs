//! The pages of one flat column in one row group: decompressed, and with their nulls taken apart
//! from their values. The `parquet` crate parses their headers.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::runs::Runs;
use super::snappy;
use super::window::Window;
use crate::input::Opened;
use crate::problem::Problem;
use crate::scratch::Scratch;

/// The column may be sound, but it is not what the direct decoders are made for.
#[derive(Debug)]
pub struct Unusual;

impl fmt::Display for Unusual {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("its encoding is not supported for this type")
    }
}

impl std::error::Error for Unusual {}

/// What is left of a page's values. Nulls have none.
pub enum Values {
    Plain(Bytes),
    Codes(Runs),
}

struct DataPage {
    rows_left: usize,
    levels: Option<Runs>,
    values: Values,
}

pub struct Pages {
    reader: SerializedPageReader<Window>,
    /// If so, `reader` leaves the pages compressed.
    is_snappy: bool,
    has_levels: bool,
    /// Its plain values and their number, until a decoder takes them.
    pub dictionary: Option<(Bytes, usize)>,
    loaded: VecDeque<DataPage>,
}

fn undecompressed(
    file: &Opened,
    chunk: &ColumnChunkMetaData,
    end: u64,
) -> Result<SerializedPageReader<Window>, Problem> {
    let chunk = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    Ok(SerializedPageReader::new(Arc::new(Window::new(file, end)), &chunk, 0, None)?)
}

pub fn end_of(chunk: &ColumnChunkMetaData) -> u64 {
    let (start, len) = chunk.byte_range();
    start + len
}

/// The number of values in the chunk's dictionary, if it has one.
pub fn dictionary_len(file: &Opened, chunk: &ColumnChunkMetaData) -> Result<Option<u32>, Problem> {
    let first = undecompressed(file, chunk, chunk.byte_range().0 + 64)?.get_next_page()?;
    Ok(first.filter(Page::is_dictionary_page).map(|page| page.num_values()))
}

impl Pages {
    pub fn new(file: &Opened, chunk: &ColumnChunkMetaData) -> Result<Pages, Problem> {
        let (is_snappy, end) = (chunk.compression() == Compression::SNAPPY, end_of(chunk));
        let reader = match is_snappy {
            true => undecompressed(file, chunk, end)?,
            false => SerializedPageReader::new(Arc::new(Window::new(file, end)), chunk, 0, None)?,
        };
        let has_levels = chunk.column_descr().max_def_level() > 0;
        Ok(Pages { reader, is_snappy, has_levels, dictionary: None, loaded: VecDeque::new() })
    }

    /// Readies the next `rows` rows for [`Pages::read`], and says whether they are all coded.
    pub fn load(&mut self, rows: usize) -> Result<bool, Problem> {
        let mut ready: usize = self.loaded.iter().map(|page| page.rows_left).sum();
        while ready < rows {
            let page = self.reader.get_next_page()?.ok_or("it has fewer rows than it should")?;
            let rows_left = page.num_values() as usize;
            let (levels, values, encoding) = match page {
                Page::DictionaryPage { buf, .. } => {
                    self.dictionary = Some((self.decompress(buf)?, rows_left));
                    continue;
                }
                Page::DataPage { buf, encoding, .. } if !self.has_levels => {
                    (Bytes::new(), self.decompress(buf)?, encoding)
                }
                Page::DataPage { buf, encoding, def_level_encoding: Encoding::RLE, .. } => {
                    let mut rest = self.decompress(buf)?;
                    let len = take(&mut rest, 4)?[..].try_into().map(u32::from_le_bytes)?;
                    (take(&mut rest, len as usize)?, rest, encoding)
                }
                Page::DataPageV2 {
                    mut buf,
                    encoding,
                    def_levels_byte_len: len,
                    rep_levels_byte_len: 0,
                    is_compressed,
                    ..
                } => {
                    let levels = take(&mut buf, len as usize)?;
                    (levels, if is_compressed { self.decompress(buf)? } else { buf }, encoding)
                }
                _ => return Err(Unusual.into()),
            };
            let values = match encoding {
                Encoding::PLAIN => Values::Plain(values),
                Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                    let width = values.first().copied().unwrap_or(0);
                    Values::Codes(Runs::new(values.slice(values.len().min(1)..), width)?)
                }
                _ => return Err(Unusual.into()),
            };
            let levels = self.has_levels.then(|| Runs::new(levels, 1)).transpose()?;
            self.loaded.push_back(DataPage { rows_left, levels, values });
            ready += rows_left;
        }
        Ok(self.loaded.iter().all(|page| matches!(page.values, Values::Codes(_))))
    }

    fn decompress(&self, bytes: Bytes) -> Result<Bytes, Problem> {
        if self.is_snappy && !bytes.is_empty() { snappy::decompress(&bytes) } else { Ok(bytes) }
    }

    /// Has `decode` take the values of `rows` rows, page by page. It is told where among all those
    /// values each page's go.
    pub fn read(
        &mut self,
        rows: usize,
        mut decode: impl FnMut(&mut Values, std::ops::Range<usize>) -> Result<(), Problem>,
    ) -> Result<Presence, Problem> {
        let (mut flags, mut done, mut values) = (None::<Scratch>, 0, 0);
        while done < rows {
            let page = self.loaded.front_mut().expect("the rows are loaded");
            let count = page.rows_left.min(rows - done);
            let mut present = count;
            if let Some(levels) = &mut page.levels
                && (flags.is_some() || !levels.skip_if_all(1, count))
            {
                if flags.is_none() {
                    flags.insert(Scratch::new(rows)?).items_mut()[..done].fill(1u8);
                }
                let flags = flags.as_mut().expect("they were just made").items_mut::<u8>();
                present = 0;
                levels.read(&mut flags[done..done + count], |levels, flags| {
                    flags.iter_mut().zip(levels).for_each(|(flag, level)| *flag = *level as u8 & 1);
                    present += levels.iter().map(|level| level & 1).sum::<u32>() as usize;
                    Ok(())
                })?;
            }
            decode(&mut page.values, values..values + present)?;
            (done, values) = (done + count, values + present);
            page.rows_left -= count;
            if page.rows_left == 0 {
                self.loaded.pop_front();
            }
        }
        Ok(Presence { flags: flags.filter(|_| values < rows), values })
    }
}

/// Which rows of a batch have a value.
pub struct Presence {
    /// A 0 or 1 for each row, unless all have.
    pub flags: Option<Scratch>,
    values: usize,
}

impl Presence {
    /// Moves the values at the start of `items` to their rows. Nulls get some neighbour's.
    pub fn spread<T: Pod>(&self, items: &mut [T]) {
        let Some(flags) = &self.flags else { return };
        if self.values == 0 {
            return items.fill(T::zeroed());
        }
        let mut left = self.values;
        for (row, &flag) in flags.items::<u8>().iter().enumerate().rev() {
            items[row] = items[left.saturating_sub(1)];
            left -= usize::from(flag);
        }
    }
}

pub fn take(bytes: &mut Bytes, len: usize) -> Result<Bytes, Problem> {
    if len <= bytes.len() { Ok(bytes.split_to(len)) } else { Err("a page is cut short".into()) }
}

pub fn look_up<T: Copy>(entries: &[T], codes: &[u32], out: &mut [T]) -> Result<(), Problem> {
    for (out, &code) in out.iter_mut().zip(codes) {
        let Some(entry) = entries.get(code as usize) else { return Err(stray_code()) };
        *out = *entry;
    }
    Ok(())
}

#[cold]
pub fn stray_code() -> Problem {
    "a code is not in the dictionary".into()
}
