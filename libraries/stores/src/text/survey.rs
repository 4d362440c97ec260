//! Gives the columns of some text files their types, from all their records or from a sample.

use std::collections::HashMap;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::{DataType, Error, Field, Result, nearest_name};

use super::cells::Cell;
use super::evidence::{Customs, Evidence};
use super::{Hints, Sink, Syntax, Text, TextFile};
use crate::parallel;
use crate::problem::{Problem, in_file, quoted};

/// Files that have no more text than this between them are read whole.
pub const WHOLE_BYTES: u64 = 32 << 20;
/// Others are sampled at their start, and at places all over.
const HEAD_BYTES: u64 = 2 << 20;
const SPOT_BYTES: u64 = 128 << 10;
const SPOTS: u64 = 32;
/// Asking for a sample of more rows than this has all of them read.
pub const SURE_ROWS: i64 = 20_480;
pub const MOST_COLUMNS: usize = 100_000;

#[derive(Clone, Copy)]
enum Extent {
    Block(usize),
    Head(u64),
    /// From the first line break after this place. That may be within a record, so a flaw there
    /// proves nothing.
    Spot(u64),
}

struct Findings<'a> {
    names: Vec<Arc<str>>,
    columns: Vec<Evidence>,
    rows: u64,
    bytes: u64,
    hints: &'a Hints,
}

impl Sink for Findings<'_> {
    fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    fn add_column(&mut self, name: &str) -> Result<(), String> {
        if self.names.len() == MOST_COLUMNS {
            return Err(format!("there are more than {MOST_COLUMNS} columns"));
        }
        self.names.push(name.into());
        self.columns.push(Evidence::default());
        Ok(())
    }

    #[inline(always)]
    fn wants(&self, column: usize) -> bool {
        !self.columns[column].is_text()
    }

    #[inline(always)]
    fn cell(&mut self, column: usize, cell: Cell) -> Result<(), String> {
        self.columns[column].add(cell, self.hints);
        Ok(())
    }

    fn end_row(&mut self) {
        self.rows += 1;
    }
}

fn examine<'a, S: Syntax>(
    text: &Text<S>,
    extent: Extent,
    hints: &'a Hints,
) -> Result<Findings<'a>, Problem> {
    let file = text.input.open()?;
    let (start, bytes) = match extent {
        Extent::Block(block) => text.block(&file, block)?,
        Extent::Head(len) => text.excerpt(&file, text.blocks.range.start, len)?,
        Extent::Spot(place) => {
            let near =
                file.read(place, (text.blocks.range.end - place).min(SPOT_BYTES / 8) as usize)?;
            let skipped = memchr::memchr(b'\n', &near).map_or(0, |at| at + 1);
            text.excerpt(&file, place + skipped as u64, if skipped > 0 { SPOT_BYTES } else { 0 })?
        }
    };
    let nothing = || {
        let (names, columns) = (text.names.clone(), vec![Evidence::default(); text.names.len()]);
        Findings { names, columns, rows: 0, bytes: 0, hints }
    };
    let mut findings = Findings { bytes: bytes.len() as u64, ..nothing() };
    match text.parse(&bytes, &mut findings) {
        Ok(()) => Ok(findings),
        Err(_) if matches!(extent, Extent::Spot(_)) => Ok(nothing()),
        Err(flaw) => Err(flaw.placed(&file, start)),
    }
}

fn extents<S: Syntax>(texts: &[Text<S>], samples_all: bool) -> Vec<(usize, Extent)> {
    let total: u64 = texts.iter().map(|text| text.blocks.bytes()).sum();
    let head = (WHOLE_BYTES / 4 / texts.len() as u64).clamp(SPOT_BYTES, HEAD_BYTES);
    let mut extents = Vec::new();
    for (index, Text { blocks, .. }) in texts.iter().enumerate() {
        if samples_all || total <= WHOLE_BYTES || blocks.bytes() <= head {
            extents.extend((0..blocks.count()).map(|block| (index, Extent::Block(block))));
            continue;
        }
        let (spots, room) = (SPOTS * blocks.bytes() / total, blocks.bytes() - SPOT_BYTES);
        let spot = |spot| (index, Extent::Spot(blocks.range.start + room * spot / spots));
        extents.push((index, Extent::Head(head)));
        extents.extend((1..=spots).map(spot));
    }
    extents
}

/// Columns of one name get one type in all the files.
pub fn survey<S: Syntax>(
    mut texts: Vec<Text<S>>,
    hints: Hints,
    settings: &Settings,
) -> Result<Vec<TextFile<S>>> {
    let (extents, hints) = (extents(&texts, hints.samples_all), Arc::new(hints));
    let mut evidence = HashMap::<String, Evidence>::new();
    let mut sampled = vec![(0, 0); texts.len()];
    // A few at a time, as a wide file has much evidence.
    for extents in extents.chunks(64.max(settings.threads)) {
        let all = parallel::map(extents, settings, |&(index, extent)| {
            let text = &texts[index];
            examine(text, extent, &hints).map_err(|problem| in_file(&text.input.path, problem))
        })?;
        for (&(index, _), findings) in extents.iter().zip(all) {
            let names = &mut texts[index].names;
            if findings.names != *names {
                let known: std::collections::HashSet<_> = names.iter().cloned().collect();
                names.extend(findings.names.iter().filter(|it| !known.contains(*it)).cloned());
            }
            for (name, column) in findings.names.iter().zip(&findings.columns) {
                evidence.entry(name.to_lowercase()).or_default().merge(column);
            }
            sampled[index] = (sampled[index].0 + findings.rows, sampled[index].1 + findings.bytes);
        }
    }
    let declared = declared_types(&texts, &hints)?;
    let customs = Customs::of(evidence.values(), texts[0].syntax.has_semicolons());
    let file = |(text, (rows, bytes)): (Text<S>, (u64, u64))| {
        let spelling = |name: &Arc<str>| {
            let key = name.to_lowercase();
            let ty = declared.get(&key).copied().or(hints.is_all_text.then_some(&DataType::String));
            evidence.get(&key).cloned().unwrap_or_default().conclude(ty, &customs, &hints)
        };
        let spellings: Vec<_> = text.names.iter().map(spelling).collect();
        let fields = text.names.iter().zip(&spellings);
        let fields =
            fields.map(|(name, it)| Field { name: name.clone(), ty: it.ty.clone() }).collect();
        let rows = (rows as f64 / bytes.max(1) as f64 * text.blocks.bytes() as f64).round() as u64;
        TextFile { text, fields, spellings, hints: hints.clone(), rows }
    };
    Ok(texts.into_iter().zip(sampled).map(file).collect())
}

/// By the names of their columns, in lower case.
fn declared_types<'a, S>(
    texts: &[Text<S>],
    hints: &'a Hints,
) -> Result<HashMap<String, &'a DataType>> {
    let names = || texts.iter().flat_map(|text| &text.names).map(|name| &**name);
    let keys: std::collections::HashSet<_> = names().map(str::to_lowercase).collect();
    let entry = |(position, (name, ty)): (usize, &'a (Option<String>, DataType))| {
        let name = name.as_deref().or(texts[0].names.get(position).map(|name| &**name));
        let name =
            name.ok_or_else(|| Error::query("`types` has more types than there are columns"))?;
        if !keys.contains(&name.to_lowercase()) {
            let hint =
                nearest_name(name, names()).map(|it| format!("; did you mean {}?", quoted(it)));
            let problem = format!("has no column {}{}", quoted(name), hint.unwrap_or_default());
            return Err(in_file(&texts[0].input.path, problem));
        }
        Ok((name.to_lowercase(), ty))
    };
    hints.types.iter().enumerate().map(entry).collect()
}
