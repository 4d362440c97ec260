//! A whole row as one word, for [the set](super::seen) of those that were seen. Nulls are equal, and so
//! are the zeros and all NaNs.

use std::fmt::Write;

use spelter::Settings;

use super::program::{Program, Reader, integer};
use crate::execute::steady;
use crate::storage::Batch;
use crate::{Class, Result};

/// A bitmap may have this many bits, or this many for each row.
const FEW_BITS: u128 = 1 << 21;
const BITS_PER_ROW: u128 = 512;
/// One is added to a word, so that no key is zero.
const WORD_BITS: u32 = 63;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Each column is a digit, and the keys are few.
    Digits,
    /// The same in ranges with room to spare, and then scrambled one to one.
    Words,
    /// Equal keys prove nothing.
    Hashes,
}

pub(super) struct Keys {
    pub kind: Kind,
    /// For each column, unless they are hashed.
    ranges: Vec<Range>,
    /// The columns that are the highest digits, which keeps a run of rows in one part of a bitmap.
    carried: Vec<usize>,
}

/// Inclusive. A null is the digit after the greatest.
#[derive(Clone, Copy)]
struct Range {
    least: i128,
    greatest: i128,
    may_be_null: bool,
}

impl Range {
    fn radix(&self) -> u128 {
        (self.greatest - self.least) as u128 + 1 + u128::from(self.may_be_null)
    }

    fn padded(self, below: i128, above: i128) -> Range {
        let least = (self.least - below).max(i64::MIN.into());
        Range { least, greatest: (self.greatest + above).min(i64::MAX.into()), ..self }
    }

    /// One that holds both, with room on each side where `old` was too short, so that this is rare.
    fn grown_from(self, old: &Range) -> Range {
        let (least, greatest) = (self.least.min(old.least), self.greatest.max(old.greatest));
        let room = |has_grown: bool| i128::from(has_grown) * ((greatest - least) / 2 + 1);
        Range { least, greatest, ..self }
            .padded(room(least < old.least), room(greatest > old.greatest))
    }
}

fn span(ranges: &[Range]) -> u128 {
    ranges.iter().fold(1, |span, range| span.saturating_mul(range.radix()))
}

impl Keys {
    pub fn new(carried: Vec<usize>) -> Keys {
        Keys { kind: Kind::Words, ranges: Vec::new(), carried }
    }

    /// How many there could be, unless they are hashed.
    pub fn span(&self) -> u128 {
        span(&self.ranges)
    }

    /// The keys that suit the rows of two steady batches, which agree in their nulls.
    pub fn fitted(&self, kept: &Batch, given: &Batch, settings: &Settings) -> Result<Keys> {
        let keys = |kind, ranges| Ok(Keys { kind, ranges, carried: self.carried.clone() });
        let is_digit = |ty: &crate::DataType| {
            matches!(ty.class(), Class::Bool | Class::Integer) && steady::scalars(ty).len() == 1
        };
        if self.kind == Kind::Hashes || !given.columns.iter().all(|it| is_digit(&it.ty)) {
            return keys(Kind::Hashes, Vec::new());
        }
        let ranges = extremes([kept, given], settings)?;
        let mut grown = ranges.clone();
        if self.kind == Kind::Digits {
            grown.iter_mut().zip(&self.ranges).for_each(|(new, old)| *new = new.grown_from(old));
        }
        let worth = FEW_BITS.max(BITS_PER_ROW * (kept.len + given.len) as u128);
        if span(&grown) <= worth.min(settings.memory_limit.into()) {
            return keys(Kind::Digits, grown);
        }
        let bits = |range: &Range| range.radix().next_power_of_two().ilog2();
        let spare = WORD_BITS.saturating_sub(ranges.iter().map(bits).sum()) / ranges.len() as u32;
        let roomy = |range: &Range| {
            let room = ((1 << (bits(range) + spare)) - range.radix() as i128) / 2;
            range.padded(room, room)
        };
        match spare {
            0 => keys(Kind::Hashes, Vec::new()),
            _ => keys(Kind::Words, ranges.iter().map(roomy).collect()),
        }
    }

    /// The parameters of its [text](Self::text). The seeds are odd.
    pub fn pass(&self, program: &mut Program, seeds: [u64; 2]) {
        program.number("seed", seeds[0]);
        program.number("factor", seeds[1]);
        for (at, range) in self.ranges.iter().enumerate() {
            program.number(format_args!("least{at}"), range.least as i64);
            program.number(format_args!("most{at}"), (range.greatest - range.least) as u64);
            program.number(format_args!("radix{at}"), range.radix() as u64);
        }
    }

    /// Defines the `key` of row `i` of `given`, and whether it `fits`. If not, it is that of another row.
    pub fn text(&self, given: &Batch) -> String {
        let mut columns = Reader::each("given", given, "i");
        if self.kind == Kind::Hashes {
            return hash_text(&columns);
        }
        columns.sort_by_key(|column| !self.carried.contains(&column.at));
        let mut text = "let key = u64(0); let fits = true;".to_owned();
        for column in &columns {
            let (at, value) = (column.at, column.strand(0));
            let is_valid = column.is_valid().unwrap_or("true".into());
            _ = write!(
                text,
                "let digit = u64(i64({value}) - least{at});
                let fits = fits & (!{is_valid} | (digit <= most{at}));
                let key = key * radix{at} + select({is_valid}, digit, most{at} + u64(1));"
            );
        }
        text += match self.kind {
            Kind::Digits => "let key = select(fits, key, u64(0));",
            _ => "let key = (key + u64(1)) * seed; let key = (key ^ (key >> u64(32))) * factor;",
        };
        text
    }

    /// Whether row `i` of `given` equals a row of the batch that was passed as `name`.
    pub fn are_equal(given: &Batch, name: &str, row: &str) -> String {
        let [own, other] =
            [("given", "i"), (name, row)].map(|(name, row)| parts(&Reader::each(name, given, row)));
        let tests = |a: &[String], b: &[String], and: &str| {
            let each = a.iter().zip(b).map(|(a, b)| format!(" {and} ({a} == {b})"));
            each.collect::<String>()
        };
        format!("((true{}){})", tests(&own.0, &other.0, "&"), tests(&own.1, &other.1, "&&"))
    }
}

/// The `i64`s and the strings that are equal just if two rows are.
fn parts(columns: &[Reader]) -> (Vec<String>, Vec<String>) {
    let (mut words, mut strings) = (Vec::new(), Vec::new());
    for column in columns {
        let ty = &column.column.ty;
        match ty.class() {
            Class::Bytes => {
                words.push(column.or(column.strand(1), "-1L"));
                strings.push(column.string());
                continue;
            }
            Class::Float(_) => {
                let float = format!("f64({})", column.strand(0));
                let bits = format!("select(isnan({float}), -1L, bitcast[i64]({float} + 0.0))");
                words.push(column.or(bits, "0L"));
            }
            _ => words.extend(
                (0..steady::scalars(ty).len())
                    .map(|strand| column.or(format!("i64({})", column.strand(strand)), "0L")),
            ),
        }
        words.extend(column.is_valid().map(|is_valid| format!("i64({is_valid})")));
    }
    (words, strings)
}

fn hash_text(columns: &[Reader]) -> String {
    let (words, strings) = parts(columns);
    let mut text = "let fold = |x| mulhigh(x, factor) ^ (x * factor);
        let key = seed; let fits = true;"
        .to_owned();
    words.iter().for_each(|word| _ = write!(text, "let key = fold(key ^ u64({word}));"));
    for string in strings {
        _ = write!(
            text,
            "let bytes = {string};
            let key = iterate({{key, 0L}}, |s|
                {{{{fold(s.$0 ^ word(bytes, s.$1)), s.$1 + 8L}}, s.$1 + 8L < len(bytes)}}).$0;"
        );
    }
    text + "let key = key * seed;"
}

/// Those of each column, which is one strand of integers.
fn extremes(batches: [&Batch; 2], settings: &Settings) -> Result<Vec<Range>> {
    let (mut program, mut ranges) = (Program::default(), Vec::new());
    let (given, least) = (batches[1], "-9223372036854775807L - 1L");
    let text = || {
        let each = Reader::each("given", given, "i").into_iter().flat_map(|column| {
            let value = format!("i64({})", column.strand(0));
            [format!("-1L - {value}"), value].map(|it| column.or(it, least))
        });
        let (items, types) = (each.collect::<Vec<_>>(), vec!["i64"; 2 * given.columns.len()]);
        let (items, types) = (items.join(", "), types.join(", "));
        format!(
            "result(for(rangeiter(0L, count, 1L), merger[{{{types}}}, max], |b, n, i| merge(b, {{{items}}})))"
        )
    };
    let mut most = vec![i64::MIN; 2 * given.columns.len()];
    for rows in batches.into_iter().filter(|rows| !rows.columns.is_empty()) {
        program.count("count", rows.len);
        program.reads_rows("given", rows);
        // SAFETY: it only reads the rows.
        let fields = unsafe { program.run(text, settings) }?;
        most.iter_mut().zip(&fields).for_each(|(most, field)| *most = integer(field).max(*most));
    }
    for (&[inverted, greatest], column) in most.as_chunks().0.iter().zip(&given.columns) {
        let (least, greatest) =
            Some((!inverted, greatest)).filter(|(a, b)| a <= b).unwrap_or((0, 0));
        let may_be_null = column.valid.is_some();
        ranges.push(Range { least: least.into(), greatest: greatest.into(), may_be_null });
    }
    Ok(ranges)
}
