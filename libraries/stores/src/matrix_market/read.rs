//! Threads parse a file's blocks. Nothing is allocated on the word of its header.

use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use spelter::{Column, Scalar, Settings};
use spelter_table::Result;
use spelter_table::storage::Job;

use super::Entries;
use super::header::{Banner, Symmetry};
use crate::input::Opened;
use crate::problem::{Problem, counted, in_file, quoted};
use crate::text::blocks::{Blocks, Flaw, last_line_end};
use crate::text::encoding;
use crate::{parallel, paths};

struct Header {
    banner: Banner,
    shape: (usize, usize),
    count: u64,
    /// Where the entries start.
    end: u64,
}

/// The entries of some lines, with the bits of their values.
#[derive(Default)]
struct Part {
    lines: u64,
    rows: Vec<i32>,
    columns: Vec<i32>,
    values: Vec<u64>,
}

/// Both triangles of a matrix that has a symmetry. An array's zeros are left out.
pub fn read(path: &Path, settings: &Settings) -> Result<Entries> {
    entries(&paths::in_home(path), settings).map_err(|problem| in_file(path, problem))
}

fn entries(path: &Path, settings: &Settings) -> Result<Entries, Problem> {
    let (input, start) = encoding::open(path, None)?;
    let (file, job) = (input.open()?, Job::new(settings));
    let header = Header::read(&file, start)?;
    let blocks = Blocks::new(header.end..file.len());
    let parse = |block| -> Result<Part, Problem> {
        let (start, text) = blocks.read(&file, block, last_line_end)?;
        let part = header.part(&text).map_err(|flaw| flaw.placed(&file, start))?;
        job.hold(8 * (part.rows.len() + part.values.len()) as u64)?;
        Ok(part)
    };
    let parts = parallel::map(0..blocks.count(), settings, |block| Ok(parse(block)))?;
    let mut parts = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
    file.check()?;
    let mut left = header.count;
    for (block, part) in parts.iter().enumerate() {
        if part.lines > left {
            let (start, text) = blocks.read(&file, block, last_line_end)?;
            let (at, _) = lines(&text).filter(is_data).nth(left as usize).unwrap_or_default();
            let why =
                format!("there are more entries than the {} that the header says", header.count);
            return Err(Flaw::new(at, why).placed(&file, start));
        }
        left -= part.lines;
    }
    if left > 0 {
        let (found, count) = (header.count - left, header.count);
        return Err(
            format!("it ends after {found} of the {count} entries that the header says").into()
        );
    }
    if header.banner.style.is_array {
        parts = vec![header.placed(&parts, &job)?];
    }
    let values = header.banner.field.map(|scalar| joined(&parts, |it| &it.values, scalar, &job));
    Ok(Entries {
        shape: header.shape,
        rows: joined(&parts, |it| &it.rows, Scalar::I32, &job)?,
        columns: joined(&parts, |it| &it.columns, Scalar::I32, &job)?,
        values: values.transpose()?,
    })
}

fn joined<T: Pod + Send + Sync>(
    parts: &[Part],
    list: impl Fn(&Part) -> &Vec<T>,
    scalar: Scalar,
    job: &Job,
) -> Result<Column<'static>> {
    let count = parts.iter().map(|part| list(part).len()).sum();
    let mut all = job.allocate::<T>(count)?;
    let mut rest = &mut all[..];
    let place =
        |part| (rest.split_off_mut(..list(part).len()).expect("they were counted"), list(part));
    job.map(count, parts.iter().map(place).collect(), |(place, own)| place.copy_from_slice(own))?;
    Ok(Column::shared(scalar, Arc::new(Bytes::from(all.finish()))))
}

/// Where each line that is not blank starts, and its text.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    let line = move |end: usize| {
        let start = std::mem::replace(&mut next, end + 1);
        (start, text[start..end].trim_ascii())
    };
    ends.map(line).filter(|(_, line)| !line.is_empty())
}

fn is_data((_, line): &(usize, &[u8])) -> bool {
    line[0] != b'%'
}

impl Header {
    fn read(file: &Opened, start: u64) -> Result<Header, Problem> {
        let (blocks, mut banner) = (Blocks::new(start..file.len()), None);
        for block in 0..blocks.count() {
            let (start, text) = blocks.read(file, block, last_line_end)?;
            for (at, line) in lines(&text) {
                let flaw = |why| Flaw::new(at, why).placed(file, start);
                let words = String::from_utf8_lossy(line);
                match banner {
                    None => banner = Some(Banner::parse(&words).map_err(flaw)?),
                    Some(banner) if is_data(&(at, line)) => {
                        let (shape, count) = banner.size(&words).map_err(flaw)?;
                        let len =
                            memchr::memchr2(b'\n', b'\r', &text[at..]).unwrap_or(text.len() - at);
                        return Ok(Header { banner, shape, count, end: start + (at + len) as u64 });
                    }
                    Some(_) => {}
                }
            }
        }
        Err(if banner.is_some() { "it ends before the line of its size" } else { "it is empty" }
            .into())
    }

    fn part(&self, text: &[u8]) -> Result<Part, Flaw> {
        let mut part = Part::default();
        for (at, line) in lines(text).filter(is_data) {
            let line = str::from_utf8(line).map_err(|_| Flaw::new(at, "the text is not UTF-8"))?;
            self.add_line(line, &mut part).map_err(|why| Flaw::new(at, why))?;
            part.lines += 1;
        }
        Ok(part)
    }

    fn add_line(&self, line: &str, part: &mut Part) -> Result<(), String> {
        let Banner { style, field } = self.banner;
        let (mut words, wanted) = (
            line.split_ascii_whitespace(),
            if style.is_array { 1 } else { 2 + usize::from(field.is_some()) },
        );
        let [first, second, third, fourth] = std::array::from_fn(|_| words.next());
        match (wanted, first, second, third, fourth) {
            (1, Some(value), None, ..) => part.values.push(self.value(value)?),
            (2, Some(row), Some(column), value @ None, _)
            | (3, Some(row), Some(column), value @ Some(_), None) => {
                let (row, column) =
                    (index(row, self.shape.0, "row")?, index(column, self.shape.1, "column")?);
                self.add(row, column, value.map(|it| self.value(it)).transpose()?, part)?;
            }
            _ => {
                return Err(format!(
                    "expected {}, not {}",
                    counted(wanted, "number"),
                    quoted(line)
                ));
            }
        }
        Ok(())
    }

    fn value(&self, word: &str) -> Result<u64, String> {
        // Fortran marks a double's exponent with a D.
        let real = || word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse()).ok();
        let (bits, wanted) = match self.banner.field {
            Some(Scalar::I64) => {
                (word.parse().ok().map(i64::cast_unsigned), "an integer of 64 bits")
            }
            Some(Scalar::U64) => (word.parse().ok(), "an unsigned integer of 64 bits"),
            _ => (real().map(f64::to_bits), "a number"),
        };
        bits.ok_or_else(|| format!("{} is not {wanted}", quoted(word)))
    }

    fn is_zero(&self, bits: u64) -> bool {
        bits == 0 || self.banner.field == Some(Scalar::F64) && f64::from_bits(bits) == 0.0
    }

    /// With its mirror image, if it has one.
    fn add(
        &self,
        row: i32,
        column: i32,
        value: Option<u64>,
        part: &mut Part,
    ) -> Result<(), String> {
        let mut push = |row, column, value| {
            part.rows.push(row);
            part.columns.push(column);
            part.values.extend(value);
        };
        push(row, column, value);
        match (self.banner.style.symmetry, value) {
            (Symmetry::Symmetric, _) if row != column => push(column, row, value),
            (Symmetry::Skew, Some(bits)) if row != column => {
                let is_real = self.banner.field == Some(Scalar::F64);
                push(
                    column,
                    row,
                    Some(if is_real { bits ^ (1 << 63) } else { bits.wrapping_neg() }),
                )
            }
            (Symmetry::Skew, Some(bits)) if !self.is_zero(bits) => {
                return Err("the diagonal of a skew-symmetric matrix is zero".into());
            }
            _ => {}
        }
        Ok(())
    }

    /// The entries of an array, whose elements have been counted.
    fn placed(&self, parts: &[Part], job: &Job) -> Result<Part, Problem> {
        let ((rows, columns), symmetry) = (self.shape, self.banner.style.symmetry);
        let columns = if rows == 0 { 0 } else { columns };
        let mut places =
            (0..columns).flat_map(|c| (symmetry.first_row(c)..rows).map(move |r| (r, c)));
        let mut entries = Part::default();
        for part in parts {
            let before = entries.rows.len();
            for (&bits, (row, column)) in part.values.iter().zip(&mut places) {
                if !self.is_zero(bits) {
                    self.add(row as i32, column as i32, Some(bits), &mut entries)?;
                }
            }
            job.hold(16 * (entries.rows.len() - before) as u64)?;
            job.check_cancel()?;
        }
        Ok(entries)
    }
}

/// From counting by 1 to counting by 0.
fn index(word: &str, extent: usize, axis: &str) -> Result<i32, String> {
    match word.parse::<i64>() {
        Ok(number) if (1..=extent as i64).contains(&number) => Ok((number - 1) as i32),
        Ok(number) => Err(format!("{axis} {number} is out of range: they go from 1 to {extent}")),
        Err(_) => Err(format!("{} is not the number of a {axis}", quoted(word))),
    }
}
