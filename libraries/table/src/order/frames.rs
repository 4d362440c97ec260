//! The frame of each place, as a range of places within its partition.

use spelter::Settings;

use super::numbers::Numbers;
use super::runs::Runs;
use super::window::{Window, small_integer};
use crate::plan::{Frame, FrameBound, FrameUnit};
use crate::series::Series;
use crate::term::Term;
use crate::{Class, DataType, Error, Result};

#[derive(Clone)]
pub struct Frames {
    /// Frame `i` is `from(i)..to(i)`, which does not run backwards.
    pub from: Series,
    pub to: Series,
    pub shape: Shape,
    pub may_be_empty: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Each starts where its partition does.
    Running,
    /// Each lies within `i + first..=i + last`.
    Near {
        first: i64,
        last: i64,
    },
    Any,
}

pub fn need_peers(frame: &Frame) -> bool {
    let is_whole = frame.start == FrameBound::Unbounded && frame.end == FrameBound::Unbounded;
    frame.unit != FrameUnit::Rows && !is_whole
}

impl Frames {
    pub fn new(window: &mut Window, frame: &Frame) -> Result<Frames> {
        let rows = window.rows as i64;
        let offset = |bound: &FrameBound, unbounded: i64| match bound {
            FrameBound::Unbounded => Some(unbounded),
            FrameBound::Current => Some(0),
            FrameBound::At(_) if frame.unit == FrameUnit::Range => None,
            FrameBound::At(term) => small_integer(term).map(|offset| offset.clamp(-rows, rows)),
        };
        let offsets = (offset(&frame.start, -rows), offset(&frame.end, rows));
        let shape = match offsets {
            _ if frame.start == FrameBound::Unbounded => Shape::Running,
            (Some(first), Some(last)) if frame.unit == FrameUnit::Rows => {
                Shape::Near { first, last }
            }
            _ => Shape::Any,
        };
        let may_be_empty = !matches!(offsets, (Some(..=0), Some(0..)));
        let from = edge(window, frame.unit, &frame.start, false)?;
        let mut to = edge(window, frame.unit, &frame.end, true)?;
        if may_be_empty {
            to = series!("max(from(i), to(i))", from, to);
        }
        Ok(Frames { from, to, shape, may_be_empty })
    }

    /// Whether no frame starts or ends before the one before it does.
    pub fn only_advance(&self, rows: usize, settings: &Settings) -> Result<bool> {
        let Frames { from, to, .. } = self;
        series!("from(i) <= from(i + 1L) & to(i) <= to(i + 1L)", from, to).holds(rows - 1, settings)
    }

    pub fn width(&self) -> Series {
        series!("to(i) - from(i)", from = self.from, to = self.to)
    }
}

/// The first place of each frame, or if it `is_end` the one after its last.
fn edge(window: &mut Window, unit: FrameUnit, bound: &FrameBound, is_end: bool) -> Result<Series> {
    let side = |runs: Runs| if is_end { runs.end } else { runs.start };
    let term = match (bound, unit) {
        (FrameBound::Unbounded, _) => return Ok(side(window.partitions.clone())),
        (FrameBound::Current, FrameUnit::Rows) => {
            return Ok(series!(["i", "i + 1L"][usize::from(is_end)]));
        }
        (FrameBound::Current, _) => return Ok(side(window.peers()?)),
        (FrameBound::At(term), FrameUnit::Range) => {
            let peer = side(window.peers()?);
            return search(window, term, peer, is_end);
        }
        (FrameBound::At(term), _) => term,
    };
    let (Numbers { values: offset, valid, .. }, rows) = (window.numbers(term)?, window.rows);
    if let Some(valid) = valid
        && !valid.holds(rows, window.settings)?
    {
        return Err(Error::fault("the offset of a window's frame is null").at(term.place()));
    }
    let step = series!("max(min(offset(i), rows), -rows) + i64(is_end)", offset, rows, is_end);
    let Runs { start, end, .. } = window.partitions.clone();
    if unit == FrameUnit::Rows {
        return Ok(series!("max(min(i + step(i), end(i)), start(i))", step, start, end));
    }
    let Runs { id, bounds, count, .. } = window.peers()?;
    let text = "max(min(bounds(max(min(id(i) + step(i), count), 0L)), end(i)), start(i))";
    Ok(series!(text, id, bounds, count, step, start, end))
}

/// Finds by halving where the sort key passes `bound`. Where either is null, the edge is `peer`.
fn search(window: &mut Window, bound: &Term, peer: Series, is_end: bool) -> Result<Series> {
    let ([key], settings) = (window.order, window.settings) else {
        return Err(Error::query("a RANGE with an offset takes one ORDER BY key").at(bound.place()));
    };
    let terms = match (key.term.ty().class(), bound.ty().class()) {
        (Class::Integer, Class::Integer) => [key.term.clone(), bound.clone()],
        (Class::Float(a), Class::Float(b)) if a == b => [key.term.clone(), bound.clone()],
        (Class::Float(_), Class::Float(_)) => {
            [&key.term, bound].map(|it| it.clone().convert(DataType::F64))
        }
        _ => {
            let message = format!("a RANGE over {} cannot have an offset", key.term.ty());
            return Err(Error::query(message).at(bound.place()));
        }
    };
    let keys = window.numbers(&terms[0])?.ordinals(settings)?;
    let bounds = window.numbers(&terms[1])?.ordinals(settings)?;
    let is_wide = keys.high.is_some() || bounds.high.is_some();
    let [key_at, bound] =
        [&keys, &bounds].map(|it| if is_wide { it.wide() } else { it.values.clone() });
    let precedes = [["<", "<="], [">", ">="]][usize::from(key.descending)][usize::from(is_end)];
    let text = format!(
        "let sought = bound(i);
        let halve = |span| (
            let middle = span.$0 + span.$1 >> 1L;
            let is_before = select(has_key(middle), key_at(middle) {precedes} sought, nulls_first);
            let half = select(is_before, {{middle + 1L, span.$1}}, {{span.$0, middle}});
            {{half, half.$0 < half.$1}});
        i32(if(has_key(i) & has_bound(i), iterate({{start(i), end(i)}}, halve).$0, peer(i)))"
    );
    let Runs { start, end, .. } = &window.partitions;
    let (has_key, has_bound, nulls_first) = (keys.valid, bounds.valid, key.nulls_first);
    series!(text, key_at, bound, has_key, has_bound, nulls_first, start, end, peer)
        .stored(window.rows, settings)
}
