//! JSON objects as rows: one after another, as in JSON Lines, or in one array.
//!
//! Each key is a column. An array or an object within a row is kept as its text.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use spelter::Settings;
use spelter_table::Result;

use crate::file::TableFile;
use crate::options::Options;
use crate::parallel;
use crate::problem::{Problem, in_file, quoted};
use crate::text::blocks::{Blocks, Flaw, last_line_end};
use crate::text::cells::Cell;
use crate::text::marks::Marks;
use crate::text::numbers::DecimalMark;
use crate::text::survey::survey;
use crate::text::{Hints, Sink, Syntax, Text, encoding, in_column};

/// How much is searched at either end of a file for the brackets of an array.
const EDGE_BYTES: usize = 1 << 16;

struct Json {
    /// Whether any line break will do for a cut.
    has_one_a_line: bool,
}

fn open_one(path: &Path, hints: &Hints) -> Result<Text<Json>, Problem> {
    let (input, mut start) = encoding::open(path, hints.encoding)?;
    let (file, mut end) = (input.open()?, input.len());
    let head = file.read_some(start, EDGE_BYTES)?;
    let first = head.trim_ascii_start();
    let is_array = first.starts_with(b"[");
    if is_array {
        start += (head.len() - first.len()) as u64 + 1;
        let from = start.max(end.saturating_sub(EDGE_BYTES as u64));
        let tail = file.read_some(from, EDGE_BYTES)?;
        let inner = tail.trim_ascii_end().strip_suffix(b"]");
        end = from + inner.ok_or("is cut short: its array is never closed")?.len() as u64;
    }
    let is_whole = |line: &[u8]| matches!(line.trim_ascii(), [] | [b'{', .., b'}']);
    let lines = &first[..last_line_end(first)];
    let has_one_a_line = !lines.is_empty() && lines.split(|&byte| byte == b'\n').all(is_whole);
    Ok(Text {
        input,
        syntax: Json { has_one_a_line },
        blocks: Blocks::new(start..end),
        names: Vec::new(),
    })
}

/// The places of two bytes, but for those within strings.
fn outside_strings(text: &[u8], [a, b]: [u8; 2]) -> impl Iterator<Item = usize> {
    let (mut is_in_string, mut escaped) = (false, usize::MAX);
    Marks::new(text, [b'"', b'\\', a, b]).filter(move |&at| {
        match text[at] {
            _ if at == escaped => {}
            b'\\' => escaped = at + 1,
            b'"' => is_in_string = !is_in_string,
            _ => return !is_in_string,
        }
        false
    })
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. The parser is shown as many digits.
fn with_finite_numbers(text: &str) -> Cow<'_, str> {
    const WORDS: [&[u8]; 2] = [b"NaN", b"Infinity"];
    if WORDS.iter().all(|word| memchr::memmem::find(text.as_bytes(), word).is_none()) {
        return Cow::Borrowed(text);
    }
    let mut finite = text.as_bytes().to_vec();
    for at in outside_strings(text.as_bytes(), *b"NI") {
        let word = WORDS.iter().find(|word| finite[at..].starts_with(word));
        finite[at..][..word.map_or(0, |word| word.len())].fill(b'1');
    }
    Cow::Owned(String::from_utf8(finite).expect("only ASCII has changed"))
}

impl Syntax for Json {
    fn last_end(&self, text: &[u8]) -> usize {
        if self.has_one_a_line {
            return last_line_end(text);
        }
        let (mut depth, mut end) = (0usize, 0);
        for at in outside_strings(text, *b"{}") {
            match text[at] {
                b'{' => depth += 1,
                _ if depth > 1 => depth -= 1,
                _ => (depth, end) = (0, at + 1),
            }
        }
        end
    }

    fn parse(&self, written: &str, sink: &mut impl Sink) -> Result<(), Flaw> {
        let text = &*with_finite_numbers(written);
        let positions = sink.names().iter().cloned().zip(0..).collect();
        let last_rows = vec![0; sink.names().len()];
        let mut row =
            Row { sink, text, written, positions, last_rows, number: 0, start: 0, flaw: None };
        loop {
            let rest = text[row.start..].trim_ascii_start();
            let rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
            (row.start, row.number) = (text.len() - rest.len(), row.number + 1);
            if rest.is_empty() {
                return Ok(());
            }
            if !rest.starts_with('{') {
                let found = quoted(rest.lines().next().unwrap_or(rest));
                return Err(Flaw::new(row.start, format!("expected a JSON object, found {found}")));
            }
            let mut parser = serde_json::Deserializer::from_str(rest);
            if let Err(error) = de::Deserializer::deserialize_map(&mut parser, &mut row) {
                return Err(row.flaw.unwrap_or_else(|| syntax_error(&error, rest, row.start)));
            }
            row.sink.end_row();
            row.start += parser.into_iter::<IgnoredAny>().byte_offset();
        }
    }
}

/// `error` counts its lines from the start of `record`.
fn syntax_error(error: &serde_json::Error, record: &str, start: usize) -> Flaw {
    let position = format!(" at line {} column {}", error.line(), error.column());
    let above = record.split_inclusive('\n').take(error.line().saturating_sub(1));
    let within = if error.is_eof() { 0 } else { above.map(str::len).sum::<usize>() };
    // What goes wrong at the very start of a line was left unfinished on the one above.
    let at = start + within.saturating_sub(usize::from(error.column() <= 1));
    Flaw::new(at, format!("invalid JSON: {}", error.to_string().trim_end_matches(&position)))
}

struct Row<'a, S> {
    sink: &'a mut S,
    /// What the parser reads, and what the file has in its place.
    text: &'a str,
    written: &'a str,
    positions: FxHashMap<Arc<str>, usize>,
    /// For each column, the number of the last row that had it.
    last_rows: Vec<usize>,
    number: usize,
    start: usize,
    /// The reason for an error that is not the parser's own.
    flaw: Option<Flaw>,
}

impl<S: Sink> Row<'_, S> {
    /// Most rows have their keys in one order, so the `likely` column is tried first.
    fn column(&mut self, key: &str, likely: usize) -> Result<usize, Flaw> {
        let is_likely = self.sink.names().get(likely).is_some_and(|name| **name == *key);
        let known = if is_likely { Some(likely) } else { self.positions.get(key).copied() };
        let column = known.unwrap_or(self.last_rows.len());
        if known.is_none() {
            self.sink.add_column(key).map_err(|why| Flaw::new(self.start, why))?;
            self.positions.insert(key.into(), column);
            self.last_rows.push(0);
        }
        if std::mem::replace(&mut self.last_rows[column], self.number) == self.number {
            return Err(Flaw::new(self.start, format!("the key {} comes twice", quoted(key))));
        }
        Ok(column)
    }

    fn cell(&mut self, column: usize, json: &str) -> Result<(), String> {
        let json = &self.written[json.as_ptr().addr() - self.text.as_ptr().addr()..][..json.len()];
        let text = match json.as_bytes() {
            b"null" => return Ok(()),
            [b'"', inner @ .., _] if !inner.contains(&b'\\') => Cow::Borrowed(inner),
            [b'"', ..] => {
                let string = serde_json::from_str::<String>(json);
                Cow::Owned(string.map_err(|_| "a \\u escape is no character")?.into_bytes())
            }
            other => Cow::Borrowed(other),
        };
        self.sink.cell(column, Cell { text: &text, is_string: json.starts_with('"') })
    }

    fn refuse<E: de::Error>(&mut self, flaw: Flaw) -> E {
        self.flaw = Some(flaw);
        E::custom("")
    }
}

impl<'de, S: Sink> Visitor<'de> for &mut Row<'_, S> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut likely = 0;
        while let Some(column) = entries.next_key_seed(Key { row: self, likely })? {
            likely = column + 1;
            if !self.sink.wants(column) {
                entries.next_value::<IgnoredAny>()?;
            } else if let Err(why) = self.cell(column, entries.next_value::<&RawValue>()?.get()) {
                return Err(self.refuse(in_column(self.sink, column, self.start, why)));
            }
        }
        Ok(())
    }
}

/// Reads a key as its column.
struct Key<'a, 'b, S> {
    row: &'a mut Row<'b, S>,
    likely: usize,
}

impl<'de, S: Sink> DeserializeSeed<'de> for Key<'_, '_, S> {
    type Value = usize;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<usize, D::Error> {
        parser.deserialize_str(self)
    }
}

impl<S: Sink> Visitor<'_> for Key<'_, '_, S> {
    type Value = usize;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<usize, E> {
        self.row.column(key, self.likely).map_err(|flaw| self.row.refuse(flaw))
    }
}

pub fn open(
    paths: &[PathBuf],
    mut options: Options,
    settings: &Settings,
) -> Result<Vec<Arc<dyn TableFile>>> {
    let hints = Hints { mark: Some(DecimalMark::Point), ..Hints::take(&mut options)? };
    // Every layout that this names is recognised anyway.
    options.ignore(&["format", "auto_detect", "maximum_object_size"]);
    options.finish("reading JSON")?;
    let texts =
        parallel::map(paths, settings, |it| open_one(it, &hints).map_err(|why| in_file(it, why)))?;
    let files = survey(texts, hints, settings)?;
    if files.iter().all(|file| file.fields().is_empty()) {
        return Err(in_file(&paths[0], "has no object with a key, and so no columns"));
    }
    Ok(files.into_iter().map(|file| Arc::new(file) as _).collect())
}
