//! What CSV and JSON share: text is cut into blocks of records, a sample of them gives each column
//! its type, and a scan parses the wanted cells as those types.

pub mod blocks;
pub mod cells;
pub mod encoding;
pub mod evidence;
pub mod lines;
pub mod marks;
pub mod moments;
pub mod numbers;
pub mod survey;
pub mod words;

use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;
use spelter::Settings;
use spelter_table::source::{Limit, Statistics};
use spelter_table::storage::Batch;
use spelter_table::{DataType, Error, Field, Result};

use crate::file::{self, Batches, Piece, TableFile};
use crate::input::{Input, Opened};
use crate::options::Options;
use crate::problem::{Problem, quoted};
use blocks::{Blocks, Flaw};
use cells::{Cell, Cells, Spelling};
use moments::Order;
use numbers::DecimalMark;

/// How a format lays out its records.
pub trait Syntax: Send + Sync + 'static {
    /// The end of the last whole record of `text`, which starts with one.
    fn last_end(&self, text: &[u8]) -> usize;

    /// `text` is whole records.
    fn parse(&self, text: &str, sink: &mut impl Sink) -> Result<(), Flaw>;

    /// Whether decimal commas are to be expected.
    fn has_semicolons(&self) -> bool {
        false
    }
}

/// Takes a row's cells, and then its end. Those that it is not given are null.
pub trait Sink {
    fn names(&self) -> &[Arc<str>];

    /// Adds a column with a name that is not among those, if it can.
    fn add_column(&mut self, name: &str) -> Result<(), String>;

    fn wants(&self, column: usize) -> bool;

    fn cell(&mut self, column: usize, cell: Cell) -> Result<(), String>;

    fn end_row(&mut self);
}

/// A cell's problem, in the words that follow its line.
pub fn in_column(sink: &impl Sink, column: usize, at: usize, why: String) -> Flaw {
    Flaw { at, why: format!(", column {}: {why}", quoted(&sink.names()[column])) }
}

/// What the user says of the cells.
#[derive(Default)]
pub struct Hints {
    pub encoding: Option<&'static Encoding>,
    pub nulls: Vec<String>,
    pub mark: Option<DecimalMark>,
    pub order: Option<Order>,
    pub formats: Vec<String>,
    /// The columns' types, by name, or else by position.
    pub types: Vec<(Option<String>, DataType)>,
    pub is_all_text: bool,
    pub samples_all: bool,
    pub ignores_errors: bool,
}

impl Hints {
    pub fn take(options: &mut Options) -> Result<Hints> {
        let labelled = |label: &str| {
            let label = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
            Encoding::for_label_no_replacement(label.as_bytes())
        };
        let typed = |(name, ty): (Option<String>, String)| {
            let known = ty.parse::<DataType>().ok().filter(cells::can_hold);
            let unknown =
                || Error::query(format!("text cannot be read as the type {}", quoted(&ty)));
            Ok((name, known.ok_or_else(unknown)?))
        };
        let types =
            options.fields(&["types", "dtypes", "column_types", "columns", "schema_overrides"])?;
        let mut formats = options.texts(&["dateformat", "date_format"])?;
        formats.extend(options.texts(&["timestampformat", "timestamp_format"])?);
        let sample_size =
            options.parsed(&["sample_size", "infer_schema_length"], "a number", |it| {
                it.parse::<i64>().ok()
            })?;
        let day_first = options.flag(&["day_first", "dayfirst"])?;
        let has_commas = options.flag(&["decimal_comma"])?;
        let mark =
            options.parsed(&["decimal_separator", "decimal"], "`.` or `,`", DecimalMark::named)?;
        let groups = options.parsed(&["thousands"], "`.` or `,`", DecimalMark::named)?;
        let has_commas = has_commas.or(groups.map(|it| it == DecimalMark::Point));
        let implied = has_commas.map(|it| if it { DecimalMark::Comma } else { DecimalMark::Point });
        Ok(Hints {
            encoding: options.parsed(&["encoding"], "a name such as windows-1252", labelled)?,
            nulls: options.texts(&["nullstr", "null", "null_values", "na_values"])?,
            mark: mark.or(implied),
            order: day_first.map(|it| if it { Order::DayFirst } else { Order::MonthFirst }),
            formats,
            types: types.into_iter().map(typed).collect::<Result<_>>()?,
            is_all_text: options.flag(&["all_varchar"])?.unwrap_or(false),
            ignores_errors: options.flag(&["ignore_errors"])?.unwrap_or(false),
            samples_all: sample_size.is_some_and(|rows| !(0..=survey::SURE_ROWS).contains(&rows)),
        })
    }

    #[inline(always)]
    pub fn is_null(&self, text: &[u8]) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == text)
    }
}

/// The records of one file.
pub struct Text<S> {
    pub input: Input,
    pub syntax: S,
    pub blocks: Blocks,
    /// The columns that are known before any record is read.
    pub names: Vec<Arc<str>>,
}

impl<S: Syntax> Text<S> {
    pub fn block(&self, file: &Opened, block: usize) -> Result<(u64, Bytes), Problem> {
        self.blocks.read(file, block, |text| self.syntax.last_end(text))
    }

    /// The whole records within `len` bytes of `start`, where one begins.
    fn excerpt(&self, file: &Opened, start: u64, len: u64) -> Result<(u64, Bytes), Problem> {
        let left = self.blocks.range.end - start;
        let text = file.read(start, len.min(left) as usize)?;
        Ok((start, text.slice(..if len < left { self.syntax.last_end(&text) } else { text.len() })))
    }

    fn parse(&self, text: &[u8], sink: &mut impl Sink) -> Result<(), Flaw> {
        self.syntax.parse(encoding::checked(text)?, sink)
    }
}

pub struct TextFile<S> {
    pub text: Text<S>,
    fields: Vec<Field>,
    spellings: Vec<Spelling>,
    hints: Arc<Hints>,
    rows: u64,
}

/// Fills the wanted columns of one batch.
struct Filler<'a> {
    names: &'a [Arc<str>],
    columns: Vec<Option<Cells<'a>>>,
    wanted: Vec<usize>,
    rows: usize,
    /// The cells that this row has had.
    filled: usize,
}

impl Sink for Filler<'_> {
    fn names(&self) -> &[Arc<str>] {
        self.names
    }

    fn add_column(&mut self, name: &str) -> Result<(), String> {
        let name = quoted(name);
        Err(format!("the key {name} was in none of the sampled records; give sample_size=-1"))
    }

    #[inline(always)]
    fn wants(&self, column: usize) -> bool {
        self.columns[column].is_some()
    }

    #[inline(always)]
    fn cell(&mut self, column: usize, cell: Cell) -> Result<(), String> {
        self.filled += 1;
        self.columns[column].as_mut().expect("it is wanted").push(cell.text)
    }

    #[inline(always)]
    fn end_row(&mut self) {
        if self.filled < self.wanted.len() {
            for &column in &self.wanted {
                let cells = self.columns[column].as_mut().filter(|it| it.len() == self.rows);
                cells.map(Cells::push_null);
            }
        }
        (self.rows, self.filled) = (self.rows + 1, 0);
    }
}

impl<S: Syntax> TextFile<S> {
    fn batch(
        &self,
        file: &Opened,
        (start, text): (u64, Bytes),
        fields: &[usize],
    ) -> Result<Batch, Problem> {
        let share = text.len() as f64 / self.text.blocks.bytes().max(1) as f64;
        let rows = (self.rows as f64 * share * 1.1) as usize;
        let mut wanted = fields.to_vec();
        wanted.sort_unstable();
        wanted.dedup();
        let cells = |(field, spelling)| {
            wanted.binary_search(&field).ok().map(|_| Cells::new(spelling, &self.hints, rows))
        };
        let columns = self.spellings.iter().enumerate().map(cells).collect();
        let mut filler = Filler { names: &self.text.names, columns, wanted, rows: 0, filled: 0 };
        self.text.parse(&text, &mut filler).map_err(|flaw| flaw.placed(file, start))?;
        let finished = filler.columns.into_iter().map(|it| it.map(|it| Arc::new(it.finish())));
        let finished: Vec<_> = finished.collect();
        Ok(Batch::new(filler.rows, fields.iter().flat_map(|&it| finished[it].clone()).collect()))
    }
}

fn only(batch: Batch) -> Batches {
    let mut batch = Some(batch);
    Box::new(move || Ok(batch.take()))
}

impl<S: Syntax> TableFile for TextFile<S> {
    fn input(&self) -> &Input {
        &self.text.input
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(self: Arc<Self>, field: usize) -> Result<Statistics, Problem> {
        let file = self.text.input.open()?;
        let head = self.text.excerpt(&file, self.text.blocks.range.start, 1 << 17)?;
        let values = file::first_values(only(self.batch(&file, head, &[field])?))?;
        Ok(file::guess(Statistics::unknown(), values, self.rows))
    }

    fn pieces(
        self: Arc<Self>,
        fields: Arc<[usize]>,
        _: &[Limit],
        _: &Settings,
    ) -> Result<Vec<Piece>, Problem> {
        for &field in fields.iter() {
            if let Some(doubt) = &self.spellings[field].doubt {
                return Err(format!("column {}: {doubt}", quoted(&self.fields[field].name)).into());
            }
        }
        let piece = |block| -> Piece {
            let (this, fields) = (self.clone(), fields.clone());
            Box::new(move |file| {
                this.batch(&file, this.text.block(&file, block)?, &fields).map(only)
            })
        };
        Ok((0..self.text.blocks.count()).map(piece).collect())
    }
}
