//! A picture of where an array's entries are, as SVG or text. Rows and columns are gathered into
//! bins, so its size does not depend on theirs, and a bin with one entry still shows.

use std::fmt::Write;

use spelter::Settings;
use spelter_table::shown::{escaped, shortened, width};

use super::show::cell;
use super::{Assoc, Keyed};
use crate::Result;

const MOST_BINS: usize = 1000;
/// The sizes of the SVG, in pixels.
const SIDE: usize = 480;
const LARGEST_BIN: usize = 24;
const LINE: usize = 14;
const CHARACTER: usize = 7;
const MARGIN: usize = 8;
const WIDEST_KEY: usize = 24;
const SHADES: [char; 4] = ['░', '▒', '▓', '█'];

/// How many entries are in each bin.
pub struct Spy {
    /// The first key of each bin of rows, and of columns.
    keys: [Vec<String>; 2],
    counts: Vec<i64>,
    summary: String,
}

impl Assoc {
    /// With at most this many bins of rows and of columns, and never over 1,000.
    pub fn spy(&self, (rows, columns): (usize, usize), settings: &Settings) -> Result<Spy> {
        let own: Keyed = self.tight(settings)?;
        let (height, width) = own.matrix.shape();
        let (down, across) =
            (rows.clamp(1, MOST_BINS).min(height), columns.clamp(1, MOST_BINS).min(width));
        let entries = own.matrix.compressed(settings)?.entries(settings)?;
        let text = "{row(i) * down / height * across + column(i) * across / width, 1L}";
        let bins = series!(
            text,
            row = entries.rows,
            column = entries.columns,
            down,
            across,
            height,
            width
        );
        let counts = bins.tallied(entries.count, down * across, settings)?;
        let firsts = |axis: usize, bins: usize| {
            let keys = own.keys[axis].vector();
            let first = |bin: usize| cell(keys, (bin * keys.len()).div_ceil(bins));
            (0..bins).map(|bin| shortened(&first(bin), WIDEST_KEY)).collect()
        };
        let mut summary = own.summary(settings)?;
        if (down, across) != (height, width) {
            _ = write!(summary, ", in {down} x {across} bins");
        }
        let counts = counts.column().as_slice().expect("they are i64").to_vec();
        Ok(Spy { keys: [firsts(0, down), firsts(1, across)], counts, summary })
    }
}

impl Spy {
    /// The number of entries in each bin, row by row.
    pub fn counts(&self) -> impl Iterator<Item = &[i64]> {
        self.counts.chunks(self.keys[1].len().max(1))
    }

    /// The shade of each bin that has entries, by the logarithm of their number. The fullest are darkest.
    fn shades(&self) -> Vec<Vec<Option<usize>>> {
        let most = (self.counts.iter().copied().max().unwrap_or(0) as f64).ln();
        let shade = |&count: &i64| {
            let share = if most > 0.0 { (count as f64).ln() / most } else { 1.0 };
            (count > 0).then(|| ((share * SHADES.len() as f64) as usize).min(SHADES.len() - 1))
        };
        self.counts().map(|row| row.iter().map(shade).collect()).collect()
    }

    fn widest_key(&self, axis: usize) -> usize {
        self.keys[axis].iter().map(|key| width(key)).max().unwrap_or(0)
    }

    /// A character for each bin, under the first keys of the first and last columns of bins.
    pub fn text(&self) -> String {
        let (Some(first), Some(last)) = (self.keys[1].first(), self.keys[1].last()) else {
            return self.summary.clone();
        };
        let (indent, across) = (" ".repeat(self.widest_key(0)), self.keys[1].len());
        let gap = " ".repeat(across.saturating_sub(width(first) + width(last)).max(1));
        let heading = if across == 1 { first.clone() } else { format!("{first}{gap}{last}") };
        let mut out = format!("{indent}  {heading}\n{indent} ┌{}┐\n", "─".repeat(across));
        for (key, shades) in self.keys[0].iter().zip(self.shades()) {
            let marks: String = shades.iter().map(|it| it.map_or(' ', |it| SHADES[it])).collect();
            _ = writeln!(out, "{}{key} │{marks}│", &indent[width(key)..]);
        }
        format!("{out}{indent} └{}┘\n{}", "─".repeat(across), self.summary)
    }

    pub fn svg(&self) -> String {
        let [down, across] = self.keys.each_ref().map(Vec::len);
        let [tall, wide] = [down, across].map(|bins| (SIDE / bins.max(1)).clamp(1, LARGEST_BIN));
        let [left, top] = [0, 1].map(|axis| self.widest_key(axis) * CHARACTER + 2 * MARGIN);
        let (plot_width, plot_height) = (across * wide, down * tall);
        let whole_width = (left + plot_width).max(MARGIN + self.summary.len() * CHARACTER) + MARGIN;
        let whole_height = top + plot_height + LINE + 2 * MARGIN;
        let mut out = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{whole_width}" height="{whole_height}" viewBox="0 0 {whole_width} {whole_height}" font-family="monospace" font-size="11" fill="#222" role="img">
<title>{}</title><rect width="100%" height="100%" fill="#fff"/>
<g transform="translate({left} {top})">
<g transform="scale({wide} {tall})" fill="#1f5fbf" shape-rendering="crispEdges">
"##,
            self.summary
        );
        let mut paths = SHADES.map(|_| String::new());
        for (y, shades) in self.shades().iter().enumerate() {
            let mut x = 0;
            for run in shades.chunk_by(|a, b| a == b) {
                if let (Some(shade), len) = (run[0], run.len()) {
                    _ = write!(paths[shade], "M{x} {y}h{len}v1h-{len}z");
                }
                x += run.len();
            }
        }
        for (path, shade) in paths.iter().zip(1..).filter(|it| !it.0.is_empty()) {
            let opacity = f64::from(shade) / SHADES.len() as f64;
            _ = writeln!(out, r#"<path fill-opacity="{opacity}" d="{path}"/>"#);
        }
        _ = writeln!(
            out,
            r##"</g><rect width="{plot_width}" height="{plot_height}" fill="none" stroke="#888"/>"##
        );
        let places = [r#"x="-6" text-anchor="end""#, r#"x="6" transform="rotate(-90)""#];
        for ((keys, size), place) in self.keys.iter().zip([tall, wide]).zip(places) {
            let step = if size >= LINE { 1 } else { (2 * LINE).div_ceil(size) };
            for (bin, key) in keys.iter().enumerate().step_by(step) {
                let y = bin * size + size / 2 + 4;
                _ = writeln!(out, r#"<text {place} y="{y}">{}</text>"#, escaped(key));
            }
        }
        let y = whole_height - MARGIN;
        format!("{out}</g><text x=\"{MARGIN}\" y=\"{y}\">{}</text></svg>", self.summary)
    }
}
